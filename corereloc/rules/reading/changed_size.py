"""A number or pointer that is read with the length that it has in the object."""

from collections.abc import Iterator

from corereloc.btf import format as fmt
from corereloc.btf.types import Type
from corereloc.loader.loaded import LoadedProgram
from corereloc.model.verdict import ERROR, WARNING, Finding
from corereloc.obj import insn
from corereloc.relo import kinds
from corereloc.rules import uses
from corereloc.rules.fields import ANY_WIDTH, Field, field_of, reads_like
from corereloc.rules.rule import Rule
from corereloc.verifier import facts

RULE = Rule(
    "changed-size",
    title="a field has another size",
    meaning="BPF_CORE_READ() relocates the offset, but copies as many bytes as the object's own "
    "type has. A field that shrank brings its neighbour along, and one that grew is cut "
    "short. cilium/ebpf does the same to a direct access, which libbpf and aya would resize.",
    fix="Read it with BPF_CORE_READ_BITFIELD_PROBED(), which relocates the width, the sign "
    "and the shifts.",
)


@RULE.on_fact(facts.Read)
def _resized(program: LoadedProgram, read: facts.Read, site: int) -> Iterator[Finding]:
    field = field_of(program.resolution, read.field)
    if field is None:
        return
    old, new, length = field.our_type.size or 0, field.their_type.size or 0, read.length or 0
    if old == new or not field.is_read_as_number(read) or field.is_handled(kinds.BYTE_SZ, site):
        return
    if read.is_direct and (accessed := _unresized_bytes(field, site)):
        is_wide_load = accessed > new and not read.is_store
        if not (is_wide_load and _uses_only_first(program, read, site, new)):
            yield from _left_at_its_width(field, accessed, is_store=read.is_store)
    elif read.is_direct:
        # The loader has resized the access. What the program does with the value is as it was.
        loses_bits = new < old if read.is_store else new > old
        if loses_bits:
            what = f"is {new} bytes in the kernel, so the upper bits may be dropped"
            yield field.finding(RULE, WARNING, what, "declare it with the larger type")
    elif length > new:
        what = f"is {new} bytes in the kernel, and {length} are read, so its neighbour comes too"
        yield field.finding(RULE, ERROR, what, ANY_WIDTH)
    elif length < new and length == old:
        is_wrong_half = field.obj.byte_order == "big"
        what = (
            f"is {new} bytes in the kernel, and only its "
            f"{'upper' if is_wrong_half else 'lower'} {length} are read"
        )
        yield field.finding(RULE, ERROR if is_wrong_half else WARNING, what, ANY_WIDTH)


def _uses_only_first(program: LoadedProgram, read: facts.Read, site: int, count: int) -> bool:
    """Whether the program cuts off all but so many bytes, as `bpf_ntohs()` does of a port."""
    if program.obj.byte_order == "big":
        return False
    for each in reads_like(program, read, site):
        found = uses.uses_of(program.linkage, program.maps, each) or ()
        used = [at for use in found if use.kind != uses.RELOADED for at in use.bytes]
        if max(used, default=count) >= count:
            return False
    return True


def _unresized_bytes(field: Field, site: int) -> int | None:
    """Return the width of a load or store, if the loader has not made it the kernel's."""
    word = field.resolution.word_at(site)
    if not insn.is_memory_access(word) or insn.access_bytes(word) == field.their_type.size:
        return None
    return insn.access_bytes(word)


def _left_at_its_width(field: Field, accessed: int, *, is_store: bool) -> Iterator[Finding]:
    new, is_big_endian = field.their_type.size or 0, field.obj.byte_order == "big"
    if accessed > new:
        severity, harm = (
            ERROR,
            "its neighbour is overwritten" if is_store else "its neighbour comes too",
        )
    elif is_big_endian:
        severity, harm = ERROR, "the wrong end of it is taken"
    elif accessed == field.our_type.size:
        severity, harm = WARNING, f"only its lower {accessed} are taken"
    else:
        return
    otherwise = "resize" if _is_unsigned(field.our_type, field.their_type) else "refuse"
    what = (
        f"is {new} bytes in the kernel, and cilium/ebpf leaves the access at {accessed}, so "
        f"{harm}; libbpf would {otherwise} it"
    )
    yield field.finding(RULE, severity, what, ANY_WIDTH)


def _is_unsigned(*types: Type) -> bool:
    return all(type.kind in (fmt.INT, fmt.PTR) and not type.is_signed for type in types)
