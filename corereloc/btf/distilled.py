"""Module BTF that was built against a `.BTF.base` digest of its kernel, moved onto the real one."""

from corereloc.btf import format as fmt
from corereloc.btf import render
from corereloc.btf.reader import Btf
from corereloc.btf.types import Type
from corereloc.btf.writer import Writer, id_slots, record_words
from corereloc.errors import InputError


def rebase(split: bytes, digest: bytes, kernel: Btf, label: str) -> bytes:
    """Return the module's BTF as ordinary split BTF on top of `kernel`."""
    base = Btf(digest, label)
    module = Btf(split, label, base=base)
    embedded = {
        member.type.unwrap_arrays()[0]
        for kind in fmt.COMPOSITES
        for composite in module.of_kind(kind)
        for member in composite.members
    }
    kernel_ids = [0, *(_counterpart(stub, stub in embedded, kernel).id for stub in base)]
    shift = kernel.end_id - base.end_id
    writer = Writer(kernel.byte_order, kernel)
    for type in module:
        record = record_words(type)
        for slot in id_slots(type.kind, len(record)):
            id = module[record[slot]].id
            record[slot] = kernel_ids[id] if id < base.end_id else id + shift
        writer.append_renamed(module, record)
    return writer.finish()


def _counterpart(stub: Type, is_embedded: bool, kernel: Btf) -> Type:
    def named(*kinds: int) -> list[Type]:
        return [t for kind in kinds for t in kernel.flavors(kind, stub.name) if t.name == stub.name]

    if stub.kind == fmt.FWD:
        found = named(fmt.FWD, *fmt.COMPOSITES)
        found = [type for type in found if render.keyword(type) == render.keyword(stub)]
    elif stub.kind in fmt.COMPOSITES:
        found = named(*fmt.COMPOSITES)
        if is_embedded or len(found) > 1:
            found = [type for type in found if type.size == stub.size]
    else:
        found = [type for type in named(stub.kind) if type.size == stub.size]
        if stub.kind == fmt.INT:
            found = [type for type in found if type.encoding == stub.encoding]
    if len(found) != 1:
        raise InputError(
            stub.btf.label,
            f"needs `{render.declaration(stub)}`, which matches {len(found)} types of the kernel",
            "build the module for this kernel",
        )
    return found[0]
