"""Every item is done once, and a worker keeps to neighbouring ones."""

import multiprocessing
import os
import signal

import pytest

from corereloc import CannotAskError, InputError
from corereloc.fleet import pool


@pytest.mark.parametrize(("items", "workers"), [(1, 2), (2, 2), (7, 3), (101, 2), (1000, 4)])
def test_each_item_is_done_once(items, workers):
    results = pool.run_each(str, range(items), workers)
    assert sorted(results) == [(number, str(number)) for number in range(items)]


def test_a_worker_that_has_finished_helps_from_the_far_end():
    stretches = pool._Stretches(multiprocessing.get_context("fork"), items=6, workers=2)
    first, second = range(2)
    turns = (second, first, first, first, first, second)
    assert [at for own in turns for at in stretches.take(own)] == [3, 0, 1, 2, 5, 4]


def test_a_worker_does_not_help_with_less_than_is_worth_it():
    stretches = pool._Stretches(multiprocessing.get_context("fork"), items=6, workers=2)
    taken = [list(stretches.take(0, worth_helping=3)) for _ in range(5)]
    assert taken == [[0], [1], [2], [5], []]


def test_a_workers_error_is_raised_as_it_was():
    def job(number):
        if number == 5:
            raise InputError("five", "is refused", "give six")

    with pytest.raises(InputError) as caught:
        list(pool.run_each(job, range(8), 2))
    assert (caught.value.subject, caught.value.remedy) == ("five", "give six")
    assert not multiprocessing.active_children()


def test_a_killed_worker_ends_the_run():
    def job(number):
        if number == 5:
            os.kill(os.getpid(), signal.SIGKILL)

    with pytest.raises(CannotAskError, match="was killed"):
        list(pool.run_each(job, range(8), 2))
    assert not multiprocessing.active_children()
