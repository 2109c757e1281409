"""Loads and stores, by the type of the pointer that they go through."""

from corereloc.capabilities.rows import verifier as rows
from corereloc.capabilities.rows.pointers import SIGNED_ARENA_LOADS
from corereloc.capabilities.rows.results import LSM_RESULT_LOADED_AFRESH
from corereloc.loader.externs import Extern
from corereloc.obj import insn
from corereloc.verifier import demands, facts, questions, regions, values
from corereloc.verifier.arithmetic import Arithmetic
from corereloc.verifier.observer import Observer
from corereloc.verifier.pointers import PACKETS, describe, settled
from corereloc.verifier.provenance import Provenance
from corereloc.verifier.stack import Stack, forget_everything
from corereloc.verifier.state import State
from corereloc.verifier.values import (
    NULLABLE,
    OF_BYTES,
    STACK,
    UNKNOWN,
    UNTRACKED,
    VAGUE,
    Address,
    ContextWord,
    Mixed,
    Offset,
    Pointer,
    Scalar,
    Untracked,
    Value,
    address_of,
    why,
)

_FETCH, _COMPARE_AND_EXCHANGE, _LOAD_ACQUIRE, _STORE_RELEASE = 0x01, 0xF1, 0x100, 0x110
_COMMON_MAP_BYTES = 64


class Memory:
    def __init__(self, observer: Observer, arithmetic: Arithmetic, provenance: Provenance) -> None:
        self._observer = observer
        self._arithmetic = arithmetic
        self._provenance = provenance
        self.stack = Stack(observer)

    def load(self, state: State, site: int, word: int, field: Offset | None = None) -> None:
        """`field` is given if the instruction's own offset is relocated."""
        base = state.registers[word >> 12 & 15]
        if field is None and type(base) is Pointer and base.kind is STACK and not base.flags:
            value = self.stack.load(state, site, word, base, insn.offset(word))
        else:
            value = self._access(state, site, word, base, field, is_write=False)
            if type(value) is Scalar and value.why is values.LSM_RESULT:
                value = self._lsm_result(value, state.registers[word >> 8 & 15])
        if word & insn.MODE_MASK == insn.MODE_MEMSX:
            value = self._sign_extended(value, word, site)
        state.registers[word >> 8 & 15] = value

    def _lsm_result(self, result: Scalar, before: Value) -> Value:
        """Some verifiers only narrow what the register held, taking a pointer's offset as that."""
        if self._observer.has(LSM_RESULT_LOADED_AFRESH):
            return result
        if isinstance(before, Pointer) and not before.variable:
            before = 0
        if isinstance(before, int) and result.bounds.allows(before):
            return before
        return result._replace(is_vague=before is not None and before != UNKNOWN)

    def _sign_extended(self, value: Value, word: int, site: int) -> Value:
        number, size = self._arithmetic.as_number(value, site), insn.access_bytes(word)
        if isinstance(number, Scalar) and not number.bounds.wide.high >> 8 * size - 1:
            return number
        return self._arithmetic.sign_extended(number, size)

    def store(self, state: State, site: int, word: int, field: Offset | None = None) -> None:
        base = state.registers[word >> 8 & 15]
        if word & insn.MODE_MASK == insn.MODE_ATOMIC:
            self._atomic(state, site, word, field)
            return
        if word & insn.CLASS_MASK == insn.ST:
            value: Value = insn.imm(word) & insn.U64
        elif (value := state.registers[word >> 12 & 15]) is None:
            self._observer.reject(demands.SET_REGISTER, site)
            value = UNKNOWN
        if field is None and type(base) is Pointer and base.kind is STACK and not base.flags:
            self.stack.store(state, site, word, base, insn.offset(word), value)
        else:
            self._access(state, site, word, base, field, is_write=True, stored=value)

    def _atomic(self, state: State, site: int, word: int, field: Offset | None) -> None:
        operation, registers = insn.imm(word), state.registers
        base, other = registers[insn.dst(word)], insn.src(word)
        if operation >= _LOAD_ACQUIRE:
            self._observer.warn(site, facts.ORDERED_ACCESS)
        if operation == _LOAD_ACQUIRE:
            loaded = self._access(state, site, word, registers[other], field, is_write=False)
            registers[insn.dst(word)] = loaded
        elif operation == _STORE_RELEASE:
            self.store(state, site, word & ~insn.MODE_MASK, field)
        else:
            if isinstance(base, Pointer) and base.kind in (values.CONTEXT, values.SOCKET, *PACKETS):
                self._observer.reject(demands.WRITABLE, site, describe(base))
            old = self._access(state, site, word, base, field, is_write=False)
            self._access(state, site, word, base, field, is_write=True, stored=UNKNOWN)
            if operation & _FETCH:
                registers[0 if operation == _COMPARE_AND_EXCHANGE else other] = old

    def _access(
        self,
        state: State,
        site: int,
        word: int,
        base: Value,
        field: Offset | None,
        *,
        is_write: bool,
        stored: Value = None,
    ) -> Value:
        observer, size = self._observer, insn.access_bytes(word)
        offset = 0 if field else insn.offset(word)
        if type(base) is Mixed:
            values.take_apart(base)
        if field:
            address = self._provenance.direct_access(base, field, size, site, is_store=is_write)
        else:
            address = self._provenance.read(base, offset, size, site, is_write)
        if type(base) is not Pointer:
            return self._through_other(state, site, base, size, address, is_write=is_write)
        if field:
            word = word & ~insn.SIZE_MASK | observer.ask(questions.AccessSize(site))
            size = insn.access_bytes(word)
        if base.flags & NULLABLE:
            is_doubtful = bool(base.flags & values.PERHAPS_NULLABLE)
            observer.reject(demands.NOT_NULL, site, describe(base), is_doubtful=is_doubtful)
        kind, value = base.kind, None
        if is_write and kind != STACK and isinstance(stored, (Pointer, Mixed)):
            observer.demand_privilege(site, "storing a pointer")
        if kind == values.CONTEXT:
            value = self._in_context(site, word, base, field, is_write=is_write)
        else:
            if field:
                base = base._replace(shift=(*base.shift, field))
            if kind == STACK and is_write:
                self.stack.store(state, site, word, base, offset, stored)
            elif kind == STACK:
                return self.stack.load(state, site, word, base, offset)
            elif kind in regions.SIZED:
                value = self._in_region(site, base, offset, size, is_write=is_write)
            elif kind == values.OBJECT:
                value = self.in_object(state, site, base, offset, size, is_write=is_write)
            else:
                is_signed = word & insn.MODE_MASK == insn.MODE_MEMSX
                if is_signed and kind == values.ARENA and not observer.has(SIGNED_ARENA_LOADS):
                    observer.reject(demands.VALID_INSTRUCTION, site, "a signed load from an arena")
                value = self._in_other(site, base, offset, size, is_write=is_write)
        return self._as_loaded(value, size, address)

    def _as_loaded(self, value: Value, size: int, address: Address | None) -> Value:
        if value is None or (size < 8 and isinstance(value, Untracked)):
            value = OF_BYTES[size]
        if type(value) is Scalar:
            return value.with_address(address) if address else value
        if isinstance(value, Pointer) and value.flags & NULLABLE:
            return value._replace(id=next(self._observer.ids), address=address)
        if address and isinstance(value, (Pointer, Untracked)):
            return value._replace(address=address)
        return value

    def _through_other(
        self,
        state: State,
        site: int,
        base: Value,
        size: int,
        address: Address | None,
        *,
        is_write: bool,
    ) -> Value:
        observer = self._observer
        if isinstance(base, Untracked):
            return self._as_loaded(base._replace(address=None), size, address)
        source = address_of(base)
        if source and isinstance(source.origin, ContextWord):
            observer.warn(site, facts.ARGUMENT_DEREFERENCED, source.origin.offset)
        if base == 0 and isinstance(why(base), Extern):
            observer.warn(site, facts.NULL_SYMBOL, why(base))
        else:
            observer.reject(demands.NOT_NULL if base == 0 else demands.POINTER, site)
        if is_write and values.may_be_stack(base):
            forget_everything(observer, state)
        if isinstance(base, Mixed) and size == 8:
            return Mixed(base.may_be_stack)
        return self._as_loaded(UNTRACKED, size, address)

    def _in_region(
        self, site: int, base: Pointer, offset: int, size: int, *, is_write: bool
    ) -> Value:
        observer = self._observer
        regions.demand_within(observer, base, offset, size, site, is_write=is_write)
        if base.kind != values.MAP_VALUE or is_write:
            return None
        shape = base.target
        if not (shape.is_frozen or shape.pointer_offsets):
            return None
        base = settled(observer, base)
        if base.variable:
            return VAGUE if shape.pointer_offsets and base.flags & values.JOINED_OFFSETS else None
        if shape.is_frozen:
            frozen: Value = observer.ask(
                questions.FrozenBytes(shape.number, base.offset + offset, size)
            )
            return frozen
        return UNTRACKED if base.offset + offset in shape.pointer_offsets else None

    def _in_other(
        self, site: int, base: Pointer, offset: int, size: int, *, is_write: bool
    ) -> Value:
        if base.kind in (values.ARENA, values.FLOW_KEYS):
            return None
        if is_write:
            self._observer.reject(demands.WRITABLE, site, describe(base))
        elif base.kind == values.JUMP_TABLE:
            return base._replace(kind=values.INSTRUCTION, offset=base.offset + offset)
        elif base.kind == values.MAP:
            # Each type of map has a struct of its own, which starts with the common one.
            if not base.shift and offset < _COMMON_MAP_BYTES:
                query = questions.MemberRead("bpf_map", (), offset, size, 0, is_protected=False)
                self._answered(self._observer.ask(query), site, demands.MEMBER, describe(base))
            return UNTRACKED
        elif base.kind not in (values.SOCKET, values.UNCHECKED):
            self._observer.reject(demands.POINTER, site, describe(base))
        return None

    def in_object(
        self, state: State, site: int, base: Pointer, offset: int, size: int, *, is_write: bool
    ) -> Value:
        """Which members a program may write is up to its kind, and is not modelled."""
        observer = self._observer
        observer.demand_privilege(site, "reading a kernel object")
        if base.variable:
            observer.reject(demands.CONSTANT_OFFSET, site, describe(base))
            return UNTRACKED if observer.trail else values.MIXED
        if is_write:
            return None
        hook, held = observer.program.hook, state.held
        is_protected = bool(held.rcu_sections or held.lock or not (hook and hook.is_sleepable))
        trust = base.flags | (values.TRUSTED if base.reference else 0)
        trust &= values.TRUSTED | values.RCU | values.UNTRUSTED
        query = questions.MemberRead(
            base.target, base.shift, base.offset + offset, size, trust, is_protected
        )
        return self._answered(observer.ask(query), site, demands.MEMBER, describe(base))

    def _answered(
        self, answer: Value | questions.Refused, site: int, demand: str, what: str
    ) -> Value:
        if isinstance(answer, questions.Refused):
            self._observer.reject(demand, site, answer.what or what, is_doubtful=answer.is_doubtful)
            return UNTRACKED
        return answer

    def demand_unmoved(self, context: Pointer, site: int) -> None:
        """A context's field is named by the instruction's offset, and not by the pointer's."""
        observer = self._observer
        if context.variable:
            observer.warn(site, facts.SHIFTED_CONTEXT, not context.flags & values.JOINED_OFFSETS)
        elif len(context.shift) == 1:
            (shift,) = context.shift
            offsets = (observer.exact(Offset((field,), shift.site)) for field in shift.fields)
            if any(offset != -context.offset for offset in offsets):
                observer.warn(site, facts.SHIFTED_CONTEXT, False)
        elif context.shift or context.offset:
            observer.warn(site, facts.SHIFTED_CONTEXT, False)
            if context.offset < 0 and not context.shift:
                observer.reject(demands.NOT_BEFORE_START, site, values.CONTEXT)

    def _in_context(
        self, site: int, word: int, base: Pointer, field: Offset | None, *, is_write: bool
    ) -> Value:
        observer, size = self._observer, insn.access_bytes(word)
        offset = base.offset + (0 if field else insn.offset(word))
        if base.offset or base.variable or base.shift:
            self.demand_unmoved(base, site)
            if base.variable or any(len(shift.fields) > 1 for shift in base.shift):
                return None if size < 8 else UNTRACKED
        elif field is None:
            observer.warn(site, facts.CONTEXT_ACCESS, offset)
        if word & insn.CLASS_MASK == insn.ST and not observer.has(rows.CONSTANTS_INTO_CONTEXT):
            observer.reject(demands.CONSTANT_INTO_CONTEXT, site, values.CONTEXT)
        shift = (*base.shift, field) if field else base.shift
        query = questions.ContextAccess(observer.program.function, shift, offset, size, is_write)
        return self._answered(observer.ask(query), site, demands.CONTEXT_FIELD, values.CONTEXT)
