/* Hooks that cannot be made, and arguments and contexts that cannot be read. */
#include "common.h"

struct { __uint(type, BPF_MAP_TYPE_RINGBUF); __uint(max_entries, 4096); } ring SEC(".maps");
long seen;

SEC("fentry/do_exit") int number_followed(long *ctx) { struct task_struct *t = (void *)ctx[0]; return t ? t->tgid & 0 : 0; }
SEC("fentry/do_exit") int number_tested(long *ctx) { struct task_struct *t = (void *)ctx[0]; if (t) seen = t->tgid; return 0; }
SEC("fentry/tcp_setsockopt") int struct_argument(void *ctx) { return 0; }
SEC("fexit/current_time") int struct_result(void *ctx) { return 0; }
SEC("fexit/do_exit") int never_returns(void *ctx) { return 0; }
SEC("fentry/vfs_unlink") int fourth_argument(long *ctx) { seen = ctx[3]; return 0; }
SEC("fentry/vfs_read") int integer_pointer(long *ctx) { seen = ctx[3]; return 0; }
SEC("lsm.s/bprm_committed_creds") int sleeps_with_ring(void *ctx) { bpf_ringbuf_output(&ring, &seen, 8, 0); return 0; }
SEC("tc") int newer_context_field(struct __sk_buff *skb) { return skb->hwtstamp > 0; }
SEC("lsm.s/file_open") int sleeps_since_5_11(void *ctx) { return 0; }
SEC("lsm.s/task_kill") int never_sleeps(void *ctx) { return 0; }
