"""A report on a terminal, and the same text for the formats that quote it.

The answer comes first, then the grid or the programs, then the findings, and last the totals.
"""

from collections.abc import Iterable

from corereloc.model import verdict
from corereloc.model.verdict import Finding, Report
from corereloc.report import findings, listing, matrix, single, summary
from corereloc.report.digest import Digest
from corereloc.report.page import Page

_PLAIN_WIDTH = 100
# Without -v a report stays within this, unless it was asked for every program of a guest.
MOST_LINES = 200
_LEAST_LINES_FOR_FINDINGS = 60
# For a blank line, and the hint that -v has more.
_CLOSING_LINES = 3


def render(page: Page, report: Report, *, as_grid: bool, verbose: bool) -> None:
    render_digest(page, Digest(report), as_grid=as_grid, verbose=verbose)


def render_digest(page: Page, digest: Digest, *, as_grid: bool, verbose: bool) -> None:
    report, head, foot = digest.report, page.draft(), page.draft()
    is_grid = as_grid or len(report.columns) != 1 or report.mode == verdict.RESOLVE_ONLY
    summary.opening(head, digest)
    (matrix if is_grid else single).render(head, digest, verbose=verbose)
    head.blank_line()
    summary.closing(foot, digest, verbose)
    room = max(MOST_LINES - head.height - foot.height - _CLOSING_LINES, _LEAST_LINES_FOR_FINDINGS)
    page.extend(head)
    is_whole = listing.render(page, digest, room=None if verbose else room)
    page.extend(foot)
    hints = [] if is_whole else ["-v shows every finding in full"]
    if grave := [c.finding for c in digest.new_causes if c.finding.severity != verdict.NOTE]:
        hints.append(f"`corereloc explain {grave[0].code}` tells more")
    if hints:
        page.prose("; ".join(hints), style="dim")


class PlainPage(Page):
    """A page for a file or a message, with no colour."""

    def __init__(self) -> None:
        super().__init__(_PLAIN_WIDTH)

    def of_findings(self, listed: Iterable[Finding]) -> str:
        for finding in listed:
            findings.render(self, finding)
            self.line()
        return self.take().rstrip()
