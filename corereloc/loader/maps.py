"""An object's maps: those defined in `.maps`, and those that hold its global data."""

from typing import NamedTuple

from corereloc import elf, limits
from corereloc.btf import format as fmt
from corereloc.btf.types import Member, Type
from corereloc.loader import abi
from corereloc.loader.datasec import DataSection
from corereloc.loader.refusal import RefusedError
from corereloc.obj.object import BpfObject

ARENA_SECTION = ".addr_space.1"
MAPS_OF_MAPS = ("array_of_maps", "hash_of_maps")

_NUMBERS = ("type", "max_entries", "map_flags", "numa_node", "key_size", "value_size", "pinning")
RING_BUFFERS = ("ringbuf", "user_ringbuf")
# The kernel wants no size for these, and libbpf gives a perf event array one for each CPU.
_UNSIZED = ("perf_event_array", *(name for name in abi.MAP_TYPES if name.endswith("_storage")))
_STACK_TRACE_BYTES = 127 * 8


class Map(NamedTuple):
    name: str
    type_number: int
    key_size: int = 0
    value_size: int = 0
    max_entries: int = 0
    flags: int = 0
    extra: int = 0
    numa_node: int = 0
    key_type: Type | None = None
    value_type: Type | None = None
    inner: "Map | None" = None
    # The names of the maps or programs that it starts with, by key.
    slots: tuple[tuple[int, str], ...] = ()
    # For global data: its first content, which may be shorter than the value if the rest is 0.
    data: bytes | None = None
    # The ELF section's number and the offset in it, by which instructions refer to the map.
    place: tuple[int, int] = (0, 0)
    # Whether it was given a size here that the application would have to choose.
    was_sized: bool = False
    # False if the application skips it. It keeps its number all the same.
    is_created: bool = True

    @property
    def type(self) -> str:
        is_known = self.type_number < len(abi.MAP_TYPES)
        return abi.MAP_TYPES[self.type_number] if is_known else f"type {self.type_number}"

    @property
    def is_incomplete(self) -> bool:
        """It lacks a part that no size can be assumed for, since programs depend on it."""
        if self.type in MAPS_OF_MAPS:
            return self.inner is None
        is_table = self.type.endswith(("hash", "array")) and self.type != "perf_event_array"
        return (is_table and not self.key_size) or (
            not self.value_size and (is_table or self.type == "bloom_filter")
        )

    @property
    def is_frozen(self) -> bool:
        return self.data is not None and bool(self.flags & abi.MAP_READ_ONLY_FOR_PROGRAMS)


def defined_maps(
    obj: BpfObject, sections: dict[str, DataSection], *, is_strict: bool = True
) -> list[Map]:
    """Unless `is_strict`, unknown fields are passed over, and of two sizes the last counts."""
    section = obj.elf.last(".maps")
    if section is None:
        return []
    if ".maps" not in sections:
        raise RefusedError(".maps", "the BTF does not describe `.maps`", "compile with `-g`")
    links = relocations_in(obj, section)
    maps = []
    for variable, offset, size in sections[".maps"].placements:
        definition = variable.referent.bare
        if variable.linkage != fmt.LINKAGE_GLOBAL or definition.kind != fmt.STRUCT:
            raise RefusedError(variable.name, f"map `{variable.name}` is static, or is no struct")
        found = _parse(variable.name, definition, is_inner=False, is_strict=is_strict)
        if definition.names[-1:] == ["values"]:
            start = offset + definition.member(definition.vlen - 1).offset_bits // 8
            slots = [((at - start) // 8, s.name) for at, s in links if start <= at < offset + size]
            found = found._replace(slots=tuple(slots))
        maps.append(found._replace(place=(section.number, offset)))
    return maps


def relocations_in(obj: BpfObject, section: elf.Section) -> list[tuple[int, elf.Symbol]]:
    tables = (s for s in obj.elf.sections if s.type == "SHT_REL" and s.info == section.number)
    return [entry for table in tables for entry in obj.elf.relocations(table)]


def _parse(name: str, definition: Type, *, is_inner: bool, is_strict: bool) -> Map:
    def refuse(cause: str) -> RefusedError:
        return RefusedError(name, f"map `{name}` {cause}")

    numbers: dict[str, int] = {}
    types: dict[str, Type] = {}
    inner = None

    def settle(field: str, value: int | None) -> None:
        if value is None:
            raise refuse(f"has a `{field}` that is not written with __uint() or __type()")
        if is_strict and field.endswith("_size") and numbers.get(field) not in (None, 0, value):
            raise refuse(f"has two different values for `{field}`")
        numbers[field] = value

    for member in definition.members:
        if member.name in (*_NUMBERS, "map_extra"):
            settle(member.name, _number(member))
        elif member.name in ("key", "value") and member.type.kind == fmt.PTR:
            types[member.name] = member.type.referent
            settle(f"{member.name}_size", member.type.referent.size)
        elif member.name == "values" and member.position == definition.vlen - 1 and not is_inner:
            settle("value_size", 4)
            held, kind = _held_type(member), Map(name, numbers.get("type", 0)).type
            if held and held.kind == fmt.STRUCT and kind in MAPS_OF_MAPS:
                inner = _parse(f"{name}.inner", held, is_inner=True, is_strict=is_strict)
            elif not (held and held.kind == fmt.FUNC_PROTO and kind == "prog_array"):
                raise refuse("has `values` that do not suit its type")
        elif is_strict:
            raise refuse(f"has a field `{member.name}` that the loader does not take there")
    if "type" not in numbers:
        raise refuse("has no type")
    defined = Map(
        name,
        numbers["type"],
        key_size=numbers.get("key_size", 0),
        value_size=numbers.get("value_size", 0),
        max_entries=numbers.get("max_entries", 0),
        flags=numbers.get("map_flags", 0),
        extra=numbers.get("map_extra", 0),
        numa_node=numbers.get("numa_node", 0),
        key_type=types.get("key"),
        value_type=types.get("value"),
        inner=inner,
    )
    return workable(defined)


def _number(member: Member) -> int | None:
    """`__uint` writes a number as a pointer to an array that long, and `__ulong` as an enum."""
    type = member.type.bare
    if type.kind == fmt.PTR and type.referent.kind == fmt.ARRAY:
        return type.referent.length
    if member.name == "map_extra" and type.kind in fmt.ENUMS and type.vlen == 1:
        return type.raw_enum_value(0)
    return None


def _held_type(values: Member) -> Type | None:
    if values.type.kind != fmt.ARRAY or values.type.length:
        return None
    pointer = values.type.element.bare
    return pointer.referent.bare if pointer.kind == fmt.PTR else None


def workable(defined: Map) -> Map:
    """Choose the sizes that are left to the application."""
    chosen = defined
    if not defined.max_entries and defined.type not in _UNSIZED:
        chosen = chosen._replace(max_entries=1, was_sized=True)
    if defined.type == "stack_trace" and not defined.value_size:
        chosen = chosen._replace(value_size=_STACK_TRACE_BYTES, was_sized=True)
    return chosen


def with_ring_rounded(wanted: Map, page_bytes: int) -> Map:
    if wanted.type not in RING_BUFFERS or wanted.max_entries > 1 << 31:
        return wanted
    return wanted._replace(max_entries=max(page_bytes, 1 << (wanted.max_entries - 1).bit_length()))


def data_map(name: str, data: bytes, size: int, described: DataSection | None, number: int) -> Map:
    is_read_only = name.startswith((".rodata", ".kconfig"))
    variables = [placement.variable for placement in described.placements] if described else []
    is_visible = described and any(v.linkage and v not in described.hidden for v in variables)
    flags = abi.MAP_READ_ONLY_FOR_PROGRAMS if is_read_only else 0
    if is_visible:
        flags |= abi.MAP_MAPPABLE
    value_type = described.type if described else None
    array = abi.MAP_TYPES.index("array")
    return Map(name, array, 4, size, 1, flags, value_type=value_type, data=data, place=(number, 0))


def global_data_maps(obj: BpfObject, sections: dict[str, DataSection]) -> list[Map]:
    maps = []
    for section in obj.elf.sections:
        stem = "." + section.name[1:].partition(".")[0] if section.name.startswith(".") else ""
        stems = {"SHT_PROGBITS": (".data", ".rodata"), "SHT_NOBITS": (".bss",)}.get(
            str(section.type), ()
        )
        if stem in stems and section.size and not section.is_code:
            if section.size > limits.GLOBAL_DATA_BYTES:
                raise RefusedError(section.name, f"section `{section.name}` is too large for a map")
            content = obj.elf.content(section)
            described = sections.get(section.name)
            maps.append(data_map(section.name, content, section.size, described, section.number))
    return maps
