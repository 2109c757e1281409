"""What a walk finds out. Nothing here depends on where a kernel keeps its fields."""

from dataclasses import dataclass, field
from typing import Any, NamedTuple, TypeVar

from corereloc.obj.object import Function
from corereloc.relo.relocation import CoreRelocation
from corereloc.verifier.values import Origin

# Things that fail a load on some kernels if they are reached. Each comes with one detail.
POISON = "poison"  # The CoreRelocation.
HELPER = "helper"  # Its number.
SKIPPED_MAP = "skipped map"  # Its number.
KFUNC = "kfunc"  # Its Extern.
GLOBAL_CALL = "global call"  # The Function.
GLOBAL_DATA = "global data"  # None.
NEW_ARITHMETIC = "new arithmetic"  # None.
ORDERED_ACCESS = "ordered access"  # None.
SHIFTED_CONTEXT = "shifted context"  # Whether the shift is a variable.
CONTEXT_ACCESS = "context access"  # The byte offset.
ARGUMENT_DEREFERENCED = "argument dereferenced"  # The byte offset of the context word.
NULL_SYMBOL = "null symbol"  # Its Extern.
# A demand of the verifier's is not met, or cannot be shown to be. A search tells which, and where.
REJECTION = "rejection"  # None.


class Hazard(NamedTuple):
    kind: str
    detail: object = None


# Facts are tuples, which are quick to make and to hash. Tuples of two classes can be equal, so no
# two of them may have fields of the same types.


class Read(NamedTuple):
    """A field is read, or written, at `extra` bytes from its relocated address."""

    field: CoreRelocation
    # One function may allow for a change of the field, while another does not.
    function: Function
    # None if it is not constant, or is itself relocated.
    length: int | None
    extra: int | None = 0
    # The relocation sits on the load or store itself, so libbpf has seen to its width.
    is_direct: bool = False
    is_store: bool = False
    is_string: bool = False


class Based(NamedTuple):
    """A field's offset is applied to an address from `origin`."""

    origin: Origin
    field: CoreRelocation


class Stepped(NamedTuple):
    """Something that no relocation gave is added to a field's address, or to a pointer in one."""

    field: CoreRelocation
    through_pointer: bool
    # The most that is added, if that is known.
    reach: int | None
    # A power of two that surely divides what is added.
    multiple: int = 1


class Unrelocated(NamedTuple):
    """Memory is read at a constant offset from `origin`."""

    origin: Origin
    offset: int
    length: int


class ContextRead(NamedTuple):
    """The context is read at a constant offset or, with a `field`, at a relocated one."""

    offset: int
    length: int
    field: CoreRelocation | None = None


class Used(NamedTuple):
    """A relocation other than a field's offset is reached."""

    relocation: CoreRelocation


Fact = Read | Based | Stepped | Unrelocated | ContextRead | Used
F = TypeVar("F", bound=Fact)


@dataclass(slots=True)
class Observations:
    # Each fact with the first site that shows it.
    facts: dict[Fact, int] = field(default_factory=dict)
    hazards: dict[Hazard, set[int]] = field(default_factory=dict)
    # The first site of each block that was reached.
    blocks: set[int] = field(default_factory=set)
    # The ways taken from branches on what is known of the kernel: a site, and a block.
    edges: set[tuple[int, int]] = field(default_factory=set)
    # What the kernel was asked along the way, with its answers.
    asked: dict[object, object] = field(default_factory=dict)
    # How much stack each function uses.
    stack_bytes: dict[Function, int] = field(default_factory=dict)
    # How many instructions the walk took.
    steps: int = 0
    # Whether only a search of every path can tell that the verifier's own limits are kept.
    needs_full_search: bool = False
    # What a rule has worked out from these alone, for every kernel that shares the walk.
    derived: dict[object, Any] = field(default_factory=dict)

    def of_type(self, kind: type[F]) -> list[tuple[F, int]]:
        """Return one class of facts, with their sites. A walk serves many kernels."""
        found: list[tuple[F, int]] | None = self.derived.get(kind)
        if found is None:
            found = self.derived[kind] = [
                (fact, site) for fact, site in self.facts.items() if isinstance(fact, kind)
            ]
        return found
