"""The result of resolving one object against one kernel."""

from collections.abc import Callable, Sequence
from functools import cached_property
from typing import Any, NamedTuple, Protocol

from corereloc import files, guard, writing
from corereloc.errors import InputError
from corereloc.model.source import Location, location_json

SCHEMA = 1
RESOLVED, POISONED, ERROR = STATUSES = "resolved", "poisoned", "error"


class Counts(NamedTuple):
    resolved: int = 0
    poisoned: int = 0
    error: int = 0


class Relocation(NamedTuple):
    section: str
    insn: int
    function: str
    location: Location | None
    kind: str
    access: str
    type: str
    path: str
    status: str
    local_value: int | None
    target_value: int | None
    reason: str | None
    # The module that defines the matched type, if vmlinux does not.
    module: str | None
    # Guesses at what replaced a missing member or enumerator.
    suggestions: list[str]

    @property
    def source(self) -> str | None:
        return str(self.location) if self.location else None

    def to_json(self) -> dict[str, Any]:
        return self._asdict() | location_json(self.location)


class Detail(NamedTuple):
    """How one relocation came about."""

    trail: list[str]
    before: str
    after: str | None


class RelocationGroup(Protocol):
    """Relocations that differ only in where they are. A site is an opaque handle on one."""

    status: str
    type: str
    sites: list[int]
    # Whether it resolved, but to 0, because the target lacks what it asks about.
    found_nothing: bool

    def at(self, site: int) -> Relocation: ...

    def detail(self, site: int) -> Detail: ...


class ResolveReport:
    """Relocations are built on demand, because a large object has tens of thousands."""

    def __init__(
        self,
        object: str,
        kernel: str,
        groups: Sequence[RelocationGroup],
        order: Sequence[int],
        warnings: list[str],
        pieces: Callable[[], list[bytes | memoryview]],
        loader: str,
    ) -> None:
        self.loader = loader
        self.object = object
        self.kernel = kernel
        self.groups = groups
        self.warnings = warnings
        self._order = order
        self._pieces = pieces
        self.inputs = guard.Inputs()
        # The counts before any filter.
        self.totals = self.counts
        self.is_filtered = False

    def only(self, wanted: Callable[[RelocationGroup], bool]) -> "ResolveReport":
        groups = list(filter(wanted, self.groups))
        part = ResolveReport(
            self.object, self.kernel, groups, self._order, self.warnings, self._pieces, self.loader
        )
        part.totals, part.is_filtered, part.inputs = self.totals, True, self.inputs
        return part

    @property
    def counts(self) -> dict[str, int]:
        counts = dict.fromkeys(STATUSES, 0)
        for group in self.groups:
            counts[group.status] += len(group.sites)
        return counts

    def in_order(self) -> list[tuple[RelocationGroup, int]]:
        """Return each relocation's group and site, in the object's record order."""
        groups = {site: group for group in self.groups for site in group.sites}
        return [(groups[site], site) for site in self._order if site in groups]

    @cached_property
    def relocations(self) -> list[Relocation]:
        return [group.at(site) for group, site in self.in_order()]

    def patched(self) -> bytes:
        """Return the patched object, without its CO-RE records. Raises if there is an error."""
        return b"".join(self._pieces())

    def write_patched(self, path: files.PathLike) -> None:
        """Refuses a path that is, by any name, one of the files that this report was made from."""
        with guard.run():
            guard.include(self.inputs)
            writing.write(path, self._pieces())

    def to_json(self) -> dict[str, Any]:
        return {
            "schema": SCHEMA,
            "object": self.object,
            "kernel": self.kernel,
            "loader": self.loader,
            "counts": self.counts,
            "warnings": self.warnings,
            "relocations": [relocation.to_json() for relocation in self.relocations],
        }


class UnpatchableError(InputError):
    """A patched object was asked for, but a relocation is an error."""

    exit_status = 1
