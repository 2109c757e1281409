"""A page of styled text.

Lines are laid out here and handed to rich as segments. Rich's tables take 100 times as long for
a line, and segments are never read as markup.
"""

import re
import textwrap
from collections.abc import Sequence
from typing import TYPE_CHECKING

from rich.cells import cell_len

from corereloc.report.text import printable

if TYPE_CHECKING:
    from rich.console import Console

# Plain text, or text and its style.
Span = str | tuple[str, str]

STYLES = {
    **dict.fromkeys(("error", "fails"), "bold red"),
    **dict.fromkeys(("warning", "poisoned", "unknown"), "bold yellow"),
    **dict.fromkeys(("resolved", "loads"), "green"),
    "note": "bold cyan",
}
_CODE = re.compile("`[^`]*`")
_NEW_LINE = ("\n", "")
_LEAST_WIDTH = 40


def _text(span: Span) -> str:
    return printable(span if isinstance(span, str) else span[0])


def _wrapped(text: str, width: int, start_at: int, hang: int) -> tuple[str, ...]:
    wrapper = textwrap.TextWrapper(
        width, " " * start_at, " " * hang, break_long_words=False, break_on_hyphens=False
    )
    # Short pieces of code stay whole. The text has no NUL of its own by now.
    glued = _CODE.sub(lambda code: code[0].replace(" ", "\0" if len(code[0]) < 48 else " "), text)
    return tuple(line.lstrip().replace("\0", " ") for line in wrapper.wrap(glued))


class Page:
    def __init__(self, width: int) -> None:
        self.width = max(width, _LEAST_WIDTH)
        # Each has its style, which is empty for plain text.
        self._spans: list[tuple[str, str]] = []
        self.height = 0

    def draft(self) -> "Page":
        """Return an empty page as wide as this one, to see how tall something comes out."""
        return Page(self.width)

    def extend(self, draft: "Page") -> None:
        self._spans += draft._spans
        self.height += draft.height

    def line(self, *spans: Span) -> None:
        self._spans += [(_text(span), "" if isinstance(span, str) else span[1]) for span in spans]
        self._spans.append(_NEW_LINE)
        self.height += 1

    def blank_line(self) -> None:
        """Leave a gap, unless there is one already or the page is empty."""
        if self._spans and self._spans[-2:] != [_NEW_LINE, _NEW_LINE]:
            self.line()

    def prose(
        self, text: str, *, lead: Span = "", indent: int = 0, style: str = "none", hang: int = 0
    ) -> None:
        """Wrap a sentence. Later lines start at `hang`, by default under the first word."""
        text, start_at = printable(text), indent + len(_text(lead))
        hang = hang or start_at
        lines: Sequence[str] = [text]
        if start_at + len(text) > self.width:
            lines = _wrapped(text, self.width, start_at, hang)
        for number, line in enumerate(lines):
            start = (" " * hang,) if number else (" " * indent, lead)
            self.line(*start, (line, style))

    def column_widths(self, rows: Sequence[Sequence[Span]], widest: int = 1000) -> list[int]:
        """Fit each column to its cells, leaving out those over `widest`."""
        return [
            max((size for cell in column if (size := cell_len(_text(cell))) <= widest), default=0)
            for column in zip(*rows, strict=True)
        ]

    def row(
        self, cells: Sequence[Span], widths: Sequence[int], indent: int = 0, gap: int = 2
    ) -> None:
        """A cell that is too long for its column takes a line of its own: nothing is cut."""
        spans: list[Span] = [" " * indent]
        padding, start = 0, indent
        for cell, width in zip(cells, widths, strict=True):
            size = cell_len(_text(cell))
            start += width + gap
            if size:
                spans += [" " * padding, cell]
                padding = 0
            padding += width - size + gap
            if size > width:
                self.line(*spans)
                spans, padding = [], start
        if any(map(_text, spans)):
            self.line(*spans)

    def table(self, rows: Sequence[Sequence[Span]], indent: int = 0) -> None:
        widths = self.column_widths(rows)
        for cells in rows:
            self.row(cells, widths, indent)

    def take(self) -> str:
        """Return the text with no styles, and empty the page."""
        spans, self._spans, self.height = self._spans, [], 0
        return "".join([text for text, _ in spans])

    def styled(self, console: "Console") -> str:
        """Return the text with the escape codes that a console would print."""
        from rich.segment import Segment, Segments
        from rich.style import Style

        segments = [
            Segment(text, Style.parse(STYLES.get(style, style)) if style else None)
            for text, style in self._spans
        ]
        # Left to print for itself, rich would exit with status 1 on a closed pipe.
        with console.capture() as captured:
            console.print(Segments(segments), crop=False, end="")
        return captured.get()
