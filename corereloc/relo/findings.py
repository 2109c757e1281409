"""A resolution as a cell of `matrix --resolve-only`, and its errors as findings for any command."""

from corereloc.model import verdict
from corereloc.model.resolve import ERROR, POISONED
from corereloc.model.verdict import Finding, Outcome
from corereloc.obj.object import BpfObject
from corereloc.obj.records import records_of
from corereloc.recording import one_question
from corereloc.relo import reasons
from corereloc.relo.describe import NO_RECORDS, OLD_RECORDS
from corereloc.relo.relocation import CoreRelocation
from corereloc.relo.resolver import Group, count_statuses

# A group that is worth telling of: its status, its reason or module, and its sites.
_Notable = tuple[CoreRelocation, str, str, int, int]


def _notable(obj: BpfObject, group: Group) -> _Notable:
    answer = group.answer
    text = reasons.reason(group, obj) if answer.status in (ERROR, POISONED) else answer.module
    return group.relocation, answer.status, text or "", group.sites[0], len(group.sites)


class Summarizer:
    """Kernels that differ only in their offsets share one outcome, which is built once."""

    def __init__(self, obj: BpfObject) -> None:
        self._obj = obj
        self._outcomes: dict[tuple[_Notable, ...], Outcome] = {}

    def outcome(self, groups: list[Group]) -> Outcome:
        notable = [g for g in groups if g.answer.value is None or g.answer.module]
        key = tuple([_notable(self._obj, group) for group in notable])
        if key not in self._outcomes:
            counts = count_statuses(groups)
            self._outcomes[key] = Outcome(
                verdict.FAILS if counts.error else verdict.UNKNOWN,
                findings=(*self._findings(notable), *object_findings(self._obj)),
                counts=counts,
            )
        return self._outcomes[key]

    def _findings(self, groups: list[Group]) -> list[Finding]:
        found: dict[tuple[str, str, str], Finding] = {}
        for group in groups:
            finding = finding_for(self._obj, group)
            functions = (self._obj.function_of(site).name for site in group.sites)
            first = found.get(finding.cause, finding)
            programs = tuple(dict.fromkeys((*first.programs, *functions)))
            found[finding.cause] = first._replace(programs=programs)
        return list(found.values())


def object_findings(obj: BpfObject) -> list[Finding]:
    records = records_of(obj)
    if records.has_no_kinds:
        return [Finding("old-records", verdict.WARNING, OLD_RECORDS, "")]
    if not records.order:
        return [Finding("no-records", verdict.NOTE, NO_RECORDS, "")]
    return []


@one_question
def finding_for(obj: BpfObject, group: Group, site: int | None = None) -> Finding:
    """Tell of a group that is an error, is poisoned or was found in a module."""
    path, status = group.relocation.plain_path, group.answer.status
    location = obj.location_at(group.sites[0] if site is None else site)
    if status == ERROR:
        message = f"`{path}` cannot be relocated: {reasons.reason(group, obj)}"
        return Finding("relocation-error", verdict.ERROR, message, path, location=location)
    if status == POISONED:
        message = f"`{path}` is poisoned: {reasons.reason(group, obj)}"
        return Finding("poisoned", verdict.NOTE, message, path, location=location)
    name = reasons.plain_name(group.relocation.root)
    message = f"`{name}` is defined in module {group.answer.module}"
    return Finding("module-type", verdict.NOTE, message, name, location=location)
