"""Refuses settings that name what is not there, or that give a value that does not fit."""

from collections.abc import Iterable, Sequence
from fnmatch import fnmatchcase

from corereloc.api.names import FOR_ONE_OBJECT, require_programs, scopes, tables_in
from corereloc.errors import InputError
from corereloc.loader import map_changes
from corereloc.loader.choice import open_as_set_up
from corereloc.loader.opened import OpenedObject
from corereloc.loader.variables import (
    operations_with_values,
    settable_names,
    variable_name,
    with_values,
)
from corereloc.model.privileges import LOCKDOWN_MODES, capability_names
from corereloc.model.setup import Setup, is_plain, matches
from corereloc.obj.object import BpfObject
from corereloc.rules.registry import require_code


def require_names(objects: list[BpfObject], setup: Setup, passed_over: Sequence[str] = ()) -> None:
    """Refuse a setup that names what no object has, or gives a value that does not fit."""
    require_programs(objects, setup, passed_over=passed_over)
    for own in tables_in(setup):
        if own.caps is not None:
            capability_names(own.caps)
        if own.lockdown not in (None, *LOCKDOWN_MODES):
            modes = " or ".join(LOCKDOWN_MODES[1:])
            raise InputError("lockdown", f"`{own.lockdown}` is not {modes}")
        if own.budget is not None and own.budget < 1:
            raise InputError("budget", f"{own.budget} is not a number from 1 up")
        for rule in own.ignore:
            require_code(rule.partition(":")[0])
        for each in (inner for _, table in own.objects for inner in tables_in(table)):
            if each.caps not in (None, setup.caps) or each.lockdown not in (None, setup.lockdown):
                cause = "cannot differ between objects"
                raise InputError("caps and lockdown", cause, "make two runs")
    _require_settings(objects, setup)
    for obj in objects:
        opened, own = open_as_set_up(obj, setup), setup.for_object(obj.label)
        for values in (own.values, *(when.setup.values for when in own.when)):
            with_values(opened, values)
            operations_with_values(opened, values)
    for own, concerned in scopes(objects, setup):
        _require_variables([open_as_set_up(obj, setup) for obj in concerned], own)
        programs = [program.name for obj in concerned for program in obj.programs]
        for glob in own.attach if own is setup else filter(is_plain, own.attach):
            if not any(fnmatchcase(name, glob) for name in programs):
                raise InputError(glob, "matches no program to attach", FOR_ONE_OBJECT)


def _require_variables(openings: list[OpenedObject], setup: Setup) -> None:
    variables: set[str] = set()
    for opened in openings:
        if opened.refusal:
            return
        variables |= settable_names(opened)
    for path in setup.values:
        if variable_name(path) not in variables:
            remedy = f"there are {', '.join(sorted(variables)[:20]) or 'none'}; {FOR_ONE_OBJECT}"
            raise InputError(path, "is no global variable", remedy)


def _require_settings(objects: list[BpfObject], setup: Setup) -> None:
    for own, concerned in scopes(objects, setup):
        # A table is for many objects and many runs, so there a glob may match nothing.
        is_strict = own is setup
        openings = [open_as_set_up(obj, setup) for obj in concerned]
        if any(when.setup.loader for when in own.when):
            raise InputError("loader", "cannot depend on the kernel", "take it out of [[when]]")
        if own.skip_maps or own.maps:
            _require_maps(openings, own, is_strict)
        _require_sections(openings, own, is_strict)
        for names in own.one_of:
            _require_choice(concerned, list(names))
    for obj in objects:
        own = setup.for_object(obj.label)
        for each in (own, *(own.applying([when]) for when in own.when)):
            map_changes.with_changes(open_as_set_up(obj, setup).maps, each)


def _remedy(names: Iterable[str]) -> str:
    return f"there are {', '.join(list(names)[:20]) or 'none'}; {FOR_ONE_OBJECT}"


def _require_maps(openings: list[OpenedObject], setup: Setup, is_strict: bool) -> None:
    for glob, fields in setup.maps.items():
        map_changes.require_valid(glob, fields)
    if any(opened.refusal for opened in openings):
        return
    maps = [each for opened in openings for each in opened.maps]
    created = [each.name for each in maps]
    created += [each.name for opened in openings for each in opened.operations]
    for glob in filter(is_plain, setup.skip_maps):
        if glob not in created:
            raise InputError(glob, "is no map to skip", _remedy(created))
    changeable = list(map_changes.changeable_names(maps))
    for glob, fields in setup.maps.items():
        # The same setting can make a map one that holds others.
        holder = glob.removesuffix(map_changes.INNER_SUFFIX)
        wanted = holder if "type" in setup.maps.get(holder, ()) else glob
        is_matched = any(map_changes.is_named(name, wanted) for name in changeable)
        if fields and not is_matched and (is_strict or is_plain(glob)):
            raise InputError(glob, "matches no map", _remedy(changeable))


def _require_sections(openings: list[OpenedObject], setup: Setup, is_strict: bool) -> None:
    for glob, section in setup.sections.items():
        having = [o for o in openings if any(matches(p.name, [glob]) for p in o.obj.programs)]
        if not having and (is_strict or is_plain(glob)):
            programs = (program.name for opened in openings for program in opened.obj.programs)
            raise InputError(glob, "matches no program to give a section", _remedy(programs))
        for loader in (opened.loader for opened in having):
            if loader.hook_for(section) is None:
                cause = f"is no section name that {loader.name} knows"
                raise InputError(section, cause, "write it as in tc, xdp or kprobe/vfs_read")


def _require_choice(objects: list[BpfObject], globs: list[str]) -> None:
    def has(obj: BpfObject, glob: str) -> bool:
        return any(matches(program.name, [glob]) for program in obj.programs)

    subject = f"one_of {','.join(globs)}"
    for glob in globs:
        if not any(has(obj, glob) for obj in objects):
            programs = (program.name for obj in objects for program in obj.programs)
            raise InputError(subject, f"`{glob}` matches no program", _remedy(programs))
    if len(set(globs)) < 2 and all(map(is_plain, globs)):
        raise InputError(subject, "gives no choice", "name two programs or more")
    if not any(all(has(obj, glob) for glob in globs) for obj in objects):
        raise InputError(subject, "names programs of different objects")
