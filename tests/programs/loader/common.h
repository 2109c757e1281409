#include <linux/types.h>
#include <linux/bpf.h>
#include <bpf/bpf_helpers.h>
#include <bpf/bpf_core_read.h>
#include <bpf/bpf_tracing.h>

#define CORE __attribute__((preserve_access_index))
#define PROGRAM SEC("raw_tp/sys_enter") int

char LICENSE[] SEC("license") = "GPL";

/* No kernel has `absent`, so every relocation on it is poison. */
struct task_struct { int tgid; int absent; } CORE;
#define TASK ((struct task_struct *)0)
#define POISON bpf_core_field_offset(TASK->absent)
#define HAS_ABSENT bpf_core_field_exists(TASK->absent)
#define UNKNOWN bpf_get_prandom_u32()
