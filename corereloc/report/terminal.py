"""Chooses the terminal layout for a report, and gives the same text to formats that quote it."""

import io
from collections.abc import Iterable

from rich.console import Console

from corereloc.model import verdict
from corereloc.model.verdict import Finding, Report
from corereloc.report import findings, matrix, single
from corereloc.report.page import Page

_PLAIN_WIDTH = 100


def render(page: Page, report: Report, *, as_grid: bool, verbose: bool) -> None:
    is_grid = as_grid or len(report.columns) != 1 or report.mode == verdict.RESOLVE_ONLY
    (matrix if is_grid else single).render(page, report, verbose=verbose)


class PlainPage(Page):
    """A page for a file or a message, with no colour."""

    def __init__(self) -> None:
        self._text = io.StringIO()
        super().__init__(Console(file=self._text, width=_PLAIN_WIDTH, color_system=None))

    def take(self) -> str:
        self.show()
        text = self._text.getvalue()
        self._text.seek(0)
        self._text.truncate()
        return text

    def of_findings(self, listed: Iterable[Finding]) -> str:
        for finding in listed:
            findings.render(self, finding)
        return self.take().rstrip()
