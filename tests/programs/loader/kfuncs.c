#include "common.h"

extern void bpf_rcu_read_lock(void) __ksym __weak;
extern void bpf_rcu_read_unlock(void) __ksym __weak;
extern void no_such_kfunc(void) __ksym __weak;
extern int bpf_rcu_read_lock___other(int) __ksym __weak;
extern const void no_such_symbol __ksym __weak;
extern const void schedule __ksym;

SEC("tp_btf/sched_switch") int checked(void *ctx)
{
	if (bpf_ksym_exists(bpf_rcu_read_lock)) {
		bpf_rcu_read_lock();
		bpf_rcu_read_unlock();
	}
	return 0;
}

SEC("tp_btf/sched_switch") int unchecked(void *ctx) { no_such_kfunc(); return 0; }
SEC("tp_btf/sched_switch") int other_prototype(void *ctx) { return bpf_rcu_read_lock___other(1) & 0; }
PROGRAM absent_symbol(void *ctx) { return &no_such_symbol ? POISON : 0; }
PROGRAM present_symbol(void *ctx) { long at = (long)&schedule; barrier_var(at); return at ? 0 : POISON; }
