"""What a kernel withholds from a process that lacks a capability, or when it is locked down."""

from corereloc.capabilities.evidence import Level
from corereloc.capabilities.tables import table
from corereloc.model.privileges import CONFIDENTIALITY, INTEGRITY
from corereloc.recording import one_question

# Before this, BPF took CAP_SYS_ADMIN, and neither CAP_BPF nor CAP_PERFMON existed.
CAP_BPF_WITNESS, CAP_BPF_SINCE = "bpf_verifier_env.bpf_capable", (5, 8)

# The capability that each type takes, besides CAP_BPF.
PROGRAM_TYPES = {
    **dict.fromkeys(("kprobe", "tracepoint", "perf_event", "tracing", "lsm"), "perfmon"),
    **dict.fromkeys(("raw_tracepoint", "raw_tracepoint_writable", "struct_ops"), "perfmon"),
    **dict.fromkeys(("sched_cls", "sched_act", "xdp", "sk_skb", "sk_msg"), "net_admin"),
    **dict.fromkeys(("lwt_in", "lwt_out", "lwt_xmit", "lwt_seg6local"), "net_admin"),
    **dict.fromkeys(("flow_dissector", "sock_ops", "netfilter", "cgroup_device"), "net_admin"),
    **dict.fromkeys(("cgroup_sock", "cgroup_sock_addr", "cgroup_sockopt"), "net_admin"),
    "cgroup_sysctl": "net_admin",
}
MAP_TYPES = dict.fromkeys(("sockmap", "sockhash", "devmap", "devmap_hash", "xskmap"), "net_admin")
HELPERS = {"probe_write_user": "sys_admin"}

_READS = ("probe_read", "probe_read_str", "probe_read_kernel", "probe_read_kernel_str")
LOCKED_HELPERS = {INTEGRITY: ("probe_write_user",), CONFIDENTIALITY: ("probe_write_user", *_READS)}


@one_question
def takes_perfmon(kind: str, helper: str, level: Level | None) -> bool | None:
    """Tell whether a helper that this kind of program may call is withdrawn without CAP_PERFMON."""
    return table("perfmon").answer(kind, helper, level).is_allowed
