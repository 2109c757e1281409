"""A lazy reader: types refer to each other by id, and each is decoded when first used."""

import re
from collections.abc import Callable, Iterator, Sequence
from functools import cached_property, wraps
from itertools import count
from operator import attrgetter
from typing import Any, NamedTuple, TypeVar

from corereloc import cstrings, limits
from corereloc.btf import format as fmt
from corereloc.btf import index
from corereloc.errors import InputError, damaged
from corereloc.files import Buffer

T = TypeVar("T")
# Returns the named index table, from a cache or by calling the function that builds it.
Remember = Callable[[str, Callable[[], bytes]], bytes]

# Tells tables apart for good, which id() would not.
_SERIALS = count()
# A tag's text is any C string, and may well hold a tab.
_ASCII_BYTES = bytes(range(0x20, 0x7F))
_NAME_BYTES = bytes([0, ord("\t"), *_ASCII_BYTES, *range(0x80, 0x100)])
_LONG_WORDS = (["long"], ["int", "long"], ["long", "unsigned"], ["int", "long", "unsigned"])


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
        return (self.tail(0) >> 24) & 0xF

    @property
    def int_offset_bits(self) -> int:
        return (self.tail(0) >> 16) & 0xFF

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
        return Member(self, position, name, type, offset_bits, width_bits)

    @property
    def members(self) -> list[Member]:
        return [self.member(position) for position in range(self.vlen)]

    def find_member(self, name: str) -> tuple[Member, ...] | None:
        """Return the anonymous members that lead to a member, and then the member itself."""
        key, known = (self, name), self.btf.member_paths
        if key not in known:
            known[key] = self._find_member(name, set(), 0)
        return known[key]

    def _find_member(self, name: str, seen: set["Type"], depth: int) -> tuple[Member, ...] | None:
        if depth > limits.ACCESS_STEPS:
            raise self.endless()
        names = self.names
        try:
            position = names.index(name)
        except ValueError:
            position = len(names)
        for holder in self._anonymous_members():
            if holder.position > position:
                break
            inner = holder.type.bare
            if inner.kind in fmt.COMPOSITES and inner not in seen:
                seen.add(inner)
                if path := inner._find_member(name, seen, depth + 1):
                    return (holder, *path)
        return (self.member(position),) if position < len(names) else None

    def _anonymous_members(self) -> list[Member]:
        if self._anonymous is None:
            names = self.names
            places = [at for at, name in enumerate(names) if not name] if "" in names else ()
            self._anonymous = list(map(self.member, places))
        return self._anonymous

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
        start = self.at + fmt.HEAD_WORDS + 1
        ids = self.btf.words[start : start + 2 * self.vlen : 2]
        return list(map(Parameter, self.names, map(self.btf.__getitem__, ids)))

    @property
    def placements(self) -> list[Placement]:
        return [
            Placement(self.btf[self.tail(at)], self.tail(at + 1), self.tail(at + 2))
            for at in range(0, 3 * self.vlen, 3)
        ]


def per_type(derive: Callable[[Type], T]) -> Callable[[Type], T]:
    """Compute something once for a type. It is forgotten along with the type's table."""

    @wraps(derive)
    def remembered(type: Type) -> T:
        known, key = type.btf.derived, (derive, type)
        if key not in known:
            known[key] = derive(type)
        result: T = known[key]
        return result

    return remembered


class Btf:
    """A table of types. With a `base` it is a module's: its ids and strings continue the base's.

    With `remember` it is indexed, as a kernel's is. Any other is small enough to be read through.
    """

    def __init__(
        self,
        data: Buffer,
        label: str,
        *,
        base: "Btf | None" = None,
        module: str | None = None,
        pointer_size: int | None = None,
        remember: Remember | None = None,
    ) -> None:
        self.serial = next(_SERIALS)
        self.data = data
        self.label = label
        self.base = base
        self.module = module
        self.header = fmt.read_header(data, label)
        self.byte_order = self.header.byte_order
        self._stated_pointer_size = pointer_size
        self._remember = remember
        self._finders: dict[str, Callable[[str], Sequence[int]]] = {}
        self.member_paths: dict[tuple[Type, str], tuple[Member, ...] | None] = {}
        self.derived: dict[object, Any] = {}
        self._flavors: dict[tuple[int, str], tuple[Type, ...]] = {}
        self._check_strings()
        self.first_id: int = base.end_id if base else 1
        self._first_string: int = base.strings_end if base else 0
        self.strings_end: int = (
            self._first_string + self.header.strings.stop - self.header.strings.start
        )
        self.shapes: fmt.Shapes = fmt.read_layout(
            data[self.header.layout], base.shapes if base else fmt.SHAPES
        )
        self.words = fmt.as_words(memoryview(data)[self.header.types], self.byte_order)
        self.positions, self.kinds = index.open_positions(
            remember("positions", self._index_positions)
            if remember
            else index.walk(self.words, self.shapes, label)
        )
        self.end_id: int = self.first_id + len(self.positions)
        self._types: dict[int, Type] = {} if base else {0: Type(self, 0, 0, 0, 0)}

    def _index_positions(self) -> bytes:
        from corereloc.btf import indexing

        return indexing.build_positions(self.words, self.shapes, self.label)

    def _check_strings(self) -> None:
        start, stop = self.header.strings.start, self.header.strings.stop
        if self.base and self.base.byte_order != self.byte_order:
            raise damaged(self.label, "BTF", "its byte order is not its kernel's")
        if start == stop and self.base:
            return
        if start == stop or self.data[stop - 1]:
            raise damaged(self.label, "BTF", "its string table has no end")
        if self.data[start] and not self.base:
            raise InputError(
                self.label,
                "holds a module's BTF, which means nothing without its kernel's",
                "name the kernel, and add this file with --module",
            )

    def __getitem__(self, id: int) -> Type:
        if found := self._types.get(id):
            return found
        if self.base and id < self.first_id:
            return self.base[id]
        if id >= self.end_id:
            raise damaged(self.label, "BTF", f"it refers to type {id}, past its last")
        words, at = self.words, self.positions[id - self.first_id]
        # If two threads get here at once, both must end up with the same handle.
        return self._types.setdefault(id, Type(self, id, at, words[at + 1], words[at + 2]))

    def __iter__(self) -> Iterator[Type]:
        return (self[id] for id in range(self.first_id, self.end_id))

    def of_kind(self, kind: int) -> Iterator[Type]:
        """Yield this table's own types of a kind, in id order."""
        at = -1
        while (at := self.kinds.find(kind, at + 1)) >= 0:
            yield self[self.first_id + at]

    def _raw_strings(self, offsets: Sequence[int]) -> list[bytes]:
        if self.base and min(offsets, default=self._first_string) < self._first_string:
            return [
                (self if offset >= self._first_string else self.base)._raw_strings([offset])[0]
                for offset in offsets
            ]
        if offsets and max(offsets) >= self.strings_end:
            raise damaged(self.label, "BTF", "a name lies outside its string table")
        start = self.header.strings.start - self._first_string
        return cstrings.read_all(self.data, start, offsets, self.label)

    def names_at(self, offsets: Sequence[int]) -> list[str]:
        """Read names, refusing any that no compiler writes, lest damage pass for absence."""
        if not offsets:
            return []
        names = self._raw_strings(offsets)
        joined = b"\0".join(names)
        text = joined.decode(errors="replace")
        has_blank = not all(names) and names.count(b"") != offsets.count(0)
        if has_blank or "\N{REPLACEMENT CHARACTER}" in text or joined.translate(None, _NAME_BYTES):
            raise damaged(self.label, "BTF", "a name is blank, or is not text")
        return text.split("\0")

    def name_at(self, offset: int) -> str:
        if self._first_string <= offset < self.strings_end:
            at = self.header.strings.start - self._first_string + offset
            name, ended, _ = self.data[at : at + cstrings.SHORT].partition(b"\0")
            if name and ended and not name.translate(None, _ASCII_BYTES):
                return name.decode()
        return self.names_at([offset])[0]

    def text(self, offset: int) -> str:
        """Return any string, such as a line of source."""
        return self._raw_strings([offset])[0].decode(errors="backslashreplace")

    def has_string(self, text: str) -> bool:
        strings = self.header.strings
        return self.data.find(b"\0%s\0" % text.encode(), strings.start, strings.stop) >= 0

    def names_starting(self, kind: int, prefix: str) -> list[str]:
        """Return the names of this table's own types of a kind that start with a prefix."""
        if not self._remember:
            return [n for n in self.names_of(frozenset([kind])).values() if n.startswith(prefix)]
        pattern = re.compile(b"\0(%s[^\0]*)" % re.escape(prefix.encode()))
        strings = pattern.findall(self.data, self.header.strings.start, self.header.strings.stop)
        found = (self.find(kind, string.decode(errors="replace")) for string in strings)
        return [type.name for type in sorted(filter(None, found), key=attrgetter("id"))]

    def names_of(self, kinds: frozenset[int]) -> dict[int, str]:
        """Return the names of this table's own named records of some kinds, by their numbers."""
        offsets = {
            number: offset
            for number, kind in enumerate(self.kinds)
            if kind in kinds and (offset := self.words[self.positions[number]])
        }
        return dict(zip(offsets, self.names_at(list(offsets.values())), strict=True))

    def _finder(self, part: str, kinds: frozenset[int]) -> Callable[[str], Sequence[int]]:
        """Return what gives the numbers of the records that may have an essential name."""

        def build() -> bytes:
            from corereloc.btf import indexing

            return indexing.build_names(self, kinds)

        if self._remember:
            return index.NameTable(self._remember(part, build)).look_up
        numbers: dict[str, list[int]] = {}
        for number, name in self.names_of(kinds).items():
            numbers.setdefault(fmt.essential(name), []).append(number)
        return lambda name: numbers.get(name, ())

    def flavors(self, kind: int, name: str) -> tuple[Type, ...]:
        """Return this table's own types of a kind that share an essential name, in id order."""
        found = self._flavors.get((kind, name))
        if found is None:
            found = self._flavors[kind, name] = self._look_up(fmt.comparable(kind), name)
        return found

    def _look_up(self, kind: int, name: str) -> tuple[Type, ...]:
        is_type = kind in index.TYPE_KINDS
        part = "types" if is_type else "symbols"
        if part not in self._finders:
            kinds = index.TYPE_KINDS if is_type else index.SYMBOL_KINDS
            self._finders[part] = self._finder(part, kinds)
        wanted = fmt.essential(name)
        start = wanted.encode(errors="backslashreplace")
        found = [
            self[self.first_id + number]
            for number in self._finders[part](wanted)
            if fmt.comparable(self.kinds[number]) == kind and self._is_named(number, start)
        ]
        return tuple([type for type in found if fmt.essential(type.name) == wanted])

    def _is_named(self, number: int, start: bytes) -> bool:
        """Rule out most records whose hashes only collide, before they are decoded."""
        at = self.header.strings.start + self.words[self.positions[number]]
        return self.base is not None or self.data[at : at + len(start)] == start

    def find(self, kind: int, name: str) -> Type | None:
        """Return the first type of exactly this name, looking in the base first."""
        if self.base and (found := self.base.find(kind, name)):
            return found
        for type in self.flavors(kind, name):
            if type.name == name:
                return type
        return None

    @cached_property
    def marks_enum_signs(self) -> bool:
        """Before Linux 6.0 no enum was marked as signed, so none is known to be unsigned."""
        return any(enum.flag for enum in self.of_kind(fmt.ENUM)) or fmt.FUNC not in self.kinds

    @cached_property
    def pointer_size(self) -> int:
        if self._stated_pointer_size:
            return self._stated_pointer_size
        if self.base:
            return self.base.pointer_size
        for integer in self.of_kind(fmt.INT):
            if integer.size_or_id in (4, 8) and sorted(integer.name.split(" ")) in _LONG_WORDS:
                return integer.size_or_id
        return 8
