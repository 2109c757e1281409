"""Boots a kernel in QEMU with no disk or network, and talks to it over a serial port."""

import contextlib
import os
import selectors
import shutil
import socket
import subprocess
import threading
import time
import weakref
from collections.abc import Generator
from typing import NamedTuple

from corereloc.capabilities.architecture import architecture_of
from corereloc.errors import CannotAskError
from corereloc.handoff.dispatch import INTERRUPTED, LostError
from corereloc.kernel import cache, forms
from corereloc.kernel.target import Kernel

SILENCE_SECONDS = 120

_MEMORY_MIB = 1024
# Each of these saves time under emulation, and none is read by the verifier.
_KERNEL_OPTIONS = (
    "panic=-1 oops=panic quiet cryptomgr.notests nokaslr rodata=off rcupdate.rcu_expedited=1 "
    "noreplace-smp thash_entries=512 uhash_entries=256 dhash_entries=4096 ihash_entries=4096 "
    # Self-tests of cryptography, and parts of sysfs that nothing here reads.
    "initcall_blacklist=jent_mod_init,blake2s_mod_init,crypto_kdf108_init,"
    "slab_late_init,slab_sysfs_init,param_sysfs_builtin_init"
)
_CONSOLE_BYTES, _CONSOLE_LINES = 1 << 16, 15
# The port sends a byte at a time, and waking for each would take a core from the guests.
_GATHERING_SECONDS = 0.001
_HEADER_BYTES, _ARM64_MAGIC_AT, _ARM64_MAGIC = 0x40, 0x38, b"ARM\x64"
# The guest runs this machine's libraries, which may be built for either level.
_X86_64_V2 = "+cx16,+lahf-lm,+popcnt,+pni,+ssse3,+sse4.1,+sse4.2"
# QEMU 7.2 hangs the kernel if it offers xsave without xsaveopt.
_X86_64_V3 = "+abm,+avx,+avx2,+bmi1,+bmi2,+f16c,+fma,+movbe,+xsave,+xsaveopt"


class _Platform(NamedTuple):
    program: str
    debian_package: str
    # QEMU's options by accelerator. Emulation comes last: if it stops, the guest is at fault.
    machines: dict[str, str]
    port_device: str
    kernel_options: str


_PLATFORMS = {
    "x86": _Platform(
        "qemu-system-x86_64",
        "qemu-system-x86",
        {"kvm": "-M pc -cpu host", "tcg": f"-M pc -cpu qemu64,+rdrand,{_X86_64_V2},{_X86_64_V3}"},
        "isa-serial,index=1",
        "console=ttyS0 no_timer_check tsc=reliable acpi=off",
    ),
    # The board has one serial port of its own. The Neoverse N1 is the core of Graviton2 and
    # Ampere Altra, and has the atomic instructions that the JIT wants for arenas.
    "arm64": _Platform(
        "qemu-system-aarch64",
        "qemu-system-arm",
        {"kvm": "-M virt,gic-version=host -cpu host", "tcg": "-M virt -cpu neoverse-n1"},
        "pci-serial",
        "console=ttyAMA0",
    ),
}


def host_architecture() -> str | None:
    return {"x86_64": "x86", "aarch64": "arm64"}.get(os.uname().machine)


def require_qemu(architecture: str) -> None:
    platform = _PLATFORMS[architecture]
    if not shutil.which(platform.program):
        raise CannotAskError(
            "--vm",
            f"needs {platform.program}",
            f"install QEMU ({platform.debian_package} on Debian)",
        )


def may_boot(kernel: Kernel) -> bool:
    has_image = kernel.origin.form not in (forms.BTF, forms.CAPTURE)
    return has_image and architecture_of(kernel.btf) in _PLATFORMS


def boot_image(kernel: Kernel) -> bytes:
    """Return what QEMU should start. A bare vmlinux is quickest, if it has a PVH entry."""
    architecture = architecture_of(kernel.btf)
    if architecture not in (*_PLATFORMS, None):
        raise CannotAskError(
            kernel.label, f"is for {architecture}, and guests are x86-64 or arm64", "use `check`"
        )
    if may_boot(kernel):
        image, config = kernel.boot_image, kernel.config
        if forms.form_of(image) == forms.BZIMAGE and not (config and config.get("CONFIG_PVH")):
            return image
        unwrapped = kernel.unwrapped_image
        if forms.form_of(unwrapped) == (forms.ELF if architecture == "x86" else forms.FLAT_IMAGE):
            return unwrapped
    raise CannotAskError(kernel.label, "holds no image to boot", "give its package or its vmlinuz")


def architecture_of_image(image: bytes) -> str:
    return "arm64" if image.startswith(_ARM64_MAGIC, _ARM64_MAGIC_AT) else "x86"


class MemoryFile:
    """A file with no name, which any number of guests can start from."""

    def __init__(self, *parts: bytes) -> None:
        self.descriptor = os.memfd_create("corereloc")
        weakref.finalize(self, os.close, self.descriptor)
        with open(self.descriptor, "wb", closefd=False) as file:
            file.writelines(parts)


class _Machine:
    """One QEMU process. Its inputs and outputs are descriptors, so no file can be left behind."""

    def __init__(
        self, platform: _Platform, accelerator: str, inputs: tuple[int, int], options: str
    ) -> None:
        self.accelerator = accelerator
        self.console_text = b""
        self.console, console_end = os.pipe()
        self.port, port_end = socket.socketpair()
        # setpriv has the kernel end QEMU if we are killed outright.
        guard = ["setpriv", "--pdeathsig", "KILL"] if shutil.which("setpriv") else []
        memory_mib = _MEMORY_MIB + 4 * (os.fstat(inputs[1]).st_size >> 20)
        command = [
            *(*guard, platform.program, "-accel", accelerator),
            *platform.machines[accelerator].split(),
            *("-m", str(memory_mib), "-nic", "none", "-display", "none"),
            *("-nodefaults", "-no-user-config", "-no-reboot"),
            *("-kernel", f"/proc/self/fd/{inputs[0]}", "-initrd", f"/proc/self/fd/{inputs[1]}"),
            *("-serial", f"file:/proc/self/fd/{console_end}"),
            *("-chardev", f"socket,id=port,fd={port_end.fileno()}"),
            *("-device", f"{platform.port_device},chardev=port"),
            *("-append", f"{platform.kernel_options} {_KERNEL_OPTIONS} {options}"),
        ]
        try:
            self._process = subprocess.Popen(
                command,
                stdin=subprocess.DEVNULL,
                stdout=console_end,
                stderr=console_end,
                pass_fds=(*inputs, console_end, port_end.fileno()),
                start_new_session=True,
            )
        finally:
            os.close(console_end)
            port_end.close()

    def stop(self) -> None:
        self._process.kill()
        self._process.wait()

    def close(self) -> None:
        self.stop()
        os.close(self.console)
        self.port.close()

    def lost(self, cause: str) -> LostError:
        self.stop()
        while more := os.read(self.console, _CONSOLE_BYTES):
            self.console_text += more
        text = self.console_text.decode(errors="backslashreplace")
        lines = [line.rstrip() for line in text.splitlines() if line.strip()]
        # What led to a panic tells more than the stack dump after it.
        panic = next((at for at, line in enumerate(lines) if "Kernel panic" in line), None)
        if panic is not None:
            cause, lines = "the guest's kernel panicked", lines[: panic + 1]
        return LostError(cause, "\n".join(lines[-_CONSOLE_LINES:]))


def _read(descriptor: int) -> bytes:
    try:
        return os.read(descriptor, _CONSOLE_BYTES)
    except ConnectionResetError:
        # QEMU ended before it had read all that we sent.
        return b""


class Guest:
    """A running guest, for use in a `with` block. Setting `stop` makes `read` give it up.

    /dev/kvm can exist and still hang a guest. So until it is known to work on this boot of the
    machine, an emulated twin starts too, and the first to answer goes on.
    """

    def __init__(
        self, image: MemoryFile, initramfs: MemoryFile, options: str, stop: threading.Event
    ) -> None:
        architecture = architecture_of_image(os.pread(image.descriptor, _HEADER_BYTES, 0))
        require_qemu(architecture)
        platform = _PLATFORMS[architecture]
        self._stop = stop
        self._choice = cache.Entry(cache.identity("/proc/version"))
        accelerators = ["tcg"]
        if architecture == host_architecture() and os.access("/dev/kvm", os.R_OK | os.W_OK):
            known = (self._choice.get("accelerator") or b"").decode()
            accelerators = [known] if known in platform.machines else list(platform.machines)
        self._is_race = len(accelerators) > 1
        self._machines: list[_Machine] = []
        with contextlib.ExitStack() as stack:
            inputs = image.descriptor, initramfs.descriptor
            self._selector = stack.enter_context(selectors.DefaultSelector())
            for accelerator in accelerators:
                self._machines.append(machine := _Machine(platform, accelerator, inputs, options))
                stack.callback(machine.close)
                for descriptor in (machine.console, machine.port.fileno()):
                    self._selector.register(descriptor, selectors.EVENT_READ, machine)
            self._resources = stack.pop_all()

    def __enter__(self) -> "Guest":
        return self

    def __exit__(self, *_: object) -> None:
        self._resources.close()

    def write(self, data: bytes) -> None:
        """If the guest is gone, the next `read` tells why."""
        with contextlib.suppress(ConnectionError):
            self._machines[-1].port.sendall(data)

    def read(self, silence: float) -> bytes:
        """Wait for the guest to write something to its port."""
        deadline = time.monotonic() + silence
        while not self._stop.is_set():
            ready = self._selector.select(0.1)
            time.sleep(_GATHERING_SECONDS)
            for key, _ in ready:
                machine, data = key.data, _read(key.fd)
                if not data:
                    self._selector.unregister(key.fd)
                if key.fd == machine.console:
                    machine.console_text = (machine.console_text + data)[-_CONSOLE_BYTES:]
                elif machine not in self._machines:
                    continue
                elif data:
                    self._go_on_with(machine)
                    return data
                elif machine is self._machines[-1]:
                    raise machine.lost("the guest stopped early")
                else:
                    self._machines.remove(machine)
            if time.monotonic() > deadline:
                cause = f"the guest hung: it was silent for {silence:g} seconds"
                raise self._machines[-1].lost(cause)
        raise self._machines[-1].lost(INTERRUPTED)

    def _go_on_with(self, winner: _Machine) -> None:
        if self._is_race:
            self._is_race = False
            self._choice.put("accelerator", winner.accelerator.encode())
            for other in set(self._machines) - {winner}:
                other.stop()
            self._machines = [winner]


def run(
    image: bytes,
    initramfs: bytes,
    options: str,
    stop: threading.Event,
    silence: float = SILENCE_SECONDS,
) -> Generator[bytes, None, None]:
    """Yield what a guest writes to its port, until this is closed or the guest is lost."""
    with Guest(MemoryFile(image), MemoryFile(initramfs), options, stop) as guest:
        while True:
            yield guest.read(silence)
