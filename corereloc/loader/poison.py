"""Findings for poison that the verifier reaches, whether that was predicted or seen."""

import re

from corereloc.btf import format as fmt
from corereloc.btf import render
from corereloc.btf.types import Member
from corereloc.kernel import whereabouts
from corereloc.loader.externs import Extern, in_unseen_module
from corereloc.loader.loaded import LoadedObject
from corereloc.model.source import Location
from corereloc.model.verdict import ERROR, Finding
from corereloc.obj.object import BpfObject
from corereloc.relo import causes, kinds, reasons, successor
from corereloc.relo.resolver import Group

# Enough instructions to set up a call's arguments.
_GUARD_CALL = re.compile(r"\bbpf_core_(?:field|enum_value|type)_exists\b")
_LINE_DISTANCE = 10
_GUARDS = {
    kinds.ENUMVAL_VALUE: "guard it with bpf_core_enum_value_exists()",
    **dict.fromkeys(kinds.ON_TYPES, "guard it with bpf_core_type_exists()"),
}


def reached_poison(loaded: LoadedObject, group: Group, site: int) -> Finding:
    """A type that a module may supply leaves the verdict open."""
    finding, kernel, root = (
        live_poison(loaded.obj, group, site),
        loaded.kernel,
        group.relocation.root,
    )
    has_candidates = bool(group.answer.trail or group.removed)
    if has_candidates or not whereabouts.has_unseen_btf(kernel):
        return finding
    if whereabouts.may_be_in_unseen_btf(kernel, root.kind, fmt.essential(root.name)):
        unsure = in_unseen_module(finding.subject, f"`{reasons.plain_name(root)}`")
        return unsure._replace(location=finding.location)
    return finding._replace(notes=(*finding.notes, whereabouts.NO_KNOWN_MODULE))


def _line_naming(obj: BpfObject, site: int, member: str) -> Location | None:
    """clang often files the offset of a helper's read under the statement before the read."""
    nearby = range(site + 1, min(site + _LINE_DISTANCE, obj.function_of(site).end))
    lines = [obj.location_at(site), *map(obj.line_at, nearby)]
    naming = (line for line in lines if line and member in re.findall(r"\w+", line.text))
    return next(naming, lines[0])


def live_poison(obj: BpfObject, group: Group, site: int) -> Finding:
    relocation, cause = group.relocation, group.answer.cause
    path, last = relocation.plain_path, next(reversed(relocation.spec.steps), None)
    if isinstance(cause, causes.MissingMember | causes.IncompatibleMember):
        last = reasons.own_member(group, cause.local)
    finding = Finding(
        "live-poison",
        ERROR,
        f"`{path}` is reached, but cannot be relocated: {reasons.reason(group, obj)}",
        path,
        location=_line_naming(obj, site, last.name if isinstance(last, Member) else ""),
        expected=render.member_declaration(last) if isinstance(last, Member) else None,
        fix=_GUARDS.get(relocation.kind, "guard the access with bpf_core_field_exists()"),
    )
    if finding.location and _GUARD_CALL.search(finding.location.text):
        fix = f"the test on this line does not rule it out; test `{path}` itself"
        finding = finding._replace(fix=fix)
    if group.removed:
        note = "which candidates are left depends on which programs are loaded, and in what order"
        return finding._replace(notes=(*reasons.trail(group, obj), note))
    if isinstance(cause, causes.UnsafeResize) and group.answer.match:
        theirs = group.answer.match.steps[-1]
        return finding._replace(
            found=render.member_declaration(theirs) if isinstance(theirs, Member) else None,
            fix="read it with BPF_CORE_READ_BITFIELD_PROBED(), which takes any width and sign",
        )
    if isinstance(cause, causes.IncompatibleMember):
        return _with_flavor(finding, group, {cause.target.name: cause.target}, is_guess=False)
    if isinstance(cause, causes.MissingMember):
        nearest = successor.member_successors(cause.parent, reasons.own_member(group, cause.local))
        return _with_flavor(finding, group, nearest, is_guess=True) if nearest else finding
    guesses = reasons.successors(group)
    return (
        finding._replace(found=f"nearest by name (a guess): {', '.join(guesses)}")
        if guesses
        else finding
    )


def _with_flavor(
    finding: Finding, group: Group, members: dict[str, Member], *, is_guess: bool
) -> Finding:
    listed = ", ".join(
        f"`{render.member_declaration(m._replace(name=p))}`" for p, m in members.items()
    )
    finding = finding._replace(found=f"nearest by name (a guess): {listed}" if is_guess else listed)
    cause = group.answer.cause
    assert isinstance(cause, causes.MissingMember | causes.IncompatibleMember)
    holder = cause.parent if isinstance(cause, causes.MissingMember) else cause.target.parent
    if not holder.name:
        return finding
    path, member = next(iter(members.items()))
    body = _without_typedefs(member)
    if "." in path:
        body = f"struct {{ {body} }} {path.partition('.')[0]};"
    flavor = f"{render.keyword(holder)} {fmt.essential(holder.name)}___alt"
    are_numbers = all(
        each.type.bare.kind in (fmt.INT, *fmt.ENUMS) for each in (member, cause.local)
    )
    snippet = (
        f"{flavor} {{\n    {body}\n}} __attribute__((preserve_access_index));\n"
        f"{flavor} *alt = (void *)ptr;\n"
        f"if (bpf_core_field_exists(alt->{path}))\n"
        f"    {_read('alt', path, are_numbers)}\n"
        f"else if (bpf_core_field_exists(ptr->{cause.local.name}))\n"
        f"    {_read('ptr', cause.local.name, are_numbers)}"
    )
    return finding._replace(
        fix="declare the kernel's form as a flavor, and guard both:", snippet=snippet
    )


def _read(pointer: str, path: str, is_number: bool) -> str:
    """Two forms of a number may differ in size, and BPF_CORE_READ gives each its own."""
    if is_number:
        return f"value = BPF_CORE_READ({pointer}, {path});"
    return f"bpf_core_read(&value, sizeof(value), &{pointer}->{path});"


def _without_typedefs(member: Member, depth: int = 0) -> str:
    """The program's own headers may not know the kernel's newer typedefs."""
    type = member.type.bare
    if type.kind in fmt.COMPOSITES and not type.name and depth < 2:
        inner = " ".join(_without_typedefs(part, depth + 1) for part in type.members[:8])
        return f"{render.keyword(type)} {{ {inner} }} {member.name};"
    return f"{render.member_declaration(member._replace(type=type))};"


def reached_kfunc(loaded: LoadedObject, extern: Extern, site: int) -> Finding:
    kernel, name, location = loaded.kernel, fmt.essential(extern.name), loaded.obj.location_at(site)
    if not kernel.find(fmt.FUNC, name) and whereabouts.may_be_in_unseen_btf(kernel, fmt.FUNC, name):
        return in_unseen_module(extern.name, f"kfunc `{name}`")._replace(location=location)
    return live_kfunc(loaded.obj, extern, site)


def live_kfunc(obj: BpfObject, extern: Extern, site: int) -> Finding:
    return Finding(
        "missing-kfunc",
        ERROR,
        f"a call to `{extern.name}` is reached, and the kernel has no such kfunc of that prototype",
        extern.name,
        location=obj.location_at(site),
        expected=render.declaration(extern.declared, extern.name),
        fix=f"guard the call with bpf_ksym_exists({extern.name})",
    )
