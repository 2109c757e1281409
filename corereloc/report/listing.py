"""The findings on a terminal, in as much detail as fits the lines that there are for them.

Causes with one code form a section, which starts as its widest cause's message and a count of the
others. Then, errors before warnings, the sections are opened: the widest cause of each in full, and
then a row for each of the others. Lines that are still left put those in full too.
"""

from collections.abc import Iterator
from functools import cache
from itertools import chain, groupby

from corereloc.model import verdict
from corereloc.report import findings
from corereloc.report.causes import Cause, rank
from corereloc.report.digest import Digest
from corereloc.report.page import Page
from corereloc.report.text import shortened, some

_LONGEST_SUBJECT = 60


class _Section:
    def __init__(self, page: Page, digest: Digest, causes: list[Cause]) -> None:
        self._page, self._digest, self._names = page, digest, digest.names
        self.causes = causes
        # The first causes are shown in full, the next get a row each, and the rest are counted.
        self.in_full = self.listed = 0
        # A section is drafted many times over, as it is fitted into a report.
        self._whole, self._row = cache(self._draft_whole), cache(self._draft_row)
        self._subjects = [shortened(cause.finding.subject, _LONGEST_SUBJECT) for cause in causes]
        self._objects = [cause.objects for cause in causes]

    def draft(self) -> Page:
        page, names = self._page.draft(), self._names
        for number in range(self.in_full):
            page.blank_line()
            page.extend(self._whole(number))
        if not self.in_full:
            first = self.causes[0]
            page.prose(first.finding.message, lead=findings.tag(first.finding), hang=2)
            page.prose(self._where(first), indent=2, style="dim")
        rows, rest = range(self.in_full, self.listed), self.causes[max(self.listed, 1) :]
        if rows:
            page.prose(f"{len(rows) + len(rest):,} more of this kind:", indent=2, style="bold")
        for number in rows:
            page.extend(self._row(number))
        if rest:
            subjects = some(list(dict.fromkeys(self._subjects[-len(rest) :])), 2)
            objects = list(dict.fromkeys(chain.from_iterable(self._objects[-len(rest) :])))
            text = f"{subjects}; in {names.some_objects(objects, 2)}" if objects else subjects
            lead = "  " if rows else (f"{len(rest):,} more of this kind: ", "bold")
            page.prose(text, lead=lead, indent=2, hang=6, style="dim")
        page.line()
        return page

    def _draft_whole(self, number: int) -> Page:
        page = self._page.draft()
        _in_full(page, self._digest, self.causes[number], verbose=False)
        return page

    def _draft_row(self, number: int) -> Page:
        page, lead = self._page.draft(), (f"{self._subjects[number]}: ", "bold")
        page.prose(self._where(self.causes[number]), lead=lead, indent=4, hang=6)
        return page

    def _where(self, cause: Cause) -> str:
        report, location = self._digest.report, cause.finding.location
        parts = []
        if len(report.objects) > 1 and len(cause.objects) > 1:
            parts.append(self._names.some_objects(cause.objects, 2))
        elif location:
            parts.append(location.brief)
        elif cause.objects:
            parts.append(self._names.some_objects(cause.objects))
        if len(report.columns) > 1 or not parts:
            parts.append(f"on {self._names.kernels(cause.columns)}")
        return " ".join(parts)


def facts(digest: Digest, cause: Cause, *, verbose: bool = False) -> dict[str, str]:
    """Say which objects and kernels have a cause, and whose details are shown."""
    names, first, said = digest.names, cause.problems[0], {}
    if len(digest.report.objects) > 1 and len(cause.objects) == 1:
        said["object"] = names.objects[first.object]
    elif len(cause.objects) > 1:
        said["objects"] = names.some_objects(cause.objects, len(cause.objects) if verbose else 5)
    if names.has_several_loaders and cause.objects:
        said["loader"] = some(list(dict.fromkeys(names.loaders[name] for name in cause.objects)))
    if len(digest.report.columns) > 1:
        said["kernels"] = names.kernels(cause.columns, 20 if verbose else 3)
    example = [names.objects[first.object]] if len(cause.objects) > 1 else []
    if first.varies and first.object and len(first.columns) > 1:
        example.append(names.kernel(first.columns[0]))
    if example:
        said["shown for"] = " on ".join(example)
    return said


def _in_full(page: Page, digest: Digest, cause: Cause, *, verbose: bool) -> None:
    finding, said = cause.finding, facts(digest, cause, verbose=verbose)
    if finding.severity == verdict.NOTE and len(digest.report.columns) > 1 and not verbose:
        page.prose(finding.message, lead=findings.tag(finding), hang=2)
        objects = digest.names.some_objects(cause.objects)
        page.prose(f"in {objects}, on {said['kernels']}", indent=2, style="dim")
        return
    findings.render(page, finding, said, verbose=verbose)
    for problem in cause.problems[1:] if verbose else ():
        other = problem.finding
        places = [other.source, ", ".join(other.programs), digest.names.kernels(problem.columns)]
        text = f"{digest.names.objects[problem.object]}: {'; '.join(filter(None, places))}"
        page.prose(text, lead=(f"{'also in':>10}: ", "dim"), indent=2)
        findings.quote(page, other.settings)


def _steps(sections: list[_Section]) -> Iterator[tuple[_Section, int, int]]:
    """Yield each way to show more of a section, the most useful first."""
    for _, group in groupby(sections, key=lambda section: rank(section.causes[0].finding)):
        equals = list(group)
        yield from ((section, 1, 1) for section in equals)
        if not all(section.in_full for section in equals):
            return
        for listed in range(2, max(len(section.causes) for section in equals) + 1):
            yield from ((s, 1, listed) for s in equals if s.listed == listed - 1 < len(s.causes))
    for section in sections:
        while section.listed == len(section.causes) and section.in_full < section.listed:
            before = section.in_full
            yield section, before + 1, section.listed
            if section.in_full == before:
                break


def render(page: Page, digest: Digest, *, room: int | None) -> bool:
    """With no limit on the room, known causes are listed too. Return whether all was shown."""
    if room is None:
        for cause in digest.causes:
            _in_full(page, digest, cause, verbose=True)
            page.line()
        return True
    by_code: dict[object, list[Cause]] = {}
    for cause in digest.new_causes:
        by_code.setdefault((rank(cause.finding), cause.finding.code), []).append(cause)
    sections = [_Section(page, digest, causes) for causes in by_code.values()]
    for section in sections[:1]:
        section.in_full = section.listed = 1
    drafts = {section: section.draft() for section in sections}
    room -= sum(draft.height for draft in drafts.values())
    # With very many codes even the counts do not fit, and the least grave must go.
    while room < 0 and len(sections) > 1:
        room += drafts.pop(sections.pop()).height
    for section, in_full, listed in _steps(sections):
        before = section.in_full, section.listed
        section.in_full, section.listed = in_full, listed
        draft = section.draft()
        if draft.height - drafts[section].height <= room:
            room -= draft.height - drafts[section].height
            drafts[section] = draft
        else:
            section.in_full, section.listed = before
    for draft in drafts.values():
        page.extend(draft)
    return sum(section.in_full for section in sections) == len(digest.new_causes)
