"""`corereloc.check`: will it load, and will it read the right data?"""

from fnmatch import fnmatchcase

from corereloc.api.inputs import require_programs
from corereloc.errors import InputError
from corereloc.loader.blueprint import blueprint_of
from corereloc.loader.variables import variable_name, with_values
from corereloc.model.setup import Setup
from corereloc.obj.object import BpfObject


def require_names(objects: list[BpfObject], setup: Setup) -> None:
    """Refuse a setup that names what no object has, or gives a value that does not fit."""
    require_programs(objects, setup)
    variables: set[str] = set()
    for obj in objects:
        blueprint = blueprint_of(obj)
        with_values(blueprint, setup.for_object(obj.label).values)
        variables.update(blueprint.variables, (e.name for e in blueprint.externs if e.is_kconfig))
    for path in setup.values:
        if variable_name(path) not in variables and not any(
            blueprint_of(o).refusal for o in objects
        ):
            raise InputError(
                path,
                "is no global variable",
                "there are " + (", ".join(sorted(variables)[:20]) or "none"),
            )
    for glob in setup.attach:
        if not any(fnmatchcase(program.name, glob) for obj in objects for program in obj.programs):
            raise InputError(glob, "matches no program to attach")
