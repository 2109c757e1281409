"""Which names belong to modules in real kernels, for a kernel that came without its own.

`scripts/module_names.py` makes the table. It is a Bloom filter, since the names themselves would
take many times the room. It never misses a name that it was made from. It takes about one other
name in 300 for a module's, which only turns a verdict into `unknown`; the names of those kernels'
cores that it would so mistake are listed before it, one to a line. A second table, from
`scripts/core_functions.py`, has the functions of real kernels' cores.
"""

import os
from collections.abc import Iterator, Set
from functools import cache
from hashlib import blake2b

from corereloc import files

TABLE_PATH = os.path.join(files.BUNDLED, "module-names.bin")
CORE_TABLE_PATH = os.path.join(files.BUNDLED, "core-functions.bin")

_BITS_PER_NAME = 12
_PROBES = 8


def symbol_key(name: str) -> str:
    """Functions and variables are kept apart from types, as C keeps them."""
    return f"symbol {name}"


def type_key(name: str) -> str:
    return f"type {name}"


def _bits_of(key: str, size_bits: int) -> Iterator[int]:
    digest = blake2b(key.encode(errors="backslashreplace"), digest_size=16).digest()
    first, step = int.from_bytes(digest[:8], "little"), int.from_bytes(digest[8:], "little")
    return ((first + probe * step) % size_bits for probe in range(_PROBES))


class NameFilter:
    def __init__(self, table: files.Buffer) -> None:
        end = table.find(b"\0")
        self._exceptions = set(table[:end].decode().splitlines())
        self._bits = memoryview(table)[end + 1 :]

    def __contains__(self, key: str) -> bool:
        wanted = _bits_of(key, 8 * len(self._bits))
        is_marked = all(self._bits[bit // 8] & (1 << bit % 8) for bit in wanted)
        return is_marked and key not in self._exceptions


def build_table(in_modules: Set[str], in_cores: Set[str]) -> bytes:
    bits = bytearray(len(in_modules) * _BITS_PER_NAME // 8 + 1)
    for key in in_modules:
        for bit in _bits_of(key, 8 * len(bits)):
            bits[bit // 8] |= 1 << bit % 8
    bare = NameFilter(b"\0" + bits)
    mistaken = sorted(key for key in in_cores - in_modules if key in bare)
    return "\n".join(mistaken).encode() + b"\0" + bits


@cache
def known_in_modules() -> NameFilter:
    return NameFilter(files.read(TABLE_PATH))


@cache
def _known_in_cores() -> NameFilter:
    return NameFilter(files.read(CORE_TABLE_PATH))


def is_some_kernels_function(name: str) -> bool:
    return name in _known_in_cores() or symbol_key(name) in known_in_modules()
