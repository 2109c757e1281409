"""ALU instructions on numbers. Those on pointers are in `pointers`."""

from corereloc.capabilities.rows import numbers as rows
from corereloc.obj import insn
from corereloc.obj.insn import U32, U64, signed
from corereloc.verifier import demands, facts, values
from corereloc.verifier.numbers import bounds, operations
from corereloc.verifier.numbers.bounds import Bounds
from corereloc.verifier.observer import Observer
from corereloc.verifier.pointers import PointerArithmetic
from corereloc.verifier.provenance import Provenance
from corereloc.verifier.state import FRAME_POINTER, State
from corereloc.verifier.values import (
    CPU_COUNT,
    OF_BYTES,
    PLAIN_NUMBERS,
    UNKNOWN,
    Delta,
    Mixed,
    Offset,
    Pointer,
    Scalar,
    Untracked,
    Value,
    address_of,
    bounds_of,
    known,
    why,
)

_EXTENSIONS = (8, 16, 32)
_TO_ARENA = 1
_ADD_REGISTER = insn.ALU64 | insn.ADD | insn.FROM_REGISTER
_MOST_DELTA = U32 >> 1
# A number that may be this large is no index or size, and nothing is lost by forgetting it.
_ADDRESSES_FROM = 1 << 48


def derived(limits: Bounds, a: int | Scalar, b: Value = None) -> int | Scalar:
    """Return a result that remembers where its operands came from."""
    is_vague, variants = (a.is_vague, a.variants) if type(a) is Scalar else (False, 1)
    if type(b) is Scalar:
        is_vague, variants = is_vague or b.is_vague, variants * b.variants
    source = why(a, b)
    # What is constant for the most CPUs is so on every machine.
    is_in_doubt = is_vague and source != CPU_COUNT
    if limits.bits.unknown or is_in_doubt or limits.is_contradictory:
        if variants > 1:
            variants = min(variants, limits.wide.high - limits.wide.low + 1)
        return Scalar(limits, 0, None, source, None, is_vague, variants)
    return known(limits.bits.ones, source)


class Arithmetic:
    def __init__(self, observer: Observer, provenance: Provenance) -> None:
        self._observer = observer
        self._provenance = provenance
        self._pointers = PointerArithmetic(observer, provenance)
        self.links_copies = observer.has(rows.LINKED_COPIES)

    def execute(self, state: State, site: int, word: int) -> None:
        op, target = word & insn.OP_MASK, word >> 8 & 15
        if target == FRAME_POINTER:
            self._observer.reject(demands.VALID_INSTRUCTION, site, "a write to the frame pointer")
        elif op == insn.NEG or op >= insn.END:
            state.registers[target] = self._unary(state.registers[target], site, word)
        elif not word & insn.FROM_REGISTER:
            self.apply(state, site, word, insn.imm(word) & U64)
        elif op == insn.MOV:
            state.registers[target] = self._moved(state, site, word)
        elif (source := word >> 12 & 15) == target and self._may_mislink(state, word):
            state.registers[target] = UNKNOWN._replace(is_vague=True)
        else:
            self.apply(state, site, word, state.registers[source])

    def _may_mislink(self, state: State, word: int) -> bool:
        """We do not follow the links of constants, by which some verifiers go wrong here."""
        has, is_constant = self._observer.has, isinstance(state.registers[insn.dst(word)], int)
        if word & insn.OPCODE_BITS != _ADD_REGISTER:
            return False
        return is_constant and has(rows.LINKS_WITH_OFFSETS) and not has(rows.DOUBLING_ENDS_LINK)

    def as_number(self, value: Value, site: int) -> int | Scalar:
        """The verifier takes the bits of a pointer as a number of which it knows nothing."""
        if isinstance(value, PLAIN_NUMBERS):
            return value
        if isinstance(value, Offset):
            return self._observer.exact(value)
        if value is None:
            self._observer.reject(demands.SET_REGISTER, site)
        elif not isinstance(value, Untracked):
            self._observer.demand_privilege(site, "using a pointer as a number")
        return UNKNOWN

    def _unary(self, value: Value, site: int, word: int) -> Value:
        observer, a = self._observer, self.as_number(value, site)
        width = 64 if word & insn.CLASS_MASK == insn.ALU64 else 32
        if word & insn.OP_MASK == insn.NEG:
            return derived(observer.calculate(operations.negated, bounds_of(a), width), a)
        size = insn.imm(word) // 8
        if size not in OF_BYTES:
            return UNKNOWN
        order = "big" if word & insn.FROM_REGISTER else "little"
        is_swap = width == 64 or order != observer.obj.byte_order
        return derived(observer.calculate(operations.byte_ordered, bounds_of(a), size, is_swap), a)

    def _moved(self, state: State, site: int, word: int) -> Value:
        observer, source = self._observer, word >> 12 & 15
        value, is_wide = state.registers[source], word & insn.CLASS_MASK == insn.ALU64
        if word & insn.OFFSET_BITS:
            return self._extended(state, site, word)
        if value is None:
            observer.reject(demands.SET_REGISTER, site)
        if is_wide:
            return observer.linked(state, source) if self.links_copies else value
        if isinstance(value, Offset):
            return value
        if isinstance(value, int):
            return known(value & U32, why(value))
        if not isinstance(value, Scalar):
            self.as_number(value, site)
            return OF_BYTES[4]
        result = derived(observer.calculate(operations.low_half, value.bounds), value)
        fits = value.bounds.wide.high <= U32
        return (
            self._tied(state, source, result)
            if fits and observer.has(rows.NARROW_COPIES_LINKED)
            else result
        )

    def _tied(self, state: State, register: int, copy: int | Scalar) -> int | Scalar:
        original = self._observer.linked(state, register)
        if isinstance(copy, Scalar) and isinstance(original, Scalar):
            return copy.with_link(original.link)
        return copy

    def _extended(self, state: State, site: int, word: int) -> Value:
        """A move with an offset extends a sign, or casts an arena's pointer."""
        self._observer.warn(site, facts.NEW_ARITHMETIC)
        if insn.offset(word) not in _EXTENSIONS:
            return Pointer(values.ARENA) if insn.imm(word) == _TO_ARENA else UNKNOWN
        source, size = insn.src(word), insn.offset(word) // 8
        width = 64 if word & insn.CLASS_MASK == insn.ALU64 else 32
        a = self.as_number(state.registers[source], site)
        result = self.sign_extended(a, size, width)
        keeps_value = not bounds_of(a).wide.high >> 8 * size - 1
        return self._tied(state, source, result) if keeps_value else result

    def sign_extended(self, a: int | Scalar, size: int, width: int = 64) -> int | Scalar:
        return derived(
            self._observer.calculate(operations.sign_extended, bounds_of(a), size, width), a
        )

    @staticmethod
    def split_sign(state: State, word: int) -> tuple[int, int] | None:
        """Return the two values of a number that is 0 or -1, as it is about to be masked."""
        value = state.registers[insn.dst(word)]
        if not isinstance(value, Scalar) or word & insn.CLASS_MASK not in (insn.ALU, insn.ALU64):
            return None
        if word & insn.FROM_REGISTER and not isinstance(state.registers[insn.src(word)], int):
            return None
        if value.bounds.wide[2:4] == (-1, 0):
            return 0, U64
        is_narrow = value.bounds.narrow[2:4] == (-1, 0) and value.bounds.wide.high <= U32
        return (0, U32) if is_narrow else None

    def apply(self, state: State, site: int, word: int, b: Value) -> None:
        """Do an operation whose second operand is `b`."""
        op, target = word & insn.OP_MASK, word >> 8 & 15
        width = 64 if word & insn.CLASS_MASK == insn.ALU64 else 32
        a = state.registers[target]
        if op == insn.NEG or op >= insn.END:
            # A damaged object has put a relocation on it.
            result: Value = UNKNOWN
        elif op == insn.MOV:
            result = known(b & U32, why(b)) if width == 32 and isinstance(b, int) else b
        elif type(a) is Pointer or type(b) is Pointer:
            result = self._pointers.apply(state, site, word, a, b)
        elif isinstance(a, PLAIN_NUMBERS) and isinstance(b, PLAIN_NUMBERS):
            result = self._on_numbers(op, a, b, width, site, word)
        else:
            result = self._on_others(op, a, b, width, site, word)
        state.registers[target] = result

    def _on_others(self, op: int, a: Value, b: Value, width: int, site: int, word: int) -> Value:
        is_step = op in (insn.ADD, insn.SUB) and width == 64
        if type(a) is Mixed or type(b) is Mixed:
            values.take_apart(a, b)
            # On some path it may be a pointer, and one of a kind that allows no arithmetic.
            self._observer.reject(demands.PLAIN_ARITHMETIC, site)
            return Mixed(values.may_be_stack(a) or values.may_be_stack(b)) if is_step else UNKNOWN
        if op == insn.ADD and width == 64 and (type(a) is Offset) != (type(b) is Offset):
            base, offset = (b, a) if type(a) is Offset else (a, b)
            assert type(offset) is Offset
            if base is b and base == 0:
                return offset
            if type(base) is Untracked:
                return base._replace(address=self._provenance.at_field(base, offset, site))
            if self._is_address(base, is_first=base is a):
                address = self._provenance.at_field(base, offset, site)
                return Scalar(bounds.UNKNOWN, 0, None, None, address)
        elif is_step and (isinstance(a, Untracked) or isinstance(b, Untracked)):
            untracked, by = (a, b) if isinstance(a, Untracked) else (b, a)
            assert isinstance(untracked, Untracked)
            return untracked._replace(address=self._stepped(op, untracked, by, site))
        elif (
            op in operations.SHIFTS
            and isinstance(a, Offset)
            and b == 32
            and not self._observer.trail
        ):
            # Half of the extension of a 32-bit offset to 64 bits.
            return a
        return self._on_numbers(
            op, self.as_number(a, site), self.as_number(b, site), width, site, word
        )

    def _is_address(self, base: Value, *, is_first: bool) -> bool:
        """Where paths are joined, a null pointer must not tie the walk to a field's offset."""
        if isinstance(base, Scalar):
            return base.bounds.wide.high >= _ADDRESSES_FROM
        return isinstance(base, int) and is_first and not self._observer.trail

    def _stepped(self, op: int, base: Value, by: Value, site: int) -> values.Address | None:
        address = address_of(base)
        if address is None or (op == insn.SUB and not isinstance(by, int)):
            return None
        step = signed(by if op == insn.ADD else -by, 64) if isinstance(by, int) else None
        return self._provenance.stepped(address, by, step, site)

    def _on_numbers(
        self, op: int, a: int | Scalar, b: int | Scalar, width: int, site: int, word: int
    ) -> int | Scalar:
        observer = self._observer
        if op in (insn.DIV, insn.MOD) and word & insn.OFFSET_BITS:
            observer.warn(site, facts.NEW_ARITHMETIC)
            op = operations.SIGNED_DIV if op == insn.DIV else operations.SIGNED_MOD
        if isinstance(a, int) and isinstance(b, int) and _is_always_exact(op, b, width):
            number = operations.compute(op, a, b, width)
            return number if type(a) is int and type(b) is int else known(number, why(a, b))
        if not word & insn.FROM_REGISTER and op in operations.DIVISIONS and b == 0:
            observer.reject(demands.VALID_INSTRUCTION, site, "a division by zero")
        limits = observer.calculate(operations.operate, op, bounds_of(a), bounds_of(b), width)
        result = derived(limits, a, b)
        if not isinstance(result, Scalar):
            return result
        if op > insn.SUB:
            if isinstance(a, Scalar) and a.delta and not observer.has(rows.OFFSET_ENDS_WITH_LINK):
                return result.with_link(0, Delta(a.delta.by, 0))
            return result
        if width == 64 and (address_of(a) or (op == insn.ADD and address_of(b))):
            base, by = (a, b) if address_of(a) else (b, a)
            result = result.with_address(self._stepped(op, base, by, site))
        if (
            isinstance(a, Scalar)
            and a.link
            and isinstance(b, int)
            and not (a.delta and a.delta.width)
        ):
            by = signed(b if op == insn.ADD else -b, width)
            if self._keeps_link(a, by, width, is_difference=op == insn.SUB):
                return result.with_link(a.link, Delta(by, width))
        return result

    def _keeps_link(self, a: Scalar, by: int, width: int, *, is_difference: bool) -> bool:
        if abs(by) > _MOST_DELTA or (width == 32 and a.bounds.wide.high > U32):
            return False
        is_plain = width == 64 and by >= 0 and not is_difference
        return self._observer.has(
            rows.LINKS_WITH_OFFSETS if is_plain else rows.LINKS_WITH_ANY_OFFSET
        )


def _is_always_exact(op: int, b: int, width: int) -> bool:
    if op in operations.SHIFTS:
        return b < width
    return op not in operations.DIVISIONS and op != insn.XOR
