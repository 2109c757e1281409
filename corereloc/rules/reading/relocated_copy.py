"""Relocated accesses to the stack or to a map's value."""

from collections.abc import Iterator

from corereloc.btf.types import Type
from corereloc.loader.loaded import LoadedProgram
from corereloc.model.verdict import ERROR, WARNING, Finding
from corereloc.obj import insn
from corereloc.obj.object import Function
from corereloc.relo import kinds
from corereloc.relo.relocation import relocations_of
from corereloc.rules import frames
from corereloc.rules.fields import Field, field_of
from corereloc.rules.frames import OnStack
from corereloc.rules.rule import Rule
from corereloc.verifier import facts
from corereloc.verifier.values import OWN_MEMORY
from corereloc.verifier.walks import Walk

RULE = Rule(
    "relocated-copy",
    title="a kernel offset is applied to the program's own memory",
    meaning="Accesses to a struct marked preserve_access_index are relocated wherever it lies, on "
    "the stack and in a map value too. That does no harm to a copy of kernel memory, or to "
    "a struct that only relocated accesses touch, as long as the member stays inside it.",
    fix="Declare the program's own copy as a plain struct.",
)


@RULE.on_walk
def _own_memory(program: LoadedProgram, walk: Walk) -> Iterator[Finding]:
    for fact, site in walk.seen.of_type(facts.Based):
        if fact.origin == OWN_MEMORY:
            field = field_of(program.resolution, fact.field)
            if field and (finding := _misplaced(program, walk, field, site)):
                yield finding._replace(location=program.obj.location_at(site))


def _misplaced(program: LoadedProgram, walk: Walk, field: Field, site: int) -> Finding | None:
    local, size = field.relocation.local, field.relocation.root.size or 0
    if local is None or field.offset == local.number:
        return None
    if field.offset >= size:
        what = (
            f"is relocated to byte {field.offset}, in a {size}-byte "
            "struct that the program itself holds"
        )
        fix = (
            "read the field from the kernel's struct, or declare the "
            "copy without preserve_access_index"
        )
        return field.finding(RULE, ERROR, what, fix)
    is_inside = field.offset + (field.our_type.size or 0) <= size
    if is_inside and _has_kernel_layout(program, walk, field, site):
        return None
    what = "is relocated to the kernel's offset, in a struct that the program itself holds"
    return field.finding(RULE, WARNING, what, "declare the copy without preserve_access_index")


def _has_kernel_layout(program: LoadedProgram, walk: Walk, field: Field, site: int) -> bool:
    """Whether all that writes and reads the struct goes by the kernel's offsets."""
    function = frames.frames_of(program.linkage, program.obj.function_of(site))
    if program.obj.code[site] & insn.CLASS_MASK in (insn.ST, insn.STX):
        base = function.base_of(function.before(site), site)
        return isinstance(base, OnStack) and not _is_handed_out(program, function, base.offset)
    path, root = field.relocation.path, field.relocation.root
    is_stored = any(
        type(fact) is facts.Read and fact.is_store and fact.field.path == path
        for fact in walk.seen.facts
    )
    return is_stored or any(_copies(program, each, root) for each in program.functions)


def _is_handed_out(program: LoadedProgram, function: frames.Frames, offset: int) -> bool:
    """Whether a helper takes it from the stack, for user space or for a map."""
    return any(
        buffer.start <= offset < buffer.end and not buffer.is_overwritten
        for site, held in function.calls()
        if frames.helper_at(function.code[site]) not in (None, *frames.COPYING_HELPERS)
        for buffer in function.buffers(held, site, program.maps)
    )


def _copies(program: LoadedProgram, function: Function, struct: Type) -> bool:
    """Whether a function fetches a whole struct of this type, going by the length that it asks."""
    if any(
        each.kind == kinds.TYPE_SIZE and each.root is struct for each in relocations_of(program.obj)
    ):
        return True
    found = frames.frames_of(program.linkage, function)
    return any(
        held.get(2) == struct.size
        for site, held in found.calls()
        if frames.helper_at(found.code[site]) in frames.COPYING_HELPERS
    )
