"""libbpf's load step, up to the point where it would call the kernel."""

from collections.abc import Iterable
from copy import copy
from fnmatch import fnmatchcase

from corereloc.btf.format import LINKAGE_GLOBAL
from corereloc.btf.reader import Member, Type
from corereloc.kernel.features import Features
from corereloc.kernel.target import Kernel
from corereloc.loader import attach, externs, kconfig, struct_ops
from corereloc.loader.blueprint import blueprint_of
from corereloc.loader.sections import Hook, hook_for
from corereloc.loader.variables import variable_name, with_values
from corereloc.model import resolve
from corereloc.model.setup import Setup
from corereloc.model.verdict import ERROR, NOTE, Finding
from corereloc.obj.object import BpfObject, Function
from corereloc.obj.references import calls_of
from corereloc.relo.findings import finding_for
from corereloc.relo.resolver import Resolution, Resolver


class Target:
    """A kernel, with all that has been worked out about it for any object."""

    def __init__(self, kernel: Kernel) -> None:
        self.kernel = kernel
        self.resolver = Resolver(kernel)
        self.features = Features(kernel)


class ProgramPlan:
    """One program, as if it were loaded alone."""

    def __init__(self, function: Function, hook: Hook | None, resolution: Resolution) -> None:
        self.function = function
        self.name = function.name
        self.hook = hook
        self.resolution = resolution
        self.autoload = False
        # What it is loaded against: a FUNC, a tracepoint's TYPEDEF or a struct_ops member.
        self.target: Type | None = None
        self.member: Member | None = None
        # Errors stop libbpf before the verifier. `undecided` ones mean that we cannot tell.
        self.hindrances: list[Finding] = []
        # These alone can change when other programs are loaded with it.
        self.relocation_errors: list[Finding] = []

    def with_resolution(self, resolution: Resolution) -> "ProgramPlan":
        twin = copy(self)
        twin.resolution = resolution
        return twin

    @property
    def obstacles(self) -> list[Finding]:
        return self.relocation_errors + self.hindrances


class LoadPlan:
    def __init__(self, obj: BpfObject, target: Target, setup: Setup) -> None:
        self.obj = obj
        self.kernel, self.features = target.kernel, target.features
        self.blueprint = blueprint = blueprint_of(obj)
        self.setup = setup
        self.maps = with_values(blueprint, setup.values) if setup.values else list(blueprint.maps)
        self.open_values: list[kconfig.Open] = []
        # What stands in the way of every program.
        self.obstacles: list[Finding] = [blueprint.refusal] if blueprint.refusal else []
        # What stands in the way of the object as a whole, besides its programs' hindrances.
        self.joint_obstacles: list[Finding] = []
        self.bindings = self._bind_externs()
        self.operations = [struct_ops.bind(found, self.kernel) for found in blueprint.operations]
        loaded = self._loaded_programs()
        self.resolution = target.resolver.resolve(obj, loaded)
        self.programs = [
            self._plan_program(function, function.name in loaded, target.resolver)
            for function in obj.programs
            if setup.selects(function.name)
        ]
        self._plan_object(loaded)

    def _bind_externs(self) -> dict[str, externs.Binding]:
        blueprint = self.blueprint
        if blueprint.kconfig_map is not None:
            options = [extern for extern in blueprint.externs if extern.is_kconfig]
            filled = kconfig.fill(options, self.kernel, self.features, self.setup.values)
            number = blueprint.kconfig_map
            self.maps[number] = self.maps[number]._replace(data=filled.data)
            self.open_values = filled.open
            self.obstacles += filled.findings
        bindings = {
            extern.name: externs.bind(extern, self.kernel, self.features)
            for extern in blueprint.externs
            if not extern.is_kconfig
        }
        self.obstacles += [binding.finding for binding in bindings.values() if binding.finding]
        return bindings

    def _loaded_programs(self) -> set[str]:
        """A struct_ops program goes with its maps, whatever its own section says."""
        created: dict[Function, bool] = {}
        for found in self.blueprint.operations:
            for program in found.callbacks.values():
                created[program] = created.get(program, False) or found.autocreate
        programs = self.obj.programs
        return {p.name for p in programs if self.setup.loads(p.name, created.get(p, p.autoload))}

    def _plan_program(self, function: Function, autoload: bool, resolver: Resolver) -> ProgramPlan:
        hook = hook_for(function.section.name)
        for glob, target in self.setup.attach.items():
            if hook and fnmatchcase(function.name, glob):
                hook = hook._replace(target=target)
        alone = self.resolution
        if alone.depends_on_order:
            alone = resolver.resolve(self.obj, {function.name})
        program = ProgramPlan(function, hook, alone)
        program.autoload = autoload
        program.relocation_errors = self._relocation_errors(alone, {function.name})
        program.hindrances += self._broken_calls(function)
        if hook is None:
            section = function.section.name
            message = f"libbpf cannot tell a program type from the section name `{section}`"
            fix = "use one of libbpf's section names, or --skip it if the application sets the type"
            program.hindrances.append(Finding("unknown-section", ERROR, message, section, fix=fix))
        elif hook.program_type == "struct_ops":
            self._plan_callback(program)
        elif hook.needs_btf_target:
            found = attach.find_target(hook, function.name, self.kernel, self.features)
            if isinstance(found, Finding):
                program.hindrances.append(
                    found._replace(location=self.obj.location_at(function.start))
                )
            else:
                program.target = found
        return program

    def _relocation_errors(self, resolution: Resolution, loaded: set[str]) -> list[Finding]:
        """libbpf relocates the loaded programs, and all of `.text` whether it is called or not."""
        found = []
        for group in resolution.with_status(resolve.ERROR):
            functions = ((site, self.obj.function_of(site)) for site in group.sites)
            if sites := [site for site, f in functions if not f.is_program or f.name in loaded]:
                found.append(finding_for(self.obj, group._replace(sites=sites)))
        return found

    def _broken_calls(self, program: Function) -> Iterable[Finding]:
        for function in self.blueprint.linked[program]:
            if not all(call.callee for call in calls_of(self.obj)[function]):
                message = f"`{function.name}` calls something that is no subprogram in `.text`"
                yield Finding("invalid-object", ERROR, message, function.name)

    def _plan_callback(self, program: ProgramPlan) -> None:
        function, is_used = program.function, False
        for bound in self.operations:
            is_used = is_used or function in bound.operations.callbacks.values()
            program.hindrances += [fault for culprit, fault in bound.faults if culprit is function]
            program.member = program.member or bound.members.get(function)
            if not bound.operations.autocreate and function in bound.operations.callbacks.values():
                program.hindrances += [fault for culprit, fault in bound.faults if culprit is None]
        if not is_used:
            message = f"no struct_ops map points to `{program.name}`"
            program.hindrances.append(Finding("no-attach-target", ERROR, message, program.name))

    def _plan_object(self, loaded: set[str]) -> None:
        for bound in self.operations:
            if bound.operations.autocreate:
                self.obstacles += [fault for culprit, fault in bound.faults if culprit is None]
        self.joint_obstacles += self._relocation_errors(self.resolution, loaded)
        for holder in self.maps:
            for _, name in holder.slots if holder.type == "prog_array" else ():
                if name not in loaded and self.setup.selects(name):
                    message = f"`{holder.name}` starts with `{name}` in it, which is not loaded"
                    self.joint_obstacles.append(Finding("invalid-object", ERROR, message, name))

    def settable_at(self, number: int, offset: int) -> Type | None:
        """Return the variable at a place in a map, if an application could set it and none has."""
        variable = self.blueprint.variable_at(number, offset)
        is_global = variable is not None and variable.linkage == LINKAGE_GLOBAL
        is_set = variable is not None and variable.name in map(variable_name, self.setup.values)
        return variable if is_global and not is_set else None

    @property
    def notes(self) -> list[Finding]:
        names = [m.name for outer in self.maps for m in (outer, outer.inner) if m and m.was_sized]
        return [
            Finding(
                "map-size",
                NOTE,
                f"map `{name}` leaves its size to the application, so a small one is assumed",
                name,
            )
            for name in names
        ]
