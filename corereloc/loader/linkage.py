"""What an object's instructions refer to, and which functions make up each program.

None of this depends on a kernel, so it is worked out once for an object.
"""

from bisect import bisect_left
from collections.abc import Callable, Iterator
from functools import cached_property, wraps
from typing import Any, NamedTuple, TypeVar

from corereloc.btf import format as fmt
from corereloc.btf.types import Type
from corereloc.loader.externs import Extern
from corereloc.obj import insn
from corereloc.obj.object import BpfObject, Function
from corereloc.obj.references import reachable

T = TypeVar("T")

_EXCEPTION_TAG = "exception_callback:"


class MapUse(NamedTuple):
    number: int


class DataUse(NamedTuple):
    """The address of a variable: a map's number, and an offset into its value."""

    number: int
    offset: int


class JumpTableUse(NamedTuple):
    name: str
    # Each target's byte offset in the section of the function that jumps.
    targets: tuple[int, ...] = ()


Referent = MapUse | DataUse | JumpTableUse | Extern | Function


class Linkage:
    def __init__(
        self,
        obj: BpfObject,
        references: dict[int, Referent],
        made_static: frozenset[Function],
        default_license: bytes,
    ) -> None:
        self.obj = obj
        # The functions that are global in C, and that the loader marks as static.
        self.made_static = made_static
        self._default_license = default_license
        # What each call or 64-bit load refers to, by site.
        self.references = references
        self.derived: dict[object, Any] = {}

    @cached_property
    def _referring_sites(self) -> list[int]:
        return sorted(self.references)

    def references_between(self, start: int, end: int) -> Iterator[tuple[int, Referent]]:
        sites = self._referring_sites
        for site in sites[bisect_left(sites, start) : bisect_left(sites, end)]:
            yield site, self.references[site]

    def referents_of(self, program: Function) -> Iterator[Referent]:
        """Yield all that a program and its subprograms refer to, in dead code too."""
        for function in self.linked[program]:
            yield from (used for _, used in self.references_between(function.start, function.end))

    @cached_property
    def map_users(self) -> dict[int, set[Function]]:
        """The functions that take each map by its handle."""
        users: dict[int, set[Function]] = {}
        for site, referent in self.references.items():
            if isinstance(referent, MapUse):
                users.setdefault(referent.number, set()).add(self.obj.function_of(site))
        return users

    @cached_property
    def license(self) -> bytes:
        section = self.obj.elf.last("license")
        if section is None:
            return self._default_license
        return self.obj.elf.content(section).partition(b"\0")[0][:63]

    @cached_property
    def declarations(self) -> dict[Function, Type]:
        """Each function's FUNC, where `.BTF.ext` gives one."""
        obj, found = self.obj, {}
        for number, block in obj.blocks_by_section(obj.ext.functions if obj.ext else []).items():
            for offset, type_id in zip(block.column(0), block.column(1), strict=True):
                site = obj.section_starts[number] + offset // insn.BYTES
                function, declared = obj.function_at(site), obj.btf[type_id]
                is_function = declared.kind == fmt.FUNC and declared.referent.kind == fmt.FUNC_PROTO
                if function and function.start == site and is_function:
                    found[function] = declared
        return found

    def is_global(self, function: Function) -> bool:
        """Whether the verifier takes a subprogram on its own, knowing nothing of its callers."""
        declared = self.declarations.get(function)
        is_marked = declared is not None and declared.linkage == fmt.LINKAGE_GLOBAL
        return is_marked and function not in self.made_static

    @cached_property
    def tags(self) -> dict[Type, list[tuple[int, str]]]:
        """Each tagged declaration's tags, with the argument's position or -1 for the whole."""
        found: dict[Type, list[tuple[int, str]]] = {}
        for tag in self.obj.btf.of_kind(fmt.DECL_TAG):
            found.setdefault(tag.referent, []).append((insn.signed(tag.tail(0), 32), tag.name))
        return found

    def exception_callbacks(self, program: Function) -> list[Function]:
        tags = self.tags.get(self.declarations[program], ()) if program in self.declarations else ()
        names = [
            text.removeprefix(_EXCEPTION_TAG) for _, text in tags if text.startswith(_EXCEPTION_TAG)
        ]
        if not names:
            return []
        return [f for f in self.obj.functions if f.name in names and not f.is_program]

    @cached_property
    def linked(self) -> dict[Function, list[Function]]:
        """Each program, followed by the subprograms that are appended to it."""
        obj = self.obj
        return {p: reachable(obj, [p, *self.exception_callbacks(p)]) for p in obj.programs}


def per_linkage(derive: Callable[[Linkage], T]) -> Callable[[Linkage], T]:
    """Compute something once for an opened object, however many kernels the object meets."""

    @wraps(derive)
    def remembered(linkage: Linkage) -> T:
        if derive not in linkage.derived:
            linkage.derived.setdefault(derive, derive(linkage))
        result: T = linkage.derived[derive]
        return result

    return remembered
