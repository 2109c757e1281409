"""Flat tables that find a type by id or by name without decoding the others.

Each table is plain bytes, so that a cache can keep it and use it again as it is.
"""

import sys
from array import array
from bisect import bisect_left
from collections.abc import Iterator
from itertools import compress
from operator import itemgetter
from zlib import crc32

from corereloc import limits
from corereloc.btf import format as fmt
from corereloc.errors import InputError, damaged

# Names are indexed in two parts, because CO-RE needs only the smaller one.
TYPE_KINDS = frozenset((fmt.INT, fmt.FWD, fmt.TYPEDEF, fmt.FLOAT, *fmt.COMPOSITES, *fmt.ENUMS))
SYMBOL_KINDS = frozenset((fmt.FUNC, fmt.VAR, fmt.DATASEC, fmt.DECL_TAG, fmt.TYPE_TAG))

_KIND_BYTE = 7 if sys.byteorder == "little" else 4
_WITHOUT_FLAG = bytes(byte & fmt.KIND_MASK for byte in range(256))


def build_positions(words: "memoryview[int]", shapes: fmt.Shapes, label: str) -> bytes:
    """Walk the type section. Return each record's word position, then each record's kind."""
    positions: list[int] = []
    note = positions.append
    infos = words[1:]
    lengths: dict[int, int] = {}
    at = 0
    # Only a new info word or the end leaves the inner loop, which runs 100,000 times a kernel.
    while True:
        try:
            while True:
                length = lengths[infos[at]]
                note(at)
                at += length
        except KeyError:
            lengths[infos[at]] = _record_words(infos[at], shapes, len(positions) + 1, label)
        except IndexError:
            break
    if at != len(words):
        raise damaged(label, "BTF", "its last type is cut short")
    if len(positions) > limits.BTF_TYPES:
        raise InputError(label, f"has over {limits.BTF_TYPES} types, more than any kernel")
    kind_bytes = words.cast("B")[_KIND_BYTE::4].tobytes()
    kinds = bytes(itemgetter(0, 0, *positions)(kind_bytes))[2:] if positions else b""
    return array("I", positions).tobytes() + kinds.translate(_WITHOUT_FLAG)


def _record_words(info: int, shapes: fmt.Shapes, number: int, label: str) -> int:
    kind = info >> 24 & fmt.KIND_MASK
    if kind not in shapes:
        raise damaged(label, "BTF", f"type {number} is of kind {kind}, which nothing describes")
    tail, item = shapes[kind]
    return fmt.HEAD_WORDS + tail + item * (info & fmt.VLEN_MASK)


def open_positions(table: bytes) -> tuple["memoryview[int]", bytes]:
    split = len(table) // 5 * 4
    return memoryview(table)[:split].cast("I"), table[split:]


def select(kinds: bytes, wanted: frozenset[int]) -> list[int]:
    """Return the numbers of the records that are of some kinds."""
    is_wanted = bytes(kind in wanted for kind in range(256))
    return list(compress(range(len(kinds)), kinds.translate(is_wanted)))


def name_hash(name: str) -> int:
    return crc32(fmt.essential(name).encode(errors="backslashreplace"))


def build_names(numbers: list[int], names: list[bytes]) -> bytes:
    """Return sorted entries of the hash of an essential name and a number that has that name."""
    entries = [
        (name_hash(name.decode(errors="backslashreplace")) if b"___" in name else crc32(name)) << 32
        | number
        for number, name in zip(numbers, names, strict=True)
    ]
    entries.sort()
    return array("Q", entries).tobytes()


def look_up(entries: "memoryview[int]", name: str) -> Iterator[int]:
    """Yield, in order, the numbers that may have this essential name. Hashes can collide."""
    wanted = name_hash(name)
    at = bisect_left(entries, wanted << 32)
    while at < len(entries) and entries[at] >> 32 == wanted:
        yield entries[at] & 0xFFFFFFFF
        at += 1
