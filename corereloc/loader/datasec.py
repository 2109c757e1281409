"""Where each global variable lies. Compilers leave that to the loader, which reads the symbols."""

from typing import NamedTuple

from corereloc import elf
from corereloc.btf import format as fmt
from corereloc.btf.types import Placement, Type
from corereloc.loader.refusal import RefusedError
from corereloc.obj.object import BpfObject

KCONFIG, KSYMS = ".kconfig", ".ksyms"


class DataSection(NamedTuple):
    type: Type
    size: int
    # In order of offset.
    placements: list[Placement]
    # Variables that are global in C, but hidden from user space.
    hidden: list[Type]


def data_sections(obj: BpfObject) -> dict[str, DataSection]:
    symbols = {
        symbol.name: symbol
        for symbol in reversed(obj.elf.symbols)
        if symbol.type == elf.STT_OBJECT and symbol.binding != elf.STB_LOCAL
    }
    found: dict[str, DataSection] = {}
    for datasec in obj.btf.of_kind(fmt.DATASEC):
        if datasec.name in (KCONFIG, KSYMS):
            section = DataSection(datasec, 0, datasec.placements, [])
        else:
            section = _placed(obj, datasec, symbols)
        found.setdefault(datasec.name, section)
    return found


def _placed(obj: BpfObject, datasec: Type, symbols: dict[str, elf.Symbol]) -> DataSection:
    # A linked object comes with its sizes and offsets filled in.
    is_placed = datasec.size_or_id != 0
    section = obj.elf.first(datasec.name)
    size = datasec.size_or_id or (section.size if section else 0)
    if not size:
        raise RefusedError(
            datasec.name, f"section `{datasec.name}` is in the BTF, but is empty or gone"
        )
    placements, hidden = [], []
    for placement in datasec.placements:
        variable = placement.variable
        if variable.kind != fmt.VAR:
            raise RefusedError(
                datasec.name, f"section `{datasec.name}` lists `{variable.name}`, no variable"
            )
        if variable.linkage == fmt.LINKAGE_GLOBAL:
            symbol = symbols.get(variable.name)
            if symbol is None:
                raise RefusedError(variable.name, f"variable `{variable.name}` has no ELF symbol")
            placement = placement if is_placed else placement._replace(offset=symbol.value)
            if symbol.hidden:
                hidden.append(variable)
        placements.append(placement)
    return DataSection(datasec, size, sorted(placements, key=lambda p: p.offset), hidden)
