"""The `.BTF.ext` section: for each code section, its functions, source lines and CO-RE records."""

import struct
from typing import NamedTuple

from corereloc.btf import format as fmt
from corereloc.errors import InputError

_CORE_FIELDS = slice(24, 32)
# LLVM 9 wrote CO-RE records with no kind field.
LEGACY_CORE_WORDS = 3


class Block(NamedTuple):
    """The records of one table for one ELF section."""

    name_offset: int
    words: "memoryview[int]"
    record_words: int

    def column(self, field: int) -> "memoryview[int]":
        return self.words[field :: self.record_words]


class Ext:
    def __init__(self, data: bytes, label: str) -> None:
        self._data = data
        self._label = label
        byte_order = fmt.MAGICS.get(data[:2])
        if byte_order is None or len(data) < 24 or data[2:4] != b"\1\0":
            raise self._unusable("unknown header")
        self.byte_order = byte_order
        fields = struct.unpack(fmt.STRUCT_PREFIX[byte_order] + "4x7I", data[:32].ljust(32, b"\0"))
        self._header_bytes: int = fields[0]
        if not 24 <= self._header_bytes <= len(data):
            raise self._unusable("bad header length")
        self._core_place = fields[5:] if self._header_bytes >= _CORE_FIELDS.stop else (0, 0)
        self.functions = self._table("function", *fields[1:3], least_words=2)
        self.lines = self._table("line", *fields[3:5], least_words=4)
        self.core = self._table("CO-RE", *self._core_place, least_words=LEGACY_CORE_WORDS)

    def _unusable(self, detail: str) -> InputError:
        return InputError(
            self._label,
            f"damaged .BTF.ext section ({detail}), so libbpf would apply no relocation",
            "copy or build the file again",
        )

    def _table(self, what: str, offset: int, length: int, *, least_words: int) -> list[Block]:
        if not length:
            return []
        start = self._header_bytes + offset
        if (offset | length) % 4 or start + length > len(self._data):
            raise self._unusable(f"the {what} table is misplaced")
        words = fmt.as_words(memoryview(self._data)[start : start + length], self.byte_order)
        record_words, remainder = divmod(words[0], 4)
        if remainder or record_words < least_words or len(words) == 1:
            raise self._unusable(f"the {what} table has records of {words[0]} bytes, or none")
        blocks, at = [], 1
        while at < len(words):
            count = words[at + 1] if at + 1 < len(words) else 0
            end = at + 2 + count * record_words
            if not count or end > len(words):
                raise self._unusable(f"the {what} table has a bad record count")
            blocks.append(Block(words[at], words[at + 2 : end], record_words))
            at = end
        return blocks

    def without_core(self) -> bytes:
        """Return the section at its old length, with an empty CO-RE table."""
        out = bytearray(self._data)
        offset, length = self._core_place
        if length:
            start = self._header_bytes + offset
            out[start : start + length] = bytes(length)
            out[_CORE_FIELDS.stop - 4 : _CORE_FIELDS.stop] = bytes(4)
        return bytes(out)
