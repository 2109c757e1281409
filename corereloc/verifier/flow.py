"""A function's basic blocks."""

import re
from bisect import bisect_right
from functools import cached_property

from corereloc.capabilities.helper_names import helper_number
from corereloc.obj import insn
from corereloc.obj.object import BpfObject, Function, per_object
from corereloc.obj.references import calls_of, symbols_by_site

_JUMPS = bytes(
    op for op in range(256) if op & insn.CLASS_MASK in (insn.JMP, insn.JMP32) and op != insn.CALL
)
_JUMP = re.compile(b"[" + re.escape(_JUMPS) + b"]")
_CALL = re.compile(re.escape(bytes([insn.CALL])))
_TAIL_CALL = insn.make(insn.CALL, imm=helper_number("bpf_tail_call"))
LONG_JUMP = insn.JMP32 | insn.JA
INDIRECT_JUMP = insn.JMP | insn.JA | insn.FROM_REGISTER
MAY_GOTO = insn.JMP | insn.JCOND
# Loops inside this many others are not ordered apart, which costs only precision.
_MOST_NESTED = 16
_ARGUMENT_POINTER = 11


@per_object
def opcodes_of(obj: BpfObject) -> bytes:
    return insn.encode(obj.code, "little")[:: insn.BYTES]


@per_object
def passing_on_the_stack(obj: BpfObject) -> set[Function]:
    """Return the functions that use R11, through which arguments past the fifth go."""
    registers = insn.encode(obj.code, "little")[1 :: insn.BYTES]
    uses = registers.translate(bytes(_ARGUMENT_POINTER in divmod(both, 16) for both in range(256)))
    return {each for each in obj.functions if 1 in uses[each.start : each.end]}


@per_object
def _has_callbacks(obj: BpfObject) -> bool:
    """A callback's address can be handed on, so then any call may run one."""
    sites = (call.site for calls in calls_of(obj).values() for call in calls)
    return any(opcodes_of(obj)[site] == insn.LD_IMM64 for site in sites)


@per_object
def jump_tables_of(obj: BpfObject) -> dict[int, tuple[int, ...]]:
    """Return the sites that each jump table lists, by the instruction that takes its address."""
    section, tables = obj.elf.last(".jumptables"), {}
    if section is None:
        return {}
    content = obj.elf.content(section)
    for site, symbol in symbols_by_site(obj).items():
        if symbol.section == section.number and obj.function_at(site):
            first = site - obj.index_in_section(site)
            entries = range(symbol.value, min(symbol.value + symbol.size, len(content)), 8)
            offsets = (int.from_bytes(content[at : at + 8], obj.byte_order) for at in entries)
            tables[site] = tuple(first + offset // insn.BYTES for offset in offsets)
    return tables


def jump_target(site: int, word: int) -> int:
    return (
        site + 1 + (insn.imm(word) if word & insn.OPCODE_BITS == LONG_JUMP else insn.offset(word))
    )


class Flow:
    """A block goes by its first site. It ends at a jump, or at a call that may run other code."""

    def __init__(self, obj: BpfObject, function: Function) -> None:
        self.function = function
        # What the verifier would refuse before following any path.
        self.defect: str | None = None
        opcodes, code, start, end = opcodes_of(obj), obj.code, function.start, function.end
        exits = {
            found.start(): self._exits(found.start(), code[found.start()])
            for found in _JUMP.finditer(opcodes, start, end)
        }
        if tables := jump_tables_of(obj):
            listed = {t for site, table in tables.items() if start <= site < end for t in table}
            jumps = (site for site in exits if opcodes[site] == INDIRECT_JUMP)
            exits |= dict.fromkeys(jumps, tuple(sorted(listed)))
        self._calls = calls = [found.start() for found in _CALL.finditer(opcodes, start, end)]
        if not _has_callbacks(obj):
            # A subprogram may return at a tail call.
            ends_block = () if function.is_program else (_TAIL_CALL,)
            calls = [at for at in calls if code[at] & insn.SRC_BITS or code[at] in ends_block]
        self._code = code
        exits |= {site: (site + 1,) for site in calls}
        # The sites of the instructions that end a block and need more than the machine.
        self.terminators = exits.keys()
        targets = {start, *(target for found in exits.values() for target in found)}
        if not all(start <= target < end for target in targets) or end - 1 not in exits:
            self.defect = "jumps out of itself, or runs past its end"
        starts = self._starts = sorted(
            t for t in targets | {site + 1 for site in exits} if start <= t < end
        )
        self.ends = dict(zip(starts, [*starts[1:], end], strict=True))
        self.successors = {
            block: tuple(t for t in exits.get(stop - 1, (stop,)) if start <= t < end)
            for block, stop in self.ends.items()
        }
        # An instruction that closes a loop by running on, and not by a jump.
        self.falls_back_at: int | None = None
        self.ranks = self._rank_blocks()
        if len(self.ranks) < len(self.ends) and not self.defect:
            self.defect = "has an instruction that no jump leads to"

    @staticmethod
    def _exits(site: int, word: int) -> tuple[int, ...]:
        if word & insn.OP_MASK == insn.EXIT & insn.OP_MASK:
            return ()
        target = jump_target(site, word)
        return (target,) if word & insn.OP_MASK == insn.JA else (site + 1, target)

    def _rank_blocks(self) -> dict[int, int]:
        """Number the blocks so that, loops aside, each comes after all that lead to it."""
        finished: dict[int, None] = {}
        seen = {self.function.start}
        pending = [(self.function.start, iter(self.successors[self.function.start]))]
        while pending:
            successors = pending[-1][1]
            following = next((s for s in successors if s not in seen), None)
            if following is None:
                block = pending.pop()[0]
                end = self.ends[block]
                is_jump = (
                    end - 1 in self.terminators
                    and self._code[end - 1] & insn.OPCODE_BITS != insn.CALL
                )
                if not is_jump and end in self.ends and end not in finished:
                    self.falls_back_at = end - 1
                finished[block] = None
            else:
                seen.add(following)
                pending.append((following, iter(self.successors[following])))
        return {block: rank for rank, block in enumerate(reversed(finished))}

    def block_of(self, site: int) -> int:
        return self._starts[bisect_right(self._starts, site) - 1]

    @cached_property
    def predecessors(self) -> dict[int, list[int]]:
        found: dict[int, list[int]] = {block: [] for block in self.ends}
        for block, successors in self.successors.items():
            for successor in successors:
                found[successor].append(block)
        return found

    @cached_property
    def has_loop(self) -> bool:
        ranks = self.ranks
        return any(
            ranks[after] <= ranks[block] for block in ranks for after in self.successors[block]
        )

    @cached_property
    def turns(self) -> tuple[dict[int, int], dict[int, int]]:
        """Order the blocks so that each loop's body is all together, its head first.

        Return each block's turn, and for the head of a loop the turn at which it goes round again.
        """
        if not self.has_loop:
            return self.ranks, {}
        first: dict[int, int] = {}
        again: dict[int, int] = {}
        self._order(list(self.ranks), first, again, 0)
        return first, again

    def _order(
        self, blocks: list[int], first: dict[int, int], again: dict[int, int], depth: int
    ) -> None:
        """Taken in their ranks' order, the unplaced blocks that lead to a block are its loop."""
        unplaced = set(blocks)
        for head in blocks:
            if head not in unplaced:
                continue
            unplaced.remove(head)
            first[head] = len(first) + len(again)
            body: list[int] = []
            pending = [head]
            while pending and depth < _MOST_NESTED:
                earlier = unplaced.intersection(self.predecessors[pending.pop()])
                unplaced -= earlier
                body += earlier
                pending += earlier
            self._order(sorted(body, key=self.ranks.__getitem__), first, again, depth + 1)
            if any(
                self.ranks[b] >= self.ranks[head]
                for b in self.predecessors[head]
                if b in self.ranks
            ):
                again[head] = len(first) + len(again)

    @cached_property
    def jump_points(self) -> frozenset[int]:
        """Where a path can arrive from elsewhere than the instruction before."""
        points = {site + 1 for site in self._calls}
        if not self.function.is_program:
            points.add(self.function.start)
        for site in self.terminators:
            word = self._code[site]
            if word & insn.OP_MASK == insn.JA:
                points.update(self.successors[self.block_of(site)])
            elif word & insn.OPCODE_BITS not in (insn.CALL, insn.EXIT):
                points.add(jump_target(site, word))
        return frozenset(points)

    @cached_property
    def prune_points(self) -> frozenset[int]:
        """Where the verifier compares its state with those that it had there before."""
        return self.jump_points.union(filter(self._forks, self.terminators))

    def _forks(self, site: int) -> bool:
        word = self._code[site]
        if word & insn.OPCODE_BITS == insn.CALL:
            return bool(word & insn.SRC_BITS)
        return word & insn.OP_MASK != insn.JA and word & insn.OPCODE_BITS != insn.EXIT


class Flows(dict[Function, Flow]):
    def __init__(self, obj: BpfObject) -> None:
        self._obj = obj

    def __missing__(self, function: Function) -> Flow:
        self[function] = Flow(self._obj, function)
        return self[function]


@per_object
def flows_of(obj: BpfObject) -> Flows:
    return Flows(obj)
