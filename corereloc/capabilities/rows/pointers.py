"""What a kernel's verifier makes of pointers to kernel objects, to memory and to packets."""

from corereloc.capabilities.row import Capability, Probe, ProbeFunction, ProbeMap
from corereloc.capabilities.rows.numbers import UP_TO_6_18, proves

_TASK_HOOK = "tp_btf/task_newtask"
_RING = ProbeMap("ringbuf", 0, 0, 1 << 16, name="ring")
_PACKET = "r6 = *(u32 *)(r9 + 76); r7 = *(u32 *)(r9 + 80); r1 = r6; r1 += 8; if r1 > r7 goto end"
_TAIL_CALL = "r2 = map m; r3 = 0; call bpf_tail_call"
_PROGRAMS = ProbeMap("prog_array", value_size=4)


def _follows(section: str, *members: str, last: str = "0") -> Probe:
    """Go from the hook's first argument through each member with no null test, and read a byte."""
    steps = "".join(f"r0 = *(u64 *)(r0 + {{{member}}}); " for member in members)
    return proves(f"r0 = *(u64 *)(r9 + 0); {steps}r0 = *(u8 *)(r0 + {last})", section=section)


def _calls_with_packet(body: str, *maps: ProbeMap, is_global: bool) -> Probe:
    return Probe(
        f"r9 = r1; {_PACKET}; r1 = r9; call f; r0 = *(u8 *)(r6 + 0); end: r0 = 0; exit; "
        f"f: {body}; r0 = 0; exit",
        "tc",
        maps,
        (ProbeFunction("f", ("struct __sk_buff *",), is_global=is_global),),
    )


TRUSTED_POINTERS = Capability(
    "trusted-pointers",
    "tells pointers that are sure to be valid from the others",
    "6.2",
    proves(
        "r1 = *(u64 *)(r9 + 0); call bpf_task_acquire; if r0 == 0 goto end; r1 = r0; "
        "call bpf_task_release",
        section=_TASK_HOOK,
    ),
    witnesses=("bpf_type_flag.PTR_TRUSTED",),
)
ANY_MEMORY_AS_KEY = Capability(
    "any-memory-as-key",
    "lets a map's key or value lie in a ring buffer's record, or in a global function's argument",
    "6.2",
    proves(
        "r1 = map ring; r2 = 8; r3 = 0; call bpf_ringbuf_reserve; if r0 == 0 goto end; r6 = r0; "
        "r1 = map m; r2 = r6; call bpf_map_lookup_elem; r1 = r6; r2 = 0; call bpf_ringbuf_discard",
        ProbeMap("hash"),
        _RING,
    ),
)
OBJECTS_AS_MEMORY = Capability(
    "objects-as-memory",
    "lets a helper read a member of a trusted kernel object",
    "6.3",
    proves(
        "r2 = *(u64 *)(r9 + 0); r2 += {task_struct.comm}; r1 = map ring; r3 = 16; r4 = 0; "
        "call bpf_ringbuf_output",
        _RING,
        section=_TASK_HOOK,
    ),
)
NULLABLE_OBJECT_ARGUMENTS = Capability(
    "nullable-object-arguments",
    "lets a helper that takes a kernel object or null be given a pointer that may be either",
    "6.4",
    proves(
        "r2 = *(u64 *)(r9 + 8); r1 = map m; r3 = 0; r4 = 0; call bpf_task_storage_get",
        ProbeMap("task_storage", max_entries=0, flags=1, is_typed=True),
        section="iter/task",
    ),
)
READS_ACROSS_UNIONS = Capability(
    "reads-across-unions",
    "lets a load take in more than the first member of a union, and trusts no pointer in one",
    "6.6",
    proves("r0 = *(u64 *)(r9 + 8); r0 = *(u64 *)(r0 + 16)", section="lsm/task_kill"),
)
NULLABLE_RCU_MEMBERS = Capability(
    "nullable-rcu-members",
    "wants a null test before `skb->sk`, and other pointers that RCU protects, are followed",
    "6.4",
    _follows("tp_btf/consume_skb", "sk_buff.sk"),
    is_restriction=True,
)
NULLABLE_SOCKET = Capability(
    "nullable-socket",
    "wants a null test before `socket->sk` is followed",
    "6.10",
    _follows("lsm/socket_accept", "socket.sk"),
    backports=("6.6.40",),
    lacked_by=("5.10.223", "6.1.176"),
    is_restriction=True,
)
NULLABLE_INODE = Capability(
    "nullable-inode",
    "wants a null test before `dentry->d_inode` is followed",
    "6.16",
    _follows("lsm/inode_readlink", "dentry.d_inode"),
    is_restriction=True,
)
NULLABLE_MAPPING = Capability(
    "nullable-mapping",
    "wants a null test before `vma->vm_mm` or `vma->vm_file` is followed",
    "6.19",
    _follows("lsm/file_mprotect", "vm_area_struct.vm_file", last="{file.f_flags}"),
    is_restriction=True,
)
NULLABLE_TRACEPOINT_ARGUMENTS = Capability(
    "nullable-tracepoint-arguments",
    "wants a null test before a tracepoint's argument that may be null is followed",
    "6.13",
    _follows("tp_btf/mm_page_alloc"),
    is_restriction=True,
    backports=("6.12.6",),
)
NULLABLE_SIGNAL_INFORMATION = Capability(
    "nullable-signal-information",
    "takes more of the tracepoints' arguments as nullable, or as numbers",
    "7.3",
    proves("r0 = *(u64 *)(r9 + 8); r0 = *(u8 *)(r0 + 0)", section="tp_btf/signal_generate"),
    is_restriction=True,
    backports=("6.12.117", "7.2.12"),
    lacked_by=(*UP_TO_6_18, "6.19.14", "7.0.13", "7.1.13"),
)
PLAIN_POINTERS_FOLLOWED = Capability(
    "plain-pointers-followed",
    "lets a program follow a kernel object's pointer to a number or a string",
    "6.17",
    _follows("lsm/bprm_check_security", "linux_binprm.filename"),
)
RECORDS_RELEASED_WHOLE = Capability(
    "records-released-whole",
    "wants a ring buffer's record to be submitted by a pointer to its start",
    "5.17",
    proves(
        "r1 = map ring; r2 = 8; r3 = 0; call bpf_ringbuf_reserve; if r0 == 0 goto end; r1 = r0; "
        "r1 += 4; r2 = 0; call bpf_ringbuf_discard",
        _RING,
    ),
    is_restriction=True,
)
FLOW_KEYS_FIXED = Capability(
    "flow-keys-fixed",
    "allows no variable offset into a flow dissector's keys",
    "6.8",
    proves(
        "r0 = *(u64 *)(r9 + {__sk_buff.flow_keys}); r6 &= 3; r0 += r6", section="flow_dissector"
    ),
    backports=("5.15.148", "6.1.75", "6.6.14"),
    is_restriction=True,
)
SIGNED_ARENA_LOADS = Capability(
    "signed-arena-loads",
    "lets a load from an arena extend a sign",
    "6.18",
    # The word is r6 = addr_space_cast(r6, 0, 1).
    proves(
        "r1 = map m; word 0x1000166bf; r0 = *(s8 *)(r6 + 0)",
        ProbeMap("arena", 0, 0, flags=1 << 10, extra=1 << 44),
        section="syscall",
    ),
)
HELPERS_SPOIL_OBJECTS = Capability(
    "helpers-spoil-objects",
    "forgets a pointer to a kernel object that lies on the stack which a helper is given",
    "5.18",
    proves(
        "r0 = *(u64 *)(r9 + 0); *(u64 *)(r10 - 8) = r0; r1 = r10; r1 += -8; r2 = r6; r2 &= 7; "
        "r3 = 0; call bpf_probe_read_kernel; r0 = *(u64 *)(r10 - 8); "
        "r0 = *(u32 *)(r0 + {task_struct.pid})",
        section=_TASK_HOOK,
    ),
    perhaps_since="5.16",
    is_restriction=True,
)
REGISTERS_WRITTEN = Capability(
    "registers-written",
    "lets a uprobe write to its registers",
    "6.18",
    proves("*(u64 *)(r9 + 0) = r6", section="uprobe"),
)
GLOBAL_CALLS_MOVE_THE_PACKET = Capability(
    "global-calls-move-the-packet",
    "forgets packet pointers after a global function that may move the packet",
    "6.13",
    _calls_with_packet("r2 = 0; call bpf_skb_pull_data", is_global=True),
    witnesses=("bpf_subprog_info.changes_pkt_data",),
    is_restriction=True,
)
TAIL_CALLS_MOVE_THE_PACKET = Capability(
    "tail-calls-move-the-packet",
    "forgets packet pointers after a tail call",
    "6.13",
    _calls_with_packet(_TAIL_CALL, _PROGRAMS, is_global=False),
    is_restriction=True,
    backports=("6.12.6",),
)
TAIL_CALLS_RETURN = Capability(
    "tail-calls-return",
    "knows that a subprogram with a tail call may return there, with any result",
    "6.19",
    Probe(
        f"call f; if r0 == 0 goto end; poison; end: r0 = 0; exit; f: {_TAIL_CALL}; r0 = 0; exit",
        "tc",
        (_PROGRAMS,),
        (ProbeFunction("f"),),
    ),
    is_restriction=True,
    backports=("6.18.15",),
)
LAST_TAIL_CALL_KEEPS_THE_PACKET = Capability(
    "last-tail-call-keeps-the-packet",
    "follows a subprogram's tail call as a return, and so keeps packet pointers after any other",
    "6.19",
    # The signed load keeps out the old kernels, on which no tail call spoilt anything.
    proves(f"{_PACKET}; r1 = r9; {_TAIL_CALL}; r0 = *(s8 *)(r6 + 0)", _PROGRAMS, section="tc"),
    backports=("6.18.15",),
    needs=(TAIL_CALLS_MOVE_THE_PACKET,),
)
NESTED_RCU_SECTIONS = Capability(
    "nested-rcu-sections",
    "lets one RCU read section lie inside another",
    "6.19",
    Probe(
        "repeat 2 call bpf_rcu_read_lock; repeat 2 call bpf_rcu_read_unlock; r0 = 0; exit",
        _TASK_HOOK,
    ),
)
