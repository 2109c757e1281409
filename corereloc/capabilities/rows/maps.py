"""The types of map, their sizes, and the programs that may use them."""

from corereloc.capabilities.row import Capability, Probe, ProbeMap
from corereloc.capabilities.rows.instructions import BPF_SYSCALL, JIT_CONFIG, JIT_TYPES
from corereloc.capabilities.rows.programs import PROGRAM_TYPES, SLEEPABLE

NO_PREALLOC, MAPPABLE = 1 << 0, 1 << 10
# No architecture has larger pages, so this many bytes suit a ring buffer on all.
_LARGEST_PAGE = 1 << 16
_USE_MAP = "r1 = map m; r0 = 0; exit"

_HOLDS_DESCRIPTORS = ProbeMap("", value_size=4)
_LOCAL_STORAGE = ProbeMap("", max_entries=0, flags=NO_PREALLOC, is_typed=True)
_RING = ProbeMap("", 0, 0, _LARGEST_PAGE)
_KEYLESS = ProbeMap("", key_size=0)
_OF_MAPS = _HOLDS_DESCRIPTORS._replace(inner=ProbeMap("array"))
_PER_CGROUP = ProbeMap("", key_size=16, max_entries=0)
# A frame with a build id takes 32 bytes.
_STACKS = ProbeMap("", value_size=32)
_PLAIN = ProbeMap("")


def _type(
    name: str,
    since: str,
    shape: ProbeMap,
    *witnesses: str,
    config: str = "",
    built: tuple[str, ...] = (),
) -> Capability:
    """A type's witnesses are the code that implements it, so they also show that it is built."""
    return Capability(
        f"map-{name}",
        f"has maps of type `{name}`",
        since,
        Probe(maps=(shape._replace(type=name),)),
        witnesses=witnesses,
        declared_by=(f"bpf_map_type.BPF_MAP_TYPE_{name.upper()}",),
        config=(config,) if config else (),
        built=built or witnesses,
        needs=(BPF_SYSCALL,),
    )


MAP_TYPES = {
    row.name.removeprefix("map-"): row
    for row in (
        _type("hash", "3.19", _PLAIN),
        _type("array", "3.19", _PLAIN),
        _type("prog_array", "4.2", _HOLDS_DESCRIPTORS),
        _type("perf_event_array", "4.3", _HOLDS_DESCRIPTORS),
        _type("percpu_hash", "4.6", _PLAIN),
        _type("percpu_array", "4.6", _PLAIN),
        _type("stack_trace", "4.6", _STACKS, "struct bpf_stack_map", config="CONFIG_PERF_EVENTS"),
        _type(
            "cgroup_array",
            "4.8",
            _HOLDS_DESCRIPTORS,
            config="CONFIG_CGROUPS",
            built=("struct cgroup_root",),
        ),
        _type("lru_hash", "4.10", _PLAIN, "struct bpf_lru"),
        _type("lru_percpu_hash", "4.10", _PLAIN, "struct bpf_lru"),
        _type("lpm_trie", "4.11", ProbeMap("", 8, flags=NO_PREALLOC), "struct lpm_trie"),
        _type("array_of_maps", "4.12", _OF_MAPS, "array_of_map_alloc()"),
        _type("hash_of_maps", "4.12", _OF_MAPS, "htab_of_map_alloc()"),
        _type("devmap", "4.14", _HOLDS_DESCRIPTORS, "struct bpf_dtab", config="CONFIG_NET"),
        # The option for these two changed its name, so only their types are asked.
        _type("sockmap", "4.14", _HOLDS_DESCRIPTORS, built=("struct bpf_stab",)),
        _type("sockhash", "4.18", _HOLDS_DESCRIPTORS, built=("struct bpf_stab",)),
        _type("cpumap", "4.15", _HOLDS_DESCRIPTORS, "struct bpf_cpu_map", config="CONFIG_NET"),
        _type(
            "xskmap",
            "4.18",
            _HOLDS_DESCRIPTORS,
            config="CONFIG_XDP_SOCKETS",
            built=("struct xsk_queue",),
        ),
        *(
            _type(name, since, _PER_CGROUP, config="CONFIG_CGROUP_BPF", built=(witness,))
            for name, since, witness in (
                ("cgroup_storage", "4.19", "struct bpf_cgroup_storage_map"),
                ("percpu_cgroup_storage", "4.20", "struct bpf_cgroup_storage_map"),
            )
        ),
        _type(
            "reuseport_sockarray",
            "4.19",
            _HOLDS_DESCRIPTORS,
            "struct reuseport_array",
            config="CONFIG_INET",
        ),
        _type("queue", "4.20", _KEYLESS, "struct bpf_queue_stack"),
        _type("stack", "4.20", _KEYLESS, "struct bpf_queue_stack"),
        _type("sk_storage", "5.2", _LOCAL_STORAGE, "sock.sk_bpf_storage", config="CONFIG_NET"),
        _type("devmap_hash", "5.4", _HOLDS_DESCRIPTORS, "bpf_dtab.n_buckets", config="CONFIG_NET"),
        _type("ringbuf", "5.8", _RING, "struct bpf_ringbuf_map"),
        _type(
            "inode_storage",
            "5.10",
            _LOCAL_STORAGE,
            config="CONFIG_BPF_LSM",
            built=("struct bpf_storage_blob",),
        ),
        _type("task_storage", "5.11", _LOCAL_STORAGE, "task_storage_map_alloc()"),
        _type("bloom_filter", "5.16", _KEYLESS, "struct bpf_bloom_filter"),
        _type("user_ringbuf", "6.1", _RING, "bpf_ringbuf.busy"),
        _type(
            "cgrp_storage",
            "6.2",
            _LOCAL_STORAGE,
            "cgroup.bpf_cgrp_storage",
            config="CONFIG_CGROUPS",
        ),
        _type("insn_array", "6.19", ProbeMap("", value_size=16), "struct bpf_insn_array"),
    )
}
MAP_TYPES["arena"] = Capability(
    "map-arena",
    "has maps of type `arena`",
    "6.9",
    Probe(_USE_MAP, "syscall", (ProbeMap("arena", 0, 0, flags=MAPPABLE, extra=1 << 32),)),
    architectures={"x86": "6.9", "arm64": "6.10", "riscv": "6.10", "s390": "6.11"},
    witnesses=("bpf_prog_aux.arena",),
    declared_by=("bpf_map_type.BPF_MAP_TYPE_ARENA",),
    config=JIT_CONFIG,
    built=JIT_TYPES,
)
# One of each type that every kernel with the type creates.
SAMPLES = {name: row.probe.maps[0] for name, row in MAP_TYPES.items()}

JUMP_TABLES = Capability(
    "jump-tables",
    "has jump tables",
    "6.19",
    Probe(
        "r0 = value m; r0 = *(u64 *)(r0 + 0); gotox r0; r0 = 0; exit",
        maps=(SAMPLES["insn_array"]._replace(first_word=4, is_frozen=True),),
    ),
    architectures={"x86": "6.19", "arm64": "6.19", "s390": None, "riscv": None},
    needs=(MAP_TYPES["insn_array"],),
)

MOST_KEY_BYTES_AT_FIRST = 512
LONG_KEYS = Capability(
    "long-keys",
    f"accepts a hash key of over {MOST_KEY_BYTES_AT_FIRST} bytes",
    "5.11",
    Probe(maps=(ProbeMap("hash", MOST_KEY_BYTES_AT_FIRST + 8),)),
)
# The most that kmalloc() gives with pages of 4 KiB, on x86-64 and arm64.
MOST_VALUE_BYTES_AT_FIRST = 4 << 20
LARGE_VALUES = Capability(
    "large-values",
    "accepts an array whose value is over 4 MiB",
    "6.0",
    Probe(maps=(ProbeMap("array", value_size=MOST_VALUE_BYTES_AT_FIRST + 8),)),
)
MOST_PER_CPU_BYTES = 32 << 10


def most_per_cpu_bytes(page_bytes: int | None) -> int:
    """The limit is rounded up to a page."""
    return max(MOST_PER_CPU_BYTES, page_bytes or 0)


MOST_USED_MAPS = 64

# These types of program can interrupt the kernel anywhere.
TRACING_TYPES = ("kprobe", "tracepoint", "perf_event", "raw_tracepoint")
RUNTIME_ALLOCATION = Capability(
    "runtime-allocation",
    "lets a perf_event or sleepable program use a hash that is not preallocated",
    "6.1",
    Probe(_USE_MAP, "perf_event", (ProbeMap("hash", flags=NO_PREALLOC),)),
    witnesses=("struct bpf_mem_alloc",),
    needs=(PROGRAM_TYPES["perf_event"],),
)


def _for_sleepable(name: str, since: str, perhaps_since: str = "") -> Capability:
    return Capability(
        f"sleepable-{name}",
        f"lets a sleepable program use maps of type `{name}`",
        since,
        Probe(_USE_MAP, SLEEPABLE.probe.section, (SAMPLES[name],)),
        perhaps_since,
        needs=(SLEEPABLE, MAP_TYPES[name]),
    )


# A sleepable program may use no other type, as far as the newest kernel that was measured.
SLEEPABLE_MAPS = {
    name: _for_sleepable(name, since)
    for since, names in {
        "5.10": "hash lru_hash array",
        "5.12": "percpu_hash percpu_array lru_percpu_hash array_of_maps hash_of_maps",
        "5.13": "ringbuf",
        "5.17": "inode_storage sk_storage task_storage",
        "6.1": "user_ringbuf",
        "6.2": "cgrp_storage",
        "6.9": "queue stack arena",
        "7.0": "prog_array",
        "7.2": "lpm_trie",
    }.items()
    for name in names.split()
}


def _holding(field: str, section: str) -> Probe:
    return Probe(_USE_MAP, section, (ProbeMap("array", value_size=32, holds=field),))


SPIN_LOCKS_BARRED_FROM_TRACING = Capability(
    "spin-locks-barred-from-tracing",
    "bars kprobe, tracepoint, perf_event and socket programs from a map with a `bpf_spin_lock`",
    "5.1",
    _holding("bpf_spin_lock", "kprobe"),
    needs=(PROGRAM_TYPES["kprobe"],),
    is_restriction=True,
)
SLEEPABLE_SPIN_LOCKS = Capability(
    "sleepable-spin-locks",
    "lets a sleepable program use a map with a `bpf_spin_lock`",
    "6.6",
    _holding("bpf_spin_lock", "syscall"),
)
_ON_TIMER = (
    "r1 = 0; *(u32 *)(r10 - 8) = r1; r2 = r10; r2 += -8; r1 = map m; call bpf_map_lookup_elem; "
    "if r0 == 0 goto end; r1 = r0; {}; end: r0 = 0; exit"
)
TIMERS = Capability(
    "timers",
    "has `bpf_timer`, and guards it from plain reads",
    "5.15",
    _holding("bpf_timer", "tc")._replace(code=_ON_TIMER.format("r0 = *(u64 *)(r1 + 0)")),
    witnesses=("bpf_arg_type.ARG_PTR_TO_TIMER",),
    is_restriction=True,
)
WORKQUEUES = Capability(
    "workqueues",
    "has `bpf_wq`, and guards it from plain reads",
    "6.10",
    _holding("bpf_wq", "tc")._replace(code=_ON_TIMER.format("r0 = *(u64 *)(r1 + 0)")),
    witnesses=("btf_field_type.BPF_WORKQUEUE",),
    is_restriction=True,
)
TRACING_TIMERS = Capability(
    "tracing-timers",
    "lets kprobe, tracepoint and perf_event programs use a map with a timer or a workqueue",
    "7.0",
    _holding("bpf_timer", "kprobe"),
    needs=(TIMERS,),
)
REALTIME_REFUSES_TIMERS = Capability(
    "realtime-refuses-timers",
    "is built for real time, and refuses the timer helpers for that",
    "6.17",
    _holding("bpf_timer", "tc")._replace(code=_ON_TIMER.format("call bpf_timer_cancel")),
    backports=("6.1.176", "6.12.117"),
    config=("CONFIG_PREEMPT_RT",),
    built=("struct rwbase_rt", "rt_spin_lock()"),
    needs=(TIMERS,),
    is_restriction=True,
)


def _sharing(first: str, second: str, returns: int = 0) -> Probe:
    code = f"r2 = map m; r3 = 0; call bpf_tail_call; r0 = {returns}; exit"
    return Probe(code, first, (SAMPLES["prog_array"],), beside=second)


ARRAYS_BOUND_TO_PROTOTYPE = Capability(
    "program-arrays-bound-to-prototype",
    "lets tracing programs share a program array only if their hooks have one prototype",
    "6.12",
    _sharing("fentry/vfs_read", "fentry/do_exit"),
    perhaps_since="6.10",
    backports=("6.1.176", "6.6.57", "6.11.11"),
    witnesses=("bpf_map_owner.attach_func_proto", "bpf_map.owner.attach_func_proto"),
    needs=(PROGRAM_TYPES["tracing"],),
    is_restriction=True,
)
ARRAYS_BOUND_TO_ATTACH_TYPE = Capability(
    "program-arrays-bound-to-attach-type",
    "lets programs share a program array only if they have one attach type",
    "6.18",
    _sharing("cgroup/connect4", "cgroup/sendmsg4", returns=1),
    witnesses=("bpf_map_owner.expected_attach_type",),
    backports=("6.1.176", "6.12.117", "6.17.13"),
    needs=(PROGRAM_TYPES["cgroup_sock_addr"],),
    is_restriction=True,
)
TRACEPOINTS_TYPED_BY_NAME = Capability(
    "tracepoints-typed-by-name",
    "takes two tracepoints to have one prototype only if their arguments have the same names too",
    "6.12",
    _sharing("tp_btf/sys_enter", "tp_btf/sys_exit"),
    backports=("6.11.11",),
    needs=(ARRAYS_BOUND_TO_PROTOTYPE,),
    is_restriction=True,
)
