"""What applications in Go leave to themselves, on a real kernel: targets, sizes and variables."""

import pytest

import corereloc
from corereloc.capabilities.map_flags import FLAGS
from corereloc.loader.abi import MAP_TYPES
from tests.support import corpus, findings, guests

CILIUM = corereloc.Setup(loader="cilium")
LABELS = {
    "numbered": "kprobe/skb-1",
    "numbered_too": "kprobe.multi/skb-2",
    "generic": "kprobe/generic_kprobe",
    "bare_syscall": "kprobe/sendto",
    "syscall_event": "tracepoint/syscalls/sendto",
    "with_category": "raw_tracepoint/oom/mark_victim",
}
# One is inlined or gone, and the other is misspelt.
MEANT = {"kfree_skb": "kprobe/kfree_skb", "on_read": "kprobe/vfs_reed"}


@pytest.fixture
def on_real_kernel(build):
    def check(source, setup=CILIUM):
        obj = build(findings.HELPERS + findings.GPL + source)
        return corereloc.check(obj, corpus.kernel("debian-6.12"), setup=setup).cells[0]

    return check


def programs_with(code, cell):
    return {name for finding in cell.findings if finding.code == code for name in finding.programs}


def test_a_section_is_only_a_label_where_the_application_attaches(on_real_kernel):
    sections = LABELS | MEANT
    source = "".join(
        f'SEC("{s}") int {name}(void *c) {{ return 0; }}' for name, s in sections.items()
    )
    cell = on_real_kernel(source)
    assert programs_with("placeholder-target", cell) == set(LABELS)
    assert programs_with("cannot-attach", cell) == set(MEANT)
    with_libbpf = on_real_kernel(source, corereloc.Setup(loader="libbpf"))
    assert programs_with("cannot-attach", with_libbpf) == set(sections)


def test_several_names_that_no_kernel_has_had_are_labels(on_real_kernel):
    invented, real = ("packet_is_born", "packet_is_lost"), ("blk_account_io_start", "kfree_skb")
    cell = on_real_kernel(
        "".join(f'SEC("kprobe/{n}") int {n}(void *c) {{ return 0; }}' for n in invented + real)
    )
    assert programs_with("placeholder-target", cell) == set(invented)
    assert programs_with("cannot-attach", cell) == set(real)


def test_only_a_section_that_says_tcx_needs_it(build):
    obj = build(
        "".join(f'SEC("{n}/ingress") int {n}(void *c) {{ return 0; }}' for n in ("tc", "tcx"))
    )
    (cell,) = corereloc.check(obj, corpus.kernel("debian-6.1"), setup=CILIUM).cells
    assert programs_with("cannot-attach", cell) == {"tcx"}


@pytest.mark.parametrize(("use", "is_misread"), [("__builtin_bswap16", False), ("", True)])
def test_a_load_that_is_too_wide_harms_only_through_its_extra_bytes(
    on_real_kernel, use, is_misread
):
    cell = on_real_kernel(f"""
        struct bpf_sock {{ unsigned dst_port; }} CORE;
        struct __sk_buff {{ struct bpf_sock *sk; }} CORE;
        unsigned port;
        SEC("cgroup_skb/egress") int f(struct __sk_buff *skb) {{
            struct bpf_sock *sk = skb->sk;
            if (sk) port = {use}(sk->dst_port);
            return 1;
        }}""")
    assert bool(programs_with("changed-size", cell)) == is_misread


@pytest.mark.parametrize(
    ("values", "severities"), [({}, ["warning"]), ({"at": 0}, ["error"]), ({"at": 4}, [])]
)
def test_a_misread_is_not_proved_by_a_default(on_real_kernel, values, severities):
    source = """
        struct file { unsigned f_flags; } CORE;
        const volatile int at = 0;
        unsigned flags;
        SEC("fentry/do_truncate") int f(unsigned long *c) {
            struct file *file;
            read_kernel(&file, 8, c + at);
            return read_kernel(&flags, 4, &file->f_flags) & 0;
        }"""
    cell = on_real_kernel(source, corereloc.Setup(values=values))
    assert [f.severity for f in cell.findings if f.code == "moved-argument"] == severities


@pytest.mark.parametrize(("call", "severity"), [("connect", "warning"), ("openat", "error")])
def test_a_bare_syscall_may_stand_for_the_function_inside_its_wrapper(
    on_real_kernel, call, severity
):
    cell = on_real_kernel(f"""
        struct pt_regs {{ long si; }} CORE;
        long second;
        SEC("kprobe/sys_{call}") int f(struct pt_regs *c) {{ second = c->si; return 0; }}""")
    assert [f.severity for f in cell.findings if f.code == "moved-argument"] == [severity]


def test_a_ring_of_no_valid_size_is_settled_by_its_size(on_real_kernel):
    cell = on_real_kernel("""
        struct { NUMBER(type, 27); NUMBER(max_entries, 1); } events SEC(".maps");
        PROGRAM f(void *c) { return 0; }""")
    assert cell.findings[0].settings.endswith("[maps.events]\nmax_entries = 4096")


def test_a_function_that_the_application_splices_in_spoils_no_other_verdict(build):
    obj = build(f"""{findings.GPL}
        extern int spliced_in(int);
        PROGRAM caller(void *c) {{ return spliced_in(1); }}
        PROGRAM overrun(long *c) {{ return c[100]; }}""")
    (cell,) = corereloc.verify(obj, corpus.kernel("debian-6.12"), setup=CILIUM).cells
    assert [program.verdict for program in cell.programs] == ["fails", "fails"]


@pytest.mark.parametrize("name", ["debian-5.10", "debian-newest"])
def test_the_flags_of_maps_that_need_types_or_an_inner_map(build, name):
    inner = "struct inner { NUMBER(type, 2); NUMBER(max_entries, 1); int *key, *value; };"
    of_maps = "NUMBER(max_entries, 1); int *key; struct inner *values[];"
    shapes = dict.fromkeys(("array_of_maps", "hash_of_maps"), (0, of_maps))
    storage = ("sk_storage", "inode_storage", "task_storage", "cgrp_storage")
    shapes |= dict.fromkeys(storage, (1, "int *key; long *value;"))
    source = "".join(
        f"""struct {{
            NUMBER(type, {MAP_TYPES.index(kind)}); NUMBER(map_flags, {flags | 1 << bit}); {fields}
        }} {kind}_{bit} SEC(".maps");
        PROGRAM f_{kind}_{bit}(void *c) {{ asm volatile("" :: "r"(&{kind}_{bit})); return 0; }}"""
        for kind, (flags, fields) in shapes.items()
        for bit in FLAGS
    )
    obj, kernel = build(findings.HELPERS + findings.GPL + inner + source), corpus.kernel(name)
    predicted, real = (
        guests.by_program(command(obj, kernel, setup=CILIUM))
        for command in (corereloc.check, corereloc.verify)
    )
    assert predicted == real
    assert {"loads", "fails"} == set(real.values())
