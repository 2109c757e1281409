"""A hook's arguments as the kernel passes them."""

from typing import NamedTuple

from corereloc.btf import render
from corereloc.btf.types import Member, Parameter, Type
from corereloc.kernel.target import Kernel
from corereloc.loader.attach import prototype_of, subject_of
from corereloc.loader.sections import Hook
from corereloc.recording import one_question

_SEES_RESULT = ("trace_fexit", "trace_fsession", "modify_return", "lsm_mac", "lsm_cgroup")


class Signature(NamedTuple):
    name: str
    prototype: Type
    # One for each 8-byte word of the context, or each register. A large struct takes two.
    slots: list[Parameter]
    # Whether the verifier knows it too.
    is_enforced: bool
    # The slot after the arguments, for a hook that sees the result.
    result_slot: int | None

    @property
    def slot_count(self) -> int:
        return len(self.slots)

    @property
    def text(self) -> str:
        slots = self.slots[: self.result_slot]
        listed = [p for at, p in enumerate(slots) if at == 0 or p is not slots[at - 1]]
        text = ", ".join(render.declaration(type, name) for name, type in listed)
        return render.declaration(self.prototype.referent, f"{self.name}({text})")


@one_question
def signature_of(
    kernel: Kernel, hook: Hook, member: Member | None, attach_target: Type | None
) -> Signature | None:
    target = member.type if member else attach_target
    if hook.attach_type == "trace_iter":
        return None
    name = member.name if member else hook.target.rpartition(":")[2]
    is_enforced = target is not None
    # By the time of a return, the registers no longer hold the arguments.
    if target is None and hook.family != "kretprobe" and (subject := subject_of(hook)):
        target = kernel.find(*subject)
    prototype = prototype_of(target) if target else None
    if target is None or prototype is None:
        return None
    # A tracepoint's first parameter is the kernel's own.
    parameters = prototype.parameters[1 if target.name.startswith("btf_trace_") else 0 :]
    slots = [p for p in parameters for _ in range(2 if (p.type.size or 0) > 8 else 1)]
    sees_result = is_enforced and hook.attach_type in _SEES_RESULT and prototype.referent.id
    result = [Parameter("", prototype.referent)] if sees_result else []
    return Signature(name, prototype, slots + result, is_enforced, len(slots) if result else None)
