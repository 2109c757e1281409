"""The only way for a walk to learn about a kernel.

A walk keeps its questions with their answers. It then holds for every kernel that answers alike.
"""

from collections import defaultdict
from collections.abc import Callable
from dataclasses import dataclass
from functools import cached_property
from operator import eq
from typing import Any, NamedTuple

from corereloc.capabilities import helpers
from corereloc.capabilities.row import Capability
from corereloc.capabilities.rows import instructions
from corereloc.capabilities.rows.functions import GLOBAL_FUNCTIONS
from corereloc.kernel.target import Kernel
from corereloc.loader.externs import Extern
from corereloc.loader.loaded import LoadedObject
from corereloc.model.resolve import POISONED
from corereloc.obj import insn
from corereloc.obj.object import Function
from corereloc.recording import one_question
from corereloc.relo import kinds
from corereloc.relo.relocation import CoreRelocation
from corereloc.relo.resolver import Group, Resolution
from corereloc.verifier import hooks, kernel_types, shapes
from corereloc.verifier.facts import POISON, Hazard
from corereloc.verifier.flow import flows_of
from corereloc.verifier.kernel_types import Refused as Refused
from corereloc.verifier.numbers import bounds
from corereloc.verifier.values import (
    OF_BYTES,
    UNKNOWN,
    UNTRACKED,
    Offset,
    Scalar,
    Value,
    Variable,
    known,
)

# A field's offset, or a type's id, is answered with this, until the number itself is needed.
SOME_OFFSET = "some offset"
# Whether the application has CAP_PERFMON, without which no address may leak.
IS_PRIVILEGED = "is privileged"
_SOME_KERNEL_ADDRESS = 0xFFFFFFFF81000000


# Most queries are tuples, which hash five times faster than dataclasses. Tuples of two classes can
# be equal, so no two of them may have fields of the same types.


class ExactOffset(NamedTuple):
    field: CoreRelocation


@dataclass(frozen=True, slots=True)
class AccessSize:
    """The size bits of a relocated load or store, which a loader may fit to the field."""

    site: int


class FrozenBytes(NamedTuple):
    map: int
    offset: int
    size: int


class ShapeOf(NamedTuple):
    map: int


class HelperPrototype(NamedTuple):
    kind: str
    number: int


class KfuncPrototype(NamedTuple):
    kind: str
    extern: Extern


class ContextAccess(NamedTuple):
    """What a load from a program's context gives, or whether a store is refused."""

    program: Function
    shift: tuple[Offset, ...]
    offset: int
    size: int
    is_write: bool


class MemberRead(NamedTuple):
    """What a load from a kernel object gives."""

    struct: str
    shift: tuple[Offset, ...]
    offset: int
    size: int
    # The flags of the pointer to the object, and whether RCU keeps what it points to alive.
    trust: int
    is_protected: bool


class ResultRange(NamedTuple):
    program: Function


@dataclass(frozen=True, slots=True)
class BySite:
    """The answers to a relocation whose candidates were narrowed between its sites."""

    answers: dict[int, object]


@one_question
def _relocated(resolution: Resolution, relocation: CoreRelocation, is_exact: bool) -> object:
    def answer(group: Group) -> object:
        if group.answer.status == POISONED:
            return None
        return group.answer.value if is_exact or group.answer.cause else SOME_OFFSET

    groups = resolution.groups_of(relocation)
    if len(groups) == 1 or len({answer(group) for group in groups}) == 1:
        return answer(groups[0])
    return BySite({site: answer(group) for group in groups for site in group.sites})


@one_question
def _resized_accesses(resolution: Resolution) -> dict[int, int]:
    """Return the new size bits of each load or store that the loader fits to its field."""
    return {
        site: answer.patch.put & insn.SIZE_MASK
        for _, answer, sites, _ in resolution.groups
        if answer.patch and not answer.patch.keep & insn.SIZE_MASK and answer.status != POISONED
        for site in sites
    }


@one_question
def _unresolved(resolution: Resolution) -> frozenset[CoreRelocation]:
    return frozenset(group.relocation for group in resolution.groups if group.answer.value is None)


def _total(resolution: Resolution, shift: tuple[Offset, ...], offset: int) -> int | None:
    """Add up offsets without making them questions of the walk's. None if one is poisoned."""
    for field in shift:
        number: Any = _relocated(resolution, field.fields[0], True)
        if isinstance(number, BySite):
            number = number.answers.get(field.site)
        if number is None:
            return None
        offset += number
    return offset


@one_question
def _is_poisoned(resolution: Resolution, shift: tuple[Offset, ...]) -> bool:
    return _total(resolution, shift, 0) is None


@one_question
def _place_of(kernel: Kernel, resolution: Resolution, read: MemberRead) -> kernel_types.Place:
    offset = _total(resolution, read.shift, read.offset)
    if offset is None:
        return UNTRACKED
    return kernel_types.place_in(kernel, read.struct, offset, read.size)


class _Answers(dict[object, Any]):
    def __init__(self, answer: Callable[[object], object]) -> None:
        self._answer = answer

    def __missing__(self, query: object) -> Any:
        found = self[query] = self._answer(query)
        return found


class Questions:
    """Answers for one object on one kernel.

    With `open_defaults`, the `.rodata` variables that the user has not set are unknown. Where the
    kernel's files do not tell whether it has a capability, it is taken to be the worst verifier
    that they allow or, with `is_hopeful`, the best.
    """

    def __init__(
        self,
        loaded: LoadedObject,
        resolution: Resolution,
        *,
        open_defaults: bool = False,
        is_hopeful: bool = False,
    ) -> None:
        self.loaded = loaded
        self._resolution = resolution
        self._open_defaults = open_defaults
        # A stand-in for a kernel is of no release, and is taken to have the best of verifiers.
        self._is_hopeful = is_hopeful or loaded.capabilities.level is None
        # The questions whose answers were assumed.
        self.assumed: set[object] = set()
        self.answers = _Answers(self._answer)
        self.ask: Callable[[object], Any] = self.answers.__getitem__

    def agrees_with(self, asked: dict[object, object]) -> bool:
        """It stops at the first difference, so it asks nothing that a walk would not."""
        return all(map(eq, map(self.ask, asked), asked.values()))

    @cached_property
    def _resized(self) -> dict[int, int]:
        return _resized_accesses(self._resolution)

    @cached_property
    def _unresolved(self) -> frozenset[CoreRelocation]:
        return _unresolved(self._resolution)

    @cached_property
    def _poison(self) -> dict[int, list[tuple[CoreRelocation, int]]]:
        obj, found = self.loaded.obj, defaultdict(list)
        flows = flows_of(obj)
        for relocation, sites in self._resolution.poisoned_sites:
            for site in sites:
                found[flows[obj.function_of(site)].block_of(site)].append((relocation, site))
        return found

    @cached_property
    def _poisoned_blocks(self) -> set[int]:
        return set(self._poison)

    def poison_in(self, blocks: set[int]) -> dict[Hazard, set[int]]:
        """Kernels that share a walk may differ in this, so it is no question of the walk's."""
        hazards: dict[Hazard, set[int]] = {}
        for block in sorted(blocks & self._poisoned_blocks):
            for relocation, site in self._poison[block]:
                hazards.setdefault(Hazard(POISON, relocation), set()).add(site)
        return hazards

    @cached_property
    def _programs(self) -> dict[Function, Any]:
        return {program.function: program for program in self.loaded.programs}

    def _answer(self, query: object) -> object:
        loaded = self.loaded
        match query:
            case CoreRelocation():
                # Even if the member is gone: that fails the load, but changes no path.
                if query.kind == kinds.BYTE_OFF:
                    return SOME_OFFSET
                return _relocated(self._resolution, query, query.kind != kinds.TARGET_TYPE_ID)
            case ResultRange():
                return hooks.result_range(self.ask, self._programs[query.program])
            case ExactOffset():
                return _relocated(self._resolution, query.field, True)
            case AccessSize():
                return self._resized.get(query.site, loaded.obj.code[query.site] & insn.SIZE_MASK)
            case FrozenBytes():
                return self._frozen(query)
            case ShapeOf():
                return shapes.shape_of(loaded.maps[query.map], query.map)
            case KfuncPrototype():
                target = loaded.bindings[query.extern.name].target or query.extern.declared
                return shapes.kfunc_of(target, query.kind, loaded.capabilities.level)
            case ContextAccess():
                return self._context_access(query)
            case MemberRead():
                place = _place_of(loaded.kernel, self._resolution, query)
                reader = kernel_types.Reader(
                    self.ask, loaded.kernel, query.trust, query.is_protected
                )
                return reader.read(query.struct, place)
            case Capability():
                return self._has(query)
            case HelperPrototype():
                return self._prototype(query)
        if query is IS_PRIVILEGED:
            return loaded.kernel.policy.grants("perfmon")
        assert isinstance(query, Extern)
        return self._address(query)

    def _context_access(self, query: ContextAccess) -> object:
        program = self._programs[query.program]
        is_in_doubt = any(field.fields[0] in self._unresolved for field in query.shift)
        if is_in_doubt and _is_poisoned(self._resolution, query.shift):
            return UNTRACKED
        offset: int | None = query.offset
        if query.shift and hooks.has_opaque_context(program):
            offset = None
        elif query.shift:
            offset = _total(self._resolution, query.shift, query.offset) or 0
        return hooks.context_access(self.ask, program, offset, query.size, query.is_write)

    def _has(self, row: Capability) -> bool:
        if row is GLOBAL_FUNCTIONS and self.loaded.is_btf_refused:
            return False
        has = self.loaded.capabilities.has(row)
        if has is not None:
            return has
        if self.loaded.capabilities.level:
            self.assumed.add(row)
        return self._is_hopeful != row.is_restriction

    def _prototype(self, query: HelperPrototype) -> helpers.Prototype | None:
        found = shapes.prototypes_of(query.kind, query.number, self.loaded.capabilities.level)
        if len(found) > 1:
            self.assumed.add(query)
        return found[-1 if self._is_hopeful else 0] if found else None

    def _frozen(self, query: FrozenBytes) -> Value:
        loaded, why = self.loaded, Variable(query.map, query.offset)
        content = loaded.maps[query.map]
        is_inside = 0 <= query.offset < content.value_size
        if not (is_inside and self.ask(instructions.FROZEN_CONSTANTS)):
            return None
        if query.map == loaded.kconfig_map:
            for extern, limits in loaded.open_values:
                if extern.offset <= query.offset < extern.offset + (extern.type.size or 0):
                    number = bounds.between(*limits) if limits else bounds.OF_BYTES[query.size]
                    return Scalar(number, why=why, is_vague=True)
        elif self._open_defaults and loaded.settable_at(*why):
            return OF_BYTES[query.size]._replace(why=why)
        raw = (content.data or b"")[query.offset : query.offset + query.size].ljust(
            query.size, b"\0"
        )
        return known(int.from_bytes(raw, loaded.obj.byte_order), why)

    def _address(self, extern: Extern) -> Value:
        binding = self.loaded.bindings[extern.name]
        if binding.is_present is None:
            # It is a pointer, or else 0.
            is_typed = extern.is_kfunc or extern.type.size is not None
            return (
                shapes.perhaps_symbol(extern)
                if is_typed
                else UNKNOWN._replace(why=extern, is_vague=True)
            )
        if not binding.is_present:
            return known(0, extern)
        if not binding.target:
            return known(_SOME_KERNEL_ADDRESS, extern)
        return shapes.symbol_of(binding.target)
