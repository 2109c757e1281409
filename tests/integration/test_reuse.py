"""Kernels of a fleet share outcomes, and each cell is still what that kernel gives alone."""

import gc
import weakref

import pytest

import corereloc
from corereloc.api.check import checking
from corereloc.recording import Inquirer
from corereloc.verifier.walks import Walker
from tests.support import corpus, perturb, programs


@pytest.fixture
def recordings(monkeypatch):
    made, record = [], Inquirer.record

    def noted(*arguments):
        outcome, recording = record(*arguments)
        made.append(recording)
        return outcome, recording

    monkeypatch.setattr(Inquirer, "record", noted)
    return made


def neighbours(tmp_path, name, patch_levels):
    """Each has a third of its structs laid out otherwise, and every other one many new names."""
    btf, paths = corpus.kernel(name).btf, []
    series = corpus.kernel(name).version_bounds[0][:2]
    for number in patch_levels:
        paths.append(tmp_path / "{}.{}.{}-200.fc40.x86_64.btf".format(*series, number))
        is_odd = number % 2
        paths[-1].write_bytes(
            perturb.renamed(btf, number, 1 / 40) if is_odd else perturb.drifted(btf, number)
        )
    return paths


@pytest.mark.parametrize("loader", ["libbpf", "cilium", "aya"])
@pytest.mark.parametrize("name", ["debian-5.10", "debian-newest"])
def test_every_cell_is_as_without_reuse(tmp_path, recordings, name, loader):
    paths = [*programs.all_for_real_kernels(), *corpus.tool_objects()[::2]]
    objects, setup = corereloc.open_objects(paths), corereloc.Setup(loader=loader)
    kernels = neighbours(tmp_path, name, range(2, 8))
    report = corereloc.matrix(objects, kernels, setup=setup, jobs=1)
    for column in report.columns:
        assert column == corereloc.check(paths, column.kernel, setup=setup, jobs=1).columns[0]
    # Some outcomes had to be worked out again, and most did not.
    assert len(objects) < len(recordings) < 3 * len(objects)
    assert not any(recording.is_spoilt for recording in recordings)


def cells_in_both_orders(obj, kernels, setup=None):
    alone = [corereloc.check(obj, kernel, setup=setup).cells[0] for kernel in kernels]
    for order in (kernels, kernels[::-1]):
        together = corereloc.matrix(obj, order, setup=setup, jobs=1).cells
        assert sorted(together, key=alone.index) == alone
    return alone


SCHEDULER = """
char LICENSE[] SEC("license") = "GPL";
struct task_struct { int pid; } CORE;
extern struct task_struct *bpf_task_from_pid(int) __attribute__((section(".ksyms"), weak));
extern void bpf_task_release(struct task_struct *) __attribute__((section(".ksyms"), weak));
struct sched_ext_ops { int (*init)(void); char name[128]; };
SEC("struct_ops.s/init") int start(void *ctx) {
    struct task_struct *task = bpf_task_from_pid(1);
    volatile int pid = task->pid;
    bpf_task_release(task);
    return 0;
}
SEC(".struct_ops.link") struct sched_ext_ops ops = { .init = (void *)start, .name = "x" };
"""


def test_a_callback_is_walked_again_where_the_kernel_has_its_struct(build):
    kernels = [corpus.bare_btf(name) for name in ("debian-6.12", "debian-newest")]
    without, with_it = cells_in_both_orders(build(SCHEDULER), kernels)
    assert "unproved" not in [finding.code for finding in without.findings]
    assert "unproved" in [finding.code for finding in with_it.findings]


KEYED = """
char LICENSE[] SEC("license") = "GPL";
struct pair { int a, b; };
struct item { struct pair pair; } CORE;
struct {
    int (*type)[1], (*max_entries)[8], (*key_size)[4], (*value_size)[4];
} seen SEC(".maps");
PROGRAM look(unsigned long *arguments) {
    struct pair pair;
    ((long (*)(void *, int, void *))113)(&pair, 8, &((struct item *)arguments[1])->pair);
    return ((void *(*)(void *, void *))1)(&seen, &pair) != 0;
}
"""


def test_a_size_that_is_set_for_some_kernels_counts_only_there(build):
    kernels = [
        build(f"struct pair {{ int a, new, b; }}; struct item {{ struct pair pair; {more} }} item;")
        for more in ("", "int extra;")
    ]
    wider = corereloc.When(corereloc.Setup(maps={"seen": {"key_size": 8}}), has=["item.extra"])
    cells = cells_in_both_orders(build(KEYED), kernels, corereloc.Setup(when=[wider]))
    misread = ["changed-layout" in [finding.code for finding in cell.findings] for cell in cells]
    assert misread == [False, True]


def test_nothing_that_is_kept_holds_on_to_a_kernel(tmp_path):
    objects = corereloc.open_objects([*programs.all_for_real_kernels(), *corpus.tool_objects()])
    judge = checking(objects, corereloc.Setup(), kernels=2)
    for path in neighbours(tmp_path, "debian-5.10", (2, 3)):
        kernel = corereloc.open_kernel(path)
        types = weakref.ref(kernel.btf)
        judge(kernel)
        del kernel
        gc.collect()
        assert types() is None


STATEMENT = "if (wanted & (1L << {bit})) total += item->m{number}; total ^= total >> 3;"
LARGE = """
struct item {{ {members} int guard; }} CORE;
PROGRAM large(unsigned long *arguments) {{
    struct item *item = (void *)arguments[0];
    volatile unsigned long total = 0, wanted = arguments[1];
    if (!EXISTS(item->guard)) total = item->m0;
    {statements}
    return total & 1;
}}
"""


def test_a_survey_finds_the_poison_that_a_search_does(build, monkeypatch):
    def members(*missing):
        return " ".join(f"long m{number};" for number in range(300) if number not in missing)

    statements = "\n".join(STATEMENT.format(bit=n % 31, number=n) for n in range(1, 300))
    obj = build(LARGE.format(members=members(), statements=statements))
    kernels = [
        build(f"struct item {{ {members(*missing)} {guard} }} item;")
        for missing in ((40,), (0,), (299,), (7, 250))
        for guard in ("int guard;", "")
    ]
    surveyed, use = [], Walker._surveyed
    monkeypatch.setattr(Walker, "_surveyed", lambda *a: surveyed.append(use(*a)) or surveyed[-1])
    together = corereloc.matrix(obj, kernels, jobs=1).cells
    assert len(surveyed) == 7 and all(surveyed)
    assert [cell.verdict for cell in together].count("loads") == 1
    assert together == [corereloc.check(obj, cell.kernel).cells[0] for cell in together]
    monkeypatch.setattr(Walker, "_surveyed", lambda *_: None)
    assert corereloc.matrix(obj, kernels, jobs=1).cells == together
