"""Sets one type or prototype of two kernels side by side."""

from itertools import zip_longest
from typing import NamedTuple

from corereloc.btf import format as fmt
from corereloc.btf import render
from corereloc.btf.types import Type
from corereloc.kernel.target import Kernel
from corereloc.loader.attach import prototype_of
from corereloc.model.diff import Change, Line, Row

_HEAD, _TAIL = " head", " tail"


class Subject(NamedTuple):
    kind: int
    name: str


def _offset(bits: int, is_bitfield: bool) -> str:
    return f"{bits // 8}:{bits % 8}" if is_bitfield else str(bits // 8)


def _lines(type: Type) -> dict[str, Line]:
    """Return a definition's lines, each under the name by which the other kernel's is found."""
    bare, name = type.bare, render.declaration(type)
    if type.kind == fmt.FUNC or type.name.startswith("btf_trace_"):
        prototype = prototype_of(type)
        parameters = prototype.parameters[type.kind != fmt.FUNC :] if prototype else []
        head = render.declaration(prototype.referent, f"{type.name}(") if prototype else name
        body = {
            f"{given} {text}": Line(f"  {text},", str(at + 1))
            for at, (given, of) in enumerate(parameters)
            for text in (render.declaration(of, given or f"arg{at + 1}"),)
        }
        return {_HEAD: Line(head), **body, _TAIL: Line(");")}
    if bare.kind in fmt.COMPOSITES:
        body = {
            member.name: Line(
                f"  {render.member_declaration(member)};", _offset(at, member.width_bits > 0)
            )
            for member, at in bare.fields()
        }
    elif bare.kind in fmt.ENUMS:
        body = {item: Line(f"  {item} = {value},") for item, value in bare.enumerators.items()}
    else:
        return {_HEAD: Line(f"typedef {render.declaration(bare, type.name)};")}
    return {_HEAD: Line(f"{name} {{"), **body, _TAIL: Line(f"}}; /* {bare.size} bytes */")}


def _side_by_side(a: dict[str, Line], b: dict[str, Line]) -> list[tuple[set[str | None], Row]]:
    """Follow the first kernel's order. What only one side has goes after its last shared line."""
    rows: list[tuple[set[str | None], Row]] = []
    removed, added = _unshared_after(a, b), _unshared_after(b, a)
    for shared in (None, *(name for name in a if name in b)):
        pairs = [(shared, shared)] if shared else []
        for one, other in (*pairs, *zip_longest(removed.get(shared, ()), added.get(shared, ()))):
            rows.append(({one, other}, Row(a.get(one or ""), b.get(other or ""))))
    return rows


def _unshared_after(lines: dict[str, Line], others: dict[str, Line]) -> dict[str | None, list[str]]:
    found: dict[str | None, list[str]] = {}
    shared = None
    for name in lines:
        if name in others:
            shared = name
        else:
            found.setdefault(shared, []).append(name)
    return found


def title(subject: Subject) -> str:
    keyword = {fmt.STRUCT: "struct ", fmt.UNION: "union ", fmt.ENUM: "enum "}.get(subject.kind, "")
    return f"{subject.name}()" if subject.kind == fmt.FUNC else f"{keyword}{subject.name}"


def compare(subject: Subject, used: set[str] | None, a: Kernel, b: Kernel) -> Change | None:
    """Return None if it is the same on both. With `used`, only those members count."""
    sides = [kernel.candidates(*subject) for kernel in (a, b)]
    rows = []
    for pair in zip_longest(*sides):
        for names, row in _side_by_side(*(_lines(type) if type else {} for type in pair)):
            if used is None or names & (used | {_HEAD, _TAIL}):
                # A struct's size matters to an object only if it asks for it.
                rows.append(
                    (row, row.a != row.b and (not used or _TAIL not in names or None in pair))
                )
    if not any(counts for _, counts in rows):
        return None
    return Change(title(subject), [row for row, _ in rows])
