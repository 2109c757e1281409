"""Follows a local spec in one candidate of the target."""

from collections.abc import Callable

from corereloc import limits
from corereloc.btf import format as fmt
from corereloc.btf.types import Member, Type, make
from corereloc.obj.insn import U32
from corereloc.relo import causes, compat, kinds
from corereloc.relo.spec import Accessor, Element, Enumerator, Spec, is_flexible

MatchResult = Spec | causes.Mismatch | causes.Invalid
# Whether a local field can stand for one of the target.
FieldTest = Callable[[compat.FieldShape, compat.FieldShape], bool]


def match_type(local: Type, candidate: Type, kind: int) -> MatchResult:
    compare = compat.types_match if kind == kinds.TYPE_MATCHES else compat.types_compatible
    try:
        agrees = compare(local, candidate)
    except compat.TooDeepError:
        return causes.Invalid(f"the types nest more than {limits.TYPE_DEPTH} deep")
    return Spec(candidate) if agrees else causes.DifferentType(local, candidate)


def match_enumerator(local: Enumerator, candidate: Type) -> MatchResult:
    enum = candidate.bare
    if enum.kind not in fmt.ENUMS:
        return causes.DifferentType(local.type, enum)
    wanted = fmt.essential(local.name)
    for position, name in enumerate(enum.names):
        if name.startswith(wanted) and fmt.essential(name) == wanted:
            return Spec(candidate, (Enumerator(position, name, enum),))
    return causes.MissingEnumerator(enum, wanted)


def match_field(
    local: Spec, shapes: list[compat.FieldShape], candidate: Type, fits: FieldTest
) -> MatchResult:
    """`shapes` holds the shape of each local step's type."""
    steps: list[Accessor] = []
    anonymous: tuple[Member, ...] = ()
    current, offset_bits = candidate.bare, 0
    for at, step in enumerate(local.steps):
        if isinstance(step, Member):
            if current.kind not in fmt.COMPOSITES:
                return causes.DifferentType(step.parent, current)
            path = current.find_member(step.name)
            if path is None:
                return causes.MissingMember(current, step)
            found = path[-1]
            if not fits(shapes[at], compat.field_shape(found.type)):
                return causes.IncompatibleMember(step, found)
            for member in path:
                offset_bits += member.offset_bits
            anonymous += path[:-1]
            steps.append(found)
            current = found.type.bare
        elif isinstance(step, Element):
            if steps:
                if current.kind != fmt.ARRAY:
                    return causes.DifferentType(local.steps[len(steps) - 1].type, current)
                if step.number >= current.length and not is_flexible(current, steps[-1]):
                    return causes.OutOfBounds(step.number, current.length)
                current = current.element.bare
                if not fits(shapes[at], compat.field_shape(current)):
                    return causes.DifferentType(step.type, current)
            size = current.size
            if size is None:
                return causes.Invalid("the target's type has no size")
            steps.append(make(Element, (step.number, current)))
            offset_bits += step.number * size * 8
    if len(steps) + len(anonymous) > limits.ACCESS_STEPS:
        return causes.Invalid(f"the target needs more than {limits.ACCESS_STEPS} steps")
    return make(Spec, (candidate, tuple(steps), offset_bits & U32, anonymous))
