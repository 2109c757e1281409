"""Where aya 0.13 goes its own way, and what 0.14 adds.

An application is taken to call `allow_unsupported_maps`, and to load each program against the
target that its section names.
"""

from collections.abc import Iterator
from types import MappingProxyType

from corereloc.btf import format as fmt
from corereloc.btf.types import Type
from corereloc.loader import externs, legacy_maps, maps, old_releases, sections
from corereloc.loader.base import Loader, Novelty, Sections
from corereloc.loader.datasec import KCONFIG, KSYMS
from corereloc.loader.refusal import RefusedError
from corereloc.loader.sections import Hook
from corereloc.loader.target import Target
from corereloc.model.verdict import ERROR, Finding
from corereloc.obj.object import BpfObject, Function

# Anything may follow these, after a slash.
_KINDS = (
    *("kprobe", "kretprobe", "uprobe", "uprobe.s", "uretprobe", "uretprobe.s", "tracepoint", "tp"),
    *("raw_tracepoint", "raw_tp", "tp_btf", "fentry", "fentry.s", "fexit", "fexit.s", "freplace"),
    *("lsm", "lsm.s", "socket", "classifier", "sk_msg", "sockops", "sk_lookup", "lirc_mode2"),
    "perf_event",
)
_KINDS_OF_0_14 = ("lsm_cgroup", "flow_dissector", "sk_reuseport", "iter", "iter.s")
# For these the second part of the name counts too.
_KINDS_IN_TWO_PARTS = ("xdp", "xdp.frags", "sk_skb", "cgroup", "cgroup_skb")
_ONLY_FOR_LIBBPF = ("sk_skb", "sk_skb/verdict")
_REDIRECT_MAPS = ("cpumap", "devmap", "devmap_hash")
_COMPILER_BUILTINS = ("memset", "memcpy", "memmove", "memcmp")


class Aya(Loader):
    tested_version = "0.13.1"
    reads_btf_since = MappingProxyType(
        {
            old_releases.FLOATS: "0.10.4",
            old_releases.TAGS: "0.10.7",
            old_releases.ENUM64: "0.12",
            old_releases.LATER_KINDS: "0.15",
        }
    )
    mends_rust_btf = True
    goes_on_without_btf = True
    default_license = b"GPL"

    def require_form(self, obj: BpfObject) -> None:
        for name in dict.fromkeys(program.section.name for program in obj.programs):
            if self.hook_for(name) is None:
                message = f"aya refuses an object with a section named `{name}`"
                raise RefusedError(name, message, "use one of aya's section names")
        # Its source takes these after 0.14.
        if self.release.version is None or self.release.is_older_than("0.15"):
            for section in obj.btf.of_kind(fmt.DATASEC):
                if section.name in (KCONFIG, KSYMS):
                    message = f"the object has externs in `{section.name}`, and aya resolves none"
                    raise RefusedError(section.name, message)

    def hook_for(self, section_name: str) -> Hook | None:
        kind, *rest = section_name.split("/")
        if kind in _KINDS_IN_TWO_PARTS:
            name = "/".join((kind, *rest[:1]))
            is_known = name not in _ONLY_FOR_LIBBPF and not name.endswith("_unix")
            return sections.hook_for(name) if is_known else None
        if kind in _KINDS or kind in _KINDS_OF_0_14:
            return sections.hook_for(section_name) or sections.hook_for(kind)
        return None

    def autoloads(self, program: Function, hook: Hook | None) -> bool:
        return hook is not None

    def makes_static(self, subprogram: Function) -> bool:
        return subprogram.name in _COMPILER_BUILTINS

    def novelties(self, obj: BpfObject, sections: Sections) -> Iterator[Novelty]:
        for name in dict.fromkeys(program.section.name for program in obj.programs):
            if name.partition("/")[0] in _KINDS_OF_0_14:
                yield Novelty("0.14", name, f"the object has a section named `{name}`")
        for each in maps.defined_maps(obj, sections, is_strict=False):
            if each.inner:
                yield Novelty("0.14", each.name, f"map `{each.name}` holds maps")
            elif each.type == "ringbuf" and each.value_size:
                yield Novelty("0.14", each.name, f"the `ringbuf` `{each.name}` has a value")

    def defined_maps(self, obj: BpfObject, sections: Sections) -> list[maps.Map]:
        """It passes over fields that it does not know, and fills no program array."""
        found = legacy_maps.legacy_maps(obj) + maps.defined_maps(obj, sections, is_strict=False)
        return [each._replace(slots=()) for each in found]

    def as_created(self, wanted: maps.Map, page_bytes: int) -> maps.Map:
        if wanted.type == "ringbuf":
            wanted = wanted._replace(value_size=0, value_type=None)
        elif wanted.type in _REDIRECT_MAPS:
            # It makes room for a program's id, which every kernel with BTF has.
            wanted = wanted._replace(value_size=8)
        elif wanted.data is not None:
            wanted = wanted._replace(value_type=None)
        return super().as_created(wanted, page_bytes)

    def declared_externs(self, obj: BpfObject, sections: Sections) -> list[externs.Extern]:
        return externs.declared_externs(obj, sections, allows_undefined=True)

    def find_target(self, hook: Hook, program: str, target: Target) -> Type | Finding:
        if not hook.target and hook.program_type != "ext":
            message = f"the application tells aya what to load `{program}` against"
            return externs.doubt(program, message, f"add --attach {program}=TARGET")
        found = super().find_target(hook, program, target)
        if isinstance(found, Type) and found.btf.module:
            message = f"`{hook.target}` is in module {found.btf.module}, and aya reads only vmlinux"
            return Finding("missing-target", ERROR, message, hook.target, fix="use a kprobe")
        return found
