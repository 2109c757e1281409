"""What a function does with the bytes that one instruction reads.

A value that differs from what the program expects does harm only through its uses. Each byte is
followed through registers and the stack, until it is used up or leaves the function's sight.
"""

from typing import NamedTuple

from corereloc.loader.linkage import Linkage, per_linkage
from corereloc.loader.maps import Map
from corereloc.obj import insn
from corereloc.rules import frames
from corereloc.rules.frames import ARGUMENT_REGISTERS, Frames, Held, OnStack

# It is put in other memory, or in a buffer for a call.
STORED = "stored"
# It is compared as greater or less, divided or shifted right: all of which depend on its sign.
ORDERED = "ordered"
# It is tested for equality, masked or otherwise calculated with.
CALCULATED = "calculated"
# It is the address of a load or store; it is a call's argument; it is the function's result.
FOLLOWED, PASSED, RETURNED = "followed", "passed", "returned"
# It is loaded from the stack, with no relocation. That is no use by itself.
RELOADED = "reloaded"

# Stands for a byte that only widens the value, with zeros or with its sign.
WIDENING = -1
_MOST_STEPS = 100_000
_EQUALITIES = (insn.JEQ, insn.JNE, insn.JSET)
_SHIFTS = (insn.LSH, insn.RSH, insn.ARSH)

# For each byte of a register, the lowest first, which of the bytes that were read it holds.
_Bytes = tuple[int | None, ...]
_NONE: _Bytes = (None,) * 8
# Registers by their numbers, and single bytes of the stack by their negative offsets.
_Marks = dict[int, _Bytes]


class Use(NamedTuple):
    kind: str
    site: int
    bytes: frozenset[int]
    # For an argument, its register.
    register: int = 0


def uses_of(linkage: Linkage, maps: list[Map], site: int) -> list[Use] | None:
    """`site` is a load, or a call that copies memory. Return None if it cannot be followed."""
    # Settings can change these sizes, which tell how much of the stack a call reads.
    sizes = tuple([(each.key_size, each.value_size) for each in maps])
    known = _known(linkage).setdefault(sizes, {})
    if site not in known:
        function = frames.frames_of(linkage, linkage.obj.function_of(site))
        is_big_endian = linkage.obj.byte_order == "big"
        known[site] = _Trace(function, maps, is_big_endian).uses_from(site)
    return known[site]


def is_only_stored(uses: list[Use] | None) -> bool:
    return uses is not None and all(use.kind in (STORED, RELOADED) for use in uses)


@per_linkage
def _known(_linkage: Linkage) -> dict[object, dict[int, list[Use] | None]]:
    return {}


def _widened(loaded: _Bytes) -> _Bytes:
    filler = None if loaded[-1] is None else WIDENING
    return (*loaded, *(filler,) * (8 - len(loaded)))


def _either(one: _Bytes, other: _Bytes) -> _Bytes:
    """A byte that was read says more than one that widens, and that more than none."""
    pairs = zip(one, other, strict=True)
    return tuple(b if a is None or (a == WIDENING and b is not None) else a for a, b in pairs)


class _Trace:
    def __init__(self, function: Frames, maps: list[Map], is_big_endian: bool) -> None:
        self._frames = function
        self._maps = maps
        self._order = -1 if is_big_endian else 1
        self._uses: dict[Use, None] = {}

    def uses_from(self, origin: int) -> list[Use] | None:
        function, flow = self._frames, self._frames.flow
        held, first = function.before(origin), flow.block_of(origin)
        marks = self._start(held, origin)
        if marks is None:
            return list(self._uses) or None
        function.step(held, origin)
        entries: dict[int, _Marks] = {}
        pending: set[int] = set()
        block, sites, steps = first, [s for s in function.sites_in(first) if s > origin], 0
        while True:
            for site in sites:
                if not marks:
                    break
                self._step(marks, held, site)
                function.step(held, site)
            steps += len(sites) + len(marks)
            for successor in flow.successors[block] if marks else ():
                before = entries.get(successor, {})
                joined = marks | {p: _either(b, marks.get(p, b)) for p, b in before.items()}
                if joined != before:
                    entries[successor] = joined
                    pending.add(successor)
            if not pending or steps > _MOST_STEPS:
                return None if pending else list(self._uses)
            block = min(pending, key=lambda each: flow.ranks.get(each, 0))
            pending.remove(block)
            marks, held = dict(entries[block]), dict(function.entries.get(block, {}))
            sites = list(function.sites_in(block))

    def _start(self, held: Held, site: int) -> _Marks | None:
        word = self._frames.code[site]
        if word & insn.CLASS_MASK == insn.LDX:
            loaded = tuple(range(insn.access_bytes(word)))[:: self._order]
            return {insn.dst(word): _widened(loaded)}
        target, length = held.get(1), held.get(2)
        if frames.helper_at(word) not in frames.COPYING_HELPERS or not isinstance(length, int):
            return None
        if not isinstance(target, OnStack) or target.is_shifted:
            return None
        return {target.offset + at: (at,) for at in range(min(length, -target.offset))}

    def _note(self, kind: str, site: int, marked: _Bytes, register: int = 0) -> None:
        if found := frozenset(each for each in marked if each is not None):
            self._uses[Use(kind, site, found, register)] = None

    def _step(self, marks: _Marks, held: Held, site: int) -> None:
        word = self._frames.code[site]
        group = word & insn.CLASS_MASK
        if word & insn.OPCODE_BITS == insn.CALL:
            self._call(marks, held, site)
        elif word & insn.OPCODE_BITS == insn.EXIT:
            self._note(RETURNED, site, marks.get(0, _NONE)[:4])
        elif group in (insn.JMP, insn.JMP32):
            self._jump(marks, site)
        elif group in (insn.ST, insn.STX):
            self._store(marks, held, site)
        else:
            if group == insn.LDX:
                result = self._load(marks, held, site)
            else:
                result = _NONE if group == insn.LD else self._calculate(marks, held, site)
            marks[insn.dst(word)] = result
            if result == _NONE:
                del marks[insn.dst(word)]

    def _operands(self, marks: _Marks, word: int) -> tuple[_Bytes, _Bytes]:
        size = 8 if word & insn.CLASS_MASK in (insn.JMP, insn.ALU64) else 4
        second = marks.get(insn.src(word), _NONE) if word & insn.FROM_REGISTER else _NONE
        return marks.get(insn.dst(word), _NONE)[:size], second[:size]

    def _jump(self, marks: _Marks, site: int) -> None:
        word = self._frames.code[site]
        if word & insn.OP_MASK not in (insn.JA, insn.JCOND):
            kind = CALCULATED if word & insn.OP_MASK in _EQUALITIES else ORDERED
            for operand in self._operands(marks, word):
                self._note(kind, site, operand)

    def _on_stack(self, marks: _Marks, start: int, end: int) -> _Bytes:
        return tuple(marks.get(place, _NONE)[0] for place in range(start, min(end, 0)))

    def _load(self, marks: _Marks, held: Held, site: int) -> _Bytes:
        word, slot = self._frames.code[site], self._frames.slot(held, site)
        self._note(FOLLOWED, site, marks.get(insn.src(word), _NONE))
        if slot is None:
            return _NONE
        loaded = self._on_stack(marks, slot, slot + insn.access_bytes(word))[:: self._order]
        self._note(RELOADED, site, loaded)
        return _widened(loaded)

    def _store(self, marks: _Marks, held: Held, site: int) -> None:
        word, slot = self._frames.code[site], self._frames.slot(held, site)
        self._note(FOLLOWED, site, marks.get(insn.dst(word), _NONE))
        value = marks.get(insn.src(word), _NONE) if word & insn.CLASS_MASK == insn.STX else _NONE
        value = value[: insn.access_bytes(word)]
        if word & insn.MODE_MASK == insn.MODE_ATOMIC:
            self._note(CALCULATED, site, value)
        elif slot is None:
            self._note(STORED, site, value)
        else:
            for place, each in zip(range(slot, 0), value[:: self._order], strict=False):
                if each is None:
                    marks.pop(place, None)
                else:
                    marks[place] = (each,)

    def _call(self, marks: _Marks, held: Held, site: int) -> None:
        for register in ARGUMENT_REGISTERS[: self._frames.argument_count(site)]:
            self._note(PASSED, site, marks.get(register, _NONE), register)
        buffers = list(self._frames.buffers(held, site, self._maps))
        for buffer in buffers:
            if not buffer.is_overwritten:
                self._note(STORED, site, self._on_stack(marks, buffer.start, buffer.end))
        for buffer in buffers:
            if buffer.is_overwritten and isinstance(held.get(buffer.register + 1), int):
                for place in range(buffer.start, buffer.end):
                    marks.pop(place, None)
        for register in (0, *ARGUMENT_REGISTERS):
            marks.pop(register, None)

    def _calculate(self, marks: _Marks, held: Held, site: int) -> _Bytes:
        word = self._frames.code[site]
        operation, (first, second) = word & insn.OP_MASK, self._operands(marks, word)
        if operation == insn.MOV:
            # The offset of a move is the width that it extends the sign from.
            return _widened(second[: insn.offset(word) // 8 or None])
        if all(each is None for each in first + second):
            return _NONE
        constant = self._frames.operand(held, site)
        if operation in _SHIFTS and isinstance(constant, int) and constant % 8 == 0:
            return _widened(_shifted(first, operation, constant // 8 % len(first)))
        if operation == insn.AND and isinstance(constant, int):
            kept = [(constant >> 8 * at) & 0xFF for at in range(len(first))]
            first = tuple(each if mask else None for each, mask in zip(first, kept, strict=True))
            if set(kept) <= {0, 0xFF}:
                return (*first, *_NONE)[:8]
        if operation == insn.OR and _is_assembly(first, second):
            return _widened(_either(first, second))
        if operation == insn.END:
            # Its source bit gives the byte order, and names no register.
            first, second = marks.get(insn.dst(word), _NONE)[: insn.imm(word) // 8], ()
        is_ordered = operation in (insn.DIV, insn.MOD, insn.RSH, insn.ARSH)
        if operation in (insn.ADD, insn.SUB):
            # A sum is as narrow or as wide as its later uses make it.
            self._note(CALCULATED, site, tuple(b for b in first + second if b != WIDENING))
            return _widened(_either(first, second))
        if not is_ordered:
            first, second = (tuple(b for b in each if b != WIDENING) for each in (first, second))
        self._note(ORDERED if is_ordered else CALCULATED, site, first + second)
        return _NONE


def _shifted(value: _Bytes, operation: int, places: int) -> _Bytes:
    if operation == insn.LSH:
        return (*(None,) * places, *value)[: len(value)]
    filler = None if value[-1] is None else WIDENING
    return (*value[places:], *(filler,) * places)


def _is_assembly(first: _Bytes, second: _Bytes) -> bool:
    """Whether an `or` only joins the parts of a value that was loaded a few bytes at a time."""
    ours, theirs = (
        {at for at, b in enumerate(v) if b not in (None, WIDENING)} for v in (first, second)
    )
    return bool(ours and theirs) and ours.isdisjoint(theirs)
