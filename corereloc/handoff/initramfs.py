"""A guest's whole file system: Python, bcc and the executor.

A guest of this machine's architecture gets this machine's own. Any other gets Debian's.
"""

import marshal
import os
import re
import stat
import subprocess
import sys
from collections.abc import Iterator
from functools import cache
from hashlib import sha256
from importlib.util import MAGIC_NUMBER

from corereloc import files
from corereloc.elf import MAGIC, Elf
from corereloc.errors import CannotAskError
from corereloc.handoff import bcc, qemu, userspace
from corereloc.handoff.host import open_bcc
from corereloc.kernel.cache import Entry, identity

_PACKAGES = ("corereloc", "corereloc.handoff", "corereloc.kernel")
_ROOT = os.path.dirname(os.path.dirname(os.path.dirname(__file__)))
# These run in the guest, so they import only each other and a few standard modules.
_GUEST_MODULES = (
    *(f"corereloc.handoff.{name}" for name in ("attacher", "bcc", "executor", "guest")),
    *("corereloc.handoff.privileges", "corereloc.kernel.live"),
)
_LIST_WHAT_RUNS = f"""
import sys
for name in {_PACKAGES!r}:
    sys.modules[name] = type(sys)(name)
    sys.modules[name].__path__ = [sys.argv[1] + "/" + name.replace(".", "/")]
import corereloc.handoff.guest, encodings.ascii, encodings.utf_8
kept = sys.modules["corereloc.handoff.bcc"].Bcc()
for name, module in sys.modules.items():
    if getattr(module, "__file__", None) and not name.startswith("corereloc"):
        print(name, module.__file__)
mapped = [line.split(None, 5)[5] for line in open("/proc/self/maps") if "libbcc_bpf" in line]
print("bcc", mapped[0], end="")
"""
# What follows the kernel's own options, to start the executor as the first process.
# With a fixed hash seed, Python does not wait for the kernel to gather entropy.
COMMAND_LINE = (
    "LD_LIBRARY_PATH=/libraries PYTHONHOME=/python PYTHONPATH=/python PYTHONUTF8=1 "
    "PYTHONHASHSEED=0 rdinit=/interpreter -- -S -B /start.py"
)
_START = b"from corereloc.handoff.guest import main\nmain()"
_SHF_ALLOC = 2


def archive(contents: dict[str, bytes]) -> bytes:
    """Return a cpio archive. The kernel unpacks several, laid end to end, as one."""
    folders = {"proc", "sys", "dev"}
    for path in contents:
        while path := os.path.dirname(path):
            folders.add(path)
    entries = [(folder, stat.S_IFDIR, b"") for folder in sorted(folders)]
    entries += [(path, stat.S_IFREG, data) for path, data in contents.items()]
    pieces: list[bytes] = []
    for number, (path, kind, data) in enumerate([*entries, ("TRAILER!!!", 0, b"")], 1):
        name = os.fsencode(path) + b"\0"
        fields = (number, kind | 0o755, 0, 0, 1, 0, len(data), 0, 0, 0, 0, len(name), 0)
        header = b"070701" + b"%08x" * 13 % fields + name
        pieces += (header, bytes(-len(header) % 4), data, bytes(-len(data) % 4))
    return b"".join(pieces)


def _output_of(*command: str) -> str:
    try:
        return subprocess.run(command, capture_output=True, text=True, check=True).stdout
    except (OSError, subprocess.CalledProcessError) as error:
        detail = getattr(error, "stderr", "").strip().rpartition("\n")[2] or str(error)
        raise CannotAskError(command[0], f"cannot be packed for a guest: {detail}") from None


def _bytecode(source: bytes, name: str) -> bytes:
    code = compile(source, name, "exec", dont_inherit=True)
    return MAGIC_NUMBER + bytes(12) + marshal.dumps(code)


def _without_debug_data(data: bytes, label: str) -> bytes:
    """An emulated guest unpacks slowly, and all that gets mapped comes first in the file."""
    sections = [
        s for s in Elf(data, label).sections if s.flags & _SHF_ALLOC and s.type != "SHT_NOBITS"
    ]
    return data[: max((s.offset + s.size for s in sections), default=len(data))]


def _own_modules() -> dict[str, bytes]:
    modules = {f"python/{name.replace('.', '/')}/__init__.py": b"" for name in _PACKAGES}
    for path in (f"{name.replace('.', '/')}.py" for name in _GUEST_MODULES):
        modules[f"python/{path}"] = files.read(os.path.join(_ROOT, path))[:]
    return modules


def _this_machines_files() -> Iterator[tuple[str, bytes]]:
    """Ask a fresh interpreter which files the executor needs, and take just those."""
    python = os.path.realpath(sys.executable)
    listing = _output_of(python, "-I", "-S", "-B", "-c", _LIST_WHAT_RUNS, _ROOT)
    binaries = {"interpreter": python}
    for name, _, path in (line.partition(" ") for line in listing.splitlines()):
        if name == "bcc":
            binaries[f"libraries/{bcc.LIBRARY}"] = path
        elif path.endswith("__init__.py"):
            yield f"python/{name.replace('.', '/')}/__init__.py", files.read(path)[:]
        elif path.endswith(".py"):
            yield f"python/{name.replace('.', '/')}.py", files.read(path)[:]
        else:
            binaries[f"python/{os.path.basename(path)}"] = path
    linkage = _output_of("ldd", *binaries.values())
    for name, path in re.findall(r"^\t(?:(\S+) => )?(/.*) \(0x", linkage, re.MULTILINE):
        is_loader = not name or name.startswith("/")
        binaries[(name or path).lstrip("/") if is_loader else f"libraries/{name}"] = path
    yield from ((name, files.read(path)[:]) for name, path in binaries.items())


def _packed(contents: dict[str, bytes], *, as_bytecode: bool) -> bytes:
    packed = {}
    for path, data in contents.items():
        if path.endswith(".py") and as_bytecode:
            packed[f"{path}c"] = _bytecode(data, path)
        else:
            packed[path] = _without_debug_data(data, path) if data.startswith(MAGIC) else data
    return archive(packed)


def require_runtime(architecture: str) -> None:
    """Fail at once if there is nothing to run in a guest of this architecture."""
    if architecture == qemu.host_architecture():
        open_bcc()
    else:
        userspace.packages(architecture)


def debians_runtime(architecture: str) -> bytes:
    as_bytecode = userspace.release().runs_our_bytecode
    entry = Entry(f"guest-{architecture}").extended(userspace.packages(architecture))
    borrowed = entry.remember(
        f"runtime-{sys.implementation.cache_tag}",
        lambda: _packed(dict(userspace.contents(architecture)), as_bytecode=as_bytecode),
    )
    own = _packed(_own_modules(), as_bytecode=as_bytecode)
    return borrowed + own + archive({"start.py": _START})


@cache
def runtime(architecture: str) -> bytes:
    require_runtime(architecture)
    if architecture != qemu.host_architecture():
        return debians_runtime(architecture)
    own = _own_modules()
    # Installing or upgrading any library rewrites the linker's cache.
    sources = [path for path in (sys.executable, "/etc/ld.so.cache") if os.path.exists(path)]
    made_from = repr((own, os.environ.get("LD_LIBRARY_PATH"), list(map(identity, sources))))
    packed = Entry(sha256(made_from.encode()).hexdigest()).remember(
        "runtime", lambda: _packed(dict(_this_machines_files()) | own, as_bytecode=True)
    )
    return packed + archive({"start.py": _START})
