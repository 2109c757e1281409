"""Conditional jumps: which ways the verifier would go, and what it learns on each."""

from typing import NamedTuple

from corereloc.capabilities.rows import numbers as number_rows
from corereloc.capabilities.rows import verifier as rows
from corereloc.obj import insn
from corereloc.verifier import demands, packets, values
from corereloc.verifier.arithmetic import Arithmetic
from corereloc.verifier.flow import INDIRECT_JUMP, flows_of, jump_target
from corereloc.verifier.numbers import comparisons, operations
from corereloc.verifier.numbers.bounds import Bounds
from corereloc.verifier.observer import Observer
from corereloc.verifier.pointers import PACKETS
from corereloc.verifier.state import State
from corereloc.verifier.values import (
    JOINED_WITH_NULL,
    NULLABLE,
    NUMBERS,
    PERHAPS_NULLABLE,
    Pointer,
    Scalar,
    Untracked,
    Value,
    bounds_of,
    why,
)

_NULLNESS = NULLABLE | PERHAPS_NULLABLE | JOINED_WITH_NULL
_NEVER_NULL = (values.MAP_VALUE, values.MAP_KEY, values.SOCKET)
_NEVER_NULL_SINCE = {values.MEMORY: rows.MEMORY_NOT_NULL, values.MAP: rows.MAPS_NOT_NULL}


class Way(NamedTuple):
    block: int
    state: State
    # The relocation, variable or extern that the test was on.
    why: object = None
    # The verifier may know this way to be closed, by something that we do not know.
    is_doubtful: bool = False


class Branches:
    def __init__(self, observer: Observer, arithmetic: Arithmetic) -> None:
        self._observer = observer
        self._arithmetic = arithmetic

    def ways(self, state: State, site: int, word: int) -> list[Way]:
        """Return the way that falls through first. The state is used up: it goes to one of them."""
        op, target = word & insn.OP_MASK, jump_target(site, word)
        if op == insn.JA:
            is_indirect = word & insn.OPCODE_BITS == INDIRECT_JUMP
            return self._by_table(state, site, word) if is_indirect else [Way(target, state)]
        if op not in comparisons.OPPOSITES:
            if target == site + 1 and not self._observer.has(rows.IDLE_MAY_GOTO):
                self._observer.reject(demands.VALID_INSTRUCTION, site, "a may_goto with no effect")
            return [Way(site + 1, state.copy()), Way(target, state)]
        left = state.registers[word >> 8 & 15]
        is_register = word & insn.FROM_REGISTER
        right = state.registers[word >> 12 & 15] if is_register else insn.imm(word) & insn.U64
        if isinstance(left, NUMBERS) and isinstance(right, NUMBERS):
            return self._on_numbers(state, site, word, left, right, target)
        values.take_apart(left, right)
        if left is None or right is None:
            self._observer.reject(demands.SET_REGISTER, site)
        elif isinstance(left, Pointer) and isinstance(right, Pointer):
            return self._on_pointers(state, site, word, left, right)
        elif op in (insn.JEQ, insn.JNE) and 0 in (left, right):
            return self._null_test(state, site, word, left if right == 0 else right)
        elif not (isinstance(left, Untracked) or isinstance(right, Untracked)):
            self._observer.demand_privilege(site, "comparing a pointer")
        is_vague = any(isinstance(side, Untracked) and side.is_vague for side in (left, right))
        return [Way(site + 1, state.copy(), None, is_vague), Way(target, state, None, is_vague)]

    def _rely_on_operands(self, state: State, word: int) -> None:
        self._observer.relies_on(state, word >> 8 & 15)
        if word & insn.FROM_REGISTER:
            self._observer.relies_on(state, word >> 12 & 15)

    def _on_numbers(
        self, state: State, site: int, word: int, left: Value, right: Value, target: int
    ) -> list[Way]:
        observer, op = self._observer, word & insn.OP_MASK
        width = 64 if word & insn.CLASS_MASK == insn.JMP else 32
        a, b = self._arithmetic.as_number(left, site), self._arithmetic.as_number(right, site)
        blocks, source = (site + 1, target), why(a, b)
        is_itself = word & insn.FROM_REGISTER and insn.dst(word) == insn.src(word)
        if isinstance(a, int) and isinstance(b, int):
            verdict: bool | None = comparisons.holds(op, a, b, width)
        elif is_itself and op != insn.JSET and observer.has(number_rows.SAME_REGISTER_COMPARED):
            verdict = comparisons.holds(op, 0, 0, width)
        else:
            limits = bounds_of(a), bounds_of(b)
            is_vague = getattr(a, "is_vague", False) or getattr(b, "is_vague", False)
            # Where we have a vague number the verifier has a constant, and so knows no less.
            decide = comparisons.outcomes_at_best if is_vague else comparisons.outcomes
            sides = observer.calculate(decide, op, *limits, width)
            if sides[0] and sides[1]:
                ways = [
                    Way(blocks[0], state.copy(), source, is_vague),
                    Way(blocks[1], state, source, is_vague),
                ]
                # What is open where paths are merged may be decided on each of them.
                if is_vague or not observer.trail:
                    self._rely_on_operands(state, word)
                changed: list[int] = []
                for way, side in zip(ways, sides, strict=True):
                    assert side
                    if word & insn.FROM_REGISTER and side[1] != limits[1]:
                        changed += self._learn(way.state, insn.src(word), b, side[1])
                    if side[0] != limits[0]:
                        changed += self._learn(way.state, insn.dst(word), a, side[0])
                if observer.trail:
                    if changed:
                        observer.trail.record(site)
                    changed.append(state.first_place + insn.dst(word))
                    if word & insn.FROM_REGISTER:
                        changed.append(state.first_place + insn.src(word))
                    observer.trail.entangle(changed)
                return ways
            verdict = sides[0] is None
        self._rely_on_operands(state, word)
        return [Way(blocks[bool(verdict)], state, source)]

    def _learn(self, state: State, register: int, old: int | Scalar, limits: Bounds) -> list[int]:
        """Return the places of the copies that learn it too."""
        if not isinstance(old, Scalar):
            return []
        learnt = state.registers[register] = _within(old, limits)
        if not old.link:
            return []
        link, delta = old.link, old.delta

        def of_copy(copy: Scalar) -> Value:
            if copy.link != link:
                return copy
            if copy is old or copy is learnt:
                return learnt
            widths = {moved.width for moved in (copy.delta, delta) if moved and moved.width}
            if copy.delta == delta or not widths:
                return _within(copy, limits)
            if len(widths) > 1:
                return copy
            by = (copy.delta.by if copy.delta else 0) - (delta.by if delta else 0)
            return _within(
                copy, self._observer.calculate(operations.moved, limits, by, widths.pop())
            )

        in_narrow_spills = self._observer.has(rows.ANY_NUMBER_SPILLED)
        return state.update(Scalar, of_copy, in_narrow_spills=in_narrow_spills)

    def is_never_null(self, pointer: Pointer) -> bool:
        """Tell whether the verifier knows that, once the pointer is no longer nullable."""
        if pointer.kind == values.OBJECT:
            is_trusted = (
                pointer.reference
                or pointer.flags & (values.TRUSTED | values.UNTRUSTED) == values.TRUSTED
            )
            return bool(is_trusted) and self._observer.has(rows.TRUSTED_NOT_NULL)
        if row := _NEVER_NULL_SINCE.get(pointer.kind):
            return self._observer.has(row)
        return pointer.kind in _NEVER_NULL and self._observer.has(rows.VALUES_NOT_NULL)

    def _null_test(self, state: State, site: int, word: int, tested: Value) -> list[Way]:
        observer, blocks = self._observer, (site + 1, jump_target(site, word))
        is_equality = word & insn.OP_MASK == insn.JEQ
        if_null, otherwise = blocks[is_equality], blocks[not is_equality]
        is_wide, is_on_left = (
            word & insn.CLASS_MASK == insn.JMP,
            tested is state.registers[insn.dst(word)],
        )
        is_doubtful = isinstance(tested, Untracked) and tested.is_vague
        if isinstance(tested, Pointer) and not tested.flags & NULLABLE:
            is_seen = is_on_left or observer.has(number_rows.RANGE_COMPARISONS)
            if is_wide and is_seen and self.is_never_null(tested):
                self._rely_on_operands(state, word)
                return [Way(otherwise, state)]
        null = state.copy()
        if isinstance(tested, Pointer) and tested.flags & NULLABLE:
            is_plain = is_wide and is_on_left
            if is_plain and word & insn.FROM_REGISTER:
                is_plain = observer.has(rows.NULL_IN_A_REGISTER)
                observer.relies_on(state, insn.src(word))
            if is_plain:
                is_doubtful = bool(tested.flags & PERHAPS_NULLABLE)
                self._settle_nullness(tested, null, state)
        source = why(tested)
        ways = [
            Way(if_null, null, source, is_doubtful),
            Way(otherwise, state, source, bool(source)),
        ]
        return ways[::-1] if is_equality else ways

    def _settle_nullness(self, tested: Pointer, null: State, not_null: State) -> None:
        # A path on which it was a pointer all along may take the null way too, and learn nothing.
        is_telling = not tested.flags & JOINED_WITH_NULL or self.is_never_null(tested)

        def is_copy(held: Pointer) -> bool:
            return held.id == tested.id and bool(held.flags & NULLABLE)

        if is_telling:
            null.update(Pointer, lambda held: 0 if is_copy(held) else held)
            if tested.reference and not tested.flags & (values.BORROWED | JOINED_WITH_NULL):
                null.held = null.held._replace(references=null.held.references - {tested.reference})
        not_null.update(Pointer, lambda held: _not_null(held) if is_copy(held) else held)

    def _on_pointers(
        self, state: State, site: int, word: int, left: Pointer, right: Pointer
    ) -> list[Way]:
        op, blocks = word & insn.OP_MASK, (site + 1, jump_target(site, word))
        is_wide = word & insn.CLASS_MASK == insn.JMP
        if not {left.kind, right.kind} <= {*PACKETS, values.PACKET_END}:
            self._observer.demand_privilege(site, "comparing pointers")
        if is_wide and (verdict := packets.decided(op, left, right)) is not None:
            return [Way(blocks[verdict], state)]
        ways = [Way(blocks[0], state.copy()), Way(blocks[1], state)]
        if is_wide and op in (insn.JEQ, insn.JNE):
            self._inherit_nullness(ways[op == insn.JEQ].state, word, left, right)
        elif is_wide:
            packets.learn(self._observer, word, ways[0].state, ways[1].state)
        return ways

    def _inherit_nullness(self, equal: State, word: int, left: Pointer, right: Pointer) -> None:
        if values.OBJECT in (left.kind, right.kind) or not (left.flags ^ right.flags) & NULLABLE:
            return
        register, nullable, other = (
            (insn.dst(word), left, right)
            if left.flags & NULLABLE
            else (insn.src(word), right, left)
        )
        is_sure = self.is_never_null(other) and not nullable.flags & JOINED_WITH_NULL
        if is_sure and self._observer.has(rows.EQUAL_POINTERS_NOT_NULL):
            equal.registers[register] = _not_null(nullable)

    def _by_table(self, state: State, site: int, word: int) -> list[Way]:
        observer, pointer = self._observer, state.registers[insn.dst(word)]
        flow = flows_of(observer.obj)[state.frames[-1].function]
        targets = flow.successors[flow.block_of(site)]
        if isinstance(pointer, Pointer) and pointer.kind == values.INSTRUCTION:
            low, high = pointer.variable.wide[:2] if pointer.variable else (0, 0)
            first, last = (pointer.offset + low) // 8, (pointer.offset + high) // 8
            if first >= 0 and last < len(pointer.target):
                targets = tuple(sorted(set(pointer.target[first : last + 1]) & set(targets)))
            else:
                allowed = 0, 8 * len(pointer.target) - 1
                observer.reject(
                    demands.IN_BOUNDS,
                    site,
                    values.JUMP_TABLE,
                    possible=(8 * first, 8 * last + 7),
                    allowed=allowed,
                )
        else:
            observer.reject(demands.POINTER, site, values.INSTRUCTION)
        return [Way(target, state.copy()) for target in targets]


def _within(old: Scalar, limits: Bounds) -> int | Scalar:
    if limits.bits.unknown or old.is_vague or limits.is_contradictory:
        _, link, delta, source, address, is_vague, variants = old
        return Scalar(limits, link, delta, source, address, is_vague, variants)
    return values.known(limits.bits.ones, old.why)


def _not_null(pointer: Pointer) -> Pointer:
    return pointer._replace(flags=pointer.flags & ~_NULLNESS, id=0)
