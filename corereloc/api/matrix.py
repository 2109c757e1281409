"""`corereloc.matrix`: the same question for every object on every kernel."""

import os
from collections.abc import Iterator, Sequence
from functools import partial

from corereloc.api import columns, twins
from corereloc.api.inputs import Objects
from corereloc.api.names import require_programs
from corereloc.api.objects import Gathered
from corereloc.api.resolve import on_kernel, resolve_selected
from corereloc.errors import InputError
from corereloc.kernel.target import Extras, Kernel
from corereloc.model import verdict
from corereloc.model.setup import Setup
from corereloc.model.verdict import Outcome, Report
from corereloc.obj.object import BpfObject
from corereloc.obj.provenance import loader_of
from corereloc.relo.findings import Summarizer
from corereloc.relo.relocation import relocations_of
from corereloc.relo.resolvers import Resolvers


def _resolving(objects: list[BpfObject], setup: Setup) -> columns.Judge:
    prepared = []
    for obj in objects:
        own = setup.for_object(obj.label)
        prepared.append((obj, own, Summarizer(obj), loader_of(obj, own.loader).name))

    def summarize(
        kernel: Kernel,
        resolvers: Resolvers,
        obj: BpfObject,
        own: Setup,
        summarizer: Summarizer,
        loader: str,
    ) -> Outcome:
        own = on_kernel(obj, kernel, own)
        return summarizer.outcome(resolve_selected(obj, resolvers[loader], own)[1])

    def judge(kernel: Kernel) -> list[Outcome]:
        resolvers = Resolvers(kernel)
        return [
            columns.or_unreadable(partial(summarize, kernel, resolvers, *each)) for each in prepared
        ]

    return judge


def matrix(
    objects: Objects,
    kernels: columns.Kernels,
    *,
    resolve_only: bool = False,
    vm: bool = False,
    setup: Setup | None = None,
    jobs: int | None = None,
    shard: tuple[int, int] | None = None,
    extras: Extras | None = None,
    catalogues: Sequence[str] = (),
    timeout: float | None = None,
    on_progress: columns.OnProgress = lambda _done, _total: None,
    cache: bool = True,
) -> Report:
    """Run `check` for every pair or, as chosen, only resolve, or `verify` in guests."""
    if resolve_only and vm:
        raise InputError("matrix", "takes `resolve_only` or `vm`, not both")
    setup, gathered = setup or Setup(), Gathered(objects)
    opened = gathered.objects
    if resolve_only:
        require_programs(opened, setup, only_resolves=True, passed_over=gathered.passed_over)
    else:
        from corereloc.api.application import require_names

        require_names(opened, setup, gathered.passed_over)
    found = columns.find_kernels(kernels, extras, catalogues)
    named, split = [each for each in found if not getattr(each, "is_stray", False)], None
    if shard is not None:
        from corereloc.api import sharding

        sharding.require_valid(shard)
        shard = shard[0], shard[1]
        named = columns.without_strays(found)
        named, split = sharding.cut(named, opened, setup, shard, (resolve_only, vm))
    # What is worked out before the workers fork is worked out once.
    for obj in opened:
        relocations_of(obj)
    results: Iterator[tuple[int, verdict.Column | None]]
    if vm:
        from corereloc.api.verify import in_guests

        asked = in_guests(
            opened, named, setup, jobs, timeout=timeout, cache=cache, with_misreads=True
        )
        mode, results = verdict.VERIFY, enumerate(asked)
    else:
        if resolve_only:
            mode, judge = verdict.RESOLVE_ONLY, _resolving(opened, setup)
        else:
            from corereloc.api.check import checking

            mode, judge = verdict.CHECK, checking(opened, setup, len(named), jobs)
        results = twins.judge_each(named, judge, len(opened), jobs)
    judged = columns.collect(results, len(named), on_progress)
    kept = {*split.kernels} if split else {column.kernel for column in judged}
    strays = sorted(each.label for each in found if each.label not in kept)
    columns.require_kernels(found, set(strays))
    if shard:
        strays = strays[shard[0] - 1 :: shard[1]]
    skipped = (*strays, *gathered.skipped)
    report = columns.report_on(gathered, mode, judged, setup).replace(
        skipped=len(strays),
        skipped_files=[os.path.join(name, "") if os.path.isdir(name) else name for name in skipped],
        shard=shard,
        split=split,
    )
    return columns.require_checked(report)
