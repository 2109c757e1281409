"""How a large matrix is made small: marks for cells, and groups of kernels that are alike."""

from collections.abc import Callable, Iterable
from typing import NamedTuple

from corereloc.model import verdict
from corereloc.model.verdict import Column, Outcome, Report


class Mark(NamedTuple):
    """A cell in a word or two."""

    symbol: str
    words: str
    # A severity, `unknown`, or `loads` for a clean cell.
    tone: str
    meaning: str
    # How it stands to a baseline, for the formats that say so.
    change: str = ""

    @property
    def is_clean(self) -> bool:
        return self.tone == verdict.LOADS


UNREADABLE = Mark("E", "error", "error", "the kernel or the object could not be read")
NOT_ASKED = Mark("E", "not asked", "error", "the kernel could not be asked")
FAILS = Mark("X", "fails", "error", "the object does not load")
PARTLY_FAILS = Mark("x", "partly fails", "error", "it loads, but a program that is off would not")
MISREADS = Mark("M", "misreads", "error", "it loads, and reads wrong data")
OVER_BUDGET = Mark("B", "over budget", "error", "the verifier works harder than --budget allows")
NEWLY_UNATTACHED = Mark("A", "newly cannot attach", "error", "the baseline could attach it")
UNKNOWN = Mark("?", "unknown", "unknown", "whether it loads cannot be told")
UNATTACHED = Mark("a", "cannot attach", "warning", "it loads, but a program has nothing to hook")
WARNINGS = Mark("w", "warnings", "warning", "it loads, and may read wrong data or stop working")
POISONED = Mark(
    "p", "poisoned", "note", "a relocation has no match, which matters if it is reached"
)
RESOLVES = Mark(".", "resolves", "loads", "every relocation resolves")
LOADS = Mark(".", "loads", "loads", "it loads, and nothing was found wrong")
SKIPPED = Mark("-", "skipped", "loads", "the application loads none of its programs here")
_GRAVEST_FIRST = "E!XxMBA?awp.-"


def mark(outcome: Outcome, *, with_prediction: bool = True) -> Mark:
    if reason := outcome.unanswered:
        return NOT_ASKED if reason.code == verdict.CANNOT_ASK else UNREADABLE
    is_mispredicted = outcome.is_mispredicted or any(p.is_mispredicted for p in outcome.programs)
    if with_prediction and is_mispredicted:
        return Mark("!", f"{outcome.verdict}, MISPREDICTED", "error", "`check` said otherwise")
    verdicts = {p.verdict for p in outcome.programs if not p.passed_over} | {outcome.verdict}
    if outcome.verdict == verdict.FAILS:
        return FAILS
    if verdict.FAILS in verdicts:
        return PARTLY_FAILS
    errors = {finding.code for finding in outcome.findings if finding.severity == verdict.ERROR}
    if errors:
        return OVER_BUDGET if errors == {verdict.OVER_BUDGET} else MISREADS
    if any(finding.regression for finding in outcome.findings):
        return NEWLY_UNATTACHED
    if not outcome.programs and outcome.counts and outcome.dead_poison is None:
        return POISONED if outcome.counts.poisoned else RESOLVES
    if verdict.UNKNOWN in verdicts:
        return UNKNOWN
    warnings = {f.code for f in outcome.findings if f.severity == verdict.WARNING}
    if warnings:
        return WARNINGS if warnings.isdisjoint(verdict.REGRESSIONS) else UNATTACHED
    return LOADS if outcome.programs else SKIPPED


def gravity(marks: Iterable[Mark]) -> int:
    """Lower is graver."""
    return min(_GRAVEST_FIRST.index(state.symbol) for state in marks)


def worst(marks: Iterable[Mark]) -> Mark:
    return min(marks, key=lambda state: (state.change != "new", gravity([state])))


class Fold(NamedTuple):
    """Kernels on which every object has the same mark."""

    columns: list[Column]
    marks: list[Mark]
    # Whether it holds the kernels that were left over instead, with each object's worst mark.
    is_mixed: bool = False


def fold(report: Report, marker: Callable[[Outcome], Mark] = mark) -> list[Fold]:
    marks = {id(outcome): marker(outcome) for shared in report.sharing for outcome, _ in shared}
    folds: dict[tuple[Mark, ...], Fold] = {}
    for column in report.columns:
        row = [marks[id(outcome)] for outcome in column.outcomes]
        folds.setdefault(tuple(row), Fold([], row)).columns.append(column)
    return list(folds.values())


def at_most(folds: list[Fold], most: int) -> list[Fold]:
    """Keep the largest groups, and join the others, so that no failure drops out of the grid."""
    if len(folds) <= most:
        return folds
    by_size = sorted(range(len(folds)), key=lambda at: -len(folds[at].columns))
    others = [folds[at] for at in by_size[most - 1 :]]
    columns = [column for group in others for column in group.columns]
    marks = [worst(set(row)) for row in zip(*(group.marks for group in others), strict=True)]
    return [*(folds[at] for at in sorted(by_size[: most - 1])), Fold(columns, marks, is_mixed=True)]
