"""A tracepoint's context is a record whose layout the verifier never checks."""

from collections.abc import Iterator
from functools import cached_property
from typing import NamedTuple

from corereloc.btf.types import Member, Type
from corereloc.loader.loaded import LoadedProgram
from corereloc.model.verdict import ERROR, WARNING, Finding
from corereloc.recording import one_question
from corereloc.relo.spec import Spec
from corereloc.rules import frames, records, uses
from corereloc.rules.declared import declared_context
from corereloc.rules.fields import match_of
from corereloc.rules.records import DYNAMIC_PREFIX, STRUCT_PREFIX, USUAL_HEADER_BYTES, Record
from corereloc.rules.rule import Rule
from corereloc.verifier.facts import ContextRead
from corereloc.verifier.walks import Walk

RULE = Rule(
    "tracepoint-layout",
    title="a tracepoint's record has another layout",
    meaning="The verifier checks nothing about the record. Real-time kernels have a longer "
    "header, and syscall events pass struct syscall_trace_enter, not "
    "trace_event_raw_sys_enter. A struct that is written by hand, marked preserve_static_offset "
    "or filled by copying the context is not relocated at all.",
    fix="Read the context through the event's own struct, with CO-RE.",
)


class _Read(NamedTuple):
    """Bytes of the record that are read at a fixed offset."""

    offset: int
    length: int
    site: int


@RULE.on_walk
def _misplaced_reads(program: LoadedProgram, walk: Walk) -> Iterator[Finding]:
    """One change to a record moves every later field, so it is one finding."""
    if program.hook is None or program.hook.program_type != "tracepoint":
        return
    seen = walk.seen.of_type(ContextRead)
    if not seen:
        return
    roots = (fact.field.root for fact, _ in seen if fact.field)
    event = _Event(program, program.hook.target, next(roots, None))
    fixed = [each for fact, site in seen if not fact.field for each in _parts(program, fact, site)]
    found = [
        *(each for fact, site in seen if fact.field for each in event.relocated(fact, site)),
        *event.fixed(sorted(read for read in fixed if read.offset >= USUAL_HEADER_BYTES)),
    ]
    if found:
        first = min(found, key=lambda finding: finding.severity != ERROR)
        others = {f"also {f.found}, not {f.expected}": None for f in found if f.expected}
        others.pop(f"also {first.found}, not {first.expected}", None)
        yield first._replace(notes=tuple(others)[:6])


def _parts(program: LoadedProgram, read: ContextRead, site: int) -> list[_Read]:
    """A copy of the context is read where the program then loads from the copy."""
    is_copy = frames.helper_at(program.obj.code[site]) is not None and read.length > 8
    found = uses.uses_of(program.linkage, program.maps, site) if is_copy else None
    if not found:
        return [_Read(read.offset, read.length, site)]
    parts: dict[tuple[int, int], _Read] = {}
    for use in (use for use in found if use.kind in (uses.RELOADED, uses.STORED)):
        places = use.bytes - {uses.WIDENING}
        if places and max(places) - min(places) + 1 == len(places):
            key = read.offset + min(places), len(places)
            parts.setdefault(key, _Read(*key, site))
    return list(parts.values())


def _member_at(struct: Type | None, offset: int) -> Member | None:
    earlier = [each for each in struct.members if each.offset_bits // 8 <= offset] if struct else []
    return earlier[-1] if earlier else None


def _fit(record: Record, read: _Read) -> int:
    """Return 2 for a read of just one field, 1 for one that could be meant, and otherwise 0."""
    end = read.offset + read.length
    if any((slot.offset, slot.end) == (read.offset, end) for slot in record.slots):
        return 2
    for slot in record.slots:
        if slot.offset <= read.offset and end <= slot.end:
            return 0 if slot.is_pointer else 1
    starts, ends = ({getattr(s, side) for s in record.slots} for side in ("offset", "end"))
    return int(read.offset in starts and (end in ends or read.length > 8))


@one_question
def _misplaced_member(record: Record, match: Spec) -> Member | None:
    """Return the member that an access goes into, unless the record has it in that very place."""
    first = match.steps[1] if len(match.steps) > 1 else None
    if not isinstance(first, Member) or first.position == 0:
        return None
    return None if record.offsets.get(first.name) == first.offset_bits // 8 else first


class _Event:
    def __init__(self, program: LoadedProgram, name: str, relocated_as: Type | None) -> None:
        self._program = program
        self._name = name
        self._declared = declared_context(program)
        self._record = records.record_of(program.kernel, name, relocated_as or self._declared)

    @cached_property
    def _kept(self) -> dict[str, int]:
        return self._record.offsets if self._record else {}

    @cached_property
    def _fix(self) -> str:
        struct = self._record and records.struct_of(self._program.kernel, self._name, self._record)
        wanted = f"`struct {struct.name if struct else 'trace_event_raw_*'}`"
        if struct and self._declared and self._declared.name == struct.name:
            return f"declare {wanted} with preserve_access_index, not preserve_static_offset"
        return f"read the context in place as {wanted}, with CO-RE"

    def _moved(self, severity: str, name: str, read_at: int, site: int) -> Finding:
        return RULE.finding(
            severity,
            f"`{name}` of `{self._name}` is read from the wrong place in the record",
            f"{self._name} {name}",
            location=self._program.obj.location_at(site),
            expected=f"`{name}` at byte {read_at}",
            found=f"`{name}` at byte {self._kept[name]}",
            fix=self._fix,
        )

    def _unmatched(self, what: str, site: int, found: str | None = None) -> Finding:
        slots = self._record.slots[:12] if self._record else ()
        return RULE.warning(
            f"`{self._name}` {what}",
            self._name,
            location=self._program.obj.location_at(site),
            found=found or ", ".join(f"`{slot.name}` at {slot.offset}" for slot in slots),
            fix=self._fix,
        )

    def relocated(self, read: ContextRead, site: int) -> Iterator[Finding]:
        match = match_of(self._program.resolution, read.field) if read.field else None
        first = _misplaced_member(self._record, match) if self._record and match else None
        if not (self._record and first):
            return
        read_at = first.offset_bits // 8
        if first.name in self._kept:
            yield self._moved(ERROR, first.name, read_at, site)
        elif first.parent.name.startswith(STRUCT_PREFIX) and "/sys_" not in self._name:
            is_its_own = first.parent is self._record.struct or not first.type.size
            if not is_its_own:
                yield self._unmatched(f"is read as `struct {first.parent.name}`", site)

    def fixed(self, reads: list[_Read]) -> Iterator[Finding]:
        """Go by the names in the program's struct, and where there are none, by the reads' fit."""
        nameless = []
        for read in reads:
            member = _member_at(self._declared, read.offset)
            name, declared_at = (member.name, member.offset_bits // 8) if member else ("", 0)
            if name in self._kept:
                if self._kept[name] != declared_at:
                    yield self._moved(ERROR, name, declared_at, read.site)
            elif member and DYNAMIC_PREFIX + name in self._kept and (member.type.size or 0) > 4:
                yield RULE.error(
                    f"`{name}` of `{self._name}` is stored apart from the record in this kernel",
                    f"{self._name} {name}",
                    location=self._program.obj.location_at(read.site),
                    found=f"{DYNAMIC_PREFIX}{name}",
                    fix=self._fix,
                )
            else:
                nameless.append(read)
        if nameless:
            yield from self._by_fit(nameless, reads)

    def _by_fit(self, reads: list[_Read], all_reads: list[_Read]) -> Iterator[Finding]:
        header, record = records.header_bytes(self._program.kernel), self._record
        if header != USUAL_HEADER_BYTES and not self._allows_for(header, all_reads):
            if record is None:
                what = "is read at fixed offsets, and this kernel's records have a longer header"
                found = f"a header of {header} bytes, not {USUAL_HEADER_BYTES}"
                yield self._unmatched(what, reads[0].site, found)
                return
            usual = record.after_usual_header().slots
            for read in reads:
                earlier = [slot for slot in usual if slot.offset <= read.offset]
                if earlier and self._kept[earlier[-1].name] != earlier[-1].offset:
                    yield self._moved(WARNING, earlier[-1].name, earlier[-1].offset, read.site)
        elif record and record.slots and "/sys_" not in self._name:
            for read in (read for read in reads if 0 < read.length <= 8):
                if flaw := self._ill_fitting(record, read):
                    yield self._unmatched(f"is read at byte {read.offset}, {flaw}", read.site)

    def _ill_fitting(self, record: Record, read: _Read) -> str | None:
        """With no name to go by, only a read that fits no field can be told to be wrong."""
        # What a field of dynamic length holds comes after the fields.
        has_tail = any(slot.name.startswith(DYNAMIC_PREFIX) for slot in record.slots)
        if read.offset >= max(slot.end for slot in record.slots):
            return None if has_tail else "past the end of its record"
        for slot in record.slots:
            if slot.is_pointer and slot.offset <= read.offset < slot.end and read.length < 8:
                return f"a part of the pointer `{slot.name}`"
        return None

    def _allows_for(self, header: int, reads: list[_Read]) -> bool:
        """Whether the program was built for a header as long as this kernel's."""
        if any(read.offset < header for read in reads):
            return False
        if self._record:
            usual = self._record.after_usual_header()
            lead = sum(_fit(self._record, read) - _fit(usual, read) for read in reads)
            if lead:
                return lead > 0
        return _is_built_for_longer_header(self._program)


def _is_built_for_longer_header(program: LoadedProgram) -> bool:
    """One build is for one kind of kernel, so another program's struct can tell for this one."""
    for other in program.owner.programs:
        declared = declared_context(other)
        if not (declared and other.hook and other.hook.program_type == "tracepoint"):
            continue
        if record := records.record_of(program.kernel, other.hook.target, declared):
            ours = {member.name: member.offset_bits // 8 for member in declared.members}
            for kept, usual in zip(record.slots, record.after_usual_header().slots, strict=True):
                if kept.offset != usual.offset and kept.name in ours:
                    return ours[kept.name] == kept.offset
    return False
