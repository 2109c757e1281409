"""A program can load whatever its target, and fail only as it is attached."""

from collections.abc import Iterator
from typing import TYPE_CHECKING

from corereloc.btf.types import Type
from corereloc.capabilities.rows import hooks
from corereloc.loader import attaching
from corereloc.loader.attach import CHOOSE_AT_RUN_TIME, prototype_of
from corereloc.loader.attaching import Attachment
from corereloc.loader.loaded import LoadedProgram
from corereloc.loader.sections import Hook
from corereloc.model.privileges import CONFIDENTIALITY
from corereloc.model.verdict import ERROR, Finding
from corereloc.recording import one_question
from corereloc.rules import attachment, events, kprobes, support
from corereloc.rules.rule import Rule

if TYPE_CHECKING:
    from corereloc.rules.liveness import Walked

RULE = Rule(
    "cannot-attach",
    title="the program loads, but cannot be attached",
    meaning="A kprobe or tracepoint program loads whatever its target. Attaching it fails if the "
    "function is gone, inlined, barred from kprobes or only there as a clone such as name.isra.0; "
    "if the tracepoint is gone or in another category, or the program reads past its record; or if "
    "the kernel's build or policy rules that kind of hook out. An LSM program is reported here too "
    "if `bpf` is not an active LSM, since it attaches and never runs.",
    fix="Hook a function that exists, or have the application choose, and tell corereloc with "
    "--attach.",
)

_THROUGH_PERF = (attaching.KPROBE, attaching.TRACEPOINT)
_PERF_ONLY_FOR_ADMINS = 3
# The application attaches these, and the older way to do so needs no attach type.
_THROUGH_NETLINK = ("xdp", "tc/ingress", "tc/egress")


@RULE.after_program
def _refused(program: LoadedProgram, walked: "Walked") -> Iterator[Finding]:
    hook = program.hook
    if hook is None or attachment.may_hook_unseen_module(program, hook):
        return
    if not any(each.finding.severity == ERROR for each in walked.obstacles) and (
        cause := obstacle(program, hook, walked)
    ):
        location, subject = support.start_of(program), hook.target or hook.family
        # A cause that all such hooks share is one finding.
        wanted = attaching.attachment_of(program)
        if _is_inactive_lsm(program, hook) or (wanted and cause == _by_policy(program, wanted)):
            subject = f"{hook.program_type} programs"
        yield RULE.warning(
            f"it loads, but {cause}", subject, location=location, fix=CHOOSE_AT_RUN_TIME
        )


def obstacle(program: LoadedProgram, hook: Hook, walked: "Walked") -> str | None:
    """Say why a program cannot be attached. Several rules ask."""
    if obstacle not in program.derived:
        program.derived[obstacle] = _obstacle(program, hook, walked)
    cause: str | None = program.derived[obstacle]
    return cause


def _obstacle(program: LoadedProgram, hook: Hook, walked: "Walked") -> str | None:
    wanted = attaching.attachment_of(program)
    if wanted and wanted.flaw:
        return wanted.flaw
    if not program.capabilities.is_whole:
        return None
    needs_attach_type = hook.family not in _THROUGH_NETLINK and not hook.is_checked_at_load
    if needs_attach_type and support.lacks_attach_type(program, hook):
        return f"the kernel cannot attach `{hook.family}` programs"
    if hook.attach_type in attachment.TRAMPOLINES or hook.program_type == "lsm":
        return _on_trampoline(program, hook)
    if wanted is None:
        return None
    causes = [_on_target(program, wanted, name, walked) for name in wanted.names]
    return _by_policy(program, wanted) or (causes[0] if all(causes) else None)


def _on_target(
    program: LoadedProgram, wanted: Attachment, name: str, walked: "Walked"
) -> str | None:
    if wanted.method == attaching.KPROBE:
        return kprobes.on_function(program, wanted, name)
    if wanted.method == attaching.KPROBE_MULTI:
        return kprobes.on_glob(program, wanted, name)
    if wanted.method not in (attaching.TRACEPOINT, attaching.RAW_TRACEPOINT):
        return None
    kernel, resolution = program.kernel, program.resolution
    loads = events.context_loads(program, walked.walk)
    if wanted.method == attaching.RAW_TRACEPOINT:
        return events.on_raw_tracepoint(kernel, name, resolution, loads)
    return events.on_tracepoint(kernel, program.capabilities.files, name, resolution, loads)


def _by_policy(program: LoadedProgram, wanted: Attachment) -> str | None:
    policy = program.kernel.policy
    if wanted.method not in _THROUGH_PERF:
        return None
    if policy.lockdown == CONFIDENTIALITY:
        return f"lockdown for confidentiality forbids attaching to a {wanted.method}"
    # Debian and Ubuntu add a level above upstream's strictest, and this option starts with it.
    is_restricted = program.capabilities.files.is_set("CONFIG_SECURITY_PERF_EVENTS_RESTRICT")
    level = policy.sysctls.get("kernel.perf_event_paranoid", _PERF_ONLY_FOR_ADMINS)
    if is_restricted and level >= _PERF_ONLY_FOR_ADMINS and not policy.grants("sys_admin"):
        return f"a {wanted.method} takes CAP_SYS_ADMIN here, unless perf_event_paranoid is lowered"
    return None


def _is_inactive_lsm(program: LoadedProgram, hook: Hook) -> bool:
    lsms = program.kernel.policy.lsms
    return hook.program_type == "lsm" and lsms is not None and "bpf" not in lsms


@one_question
def _argument_words(target: Type) -> int:
    prototype = prototype_of(target)
    sizes = [each.type.size or 8 for each in prototype.parameters] if prototype else []
    return sum(-(-size // 8) for size in sizes)


def _on_trampoline(program: LoadedProgram, hook: Hook) -> str | None:
    capabilities, kernel, target = program.capabilities, program.kernel, program.attach_target
    if capabilities.has(hooks.TRAMPOLINES) is False:
        return f"this kernel for {capabilities.architecture} cannot attach `{hook.family}` programs"
    if _is_inactive_lsm(program, hook):
        return "`bpf` is not an active LSM, so it would never run"
    if target is None:
        return None
    if kernel.symbols and not target.btf.module and kernel.symbols.is_untraceable(target.name):
        return f"`{target.name}` is marked notrace or runs only at boot, so nothing can hook it"
    registers = hooks.MOST_REGISTER_ARGUMENTS.get(capabilities.architecture or "")
    is_on_stack = registers is not None and _argument_words(target) > registers
    if is_on_stack and capabilities.has(hooks.STACK_ARGUMENTS) is False:
        return f"`{target.name}` takes arguments on the stack, and this kernel cannot pass them on"
    return None
