"""Programs that hook a syscall's wrapper, whose only argument points to the saved registers."""

import re
from collections.abc import Collection

from corereloc.btf import format as fmt
from corereloc.btf.types import Type
from corereloc.loader import attaching
from corereloc.loader.loaded import LoadedProgram
from corereloc.obj import insn
from corereloc.rules import frames, uses
from corereloc.rules.declared import declared_arguments

_WRAPPER = re.compile(r"__(?:x64|ia32|x32|arm64|s390x?|riscv)_(?:compat_)?sys_\w+")
_REGISTERS = ("pt_regs", "user_pt_regs")
_NAMES_THE_REGISTERS = re.compile(r"regs|ctx|context")
_USER_READS = (
    *("probe_read_user", "probe_read_user_str", "copy_from_user"),
    *("probe_read_str", "probe_read_kernel_str"),
)
# A program that takes this many of the argument registers saves them all, whatever they hold.
ALL_REGISTERS = 5


def wrapper_of(program: LoadedProgram) -> str | None:
    """Return the wrapper whose arguments a program is given, if that is its hook."""
    hook, wanted = program.hook, attaching.attachment_of(program)
    if hook is None or wanted is None or wanted.on_return:
        return None
    if program.attach_target:
        return (
            program.attach_target.name if _WRAPPER.fullmatch(program.attach_target.name) else None
        )
    names = wanted.names if wanted.method == attaching.KPROBE else ()
    symbols = program.kernel.symbols
    for name in names:
        is_there = symbols.has_function(name) if symbols else program.kernel.find(fmt.FUNC, name)
        if is_there or (symbols is None and name == names[-1]):
            return name if _WRAPPER.fullmatch(name) else None
    return None


def inner_function(program: LoadedProgram) -> str | None:
    """A section's `sys_connect` may stand for `__sys_connect`, which takes plain arguments."""
    target = program.hook.target if program.hook else ""
    is_there = target.startswith("sys_") and program.kernel.btf.find(fmt.FUNC, f"__{target}")
    return f"__{target}" if is_there else None


def is_misread(
    program: LoadedProgram, slot: int, site: int, followed: Collection[Type], slots: Collection[int]
) -> bool:
    """`followed` are the structs that the first argument is read as, and `slots` all those read."""
    found = uses.uses_of(program.linkage, program.maps, site)
    if uses.is_only_stored(found) and len(slots) >= ALL_REGISTERS:
        return False
    if slot > 0:
        return True
    if followed:
        return not any(fmt.essential(struct.name) in _REGISTERS for struct in followed)
    if any(_is_no_use_of_registers(program, use) for use in found or ()):
        return True
    declared = next(iter(declared_arguments(program.obj, program.function)), None)
    if declared is None or _NAMES_THE_REGISTERS.search(declared.text):
        return False
    return declared.is_typed_pointer or declared.is_small_integer or uses.is_only_stored(found)


def _is_no_use_of_registers(program: LoadedProgram, use: uses.Use) -> bool:
    """A kernel pointer is neither cut short, nor read as a string or as user memory."""
    word = program.obj.code[use.site]
    if use.kind == uses.PASSED and use.register == 3 and frames.helper_at(word) in _USER_READS:
        return True
    is_cut_short = len(use.bytes - {uses.WIDENING}) < insn.BYTES
    return is_cut_short and use.kind != uses.RELOADED
