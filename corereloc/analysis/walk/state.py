"""The registers and the stack at one point of a program."""

from collections.abc import Callable
from dataclasses import dataclass

from corereloc.analysis.walk import scalars
from corereloc.analysis.walk.scalars import Scalar
from corereloc.analysis.walk.values import Stack, Value, as_scalar, merge, simplest

FRAME_POINTER = 10
FRAME_SPACING = 1 << 20
FRAME_BYTES = 512
ARGUMENTS = range(1, 6)
# A register field has four bits, though only eleven values are valid.
_REGISTERS = 16


@dataclass(frozen=True, slots=True)
class Partial:
    """An 8-byte slot that was written in parts."""

    # A bit for each byte that is known to be 0.
    zeros: int = 0
    # A narrow spill at the slot's start.
    value: Value = None
    size: int = 0


def _bytes_mask(position: int, size: int) -> int:
    return ((1 << size) - 1) << (position & 7) & 0xFF


class State:
    """Like the verifier, it remembers a store only at the start of a slot, or a zero anywhere."""

    __slots__ = ("registers", "slots")

    def __init__(self, registers: list[Value], slots: dict[int, Value | Partial]) -> None:
        self.registers = registers
        self.slots = slots

    @classmethod
    def on_entry(
        cls, arguments: list[Value], depth: int, slots: dict[int, Value | Partial]
    ) -> "State":
        registers: list[Value] = [None, *arguments]
        registers += [None] * (_REGISTERS - len(registers))
        registers[FRAME_POINTER] = Stack(depth * FRAME_SPACING)
        return cls(registers, slots)

    def copy(self) -> "State":
        return State(self.registers[:], self.slots.copy())

    def key(self) -> object:
        return tuple(self.registers), frozenset(self.slots.items())

    def after_call(self, result: Value) -> None:
        self.registers[:6] = result, None, None, None, None, None

    def slots_below(self, depth: int) -> dict[int, Value | Partial]:
        """Return the slots of the callers of the frame at `depth`."""
        limit = (depth * FRAME_SPACING - FRAME_SPACING // 2) >> 3
        return {slot: content for slot, content in self.slots.items() if slot < limit}

    def absorb(self, other: "State") -> bool:
        """Keep only what holds in both states, and tell whether that changed this one."""
        changed = False
        if self.registers != other.registers:
            merged = [
                a if a == b else merge(a, b)
                for a, b in zip(self.registers, other.registers, strict=True)
            ]
            changed, self.registers = merged != self.registers, merged
        if self.slots != other.slots:
            for slot, ours in list(self.slots.items()):
                theirs = other.slots.get(slot)
                if (
                    ours is not theirs
                    and ours != theirs
                    and (both := _merge_slots(ours, theirs)) != ours
                ):
                    changed = True
                    self._put(slot, both)
        return changed

    def _put(self, slot: int, content: Value | Partial) -> None:
        if content is None:
            self.slots.pop(slot, None)
        else:
            self.slots[slot] = content

    def store(self, position: int, size: int, value: Value, *, keeps_narrow: bool) -> None:
        slot = position >> 3
        if size == 8 and not position & 7:
            self._put(slot, value)
            return
        old, mask = self.slots.get(slot), _bytes_mask(position, size)
        zeros = old.zeros & ~mask if isinstance(old, Partial) else 0
        if keeps_narrow and not position & 7 and isinstance(value, int | Scalar):
            self.slots[slot] = Partial(zeros, _truncated(value, size), size)
            return
        zeros |= mask if isinstance(value, int) and not value else 0
        self._put(slot, Partial(zeros) if zeros else None)

    def load(self, position: int, size: int, *, reads_parts: bool) -> Value:
        """`reads_parts` says whether the verifier can read a part of what was spilled."""
        content = self.slots.get(position >> 3)
        if content is None:
            return None
        spill = content if isinstance(content, Partial) else Partial(0, content, 8)
        mask = _bytes_mask(position, size)
        if not position & 7 and size == spill.size:
            return spill.value
        if reads_parts and isinstance(spill.value, int | Scalar):
            if not position & 7 and size < spill.size:
                return _truncated(spill.value, size)
            if spill.value == 0 and not mask & ~(spill.zeros | _bytes_mask(0, spill.size)):
                return spill.value
        return None if mask & ~spill.zeros else 0

    def forget(self, position: int, size: int) -> None:
        """Something else has written to this part of the stack."""
        end = position + min(size, FRAME_BYTES)
        for slot in range(position >> 3, (end + 7) >> 3):
            if slot in self.slots:
                start = max(position, slot << 3)
                self.store(start, min(end, (slot + 1) << 3) - start, None, keeps_narrow=False)

    def update(self, change: Callable[[Value], Value]) -> None:
        """Apply a change to every value held, as when a test of one copy tells about all."""
        self.registers = list(map(change, self.registers))
        for slot, content in self.slots.items():
            if not isinstance(content, Partial):
                self.slots[slot] = change(content)
            elif content.size:
                self.slots[slot] = Partial(content.zeros, change(content.value), content.size)


def _truncated(value: int | Scalar, size: int) -> Value:
    if isinstance(value, int) and not value >> 8 * size:
        return value
    return simplest(scalars.truncated(as_scalar(value), size))


def _merge_slots(ours: Value | Partial, theirs: Value | Partial) -> Value | Partial:
    if isinstance(ours, Partial) and isinstance(theirs, Partial):
        return Partial(ours.zeros & theirs.zeros) if ours.zeros & theirs.zeros else None
    return None if isinstance(ours, Partial) or isinstance(theirs, Partial) else merge(ours, theirs)
