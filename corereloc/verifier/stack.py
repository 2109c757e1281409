"""The stack: what a verifier remembers of a store, and which bytes it lets a program read."""

from functools import lru_cache

from corereloc.capabilities.rows import verifier as rows
from corereloc.capabilities.rows.pointers import HELPERS_SPOIL_OBJECTS
from corereloc.obj import insn
from corereloc.verifier import demands, values
from corereloc.verifier.arithmetic import derived
from corereloc.verifier.numbers import bits, bounds, operations
from corereloc.verifier.observer import Observer
from corereloc.verifier.pointers import MOST_OFFSET, settled
from corereloc.verifier.state import (
    ALL_BYTES,
    PLACES_PER_FRAME,
    REGISTERS,
    SCRATCH,
    UNWRITTEN,
    Bytes,
    Slot,
    State,
    slot_at,
)
from corereloc.verifier.values import (
    FRAME_BYTES,
    JOINED_OFFSETS,
    MIXED,
    NUMBERS,
    OF_BYTES,
    STACK,
    UNTRACKED,
    Address,
    Mixed,
    Offset,
    Pointer,
    Scalar,
    Value,
    address_of,
    may_be_stack,
)

Span = tuple[int, int]
# The verifier tells by this byte alone whether a slot holds a spill.
_FIRST_BYTE = 1


def _mask(start: int, end: int) -> int:
    """Return a bit for each byte from `start` to `end` that lies in the slot of `start`."""
    return (1 << end - start) - 1 << (start & 7) & ALL_BYTES


@lru_cache(maxsize=1 << 12)
def _pieces(depth: int, span: Span) -> tuple[tuple[int, int], ...]:
    """Return the place of each slot that a span touches, and the bytes of it that it covers."""
    start, end = span
    firsts = range(start & ~7, end, 8) if start < end else ()
    return tuple((slot_at(depth, first), _mask(max(first, start), end)) for first in firsts)


def _overwritten(old: Slot, mask: int, zero: int | None = None) -> Bytes:
    """A store to any part of a spill ends all of it."""
    if not isinstance(old, Bytes):
        old = SCRATCH
    zeros = 0 if old.spill_size else old.zeros
    spoilt = 0 if old.spoilt & _FIRST_BYTE else old.spoilt & ~mask
    if zero is None:
        return Bytes(old.written | mask, zeros & ~mask, zero=old.zero, spoilt=spoilt)
    return Bytes(old.written | mask, zeros | mask, zero=zero, spoilt=spoilt)


def _spilled_bytes(held: Slot) -> int:
    return held.spoilt | (1 << held.spill_size) - 1 if isinstance(held, Bytes) else ALL_BYTES


def forget_everything(observer: Observer, state: State) -> None:
    """Something may have been stored in any part of the stack. We cannot tell what or where."""
    for place, held in state.slots.items():
        if place % PLACES_PER_FRAME < REGISTERS:
            continue
        if observer.trail:
            state.slots[place] = values.VAGUE
        elif isinstance(held, Bytes) and held.written != ALL_BYTES:
            state.slots[place] = Bytes(held.written)
        else:
            state.slots[place] = Mixed(may_be_stack(held))


class Stack:
    def __init__(self, observer: Observer) -> None:
        self._observer = observer
        self._spills_any_number = observer.has(rows.ANY_NUMBER_SPILLED)
        # Depth matters only where frames add up.
        self._depths = observer.seen.stack_bytes if len(observer.program.functions) > 1 else None

    def _span(
        self, state: State, pointer: Pointer, offset: int, size: int, site: int
    ) -> Span | None:
        """Return the bytes that an access may touch, or None if they are not all in the frame."""
        start = pointer.offset + offset
        end = start + size
        if pointer.variable:
            # A machine that runs without mitigations for Spectre allows it.
            self._observer.demand_privilege(
                site, "a variable offset into the stack", is_doubtful=True
            )
            *_, least, most, _ = pointer.variable.wide
            start, end = start + least, end + most
        if start < -FRAME_BYTES or end > 0 or start >= 0:
            self._observer.reject(
                demands.IN_BOUNDS if end - start < MOST_OFFSET else demands.BOUNDED_OFFSET,
                site,
                STACK,
                possible=(start, end - 1),
                allowed=(-FRAME_BYTES, -1),
                is_doubtful=bool(pointer.flags & values.VAGUE_OFFSET),
            )
            return None
        if self._depths is not None and pointer.target < len(state.frames):
            function = state.frames[pointer.target].function
            if self._depths.get(function, 0) < -start:
                self._depths[function] = -start
        return start, end

    def _direct_span(
        self, state: State, pointer: Pointer, offset: int, size: int, site: int
    ) -> Span | None:
        observer, misplaced = self._observer, pointer.offset + offset
        if pointer.variable:
            misplaced = bits.add(pointer.variable.bits, bounds.exactly(misplaced).bits).possible
            if not observer.has(rows.VARIABLE_STACK_OFFSETS):
                observer.reject(demands.CONSTANT_OFFSET, site, STACK)
        if misplaced & size - 1:
            observer.reject(demands.ALIGNED, site, STACK)
            return None
        return self._span(state, pointer, offset, size, site)

    def store(
        self, state: State, site: int, word: int, pointer: Pointer, offset: int, value: Value
    ) -> None:
        observer, size = self._observer, insn.SIZE_BYTES[word & insn.SIZE_MASK]
        if pointer.shift:
            pointer = settled(observer, pointer)
        span = self._direct_span(state, pointer, offset, size, site)
        if span is None:
            if not observer.trail:
                forget_everything(observer, state)
            return
        is_register = (
            word & insn.CLASS_MASK == insn.STX and word & insn.MODE_MASK != insn.MODE_ATOMIC
        )
        source = word >> 12 & 15 if is_register else None
        if pointer.variable:
            self._store_somewhere(state, pointer, span, value, source)
            return
        start, place = span[0], slot_at(pointer.target, span[0])
        old, content = state.slots.get(place, UNWRITTEN), None
        if not isinstance(value, NUMBERS):
            content = self._spilled_pointer(state, pointer, value, size, site)
        elif not start & 7 and self._is_spilled(value, size, source):
            content = self._spilled_number(state, old, value, size, source)
        is_spill = content is not None
        if not is_spill:
            is_zero = value == 0 and (is_register or observer.has(rows.IMMEDIATES_SPILLED))
            if is_zero and source is not None:
                observer.relies_on(state, source)
            if size == 8 and not is_zero:
                content = Bytes(address=address_of(value))
            else:
                content = _overwritten(old, _mask(*span), value if is_zero else None)  # type: ignore[arg-type]
        state.slots[place] = content
        if trail := observer.trail:
            origin = state.first_place + source if is_spill and source is not None else None
            trail.store(place, origin, is_whole=size == 8)
            if is_spill:
                trail.record(site)
            is_indirect = insn.dst(word) != 10 and origin is not None and isinstance(value, NUMBERS)
            if is_indirect and not observer.has(rows.ZEROS_SPILLED):
                trail.rely_on(place)

    def _is_spilled(self, value: values.Number, size: int, source: int | None) -> bool:
        if self._spills_any_number:
            return True
        has = self._observer.has
        if isinstance(value, Scalar):
            is_kept = (value.bounds != bounds.UNKNOWN or value.is_vague) and has(
                rows.BOUNDS_SPILLED
            )
        else:
            is_kept = has(rows.ZEROS_SPILLED if value == 0 else rows.CONSTANTS_SPILLED)
        if is_kept and source is None:
            is_kept = has(rows.IMMEDIATES_SPILLED)
        return is_kept and (size == 8 or has(rows.NARROW_SPILLS))

    def _spilled_number(
        self, state: State, old: Slot, value: Value, size: int, source: int | None
    ) -> Slot:
        if isinstance(value, Scalar):
            if value.bounds.wide.high >> 8 * size:
                value = value.with_link(0)
            elif self._spills_any_number and source is not None:
                value = self._observer.linked(state, source)
        if size == 8:
            return value
        mask = (1 << size) - 1
        if not isinstance(old, Bytes):
            return Bytes(ALL_BYTES, 0, value, size)
        zeros = old.zeros & ~mask
        if zeros and not self._observer.has(rows.ZEROS_SPILLED):
            zeros = 0
        return Bytes(old.written | mask, zeros, value, size, old.zero)

    def _spilled_pointer(
        self, state: State, base: Pointer, value: Value, size: int, site: int
    ) -> Slot:
        if size != 8:
            if isinstance(value, (Pointer, Mixed)) and getattr(value, "kind", "") != values.ARENA:
                self._observer.reject(demands.WHOLE_POINTER, site, STACK)
            return None
        if may_be_stack(value) and base.target != len(state.frames) - 1:
            self._observer.reject(demands.POINTER_OUTLIVES, site, STACK)
        return value

    def _store_somewhere(
        self, state: State, pointer: Pointer, span: Span, value: Value, source: int | None
    ) -> None:
        """The verifier takes every byte that the store may reach as written."""
        is_joined = pointer.flags & JOINED_OFFSETS
        if value == 0 and source is not None:
            self._observer.relies_on(state, source)
        for place, mask in _pieces(pointer.target, span):
            old = state.slots.get(place, UNWRITTEN)
            if is_joined and not (
                isinstance(old, (Bytes, *NUMBERS)) and isinstance(value, NUMBERS)
            ):
                state.slots[place] = Mixed(may_be_stack(old) or may_be_stack(value))
                continue
            if value == 0 and old == 0 and self._spills_any_number:
                continue
            new = _overwritten(old, mask)
            if isinstance(old, Bytes):
                zeros = old.zeros if value == 0 and not old.spill_size else new.zeros
                new = new._replace(zeros=zeros, written=old.written if is_joined else new.written)
            # Where paths are merged, any one of them may reach fewer bytes than all of them do.
            left = _spilled_bytes(old) & ~(mask if self._observer.trail else mask & _FIRST_BYTE)
            if left and not self._observer.has(rows.VARIABLE_STORES_END_SPILLS):
                new = new._replace(spoilt=left)
            state.slots[place] = new

    def load(self, state: State, site: int, word: int, pointer: Pointer, offset: int) -> Value:
        observer, size = self._observer, insn.SIZE_BYTES[word & insn.SIZE_MASK]
        if pointer.shift:
            fields = pointer.shift
            pointer = settled(observer, pointer)
            before = len(observer.rejections)
            span = self._direct_span(state, pointer, offset, size, site)
            observer.rejections[before:] = [
                found._replace(why=fields[-1].fields[0]) for found in observer.rejections[before:]
            ]
        else:
            span = self._direct_span(state, pointer, offset, size, site)
        if span is None:
            return UNTRACKED if observer.trail else Mixed(may_be_stack=True)
        if pointer.variable:
            return self._load_from_somewhere(state, pointer, span, size, site)
        ((place, mask),), is_at_start = _pieces(pointer.target, span), not span[0] & 7
        held = state.slots.get(place, UNWRITTEN)
        if observer.trail:
            observer.trail.load(place)
            if is_at_start and (not isinstance(held, Bytes) or size <= held.spill_size):
                observer.trail.record(site)
        if not isinstance(held, Bytes):
            if size == 8:
                return held
            if held is values.VAGUE:
                return OF_BYTES[size]._replace(is_vague=True)
            if isinstance(held, (Pointer, Mixed)):
                observer.reject(demands.WHOLE_POINTER, site, STACK)
            held = Bytes(ALL_BYTES, 0, held, 8)
        spill = held.spill
        if held.spoilt & (mask | _FIRST_BYTE):
            observer.reject(demands.UNSPOILT, site, STACK)
        if size <= held.spill_size and is_at_start and isinstance(spill, NUMBERS):
            is_little = observer.obj.byte_order == "little"
            if size == held.spill_size or (self._spills_any_number and is_little):
                return self._narrowed(spill, size)
        if mask & ~held.written:
            self._demand_written(state, pointer, span, site, is_direct=True)
        if held.spill_size and not (spill == 0 or held.zeros):
            return OF_BYTES[size]
        if not mask & ~held.zeros:
            return held.zero
        if spill == 0 and not mask >> held.spill_size and observer.has(rows.ZEROS_SPILLED):
            return spill
        return (
            Scalar(bounds.UNKNOWN, 0, None, None, held.address)
            if size == 8 and held.address
            else OF_BYTES[size]
        )

    def _narrowed(self, spill: Value, size: int) -> Value:
        if isinstance(spill, Offset):
            return spill if size == 4 else self._narrowed(self._observer.exact(spill), size)
        if isinstance(spill, int):
            return values.known(spill & (1 << 8 * size) - 1, values.why(spill))
        assert isinstance(spill, Scalar)
        result = derived(self._observer.calculate(operations.truncated, spill.bounds, size), spill)
        if isinstance(result, Scalar) and not spill.bounds.wide.high >> 8 * size:
            return result.with_link(spill.link, spill.delta)
        return result

    def _load_from_somewhere(
        self, state: State, pointer: Pointer, span: Span, size: int, site: int
    ) -> Value:
        self._demand_written(state, pointer, span, site, is_direct=True)
        pieces = [
            (state.slots.get(place, UNWRITTEN), mask)
            for place, mask in _pieces(pointer.target, span)
        ]
        if all(isinstance(held, Bytes) and not mask & ~held.zeros for held, mask in pieces):
            return 0
        if pointer.flags & JOINED_OFFSETS and size == 8:
            others = [held for held, _ in pieces if not isinstance(held, (Bytes, *NUMBERS))]
            if others:
                return Mixed(may_be_stack=True) if any(map(may_be_stack, others)) else MIXED
        return OF_BYTES[size]

    def _demand_written(
        self, state: State, pointer: Pointer, span: Span, site: int, *, is_direct: bool
    ) -> None:
        observer, slots, pieces = self._observer, state.slots, _pieces(pointer.target, span)
        is_written = True
        for place, mask in pieces:
            held = slots.get(place, UNWRITTEN)
            if isinstance(held, Bytes):
                is_written = is_written and not mask & ~held.written
                if held.spoilt & mask and not held.spoilt & _FIRST_BYTE:
                    observer.reject(demands.UNSPOILT, site, STACK)
            if observer.trail and (pointer.variable or not is_direct):
                observer.trail.read(place)
        if is_written:
            return
        observer.demand_privilege(site, "reading stack that may not have been written")
        if observer.has(rows.UNTOUCHED_STACK_READS):
            return
        end_of_frame = (pointer.target + 1) * PLACES_PER_FRAME
        is_within_used = any(pieces[0][0] <= place < end_of_frame for place in slots)
        if not (is_within_used and observer.has(rows.UNWRITTEN_STACK_READS)):
            field = pointer.address.field if pointer.address else None
            observer.reject(
                demands.WRITTEN, site, STACK, possible=(span[0], span[1] - 1), why=field
            )

    def hand_over(
        self,
        state: State,
        pointer: Pointer,
        size: int,
        site: int,
        *,
        is_written: bool,
        is_filled: bool = False,
        is_size_vague: bool = False,
    ) -> None:
        """A call gets `size` bytes. If it fills them all, they need not have been written."""
        observer = self._observer
        if pointer.shift:
            pointer = settled(observer, pointer)
        if pointer.variable and not observer.has(rows.VARIABLE_STACK_ARGUMENTS):
            observer.reject(demands.CONSTANT_OFFSET, site, STACK)
        if is_size_vague:
            pointer = pointer._replace(flags=pointer.flags | values.VAGUE_OFFSET)
        span = self._span(state, pointer, 0, size, site)
        if span is None:
            if not observer.trail or is_size_vague:
                forget_everything(observer, state)
            return
        is_filled = is_filled and not pointer.variable
        if not is_filled:
            self._demand_written(state, pointer, span, site, is_direct=False)
        if not (is_written or is_filled) and observer.has(rows.HELPERS_READ_ONLY):
            return
        slots = state.slots
        for place, mask in _pieces(pointer.target, span):
            old = slots.get(place, UNWRITTEN)
            is_object = type(old) is Pointer and old.kind == values.OBJECT and not old.flags
            if is_object and not (is_filled or observer.has(HELPERS_SPOIL_OBJECTS)):
                continue
            if pointer.flags & JOINED_OFFSETS:
                is_number = isinstance(old, (Bytes, *NUMBERS))
                slots[place] = (
                    _overwritten(old, 0)._replace(zeros=0)
                    if is_number
                    else Mixed(may_be_stack(old))
                )
            else:
                slots[place] = SCRATCH if mask == ALL_BYTES else _overwritten(old, mask)

    def remember_address(self, state: State, pointer: Value, address: Address) -> None:
        """A helper has filled eight bytes with this address."""
        if not isinstance(pointer, Pointer) or pointer.kind != STACK:
            return
        is_slot = -FRAME_BYTES <= pointer.offset < 0 and not pointer.offset & 7
        if is_slot and not (pointer.variable or pointer.shift):
            state.slots[slot_at(pointer.target, pointer.offset)] = Bytes(address=address)

    def constant_at(self, state: State, pointer: Value, size: int) -> int | None:
        """Return a key that lies on the stack, if the verifier knows it."""
        if not isinstance(pointer, Pointer) or pointer.kind != STACK:
            return None
        if pointer.variable or pointer.shift or not -FRAME_BYTES <= pointer.offset <= -size:
            return None
        place = slot_at(pointer.target, pointer.offset)
        held = state.slots.get(place)
        if not isinstance(held, Bytes):
            held = Bytes(ALL_BYTES, 0, held, 8)
        mask = _mask(pointer.offset, pointer.offset + size)
        if mask.bit_count() == size and not mask & ~held.zeros:
            return 0
        if held.spill_size - (pointer.offset & 7) != size or not isinstance(held.spill, int):
            return None
        if self._observer.trail:
            self._observer.trail.rely_on(place)
        return held.spill
