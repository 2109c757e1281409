"""Runs straight-line code on a state, with each relocation as the kernel would have it."""

from collections.abc import Callable, Iterable

from corereloc.capabilities.rows import instructions
from corereloc.loader.externs import Extern
from corereloc.loader.linkage import DataUse, JumpTableUse, MapUse
from corereloc.obj import insn
from corereloc.obj.insn import U64, signed
from corereloc.obj.object import Function
from corereloc.relo.relocation import CoreRelocation, relocations_by_site
from corereloc.verifier import facts, questions, values
from corereloc.verifier.arithmetic import Arithmetic
from corereloc.verifier.branches import Branches
from corereloc.verifier.calls import Calls
from corereloc.verifier.flow import jump_tables_of
from corereloc.verifier.joins import Join
from corereloc.verifier.memory import Memory
from corereloc.verifier.observer import Observer
from corereloc.verifier.provenance import Provenance
from corereloc.verifier.state import ARGUMENTS, FRAME_POINTER, State
from corereloc.verifier.values import (
    UNKNOWN,
    UNTRACKED,
    Known,
    Mixed,
    Offset,
    OptionsError,
    Pointer,
    Scalar,
    Value,
    known,
)

_MOVE_REGISTER = insn.ALU64 | insn.MOV | insn.FROM_REGISTER
_MOVE_CONSTANT = insn.ALU64 | insn.MOV
_MOST_POSITIVE = insn.U32 >> 1
_ALL_BUT_OPERANDS = 0xFFFF00FF
_Handler = Callable[[State, int, int], object]


def options_in(state: State, word: int) -> list[State]:
    """Return a state for each option of an instruction's first `Mixed` operand."""
    is_call = word & insn.OPCODE_BITS == insn.CALL
    for register in ARGUMENTS if is_call else (insn.src(word), insn.dst(word)):
        value = state.registers[register]
        if isinstance(value, Mixed) and value.options:
            break
    assert isinstance(value, Mixed)
    states = [state.copy() for _ in value.options]
    for twin, option in zip(states, value.options, strict=True):
        twin.registers[register] = option
    return states


class Machine:
    def __init__(self, observer: Observer) -> None:
        self._observer = observer
        self.code = observer.obj.code
        self._relocations = relocations_by_site(observer.obj)
        provenance = Provenance(observer)
        self.arithmetic = arithmetic = Arithmetic(observer, provenance)
        self._memory = memory = Memory(observer, arithmetic, provenance)
        self.calls = Calls(observer, memory, arithmetic, provenance)
        self.branches = Branches(observer, arithmetic)
        by_class: dict[int, _Handler] = {
            insn.LD: self._load_wide,
            insn.LDX: memory.load,
            **dict.fromkeys((insn.ST, insn.STX), memory.store),
            **dict.fromkeys((insn.ALU, insn.ALU64), arithmetic.execute),
            **dict.fromkeys((insn.JMP, insn.JMP32), self.calls.call),
        }
        self._handlers = [by_class[group] for group in range(len(by_class))]

    def instructions(self, start: int, end: int) -> Iterable[tuple[int, int]]:
        return enumerate(self.code[start:end], start)

    def run(self, state: State, instructions: Iterable[tuple[int, int]]) -> None:
        """Each instruction comes with its site."""
        relocations, handlers, registers = self._relocations, self._handlers, state.registers
        for site, word in instructions:
            try:
                if site in relocations:
                    self._relocated(state, site, word, relocations[site])
                    continue
                # Plain moves are two in five of all instructions.
                form = word & _ALL_BUT_OPERANDS
                if form == _MOVE_REGISTER:
                    value, target = registers[word >> 12 & 15], word >> 8 & 15
                    if value is not None and target != FRAME_POINTER:
                        is_unlinked = type(value) is Scalar and (value.delta or not value.link)
                        if not is_unlinked:
                            registers[target] = value
                            continue
                elif form == _MOVE_CONSTANT:
                    target, value = word >> 8 & 15, word >> 32
                    if value <= _MOST_POSITIVE and target != FRAME_POINTER:
                        registers[target] = value
                        continue
                handlers[word & 7](state, site, word)
            except OptionsError:
                self._run_options(state, site, word)

    def _run_options(self, state: State, site: int, word: int) -> None:
        first, *others = options_in(state, word)
        self.run(first, [(site, word)])
        for other in others:
            self.run(other, [(site, word)])
            Join(self._observer.ids).states(first, other)
        state.become(first)

    def _relocated(self, state: State, site: int, word: int, relocation: CoreRelocation) -> None:
        answer = self._observer.ask(relocation, site)
        group, target = word & insn.CLASS_MASK, word >> 8 & 15
        if answer is None:
            # The load fails on poison or an error. Going on finds what else is wrong.
            if group not in (insn.ST, insn.STX):
                state.registers[target] = UNTRACKED
            return
        value: Value
        if answer is questions.SOME_OFFSET:
            value = Offset((relocation,), site)
        else:
            value = known(answer, relocation)
            self._observer.note(facts.Used(relocation), site)
        if group in insn.ARITHMETIC:
            if isinstance(value, Known):
                value = known(signed(value, 32) & U64, relocation)
            self.arithmetic.apply(state, site, word, value)
        elif group == insn.LD:
            state.registers[target] = value
        elif isinstance(value, Offset):
            access = self._memory.load if group == insn.LDX else self._memory.store
            access(state, site, word, value)
        elif group == insn.LDX:
            state.registers[target] = UNTRACKED

    def _load_wide(self, state: State, site: int, word: int) -> None:
        observer = self._observer
        if word & insn.OPCODE_BITS != insn.LD_IMM64:
            # Opcode 0 is the second half of a wide load. The rest are the old packet loads.
            if word & insn.OPCODE_BITS:
                state.after_call(UNKNOWN)
            return
        reference = observer.program.references.get(site)
        value: Value = UNKNOWN
        if isinstance(reference, (MapUse, DataUse)) and observer.program.is_skipped(reference):
            observer.warn(site, facts.SKIPPED_MAP, reference.number)
        if reference is None:
            value = word >> 32 | self.code[site + 1] & insn.IMM_BITS
        elif isinstance(reference, MapUse):
            value = Pointer(values.MAP, observer.ask(questions.ShapeOf(reference.number)))
        elif isinstance(reference, DataUse):
            if not observer.has(instructions.GLOBAL_DATA):
                observer.warn(site, facts.GLOBAL_DATA)
            shape = observer.ask(questions.ShapeOf(reference.number))
            if shape.type != "arena":
                value = Pointer(values.MAP_VALUE, shape, reference.offset)
        elif isinstance(reference, Function):
            value = Pointer(values.FUNCTION, reference)
        elif isinstance(reference, Extern):
            value = observer.ask(reference)
        elif isinstance(reference, JumpTableUse):
            value = Pointer(values.JUMP_TABLE, jump_tables_of(observer.obj).get(site, ()))
        state.registers[insn.dst(word)] = value
