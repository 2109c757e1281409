"""What a kernel refuses only if the verifier reaches it."""

from collections.abc import Iterable

from corereloc.analysis.rules import support
from corereloc.analysis.rules.arguments import Signature
from corereloc.analysis.rules.helpers import helper_obstacle
from corereloc.analysis.rules.types import pointee_of
from corereloc.analysis.walk import facts
from corereloc.analysis.walk.facts import Hazard
from corereloc.btf import format as fmt
from corereloc.btf import render
from corereloc.kernel import features
from corereloc.loader import poison
from corereloc.loader.externs import Extern, doubt
from corereloc.loader.plan import LoadPlan, ProgramPlan
from corereloc.model.verdict import ERROR, Finding

# The verifier leaves these programs' context accesses as they are. The others' it rewrites.
_PLAIN_CONTEXTS = (
    "kprobe",
    "tracepoint",
    "raw_tracepoint",
    "raw_tracepoint_writable",
    "tracing",
    "lsm",
    "struct_ops",
    "cgroup_device",
    "netfilter",
    "syscall",
)
_NEEDS_GLOBAL_DATA = support.Need(features.GLOBAL_DATA, "a global variable", "use an array map")


def threatens(
    plan: LoadPlan,
    program: ProgramPlan,
    signature: Signature | None,
    hazard: Hazard,
    sites: Iterable[int],
) -> bool:
    """Tell, cheaply, whether reaching a hazard would matter on this kernel."""
    return (
        hazard.kind == facts.POISON
        or consequence(plan, program, signature, hazard, next(iter(sites))) is not None
    )


def consequence(
    plan: LoadPlan, program: ProgramPlan, signature: Signature | None, hazard: Hazard, site: int
) -> Finding | None:
    """Return what follows from reaching a hazard: an error, a doubt or nothing."""
    kind, detail = hazard
    if kind == facts.POISON:
        group = program.resolution.group_at(site)
        return poison.live_poison(plan.obj, group, site) if group else None
    if kind == facts.HELPER and isinstance(detail, int) and program.hook:
        return helper_obstacle(plan, program.hook, detail)
    if isinstance(detail, Extern):
        return _extern(plan, detail, site) if kind == facts.KFUNC else _null_symbol(detail)
    if kind in (facts.GLOBAL_DATA, facts.NEW_ARITHMETIC):
        return support.lacking(
            plan, support.NEEDS_V4 if kind == facts.NEW_ARITHMETIC else _NEEDS_GLOBAL_DATA, site
        )
    if kind == facts.SHIFTED_CONTEXT and program.hook:
        return _shifted_context(plan, program, is_variable=bool(detail))
    if kind == facts.OUT_OF_BOUNDS and isinstance(detail, int):
        name = plan.maps[detail].name
        message = (
            f"an access to a value of `{name}` has no bound that keeps it "
            "inside, as far as we can follow"
        )
        fix = (
            "check the very variable that is used, with barrier_var() after "
            "any mask; `corereloc verify` decides"
        )
        return doubt(name, message, fix)
    if signature and signature.is_enforced and isinstance(detail, int):
        return _argument(signature, detail // 8, is_followed=kind == facts.ARGUMENT_DEREFERENCED)
    return None


def _extern(plan: LoadPlan, extern: Extern, site: int) -> Finding | None:
    binding = plan.bindings[extern.name]
    if binding.finding:
        return None
    if binding.is_present is None:
        return doubt(
            extern.name, f"`{extern.name}` is called, and this BTF is not a whole kernel's"
        )
    if binding.target is None:
        return poison.live_kfunc(plan.obj, extern, site)
    if plan.features.is_kfunc(binding.target) is False:
        message = f"`{extern.name}` is called, and the kernel's BTF does not mark it as a kfunc"
        return doubt(extern.name, message, "ask with `corereloc verify`")
    return None


def _null_symbol(extern: Extern) -> Finding:
    message = f"`{extern.name}` is used, but the kernel lacks it, so its address is 0"
    return Finding(
        "missing-extern",
        ERROR,
        message,
        extern.name,
        fix=f"guard it with bpf_ksym_exists(&{extern.name})",
    )


def _shifted_context(plan: LoadPlan, program: ProgramPlan, *, is_variable: bool) -> Finding | None:
    kind = program.hook.program_type if program.hook else ""
    is_plain = kind in _PLAIN_CONTEXTS
    if is_plain and plan.features.has(features.SHIFTED_CONTEXT) is not False:
        if is_variable and kind != "syscall":
            return doubt(
                program.name, "the context is read through a pointer whose offset may vary"
            )
        return None
    fix = (
        "read each field into a variable before the branch, with barrier_var() on "
        "it, so that the offset stays in the load"
    )
    if not is_plain:
        fix += "; or, as this context's layout is stable, declare it with preserve_static_offset"
    message = "the context is read through a pointer that was moved, which the verifier refuses"
    notes = (
        "the compiler does this when it merges the reads of two fields, or for a variable index",
    )
    return Finding("modified-context", ERROR, message, program.name, notes=notes, fix=fix)


def _argument(signature: Signature, slot: int, *, is_followed: bool) -> Finding | None:
    if not 0 <= slot < len(signature.slots):
        what = f"is read, but it has only {len(signature.slots)}"
    else:
        type = signature.slots[slot].type
        pointee = pointee_of(type)
        if not is_followed or pointee is not None or type.bare.kind not in (fmt.INT, *fmt.ENUMS):
            return None
        what = f"is followed as a pointer, but is `{render.declaration(type)}`"
    message = f"argument {slot + 1} of `{signature.name}` {what}"
    fix = "choose between the prototypes by a CO-RE check or by LINUX_KERNEL_VERSION"
    return Finding(
        "moved-argument",
        ERROR,
        message,
        f"{signature.name} argument {slot + 1}",
        found=signature.text,
        fix=fix,
    )
