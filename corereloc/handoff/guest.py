"""A guest's only process: loads the modules, then does what it is told on its serial port.

The requests are large and the port is slow, so they come in a file, and a command only says
which step of which request is next. That lets several guests share the work.
"""

from __future__ import annotations

import ctypes
import marshal
import mmap
import os
import struct
import termios
import zlib

from corereloc.handoff.attacher import Attacher
from corereloc.handoff.bcc import SILENCE, Bcc
from corereloc.handoff.executor import Executor
from corereloc.kernel import live

JOB = "/job"
# What the guest is told, and what it says.
RUN, OBSERVE = range(2)
READY, REPLY, DONE = range(3)

_FILE_SYSTEMS = (
    ("proc", "/proc"),
    ("sysfs", "/sys"),
    ("devtmpfs", "/dev"),
    ("tracefs", live.TRACING),
    ("securityfs", "/sys/kernel/security"),
    ("debugfs", "/sys/kernel/debug"),
)
_LOCKED_MEMORY, _OPEN_FILES = 8, 7


def frame(*message: object) -> bytes:
    # A guest's Python may be another release, and version 4 is the same in all that we support.
    data = marshal.dumps(message, 4)  # type: ignore[arg-type]
    return len(data).to_bytes(4) + data


def _open_port() -> int:
    """The console is the first serial port on x86-64, and no ttyS at all on arm64."""
    names = sorted(name for name in os.listdir("/sys/class/tty") if name.startswith("ttyS"))
    present = [name for name in names if int(live.read_file(f"/sys/class/tty/{name}/type") or 0)]
    port = os.open(f"/dev/{present[-1]}", os.O_RDWR | os.O_NOCTTY)
    settings = termios.tcgetattr(port)
    # No translation, flow control, echo or line editing.
    settings[0] = settings[1] = settings[3] = 0
    termios.tcsetattr(port, termios.TCSANOW, settings)
    return port


def main() -> None:
    libc = ctypes.CDLL(None, use_errno=True)
    for kind, place in _FILE_SYSTEMS:
        libc.mount(kind.encode(), place.encode(), kind.encode(), ctypes.c_ulong(0), None)
    # Before 5.11 maps and programs count as locked memory, and every loader lifts that limit.
    libc.setrlimit(_LOCKED_MEMORY, struct.pack("2q", -1, -1))
    libc.setrlimit(_OPEN_FILES, struct.pack("2q", 1 << 20, 1 << 20))
    with open(JOB, "rb") as job:
        modules, requests = marshal.loads(mmap.mmap(job.fileno(), 0, prot=mmap.PROT_READ))
    failures = {}
    for name, binary in modules:
        if libc.init_module(binary, ctypes.c_ulong(len(binary)), b""):
            failures[name] = os.strerror(ctypes.get_errno()).lower()
    executor, port = Executor(Bcc(), Attacher(), failures), _open_port()
    # Each byte costs an emulated guest as much as a thousand instructions, and replies are alike.
    packer = zlib.compressobj()
    with open(port, "rb") as commands, open(port, "wb", closefd=False) as answers, SILENCE:

        def send(*message: object) -> None:
            answers.write(packer.compress(frame(*message)) + packer.flush(zlib.Z_SYNC_FLUSH))
            answers.flush()
            # What was said must be out before the next step, which the kernel may not survive.
            termios.tcdrain(port)

        send(READY, live.lockdown())
        while True:
            command, *arguments = marshal.loads(commands.read(int.from_bytes(commands.read(4))))
            if command == OBSERVE:
                send(REPLY, live.observe())
            else:
                number, step = arguments
                for reply in executor.run_step(requests[number], step):
                    send(REPLY, reply)
            send(DONE)
