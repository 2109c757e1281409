/* The largest key and values that every kernel takes. */
#include "common.h"

struct { __uint(type, BPF_MAP_TYPE_HASH); __uint(max_entries, 1); __type(key, char[512]); __type(value, int); } table SEC(".maps");
struct { __uint(type, BPF_MAP_TYPE_PERCPU_ARRAY); __uint(max_entries, 1); __type(key, int); __type(value, char[32768]); } heap SEC(".maps");
char large[4 << 20];

PROGRAM any(void *ctx) { return 0; }
