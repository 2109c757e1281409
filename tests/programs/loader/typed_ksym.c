#include "common.h"

struct rq { unsigned nr_running; } CORE;
extern const struct rq runqueues __ksym __weak;
extern const int no_such_variable __ksym __weak;

PROGRAM per_cpu(void *ctx) { return ((struct rq *)bpf_this_cpu_ptr(&runqueues))->nr_running; }
PROGRAM absent(void *ctx) { return &no_such_variable ? POISON : 0; }
