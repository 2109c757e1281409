/* What the verifier remembers of the stack and of arithmetic, on each kernel. */
#include "common.h"

#define ALIGNED __attribute__((aligned(8)))
/* A call keeps the compiler from hoisting the poison above its guard. */
#define POISON_IF(test) return (test) ? UNKNOWN + POISON : 0

struct { __uint(type, BPF_MAP_TYPE_HASH); __uint(max_entries, 1); __type(key, long); __type(value, long); } table SEC(".maps");
struct pair { int a, b; };
struct mm_struct { int unused; };
const volatile unsigned milliseconds = 0;

static __noinline void fill(long *out) { if (out) *out = UNKNOWN; }
static __noinline long *find(long key) { return bpf_map_lookup_elem(&table, &key); }
static __noinline int use(struct pair *p) { barrier_var(p); POISON_IF(p->b); }
static __noinline int is_null(long *p) { barrier_var(p); return p ? UNKNOWN & 0 : 1; }

PROGRAM either_slot(void *ctx) { volatile long a = 0, b = 0; *(UNKNOWN & 1 ? &a : &b) = 1; POISON_IF(a); }
PROGRAM variable_index(void *ctx) { volatile long a[4] = {}; a[UNKNOWN & 3] = 1; POISON_IF(a[2]); }
PROGRAM optional_output(void *ctx) { long a = 0, *p = &a; if (UNKNOWN & 1) { p = 0; barrier_var(p); } fill(p); POISON_IF(a); }
PROGRAM zeroed_struct(void *ctx) { struct pair p ALIGNED = {}; if (HAS_ABSENT) p.b = 1; return use(&p); }
PROGRAM zeroed_then_part(void *ctx) { struct pair p ALIGNED; *(volatile long *)&p = 0; p.a = bpf_ktime_get_ns(); return use(&p); }
PROGRAM aligned_narrow(void *ctx) { volatile int missing ALIGNED = !HAS_ABSENT; POISON_IF(!missing); }
PROGRAM key_survives(void *ctx) { long key = HAS_ABSENT; bpf_map_lookup_elem(&table, &key); POISON_IF(key); }
PROGRAM negated(void *ctx) { long x = HAS_ABSENT; asm volatile("%0 = -%0" : "+r"(x)); POISON_IF(x); }
PROGRAM divided(void *ctx) { unsigned long x = milliseconds / 1000; barrier_var(x); POISON_IF(x); }
PROGRAM not_equal(void *ctx) { long x = UNKNOWN & 1; barrier_var(x); if (!x) return 0; barrier_var(x); POISON_IF(!x); }
PROGRAM type_ids(void *ctx) { POISON_IF(bpf_core_type_id_kernel(struct task_struct) != bpf_core_type_id_kernel(struct mm_struct)); }
PROGRAM two_lookups(void *ctx) { long *a = find(1), *b = find(2); if (!a) return 0; barrier_var(b); POISON_IF(!b); }
/* r2 = load_acquire((u64 *)(r10 - 8)) */
PROGRAM dead_acquire(void *ctx) { if (HAS_ABSENT) asm volatile(".quad 0x100fff8a2db" ::: "r2"); return 0; }

PROGRAM variable_length(void *ctx)
{
	long buffer[4] = {}, length = 16;

	if (UNKNOWN & 1) {
		length = 32;
		barrier_var(length);
	}
	bpf_probe_read_kernel(buffer, length, ctx);
	POISON_IF(buffer[1]);
}

PROGRAM tested_in_callee(void *ctx)
{
	long *value = find(1), was_null = is_null(value);

	barrier_var(value);
	barrier_var(was_null);
	if (was_null)
		return 0;
	POISON_IF(!value);
}
