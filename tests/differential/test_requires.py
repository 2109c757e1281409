"""`requires`, which sees no kernel, against libbpf on real ones."""

from functools import cache

import pytest

import corereloc
from tests.differential import test_series
from tests.support import corpus, guests, programs

# Debian names these series by their first release.
BUILDS = {"debian-5.10": "5.10.223", "debian-6.1": "6.1.176"}
# What one kernel's own types, hooks and options decide. `requires` lists these as untold.
A_KERNELS_OWN = {
    "live-poison",
    "missing-extern",
    "missing-kfunc",
    "missing-target",
    "mixed-program-array",
    "moved-argument",
    "struct-ops-mismatch",
}
# The verifier refuses this one only where the kernel's own member is narrow.
BY_A_MEMBERS_WIDTH = {"in_user_mode"}


@cache
def requirements(corpus_of):
    report = corereloc.requires(corpus_of())
    return {(obj.object, p.name): p for obj in report.objects for p in (obj.whole, *obj.programs)}


def assert_agrees(corpus_of, name):
    kernel, said = corpus.kernel(name), requirements(corpus_of)
    release = BUILDS.get(name) or kernel.release.split("+")[0].split("-")[0]
    objects = [obj for obj in corpus_of() if kernel.config or "kconfig" not in obj.label]
    (truth,) = guests.libbpf_verdicts(objects, kernel)
    loads = {key: real.verdict == "loads" for key, real in truth.items()}
    answers = {key: said[key].loads_on(release) for key in truth}
    assert [key for key in truth if answers[key] is False and loads[key]] == []
    assert list(answers.values()).count(False) >= 10
    assert list(answers.values()).count(None) <= 0.02 * len(truth)

    hopeful = [key for key in truth if answers[key] and not loads[key]]
    labels = {label for label, _ in hopeful}
    report = corereloc.check([obj for obj in objects if obj.label in labels], kernel)
    errors = {
        cell.object: [finding for finding in cell.findings if finding.severity == "error"]
        for cell in report.cells
    }
    for label, program in hopeful:
        codes = {f.code for f in errors[label] if not program or program in f.programs}
        assert codes & A_KERNELS_OWN or program in BY_A_MEMBERS_WIDTH, (label, program, codes)
        assert said[label, program].untold, (label, program)


@pytest.mark.parametrize("name", corpus.BOOTABLE)
def test_programs_that_turn_on_the_table(name):
    assert_agrees(test_series.objects, name)


@pytest.mark.parametrize("name", corpus.CLOUD_KERNELS)
def test_libbpf_tools_and_our_own_programs(name):
    assert_agrees(programs.whole_corpus, name)
