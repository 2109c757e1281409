"""Boots a kernel in QEMU with no disk or network, and passes on what the guest writes."""

import contextlib
import os
import selectors
import shutil
import subprocess
import threading
import time
from collections.abc import Generator

from corereloc.errors import CannotAskError
from corereloc.kernel import cache, forms
from corereloc.kernel.features import Features
from corereloc.kernel.target import Kernel

PROGRAM = "qemu-system-x86_64"
SILENCE_SECONDS = 120

# Emulation comes last: if it stops, the guest is at fault.
_ACCELERATORS = {"kvm": "host", "tcg": "qemu64,+rdrand"}
_MEMORY_MIB = 1024
# Each of these saves time under emulation, and none is read by the verifier.
_KERNEL_OPTIONS = (
    "console=ttyS0 panic=-1 oops=panic quiet cryptomgr.notests nokaslr rodata=off no_timer_check "
    "tsc=reliable"
)
_CONSOLE_BYTES, _CONSOLE_LINES = 1 << 16, 15


class GuestLostError(Exception):
    def __init__(self, cause: str, console: str) -> None:
        super().__init__(cause)
        self.cause = cause
        self.console = console


def require_qemu() -> None:
    if os.uname().machine != "x86_64" or not shutil.which(PROGRAM):
        raise CannotAskError(
            "--vm",
            f"needs {PROGRAM} on an x86-64 machine",
            "install QEMU (qemu-system-x86 on Debian)",
        )


def boot_image(kernel: Kernel) -> bytes:
    """Return what QEMU should start. A bare vmlinux is quickest, if it has a PVH entry."""
    architecture = Features(kernel).architecture
    if kernel.origin.form != forms.BTF and architecture == "x86":
        image = kernel.boot_image
        if forms.form_of(image) == forms.BZIMAGE and not (
            kernel.config and kernel.config.get("CONFIG_PVH")
        ):
            return image
        from corereloc.kernel.image import unwrap

        unwrapped = unwrap(image, kernel.label)
        if forms.form_of(unwrapped) == forms.ELF:
            return unwrapped[:]
    if architecture not in ("x86", None):
        raise CannotAskError(
            kernel.label, f"is for {architecture}, and guests are x86-64", "use `check`"
        )
    raise CannotAskError(kernel.label, "holds no image to boot", "give its package or its vmlinuz")


class _Machine:
    """One QEMU process. Its inputs and outputs are descriptors, so no file can be left behind."""

    def __init__(self, accelerator: str, inputs: tuple[int, int], options: str, size: int) -> None:
        self.accelerator = accelerator
        self.console_text = b""
        (self.console, console_end), (self.answers, answers_end) = os.pipe(), os.pipe()
        # setpriv has the kernel end QEMU if we are killed outright.
        guard = ["setpriv", "--pdeathsig", "KILL"] if shutil.which("setpriv") else []
        command = [
            *(
                *guard,
                PROGRAM,
                "-accel",
                accelerator,
                "-cpu",
                _ACCELERATORS[accelerator],
                "-M",
                "pc",
            ),
            *("-m", str(_MEMORY_MIB + 3 * (size >> 20)), "-nic", "none", "-display", "none"),
            *("-nodefaults", "-no-user-config", "-no-reboot"),
            *("-kernel", f"/proc/self/fd/{inputs[0]}", "-initrd", f"/proc/self/fd/{inputs[1]}"),
            *("-serial", f"file:/proc/self/fd/{console_end}"),
            *("-serial", f"file:/proc/self/fd/{answers_end}"),
            *("-append", f"{_KERNEL_OPTIONS} {options}"),
        ]
        try:
            self._process = subprocess.Popen(
                command,
                stdin=subprocess.DEVNULL,
                stdout=console_end,
                stderr=console_end,
                pass_fds=(*inputs, console_end, answers_end),
                start_new_session=True,
            )
        finally:
            os.close(console_end)
            os.close(answers_end)

    def stop(self) -> None:
        self._process.kill()
        self._process.wait()

    def close(self) -> None:
        self.stop()
        os.close(self.console)
        os.close(self.answers)

    def lost(self, cause: str) -> GuestLostError:
        self.stop()
        while more := os.read(self.console, _CONSOLE_BYTES):
            self.console_text += more
        text = self.console_text.decode(errors="backslashreplace")
        lines = [line.rstrip() for line in text.splitlines() if line.strip()]
        # What led to a panic tells more than the stack dump after it.
        panic = next((at for at, line in enumerate(lines) if "Kernel panic" in line), None)
        if panic is not None:
            cause, lines = "the guest's kernel panicked", lines[: panic + 1]
        return GuestLostError(cause, "\n".join(lines[-_CONSOLE_LINES:]))


def _memory_file(stack: contextlib.ExitStack, data: bytes) -> int:
    file = stack.enter_context(open(os.memfd_create("corereloc"), "wb"))  # noqa: SIM115
    file.write(data)
    file.flush()
    return file.fileno()


def run(
    image: bytes,
    initramfs: bytes,
    options: str,
    stop: threading.Event,
    silence: float = SILENCE_SECONDS,
) -> Generator[bytes, None, None]:
    """Yield what the guest writes to its second port, until it is closed or the guest is lost.

    /dev/kvm can exist and still hang a guest. So until it is known to work on this boot of the
    machine, an emulated twin starts too, and the first to answer goes on.
    """
    choice = cache.Entry(cache.identity("/proc/version"))
    accelerators = ["tcg"]
    if os.access("/dev/kvm", os.R_OK | os.W_OK):
        known = (choice.get("accelerator") or b"").decode()
        accelerators = [known] if known in _ACCELERATORS else list(_ACCELERATORS)
    with contextlib.ExitStack() as stack:
        inputs = _memory_file(stack, image), _memory_file(stack, initramfs)
        selector = stack.enter_context(selectors.DefaultSelector())
        machines = []
        for accelerator in accelerators:
            machines.append(machine := _Machine(accelerator, inputs, options, len(initramfs)))
            stack.callback(machine.close)
            for descriptor in (machine.console, machine.answers):
                selector.register(descriptor, selectors.EVENT_READ, machine)
        heard = time.monotonic()
        while not stop.is_set():
            if time.monotonic() - heard > silence:
                raise machines[-1].lost(f"the guest hung: it was silent for {silence:g} seconds")
            for key, _ in selector.select(0.1):
                machine, data = key.data, os.read(key.fd, _CONSOLE_BYTES)
                if not data:
                    selector.unregister(key.fd)
                if key.fd == machine.console:
                    machine.console_text = (machine.console_text + data)[-_CONSOLE_BYTES:]
                elif machine in machines and data:
                    if len(accelerators) > 1:
                        accelerators = [machine.accelerator]
                        choice.put("accelerator", machine.accelerator.encode())
                    for other in set(machines) - {machine}:
                        other.stop()
                    machines, heard = [machine], time.monotonic()
                    yield data
                elif machine in machines and machine is machines[-1]:
                    raise machine.lost("the guest stopped early")
                elif machine in machines:
                    machines.remove(machine)
        raise machines[-1].lost("the guest was interrupted")
