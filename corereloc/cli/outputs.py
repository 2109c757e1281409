"""Writes a report in each format that was asked for."""

import argparse

from corereloc.cli import common
from corereloc.model.verdict import Report


class Publisher:
    def __init__(self, options: argparse.Namespace) -> None:
        self._options = options

    def publish(self, report: Report) -> int:
        if self._options.format == "json":
            from corereloc.report.json import render_report

            for piece in render_report(report):
                common.emit(piece)
        else:
            from corereloc.report.matrix import render

            with common.terminal_page() as page:
                render(page, report, verbose=self._options.verbose)
        return report.exit_status(self._options.strict)
