"""One record of a BTF, and its parts. Each is decoded when it is first asked for."""

from collections.abc import Callable, Iterator
from functools import wraps
from typing import TYPE_CHECKING, NamedTuple, TypeVar

from corereloc import limits
from corereloc.btf import format as fmt
from corereloc.errors import InputError, damaged
from corereloc.recording import one_question

if TYPE_CHECKING:
    from corereloc.btf.reader import Btf

T = TypeVar("T")
# Makes a NamedTuple from all of its fields in a third of the time that its class takes.
make = tuple.__new__


class Member(NamedTuple):
    parent: "Type"
    position: int
    name: str
    type: "Type"
    offset_bits: int
    # Zero unless the member is a bitfield.
    width_bits: int


class Parameter(NamedTuple):
    name: str
    type: "Type"


class Placement(NamedTuple):
    """A variable's place in a DATASEC."""

    variable: "Type"
    offset: int
    size: int


class Type:
    """One record of a BTF. Two handles on one record are the same object."""

    __slots__ = (
        "_anonymous",
        "_bare",
        "_name",
        "_names",
        "_parameters",
        "at",
        "btf",
        "flag",
        "id",
        "kind",
        "size_or_id",
        "vlen",
    )

    def __init__(self, btf: "Btf", id: int, at: int, info: int, size_or_id: int) -> None:
        self.btf = btf
        self.id = id
        self.at = at
        self._name = None if id else ""
        self.kind = (info >> 24) & fmt.KIND_MASK
        self.flag = info >> 31 == 1
        self.vlen = info & fmt.VLEN_MASK
        self.size_or_id = size_or_id
        self._names: list[str] | None = None
        self._bare: Type | None = None
        self._parameters: list[Parameter] | None = None
        self._anonymous: list[Member] | None = None

    def __repr__(self) -> str:
        return f"<type {self.id} of kind {self.kind} {self.name!r}>"

    @property
    def name(self) -> str:
        if self._name is None:
            self._name = self.btf.name_at(self.btf.words[self.at])
        return self._name

    def tail(self, word: int) -> int:
        return self.btf.words[self.at + fmt.HEAD_WORDS + word]

    @property
    def referent(self) -> "Type":
        """What a pointer, alias, variable, function or tag refers to; a prototype's result."""
        return self.btf[self.size_or_id]

    @property
    def bare(self) -> "Type":
        """The type with its typedefs and qualifiers removed."""
        if self.kind not in fmt.ALIASES:
            return self
        if self._bare is None:
            found, depth = self, 0
            while found.kind in fmt.ALIASES:
                found, depth = found.btf[found.size_or_id], depth + 1
                if depth > 2 * limits.TYPE_DEPTH:
                    raise self.endless()
            self._bare = found
        return self._bare

    def endless(self) -> InputError:
        return damaged(self.btf.label, "BTF", f"type {self.id} nests without end")

    @property
    def size(self) -> int | None:
        """The size in bytes, or None for a type that has none, such as void or a function."""
        if self.kind in fmt.SIZED:
            return self.size_or_id
        if self.kind == fmt.PTR:
            return self.btf.pointer_size
        found, copies = self, 1
        for _ in range(limits.TYPE_DEPTH):
            if found.kind in fmt.SIZED or found.kind == fmt.PTR:
                size = copies * (
                    self.btf.pointer_size if found.kind == fmt.PTR else found.size_or_id
                )
                return size if size >> 32 == 0 else None
            if found.kind == fmt.ARRAY:
                found, copies = found.element, copies * found.length
            elif found.kind in fmt.ALIASES or found.kind in (fmt.VAR, fmt.DECL_TAG):
                found = found.referent
            else:
                break
        return None

    @property
    def encoding(self) -> int:
        return self.btf.words[self.at + fmt.HEAD_WORDS] >> 24 & 0xF

    @property
    def int_offset_bits(self) -> int:
        return self.btf.words[self.at + fmt.HEAD_WORDS] >> 16 & 0xFF

    @property
    def is_signed(self) -> bool:
        if self.kind == fmt.INT:
            return bool(self.encoding & fmt.INT_SIGNED)
        return self.kind in fmt.ENUMS and self.flag

    @property
    def linkage(self) -> int:
        return self.vlen if self.kind == fmt.FUNC else self.tail(0)

    @property
    def element(self) -> "Type":
        return self.btf[self.tail(0)]

    @property
    def length(self) -> int:
        return self.tail(2)

    def unwrap_arrays(self) -> tuple["Type", tuple[int, ...]]:
        """Return the bare innermost element, and the length of each array around it."""
        found = self.bare
        lengths: tuple[int, ...] = ()
        while found.kind == fmt.ARRAY:
            found, lengths = found.element.bare, (*lengths, found.length)
            if len(lengths) > limits.TYPE_DEPTH:
                raise self.endless()
        return found, lengths

    @property
    def names(self) -> list[str]:
        """The names of the members, enumerators or parameters."""
        if self._names is None:
            step = fmt.SHAPES[self.kind][1]
            start = self.at + fmt.HEAD_WORDS
            offsets = self.btf.words[start : start + step * self.vlen : step]
            self._names = self.btf.names_at(offsets.tolist())
        return self._names

    def member(self, position: int) -> Member:
        btf, at = self.btf, self.at + fmt.HEAD_WORDS + 3 * position
        type, offset = btf[btf.words[at + 1]], btf.words[at + 2]
        offset_bits, width_bits = (offset & 0xFFFFFF, offset >> 24) if self.flag else (offset, 0)
        name = (self._names or self.names)[position]
        return make(Member, (self, position, name, type, offset_bits, width_bits))

    @property
    def members(self) -> list[Member]:
        return [self.member(position) for position in range(self.vlen)]

    def find_member(
        self, name: str, seen: set["Type"] | None = None, depth: int = 0
    ) -> tuple[Member, ...] | None:
        """Return the anonymous members that lead to a member, and then the member itself."""
        if depth > limits.ACCESS_STEPS:
            raise self.endless()
        names = self._names or self.names
        position = names.index(name) if name in names else self.vlen
        if self._anonymous is None:
            places = [at for at, each in enumerate(names) if not each] if "" in names else ()
            self._anonymous = list(map(self.member, places))
        for holder in self._anonymous:
            if holder.position > position:
                break
            inner, seen = holder.type.bare, seen or set()
            if inner.kind in fmt.COMPOSITES and inner not in seen:
                seen.add(inner)
                if path := inner.find_member(name, seen, depth + 1):
                    return (holder, *path)
        return (self.member(position),) if position < self.vlen else None

    def fields(self) -> Iterator[tuple[Member, int]]:
        """Yield each named member, through anonymous ones, with its bit offset in this type."""
        pending = [(member, 0) for member in reversed(self.members)]
        seen = {self}
        while pending:
            member, base = pending.pop()
            if member.name:
                yield member, base + member.offset_bits
            elif (inner := member.type.bare).kind in fmt.COMPOSITES and inner not in seen:
                seen.add(inner)
                pending += [(m, base + member.offset_bits) for m in reversed(inner.members)]

    def raw_enum_value(self, position: int) -> int:
        """Return an enumerator as libbpf does: 64 bits, sign-extended even if unsigned."""
        if self.kind == fmt.ENUM64:
            return self.tail(3 * position + 1) | self.tail(3 * position + 2) << 32
        value = self.tail(2 * position + 1)
        return value | 0xFFFFFFFF00000000 if value >> 31 else value

    @property
    def enumerators(self) -> dict[str, int]:
        """The enumerators with the values that C gives them."""
        bits = 64 if self.kind == fmt.ENUM64 else 32
        values = [self.raw_enum_value(at) & ((1 << bits) - 1) for at in range(self.vlen)]
        if self.flag:
            values = [value - (value >> (bits - 1) << bits) for value in values]
        return dict(zip(self.names, values, strict=True))

    @property
    def parameters(self) -> list[Parameter]:
        if self._parameters is None:
            start = self.at + fmt.HEAD_WORDS + 1
            ids = self.btf.words[start : start + 2 * self.vlen : 2]
            pairs = zip(self.names, map(self.btf.__getitem__, ids), strict=True)
            self._parameters = [make(Parameter, pair) for pair in pairs]
        return self._parameters

    @property
    def placements(self) -> list[Placement]:
        return [
            Placement(self.btf[self.tail(at)], self.tail(at + 1), self.tail(at + 2))
            for at in range(0, 3 * self.vlen, 3)
        ]


def per_type(derive: Callable[[Type], T]) -> Callable[[Type], T]:
    """Compute something once for a type. It is forgotten along with the type's table."""

    @one_question
    @wraps(derive)
    def remembered(type: Type) -> T:
        known, key = type.btf.derived, (derive, type)
        if key not in known:
            known[key] = derive(type)
        result: T = known[key]
        return result

    return remembered
