"""Comparisons of a local type with a kernel's, stricter than libbpf's own."""

from collections.abc import Collection

from corereloc import limits
from corereloc.btf import format as fmt
from corereloc.btf.types import Type
from corereloc.recording import one_question


@one_question
def pointee_of(type: Type) -> Type | None:
    return type.bare.referent.bare if type.bare.kind == fmt.PTR else None


def _leading_names(type: Type) -> set[str]:
    """Return the names of a struct and of the structs that start where it starts."""
    names, level = set(), [type]
    for _ in range(limits.TYPE_DEPTH):
        if not level:
            break
        names |= {fmt.essential(found.name) for found in level if found.name}
        firsts = (
            found.member(position).type.bare
            for found in level
            if found.kind in fmt.COMPOSITES
            for position in range(found.vlen if found.kind == fmt.UNION else min(found.vlen, 1))
        )
        level = list(dict.fromkeys(first for first in firsts if first.kind in fmt.COMPOSITES))
    return names


@one_question
def are_related(actual: Type, assumed: Type) -> bool:
    """Whether C code would cast a pointer to one into a pointer to the other."""
    if actual is assumed:
        return True
    if actual.kind == fmt.VOID or (actual.kind == fmt.INT and actual.size == 1):
        return True
    if "sockaddr" in actual.name and "sockaddr" in assumed.name:
        return True
    # An empty struct stands for something opaque.
    if actual.kind in fmt.COMPOSITES and not actual.vlen:
        return True
    return bool(_leading_names(actual) & _leading_names(assumed)) or not (
        actual.name or actual.kind == fmt.PTR
    )


def moved_member(local: Type, target: Type, used: Collection[int], depth: int = 0) -> str | None:
    """Name a member, among these bytes of a struct, that the target keeps elsewhere or lacks."""
    if local.kind not in fmt.COMPOSITES or target.kind not in fmt.COMPOSITES or depth > 3:
        return None
    theirs = {member.name: (member, at) for member, at in target.fields()}
    for ours, at in local.fields():
        start = at // 8
        size = -(-(at % 8 + ours.width_bits) // 8) if ours.width_bits else ours.type.size or 0
        inside = {place - start for place in used if start <= place < start + size}
        if not inside:
            continue
        member, target_at = theirs.get(ours.name, (None, None))
        if member is None:
            # Padding, or a member that was only renamed, does no harm by itself.
            if all(other_at != at for _, other_at in theirs.values()):
                return ours.name
        elif (at, ours.width_bits) != (target_at, member.width_bits):
            return ours.name
        elif ours.type.bare.kind in fmt.COMPOSITES and member.type.bare.kind in fmt.COMPOSITES:
            if inner := moved_member(ours.type.bare, member.type.bare, inside, depth + 1):
                return f"{ours.name}.{inner}"
        elif ours.type.size != member.type.size:
            return ours.name
    return None


@one_question
def member_at(type: Type, offset: int) -> str | None:
    """Name what lies at a byte offset of a struct."""
    path: list[str] = []
    while type.kind in fmt.COMPOSITES and len(path) < limits.TYPE_DEPTH:
        inside = [
            (m, at // 8) for m, at in type.fields() if 0 <= offset - at // 8 < (m.type.size or 0)
        ]
        if not inside:
            break
        member, start = inside[0]
        path.append(member.name)
        type, offset = member.type.bare, offset - start
    if not path:
        return None
    return ".".join(path) + (f" + {offset}" if offset else "")
