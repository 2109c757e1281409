"""What holds where two paths meet."""

from collections.abc import Iterator
from typing import Any

from corereloc.verifier import values
from corereloc.verifier.numbers import bits, bounds
from corereloc.verifier.numbers.bounds import Bounds
from corereloc.verifier.numbers.ranges import ANY, signed_only, unsigned_only
from corereloc.verifier.state import ALL_BYTES, UNWRITTEN, Bytes, Held, Slot, State
from corereloc.verifier.values import (
    JOINED_OFFSETS,
    JOINED_WITH_NULL,
    NULLABLE,
    NUMBERS,
    PLAIN_NUMBERS,
    UNKNOWN,
    Address,
    MapShape,
    Mixed,
    Offset,
    Pointer,
    Scalar,
    Untracked,
    Value,
    address_of,
    bounds_of,
    may_be_stack,
    why,
)

_MOST_FIELDS = 4
_MOST_OPTIONS = 6
_TRUST = values.TRUSTED | values.RCU
_PACKETS = (values.PACKET, values.METADATA)
_MAYBE_STACK = Mixed(may_be_stack=True)
_NULL, _NOT_NULL = "null", "not null"


def joined_address(a: Address | None, b: Address | None) -> Address | None:
    if a is None or b is None or a.field is not b.field:
        return None
    origin = a.origin if a.origin == b.origin else None
    return Address(origin, a.field, a.extra if a.extra == b.extra else None)


def _plus(variable: Bounds | None, step: int) -> Bounds:
    if variable is None:
        return bounds.exactly(step)
    low, high, signed_low, signed_high, _ = variable.wide
    wide = unsigned_only(low + step, high + step, 64).meet(
        signed_only(signed_low + step, signed_high + step, 64)
    )
    return Bounds(bits.add(variable.bits, bits.Bits(step, 0)), wide, ANY[32])


class Join:
    """Joins two states. Values that are copies of each other in both stay so.

    With `widens`, whatever differs loses its bounds, so that a loop's states settle.
    """

    def __init__(self, ids: Iterator[int], *, widens: bool = False) -> None:
        self._ids = ids
        self._widens = widens
        self._pairs: dict[object, int] = {}

    def states(self, ours: State, theirs: State) -> None:
        """The result replaces the first."""
        if ours.registers != theirs.registers:
            ours.registers = [
                a if a is b else self._values(a, b)
                for a, b in zip(ours.registers, theirs.registers, strict=True)
            ]
        if ours.slots != theirs.slots:
            slots, others = ours.slots, theirs.slots
            for place in [p for p, a in slots.items() if others.get(p) is not a]:
                if place not in others and not may_be_stack(slots[place]):
                    del slots[place]
                elif slots[place] != others.get(place):
                    slots[place] = self._slots(slots[place], others.get(place, UNWRITTEN))
            for place in others.keys() - slots.keys():
                if may_be_stack(others[place]):
                    slots[place] = _MAYBE_STACK
        ours.forks = max(ours.forks, theirs.forks)
        if ours.held != theirs.held:
            a, b = ours.held, theirs.held
            lock = a.lock if a.lock == b.lock else None
            ours.held = Held(a.references | b.references, lock, min(a.rcu_sections, b.rcu_sections))

    def _shared(self, *pair: object) -> int:
        if pair not in self._pairs:
            self._pairs[pair] = next(self._ids)
        return self._pairs[pair]

    def _slots(self, a: Slot, b: Slot) -> Slot:
        if not isinstance(a, Bytes) and not isinstance(b, Bytes):
            return self._values(a, b)
        if isinstance(a, Bytes) and isinstance(b, Bytes):
            size, spill = max(a.spill_size, b.spill_size), None
            if size and None not in (spills := (_spilled(a, size), _spilled(b, size))):
                spill = self._values(*spills)
            address = joined_address(a.address, b.address)
            size = 0 if spill is None else size
            return Bytes(
                a.written & b.written,
                a.zeros & b.zeros,
                spill,
                size,
                a.zero,
                address,
                a.spoilt | b.spoilt,
            )
        parts: Any
        whole: Any
        parts, whole = (a, b) if isinstance(a, Bytes) else (b, a)
        if parts.zeros == ALL_BYTES:
            return self._values(*((0, whole) if parts is a else (whole, 0)))
        if isinstance(whole, NUMBERS):
            address = joined_address(parts.address, address_of(whole))
            return Bytes(parts.written, address=address, spoilt=parts.spoilt)
        return Mixed(may_be_stack(whole))

    def _values(self, a: Value, b: Value) -> Value:
        if a == b:
            return a
        if isinstance(a, PLAIN_NUMBERS) and isinstance(b, PLAIN_NUMBERS):
            return self._numbers(a, b)
        if a is None or b is None:
            return _MAYBE_STACK if may_be_stack(a) or may_be_stack(b) else None
        if isinstance(a, Offset) and isinstance(b, Offset):
            fields = tuple(dict.fromkeys(a.fields + b.fields))
            return Offset(fields, a.site) if len(fields) <= _MOST_FIELDS else UNKNOWN
        if isinstance(a, NUMBERS) and isinstance(b, NUMBERS):
            return UNKNOWN
        joined: Value = None
        if isinstance(a, Pointer) and isinstance(b, Pointer):
            joined = self._pointers(a, b)
        elif isinstance(a, Pointer) and b == 0:
            joined = _or_null(a, self._shared(_nullness(a), _NULL))
        elif isinstance(b, Pointer) and a == 0:
            joined = _or_null(b, self._shared(_NULL, _nullness(b)))
        elif isinstance(a, Untracked) and isinstance(b, Untracked):
            joined = Untracked(joined_address(a.address, b.address), a.is_vague or b.is_vague)
        return joined or _mixed(a, b)

    def _numbers(self, a: int | Scalar, b: int | Scalar) -> Scalar:
        ours, theirs = bounds_of(a), bounds_of(b)
        limits = ours if ours is theirs else bounds.join(ours, theirs)
        if self._widens and limits != ours:
            limits = bounds.UNKNOWN
        link, delta, address = 0, None, None
        if type(a) is Scalar and type(b) is Scalar:
            if a.link and b.link and a.delta == b.delta:
                link, delta = a.link if a.link == b.link else self._shared(a.link, b.link), a.delta
            address, is_vague = joined_address(a.address, b.address), a.is_vague or b.is_vague
            counts = a.variants, b.variants
        elif type(scalar := a if type(a) is Scalar else b) is Scalar:
            is_vague, counts = scalar.is_vague, (scalar.variants, 1)
            # Registers with the same constant are as good as copies.
            if scalar.link and scalar.delta is None:
                link = self._shared(*((scalar.link, (b,)) if scalar is a else ((a,), scalar.link)))
        else:
            is_vague, counts, link = False, (1, 1), self._shared((a,), (b,))
        source = why(a)
        if source and not (is_vague or source is why(b)):
            source = None
        variants = max(counts) if limits in (ours, theirs) else sum(counts)
        return Scalar(limits, link, delta, source, address, is_vague, variants)

    def _pointers(self, a: Pointer, b: Pointer) -> Pointer | None:
        kind, target, shift = a.kind, a.target, a.shift
        if a.reference != b.reference:
            return None
        flags = (a.flags | b.flags) & ~_TRUST | a.flags & b.flags & _TRUST
        if kind != b.kind:
            return None
        if target != b.target and kind not in _PACKETS:
            if not (isinstance(target, MapShape) and target.is_like(b.target)):
                return None
            target = min(target, b.target, key=lambda shape: shape.max_entries)
        if shift != b.shift:
            if kind != values.CONTEXT or len(a.shift) > 1 or len(b.shift) > 1:
                return None
            field = self._values(*a.shift, *b.shift) if a.shift and b.shift else None
            if field is UNKNOWN:
                return None
            shift = (field,) if isinstance(field, Offset) else a.shift or b.shift
        offset, variable = min(a.offset, b.offset), a.variable
        if a.offset != b.offset or variable != b.variable:
            steps = a.offset - offset, b.offset - offset
            variable = bounds.join(_plus(a.variable, steps[0]), _plus(b.variable, steps[1]))
            flags |= JOINED_OFFSETS
            if self._widens:
                offset, variable = 0, bounds.UNKNOWN
        if kind in _PACKETS:
            target = min(a.target - a.offset, b.target - b.offset) + offset
            is_same = a.id == b.id and a.offset == b.offset
            id = a.id if is_same else self._shared(a.id, b.id, a.offset - b.offset)
            if min(a.target, b.target) < 0 or self._widens:
                target = 0
        elif flags & NULLABLE and (a.id != b.id or a.flags != b.flags):
            id = self._shared(_nullness(a), _nullness(b))
            flags |= JOINED_WITH_NULL if (a.flags ^ b.flags) & NULLABLE else 0
        else:
            id = a.id
        address = joined_address(a.address, b.address)
        return Pointer(kind, target, offset, variable, shift, flags, id, a.reference, address)


def _mixed(a: Value, b: Value) -> Mixed:
    is_stack, options = may_be_stack(a) or may_be_stack(b), []
    for side in (a, b):
        for option in side.options or (None,) if isinstance(side, Mixed) else (side,):
            # What is learnt of a copy, or done to it, would not reach an option.
            if isinstance(option, Scalar):
                option = option.with_link(0)
            elif option is None or (isinstance(option, Pointer) and _can_expire(option)):
                return Mixed(is_stack)
            if option not in options:
                options.append(option)
    return Mixed(is_stack, tuple(options) if len(options) <= _MOST_OPTIONS else ())


def _can_expire(pointer: Pointer) -> bool:
    return bool(pointer.reference) or pointer.kind in (*_PACKETS, values.PACKET_END)


def _spilled(slot: Bytes, size: int) -> Value:
    if slot.spill_size == size:
        return slot.spill
    return 0 if not ~slot.zeros & (1 << size) - 1 else None


def _nullness(pointer: Pointer) -> object:
    return pointer.id if pointer.flags & NULLABLE else _NOT_NULL


def _or_null(pointer: Pointer, id: int) -> Pointer | None:
    if pointer.kind in _PACKETS:
        return None
    was_nullable = pointer.flags & NULLABLE
    return pointer._replace(
        flags=pointer.flags | NULLABLE | (0 if was_nullable else JOINED_WITH_NULL), id=id
    )
