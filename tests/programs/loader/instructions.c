/* Instructions and sections that only newer kernels know. */
#include "common.h"

long counter;

PROGRAM plain_add(void *ctx) { asm volatile("lock *(u64 *)(%0 + 0) += %1" :: "r"(&counter), "r"(1L)); return 0; }
PROGRAM exchange(void *ctx) { return __sync_lock_test_and_set(&counter, 1); }
PROGRAM dead_exchange(void *ctx) { return HAS_ABSENT ? __sync_lock_test_and_set(&counter, 1) : 0; }
/* r0 = (s8)r0, from the fourth instruction set. */
PROGRAM sign_extends(void *ctx) { asm volatile("r0 = 1; .quad 0x800bf" ::: "r0"); return 0; }
SEC("syscall") int syscall_type(void *ctx) { return 0; }
SEC("netfilter") int netfilter_type(void *ctx) { return 1; }
SEC("lsm/file_open") int lsm_hook(void *ctx) { return 0; }
SEC("iter/task") int iterator(void *ctx) { return 0; }
SEC("?xdp/unknown") int unknown_section(void *ctx) { return 0; }
SEC("?fentry") int no_target(void *ctx) { return 0; }
