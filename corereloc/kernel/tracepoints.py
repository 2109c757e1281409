"""A kernel's trace events: the category and the record of each, as tracefs shows them."""

import re
from collections.abc import Iterator, Mapping, Sequence
from functools import cached_property
from typing import TYPE_CHECKING, NamedTuple

from corereloc.btf import format as fmt
from corereloc.btf.reader import Btf

if TYPE_CHECKING:
    from corereloc.kernel.linked import LinkedImage

# Each field's declaration, offset and size, by `category/event`.
Formats = Mapping[str, Sequence[tuple[str, int, int]]]

_FIRST_AND_LATE_EVENTS = ("task/task_newtask", "skb/kfree_skb")
_MOST_FIELDS, _MOST_SYSCALLS = 1000, 2000
# The first three entries of each architecture's table of system calls.
_FIRST_SYSCALLS = {
    "__x64_sys_": ("read", "write", "open"),
    "__arm64_sys_": ("io_setup", "io_destroy", "io_submit"),
}


class Field(NamedTuple):
    declaration: str
    offset: int
    size: int

    @property
    def name(self) -> str:
        return re.sub(r"\[[^]]*\]$", "", self.declaration).rpartition(" ")[2]


class Tracepoints:
    """Those of a module are here only if it was loaded in a kernel that was captured."""

    def __init__(self, formats: Formats) -> None:
        self.formats = formats

    def __contains__(self, name: str) -> bool:
        return name in self.formats

    def fields(self, name: str) -> list[Field]:
        return [Field(*field) for field in self.formats[name]]

    def record_bytes(self, name: str) -> int:
        """Return how far into its context a program may read."""
        return max((field.offset + field.size for field in self.fields(name)), default=0)

    @cached_property
    def _categories(self) -> dict[str, str]:
        parts = (name.partition("/") for name in self.formats)
        return {event: category for category, _, event in parts}

    def category_of(self, event: str) -> str | None:
        return self._categories.get(event)


class _UnreadableError(Exception):
    """The image's tables are not laid out as we know them."""


def formats_in(image: "LinkedImage", btf: Btf) -> Formats | None:
    """Read the tables from which the kernel makes tracefs as it boots."""
    try:
        formats = dict(_Reader(image, btf).events())
    except _UnreadableError:
        return None
    # A part of the table would make the other events seem to be missing.
    return formats if all(name in formats for name in _FIRST_AND_LATE_EVENTS) else None


class _Reader:
    def __init__(self, image: "LinkedImage", btf: Btf) -> None:
        self._image = image
        self._btf = btf
        self._offsets: dict[tuple[str, str], int] = {}

    def _offset(self, struct: str, member: str) -> int:
        if (struct, member) not in self._offsets:
            type = self._btf.find(fmt.STRUCT, struct)
            path = type.find_member(member) if type else None
            if not path:
                raise _UnreadableError
            self._offsets[struct, member] = sum(step.offset_bits for step in path) // 8
        return self._offsets[struct, member]

    def _size(self, struct: str) -> int:
        if not (type := self._btf.find(fmt.STRUCT, struct)):
            raise _UnreadableError
        return type.size_or_id

    def _pointer(self, address: int, struct: str, member: str) -> int:
        return self._image.number(address + self._offset(struct, member), 8)

    def _text(self, address: int) -> str:
        if not (text := self._image.text(address)):
            raise _UnreadableError
        return text

    def _is_event(self, call: int) -> bool:
        kind = self._pointer(call, "trace_event_call", "class")
        category = self._image.text(self._pointer(kind, "trace_event_class", "system"))
        return re.fullmatch(r"[\w-]+", category, re.ASCII) is not None

    def _calls(self) -> list[int]:
        """Find the table of all events, by following pointers back from one event's function."""
        image = self._image
        function = image.address_of("trace_event_raw_event_sched_switch")
        kinds = (
            at - self._offset("trace_event_class", "probe") for at in image.places_of(function)
        )
        calls = (
            at - self._offset("trace_event_call", "class")
            for kind in kinds
            for at in image.places_of(kind)
        )
        return max((image.table_with(call, self._is_event) for call in calls), key=len, default=[])

    def events(self) -> Iterator[tuple[str, list[tuple[str, int, int]]]]:
        for call in self._calls():
            kind = self._pointer(call, "trace_event_call", "class")
            # An event that cannot be registered is for ftrace's own use.
            if not self._pointer(kind, "trace_event_class", "reg"):
                continue
            category = self._text(self._pointer(kind, "trace_event_class", "system"))
            # One member is either the name or the tracepoint, which holds a pointer to the name.
            named = self._pointer(call, "trace_event_call", "name")
            event = self._image.text(self._pointer(named, "tracepoint", "name")) or self._text(
                named
            )
            if category != "syscalls":
                fields = self._fields(self._pointer(kind, "trace_event_class", "fields_array"))
                yield f"{category}/{event}", [*self._header, *fields]
            elif event.split("_", 2)[-1] in self._system_calls:
                yield f"{category}/{event}", [*self._header, *self._syscall_fields(call, event)]

    @cached_property
    def _header(self) -> list[tuple[str, int, int]]:
        if not (header := self._btf.find(fmt.STRUCT, "trace_entry")):
            raise _UnreadableError
        return [
            (f"{member.type.name} common_{member.name}", member.offset_bits // 8, size)
            for member in header.members
            if (size := member.type.size)
        ]

    def _fields(self, array: int) -> Iterator[tuple[str, int, int]]:
        struct, offset = "trace_event_fields", self._size("trace_entry")
        for number in range(_MOST_FIELDS):
            entry = array + number * self._size(struct)
            if not (type := self._pointer(entry, struct, "type")):
                return
            size, alignment = (
                self._image.number(entry + self._offset(struct, member), 4)
                for member in ("size", "align")
            )
            offset += -offset % max(alignment, 1)
            # The table writes an array's length after its type, and tracefs after its name.
            element, bracket, length = self._text(type).partition("[")
            if element.startswith(("__data_loc", "__rel_loc")):
                element, bracket, length = self._text(type), "", ""
            name = self._text(self._pointer(entry, struct, "name"))
            yield f"{element} {name}{bracket}{length}", offset, size
            offset += size

    def _syscall_fields(self, call: int, event: str) -> Iterator[tuple[str, int, int]]:
        yield "int __syscall_nr", self._offset("syscall_trace_enter", "nr"), 4
        if event.startswith("sys_exit_"):
            yield "long ret", self._offset("syscall_trace_exit", "ret"), 8
            return
        struct, data = "syscall_metadata", self._pointer(call, "trace_event_call", "data")
        # Later kernels keep the count in a single byte, with flags above it.
        count = self._image.number(data + self._offset(struct, "nb_args"), 1) & 7
        for at in range(0, 8 * count, 8):
            type, name = (
                self._text(self._image.number(self._pointer(data, struct, member) + at, 8))
                for member in ("types", "args")
            )
            yield f"{type} {name}", self._offset("syscall_trace_enter", "args") + at, 8

    @cached_property
    def _system_calls(self) -> set[str]:
        """A system call has events only if this architecture's own table lists it."""
        image = self._image
        for prefix, first in _FIRST_SYSCALLS.items():
            start = [image.address_of(prefix + name) for name in first]
            table = next(image.places_of(*start), None)
            if table is None:
                continue
            named = image.named_like(prefix)
            handlers = set(named.values())
            listed: set[int] = set()
            for slot in range(table, table + 8 * _MOST_SYSCALLS, 8):
                if (entry := image.number(slot, 8)) not in handlers:
                    break
                listed.add(entry)
            return {
                name.removeprefix(prefix)
                for name, address in named.items()
                if address in listed and name != f"{prefix}ni_syscall"
            }
        raise _UnreadableError
