/* A value that is one byte past what alloc_percpu() gives. */
#include "common.h"

struct { __uint(type, BPF_MAP_TYPE_PERCPU_ARRAY); __uint(max_entries, 1); __type(key, int); __type(value, char[32769]); } heap SEC(".maps");

PROGRAM any(void *ctx) { return 0; }
