// Right verdict: those that start with bad_ fail, and in_user_mode where `cs` has become narrow.
#include <linux/bpf.h>
#include <bpf/bpf_helpers.h>
char LICENSE[] SEC("license") = "GPL";

struct pt_regs {
	unsigned long cs;
} __attribute__((preserve_access_index));

SEC("perf_event") int in_user_mode(struct pt_regs *registers)
{
	return registers->cs & 1;
}

#define LOAD(name, section, size, offset)                                         \
	SEC(section) __attribute__((naked)) int name(void)                        \
	{                                                                         \
		asm volatile("r0 = *(" #size " *)(r1 + " #offset "); r0 = 0; exit;"); \
	}

LOAD(bad_part_of_a_register, "perf_event", u32, 8)
LOAD(part_of_the_period, "perf_event", u32, 168)
LOAD(part_of_a_probed_register, "kprobe/vfs_read", u16, 136)
LOAD(bad_past_the_registers, "kprobe/vfs_read", u64, 168)
LOAD(bad_alignment, "tracepoint/sched/sched_switch", u64, 12)
LOAD(bad_header, "tracepoint/sched/sched_switch", u32, 4)
LOAD(bad_argument, "raw_tp", u64, 96)
