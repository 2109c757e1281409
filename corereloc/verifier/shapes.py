"""Maps, helpers, kfuncs and kernel symbols, reduced to what the verifier knows of them."""

from functools import cache, lru_cache
from typing import NamedTuple

from corereloc.btf import format as fmt
from corereloc.btf.types import Type
from corereloc.capabilities import helpers, kfuncs
from corereloc.capabilities.evidence import NEWEST_SERIES, Level
from corereloc.loader.externs import Extern
from corereloc.loader.maps import Map
from corereloc.recording import one_question
from corereloc.verifier import values
from corereloc.verifier.values import UNKNOWN, UNTRACKED, VAGUE, MapShape, Pointer, Untracked, Value

# Between them, these kinds of program are offered nearly every helper.
_RICH_KINDS = (
    "kprobe",
    "sched_cls",
    "lsm lsm_mac sleepable",
    "xdp",
    "syscall sleepable",
    "sock_ops",
)
_MOST_PARTS = 4096
# What a kernel of no known release is taken to be like.
NEWEST = Level(NEWEST_SERIES)


@lru_cache(maxsize=1024)
def _pointer_offsets(type: Type) -> frozenset[int]:
    """Return where a value holds a pointer with a tag, such as `__kptr`."""
    if fmt.TYPE_TAG not in type.btf.kinds:
        return frozenset()
    found, pending, parts = set(), [(type, 0)], 0
    while pending and (parts := parts + 1) < _MOST_PARTS:
        part, offset = pending.pop()
        part = part.bare
        if part.kind == fmt.PTR and _is_tagged(part.referent):
            found.add(offset)
        elif part.kind == fmt.DATASEC:
            pending += [(placed.variable.referent, placed.offset) for placed in part.placements]
        elif part.kind in fmt.COMPOSITES:
            pending += [(member.type, offset + member.offset_bits // 8) for member in part.members]
        elif part.kind == fmt.ARRAY and part.element.bare.kind != fmt.INT:
            step, length = part.element.size or 0, min(part.length, _MOST_PARTS // 16)
            pending += [(part.element, offset + step * index) for index in range(length)]
    return frozenset(found)


def _is_tagged(type: Type) -> bool:
    end = type.bare
    while type is not end and type.kind != fmt.TYPE_TAG:
        type = type.referent
    return type.kind == fmt.TYPE_TAG


def shape_of(found: Map, number: int) -> MapShape:
    return MapShape(
        number,
        found.name,
        found.type,
        found.key_size,
        found.value_size,
        found.max_entries,
        found.flags,
        found.data is not None,
        found.is_frozen,
        _pointer_offsets(found.value_type) if found.value_type else frozenset(),
        shape_of(found.inner, number) if found.inner else None,
    )


@one_question
@cache
def prototypes_of(kind: str, number: int, level: Level | None) -> tuple[helpers.Prototype, ...]:
    """A helper that is not on offer fails the load, but any prototype lets the walk go on."""
    for release in (level, NEWEST):
        for candidate in (kind, *_RICH_KINDS):
            if found := helpers.offer(candidate, number, release).prototypes:
                return found
    return ()


NUMBER, SIZED_MEMORY, OTHER_MEMORY, OBJECT, NULLABLE_OBJECT, IGNORED = range(6)


class Kfunc(NamedTuple):
    name: str
    flags: frozenset[str]
    # For each parameter: its role, and the size of what it points to.
    parameters: tuple[tuple[int, int], ...]
    result: Value


@one_question
def kfunc_of(function: Type, kind: str, level: Level | None) -> Kfunc:
    name, prototype = fmt.essential(function.name), function.referent
    details = kfuncs.offer(kind, name, level).details
    flags = (
        frozenset.intersection(*(frozenset(d.split()) for d in details)) if details else frozenset()
    )
    if prototype.kind != fmt.FUNC_PROTO:
        return Kfunc(name, flags, (), VAGUE)
    parameters, roles = prototype.parameters, []
    for (own_name, type), (next_name, _) in zip(
        parameters, [*parameters[1:], ("", None)], strict=False
    ):
        pointee = type.bare.referent.bare if type.bare.kind == fmt.PTR else None
        if pointee is None:
            role = NUMBER
        elif own_name.endswith(("__ign", "__prog")) or pointee.name == "bpf_prog_aux":
            role = IGNORED
        elif next_name.endswith(("__sz", "__szk")):
            role = SIZED_MEMORY
        elif pointee.kind in fmt.COMPOSITES:
            role = NULLABLE_OBJECT if "__" in own_name else OBJECT
        else:
            role = OTHER_MEMORY
        # The size of anything larger than a frame makes no difference, and varies between builds.
        roles.append((role, min((pointee and pointee.size) or 0, values.FRAME_BYTES + 1)))
    return Kfunc(name, flags, tuple(roles), _kfunc_result(prototype.referent.bare, flags))


def _kfunc_result(result: Type, flags: frozenset[str]) -> Value:
    if result.kind != fmt.PTR:
        return UNKNOWN if result.id else None
    pointee, nullable = result.referent.bare, values.NULLABLE if "ret_null" in flags else 0
    if "acquire" in flags and pointee.kind == fmt.STRUCT and not pointee.name.startswith("bpf_"):
        return Pointer(values.OBJECT, pointee.name, flags=values.TRUSTED | nullable)
    if pointee.kind == fmt.INT and nullable:
        return Pointer(values.MEMORY, pointee.size, flags=nullable)
    return UNTRACKED if nullable else VAGUE


def symbol_of(symbol: Type) -> Value:
    """The verifier knows a function's address not to be null, but not a per-CPU variable's."""
    if symbol.kind == fmt.FUNC:
        return Pointer(values.MEMORY, 0, flags=values.READ_ONLY)
    return UNTRACKED


def perhaps_symbol(extern: Extern) -> Value:
    return Untracked(is_vague=True, why=extern)
