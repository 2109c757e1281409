"""A place in a program's source."""

from typing import Any, NamedTuple


class Location(NamedTuple):
    file: str
    line: int
    column: int
    text: str

    def __str__(self) -> str:
        return f"{self.file}:{self.line}"

    @property
    def brief(self) -> str:
        return f"{self.file.rpartition('/')[2]}:{self.line}"


def location_json(location: Location | None) -> dict[str, Any]:
    if location is None:
        return {"source": None, "location": None}
    return {"source": str(location), "location": location._asdict()}
