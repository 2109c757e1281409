"""The kernel's numbers for types of program, attachment and map, from <linux/bpf.h>."""

PROGRAM_TYPES = """
    unspec socket_filter kprobe sched_cls sched_act tracepoint xdp perf_event cgroup_skb cgroup_sock
    lwt_in lwt_out lwt_xmit sock_ops sk_skb cgroup_device sk_msg raw_tracepoint cgroup_sock_addr
    lwt_seg6local lirc_mode2 sk_reuseport flow_dissector cgroup_sysctl raw_tracepoint_writable
    cgroup_sockopt tracing struct_ops ext lsm sk_lookup syscall netfilter
""".split()  # noqa: SIM905

ATTACH_TYPES = """
    cgroup_inet_ingress cgroup_inet_egress cgroup_inet_sock_create cgroup_sock_ops
    sk_skb_stream_parser sk_skb_stream_verdict cgroup_device sk_msg_verdict cgroup_inet4_bind
    cgroup_inet6_bind cgroup_inet4_connect cgroup_inet6_connect cgroup_inet4_post_bind
    cgroup_inet6_post_bind cgroup_udp4_sendmsg cgroup_udp6_sendmsg lirc_mode2 flow_dissector
    cgroup_sysctl cgroup_udp4_recvmsg cgroup_udp6_recvmsg cgroup_getsockopt cgroup_setsockopt
    trace_raw_tp trace_fentry trace_fexit modify_return lsm_mac trace_iter cgroup_inet4_getpeername
    cgroup_inet6_getpeername cgroup_inet4_getsockname cgroup_inet6_getsockname xdp_devmap
    cgroup_inet_sock_release xdp_cpumap sk_lookup xdp sk_skb_verdict sk_reuseport_select
    sk_reuseport_select_or_migrate perf_event trace_kprobe_multi lsm_cgroup struct_ops netfilter
    tcx_ingress tcx_egress trace_uprobe_multi cgroup_unix_connect cgroup_unix_sendmsg
    cgroup_unix_recvmsg cgroup_unix_getpeername cgroup_unix_getsockname netkit_primary netkit_peer
    trace_kprobe_session trace_uprobe_session trace_fsession
""".split()  # noqa: SIM905

MAP_TYPES = """
    unspec hash array prog_array perf_event_array percpu_hash percpu_array stack_trace cgroup_array
    lru_hash lru_percpu_hash lpm_trie array_of_maps hash_of_maps devmap sockmap cpumap xskmap
    sockhash cgroup_storage reuseport_sockarray percpu_cgroup_storage queue stack sk_storage
    devmap_hash struct_ops ringbuf inode_storage task_storage bloom_filter user_ringbuf cgrp_storage
    arena insn_array
""".split()  # noqa: SIM905

MAP_READ_ONLY_FOR_PROGRAMS, MAP_MAPPABLE, MAP_LINK = 1 << 7, 1 << 10, 1 << 13
MAP_VALUE_TYPE_IN_MODULE = 1 << 15
PROGRAM_SLEEPABLE, PROGRAM_XDP_FRAGMENTS = 1 << 4, 1 << 5
PAGE_BYTES = 4096

# The struct that a kernel before 6.8 takes to mean "the context" in a global function.
CONTEXT_STRUCTS = {
    **dict.fromkeys(("cgroup_skb", "flow_dissector", "sched_act", "sched_cls"), "__sk_buff"),
    **dict.fromkeys(("lwt_in", "lwt_out", "lwt_seg6local", "lwt_xmit"), "__sk_buff"),
    **dict.fromkeys(("sk_skb", "socket_filter"), "__sk_buff"),
    **dict.fromkeys(("raw_tracepoint", "raw_tracepoint_writable"), "bpf_raw_tracepoint_args"),
    "cgroup_device": "bpf_cgroup_dev_ctx",
    "cgroup_sock": "bpf_sock",
    "cgroup_sock_addr": "bpf_sock_addr",
    "cgroup_sockopt": "bpf_sockopt",
    "cgroup_sysctl": "bpf_sysctl",
    "kprobe": "bpf_user_pt_regs_t",
    "netfilter": "bpf_nf_ctx",
    "perf_event": "bpf_perf_event_data",
    "sk_lookup": "bpf_sk_lookup",
    "sk_msg": "sk_msg_md",
    "sk_reuseport": "sk_reuseport_md",
    "sock_ops": "bpf_sock_ops",
    "xdp": "xdp_md",
}
CONTEXT_NAMES = {*CONTEXT_STRUCTS.values(), "pt_regs"}
