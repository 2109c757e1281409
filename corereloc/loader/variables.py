"""Sets global variables, as an application does through its skeleton."""

import re
from collections.abc import Mapping

from corereloc.btf import format as fmt
from corereloc.btf import render
from corereloc.btf.types import Type
from corereloc.elf import ByteOrder
from corereloc.errors import InputError
from corereloc.loader.maps import Map
from corereloc.loader.opened import OpenedObject
from corereloc.loader.struct_ops import Operations

_STEP = re.compile(r"\.(\w+)|\[([0-9]{1,9})\]")
_WORDS = {"true": 1, "false": 0}


def variable_name(path: str) -> str:
    """Return `options` for `options.ports[2]`."""
    return re.split(r"[.\[]", path, maxsplit=1)[0]


def with_values(opened: OpenedObject, values: Mapping[str, int | str]) -> list[Map]:
    """Return the maps with these values in their data. Names of other objects are passed over."""
    maps = list(opened.maps)
    for path, value in values.items():
        if found := opened.variables.get(variable_name(path)):
            number, (variable, start, _) = found
            type, offset = _follow(path, variable.referent.bare)
            raw = _encode(path, value, type, opened.byte_order)
            start += offset
            if start + len(raw) > maps[number].value_size:
                raise InputError(path, "lies outside its section")
            data = (maps[number].data or b"").ljust(start + len(raw), b"\0")
            maps[number] = maps[number]._replace(data=data[:start] + raw + data[start + len(raw) :])
    return maps


def operations_with_values(
    opened: OpenedObject, values: Mapping[str, int | str]
) -> list[Operations]:
    """Return the struct_ops variables with these values. A callback can only be cleared."""
    by_name = {operations.name: operations for operations in opened.operations}
    for path, value in values.items():
        if found := by_name.get(variable_name(path)):
            type, start = _follow(path, found.type)
            raw = _encode(path, value, type, opened.byte_order)
            if type.kind == fmt.PTR and any(raw):
                raise InputError(
                    path, "is a pointer in a struct_ops map", "it can be set only to 0"
                )
            by_name[found.name] = found._replace(
                data=found.data[:start] + raw + found.data[start + len(raw) :],
                callbacks={at: program for at, program in found.callbacks.items() if at != start},
            )
    return list(by_name.values())


def settable_names(opened: OpenedObject) -> set[str]:
    options = (extern.name for extern in opened.externs if extern.is_kconfig)
    return {*opened.variables, *options, *(operations.name for operations in opened.operations)}


def current_value(opened: OpenedObject, maps: list[Map], number: int, offset: int) -> str:
    """Say what the variable at a place holds, to follow its name."""
    variable = opened.variable_at(number, offset)
    if variable is None or variable.referent.bare.kind not in (fmt.INT, *fmt.ENUMS):
        return "is constant"
    type = variable.referent.bare
    raw = (maps[number].data or b"")[offset : offset + (type.size or 0)]
    value = int.from_bytes(raw, opened.byte_order, signed=type.is_signed)
    if variable.name == "LINUX_KERNEL_VERSION":
        major, minor = divmod(value >> 8, 256)
        return f"is {major}.{minor}.{value % 256}"
    return f"is {value}"


def _follow(path: str, type: Type) -> tuple[Type, int]:
    rest, offset = path.removeprefix(variable_name(path)), 0
    while rest:
        step = _STEP.match(rest)
        members = (
            type.find_member(step[1]) if step and step[1] and type.kind in fmt.COMPOSITES else None
        )
        if step and members and not members[-1].width_bits:
            type, offset = members[-1].type.bare, offset + sum(m.offset_bits for m in members) // 8
        elif step and step[2] and type.kind == fmt.ARRAY and int(step[2]) < type.length:
            type = type.element.bare
            offset += int(step[2]) * (type.size or 0)
        else:
            raise InputError(path, f"`{rest}` names no whole part of `{render.declaration(type)}`")
        rest = rest[step.end() :]
    return type, offset


def _encode(path: str, value: int | str, type: Type, byte_order: ByteOrder) -> bytes:
    size = type.size or 0
    misfit = InputError(path, f"`{value}` does not fit `{render.declaration(type)}`")
    if type.kind == fmt.ARRAY and type.element.size == 1:
        raw = str(value).encode(errors="surrogateescape")
        if len(raw) > size:
            raise misfit
        return raw.ljust(size, b"\0")
    if type.kind not in (fmt.INT, fmt.PTR, *fmt.ENUMS) or size > 16:
        raise InputError(
            path, f"is a `{render.declaration(type)}`", "set its parts, as in a.b[0]=1"
        )
    names = _WORDS | (type.enumerators if type.kind in fmt.ENUMS else {})
    try:
        if isinstance(value, int):
            number = value
        else:
            number = names[value] if value in names else int(value, 0)
        if type.kind == fmt.INT and type.encoding & fmt.INT_BOOL and number not in (0, 1):
            raise misfit
        # -1 is the usual way to write "all ones" into an unsigned variable.
        return number.to_bytes(size, byte_order, signed=number < 0 or type.is_signed)
    except (ValueError, OverflowError):
        raise misfit from None
