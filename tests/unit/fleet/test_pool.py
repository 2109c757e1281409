"""Every item is done once, and a worker keeps to neighbouring ones."""

import multiprocessing

import pytest

from corereloc.fleet import pool


@pytest.mark.parametrize(("items", "workers"), [(1, 2), (2, 2), (7, 3), (101, 2), (1000, 4)])
def test_each_item_is_done_once(items, workers):
    results = pool.run_each(str, range(items), workers)
    assert sorted(results) == [(number, str(number)) for number in range(items)]


def test_a_worker_that_has_finished_helps_from_the_far_end():
    stretches = pool._Stretches(multiprocessing.get_context("fork"), items=6, workers=2)
    first, second = stretches.claim(), stretches.claim()
    turns = (second, first, first, first, first, second)
    assert [at for own in turns for at in stretches.take(own)] == [3, 0, 1, 2, 5, 4]


def test_a_worker_does_not_help_with_less_than_is_worth_it():
    stretches = pool._Stretches(multiprocessing.get_context("fork"), items=6, workers=2)
    first, _ = stretches.claim(), stretches.claim()
    taken = [list(stretches.take(first, worth_helping=3)) for _ in range(5)]
    assert taken == [[0], [1], [2], [5], []]
