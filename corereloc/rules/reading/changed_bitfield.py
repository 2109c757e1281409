"""Bitfields that are read with shifts and masks that no relocation gave."""

from collections.abc import Iterator
from itertools import takewhile
from operator import attrgetter

from corereloc.btf.types import Member
from corereloc.model.verdict import ERROR, Finding
from corereloc.obj import insn
from corereloc.relo import kinds
from corereloc.rules.fields import ANY_WIDTH, Field
from corereloc.rules.rule import Rule
from corereloc.verifier import facts

RULE = Rule(
    "changed-bitfield",
    title="a bitfield changed",
    meaning="A plain read relocates only the byte offset. The shift and the mask, or their "
    "absence, are compiled in, and libbpf may pick other bytes than clang did even if "
    "nothing changed.",
    fix="Read it with BPF_CORE_READ_BITFIELD_PROBED(), which relocates the width, the sign "
    "and the shifts.",
)


@RULE.on_field(facts.Read)
def _bitfield(field: Field, _read: facts.Read, site: int) -> Iterator[Finding]:
    if not field.is_bitfield or field.is_handled(kinds.LSHIFT, site):
        return
    ours, theirs, compiled = field.our_width_bits, field.their_width_bits, _compiled_bits(field)
    bit = field.match.offset_bits - 8 * field.offset
    old_width = ours or 8 * (field.our_type.size or 0)
    new_width = theirs or 8 * (field.their_type.size or 0)
    if bit in compiled and old_width == new_width:
        return
    if not ours:
        what = "is a bitfield in the kernel, so its neighbours are read with it"
    elif not theirs:
        what = "is no bitfield in the kernel, but is still shifted and masked as one"
    else:
        what = "is a bitfield whose compiled-in shift and mask do not suit the kernel's"
    finding = field.finding(RULE, ERROR, what, ANY_WIDTH)
    yield finding._replace(
        expected=f"{finding.expected}, at bit {compiled[0]} of what is loaded",
        found=f"{finding.found}, at bit {bit}",
    )


def _compiled_bits(field: Field) -> list[int]:
    """Return where the code may take a bitfield to lie in what it loads, the likeliest first.

    In a plain access, clang's shifts count from the start of a run of bitfields, while the offset
    in the instruction is rounded down to the struct's alignment.
    """
    member, word = field.ours, field.relocation.use.word
    is_direct = insn.is_memory_access(word)
    stated = field.relocation.spec.offset_bits - 8 * (
        insn.offset(word) if is_direct else insn.imm(word)
    )
    if not (isinstance(member, Member) and member.width_bits):
        return [stated]
    members, has_width = member.parent.members, attrgetter("width_bits")
    earlier = list(takewhile(has_width, members[member.position :: -1]))[::-1]
    *_, last = takewhile(has_width, members[member.position :])
    starts = [
        earlier[0].offset_bits & ~7,
        *(m.offset_bits for m in earlier if not m.offset_bits % 8),
    ]
    if is_direct:
        # The load covers the member, and no load of half the size would cover the run.
        load_bits, end = 8 * insn.access_bytes(word), last.offset_bits + last.width_bits
        starts = [
            start
            for start in starts
            if member.offset_bits + member.width_bits - start <= load_bits
            and (load_bits == 8 or end - start > load_bits // 2)
        ]
    bits = [member.offset_bits - start for start in starts]
    return bits if bits and is_direct else [*bits, stated]
