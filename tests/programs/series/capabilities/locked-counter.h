// A map with a spin lock, and a read that does not take it.
struct counter {
	struct bpf_spin_lock lock;
	long count, since;
};
struct {
	__uint(type, BPF_MAP_TYPE_ARRAY);
	__uint(max_entries, 1);
	__type(key, int);
	__type(value, struct counter);
} counters SEC(".maps");

static __always_inline int read_count(void)
{
	int zero = 0;
	struct counter *counter = bpf_map_lookup_elem(&counters, &zero);

	return counter && counter->count;
}
