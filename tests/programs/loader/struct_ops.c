#include "common.h"

struct sock;
struct tcp_congestion_ops {
	void (*init)(struct sock *);
	__u32 (*ssthresh)(struct sock *);
	void (*never_added)(struct sock *);
	char name[16];
};

SEC("struct_ops") void start(void *ctx) {}
SEC("struct_ops") __u32 threshold(void *ctx) { return HAS_ABSENT ? POISON : 2; }
SEC("struct_ops") void too_new(void *ctx) {}

SEC(".struct_ops") struct tcp_congestion_ops plain = { .init = (void *)start, .ssthresh = (void *)threshold, .name = "plain" };
SEC("?.struct_ops") struct tcp_congestion_ops optional = { .never_added = (void *)too_new, .name = "optional" };
