"""A progress bar on standard error, when that is a terminal."""

import contextlib
import sys
import time
from collections.abc import Callable, Iterator

from corereloc.report.text import printable


@contextlib.contextmanager
def progress_bar(label: str, *, of_bytes: bool = False) -> Iterator[Callable[[int, int], None]]:
    """Yield a function that takes how much is done, and how much there is."""
    if not sys.stderr.isatty():
        yield lambda _done, _total: None
        return
    from rich import progress
    from rich.console import Console

    columns = (
        progress.TextColumn("{task.description}", markup=False),
        progress.BarColumn(),
        progress.DownloadColumn() if of_bytes else progress.MofNCompleteColumn(),
        progress.TimeRemainingColumn(),
    )
    # With no thread of its own to redraw it, workers can be forked safely.
    bar = progress.Progress(
        *columns, console=Console(stderr=True), transient=True, auto_refresh=False
    )
    drawn = 0.0

    def update(done: int, total: int) -> None:
        nonlocal drawn
        is_due = time.monotonic() - drawn > 0.1
        bar.update(task, completed=done, total=total or None, refresh=is_due)
        drawn = time.monotonic() if is_due else drawn

    with bar:
        task = bar.add_task(printable(label), total=None)
        yield update
