"""Our verdict from a real kernel is the one that libbpf gets from it."""

from collections import Counter

import pytest

import corereloc
from tests.support import corpus, guests, programs


@pytest.mark.parametrize("name", corpus.CLOUD_KERNELS)
def test_every_program_and_object(name):
    objects, kernel = programs.whole_corpus(), corpus.kernel(name)
    (truth,) = guests.libbpf_verdicts(objects, kernel)
    ours = guests.by_program(corereloc.verify(objects, kernel))
    assert {
        key: (ours[key], *real) for key, real in truth.items() if ours[key] != real.verdict
    } == {}
    assert min(Counter(ours.values()).values()) > 50
