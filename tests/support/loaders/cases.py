"""Small objects on which the loaders differ, each for one reason."""

import zlib
from functools import cache

import corereloc
from tests.support import compilers, corpus

_PRELUDE = """
#include <linux/types.h>
#include <linux/bpf.h>
#include <bpf/bpf_helpers.h>
#include <bpf/bpf_core_read.h>
#define CORE __attribute__((preserve_access_index))
#define PROGRAM SEC("raw_tp/sys_enter") int
#define LOOK_UP(map) ({ int key = 0; long *v = bpf_map_lookup_elem(&map, &key); v ? *v : 0; })
#define MAP(kind, name, ...) struct { __uint(type, BPF_MAP_TYPE_##kind); __VA_ARGS__; } name MAPS
#define MAPS SEC(".maps")
#define TABLE __type(key, int); __type(value, long); __uint(max_entries, 4)
struct old_map { unsigned type, key_size, value_size, max_entries, flags, spare[2]; };
struct task_struct { int tgid; int absent; } CORE;
struct event { long a, b; };
"""
_GPL = 'char LICENSE[] SEC("license") = "GPL";'
_BYSTANDER = "PROGRAM bystander(void *c) { return 0; }"

CASES = {
    "static_program": 'SEC("kprobe/vfs_read") static int hidden(void *c) { return 0; }',
    "legacy_maps": """
        struct old_map SEC("maps") first = { BPF_MAP_TYPE_HASH, 4, 8, 4 };
        struct old_map SEC("maps") second = { BPF_MAP_TYPE_ARRAY, 4, 4, 4 };
        PROGRAM fits(void *c) { return LOOK_UP(first); }
        PROGRAM overruns(void *c) { return LOOK_UP(second) >> 8; }
        PROGRAM beyond(void *c) { return LOOK_UP(second) > 1L << 40; }""",
    "legacy_map_sections": """
        struct old_map SEC("maps/first") first = { BPF_MAP_TYPE_HASH, 4, 8, 4 };
        PROGRAM f(void *c) { return LOOK_UP(first); }""",
    "legacy_perf_array": """
        struct old_map SEC("maps") events = { BPF_MAP_TYPE_PERF_EVENT_ARRAY };
        PROGRAM f(void *c) { long v = 0; return bpf_perf_event_output(c, &events, 0, &v, 8); }""",
    "classifier_prefix": 'SEC("classifier/ingress") int f(struct __sk_buff *s) { return s->len; }',
    "xdp_prefix": 'SEC("xdp_filter") int f(struct xdp_md *x) { return XDP_PASS; }',
    "socket_prefix": 'SEC("socket/dns") int f(struct __sk_buff *s) { return s->len; }',
    "tc": 'SEC("tc") int f(struct __sk_buff *s) { return s->len; }',
    "cgroup_suffix": 'SEC("cgroup/connect4/mine") int f(void *c) { return 1; }',
    "unknown_section": 'SEC("mine") int f(void *c) { return 0; }' + _BYSTANDER,
    "optional_program": 'SEC("?fentry/no_such_function") int f(void *c) { return 0; }' + _BYSTANDER,
    "typed_ring": """
        MAP(RINGBUF, events, __uint(max_entries, 4096); __type(value, struct event));
        PROGRAM f(void *c) { long v = 0; return bpf_ringbuf_output(&events, &v, 8, 0); }""",
    "typed_perf_array": """
        MAP(PERF_EVENT_ARRAY, events, __type(value, struct event));
        PROGRAM f(void *c) { long v = 0; return bpf_perf_event_output(c, &events, 0, &v, 8); }""",
    "unrounded_ring": """
        MAP(RINGBUF, events, __uint(max_entries, 10000));
        PROGRAM f(void *c) { long v = 0; return bpf_ringbuf_output(&events, &v, 8, 0); }"""
    + _BYSTANDER,
    "map_of_later_kernels": """
        MAP(BLOOM_FILTER, seen, __type(value, int); __uint(max_entries, 4));
        MAP(HASH, table, TABLE);
        PROGRAM user(void *c) { int v = 0; return bpf_map_peek_elem(&seen, &v); }
        PROGRAM other(void *c) { return LOOK_UP(table); }""",
    "map_of_no_type": "MAP(UNSPEC, table, TABLE);" + _BYSTANDER,
    "numa_node": "MAP(HASH, table, TABLE; __uint(numa_node, 0));" + _BYSTANDER,
    "unknown_map_field": "MAP(HASH, table, TABLE; __uint(colour, 1));" + _BYSTANDER,
    "key_given_twice": "MAP(HASH, table, TABLE; __uint(key_size, 4));" + _BYSTANDER,
    "weak_map": "MAP(HASH, table, TABLE) __weak; PROGRAM f(void *c) { return LOOK_UP(table); }",
    "weak_kconfig": """
        extern int CONFIG_NO_SUCH __kconfig __weak;
        PROGRAM f(void *c) { return CONFIG_NO_SUCH; }""",
    "absent_kconfig": """
        extern int CONFIG_NO_SUCH __kconfig;
        PROGRAM f(void *c) { return CONFIG_NO_SUCH; }"""
    + _BYSTANDER,
    "kconfig": """
        extern int LINUX_KERNEL_VERSION __kconfig, CONFIG_HZ __kconfig;
        PROGRAM f(void *c) { return LINUX_KERNEL_VERSION + CONFIG_HZ; }""",
    "kconfig_typedef": """
        extern __u32 LINUX_KERNEL_VERSION __kconfig;
        PROGRAM f(void *c) { return LINUX_KERNEL_VERSION; }""",
    "kconfig_char": """
        extern char CONFIG_BPF __kconfig;
        PROGRAM f(void *c) { return CONFIG_BPF; }""",
    "kconfig_cookie": """
        extern _Bool LINUX_HAS_BPF_COOKIE __kconfig;
        PROGRAM f(void *c) { return LINUX_HAS_BPF_COOKIE; }""",
    "absent_kfunc": """
        extern void no_such_kfunc(void) __ksym;
        PROGRAM f(void *c) { no_such_kfunc(); return 0; }"""
    + _BYSTANDER,
    "weak_kfunc_of_another_type": """
        extern int bpf_rcu_read_lock(int) __ksym __weak;
        PROGRAM f(void *c) { return bpf_rcu_read_lock ? bpf_rcu_read_lock(0) : 0; }""",
    "kfunc_flavor": """
        extern void bpf_rcu_read_lock___mine(void) __ksym, bpf_rcu_read_unlock(void) __ksym;
        SEC("fentry/vfs_read") int f(void *c) {
            bpf_rcu_read_lock___mine(); bpf_rcu_read_unlock(); return 0;
        }""",
    "typed_ksym": """
        extern const int bpf_prog_active __ksym;
        PROGRAM f(void *c) { return *(int *)bpf_this_cpu_ptr(&bpf_prog_active); }""",
    "undefined_constant": """
        PROGRAM f(void *c) { long v; asm("%0 = set_by_application ll" : "=r"(v)); return v; }""",
    "undefined_function": """
        extern int elsewhere(int);
        PROGRAM f(void *c) { return elsewhere(bpf_get_prandom_u32()); }"""
    + _BYSTANDER,
    "call_to_a_program": """
        SEC("kprobe/vfs_read") __noinline int callee(void) { return bpf_get_prandom_u32(); }
        SEC("kprobe/vfs_write") int f(void *c) { return callee() + 1; }""",
    "cold_subprogram": """
        SEC(".text.unlikely.") static __noinline int cold(void) { return bpf_get_prandom_u32(); }
        PROGRAM f(void *c) { return cold() + 1; }""",
    "module_prefix": 'SEC("fentry/vmlinux:vfs_read") int f(void *c) { return 0; }',
    "no_license": "PROGRAM f(void *c) { return bpf_get_current_task(); }",
    "size_of_absent_type": """
        struct absent { int a; } CORE;
        PROGRAM bare(void *c) { return bpf_core_type_size(struct absent); }
        PROGRAM guarded(void *c) {
            return bpf_core_type_exists(struct absent) ? bpf_core_type_size(struct absent) : 0;
        }""",
    "absent_enumerator": """
        enum pid_type { PIDTYPE_PID, PIDTYPE_ABSENT };
        PROGRAM bare(void *c) { return bpf_core_enum_value(enum pid_type, PIDTYPE_ABSENT); }
        PROGRAM guarded(void *c) {
            if (!bpf_core_enum_value_exists(enum pid_type, PIDTYPE_ABSENT))
                return 0;
            return bpf_core_enum_value(enum pid_type, PIDTYPE_ABSENT);
        }""",
    "type_matches": "PROGRAM f(void *c) { return bpf_core_type_matches(struct task_struct); }",
    "resized_signed_field": """
        struct task_struct___narrow { short tgid; } CORE;
        SEC("tp_btf/task_newtask") int f(__u64 *c) {
            return ((struct task_struct___narrow *)c[0])->tgid > 3;
        }""",
    "shrunken_field": """
        struct task_struct___wide { unsigned long flags; } CORE;
        volatile long out;
        SEC("tp_btf/task_newtask") int f(__u64 *c) {
            out = ((struct task_struct___wide *)c[0])->flags;
            return 0;
        }""",
    "error_in_unused_function": """
        __noinline int unused(struct task_struct *tasks) { return tasks[100].tgid; }"""
    + _BYSTANDER,
    "floats": """
        struct sample { long count; struct { double *means[2]; } *more; };
        MAP(HASH, samples, __type(key, int); __type(value, struct sample); __uint(max_entries, 4));
        static __noinline int count(volatile struct sample *s) { return s->count; }
        PROGRAM in_map(void *c) { return LOOK_UP(samples); }
        PROGRAM in_prototype(void *c) { struct sample s = { (long)c }; return count(&s); }"""
    + _BYSTANDER,
    "float_variable": "volatile float scale; PROGRAM f(void *c) { return *(volatile int *)&scale; }"
    + _BYSTANDER,
    "bare_syscall_name": 'SEC("kprobe/sys_execve") int f(void *c) { return 0; }',
}


@cache
def _built():
    def fill(folder):
        flags = (f"-I{corpus.libbpf_source()}/include/uapi", *compilers.with_libbpf_headers())
        for name, text in CASES.items():
            source = folder / f"{name}.c"
            source.write_text("\n".join((_PRELUDE, "" if name == "no_license" else _GPL, text)))
            compilers.clang(source, folder / f"{name}.o", *flags)

    stamp = zlib.crc32(repr((_PRELUDE, CASES)).encode())
    return corpus.stored(f"loader-cases-{stamp:08x}", fill)


def path(name):
    return _built() / f"{name}.o"


def objects():
    return corereloc.open_objects(list(map(path, CASES)))
