"""Follows a large program's first paths, which lead to most of the poison that any kernel has."""

from typing import NamedTuple

from corereloc.loader.loaded import LoadedProgram
from corereloc.verifier.facts import Hazard
from corereloc.verifier.flow import flows_of
from corereloc.verifier.observer import Observer
from corereloc.verifier.questions import Questions
from corereloc.verifier.search import Arrival, Decision, Path, Plan, Search, way_to

_UNSEEN_BLOCKS = Hazard("unseen blocks")
# A hazard's first site in each block that has one.
Places = dict[int, int]


def places_of(program: LoadedProgram, sites: set[int]) -> Places:
    flows, function_of = flows_of(program.obj), program.obj.function_of
    return {flows[function_of(at)].block_of(at): at for at in sorted(sites, reverse=True)}


class Survey(NamedTuple):
    """It does not depend on where the poison is, so kernels that lack other fields share it."""

    # By block, in the order that they were first entered, the last decision on the way there.
    entered: dict[int, Decision | None]
    # Whether it went as far as any survey may.
    is_final: bool
    asked: dict[object, object]

    def arrival(self, places: Places) -> Arrival | None:
        block = next(filter(places.__contains__, self.entered), None)
        return None if block is None else Arrival(places[block], way_to(self.entered[block]))


def survey(
    kernel: Questions, program: LoadedProgram, budget: int, wanted: list[Places] | None
) -> Survey:
    """Stop once each wanted hazard is met, or with None, only when the budget is spent."""
    return _Surveyor(Observer(kernel, program), budget, wanted or [{}]).survey()


class _Surveyor(Search):
    """It prunes nothing. Where the verifier would, an earlier path has covered what lies ahead."""

    _tracks_calls = True

    def __init__(self, observer: Observer, budget: int, wanted: list[Places]) -> None:
        plan = Plan(budget, budget, is_full=True, may_hurry=False)
        super().__init__(observer, {_UNSEEN_BLOCKS: set()}, plan, takes_doubtful=False)
        self._wanted = wanted
        self._entered: dict[int, Decision | None] = {}

    def survey(self) -> Survey:
        asked = self.run().asked
        return Survey(self._entered, bool(self._wanted), asked)

    def _visit(self, path: Path, site: int, rounds: int | None) -> bool:
        return True

    def _advance(self, path: Path) -> bool:
        if path.site not in self._entered:
            self._entered[path.site] = path.last
            self._wanted = [places for places in self._wanted if path.site not in places]
            if not self._wanted:
                self._goals.clear()
                return False
        return super()._advance(path)
