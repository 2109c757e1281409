// Right verdict: each fails on 6.1 or 6.12, and loads on 7.2.
#include <linux/bpf.h>
#include <bpf/bpf_helpers.h>
char LICENSE[] SEC("license") = "GPL";

#include "locked-counter.h"

SEC("syscall") int sleeps_beside_a_lock(void *ctx)
{
	return read_count();
}

char buffer[16];

__noinline int first_of(struct bpf_dynptr *bytes)
{
	char first = 0;

	bpf_dynptr_read(&first, 1, bytes, 0, 0);
	return first;
}

SEC("tc") int passes_a_dynptr(void *ctx)
{
	struct bpf_dynptr bytes;

	bpf_dynptr_from_mem(buffer, sizeof(buffer), 0, &bytes);
	return first_of(&bytes);
}

SEC("lsm.s/bprm_committed_creds") int hook_beside_a_lock(void *ctx)
{
	buffer[0] = read_count();
	return 0;
}

extern void bpf_rcu_read_lock(void) __weak __ksym;
extern void bpf_rcu_read_unlock(void) __weak __ksym;

SEC("tp_btf/task_newtask") int nests_rcu(void *ctx)
{
	bpf_rcu_read_lock();
	bpf_rcu_read_lock();
	bpf_rcu_read_unlock();
	bpf_rcu_read_unlock();
	return 0;
}

struct deferred {
	struct bpf_wq work;
};
struct {
	__uint(type, BPF_MAP_TYPE_ARRAY);
	__uint(max_entries, 1);
	__type(key, int);
	__type(value, struct deferred);
} queues SEC(".maps");

SEC("kprobe/vfs_read") int probes_a_workqueue(void *ctx)
{
	int zero = 0;

	return !bpf_map_lookup_elem(&queues, &zero);
}

SEC("tc") int high_bits_of_the_cpu(void *ctx)
{
	volatile struct {
		unsigned first, index;
	} __attribute__((aligned(8))) pair;

	pair.index = bpf_get_smp_processor_id() >> 28;
	return buffer[pair.index];
}
