"""`corereloc.matrix`: the same question for every object on every kernel."""

import os
from collections.abc import Callable, Iterable, Iterator, Sequence

from corereloc.api.inputs import KernelSource, Objects, open_objects, require_programs
from corereloc.api.resolve import resolve_selected
from corereloc.errors import InputError, WrongKindError
from corereloc.fleet import pool
from corereloc.kernel import search
from corereloc.kernel.target import Extras, Kernel
from corereloc.model import verdict
from corereloc.model.setup import Setup
from corereloc.model.verdict import Column, Outcome, Report
from corereloc.obj.object import BpfObject
from corereloc.relo.findings import Summarizer
from corereloc.relo.question import questions_of
from corereloc.relo.resolver import Resolver

Kernels = KernelSource | Iterable[KernelSource]
# Gives each object's outcome on one kernel.
Judge = Callable[[Kernel], list[Outcome]]
# Called with the kernels done and the kernels in all.
OnProgress = Callable[[int, int], None]
Target = search.Reference | Kernel


def find_kernels(
    sources: Kernels, extras: Extras | None = None, catalogues: Sequence[str] = ()
) -> list[Target]:
    """Expand folders and catalogue names, listing each kernel once and opening none."""
    extras = extras or Extras()
    if isinstance(sources, str | bytes | os.PathLike | Kernel):
        sources = [sources]
    found: dict[str, Target] = {}
    for number, source in enumerate(sources, 1):
        targets: Iterable[Target]
        if isinstance(source, Kernel):
            targets = [source]
        elif isinstance(source, bytes):
            targets = [search.Reference(source, f"<kernel bytes {number}>", extras)]
        else:
            targets = search.everything_in(os.fspath(source), extras, catalogues)
        for target in targets:
            is_taken = isinstance(target, Kernel) and found.get(target.label, target) is not target
            found.setdefault(f"{target.label} {number}" if is_taken else target.label, target)
    return list(found.values())


def each_object(judges: Sequence[Callable[[Resolver], Outcome]], kernel: Kernel) -> list[Outcome]:
    """An object that does not suit a kernel, as by its byte order, spoils only its own cell."""
    resolver, outcomes = Resolver(kernel), []
    for judge in judges:
        try:
            outcomes.append(judge(resolver))
        except InputError as error:
            outcomes.append(verdict.unanswered(verdict.UNREADABLE_KERNEL, str(error)))
    return outcomes


def _resolving(obj: BpfObject, setup: Setup) -> Callable[[Resolver], Outcome]:
    summarizer = Summarizer(obj)
    return lambda resolver: summarizer.outcome(resolve_selected(obj, resolver, setup)[1])


def column_for(target: Target, judge: Judge, objects: int) -> Column | None:
    """Return None for a stray file."""
    try:
        kernel = target if isinstance(target, Kernel) else target.open()
        return Column(target.label, kernel.release, tuple(judge(kernel)))
    except InputError as error:
        is_stray = isinstance(target, search.Reference) and target.may_be_stray
        if is_stray and isinstance(error, WrongKindError):
            return None
        outcome = verdict.unanswered(verdict.UNREADABLE_KERNEL, str(error))
        return Column(target.label, None, (outcome,) * objects)


def matrix(
    objects: Objects,
    kernels: Kernels,
    *,
    resolve_only: bool = False,
    vm: bool = False,
    setup: Setup | None = None,
    jobs: int | None = None,
    shard: tuple[int, int] | None = None,
    extras: Extras | None = None,
    catalogues: Sequence[str] = (),
    on_progress: OnProgress = lambda _done, _total: None,
) -> Report:
    """Run `check` for every pair or, as chosen, only resolve, or `verify` in guests."""
    setup = setup or Setup()
    opened = open_objects(objects)
    require_programs(opened, setup)
    targets = find_kernels(kernels, extras, catalogues)
    if shard:
        targets = sorted(targets, key=lambda target: target.label)[shard[0] - 1 :: shard[1]]
    for obj in opened:
        # Done before the workers fork, it is done once.
        questions_of(obj)
    judges = [_resolving(obj, setup.for_object(obj.label)) for obj in opened]

    def job(target: Target) -> Column | None:
        return column_for(target, lambda kernel: each_object(judges, kernel), len(opened))

    results = pool.run_each(job, targets, jobs)
    columns = list(_shared(results, lambda done: on_progress(done, len(targets))))
    if not columns and not shard:
        raise InputError("--kernels", f"no kernel is among the {len(targets)} files found")
    labels = [obj.label for obj in opened]
    return Report(
        verdict.RESOLVE_ONLY, labels, columns, skipped=len(targets) - len(columns), shard=shard
    )


def _shared(results: Iterable[Column | None], on_done: Callable[[int], None]) -> Iterator[Column]:
    """Keep one copy of each distinct outcome, so that memory hardly grows with kernels."""
    keep = verdict.Interner()
    on_done(0)
    for done, column in enumerate(results, 1):
        on_done(done)
        if column:
            yield column._replace(outcomes=tuple(map(keep, column.outcomes)))
