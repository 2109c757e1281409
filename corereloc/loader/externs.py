"""An object's externs, and the kernel symbols and kfuncs that they stand for."""

from typing import NamedTuple

from corereloc import elf
from corereloc.btf import format as fmt
from corereloc.btf import render
from corereloc.btf.types import Type
from corereloc.capabilities.kernel import Capabilities
from corereloc.kernel import whereabouts
from corereloc.kernel.target import Kernel
from corereloc.loader.datasec import KCONFIG, KSYMS, DataSection
from corereloc.loader.refusal import RefusedError
from corereloc.model.verdict import ERROR, WARNING, Finding
from corereloc.obj.object import BpfObject
from corereloc.relo import compat


class Extern(NamedTuple):
    name: str
    # A VAR, a FUNC for a kfunc, or void for a symbol that is merely undefined.
    declared: Type
    is_weak: bool
    is_kconfig: bool
    # Its place in the `.kconfig` map.
    offset: int = 0

    @property
    def type(self) -> Type:
        return self.declared.referent.bare

    @property
    def is_undefined(self) -> bool:
        return not self.declared.id

    @property
    def is_kfunc(self) -> bool:
        return self.declared.kind == fmt.FUNC


class Binding(NamedTuple):
    """What became of a ksym or kfunc. `is_present` is None if the kernel's files cannot tell."""

    is_present: bool | None
    # The kernel's VAR or FUNC. A ksym with no type has none, and gets its address when loaded.
    target: Type | None = None
    finding: Finding | None = None


def declared_externs(
    obj: BpfObject, sections: dict[str, DataSection], *, allows_undefined: bool = False
) -> list[Extern]:
    """Return them in libbpf's order: kconfig by alignment, size and name, then the rest by name."""
    homes = {
        placement.variable.name: (name, placement.variable)
        for name, section in sections.items()
        for placement in section.placements
        if placement.variable.kind in (fmt.VAR, fmt.FUNC)
        and placement.variable.linkage == fmt.LINKAGE_EXTERN
    }
    externs = []
    for symbol in filter(is_extern, obj.elf.symbols):
        home, declared = homes.get(symbol.name, ("", None))
        if declared is None or home not in (KCONFIG, KSYMS):
            if not allows_undefined:
                raise RefusedError(symbol.name, *undefined(symbol.name))
            declared = obj.btf[0]
        externs.append(
            Extern(symbol.name, declared, symbol.binding == elf.STB_WEAK, home == KCONFIG)
        )
    options, offset = [], 0
    for extern in sorted(
        (e for e in externs if e.is_kconfig), key=lambda e: (-_alignment(e), e.type.size, e.name)
    ):
        offset += -offset % _alignment(extern)
        options.append(extern._replace(offset=offset))
        offset += extern.type.size or 0
    return options + sorted((e for e in externs if not e.is_kconfig), key=lambda e: e.name)


def undefined(name: str) -> tuple[str, str]:
    """Return the message and the fix for a symbol that nothing gives a value."""
    return (
        f"`{name}` is used but not defined",
        "mark it __ksym or __kconfig, or link in its definition with `bpftool gen object`",
    )


def is_extern(symbol: elf.Symbol) -> bool:
    is_global = symbol.binding in (elf.STB_GLOBAL, elf.STB_WEAK)
    return not symbol.section and is_global and symbol.type == elf.STT_NOTYPE and bool(symbol.name)


def _alignment(option: Extern) -> int:
    """Also refuses the types that no config value fits."""
    element, lengths = option.type.unwrap_arrays()
    is_number = element.kind == fmt.INT and element.size in (1, 2, 4, 8)
    is_string = is_number and element.size == 1 and len(lengths) == 1 and 0 < lengths[0] < 1 << 20
    is_tristate = element.kind in fmt.ENUMS and element.name == "libbpf_tristate"
    if not element.size or not (is_string if lengths else is_number or is_tristate):
        declaration = render.declaration(option.declared, option.name)
        raise RefusedError(option.name, f"`{declaration}` is of no type that a config value has")
    return element.size


def bind(extern: Extern, kernel: Kernel, capabilities: Capabilities) -> Binding:
    if extern.is_undefined:
        # Its load is left as compiled, for the application to patch.
        return Binding(False)
    if extern.type.kind == fmt.VOID:
        return _bind_address(extern, kernel)
    name = fmt.essential(extern.name) if extern.is_kfunc else extern.name
    return bind_typed(extern, name, kernel, capabilities, excuses_weak=extern.is_kfunc)


def bind_typed(
    extern: Extern, name: str, kernel: Kernel, capabilities: Capabilities, *, excuses_weak: bool
) -> Binding:
    """With `excuses_weak`, a weak extern of another type than the kernel's is merely absent."""
    what = "kfunc" if extern.is_kfunc else "kernel variable"
    if kernel.external_btf:
        message = f"{what} `{extern.name}` needs the kernel's own BTF, even if it is weak"
        return Binding(False, finding=Finding("needs-kernel-btf", ERROR, message, extern.name))
    target = kernel.find(extern.declared.kind, name)
    if target is None and not capabilities.is_whole:
        return _untold(extern, "this BTF is not a whole kernel's", "give the kernel's full BTF")
    if target is None:
        if not extern.is_weak and whereabouts.may_be_in_unseen_btf(
            kernel, extern.declared.kind, name
        ):
            return Binding(None, finding=in_unseen_module(name, f"{what} `{name}`"))
        return _absent(extern, f"the kernel has no {what} `{name}`")
    try:
        fits = compat.types_compatible(extern.type, target.referent.bare)
    except compat.TooDeepError:
        fits = False
    if fits:
        return Binding(True, target)
    if excuses_weak and extern.is_weak:
        return Binding(False)
    finding = Finding(
        "incompatible-extern",
        ERROR,
        f"{what} `{name}` has another type in the kernel",
        name,
        expected=render.declaration(extern.declared, extern.name),
        found=render.declaration(target, name),
        fix="declare each form as a __weak flavor, and choose with bpf_ksym_exists()"
        if excuses_weak
        else "declare it with the kernel's type; __weak does not excuse a mismatch",
    )
    return Binding(False, finding=finding)


def _bind_address(extern: Extern, kernel: Kernel) -> Binding:
    if kernel.symbols is None:
        return _untold(extern, "only kallsyms can tell whether it exists", "add --symbols FILE")
    count = kernel.symbols.count(extern.name)
    hides_data = kernel.config and kernel.config.get("CONFIG_KALLSYMS_ALL") is None
    is_section_bound = extern.name.startswith(("__start_", "__stop_"))
    if hides_data and not (is_section_bound or kernel.symbols.has_function(extern.name)):
        count = 0
    if count > 1:
        message = f"the kernel has {count} symbols named `{extern.name}`"
        return Binding(False, finding=Finding("missing-extern", ERROR, message, extern.name))
    if count:
        return Binding(True)
    if kernel.find(fmt.FUNC, extern.name) not in (None, kernel.btf.find(fmt.FUNC, extern.name)):
        return Binding(True)
    if whereabouts.is_in_module_symbols(kernel, fmt.FUNC, extern.name):
        return Binding(True)
    if not extern.is_weak and whereabouts.may_be_in_unseen_module(kernel, fmt.VAR, extern.name):
        return Binding(None, finding=in_unseen_module(extern.name, f"`{extern.name}`"))
    return _absent(extern, f"the kernel's kallsyms has no `{extern.name}`")


def _absent(extern: Extern, message: str) -> Binding:
    if extern.is_weak:
        return Binding(False)
    fix = "declare it __weak, and test it with bpf_ksym_exists() before use"
    notes = ("the loader resolves an extern even if only dead code uses it",)
    return Binding(
        False, finding=Finding("missing-extern", ERROR, message, extern.name, notes=notes, fix=fix)
    )


def _untold(extern: Extern, why: str, fix: str) -> Binding:
    if extern.is_weak:
        return Binding(None)
    return Binding(None, finding=doubt(extern.name, f"`{extern.name}` must exist, and {why}", fix))


def in_unseen_module(subject: str, what: str) -> Finding:
    message = f"{what} may be in a module, and the kernel came without its modules"
    return doubt(subject, message, whereabouts.SUPPLY_MODULES)


def doubt(subject: str, message: str, fix: str | None = None) -> Finding:
    """The reason for an `unknown` verdict."""
    return Finding("undecided", WARNING, message, subject, fix=fix)
