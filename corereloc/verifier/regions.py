"""Demands on accesses to memory of a known size: maps' values, packets and the like."""

from corereloc.capabilities.rows import verifier as rows
from corereloc.loader import abi
from corereloc.verifier import demands, values
from corereloc.verifier.observer import Observer
from corereloc.verifier.pointers import MOST_OFFSET, PACKETS, describe, settled
from corereloc.verifier.values import Pointer

SIZED = frozenset((values.MAP_VALUE, values.MAP_KEY, values.MEMORY, values.BUFFER, *PACKETS))


def _size_of(pointer: Pointer) -> int:
    if pointer.kind == values.MAP_VALUE:
        size: int = pointer.target.value_size
    elif pointer.kind == values.MAP_KEY:
        size = pointer.target.key_size
    else:
        size = MOST_OFFSET if pointer.kind == values.BUFFER else pointer.target
    return size


def _is_read_only(pointer: Pointer) -> bool:
    if pointer.kind == values.MAP_VALUE:
        return bool(pointer.target.flags & abi.MAP_READ_ONLY_FOR_PROGRAMS)
    return pointer.kind == values.MAP_KEY or bool(pointer.flags & values.READ_ONLY)


def demand_within(
    observer: Observer,
    pointer: Pointer,
    offset: int,
    size: int,
    site: int,
    *,
    is_write: bool,
    is_size_vague: bool = False,
) -> None:
    field = pointer.shift[-1].fields[0] if pointer.shift else None
    if field:
        pointer = settled(observer, pointer)
    if is_write and _is_read_only(pointer):
        observer.reject(demands.WRITABLE, site, describe(pointer))
    room, start = _size_of(pointer), pointer.offset + offset
    first, last = start, start
    is_packet = pointer.kind in PACKETS
    if pointer.variable:
        _, high, least, most, _ = pointer.variable.wide
        first = start + least
        # A variable that may be negative has no unsigned bound, unless the constant is in it.
        is_folded = (least < 0 or start < 0) and observer.has(rows.OFFSETS_FOLDED)
        if is_folded and pointer.offset + least >= 0:
            last = start + most
        elif high >= MOST_OFFSET and (least < 0 or not is_packet):
            observer.reject(
                demands.BOUNDED_OFFSET,
                site,
                describe(pointer),
                possible=(least, most),
                is_doubtful=bool(pointer.flags & values.VAGUE_OFFSET),
            )
            return
        else:
            last = start + high
        if is_packet:
            # What is known of a packet's length is counted from the variable part.
            first, last = first if is_folded else start, start
            room = pointer.target if pointer.target or not is_folded else -most
    lowest = pointer.offset + (pointer.variable.wide.signed_low if pointer.variable else 0)
    is_inside = first >= 0 and last + size <= room
    if is_inside and lowest < 0 and observer.has(rows.POINTERS_BEFORE_THE_START):
        observer.reject(
            demands.NOT_BEFORE_START,
            site,
            describe(pointer),
            possible=(lowest, lowest),
            is_doubtful=bool(pointer.flags & values.VAGUE_OFFSET),
        )
    if not is_inside:
        observer.reject(
            demands.IN_BOUNDS,
            site,
            describe(pointer),
            possible=(first, last + size - 1),
            allowed=(0, max(room, 0) - 1),
            why=field,
            is_doubtful=is_size_vague or bool(pointer.flags & values.VAGUE_OFFSET),
        )
