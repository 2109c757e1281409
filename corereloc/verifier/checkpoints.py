"""Pruning. A path ends where an earlier one had a state that covers its own in all that mattered.

What mattered is learnt as paths go on: which places were read, and of which the very number was
relied on. Each path keeps a trail since its last checkpoint, and hands what it learnt back up.
"""

from operator import attrgetter

from corereloc.obj import insn
from corereloc.verifier.covering import (
    EVERYWHERE,
    Compared,
    Covering,
    Leniency,
    compared_in,
    differing_numbers,
)
from corereloc.verifier.state import PLACES_PER_FRAME, Bytes, State
from corereloc.verifier.values import UNKNOWN

_CLOBBERED = range(6)
_LONGEST_HISTORY = 40
_ROUNDS, _CALL_SITE = attrgetter("rounds"), attrgetter("call_site")


class Trail:
    """What a path has done since `parent`. A mask has a bit for each place, as it was then."""

    __slots__ = (
        "_filled",
        "_last_recorded",
        "history",
        "is_blurred",
        "origins",
        "parent",
        "reads",
        "relied_on",
        "written",
    )

    def __init__(self, parent: "Checkpoint | None") -> None:
        self.parent = parent
        self.reads = self.written = self.relied_on = self._filled = 0
        # The places that each number was computed from. One that is not here is as it was.
        self.origins: dict[int, int] = {}
        # Whether the verifier has lost track of that, so that every number counts.
        self.is_blurred = False
        # How many instructions the verifier has put in its history of jumps.
        self.history, self._last_recorded = 0, -1

    def fork(self) -> "Trail":
        twin = Trail(self.parent)
        twin.reads, twin.written, twin.relied_on = self.reads, self.written, self.relied_on
        twin.origins, twin.is_blurred = self.origins.copy(), self.is_blurred
        twin.history = self.history
        if self.parent:
            self.parent.open_paths += 1
        return twin

    def record(self, site: int) -> None:
        """A jump has landed here, or a register is spilled, filled, or compared with its copies."""
        self.history += site != self._last_recorded
        self._last_recorded = site

    def origin(self, place: int) -> int:
        found = self.origins.get(place)
        if found is None:
            return EVERYWHERE if self.is_blurred else 1 << place
        return found

    def origins_of(self, places: int) -> int:
        if places == EVERYWHERE:
            return EVERYWHERE
        found = 0
        while places:
            place = places.bit_length() - 1
            found |= self.origin(place)
            places ^= 1 << place
        return found

    def read(self, place: int) -> None:
        self.reads |= 1 << place & ~self.written

    def write(self, place: int, origin: int = 0) -> None:
        self.written |= 1 << place
        self.origins[place] = origin

    def rely_on(self, place: int) -> None:
        self.relied_on |= self.origin(place)

    def load(self, place: int) -> None:
        self.read(place)
        self._filled = self.origin(place)

    def store(self, place: int, source: int | None, *, is_whole: bool) -> None:
        self.origins[place] = 0 if source is None else self.origin(source)
        if is_whole:
            self.written |= 1 << place

    def entangle(self, places: list[int]) -> None:
        """A comparison has made each of these depend on the others."""
        if len(places) > 1:
            shared = 0
            for place in places:
                shared |= self.origin(place)
            self.origins.update(dict.fromkeys(places, shared))

    def blur(self) -> None:
        self.origins, self.is_blurred = {}, True

    def clobber(self, first: int) -> None:
        for register in _CLOBBERED:
            self.write(first + register)

    def enter(self, first: int) -> None:
        """A callee, whose R0 has this place, gets the caller's arguments."""
        self.written |= (1 << PLACES_PER_FRAME) - 1 << first
        for register in _CLOBBERED:
            self.origins[first + register] = self.origin(first - PLACES_PER_FRAME + register)

    def after(self, word: int, first: int) -> None:
        """Record what an instruction that is no jump did to the registers."""
        group, target = word & insn.CLASS_MASK, first + (word >> 8 & 15)
        source = first + (word >> 12 & 15)
        if group in insn.ARITHMETIC:
            op, origin, reads = word & insn.OP_MASK, 0, 0
            if word & insn.FROM_REGISTER and op != insn.END:
                origin, reads = self.origin(source), 1 << source
            if op != insn.MOV:
                origin, reads = origin | self.origin(target), reads | 1 << target
            self.reads |= reads & ~self.written
            self.written |= 1 << target
            self.origins[target] = origin
        elif group == insn.LDX:
            self.read(source)
            self.write(target, self._filled)
            self._filled = 0
        elif group != insn.LD:
            self.read(target)
            if group == insn.STX:
                self.read(source)
            if word & insn.MODE_MASK == insn.MODE_ATOMIC:
                # Whichever register it fetches into now depends on the slot too.
                for place in (first, source, target):
                    self.origins[place] = self.origin(place) | self._filled
                self._filled = 0
        elif word & insn.OPCODE_BITS == insn.LD_IMM64:
            self.write(target)
        elif word & insn.OPCODE_BITS:
            self.read(source)
            self.clobber(first)

    def inherit(self, checkpoint: "Checkpoint") -> None:
        """What mattered after a covering state would have mattered after this one."""
        self.reads |= checkpoint.live & ~self.written
        self.relied_on |= self.origins_of(checkpoint.precise)

    def report(self) -> None:
        """Tell the checkpoints behind this path what has mattered."""
        checkpoint, reads, relied_on = self.parent, self.reads, self.relied_on
        while checkpoint:
            reads, relied_on = reads & ~checkpoint.live, relied_on & ~checkpoint.precise
            if not (reads or relied_on):
                break
            checkpoint.live |= reads
            checkpoint.precise |= relied_on
            trail = checkpoint.trail
            reads &= ~trail.written
            relied_on = EVERYWHERE if relied_on < 0 else trail.origins_of(relied_on)
            checkpoint = trail.parent

    def finish(self) -> None:
        self.report()
        checkpoint = self.parent
        while checkpoint:
            checkpoint.open_paths -= 1
            if checkpoint.open_paths:
                break
            checkpoint = checkpoint.trail.parent


class Checkpoint:
    __slots__ = (
        "_compared",
        "hits",
        "is_open",
        "key",
        "live",
        "loop",
        "misses",
        "open_paths",
        "precise",
        "rounds",
        "state",
        "trail",
    )

    def __init__(self, key: object, state: State, rounds: tuple[int, ...], trail: Trail) -> None:
        self.key = key
        self.state = state
        self.rounds = rounds
        # How it was reached.
        self.trail = trail
        self.open_paths = 1
        # Whether an open-ended loop goes round here.
        self.is_open = False
        self.live = self.precise = self.hits = self.misses = 0
        # Until this earlier one is finished, not all that matters here is known.
        self.loop: Checkpoint | None = None
        self._compared: tuple[int, int, list[Compared]] = 0, 0, []

    def covers(self, state: State, leniency: Leniency, *, in_everything: bool = False) -> bool:
        """Compare what has mattered so far, or else everything."""
        live, precise = (EVERYWHERE, EVERYWHERE) if in_everything else (self.live, self.precise)
        if self._compared[0] != live or self._compared[1] != precise:
            self._compared = live, precise, compared_in(self.state, live, precise)
        return Covering(leniency).states(self.state, state, self._compared[2])


PRUNED, ENDLESS = "pruned", "endless"


class Checkpoints:
    """The verifier keeps few states, and which it keeps decides how much it has to follow."""

    def __init__(
        self, leniency: Leniency, *, compares_loops_exactly: bool, bounds_history: bool
    ) -> None:
        self._bounds_history = bounds_history
        self._leniency = leniency
        self._compares_loops_exactly = compares_loops_exactly
        self._kept: dict[object, list[Checkpoint]] = {}
        self._last_steps = self._last_jumps = 0
        # How many kept states have been gone through where open-ended loops go round.
        self.compared_in_loops = 0

    def visit(
        self, site: int, state: State, trail: Trail, counts: tuple[int, int], rounds: int | None
    ) -> Trail | str:
        """Return the trail to go on with, or why the path ends.

        `rounds` is given where an open-ended loop goes round, for which a repeat is no fault.
        """
        key = _key(site, state)
        kept, is_open = self._kept.setdefault(key, []), rounds is not None
        steps, jumps = counts[0] - self._last_steps, counts[1] - self._last_jumps
        is_forced = is_open or (self._bounds_history and trail.history > _LONGEST_HISTORY)
        is_worth_keeping = is_forced or (jumps >= 2 and steps >= 8)
        all_rounds = (*map(_ROUNDS, state.frames), rounds or 0)
        if is_open:
            self.compared_in_loops += len(kept)
        for old in kept[::-1]:
            is_no_later = old.rounds <= all_rounds
            if not old.open_paths:
                is_in_loop = bool(old.loop and old.loop.open_paths)
                if is_no_later and old.covers(state, self._leniency, in_everything=is_in_loop):
                    return self._prune(trail, old, old.loop)
            elif is_open:
                if is_no_later and old.covers(state, self._leniency, in_everything=True):
                    return self._prune(trail, old, old)
            else:
                if old.rounds == all_rounds and self._is_repeat(old, state, trail):
                    return ENDLESS
                if jumps < 20 and steps < 100 and not is_forced:
                    is_worth_keeping = False
            if is_worth_keeping:
                old.misses += 1
            patience = 64 if is_open and old.open_paths else 3
            if old.misses > patience * (old.hits + 1):
                kept.remove(old)
        if not is_worth_keeping:
            return trail
        self._last_steps, self._last_jumps = counts
        trail.report()
        kept.append(Checkpoint(key, state.copy(), all_rounds, trail))
        kept[-1].is_open = is_open
        return Trail(kept[-1])

    def _is_repeat(self, old: Checkpoint, state: State, trail: Trail) -> bool:
        if old.state.registers != state.registers:
            return False
        between = trail.parent
        while between and between is not old:
            if between.is_open:
                return False
            between = between.trail.parent
        if self._compares_loops_exactly:
            return old.state.slots == state.slots and old.state.held == state.held
        trail.report()
        return old.covers(state, self._leniency)

    @staticmethod
    def _prune(trail: Trail, by: Checkpoint, loop: Checkpoint | None) -> str:
        by.hits += 1
        trail.inherit(by)
        inside = trail.parent if loop and loop.open_paths else None
        while inside and inside is not loop and inside.loop is not loop:
            inside.loop = inside.loop if inside.loop and inside.loop.open_paths else loop
            inside = inside.trail.parent
        return PRUNED


def _key(site: int, state: State) -> object:
    return site if len(state.frames) == 1 else (site, *map(_CALL_SITE, state.frames))


def widen(site: int, state: State, trail: Trail, *, skip: int = 0) -> None:
    """Forget the numbers that changed since the last round here, unless they have mattered."""
    trail.report()
    key, earlier = _key(site, state), trail.parent
    while earlier and (earlier.key != key or (skip := skip - 1) >= 0):
        earlier = earlier.trail.parent
    if earlier is None:
        return
    for place in differing_numbers(earlier.state, state):
        if not earlier.precise >> place & 1:
            held = state.get(place)
            state.put(place, held._replace(spill=UNKNOWN) if isinstance(held, Bytes) else UNKNOWN)
