"""Takes from modules' files the little that is wanted of them, on several threads."""

from collections import deque
from collections.abc import Callable, Iterable, Iterator
from itertools import groupby
from typing import NamedTuple, TypeVar, cast

from corereloc import limits
from corereloc.elf import Elf
from corereloc.errors import InputError
from corereloc.files import Buffer, File
from corereloc.kernel import forms

T = TypeVar("T")

# Enough that one large module does not leave the other thread idle.
_MOST_BYTES_AHEAD = 8 * limits.MIB


class Sections(NamedTuple):
    """Each is empty if the module has none."""

    types: bytes
    distilled_base: bytes = b""
    info: bytes = b""
    is_raw_btf: bool = False

    @property
    def size_bytes(self) -> int:
        return len(self.types) + len(self.distilled_base) + len(self.info)


class ReadAhead:
    """Reads a module's file when it is called, and has its sections already."""

    def __init__(self, read: Callable[[], Buffer], sections: Sections) -> None:
        self._read = read
        self._sections = sections

    def __call__(self) -> Buffer:
        return self._read()

    def sections(self) -> Sections:
        return self._sections


def sections_of(data: Buffer, path: str) -> Sections:
    form = forms.form_of(data)
    if form == forms.BTF:
        return Sections(data[:], is_raw_btf=True)
    if form != forms.ELF:
        raise InputError(path, "is not a module or its BTF", "give a .ko file")
    elf = Elf(data, path)
    types, distilled_base, info = (
        elf.content(section) if (section := elf.first(name)) else b""
        for name in (".BTF", ".BTF.base", ".modinfo")
    )
    return Sections(types, distilled_base, info)


def on_threads(
    files: Iterable[File], take: Callable[[Buffer, str], T]
) -> Iterator[tuple[str, Callable[[], T]]]:
    """Decompress each module, and yield a function that gives what was taken, or the error."""
    from concurrent.futures import ThreadPoolExecutor

    from corereloc.kernel.compression import plain

    def work(data: Buffer, path: str) -> T:
        return take(plain(data, path), path)

    waiting: deque[tuple[str, Callable[[], T], int]] = deque()
    held_bytes = 0
    with ThreadPoolExecutor(2) as pool:
        for path, read in files:
            data = read()
            held_bytes += len(data)
            waiting.append((path, pool.submit(work, data, path).result, len(data)))
            while held_bytes > _MOST_BYTES_AHEAD:
                oldest, result, size = waiting.popleft()
                held_bytes -= size
                yield oldest, result
        yield from ((path, result) for path, result, _ in waiting)


def sections_of_each(files: Iterable[File]) -> Iterator[tuple[str, Callable[[], Sections]]]:
    """Like `on_threads`, without opening again those that were read ahead."""
    for is_read, run in groupby(files, key=lambda file: isinstance(file[1], ReadAhead)):
        if is_read:
            yield from ((path, cast(ReadAhead, read).sections) for path, read in run)
        else:
            yield from on_threads(run, sections_of)
