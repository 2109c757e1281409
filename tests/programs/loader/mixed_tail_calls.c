/* Each loads alone, but a program array holds programs of one type only. */
#include "common.h"

struct { __uint(type, BPF_MAP_TYPE_PROG_ARRAY); __uint(max_entries, 1); __type(key, int); __type(value, int); } jumps SEC(".maps");

SEC("tc") int as_tc(void *ctx) { bpf_tail_call(ctx, &jumps, 0); return 0; }
SEC("xdp") int as_xdp(void *ctx) { bpf_tail_call(ctx, &jumps, 0); return 0; }
