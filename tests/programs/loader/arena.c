#include "common.h"

struct { __uint(type, BPF_MAP_TYPE_ARENA); __uint(map_flags, BPF_F_MMAPABLE); __uint(max_entries, 4); } arena SEC(".maps");
int __attribute__((address_space(1))) counter = 7;

SEC("syscall") int counts(void *ctx) { return ++counter; }
