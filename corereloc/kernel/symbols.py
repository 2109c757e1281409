"""A kernel's symbol names, as sorted text that is searched without being parsed."""

import re
from collections.abc import Iterable, Iterator

from corereloc.files import Buffer

_LINE = re.compile(rb"^[0-9a-fA-F]{8,16} ([A-Za-z?]) ([!-~]+)(?:\t\[\w+\])?[ \r]*$", re.MULTILINE)
# Our own letter, for a function that is marked notrace.
UNTRACEABLE = "!"
_CODE_LETTERS = f"tTwW{UNTRACEABLE}"


def parse_listing(text: Buffer) -> list[bytes]:
    """Read System.map or /proc/kallsyms. Debian's stand-in for System.map yields nothing."""
    return [letter + name for letter, name in _LINE.findall(text[:].removeprefix(b"\xef\xbb\xbf"))]


def pack(symbols: Iterable[bytes]) -> bytes:
    """Each symbol is its type letter and then its name."""
    return b"".join(sorted(b"%s %s\n" % (symbol[1:], symbol[:1]) for symbol in symbols))


class Symbols:
    def __init__(self, table: bytes) -> None:
        self._table = table

    def _starting_with(self, prefix: str) -> Iterator[tuple[str, str]]:
        table, wanted = self._table, prefix.encode(errors="backslashreplace")
        low, high = 0, len(table)
        while low < high:
            line = table.rfind(b"\n", 0, (low + high) // 2) + 1
            if table[line : line + len(wanted)] < wanted:
                low = table.index(b"\n", line) + 1
            else:
                high = line
        while low < len(table) and table.startswith(wanted, low):
            end = table.index(b"\n", low)
            name, _, letter = table[low:end].decode(errors="backslashreplace").rpartition(" ")
            yield name, letter
            low = end + 1

    def count(self, name: str) -> int:
        return sum(1 for _ in self._starting_with(f"{name} "))

    def has_function(self, name: str) -> bool:
        return any(letter in _CODE_LETTERS for _, letter in self._starting_with(f"{name} "))

    def is_untraceable(self, name: str) -> bool:
        return {letter for _, letter in self._starting_with(f"{name} ")} == {UNTRACEABLE}

    def clones(self, name: str) -> list[str]:
        """Return the copies that the compiler made of a function, such as `name.isra.0`."""
        found = self._starting_with(f"{name}.")
        return sorted({n for n, letter in found if letter in _CODE_LETTERS and ".cold" not in n})
