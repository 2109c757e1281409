/* Ways for poison to be dead, or to look it. */
#include "common.h"

const volatile int off = 0, on = 1;
const volatile __u32 limit = 0;
int writable;
extern __u32 LINUX_KERNEL_VERSION __kconfig;
struct { __uint(type, BPF_MAP_TYPE_HASH); __uint(max_entries, 1); __type(key, int); __type(value, long); } counts SEC(".maps");

PROGRAM rodata_off(void *ctx) { return off ? POISON : 0; }
PROGRAM rodata_on(void *ctx) { return on ? POISON : 0; }
PROGRAM bss_is_unknown(void *ctx) { return writable ? POISON : 0; }
PROGRAM by_version(void *ctx) { return LINUX_KERNEL_VERSION < KERNEL_VERSION(6, 1, 20) ? POISON : 0; }
PROGRAM below_zero_limit(void *ctx) { return UNKNOWN < limit ? POISON : 0; }
PROGRAM masked_range(void *ctx) { long x = UNKNOWN & 15; barrier_var(x); return x > 15 ? POISON : 0; }
PROGRAM masked_equal(void *ctx) { long x = UNKNOWN & 15; barrier_var(x); return x == 99 ? POISON : 0; }
PROGRAM wide_spill(void *ctx) { volatile long has = HAS_ABSENT + 5; return has != 5 ? POISON : 0; }
PROGRAM narrow_spill(void *ctx) { volatile int has = HAS_ABSENT + 5; return has != 5 ? POISON : 0; }
PROGRAM zero_spill(void *ctx) { volatile char has = HAS_ABSENT; return has ? POISON : 0; }

PROGRAM correlated(void *ctx)
{
	long x = bpf_ktime_get_ns(), flag = 0;

	if (x > 100) {
		flag = 1;
		writable = 1;
	}
	barrier_var(flag);
	barrier_var(x);
	if (x <= 50) {
		writable = 2;
		barrier_var(flag);
		if (flag)
			return POISON;
	}
	return 0;
}

PROGRAM null_checked_twice(void *ctx)
{
	int key = 0;
	long *value = bpf_map_lookup_elem(&counts, &key);

	if (!value)
		return 0;
	barrier_var(value);
	return value ? 1 : POISON;
}

PROGRAM overwritten_by_helper(void *ctx)
{
	long has = HAS_ABSENT;

	bpf_probe_read_kernel(&has, sizeof(has), ctx);
	return has ? POISON : 0;
}

static __always_inline int on_round(long wanted)
{
#pragma nounroll
	for (long i = 0; i < 10; i++) {
		barrier_var(i);
		if (i == wanted)
			return POISON;
		writable++;
	}
	return 0;
}

PROGRAM loop_reaches(void *ctx) { return on_round(7); }
PROGRAM loop_falls_short(void *ctx) { return on_round(12); }
