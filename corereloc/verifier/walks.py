"""Keeps an object's walks, and uses each again on every kernel that answers its questions alike."""

from typing import NamedTuple

from corereloc import limits
from corereloc.loader.loaded import LoadedObject, LoadedProgram
from corereloc.obj.object import Function
from corereloc.relo.resolver import Resolution
from corereloc.verifier import merging, search
from corereloc.verifier.facts import POISON, Hazard, Observations
from corereloc.verifier.observer import REJECTION
from corereloc.verifier.questions import Questions
from corereloc.verifier.search import Arrival, Plan, Result
from corereloc.verifier.survey import Survey, places_of, survey

# For each program. Beyond this the oldest is dropped, so that memory stays flat. Finding the cause
# of one rejection can take a dozen walks.
_MOST_KEPT = 32
# Up to this size, a search goes as the verifier does, so that it prunes just the same paths.
_SMALL_PROGRAM_STEPS = 2000


class Walk(NamedTuple):
    seen: Observations
    # Those seen, with the poison that one kernel has in the blocks that were reached.
    hazards: dict[Hazard, set[int]]
    searches: dict[object, list[Result]]
    kernel: Questions | None = None
    # Why the program could not be followed.
    obstacle: str | None = None


# A key holds all that a walk takes from its program without asking, and the walk's options.
Store = dict[tuple[object, ...], list[Walk]]


class Ration(NamedTuple):
    """An object of many hopeless programs must not take the whole budget for each."""

    divisor: int
    most_hopeless: int | None


RATIONS = [Ration(*row) for row in limits.STEP_RATIONS]


class RationSpentError(Exception):
    """Too many programs ran out of steps. Start again with the next ration."""


class Walker:
    """Walks the programs of one loaded object, each with the same number of steps."""

    def __init__(self, loaded: LoadedObject, store: Store, ration: Ration = RATIONS[0]) -> None:
        self._loaded = loaded
        # After one kernel more are likely, with other poison, so a survey goes on to its end.
        self._is_of_fleet = bool(store)
        self._store = store
        self._created_maps = bytes(each.is_created for each in loaded.maps)
        self._ration = ration
        self._kernels: dict[tuple[Resolution, bool, bool], Questions] = {}
        self._hopeless: set[Function] = set()

    def give_up(self, program: LoadedProgram) -> None:
        self._hopeless.add(program.function)
        most = self._ration.most_hopeless
        if most is not None and len(self._hopeless) > most:
            raise RationSpentError

    def has_given_up(self, program: LoadedProgram) -> bool:
        return program.function in self._hopeless

    def walk(
        self, program: LoadedProgram, *, open_defaults: bool = False, is_hopeful: bool = False
    ) -> Walk:
        """`Questions` explains the options."""
        key = program.resolution, open_defaults, is_hopeful
        if key not in self._kernels:
            self._kernels[key] = Questions(
                self._loaded, program.resolution, open_defaults=open_defaults, is_hopeful=is_hopeful
            )
        return self._walk(program, self._kernels[key], open_defaults)

    def walk_supposing(self, program: LoadedProgram, answers: dict[object, object]) -> Walk:
        """Walk as on a kernel that gave these answers, and was otherwise like this one."""
        kernel = Questions(self._loaded, program.resolution)
        kernel.answers.update(answers)
        return self._walk(program, kernel, open_defaults=False)

    def _walk(self, program: LoadedProgram, kernel: Questions, open_defaults: bool) -> Walk:
        divisor = self._ration.divisor
        given = program.function, program.hook, program.kind, self._created_maps
        kept = self._store.setdefault((given, open_defaults, divisor), [])
        found = next((walk for walk in kept if kernel.agrees_with(walk.seen.asked)), None)
        if found is None:
            try:
                seen = merging.walk(kernel, program, limits.MERGING_STEPS // divisor)
            except merging.TooComplexError as error:
                self.give_up(program)
                return Walk(Observations(), {}, {}, kernel, str(error))
            found = Walk(seen, seen.hazards, {})
        if not kept or kept[0] is not found:
            kept[:] = [found, *(walk for walk in kept if walk is not found)][:_MOST_KEPT]
        hazards = kernel.poison_in(found.seen.blocks) | found.seen.hazards
        return Walk(found.seen, hazards, found.searches, kernel)

    def search(
        self, program: LoadedProgram, walk: Walk, goals: list[Hazard], *, is_optional: bool = False
    ) -> Result:
        """An optional search, on which no verdict hangs, gives up much sooner."""
        if arrivals := self._surveyed(program, walk, goals):
            return Result(arrivals, True, {}, 0)
        assert walk.kernel
        sites = {goal: walk.hazards[goal] for goal in goals}
        key = is_optional, frozenset((goal, frozenset(at)) for goal, at in sites.items())
        kept = walk.searches[key] = walk.searches.pop(key, [])
        if len(walk.searches) > _MOST_KEPT:
            del walk.searches[next(iter(walk.searches))]
        found = next((result for result in kept if walk.kernel.agrees_with(result.asked)), None)
        if found is None:
            plan = self._plan(walk, goals, is_optional=is_optional)
            found = search.search(walk.kernel, program, sites, plan)
            kept[:] = [found, *kept[: _MOST_KEPT - 1]]
        is_spent = found.steps > limits.SEARCH_STEPS // self._ration.divisor
        # A count that has passed the verifier's limit is an answer, however long it took.
        sure = [way for way in found.arrivals.values() if not way.is_doubtful]
        if is_spent and not (is_optional or found.is_complete or len(sure) == len(goals)):
            self.give_up(program)
        return found

    def _surveyed(
        self, program: LoadedProgram, walk: Walk, goals: list[Hazard]
    ) -> dict[Hazard, Arrival] | None:
        """Return the ways to some poison, if all of it lies on a large program's first paths."""
        if walk.seen.steps <= _SMALL_PROGRAM_STEPS or any(g.kind != POISON for g in goals):
            return None
        assert walk.kernel
        places = {goal: places_of(program, walk.hazards[goal]) for goal in goals}
        kept: list[Survey] = walk.seen.derived.setdefault(Survey, [])
        found = next((each for each in kept if walk.kernel.agrees_with(each.asked)), None)
        if not (found and (found.is_final or all(map(found.arrival, places.values())))):
            wanted = None if found or self._is_of_fleet else list(places.values())
            found = survey(walk.kernel, program, walk.seen.steps, wanted)
            kept[:] = [found, *kept[: _MOST_KEPT - 1]]
        arrivals = {goal: way for goal in goals if (way := found.arrival(places[goal]))}
        return arrivals if len(arrivals) == len(goals) else None

    def _plan(self, walk: Walk, goals: list[Hazard], *, is_optional: bool) -> Plan:
        seen = walk.seen
        is_small, is_rejection = seen.steps <= _SMALL_PROGRAM_STEPS, goals == [REJECTION]
        is_full = is_rejection and (is_small or seen.needs_full_search)
        budget = limits.FULL_SEARCH_STEPS if is_full else limits.SEARCH_STEPS
        budget //= self._ration.divisor
        if is_optional:
            budget = min(budget, limits.OPTIONAL_SEARCH_STEPS + 2 * seen.steps)
        return Plan(budget, limits.OPTIONAL_SEARCH_STEPS, is_full, not (is_small or is_rejection))
