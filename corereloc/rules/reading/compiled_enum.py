"""Enumerators that are compiled in as plain numbers."""

import re
from collections.abc import Iterator
from typing import NamedTuple

from corereloc.btf import format as fmt
from corereloc.btf.types import Type
from corereloc.loader.loaded import LoadedProgram
from corereloc.model.verdict import NOTE, Finding
from corereloc.obj import insn
from corereloc.obj.object import BpfObject, Function, per_object
from corereloc.relo import kinds, reasons
from corereloc.relo.relocation import relocations_of
from corereloc.rules.fields import Field
from corereloc.rules.rule import Rule
from corereloc.verifier import facts
from corereloc.verifier.flow import flows_of
from corereloc.verifier.walks import Walk

RULE = Rule(
    "compiled-enum",
    title="an enumerator is compiled in, and the kernel numbers it differently",
    meaning="An enumerator is an ordinary constant unless it goes through bpf_core_enum_value().",
    fix="Use bpf_core_enum_value(enum name, ENUMERATOR).",
)

_WORD = re.compile(r"[A-Za-z_]\w*")
_NOT_CODE = re.compile(r'/\*.*?(\*/|$)|//.*|"[^"]*"')
_RELOCATE_ENUM = "use bpf_core_enum_value(enum {}, {})"


class Mention(NamedTuple):
    """An enumerator that a line of source names, in a function with no relocation for it."""

    enum: Type
    name: str
    site: int


@per_object
def _mentions(obj: BpfObject) -> dict[Function, list[Mention]]:
    """A constant leaves no trace in an instruction, but the object carries its source lines."""
    owners = {
        name: enum
        for kind in fmt.ENUMS
        for enum in obj.btf.of_kind(kind)
        if enum.name
        for name in enum.names
    }
    if not owners:
        return {}
    relocated = {
        (obj.function_of(site), getattr(relocation.spec.steps[0], "name", ""))
        for relocation in relocations_of(obj)
        if relocation.kind == kinds.ENUMVAL_VALUE and relocation.spec.steps
        for site in relocation.sites
    }
    found: dict[Function, list[Mention]] = {}
    named: dict[int, list[str]] = {}
    for number, block in obj.line_blocks.items():
        for offset, text in zip(block.column(0), block.column(2), strict=True):
            if text not in named:
                line = _NOT_CODE.sub("", obj.btf.text(text))
                words = [] if "bpf_core_enum_value" in line else _WORD.findall(line)
                named[text] = [word for word in words if word in owners]
            site = obj.section_starts[number] + offset // insn.BYTES
            for name in named[text]:
                if (function := obj.function_at(site)) and (function, name) not in relocated:
                    found.setdefault(function, []).append(Mention(owners[name], name, site))
    return found


@per_object
def _relocated_enums(obj: BpfObject) -> set[tuple[Function, str]]:
    """Each function, with an enum whose values it asks the loader for."""
    return {
        (obj.function_of(site), fmt.essential(relocation.root.name))
        for relocation in relocations_of(obj)
        if relocation.kind == kinds.ENUMVAL_VALUE
        for site in relocation.sites
    }


@RULE.on_walk
def _named_in_source(program: LoadedProgram, walk: Walk) -> Iterator[Finding]:
    obj, blocks = program.obj, walk.seen.blocks
    for function in program.functions:
        for enum, name, site in _mentions(obj).get(function, ()):
            twins = program.kernel.btf.flavors(enum.kind, enum.name)
            values = {twin.enumerators.get(name) for twin in twins} - {None}
            ours = enum.enumerators[name] if values else None
            if values and ours not in values and flows_of(obj)[function].block_of(site) in blocks:
                yield RULE.warning(
                    f"`{name}` is compiled in as a number, and the kernel's "
                    f"`enum {enum.name}` has another",
                    name,
                    location=obj.location_at(site),
                    expected=f"{name} = {ours}",
                    found=f"{name} = {values.pop()}",
                    fix=_RELOCATE_ENUM.format(enum.name, name),
                )


@RULE.on_field(facts.Read)
def _renumbered_field(field: Field, read: facts.Read, _site: int) -> Iterator[Finding]:
    """A field's value is read, and may be compared or reported by the object's numbering."""
    ours, theirs = field.our_type, field.their_type
    if ours.kind not in fmt.ENUMS or theirs.kind not in fmt.ENUMS:
        return
    if (read.function, fmt.essential(ours.name)) in _relocated_enums(field.obj):
        return
    old, new = ours.enumerators, theirs.enumerators
    if changed := [name for name in old if new.get(name, old[name]) != old[name]]:
        what = f"is of `{reasons.plain_name(ours)}`, which the kernel numbers differently"
        finding = field.finding(RULE, NOTE, what, _RELOCATE_ENUM.format(ours.name, changed[0]))
        yield finding._replace(
            expected=", ".join(f"{name} = {old[name]}" for name in changed[:3]),
            found=", ".join(f"{name} = {new[name]}" for name in changed[:3]),
        )
