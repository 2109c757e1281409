/* Constants flow through static subprograms, and stop at global ones. */
#include "common.h"

static __noinline int static_guarded(int go) { barrier_var(go); return go ? POISON : 0; }
static __noinline int static_guard(void) { return HAS_ABSENT; }
static __noinline int through_stack(int *go) { barrier_var(go); return *go ? POISON : 0; }
__noinline int global_guarded(int go) { return go ? POISON : 0; }
__noinline int global_guard(void) { int has = HAS_ABSENT; barrier_var(has); return has; }
__noinline int global_poison(int x) { return x + POISON; }
__noinline int global_clean(int x) { return x + bpf_core_field_offset(TASK->tgid); }
__hidden __noinline int hidden_guarded(int go) { return go ? POISON : 1; }
__noinline int global_pointer(int *p) { return p ? *p : 0; }

PROGRAM static_argument(void *ctx) { return static_guarded(HAS_ABSENT); }
PROGRAM static_live(void *ctx) { return static_guarded(UNKNOWN); }
PROGRAM static_result(void *ctx) { return static_guard() ? POISON : 0; }
PROGRAM hidden_argument(void *ctx) { return hidden_guarded(HAS_ABSENT); }
/* bcc alone passes this one, by loading it again with every function static. */
PROGRAM global_argument(void *ctx) { return global_guarded(HAS_ABSENT); }
PROGRAM global_result(void *ctx) { return global_guard() ? POISON : 0; }
PROGRAM global_in_dead_code(void *ctx) { return HAS_ABSENT ? global_poison(UNKNOWN) : 0; }
PROGRAM global_works(void *ctx) { return global_clean(UNKNOWN); }
PROGRAM global_takes_pointer(void *ctx) { int x = UNKNOWN; return global_pointer(&x); }
PROGRAM narrow_spill(void *ctx) { int go = HAS_ABSENT + 2; go -= 2; return through_stack(&go); }
