"""Skips the middle rounds of a loop whose numbers move by the same step each time.

Two rounds show the steps, and the tests in them show when something will first go another way.
One round, on a state that spans all those before that, then stands for them all.
"""

from bisect import bisect_left
from typing import NamedTuple

from corereloc.obj import insn
from corereloc.obj.insn import U64, signed
from corereloc.verifier import values
from corereloc.verifier.covering import Covering, Leniency
from corereloc.verifier.numbers import bounds, comparisons
from corereloc.verifier.numbers.bits import Bits
from corereloc.verifier.numbers.bounds import Bounds
from corereloc.verifier.state import Bytes, Slot, State
from corereloc.verifier.values import Pointer, Scalar, Value, bounds_of

_MOST_ROUNDS = 1 << 30
_STEPPED = (values.STACK, values.MAP_VALUE, values.MEMORY)


class Test(NamedTuple):
    """A comparison, with the greatest value of each side."""

    word: int
    left: int
    right: int


def rounds_alike(before: list[Test], last: list[Test]) -> int | None:
    """Return how many more rounds will pass each test as the last did. None if nothing tells."""
    if [test.word for test in before] != [test.word for test in last]:
        return None
    changes = (_first_change(old, new) for old, new in zip(before, last, strict=True) if old != new)
    return min((found - 1 for found in changes if found), default=None)


def _first_change(old: Test, new: Test) -> int | None:
    op, width = new.word & insn.OP_MASK, 64 if new.word & insn.CLASS_MASK == insn.JMP else 32
    left_step, right_step = signed(new.left - old.left, width), signed(new.right - old.right, width)
    if op in (insn.JEQ, insn.JNE):
        gap, closing = signed(new.right - new.left, width), left_step - right_step
        return gap // closing if closing and gap % closing == 0 and gap // closing > 0 else None
    if op not in comparisons.MIRRORS:
        return 1
    now = comparisons.holds(op, new.left, new.right, width)

    def has_changed(rounds: int) -> bool:
        left, right = new.left + rounds * left_step, new.right + rounds * right_step
        return comparisons.holds(op, left, right, width) != now

    most = 1
    while most < _MOST_ROUNDS and not has_changed(most):
        most *= 2
    return bisect_left(range(most), True, key=has_changed) if has_changed(most) else None


def _ends(value: Slot) -> tuple[int, int] | None:
    if isinstance(value, Bytes):
        return _ends(value.spill)
    if isinstance(value, Pointer):
        return (value.offset, value.offset) if value.kind in _STEPPED else None
    if isinstance(value, (int, Scalar)):
        *_, least, most, _ = bounds_of(value).wide
        return least, most
    return None


def _spanning(low: int, high: int, step: int) -> Bounds:
    """Return the bounds of the numbers from `low` to `high` that lie whole steps apart."""
    limits, fixed = bounds.between(low, high), (step & -step) - 1
    return limits._replace(bits=limits.bits.meet(Bits(low & fixed, U64 & ~fixed)))


def _with_ends(value: Slot, low: int, high: int, step: int) -> Slot:
    if isinstance(value, Bytes):
        spill: Value = _with_ends(value.spill, low, high, step)  # type: ignore[assignment]
        return value._replace(spill=spill)
    if isinstance(value, Pointer):
        if low == high:
            return value._replace(offset=low)
        base = value.variable or bounds.exactly(0)
        *_, least, most, _ = base.wide
        variable = _spanning(least, most + high - low, 1 if value.variable else step)
        return value._replace(
            offset=low, variable=variable, flags=value.flags | values.JOINED_OFFSETS
        )
    if isinstance(value, Scalar):
        return value._replace(bounds=bounds.between(low, high))
    return low & U64 if low == high else Scalar(_spanning(low, high, step))


class Progress:
    """How the state at a loop's head moves from one round to the next."""

    def __init__(self, before: State, now: State) -> None:
        self._before, self.now = before, now
        first = now.first_place
        held = [*enumerate(now.registers, first), *now.slots.items()]
        earlier = dict(enumerate(before.registers, first)) | before.slots
        # For each place that moves: its ends now, and their steps.
        self._moves: dict[int, tuple[int, int, int, int]] = {}
        for place, value in held:
            if value is not earlier.get(place):
                old, new = _ends(earlier.get(place)), _ends(value)
                if old and new and old != new:
                    self._moves[place] = *new, new[0] - old[0], new[1] - old[1]

    @property
    def spreads(self) -> bool:
        """Whether some number can be more and more things, which may multiply the paths."""
        return any(high_step > low_step for *_, low_step, high_step in self._moves.values())

    @property
    def is_steady(self) -> bool:
        """Whether nothing else has changed."""
        moved = self._before.copy()
        for place in self._moves:
            moved.put(place, self.now.get(place))
        return bool(self._moves) and Covering(Leniency()).states(moved, self.now)

    def spanning(self, first: int, last: int) -> State | None:
        """Return a state for all the rounds that come this many after the present one."""
        state = self.now.copy()
        for place, (low, high, low_step, high_step) in self._moves.items():
            least = min(low + first * low_step, low + last * low_step)
            most = max(high + first * high_step, high + last * high_step)
            if least > most or max(-least, most) >> 62:
                return None
            state.put(place, _with_ends(state.get(place), least, most, low_step or 1))
        return state
