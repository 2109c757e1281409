"""Flat tables that find a type by id or by name without decoding the others.

Each table is plain bytes, so that a cache can keep it and use it again as it is. `indexing` builds
them. Reading them needs no numpy, which takes longer to import than an indexed run does to answer.
"""

import struct
from array import array
from bisect import bisect_left
from functools import lru_cache
from operator import mul

from corereloc import limits
from corereloc.btf import format as fmt
from corereloc.errors import InputError, damaged

# Names are indexed in two parts, because CO-RE needs only the smaller one.
TYPE_KINDS = frozenset((fmt.INT, fmt.FWD, fmt.TYPEDEF, fmt.FLOAT, *fmt.COMPOSITES, *fmt.ENUMS))
SYMBOL_KINDS = frozenset((fmt.FUNC, fmt.VAR, fmt.DATASEC, fmt.DECL_TAG, fmt.TYPE_TAG))

# A name is hashed by its stem: so many bytes of what precedes its first `___`. All the flavors of
# a name share that. The stem is padded to four 64-bit words, and each is multiplied by a factor.
STEM_BYTES = 30
FACTORS = (0x9E3779B97F4A7C15, 0xC2B2AE3D27D4EB4F, 0xD6E8FEB86659FD93, 0xA0761D6478BD642F)
_STEM_WORDS = struct.Struct("<4Q")


def walk(words: "memoryview[int]", shapes: fmt.Shapes, label: str) -> bytes:
    """Take the records one by one. Return each one's word position, then each one's kind."""
    positions, kinds = array("I"), bytearray()
    at, end = 0, len(words)
    while at + 1 < end:
        info = words[at + 1]
        kind = (info >> 24) & fmt.KIND_MASK
        if kind not in shapes:
            cause = f"type {len(kinds) + 1} is of kind {kind}, which nothing describes"
            raise damaged(label, "BTF", cause)
        positions.append(at)
        kinds.append(kind)
        tail, item = shapes[kind]
        at += fmt.HEAD_WORDS + tail + item * (info & fmt.VLEN_MASK)
    if at != end:
        raise damaged(label, "BTF", "its last type is cut short")
    require_few_enough(len(kinds), label)
    return positions.tobytes() + kinds


def require_few_enough(types: int, label: str) -> None:
    if types > limits.BTF_TYPES:
        raise InputError(label, f"has over {limits.BTF_TYPES} types, more than any kernel")


def open_positions(table: bytes) -> tuple["memoryview[int]", bytes]:
    split = len(table) // 5 * 4
    return memoryview(table)[:split].cast("I"), table[split:]


class NameTable:
    """Sorted words, each with a name's hash above its number. The last word is a number's bits."""

    def __init__(self, table: bytes) -> None:
        words = memoryview(table).cast("I")
        self._entries, self._number_bits = words[:-1], words[-1]

    def look_up(self, name: str) -> list[int]:
        """Return, in order, the numbers that may have this essential name. Hashes can collide."""
        entries, bits = self._entries, self._number_bits
        lowest = _hash_of(name) >> bits << bits
        numbers = []
        for entry in entries[bisect_left(entries, lowest) :]:
            if (entry - lowest) >> bits:
                break
            numbers.append(entry - lowest)
        return numbers


@lru_cache(maxsize=4096)
def _hash_of(name: str) -> int:
    stem = name.encode(errors="backslashreplace").partition(b"___")[0][:STEM_BYTES]
    words = _STEM_WORDS.unpack(stem.ljust(_STEM_WORDS.size, b"\0"))
    return int(sum(map(mul, words, FACTORS))) >> 32 & 0xFFFFFFFF
