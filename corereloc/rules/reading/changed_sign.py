"""Values that are extended or compared with the wrong sign."""

from collections.abc import Iterator

from corereloc.btf import format as fmt
from corereloc.btf.types import Type
from corereloc.loader.loaded import LoadedProgram
from corereloc.model.verdict import WARNING, Finding
from corereloc.obj import insn
from corereloc.relo import kinds
from corereloc.rules import frames, uses
from corereloc.rules.fields import ANY_WIDTH, Field, field_of, reads_like
from corereloc.rules.rule import Rule
from corereloc.verifier import facts

RULE = Rule(
    "changed-sign",
    title="a value has another signedness",
    meaning="Extensions and comparisons are compiled for the object's own type. "
    "A value that is only copied, masked or tested for equality is not reported. libbpf also "
    "extends an enumerator of 2**31 or more as if it were negative.",
    fix="Read it with BPF_CORE_READ_BITFIELD_PROBED(), which relocates the width, the sign "
    "and the shifts.",
)


@RULE.on_fact(facts.Read)
def _field(program: LoadedProgram, read: facts.Read, site: int) -> Iterator[Finding]:
    field = None if read.is_store else field_of(program.resolution, read.field)
    if field is None or not _changed_sign(field.our_type, field.their_type):
        return
    if not field.is_read_as_number(read) or field.is_handled(kinds.SIGNED, site):
        return
    if any(_sign_matters(program, each, field) for each in reads_like(program, read, site)):
        sign = "signed" if field.their_type.is_signed else "unsigned"
        what = f"is {sign} in the kernel, but not in the object"
        yield field.finding(RULE, WARNING, what, ANY_WIDTH)


def _sign_matters(program: LoadedProgram, site: int, field: Field) -> bool:
    """Tests for equality, masks, and copies of the same width give the same bits either way."""
    found = uses.uses_of(program.linkage, program.maps, site)
    if found is None:
        # It is copied straight to other memory, at its own width.
        return frames.helper_at(program.obj.code[site]) is None
    if all(use.kind == uses.RELOADED for use in found):
        # The compiler has settled a test such as `x < 0` by the object's own sign.
        return True
    code, size = program.obj.code, field.our_type.size or 0
    sign_byte = 0 if program.obj.byte_order == "big" else size - 1
    for use in found:
        is_to_subprogram = use.kind == uses.PASSED and frames.helper_at(code[use.site]) is None
        is_widened = uses.WIDENING in use.bytes
        if use.kind == uses.ORDERED or is_to_subprogram:
            if is_widened or sign_byte in use.bytes:
                return True
        elif is_widened and use.kind in (uses.STORED, uses.RETURNED, uses.FOLLOWED):
            return True
    return False


def _changed_sign(ours: Type, theirs: Type) -> bool:
    """Plain `char` has either sign, by how the kernel was built."""
    are_integers = ours.kind == fmt.INT and theirs.kind == fmt.INT
    if not are_integers or "char" in (ours.name, theirs.name):
        return False
    return ours.size == theirs.size and ours.is_signed != theirs.is_signed


@RULE.on_fact(facts.Used)
def _large_enumerator(program: LoadedProgram, used: facts.Used, site: int) -> Iterator[Finding]:
    if used.relocation.kind != kinds.ENUMVAL_VALUE or program.capabilities.is_minimized:
        return
    group = program.resolution.group_at(site)
    if not (group and group.answer.match and group.answer.value):
        return
    enum, value, path = group.answer.match.root.bare, group.answer.value, used.relocation.plain_path
    if enum.kind == fmt.ENUM and not enum.flag and value > insn.U32 and enum.btf.marks_enum_signs:
        message = f"`{path}` is 2**31 or more, and libbpf extends its top bit as a sign"
        found = f"{value & insn.U32:#x}, patched as {value:#x}"
        yield RULE.warning(message, path, found=found, fix="cast the value to __u32")
