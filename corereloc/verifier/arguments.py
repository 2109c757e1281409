"""Demands on what a helper, a kfunc or a global function is given."""

from collections.abc import Container

from corereloc.capabilities.rows import pointers as rows
from corereloc.verifier import demands, regions, values
from corereloc.verifier.arithmetic import Arithmetic
from corereloc.verifier.memory import Memory
from corereloc.verifier.observer import Observer
from corereloc.verifier.pointers import MOST_OFFSET, PACKETS, describe
from corereloc.verifier.stack import forget_everything
from corereloc.verifier.state import State
from corereloc.verifier.values import (
    NULLABLE,
    Offset,
    Pointer,
    Scalar,
    Untracked,
    Value,
    bounds_of,
    why,
)

# How a call uses memory. To fill is to write all of it without reading any.
READS, WRITES, FILLS = "reads", "writes", "fills"
# Older verifiers take a call to fill memory if the size is constant, and else only to read it.
FILLS_OR_READS = "fills or reads"
_MEMORY = {values.STACK, *regions.SIZED}


class Arguments:
    """The arguments of one call."""

    def __init__(
        self,
        observer: Observer,
        memory: Memory,
        arithmetic: Arithmetic,
        state: State,
        site: int,
        callee: str,
    ) -> None:
        self._observer = observer
        self._memory = memory
        self._arithmetic = arithmetic
        self.state = state
        self.site = site
        self.callee = callee
        self.may_be_packet = True

    def __getitem__(self, register: int) -> Value:
        if self._observer.trail:
            self._observer.trail.read(self.state.first_place + register)
        return self.state.registers[register]

    def refuse(self, demand: str, register: int, **details: object) -> None:
        self._observer.reject(
            demand, self.site, f"argument {register} of `{self.callee}`", **details
        )

    def is_null(self, register: int) -> bool:
        if self[register] != 0:
            return False
        self._observer.relies_on(self.state, register)
        return True

    def anything(self, register: int) -> None:
        if self[register] is None:
            self.refuse(demands.SET_REGISTER, register)

    def number(self, register: int) -> int | Scalar | None:
        value = self[register]
        if isinstance(value, values.PLAIN_NUMBERS):
            return value
        if isinstance(value, Offset):
            return self._arithmetic.as_number(value, self.site)
        values.take_apart(value)
        if not isinstance(value, Untracked):
            self.refuse(demands.ARGUMENT_TYPE, register)
        return None

    def any_number(self, register: int) -> None:
        if not isinstance(self[register], Offset):
            self.number(register)

    def constant(self, register: int) -> int | None:
        number = self.number(register)
        self._observer.relies_on(self.state, register)
        if isinstance(number, Scalar):
            self.refuse(demands.CONSTANT_SIZE, register, is_doubtful=number.is_vague)
            return None
        return number

    def pointer(
        self, register: int, kinds: Container[str], may_be_null: bool = False
    ) -> Pointer | None:
        """Return the argument, if it is a pointer of one of these kinds."""
        value = self[register]
        if type(value) is not Pointer or value.kind not in kinds:
            if type(value) is Untracked or (may_be_null and self.is_null(register)):
                return None
            values.take_apart(value)
            self.refuse(
                demands.NOT_NULL_ARGUMENT if value == 0 else demands.ARGUMENT_TYPE, register
            )
            if values.may_be_stack(value) and not self._observer.trail:
                forget_everything(self._observer, self.state)
            return None
        if value.flags & NULLABLE and not may_be_null:
            is_doubtful = bool(value.flags & values.PERHAPS_NULLABLE)
            self._observer.reject(
                demands.NOT_NULL, self.site, describe(value), is_doubtful=is_doubtful
            )
        return value

    def context(self, register: int, *, may_be_null: bool = False) -> None:
        if found := self.pointer(register, (values.CONTEXT,), may_be_null):
            self._memory.demand_unmoved(found, self.site)

    def memory(
        self,
        register: int,
        size: int,
        use: str,
        *,
        may_be_null: bool = False,
        is_size_vague: bool = False,
    ) -> None:
        observer, value = self._observer, self[register]
        if type(value) is Pointer and value.kind not in _MEMORY:
            if value.kind == values.OBJECT and self._is_readable(value, use):
                self._memory.in_object(self.state, self.site, value, 0, size, is_write=False)
                return
            hook = observer.program.hook
            if value.kind == values.CONTEXT and hook and hook.program_type == "syscall":
                return
        pointer = self.pointer(register, _MEMORY, may_be_null)
        if pointer is None:
            return
        if pointer.kind == values.STACK:
            self._memory.stack.hand_over(
                self.state,
                pointer,
                size,
                self.site,
                is_written=use != READS,
                is_filled=use in (FILLS, FILLS_OR_READS),
                is_size_vague=is_size_vague,
            )
        elif pointer.kind in PACKETS and not self.may_be_packet:
            self.refuse(demands.ARGUMENT_TYPE, register)
        else:
            regions.demand_within(
                observer,
                pointer,
                0,
                size,
                self.site,
                is_write=use != READS,
                is_size_vague=is_size_vague,
            )

    def _is_readable(self, pointer: Pointer, use: str) -> bool:
        is_trusted = pointer.flags & (values.TRUSTED | NULLABLE) == values.TRUSTED
        return is_trusted and use == READS and self._observer.has(rows.OBJECTS_AS_MEMORY)

    def sized_memory(
        self, register: int, use: str, may_be_empty: bool, may_be_null: bool = False
    ) -> int | None:
        """The size is the next argument. Return the most that it can be."""
        number = self.number(register + 1)
        if number is None:
            if values.may_be_stack(self[register]):
                forget_everything(self._observer, self.state)
            return None
        self._observer.relies_on(self.state, register + 1)
        low, high, least, most, _ = bounds_of(number).wide
        is_vague = type(number) is Scalar and number.is_vague
        if least < 0 or high >= MOST_OFFSET:
            self.refuse(
                demands.BOUNDED_SIZE,
                register + 1,
                possible=(least, most),
                why=why(number),
                is_doubtful=is_vague,
            )
            if values.may_be_stack(self[register]):
                forget_everything(self._observer, self.state)
            return None
        if low == 0 and not may_be_empty:
            self.refuse(
                demands.NONZERO_SIZE,
                register + 1,
                possible=(low, high),
                why=why(number),
                is_doubtful=is_vague,
            )
        if may_be_null and self.is_null(register):
            if high:
                self.refuse(demands.NOT_NULL_ARGUMENT, register)
            return high
        if type(number) is Scalar and not is_vague:
            use = {FILLS: WRITES, FILLS_OR_READS: READS}.get(use, use)
        self.memory(register, high, use, may_be_null=may_be_null, is_size_vague=is_vague)
        return high

    def opaque(self, register: int, size: int) -> None:
        """The callee keeps state of its own here, as in a dynptr or an iterator."""
        pointer = self[register]
        if isinstance(pointer, Pointer) and pointer.kind == values.STACK:
            if -pointer.offset >= size:
                self._memory.stack.hand_over(
                    self.state, pointer, size, self.site, is_written=True, is_filled=True
                )
        elif values.may_be_stack(pointer):
            values.take_apart(pointer)
            forget_everything(self._observer, self.state)
