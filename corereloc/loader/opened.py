"""The open step: all that an object asks for, before any kernel is known."""

from functools import cached_property

from corereloc import elf
from corereloc.btf.types import Placement, Type
from corereloc.loader import datasec, externs, maps, struct_ops
from corereloc.loader.base import Loader
from corereloc.loader.legacy_maps import holds_legacy_maps
from corereloc.loader.linkage import DataUse, JumpTableUse, Linkage, MapUse, Referent
from corereloc.loader.old_releases import too_new
from corereloc.loader.refusal import RefusedError
from corereloc.model.verdict import Finding
from corereloc.obj import insn
from corereloc.obj.object import BpfObject, Function
from corereloc.obj.references import calls_of, symbols_by_site


class OpenedObject:
    def __init__(self, obj: BpfObject, loader: Loader) -> None:
        self.obj = obj
        self.loader = loader
        self.byte_order = obj.byte_order
        self.sections: dict[str, datasec.DataSection] = {}
        self.externs: list[externs.Extern] = []
        self.maps: list[maps.Map] = []
        self.operations: list[struct_ops.Operations] = []
        self._references: dict[int, Referent] = {}
        self.kconfig_map: int | None = None
        self.refusal: Finding | None = None
        # What stands in the way on any kernel, though the object could be opened.
        self.objections: list[Finding] = []
        try:
            self._open()
        except RefusedError as error:
            self.refusal = error.finding
        static = frozenset(f for f in obj.functions if not f.is_program and loader.makes_static(f))
        self.linkage = Linkage(obj, self._references, static, loader.default_license)
        self._needs: dict[Function, set[str]] = {}

    def _open(self) -> None:
        obj = self.obj
        self.loader.require_form(obj)
        self.sections = datasec.data_sections(obj)
        self.externs = self.loader.declared_externs(obj, self.sections)
        self.maps = self.loader.defined_maps(obj, self.sections)
        self.maps += maps.global_data_maps(obj, self.sections)
        if options := [extern for extern in self.externs if extern.is_kconfig]:
            size = options[-1].offset + (options[-1].type.size or 0)
            self.kconfig_map = len(self.maps)
            described = self.sections[datasec.KCONFIG]
            self.maps.append(maps.data_map(datasec.KCONFIG, b"", size, described, -1))
        self.operations = struct_ops.declared_operations(obj, self.sections)
        self._check_slots()
        self._read_references()
        novelties = self.loader.novelties(obj, self.sections)
        self.objections += filter(None, (too_new(self.loader, each) for each in novelties))
        self.objections += self.loader.doubts_about(obj)

    def _check_slots(self) -> None:
        map_names = {found.name for found in self.maps}
        program_names = {program.name for program in self.obj.programs}
        for holder in self.maps:
            names = program_names if holder.type == "prog_array" else map_names
            for _, name in holder.slots:
                if name not in names:
                    raise RefusedError(holder.name, f"map `{holder.name}` cannot hold `{name}`")

    def _read_references(self) -> None:
        obj = self.obj
        for calls in calls_of(obj).values():
            self._references |= {site: callee for site, callee in calls if callee}
        by_name = {extern.name: extern for extern in self.externs}
        by_place = {found.place: number for number, found in enumerate(self.maps)}
        arenas = [number for number, found in enumerate(self.maps) if found.type == "arena"]
        if len(arenas) > 1:
            raise RefusedError("arena", "the object has more than one arena")
        for site, symbol in symbols_by_site(obj).items():
            if site in self._references or not obj.function_at(site):
                continue
            word, home = obj.code[site], obj.elf.sections[symbol.section % len(obj.elf.sections)]
            is_load = word & insn.OPCODE_BITS == insn.LD_IMM64
            address = symbol.value + insn.imm(word)
            is_map = home.name == ".maps" or holds_legacy_maps(home)
            number = by_place.get((symbol.section, address if is_map else 0))
            reference: Referent | None = None
            if externs.is_extern(symbol) and (is_load or word & insn.OPCODE_BITS == insn.CALL):
                reference = extern = by_name[symbol.name]
                if extern.is_undefined and not is_load:
                    self._refuse_call(extern.name)
                if extern.is_kconfig and self.kconfig_map is not None:
                    reference = DataUse(self.kconfig_map, extern.offset) if is_load else None
            elif is_load and home.name == maps.ARENA_SECTION and arenas:
                reference = DataUse(arenas[0], address)
            elif is_load and home.name == ".jumptables":
                reference = self._jump_table(symbol, home)
            elif is_load and number is not None:
                reference = MapUse(number) if is_map else DataUse(number, address)
            if reference is None:
                name, user = symbol.name or home.name, obj.function_of(site).name
                cause = f"in a way that {self.loader.name} cannot link"
                raise RefusedError(name, f"`{user}` refers to `{name}` {cause}")
            self._references[site] = reference

    def _refuse_call(self, name: str) -> None:
        refusal = RefusedError(name, *externs.undefined(name))
        if not self.loader.loads_on_demand:
            raise refusal
        self.objections.append(refusal.finding)

    @cached_property
    def optional_names(self) -> frozenset[str]:
        """The maps and externs that the loader touches only for a program that needs them."""
        if not self.loader.loads_on_demand:
            return frozenset()
        names = [each.name for each in self.maps] + [each.name for each in self.externs]
        return frozenset((*names, *(f"{each.name}.inner" for each in self.maps)))

    def needs_of(self, program: Function) -> set[str]:
        """Name the maps and externs that a program cannot be loaded without."""
        if program not in self._needs:
            names: set[str] = set()
            for used in self.linkage.referents_of(program):
                if isinstance(used, externs.Extern):
                    names.add(used.name)
                elif isinstance(used, MapUse | DataUse):
                    found = self.maps[used.number]
                    names |= {found.name, f"{found.name}.inner", *(n for _, n in found.slots)}
                    if used.number == self.kconfig_map:
                        names |= {each.name for each in self.externs if each.is_kconfig}
            self._needs[program] = names
        return self._needs[program]

    def _jump_table(self, symbol: elf.Symbol, section: elf.Section) -> JumpTableUse | None:
        table = self.obj.elf.content(section)[symbol.value : symbol.value + symbol.size]
        if symbol.value % 8 or symbol.size % 8 or len(table) != symbol.size:
            return None
        entries = (table[at : at + 8] for at in range(0, len(table), 8))
        return JumpTableUse(symbol.name, tuple(int.from_bytes(e, self.byte_order) for e in entries))

    @cached_property
    def variables(self) -> dict[str, tuple[int, Placement]]:
        """Each global variable's map number and place."""
        return {
            placement.variable.name: (number, placement)
            for number, found in enumerate(self.maps)
            if found.data is not None and number != self.kconfig_map and found.name in self.sections
            for placement in self.sections[found.name].placements
        }

    def variable_at(self, number: int, offset: int) -> Type | None:
        """Return the variable or `.kconfig` extern that covers an offset in a map's value."""
        if number == self.kconfig_map:
            options = [e for e in self.externs if e.is_kconfig and e.offset <= offset]
            return options[-1].declared if options else None
        section = self.sections.get(self.maps[number].name)
        placements = section.placements if section else ()
        return next(
            (p.variable for p in placements if p.offset <= offset < p.offset + p.size), None
        )
