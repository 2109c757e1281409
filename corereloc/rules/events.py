"""Why a kernel would refuse to attach a program to a tracepoint."""

from typing import TYPE_CHECKING

from corereloc.btf import format as fmt
from corereloc.btf.types import Type
from corereloc.capabilities.evidence import Evidence
from corereloc.kernel import whereabouts
from corereloc.kernel.target import Kernel
from corereloc.kernel.whereabouts import TRACEPOINT_TYPE
from corereloc.loader.attach import prototype_of
from corereloc.loader.kconfig import syscall_prefix
from corereloc.loader.loaded import LoadedProgram
from corereloc.obj import insn
from corereloc.recording import one_question
from corereloc.relo.resolver import Resolution
from corereloc.verifier import facts

if TYPE_CHECKING:
    from corereloc.verifier.walks import Walk


def context_loads(program: LoadedProgram, walk: "Walk") -> tuple[int, ...]:
    """Return the sites at which a program loads from its context. A helper's copy is not one."""
    seen = walk.seen
    if context_loads not in seen.derived:
        sites = {site for _, site in seen.of_type(facts.ContextRead)}
        sites.update(
            *(at for each, at in seen.hazards.items() if each.kind == facts.CONTEXT_ACCESS)
        )
        code = program.obj.code
        seen.derived[context_loads] = tuple(at for at in sites if insn.is_memory_access(code[at]))
    found: tuple[int, ...] = seen.derived[context_loads]
    return found


def _bytes_read(resolution: Resolution, sites: tuple[int, ...]) -> int:
    loads = filter(insn.is_memory_access, map(resolution.word_at, sites))
    return max((insn.offset(word) + insn.access_bytes(word) for word in loads), default=0)


def _typedef(kernel: Kernel, event: str) -> Type | None:
    name = TRACEPOINT_TYPE + event
    if (found := kernel.btf.find(fmt.TYPEDEF, name)) or kernel.modules is None:
        return found
    return next(iter(kernel.modules.flavors(fmt.TYPEDEF, name)), None)


def _absence(kernel: Kernel, event: str) -> str | None:
    name = TRACEPOINT_TYPE + event
    # An old kernel's BTF has no such typedefs at all.
    if not kernel.btf.find(fmt.TYPEDEF, f"{TRACEPOINT_TYPE}sched_switch"):
        return None
    if kernel.btf.find(fmt.TYPEDEF, name) or whereabouts.module_with(kernel, fmt.TYPEDEF, name):
        return None
    return f"the kernel has no tracepoint `{event}`"


@one_question
def on_raw_tracepoint(
    kernel: Kernel, event: str, resolution: Resolution, loads: tuple[int, ...]
) -> str | None:
    if cause := _absence(kernel, event):
        return cause
    bytes_read = _bytes_read(resolution, loads)
    typedef = _typedef(kernel, event) if bytes_read else None
    prototype = prototype_of(typedef) if typedef else None
    # The typedef's first parameter is the kernel's own.
    if prototype and bytes_read > 8 * (prototype.vlen - 1):
        return (
            f"it reads argument {-(-bytes_read // 8)} of `{event}`, which has {prototype.vlen - 1}"
        )
    return None


@one_question
def on_tracepoint(
    kernel: Kernel, files: Evidence, name: str, resolution: Resolution, loads: tuple[int, ...]
) -> str | None:
    bytes_read = _bytes_read(resolution, loads)
    known, (category, _, event) = kernel.tracepoints, name.partition("/")
    if category == "syscalls" and files.is_set("CONFIG_FTRACE_SYSCALLS") is False:
        return "the kernel is built without syscall tracepoints"
    if known and name in known:
        return _overrun(name, bytes_read, known.record_bytes(name))
    if known and (other := known.category_of(event)):
        return f"the kernel has `{other}/{event}`, and no `{name}`"
    if category == "syscalls":
        return _on_syscall(kernel, files.architecture, name, bytes_read)
    if known and kernel.btf.find(fmt.TYPEDEF, TRACEPOINT_TYPE + event):
        return f"`{event}` has no trace event, so only a raw tracepoint can hook it"
    record = kernel.find(fmt.STRUCT, f"trace_event_raw_{event}") if bytes_read else None
    # With its padding the struct may be longer than the record, but never shorter.
    return _absence(kernel, event) or _overrun(name, bytes_read, record.size if record else None)


def _on_syscall(kernel: Kernel, architecture: str | None, name: str, bytes_read: int) -> str | None:
    event = name.partition("/")[2]
    call = event.removeprefix("sys_enter_").removeprefix("sys_exit_")
    prefix = syscall_prefix(kernel, architecture)
    if call == event:
        return f"the kernel has no tracepoint `{name}`"
    if kernel.tracepoints or (
        prefix and kernel.symbols and not kernel.symbols.has_function(prefix + call)
    ):
        return f"the kernel has no syscall `{call}`"
    is_exit = event.startswith("sys_exit_")
    record = kernel.btf.find(fmt.STRUCT, "syscall_trace_exit") if is_exit else None
    return _overrun(name, bytes_read, record.size if record else None)


def _overrun(name: str, bytes_read: int, record_bytes: int | None) -> str | None:
    if record_bytes is None or bytes_read <= record_bytes:
        return None
    return f"it reads {bytes_read} bytes into the record of `{name}`, which has {record_bytes}"
