"""An object's CO-RE records, reduced to the distinct ones."""

from collections import defaultdict
from itertools import repeat
from typing import NamedTuple

from corereloc.errors import damaged
from corereloc.obj import insn
from corereloc.obj.ext import LEGACY_CORE_WORDS, Block
from corereloc.obj.object import BpfObject, per_object

_REGISTERS = insn.DST_BITS | insn.SRC_BITS


class Use(NamedTuple):
    """Records that are alike in all but their place and registers."""

    type_id: int
    access: str
    kind: int
    word: int
    next_word: int
    sites: list[int]


class Records(NamedTuple):
    uses: list[Use]
    # The site of every record, in the order that libbpf takes them.
    order: list[int]
    # Records that lie in no function, which libbpf passes over.
    skipped: int
    has_no_kinds: bool


@per_object
def records_of(obj: BpfObject) -> Records:
    blocks = obj.ext.core if obj.ext else []
    gaps = _sections_with_gaps(obj)
    code, without_registers = obj.code, insn.U64 ^ _REGISTERS
    alike: defaultdict[tuple[int, int, int, int], list[int]] = defaultdict(list)
    order: list[int] = []
    for block in blocks:
        section = obj.section_of(block)
        if section is None:
            continue
        offsets, start = block.column(0).tolist(), obj.section_starts[section.number]
        sites = [start + (offset >> 3) for offset in offsets]
        if sum(offsets) != (sum(sites) - start * len(sites)) * insn.BYTES:
            raise damaged(obj.label, "object", "a CO-RE record points within an instruction")
        columns = _columns(block)
        if section.number in gaps or max(offsets) >= section.size:
            kept = [
                at
                for at, site in enumerate(sites)
                if offsets[at] < section.size and obj.function_at(site)
            ]
            sites, *columns = ([column[at] for at in kept] for column in (sites, *columns))
        order += sites
        for site, type_id, access, kind in zip(sites, *columns, strict=True):
            alike[type_id, access, kind, code[site] & without_registers].append(site)
    if len(set(order)) != len(order):
        raise damaged(obj.label, "object", "two CO-RE records name one instruction")
    uses = [
        Use(type_id, obj.btf.text(access), kind, *words, sites)
        for (type_id, access, kind, word), all_sites in alike.items()
        for words, sites in _split_wide_loads(obj, word, all_sites).items()
    ]
    total = sum(len(block.words) // block.record_words for block in blocks)
    has_no_kinds = any(block.record_words == LEGACY_CORE_WORDS for block in blocks)
    return Records(uses, order, total - len(order), has_no_kinds)


def _columns(block: Block) -> list[list[int]]:
    """Return the type ids, access strings and kinds. A record with no kind is a byte offset."""
    type_ids, accesses = block.column(1).tolist(), block.column(2).tolist()
    if block.record_words == LEGACY_CORE_WORDS:
        return [type_ids, accesses, list(repeat(0, len(type_ids)))]
    return [type_ids, accesses, block.column(3).tolist()]


def _sections_with_gaps(obj: BpfObject) -> set[int]:
    """Find code that no function covers, as the linker leaves for an overridden weak one."""
    covered = dict(obj.section_starts)
    for function in obj.functions:
        if function.start == covered[function.section.number]:
            covered[function.section.number] = function.end
    return {
        section.number
        for section in obj.code_sections
        if covered[section.number] - obj.section_starts[section.number] != section.size >> 3
    }


def _split_wide_loads(
    obj: BpfObject, word: int, sites: list[int]
) -> dict[tuple[int, int], list[int]]:
    """A 64-bit load is also told apart by its source register and its second word."""
    if word & insn.OPCODE_BITS != insn.LD_IMM64:
        return {(word, 0): sites}
    split = defaultdict(list)
    for site in sites:
        split[obj.code[site] & ~insn.DST_BITS, obj.code[site + 1]].append(site)
    return split
