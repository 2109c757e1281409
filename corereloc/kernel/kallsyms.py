"""Reads the symbol names that a kernel image carries for /proc/kallsyms.

The kernel's scripts/kallsyms.c writes, in this order: the number of symbols, their compressed
names, a marker for each 256th name, on some versions a sorting table, the 256 tokens that
names are made of, and the tokens' offsets. Only the tokens have known content, so the search
starts there and works backwards.
"""

import struct
from collections.abc import Iterator
from itertools import accumulate, islice

from corereloc import limits
from corereloc.btf.format import STRUCT_PREFIX
from corereloc.elf import ByteOrder
from corereloc.files import Buffer

# A character that occurs in some name is its own token.
_DIGIT_TOKENS = b"".join(b"%d\0" % digit for digit in range(10))
_NAMES_PER_MARKER = 256
_MOST_BYTES_PER_MARKER = _NAMES_PER_MARKER * 200
_MOST_TOKEN_BYTES = 1 << 14
_MOST_BYTES_AFTER_MARKERS = 4 * limits.MIB
_MOST_TRIES = 16


def read_symbols(kernel: Buffer, byte_order: ByteOrder) -> list[bytes] | None:
    """Return each symbol as its type letter and then its name, or None with no table found."""
    prefix, digits = STRUCT_PREFIX[byte_order], -1
    for _ in range(_MOST_TRIES):
        digits = kernel.find(_DIGIT_TOKENS, digits + 1)
        if digits < 0:
            break
        if (table := _token_table(kernel, digits, prefix)) is None:
            continue
        start, tokens = table
        for markers_at, markers in islice(_marker_tables(kernel, start, prefix), _MOST_TRIES):
            if entries := _entries(kernel, markers_at, markers, prefix):
                return _expand(entries, tokens)
    return None


def _expand(entries: list[bytes], tokens: list[bytes]) -> list[bytes] | None:
    names, total = [], 0
    for entry in entries:
        names.append(b"".join(map(tokens.__getitem__, entry)))
        total += len(names[-1])
        if total > limits.TEXT_FILE_BYTES:
            return None
    return names


def _token_table(kernel: Buffer, digits: int, prefix: str) -> tuple[int, list[bytes]] | None:
    later = kernel[digits : digits + _MOST_TOKEN_BYTES].split(b"\0")[: 256 - ord("0")]
    end = digits + sum(len(token) + 1 for token in later)
    for index_at in (end + -end % 4, end + -end % 8):
        offsets = struct.unpack(prefix + "256H", kernel[index_at : index_at + 512].ljust(512))
        start = digits - offsets[ord("0")]
        tokens = kernel[max(start, 0) : end].split(b"\0")[:256]
        if offsets == tuple(accumulate((len(token) + 1 for token in tokens[:-1]), initial=0)):
            return start, tokens
    return None


def _marker_tables(kernel: Buffer, before: int, prefix: str) -> Iterator[tuple[int, list[int]]]:
    """Yield runs of words that start at 0 and rise as offsets of every 256th name would."""
    start = max(0, before - _MOST_BYTES_AFTER_MARKERS) & ~3
    words = struct.unpack_from(f"{prefix}{(before - start) // 4}I", kernel, start)
    for first in reversed([at for at, word in enumerate(words) if not word]):
        end = first + 1
        while (
            end < len(words)
            and 2 * _NAMES_PER_MARKER <= words[end] - words[end - 1] <= _MOST_BYTES_PER_MARKER
        ):
            end += 1
        if end - first > 2:
            yield start + 4 * first, list(words[first:end])


def _entries(kernel: Buffer, markers_at: int, markers: list[int], prefix: str) -> list[bytes]:
    """Find where the names start: after a count that suits the markers, in step with them."""
    latest = (markers_at - markers[-1]) & ~3
    for count_at in range(latest - 4, max(latest - _MOST_BYTES_PER_MARKER, -1), -4):
        (count,) = struct.unpack_from(prefix + "I", kernel, count_at)
        if -(-count // _NAMES_PER_MARKER) != len(markers) or count > limits.SYMBOLS:
            continue
        for start in (count_at + 4, count_at + 8):
            if entries := _split(kernel, start, markers_at, count, markers):
                return entries
    return []


def _split(kernel: Buffer, start: int, end: int, count: int, markers: list[int]) -> list[bytes]:
    entries, at = [], start
    for number in range(count):
        chunk, within = divmod(number, _NAMES_PER_MARKER)
        if at >= end or not kernel[at] or (not within and at - start != markers[chunk]):
            return []
        length, at = kernel[at], at + 1
        if length & 0x80:
            length, at = length & 0x7F | kernel[at] << 7, at + 1
        entries.append(kernel[at : at + length])
        at += length
    return entries
