"""The lines that a finding's help prints settle it, once they are pasted into corereloc.toml."""

import tomllib

import pytest

from corereloc import cli, settings, tomltext
from corereloc.capabilities.rows import all_rows
from corereloc.model.verdict import Column, Finding, Outcome, Report
from tests.unit.application.conftest import HOOKS, MAP, SIZED
from tests.unit.rules.loading import test_maps

FINE = HOOKS.format("vfs_read", "vfs_read")
ODD = r'int odd(void *c) __asm__("a\"b\\ [c]*\t\303\251\033");'
CASES = [
    ("kernel =", HOOKS.format("gone", "vfs_read")),
    ('lacks = "btf_trace_gone"', FINE + 'SEC("tp_btf/gone") int event(void *c) { return 0; }'),
    ("one_of =", FINE + 'SEC("kprobe/sys_enter") int slow(void *c) { return 0; }'
     'SEC("raw_tp/sys_enter") int fast(void *c) { return 0; }'),
    ('lacks = "map-arena"', FINE + MAP.format(type=33, fields=SIZED, name="heap")),
    ("maps.wide.flags = 0", FINE + MAP.format(
        type=1, fields=SIZED + "NUMBER(map_flags, 1 << 19);", name="wide")),
    ("max_entries =", FINE + MAP.format(type=27, fields="", name="ring")),
    ("[maps.outer.inner]", FINE + MAP.format(
        type=13, fields="NUMBER(max_entries, 1); NUMBER(key_size, 4);", name="outer")),
    ('filter = "tc"', FINE + 'SEC("classifier/in") int filter(void *c) { return 0; }'),
    ('lacks = "file.gone"', FINE + """
        struct file { int gone; } __attribute__((preserve_access_index));
        SEC("kprobe/vfs_read") int reads(void *c) {
            int n;
            read_kernel(&n, 4, &((struct file *)current_task())->gone);
            return n;
        }"""),
    ("it loads these apart", FINE + MAP.format(type=3, fields=SIZED, name="jumps") + """
        #define JUMP { ((long (*)(void *, void *, int))12)(c, &jumps, 0); return 0; }
        SEC("socket") int filter(void *c) JUMP
        SEC("xdp") int early(void *c) JUMP"""),
    ("[sections]", FINE + ODD + 'SEC("mine") int odd(void *c) { return 0; }'),
    ("skip =", FINE + ODD + 'SEC("tp_btf/gone") int odd(void *c) { return 0; }'),
]  # fmt: skip


def _settings(cells):
    return [f["settings"] for cell in cells for f in cell["findings"] if "settings" in f]


@pytest.mark.parametrize(("expected", "source"), CASES, ids=[case[0] for case in CASES])
def test_pasting_the_help_settles_the_finding(project, expected, source):
    (lines,) = _settings(project(source)[1])
    assert expected in lines
    status, cells = project(source, lines, "--strict")
    assert (status, cells[0]["verdict"], _settings(cells)) == (0, "loads", [])


@pytest.mark.parametrize(("expected", "source"), CASES, ids=[case[0] for case in CASES])
def test_among_several_objects_the_help_is_for_one(project, expected, source):
    sources = {'a "b" [c].o': source, "other.o": source}
    lines, _ = _settings(project(sources)[1])
    _, (mended, other) = project(sources, lines)
    assert (len(_settings([mended])), len(_settings([other]))) == (0, 1)


def test_a_callback_that_the_kernel_lacks_is_cleared_by_the_help(checked, tmp_path):
    source, kernel = test_maps.OPERATIONS, test_maps.KERNEL
    (lines,) = [finding.settings for finding in checked(source, kernel).findings]
    assert 'lacks = "ops.later"' in lines
    (tmp_path / "pasted.toml").write_text(lines)
    pasted = settings.load(str(tmp_path / "pasted.toml")).setup
    assert checked(source, kernel, when=pasted.when).verdict == "loads"


def test_the_help_names_a_loader_that_takes_the_object(project):
    source = FINE + 'SEC("socket") static int hidden(void *c) { return 0; }'
    (lines,) = _settings(project(source)[1])
    assert project(source, lines)[0] == 0
    conditional = '[[when]]\nkernel = "6.1"\nskip = ["always"]'
    assert project(source, conditional, "--loader", "cilium")[0] == 0


def _when(series, program="f"):
    return f'[[when]]\nkernel = "=={series}"\nskip = ["{program}"]'


@pytest.mark.parametrize(
    ("by_release", "conditions"),
    [
        ({"5.10.1": _when("5.10"), "5.10.9": _when("5.10"), "6.1.0": None}, ["==5.10"]),
        ({"5.10.1": _when("5.10"), "6.1.0": _when("6.1"), "6.6.0": None}, [">=5.10, <=6.1"]),
        ({"5.10.1": _when("5.10"), "6.1.0": None, "6.6.0": _when("6.6")}, ["==5.10", "==6.6"]),
        ({"5.10.1": _when("5.10"), "6.1.0": _when("6.1", "g")}, ["==5.10", "==6.1"]),
    ],
)
def test_the_help_covers_every_series_that_has_the_problem(by_release, conditions):
    def column(release, lines):
        findings = (Finding("cannot-attach", "warning", "gone", "hook", settings=lines),)
        return Column(release, release, (Outcome("loads", findings=findings if lines else ()),))

    (problem,) = Report("check", ["a.o"], [column(*each) for each in by_release.items()]).problems
    tables = tomllib.loads(problem.finding.settings)["when"]
    assert [table["kernel"] for table in tables] == conditions


def test_any_text_is_written_as_valid_toml():
    text = "".join(map(chr, range(0x300))) + "\N{RIGHT-TO-LEFT OVERRIDE}\U0001f600"
    written = "\n".join(tomltext.assignments({text: [text, text]}, "a.b"))
    assert tomllib.loads(written) == {"a.b": {text: [text, text]}}


def test_explain_lists_every_capability(capsys):
    assert cli.main(["explain", "capabilities"]) == 0
    listed = {line.partition(":")[0] for line in capsys.readouterr().out.splitlines()}
    assert set(all_rows()) <= listed
