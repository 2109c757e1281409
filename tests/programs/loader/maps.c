/* Map-in-map, tail calls, sizes left open, and a value that needs its BTF. */
#include "common.h"

struct inner { __uint(type, BPF_MAP_TYPE_ARRAY); __uint(max_entries, 1); __type(key, int); __type(value, long); } first SEC(".maps");
struct { __uint(type, BPF_MAP_TYPE_ARRAY_OF_MAPS); __uint(max_entries, 2); __type(key, int); __array(values, struct inner); } outer SEC(".maps") = { .values = { [1] = &first } };
struct { __uint(type, BPF_MAP_TYPE_RINGBUF); } events SEC(".maps");
struct locked { struct bpf_spin_lock lock; float ratio; enum { BIG = 1ULL << 40 } wide; int tagged __attribute__((btf_decl_tag("x"))); };
int __attribute__((btf_type_tag("y"))) *tagged_pointer;
struct { __uint(type, BPF_MAP_TYPE_HASH); __type(key, int); __type(value, struct locked); __uint(pinning, LIBBPF_PIN_BY_NAME); } guarded SEC(".maps");

SEC("tc") int next(struct __sk_buff *skb) { return 1; }
struct { __uint(type, BPF_MAP_TYPE_PROG_ARRAY); __uint(max_entries, 2); __uint(key_size, 4); __array(values, int(void *)); } jumps SEC(".maps") = { .values = { [1] = (void *)next } };

SEC("tc") int tail_calls(struct __sk_buff *skb) { bpf_tail_call(skb, &jumps, 1); return 0; }

SEC("tc") int nested(struct __sk_buff *skb)
{
	int one = 1, zero = 0;
	void *inner = bpf_map_lookup_elem(&outer, &one);
	long *value = inner ? bpf_map_lookup_elem(inner, &zero) : 0;

	return value ? bpf_ringbuf_output(&events, value, sizeof(*value), 0) : 0;
}

/* This loads only if the kernel took the BTF, which 5.10 does only once it is lowered. */
SEC("tc") int locks(struct __sk_buff *skb)
{
	int zero = 0;
	struct locked *value = bpf_map_lookup_elem(&guarded, &zero);

	if (value) {
		bpf_spin_lock(&value->lock);
		bpf_spin_unlock(&value->lock);
	}
	return 0;
}
