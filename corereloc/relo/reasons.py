"""Puts the causes of a resolution into words."""

from corereloc.btf import format as fmt
from corereloc.btf import render
from corereloc.btf.types import Member, Type
from corereloc.obj.object import BpfObject
from corereloc.relo import causes, kinds
from corereloc.relo.resolver import Group
from corereloc.relo.spec import Spec


def plain_name(type: Type) -> str:
    """Name a type as C does, without its flavor."""
    if not type.name:
        return render.declaration(type)
    return f"{render.keyword(type)} {fmt.essential(type.name)}".strip()


def reason(group: Group, obj: BpfObject) -> str | None:
    """Say why a group is poisoned, is an error or found nothing."""
    cause = group.answer.cause
    if cause is None:
        return None
    text = _describe(cause, group)
    if len(group.answer.trail) > 1 and isinstance(cause, causes.Mismatch):
        text += f"; none of the {len(group.answer.trail)} types of that name matches"
    if group.removed and isinstance(cause, causes.Mismatch):
        text += "; " + "; ".join(removals(group, obj))
    return text


def removals(group: Group, obj: BpfObject) -> list[str]:
    return [
        f"{render.located(removal.candidate)} was ruled out by `{removal.by.path}` "
        f"in {obj.function_of(removal.site).name}"
        for removal in group.removed
    ]


def _describe(cause: causes.Cause, group: Group) -> str:
    match cause:
        case causes.NoSuchType(local):
            return f"{causes.NO_SUCH_TYPE}: the target has no `{plain_name(local)}`"
        case causes.MissingMember(parent, local):
            return f"member missing: `{plain_name(parent)}` has no `{local.name}`"
        case causes.MissingEnumerator(enum, name):
            return f"enumerator missing: `{plain_name(enum)}` has no `{name}`"
        case causes.IncompatibleMember(local, target):
            return _incompatible_member(own_member(group, local), target)
        case causes.OutOfBounds(index, length):
            return f"index out of bounds: the target's array has {length} elements, not [{index}]"
        case causes.DifferentType(_, target) if group.relocation.kind == kinds.TYPE_MATCHES:
            return f"no match: the target's `{plain_name(target)}` is defined differently"
        case causes.DifferentType(local, target):
            ours, theirs = render.declaration(local.bare), render.declaration(target.bare)
            return f"incompatible kind: `{ours}` is `{theirs}` in the target"
        case causes.UnsafeResize():
            return _unsafe_resize(cause)
        case causes.Ambiguous():
            return _ambiguity(cause)
        case causes.Tie(first, second):
            return (
                f"candidates disagree: {render.located(first)} and {render.located(second)} "
                "suit the program equally well, and give it different values"
            )
        case causes.IdInModule(target):
            return f"`{plain_name(target)}` is a module's, and cilium/ebpf gives no id for those"
        case causes.WrongLocalValue():
            return _wrong_local_value(cause, group)
        case causes.Invalid(rule):
            return rule


def own_member(group: Group, member: Member) -> Member:
    """Objects share answers, so a cause may hold another object's twin of this one's member."""
    steps = group.relocation.spec.steps
    return next((s for s in steps if isinstance(s, Member) and s.name == member.name), member)


def _incompatible_member(local: Member, target: Member) -> str:
    ours, theirs = render.member_declaration(local), render.member_declaration(target)
    text = f"incompatible kind: `{ours}` is `{theirs}` in the target"
    dimensions = {len(member.type.unwrap_arrays()[1]) for member in (local, target)}
    if len(dimensions) == 2 and min(dimensions) == 1:
        text += (
            "; clang nests multi-dimensional arrays, while pahole and early LLVM flatten them, "
            "and a loader matches only like with like"
        )
    return text


def _unsafe_resize(cause: causes.UnsafeResize) -> str:
    if not (cause.local_size and cause.target_size):
        change = "is no longer a bitfield" if cause.target_size else "became a bitfield"
        return f"unsafe change of width: the field exists, but {change}"
    return (
        f"unsafe change of width: the field exists, but went from {cause.local_size} to "
        f"{cause.target_size} bytes, and libbpf resizes a direct access only to an unsigned "
        "integer or a pointer, not to a signed or other type"
    )


def _ambiguity(cause: causes.Ambiguous) -> str:
    def says(value: int) -> str:
        return f"has it at offset {_offset(value)}" if cause.are_offsets else f"gives {value}"

    return (
        f"candidates disagree: {render.located(cause.first)} {says(cause.first_value)}, "
        f"and {render.located(cause.second)} {says(cause.second_value)}"
    )


def _wrong_local_value(cause: causes.WrongLocalValue, group: Group) -> str:
    text = f"the instruction holds {cause.found}, but the object's own types give {cause.expected}"
    relocation = group.relocation
    if relocation.kind == kinds.BYTE_OFF and cause.found == 1 and len(relocation.spec.steps) == 1:
        text += (
            "; LLVM before 11 could record an existence check as a byte offset, "
            "so build with a newer clang"
        )
    return text


def _offset(bits: int) -> str:
    return f"{bits // 8} bit {bits % 8}" if bits % 8 else str(bits // 8)


def successors(group: Group) -> list[str]:
    """Guess what took the place of a missing member or enumerator."""
    cause = group.answer.cause
    if not isinstance(cause, (causes.MissingMember, causes.MissingEnumerator)):
        return []
    from corereloc.relo import successor

    if isinstance(cause, causes.MissingEnumerator):
        known = set(group.relocation.root.bare.names)
        return successor.similar_names(cause.name, [n for n in cause.enum.names if n not in known])
    return list(successor.member_successors(cause.parent, own_member(group, cause.local)))


def trail(group: Group, obj: BpfObject) -> list[str]:
    """Say what became of each candidate."""
    lines = removals(group, obj)
    for candidate, outcome in group.answer.trail:
        if not isinstance(outcome, Spec):
            verdict = _describe(outcome, group)
        elif group.relocation.kind in kinds.ON_FIELDS:
            verdict = f"matches at offset {_offset(outcome.offset_bits)}"
        else:
            verdict = "matches"
        lines.append(f"{render.located(candidate)}: {verdict}")
    return lines
