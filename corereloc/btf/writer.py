"""Builds BTF, from new records or from copies of another table's."""

import struct
import sys
from array import array
from collections.abc import Iterable, Sequence

from corereloc.btf import format as fmt
from corereloc.btf.reader import Btf
from corereloc.btf.types import Type
from corereloc.elf import ByteOrder

_REFERRING = fmt.ALIASES | {fmt.PTR, fmt.FUNC, fmt.FUNC_PROTO, fmt.VAR, fmt.DECL_TAG}


def info_word(kind: int, vlen: int = 0, flag: bool = False) -> int:
    return flag << 31 | kind << 24 | vlen


def record_words(type: Type) -> list[int]:
    tail, item = type.btf.shapes[type.kind]
    return type.btf.words[type.at : type.at + fmt.HEAD_WORDS + tail + item * type.vlen].tolist()


def id_slots(kind: int, length: int) -> list[int]:
    """Return which words of a record of `length` words hold type ids."""
    slots = [2] if kind in _REFERRING else []
    if kind == fmt.ARRAY:
        return [3, 4]
    if kind in (*fmt.COMPOSITES, fmt.FUNC_PROTO):
        slots += range(4, length, fmt.SHAPES[kind][1])
    elif kind == fmt.DATASEC:
        slots += range(3, length, 3)
    return slots


def name_slots(kind: int, length: int) -> list[int]:
    """Return which words of a record of `length` words hold string offsets."""
    if kind in (*fmt.COMPOSITES, *fmt.ENUMS, fmt.FUNC_PROTO):
        return [0, *range(3, length, fmt.SHAPES[kind][1])]
    return [0]


def pack_words(words: Iterable[int], byte_order: ByteOrder) -> bytes:
    packed = array("I", words)
    if byte_order != sys.byteorder:
        packed.byteswap()
    return packed.tobytes()


class Writer:
    """Collects records. `base` makes split BTF that continues another table."""

    def __init__(self, byte_order: ByteOrder = "little", base: Btf | None = None) -> None:
        self.byte_order = byte_order
        self.words = array("I")
        self.strings = bytearray() if base else bytearray(1)
        self.next_id = base.end_id if base else 1
        self._first_string = base.strings_end if base else 0
        self._offsets = {"": 0}

    @classmethod
    def copy_of(cls, btf: Btf) -> "Writer":
        """Start from a whole table, keeping its ids, word positions and string offsets."""
        writer = cls(btf.byte_order, btf.base)
        writer.words.frombytes(btf.words.cast("B"))
        writer.strings = bytearray(btf.data[btf.header.strings])
        writer.next_id = btf.end_id
        return writer

    def string(self, text: str) -> int:
        if text not in self._offsets:
            self._offsets[text] = self._first_string + len(self.strings)
            self.strings += text.encode() + b"\0"
        return self._offsets[text]

    def append(self, record: Sequence[int]) -> int:
        self.words.extend(record)
        self.next_id += 1
        return self.next_id - 1

    def add(
        self,
        kind: int,
        name: str = "",
        size_or_id: int = 0,
        tail: Sequence[int] = (),
        *,
        vlen: int = 0,
        flag: bool = False,
    ) -> int:
        return self.append([self.string(name), info_word(kind, vlen, flag), size_or_id, *tail])

    def add_int(self, name: str, size: int, encoding: int = 0) -> int:
        return self.add(fmt.INT, name, size, [encoding << 24 | size * 8])

    def append_renamed(self, source: Btf, record: list[int]) -> int:
        """Add a record whose names are offsets into another table's strings."""
        slots = name_slots((record[1] >> 24) & fmt.KIND_MASK, len(record))
        for slot, name in zip(slots, source.names_at([record[s] for s in slots]), strict=True):
            record[slot] = self.string(name)
        return self.append(record)

    def finish(self) -> bytes:
        types = pack_words(self.words, self.byte_order)
        header = struct.pack(
            fmt.STRUCT_PREFIX[self.byte_order] + "HBB5I",
            *(0xEB9F, 1, 0, fmt.HEADER_BYTES),
            *(0, len(types), len(types), len(self.strings)),
        )
        return header + types + self.strings
