"""What differs between two kernels."""

from typing import Any, NamedTuple

from corereloc.model.resolve import SCHEMA


class Line(NamedTuple):
    """A member, enumerator or parameter, as C."""

    text: str
    # `16`, or `16:3` for the fourth bit of that byte.
    offset: str = ""


class Row(NamedTuple):
    """One line on both kernels. None where a kernel lacks it."""

    a: Line | None
    b: Line | None


class Change(NamedTuple):
    # As C names it, such as `struct inode` or `vfs_unlink()`.
    name: str
    rows: list[Row]


class DiffReport(NamedTuple):
    a: str
    b: str
    changes: list[Change]
    unchanged: list[str]

    def to_json(self) -> dict[str, Any]:
        changes = [
            {
                "name": change.name,
                "rows": [
                    {side: line and line._asdict() for side, line in row._asdict().items()}
                    for row in change.rows
                ],
            }
            for change in self.changes
        ]
        return {"schema": SCHEMA, **self._asdict(), "changes": changes}
