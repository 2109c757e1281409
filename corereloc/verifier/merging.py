"""Follows all of a program's paths at once, joining their states where they meet.

A loop is followed round by round, as the verifier follows it, so an index keeps its bounds.
"""

from dataclasses import dataclass, field
from heapq import heappop, heappush
from typing import NamedTuple

from corereloc import limits
from corereloc.capabilities.rows import verifier as rows
from corereloc.loader.loaded import LoadedProgram
from corereloc.obj import insn
from corereloc.obj.object import Function
from corereloc.verifier import demands, depth, entries, induction
from corereloc.verifier.branches import Way
from corereloc.verifier.covering import Covering, Leniency
from corereloc.verifier.entries import Entry
from corereloc.verifier.facts import Observations
from corereloc.verifier.flow import MAY_GOTO, flows_of, passing_on_the_stack
from corereloc.verifier.joins import Join
from corereloc.verifier.machine import Machine, options_in
from corereloc.verifier.numbers.comparisons import OPPOSITES
from corereloc.verifier.observer import REJECTION, Observer
from corereloc.verifier.questions import Questions
from corereloc.verifier.state import Frame, State
from corereloc.verifier.values import UNKNOWN, OptionsError, Scalar

# The verifier follows most instructions several times, since it cannot merge. Counting how often
# takes as long as it does, so a search counts only where this many, followed once, are in play.
_COUNTED_FROM = 350_000
# This counts only the loops' further rounds.
_SEVERAL_LOOPS_COUNTED_FROM = 60_000
_RECORDS_COUNTED_FROM = 8_000
_SMALL_PROGRAM, _SMALL_COUNTED_FROM = 3000, 20_000
# Where a number spreads, each round may be followed again for each earlier one, or worse.
_SPREADING_COUNTED_FROM = 300_000
_SPREADING_ROUNDS, _TINY_PROGRAM = 12, 500
_VARIANTS_COUNTED_FROM, _TINY_VARIANTS_COUNTED_FROM = 5_000_000, 50_000
_MOST_ROUNDS_FOLLOWED = 600
_WORTH_SKIPPING = 400


class TooComplexError(Exception):
    """The walk would take too long."""


class _Counts(NamedTuple):
    steps: int
    # With the rounds that were skipped.
    cost: int
    # Of iterators and `may_goto`. A loop with one has no bound that the verifier counts.
    open_steps: int
    tests: int


@dataclass(slots=True)
class _Loop:
    # The state at the start of the last round.
    state: State
    # The walk's counts as the loop began, and as the last round did.
    at_start: _Counts
    at_round: _Counts
    # How many rounds there have been, and how many of them were not skipped.
    rounds: int = 0
    followed: int = 0
    # The comparisons of the round before the last.
    tests: list[induction.Test] = field(default_factory=list)
    may_skip: bool = True
    # While one round stands for many: how they move, how many they are, and what one costs.
    skip: tuple[induction.Progress, int, int] | None = None
    spreads: bool = False


def _highest(number: int | Scalar, width: int) -> int:
    return number if isinstance(number, int) else number.bounds.view(width).high


def walk(kernel: Questions, program: LoadedProgram, budget: int) -> Observations:
    return _Merger(Observer(kernel, program), budget).run()


class _Merger:
    def __init__(self, observer: Observer, budget: int) -> None:
        self._observer = observer
        self._seen = observer.seen
        self._machine = Machine(observer)
        self._flows = flows_of(observer.obj)
        self._budget = budget
        self._alone: dict[Function | None, Entry] = {}
        self._open_steps = self._skipped_steps = 0
        self._tests: list[induction.Test] = []
        self._loops_entered = 0
        # The states in which the block that was just run leaves its function.
        self._exits: list[State] = []
        # The head of the costliest loop, and its cost.
        self._costliest = observer.program.function.start, 0
        self._size = sum(function.end - function.start for function in observer.program.functions)
        # A merged state has the forks of its longest path, and in a large program the verifier
        # prunes that one early.
        self._most_forks = rows.MOST_PENDING_BRANCHES * (1 if self._size <= _SMALL_PROGRAM else 2)

    def run(self) -> Observations:
        observer, done = self._observer, 0
        uses_r11 = not passing_on_the_stack(observer.obj).isdisjoint(observer.program.functions)
        if uses_r11 and observer.has(rows.DECLARED_ARGUMENTS_PASSED):
            raise TooComplexError("it passes arguments on the stack")
        self._alone = {entry.function: entry for entry in self._machine.calls.roots()}
        while done < len(self._alone):
            _, function, arguments, results, _ = list(self._alone.values())[done]
            assert function
            self._follow(State.at_start(Frame(function, results=results), list(arguments)))
            done += 1
        counted_from = _SMALL_COUNTED_FROM if self._size <= _SMALL_PROGRAM else _COUNTED_FROM
        cost = self._counts().cost
        is_tiny_loop = self._loops_entered and self._size <= _TINY_PROGRAM
        varied_from = _TINY_VARIANTS_COUNTED_FROM if is_tiny_loop else _VARIANTS_COUNTED_FROM
        if cost > counted_from or cost * observer.most_variants > varied_from or self._multiplies():
            self._needs_counting(self._costliest[0])
        before = set(self._seen.hazards.get(REJECTION, ()))
        depth.check(observer, {function for function in self._alone if function})
        if self._seen.hazards.get(REJECTION, before) != before:
            self._seen.needs_full_search = True
        return self._seen

    def _multiplies(self) -> bool:
        """Whether the paths that leave one part of the program each run the next part anew."""
        observer, cost = self._observer, self._counts().cost
        if self._loops_entered > 1 and cost - self._size > _SEVERAL_LOOPS_COUNTED_FROM:
            return True
        records = len(observer.acquiring_sites)
        is_costly = records > 2 and cost * observer.most_variants > _RECORDS_COUNTED_FROM
        return is_costly and observer.tells_references_apart

    def _counts(self) -> _Counts:
        steps = self._seen.steps
        return _Counts(steps, steps + self._skipped_steps, self._open_steps, len(self._tests))

    def _needs_counting(self, site: int) -> None:
        self._seen.needs_full_search = True
        self._observer.reject(demands.FEW_INSTRUCTIONS, site)

    def _follow(self, start: State) -> State | None:
        """Return the state as the function exits, or None if it never does."""
        machine, seen, function = self._machine, self._seen, start.frames[-1].function
        flow, ids = self._flows[function], self._observer.ids
        first, again = flow.turns
        pending, queue = {0: start}, [(0, function.start)]
        loops: dict[int, _Loop] = {}
        at_exit: State | None = None
        while queue:
            turn, block = heappop(queue)
            state = pending.pop(turn)
            if block in again:
                if turn == first[block] or block not in loops:
                    loops[block] = _Loop(state.copy(), self._counts(), self._counts())
                    self._loops_entered += 1
                elif not self._goes_round(loops[block], state, block):
                    continue
            end = flow.ends[block]
            seen.blocks.add(block)
            seen.steps += end - block
            if seen.steps > self._budget:
                raise TooComplexError("following it takes too many steps")
            site = end - 1 if end - 1 in flow.terminators else end
            machine.run(state, machine.instructions(block, site))
            if site == end:
                onward = [Way(end, state)]
            elif (word := machine.code[site]) & insn.OPCODE_BITS == insn.EXIT:
                machine.calls.exit(state, site)
                self._exits.append(state)
                onward = []
            else:
                onward = self._onward(state, site, word)
            while self._exits:
                if at_exit:
                    Join(ids).states(at_exit, self._exits.pop())
                else:
                    at_exit = self._exits.pop()
            for following, state, _, _ in onward:
                turn = first.get(following, -1)
                if turn <= first[block]:
                    turn = again.get(following, turn)
                if turn in pending:
                    Join(ids).states(pending[turn], state)
                elif turn >= 0:
                    pending[turn] = state
                    heappush(queue, (turn, following))
        return at_exit

    def _onward(self, state: State, site: int, word: int) -> list[Way]:
        opcode = word & insn.OPCODE_BITS
        try:
            if opcode == insn.CALL:
                after = self._call(state, site, word)
                return [Way(site + 1, after)] if after else []
            if self._loops_entered:
                self._note_test(state, word)
            ways = self._machine.branches.ways(state, site, word)
        except OptionsError:
            return [
                way for twin in options_in(state, word) for way in self._onward(twin, site, word)
            ]
        if ways and ways[0].why:
            self._seen.edges.update((site, way.block) for way in ways)
        if opcode == MAY_GOTO:
            self._open_steps += 1
        if len(ways) > 1:
            ways[0].state.forks += 1
            if ways[0].state.forks > self._most_forks:
                self._needs_counting(self._costliest[0])
        return ways

    def _note_test(self, state: State, word: int) -> None:
        left = state.registers[insn.dst(word)]
        right = state.registers[insn.src(word)] if word & insn.FROM_REGISTER else insn.imm(word)
        if (
            word & insn.OP_MASK in OPPOSITES
            and isinstance(left, (int, Scalar))
            and isinstance(right, (int, Scalar))
        ):
            width = 64 if word & insn.CLASS_MASK == insn.JMP else 32
            self._tests.append(induction.Test(word, _highest(left, width), _highest(right, width)))

    def _goes_round(self, loop: _Loop, state: State, head: int) -> bool:
        """Tell whether another round can show anything new. The state may be changed for it."""
        loop.rounds += 1
        now, before = self._counts(), loop.at_round
        is_open = now.open_steps > loop.at_start.open_steps
        loop.followed += 1
        steps = now.steps - loop.at_start.steps
        is_long = loop.followed > _MOST_ROUNDS_FOLLOWED or steps > limits.UNROLLED_STEPS
        if loop.skip:
            self._land(loop, state)
        elif Covering(Leniency()).states(loop.state, state):
            # Nothing has changed, so for all that we know the verifier goes round for ever.
            if not is_open:
                self._needs_counting(head)
            return False
        elif (is_open and loop.rounds > 1) or is_long:
            self._needs_counting(head)
            widened = loop.state.copy()
            Join(self._observer.ids, widens=True).states(widened, state)
            if Covering(Leniency()).states(loop.state, widened):
                return False
            state.become(widened)
        else:
            tests = self._tests[before.tests :]
            if loop.rounds > 1:
                self._skip(
                    loop, state, induction.rounds_alike(loop.tests, tests), now.cost - before.cost
                )
            loop.tests = tests
        self._weigh(loop, head)
        loop.state, loop.at_round = state.copy(), self._counts()
        return True

    def _skip(self, loop: _Loop, state: State, rounds: int | None, cost: int) -> None:
        is_worthwhile = loop.may_skip and rounds and rounds > 2 and rounds * cost > _WORTH_SKIPPING
        if not is_worthwhile and loop.rounds.bit_count() > 1:
            return
        progress = induction.Progress(loop.state, state.copy())
        loop.spreads = loop.spreads or progress.spreads
        if (
            rounds
            and is_worthwhile
            and progress.is_steady
            and (spanning := progress.spanning(0, rounds - 1))
        ):
            forks = (state.forks - loop.state.forks) * (rounds - 1)
            state.become(spanning)
            state.forks += forks
            loop.skip = progress, rounds, cost

    def _land(self, loop: _Loop, state: State) -> None:
        """Go on after the skipped rounds, if the one that stood for them bears that out."""
        assert loop.skip
        (progress, rounds, cost), loop.skip, loop.tests = loop.skip, None, []
        expected, landing = progress.spanning(0, rounds), progress.spanning(rounds, rounds)
        if expected and landing and Covering(Leniency()).states(expected, state):
            loop.rounds += rounds - 1
            self._skipped_steps += (rounds - 1) * cost
            landing.forks = state.forks
            state.become(landing)
        else:
            loop.may_skip = False
            state.become(progress.now)

    def _weigh(self, loop: _Loop, head: int) -> None:
        cost = self._counts().cost - loop.at_start.cost
        if cost > self._costliest[1]:
            self._costliest = head, cost
        is_costly = self._size <= _TINY_PROGRAM or cost * loop.rounds > _SPREADING_COUNTED_FROM
        if loop.spreads and loop.rounds >= _SPREADING_ROUNDS and is_costly:
            self._needs_counting(head)

    def _call(self, state: State, site: int, word: int) -> State | None:
        """Return the state after the call, if it returns."""
        entry = self._machine.calls.call(state, site, word)
        if entry is None:
            return state
        if entry.how == entries.STATIC:
            return self._run(entry, state, site)
        if entry.how == entries.CALLBACK:
            return self._call_back(entry, state, site)
        if entry.how == entries.ALONE:
            self._alone.setdefault(entry.function, entry)
        elif entry.how == entries.ITERATOR:
            self._open_steps += 1
        elif entry.how == entries.MAY_RETURN:
            self._exits.append(self._machine.calls.returned_early(state))
        return None if entry.how == entries.NO_RETURN else state

    def _run(self, entry: Entry, state: State, site: int) -> State | None:
        assert entry.function
        if any(frame.function is entry.function for frame in state.frames):
            raise TooComplexError(f"`{entry.function.name}` calls itself")
        if len(state.frames) > depth.MOST_FRAMES:
            raise TooComplexError(f"calls nest more than {depth.MOST_FRAMES} deep")
        state.enter(Frame(entry.function, site, entry.results), list(entry.arguments))
        after = self._follow(state)
        if after:
            after.leave(after.registers[0] if entry.how == entries.STATIC else UNKNOWN)
        return after

    def _call_back(self, entry: Entry, state: State, site: int) -> State | None:
        if not self._observer.has(rows.CALLBACKS_ITERATED):
            return self._run(entry, state, site)
        rounds = 0
        while rounds != entry.most_rounds and (after := self._run(entry, state.copy(), site)):
            if after.held.lock is not False:
                self._observer.reject(demands.NO_LOCK, site)
            joined = state.copy()
            Join(self._observer.ids, widens=rounds > 0).states(joined, after)
            if Covering(Leniency()).states(state, joined):
                break
            if rounds > 0:
                self._needs_counting(site)
            state, rounds = joined, rounds + 1
        return state
