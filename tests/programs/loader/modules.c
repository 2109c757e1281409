/* A kfunc and attach targets that live in modules. */
#include "common.h"

struct nf_conn;
struct bpf_sock_tuple;
struct bpf_ct_opts___local { int netns_id, error; __u8 l4proto, reserved[3]; };
extern struct nf_conn___opaque { int unused; } *bpf_xdp_ct_lookup(struct xdp_md *, struct bpf_sock_tuple *, __u32, struct bpf_ct_opts___local *, __u32) __ksym __weak;
extern void bpf_ct_release(struct nf_conn___opaque *) __ksym __weak;

SEC("xdp") int module_kfunc(struct xdp_md *ctx)
{
	struct bpf_ct_opts___local options = { .netns_id = -1, .l4proto = 6 };
	struct bpf_sock_tuple tuple = {};
	struct nf_conn___opaque *found = bpf_xdp_ct_lookup(ctx, &tuple, sizeof(tuple.ipv4), &options, sizeof(options));

	if (found)
		bpf_ct_release(found);
	return XDP_PASS;
}

SEC("fentry/ovl_permission") int in_module(void *ctx) { return 0; }
SEC("fentry/overlay:ovl_permission") int in_named_module(void *ctx) { return 0; }
SEC("fentry/xfs:ovl_permission") int in_wrong_module(void *ctx) { return 0; }
