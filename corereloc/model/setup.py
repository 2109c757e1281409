"""What an application does to an object between opening and loading it, and what to ignore."""

import os
from collections.abc import Iterable, Mapping, Sequence
from fnmatch import fnmatchcase
from types import MappingProxyType
from typing import NamedTuple


def matches(name: str, globs: Iterable[str]) -> bool:
    return any(fnmatchcase(name, glob) for glob in globs)


def object_matches(label: str, glob: str) -> bool:
    """An object goes by its path, its file's name, or its own name within that file."""
    names = (label, os.path.basename(label), label.rpartition(":")[2])
    return any(fnmatchcase(name, glob) for name in names)


class Setup(NamedTuple):
    # Globs. With any `programs`, just those are loaded, whatever their sections say.
    programs: Sequence[str] = ()
    skip: Sequence[str] = ()
    # Global variables by name, and attach targets by program glob.
    values: Mapping[str, int | str] = MappingProxyType({})
    attach: Mapping[str, str] = MappingProxyType({})
    # Findings to leave out, each `CODE` or `CODE:GLOB`.
    ignore: Sequence[str] = ()
    # More of the same for the objects that match a glob.
    objects: Sequence[tuple[str, "Setup"]] = ()

    def overlaid(self, other: "Setup") -> "Setup":
        return Setup(
            other.programs or self.programs,
            (*self.skip, *other.skip),
            {**self.values, **other.values},
            {**self.attach, **other.attach},
            (*self.ignore, *other.ignore),
            (*self.objects, *other.objects),
        )

    def for_object(self, label: str) -> "Setup":
        setup = self
        for glob, extra in self.objects:
            if object_matches(label, glob):
                setup = setup.overlaid(extra)
        return setup

    def selects(self, program: str) -> bool:
        """Whether a program is to be reported on at all."""
        is_named = not self.programs or matches(program, self.programs)
        return is_named and not matches(program, self.skip)

    def loads(self, program: str, autoload: bool) -> bool:
        """Whether a program is loaded with the object."""
        return self.selects(program) and (autoload or bool(self.programs))
