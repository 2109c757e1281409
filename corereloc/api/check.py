"""`corereloc.check`: will it load, and will it read the right data?"""

from collections.abc import Sequence
from fnmatch import fnmatchcase
from functools import partial

from corereloc.api import columns
from corereloc.api.application import require_settings
from corereloc.api.inputs import KernelSource, Objects, as_set_up, gather, open_kernel
from corereloc.api.names import FOR_ONE_OBJECT, require_programs, scopes, tables_in
from corereloc.api.objects import Gathered
from corereloc.errors import InputError
from corereloc.fleet import pool
from corereloc.kernel.target import Kernel
from corereloc.loader.choice import open_as_set_up
from corereloc.loader.opened import OpenedObject
from corereloc.loader.target import Target
from corereloc.loader.variables import (
    operations_with_values,
    settable_names,
    variable_name,
    with_values,
)
from corereloc.model.privileges import LOCKDOWN_MODES, capability_names
from corereloc.model.setup import Setup, is_plain
from corereloc.model.verdict import CHECK, Column, Outcome, Report
from corereloc.obj.object import BpfObject
from corereloc.rules.checker import Checker
from corereloc.rules.registry import require_code

# A few programs take most of an object's time, so more would only cost memory.
_MOST_WORKERS = 8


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
    require_settings(objects, setup)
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


def checker_for(
    obj: BpfObject, objects: list[BpfObject], setup: Setup, jobs: int | None = 1
) -> Checker:
    """Other `jobs` are for a single kernel: the walks that workers make are not kept."""
    workers = jobs or min(pool.default_workers(), _MOST_WORKERS)
    spread = partial(pool.map_sharing_if_slow, workers=workers)
    own = setup.for_object(obj.label)
    return Checker(obj, own, is_one_of_many=len(objects) > 1, spread=spread)


def checking(objects: list[BpfObject], setup: Setup, jobs: int | None = 1) -> columns.Judge:
    checkers = [checker_for(obj, objects, setup, jobs) for obj in objects]

    def judge(kernel: Kernel) -> list[Outcome]:
        target = Target(as_set_up(kernel, setup))
        return [columns.or_unreadable(partial(checker.check, target)) for checker in checkers]

    return judge


def check(
    objects: Objects | Gathered,
    kernel: KernelSource | None = None,
    *,
    setup: Setup | None = None,
    jobs: int | None = None,
) -> Report:
    """Predict each program's verdict, and find misreads, by default on the running kernel."""
    gathered, setup = gather(objects), setup or Setup()
    opened = gathered.objects
    require_names(opened, setup, gathered.passed_over)
    target = Target(as_set_up(open_kernel(kernel), setup))
    outcomes = tuple(checker_for(obj, opened, setup, jobs).check(target) for obj in opened)
    column = Column(target.kernel.label, target.kernel.release, outcomes)
    return columns.require_checked(columns.report_on(gathered, CHECK, [column], setup))
