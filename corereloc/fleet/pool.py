"""Runs a job for each item on forked workers, which inherit all that was parsed beforehand."""

import contextlib
import gc
import mmap
import os
import signal
import time
from collections.abc import Callable, Iterator, Sequence
from typing import TYPE_CHECKING, Any, TypeVar

from corereloc.errors import CannotAskError

if TYPE_CHECKING:
    from multiprocessing.context import ForkContext

T = TypeVar("T")
R = TypeVar("R")

# Enough chunks to even out the workers, yet few enough that handing them out costs little.
_CHUNKS_PER_WORKER = 10
_LARGEST_CHUNK = 16
_KEPT_BYTES = 30 << 20
# Starting workers takes about a tenth as long as this.
_PATIENCE_SECONDS = 0.4
_IDLE_SECONDS = 0.005
_INTERRUPTS = (signal.SIGINT, signal.SIGTERM)

# How long each of this worker's items took.
_seconds: list[float] = []
_inherited: tuple[Callable[[Any], Any], Sequence[Any], "_Stretches", int]


class _Stretches:
    """Each worker has a stretch of the items, and takes its chunks from the front.

    Neighbouring kernels are alike, so a worker that keeps to its stretch can use most of its work
    again. One that has finished helps with the longest stretch that is left, from its end, unless
    that will be done before it could get going there.
    """

    def __init__(self, context: "ForkContext", items: int, workers: int) -> None:
        self._items = items
        self._chunk = max(1, min(items // (workers * _CHUNKS_PER_WORKER), _LARGEST_CHUNK))
        self.chunks = -(-items // self._chunk)
        edges = [self.chunks * number // workers for number in range(workers + 1)]
        # An anonymous mapping stays shared after a fork. It holds the starts, ends and next owner.
        shared = memoryview(mmap.mmap(-1, 8 * (2 * workers + 1))).cast("q")
        self._starts, self._ends, self._owners = shared[:workers], shared[workers:-1], shared[-1:]
        for number in range(workers):
            self._starts[number], self._ends[number] = edges[number : number + 2]
        self._lock = context.Lock()

    def claim(self) -> int:
        with self._lock:
            self._owners[0] += 1
            return self._owners[0] - 1

    def take(self, own: int, worth_helping: float = 1) -> range:
        """Return nothing if only others' stretches are left, with fewer items than are worth it."""
        starts, ends = self._starts, self._ends
        with self._lock:
            if starts[own] < ends[own]:
                chunk = starts[own]
                starts[own] += 1
            else:
                longest = max(range(len(ends)), key=lambda number: ends[number] - starts[number])
                if (ends[longest] - starts[longest]) * self._chunk < worth_helping:
                    return range(0)
                ends[longest] -= 1
                chunk = ends[longest]
        return range(chunk * self._chunk, min((chunk + 1) * self._chunk, self._items))


def default_workers() -> int:
    # Only Linux can say which processors this process may use.
    if hasattr(os, "sched_getaffinity"):
        return len(os.sched_getaffinity(0))
    return os.cpu_count() or 1


def _collecting(job: Callable[[T], R], item: T) -> R:
    """A kernel's types form cycles. Free them at once, so that memory stays flat."""
    result = job(item)
    gc.collect(0 if not gc.isenabled() else 2)
    return result


def _start_worker(job: Callable[[Any], Any], items: Sequence[Any], stretches: _Stretches) -> None:
    import multiprocessing
    import threading

    def follow_parent() -> None:
        if parent := multiprocessing.parent_process():
            parent.join()
            os._exit(1)

    global _inherited
    _inherited = job, items, stretches, stretches.claim()
    signal.signal(signal.SIGINT, signal.SIG_IGN)
    signal.signal(signal.SIGTERM, signal.SIG_DFL)
    signal.pthread_sigmask(signal.SIG_UNBLOCK, _INTERRUPTS)
    threading.Thread(target=follow_parent, daemon=True).start()
    gc.disable()
    gc.freeze()


def _run_chunk() -> list[tuple[int, Any]]:
    job, items, stretches, own = _inherited
    # Getting going among strangers may take twice as long as the slowest item did, after the first.
    times = _seconds[1:] or [1]
    mean = sum(times) / len(times)
    positions = stretches.take(own, worth_helping=max(2 * (max(times) - mean) / mean, 1))
    if not positions:
        time.sleep(_IDLE_SECONDS)
    results = []
    for position in positions:
        start = time.perf_counter()
        results.append((position, _collecting(job, items[position])))
        _seconds.append(time.perf_counter() - start)
    return results


def _may_fork() -> bool:
    """A daemon process may have no children, and a thread's would inherit others' held locks."""
    import multiprocessing
    import threading

    if not (hasattr(os, "fork") and "fork" in multiprocessing.get_all_start_methods()):
        return False
    is_main = threading.current_thread() is threading.main_thread()
    return is_main and not multiprocessing.current_process().daemon


@contextlib.contextmanager
def _interrupts_held() -> Iterator[None]:
    """A worker must not see Ctrl-C before it has set itself to ignore it."""
    before = signal.pthread_sigmask(signal.SIG_BLOCK, _INTERRUPTS)
    try:
        yield
    finally:
        signal.pthread_sigmask(signal.SIG_SETMASK, before)


def run_each(
    job: Callable[[T], R], items: Sequence[T], workers: int | None
) -> Iterator[tuple[int, R]]:
    """Yield each item's position and result, as they are done."""
    # Once glibc has seen a block this large freed, it keeps each kernel's memory for the next one,
    # which saves a thousand page faults a kernel. The block itself is never touched.
    bytes(_KEPT_BYTES)
    workers = min(workers or default_workers(), len(items))
    if workers <= 1 or not _may_fork():
        yield from enumerate(_collecting(job, item) for item in items)
        return
    import multiprocessing
    from concurrent.futures import FIRST_COMPLETED, wait
    from concurrent.futures.process import BrokenProcessPool, ProcessPoolExecutor

    others = set(multiprocessing.active_children())
    context = multiprocessing.get_context("fork")
    stretches = _Stretches(context, len(items), workers)
    with ProcessPoolExecutor(workers, context, _start_worker, (job, items, stretches)) as pool:
        try:
            with _interrupts_held():
                pending = {pool.submit(_run_chunk) for _ in range(stretches.chunks)}
            while pending:
                done, pending = wait(pending, return_when=FIRST_COMPLETED)
                for results in (chunk.result() for chunk in done):
                    if not results:
                        pending.add(pool.submit(_run_chunk))
                    yield from results
        except BrokenProcessPool:
            raise CannotAskError(
                "a worker", "was killed, perhaps for want of memory", "try fewer with -j"
            ) from None
        except BaseException:
            for worker in set(multiprocessing.active_children()) - others:
                worker.terminate()
            raise


def map_sharing_if_slow(
    job: Callable[[T], R], items: Sequence[T], workers: int | None
) -> Iterator[R]:
    """Yield the results in order. Workers take over what is left once it has proved slow."""
    deadline = time.monotonic() + _PATIENCE_SECONDS
    for done, item in enumerate(items):
        is_worth_sharing = time.monotonic() > deadline and len(items) - done > 1
        if is_worth_sharing and (workers or default_workers()) > 1 and _may_fork():
            results = dict(run_each(job, items[done:], workers))
            yield from (results[position] for position in range(len(results)))
            return
        yield job(item)
