"""Reading and writing whole files, with failures that name the file."""

import contextlib
import mmap
import os
import stat
from collections.abc import Iterator

from corereloc import limits
from corereloc.errors import InputError

# The data that ships with corereloc.
BUNDLED = os.path.join(os.path.dirname(__file__), "bundled")

Buffer = bytes | mmap.mmap
PathLike = str | os.PathLike[str]


@contextlib.contextmanager
def failing_as_input(path: str, action: str = "read") -> Iterator[None]:
    try:
        yield
    except OSError as error:
        reason = error.strerror or str(error)
        raise InputError(path, f"cannot {action} it: {reason.lower()}", "check the path") from None


def is_virtual(path: str) -> bool:
    """Tell the files that the kernel makes up on each read, whose size and dates mean nothing."""
    return os.path.realpath(path).startswith(("/sys/", "/proc/"))


def read(path: str) -> Buffer:
    """Return a file's content. A file on disk is mapped, so only what is used gets read."""
    with failing_as_input(path), open(path, "rb") as file:
        status = os.fstat(file.fileno())
        if stat.S_ISREG(status.st_mode) and status.st_size and not is_virtual(path):
            return mmap.mmap(file.fileno(), 0, access=mmap.ACCESS_READ)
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


def replace(path: str, *parts: bytes | memoryview) -> None:
    """Put a new file in place at once, so that no reader ever sees half of it."""
    folder, name = os.path.split(path)
    draft = os.path.join(folder, f".{name[:100]}.{os.urandom(6).hex()}.part")
    try:
        with open(draft, "xb") as file:
            with contextlib.suppress(FileNotFoundError):
                os.fchmod(file.fileno(), stat.S_IMODE(os.stat(path).st_mode))
            file.writelines(parts)
        os.replace(draft, path)
    except BaseException:
        with contextlib.suppress(OSError):
            os.unlink(draft)
        raise


def write_shared(path: str, data: bytes, twin: str | None) -> None:
    """Write a file and its folders, as a hard link to a twin of the same content if possible."""
    with failing_as_input(path, "write"):
        os.makedirs(os.path.dirname(path), exist_ok=True)
        if twin:
            with contextlib.suppress(OSError):
                os.link(twin, f"{path}.link")
                os.replace(f"{path}.link", path)
                return
        replace(path, data)


def write(path: PathLike, *parts: bytes | memoryview) -> None:
    """Write a user's output whole or not at all. Links are followed, and devices are kept."""
    path = os.fspath(path)
    with failing_as_input(path, "write"):
        if os.path.exists(path) and not os.path.isfile(path):
            with open(path, "wb") as stream:
                stream.writelines(parts)
        else:
            replace(os.path.realpath(path), *parts)
