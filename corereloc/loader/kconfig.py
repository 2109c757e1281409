"""Fills the `.kconfig` map from a kernel's config and version."""

import re
from collections.abc import Mapping
from typing import NamedTuple

from corereloc.btf import format as fmt
from corereloc.btf import render
from corereloc.capabilities import helpers
from corereloc.capabilities.helper_names import helper_number
from corereloc.capabilities.kernel import Capabilities
from corereloc.elf import ByteOrder
from corereloc.errors import InputError
from corereloc.kernel.config import WITHHELD
from corereloc.kernel.release import Version, parse_version
from corereloc.kernel.target import Kernel
from corereloc.loader.externs import Extern, doubt
from corereloc.model.verdict import ERROR, Finding
from corereloc.recording import one_question

_TRISTATE = {"n": 0, "y": 1, "m": 2}
SYSCALL_PREFIXES = {"x86": "x64", "arm64": "arm64", "s390": "s390x", "riscv": "riscv"}


class Open(NamedTuple):
    """A value that the kernel's files leave open, with its bounds if it has any."""

    extern: Extern
    bounds: tuple[int, int] | None = None


class Kconfig(NamedTuple):
    data: bytes
    open: list[Open]
    findings: list[Finding]


@one_question
def syscall_prefix(kernel: Kernel, architecture: str | None) -> str | None:
    """Return what the kernel's syscall wrappers start with, if it has them."""
    prefix = f"__{SYSCALL_PREFIXES.get(architecture or '')}_sys_"
    has_symbol = kernel.symbols is not None and kernel.symbols.has_function(f"{prefix}bpf")
    return prefix if kernel.btf.find(fmt.FUNC, f"{prefix}bpf") or has_symbol else None


def version_code(version: Version) -> int:
    return (version[0] << 16) + (version[1] << 8) + min(version[2], 255)


def _virtual(name: str, kernel: Kernel, capabilities: Capabilities) -> tuple[int, int] | None:
    """Return the bounds of a value that libbpf works out itself."""
    if name == "LINUX_KERNEL_VERSION":
        bounds = capabilities.files.version_bounds
        if bounds:
            return version_code(bounds[0]), version_code(bounds[1])
        return 0, 0xFFFFFF
    if name == "LINUX_HAS_BPF_COOKIE":
        has = bool(helpers.is_in_source(helper_number("bpf_get_attach_cookie"), capabilities.files))
    elif name == "LINUX_HAS_SYSCALL_WRAPPER":
        has = syscall_prefix(kernel, capabilities.architecture) is not None
    else:
        return None
    return (int(has), int(has)) if has or capabilities.is_whole else (0, 1)


def encode(extern: Extern, text: str, byte_order: ByteOrder) -> bytes | None:
    """Return a config value as the extern holds it, or None if it does not fit."""
    type = extern.type
    size = type.size or 0
    if type.kind == fmt.ARRAY:
        is_string = len(text) > 1 and text.startswith('"') and text.endswith('"')
        return text[1:-1].encode()[: size - 1].ljust(size, b"\0") if is_string else None
    is_bool = type.kind == fmt.INT and bool(type.encoding & fmt.INT_BOOL)
    if text[:1] in _TRISTATE:
        if type.kind in fmt.ENUMS or (is_bool and text[0] != "m"):
            return _TRISTATE[text[0]].to_bytes(size, byte_order)
        return text[0].encode() if size == 1 and not is_bool else None
    number = re.fullmatch(
        r"([-+]?)(?:0[xX]([0-9a-fA-F]{1,16})|0([0-7]{0,22})|([1-9][0-9]{0,19}))", text
    )
    if not number or is_bool or type.kind != fmt.INT:
        return None
    sign, hexadecimal, octal, decimal = number.groups()
    if hexadecimal:
        value = int(sign + hexadecimal, 16)
    elif decimal:
        value = int(sign + decimal)
    else:
        value = int(f"{sign}0{octal}", 8)
    return _number(extern, value, byte_order)


def _number(extern: Extern, value: int, byte_order: ByteOrder) -> bytes | None:
    size = extern.type.size or 0
    if extern.type.kind != fmt.INT:
        return None
    try:
        if size == 8:
            return (value % (1 << 64)).to_bytes(size, byte_order)
        return value.to_bytes(size, byte_order, signed=extern.type.is_signed)
    except OverflowError:
        return None


def fill(
    options: list[Extern],
    kernel: Kernel,
    capabilities: Capabilities,
    overrides: Mapping[str, int | str],
) -> Kconfig:
    filler = _Filler(kernel, capabilities, overrides)
    data = bytearray(max(option.offset + (option.type.size or 0) for option in options))
    for option in options:
        value = filler.value(option) or b""
        data[option.offset : option.offset + len(value)] = value
    return Kconfig(bytes(data), filler.open, filler.findings)


class _Filler:
    def __init__(
        self, kernel: Kernel, capabilities: Capabilities, overrides: Mapping[str, int | str]
    ) -> None:
        self._kernel = kernel
        self._capabilities = capabilities
        self._overrides = overrides
        self.open: list[Open] = []
        self.findings: list[Finding] = []

    def _fail(self, option: Extern, code: str, message: str, fix: str | None = None) -> None:
        self.findings.append(Finding(code, ERROR, message, option.name, fix=fix))

    def value(self, option: Extern) -> bytes | None:
        name, order = option.name, self._kernel.byte_order
        given = self._overrides.get(name)
        if isinstance(given, bool):
            given = "y" if given else "n"
        if given is not None or name.startswith("CONFIG_"):
            text = str(given) if given is not None else self._configured(option)
            if text is None:
                return None
            if (
                given is not None
                and name == "LINUX_KERNEL_VERSION"
                and (version := parse_version(text))
            ):
                text = str(version_code(version))
            value = encode(option, text, order)
        elif bounds := _virtual(name, self._kernel, self._capabilities):
            if bounds[0] != bounds[1]:
                self.open.append(Open(option, bounds))
            text, value = str(bounds[1]), _number(option, bounds[1], order)
        else:
            if not (option.is_weak and name.startswith("LINUX_")):
                self._fail(option, "missing-extern", f"libbpf knows no __kconfig extern `{name}`")
            return None
        if value is None:
            declaration = render.declaration(option.declared, name)
            message = f"`{name}={text}` does not fit `{declaration}`"
            if given is not None:
                raise InputError(name, f"`{text}` does not fit `{declaration}`")
            self._fail(
                option,
                "incompatible-extern",
                message,
                "`m` needs enum libbpf_tristate" if text == "m" else None,
            )
        return value

    def _configured(self, option: Extern) -> str | None:
        name, config = option.name, self._kernel.config
        if config is None and self._kernel.is_of_machine:
            message = f"`{name}` needs the kernel's config, and neither /boot nor /proc has it"
            self._fail(option, "missing-extern", message)
        elif config is None:
            self.open.append(Open(option))
            if not option.is_weak:
                message = f"`{name}` must be set, and the kernel's config was not supplied"
                self.findings.append(doubt(name, message, "add --kconfig FILE"))
        elif config.get(name) == WITHHELD:
            self.open.append(Open(option))
        elif (text := config.get(name)) is not None:
            return text
        elif not option.is_weak:
            fix = "declare it __weak, and it reads as 0 where it is not set"
            self._fail(option, "missing-extern", f"the kernel's config does not set `{name}`", fix)
        return None
