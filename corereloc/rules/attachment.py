"""What the rules about hooked functions share."""

from corereloc.btf import format as fmt
from corereloc.kernel import whereabouts
from corereloc.kernel.target import Kernel
from corereloc.loader.loaded import LoadedProgram
from corereloc.loader.sections import Hook
from corereloc.recording import one_question

TRAMPOLINES = ("trace_fentry", "trace_fexit", "trace_fsession", "modify_return")


def without_symbol(program: LoadedProgram, name: str) -> str | None:
    """Say what became of a function of vmlinux that has no symbol of its own name."""
    symbols = program.kernel.symbols
    if symbols is None or symbols.has_function(name):
        return None
    if clones := symbols.clones(name):
        return f"exists only as `{clones[0]}`, a clone whose arguments may differ"
    return (
        "is inlined: it is in the BTF, but has no symbol"
        if program.kernel.btf.find(fmt.FUNC, name)
        else "does not exist"
    )


def is_kprobe(hook: Hook) -> bool:
    """Whether it probes one function that it names."""
    return bool(hook.target) and hook.family in ("kprobe", "kretprobe", "ksyscall", "kretsyscall")


def probed_function(hook: Hook) -> str:
    """A kprobe's target is written `[module:]function[+offset]`."""
    return hook.target.rpartition(":")[2].partition("+")[0]


def may_hook_unseen_module(program: LoadedProgram, hook: Hook) -> bool:
    """Whether a kprobe's or tracepoint's target is absent, but may be in a module not supplied."""
    if is_kprobe(hook) and not hook.family.endswith("syscall"):
        kind, name = fmt.FUNC, probed_function(hook)
    elif hook.target and "tracepoint" in hook.program_type:
        kind, name = fmt.TYPEDEF, whereabouts.TRACEPOINT_TYPE + hook.target.rpartition("/")[2]
    else:
        return False
    return whereabouts.is_known_in_modules(kind, name) and _is_unseen(program.kernel, kind, name)


@one_question
def _is_unseen(kernel: Kernel, kind: int, name: str) -> bool:
    symbols = kernel.symbols if kind == fmt.FUNC else None
    if symbols and (symbols.has_function(name) or symbols.clones(name)):
        return False
    if kernel.find(kind, name) or whereabouts.is_in_module_symbols(kernel, kind, name):
        return False
    return whereabouts.may_be_in_unseen_module(kernel, kind, name)
