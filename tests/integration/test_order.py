"""An answer depends on its inputs alone: never on the order of programs, objects or kernels."""

import os
import random
import shutil

import pytest

import corereloc
from corereloc.fleet import pool
from corereloc.rules.suspects import Suspects
from tests.support import corpus, programs

PRELUDE = """
char LICENSE[] SEC("license") = "GPL";
static long (*read_kernel)(void *to, unsigned size, const void *from) = (void *)113;
extern int LINUX_KERNEL_VERSION SEC(".kconfig");
extern int CONFIG_NARROW SEC(".kconfig") __attribute__((weak));
struct item { unsigned long x; int gone, never; } CORE;
#define SHARED static __attribute__((noinline, unused)) long
#define READ(item, size) ({ unsigned long v = 0; read_kernel(&v, size, &(item)->x); v; })
#define SPIN(rounds) for (long i = 0; i < rounds; i++) \\
    asm volatile(".rept 50\\nr9 = 1\\n.endr" : "+r"(i) : : "r9")
SHARED read_sized(struct item *item, unsigned size) { return READ(item, size); }
SHARED read_carefully(struct item *item) {
    unsigned long value = READ(item, 8);
    return SIZE(item->x) == 4 ? (unsigned)value : value;
}
SHARED read_carelessly(struct item *item) { return READ(item, 8); }
"""
BODIES = {
    "careful": "long v = READ(item, 8); return SIZE(item->x) == 4 ? (unsigned)v == 1 : v == 1;",
    "careless": "return READ(item, 8) == 1;",
    "both_ways": "return read_carefully(item) + read_carelessly(item);",
    "both_ways_reversed": "return read_carelessly(item) + read_carefully(item);",
    "relocated_size": "return read_sized(item, SIZE(item->x));",
    "fixed_size": "return read_sized(item, 8);",
    "guarded": "return EXISTS(item->gone) ? item->gone : 0;",
    "endless": "SPIN(1L << 40); return item->gone;",
    "endless_too": "SPIN(1L << 40); return item->gone + 1;",
    "endless_as_well": "SPIN(1L << 40); return item->gone + 2;",
    "victim": "SPIN(200); return item->never;",
}
KERNELS = {
    "narrow": "struct item { unsigned x, y; int gone; } item;",
    "wide": "struct item { unsigned long x; int gone; } item;",
    "gone": "struct item { unsigned x, other; } item;",
}


def source(bodies):
    program = "PROGRAM {}(struct item **arguments) {{ struct item *item = *arguments; {} }}\n"
    return PRELUDE + "".join(program.format(*pair) for pair in bodies.items())


def pick(*names):
    return source({name: BODIES[name] for name in names})


def by_program(cell):
    return {
        program.name: (
            program.verdict,
            {(*f.cause, f.message) for f in cell.findings if program.name in f.programs},
        )
        for program in cell.programs
    }


def misreads(cell):
    return {
        name: finding.severity
        for finding in cell.findings
        if finding.code == "changed-size"
        for name in finding.programs
    }


@pytest.mark.parametrize("names", [("careful", "careless"), ("careless", "careful")])
def test_only_the_careless_program_is_blamed(build, names):
    (cell,) = corereloc.check(build(pick(*names)), build(KERNELS["narrow"])).cells
    assert misreads(cell) == {"careless": "error"}


def test_a_careful_subprogram_does_not_excuse_a_careless_one(build):
    obj = build(pick("both_ways", "both_ways_reversed"))
    (cell,) = corereloc.check(obj, build(KERNELS["narrow"])).cells
    assert misreads(cell) == {"both_ways": "error", "both_ways_reversed": "error"}


@pytest.mark.parametrize("hopeless", [2, 3])
def test_hopeless_programs_do_not_starve_a_later_one(build, hopeless):
    obj = build(pick(*["endless", "endless_too", "endless_as_well"][:hopeless], "victim"))
    report = corereloc.matrix(obj, [build(KERNELS["gone"]), build(KERNELS["narrow"])], jobs=1)
    assert [by_program(cell)["victim"][0] for cell in report.cells] == ["fails", "fails"]


@pytest.mark.parametrize("hopeless", [0, 3])
def test_workers_for_one_kernel_change_nothing(build, monkeypatch, hopeless):
    names = [
        "careful",
        "careless",
        "victim",
        *["endless", "endless_too", "endless_as_well"][:hopeless],
    ]
    obj, kernel = build(pick(*names)), build(KERNELS["narrow"])
    (alone,) = corereloc.check(obj, kernel, jobs=1).cells
    monkeypatch.setattr(pool, "_PATIENCE_SECONDS", -1)
    forks, fork = [], os.fork
    monkeypatch.setattr(os, "fork", lambda: forks.append(1) or fork())
    assert corereloc.check(obj, kernel, jobs=2).cells == [alone]
    assert forks and alone.findings


GUARDS = {
    "early": ("return LINUX_KERNEL_VERSION < 0x050a50 ? READ(item, 8) : 3;", "warning"),
    "late": ("return LINUX_KERNEL_VERSION >= 0x050a50 ? READ(item, 8) : 3;", "warning"),
    "all_but_one": ("return LINUX_KERNEL_VERSION != 0x050a50 ? READ(item, 8) : 3;", "warning"),
    "by_config": ("return CONFIG_NARROW ? 3 : READ(item, 8);", "warning"),
    "by_flag": (
        "volatile int old = 0; if (!CONFIG_NARROW) old = 1; return old && READ(item, 8);",
        "warning",
    ),
    "whole_series": ("return LINUX_KERNEL_VERSION < 0x060000 ? READ(item, 8) : 3;", "error"),
    "after_a_guard": ("if (CONFIG_NARROW) READ(item, 4); return READ(item, 8);", "error"),
}


def test_a_misread_that_only_may_be_live_is_a_warning(build, tmp_path):
    kernel = shutil.copy(build(KERNELS["narrow"]), tmp_path / "linux-5.10.btf")
    obj = build(source({name: body for name, (body, _) in GUARDS.items()}))
    (cell,) = corereloc.check(obj, kernel).cells
    assert misreads(cell) == {name: severity for name, (_, severity) in GUARDS.items()}


def test_no_order_of_programs_or_kernels_changes_a_verdict(build):
    kernels, names = [build(text) for text in KERNELS.values()], list(BODIES)
    rng, results = random.Random(10), []
    for jobs in (1, 2, 1):
        report = corereloc.matrix(build(pick(*names)), kernels, jobs=jobs)
        results.append({cell.kernel: (cell.verdict, by_program(cell)) for cell in report.cells})
        rng.shuffle(names)
        rng.shuffle(kernels)
    assert results[1:] == results[:-1]
    assert {verdict for _, found in results[0].values() for verdict, _ in found.values()} == {
        "loads",
        "fails",
        "unknown",
    }


def without_settings(outcome):
    """In a run of several objects, the suggested settings name the one that they are for."""
    findings = (each._replace(settings=bool(each.settings)) for each in outcome.findings)
    return outcome._replace(findings=tuple(findings))


def test_no_order_of_objects_kernels_or_workers_changes_a_cell():
    """Real objects on real kernels, against each pair checked alone with nothing kept."""
    rng = random.Random(10)
    objects = [*programs.all_for_real_kernels(), *rng.sample(corpus.tool_objects(), 8)]
    kernels = [corpus.kernel(name) for name in corpus.CLOUD_KERNELS]
    kernels.append(corereloc.open_kernel(corpus.bare_btf("debian-6.1")))
    alone = {
        (cell.object, cell.kernel): without_settings(cell.outcome)
        for obj in objects
        for kernel in kernels
        for cell in corereloc.check(obj, kernel).cells
    }
    for jobs in (1, 2, 3):
        rng.shuffle(objects)
        rng.shuffle(kernels)
        report = corereloc.matrix(objects, kernels, jobs=jobs)
        found = {(c.object, c.kernel): without_settings(c.outcome) for c in report.cells}
        assert found == alone


def test_passing_over_unchanged_fields_changes_no_cell(monkeypatch):
    objects = [*programs.all_for_real_kernels(), *corpus.tool_objects()[::3]]
    kernels = [corpus.bare_btf(name) for name in ("debian-5.10", "debian-newest")]
    usual = corereloc.matrix(objects, kernels, jobs=1).columns
    monkeypatch.setattr(Suspects, "among", lambda _self, seen: list(seen.facts.items()))
    assert corereloc.matrix(objects, kernels, jobs=1).columns == usual


def test_workers_for_one_kernels_objects_change_nothing(monkeypatch):
    objects, kernel = corpus.tool_objects()[::3], corpus.bare_btf("debian-6.1")
    shared, run_each = [], pool.run_each
    monkeypatch.setattr(pool, "_PATIENCE_SECONDS", -1)
    monkeypatch.setattr(pool, "run_each", lambda *a, **k: shared.append(a[1]) or run_each(*a, **k))
    together = corereloc.check(objects, kernel, jobs=3).cells
    assert [len(items) for items in shared] == [len(objects)]
    assert together == corereloc.check(objects, kernel, jobs=1).cells
