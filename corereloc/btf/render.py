"""Types as C text."""

from corereloc.btf import format as fmt
from corereloc.btf.types import Member, Type
from corereloc.recording import one_question

_KEYWORDS = {fmt.STRUCT: "struct", fmt.UNION: "union", fmt.ENUM: "enum", fmt.ENUM64: "enum"}
_QUALIFIERS = {fmt.CONST: "const", fmt.VOLATILE: "volatile", fmt.RESTRICT: "restrict"}
# Deep enough for any real declaration, and small enough to bound a cyclic one.
_MOST_LEVELS = 12
_MOST_PARAMETERS = 16


def keyword(type: Type) -> str:
    """Return `struct`, `union` or `enum`, or nothing for a type that C names without one."""
    if type.kind == fmt.FWD:
        return "union" if type.flag else "struct"
    return _KEYWORDS.get(type.kind, "")


@one_question
def declaration(type: Type, name: str = "", prototypes: int = 2) -> str:
    """Return the C that declares `name` to be of this type, or the type alone with no name."""
    qualifiers: list[str] = []
    for _ in range(_MOST_LEVELS):
        if type.kind in _QUALIFIERS:
            qualifiers.append(_QUALIFIERS[type.kind])
        elif type.kind == fmt.PTR:
            name = "*" + " ".join([*qualifiers, name]).strip()
            qualifiers = []
        elif type.kind in (fmt.ARRAY, fmt.FUNC_PROTO):
            name = f"({name})" if name.startswith("*") else name
            if type.kind == fmt.ARRAY:
                name, type = f"{name}[{type.length or ''}]", type.element
                continue
            name += f"({_parameters(type, prototypes - 1)})"
        elif type.kind not in (fmt.TYPE_TAG, fmt.FUNC, fmt.VAR):
            break
        type = type.referent
    base = "void" if type.kind == fmt.VOID else f"{keyword(type)} {type.name or '{...}'}".strip()
    return " ".join([*dict.fromkeys(qualifiers), base, name]).strip()


def _parameters(prototype: Type, prototypes: int) -> str:
    if prototypes < 0 or prototype.vlen > _MOST_PARAMETERS:
        return "..."
    listed = [
        "..." if type.kind == fmt.VOID else declaration(type, name, prototypes)
        for name, type in prototype.parameters
    ]
    return ", ".join(listed) or "void"


def member_declaration(member: Member) -> str:
    text = declaration(member.type, member.name)
    return f"{text}:{member.width_bits}" if member.width_bits else text


def located(type: Type) -> str:
    """Name a target's type so that it can be told from others of its name."""
    place = f" in module {type.btf.module}" if type.btf.module else ""
    return f"{declaration(type)} [{type.id}]{place}"
