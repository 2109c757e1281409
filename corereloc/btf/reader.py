"""A lazy reader: types refer to each other by id, and each is decoded when first used."""

import re
from collections.abc import Callable, Iterator, Sequence
from functools import cached_property
from itertools import count
from operator import attrgetter
from typing import Any

from corereloc import cstrings
from corereloc.btf import format as fmt
from corereloc.btf import index
from corereloc.btf.types import Type
from corereloc.errors import InputError, damaged
from corereloc.files import Buffer

# Returns the named index table, from a cache or by calling the function that builds it.
Remember = Callable[[str, Callable[[], bytes]], bytes]

# Tells tables apart for good, which id() would not.
_SERIALS = count()
# A tag's text is any C string, and may well hold a tab.
_ASCII_BYTES = bytes(range(0x20, 0x7F))
_NAME_BYTES = bytes([0, ord("\t"), *_ASCII_BYTES, *range(0x80, 0x100)])
_LONG_WORDS = (["long"], ["int", "long"], ["long", "unsigned"], ["int", "long", "unsigned"])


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
            found = self._flavors[kind, name] = self._look_up(kind, name)
        return found

    def _look_up(self, kind: int, name: str) -> tuple[Type, ...]:
        is_type = kind in index.TYPE_KINDS
        part = "types" if is_type else "symbols"
        if part not in self._finders:
            kinds = index.TYPE_KINDS if is_type else index.SYMBOL_KINDS
            self._finders[part] = self._finder(part, kinds)
        wanted = fmt.essential(name)
        alike = fmt.ENUMS if kind in fmt.ENUMS else (kind,)
        found: tuple[Type, ...] = ()
        for number in self._finders[part](wanted):
            if self.kinds[number] in alike:
                type = self[self.first_id + number]
                if type.name == wanted or fmt.essential(type.name) == wanted:
                    found += (type,)
        return found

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
