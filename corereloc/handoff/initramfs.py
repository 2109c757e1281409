"""A guest's whole file system: this machine's Python and bcc, and the executor."""

import marshal
import os
import re
import stat
import subprocess
import sys
from functools import cache
from importlib.util import MAGIC_NUMBER

from corereloc import files
from corereloc.elf import Elf
from corereloc.errors import CannotAskError
from corereloc.handoff import bcc

_PACKAGES = ("corereloc", "corereloc.handoff")
_LIST_WHAT_RUNS = f"""
import sys
for name, folder in zip({_PACKAGES!r}, sys.argv[1:]):
    sys.modules[name] = type(sys)(name)
    sys.modules[name].__path__ = [folder]
import corereloc.handoff.guest, encodings.ascii, encodings.utf_8
kept = sys.modules["corereloc.handoff.bcc"].Bcc()
for name, module in sys.modules.items():
    if getattr(module, "__file__", None):
        print(name, module.__file__)
mapped = [line.split(None, 5)[5] for line in open("/proc/self/maps") if "libbcc_bpf" in line]
print("bcc", mapped[0], end="")
"""
# What follows the kernel's own options, to start the executor as the first process.
COMMAND_LINE = (
    "LD_LIBRARY_PATH=/libraries PYTHONHOME=/python PYTHONPATH=/python PYTHONUTF8=1 "
    "rdinit=/interpreter -- -S -B /start.pyc"
)
_START = "from corereloc.handoff.guest import main\nmain()"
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


def bytecode(source: bytes | str, name: str) -> bytes:
    return (
        MAGIC_NUMBER + bytes(12) + marshal.dumps(compile(source, name, "exec", dont_inherit=True))
    )


def _without_debug_data(path: str) -> bytes:
    """An emulated guest unpacks slowly, and all that gets mapped comes first in the file."""
    data = files.read(path)
    sections = [
        s for s in Elf(data, path).sections if s.flags & _SHF_ALLOC and s.type != "SHT_NOBITS"
    ]
    return data[: max((s.offset + s.size for s in sections), default=len(data))]


@cache
def runtime() -> bytes:
    """Ask a fresh interpreter which files the executor needs, and pack just those."""
    here, python = os.path.dirname(__file__), os.path.realpath(sys.executable)
    listing = _output_of(
        python, "-I", "-S", "-B", "-c", _LIST_WHAT_RUNS, os.path.dirname(here), here
    )
    contents = {
        f"python/{name.replace('.', '/')}/__init__.pyc": bytecode("", name) for name in _PACKAGES
    }
    contents["start.pyc"] = bytecode(_START, "start")
    binaries = {"interpreter": python}
    for name, _, path in (line.partition(" ") for line in listing.splitlines()):
        if name == "bcc":
            binaries[f"libraries/{bcc.LIBRARY}"] = path
        elif path.endswith(".py"):
            stem = name.replace(".", "/") + "/__init__" * path.endswith("__init__.py")
            contents[f"python/{stem}.pyc"] = bytecode(files.read(path)[:], name)
        else:
            binaries[f"python/{os.path.basename(path)}"] = path
    linkage = _output_of("ldd", *binaries.values())
    for name, path in re.findall(r"^\t(?:(\S+) => )?(/.*) \(0x", linkage, re.MULTILINE):
        is_loader = not name or name.startswith("/")
        binaries[(name or path).lstrip("/") if is_loader else f"libraries/{name}"] = path
    return archive(contents | {name: _without_debug_data(path) for name, path in binaries.items()})
