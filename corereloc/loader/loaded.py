"""What a loader would hand the kernel. `check` and `verify` read this, whichever loader made it.

Nothing is copied or patched here. Code stays where it is in the object, and is addressed by site.
`references` and `resolution` say what each site would become, and `link.Linked` gives the bytes.
"""

from collections.abc import Iterable, Mapping
from copy import copy
from functools import cached_property
from typing import TYPE_CHECKING, Any

from corereloc.btf.format import LINKAGE_GLOBAL
from corereloc.btf.types import Member, Type
from corereloc.capabilities.kinds import kind_of
from corereloc.capabilities.rows.btf import EMPTY_DATASECS
from corereloc.loader import kconfig, struct_ops
from corereloc.loader.conditions import Untold
from corereloc.loader.datasec import KCONFIG
from corereloc.loader.externs import Binding
from corereloc.loader.linkage import DataUse, MapUse, Referent
from corereloc.loader.maps import Map
from corereloc.loader.sections import Hook
from corereloc.loader.signature import Signature, signature_of
from corereloc.loader.target import Target
from corereloc.loader.variables import current_value, variable_name
from corereloc.model.setup import Setup
from corereloc.model.verdict import Finding
from corereloc.obj.object import Function
from corereloc.relo.resolver import Resolution

if TYPE_CHECKING:
    from corereloc.loader.opened import OpenedObject


class LoadedObject:
    """One object on one kernel: its programs, and what they share."""

    def __init__(
        self, opened: "OpenedObject", target: Target, setup: Setup, resolution: Resolution
    ) -> None:
        # Only the loader's own modules read this.
        self.opened = opened
        self.obj = opened.obj
        self.loader = opened.loader.release
        self.linkage = opened.linkage
        self.kernel = target.kernel
        self.capabilities = target.capabilities
        self.setup = setup
        # With the programs loaded together, as the application loads them.
        self.resolution = resolution
        # The loader would not even open the object, so nothing else here is complete.
        self.is_refused = opened.refusal is not None
        self.programs: list[LoadedProgram] = []
        self.maps: list[Map] = []
        self.kconfig_map = opened.kconfig_map
        # The `.kconfig` values that the kernel's files do not give.
        self.open_values: list[kconfig.Open] = []
        # Each ksym and kfunc, by its name in the object.
        self.bindings: dict[str, Binding] = {}
        self.operations: list[struct_ops.Bound] = []
        # What stands in the way of every program.
        self.obstacles: list[Finding] = []
        # What stands in the way of the object as a whole, besides its programs' own obstacles.
        self.joint_obstacles: list[Finding] = []
        self.notes: list[Finding] = []
        # The programs of each `one_of`. None is loaded with the others until it is known to win.
        self.choices: list[tuple[str, ...]] = []
        # The places of the setup's conditions that hold, and those that cannot be told.
        self.conditions_held: tuple[int, ...] = ()
        self.untold: tuple[Untold, ...] = ()
        # What a rule has worked out for all of its programs.
        self.derived: dict[object, Any] = {}

    @cached_property
    def is_btf_refused(self) -> bool:
        """The loader then goes on without it, so no map has types and no function is global."""
        sections = self.opened.sections.values()
        has_empty_section = any(not section.placements for section in sections)
        is_sent = has_empty_section and not self.opened.loader.loads_btf_in_parts
        return is_sent and self.capabilities.has(EMPTY_DATASECS) is False

    @property
    def obstacle_lists(self) -> list[list[Finding]]:
        own = (each for p in self.programs for each in (p.relocation_errors, p.own_obstacles))
        return [self.obstacles, self.joint_obstacles, *own]

    @property
    def all_obstacles(self) -> list[Finding]:
        return [finding for findings in self.obstacle_lists for finding in findings]

    @property
    def loads_on_demand(self) -> bool:
        """Whether a map or an extern stops only the programs that refer to it."""
        return self.opened.loader.loads_on_demand

    @property
    def attaches_by_section(self) -> bool:
        """If not, the application names every target itself, and a section may be just a label."""
        return self.opened.loader.attaches_by_section

    def stopping(self, programs: Iterable["LoadedProgram"], shared: list[Finding]) -> list[Finding]:
        """Return those of the object's own obstacles that are met in loading these programs."""
        optional = self.opened.optional_names
        if not (optional and shared):
            return shared
        needed = {name for each in programs for name in self.opened.needs_of(each.function)}
        return [o for o in shared if o.subject not in optional or o.subject in needed]

    def stopping_whole(self, shared: list[Finding]) -> list[Finding]:
        """Every map is created for the whole object, unless the application picks programs."""
        met = self.stopping((program for program in self.programs if program.autoload), shared)
        if self.setup.programs or self.setup.skip or self.choices:
            return met
        names = {each.name for each in self.maps if each.name != KCONFIG}
        return [o for o in shared if o in met or o.subject.removesuffix(".inner") in names]

    @property
    def created_maps(self) -> list[Map]:
        return [each for each in self.maps if each.is_created]

    def variable_at(self, number: int, offset: int) -> Type | None:
        """Return the variable or `.kconfig` extern that covers an offset in a map's value."""
        return self.opened.variable_at(number, offset)

    def settable_at(self, number: int, offset: int) -> Type | None:
        """Return the variable at a place in a map, if an application could set it and none has."""
        variable = self.variable_at(number, offset)
        is_global = variable is not None and variable.linkage == LINKAGE_GLOBAL
        is_set = variable is not None and variable.name in map(variable_name, self.setup.values)
        return variable if is_global and not is_set else None

    def describe_value(self, number: int, offset: int) -> str:
        """Say what the variable at a place holds, to follow its name."""
        return current_value(self.opened, self.maps, number, offset)


class LoadedProgram:
    """One program, as if it were loaded alone."""

    def __init__(
        self, owner: LoadedObject, function: Function, hook: Hook | None, resolution: Resolution
    ) -> None:
        self.owner = owner
        self.obj, self.linkage = owner.obj, owner.linkage
        self.kernel = owner.kernel
        self.capabilities = owner.capabilities
        self.function = function
        # Its own function and its subprograms, in the order that they are linked.
        self.functions = owner.linkage.linked[function]
        self.name = function.name
        # None if the loader cannot tell the program's type.
        self.hook = hook
        self.resolution = resolution
        # What it gets when it is loaded with the others.
        self.joint_resolution = resolution if owner.loads_on_demand else owner.resolution
        self.autoload = False
        # Its own, or the one whose type the application gives it.
        self.section_name = function.section.name
        # What it is loaded against: a FUNC or a tracepoint's TYPEDEF, or a struct_ops member.
        self.attach_target: Type | None = None
        self.member: Member | None = None
        # Errors stop the loader before the verifier. `undecided` ones mean that we cannot tell.
        self.own_obstacles: list[Finding] = []
        # These alone can change when other programs are loaded with it.
        self.relocation_errors: list[Finding] = []
        # What a rule has worked out about it.
        self.derived: dict[object, Any] = {}

    def with_resolution(self, resolution: Resolution) -> "LoadedProgram":
        twin = copy(self)
        twin.resolution, twin.derived = resolution, {}
        return twin

    @property
    def obstacles(self) -> list[Finding]:
        return self.relocation_errors + self.own_obstacles

    @cached_property
    def kind(self) -> str:
        """All that the helpers, kfuncs and context fields on offer to it depend on."""
        if self.hook is None:
            return ""
        return kind_of(self.hook.kind, self.member.parent.name if self.member else self.hook.target)

    @cached_property
    def signature(self) -> Signature | None:
        """The arguments that its hook passes, if the kernel's BTF tells."""
        return self.hook and signature_of(self.kernel, self.hook, self.member, self.attach_target)

    @property
    def references(self) -> Mapping[int, Referent]:
        return self.linkage.references

    @property
    def maps(self) -> list[Map]:
        """All of the object's, since a reference names a map by its number among them."""
        return self.owner.maps

    def is_skipped(self, referent: Referent | None) -> bool:
        """Whether it is in a map that is not created, so that the loader poisons each use of it."""
        return isinstance(referent, MapUse | DataUse) and not self.maps[referent.number].is_created

    @property
    def bindings(self) -> Mapping[str, Binding]:
        return self.owner.bindings

    @property
    def license(self) -> bytes:
        return self.linkage.license
