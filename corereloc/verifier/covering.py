"""Whether all that can follow from one state has been seen to follow from an earlier one."""

from typing import NamedTuple

from corereloc.verifier import values
from corereloc.verifier.numbers import bounds
from corereloc.verifier.state import ALL_BYTES, REGISTERS, UNWRITTEN, Bytes, Slot, State
from corereloc.verifier.values import NUMBERS, Mixed, Pointer, Scalar, Value, bounds_of

EVERYWHERE = -1
_PACKETS = (values.PACKET, values.METADATA)
_RANGED = (values.MAP_VALUE, values.MAP_KEY, values.MEMORY, values.BUFFER, *_PACKETS)
_ZERO = bounds.exactly(0)


class Leniency(NamedTuple):
    """What a verifier overlooks when it compares states."""

    links: bool = False
    # Whether bytes that were written with nothing in particular stand for any content.
    scratch: bool = False
    # Whether such bytes and a spilled number whose value did not matter stand for each other.
    spills: bool = True


# A place of the earlier state, what it holds, whether its very number mattered, and whether it may
# have copies. Only then can it be unlike itself, since those may have parted.
Compared = tuple[int, Slot, int, bool]


def compared_in(old: State, live: int = EVERYWHERE, precise: int = EVERYWHERE) -> list[Compared]:
    """`live` has a bit for each place that was read, and `precise` for each number relied on."""
    held = (*enumerate(old.registers, old.first_place), *old.slots.items())
    return [
        (place, value, precise >> place & 1, _may_have_copies(value, precise >> place & 1))
        for place, value in held
        if value is not None and live >> place & 1
    ]


def _may_have_copies(held: Slot, is_precise: int) -> bool:
    if type(held) is Pointer:
        return bool(held.id) or held.kind in _PACKETS
    if type(held) is Bytes:
        return _may_have_copies(held.spill, is_precise)
    return bool(is_precise and held.link) if type(held) is Scalar else type(held) is Mixed


class Covering:
    """One comparison."""

    def __init__(self, leniency: Leniency) -> None:
        self._leniency = leniency
        self._ids: dict[int, int] = {}

    def states(self, old: State, new: State, compared: list[Compared] | None = None) -> bool:
        """Compare some places, or else all. The one that differs is tried first the next time."""
        if old.held != new.held:
            return False
        compared = compared_in(old) if compared is None else compared
        first, registers, slots = new.first_place, new.registers, new.slots
        for at, (place, held, is_precise, may_have_copies) in enumerate(compared):
            is_register = 0 <= place - first < REGISTERS
            other = registers[place - first] if is_register else slots.get(place, UNWRITTEN)
            if (other is not held or may_have_copies) and not self._slot(held, other, is_precise):
                compared[0], compared[at] = compared[at], compared[0]
                return False
        return True

    def _is_same_id(self, old: int, new: int) -> bool:
        return self._ids.setdefault(old, new) == new

    def _slot(self, old: Slot, new: Slot, is_precise: int) -> bool:
        if not isinstance(old, Bytes):
            if not isinstance(new, Bytes):
                return old is None or self._value(old, new, is_precise)
            if isinstance(old, Mixed):
                return not old.options
            is_scratch = self._leniency.spills and not (new.spill_size or new.spoilt)
            stand_in = 0 if new.zeros == ALL_BYTES else values.UNKNOWN
            return is_scratch and self._value(old, stand_in, is_precise)
        if not isinstance(new, Bytes):
            if old.zeros or old.spill_size:
                return False
            return self._leniency.scratch or (self._leniency.spills and isinstance(new, NUMBERS))
        if new.spoilt & ~old.spoilt and not self._leniency.scratch:
            return False
        if old.zeros & ~new.zeros or (old.written & ~new.written and not self._leniency.scratch):
            return False
        if not old.spill_size:
            return self._leniency.scratch or self._leniency.spills or not new.spill_size
        return old.spill_size == new.spill_size and self._value(old.spill, new.spill, is_precise)

    def _value(self, old: Value, new: Value, is_precise: int) -> bool:
        if isinstance(old, NUMBERS):
            if not is_precise:
                return isinstance(new, NUMBERS)
            if not isinstance(old, Scalar):
                return old == new
            if not isinstance(new, (int, Scalar)):
                return isinstance(new, NUMBERS) and old.bounds == bounds.UNKNOWN
            return old.bounds.covers(bounds_of(new)) and self._is_linked_alike(old, new)
        if isinstance(old, Pointer):
            if isinstance(new, Pointer):
                return self._pointer(old, new)
            return new == 0 and bool(old.flags & values.JOINED_WITH_NULL)
        if isinstance(old, Mixed) and old.options:
            others = new.options or (None,) if isinstance(new, Mixed) else (new,)
            return all(any(self._value(o, other, True) for o in old.options) for other in others)
        if isinstance(old, Mixed):
            return new is not None and (old.may_be_stack or not values.may_be_stack(new))
        return type(old) is type(new)

    def _is_linked_alike(self, old: Scalar, new: int | Scalar) -> bool:
        if old.is_vague and not getattr(new, "is_vague", False):
            return False
        if not old.link or self._leniency.links:
            return True
        if isinstance(new, int):
            return self._is_same_id(old.link, -1 - new + (old.delta.by if old.delta else 0))
        if not new.link:
            # It is a copy of nothing, so the old one must have had no copy that matters.
            return self._is_same_id(old.link, ~len(self._ids) << 65)
        return old.delta == new.delta and self._is_same_id(old.link, new.link)

    def _pointer(self, old: Pointer, new: Pointer) -> bool:
        if self._leniency.links and old[:-1] == new[:-1]:
            return True
        if old.kind != new.kind or old.shift != new.shift or old.reference != new.reference:
            return False
        if old.flags & values.JOINED_OFFSETS and old.variable:
            *_, least, most, _ = (new.variable or _ZERO).wide
            *_, low, high, _ = old.variable.wide
            step = new.offset - old.offset
            if old.variable == bounds.UNKNOWN or low <= least + step <= most + step <= high:
                flags = new.flags | values.JOINED_OFFSETS
                target = (
                    old.target
                    if old.kind in _PACKETS and new.target - step >= old.target
                    else new.target
                )
                new = new._replace(
                    target=target, offset=old.offset, variable=old.variable, flags=flags
                )
        if old.flags & values.JOINED_WITH_NULL and new.flags & ~old.flags == 0:
            new = new._replace(flags=old.flags)
        if old.offset != new.offset or old.flags != new.flags:
            return False
        if old.kind in _PACKETS and min(old.target, new.target) >= 0:
            if old.target > new.target:
                return False
        elif old.target != new.target:
            return False
        if old.variable != new.variable and not (
            old.kind in _RANGED and old.variable and old.variable.covers(new.variable or _ZERO)
        ):
            return False
        has_id = old.id or (old.kind in _PACKETS and not self._leniency.links)
        return not has_id or self._is_same_id(old.id, new.id)


def differing_numbers(old: State, new: State) -> list[int]:
    """Return the places that hold a number in both states, and not the same one."""
    pairs = [
        *zip(
            range(old.first_place, old.first_place + REGISTERS),
            old.registers,
            new.registers,
            strict=True,
        ),
        *((place, held, new.slots.get(place)) for place, held in old.slots.items()),
    ]
    found = []
    for place, a, b in pairs:
        if isinstance(a, Bytes) and isinstance(b, Bytes):
            a, b = a.spill, b.spill
        if (
            isinstance(a, (int, Scalar))
            and isinstance(b, (int, Scalar))
            and bounds_of(a) != bounds_of(b)
        ):
            found.append(place)
    return found
