"""The points at which loaders differ."""

from abc import ABC, abstractmethod
from collections.abc import Iterator, Mapping
from typing import TYPE_CHECKING, NamedTuple

from corereloc.btf.types import Type
from corereloc.loader import attach, attaching, externs, kconfig, legacy_maps, maps
from corereloc.loader.datasec import DataSection
from corereloc.loader.sections import Hook
from corereloc.loader.target import Target
from corereloc.model.loaders import TITLES, LoaderRelease
from corereloc.model.setup import Setup
from corereloc.model.verdict import Finding
from corereloc.obj.object import BpfObject, Function

if TYPE_CHECKING:
    from corereloc.loader.loaded import LoadedProgram

Sections = dict[str, DataSection]


class Novelty(NamedTuple):
    """Something in an object that the loader takes only from some release on."""

    since: str
    subject: str
    cause: str


class Loader(ABC):
    """A loader is its answers to these. `opened` and `steps` hold all that loaders share.

    Where most loaders agree, that is the answer here. `relo.resolvers` has each one's CO-RE.
    """

    # The release that these answers are held to.
    tested_version: str
    # The first release that parses each addition to BTF. See `old_releases`.
    reads_btf_since: Mapping[str, str]
    # It can attach a program by its section's name, so a target there is most often meant.
    attaches_by_section = False
    # It loads program by program, each with just the maps and externs that it refers to.
    loads_on_demand = False
    # A use of a map that is not created is poisoned, and does not stop the program outright.
    poisons_skipped_maps = False
    # It gives an `__arg_ctx` argument the context's type, for a kernel that cannot read the tag.
    retypes_context_arguments = False
    # It mends what rustc writes and the kernel refuses: named pointers and unnamed parameters.
    mends_rust_btf = False
    # It gives the kernel only the types that each map or program needs.
    loads_btf_in_parts = False
    # It rewrites floating-point types for a kernel that takes none in an object's BTF.
    lowers_floats = True
    # Where it cannot read the kernel's BTF, it loads the object as compiled.
    goes_on_without_btf = False
    default_license = b""

    def __init__(self, release: LoaderRelease) -> None:
        self.release = release
        self.name = TITLES[release.name]

    @abstractmethod
    def require_form(self, obj: BpfObject) -> None:
        """Raise `RefusedError` if the object is written in a way that this loader does not take."""

    @abstractmethod
    def hook_for(self, section_name: str) -> Hook | None:
        """Return what a program's section name means, or None if it means nothing."""

    @abstractmethod
    def autoloads(self, program: Function, hook: Hook | None) -> bool:
        """Whether a program is loaded with the object, if the application says nothing."""

    @abstractmethod
    def makes_static(self, subprogram: Function) -> bool:
        """Whether it has the verifier take a global function as part of its callers."""

    def novelties(self, obj: BpfObject, sections: Sections) -> Iterator[Novelty]:
        yield from ()

    def defined_maps(self, obj: BpfObject, sections: Sections) -> list[maps.Map]:
        return legacy_maps.legacy_maps(obj) + maps.defined_maps(obj, sections)

    def as_created(self, wanted: maps.Map, page_bytes: int) -> maps.Map:
        """Adjust a map after the application has had its say."""
        return maps.with_ring_rounded(wanted, page_bytes)

    def doubts_about(self, obj: BpfObject) -> Iterator[Finding]:
        """Yield what loads only if the application prepares it in a way that no setting says."""
        yield from ()

    def declared_externs(self, obj: BpfObject, sections: Sections) -> list[externs.Extern]:
        return externs.declared_externs(obj, sections)

    def fill_kconfig(
        self, options: list[externs.Extern], target: Target, setup: Setup
    ) -> kconfig.Kconfig:
        """Give the `.kconfig` externs their values."""
        return kconfig.fill(options, target.kernel, target.capabilities, setup.values)

    def bind(self, extern: externs.Extern, target: Target) -> externs.Binding:
        """Look up a ksym or a kfunc."""
        return externs.bind(extern, target.kernel, target.capabilities)

    def find_target(self, hook: Hook, program: str, target: Target) -> Type | Finding:
        """Look up what a tracing or LSM program is loaded against."""
        return attach.find_target(hook, program, target.kernel, target.capabilities)

    def attachment(self, program: "LoadedProgram") -> attaching.Attachment | None:
        """Say how the program is attached. Guests do just that, and `check` predicts it."""
        return attaching.as_libbpf(program)
