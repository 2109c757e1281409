"""Puts a package's modules aside while its image is looked for, so that it is unpacked once."""

import contextlib
import os
import tempfile
from collections.abc import Callable, Iterator
from concurrent.futures import ThreadPoolExecutor
from functools import partial
from weakref import finalize

from corereloc import limits
from corereloc.errors import InputError
from corereloc.files import Buffer
from corereloc.kernel import compression, forms
from corereloc.kernel.module_file import ReadAhead, Sections, sections_of

# A package with debug information has more, and is read again if its modules are wanted.
_MOST_BYTES = 1024 * limits.MIB
# A larger module would keep the caller waiting for the second thread.
_MOST_PACKED_BYTES = limits.MIB
_MOST_SECTION_BYTES = 128 * limits.MIB


class ModuleSpool:
    """A nameless temporary file. A second thread reads as many modules as it has time for."""

    def __init__(self) -> None:
        self.is_whole = True
        self._descriptor: int | None = None
        self._bytes = 0
        self._paths: list[str] = []
        self._places: list[tuple[int, int]] = []
        self._packed: set[int] = set()
        self._sections: dict[int, Sections] = {}
        self._section_bytes = 0
        self._thread: ThreadPoolExecutor | None = None

    @contextlib.contextmanager
    def decompressing(self) -> Iterator[None]:
        """Use the second thread during this block, which should seldom hold the interpreter."""
        self._thread = thread = ThreadPoolExecutor(1)
        try:
            for number in sorted(self._packed):
                thread.submit(self._decompress, number)
            yield
        finally:
            self._thread = None
            thread.shutdown(cancel_futures=True)

    def add(self, path: str, read: Callable[[], Buffer]) -> None:
        if not self.is_whole:
            return
        number, data = len(self._paths), read()
        self._paths.append(path)
        self._keep(data)
        if len(data) < _MOST_PACKED_BYTES and forms.form_of(data) == forms.COMPRESSED:
            self._packed.add(number)
            if self._thread:
                self._thread.submit(self._decompress, number)

    def _decompress(self, number: int) -> None:
        self._packed.discard(number)
        if not self.is_whole or self._section_bytes > _MOST_SECTION_BYTES:
            return
        path = self._paths[number]
        # Damage counts only once the module is wanted.
        with contextlib.suppress(InputError):
            self._sections[number] = sections_of(compression.plain(self._read(number), path), path)
            self._section_bytes += self._sections[number].size_bytes

    def _keep(self, data: Buffer) -> None:
        self._places.append((self._bytes, len(data)))
        try:
            fits = self._bytes + len(data) <= _MOST_BYTES
            self.is_whole = fits and os.pwrite(self._open(), data, self._bytes) == len(data)
        except OSError:
            self.is_whole = False
        self._bytes += len(data)

    def _open(self) -> int:
        if self._descriptor is None:
            with tempfile.TemporaryFile() as file:
                self._descriptor = os.dup(file.fileno())
            finalize(self, os.close, self._descriptor)
        return self._descriptor

    def _read(self, number: int) -> bytes:
        offset, size = self._places[number]
        return os.pread(self._open(), size, offset)

    def files(self) -> Iterator[tuple[str, Callable[[], Buffer]]]:
        for number, path in enumerate(self._paths):
            read, sections = partial(self._read, number), self._sections.get(number)
            yield path, ReadAhead(read, sections) if sections else read
