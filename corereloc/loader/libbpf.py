"""Where libbpf 1.7 goes its own way."""

from types import MappingProxyType

from corereloc import elf
from corereloc.loader import old_releases, sections
from corereloc.loader.base import Loader
from corereloc.loader.legacy_maps import holds_legacy_maps
from corereloc.loader.refusal import RefusedError
from corereloc.obj.object import BpfObject, Function
from corereloc.obj.references import calls_of


class Libbpf(Loader):
    tested_version = "1.7"
    reads_btf_since = MappingProxyType(
        {
            old_releases.FLOATS: "0.4",
            old_releases.TAGS: "0.6",
            old_releases.ENUM64: "1.0",
            old_releases.LATER_KINDS: "1.8",
        }
    )
    attaches_by_section = True
    poisons_skipped_maps = True
    retypes_context_arguments = True

    def require_form(self, obj: BpfObject) -> None:
        # Release 1.0 dropped legacy maps, and section names that only start as they should.
        if not self.release.is_older_than("1.0"):
            for section in filter(holds_legacy_maps, obj.elf.sections):
                message = (
                    f"the object defines maps in a section named `{section.name}`, "
                    "which libbpf refuses"
                )
                raise RefusedError("maps", message, "define them with BTF, in `.maps`")
        for program in obj.functions:
            if program.section.name != ".text" and program.symbol.binding == elf.STB_LOCAL:
                raise RefusedError(program.name, f"program `{program.name}` is static")
        for caller, calls in calls_of(obj).items():
            if any(call.callee and call.callee.section.name != ".text" for call in calls):
                message = f"`{caller.name}` calls something that is no subprogram in `.text`"
                raise RefusedError(caller.name, message)

    def hook_for(self, section_name: str) -> sections.Hook | None:
        if self.release.is_older_than("1.0"):
            return sections.hook_by_prefix(section_name)
        return sections.hook_for(section_name)

    def autoloads(self, program: Function, hook: sections.Hook | None) -> bool:
        return program.autoload

    def makes_static(self, subprogram: Function) -> bool:
        return subprogram.symbol.hidden
