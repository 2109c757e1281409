"""A guest's only process: loads the modules, runs the requests and answers on the second port."""

from __future__ import annotations

import ctypes
import marshal
import os
import termios

from corereloc.handoff.bcc import Bcc
from corereloc.handoff.executor import Executor

JOB = "/job"
READY, REPLY, OBJECT_DONE, MODULE_FAILED = range(4)

_REBOOT = 0x01234567


def main() -> None:
    libc = ctypes.CDLL(None, use_errno=True)
    for kind, place in ((b"proc", b"/proc"), (b"sysfs", b"/sys"), (b"devtmpfs", b"/dev")):
        libc.mount(kind, place, kind, ctypes.c_ulong(0), None)
    with open("/dev/ttyS1", "wb") as port, open(JOB, "rb") as job:
        settings = termios.tcgetattr(port)
        settings[1] &= ~termios.OPOST
        termios.tcsetattr(port, termios.TCSANOW, settings)

        def send(*message: object) -> None:
            data = marshal.dumps(message)  # type: ignore[arg-type]
            port.write(len(data).to_bytes(4) + data)
            port.flush()

        send(READY)
        modules, requests = marshal.loads(job.read())
        for name, binary in modules:
            if libc.init_module(binary, ctypes.c_ulong(len(binary)), b""):
                send(MODULE_FAILED, name, os.strerror(ctypes.get_errno()))
        executor = Executor(Bcc())
        for request in requests:
            for reply in executor.run(request):
                send(REPLY, reply)
            send(OBJECT_DONE)
        termios.tcdrain(port)
    libc.reboot(_REBOOT)
