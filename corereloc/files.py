"""Reading and replacing whole files, with failures that name the file."""

import contextlib
import mmap
import os
import stat
from collections.abc import Callable, Iterable, Iterator

from corereloc import guard, limits
from corereloc.errors import InputError

# The data that ships with corereloc.
BUNDLED = os.path.join(os.path.dirname(__file__), "bundled")

# What a checkout holds in place of a file that Git LFS has not fetched.
LFS_POINTER = b"version https://git-lfs.github.com/spec/"

Buffer = bytes | mmap.mmap
# Gives a file's content. For an archive's member, that holds until the next one is taken.
Read = Callable[[], Buffer]
File = tuple[str, Read]
PathLike = str | os.PathLike[str]

# Larger files are mapped. A mapping holds a descriptor, and using it after its file was cut short
# kills the process, so it is kept for where a copy would cost too much.
_COPIED_BYTES = 128 * limits.MIB
_LAZILY_COPIED_BYTES = 8 * limits.MIB


@contextlib.contextmanager
def failing_as_input(path: str, action: str = "read") -> Iterator[None]:
    try:
        yield
    except BrokenPipeError:
        raise
    except OSError as error:
        reason = error.strerror or str(error)
        raise InputError(path, f"cannot {action} it: {reason.lower()}", "check the path") from None


def relative(path: str) -> str:
    """Return a path from the working folder, or as it is if that folder has been deleted."""
    try:
        return os.path.relpath(path)
    except FileNotFoundError:
        return path


def is_virtual(path: str) -> bool:
    """Tell the files that the kernel makes up on each read, whose size and dates mean nothing."""
    try:
        return os.path.realpath(path).startswith(("/sys/", "/proc/"))
    except FileNotFoundError:
        return False


class Mapped(mmap.mmap):
    """A large file, of which only what is used gets read."""

    path: str
    status: os.stat_result

    def settled(self) -> Buffer:
        """Return the content for use now, or refuse if the file has been overwritten."""
        with contextlib.suppress(OSError):
            then, now = self.status, os.stat(self.path)
            is_changed = (now.st_size, now.st_mtime_ns) != (then.st_size, then.st_mtime_ns)
            if os.path.samestat(then, now) and is_changed:
                raise self._changed()
        if self.size() < len(self):
            raise self._changed()
        return self[:] if len(self) <= _COPIED_BYTES else self

    def _changed(self) -> InputError:
        return InputError(self.path, "has changed since it was opened", "open it again")


def read(path: str, *, lazily: bool = False) -> Buffer:
    """Return a file's content. `lazily` is for a file of which the first bytes may be enough."""
    guard.note(path)
    with failing_as_input(path), open(path, "rb") as file:
        status = os.fstat(file.fileno())
        if stat.S_ISREG(status.st_mode) and status.st_size and not is_virtual(path):
            if status.st_size <= (_LAZILY_COPIED_BYTES if lazily else _COPIED_BYTES):
                return file.read()
            mapped = Mapped(file.fileno(), 0, access=mmap.ACCESS_READ)
            mapped.path, mapped.status = guard.anchored(path), status
            return mapped
        chunks = []
        while chunk := file.read(8 * limits.MIB):
            chunks.append(chunk)
            if len(chunks) * 8 * limits.MIB > limits.PIPE_BYTES:
                limit = limits.PIPE_BYTES // limits.MIB
                raise InputError(path, f"is longer than {limit} MiB", "save it as a file first")
    return b"".join(chunks)


def read_text(path: str) -> str:
    data = read(path)
    if len(data) > limits.TEXT_FILE_BYTES:
        raise InputError(path, f"is over {limits.TEXT_FILE_BYTES // limits.MIB} MiB of text")
    try:
        return str(data, "utf-8-sig")
    except UnicodeDecodeError as error:
        raise InputError(path, f"is not UTF-8 at byte {error.start}", "save it as UTF-8") from None


def draft_name(path: str) -> str:
    folder, name = os.path.split(path)
    return os.path.join(folder, f".{name[:50]}.{os.urandom(6).hex()}.part")


@contextlib.contextmanager
def draft_of(path: str, parts: Iterable[bytes | memoryview]) -> Iterator[str]:
    """Yield a whole new file beside `path`, with the old one's owner and mode, to be renamed."""
    draft = draft_name(path)
    try:
        with open(draft, "xb") as file:
            with contextlib.suppress(FileNotFoundError, PermissionError):
                old = os.stat(path)
                os.fchmod(file.fileno(), stat.S_IMODE(old.st_mode))
                os.fchown(file.fileno(), old.st_uid, old.st_gid)
            file.writelines(parts)
        yield draft
    finally:
        with contextlib.suppress(OSError):
            os.unlink(draft)


def replace(path: str, *parts: bytes | memoryview) -> None:
    """Put a file of our own in place at once. What a user asked for goes through `writing`."""
    with draft_of(path, parts) as draft:
        os.replace(draft, path)
