"""What a register or a stack slot can hold. `None` is a register that nothing has set.

A value's type and bounds are the verifier's. Its `why` and its `address` are ours: they say where
it came from, and never change what the verifier is taken to know.
"""

from typing import Any, NamedTuple

from corereloc.relo.relocation import CoreRelocation
from corereloc.verifier.numbers import bounds
from corereloc.verifier.numbers.bounds import Bounds

FRAME_BYTES = 512


class Known(int):
    """A constant that remembers the relocation, variable or extern that it comes from."""

    why: object


def known(value: int, why: object) -> int:
    if why is None:
        return value
    made = Known(value)
    made.why = why
    return made


class Variable(NamedTuple):
    """A place in a frozen map."""

    map: int
    offset: int


# Where a kernel address was got from. It can also be the relocation of a field that held it.
CURRENT_TASK = "current task"
OWN_MEMORY = "own memory"
# The `why` of the current CPU's number, whose bound depends on the machine.
CPU_COUNT = "the number of CPUs"
# The `why` of what the LSM programs before this one returned.
LSM_RESULT = "LSM result"


class ContextWord(NamedTuple):
    offset: int


Origin = str | ContextWord | CoreRelocation | None


class Address(NamedTuple):
    """A kernel address: `origin`, plus the offset of `field`, plus `extra` bytes."""

    origin: Origin
    field: CoreRelocation | None = None
    # None after a variable has been added.
    extra: int | None = 0


class Offset(NamedTuple):
    """A field's offset. Its number is not asked for, so kernels that differ in it share a walk."""

    # More than one, if paths with different fields have met.
    fields: tuple[CoreRelocation, ...]
    site: int


class Delta(NamedTuple):
    """How far a copy has moved from the number that it is linked to, and in which width."""

    by: int
    # 0 if it is left over from an earlier link, as some verifiers leave it.
    width: int


class Scalar(NamedTuple):
    """A number that is not constant."""

    bounds: Bounds
    # Copies of one number share a link, so that a test of one tells about all.
    link: int = 0
    delta: Delta | None = None
    # The relocation, variable or extern that it comes from.
    why: object = None
    address: Address | None = None
    # The verifier knows more about it than we can.
    is_vague: bool = False
    # At most how many different states of it have been merged.
    variants: int = 1

    def with_link(self, link: int, delta: Delta | None = None) -> "Scalar":
        bounds, _, _, why, address, is_vague, variants = self
        return Scalar(bounds, link, delta, why, address, is_vague, variants)

    def with_address(self, address: Address | None) -> "Scalar":
        bounds, link, delta, why, _, is_vague, variants = self
        return Scalar(bounds, link, delta, why, address, is_vague, variants)


UNKNOWN = Scalar(bounds.UNKNOWN)
OF_BYTES = {size: Scalar(number) for size, number in bounds.OF_BYTES.items()}


class MapShape(NamedTuple):
    """All that the verifier knows of a map."""

    number: int
    name: str
    type: str
    key_size: int
    value_size: int
    max_entries: int
    flags: int
    # Whether it holds global variables.
    is_data: bool
    is_frozen: bool
    # Where a value holds pointers to kernel objects.
    pointer_offsets: frozenset[int]
    inner: "MapShape | None"

    def is_like(self, other: "MapShape") -> bool:
        """Tell whether whatever a program may do with the one, it may do with the other."""
        if self.is_frozen or self[2:5] != other[2:5] or self[6:-1] != other[6:-1]:
            return False
        if self.inner and other.inner:
            return self.inner.is_like(other.inner)
        return self.inner is other.inner


# The kinds of pointer, as a finding would name them, and the `target` of each.
STACK = "the stack"  # The depth of its frame.
CONTEXT = "the context"
MAP = "a map"  # Its MapShape, as for the next two.
MAP_VALUE = "a map's value"
MAP_KEY = "a map's key"
MEMORY = "memory"  # Its size.
BUFFER = "a buffer"  # Nothing. Its size is checked when the program is attached.
PACKET = "the packet"  # How far it is known to go on, past the pointer's variable part.
METADATA = "the packet's metadata"  # The same.
PACKET_END = "the packet's end"
SOCKET = "a socket"  # Which view of it: sock_common, socket, tcp_sock or xdp_sock.
OBJECT = "a kernel object"  # The name of its struct.
FUNCTION = "a function"  # The Function.
JUMP_TABLE = "a jump table"  # The sites that it lists, as for the next.
INSTRUCTION = "an instruction"
FLOW_KEYS = "the flow's keys"
ARENA = "an arena"
# The verifier lets it be read anywhere, and catches the faults.
UNCHECKED = "untrusted memory"

NULLABLE = 1 << 0
READ_ONLY = 1 << 1
TRUSTED = 1 << 2
RCU = 1 << 3
UNTRUSTED = 1 << 4
# It may be one that the verifier takes as nullable, and may not.
PERHAPS_NULLABLE = 1 << 5
# Paths with a null and with a pointer have met. No one path has such a value.
JOINED_WITH_NULL = 1 << 6
# Paths with different constant offsets have met.
JOINED_OFFSETS = 1 << 7
# The verifier knows its variable part better than we can.
VAGUE_OFFSET = 1 << 8
# It is another view of a referenced object, so its being null releases nothing.
BORROWED = 1 << 9


class Pointer(NamedTuple):
    kind: str
    target: Any = None
    # It points at `offset`, plus `variable`, plus the offsets of the fields in `shift`.
    offset: int = 0
    variable: Bounds | None = None
    shift: tuple[Offset, ...] = ()
    flags: int = 0
    # Copies share it: of a nullable pointer, or of a packet pointer with its variable part.
    id: int = 0
    # What the program must release before it exits.
    reference: int = 0
    address: Address | None = None

    def moved(self, offset: int, address: Address | None) -> "Pointer":
        kind, target, _, variable, shift, flags, id, reference, _ = self
        return Pointer(kind, target, offset, variable, shift, flags, id, reference, address)


class Untracked(NamedTuple):
    """A value whose type is not modelled. It meets every demand."""

    address: Address | None = None
    # Whether the verifier may decide a test of it.
    is_vague: bool = False
    why: object = None


UNTRACKED, VAGUE = Untracked(), Untracked(is_vague=True)


class Mixed(NamedTuple):
    """Paths with values of different types have met.

    An instruction that uses it is run on each of its `options`. If they are no longer known, it
    meets no demand, and so a search decides.
    """

    may_be_stack: bool = False
    options: tuple[Any, ...] = ()


class OptionsError(Exception):
    """An instruction has met a `Mixed` value, and must be run on each of its options."""


def take_apart(*operands: object) -> None:
    for operand in operands:
        if type(operand) is Mixed and operand.options:
            raise OptionsError


MIXED = Mixed()

Number = int | Scalar | Offset
Value = Number | Pointer | Untracked | Mixed | None
NUMBERS = (int, Scalar, Offset)
PLAIN_NUMBERS = (int, Scalar)


def why(value: Value, other: Value = None) -> object:
    """Return where a value comes from, or failing that where the other does."""
    return getattr(value, "why", None) or getattr(other, "why", None)


def address_of(value: Value) -> Address | None:
    return getattr(value, "address", None)


def bounds_of(number: int | Scalar) -> Bounds:
    return number.bounds if type(number) is Scalar else bounds.exactly(number)


def may_be_stack(value: object) -> bool:
    if isinstance(value, Pointer):
        return value.kind == STACK
    return isinstance(value, Mixed) and value.may_be_stack
