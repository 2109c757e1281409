"""A field as the object and the kernel have it. A loader moves it, and checks little else."""

from collections.abc import Iterator

from corereloc.btf import format as fmt
from corereloc.btf import render
from corereloc.btf.types import Member, Type
from corereloc.loader.loaded import LoadedProgram
from corereloc.model.verdict import Finding
from corereloc.obj import insn
from corereloc.obj.object import BpfObject, Function, per_object
from corereloc.recording import one_question
from corereloc.relo import kinds
from corereloc.relo.relocation import CoreRelocation, relocations_of
from corereloc.relo.resolver import Resolution
from corereloc.relo.spec import Accessor, Spec
from corereloc.rules import frames
from corereloc.rules.rule import Rule
from corereloc.verifier import facts

ANY_WIDTH = "read it with BPF_CORE_READ_BITFIELD_PROBED(), which takes any width, sign and position"
_NUMBERS = (fmt.INT, fmt.PTR, fmt.FLOAT, *fmt.ENUMS)


class Field:
    def __init__(self, resolution: Resolution, relocation: CoreRelocation, match: Spec) -> None:
        self.obj = resolution.obj
        self.resolution = resolution
        self.relocation = relocation
        self.match = match
        self.ours, self.theirs = relocation.spec.steps[-1], match.steps[-1]
        self.our_type, self.their_type = self.ours.type.bare, self.theirs.type.bare
        # Each is 0 where the field is no bitfield.
        self.our_width_bits, self.their_width_bits = _width(self.ours), _width(self.theirs)
        self.is_bitfield = bool(self.our_width_bits or self.their_width_bits)

    @property
    def offset(self) -> int:
        """In bytes, in the kernel."""
        group = self.resolution.group_at(self.relocation.sites[0])
        assert group and group.answer.value is not None
        return group.answer.value

    def finding(self, rule: Rule, severity: str, what: str, fix: str) -> Finding:
        path = self.relocation.plain_path
        expected, found = _declared(self.ours), _declared(self.theirs)
        return rule.finding(
            severity, f"`{path}` {what}", path, expected=expected, found=found, fix=fix
        )

    def is_read_as_number(self, read: facts.Read) -> bool:
        is_plain = not (self.is_bitfield or read.is_string) and read.extra == 0
        return is_plain and bool(read.length) and self.our_type.kind in _NUMBERS

    def is_copied_as_array(self, read: facts.Read, site: int) -> bool:
        """Whether a fixed part of it is copied, by code that takes its sizes for granted."""
        if self.our_type.kind != fmt.ARRAY or read.is_direct:
            return False
        return read.length is not None and read.extra is not None and not self._knows_sizes(site)

    def is_handled(self, kind: int, site: int) -> bool:
        """Whether the function is prepared for a change, since it asks this about the field."""
        asked = _asked_about(self.obj).get(self.obj.function_of(site), ())
        path = self.relocation.path
        # The bitfield macros ask for the shifts, and then cope with anything.
        return (path, kind) in asked or (path, kinds.LSHIFT) in asked

    def _knows_sizes(self, site: int) -> bool:
        """The function asks for the size of the array's elements, or of some type."""
        element = f"{self.relocation.path}["
        return self.is_handled(kinds.LSHIFT, site) or any(
            kind == kinds.TYPE_SIZE or (kind == kinds.BYTE_SZ and path.startswith(element))
            for path, kind in _asked_about(self.obj).get(self.obj.function_of(site), ())
        )

    @property
    def changed_stride(self) -> tuple[int | None, int | None] | None:
        """An array's first element size that differs: the object's, then the kernel's."""
        pairs = zip(_strides(self.our_type), _strides(self.their_type), strict=False)
        return next(((old, new) for old, new in pairs if old != new), None)


def _declared(step: Accessor) -> str:
    text = (
        render.member_declaration(step)
        if isinstance(step, Member)
        else render.declaration(step.type)
    )
    is_aliased = step.type.kind == fmt.TYPEDEF and step.type.bare.name
    return f"{text} (which is {render.declaration(step.type.bare)})" if is_aliased else text


def _width(step: Accessor) -> int:
    return step.width_bits if isinstance(step, Member) else 0


def _strides(type: Type) -> list[int | None]:
    sizes: list[int | None] = []
    for _ in type.unwrap_arrays()[1]:
        type = type.bare.element
        sizes.append(type.size)
    return sizes


@per_object
def _asked_about(obj: BpfObject) -> dict[Function, set[tuple[str, int]]]:
    """Each function's relocations that show it to be prepared for a change: paths and kinds."""
    found: dict[Function, set[tuple[str, int]]] = {}
    for relocation in relocations_of(obj):
        if relocation.kind in (kinds.LSHIFT, kinds.SIGNED, kinds.BYTE_SZ, kinds.TYPE_SIZE):
            for site in relocation.sites:
                found.setdefault(obj.function_of(site), set()).add(
                    (relocation.path, relocation.kind)
                )
    return found


@one_question
def match_of(resolution: Resolution, relocation: CoreRelocation) -> Spec | None:
    """Return the kernel's side of a relocation that is resolved to a field or an enumerator."""
    group = resolution.group_at(relocation.sites[0])
    if group and group.answer.value is not None and relocation.spec.steps:
        return group.answer.match
    return None


def field_of(resolution: Resolution, relocation: CoreRelocation) -> Field | None:
    match = match_of(resolution, relocation)
    return Field(resolution, relocation, match) if match else None


def reads_like(program: LoadedProgram, read: facts.Read, site: int) -> Iterator[int]:
    """A walk names one read of a field in each function. Yield the sites of them all."""
    yield site
    code, function = program.obj.code, read.function
    for other in (each for each in read.field.sites if function.start <= each < function.end):
        later = range(other, function.end)
        is_load = code[other] & insn.CLASS_MASK == insn.LDX
        calls = (each for each in later if code[each] & insn.OPCODE_BITS == insn.CALL)
        found = other if is_load else next(calls, site)
        if is_load or frames.helper_at(code[found]) in frames.COPYING_HELPERS:
            yield found


def field_in(resolution: Resolution, fact: facts.Fact) -> Field | None:
    """Return the field that a fact is about. For an unrelocated read, that is the pointer."""
    if isinstance(fact, facts.Used):
        return None
    source = fact.origin if isinstance(fact, facts.Unrelocated) else fact.field
    return field_of(resolution, source) if isinstance(source, CoreRelocation) else None
