"""Joins a program with its subprograms, and fills in every reference that needs no live kernel."""

from array import array
from bisect import bisect_left, bisect_right
from itertools import accumulate

from corereloc.capabilities import helpers
from corereloc.capabilities.helper_names import NUMBERS
from corereloc.loader.externs import Extern
from corereloc.loader.linkage import DataUse, JumpTableUse, MapUse, Referent
from corereloc.loader.loaded import LoadedProgram
from corereloc.obj import insn
from corereloc.obj.object import Function

_LINE_WORDS = 4


class Linked:
    """The instructions, with lists of those that wait for a descriptor or an address."""

    def __init__(self, program: LoadedProgram) -> None:
        self._program = program
        self.resolution = resolution = program.resolution
        self.functions = program.functions
        self._starts = list(accumulate((f.end - f.start for f in self.functions), initial=0))
        self.start_of = dict(zip(self.functions, self._starts, strict=False))
        self.code = array("Q")
        self.maps: list[tuple[int, int]] = []
        self.module_symbols: list[tuple[int, str]] = []
        self.module_calls: list[tuple[int, str]] = []
        self.addresses: list[tuple[int, str]] = []
        # Each jump table's targets, and the instructions that load it.
        self.jump_tables: list[tuple[list[int], list[int]]] = []
        for function in self.functions:
            tables: dict[JumpTableUse, list[int]] = {}
            shift = len(self.code) - function.start
            self.code += resolution.code[function.start : function.end]
            # A 64-bit load in the last place has no second half, and the verifier will say so.
            for site, referent in program.linkage.references_between(
                function.start, function.end - 1
            ):
                self._fill(site + shift, referent)
                if isinstance(referent, JumpTableUse):
                    tables.setdefault(referent, []).append(site + shift)
            moved = self.start_of[function] - function.symbol.value // insn.BYTES
            for table, users in tables.items():
                targets = [(to // insn.BYTES + moved) & insn.U32 for to in table.targets]
                self.jump_tables.append((targets, users))
        self._use_old_read_helpers(program)

    def site_of(self, index: int) -> int | None:
        """Return the object's site for an index in the linked program."""
        at = bisect_right(self._starts, index) - 1
        return (
            self.functions[at].start + index - self._starts[at]
            if at < len(self.functions)
            else None
        )

    def _put(self, at: int, src: int, imm: int, upper: int | None = None) -> None:
        word = self.code[at]
        self.code[at] = insn.make(word & insn.OPCODE_BITS, insn.dst(word), src, 0, imm)
        if upper is not None:
            self.code[at + 1] = insn.make(0, imm=upper)

    def _fill(self, at: int, referent: Referent) -> None:
        is_call = self.code[at] & insn.OPCODE_BITS == insn.CALL
        if isinstance(referent, Function):
            source = insn.CALL_SUBPROGRAM if is_call else insn.LOAD_FUNCTION
            self._put(at, source, self.start_of[referent] - at - 1)
        elif self._program.is_skipped(referent):
            assert isinstance(referent, MapUse | DataUse)
            poison = insn.make(insn.CALL, imm=insn.MAP_POISON + referent.number)
            self.code[at] = self.code[at + 1] = poison
        elif isinstance(referent, MapUse):
            self._put(at, insn.LOAD_MAP, 0)
            self.maps.append((at, referent.number))
        elif isinstance(referent, DataUse):
            self._put(at, insn.LOAD_MAP_VALUE, 0, referent.offset)
            self.maps.append((at, referent.number))
        elif isinstance(referent, JumpTableUse):
            self._put(at, insn.LOAD_MAP_VALUE, 0, 0)
        elif isinstance(referent, Extern):
            self._fill_extern(at, referent, is_call)

    def _fill_extern(self, at: int, extern: Extern, is_call: bool) -> None:
        binding = self._program.bindings[extern.name]
        if target := binding.target:
            if is_call:
                self._put(at, insn.CALL_KFUNC, target.id)
            else:
                self._put(at, insn.LOAD_BTF_ID, target.id, 0)
            if target.btf.module:
                (self.module_calls if is_call else self.module_symbols).append(
                    (at, target.btf.module)
                )
        elif is_call:
            number = self._program.owner.opened.externs.index(extern)
            self.code[at] = insn.make(insn.CALL, imm=insn.KFUNC_POISON + number)
        else:
            self._put(at, 0, 0, 0)
            if binding.is_present is not False:
                self.addresses.append((at, extern.name))

    def _use_old_read_helpers(self, program: LoadedProgram) -> None:
        lockdown = program.kernel.policy.lockdown
        swaps = {
            insn.make(insn.CALL, imm=new): insn.make(insn.CALL, imm=old)
            for new in map(NUMBERS.__getitem__, helpers.OLDER_READS)
            if (old := helpers.as_loaded(new, program.capabilities.files, lockdown)) != new
        }
        if not swaps:
            return
        self.code = array("Q", [swaps.get(word, word) for word in self.code])

    def line_records(self) -> "array[int]":
        """Return the kernel's line_info, as words."""
        obj, records = self._program.obj, array("I")
        for function in self.functions:
            block = obj.line_blocks.get(function.section.number)
            offsets, start = block.column(0) if block else (), function.symbol.value
            first = bisect_left(offsets, start)
            end = bisect_left(offsets, start + function.symbol.size)
            if not (block and first < end):
                return array("I")
            own, base = array("I", bytes(4 * _LINE_WORDS * (end - first))), self.start_of[function]
            places = [
                (at - start) // insn.BYTES + base if at > start else base
                for at in offsets[first:end]
            ]
            own[::_LINE_WORDS] = array("I", places)
            for field in range(1, _LINE_WORDS):
                own[field::_LINE_WORDS] = array("I", block.column(field)[first:end].tobytes())
            records += own
        return records
