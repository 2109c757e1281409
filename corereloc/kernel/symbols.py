"""A kernel's symbol names, as sorted text that is searched without being parsed."""

import re
from collections.abc import Iterable, Iterator
from fnmatch import fnmatchcase

from corereloc.errors import InputError
from corereloc.files import Buffer
from corereloc.kernel import forms

# A terminal turns the tab before a module's name into spaces, and may indent the lines.
_ADDRESS = rb"^[ \t]*(?:[0-9a-fA-F]{8,16}|\(null\))[ \t]+"
_REST = rb"([A-Za-z?])[ \t]+([!-~]+)(?:[ \t]+\[[!-~]+\])*[ \t]*$"
_LINE = rb"(?m)" + _ADDRESS + _REST
_BROKEN_LINE = rb"(?m)" + _ADDRESS + rb"(?![ \t]|" + _REST + rb")"
_DEBIAN_STAND_IN = b"The real System.map is in"
# Our own letters: for a function that ftrace cannot hook, one where no kprobe may go, and both.
UNTRACEABLE, BARRED, UNHOOKABLE = "!", "#", "%"
_CODE_LETTERS = f"tTwW{UNTRACEABLE}{BARRED}{UNHOOKABLE}"


def none_listed(label: str) -> InputError:
    return InputError(
        label, "lists no symbols, as UTF-8 text", "give a System.map or /proc/kallsyms"
    )


def parse_listing(data: Buffer, label: str = "symbols") -> list[bytes]:
    """Read System.map or /proc/kallsyms. Debian's stand-in for System.map yields nothing."""
    if forms.form_of(data) == forms.COMPRESSED:
        from corereloc.kernel import compression

        data = compression.unpack(data, label)
    if _DEBIAN_STAND_IN in data[:200]:
        return []
    text = data[:].removeprefix(b"\xef\xbb\xbf").replace("\N{NO-BREAK SPACE}".encode(), b" ")
    text = b"\n".join(text.splitlines())
    if broken := re.search(_BROKEN_LINE, text):
        line = text.count(b"\n", 0, broken.start()) + 1
        cause = f"line {line} is not an address, a letter and a name"
        raise InputError(label, cause, "copy the file again, without wrapping its lines")
    found = [letter + name for letter, name in re.findall(_LINE, text)]
    if not found:
        raise none_listed(label)
    return found


def pack(symbols: Iterable[bytes]) -> bytes:
    """Each symbol is its type letter and then its name."""
    return b"".join(sorted(b"%s %s\n" % (symbol[1:], symbol[:1]) for symbol in symbols))


class Symbols:
    def __init__(self, table: bytes) -> None:
        self.table = table

    def unpacked(self) -> list[bytes]:
        """Return the symbols as `pack` takes them."""
        return [line[-1:] + line[:-2] for line in self.table.splitlines()]

    def _starting_with(self, prefix: str) -> Iterator[tuple[str, str]]:
        table, wanted = self.table, prefix.encode(errors="backslashreplace")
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

    def _letters(self, name: str) -> set[str]:
        return {letter for _, letter in self._starting_with(f"{name} ")}

    def is_untraceable(self, name: str) -> bool:
        letters = self._letters(name)
        return bool(letters) and letters <= {UNTRACEABLE, UNHOOKABLE}

    def is_barred(self, name: str) -> bool:
        letters = self._letters(name)
        return bool(letters) and letters <= {BARRED, UNHOOKABLE}

    def has_traceable(self, glob: str) -> bool:
        """Whether ftrace can hook any function that matches. Only `*` and `?` are special."""
        named = self._starting_with(re.split(r"[*?]", glob)[0])
        return any(letter in f"tTwW{BARRED}" and fnmatchcase(n, glob) for n, letter in named)

    def clones(self, name: str) -> list[str]:
        """Return the copies that the compiler made of a function, such as `name.isra.0`."""
        found = self._starting_with(f"{name}.")
        return sorted({n for n, letter in found if letter in _CODE_LETTERS and ".cold" not in n})
