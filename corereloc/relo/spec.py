"""Reads a record's access string against the object's own types."""

from typing import NamedTuple

from corereloc import limits
from corereloc.btf import format as fmt
from corereloc.btf.types import Member, Type
from corereloc.obj.insn import U32
from corereloc.relo import kinds
from corereloc.relo.causes import Invalid


class Element(NamedTuple):
    """A step by index: over whole root objects if it comes first, else into an array."""

    number: int
    type: Type


class Enumerator(NamedTuple):
    position: int
    name: str
    type: Type


Accessor = Member | Element | Enumerator


class Spec(NamedTuple):
    """A way from a root type to a field or enumerator, on either side. Empty for a type."""

    root: Type
    # Anonymous members are no steps: the target may nest the same names in another way.
    steps: tuple[Accessor, ...] = ()
    offset_bits: int = 0
    # The anonymous members that were passed through, which a minimized target must keep.
    anonymous: tuple[Member, ...] = ()

    @property
    def path(self) -> str:
        """The access as C would write it."""
        text = self.root.name or "(anonymous)"
        for at, step in enumerate(self.steps):
            if isinstance(step, Element):
                text += f"[{step.number}]" if at or step.number else ""
            else:
                text += f"::{step.name}" if isinstance(step, Enumerator) else f".{step.name}"
        return text


def is_flexible(array: Type, previous: Accessor) -> bool:
    """An array with no length takes any index, but only as the last member of its struct."""
    return (
        array.length == 0
        and isinstance(previous, Member)
        and previous.position == previous.parent.vlen - 1
    )


def parse(root: Type, access: str, kind: int) -> Spec | Invalid:
    if kind in kinds.ON_TYPES:
        return Spec(root) if access == "0" else Invalid("a type's access string must be `0`")
    if kind not in kinds.ON_FIELDS and kind not in kinds.ON_ENUMERATORS:
        return Invalid(f"relocation kind {kind} is unknown to libbpf")
    parts = access.split(":")
    if "." in parts:
        return Invalid(
            "the access string holds `.`, most likely from a naming bug in early LLVM; "
            "build with a newer clang"
        )
    if not all(p.isascii() and p.removeprefix("-").isdigit() and len(p) < 19 for p in parts):
        return Invalid("the access string is not numbers joined by colons")
    if len(parts) > limits.ACCESS_STEPS:
        return Invalid(f"the access has more than {limits.ACCESS_STEPS} steps")
    indexes = [int(part) & U32 for part in parts]
    if kind in kinds.ON_FIELDS:
        return _parse_field(root, indexes)
    enum = root.bare
    if enum.kind not in fmt.ENUMS or len(indexes) > 1 or indexes[0] >= enum.vlen:
        return Invalid("the access string names no enumerator of the local type")
    return Spec(root, (Enumerator(indexes[0], enum.names[indexes[0]], enum),))


def _parse_field(root: Type, indexes: list[int]) -> Spec | Invalid:
    steps: list[Accessor] = []
    current, offset_bits = root.bare, 0
    for index in indexes:
        if steps and current.kind in fmt.COMPOSITES:
            if index >= current.vlen:
                return Invalid(f"the access names member {index} of {current.vlen} local ones")
            member = current.member(index)
            if member.name:
                steps.append(member)
            current, offset_bits = member.type.bare, offset_bits + member.offset_bits
            continue
        if steps:
            if current.kind != fmt.ARRAY:
                return Invalid("the access goes on past a local type that has no parts")
            if index >= current.length and not is_flexible(current, steps[-1]):
                return Invalid(f"index {index} is outside the local array of {current.length}")
            current = current.element.bare
        size = current.size
        if size is None:
            return Invalid("the local type has no size")
        steps.append(Element(index, current))
        offset_bits += index * size * 8
    return Spec(root, tuple(steps), offset_bits & U32)
