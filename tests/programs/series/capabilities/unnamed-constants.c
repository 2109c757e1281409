// The initialiser leaves a .rodata with no variable, for which 5.10 refuses all of the BTF.
// Right verdict: there locks and jumps fail, and probes and with_pointer load for that reason.
#include <linux/bpf.h>
#include <bpf/bpf_helpers.h>
char LICENSE[] SEC("license") = "GPL";

#include "locked-counter.h"
#include "program-array.h"

SEC("tc") int initialises(void *ctx)
{
	struct counter fresh = { .count = 1 };
	int zero = 0;

	return bpf_map_update_elem(&counters, &zero, &fresh, BPF_ANY);
}

SEC("kprobe/vfs_read") int probes(void *ctx)
{
	return read_count();
}

SEC("tc") int locks(void *ctx)
{
	int zero = 0;
	struct counter *counter = bpf_map_lookup_elem(&counters, &zero);

	if (counter) {
		bpf_spin_lock(&counter->lock);
		counter->count++;
		bpf_spin_unlock(&counter->lock);
	}
	return 0;
}

__noinline int value_of(int *number)
{
	return number ? *number : 0;
}

SEC("tc") int with_pointer(struct __sk_buff *skb)
{
	int mark = skb->mark;

	return value_of(&mark);
}

static __noinline int jump(struct __sk_buff *skb)
{
	bpf_tail_call(skb, &programs, 0);
	return skb->mark;
}

SEC("tc") int jumps(struct __sk_buff *skb)
{
	return jump(skb);
}
