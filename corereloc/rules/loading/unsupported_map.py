"""The maps that a kernel refuses to create, or to let a program use."""

from collections.abc import Iterator
from functools import lru_cache

from corereloc.btf import format as fmt
from corereloc.btf.types import Type
from corereloc.capabilities import map_flags
from corereloc.capabilities.kernel import Capabilities
from corereloc.capabilities.rows import maps
from corereloc.capabilities.rows.hooks import STRUCT_OPS_LINKS
from corereloc.capabilities.rows.programs import SLEEPABLE
from corereloc.loader import abi
from corereloc.loader.externs import doubt
from corereloc.loader.loaded import LoadedObject, LoadedProgram
from corereloc.loader.maps import Map
from corereloc.model.loaders import AYA, CILIUM, LIBBPF, TITLES
from corereloc.model.verdict import Finding, Remedy
from corereloc.rules import support
from corereloc.rules.rule import Rule
from corereloc.rules.support import TURN_OFF, Need

RULE = Rule(
    "unsupported-map",
    title="the kernel lacks a type of map, or refuses its flags or sizes",
    meaning="libbpf and aya create every map, used or not, so one that the kernel refuses fails "
    "every program. With cilium/ebpf it fails the object, but only those programs that refer to "
    "it. A kernel also bars some programs from some maps: sleepable programs from most "
    "types, and tracing programs from maps with a lock or a timer.",
    fix="Have the application turn the map off, as with bpf_map__set_autocreate(), or change it. "
    "Tell corereloc the same with --skip-map or --map.",
)

_SKIP_MAP = {
    LIBBPF: "turn the map off with bpf_map__set_autocreate() on such kernels",
    CILIUM: "on such kernels, change the type in its MapSpec, or load no program that uses it",
    AYA: "ship another object, without this map, for such kernels",
}
_TYPED_STORAGE = ("sk_storage", "inode_storage", "task_storage")
_ALLOCATING_TYPES = ("hash", "percpu_hash", "hash_of_maps")


@RULE.on_object
def _created(loaded: LoadedObject) -> Iterator[Finding]:
    for finding in _refusals(loaded):
        yield finding._replace(remedy=(finding.remedy or Remedy())._replace(is_of_map=True))


def _refusals(loaded: LoadedObject) -> Iterator[Finding]:
    capabilities = loaded.capabilities
    for used in (found for outer in loaded.created_maps for found in (outer, outer.inner) if found):
        if lacking := list(_lacking_type(capabilities, used, _SKIP_MAP[loaded.loader.name])):
            yield from (_for_loader(loaded, finding) for finding in lacking)
            continue
        if used.is_incomplete:
            message = f"map `{used.name}` leaves its key, value or inner map to the application"
            yield doubt(used.name, message, "say what the application sets")
        # The loader gives a map of global data only the flags that the kernel has.
        if used.data is None and (used.flags or map_flags.required_flags(used.type)):
            yield from _flags(capabilities, used)
        yield from _sizes(capabilities, used)
        if used.type in _TYPED_STORAGE and loaded.is_btf_refused:
            need = support.need_of_btf(used.name, f"map `{used.name}`")
            yield from support.demand(RULE, capabilities, need)
    for bound in loaded.operations:
        name = bound.operations.name
        if bound.operations.autocreate and bound.operations.flags:
            cause = f"`{name}` is in `.struct_ops.link`"
            need = Need(STRUCT_OPS_LINKS, name, cause, "use `.struct_ops`")
            yield from support.demand(RULE, capabilities, need)


def _for_loader(loaded: LoadedObject, finding: Finding) -> Finding:
    title = TITLES[loaded.loader.name]
    if loaded.loads_on_demand:
        note = f"{title} creates a map for any program that refers to it, even in dead code"
    else:
        note = f"{title} creates every map, used or not"
    return finding._replace(notes=(note,))


def _lacking_type(capabilities: Capabilities, used: Map, fix: str) -> Iterator[Finding]:
    row, cause = maps.MAP_TYPES.get(used.type), f"map `{used.name}` is of type `{used.type}`"
    if row:
        yield from support.demand(RULE, capabilities, Need(row, used.name, cause, fix))
    elif used.type_number in capabilities.enumerators("bpf_map_type"):
        yield from support.untold(capabilities, used.name, f"{cause}, which was never measured")
    elif capabilities.is_whole:
        yield RULE.error(f"{cause}, which the kernel lacks", used.name, fix=fix)


def _bits(flags: int) -> list[int]:
    return [bit for bit in range(flags.bit_length()) if flags & (1 << bit)]


def _refused_flags(capabilities: Capabilities, used: Map) -> int:
    bits = _bits(used.flags)
    return sum(1 << b for b in bits if map_flags.accepts(used.type, b, capabilities.files) is False)


def _flags(capabilities: Capabilities, used: Map) -> Iterator[Finding]:
    for bit in _bits(map_flags.required_flags(used.type) & ~used.flags):
        flag = map_flags.flag_name(bit)
        message = f"map `{used.name}` lacks `{flag}`, which a `{used.type}` must have"
        yield RULE.error(message, used.name, fix=f"add `__uint(map_flags, {flag});`")
    for bit in _bits(used.flags):
        accepts = map_flags.accepts(used.type, bit, capabilities.files)
        cause = f"map `{used.name}` has `{map_flags.flag_name(bit)}`"
        if accepts is False:
            message = f"{cause}, which this kernel refuses for a `{used.type}`"
            fix = "have the application clear it on such kernels"
            remedy = Remedy(map_flags=used.flags & ~_refused_flags(capabilities, used))
            yield RULE.error(message, used.name, fix=fix, remedy=remedy)
        elif accepts is None:
            message = f"{cause}, and no file tells if this kernel takes that for a `{used.type}`"
            yield from support.untold(capabilities, used.name, message)


def _sizes(capabilities: Capabilities, used: Map) -> Iterator[Finding]:
    name = used.name
    if used.type.endswith("hash") and used.key_size > maps.MOST_KEY_BYTES_AT_FIRST:
        cause = f"map `{name}` has a key of over {maps.MOST_KEY_BYTES_AT_FIRST} bytes"
        yield from support.demand(
            RULE, capabilities, Need(maps.LONG_KEYS, name, cause, "shorten it")
        )
    if used.value_size <= maps.MOST_PER_CPU_BYTES:
        return
    page_bytes = capabilities.page_bytes or abi.PAGE_BYTES
    most_per_cpu = maps.most_per_cpu_bytes(page_bytes)
    if "percpu" in used.type and used.value_size > most_per_cpu:
        message = f"map `{name}` has a per-CPU value of over {most_per_cpu >> 10} KiB"
        yield RULE.error(message, name, fix="use a plain array, with an entry for each CPU")
    elif used.type == "array" and used.value_size > maps.MOST_VALUE_BYTES_AT_FIRST:
        cause = f"map `{name}` has a value of over {maps.MOST_VALUE_BYTES_AT_FIRST >> 20} MiB"
        need = Need(maps.LARGE_VALUES, name, cause, "split it into an array's entries")
        if page_bytes == abi.PAGE_BYTES:
            yield from support.demand(RULE, capabilities, need)
        elif not capabilities.has(maps.LARGE_VALUES):
            message = f"{cause}, and the most for pages of {page_bytes >> 10} KiB is not known"
            yield from support.untold(capabilities, name, message)


@lru_cache(maxsize=4096)
def _has_lock_or_timer(value_type: Type | None) -> bool:
    return any(_holds(value_type, special) for special in ("bpf_spin_lock", "bpf_timer", "bpf_wq"))


def _holds(value_type: Type | None, special: str) -> bool:
    value = value_type.bare if value_type else None
    if value and value.kind == fmt.DATASEC:
        return any(part.variable.referent.bare.name == special for part in value.placements)
    is_struct = value is not None and value.kind == fmt.STRUCT
    return bool(value and is_struct and any(m.type.bare.name == special for m in value.members))


def _timer_in(used: Map, capabilities: Capabilities) -> str | None:
    """To a kernel that does not know such a field, it is plain memory."""
    if _holds(used.value_type, "bpf_timer") and capabilities.has(maps.TIMERS):
        return "bpf_timer"
    if _holds(used.value_type, "bpf_wq") and capabilities.has(maps.WORKQUEUES):
        return "bpf_wq"
    return None


def _allocates(used: Map) -> bool:
    is_lazy = used.type in _ALLOCATING_TYPES and bool(used.flags & maps.NO_PREALLOC)
    return is_lazy or (used.inner is not None and _allocates(used.inner))


@RULE.on_program
def _used(program: LoadedProgram) -> Iterator[Finding]:
    hook, capabilities = program.hook, program.capabilities
    if hook is None:
        return
    used_maps = support.maps_used_by(program)
    if len(used_maps) > maps.MOST_USED_MAPS:
        message = f"`{program.name}` uses {len(used_maps)} maps, and may use {maps.MOST_USED_MAPS}"
        yield RULE.error(message, program.name, location=support.start_of(program))
    sleeps = hook.is_sleepable and bool(capabilities.has(SLEEPABLE))
    traces = hook.program_type in maps.TRACING_TYPES
    is_realtime = traces and capabilities.is_realtime
    may_not_allocate = sleeps or is_realtime or hook.program_type == "perf_event"
    for used in used_maps:
        if not (may_not_allocate or _has_lock_or_timer(used.value_type)):
            continue
        name, cause = used.name, f"a `{hook.family}` program uses `{used.name}`"
        if sleeps:
            yield from _used_while_sleeping(capabilities, used)
        if may_not_allocate and _allocates(used):
            lazy, fix = f"{cause} with `BPF_F_NO_PREALLOC`", "clear that flag on such kernels"
            need = Need(maps.RUNTIME_ALLOCATION, name, lazy, fix)
            yield from support.demand(RULE, capabilities, need)
        if program.owner.is_btf_refused:
            continue
        # The bar came with 5.11, as task storage did.
        may_bar_locks = hook.is_sleepable and capabilities.has(maps.MAP_TYPES["task_storage"])
        if may_bar_locks and _holds(used.value_type, "bpf_spin_lock"):
            locked = f"{cause} with its `bpf_spin_lock`"
            need = Need(maps.SLEEPABLE_SPIN_LOCKS, name, locked, "use atomics, or do not sleep")
            yield from support.demand(RULE, capabilities, need)
        if not (traces or hook.program_type == "socket_filter"):
            continue
        if _holds(used.value_type, "bpf_spin_lock"):
            if capabilities.has(maps.SPIN_LOCKS_BARRED_FROM_TRACING):
                message = f"{cause}, whose value has a `bpf_spin_lock`, and such programs may not"
                yield RULE.error(message, name, fix="use atomics, or fentry or tp_btf")
        elif traces and (timer := _timer_in(used, capabilities)):
            timed, fix = f"{cause} with its `{timer}`", "use fentry or tp_btf"
            yield from support.demand(
                RULE, capabilities, Need(maps.TRACING_TIMERS, name, timed, fix)
            )


def _used_while_sleeping(capabilities: Capabilities, used: Map) -> Iterator[Finding]:
    cause = f"a sleepable program uses the `{used.type}` map `{used.name}`"
    if row := maps.SLEEPABLE_MAPS.get(used.type):
        if capabilities.has(maps.MAP_TYPES[used.type]):
            yield from support.demand(RULE, capabilities, Need(row, used.name, cause, TURN_OFF))
    elif capabilities.is_newer_than_table:
        yield from support.untold(capabilities, used.name, f"{cause}, which older kernels refuse")
    elif capabilities.level:
        yield RULE.error(
            f"{cause}, which no kernel allows", used.name, fix="use a hash or an array"
        )
