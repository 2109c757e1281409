"""The load step, up to the point where a loader would call the kernel."""

from collections.abc import Container, Iterator
from fnmatch import fnmatchcase

from corereloc.loader import abi, floats, old_releases, struct_ops
from corereloc.loader.conditions import Settled
from corereloc.loader.externs import Extern
from corereloc.loader.linkage import DataUse, Linkage, MapUse, per_linkage
from corereloc.loader.loaded import LoadedObject, LoadedProgram
from corereloc.loader.map_changes import with_changes
from corereloc.loader.map_shapes import misshapen
from corereloc.loader.maps import MAPS_OF_MAPS, Map
from corereloc.loader.opened import OpenedObject
from corereloc.loader.skipped import referred_skipped_map
from corereloc.loader.target import Target
from corereloc.loader.variables import operations_with_values, with_values
from corereloc.model import resolve
from corereloc.model.setup import Setup, matches
from corereloc.model.verdict import ERROR, NOTE, Finding
from corereloc.obj.object import Function
from corereloc.obj.references import calls_of
from corereloc.relo.findings import finding_for
from corereloc.relo.resolver import Resolution, Resolver


def load(
    opened: OpenedObject, target: Target, settled: Settled, winners: Container[str]
) -> LoadedObject:
    setup, left_out = settled.setup, {name for each in settled.untold for name in each.programs}
    operations = [
        each._replace(autocreate=False) if matches(each.name, setup.skip_maps) else each
        for each in operations_with_values(opened, setup.values)
    ]
    cleared = _callbacks(opened.operations) - _callbacks(operations)
    selected = [f for f in opened.obj.programs if setup.selects(f.name) and f not in cleared]
    choices = _choices(opened, setup, {function.name for function in selected})
    alternatives = {name for names in choices for name in names}
    autoloaded = _autoloaded(opened, operations, setup) - alternatives - left_out
    autoloaded |= {name for name in alternatives if name in winners}
    resolver = target.resolvers[opened.loader.release.name]
    resolution = resolver.resolve(opened.obj, frozenset(autoloaded))
    loaded = LoadedObject(opened, target, setup, resolution)
    if opened.refusal:
        loaded.obstacles.append(opened.refusal)
    loaded.obstacles += opened.objections
    loaded.choices = choices
    loaded.conditions_held, loaded.untold = settled.held, settled.untold
    _create_maps(loaded, with_changes(with_values(opened, setup.values), setup))
    loaded.obstacles += _skipped_slots(loaded)
    loaded.notes += _assumed_sizes(loaded)
    _bind_externs(loaded, target)
    _bind_operations(loaded, operations)
    loaded.programs = [
        _load_program(loaded, target, function, autoload=function.name in autoloaded)
        for function in selected
        if function.name not in left_out
    ]
    _meet_old_release(loaded)
    if not opened.loader.lowers_floats:
        floats.refuse(loaded)
    if loaded.loads_on_demand:
        together = (program for program in loaded.programs if program.autoload)
        loaded.joint_obstacles += [error for each in together for error in each.relocation_errors]
    else:
        loaded.joint_obstacles += _relocation_errors(resolver, resolution, autoloaded)
    loaded.joint_obstacles += _empty_slots(loaded, autoloaded | left_out)
    return loaded


def _create_maps(loaded: LoadedObject, wanted: list[Map]) -> None:
    loader, page_bytes = loaded.opened.loader, loaded.capabilities.page_bytes or abi.PAGE_BYTES
    for each in wanted:
        inner = each.inner and loader.as_created(each.inner, page_bytes)
        loaded.maps.append(loader.as_created(each._replace(inner=inner), page_bytes))
    for created in (m for outer in loaded.created_maps for m in (outer, outer.inner) if m):
        loaded.obstacles += misshapen(created, loader.name, page_bytes)


def _meet_old_release(loaded: LoadedObject) -> None:
    loader = loaded.opened.loader
    unreadable = old_releases.unreadable_btf(loader, loaded.kernel.btf)
    if unreadable is None:
        return
    for program in loaded.programs:
        if effect := old_releases.effect_on(program, loader, unreadable):
            program.own_obstacles.append(effect)


def _choices(opened: OpenedObject, setup: Setup, selected: set[str]) -> list[tuple[str, ...]]:
    """A `one_of` is for the objects that have all of its programs. Skipped ones drop out."""
    choices: dict[tuple[str, ...], None] = {}
    for globs in setup.one_of:
        found = [[f.name for f in opened.obj.programs if fnmatchcase(f.name, g)] for g in globs]
        names = tuple(dict.fromkeys(name for each in found for name in each if name in selected))
        if names and all(found):
            choices[names] = None
    return list(choices)


def _skipped_slots(loaded: LoadedObject) -> Iterator[Finding]:
    skipped = {each.name for each in loaded.maps if not each.is_created}
    for outer in (each for each in loaded.created_maps if each.type in MAPS_OF_MAPS):
        for name in sorted(skipped.intersection(name for _, name in outer.slots)):
            message = f"`{outer.name}` starts with `{name}` in it, which is not created"
            yield Finding("skipped-map", ERROR, message, name, fix=f"skip `{outer.name}` too")


def _callbacks(operations: list[struct_ops.Operations]) -> set[Function]:
    return {program for found in operations for program in found.callbacks.values()}


def _autoloaded(
    opened: OpenedObject, operations: list[struct_ops.Operations], setup: Setup
) -> set[str]:
    """A struct_ops program goes with its maps, whatever its own section says."""
    created = dict.fromkeys(_callbacks(opened.operations), False)
    for found in operations:
        for program in found.callbacks.values():
            created[program] = created[program] or found.autocreate
    loader = opened.loader
    for program in opened.obj.programs:
        hook = loader.hook_for(_section_of(program, setup))
        created.setdefault(program, loader.autoloads(program, hook))
    return {p.name for p in opened.obj.programs if setup.loads(p.name, created[p])}


def _section_of(program: Function, setup: Setup) -> str:
    name = program.section.name
    for glob, given in setup.sections.items():
        name = given if fnmatchcase(program.name, glob) else name
    return name


def _assumed_sizes(loaded: LoadedObject) -> Iterator[Finding]:
    for outer in loaded.created_maps:
        for name in (m.name for m in (outer, outer.inner) if m and m.was_sized):
            message = f"map `{name}` leaves its size to the application, so a small one is assumed"
            yield Finding("map-size", NOTE, message, name)


def _bind_externs(loaded: LoadedObject, target: Target) -> None:
    opened = loaded.opened
    if (number := opened.kconfig_map) is not None:
        options = [extern for extern in opened.externs if extern.is_kconfig]
        filled = opened.loader.fill_kconfig(options, target, loaded.setup)
        loaded.maps[number] = loaded.maps[number]._replace(data=filled.data)
        loaded.open_values = filled.open
        loaded.obstacles += filled.findings
    loaded.bindings = {
        extern.name: opened.loader.bind(extern, target)
        for extern in opened.externs
        if not extern.is_kconfig
    }
    for name, binding in loaded.bindings.items():
        if binding.finding:
            loaded.obstacles.append(
                _placed(loaded, binding.finding, _first_uses(loaded.linkage).get(name))
            )


@per_linkage
def _first_uses(linkage: Linkage) -> dict[str, int]:
    uses = sorted(linkage.references.items(), key=lambda use: use[0], reverse=True)
    return {referent.name: site for site, referent in uses if isinstance(referent, Extern)}


def _placed(loaded: LoadedObject, finding: Finding, site: int | None) -> Finding:
    if finding.location or site is None:
        return finding
    return finding._replace(location=loaded.obj.location_at(site))


def _bind_operations(loaded: LoadedObject, operations: list[struct_ops.Operations]) -> None:
    for declared in operations:
        bound = struct_ops.bind(loaded.obj, declared, loaded.kernel)
        loaded.operations.append(bound)
        if declared.autocreate:
            loaded.obstacles += bound.faults


def _load_program(
    loaded: LoadedObject, target: Target, function: Function, *, autoload: bool
) -> LoadedProgram:
    opened, section = loaded.opened, _section_of(function, loaded.setup)
    resolver = target.resolvers[loaded.loader.name]
    hook = opened.loader.hook_for(section)
    for glob, chosen in loaded.setup.attach.items():
        if hook and fnmatchcase(function.name, glob):
            hook = hook._replace(target=chosen)
    alone = loaded.resolution
    if alone.depends_on_order:
        alone = resolver.resolve(loaded.obj, frozenset([function.name]))
    program = LoadedProgram(loaded, function, hook, alone)
    program.autoload, program.section_name = autoload, section
    program.relocation_errors = _relocation_errors(resolver, alone, {function.name})
    program.own_obstacles += _broken_calls(program)
    if not opened.loader.poisons_skipped_maps:
        program.own_obstacles += _skipped_maps(program)
    if hook is None:
        loader = opened.loader.name
        message = f"{loader} cannot tell a program type from the section name `{section}`"
        fix = f"use one of {loader}'s section names, or say which type the application sets"
        program.own_obstacles.append(Finding("unknown-section", ERROR, message, section, fix=fix))
    elif hook.program_type == "struct_ops":
        _bind_callback(program)
    elif hook.needs_btf_target:
        found = opened.loader.find_target(hook, function.name, target)
        if isinstance(found, Finding):
            program.own_obstacles.append(found)
        else:
            program.attach_target = found
    program.own_obstacles = [_placed(loaded, f, function.start) for f in program.own_obstacles]
    return program


def _relocation_errors(
    resolver: Resolver, resolution: Resolution, programs: set[str]
) -> list[Finding]:
    obj, errors, found = resolution.obj, resolution.with_status(resolve.ERROR), []
    relocated = resolver.relocated(obj, frozenset(programs)) if errors else ()
    for group in errors:
        if sites := [site for site in group.sites if obj.function_of(site) in relocated]:
            found.append(finding_for(obj, group, sites[0]))
    return found


def _broken_calls(program: LoadedProgram) -> Iterator[Finding]:
    for function in program.functions:
        if not all(call.callee for call in calls_of(program.obj)[function]):
            message = f"`{function.name}` calls something that is no subprogram in `.text`"
            yield Finding("invalid-object", ERROR, message, function.name)


def _skipped_maps(program: LoadedProgram) -> Iterator[Finding]:
    if len(program.owner.created_maps) == len(program.maps):
        return
    for function in program.functions:
        for site, used in program.linkage.references_between(function.start, function.end):
            if isinstance(used, MapUse | DataUse) and program.is_skipped(used):
                yield referred_skipped_map(program.owner, used.number, site)


def _bind_callback(program: LoadedProgram) -> None:
    function, obstacles, is_used = program.function, program.own_obstacles, False
    for bound in program.owner.operations:
        if function not in bound.operations.callbacks.values():
            continue
        is_used = True
        program.member = program.member or bound.members.get(function)
        if not bound.operations.autocreate:
            obstacles += bound.faults
    if not is_used:
        message = f"no struct_ops map points to `{program.name}`"
        obstacles.append(Finding("no-attach-target", ERROR, message, program.name))


def _empty_slots(loaded: LoadedObject, autoloaded: set[str]) -> Iterator[Finding]:
    for array in (found for found in loaded.created_maps if found.type == "prog_array"):
        for _, name in array.slots:
            if name not in autoloaded and loaded.setup.selects(name):
                message = f"`{array.name}` starts with `{name}` in it, which is not loaded"
                yield Finding("invalid-object", ERROR, message, name)
