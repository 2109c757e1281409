"""Types and flags of programs that a kernel lacks."""

from collections.abc import Iterator
from functools import lru_cache

from corereloc.capabilities import hook_lists
from corereloc.capabilities.rows import programs
from corereloc.loader import abi
from corereloc.loader.loaded import LoadedProgram
from corereloc.loader.sections import Hook
from corereloc.model.verdict import Finding
from corereloc.rules import support
from corereloc.rules.rule import Rule
from corereloc.rules.support import TURN_OFF, Need

RULE = Rule(
    "unsupported-program",
    title="the kernel lacks a type of program",
    meaning="The type, its attach type or one of its flags is newer than the kernel, or was left "
    "out of its build.",
    fix="Have the application probe for it and turn the program off with "
    "bpf_program__set_autoload(). Tell corereloc the same with --skip.",
)
NO_EBPF = RULE.error(
    "the kernel has no eBPF at all",
    "eBPF",
    fix="leave this kernel out, or use one that is built with CONFIG_BPF_SYSCALL",
)


@lru_cache(maxsize=4096)
def _all_needs(hook: Hook) -> list[Need]:
    return list(_needs(hook))


def _needs(hook: Hook) -> Iterator[Need]:
    """Yield what a hook calls for, the most basic first."""
    kind, family = hook.program_type, hook.family
    # `freplace` came with struct_ops, and needs the JIT as it does.
    row = programs.PROGRAM_TYPES["struct_ops" if kind == "ext" else kind]
    yield Need(row, f"programs of type `{kind}`", f"the program is of type `{kind}`", TURN_OFF)
    if hook.is_checked_at_load and hook.attach_type in programs.ATTACH_TYPES:
        row = programs.ATTACH_TYPES[hook.attach_type]
        yield Need(row, f"`{family}` hook", f"the program is for the `{family}` hook", TURN_OFF)
    if hook.is_sleepable and kind != "syscall":
        row = programs.SLEEPABLE_UPROBES if kind == "kprobe" else programs.SLEEPABLE
        yield Need(row, f"sleepable `{family}` programs", "the program is sleepable", TURN_OFF)
    if hook.flags & abi.PROGRAM_XDP_FRAGMENTS:
        cause = "the program takes packets in fragments"
        yield Need(programs.XDP_FRAGMENTS, "XDP fragments", cause, TURN_OFF)


@RULE.on_program
def _type(program: LoadedProgram) -> Iterator[Finding]:
    capabilities, hook = program.capabilities, program.hook
    if hook is None:
        return
    for need in _all_needs(hook):
        if not capabilities.has(need.capability):
            yield from support.demand(RULE, capabilities, need, support.start_of(program))
            return
    if hook.program_type == "lsm" and program.attach_target:
        yield from _lsm_hook(program, hook, program.attach_target.name)


def _lsm_hook(program: LoadedProgram, hook: Hook, function: str) -> Iterator[Finding]:
    capabilities, name = program.capabilities, function.removeprefix("bpf_lsm_")
    is_disabled = hook_lists.is_listed(hook_lists.DISABLED_LSM, function, capabilities.level)
    may_sleep = hook_lists.is_listed(hook_lists.SLEEPABLE_LSM, function, capabilities.level)
    if is_disabled:
        message = f"this kernel lets no program use the LSM hook `{name}`"
        yield RULE.error(message, name, location=support.start_of(program), fix=TURN_OFF)
    elif hook.is_sleepable and may_sleep is False:
        message = f"the LSM hook `{name}` may not sleep on this kernel"
        fix = "use `lsm/` for `lsm.s/`"
        yield RULE.error(message, name, location=support.start_of(program), fix=fix)
    elif is_disabled is None:
        message = f"later kernels disable the LSM hook `{name}`, and no file tells if this one does"
        yield from support.untold(capabilities, name, message)
    elif hook.is_sleepable and may_sleep is None:
        message = f"no file tells if the LSM hook `{name}` may sleep on this kernel"
        yield from support.untold(capabilities, name, message)
