"""An x86-64 or arm64 kernel as it lies in memory, so that its tables can be read by address."""

import re
import struct
from bisect import bisect_left, bisect_right
from collections.abc import Callable, Iterator
from functools import cached_property
from itertools import islice, takewhile
from string import ascii_letters
from typing import NamedTuple

import numpy as np

from corereloc.elf import Elf
from corereloc.files import Buffer
from corereloc.kernel import forms
from corereloc.kernel.kallsyms import Table

_SHF_ALLOC = 2
_MOST_TEXT_BYTES, _MOST_POINTERS, _MOST_PLACES = 512, 100_000, 16
# An arm64 kernel is linked at a multiple of this, plus the offset that its header gives.
_ARM64_ALIGNMENT = 128 << 20
# Where `_stext` may lie in an arm64 image, for a table of symbols that starts only there.
_ARM64_TEXT_STARTS = (0x10000, 0x1000, 0x800)
_ARM64_LANDMARKS = tuple(b"T__arm64_sys_" + name for name in (b"read", b"write", b"close"))
_RELOCATION = struct.Struct("<3Q")
_R_AARCH64_RELATIVE = 1027
_SOME_RELOCATIONS = re.compile(rb"\x03\x04\0{6}.{14}\xff\xff" * 16, re.DOTALL)


class _Span(NamedTuple):
    address: int
    size: int
    offset: int


class LinkedImage:
    """Reading where the file has nothing gives zeros."""

    def __init__(
        self, data: Buffer, table: Table, architecture: str, spans: list[_Span], text_start: int
    ) -> None:
        """`text_start` is the address of `_stext`."""
        self._data = data
        self._spans = sorted(spans)
        self._starts = [span.address for span in self._spans]
        self.architecture = architecture
        assert table.addresses
        shift = text_start - table.addresses[table.symbols.index(b"T_stext")]
        # Each symbol is its type letter and then its name. Their addresses ascend.
        self.symbols = table.symbols
        self.addresses = [at + shift for at in table.addresses]

    @cached_property
    def _numbers(self) -> dict[bytes, int]:
        return dict(zip(reversed(self.symbols), reversed(range(len(self.symbols))), strict=True))

    def address_of(self, name: str) -> int:
        """Return the address of the first symbol of this name, or 0."""
        spellings = (f"{letter}{name}".encode() for letter in ascii_letters)
        numbers = [self._numbers[each] for each in spellings if each in self._numbers]
        return self.addresses[min(numbers)] if numbers else 0

    def named_like(self, prefix: str) -> dict[str, int]:
        """Like `address_of`, for each name that starts with a prefix."""
        wanted, pairs = prefix.encode(), zip(self.symbols, self.addresses, strict=True)
        found = [(symbol[1:], at) for symbol, at in pairs if symbol.startswith(wanted, 1)]
        return {name.decode(errors="replace"): at for name, at in reversed(found)}

    def numbers_within(self, area: range) -> range:
        """Return the places in `symbols` of those that lie in an area."""
        return range(*(bisect_left(self.addresses, at) for at in (area.start, area.stop)))

    def _offset(self, address: int) -> int | None:
        start, size, offset = self._spans[bisect_right(self._starts, address) - 1]
        return offset + address - start if 0 <= address - start < size else None

    def read(self, address: int, size: int) -> bytes:
        offset = self._offset(address)
        return b"" if offset is None else self._data[offset : offset + size]

    @cached_property
    def _relocated(self) -> Buffer:
        """Unless it is linked with RELR, arm64 leaves each pointer 0 until the kernel starts."""
        relocations = _relocations(self._data) if self.architecture == "arm64" else []
        if not relocations:
            return self._data
        data = bytearray(self._data)
        for address, _, value in relocations:
            offset = self._offset(address)
            if offset is not None and offset + 8 <= len(data):
                struct.pack_into("<Q", data, offset, value)
        return bytes(data)

    def number(self, address: int, size: int) -> int:
        offset = self._offset(address)
        if offset is None:
            return 0
        return int.from_bytes(self._relocated[offset : offset + size], "little")

    def text(self, address: int) -> str:
        return self.read(address, _MOST_TEXT_BYTES).partition(b"\0")[0].decode(errors="replace")

    def places_of(self, *pointers: int) -> Iterator[int]:
        """Yield each address at which these pointers lie in a row."""
        content = b"".join((pointer % (1 << 64)).to_bytes(8, "little") for pointer in pointers)
        if not all(pointers):
            return
        # Pointers are aligned in the file as in memory. Words compare far faster than bytes.
        words = np.frombuffer(self._relocated, "<u8", len(self._relocated) // 8)
        starts = 8 * np.flatnonzero(words == np.frombuffer(content, "<u8")[0])[:_MOST_POINTERS]
        found = (at for at in starts.tolist() if self._relocated[at : at + len(content)] == content)
        for offset in islice(found, _MOST_PLACES):
            for span in self._spans:
                if 0 <= offset - span.offset < span.size:
                    yield span.address + offset - span.offset
                    break

    def bounds(self, start: str, end: str) -> range:
        """Return the addresses between two symbols, or none if either is missing."""
        first, last = self.address_of(start), self.address_of(end)
        return range(first, last) if first and last else range(0)

    def table_with(self, entry: int, belongs: Callable[[int], bool]) -> list[int]:
        """Return the longest table of pointers that has `entry` in it.

        Without CONFIG_KALLSYMS_ALL, no symbol marks where such a table starts and ends.
        """

        def run_from(start: int, step: int) -> list[int]:
            slots = range(start, start + step * _MOST_POINTERS, step)
            return list(takewhile(belongs, (self.number(slot, 8) for slot in slots)))

        tables = (run_from(at - 8, -8)[::-1] + run_from(at, 8) for at in self.places_of(entry))
        return max(tables, key=len, default=[])


def _relocations(data: Buffer) -> list[tuple[int, int, int]]:
    found = _SOME_RELOCATIONS.search(data)
    relocations = []
    for at in range(max(found.start() - 8, 0), len(data) - 23, 24) if found else ():
        relocation = _RELOCATION.unpack_from(data, at)
        if relocation[1] != _R_AARCH64_RELATIVE:
            break
        relocations.append(relocation)
    return relocations


def _arm64_image(data: Buffer, table: Table) -> LinkedImage | None:
    """A flat image does not say where it is linked, but its pointers to known functions show it."""
    assert table.addresses
    addresses = dict(zip(table.symbols, table.addresses, strict=True))
    if not all(landmark in addresses for landmark in _ARM64_LANDMARKS):
        return None
    header_offset, text = int.from_bytes(data[8:16], "little"), addresses[b"T_stext"]
    for start in [text - addresses[b"T_text"]] if b"T_text" in addresses else _ARM64_TEXT_STARTS:
        offsets = (header_offset + start + addresses[each] - text for each in _ARM64_LANDMARKS)
        if bases := set.intersection(*(_bases_of_pointers(data, offset) for offset in offsets)):
            base = min(bases) + header_offset
            return LinkedImage(data, table, "arm64", [_Span(base, len(data), 0)], base + start)
    return None


def _bases_of_pointers(data: Buffer, offset: int) -> set[int]:
    """Return the base of each kernel pointer in the data that lies `offset` past a possible one."""
    places = islice(
        forms.positions(data, (offset % (1 << 24)).to_bytes(3, "little")), _MOST_POINTERS
    )
    bases = (int.from_bytes(data[at : at + 8], "little") - offset for at in places if not at % 4)
    return {base for base in bases if base >> 48 == 0xFFFF and not base % _ARM64_ALIGNMENT}


def linked_image(data: Buffer, table: Table, label: str) -> LinkedImage | None:
    if not (table.addresses and b"T_stext" in table.symbols):
        return None
    if forms.form_of(data) != forms.ELF:
        return _arm64_image(data, table)
    elf = Elf(data, label)
    architecture = {"EM_X86_64": "x86", "EM_AARCH64": "arm64"}.get(str(elf.machine))
    text = elf.first(".text")
    if not (architecture and text and text.address):
        return None
    mapped = (s for s in elf.sections if s.flags & _SHF_ALLOC and s.type != "SHT_NOBITS")
    spans = [_Span(s.address, s.size, s.offset) for s in {text, *mapped} if s.address]
    return LinkedImage(data, table, architecture, spans, text.address)
