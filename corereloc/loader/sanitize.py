"""The object's BTF as the kernel gets it: completed, then lowered to what that kernel knows."""

from corereloc.btf import format as fmt
from corereloc.btf.types import Placement, Type
from corereloc.btf.writer import Writer, info_word, record_words
from corereloc.capabilities.rows.btf import (
    BTF_DECL_TAG,
    BTF_ENUM64,
    BTF_FLOAT,
    BTF_TYPE_TAG,
    EMPTY_DATASECS,
)
from corereloc.capabilities.rows.functions import ARGUMENT_TAGS, GLOBAL_FUNCTIONS
from corereloc.loader import abi
from corereloc.loader.datasec import KCONFIG, KSYMS
from corereloc.loader.loaded import LoadedObject
from corereloc.obj.object import Function


class SanitizedBtf:
    """Every type keeps its id; new ones go at the end."""

    def __init__(self, loaded: LoadedObject) -> None:
        self._loaded = loaded
        self._btf = loaded.obj.btf
        self._writer = Writer.copy_of(self._btf)
        self._words = self._writer.words
        self._retyped: dict[tuple[Type, str], int] = {}
        self._place_variables()
        self._define_externs()
        if loaded.opened.loader.mends_rust_btf:
            self._mend_names()
        self._lower()

    def finish(self) -> bytes:
        return self._writer.finish()

    def _list(self, datasec: Type, size: int, entries: list[tuple[int, int, int]]) -> None:
        self._words[datasec.at + 2] = size
        for at, word in enumerate(word for entry in entries for word in entry):
            self._words[datasec.at + fmt.HEAD_WORDS + at] = word & 0xFFFFFFFF

    def _set_linkage(self, type: Type, linkage: int) -> None:
        if type.kind == fmt.FUNC:
            self._words[type.at + 1] = info_word(fmt.FUNC, linkage)
        elif type.kind == fmt.VAR:
            self._words[type.at + fmt.HEAD_WORDS] = linkage

    def _place_variables(self) -> None:
        opened = self._loaded.opened
        for name, section in opened.sections.items():
            if name not in (KCONFIG, KSYMS):
                self._list(section.type, section.size, list(map(_entry, section.placements)))
            for variable in section.hidden:
                self._set_linkage(variable, fmt.LINKAGE_STATIC)
            if "?" in name or "/" in name:
                allowed = name.replace("?", "_").replace("/", ".")
                self._words[section.type.at] = self._writer.string(allowed)
        for function, declared in opened.linkage.declarations.items():
            if function in opened.linkage.made_static:
                self._set_linkage(declared, fmt.LINKAGE_STATIC)

    def _define_externs(self) -> None:
        """The kernel accepts no extern, so each is made to look defined."""
        opened, writer = self._loaded.opened, self._writer
        for extern in (each for each in opened.externs if each.is_undefined):
            for kind in (fmt.VAR, fmt.FUNC):
                if declared := self._btf.find(kind, extern.name):
                    self._set_linkage(declared, fmt.LINKAGE_GLOBAL)
                    if declared.referent.kind == fmt.FUNC_PROTO:
                        self._name_parameters(declared.referent)
        if opened.kconfig_map is not None:
            section = opened.sections[KCONFIG]
            offsets = {extern.name: extern.offset for extern in opened.externs}
            placed = [
                p._replace(offset=offsets.get(p.variable.name, 0)) for p in section.placements
            ]
            size = opened.maps[opened.kconfig_map].value_size
            self._list(section.type, size, sorted(map(_entry, placed), key=lambda entry: entry[1]))
            for placement in placed:
                self._set_linkage(placement.variable, fmt.LINKAGE_GLOBAL)
        if KSYMS not in opened.sections:
            return
        section, entries = opened.sections[KSYMS], []
        integer = writer.add_int("int", 4, fmt.INT_SIGNED)
        stand_in = writer.add(fmt.VAR, "dummy_ksym", integer, [fmt.LINKAGE_GLOBAL])
        for number, (declared, _, _) in enumerate(section.placements):
            self._set_linkage(declared, fmt.LINKAGE_GLOBAL)
            if declared.kind == fmt.VAR:
                self._words[declared.at + 2] = integer
            elif (
                declared.kind == fmt.FUNC
                and (prototype := declared.referent).kind == fmt.FUNC_PROTO
            ):
                self._name_parameters(prototype)
            entries.append((declared.id if declared.kind == fmt.VAR else stand_in, 4 * number, 4))
        self._list(section.type, 4 * len(entries), entries)

    def _name_parameters(self, prototype: Type) -> None:
        for at, (name, type) in enumerate(prototype.parameters):
            if type.id and not name:
                self._words[prototype.at + fmt.HEAD_WORDS + 2 * at] = self._writer.string("unnamed")

    def _mend_names(self) -> None:
        for pointer in self._btf.of_kind(fmt.PTR):
            self._words[pointer.at] = 0
        for prototype in self._btf.of_kind(fmt.FUNC_PROTO):
            self._name_parameters(prototype)

    def _lower(self) -> None:
        """Rewrite each kind that the kernel lacks as an older one of the same length."""
        has, words, of_kind = self._loaded.capabilities.has, self._words, self._btf.of_kind
        for function in () if has(GLOBAL_FUNCTIONS) else of_kind(fmt.FUNC):
            self._set_linkage(function, fmt.LINKAGE_STATIC)
        for tag in () if has(BTF_DECL_TAG) else of_kind(fmt.DECL_TAG):
            words[tag.at + 1], words[tag.at + 2], words[tag.at + 3] = info_word(fmt.INT), 1, 8
        for number in () if has(BTF_FLOAT) else of_kind(fmt.FLOAT):
            words[number.at], words[number.at + 1] = 0, info_word(fmt.STRUCT)
        for tag in () if has(BTF_TYPE_TAG) else of_kind(fmt.TYPE_TAG):
            words[tag.at], words[tag.at + 1] = 0, info_word(fmt.CONST)
        if self._loaded.opened.loader.loads_btf_in_parts and not has(EMPTY_DATASECS):
            for section in (each for each in of_kind(fmt.DATASEC) if not each.vlen):
                words[section.at], words[section.at + 1] = 0, info_word(fmt.STRUCT)
        if has(BTF_ENUM64):
            return
        byte = self._writer.add_int("enum64_placeholder", 1)
        for enum in of_kind(fmt.ENUM):
            words[enum.at + 1] = info_word(fmt.ENUM, enum.vlen)
        for enum in of_kind(fmt.ENUM64):
            words[enum.at + 1] = info_word(fmt.UNION, enum.vlen)
            for at in range(enum.at + fmt.HEAD_WORDS, enum.at + fmt.HEAD_WORDS + 3 * enum.vlen, 3):
                words[at + 1], words[at + 2] = byte, 0

    def function_id(self, function: Function, program_type: str) -> int | None:
        """Return a function's FUNC, retyped if the kernel cannot read its `arg:ctx` tags."""
        opened = self._loaded.opened
        declared, context = (
            opened.linkage.declarations.get(function),
            abi.CONTEXT_STRUCTS.get(program_type),
        )
        if declared is None:
            return None
        tagged = [at for at, text in opened.linkage.tags.get(declared, ()) if text == "arg:ctx"]
        is_understood = self._loaded.capabilities.has(ARGUMENT_TAGS["arg:ctx"])
        if not opened.loader.retypes_context_arguments:
            return declared.id
        if is_understood or not (tagged and context and opened.linkage.is_global(function)):
            return declared.id
        if (declared, context) not in self._retyped:
            writer, prototype = self._writer, record_words(declared.referent)
            pointer = writer.add(fmt.PTR, "", writer.add(fmt.STRUCT, context))
            for at in (at for at in tagged if 0 <= at < declared.referent.vlen):
                prototype[fmt.HEAD_WORDS + 2 * at + 1] = pointer
            self._retyped[declared, context] = writer.add(
                fmt.FUNC, declared.name, writer.append(prototype), vlen=fmt.LINKAGE_GLOBAL
            )
        return self._retyped[declared, context]


def _entry(placement: Placement) -> tuple[int, int, int]:
    return placement.variable.id, placement.offset, placement.size
