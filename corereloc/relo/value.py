"""Measures what a relocation asks for. The same rules serve the local side and the target's."""

from typing import NamedTuple

from corereloc.btf import format as fmt
from corereloc.btf.types import Member, Type, make
from corereloc.obj.insn import U32
from corereloc.relo import kinds
from corereloc.relo.causes import Invalid
from corereloc.relo.spec import Enumerator, Spec


class Measurement(NamedTuple):
    number: int
    # Whether the compiler must have put this very number in the instruction.
    is_certain: bool = True
    # For the byte offset of a plain field: the width of one load from it.
    load_bytes: int = 0
    # Loads may change width only between two pointers or two unsigned integers.
    resize_class: int = fmt.VOID


def measure(spec: Spec, kind: int) -> Measurement | Invalid:
    if kind in kinds.GUARDS:
        return Measurement(1)
    if kind in (kinds.LOCAL_TYPE_ID, kinds.TARGET_TYPE_ID):
        # Linking renumbers types without touching the instructions.
        return Measurement(spec.root.id, is_certain=False)
    last = spec.steps[-1] if spec.steps else None
    if isinstance(last, Enumerator):
        return Measurement(last.type.raw_enum_value(last.position))
    if isinstance(last, Member) and last.width_bits:
        return _measure_bitfield(spec, last, kind)
    type = last.type.bare if last else spec.root
    size = type.size
    if size is None:
        return Invalid("the type has no size")
    if kind in (kinds.BYTE_SZ, kinds.TYPE_SIZE):
        return Measurement(size)
    if kind == kinds.BYTE_OFF:
        load_bytes = type.unwrap_arrays()[0].size if type.kind == fmt.ARRAY else size
        return make(
            Measurement, (spec.offset_bits // 8, True, load_bytes or 0, _resize_class(type))
        )
    if not isinstance(last, Member):
        return Invalid(f"`{kinds.name(kind)}` cannot be asked of an array element")
    return _measure_bits(spec, type, kind, spec.offset_bits // 8, size, size * 8)


def measure_as_declared(enumerator: Enumerator) -> Measurement:
    """libbpf extends the top bit of any 32-bit enumerator. Others do so only for a signed one."""
    number = enumerator.type.raw_enum_value(enumerator.position)
    is_narrow = enumerator.type.kind == fmt.ENUM and not enumerator.type.flag
    return Measurement(number & U32 if is_narrow else number)


def _resize_class(type: Type) -> int:
    if type.kind == fmt.PTR or (type.kind == fmt.INT and type.encoding != fmt.INT_SIGNED):
        return type.kind
    return fmt.VOID


def bitfield_unit(offset_bits: int, member: Member) -> tuple[int, int] | None:
    """Return the offset and size of the smallest aligned load that covers a bitfield."""
    size = member.type.size
    while size:
        offset = offset_bits // 8 // size * size
        if offset_bits + member.width_bits <= (offset + size) * 8:
            return offset, size
        size = size * 2 if size < 8 else None
    return None


def _measure_bitfield(spec: Spec, member: Member, kind: int) -> Measurement | Invalid:
    unit = bitfield_unit(spec.offset_bits, member)
    if unit is None:
        return Invalid(f"no aligned load of up to 8 bytes covers the bitfield `{member.name}`")
    return measure_in_unit(spec, member, kind, *unit)


def measure_in_unit(spec: Spec, member: Member, kind: int, offset: int, size: int) -> Measurement:
    """Measure a bitfield that is loaded with the `size` bytes at `offset`."""
    if kind in (kinds.BYTE_OFF, kinds.BYTE_SZ):
        value = Measurement(offset if kind == kinds.BYTE_OFF else size)
    else:
        value = _measure_bits(spec, member.type.bare, kind, offset, size, member.width_bits)
    # The compiler may choose another unit than the loader does.
    return value._replace(is_certain=kind in (kinds.SIGNED, kinds.RSHIFT))


def _measure_bits(
    spec: Spec, type: Type, kind: int, offset: int, size: int, width: int
) -> Measurement:
    """The sign and the shifts that extract `width` bits from `size` bytes loaded at `offset`."""
    if kind == kinds.SIGNED:
        return Measurement(int(type.is_signed))
    if kind == kinds.RSHIFT:
        return Measurement((64 - width) & U32)
    skipped_bits = spec.offset_bits - offset * 8
    if type.btf.byte_order == "little":
        return Measurement((64 - skipped_bits - width) & U32)
    return Measurement(((8 - size) * 8 + skipped_bits) & U32)
