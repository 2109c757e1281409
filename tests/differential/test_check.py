"""What `check` predicts is what libbpf gets from a real kernel."""

import pytest

import corereloc
from tests.support import accuracy, corpus, guests, programs


def assert_accurate(rows):
    counts, wrong = accuracy.tally(rows), accuracy.disagreements(rows)
    assert counts["really fail"] >= 25
    assert counts["false fails"] == 0, wrong
    assert counts["false loads"] <= 0.005 * counts["programs"], wrong
    assert counts["unknown"] <= 0.02 * counts["programs"], wrong


@pytest.mark.parametrize("name", corpus.X86_KERNELS)
def test_libbpf_tools(name):
    labels = set(map(str, corpus.tool_objects()))
    assert_accurate(accuracy.compare(programs.whole_corpus(), corpus.kernel(name), labels=labels))


@pytest.mark.parametrize("name", corpus.X86_KERNELS)
def test_libbpf_tools_with_members_renamed(name):
    objects = corereloc.open_objects(corpus.tool_objects())
    seed = corpus.X86_KERNELS.index(name)
    assert_accurate(accuracy.compare(objects, corpus.kernel(name), seeds=[seed, seed + 10]))


@pytest.mark.parametrize("name", corpus.X86_KERNELS)
def test_our_own_programs_are_all_predicted(name):
    (truth,) = guests.libbpf_verdicts(programs.whole_corpus(), corpus.kernel(name))
    ours = guests.by_program(corereloc.check(programs.all_for_real_kernels(), corpus.kernel(name)))
    assert {key: (ours[key], *truth[key]) for key in ours if ours[key] != truth[key].verdict} == {}
