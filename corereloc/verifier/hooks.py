"""What a program's hook gives it in the context, and lets it return."""

from collections.abc import Callable
from typing import NamedTuple

from corereloc.btf import format as fmt
from corereloc.btf.types import Parameter
from corereloc.capabilities import contexts, hook_lists, pointer_lists, results
from corereloc.capabilities.row import Capability
from corereloc.capabilities.rows import pointers as rows
from corereloc.capabilities.rows.results import LSM_RESULTS
from corereloc.loader.loaded import LoadedProgram
from corereloc.loader.signature import Signature
from corereloc.recording import one_question
from corereloc.verifier import values
from corereloc.verifier.kernel_types import Refused, pointer_to
from corereloc.verifier.numbers import bounds
from corereloc.verifier.shapes import NEWEST
from corereloc.verifier.values import NULLABLE, TRUSTED, UNTRACKED, VAGUE, Pointer, Scalar, Value

Has = Callable[[Capability], bool]

# By the names that the verifier's log gives them.
_CONTEXT_POINTERS: dict[str, Value] = {
    "pkt": Pointer(values.PACKET, 0),
    "pkt_meta": Pointer(values.METADATA, 0),
    "pkt_end": Pointer(values.PACKET_END),
    "flow_keys": Pointer(values.FLOW_KEYS),
    "sock": Pointer(values.SOCKET, "socket"),
    "sock_or_null": Pointer(values.SOCKET, "socket", flags=NULLABLE),
    "sock_common_or_null": Pointer(values.SOCKET, "sock_common", flags=NULLABLE),
}
_RAW_TRACEPOINTS = ("raw_tracepoint", "raw_tracepoint_writable")
_RAW_ARGUMENT_BYTES = 12 * 8
# The kernel keeps a pointer in place of a record's header.
_HIDDEN_RECORD_BYTES = 8
SAMPLE_BYTES_AFTER_REGISTERS = 16


class Results(NamedTuple):
    low: int
    high: int
    # How much of R0 counts.
    width: int = 64


def has_opaque_context(program: LoadedProgram) -> bool:
    """Whether an access gives the same, whichever of the kernel's fields it is relocated to."""
    return program.hook is not None and program.hook.program_type in ("tracepoint", "kprobe")


def context_access(
    has: Has, program: LoadedProgram, offset: int | None, size: int, is_write: bool
) -> Value | Refused:
    """Return None for a number. Other rules report what lies past a stable context's end.

    `offset` is None for a relocated field of an opaque context.
    """
    hook = program.hook
    if hook is None or hook.program_type == "ext":
        return VAGUE
    if offset is not None and (refused := _misplaced(program, hook.program_type, offset, size)):
        return refused
    offset = offset or 0
    if name := contexts.STRUCTS.get(hook.program_type):
        return _field(program, name, offset, size, is_write)
    if is_write:
        is_allowed = hook.program_type == "syscall" or (
            hook.program_type == "kprobe" and has(rows.REGISTERS_WRITTEN)
        )
        return None if is_allowed else Refused()
    if hook.program_type == "raw_tracepoint_writable" and offset == 0:
        return Pointer(values.BUFFER)
    if hook.program_type not in ("tracing", "lsm", "struct_ops"):
        return None
    signature = program.signature
    if signature is None or not signature.is_enforced:
        # An iterator's arguments may be null, apart from the first.
        return UNTRACKED if offset else VAGUE
    if offset % 8:
        return Refused()
    return _argument(has, program, signature, offset // 8, size)


def _field(
    program: LoadedProgram, name: str, offset: int, size: int, is_write: bool
) -> Value | Refused:
    assert program.hook
    struct, level = program.kernel.btf.find(fmt.STRUCT, name), program.capabilities.level
    if struct and offset >= struct.size_or_id:
        return UNTRACKED
    direction = "write" if is_write else "read"
    answer = contexts.access(program.kind, direction, offset, size, level or NEWEST)
    subject = _member_name(program, name, offset)
    if answer.is_allowed is False:
        return Refused(subject)
    if answer.is_allowed is None and level and answer.allowed_by:
        return Refused(subject, is_doubtful=True)
    if answer.details:
        return _CONTEXT_POINTERS.get(answer.details[-1], VAGUE)
    return None if answer.is_allowed else VAGUE


def _misplaced(program: LoadedProgram, type: str, offset: int, size: int) -> Refused | None:
    """Judge an access to registers, a tracepoint's record or its raw arguments."""
    if type not in ("kprobe", "perf_event", "tracepoint", *_RAW_TRACEPOINTS):
        return None
    if offset % size:
        return Refused("its context off a boundary of the load's size")
    if type == "tracepoint":
        return Refused("the record's header") if offset < _HIDDEN_RECORD_BYTES else None
    if type in _RAW_TRACEPOINTS:
        return Refused("more than 12 arguments") if offset >= _RAW_ARGUMENT_BYTES else None
    name = "pt_regs" if type == "kprobe" else "bpf_perf_event_data"
    is_real = program.capabilities.files.is_complete
    struct = program.kernel.btf.find(fmt.STRUCT, name) if is_real else None
    if struct is None:
        return None
    if type == "kprobe":
        return Refused("memory past the registers") if offset >= struct.size_or_id else None
    is_register = offset < struct.size_or_id - SAMPLE_BYTES_AFTER_REGISTERS
    is_part = size < program.kernel.btf.pointer_size
    return Refused("a part of a register") if is_register and is_part else None


def _member_name(program: LoadedProgram, name: str, offset: int) -> str:
    struct = program.obj.btf.find(fmt.STRUCT, name)
    names = [m.name for m, at in struct.fields() if at // 8 <= offset] if struct else []
    return f"`{name}.{names[-1]}`" if names else f"byte {offset} of `{name}`"


@one_question
def _struct_pointer(signature: Signature, slot: int) -> Parameter | None:
    parameter = signature.slots[slot]
    type = parameter.type.bare
    return parameter if type.kind == fmt.PTR and type.referent.bare.kind in fmt.COMPOSITES else None


def _argument(
    has: Has, program: LoadedProgram, signature: Signature, slot: int, size: int
) -> Value:
    assert program.hook
    if not 0 <= slot < signature.slot_count:
        return UNTRACKED
    hook = program.hook
    if slot == signature.result_slot and hook.attach_type == "lsm_mac":
        allowed = result_range(has, program)
        return (
            Scalar(bounds.between(allowed.low, allowed.high), why=values.LSM_RESULT)
            if allowed and size == 8
            else None
        )
    if (pointer := _struct_pointer(signature, slot)) is None:
        return None
    if hook.program_type == "struct_ops":
        # Its stub says which arguments are nullable or referenced, and its subsystem more.
        return VAGUE
    flags = NULLABLE if pointer.name.endswith("__nullable") else 0
    if hook.attach_type == "trace_raw_tp":
        listed = pointer_lists.TRACEPOINT_ARGUMENTS.get((signature.name, slot))
        if listed and has(listed.row):
            if listed.may_be_error:
                return None
            flags |= NULLABLE
        elif pointer.type.btf.module and has(rows.NULLABLE_TRACEPOINT_ARGUMENTS):
            flags |= NULLABLE | values.PERHAPS_NULLABLE
    if _is_trusted(program, signature) and has(rows.TRUSTED_POINTERS):
        flags |= TRUSTED
    return pointer_to(program.kernel, pointer.type.bare, flags)


def _is_listed(name: str, program: LoadedProgram) -> bool | None:
    target = program.attach_target
    return hook_lists.is_listed(name, target.name, program.capabilities.level) if target else None


def _is_trusted(program: LoadedProgram, signature: Signature) -> bool:
    assert program.hook
    if program.hook.program_type == "lsm":
        return not _is_listed(hook_lists.UNTRUSTED_LSM, program)
    return program.hook.attach_type == "trace_raw_tp"


def result_range(has: Has, program: LoadedProgram) -> Results | None:
    """Return None if it may return anything, or nothing."""
    hook = program.hook
    if hook is None:
        return None
    if hook.program_type != "lsm":
        found = results.allowed(has, hook.program_type, hook.attach_type)
        return Results(*found) if found else None
    if (signature := program.signature) is None:
        return None
    is_void = not signature.prototype.referent.id
    if hook.attach_type == "lsm_cgroup":
        return Results(1 if is_void else 0, 1)
    if is_void or not has(LSM_RESULTS):
        return None
    if _is_listed(hook_lists.BOOLEAN_LSM, program):
        return Results(0, 1, 32)
    return Results(-results.MOST_ERRNO, 0, 32)
