"""What every part of the machine needs: to ask about the kernel, and to record what it sees."""

from collections.abc import Callable
from itertools import count
from typing import TYPE_CHECKING, Any, TypeVar

from corereloc.capabilities.row import Capability
from corereloc.capabilities.rows.pointers import OBJECTS_AS_MEMORY
from corereloc.loader.loaded import LoadedProgram
from corereloc.verifier import demands, facts, questions
from corereloc.verifier.demands import Rejection
from corereloc.verifier.facts import Fact, Hazard, Observations
from corereloc.verifier.state import State
from corereloc.verifier.values import UNKNOWN, Offset, Scalar, Value, known

if TYPE_CHECKING:
    from corereloc.verifier.checkpoints import Trail

T = TypeVar("T")

REJECTION = Hazard(facts.REJECTION)
_MOST_REMEMBERED = 1 << 16
# Each calculation's results, with the answers that each rests on.
_calculated: dict[object, list[tuple[Any, Any]]] = {}


class Observer:
    """One walk of one program. It has a `trail` only while it follows a single path."""

    def __init__(self, kernel: questions.Questions, program: LoadedProgram) -> None:
        self._ask = kernel.ask
        self.program = program
        self.obj = program.obj
        self.seen = Observations()
        self._asked = self.seen.asked
        self.trail: Trail | None = None
        self.rejections: list[Rejection] = []
        self.ids = count(1)
        # The verifier cannot merge states that differ in a number that it relies on.
        self.most_variants = 1
        self.acquiring_sites: set[int] = set()
        self.is_privileged: bool = self.ask(questions.IS_PRIVILEGED)

    def ask(self, query: object, site: int = 0) -> Any:
        answer = self._asked[query] = self._ask(query)
        return answer.answers.get(site) if type(answer) is questions.BySite else answer

    def has(self, row: Capability) -> bool:
        answer: Any = self._asked.get(row)
        if answer is None:
            answer = self._asked[row] = self._ask(row)
        return answer is True

    def calculate(self, function: Callable[..., T], *operands: object) -> T:
        """Call a function of `numbers`, unless a verifier that is like this one has done so."""
        key, asked = (function, operands), self._asked
        result: T
        for answers, result in _calculated.get(key, ()):
            if answers <= asked.items():
                return result
            if all(self._ask(row) == answer for row, answer in answers):
                asked.update(answers)
                return result
        consulted: dict[object, object] = {}
        result = function(lambda row: consulted.setdefault(row, self.has(row)), *operands)
        if len(_calculated) >= _MOST_REMEMBERED:
            _calculated.clear()
        _calculated.setdefault(key, []).append((consulted.items(), result))
        return result

    def note(self, fact: Fact, site: int) -> None:
        self.seen.facts.setdefault(fact, site)

    def warn(self, site: int, kind: str, detail: object = None) -> None:
        self.meet(Hazard(kind, detail), site)

    def meet(self, hazard: Hazard, site: int) -> None:
        self.seen.hazards.setdefault(hazard, set()).add(site)

    def reject(self, demand: str, site: int, what: str = "", **details: Any) -> None:
        """Record a demand that is not met. The walk goes on, to find what else is wrong."""
        self.meet(REJECTION, site)
        if self.trail:
            self.rejections.append(Rejection(demand, site, what, **details))

    def demand_privilege(self, site: int, what: str, *, is_doubtful: bool = False) -> None:
        if not self.is_privileged:
            self.reject(demands.PRIVILEGE, site, what, is_doubtful=is_doubtful)

    @property
    def tells_references_apart(self) -> bool:
        """Before 6.3, a path that holds a record is never pruned by one that reserved its own."""
        # No quick probe shows this, so it goes by another change of that release.
        return not self.has(OBJECTS_AS_MEMORY)

    def new_reference(self, site: int) -> int:
        """Paths that are merged must agree on its name, so that comes from its site."""
        self.acquiring_sites.add(site)
        is_unique = self.trail is not None and self.tells_references_apart
        return site + 1 + (next(self.ids) << 32 if is_unique else 0)

    def relies_on(self, state: State, register: int) -> None:
        """What happens next depends on just which number this register holds."""
        if self.trail:
            self.trail.rely_on(state.first_place + register)
        elif (
            type(value := state.registers[register]) is Scalar
            and value.variants > self.most_variants
        ):
            self.most_variants = value.variants

    def linked(self, state: State, register: int) -> Value:
        """Return a register's value for a copy, tied to the original."""
        value = state.registers[register]
        if type(value) is Scalar and (not value.link or (value.delta and value.delta.width)):
            left_over = None if value.link else value.delta
            value = state.registers[register] = value.with_link(next(self.ids), left_over)
        return value

    def exact(self, offset: Offset) -> int | Scalar:
        """Return the number of an offset, which ties the walk to kernels with that layout."""
        if len(offset.fields) > 1:
            return UNKNOWN
        number = self.ask(questions.ExactOffset(offset.fields[0]), offset.site)
        # If it is poisoned, any number will do to go on with.
        return known(number if isinstance(number, int) else 0, offset.fields[0])
