"""libbpf's open step: all that an object asks for, before any kernel is known."""

from functools import cached_property
from typing import NamedTuple

from corereloc import elf
from corereloc.btf import format as fmt
from corereloc.btf.reader import Placement, Type
from corereloc.loader import datasec, externs, maps, struct_ops
from corereloc.loader.refusal import RefusedError
from corereloc.model.verdict import Finding
from corereloc.obj import insn
from corereloc.obj.object import BpfObject, Function, per_object
from corereloc.obj.references import calls_of, reachable, symbols_by_site

_EXCEPTION_TAG = "exception_callback:"


class MapUse(NamedTuple):
    number: int


class DataUse(NamedTuple):
    """The address of a variable: a map's number, and an offset into its value."""

    number: int
    offset: int


class JumpTableUse(NamedTuple):
    name: str


Reference = MapUse | DataUse | JumpTableUse | externs.Extern | Function


class Blueprint:
    def __init__(self, obj: BpfObject) -> None:
        self._obj = obj
        self.byte_order = obj.byte_order
        self.sections: dict[str, datasec.DataSection] = {}
        self.externs: list[externs.Extern] = []
        self.maps: list[maps.Map] = []
        self.operations: list[struct_ops.Operations] = []
        # What each call or 64-bit load refers to, by site.
        self.references: dict[int, Reference] = {}
        self.kconfig_map: int | None = None
        self.refusal: Finding | None = None
        try:
            self._open()
        except RefusedError as error:
            self.refusal = error.finding

    def _open(self) -> None:
        obj = self._obj
        if obj.elf.first("maps"):
            message = "the object defines maps in a section named `maps`, which libbpf refuses"
            raise RefusedError("maps", message, "define them with BTF, in `.maps`")
        for program in obj.programs:
            if program.symbol.binding == elf.STB_LOCAL:
                raise RefusedError(program.name, f"program `{program.name}` is static")
        self.sections = datasec.data_sections(obj)
        self.externs = externs.declared_externs(obj, self.sections)
        self.maps = maps.defined_maps(obj, self.sections) + maps.global_data_maps(
            obj, self.sections
        )
        if options := [extern for extern in self.externs if extern.is_kconfig]:
            size = options[-1].offset + (options[-1].type.size or 0)
            self.kconfig_map = len(self.maps)
            described = self.sections[datasec.KCONFIG]
            self.maps.append(maps.data_map(datasec.KCONFIG, b"", size, described, -1))
        self.operations = struct_ops.declared_operations(obj, self.sections)
        self._check_slots()
        self._read_references()

    def _check_slots(self) -> None:
        names = {False: {m.name for m in self.maps}, True: {p.name for p in self._obj.programs}}
        for holder in self.maps:
            for _, name in holder.slots:
                if name not in names[holder.type == "prog_array"]:
                    raise RefusedError(holder.name, f"map `{holder.name}` cannot hold `{name}`")

    def _read_references(self) -> None:
        obj = self._obj
        for calls in calls_of(obj).values():
            self.references |= {site: callee for site, callee in calls if callee}
        by_name = {extern.name: extern for extern in self.externs}
        by_place = {found.place: number for number, found in enumerate(self.maps)}
        arenas = [number for number, found in enumerate(self.maps) if found.type == "arena"]
        if len(arenas) > 1:
            raise RefusedError("arena", "the object has more than one arena")
        for site, symbol in symbols_by_site(obj).items():
            if site in self.references or not obj.function_at(site):
                continue
            word, home = obj.code[site], obj.elf.sections[symbol.section % len(obj.elf.sections)]
            is_load = word & insn.OPCODE_BITS == insn.LD_IMM64
            address = symbol.value + insn.imm(word)
            number = by_place.get((symbol.section, symbol.value if home.name == ".maps" else 0))
            reference: Reference | None = None
            if externs.is_extern(symbol) and (is_load or word & insn.OPCODE_BITS == insn.CALL):
                reference = extern = by_name[symbol.name]
                if extern.is_kconfig and self.kconfig_map is not None:
                    reference = DataUse(self.kconfig_map, extern.offset) if is_load else None
            elif is_load and home.name == maps.ARENA_SECTION and arenas:
                reference = DataUse(arenas[0], address)
            elif is_load and home.name == ".jumptables":
                reference = JumpTableUse(symbol.name)
            elif is_load and number is not None:
                reference = MapUse(number) if home.name == ".maps" else DataUse(number, address)
            if reference is None:
                name, user = symbol.name or home.name, obj.function_of(site).name
                raise RefusedError(
                    name, f"`{user}` refers to `{name}` in a way that libbpf cannot link"
                )
            self.references[site] = reference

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

    @cached_property
    def license(self) -> bytes:
        section = self._obj.elf.last("license")
        return self._obj.elf.content(section).partition(b"\0")[0][:63] if section else b""

    @cached_property
    def declarations(self) -> dict[Function, Type]:
        """Each function's FUNC, where `.BTF.ext` gives one."""
        obj, found = self._obj, {}
        for number, block in obj.blocks_by_section(obj.ext.functions if obj.ext else []).items():
            for offset, type_id in zip(block.column(0), block.column(1), strict=True):
                site = obj.section_starts[number] + offset // insn.BYTES
                function, declared = obj.function_at(site), obj.btf[type_id]
                is_function = declared.kind == fmt.FUNC and declared.referent.kind == fmt.FUNC_PROTO
                if function and function.start == site and is_function:
                    found[function] = declared
        return found

    def is_global(self, function: Function) -> bool:
        """Whether the verifier takes a subprogram on its own, knowing nothing of its callers."""
        declared = self.declarations.get(function)
        is_marked = declared is not None and declared.linkage == fmt.LINKAGE_GLOBAL
        return is_marked and not function.symbol.hidden

    @cached_property
    def tags(self) -> dict[Type, list[tuple[int, str]]]:
        """Each tagged declaration's tags, with the argument's position or -1 for the whole."""
        found: dict[Type, list[tuple[int, str]]] = {}
        for tag in self._obj.btf.of_kind(fmt.DECL_TAG):
            found.setdefault(tag.referent, []).append((insn.signed(tag.tail(0), 32), tag.name))
        return found

    def exception_callbacks(self, program: Function) -> list[Function]:
        tags = self.tags.get(self.declarations[program], ()) if program in self.declarations else ()
        names = [
            text.removeprefix(_EXCEPTION_TAG) for _, text in tags if text.startswith(_EXCEPTION_TAG)
        ]
        return (
            [f for f in self._obj.functions if f.name in names and not f.is_program]
            if names
            else []
        )

    @cached_property
    def linked(self) -> dict[Function, list[Function]]:
        """Each program with the subprograms that libbpf appends to it."""
        obj = self._obj
        return {p: reachable(obj, [p, *self.exception_callbacks(p)]) for p in obj.programs}


@per_object
def blueprint_of(obj: BpfObject) -> Blueprint:
    return Blueprint(obj)
