"""The arguments that a program declares through BPF_PROG or BPF_KPROBE.

The macros leave only a context pointer in the BTF, but the object carries their line of source.
"""

import re
from typing import NamedTuple

from corereloc.btf import format as fmt
from corereloc.btf.types import Type, per_type
from corereloc.loader.loaded import LoadedProgram
from corereloc.obj.object import BpfObject, Function, per_object
from corereloc.rules.types import pointee_of

_MACRO = re.compile(r"\bBPF_(?:PROG|KPROBE)\(\s*\w+\s*,([^()]*)(\)?)")
_SMALL_INTEGER = re.compile(
    r"(const )?((un)?signed )?(int|short|char|bool|unsigned|_*[us](8|16|32)|umode_t) \w+"
)
_RESULT_NAMES = re.compile(r".*\b(ret|retval|rc|res|result)")


class Declared(NamedTuple):
    text: str
    # Only a last parameter can be the hooked function's result.
    is_last: bool

    @property
    def is_typed_pointer(self) -> bool:
        """`void *` claims nothing: programs use it for a slot whose meaning varies."""
        return "*" in self.text and not self.text.startswith("void")

    @property
    def is_small_integer(self) -> bool:
        return _SMALL_INTEGER.fullmatch(self.text) is not None

    @property
    def is_result(self) -> bool:
        return self.is_last and _RESULT_NAMES.fullmatch(self.text) is not None


def declared_arguments(obj: BpfObject, program: Function) -> list[Declared]:
    """Return those that stand on the declaration's first line."""
    known = _known(obj)
    if program not in known:
        known[program] = _parse(obj, program)
    return known[program]


@per_object
def _known(_obj: BpfObject) -> dict[Function, list[Declared]]:
    return {}


def _parse(obj: BpfObject, program: Function) -> list[Declared]:
    location = obj.line_at(program.start)
    found = _MACRO.search(location.text) if location else None
    if not found:
        return []
    *whole, last = (" ".join(part.split()) for part in found[1].split(","))
    declared = [Declared(text, False) for text in whole]
    # With no closing bracket, the last one may go on in the next line.
    return [*declared, Declared(last, True)] if found[2] else declared


def declared_context(program: LoadedProgram) -> Type | None:
    """Return the struct that a program declares its context as."""
    declared = program.linkage.declarations.get(program.function)
    return _context_of(declared) if declared else None


@per_type
def _context_of(function: Type) -> Type | None:
    parameters = function.referent.parameters
    context = pointee_of(parameters[0].type) if parameters else None
    return context if context and context.kind == fmt.STRUCT else None
