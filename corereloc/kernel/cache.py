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

_FORMAT = f"5-{sys.byteorder}"
_DEFAULT_MIB = 2048
# A write within one tick of the file system's clock could leave a file's dates as they were.
_FINE_TICK_NS, _COARSE_TICK_NS = 20_000_000, 2_000_000_000
_HOUR_NS = 3600 * 10**9
# The least that a file takes on disk.
_BLOCK_BYTES = 4096
_ARCHIVE_ENDINGS = (
    ".deb",
    ".ddeb",
    ".rpm",
    ".zip",
    ".tar",
    ".tgz",
    ".tar.gz",
    ".tar.xz",
    ".tar.zst",
)
# A part's first byte. Otherwise it is compressed, and the byte is the width of its items.
_PLAIN = 0


class _Run:
    """What a run has used is never removed for the sake of the same run's later parts.

    Otherwise a fleet that does not fit would remove each part just before it was needed again.
    """

    began_ns = time.time_ns()
    has_filled_cache = False


def begin_run() -> None:
    _Run.began_ns, _Run.has_filled_cache = time.time_ns(), False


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


def content_key(identity: str | None, read: Callable[[], files.Buffer]) -> str:
    """Return a name that any copy of a file shares. The file of an `identity` is read only once."""

    def digest() -> bytes:
        from hashlib import sha256

        return sha256(read()).digest()[:20]

    return Entry(identity).remember("digest", digest).hex()


class Entry:
    """The cached parts that depend on one set of files. With no key, nothing is kept."""

    def __init__(self, key: str | None, *, compresses: bool = False) -> None:
        self.key = key
        self._compresses = compresses

    def extended(self, paths: list[str]) -> "Entry":
        """Return the entry for what also depends on other files."""
        if not paths:
            return self
        from hashlib import sha256

        keys = [self.key, *map(_key_of_extra, paths)]
        return Entry(sha256(repr(keys).encode()).hexdigest() if all(keys) else None)

    def _path(self, part: str) -> str:
        return os.path.join(index_folder(), f"{self.key}.{_FORMAT}.{part}")

    def has(self, part: str) -> bool:
        return self.key is not None and os.path.exists(self._path(part))

    def get(self, part: str) -> bytes | None:
        if self.key is None:
            return None
        path = self._path(part)
        try:
            with open(path, "rb", buffering=0) as file:
                head, content = file.read(5), file.read()
        except OSError:
            return None
        if not head or head != _head(path, head[0], content):
            return None
        with contextlib.suppress(OSError):
            _mark_used(path)
        return content if head[0] == _PLAIN else _decompressed(content, head[0])

    def put(self, part: str, content: bytes, item_bytes: int = 1) -> None:
        limit = size_limit()
        if self.key is None or _Run.has_filled_cache or not limit:
            return
        form = _PLAIN
        if self._compresses and len(content) > _BLOCK_BYTES:
            form, content = item_bytes, _compressed(content, item_bytes)
        if len(content) > limit // 2:
            return
        with contextlib.suppress(OSError):
            os.makedirs(index_folder(), mode=0o700, exist_ok=True)
            path = self._path(part)
            files.replace(path, _head(path, form, content), content)
            _mark_used(path)
            # Listing the folder is slow, so do it about once for each 100th of the limit written.
            if int.from_bytes(os.urandom(6)) % (limit // 100 + 1) <= len(content) + _BLOCK_BYTES:
                _trim(limit * 9 // 10)

    def remember(self, part: str, build: Callable[[], bytes], item_bytes: int = 1) -> bytes:
        content = self.get(part)
        if content is None:
            content = build()
            self.put(part, content, item_bytes)
        return content

    def remember_words(self, part: str, build: Callable[[], bytes]) -> bytes:
        """Like `remember`, for a table of 32-bit numbers."""
        return self.remember(part, build, item_bytes=4)

    def remember_value(self, part: str, build: Callable[[], T]) -> T:
        """Like `remember`, for values made of Python's plain types."""
        value: T = marshal.loads(self.remember(part, lambda: marshal.dumps(build(), 4)))  # type: ignore[arg-type]
        return value


def _key_of_extra(path: str) -> str | None:
    """A lone module is known by its path, which an archive's members do not depend on."""
    if path.endswith(_ARCHIVE_ENDINGS) and os.path.isfile(path):
        return content_key(identity(path), lambda: files.read(path, lazily=True))
    return (key := identity(path)) and f"{key} {path}"


def _head(path: str, form: int, content: bytes) -> bytes:
    checksum = crc32(content, crc32(os.fsencode(os.path.basename(path)), form))
    return bytes([form]) + checksum.to_bytes(4)


def _mark_used(path: str) -> None:
    # The file system's own clock lags, and could date a part to before its run.
    now = time.time_ns()
    os.utime(path, ns=(now, now))


def _compressed(content: bytes, item_bytes: int) -> bytes:
    """Rising numbers shrink to a third if their first bytes go together, then their second."""
    import zstandard

    return zstandard.compress(b"".join(content[at::item_bytes] for at in range(item_bytes)))


def _decompressed(packed: bytes, item_bytes: int) -> bytes:
    import zstandard

    planes = zstandard.decompress(packed)
    if item_bytes == 1:
        return planes
    content, start = bytearray(len(planes)), 0
    for at in range(item_bytes):
        stop = start + len(range(at, len(planes), item_bytes))
        content[at::item_bytes], start = planes[start:stop], stop
    return bytes(content)


def _trim(budget: int) -> None:
    """Keep this run's entries, then those of the latest hours.

    Within a run or an hour the earliest are kept, because the next run will want those first.
    """
    entries: dict[str, list[tuple[int, int, str]]] = {}
    for item in os.scandir(index_folder()):
        with contextlib.suppress(OSError):
            status = item.stat()
            part = status.st_mtime_ns, max(status.st_size, _BLOCK_BYTES), item.path
            entries.setdefault(item.name.partition(".")[0], []).append(part)
    now = time.time_ns()
    ranked = []
    for parts in entries.values():
        used = max(parts)[0]
        is_of_run = _Run.began_ns <= used <= now
        ranked.append((-1 if is_of_run else abs(_Run.began_ns - used) // _HOUR_NS, used, parts))
    for hours, _, parts in sorted(ranked):
        for _, size, path in sorted(parts):
            budget -= size
            if budget < 0:
                _Run.has_filled_cache |= hours < 0
                with contextlib.suppress(OSError):
                    os.unlink(path)
