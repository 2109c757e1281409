"""A loader that hands floating-point types to the kernel as they are, where it takes none."""

from collections import defaultdict
from collections.abc import Iterator

from corereloc.btf import format as fmt
from corereloc.btf.types import Type
from corereloc.capabilities.rows.btf import BTF_FLOAT
from corereloc.loader.externs import doubt
from corereloc.loader.loaded import LoadedObject
from corereloc.model.verdict import ERROR, Finding, Remedy
from corereloc.obj.object import BpfObject, per_object


def _parts(type: Type) -> Iterator[Type]:
    if type.kind in fmt.COMPOSITES:
        yield from (member.type for member in type.members)
    elif type.kind == fmt.ARRAY:
        yield type.element
    elif type.kind == fmt.DATASEC:
        yield from (placement.variable for placement in type.placements)
    elif type.kind in (fmt.PTR, fmt.VAR, fmt.FUNC, fmt.FUNC_PROTO, *fmt.ALIASES):
        yield type.referent
    if type.kind == fmt.FUNC_PROTO:
        yield from (parameter.type for parameter in type.parameters)


@per_object
def _leading_to_floats(obj: BpfObject) -> dict[Type | None, Type]:
    """Return each type that leads to a floating-point one, even by pointers, with that one."""
    found: dict[Type | None, Type] = {number: number for number in obj.btf.of_kind(fmt.FLOAT)}
    holders = defaultdict(list)
    for type in obj.btf if found else ():
        for part in _parts(type):
            holders[part].append(type)
    pending = list(found.values())
    for part in pending:
        for holder in holders[part]:
            if holder not in found:
                found[holder] = found[part]
                pending.append(holder)
    return found


def _refusal(loaded: LoadedObject, code: str, subject: str, what: str, number: Type) -> Finding:
    cause = (
        f"{what} leads to a `{number.name}`, which {loaded.opened.loader.name} hands on as it is"
    )
    if loaded.capabilities.has(BTF_FLOAT) is None:
        message = f"{cause}, and no file tells if this kernel takes one"
        return doubt(subject, message, "ask with `corereloc verify`")
    return Finding(
        code,
        ERROR,
        f"{cause}, and the kernel takes none before Linux {BTF_FLOAT.since}",
        subject,
        fix="declare it as an integer of the same size",
        remedy=Remedy(lacks=BTF_FLOAT.name),
    )


def refuse(loaded: LoadedObject) -> None:
    """Each map and each program goes to the kernel with just the types that it leads to."""
    floats = _leading_to_floats(loaded.obj)
    if not floats or loaded.capabilities.has(BTF_FLOAT):
        return
    for each in loaded.created_maps:
        types = (t for m in (each, each.inner) if m for t in (m.key_type, m.value_type))
        if number := next(filter(None, map(floats.get, types)), None):
            what = f"map `{each.name}`"
            loaded.obstacles.append(_refusal(loaded, "unsupported-map", each.name, what, number))
    for program in loaded.programs:
        for function in program.functions:
            if number := floats.get(loaded.linkage.declarations.get(function)):
                what = f"the prototype of `{function.name}`"
                refusal = _refusal(loaded, "unsupported-program", function.name, what, number)
                program.own_obstacles.append(refusal)
