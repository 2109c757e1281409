"""Why a relocation found no match, was poisoned or is an error. Facts only; see `reasons`."""

from typing import NamedTuple

from corereloc.btf.types import Member, Type

NO_SUCH_TYPE = "no such type"


class NoSuchType(NamedTuple):
    """The target has no type of this kind and essential name."""

    local: Type


class MissingMember(NamedTuple):
    """The target has the enclosing type, but no member of this name."""

    parent: Type
    local: Member


class IncompatibleMember(NamedTuple):
    local: Member
    target: Member


class MissingEnumerator(NamedTuple):
    enum: Type
    name: str


class OutOfBounds(NamedTuple):
    element: int
    length: int


class DifferentType(NamedTuple):
    """A candidate is of another shape than the local type."""

    local: Type
    target: Type


class UnsafeResize(NamedTuple):
    """A direct load or store would have to change its width. Size 0 stands for a bitfield."""

    local_size: int
    target_size: int


class Ambiguous(NamedTuple):
    """Two candidates match, with different values or at different bit offsets."""

    first: Type
    second: Type
    first_value: int
    second_value: int
    are_offsets: bool = False


class Tie(NamedTuple):
    """Two candidates suit a program equally well, and give it different values."""

    first: Type
    second: Type


class IdInModule(NamedTuple):
    """The id of a type is asked for, and the loader gives only those of vmlinux."""

    target: Type


class WrongLocalValue(NamedTuple):
    """The instruction does not hold what the object's own types say that it should."""

    found: int
    expected: int


class Invalid(NamedTuple):
    """The record, its types or its instruction break one of the loader's rules."""

    rule: str


Mismatch = (
    NoSuchType
    | MissingMember
    | IncompatibleMember
    | MissingEnumerator
    | OutOfBounds
    | DifferentType
)
# A match that still leaves the instruction poisoned.
Unusable = UnsafeResize | IdInModule
Cause = Mismatch | Unusable | Ambiguous | Tie | WrongLocalValue | Invalid
