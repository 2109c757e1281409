"""Whether a kernel has something that a user names: a capability, function, type or member."""

import re
from difflib import get_close_matches

from corereloc.btf import format as fmt
from corereloc.btf.types import Type
from corereloc.capabilities import helpers
from corereloc.capabilities.helper_names import NUMBERS
from corereloc.capabilities.inference import all_of
from corereloc.capabilities.kernel import Capabilities
from corereloc.capabilities.rows import all_rows
from corereloc.errors import InputError
from corereloc.kernel import whereabouts
from corereloc.kernel.target import Kernel
from corereloc.recording import one_question

_KINDS = {
    "struct": (fmt.STRUCT,),
    "union": (fmt.UNION,),
    "enum": tuple(fmt.ENUMS),
    "typedef": (fmt.TYPEDEF,),
}
_ANY_TYPE = tuple(kind for kinds in _KINDS.values() for kind in kinds)
_NAME = re.compile(rf"(?:({'|'.join(_KINDS)}) +)?(\w+)((?:\.\w+)*)|(\w+)\(\)", re.ASCII)
_FORMS = (
    "write a capability from `corereloc explain capabilities`, "
    "NAME() for a function, `struct NAME`, or TYPE.MEMBER"
)


def require_valid(name: str) -> None:
    """Any word could be some kernel's function, so only a near miss is taken for a typo."""
    rows = all_rows()
    if name in rows:
        return
    is_word = name.isidentifier() and name.isascii()
    if is_word:
        spelt = name.lower().replace("_", "-").removeprefix("bpf-map-type-")
        wanted = (spelt, f"{spelt}s", f"map-{spelt}", f"program-{spelt}")
        near = [row for row in rows if row.replace("_", "-") in wanted]
        if near:
            remedy = f"write `{near[0]}` for the capability, or `{name}()` for a function"
            raise InputError(name, "is not quite a capability's name", remedy)
    elif not _NAME.fullmatch(name):
        near = get_close_matches(name, rows, 1)
        remedy = f"did you mean `{near[0]}`?" if near else _FORMS
        raise InputError(name, "is no capability, function, type or member", remedy)


def any_of(*answers: bool | None) -> bool | None:
    if True in answers:
        return True
    return None if None in answers else False


@one_question
def has(kernel: Kernel, capabilities: Capabilities, name: str) -> bool | None:
    """Return None if the kernel's files do not tell."""
    if row := all_rows().get(name):
        return capabilities.has(row)
    parts = _NAME.fullmatch(name)
    if parts is None:
        return None
    keyword, type_name, path, function = parts.groups()
    if function:
        return _has_function(kernel, capabilities, function)
    members = path.split(".")[1:]
    as_type = _has_type(kernel, capabilities, _KINDS.get(keyword, _ANY_TYPE), type_name, members)
    if keyword or members or name.startswith(whereabouts.TRACEPOINT_TYPE):
        return as_type
    if name.startswith("CONFIG_"):
        return capabilities.files.is_set(name)
    if name.removeprefix("bpf_") in NUMBERS:
        # Some helpers share their name with a struct that came before them.
        return _has_function(kernel, capabilities, name)
    return any_of(as_type, _has_function(kernel, capabilities, name), _has_enumerator(kernel, name))


def _has_enumerator(kernel: Kernel, name: str) -> bool:
    if not (name.isupper() or name.startswith("BPF_")):
        return False
    return any(name in enum.names for kind in fmt.ENUMS for enum in kernel.btf.of_kind(kind))


def _has_function(kernel: Kernel, capabilities: Capabilities, name: str) -> bool | None:
    """BTF omits many functions, and lists some that were inlined, so symbols have the last word."""
    if name.startswith("bpf_") and (number := NUMBERS.get(name.removeprefix("bpf_"))):
        files = capabilities.files
        return all_of((helpers.is_in_source(number, files), helpers.is_built(number, files)))
    symbols, described = kernel.symbols, kernel.find(fmt.FUNC, name)
    if symbols and symbols.has_function(name):
        return True
    if described and (symbols is None or described.btf.module):
        return True
    if whereabouts.is_in_module_symbols(kernel, fmt.FUNC, name):
        return True
    if symbols is None or whereabouts.may_be_in_unseen_module(kernel, fmt.FUNC, name):
        return None
    return False


def _has_type(
    kernel: Kernel,
    capabilities: Capabilities,
    kinds: tuple[int, ...],
    name: str,
    members: list[str],
) -> bool | None:
    candidates = [type for kind in kinds for type in kernel.candidates(kind, name)]
    if any(_has_members(type, members) for type in candidates):
        return True
    if candidates:
        return None if capabilities.is_minimized else False
    is_tracepoint = name.startswith(whereabouts.TRACEPOINT_TYPE)
    if is_tracepoint and whereabouts.is_in_module_symbols(kernel, fmt.TYPEDEF, name):
        return True
    if not capabilities.is_whole:
        return None
    if is_tracepoint:
        is_unseen = whereabouts.may_be_in_unseen_module(kernel, fmt.TYPEDEF, name)
        are_listed = kernel.btf.find(fmt.TYPEDEF, "btf_trace_sched_switch") is not None
        return None if is_unseen or not are_listed else False
    return None if whereabouts.may_be_in_unseen_btf(kernel, kinds[0], name) else False


def _has_members(type: Type, members: list[str]) -> bool:
    for at, name in enumerate(members):
        type = type.bare
        if type.kind in fmt.ENUMS:
            return members[at:] == [name] and name in type.names
        path = type.find_member(name) if type.kind in fmt.COMPOSITES else None
        if not path:
            return False
        type = path[-1].type
    return True
