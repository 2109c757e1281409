"""The opening and the closing lines of a report."""

from collections import Counter

from corereloc.model import verdict
from corereloc.model.verdict import Report
from corereloc.report.digest import Digest
from corereloc.report.folding import MISREADS, OVER_BUDGET, SKIPPED, mark
from corereloc.report.page import Page
from corereloc.report.text import count, some

_MOST_FIXES = 8
_METHODS = {
    verdict.RESOLVE_ONLY: "relocations only",
    verdict.CHECK: "predicted offline",
    verdict.VERIFY: "asked of real verifiers",
}


def scope(digest: Digest) -> str:
    """Say what was checked, and how. It holds text from the inputs."""
    report, vendor = digest.report, digest.names.labels.shared_distribution
    objects = count(len(report.objects), "object")
    kernels = count(len(report.columns), f"{vendor} kernel".strip())
    if len(report.objects) == 1:
        objects = report.objects[0]
    if len(report.columns) == 1:
        name, release, _ = report.columns[0]
        kernels = f"{name} ({release})" if release and release not in name else name
    loaders = Counter(digest.names.loaders.values())
    said = [
        f"{loader} ({count(number, 'object')})" if len(loaders) > 1 else loader
        for loader, number in loaders.most_common()
    ]
    return f"{objects} on {kernels}, {_METHODS[report.mode]}" + (
        f", for {some(said)}" if said else ""
    )


def opening(page: Page, digest: Digest) -> None:
    lead, *others = digest.answer
    page.prose(lead, style="error" if digest.report.exit_status() else "bold")
    if others:
        page.prose(" ".join(others))
    page.prose(f"Checked {scope(digest)}.", style="dim")
    page.line()


def sentences(digest: Digest) -> list[str]:
    """Return the totals. They hold no text from an input."""
    report = digest.report
    cells: Counter[str] = Counter()
    for outcome, columns in (pair for shared in report.sharing for pair in shared):
        kind = outcome.verdict
        if outcome.unanswered:
            kind = "unanswered"
        elif mark(outcome) == MISREADS:
            kind = "misreads"
        elif mark(outcome) in (OVER_BUDGET, SKIPPED):
            kind = mark(outcome).words
        elif report.mode == verdict.RESOLVE_ONLY and kind != verdict.FAILS:
            kind = "with poison" if outcome.counts and outcome.counts.poisoned else "resolves"
        cells[kind] += len(columns)
    tally = ", ".join(
        f"{number:,} {kind if number == 1 else kind.removesuffix('s')}"
        for kind, number in cells.most_common()
    )
    sizes = f"{count(len(report.objects), 'object')} on {count(len(report.columns), 'kernel')}"
    new = Counter(cause.finding.severity for cause in digest.new_causes)
    lines = [
        f"{sizes}: {tally or 'nothing to ask'}; "
        + ", ".join(count(new[s], s) for s in verdict.SEVERITIES)
    ]
    if report.fixed is not None:
        known = len(digest.causes) - len(digest.new_causes)
        lines.append(f"against the baseline: {known:,} known, {len(digest.fixes):,} fixed")
    if regressions := sum(cause.finding.regression for cause in digest.causes):
        lines.append(
            f"{count(regressions, 'regression')}: the baseline had no such failure to attach"
        )
    if unmatched := [count(len(names), noun) + words for noun, words, names in _unmatched(report)]:
        lines.append(f"unmatched: {', '.join(unmatched)}")
    if report.skipped:
        lines.append(f"skipped {count(report.skipped, 'file')} with no kernel")
    if (others := len(report.skipped_files) - report.skipped) > 0:
        lines.append(f"skipped {count(others, 'file')} with no object")
    if cells["with poison"]:
        lines.append("poison fails a load only if it is reached: `corereloc check` decides")
    return lines


def _unmatched(report: Report) -> list[tuple[str, str, tuple[str, ...]]]:
    found = report.unmatched or verdict.Unmatched()
    groups = [
        ("object", " only in the baseline", found.dropped_objects),
        ("program", " only in the baseline", found.dropped_programs),
        ("kernel", " only in the baseline", found.dropped_kernels),
        ("object", " not in the baseline", found.new_objects),
        ("kernel", " not in the baseline", found.new_kernels),
    ]
    return [group for group in groups if group[2]]


def left_out(report: Report) -> list[tuple[str, list[str]]]:
    """Name what was not compared, and what was not checked. The names are text from inputs."""
    lists = [(f"{noun}{words}", list(names)) for noun, words, names in _unmatched(report)]
    # A whole folder can hide more than a file.
    skipped = sorted(report.skipped_files, key=lambda name: not name.endswith("/"))
    return [*lists, ("skipped", skipped)] if skipped else lists


def closing(page: Page, digest: Digest, verbose: bool) -> None:
    names, shown = digest.names, digest.fixes if verbose else digest.fixes[:_MOST_FIXES]
    for fix in shown:
        where = f"{names.some_objects(fix.objects)}, on {names.kernels(fix.columns)}"
        page.prose(f"{fix.message} ({where})", lead=(f"fixed[{fix.code}]: ", "loads"), hang=2)
    if left := len(digest.fixes) - len(shown):
        page.prose(f"... and {left:,} more fixed; -v shows them", style="dim")
    page.blank_line()
    for heading, listed in left_out(digest.report):
        for text in listed if verbose else [some(listed)]:
            page.prose(text, lead=f"{heading}: ", style="dim", hang=2)
    for at, sentence in enumerate(sentences(digest)):
        page.prose(sentence, style="none" if at else "bold")
