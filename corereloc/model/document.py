"""A report as JSON data, and back. docs/schema describes the document."""

from typing import Any

from corereloc.model.resolve import SCHEMA
from corereloc.model.source import location_json
from corereloc.model.verdict import FAILS, LOADS, Finding, Outcome, Report, Span

Json = dict[str, Any]


def _present(fields: Json) -> Json:
    """Leave out the optional fields that say nothing."""
    return {
        key: value
        for key, value in fields.items()
        if value not in (None, ()) and value is not False
    }


def finding_json(finding: Finding) -> Json:
    steps = tuple({"text": step.text, **location_json(step.location)} for step in finding.steps)
    fields = _present(finding._asdict() | {"steps": steps})
    return fields | {"programs": finding.programs} | location_json(finding.location)


def outcome_json(outcome: Outcome) -> Json:
    programs = [_present(p._asdict()) | {"autoload": p.autoload} for p in outcome.programs]
    return _present(outcome._asdict()) | {
        "programs": programs,
        "findings": list(map(finding_json, outcome.findings)),
        **({"counts": outcome.counts._asdict()} if outcome.counts else {}),
    }


def _support_json(obj: str, program: str, history: list[Span]) -> Json:
    verdicts = [span.verdict for span in history]
    first = verdicts.index(LOADS) if LOADS in verdicts else len(verdicts)
    oldest = history[first:][:1]
    breaks = [span for span in history[first:] if span.verdict == FAILS]
    return {
        "object": obj,
        "program": program,
        "oldest": oldest[0].first.kernel if oldest else None,
        "breaks": [span.first.kernel for span in breaks],
    }


def heading_json(report: Report) -> Json:
    """Everything but the cells."""
    heading: Json = {
        "schema": SCHEMA,
        "mode": report.mode,
        "objects": report.objects,
        "skipped": report.skipped,
        "support": [_support_json(*entry) for entry in report.histories()],
    }
    if report.shard:
        heading["shard"] = report.shard
    if report.fixed is not None:
        heading["fixed"] = [fixed._asdict() for fixed in report.fixed]
    return heading
