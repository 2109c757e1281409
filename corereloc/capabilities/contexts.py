"""Which fields of a stable context each kind of program may read and write."""

from corereloc.capabilities.evidence import Level
from corereloc.capabilities.tables import Answer, table
from corereloc.recording import one_question

# By type of program. The others' contexts are registers, arguments or a tracepoint's record.
STRUCTS = {
    **dict.fromkeys(("cgroup_skb", "flow_dissector", "sched_act", "sched_cls"), "__sk_buff"),
    **dict.fromkeys(("lwt_in", "lwt_out", "lwt_seg6local", "lwt_xmit"), "__sk_buff"),
    **dict.fromkeys(("sk_skb", "socket_filter"), "__sk_buff"),
    "cgroup_device": "bpf_cgroup_dev_ctx",
    "cgroup_sock": "bpf_sock",
    "cgroup_sock_addr": "bpf_sock_addr",
    "cgroup_sockopt": "bpf_sockopt",
    "cgroup_sysctl": "bpf_sysctl",
    "netfilter": "bpf_nf_ctx",
    "sk_lookup": "bpf_sk_lookup",
    "sk_msg": "sk_msg_md",
    "sk_reuseport": "sk_reuseport_md",
    "sock_ops": "bpf_sock_ops",
    "xdp": "xdp_md",
}


def item_for(direction: str, offset: int, size: int) -> str:
    return f"{direction[0]}{offset}/{size}"


@one_question
def access(kind: str, direction: str, offset: int, size: int, level: Level | None) -> Answer:
    """Tell of a `read` or a `write` that lies inside the kernel's own struct.

    A read that gives a pointer has the verifier's name for its type as its detail, such as `pkt`.
    """
    return table("contexts").answer(kind, item_for(direction, offset, size), level)
