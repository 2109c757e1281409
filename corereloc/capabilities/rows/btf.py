"""The BTF that a kernel has, and the kinds of record that it accepts from a program."""

from corereloc.btf import format as fmt
from corereloc.capabilities.row import Capability, Probe


def _kind(name: str, kind: int, since: str, witness: str) -> Capability:
    sentence = f"accepts {name.upper().replace('-', '_')} records in a program's BTF"
    return Capability(f"btf-{name}", sentence, since, Probe(btf_kind=kind), witnesses=(witness,))


BTF_FLOAT = _kind("float", fmt.FLOAT, "5.13", "btf_float_check_meta()")
BTF_DECL_TAG = _kind("decl-tag", fmt.DECL_TAG, "5.16", "struct btf_decl_tag")
BTF_TYPE_TAG = _kind("type-tag", fmt.TYPE_TAG, "5.17", "btf_check_type_tags()")
BTF_ENUM64 = _kind("enum64", fmt.ENUM64, "6.0", "struct btf_enum64")
EMPTY_DATASECS = Capability(
    "btf-empty-datasec",
    "accepts a program's BTF in which a data section has no named variable",
    "5.12",
    Probe(btf_kind=fmt.DATASEC),
)
