"""Runs a job for each item on forked workers, which inherit all that was parsed beforehand."""

import contextlib
import gc
import mmap
import os
import signal
import time
from collections.abc import Callable, Iterator, Sequence
from functools import partial
from typing import TYPE_CHECKING, Any, TypeVar

from corereloc.errors import CannotAskError

if TYPE_CHECKING:
    from multiprocessing.connection import Connection
    from multiprocessing.context import ForkContext

T = TypeVar("T")
R = TypeVar("R")

# Enough chunks to even out the workers, yet few enough that handing them out costs little.
_CHUNKS_PER_WORKER = 10
_LARGEST_CHUNK = 16
_KEPT_BYTES = 30 << 20
# Starting workers takes about a fifth as long as this.
_PATIENCE_SECONDS, _UNREADY_PATIENCE_SECONDS = 0.1, 1.0
_INTERRUPTS = (signal.SIGINT, signal.SIGTERM)


class _Stretches:
    """Each worker has a stretch of the items, and takes its chunks from the front.

    Neighbouring kernels are alike, so a worker that keeps to its stretch can use most of its work
    again. One that has finished helps with the longest stretch that is left, from its end, unless
    that will be done before it could get going there.
    """

    def __init__(
        self, context: "ForkContext", items: int, workers: int, *, always_helps: bool = False
    ) -> None:
        self._always_helps = always_helps
        self._items = items
        self._chunk = max(1, min(items // (workers * _CHUNKS_PER_WORKER), _LARGEST_CHUNK))
        chunks = -(-items // self._chunk)
        edges = [chunks * number // workers for number in range(workers + 1)]
        # An anonymous mapping stays shared after a fork.
        shared = memoryview(mmap.mmap(-1, 16 * workers)).cast("q")
        self._starts, self._ends = shared[:workers], shared[workers:]
        for number in range(workers):
            self._starts[number], self._ends[number] = edges[number : number + 2]
        self._lock = context.Lock()

    def take(self, own: int, worth_helping: float = 1) -> range:
        """Return nothing if only others' stretches are left, with fewer items than are worth it."""
        starts, ends = self._starts, self._ends
        with self._lock:
            if starts[own] < ends[own]:
                chunk = starts[own]
                starts[own] += 1
            else:
                longest = max(range(len(ends)), key=lambda number: ends[number] - starts[number])
                left = (ends[longest] - starts[longest]) * self._chunk
                if left < (1 if self._always_helps else worth_helping):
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


def _become_worker() -> None:
    import multiprocessing
    import threading

    def follow_parent() -> None:
        if parent := multiprocessing.parent_process():
            parent.join()
            os._exit(1)

    signal.signal(signal.SIGINT, signal.SIG_IGN)
    signal.signal(signal.SIGTERM, signal.SIG_DFL)
    signal.pthread_sigmask(signal.SIG_UNBLOCK, _INTERRUPTS)
    threading.Thread(target=follow_parent, daemon=True).start()
    gc.disable()
    gc.freeze()


def _worth_helping(seconds: list[float]) -> float:
    """Getting going among strangers may take twice as long as the slowest item did."""
    mean = sum(seconds) / len(seconds) if seconds else 0
    return max(2 * (max(seconds) - mean) / mean, 1) if mean else 1


def _work(
    job: Callable[[T], R], items: Sequence[T], take: Callable[[float], range], pipe: "Connection"
) -> None:
    """Send each chunk's positions and results. The last message is an empty list, or an error."""
    _become_worker()
    seconds: list[float] = []
    try:
        # The first item is slow for other reasons too, such as imports.
        while positions := take(_worth_helping(seconds[1:])):
            results = []
            for position in positions:
                start = time.perf_counter()
                results.append((position, _collecting(job, items[position])))
                seconds.append(time.perf_counter() - start)
            pipe.send(results)
        pipe.send([])
    except Exception as error:
        import traceback

        error.add_note("In a worker:\n" + traceback.format_exc())
        pipe.send(error)


def _results_from(pipes: list["Connection"]) -> Iterator[tuple[int, Any]]:
    from multiprocessing.connection import wait

    while pipes:
        ready = wait(pipes)
        for pipe in [each for each in pipes if each in ready]:
            try:
                message = pipe.recv()
            except (EOFError, OSError):
                cause = "was killed, perhaps for want of memory"
                raise CannotAskError("a worker", cause, "try fewer with -j") from None
            if isinstance(message, Exception):
                raise message
            if not message:
                pipes.remove(pipe)
            yield from message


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
    job: Callable[[T], R], items: Sequence[T], workers: int | None, *, are_unrelated: bool = False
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

    context = multiprocessing.get_context("fork")
    stretches = _Stretches(context, len(items), workers, always_helps=are_unrelated)
    pipes = []
    with contextlib.ExitStack() as stack:
        with _interrupts_held():
            for own in range(workers):
                ours, theirs = map(stack.enter_context, context.Pipe(duplex=False))
                arguments = job, items, partial(stretches.take, own), theirs
                worker = context.Process(target=_work, args=arguments, daemon=True)
                worker.start()
                stack.callback(worker.join)
                stack.callback(worker.terminate)
                theirs.close()
                pipes.append(ours)
        yield from _results_from(pipes)


def map_sharing_if_slow(
    job: Callable[[T], R], items: Sequence[T], workers: int | None, is_ready: Callable[[], bool]
) -> Iterator[R]:
    """Yield the results in order. Workers take over what is left once it has proved slow.

    Until `is_ready`, each worker might repeat some costly preparation, so that takes longer.
    """
    start = time.monotonic()
    for done, item in enumerate(items):
        spent = time.monotonic() - start
        is_slow = spent > _PATIENCE_SECONDS and (spent > _UNREADY_PATIENCE_SECONDS or is_ready())
        is_worth_sharing = is_slow and len(items) - done > 1
        if is_worth_sharing and (workers or default_workers()) > 1 and _may_fork():
            results = dict(run_each(job, items[done:], workers, are_unrelated=True))
            yield from (results[position] for position in range(len(results)))
            return
        yield job(item)
