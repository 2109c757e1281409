"""Follows where kernel addresses come from, and notes how kernel data is read through them."""

from corereloc.relo import kinds
from corereloc.relo.relocation import CoreRelocation
from corereloc.verifier import facts, values
from corereloc.verifier.observer import Observer
from corereloc.verifier.values import (
    OWN_MEMORY,
    Address,
    ContextWord,
    Offset,
    Pointer,
    Scalar,
    Value,
    address_of,
    why,
)

_SIZES = (kinds.BYTE_SZ, kinds.TYPE_SIZE)


def is_relocated_size(value: Value) -> bool:
    source = type(value) is not int and why(value)
    return isinstance(source, CoreRelocation) and source.kind in _SIZES


def _is_own_copy(pointer: Pointer) -> bool:
    """A global variable may well be laid out for the kernel, by the application."""
    if pointer.kind == values.MAP_VALUE:
        return not pointer.target.is_data
    return pointer.kind == values.STACK


class Provenance:
    def __init__(self, observer: Observer) -> None:
        self._observer = observer

    def stepped(self, address: Address, by: Value, step: int | None, site: int) -> Address:
        """Add a number that is no field's offset. `step` is its value, if it is constant."""
        if step is not None and not why(by):
            extra = None if address.extra is None else address.extra + step
            return Address(address.origin, address.field, extra)
        held_in = address.field or address.origin
        if isinstance(held_in, CoreRelocation) and step is None and not is_relocated_size(by):
            reach, multiple = None, 1
            if isinstance(by, Scalar) and by.bounds != values.UNKNOWN.bounds:
                possible = by.bounds.bits.possible
                reach, multiple = by.bounds.wide.high, possible & -possible
            self._observer.note(
                facts.Stepped(held_in, address.field is None, reach, multiple), site
            )
        return Address(address.origin, address.field, None)

    def at_field(self, base: Value, offset: Offset, site: int) -> Address | None:
        """Add a field's offset to anything."""
        field, note = offset.fields[0] if len(offset.fields) == 1 else None, self._observer.note
        address = address_of(base)
        if isinstance(base, Pointer):
            if field and _is_own_copy(base) and not base.shift:
                note(facts.Based(OWN_MEMORY, field), site)
            if base.kind in (values.STACK, values.CONTEXT):
                return None
        if address is not None:
            if field and address.field is None and address.extra == 0:
                note(facts.Based(address.origin, field), site)
            elif address.field and address.field.ends_at_array and address.extra is not None:
                note(facts.Stepped(address.field, False, 0), site)
        return Address(None, field)

    def direct_access(
        self, base: Value, offset: Offset, size: int, site: int, *, is_store: bool
    ) -> Address | None:
        """Note a load or store that has the relocation on itself."""
        observer, field = self._observer, offset.fields[0]
        function = observer.obj.function_of(site)
        observer.note(facts.Read(field, function, size, is_direct=True, is_store=is_store), site)
        self.at_field(base, offset, site)
        if isinstance(base, Pointer) and base.kind == values.CONTEXT:
            observer.note(facts.ContextRead(0, size, field), site)
        return Address(field) if size == 8 else None

    def read(
        self,
        source: Value,
        offset: int,
        length: int | None,
        site: int,
        is_store: bool = False,
        is_string: bool = False,
    ) -> Address | None:
        """Note a read of memory, and return what is known of the first 8 bytes."""
        if type(source) is Pointer and source.kind is values.CONTEXT:
            return self._read_context(source, offset, length, site, is_store, is_string)
        address, observer = address_of(source), self._observer
        if address is None:
            return None
        extra = None if address.extra is None else address.extra + offset
        if address.field:
            function = observer.obj.function_of(site)
            observer.note(
                facts.Read(address.field, function, length, extra, False, is_store, is_string), site
            )
            return Address(address.field) if length == 8 and extra == 0 else None
        if address.origin and extra is not None and length and not is_string:
            observer.note(facts.Unrelocated(address.origin, extra, length), site)
        return None

    def _read_context(
        self,
        context: Pointer,
        offset: int,
        length: int | None,
        site: int,
        is_store: bool,
        is_string: bool,
    ) -> Address | None:
        if context.variable or len(context.shift) > 1:
            return None
        observer, extra = self._observer, context.offset + offset
        fields = context.shift[0].fields if context.shift else ()
        for field in fields or (None,):
            observer.note(facts.ContextRead(extra, length or 0, field), site)
            if field:
                function = observer.obj.function_of(site)
                observer.note(
                    facts.Read(field, function, length, extra, False, is_store, is_string), site
                )
        if length != 8 or (fields and (extra or len(fields) > 1)):
            return None
        return Address(fields[0] if fields else ContextWord(extra))
