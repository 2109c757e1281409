"""libbpf's three notions of "the same type", from the loosest to the strictest."""

from corereloc import limits
from corereloc.btf import format as fmt
from corereloc.btf.types import Type


class TooDeepError(Exception):
    """A comparison went past libbpf's bound on nesting, which libbpf takes as an error."""


# How many arrays deep a field is, its innermost kind, and the name that this must keep, if any.
FieldShape = tuple[int, int, str]
_NEVER_COMPATIBLE = -1
_SHAPE_KINDS = {
    **{kind: kind for kind in (fmt.INT, fmt.PTR, fmt.FLOAT, fmt.FWD)},
    **dict.fromkeys(fmt.COMPOSITES, fmt.STRUCT),
    **dict.fromkeys(fmt.ENUMS, fmt.ENUM),
}
_KEEP_THEIR_NAMES = (fmt.ENUM, fmt.FWD)


def field_shape(type: Type) -> FieldShape:
    """Return all that decides whether a field can stand for another."""
    inner, depth = type.bare, 0
    if inner.kind == fmt.ARRAY:
        inner, lengths = inner.unwrap_arrays()
        depth = len(lengths)
    kind = _SHAPE_KINDS.get(inner.kind, _NEVER_COMPATIBLE)
    if kind == fmt.INT and inner.int_offset_bits:
        kind = _NEVER_COMPATIBLE
    return depth, kind, fmt.essential(inner.name) if kind in _KEEP_THEIR_NAMES else ""


def fields_compatible(local: FieldShape, target: FieldShape) -> bool:
    if local[1] == _NEVER_COMPATIBLE:
        return False
    return local == target or (local[:2] == target[:2] and not (local[2] and target[2]))


def types_compatible(local: Type, target: Type) -> bool:
    """Kinds agree at every level. Names, sizes and the contents of structs do not count."""
    same_kind = fmt.comparable(local.kind) == fmt.comparable(target.kind)
    return same_kind and _compatible(local, target, limits.TYPE_DEPTH, set())


def _compatible(local: Type, target: Type, levels: int, agreed: set[tuple[Type, Type]]) -> bool:
    for _ in range(limits.TYPE_DEPTH):
        local, target = local.bare, target.bare
        kind = fmt.comparable(local.kind)
        if kind != fmt.comparable(target.kind):
            return False
        if kind == fmt.INT:
            return not (local.int_offset_bits or target.int_offset_bits)
        if kind == fmt.ARRAY:
            local, target = local.element, target.element
            continue
        if kind not in (fmt.PTR, fmt.FUNC_PROTO):
            return kind in (fmt.VOID, fmt.STRUCT, fmt.UNION, fmt.ENUM, fmt.FWD)
        if kind == fmt.FUNC_PROTO and (local, target) not in agreed:
            if local.vlen != target.vlen:
                return False
            for ours, theirs in zip(local.parameters, target.parameters, strict=True):
                if not levels:
                    raise TooDeepError
                if not _compatible(ours.type, theirs.type, levels - 1, agreed):
                    return False
            agreed.add((local, target))
        local, target = local.referent, target.referent
    raise TooDeepError


def types_match(local: Type, target: Type) -> bool:
    """Names, sizes and signs agree, and the target has every local member and enumerator."""
    return _Matcher().match(local, target, False, limits.TYPE_DEPTH)


class _Matcher:
    def __init__(self) -> None:
        # Without this, types that share parts would take exponential time.
        self._known: dict[tuple[Type, Type, bool, int], bool] = {}

    def match(self, local: Type, target: Type, behind_pointer: bool, levels: int) -> bool:
        if not levels:
            raise TooDeepError
        key = (local, target, behind_pointer, levels)
        if key not in self._known:
            self._known[key] = self._follow(*key)
        return self._known[key]

    def _follow(self, local: Type, target: Type, behind_pointer: bool, levels: int) -> bool:
        for _ in range(limits.TYPE_DEPTH):
            local, target = local.bare, target.bare
            if fmt.essential(local.name) != fmt.essential(target.name):
                return False
            if local.kind not in (fmt.PTR, fmt.ARRAY, fmt.FUNC_PROTO):
                return self._leaves_match(local, target, behind_pointer, levels)
            if local.kind != target.kind:
                return False
            if local.kind == fmt.ARRAY:
                if local.length != target.length:
                    return False
                local, target = local.element, target.element
                continue
            if local.kind == fmt.PTR:
                behind_pointer = True
            elif local.vlen != target.vlen or not all(
                self.match(ours.type, theirs.type, behind_pointer, levels - 1)
                for ours, theirs in zip(local.parameters, target.parameters, strict=True)
            ):
                return False
            local, target = local.referent, target.referent
        raise TooDeepError

    def _leaves_match(self, local: Type, target: Type, behind_pointer: bool, levels: int) -> bool:
        if behind_pointer and local.kind in (fmt.FWD, *fmt.COMPOSITES):
            return declared_kind(local) == declared_kind(target)
        if fmt.comparable(local.kind) != fmt.comparable(target.kind):
            return False
        if local.kind == fmt.FWD:
            return local.flag == target.flag
        if local.kind == fmt.INT:
            return (local.size, local.is_signed) == (target.size, target.is_signed)
        if local.kind not in (*fmt.ENUMS, *fmt.COMPOSITES):
            return local.kind == fmt.VOID
        if local.vlen > target.vlen:
            return False
        positions: dict[str, list[int]] = {}
        for position, name in enumerate(target.names):
            positions.setdefault(fmt.essential(name), []).append(position)
        if local.kind in fmt.ENUMS:
            has_all = all(fmt.essential(name) in positions for name in local.names)
            return has_all and local.size == target.size
        return all(
            any(
                self.match(member.type, target.member(position).type, False, levels - 1)
                for position in positions.get(fmt.essential(member.name), ())
            )
            for member in local.members
        )


def declared_kind(type: Type) -> int:
    if type.kind == fmt.FWD:
        return fmt.UNION if type.flag else fmt.STRUCT
    return type.kind
