"""The record that a kernel passes to a tracepoint program."""

from collections.abc import Iterable, Iterator
from itertools import takewhile
from typing import NamedTuple

from corereloc.btf import format as fmt
from corereloc.btf import render
from corereloc.btf.reader import Btf
from corereloc.btf.types import Type, per_type
from corereloc.kernel.target import Kernel
from corereloc.kernel.tracepoints import Field
from corereloc.kernel.whereabouts import TRACEPOINT_TYPE
from corereloc.loader.attach import prototype_of
from corereloc.recording import one_question

USUAL_HEADER_BYTES = 8
STRUCT_PREFIX, DYNAMIC_PREFIX = "trace_event_raw_", "__data_loc_"
_CLASS_FUNCTION = "__bpf_trace_"
_SYSCALL_STRUCTS = {"sys_enter_": "syscall_trace_enter", "sys_exit_": "syscall_trace_exit"}


class Slot(NamedTuple):
    """One field of a record."""

    name: str
    offset: int
    size: int
    # An array's is that of its elements.
    alignment: int
    is_pointer: bool = False

    @property
    def end(self) -> int:
        return self.offset + self.size


class Record(NamedTuple):
    # The fields after the header, in order.
    slots: tuple[Slot, ...]
    # The struct that describes it in BTF, if that is known.
    struct: Type | None

    @property
    def offsets(self) -> dict[str, int]:
        """A syscall's fields go by their own names, and by those in the struct."""
        named = _slots_of(self.struct) if self.struct else ()
        return {slot.name: slot.offset for slot in (*named, *self.slots)}

    def after_usual_header(self) -> "Record":
        slots, at = [], USUAL_HEADER_BYTES
        for slot in self.slots:
            at += -at % slot.alignment
            slots.append(slot._replace(offset=at))
            at += slot.size
        return Record(tuple(slots), None)


@one_question
def header_bytes(kernel: Kernel) -> int:
    header = kernel.btf.find(fmt.STRUCT, "trace_entry")
    return header.size_or_id if header else USUAL_HEADER_BYTES


@one_question
def record_of(kernel: Kernel, name: str, expected: Type | None) -> Record | None:
    """`name` is `category/event`. `expected` is the struct that a program takes it for."""
    category, _, event = name.rpartition("/")
    if category == "syscalls":
        structs = (struct for start, struct in _SYSCALL_STRUCTS.items() if event.startswith(start))
        struct = kernel.btf.find(fmt.STRUCT, next(structs, ""))
    else:
        struct = kernel.find(fmt.STRUCT, STRUCT_PREFIX + event)
    if kernel.tracepoints and name in kernel.tracepoints:
        fields = kernel.tracepoints.fields(name)
        slots = [_slot_from(field) for field in fields if not field.name.startswith("common_")]
        return Record(tuple(slots), struct)
    if struct is None and category != "syscalls":
        struct = _class_of(kernel, event, expected)
    return Record(_slots_of(struct), struct) if struct else None


def struct_of(kernel: Kernel, name: str, record: Record) -> Type | None:
    """Search for the struct of a record that the kernel's own formats gave."""
    classes = _classes_for(kernel, name.rpartition("/")[2])
    return record.struct or next((each for each in classes if _is_alike(each, record.slots)), None)


def _slot_from(field: Field) -> Slot:
    if field.declaration.startswith(("__data_loc", "__rel_loc")):
        return Slot(f"{field.declaration.split()[0]}_{field.name}", field.offset, field.size, 4)
    length = field.declaration.rpartition("[")[2].removesuffix("]")
    unit = field.size
    if field.declaration.endswith("]"):
        # An array's length may be a macro's name, and then its type is most often a byte.
        unit = field.size // int(length) if length.isdecimal() and int(length) else 1
    alignment = min(unit & -unit, 8) or 1
    is_pointer = "*" in field.declaration and field.size == alignment
    return Slot(field.name, field.offset, field.size, alignment, is_pointer)


@per_type
def _slots_of(struct: Type) -> tuple[Slot, ...]:
    slots = []
    for member in struct.members[1:]:
        unit = member.type.unwrap_arrays()[0].size or 1
        is_pointer = member.type.bare.kind == fmt.PTR
        place = member.offset_bits // 8, member.type.size or 0
        slots.append(Slot(member.name, *place, min(unit & -unit, 8), is_pointer))
    return tuple(slots)


def _is_alike(struct: Type, slots: tuple[Slot, ...]) -> bool:
    return [slot[:2] for slot in _slots_of(struct) if slot.size] == [s[:2] for s in slots if s.size]


@per_type
def _parameters(function: Type) -> tuple[str, ...]:
    prototype = prototype_of(function)
    return (
        tuple(render.declaration(each.type) for each in prototype.parameters) if prototype else ()
    )


@one_question
def _class_names(btf: Btf) -> list[str]:
    if _class_names not in btf.derived:
        functions = btf.names_starting(fmt.FUNC, _CLASS_FUNCTION)
        btf.derived[_class_names] = [name.removeprefix(_CLASS_FUNCTION) for name in functions]
    names: list[str] = btf.derived[_class_names]
    return names


def _classes_for(kernel: Kernel, event: str, names: Iterable[str] | None = None) -> Iterator[Type]:
    """Yield the structs of the classes, among any `names`, that take an event's arguments."""
    typedef = kernel.find(fmt.TYPEDEF, TRACEPOINT_TYPE + event)
    prototype = prototype_of(typedef) if typedef else None
    if typedef is None or prototype is None:
        return
    btf, wanted = typedef.btf, _parameters(typedef)
    for name in _class_names(btf) if names is None else names:
        function = btf.find(fmt.FUNC, _CLASS_FUNCTION + name)
        if function and function.referent.vlen == prototype.vlen:
            struct = btf.find(fmt.STRUCT, STRUCT_PREFIX + name)
            if struct and _parameters(function) == wanted:
                yield struct


def _class_of(kernel: Kernel, event: str, expected: Type | None) -> Type | None:
    """BTF does not tie an event to its class. Take one only if no other is as likely."""
    # Most programs name the right class, and listing them all is slow.
    named = [fmt.essential(expected.name).removeprefix(STRUCT_PREFIX)] if expected else []
    if found := next(_classes_for(kernel, event, named), None):
        return found
    fields = set(expected.names if expected else ())

    def likelihood(struct: Type) -> tuple[int, int]:
        name = struct.name.removeprefix(STRUCT_PREFIX)
        words = zip(name.split("_"), event.split("_"), strict=False)
        shared_start = list(takewhile(lambda pair: pair[0] == pair[1], words))
        return len(fields.intersection(struct.names)), len(shared_start)

    ranked = sorted(_classes_for(kernel, event), key=likelihood, reverse=True)
    if not ranked or not any(likelihood(ranked[0])):
        return None
    rivals = [each for each in ranked if likelihood(each) == likelihood(ranked[0])]
    return ranked[0] if all(_is_alike(each, _slots_of(ranked[0])) for each in rivals) else None
