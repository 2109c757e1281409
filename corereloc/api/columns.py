"""What `check`, `verify` and `matrix` share: one outcome for each object on each kernel."""

import os
from collections import Counter
from collections.abc import Callable, Container, Iterable, Sequence
from itertools import zip_longest
from typing import TypeVar

from corereloc import guard
from corereloc.api.inputs import KernelSource, one_or_many
from corereloc.api.objects import Gathered
from corereloc.errors import InputError, WrongKindError
from corereloc.kernel import search
from corereloc.kernel.target import Extras, Kernel
from corereloc.model import verdict
from corereloc.model.loaders import LIBBPF, LoaderRelease, parse_loader
from corereloc.model.setup import Setup
from corereloc.model.verdict import Column, Outcome, Report
from corereloc.obj.provenance import loader_of

T = TypeVar("T")

Kernels = KernelSource | Iterable[KernelSource]
Named = search.Reference | Kernel
# Gives each object's outcome on one kernel.
Judge = Callable[[Kernel], list[Outcome]]
# Called with the kernels done and the kernels in all.
OnProgress = Callable[[int, int], None]


def find_kernels(
    sources: Kernels, extras: Extras | None = None, catalogues: Sequence[str] = ()
) -> list[Named]:
    """Expand folders and catalogue names, listing each kernel once and opening none."""
    extras, catalogues = extras or Extras(), one_or_many(catalogues)
    if isinstance(sources, str | bytes | os.PathLike | Kernel):
        sources = [sources]
    found: dict[object, Named] = {}
    for number, source in enumerate(sources, 1):
        if isinstance(source, Kernel):
            guard.include(source.inputs)
            found[source] = source
        elif isinstance(source, bytes):
            found[number] = search.Reference(source, f"<kernel bytes {number}>", extras)
        else:
            for reference in search.everything_in(os.fspath(source), extras, catalogues):
                # A file that was also named by itself is no stray.
                if reference.label not in found or not reference.folder:
                    found[reference.label] = reference
    if not found:
        raise InputError("kernels", "none is given")
    return list(found.values())


def require_kernels(named: Sequence[Named], strays: Container[str]) -> None:
    """Each folder was meant to hold a kernel. One that has none is a download that failed."""
    by_folder: dict[str, list[bool]] = {}
    for each in named:
        if isinstance(each, search.Reference) and each.folder:
            by_folder.setdefault(each.folder, []).append(each.label in strays)
    for folder, are_strays in by_folder.items():
        if all(are_strays):
            raise search.no_kernel_in(folder, len(are_strays))


def without_strays(named: list[Named]) -> list[Named]:
    """Open what only that can tell from a kernel, and leave out all that is none."""

    def is_stray(each: Named) -> bool:
        is_in_doubt = isinstance(each, search.Reference) and each.may_be_stray
        return is_in_doubt and on_kernel(each, lambda _kernel: True) is None

    strays = {each.label for each in named if is_stray(each)}
    require_kernels(named, strays)
    return [each for each in named if each.label not in strays]


def or_unreadable(work: Callable[[], T]) -> T | Outcome:
    """An object that does not suit a kernel, as by its byte order, spoils only its own cell."""
    try:
        return work()
    except InputError as error:
        return verdict.unanswered(verdict.UNREADABLE_KERNEL, str(error))


def on_kernel(named: Named, work: Callable[[Kernel], T]) -> T | InputError | None:
    """Open a kernel and work on it. Return the error if it is unreadable, and None for a stray."""
    try:
        return work(named if isinstance(named, Kernel) else named.open())
    except InputError as error:
        is_stray = isinstance(named, search.Reference) and named.may_be_stray
        return None if is_stray and isinstance(error, WrongKindError) else error


def column_for(named: Named, judge: Judge, objects: int) -> Column | None:
    found = on_kernel(
        named, lambda kernel: Column(named.label, kernel.release, tuple(judge(kernel)))
    )
    if not isinstance(found, InputError):
        return found
    return Column(
        named.label, None, (verdict.unanswered(verdict.UNREADABLE_KERNEL, str(found)),) * objects
    )


def collect(
    results: Iterable[tuple[int, Column | None]], total: int, on_progress: OnProgress
) -> list[Column]:
    """Keep one copy of each distinct outcome, so that memory hardly grows with kernels."""
    keep, by_position = verdict.Interner(), {}
    # Most outcomes are the very same as on the last kernel, and hashing one is slow.
    last: Sequence[Outcome] = ()
    kept: tuple[Outcome, ...] = ()
    on_progress(0, total)
    for done, (position, column) in enumerate(results, 1):
        on_progress(done, total)
        if column:
            each = zip_longest(column.outcomes, last, kept)
            kept = tuple([known if new is old else keep(new) for new, old, known in each])
            by_position[position], last = column._replace(outcomes=kept), column.outcomes
    columns, labels = [], Counter[str]()
    for _, column in sorted(by_position.items()):
        # Kernels that were opened from bytes have one label, and a stored report needs two.
        labels[column.kernel] += 1
        if (number := labels[column.kernel]) > 1:
            column = column._replace(kernel=f"{column.kernel} ({number})")
        columns.append(column)
    return columns


def require_checked(report: Report) -> Report:
    """Refuse a run in which `[[when]]` has left no program on any kernel."""
    outcomes = [outcome for shared in report.sharing for outcome, _ in shared]
    is_empty = not any(outcome.programs or outcome.findings for outcome in outcomes)
    if is_empty and outcomes and report.mode != verdict.RESOLVE_ONLY and not report.shard:
        cause = "every program is skipped on such a kernel, so nothing was checked"
        raise InputError(", ".join(report.objects[:20]), cause)
    return report


def report_on(gathered: Gathered, mode: str, columns: list[Column], setup: Setup) -> Report:
    """`columns` are of the objects that were opened. Each of the others gets error cells."""
    errors = tuple(
        verdict.unanswered(verdict.UNREADABLE_OBJECT, str(error))
        for error in gathered.unreadable.values()
    )
    loaders = [loader_of(obj, setup.for_object(obj.label).loader) for obj in gathered.objects]
    loaders += [parse_loader(setup.loader or LIBBPF)] * len(errors)
    # Many kernels share one outcome, and must go on sharing it.
    named: dict[tuple[int, LoaderRelease], Outcome] = {}

    def with_loader(outcome: Outcome, loader: LoaderRelease) -> Outcome:
        if (outcome.loader, outcome.loader_version) == loader:
            return outcome
        if (id(outcome), loader) not in named:
            named[id(outcome), loader] = outcome._replace(
                loader=loader.name, loader_version=loader.version
            )
        return named[id(outcome), loader]

    return Report(
        mode,
        [*(obj.label for obj in gathered.objects), *gathered.unreadable],
        [
            column._replace(outcomes=tuple(map(with_loader, column.outcomes + errors, loaders)))
            for column in columns
        ],
        skipped_files=[os.path.join(p, "") if os.path.isdir(p) else p for p in gathered.skipped],
    )
