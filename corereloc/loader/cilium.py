"""Where cilium/ebpf 0.22 goes its own way.

A program alone is loaded as `LoadAndAssign` does, and an object as `NewCollection` does.
"""

from collections.abc import Iterator
from types import MappingProxyType
from typing import TYPE_CHECKING

from corereloc import elf
from corereloc.btf import format as fmt
from corereloc.btf import render
from corereloc.btf.types import Type
from corereloc.loader import attaching, externs, kconfig, legacy_maps, maps, old_releases, sections
from corereloc.loader.base import Loader, Novelty, Sections
from corereloc.loader.externs import Binding, Extern
from corereloc.loader.refusal import RefusedError
from corereloc.loader.sections import Hook
from corereloc.loader.target import Target
from corereloc.model.setup import Setup
from corereloc.model.verdict import ERROR, Finding
from corereloc.obj.object import BpfObject, Function
from corereloc.obj.references import symbols_by_site

if TYPE_CHECKING:
    from corereloc.loader.loaded import LoadedProgram

# A type for the value of one of these only describes the events, for bpf2go.
_WITHOUT_VALUES = ("ringbuf", "perf_event_array", "arena")
_OWN_VALUES = ("LINUX_KERNEL_VERSION", "LINUX_HAS_SYSCALL_WRAPPER")


class Cilium(Loader):
    tested_version = "0.22"
    reads_btf_since = MappingProxyType(
        {
            old_releases.FLOATS: "0.7",
            old_releases.TAGS: "0.9.2",
            old_releases.ENUM64: "0.10",
            old_releases.LAYOUT: "0.22",
            old_releases.LATER_KINDS: "0.23",
        }
    )
    loads_on_demand = True
    loads_btf_in_parts = True
    lowers_floats = False

    def require_form(self, obj: BpfObject) -> None:
        if (section := obj.elf.first(".struct_ops")) and section.size:
            message = "cilium/ebpf takes `.struct_ops.link`, but not `.struct_ops`"
            raise RefusedError(section.name, message)
        for symbol in set(symbols_by_site(obj).values()):
            home = obj.elf.sections[symbol.section % len(obj.elf.sections)]
            if home.name in (maps.ARENA_SECTION, ".jumptables"):
                raise RefusedError(home.name, f"cilium/ebpf cannot link section `{home.name}`")
            is_map = home.name == ".maps" or legacy_maps.holds_legacy_maps(home)
            if is_map and symbol.binding != elf.STB_GLOBAL:
                message = f"a map in `{home.name}` is static or weak, which cilium/ebpf refuses"
                raise RefusedError(home.name, message)

    def hook_for(self, section_name: str) -> Hook | None:
        return sections.hook_by_prefix(section_name)

    def autoloads(self, program: Function, hook: Hook | None) -> bool:
        """A leading `?` means nothing to it, and a program of no known type is passed over."""
        return hook is not None

    def makes_static(self, subprogram: Function) -> bool:
        return False

    def novelties(self, obj: BpfObject, sections: Sections) -> Iterator[Novelty]:
        for each in maps.defined_maps(obj, sections):
            if _describes_events(each) and (each.type, each.value_size) != ("perf_event_array", 4):
                yield Novelty("0.17", each.name, f"the `{each.type}` `{each.name}` has a value")

    def defined_maps(self, obj: BpfObject, sections: Sections) -> list[maps.Map]:
        found = super().defined_maps(obj, sections)
        for variable, _, _ in sections[".maps"].placements if ".maps" in sections else ():
            _require_fields(variable.name, variable.referent.bare.names)
        return [
            each._replace(value_size=0, value_type=None) if _describes_events(each) else each
            for each in found
        ]

    def as_created(self, wanted: maps.Map, page_bytes: int) -> maps.Map:
        """It rounds no ring buffer, so only a size that was assumed is made a valid one."""
        if wanted.type == "perf_event_array":
            return wanted._replace(key_size=wanted.key_size or 4, value_size=wanted.value_size or 4)
        if wanted.type in maps.MAPS_OF_MAPS:
            return wanted._replace(value_size=wanted.value_size or 4)
        return super().as_created(wanted, page_bytes) if wanted.was_sized else wanted

    def doubts_about(self, obj: BpfObject) -> Iterator[Finding]:
        for name in legacy_maps.with_extra_fields(obj):
            message = (
                f"map `{name}` sets fields after its flags, and cilium/ebpf creates it only if "
                "the application first reads them from `MapSpec.Extra`"
            )
            yield externs.doubt(name, message, "define the map with BTF, in `.maps`")

    def declared_externs(self, obj: BpfObject, sections: Sections) -> list[Extern]:
        declared = externs.declared_externs(obj, sections, allows_undefined=True)
        used = {symbol.name for symbol in symbols_by_site(obj).values() if not symbol.section}
        for extern in declared:
            if extern.is_kconfig and extern.is_weak and extern.name in used:
                message = f"`{extern.name}` is a weak __kconfig, which cilium/ebpf refuses"
                fix = "use a `const volatile`, and have the application set it"
                raise RefusedError(extern.name, message, fix)
            if not (extern.is_kconfig or extern.is_kfunc or extern.type.kind == fmt.VOID):
                message = f"`{extern.name}` is a __ksym with a type, which cilium/ebpf refuses"
                fix = "declare it `void`, and read it with bpf_probe_read_kernel()"
                raise RefusedError(extern.name, message, fix)
        return declared

    def fill_kconfig(self, options: list[Extern], target: Target, setup: Setup) -> kconfig.Kconfig:
        """It takes any name but its own two for a config option, and each of those must be set."""
        strong = [option._replace(is_weak=False) for option in options]
        filled = super().fill_kconfig(strong, target, setup)
        faults = {option.name: fault for option in options if (fault := _misfit(option, target))}
        others = (finding for finding in filled.findings if finding.subject not in faults)
        fix = "use a `const volatile`, and have the application set it"
        findings = [f._replace(fix=fix) if f.code == "missing-extern" else f for f in others]
        return filled._replace(findings=[*findings, *faults.values()])

    def bind(self, extern: Extern, target: Target) -> Binding:
        """A kfunc has no flavors, and even a weak one must have the kernel's prototype."""
        kernel = target.kernel
        if not extern.is_kfunc:
            return super().bind(extern, target)
        if kernel.external_btf and extern.is_weak:
            return Binding(False)
        return externs.bind_typed(
            extern, extern.name, kernel, target.capabilities, excuses_weak=False
        )

    def find_target(self, hook: Hook, program: str, target: Target) -> Type | Finding:
        if hook.attach_type in ("lsm_cgroup", "trace_fsession"):
            message = f"cilium/ebpf looks up no target for `{hook.family}` programs"
            return Finding("no-attach-target", ERROR, message, hook.family)
        if ":" in hook.target:
            message = f"cilium/ebpf takes all of `{hook.target}` for a function's name"
            fix = "leave the module out: every loaded one is searched"
            return Finding("no-attach-target", ERROR, message, hook.target, fix=fix)
        found = super().find_target(hook, program, target)
        if isinstance(found, Type) and _namesakes(found) > 1:
            message = f"the kernel has several functions named `{found.name}`"
            notes = ("cilium/ebpf refuses to choose between them",)
            return Finding("missing-target", ERROR, message, hook.target, notes=notes)
        return found

    def attachment(self, program: "LoadedProgram") -> attaching.Attachment | None:
        """`link.Kprobe` tries a name again with the architecture's prefix for syscalls."""
        wanted = super().attachment(program)
        if wanted is None or wanted.method != attaching.KPROBE or wanted.flaw:
            return wanted
        (name,) = wanted.names
        prefix = kconfig.syscall_prefix(program.kernel, program.capabilities.architecture)
        if prefix and name.startswith(("sys_", "compat_sys_")):
            return wanted._replace(names=(name, prefix.removesuffix("sys_") + name))
        return wanted


def _describes_events(defined: maps.Map) -> bool:
    return defined.type in _WITHOUT_VALUES and defined.value_type is not None


def _require_fields(name: str, fields: list[str]) -> None:
    if "numa_node" in fields:
        raise RefusedError(name, f"map `{name}` has `numa_node`, which cilium/ebpf does not take")
    for part in ("key", "value"):
        if part in fields and f"{part}_size" in fields:
            message = f"map `{name}` has both `{part}` and `{part}_size`, which cilium/ebpf refuses"
            raise RefusedError(name, message)


def _namesakes(function: Type) -> int:
    alike = function.btf.flavors(function.kind, function.name)
    return sum(other.name == function.name for other in alike)


def _misfit(option: Extern, target: Target) -> Finding | None:
    """Return what cilium/ebpf objects to in a `.kconfig` extern that libbpf would fill."""
    name, declared, config = option.name, option.declared.referent, target.kernel.config
    if name not in _OWN_VALUES and not name.startswith("CONFIG_"):
        message = f"cilium/ebpf knows no __kconfig extern `{name}`"
        return Finding("missing-extern", ERROR, message, name)
    if name in _OWN_VALUES:
        is_narrow = name == "LINUX_KERNEL_VERSION" and declared.size != 4
        fits, fix = declared.kind == fmt.INT and not is_narrow, "declare it as a plain `int`"
    else:
        is_letter = config is not None and config.get(name) in ("y", "m", "n")
        is_char = option.type.kind == fmt.INT and not option.type.encoding & fmt.INT_BOOL
        fits, fix = not (is_letter and is_char), "declare it as `enum libbpf_tristate`"
    if fits:
        return None
    message = f"cilium/ebpf cannot fill `{render.declaration(option.declared, name)}`"
    return Finding("incompatible-extern", ERROR, message, name, fix=fix)
