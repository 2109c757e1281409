"""A disposable cache of what was worked out from a file. Any failure here is only a miss."""

import contextlib
import marshal
import os
import stat
import sys
import time
from collections.abc import Callable
from typing import TypeVar
from zlib import crc32

from corereloc import files, limits
from corereloc.errors import InputError

T = TypeVar("T")

_FORMAT = f"4-{sys.byteorder}"
_DEFAULT_MIB = 2048
# A write within one tick of the file system's clock could leave a file's dates as they were.
_FINE_TICK_NS, _COARSE_TICK_NS = 20_000_000, 2_000_000_000


def root() -> str:
    home = os.environ.get("XDG_CACHE_HOME", "")
    return os.path.join(
        home if os.path.isabs(home) else os.path.expanduser("~/.cache"), "corereloc"
    )


def index_folder() -> str:
    return os.path.join(root(), "index")


def size_limit() -> int:
    text = os.environ.get("CORERELOC_CACHE_MB") or str(_DEFAULT_MIB)
    if not text.isdecimal():
        raise InputError("CORERELOC_CACHE_MB", f"`{text}` is not a number of megabytes")
    return int(text) * limits.MIB


def identity(path: str) -> str | None:
    """Return a name that changes whenever the file does, or None if there can be no such name."""
    with files.failing_as_input(path):
        status = os.stat(path)
        if not stat.S_ISREG(status.st_mode):
            return None
        # Image file systems repeat inode numbers and fix all dates; sysfs starts anew each boot.
        witness = "/proc/sys/kernel/random/boot_id" if files.is_virtual(path) else path
        with open(witness, "rb", buffering=0) as file:
            sample = crc32(file.read(4096))
    tick = _FINE_TICK_NS if status.st_ctime_ns % 1_000_000 else _COARSE_TICK_NS
    if witness == path and abs(time.time_ns() - status.st_ctime_ns) < tick:
        return None
    fields = status.st_dev, status.st_ino, status.st_size, status.st_mtime_ns, status.st_ctime_ns
    return "-".join(f"{field:x}" for field in (*fields, sample))


class Entry:
    """The cached parts that depend on one set of files. With no key, nothing is kept."""

    def __init__(self, key: str | None) -> None:
        self.key = key

    def extended(self, paths: list[str]) -> "Entry":
        """Return the entry for what also depends on other files."""
        if not paths:
            return self
        from hashlib import sha256

        keys = [self.key, *map(identity, paths)]
        return Entry(sha256(repr((keys, paths)).encode()).hexdigest() if all(keys) else None)

    def _path(self, part: str) -> str:
        return os.path.join(index_folder(), f"{self.key}.{_FORMAT}.{part}")

    def get(self, part: str) -> bytes | None:
        if self.key is None:
            return None
        path = self._path(part)
        try:
            with open(path, "rb", buffering=0) as file:
                checksum, content = file.read(4), file.read()
        except OSError:
            return None
        if checksum != _checksum(path, content):
            return None
        with contextlib.suppress(OSError):
            os.utime(path)
        return content

    def put(self, part: str, content: bytes) -> None:
        limit = size_limit()
        if self.key is None or len(content) > limit // 2:
            return
        with contextlib.suppress(OSError):
            os.makedirs(index_folder(), mode=0o700, exist_ok=True)
            path = self._path(part)
            files.replace(path, _checksum(path, content), content)
            # Listing the folder is slow, so do it about once for each 50th of the limit written.
            if int.from_bytes(os.urandom(6)) % (limit // 50 + 1) <= len(content):
                _trim(limit * 8 // 10)

    def remember(self, part: str, build: Callable[[], bytes]) -> bytes:
        content = self.get(part)
        if content is None:
            content = build()
            self.put(part, content)
        return content

    def remember_value(self, part: str, build: Callable[[], T]) -> T:
        """Like `remember`, for values made of Python's plain types."""
        value: T = marshal.loads(self.remember(part, lambda: marshal.dumps(build(), 4)))  # type: ignore[arg-type]
        return value


def _checksum(path: str, content: bytes) -> bytes:
    return crc32(content, crc32(os.fsencode(os.path.basename(path)))).to_bytes(4)


def _trim(budget: int) -> None:
    """Remove the parts that were used longest ago."""
    parts = []
    for item in os.scandir(index_folder()):
        with contextlib.suppress(OSError):
            parts.append((item.stat().st_mtime_ns, item.stat().st_size, item.path))
    for _, size, path in sorted(parts, reverse=True):
        budget -= size
        if budget < 0:
            with contextlib.suppress(OSError):
                os.unlink(path)
