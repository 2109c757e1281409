/* BPF_F_RB_OVERWRITE, a flag that only new kernels know. */
#include "common.h"

struct { __uint(type, BPF_MAP_TYPE_RINGBUF); __uint(max_entries, 4096); __uint(map_flags, 1 << 19); } ring SEC(".maps");

PROGRAM any(void *ctx) { return 0; }
