"""Looks for real paths to hazards, one path at a time and with the verifier's own pruning."""

from collections import Counter
from dataclasses import dataclass
from functools import cached_property
from typing import NamedTuple

from corereloc.capabilities.rows import instructions
from corereloc.capabilities.rows import numbers as number_rows
from corereloc.capabilities.rows import verifier as rows
from corereloc.capabilities.rows.pointers import NESTED_RCU_SECTIONS
from corereloc.loader.loaded import LoadedProgram
from corereloc.obj import insn
from corereloc.obj.object import Function
from corereloc.verifier import checkpoints, demands, depth, entries, facts
from corereloc.verifier.branches import Way
from corereloc.verifier.checkpoints import Checkpoints, Trail
from corereloc.verifier.covering import Leniency
from corereloc.verifier.demands import Rejection
from corereloc.verifier.entries import Entry
from corereloc.verifier.facts import Hazard
from corereloc.verifier.flow import MAY_GOTO, Flow, flows_of
from corereloc.verifier.goals import Compass
from corereloc.verifier.machine import Machine
from corereloc.verifier.observer import REJECTION, Observer
from corereloc.verifier.questions import Questions
from corereloc.verifier.state import PLACES_PER_FRAME, Frame, State
from corereloc.verifier.values import UNKNOWN, Pointer

# Our count of instructions is close to the verifier's, but not the same.
_MARGIN = 0.05
_MASKINGS = insn.AND, insn.OR


class Decision(NamedTuple):
    """A branch on a relocation, a frozen variable or an extern."""

    site: int
    block: int
    why: object
    is_doubtful: bool
    earlier: "Decision | None"


class Arrival(NamedTuple):
    site: int
    decisions: list[Decision]
    rejection: Rejection | None = None

    @property
    def is_doubtful(self) -> bool:
        is_unsure = self.rejection is not None and self.rejection.is_doubtful
        return is_unsure or any(decision.is_doubtful for decision in self.decisions)


class Result(NamedTuple):
    arrivals: dict[Hazard, Arrival]
    # Whether every path was tried, which proves the other hazards dead.
    is_complete: bool
    asked: dict[object, object]
    steps: int


def way_to(last: Decision | None) -> list[Decision]:
    decisions = []
    while last:
        decisions.append(last._replace(earlier=None))
        last = last.earlier
    return decisions[::-1]


class Plan(NamedTuple):
    budget: int
    # What is left of it once a goal is reached, and so the verdict is known.
    budget_after_arrival: int
    # Whether to go everywhere that the verifier goes, and not only toward the goals.
    is_full: bool
    # Whether to try the way that is nearer to a goal first, and not the one that the verifier does.
    may_hurry: bool


@dataclass(slots=True)
class Path:
    site: int
    state: State
    trail: Trail
    last: Decision | None = None
    # How often the helper that is called here has run its callback.
    rounds: int = 0


def search(
    kernel: Questions, program: LoadedProgram, goals: dict[Hazard, set[int]], plan: Plan
) -> Result:
    """Ways that are in doubt are tried only for the goals that no sure way leads to."""
    sure = Search(Observer(kernel, program), goals, plan, takes_doubtful=False)
    result = sure.run()
    left = {goal: sites for goal, sites in goals.items() if goal not in result.arrivals}
    if not (left and sure.met_doubt and result.is_complete):
        return result
    if result.arrivals:
        plan = plan._replace(budget=plan.budget_after_arrival)
    other = Search(Observer(kernel, program), left, plan, takes_doubtful=True).run()
    return other._replace(
        arrivals=result.arrivals | other.arrivals, asked=result.asked | other.asked
    )


class Search:
    def __init__(
        self, observer: Observer, goals: dict[Hazard, set[int]], plan: Plan, *, takes_doubtful: bool
    ) -> None:
        self._observer = observer
        self._machine = Machine(observer)
        self._flows = flows_of(observer.obj)
        self._goals = dict(goals)
        self._plan, self._budget = plan, plan.budget
        self._takes_doubtful = takes_doubtful
        self.met_doubt = False
        self._poison = {s: g for g, sites in goals.items() if g.kind == facts.POISON for s in sites}
        self._compass = None if plan.is_full else Compass(observer.program)
        self._aim()
        self._arrivals: dict[Hazard, Arrival] = {}
        self._pending: list[Path] = []
        self._alone: dict[Function | None, tuple[Entry, Decision | None]] = {}
        # The sites at which open-ended loops go round, and how often each loop has.
        self._open_sites: set[int] = set()
        self._rounds: Counter[int] = Counter()
        self._steps = self._jumps = 0
        self._blocks: dict[int, tuple[list[tuple[int, int, bool]], int]] = {}

    @cached_property
    def _tracks_calls(self) -> bool:
        return self._observer.has(rows.CAREFUL_PRUNING)

    @cached_property
    def _checkpoints(self) -> Checkpoints:
        observer, has = self._observer, self._observer.has
        leniency = Leniency(
            not self._tracks_calls,
            observer.is_privileged and has(rows.UNWRITTEN_STACK_READS),
            has(rows.ANY_NUMBER_SPILLED),
        )
        return Checkpoints(
            leniency,
            compares_loops_exactly=has(rows.CALLBACKS_ITERATED),
            # No quick probe shows this. It reached the stable kernels of that row's release.
            bounds_history=has(number_rows.LINKS_WITH_OFFSETS),
        )

    def _aim(self) -> None:
        if self._compass:
            self._compass.aim(set().union(*self._goals.values()))

    def run(self) -> Result:
        observer, done = self._observer, 0
        observer.trail = Trail(None)
        self._alone = {entry.function: (entry, None) for entry in self._machine.calls.roots()}
        self._collect(None)
        while self._goals and self._steps <= self._budget:
            if self._pending:
                self._follow(self._pending.pop())
            elif done < len(self._alone):
                (_, function, arguments, results, _), last = list(self._alone.values())[done]
                assert function
                state = State.at_start(Frame(function, results=results), list(arguments))
                self._pending.append(Path(function.start, state, Trail(None), last))
                done += 1
            else:
                break
        is_complete = self._steps <= self._budget or not self._goals
        if self._plan.is_full and REJECTION in self._goals:
            self._check_limits(is_complete)
        return Result(self._arrivals, is_complete, observer.seen.asked, self._steps)

    def _check_limits(self, is_complete: bool) -> None:
        observer = self._observer
        observer.trail = Trail(None)
        if is_complete:
            depth.check(observer, {function for function in self._alone if function})
        is_large = observer.has(instructions.LARGE_PROGRAMS)
        limit = instructions.MOST_INSTRUCTIONS if is_large else rows.MOST_PROCESSED_AT_FIRST
        if not is_complete or self._steps > limit * (1 - _MARGIN):
            (site, _), *_ = self._rounds.most_common(1) or [(observer.program.function.start, 0)]
            # How soon an open-ended loop settles depends on more of the verifier than we follow.
            is_exact = is_large and not (self._takes_doubtful or self._open_sites)
            is_sure = is_exact and self._steps > limit * (1 + _MARGIN)
            possible = self._steps, self._steps
            observer.reject(
                demands.FEW_INSTRUCTIONS,
                site,
                possible=possible,
                allowed=(0, limit),
                is_doubtful=not is_sure,
            )
        if observer.rejections:
            found = min(observer.rejections, key=lambda rejection: rejection.is_doubtful)
            if self._takes_doubtful:
                found = found._replace(is_doubtful=True)
            self._arrivals[REJECTION] = Arrival(found.site, [], found)

    def _collect(self, last: Decision | None) -> None:
        observer = self._observer
        hazards, observer.seen.hazards = observer.seen.hazards, {}
        rejections, observer.rejections = observer.rejections, []
        if not self._takes_doubtful and rejections and rejections[0].is_doubtful:
            self.met_doubt = True
            del hazards[REJECTION]
        met = [hazard for hazard in hazards if hazard in self._goals]
        if not met:
            return
        decisions = way_to(last)
        for hazard in met:
            rejection = rejections[0] if hazard == REJECTION else None
            site = rejection.site if rejection else min(hazards[hazard])
            self._arrivals[hazard] = Arrival(site, decisions, rejection)
            del self._goals[hazard]
        self._budget = min(self._budget, self._steps + self._plan.budget_after_arrival)
        self._aim()

    def _follow(self, path: Path) -> None:
        """Go on until the path ends. The ways that it does not take are left pending."""
        observer, is_alive = self._observer, True
        while is_alive and self._goals and self._steps <= self._budget:
            if self._compass and not self._compass.is_promising(path.state, path.site):
                break
            is_alive = self._advance(path)
            if len(self._pending) > rows.MOST_PENDING_BRANCHES and REJECTION in self._goals:
                (site, _), *_ = self._rounds.most_common(1) or [(path.site, 0)]
                observer.reject(demands.FEW_BRANCHES, site, allowed=(0, rows.MOST_PENDING_BRANCHES))
            if observer.seen.hazards:
                self._collect(path.last)
        path.trail.finish()

    def _advance(self, path: Path) -> bool:
        """Run to the end of a block, and tell whether the path goes on."""
        observer, machine, state = self._observer, self._machine, path.state
        flow, first, site = self._flows[state.frames[-1].function], state.first_place, path.site
        if site not in self._blocks:
            self._blocks[site] = self._rest_of_block(flow, site)
        if site in flow.turns[1]:
            self._rounds[site] += 1
        observer.trail = path.trail
        rest, end = self._blocks[site]
        for site, word, is_plain in rest:
            self._steps += 1
            if not is_plain:
                opcode, is_last = word & insn.OPCODE_BITS, site in flow.terminators
                if is_last and self._goes_round(site, opcode, state):
                    self._rounds[site] += 1
                    if not self._visit(path, site, path.rounds):
                        return False
                elif site in flow.prune_points and not self._visit(path, site, None):
                    return False
                if site in flow.jump_points:
                    path.trail.record(site)
                if site in self._poison:
                    observer.seen.hazards[self._poison[site]] = {site}
                if is_last:
                    self._jumps += 1
                    return self._transfer(path, site, word)
                if opcode == insn.CALL:
                    self._jumps += 1
                    machine.calls.call(state, site, word)
                    path.trail.clobber(first)
                    continue
                if opcode & insn.OP_MASK in _MASKINGS:
                    self._split_sign(path, site, word)
            machine.run(state, ((site, word),))
            path.trail.after(word, first)
        path.site = end
        return end in flow.ends

    def _rest_of_block(self, flow: Flow, start: int) -> tuple[list[tuple[int, int, bool]], int]:
        """Return each site and instruction, with whether it needs only to be run; and the end."""
        end, found = flow.ends[flow.block_of(start)], []
        for site, word in self._machine.instructions(start, end):
            is_notable = (
                site in flow.terminators
                or site in flow.prune_points
                or site in self._poison
                or word & insn.OPCODE_BITS == insn.CALL
                or (word & insn.CLASS_MASK in insn.ARITHMETIC and word & insn.OP_MASK in _MASKINGS)
            )
            # Opcode 0 is the second half of a wide load.
            if word & insn.OPCODE_BITS:
                found.append((site, word, not is_notable))
        return found, end

    def _goes_round(self, site: int, opcode: int, state: State) -> bool:
        """Tell whether an open-ended loop goes round at an instruction that ends a block."""
        is_new_call = opcode == insn.CALL and site not in self._open_sites
        if opcode == MAY_GOTO or (is_new_call and self._machine.calls.may_go_round(state, site)):
            self._open_sites.add(site)
        return site in self._open_sites

    def _visit(self, path: Path, site: int, rounds: int | None) -> bool:
        outcome = self._checkpoints.visit(
            site, path.state, path.trail, (self._steps, self._jumps), rounds
        )
        if self._checkpoints.compared_in_loops > self._budget:
            # Such a loop can take minutes to pass the limit, and that would still prove nothing.
            self._steps = max(self._steps, self._budget + 1)
        if isinstance(outcome, Trail):
            self._observer.trail = path.trail = outcome
            return True
        if outcome == checkpoints.ENDLESS:
            self._observer.reject(demands.ENDS, site, is_doubtful=self._takes_doubtful)
        return False

    def _split_sign(self, path: Path, site: int, word: int) -> None:
        """A number that is 0 or -1 is masked on two paths, which keeps the two results exact."""
        halves = self._machine.arithmetic.split_sign(path.state, word)
        if halves and self._observer.has(number_rows.SIGN_MASKS_SPLIT):
            other = path.state.copy()
            other.registers[insn.dst(word)], path.state.registers[insn.dst(word)] = halves
            self._pending.append(Path(site, other, path.trail.fork(), path.last))

    def _transfer(self, path: Path, site: int, word: int) -> bool:
        opcode, state, trail = word & insn.OPCODE_BITS, path.state, path.trail
        if opcode == insn.EXIT:
            self._machine.calls.exit(state, site)
            return len(state.frames) > 1 and self._return(path)
        if opcode == insn.CALL:
            return self._call(path, site, word)
        if word & insn.OP_MASK not in (insn.JA, insn.JCOND) or word & insn.FROM_REGISTER:
            trail.read(state.first_place + insn.dst(word))
            if word & insn.FROM_REGISTER:
                trail.read(state.first_place + insn.src(word))
        ways = self._machine.branches.ways(state, site, word)
        if opcode == MAY_GOTO:
            checkpoints.widen(site, ways[0].state, trail, skip=1)
            ways.reverse()
        return self._take(path, site, ways)

    def _take(self, path: Path, site: int, ways: list[Way]) -> bool:
        if not self._takes_doubtful and any(way.is_doubtful for way in ways):
            self.met_doubt = True
            ways = [way for way in ways if not way.is_doubtful]
        if not ways:
            return False
        if self._compass and len(ways) > 1 and self._plan.may_hurry:
            function, distance = path.state.frames[-1].function, self._compass.distance
            ways.sort(key=lambda way: distance(function, way.block))
        earlier = path.last
        for way in reversed(ways):
            is_notable = way.why or way.is_doubtful
            last = (
                Decision(site, way.block, way.why, way.is_doubtful, earlier)
                if is_notable
                else earlier
            )
            if way is ways[0]:
                path.site, path.state, path.last = way.block, way.state, last
            else:
                self._pending.append(Path(way.block, way.state, path.trail.fork(), last))
        return True

    def _call(self, path: Path, site: int, word: int) -> bool:
        state, trail, rounds = path.state, path.trail, path.rounds
        given = tuple(state.registers[1:6])
        entry = self._machine.calls.call(state, site, word)
        path.site, path.rounds, how = site + 1, 0, entry.how if entry else None
        if entry and how == entries.STATIC:
            return self._enter(path, entry, Frame(entry.function, site))  # type: ignore[arg-type]
        if entry and how == entries.CALLBACK:
            assert entry.function
            if site not in self._open_sites:
                return self._enter(path, entry, Frame(entry.function, site, entry.results))
            if entry.most_rounds is None or rounds < entry.most_rounds:
                inside = Path(site, state.copy(), trail.fork(), path.last)
                frame = Frame(entry.function, site, entry.results, given, rounds + 1)
                self._pending += [inside] if self._enter(inside, entry, frame) else []
        elif entry and how == entries.ALONE:
            self._alone.setdefault(entry.function, (entry, path.last))
        trail.clobber(state.first_place)
        if how == entries.ITERATOR:
            going_on, element = state.copy(), state.registers[0]
            if isinstance(element, Pointer):
                going_on.registers[0] = element._replace(flags=0, id=0)
            checkpoints.widen(site, going_on, trail, skip=1)
            self._pending.append(Path(site + 1, going_on, trail.fork(), path.last))
            state.registers[0] = 0
        if how == entries.MAY_RETURN:
            self._pending.append(Path(site + 1, state, trail.fork(), path.last))
            path.state = self._machine.calls.returned_early(state)
            if not self._observer.has(NESTED_RCU_SECTIONS):
                # Until 6.19, as that row, pruning overlooked what this way reads of the stack.
                for place in state.slots:
                    trail.write(place, trail.origin(place))
            return self._return(path)
        return how != entries.NO_RETURN

    def _enter(self, path: Path, entry: Entry, frame: Frame) -> bool:
        """The merging walk has ruled out recursion."""
        path.state.enter(frame, list(entry.arguments))
        path.trail.enter(path.state.first_place)
        if not self._tracks_calls:
            path.trail.blur()
        path.site = frame.function.start
        return True

    def _return(self, path: Path) -> bool:
        state, trail, frame = path.state, path.trail, path.state.frames[-1]
        state.leave(UNKNOWN if frame.results else state.registers[0])
        first = state.first_place
        if frame.arguments:
            state.registers[:6] = None, *frame.arguments
            path.site, path.rounds = frame.call_site, frame.rounds
            checkpoints.widen(path.site, state, trail)
            return True
        trail.clobber(first)
        trail.write(first, trail.origin(first + PLACES_PER_FRAME))
        if not self._tracks_calls:
            trail.blur()
        path.site = frame.call_site + 1
        return True
