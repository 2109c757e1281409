"""A kernel's modules. One index of names says which few are worth opening."""

import os
import re
from collections.abc import Callable, Collection, Iterator
from functools import cached_property
from typing import NamedTuple

from corereloc.btf import index
from corereloc.btf.reader import Btf
from corereloc.btf.types import Type
from corereloc.elf import STT_FUNC, Elf
from corereloc.errors import InputError
from corereloc.files import Buffer, File
from corereloc.kernel import module_file, symbols
from corereloc.kernel.cache import Entry
from corereloc.kernel.module_file import Sections

# Each call goes through the module files once, yielding a path and a function that reads it.
ModuleFiles = Callable[[], Iterator[File]]

_FILE_NAME = re.compile(r"\.ko(\.debug)?(\.(xz|gz|zst))?$")
# Where modules go that did not come with the kernel.
_ADDED_FOLDER = re.compile(r"/(weak-updates|updates|extra|extramodules)/")
TRACEPOINT_SYMBOL = "__tracepoint_"


def is_module_file(path: str) -> bool:
    return ".ko" in path and _FILE_NAME.search(path) is not None


def module_name(path: str) -> str:
    return _FILE_NAME.sub("", os.path.basename(path)).removesuffix(".btf").replace("-", "_")


def hookable_symbols(module: Elf) -> Iterator[bytes]:
    """Yield the functions and tracepoints that a module defines, as `symbols.pack` takes them."""
    for symbol in module.symbols:
        if symbol.section and symbol.type == STT_FUNC:
            yield f"t{symbol.name}".encode()
        elif symbol.section and symbol.name.startswith(TRACEPOINT_SYMBOL):
            yield f"d{symbol.name}".encode()


def _listed_symbols(data: Buffer, path: str) -> list[bytes]:
    return list(hookable_symbols(Elf(data, path)))


class _Module(NamedTuple):
    # Empty if it has no BTF.
    types: bytes
    dependencies: list[str]
    path: str


class _ForeignError(InputError):
    """A module was built for another kernel."""


def _continues(types: bytes, base: Btf, label: str) -> bool:
    """Split BTF counts its names from the end of its own kernel's, so on another they go astray."""
    try:
        split = Btf(types, label, base=base)
        offsets = {split.words[at] for at in split.positions} - {0}
        starts = (at == base.strings_end or not split.text(at - 1) for at in offsets)
        return all(starts) and all(map(split.text, offsets))
    except InputError:
        return False


class Modules:
    """All are taken to be loaded, in the order in which they come.

    One that was built for another kernel is left out, unless it is among those `named` by hand.
    `release` is given only where it is certain.
    """

    def __init__(
        self,
        base: Btf,
        read_files: ModuleFiles,
        cache: Entry,
        release: str | None = None,
        named: Collection[str] = (),
    ) -> None:
        self._base = base
        self._read_files = read_files
        self._cache = cache
        self._release = release
        self._named = named
        self._opened: dict[str, Btf] = {}

    def _read(self, sections: Sections, path: str) -> _Module:
        types, digest, info, is_raw_btf = sections
        if is_raw_btf:
            return _Module(types, [], path)
        stated = re.search(rb"(?:^|\0)vermagic=([!-~]+)", info)
        built_for = stated[1].decode() if stated else None
        types = self._own_types(types, digest, built_for, path)
        depends = re.search(rb"(?:^|\0)depends=([\w,-]+)", info)
        names = depends[1].decode().split(",") if depends else []
        # A soft dependency is mostly on an algorithm, which a module NAME_generic provides.
        for soft in re.findall(rb"(?:^|\0)softdep=pre: ([\w-]+)", info):
            names += [soft.decode(), f"{soft.decode()}_generic"]
        return _Module(types, [name.replace("-", "_") for name in names], path)

    def _own_types(self, types: bytes, digest: bytes, built_for: str | None, path: str) -> bytes:
        """Return a module's BTF as it continues this kernel's."""
        is_for_another = None not in (built_for, self._release) and built_for != self._release
        is_in_doubt = built_for != self._release or _ADDED_FOLDER.search(path)
        foreign = _ForeignError(
            path,
            f"was built for another kernel{f', {built_for}' if is_for_another else ''}",
            "give this kernel's own module",
        )
        if types and digest:
            from corereloc.btf.distilled import rebase

            try:
                return rebase(types, digest, self._base, path)
            except InputError:
                if is_in_doubt and path not in self._named:
                    raise foreign from None
                raise
        if types and is_in_doubt and not _continues(types, self._base, path):
            raise foreign
        if not types and is_for_another and path not in self._named:
            raise foreign
        return types

    @cached_property
    def _contents(self) -> dict[str, _Module]:
        def read_all() -> dict[str, tuple[bytes, list[str], str]]:
            found = {}
            for path, sections in module_file.sections_of_each(self._read_files()):
                try:
                    if module_name(path) not in found:
                        types, dependencies, _ = self._read(sections(), path)
                        found[module_name(path)] = types, dependencies, path
                except _ForeignError:
                    if path in self._named:
                        raise
            return found

        remembered = self._cache.remember_value("own-modules", read_all)
        return {name: _Module(*fields) for name, fields in remembered.items()}

    def _files_of(self, names: Collection[str]) -> Iterator[tuple[str, Callable[[], Buffer]]]:
        paths = {self._contents[name].path for name in names}
        return (file for file in self._read_files() if file[0] in paths)

    def _parse(self, name: str) -> Btf:
        label = f"{self._base.label}, module {name}"
        return Btf(self._contents[name].types, label, base=self._base, module=name)

    @cached_property
    def _index(self) -> tuple[list[str], index.NameTable]:
        def build() -> tuple[list[str], bytes]:
            from corereloc.btf import indexing

            modules = [name for name, module in self._contents.items() if module.types]
            return modules, indexing.build_module_names(self._base, list(map(self._parse, modules)))

        modules, table = self._cache.remember_value("module-names", build)
        return modules, index.NameTable(table)

    @property
    def is_indexed(self) -> bool:
        """If not, the first search among them reads them all."""
        return "_index" in vars(self) or self._cache.has("module-names")

    @property
    def cache_key(self) -> str | None:
        """It changes whenever one of the modules' files does."""
        return self._cache.key

    @property
    def with_btf(self) -> list[str]:
        return self._index[0]

    @cached_property
    def count(self) -> int:
        return self._cache.remember_value("module-count", lambda: len(self._contents))

    def _bare_symbols(self) -> Iterator[tuple[str, bytes]]:
        bare = {name for name, module in self._contents.items() if not module.types}
        listed = module_file.on_threads(self._files_of(bare), _listed_symbols) if bare else ()
        for path, listing in listed:
            for symbol in listing():
                if symbol.isascii() and symbol.decode().isprintable():
                    yield module_name(path), symbol

    @cached_property
    def symbols_without_btf(self) -> symbols.Symbols:
        """The symbols of the modules that have no BTF, which before Linux 5.11 is all of them."""

        def read() -> bytes:
            return symbols.pack(symbol for _, symbol in self._bare_symbols())

        return symbols.Symbols(self._cache.remember("module-symbols", read))

    def holder_without_btf(self, symbol: str) -> str | None:
        """Return the module that has one of `symbols_without_btf`."""

        def read() -> dict[bytes, str]:
            return {name[1:]: module for module, name in self._bare_symbols()}

        if not self.symbols_without_btf.count(symbol):
            return None
        return self._cache.remember_value("module-holders", read).get(symbol.encode())

    def btf(self, name: str) -> Btf:
        if name not in self._opened:
            self._opened.setdefault(name, self._parse(name))
        return self._opened[name]

    def flavors(self, kind: int, name: str) -> tuple[Type, ...]:
        modules, table = self._index
        holders = dict.fromkeys(modules[number] for number in table.look_up(name))
        return tuple(type for holder in holders for type in self.btf(holder).flavors(kind, name))

    def load_order(self, wanted: list[str]) -> list[str]:
        """Return these modules and all that they depend on, dependencies first."""
        order: list[str] = []
        seen: set[str] = set()
        pending = [(name, False) for name in reversed(wanted)]
        while pending:
            name, is_ready = pending.pop()
            if is_ready:
                order.append(name)
            elif name in self._contents and name not in seen:
                seen.add(name)
                pending.append((name, True))
                pending += [(other, False) for other in self._contents[name].dependencies]
        return order

    def binaries(self, names: list[str]) -> dict[str, bytes]:
        """Return each named module's file, decompressed."""
        parts = {name: f"ko-{list(self._contents).index(name)}" for name in names}
        found = {name: data for name in names if (data := self._cache.get(parts[name]))}
        if len(found) < len(parts):
            from corereloc.kernel.compression import plain

            for path, read in self._files_of(parts):
                if (name := module_name(path)) not in found:
                    found[name] = plain(read(), path)[:]
                    self._cache.put(parts[name], found[name])
        return {name: found[name] for name in names if name in found}
