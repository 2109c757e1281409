#include "common.h"

__noinline int stack_of(void *ctx __arg_ctx) { long buffer[2] = {}; return bpf_get_stack(ctx, buffer, sizeof(buffer), 0); }

SEC("kprobe/vfs_read") int from_kprobe(void *ctx) { return stack_of(ctx); }
PROGRAM from_raw_tracepoint(void *ctx) { return stack_of(ctx); }
