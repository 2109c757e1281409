"""Arithmetic on pointers."""

from corereloc.capabilities.rows import verifier as rows
from corereloc.capabilities.rows.pointers import FLOW_KEYS_FIXED
from corereloc.obj import insn
from corereloc.obj.insn import signed
from corereloc.verifier import demands, values
from corereloc.verifier.numbers import bounds, operations
from corereloc.verifier.numbers.ranges import ANY
from corereloc.verifier.observer import Observer
from corereloc.verifier.provenance import Provenance
from corereloc.verifier.state import State
from corereloc.verifier.values import (
    NULLABLE,
    NUMBERS,
    UNKNOWN,
    UNTRACKED,
    Mixed,
    Offset,
    Pointer,
    Scalar,
    Untracked,
    Value,
)

# No offset, and no size that a helper is given, may reach this.
MOST_OFFSET = 1 << 29
PACKETS = frozenset((values.PACKET, values.METADATA))
_FIXED = {values.MAP, values.PACKET_END, values.SOCKET, values.INSTRUCTION}
_ZERO = bounds.exactly(0)


def describe(pointer: Pointer) -> str:
    """Name what a pointer points to, for a finding."""
    if pointer.kind == values.MAP_VALUE:
        name = pointer.target.name
        return f"`{name}`" if pointer.target.is_data else f"a value of `{name}`"
    if pointer.kind == values.MAP_KEY:
        return f"a key of `{pointer.target.name}`"
    if pointer.kind == values.OBJECT:
        return f"a `struct {pointer.target}`"
    return pointer.kind


def settled(observer: Observer, pointer: Pointer) -> Pointer:
    """Return the pointer with its fields' offsets added in as numbers."""
    offset = pointer.offset
    for field in pointer.shift:
        number = observer.exact(field)
        if not isinstance(number, int):
            flags = pointer.flags | values.JOINED_OFFSETS
            return pointer._replace(shift=(), variable=bounds.UNKNOWN, flags=flags)
        offset += number
    return pointer._replace(offset=offset, shift=())


class PointerArithmetic:
    def __init__(self, observer: Observer, provenance: Provenance) -> None:
        self._observer = observer
        self._provenance = provenance

    def apply(self, state: State, site: int, word: int, a: Value, b: Value) -> Value:
        """At least one operand is a pointer."""
        observer, op = self._observer, word & insn.OP_MASK
        pointer, by = (a, b) if type(a) is Pointer else (b, a)
        assert type(pointer) is Pointer
        kind = pointer.kind
        if kind is values.ARENA:
            return Pointer(values.ARENA)
        if not (isinstance(by, NUMBERS) and word & insn.CLASS_MASK == insn.ALU64):
            return self._without_number(site, word, pointer, by)
        if pointer.flags & NULLABLE:
            is_doubtful = bool(pointer.flags & values.PERHAPS_NULLABLE)
            observer.reject(demands.NOT_NULL, site, describe(pointer), is_doubtful=is_doubtful)
            pointer = pointer._replace(flags=pointer.flags & ~NULLABLE, id=0)
        if kind is values.UNCHECKED:
            return pointer._replace(address=self._address(pointer, op, by, site))
        if kind is values.MAP and type(by) is Offset:
            by = observer.exact(by)
        is_allowed = op == insn.ADD or (op == insn.SUB and pointer is a and kind != values.STACK)
        if not is_allowed or (kind in _FIXED and (by != 0 or kind != values.MAP)):
            return self._refused(demands.PLAIN_ARITHMETIC, site, pointer)
        if word & insn.FROM_REGISTER:
            observer.relies_on(state, insn.src(word) if pointer is a else insn.dst(word))
        if pointer is b and kind is values.STACK and pointer.target:
            pointer = (
                pointer if observer.has(rows.FRAME_KEPT_BY_ADDITION) else pointer._replace(target=0)
            )
        address = self._address(pointer, op, by, site)
        if type(by) is Offset:
            if op == insn.ADD and kind not in PACKETS:
                return pointer._replace(shift=(*pointer.shift, by), address=address)
            by = observer.exact(by)
        if not isinstance(by, int):
            assert type(by) is Scalar
            return self._by_variable(pointer.moved(pointer.offset, address), op, by, site)
        step = signed(by if op == insn.ADD else -by, 64)
        offset = pointer.offset + step
        if not (-MOST_OFFSET < offset < MOST_OFFSET and -MOST_OFFSET < step < MOST_OFFSET):
            return self._refused(demands.BOUNDED_OFFSET, site, pointer)
        if kind in PACKETS and pointer.target < 0 and observer.has(rows.OFFSETS_FOLDED):
            pointer = pointer._replace(target=0)
        return pointer.moved(offset, address)

    def _without_number(self, site: int, word: int, pointer: Pointer, by: Value) -> Value:
        """The other operand is no number, or the operation is on 32 bits."""
        if isinstance(by, Pointer) and by.kind == values.ARENA:
            return Pointer(values.ARENA)
        if isinstance(by, Untracked):
            return UNTRACKED
        is_wide = word & insn.CLASS_MASK == insn.ALU64
        if word & insn.OP_MASK == insn.SUB and (isinstance(by, Pointer) or not is_wide):
            self._observer.demand_privilege(site, "subtracting pointers")
            return UNKNOWN
        if isinstance(by, Mixed):
            values.take_apart(by)
            self._observer.reject(demands.PLAIN_ARITHMETIC, site)
            return Mixed(values.may_be_stack(by) or pointer.kind == values.STACK)
        return self._refused(demands.PLAIN_ARITHMETIC, site, pointer)

    def _address(
        self, pointer: Pointer, op: int, by: values.Number, site: int
    ) -> values.Address | None:
        if type(by) is Offset:
            return self._provenance.at_field(pointer, by, site) if op == insn.ADD else None
        if pointer.address is None:
            return None
        step = signed(by if op == insn.ADD else -by, 64) if isinstance(by, int) else None
        return self._provenance.stepped(pointer.address, by, step, site)

    def _refused(self, demand: str, site: int, pointer: Pointer, **details: object) -> Value:
        self._observer.reject(demand, site, describe(pointer), **details)
        return (
            Untracked(pointer.address)
            if self._observer.trail
            else Mixed(pointer.kind == values.STACK)
        )

    def _by_variable(self, pointer: Pointer, op: int, by: Scalar, site: int) -> Value:
        observer, (*_, least, most, _) = self._observer, by.bounds.wide
        if by.bounds.wide.is_empty or (by.bounds.is_contradictory and not by.bounds.bits.unknown):
            return UNKNOWN
        if pointer.kind == values.FLOW_KEYS and observer.has(FLOW_KEYS_FIXED):
            observer.reject(demands.CONSTANT_OFFSET, site, pointer.kind)
        variable = observer.calculate(
            operations.operate,
            op,
            (pointer.variable or _ZERO)._replace(narrow=ANY[32]),
            by.bounds,
            64,
        )
        if max(abs(least), abs(variable.wide.signed_low)) >= MOST_OFFSET:
            observer.reject(
                demands.BOUNDED_OFFSET,
                site,
                describe(pointer),
                possible=(least, most),
                why=by.why,
                is_doubtful=by.is_vague,
            )
        if by.is_vague:
            pointer = pointer._replace(flags=pointer.flags | values.VAGUE_OFFSET)
        if pointer.kind not in PACKETS:
            return pointer._replace(variable=variable)
        lowest = variable.wide.signed_low
        if op == insn.ADD and 0 < lowest < MOST_OFFSET and observer.has(rows.OFFSETS_FOLDED):
            # A length is counted from the variable part, and a later constant may be negative.
            lowered = bounds.exactly(lowest)
            variable = observer.calculate(operations.operate, insn.SUB, variable, lowered, 64)
            pointer = pointer._replace(offset=pointer.offset + lowest)
        keeps_reach = op == insn.SUB and least >= 0 and pointer.target > 0
        reach = pointer.target if keeps_reach else 0
        return pointer._replace(target=reach, variable=variable, id=next(observer.ids))
