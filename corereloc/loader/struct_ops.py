"""struct_ops maps: a struct of callbacks, matched to the kernel's by member name."""

from typing import NamedTuple

from corereloc.btf import format as fmt
from corereloc.btf import render
from corereloc.btf.types import Member, Type
from corereloc.kernel import whereabouts
from corereloc.kernel.target import Kernel
from corereloc.loader import abi
from corereloc.loader.datasec import DataSection
from corereloc.loader.externs import in_unseen_module
from corereloc.loader.maps import relocations_in
from corereloc.loader.refusal import RefusedError
from corereloc.model.verdict import ERROR, Finding, Remedy
from corereloc.obj.object import BpfObject, Function

_SECTIONS = (".struct_ops", ".struct_ops.link")


class Operations(NamedTuple):
    """A struct_ops variable of the object."""

    name: str
    type: Type
    data: bytes
    # Programs by the byte offset of the member that points to each.
    callbacks: dict[int, Function]
    flags: int
    autocreate: bool


class Bound(NamedTuple):
    """The same, matched to a kernel. With no `wrapper`, the kernel lacks the struct."""

    operations: Operations
    wrapper: Type | None
    # The kernel's member for each program.
    members: dict[Function, Member]
    # Each fails every load that creates the map. Turning a callback's program off does not help,
    # since the member still points to it.
    faults: list[Finding]


def declared_operations(obj: BpfObject, sections: dict[str, DataSection]) -> list[Operations]:
    found = []
    for section in obj.elf.sections:
        if section.name.removeprefix("?") not in _SECTIONS or not section.size:
            continue
        if section.name not in sections:
            raise RefusedError(section.name, f"the BTF does not describe `{section.name}`")
        content, links = obj.elf.content(section), relocations_in(obj, section)
        for variable, start, _ in sections[section.name].placements:
            type = variable.referent.bare
            if type.kind != fmt.STRUCT or not type.name:
                raise RefusedError(
                    variable.name, f"struct_ops `{variable.name}` is no named struct"
                )
            end, callbacks = start + type.size_or_id, {}
            for at, symbol in (link for link in links if start <= link[0] < end):
                base = obj.section_starts.get(symbol.section)
                program = obj.function_at(base + symbol.value // 8) if base is not None else None
                if not (program and program.section.name.lstrip("?").startswith("struct_ops")):
                    message = f"`{variable.name}` points to `{symbol.name}`, no struct_ops program"
                    raise RefusedError(variable.name, message)
                callbacks[at - start] = program
            flags = abi.MAP_LINK if section.name.endswith(".link") else 0
            autocreate = not section.name.startswith("?")
            found.append(
                Operations(variable.name, type, content[start:end], callbacks, flags, autocreate)
            )
    return found


def bind(obj: BpfObject, operations: Operations, kernel: Kernel) -> Bound:
    name = fmt.essential(operations.type.name)

    def fault(subject: str, message: str, fix: str | None = None) -> Finding:
        return Finding("struct-ops-mismatch", ERROR, message, subject, fix=fix)

    wrapper = None if kernel.external_btf else kernel.find(fmt.STRUCT, f"bpf_struct_ops_{name}")
    target = wrapper.btf.find(fmt.STRUCT, name) if wrapper else None
    if target is None:
        if whereabouts.may_be_in_unseen_btf(kernel, fmt.STRUCT, f"bpf_struct_ops_{name}"):
            return Bound(operations, None, {}, [in_unseen_module(name, f"struct_ops `{name}`")])
        message = f"the kernel has no struct_ops `{name}`"
        return Bound(operations, None, {}, [fault(name, message)])
    bound = Bound(operations, wrapper, {}, [])
    for ours in operations.type.members:
        start, subject = ours.offset_bits // 8, f"{name}.{ours.name}"
        program = operations.callbacks.get(start)
        if ours.name not in target.names:
            if program or any(operations.data[start : start + (ours.type.size or 0)]):
                message = f"`{operations.name}` sets `{ours.name}`, which `struct {name}` lacks"
                fix = "use a flavor without it on such kernels, or have the application clear it"
                remedy = Remedy(subject, ((f"{operations.name}.{ours.name}", 0),))
                finding = fault(subject, message, fix)._replace(remedy=remedy)
                if program:
                    finding = finding._replace(location=obj.location_at(program.start))
                bound.faults.append(finding)
            continue
        theirs = target.member(target.names.index(ours.name))
        if not _members_agree(ours, theirs, is_callback=program is not None):
            finding = fault(subject, f"`{subject}` has another type in the kernel")._replace(
                expected=render.member_declaration(ours), found=render.member_declaration(theirs)
            )
            bound.faults.append(finding)
        elif program:
            bound.members.setdefault(program, theirs)
    return bound


def _members_agree(ours: Member, theirs: Member, *, is_callback: bool) -> bool:
    local, target = ours.type.bare, theirs.type.bare
    if ours.width_bits or theirs.width_bits or local.kind != target.kind:
        return False
    if local.kind == fmt.PTR:
        return not is_callback or target.referent.bare.kind == fmt.FUNC_PROTO
    return local.size == target.size
