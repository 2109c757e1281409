/* A key that is longer than the stack. */
#include "common.h"

struct { __uint(type, BPF_MAP_TYPE_HASH); __uint(max_entries, 1); __type(key, char[513]); __type(value, int); } table SEC(".maps");

PROGRAM any(void *ctx) { return 0; }
