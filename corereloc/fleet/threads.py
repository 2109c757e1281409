"""Runs a job for each item in threads, for jobs that mostly wait on another process."""

import threading
from collections.abc import Callable, Iterator, Sequence
from concurrent.futures import ThreadPoolExecutor
from typing import TypeVar

from corereloc.fleet.pool import default_workers

T = TypeVar("T")
R = TypeVar("R")


def run_each(
    job: Callable[[T], R], items: Sequence[T], workers: int | None, stop: threading.Event
) -> Iterator[R]:
    """Yield each item's result, in order. Ctrl-C sets `stop`, and the jobs wind up on their own."""
    with ThreadPoolExecutor(workers or default_workers()) as threads:
        try:
            pending = [threads.submit(job, item) for item in items][::-1]
            while pending:
                try:
                    result = pending[-1].result()
                except KeyboardInterrupt:
                    stop.set()
                    continue
                pending.pop()
                yield result
        finally:
            stop.set()
