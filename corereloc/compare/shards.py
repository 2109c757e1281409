"""Joins the reports of a run that was split over machines."""

from collections import Counter

from corereloc.compare.baseline import regrouped
from corereloc.errors import InputError
from corereloc.model.verdict import Interner, Report


def join(reports: dict[str, Report]) -> Report:
    """`reports` are by file name. A missing shard is refused: it would pass for a clean one."""
    (first_name, first), *_ = reports.items()
    for name, report in reports.items():
        if (report.mode, report.objects) != (first.mode, first.objects):
            raise InputError(name, f"is of other objects, or another command, than {first_name}")
    if shards := [report.shard for report in reports.values() if report.shard]:
        total = shards[0][1]
        if len(shards) != total or sorted(shards) != [(n, total) for n in range(1, total + 1)]:
            given = ", ".join(f"{number}/{of}" for number, of in sorted(shards))
            raise InputError(
                "merge", f"needs each of the {total} shards once, and was given {given}"
            )
    keep = Interner()
    columns = [
        column._replace(outcomes=tuple(map(keep, column.outcomes)))
        for report in reports.values()
        for column in report.columns
    ]
    for kernel, times in Counter(column.kernel for column in columns).items():
        if times > 1:
            raise InputError(kernel, f"is in {times} of the reports", "give each kernel to one run")
    fixed = [report.fixed for report in reports.values() if report.fixed is not None]
    return Report(
        first.mode,
        first.objects,
        columns,
        skipped=sum(report.skipped for report in reports.values()),
        fixed=regrouped((entry for entries in fixed for entry in entries), columns)
        if fixed
        else None,
    )
