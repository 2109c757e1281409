#include "common.h"

static long clean(__u64 index, long *sum) { *sum += index; return 0; }
static long guarded(__u64 index, long *sum) { *sum = HAS_ABSENT ? POISON : 1; return 0; }
static long poisoned(__u64 index, long *sum) { *sum = POISON; return 0; }

PROGRAM loops(void *ctx) { long sum = 0; bpf_loop(4, clean, &sum, 0); return sum; }
PROGRAM dead_in_callback(void *ctx) { long sum = 0; bpf_loop(4, guarded, &sum, 0); return sum; }
PROGRAM live_in_callback(void *ctx) { long sum = 0; bpf_loop(4, poisoned, &sum, 0); return sum; }

static __noinline int run(void *callback) { long sum = 0; barrier_var(callback); return bpf_loop(4, callback, &sum, 0); }
PROGRAM handed_on(void *ctx) { return run(clean) + run(poisoned); }
