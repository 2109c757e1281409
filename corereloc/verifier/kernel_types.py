"""What the verifier makes of a load from a kernel object, by that kernel's BTF."""

from bisect import bisect_right
from collections.abc import Callable
from typing import NamedTuple

from corereloc import limits
from corereloc.btf import format as fmt
from corereloc.btf.types import Member, Type
from corereloc.capabilities import pointer_lists
from corereloc.capabilities.row import Capability
from corereloc.capabilities.rows import pointers as rows
from corereloc.kernel.target import Kernel
from corereloc.recording import one_question
from corereloc.verifier import values
from corereloc.verifier.values import NULLABLE, RCU, TRUSTED, UNTRACKED, UNTRUSTED, Pointer, Value


class Refused(NamedTuple):
    what: str = ""
    is_doubtful: bool = False


@one_question
def tags_of(pointer: Type) -> set[str]:
    """Only kernels that clang built have tags, such as `rcu` and `user`."""
    tags, type, end = set(), pointer.referent, pointer.referent.bare
    while type is not end:
        if type.kind == fmt.TYPE_TAG:
            tags.add(type.name)
        type = type.referent
    return tags


@one_question
def pointer_to(kernel: Kernel, pointer: Type, flags: int) -> Value:
    """A walk names a struct, so that it holds for every kernel that has one of that name."""
    struct = pointer.referent.bare
    is_named = struct.name and kernel.find(struct.kind, struct.name) is struct
    if not is_named or struct.kind != fmt.STRUCT or tags_of(pointer) - {"rcu"}:
        return values.VAGUE if flags & TRUSTED else UNTRACKED
    return Pointer(values.OBJECT, struct.name, flags=flags)


def _member_at(holder: Type, offset: int, size: int) -> Member | None:
    """Return the first member that the bytes start in, or a bitfield that they hold."""
    first = 0
    if holder.kind == fmt.STRUCT:
        positions = range(holder.vlen)
        after = bisect_right(positions, offset, key=lambda at: holder.member(at).offset_bits // 8)
        first = max(after - 1, 0)
        # Members of no size, and bitfields, share a byte with their neighbours.
        while first and holder.member(first - 1).offset_bits // 8 + 8 > offset:
            first -= 1
    for position in range(first, holder.vlen):
        member = holder.member(position)
        start = member.offset_bits // 8
        if offset + size <= start:
            break
        if member.width_bits:
            if offset <= start and member.offset_bits + member.width_bits <= 8 * (offset + size):
                return member
        elif start > offset:
            break
        elif offset < start + (member.type.size or 0):
            return member
    return None


class _PointerMember(NamedTuple):
    name: str
    type: Type
    is_in_union: bool


class _AcrossUnion(NamedTuple):
    """The bytes go on past the end of a number that lies in a union."""


# Where a load lands, or what it gives if all verifiers agree on that.
Place = _PointerMember | _AcrossUnion | Value | Refused


def place_in(kernel: Kernel, name: str, offset: int, size: int) -> Place:
    holder = kernel.find(fmt.STRUCT, name)
    if holder is None:
        return UNTRACKED
    if offset < 0:
        return Refused()
    is_in_union = False
    for _ in range(limits.TYPE_DEPTH):
        is_in_union = is_in_union or (holder.kind == fmt.UNION and holder.vlen > 1)
        if offset + size > holder.size_or_id:
            last = holder.member(holder.vlen - 1).type.bare if holder.vlen else holder
            return UNTRACKED if last.kind == fmt.ARRAY and not last.length else Refused()
        member = _member_at(holder, offset, size)
        if member is None:
            return Refused()
        if member.width_bits:
            return None
        inner, _ = member.type.unwrap_arrays()
        offset -= member.offset_bits // 8
        overrun = offset + size > (member.type.size or 0)
        offset %= inner.size or 1
        if inner.kind in fmt.COMPOSITES:
            holder = inner
        elif inner.kind == fmt.PTR:
            is_whole = offset == 0 and size == inner.size
            return _PointerMember(member.name, inner, is_in_union) if is_whole else Refused()
        elif overrun:
            return _AcrossUnion() if is_in_union else Refused()
        else:
            return None
    return UNTRACKED


class Reader:
    def __init__(
        self, has: Callable[[Capability], bool], kernel: Kernel, trust: int, is_protected: bool
    ) -> None:
        self._has = has
        self._kernel = kernel
        self._trust = trust
        self._is_protected = is_protected

    def read(self, name: str, place: Place) -> Value | Refused:
        """Return None for a number."""
        if isinstance(place, _PointerMember):
            return self._followed(name, place.name, place.type, place.is_in_union)
        if isinstance(place, _AcrossUnion):
            return None if self._has(rows.READS_ACROSS_UNIONS) else Refused()
        return place

    def _followed(self, name: str, member: str, pointer: Type, is_in_union: bool) -> Value:
        if pointer.referent.bare.kind not in fmt.COMPOSITES:
            return Pointer(values.UNCHECKED) if self._has(rows.PLAIN_POINTERS_FOLLOWED) else None
        flags = self._flags(f"{name}.{member}", "rcu" in tags_of(pointer), is_in_union)
        return pointer_to(self._kernel, pointer, flags)

    def _flags(self, member: str, is_tagged_rcu: bool, is_in_union: bool) -> int:
        if self._trust & UNTRUSTED:
            return UNTRUSTED
        doubt = UNTRUSTED if is_in_union and self._has(rows.READS_ACROSS_UNIONS) else 0
        if not self._trust:
            return doubt
        if (row := pointer_lists.TRUSTED_OR_NULL.get(member)) and self._has(row):
            return TRUSTED | NULLABLE
        if member in pointer_lists.TRUSTED:
            return TRUSTED
        if not self._is_protected:
            return UNTRUSTED
        if member in pointer_lists.RCU:
            return RCU
        row = pointer_lists.RCU_OR_NULL.get(
            member, rows.NULLABLE_RCU_MEMBERS if is_tagged_rcu else None
        )
        return RCU | NULLABLE if row and self._has(row) else doubt
