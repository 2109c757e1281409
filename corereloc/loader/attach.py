"""Finds the BTF type that a tracing, LSM or iterator program is loaded against."""

from corereloc.btf import format as fmt
from corereloc.btf.reader import Btf
from corereloc.btf.types import Type
from corereloc.capabilities.kernel import Capabilities
from corereloc.kernel import whereabouts
from corereloc.kernel.target import Kernel
from corereloc.loader.externs import doubt, in_unseen_module
from corereloc.loader.sections import Hook
from corereloc.model.verdict import ERROR, Finding
from corereloc.recording import one_question

_FORMS = {
    "trace_raw_tp": (fmt.TYPEDEF, "btf_trace_", "tracepoint"),
    "trace_iter": (fmt.FUNC, "bpf_iter_", "iterator"),
    "lsm_mac": (fmt.FUNC, "bpf_lsm_", "LSM hook"),
    "lsm_cgroup": (fmt.FUNC, "bpf_lsm_", "LSM hook"),
}
_FUNCTION = (fmt.FUNC, "", "function")
CHOOSE_AT_RUN_TIME = (
    "have the application test for it, then pick another target or turn the program off"
)


def subject_of(hook: Hook) -> tuple[int, str] | None:
    """Return the kind and name of the BTF type that gives a hook's prototype."""
    name = hook.target.rpartition(":")[2]
    if name and hook.program_type.startswith("raw_tracepoint"):
        return fmt.TYPEDEF, f"btf_trace_{name}"
    if name and (hook.family in ("kprobe", "kretprobe") or hook.program_type in ("tracing", "lsm")):
        kind, prefix, _ = _FORMS.get(hook.attach_type or "", _FUNCTION)
        return kind, prefix + name
    return None


@one_question
def find_target(
    hook: Hook, program: str, kernel: Kernel, capabilities: Capabilities
) -> Type | Finding:
    if hook.program_type == "ext":
        return doubt(program, "a freplace program loads against another that is given at run time")
    if kernel.external_btf:
        message = f"`{hook.family}` programs need the kernel's own BTF, and this kernel has none"
        fix = "use a kprobe or a raw tracepoint on such kernels"
        return Finding("needs-kernel-btf", ERROR, message, hook.family, fix=fix)
    if not hook.target:
        message = f"`{hook.family}` names no target, so the application must set one"
        return Finding(
            "no-attach-target", ERROR, message, program, fix=f"add --attach {program}=TARGET"
        )
    kind, prefix, noun = _FORMS.get(hook.attach_type or "", _FUNCTION)
    module, _, name = hook.target.rpartition(":")
    if found := _look_up(kernel, module, kind, prefix + name):
        return found
    if not capabilities.is_whole:
        message = f"{noun} `{name}` is not in this BTF, which is not a whole kernel's"
        return doubt(hook.target, message, "give the kernel's full BTF")
    return _absent_target(hook, kernel, kind, prefix + name, noun)


def _absent_target(hook: Hook, kernel: Kernel, kind: int, type_name: str, noun: str) -> Finding:
    module, _, name = hook.target.rpartition(":")
    is_in_unseen_module = whereabouts.may_be_in_unseen_module(kernel, kind, type_name)
    if whereabouts.has_unseen_btf(kernel):
        is_module_named = bool(module) and not _holders(kernel, module)
        if is_module_named or (is_in_unseen_module and not module):
            return in_unseen_module(hook.target, f"{noun} `{name}`")
    is_bare = is_in_unseen_module and not whereabouts.can_have_module_btf(kernel)
    if is_bare or whereabouts.is_in_module_symbols(kernel, kind, type_name):
        message = f"{noun} `{name}` belongs to a module, which has no BTF to load against"
        fix = "use a kprobe or a raw tracepoint on such kernels"
        return Finding("missing-target", ERROR, message, hook.target, fix=fix)
    notes = (whereabouts.NO_KNOWN_MODULE,) if whereabouts.has_unseen_btf(kernel) else ()
    message = f"the kernel has no {noun} `{hook.target}` to load against"
    return Finding(
        "missing-target", ERROR, message, hook.target, notes=notes, fix=CHOOSE_AT_RUN_TIME
    )


def _look_up(kernel: Kernel, module: str, kind: int, name: str) -> Type | None:
    """libbpf takes the module as a prefix, and a module's lookup also sees vmlinux."""
    if not module:
        return kernel.find(kind, name)
    found = (holder.find(kind, name) for holder in _holders(kernel, module))
    return next(filter(None, found), None)


def _holders(kernel: Kernel, prefix: str) -> list[Btf]:
    holders = [kernel.btf] if "vmlinux".startswith(prefix) else []
    if kernel.shows_module_btf and (modules := kernel.modules):
        holders += [modules.btf(name) for name in modules.with_btf if name.startswith(prefix)]
    return holders


@one_question
def prototype_of(target: Type) -> Type | None:
    """Return the prototype of a FUNC, of a tracepoint's typedef or of a pointer to a callback."""
    found = (target.referent if target.kind == fmt.FUNC else target).bare
    found = found.referent.bare if found.kind == fmt.PTR else found
    return found if found.kind == fmt.FUNC_PROTO else None
