"""All that is known of a number, and how each release lets one part of that tighten the others."""

from collections.abc import Callable
from functools import lru_cache
from typing import NamedTuple

from corereloc.capabilities.row import Capability
from corereloc.capabilities.rows import numbers as rows
from corereloc.obj.insn import U32, U64, signed
from corereloc.verifier.numbers import bits, ranges
from corereloc.verifier.numbers.bits import Bits
from corereloc.verifier.numbers.ranges import ANY, MASKS, Arc, Range

Has = Callable[[Capability], bool]


class Bounds(NamedTuple):
    bits: Bits
    # Of the whole register, and of its low half.
    wide: Range
    narrow: Range

    def view(self, width: int) -> Range:
        return self.wide if width == 64 else self.narrow

    def with_view(self, width: int, view: Range) -> "Bounds":
        if width == 64:
            return Bounds(self.bits, view, self.narrow)
        return Bounds(self.bits, self.wide, view)

    def constant(self, width: int = 64) -> int | None:
        return None if self.bits.unknown & MASKS[width] else self.bits.ones & MASKS[width]

    @property
    def is_contradictory(self) -> bool:
        """An older verifier may hold such bounds, on a way that no run can take."""
        if self == exactly(self.bits.ones):
            return False
        for width in (32, 64):
            view, number = self.view(width), self.constant(width)
            if view.is_empty or (number is not None and view != ranges.exactly(number, width)):
                return True
        return False

    def covers(self, other: "Bounds") -> bool:
        return (
            self.wide.covers(other.wide)
            and self.narrow.covers(other.narrow)
            and self.bits.covers(other.bits)
        )

    def allows(self, number: int) -> bool:
        for width in (32, 64):
            view = self.view(width)
            if not view._replace(long_arc=None).covers(ranges.exactly(number, width)):
                return False
            if view.long_arc and number - view.long_arc.start & MASKS[width] > view.long_arc.length:
                return False
        return self.bits.allows(number)


UNKNOWN = Bounds(bits.ANY, ANY[64], ANY[32])
IMPOSSIBLE = Bounds(bits.ANY, ranges.EMPTY, ranges.EMPTY)


@lru_cache(maxsize=1 << 12)
def exactly(number: int) -> Bounds:
    return Bounds(Bits(number & U64, 0), ranges.exactly(number, 64), ranges.exactly(number, 32))


@lru_cache(maxsize=1 << 12)
def between(low: int, high: int) -> Bounds:
    """Return the tightest bounds on the numbers from `low`, which may be negative, to `high`."""
    wide, narrow = (
        ranges.from_arc(Arc(low & MASKS[width], high - low), width)._replace(long_arc=None)
        for width in (64, 32)
    )
    return Bounds(bits.spanning(wide.low, wide.high), wide, narrow)


OF_BYTES = {size: between(0, (1 << 8 * size) - 1) for size in (1, 2, 4, 8)}


@lru_cache(maxsize=1 << 14)
def join(a: Bounds, b: Bounds) -> Bounds:
    return Bounds(a.bits.join(b.bits), a.wide.join(b.wide), a.narrow.join(b.narrow))


def reconciled(has: Has, number: Bounds) -> Bounds:
    if has(rows.CIRCULAR_RANGES):
        return _reconciled_as_arcs(has, number)
    known = number.bits
    wide, narrow = _within_bits(number.wide, known, 64), _within_bits(number.narrow, known, 32)
    if has(rows.HALVES_INFORM_EACH_OTHER):
        for _ in range(3):
            before = wide, narrow
            narrow = _across_signs(has, _low_half_from(wide, narrow), 32)
            wide = _whole_from(has, _across_signs(has, wide, 64), narrow)
            if (wide, narrow) == before:
                break
    else:
        if not has(rows.LOW_HALF_RANGES):
            narrow = low_half_if_small(wide)
        wide, narrow = _across_signs_plainly(wide, 64), _across_signs_plainly(narrow, 32)
    known = _within_ranges(known, wide, narrow)
    number = Bounds(known, _within_bits(wide, known, 64), _within_bits(narrow, known, 32))
    return _if_only_one_fits(has, number)


def low_half_if_small(wide: Range) -> Range:
    """All that older verifiers tell about the low half from the whole."""
    as_unsigned = ranges.unsigned_only(wide.low, wide.high, 32)
    return as_unsigned.meet(ranges.signed_only(wide.signed_low, wide.signed_high, 32))


def zero_extended(known: Bits, narrow: Range) -> Bounds:
    wide = Range(narrow.low, narrow.high, 0, U32)
    if narrow.signed_low >= 0 and narrow.signed_high >= 0:
        wide = Range(narrow.low, narrow.high, narrow.signed_low, narrow.signed_high)
    return Bounds(known.masked(U32), wide, narrow)


def _of_bits(known: Bits, width: int) -> Range:
    mask = MASKS[width]
    ones, unknown, sign = known.ones & mask, known.unknown & mask, 1 << width - 1
    return Range(
        ones,
        ones | unknown,
        signed(ones | unknown & sign, width),
        signed(ones | unknown & ~sign, width),
    )


def _within_bits(bounds: Range, known: Bits, width: int) -> Range:
    return bounds.meet(_of_bits(known, width))


def _within_ranges(known: Bits, wide: Range, narrow: Range) -> Bits:
    known = known.meet(bits.spanning(wide.low, wide.high))
    return known.with_low_half(known.masked(U32).meet(bits.spanning(narrow.low, narrow.high)))


def _across_signs_plainly(bounds: Range, width: int) -> Range:
    """If either reading keeps to one sign, the two are the same numbers."""
    low, high, signed_low, signed_high, _ = bounds
    if signed_low >= 0 or signed_high < 0:
        low, high = max(low, signed_low & MASKS[width]), min(high, signed_high & MASKS[width])
    elif signed(high, width) >= 0:
        high = min(high, signed_high)
    elif signed(low, width) < 0:
        low = max(low, signed_low & MASKS[width])
    else:
        return bounds
    return Range(low, high, signed(low, width), signed(high, width))


def _across_signs(has: Has, bounds: Range, width: int) -> Range:
    if signed(bounds.low, width) <= signed(bounds.high, width):
        bounds = bounds.within_signed(signed(bounds.low, width), signed(bounds.high, width))
    low, high, signed_low, signed_high, _ = bounds
    negative_from, positive_to = signed_low & MASKS[width], signed_high & MASKS[width]
    if negative_from <= positive_to:
        return bounds.within_unsigned(negative_from, positive_to)
    # The signed range is two pieces when read as unsigned, and the other may meet only one.
    row = rows.RANGES_ACROSS_ZERO if width == 64 else rows.LOW_HALF_RANGES_ACROSS_ZERO
    if high < negative_from and has(row):
        return Range(low, min(high, positive_to), signed(low, width), signed_high)
    if low > positive_to and has(row):
        return Range(max(low, negative_from), high, signed_low, signed(high, width))
    return bounds


def _low_half_from(wide: Range, narrow: Range) -> Range:
    for low, high in ((wide.low, wide.high), (wide.signed_low, wide.signed_high)):
        if 0 <= high - low <= U32:
            narrow = narrow.meet(ranges.from_arc(Arc(low & U32, high - low), 32))
    return narrow


def _whole_from(has: Has, wide: Range, narrow: Range) -> Range:
    wide = wide.within_unsigned(wide.low & ~U32 | narrow.low, wide.high & ~U32 | narrow.high)
    wide = wide.within_signed(
        wide.signed_low & ~U32 | narrow.low, wide.signed_high & ~U32 | narrow.high
    )
    is_small = wide.signed_low >= ANY[32].signed_low and wide.signed_high <= ANY[32].signed_high
    if is_small and wide.signed_low < 0 <= narrow.signed_low and has(rows.SIGN_FROM_LOW_HALF):
        return Range(narrow.signed_low, narrow.signed_high, narrow.signed_low, narrow.signed_high)
    return wide


def _if_only_one_fits(has: Has, number: Bounds) -> Bounds:
    known, wide = number.bits, number.wide
    if wide.is_empty and not known.unknown and not has(rows.EMPTY_WAYS_CLOSED):
        # No run gets here, but such a verifier goes on with what the bits say.
        return exactly(known.ones) if has(rows.ONLY_VALUE_THAT_FITS) else number
    # Two numbers that fit the bits lie at most this far apart, with none between them.
    if not known.unknown or wide.high - wide.low > 2 * known.unknown:
        return number
    if known.allows(wide.low) and known.allows(wide.high) and wide.low != wide.high:
        return number
    first = known.first_from(wide.low)
    if first is None or first > wide.high:
        return number
    second = known.first_from(first + 1)
    if (second is None or second > wide.high) and has(rows.ONLY_VALUE_THAT_FITS):
        return exactly(first)
    return number


def _arc_within_bits(arc: Arc | None, known: Bits, width: int) -> Arc | None:
    allowed = _of_bits(known, width)
    return ranges.overlap(
        arc, ranges.arc_between(allowed.signed_low, allowed.signed_high, width), width
    )


def _trimmed(wide: Arc, narrow: Arc) -> Arc | None:
    """Move the ends of `wide` inward until the low half of each lies on `narrow`."""
    start, end = wide.start, wide.start + wide.length
    if start - narrow.start & U32 > narrow.length:
        start += narrow.start - start & U32
    if (position := end - narrow.start & U32) > narrow.length:
        end -= position - narrow.length
    return Arc(start & U64, end - start) if start <= end else None


def _reconciled_as_arcs(has: Has, number: Bounds) -> Bounds:
    known = number.bits
    wide = _arc_within_bits(ranges.to_arc(number.wide, 64), known, 64)
    narrow = _arc_within_bits(ranges.to_arc(number.narrow, 32), known, 32)
    for _ in range(2):
        if wide and wide.length < U32:
            narrow = ranges.overlap(narrow, Arc(wide.start & U32, wide.length), 32)
        wide = wide and narrow and _trimmed(wide, narrow)
    if wide is None or narrow is None:
        return IMPOSSIBLE
    known = _within_ranges(known, ranges.from_arc(wide, 64), ranges.from_arc(narrow, 32))
    number = Bounds(
        known,
        ranges.from_arc(_arc_within_bits(wide, known, 64), 64),
        ranges.from_arc(_arc_within_bits(narrow, known, 32), 32),
    )
    return _if_only_one_fits(has, number)
