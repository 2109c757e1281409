// Right verdict: as_index fails from 6.18.15, and packet_after only from 6.12.6 until then.
#include <linux/bpf.h>
#include <bpf/bpf_helpers.h>
char LICENSE[] SEC("license") = "GPL";

#include "program-array.h"

unsigned char table[16];

static __noinline int choose(struct __sk_buff *skb)
{
	bpf_tail_call(skb, &programs, 0);
	return skb->mark & 15;
}

SEC("tc") int as_index(struct __sk_buff *skb)
{
	return table[choose(skb)];
}

SEC("tc") int masked_by_caller(struct __sk_buff *skb)
{
	unsigned long chosen = choose(skb);

	barrier_var(chosen);
	return table[chosen & 15];
}

static __noinline int first_byte(struct __sk_buff *skb)
{
	unsigned char *data = (void *)(long)skb->data;

	if (data + 1 > (unsigned char *)(long)skb->data_end)
		return 0;
	bpf_tail_call(skb, &programs, 0);
	return *data;
}

SEC("tc") int packet_after(struct __sk_buff *skb)
{
	return first_byte(skb);
}

static __noinline int clear_unless_taken(struct __sk_buff *skb, volatile unsigned long *index)
{
	bpf_tail_call(skb, &programs, 0);
	*index = skb->mark & 1;
	return skb->len;
}

// 6.18.15 prunes the path with the large index, and later kernels refuse it.
SEC("tc") int stale_index(struct __sk_buff *skb)
{
	volatile unsigned long index = 1000;
	unsigned long random = bpf_get_prandom_u32();

	asm volatile("if %1 == 0 goto +2; r1 = 0; *(u64 *)(%0 + 0) = r1"
		     :: "r"(&index), "r"(random) : "r1", "memory");
	table[0] = clear_unless_taken(skb, &index);
	return table[index];
}
