"""`check` beyond the verdicts that the differential suite holds it to."""

import json

import pytest

import corereloc
from corereloc import Setup
from corereloc.rules import registry
from corereloc.verifier import merging
from tests.support import compilers, corpus, guests, perturb, programs
from tests.support.misreads import HEAD


def cell_of(name, kernel, **setup):
    return corereloc.check(programs.path(name), kernel, setup=Setup(**setup)).cells[0]


def test_poison_behind_a_default_names_the_variable():
    kernel = corpus.kernel("debian-6.12")
    (note,) = cell_of("guards", kernel, programs=["rodata_off"]).findings
    assert (note.code, note.severity, "`off`" in note.message) == (
        "conditional-poison",
        "note",
        True,
    )
    assert cell_of("guards", kernel, programs=["rodata_off"], values={"off": 0}).findings == ()
    (error,) = cell_of("guards", kernel, programs=["rodata_off"], values={"off": 1}).findings
    assert [step.text for step in error.steps] == ["`off` is 1"]


def test_what_the_files_do_not_tell_is_unknown(tmp_path):
    bare = corpus.bare_btf("debian-6.1")
    cell = cell_of("kconfig", bare)
    assert {program.verdict for program in cell.programs} == {"unknown"}
    assert "--kconfig" in cell.findings[0].fix
    # The release says 6.1.0, and the program asks whether it is before 6.1.20.
    assert cell_of("guards", bare, programs=["by_version"]).verdict == "unknown"
    assert (
        cell_of("guards", corpus.bare_btf("debian-5.10"), programs=["by_version"]).verdict
        == "fails"
    )
    (config := tmp_path / "config").write_text(corpus.kernel("debian-6.1").config.text)
    supplied = corereloc.open_kernel(bare, kconfig=config)
    assert cell_of("guards", supplied, programs=["by_version"]).verdict == "loads"


@pytest.mark.corereloc_kernels(*corpus.CLOUD_KERNELS)
def test_a_kernel_with_no_name_is_judged_by_its_btf(kernel):
    named, nameless = kernel.target, corereloc.open_kernel(bytes(kernel.target.btf.data))
    for name in ("instructions", "subprograms", "modified-ctx", "callbacks"):
        assert cell_of(name, nameless).programs == cell_of(name, named).programs


def test_external_btf_serves_relocations_only():
    kernel = corereloc.open_kernel(corpus.bare_btf("debian-5.10"), external_btf=True)
    verdicts = {p.name: p.verdict for p in cell_of("attach-target", kernel).programs}
    assert (verdicts["kprobe_switch"], verdicts["fentry_switch"]) == ("loads", "fails")
    assert cell_of("renamed-ladder", kernel).verdict == "loads"


def test_another_architecture(build):
    cell = cell_of("modified-ctx", corpus.kernel("debian-6.12-arm64"))
    assert (cell.verdict, [f.code for f in cell.findings]) == ("fails", ["wrong-architecture"])
    big = corereloc.check(
        build("PROGRAM f(void *c) { return 0; }", target="bpfeb"), corpus.kernel("debian-6.1")
    )
    assert [f.code for f in big.cells[0].findings] == ["wrong-architecture"]


@pytest.mark.parametrize(
    ("source", "code"),
    [
        (
            'struct { int type; } old SEC("maps"); PROGRAM g(void *c) { return 0; }',
            "invalid-object",
        ),
        (
            "extern int elsewhere(void); PROGRAM g(void *c) { return elsewhere(); }",
            "invalid-object",
        ),
        (
            'extern _Bool CONFIG_OVERLAY_FS SEC(".kconfig");'
            "PROGRAM g(void *c) { return CONFIG_OVERLAY_FS; }",
            "incompatible-extern",
        ),
        (
            'extern int bpf_rcu_read_lock(int) SEC(".ksyms");'
            "PROGRAM g(void *c) { return bpf_rcu_read_lock(1); }",
            "incompatible-extern",
        ),
        ("PROGRAM g(void *c) { return ((long (*)(void))35)() > 0; }", "needs-gpl"),
        (
            'char LICENSE[] SEC("license") = "GPL";'
            'SEC("fentry/vfs_read") int g(long *c) { return c[7] > 0; }',
            "moved-argument",
        ),
    ],
)
def test_the_rest_of_the_loader_agrees_with_libbpf(build, source, code):
    obj, kernel = corereloc.open_object(build(source)), corpus.kernel("debian-6.12")
    (cell,) = corereloc.check(obj, kernel).cells
    assert (cell.verdict, [f.code for f in cell.findings]) == ("fails", [code])
    assert guests.libbpf_verdicts([obj], kernel)[0][obj.label, ""].verdict == "fails"


def test_too_many_paths_is_never_a_guess(build):
    """Each test doubles the paths. The poison is dead, but no verifier gets to see that."""
    tests = "sum *= 2; if (bpf_get_prandom_u32()) { one++; sum += 2; } barrier_var(sum);" * 40
    source = f"""{HEAD} struct task_struct {{ int absent; }} CORE;
        PROGRAM f(void *c) {{ long sum = 0; {tests}
        return sum == 1L << 50 ? OFFSET(((struct task_struct *)0)->absent) : 0; }}"""
    (cell,) = corereloc.check(
        build(source, *compilers.with_libbpf_headers()), corpus.kernel("debian-6.12")
    ).cells
    assert (cell.verdict, [finding.code for finding in cell.findings]) == ("fails", ["too-complex"])


def test_kernels_with_the_same_guards_share_one_walk(monkeypatch):
    walks, original = [], merging.walk
    monkeypatch.setattr(merging, "walk", lambda *given: walks.append(1) or original(*given))
    names = ("debian-6.1", "debian-6.1-rt", "debian-6.12", "debian-6.12-arm64")
    report = corereloc.matrix(
        programs.path("renamed-ladder"), list(map(corpus.kernel, names)), jobs=1
    )
    assert ([cell.verdict for cell in report.cells], len(walks)) == (
        ["loads"] * 2 + ["fails"] * 2,
        2,
    )


def test_sharing_walks_changes_no_answer():
    bases = [corpus.kernel(name) for name in corpus.CLOUD_KERNELS]
    kernels = [
        corereloc.open_kernel(perturb.renamed(base.btf, 3, 1 / 30)) for base in bases
    ] + bases
    objects = programs.whole_corpus()
    shared = {column.outcomes for column in corereloc.matrix(objects, kernels, jobs=1).columns}
    assert shared == {corereloc.check(objects, kernel).columns[0].outcomes for kernel in kernels}


def test_the_matrix_says_where_each_program_loads(cli):
    words = (
        "matrix",
        programs.path("attach-target"),
        programs.path("enum-renumbered"),
        "--kernels",
        *corpus.CLOUD_KERNELS,
    )
    text = " ".join(cli(*words).stdout.split())
    assert "fentry_unlink: loads from debian-5.10, breaks at debian-newest" in text
    assert "unguarded: loads from debian-6.1 " in text
    support = {
        s["program"]: s for s in json.loads(cli(*words, "--format", "json").stdout)["support"]
    }
    assert (support["fentry_switch"]["oldest"], support["fentry_switch"]["breaks"]) == (
        "debian-5.10",
        ["debian-6.1"],
    )


@pytest.mark.parametrize(
    ("words", "status"),
    [
        ((), 1),
        (("--ignore", "missing-target"), 0),
        (("--ignore", "missing-target:fentry_*"), 0),
        (("--ignore", "missing-target:finish_*"), 0),
        (("--ignore", "missing-target:other"), 1),
        (("--skip", "fentry_switch"), 0),
        (("--skip", "fentry_switch", "--strict"), 1),
        (("--ignore", "missing-targte"), 2),
        (("--program", "typo"), 2),
        (("--set", "typo=1"), 2),
    ],
)
def test_exit_status(cli, words, status):
    assert (
        cli("check", programs.path("attach-target"), "--btf", "debian-6.1", *words).returncode
        == status
    )


def test_explain(cli):
    assert all(code in cli("explain").stdout for code in ("live-poison", "cannot-ask"))
    assert registry.rule_for("changed-size").title in cli("explain", "changed-size").stdout
    assert cli("explain", "nothing").returncode == 2


def test_arguments_on_the_stack_are_unknown_where_the_kernel_takes_them(build):
    # The word stores R1 at R11 - 8.
    obj = build('PROGRAM f(void *c) { asm volatile(".8byte 0xfff81b7b"); return 0; }')
    report = corereloc.matrix(obj, [corpus.bare_btf(n) for n in ("debian-6.12", "debian-newest")])
    assert [cell.verdict for cell in report.cells] == ["fails", "unknown"]
