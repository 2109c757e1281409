"""The results of `check`, `verify` and `matrix`: a cell for each object on each kernel."""

import re
from collections.abc import Iterable, Iterator
from functools import cached_property
from typing import Any, NamedTuple

from corereloc.model import suggestions
from corereloc.model.loaders import LIBBPF
from corereloc.model.resolve import Counts as Counts
from corereloc.model.source import Location

LOADS, FAILS, UNKNOWN = VERDICTS = "loads", "fails", "unknown"
ERROR, WARNING, NOTE = SEVERITIES = "error", "warning", "note"
RESOLVE_ONLY, CHECK, VERIFY = MODES = "resolve", "check", "verify"

# Findings that say why a question got no answer, and the exit status that each calls for.
UNREADABLE_KERNEL, CANNOT_ASK = "unreadable-kernel", "cannot-ask"
UNREADABLE_OBJECT = "unreadable-object"
UNANSWERED = {UNREADABLE_KERNEL: 2, UNREADABLE_OBJECT: 2, CANNOT_ASK: 3}
# Nothing behind these was looked at, so neither --ignore nor a baseline can accept them.
NEVER_ACCEPTED = (*UNANSWERED, "invalid-object", "old-records")
# Warnings that fail a run if its baseline lacks them: a tool that cannot attach does nothing.
REGRESSIONS = ("cannot-attach",)
# Findings about how hard the verifier worked on a program that loads.
OVER_BUDGET, NEAR_LIMIT, BUDGET_RISE = "over-budget", "near-limit", "budget-rise"


class Step(NamedTuple):
    """A branch decision on the way to a finding."""

    location: Location | None
    text: str


class Remedy(NamedTuple):
    """What a rule knows of the setting that would settle its finding."""

    # A capability, function, type or member that the kernel lacks, as `[[when]]` would name it.
    lacks: str | None = None
    # Variables to set, each with a value to try.
    values: tuple[tuple[str, int], ...] = ()
    # Whether the cause is in creating the map that is the subject, and what would do instead.
    is_of_map: bool = False
    map_flags: int | None = None
    max_entries: int | None = None


class Finding(NamedTuple):
    code: str
    severity: str
    message: str
    # What it is about, such as a member or a hook. It holds no line number and no offset.
    subject: str
    programs: tuple[str, ...] = ()
    location: Location | None = None
    expected: str | None = None
    found: str | None = None
    steps: tuple[Step, ...] = ()
    notes: tuple[str, ...] = ()
    fix: str | None = None
    # C to paste.
    snippet: str | None = None
    # The verifier's log, or its end.
    log: str | None = None
    # Whether a baseline already has it.
    known: bool = False
    # Whether it fails the run because a baseline lacks it, though it is only a warning.
    regression: bool = False
    # Lines for corereloc.toml that settle it, if the application does what they say.
    settings: str | None = None
    # What those are worked out from. It is gone by the time that the finding is in a report.
    remedy: Remedy | None = None

    @property
    def source(self) -> str | None:
        return str(self.location) if self.location else None

    @property
    def cause(self) -> tuple[str, str, str]:
        """What makes findings on different kernels the same problem."""
        return self.code, self.severity, self.subject


class ProgramVerdict(NamedTuple):
    """For loading the program alone."""

    name: str
    verdict: str
    autoload: bool = True
    predicted: str | None = None
    # What the verifier processed, and how long the load took.
    instructions: int | None = None
    seconds: float | None = None
    log: str | None = None
    # What a test run returned.
    returned: int | None = None
    # Whether a baseline already has this verdict, or all its causes are ignored.
    known: bool = False
    # Whether a guest could attach it, and why not. None if that was not tried.
    attaches: bool | None = None
    attach_error: str | None = None
    # More of the verifier's figures, and what it processed when the baseline was written.
    instruction_limit: int | None = None
    states: int | None = None
    peak_states: int | None = None
    baseline_instructions: int | None = None
    # Whether the application takes another program of its `one_of` instead.
    passed_over: bool = False

    @property
    def instruction_change(self) -> int | None:
        if self.instructions is None or self.baseline_instructions is None:
            return None
        return self.instructions - self.baseline_instructions

    @property
    def limit_share(self) -> float | None:
        """How much of the verifier's limit on processed instructions it uses."""
        if self.instructions is None or not self.instruction_limit:
            return None
        return self.instructions / self.instruction_limit

    @property
    def is_mispredicted(self) -> bool:
        return {self.verdict, self.predicted} == {LOADS, FAILS}


class Alternative(NamedTuple):
    """One program of a `one_of`."""

    name: str
    verdict: str
    # None if that cannot be told.
    attaches: bool | None
    # Why it does not, or may not, load and attach.
    reason: str | None = None

    @property
    def is_usable(self) -> bool | None:
        if self.verdict == FAILS or self.attaches is False:
            return False
        return True if self.verdict == LOADS and self.attaches else None


class Choice(NamedTuple):
    """A `one_of` on one kernel: the application takes the first that loads and attaches."""

    alternatives: tuple[Alternative, ...]

    @property
    def programs(self) -> tuple[str, ...]:
        return tuple(alternative.name for alternative in self.alternatives)

    @property
    def contenders(self) -> tuple[str, ...]:
        """The programs that may be the one that is taken."""
        names = []
        for alternative in self.alternatives:
            if alternative.is_usable is not False:
                names.append(alternative.name)
            if alternative.is_usable:
                break
        return tuple(names)

    @property
    def verdict(self) -> str:
        if any(alternative.is_usable for alternative in self.alternatives):
            return LOADS
        return UNKNOWN if self.contenders else FAILS

    @property
    def winner(self) -> str | None:
        """None if none wins, or if it cannot be told which does."""
        return self.contenders[0] if self.verdict == LOADS and len(self.contenders) == 1 else None

    @property
    def result(self) -> str:
        """The outcome in words, as in "a wins"."""
        if not self.contenders:
            return "none loads and attaches"
        certainty = "wins" if self.verdict == LOADS else "may win"
        return f"{' or '.join(self.contenders)} {certainty}"


class Outcome(NamedTuple):
    """A cell without its names. Many kernels share one."""

    verdict: str
    programs: tuple[ProgramVerdict, ...] = ()
    findings: tuple[Finding, ...] = ()
    counts: Counts | None = None
    dead_poison: int | None = None
    predicted: str | None = None
    one_of: tuple[Choice, ...] = ()
    # Whose rules were applied, and its version if the input or the settings state one.
    loader: str = LIBBPF
    loader_version: str | None = None

    @property
    def is_mispredicted(self) -> bool:
        """Whether the object's own verdict was. It can be, though each program's was right."""
        return {self.verdict, self.predicted} == {LOADS, FAILS}

    @property
    def unanswered(self) -> Finding | None:
        return next((finding for finding in self.findings if finding.code in UNANSWERED), None)

    def problems(self, strict: bool = False) -> list[Finding | ProgramVerdict]:
        """Return what makes the run fail. A baseline's known findings and verdicts do not."""
        severities = (ERROR, WARNING) if strict else (ERROR,)
        verdicts = (FAILS, UNKNOWN) if strict else (FAILS,)
        return [
            *(
                f
                for f in self.findings
                if f.regression or (f.severity in severities and not f.known)
            ),
            *(p for p in self.programs if p.verdict in verdicts and not p.known),
        ]

    def exit_status(self, strict: bool = False) -> int:
        if reason := self.unanswered:
            return UNANSWERED[reason.code]
        return int(bool(self.problems(strict)))


def unanswered(code: str, message: str) -> Outcome:
    return Outcome(UNKNOWN, findings=(Finding(code, ERROR, message, message),))


class Interner:
    """Returns one shared copy of equal outcomes, and of their equal parts."""

    def __init__(self) -> None:
        self._kept: dict[object, Any] = {}

    def __call__(self, outcome: Outcome) -> Outcome:
        kept = self._kept
        found: Outcome | None = kept.get(outcome)
        if found is None:
            findings = tuple(kept.setdefault(finding, finding) for finding in outcome.findings)
            programs = kept.setdefault(outcome.programs, outcome.programs)
            found = outcome._replace(findings=findings, programs=programs)
            kept[found] = found
        return found


class Column(NamedTuple):
    """One kernel, with an outcome for each object."""

    kernel: str
    release: str | None
    outcomes: tuple[Outcome, ...]


def _natural(text: str) -> list[tuple[int, str]]:
    return [
        (int(digits or -1), rest) for digits, rest in re.findall(r"([0-9]{0,18})([^0-9]*)", text)
    ]


def version_order(column: Column) -> tuple[object, ...]:
    """Kernels of unknown release come last."""
    return (
        not column.release,
        _natural(column.release or ""),
        _natural(column.kernel),
        column.kernel,
    )


class Cell(NamedTuple):
    object: str
    kernel: str
    release: str | None
    outcome: Outcome

    @property
    def verdict(self) -> str:
        return self.outcome.verdict

    @property
    def predicted(self) -> str | None:
        return self.outcome.predicted

    @property
    def programs(self) -> tuple[ProgramVerdict, ...]:
        return self.outcome.programs

    @property
    def findings(self) -> tuple[Finding, ...]:
        return self.outcome.findings

    @property
    def loader(self) -> str:
        return self.outcome.loader

    @property
    def one_of(self) -> tuple[Choice, ...]:
        return self.outcome.one_of

    @property
    def counts(self) -> dict[str, int] | None:
        return self.outcome.counts._asdict() if self.outcome.counts else None


class Problem(NamedTuple):
    """One cause in one object, with every kernel that has it."""

    object: str
    finding: Finding
    columns: list[Column]
    # Whether later kernels differ from the first in the details.
    varies: bool


class Span(NamedTuple):
    """The kernels, in version order, from one change of a program's verdict to the next."""

    verdict: str
    first: Column


class Fixed(NamedTuple):
    """A finding of the baseline that is gone from some kernels."""

    object: str
    code: str
    message: str
    kernels: tuple[str, ...]


class Unmatched(NamedTuple):
    """What only this run has, and what only its baseline has."""

    new_objects: tuple[str, ...] = ()
    new_kernels: tuple[str, ...] = ()
    dropped_objects: tuple[str, ...] = ()
    dropped_kernels: tuple[str, ...] = ()
    # Each is `OBJECT: PROGRAM`, for an object that both have.
    dropped_programs: tuple[str, ...] = ()


class Split(NamedTuple):
    """What a shard knows of the whole run."""

    # For each thing that all the shards must have had alike, a short digest of it.
    fingerprints: dict[str, str]
    kernels: tuple[str, ...]


class Report:
    def __init__(
        self,
        mode: str,
        objects: list[str],
        columns: list[Column],
        *,
        skipped: int = 0,
        shard: tuple[int, int] | None = None,
        fixed: list[Fixed] | None = None,
        skipped_files: Iterable[str] = (),
        split: Split | None = None,
        unmatched: Unmatched | None = None,
    ) -> None:
        self.mode = mode
        self.objects = objects
        self.columns = sorted(columns, key=version_order)
        # Files in the searched folders that hold no kernel.
        self.skipped = skipped
        # Those files by name, with the ones in folders of objects that hold no object.
        self.skipped_files = sorted(skipped_files)
        self.shard = shard
        self.split = split
        # None unless the report was compared with a baseline.
        self.fixed = fixed
        self.unmatched = unmatched

    def replace(self, **changes: Any) -> "Report":
        fields = {k: v for k, v in vars(self).items() if not hasattr(Report, k)}
        return Report(**(fields | changes))

    def each_cell(self) -> Iterator[Cell]:
        for at, name in enumerate(self.objects):
            for column in self.columns:
                yield Cell(name, column.kernel, column.release, column.outcomes[at])

    @cached_property
    def cells(self) -> list[Cell]:
        return list(self.each_cell())

    @cached_property
    def sharing(self) -> list[list[tuple[Outcome, list[Column]]]]:
        """For each object, its distinct outcomes with the kernels that have each."""
        shared = []
        for at in range(len(self.objects)):
            found: dict[int, tuple[Outcome, list[Column]]] = {}
            for column in self.columns:
                outcome = column.outcomes[at]
                found.setdefault(id(outcome), (outcome, []))[1].append(column)
            shared.append(list(found.values()))
        return shared

    def exit_status(self, strict: bool = False) -> int:
        outcomes = (outcome for shared in self.sharing for outcome, _ in shared)
        # Only a shard may have no cell: there can be more shards than kernels.
        if_empty = 0 if self.shard else 2
        return max((outcome.exit_status(strict) for outcome in outcomes), default=if_empty)

    @cached_property
    def problems(self) -> list[Problem]:
        """Each distinct problem once, the gravest first, as the oldest kernel with it shows it."""
        found: dict[object, tuple[str, dict[Finding, None], set[int]]] = {}
        places = {id(column): at for at, column in enumerate(self.columns)}
        for name, shared in zip(self.objects, self.sharing, strict=True):
            for outcome, columns in shared:
                for finding in outcome.findings:
                    # A kernel that gave no answer is one problem, not one for each object.
                    owner = "" if finding.code in UNANSWERED else name
                    _, forms, kernels = found.setdefault(
                        (owner, finding.cause, finding.known), (owner, {}, set())
                    )
                    forms[finding] = None
                    kernels.update(places[id(column)] for column in columns)
        problems = []
        for owner, forms, kernels in found.values():
            programs = tuple(dict.fromkeys(name for form in forms for name in form.programs))
            columns = [self.columns[at] for at in sorted(kernels)]
            is_one_stretch = max(kernels) - min(kernels) < len(kernels)
            settings = suggestions.joined(
                (f.settings for f in forms), is_one_stretch=is_one_stretch
            )
            finding = next(iter(forms))._replace(programs=programs, settings=settings)
            problems.append(Problem(owner, finding, columns, len(forms) > 1))
        return sorted(problems, key=lambda problem: SEVERITIES.index(problem.finding.severity))

    def histories(self) -> Iterator[tuple[str, str, list[Span]]]:
        """Yield each object and program, with where its verdict changes as kernels get newer."""
        for at, name in enumerate(self.objects):
            spans: dict[str, list[Span]] = {}
            previous = None
            for column in self.columns:
                programs = column.outcomes[at].programs
                for program in programs if programs is not previous else ():
                    history = spans.setdefault(program.name, [])
                    if not history or history[-1].verdict != program.verdict:
                        history.append(Span(program.verdict, column))
                previous = programs
            yield from ((name, program, history) for program, history in spans.items())
