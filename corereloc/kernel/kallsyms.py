"""Reads the symbol names that a kernel image carries for /proc/kallsyms.

The kernel's scripts/kallsyms.c writes, in this order: the number of symbols, their compressed
names, a marker for each 256th name, on some versions a sorting table, the 256 tokens that
names are made of, and the tokens' offsets. Only the tokens have known content, so the search
starts there and works backwards.
"""

import struct
from collections.abc import Iterator
from itertools import accumulate, islice
from typing import NamedTuple

import numpy as np

from corereloc import limits
from corereloc.btf.format import STRUCT_PREFIX
from corereloc.elf import ByteOrder
from corereloc.files import Buffer

# A character that occurs in some name is its own token.
_DIGIT_TOKENS = b"".join(b"%d\0" % digit for digit in range(10))
_NAMES_PER_MARKER = 256
_MOST_BYTES_PER_MARKER = _NAMES_PER_MARKER * 200
# From this length on, a name's length takes two bytes.
_LONG = 0x80
_MOST_TOKEN_BYTES = 1 << 14
_MOST_BYTES_AFTER_MARKERS = 4 * limits.MIB
_MOST_TRIES = 16
# The names of a distribution's kernel come to under 10 MiB.
_MOST_NAME_BYTES = 64 * limits.MIB


class Table(NamedTuple):
    # Each is a type letter and then a name, in order of address.
    symbols: list[bytes]
    # Their addresses, from some base. None if those were not found.
    addresses: list[int] | None


def read_table(kernel: Buffer, byte_order: ByteOrder) -> Table | None:
    prefix, digits = STRUCT_PREFIX[byte_order], -1
    for _ in range(_MOST_TRIES):
        digits = kernel.find(_DIGIT_TOKENS, digits + 1)
        if digits < 0:
            break
        if (table := _token_table(kernel, digits, prefix)) is None:
            continue
        start, index_at, tokens = table
        for markers_at, markers in islice(_marker_tables(kernel, start, prefix), _MOST_TRIES):
            count_at, starts = _entries(kernel, markers_at, markers, prefix)
            if starts and (symbols := _expand(kernel, starts, tokens)):
                before_base = count_at - 8 - 4 * len(symbols)
                places = (index_at + 512, before_base, before_base - 4)
                return Table(symbols, _addresses(kernel, places, len(symbols), prefix))
    return None


def _addresses(
    kernel: Buffer, places: tuple[int, ...], count: int, prefix: str
) -> list[int] | None:
    """The table follows the tokens since 6.4, and came first before. Only one reading ascends."""
    for place in (at for at in places if 0 <= at <= len(kernel) - 4 * count):
        stored = np.frombuffer(kernel[place : place + 4 * count], f"{prefix}i4").astype(np.int64)
        readings = (
            # From a base, with the per-CPU variables as they are and all else negated.
            np.where(stored >= 0, stored, (1 << 32) - 1 - stored),
            # From the entry's own place.
            stored + 4 * np.arange(count),
        )
        for addresses in readings:
            if (np.diff(addresses) >= 0).all() and len(set(stored.tolist())) > count // 2:
                found: list[int] = addresses.tolist()
                return found
    return None


def _expand(kernel: Buffer, starts: list[int], tokens: list[bytes]) -> list[bytes] | None:
    """Replace each byte with its token, and each name's length with a NUL that parts them."""
    codes = np.frombuffer(kernel[starts[0] : starts[-1]], np.uint8).astype("<u2")
    lengths_at = np.array(starts[:-1]) - starts[0]
    codes[lengths_at[codes[lengths_at] >= _LONG] + 1] = len(tokens) + 1
    codes[lengths_at] = len(tokens)
    spellings = [*(token.decode("latin-1") for token in tokens), "\0", ""]
    if np.bincount(codes, minlength=len(spellings)) @ list(map(len, spellings)) > _MOST_NAME_BYTES:
        return None
    text = codes.tobytes().decode("utf-16-le").translate(spellings)
    return text.encode("latin-1").split(b"\0")[1:]


def _token_table(kernel: Buffer, digits: int, prefix: str) -> tuple[int, int, list[bytes]] | None:
    later = kernel[digits : digits + _MOST_TOKEN_BYTES].split(b"\0")[: 256 - ord("0")]
    end = digits + sum(len(token) + 1 for token in later)
    for index_at in (end + -end % 4, end + -end % 8):
        offsets = struct.unpack(prefix + "256H", kernel[index_at : index_at + 512].ljust(512))
        start = digits - offsets[ord("0")]
        tokens = kernel[max(start, 0) : end].split(b"\0")[:256]
        if offsets == tuple(accumulate((len(token) + 1 for token in tokens[:-1]), initial=0)):
            return start, index_at, tokens
    return None


def _marker_tables(kernel: Buffer, before: int, prefix: str) -> Iterator[tuple[int, list[int]]]:
    """Yield runs of words that start at 0 and rise as offsets of every 256th name would."""
    start = max(0, before - _MOST_BYTES_AFTER_MARKERS) & ~3
    table = np.frombuffer(kernel[start : before & ~3], f"{prefix}u4").astype(np.uint32)
    could_start = (table[:-1] == 0) & (table[1:] >= 2 * _NAMES_PER_MARKER)
    words = table.data
    for first in reversed(np.flatnonzero(could_start).tolist()):
        end = first + 1
        while (
            end < len(words)
            and 2 * _NAMES_PER_MARKER <= words[end] - words[end - 1] <= _MOST_BYTES_PER_MARKER
        ):
            end += 1
        if end - first > 2:
            yield start + 4 * first, list(words[first:end])


def _entries(
    kernel: Buffer, markers_at: int, markers: list[int], prefix: str
) -> tuple[int, list[int]]:
    """Find where the names start: after a count that suits the markers, in step with them."""
    latest = (markers_at - markers[-1]) & ~3
    for count_at in range(latest - 4, max(latest - _MOST_BYTES_PER_MARKER, -1), -4):
        (count,) = struct.unpack_from(prefix + "I", kernel, count_at)
        if -(-count // _NAMES_PER_MARKER) != len(markers) or count > limits.SYMBOLS:
            continue
        for start in (count_at + 4, count_at + 8):
            if starts := _split(kernel, start, markers_at, count, markers):
                return count_at, starts
    return 0, []


def _split(kernel: Buffer, start: int, end: int, count: int, markers: list[int]) -> list[int]:
    """Return where each name starts, with its length, and then where the last one ends."""
    starts, at = [], start
    for chunk, marker in enumerate(markers):
        if at - start != marker:
            return []
        for _ in range(min(_NAMES_PER_MARKER, count - chunk * _NAMES_PER_MARKER)):
            if at >= end or not (length := kernel[at]):
                return []
            starts.append(at)
            at += 1 + length if length < _LONG else 2 + (length - _LONG | kernel[at + 1] << 7)
    return [*starts, at] if at <= end else []
