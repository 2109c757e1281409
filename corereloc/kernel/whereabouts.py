"""Where a name may be, when a kernel's BTF lacks it: perhaps in a module that we cannot see."""

import os
from fnmatch import fnmatchcase
from functools import lru_cache

from corereloc.btf import format as fmt
from corereloc.kernel import module_names
from corereloc.kernel.modules import TRACEPOINT_SYMBOL
from corereloc.kernel.target import Kernel
from corereloc.recording import one_question

SUPPLY_MODULES = "give the kernel's package, or add its modules with --module"
NO_KNOWN_MODULE = "no module that we know of has it; if one of yours does, add that with --module"
TRACEPOINT_TYPE = "btf_trace_"


@one_question
def came_with_modules(kernel: Kernel) -> bool:
    """Files that are named one by one say nothing of the kernel's other modules."""
    if kernel.is_of_machine:
        return True
    picked = sum(
        not (os.path.isdir(p) or p.endswith((".deb", ".rpm"))) for p in kernel.extras.modules
    )
    return kernel.modules is not None and kernel.modules.count > picked


@lru_cache(maxsize=4096)
def is_known_in_modules(kind: int, name: str) -> bool:
    is_symbol = kind in (fmt.FUNC, fmt.VAR)
    key = module_names.symbol_key(name) if is_symbol else module_names.type_key(name)
    return key in module_names.known_in_modules()


@one_question
def may_be_in_unseen_module(kernel: Kernel, kind: int, name: str) -> bool:
    """Whether real kernels keep this name in a module, and this one's were not supplied."""
    if not is_known_in_modules(kind, name) or came_with_modules(kernel):
        return False
    # Without CONFIG_MODULES, the struct is only declared.
    return kernel.btf.find(fmt.STRUCT, "module") is not None


@one_question
def can_have_module_btf(kernel: Kernel) -> bool:
    module = kernel.btf.find(fmt.STRUCT, "module") if kernel.shows_module_btf else None
    return module is not None and "btf_data" in module.names


@one_question
def may_be_in_unseen_btf(kernel: Kernel, kind: int, name: str) -> bool:
    """Whether a loader might find this name in the BTF of a module that was not supplied."""
    return can_have_module_btf(kernel) and may_be_in_unseen_module(kernel, kind, name)


@one_question
def has_unseen_btf(kernel: Kernel) -> bool:
    """Whether the kernel may have modules with BTF that were not supplied."""
    return can_have_module_btf(kernel) and not came_with_modules(kernel)


@one_question
def is_in_module_symbols(kernel: Kernel, kind: int, name: str) -> bool:
    """Whether a supplied module with no BTF has this function, or this tracepoint's typedef."""
    if kernel.modules is None:
        return False
    symbols = kernel.modules.symbols_without_btf
    if kind == fmt.FUNC:
        return symbols.has_function(name)
    return symbols.count(TRACEPOINT_SYMBOL + name.removeprefix(TRACEPOINT_TYPE)) > 0


@one_question
def module_with(kernel: Kernel, kind: int, name: str) -> str | None:
    """Return a supplied module that has this function, or this tracepoint's typedef.

    A hook needs no BTF, so this holds for a loader that may not open modules' BTF too.
    """
    if kernel.modules is None:
        return None
    for type in kernel.modules.flavors(kind, name):
        if type.name == name:
            return type.btf.module
    is_function = kind == fmt.FUNC
    symbol = name if is_function else TRACEPOINT_SYMBOL + name.removeprefix(TRACEPOINT_TYPE)
    return kernel.modules.holder_without_btf(symbol)


@one_question
def module_matching(kernel: Kernel, glob: str) -> str | None:
    """Return the first supplied module that has a function whose name matches a glob."""
    modules = kernel.modules
    if modules is None:
        return None
    if "*" not in glob and "?" not in glob:
        return module_with(kernel, fmt.FUNC, glob)
    for module in modules.with_btf:
        names = modules.btf(module).names_of(frozenset([fmt.FUNC])).values()
        if any(fnmatchcase(name, glob) for name in names):
            return module
    return None
