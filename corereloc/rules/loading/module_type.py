"""Relocations whose only match is in a module."""

from collections.abc import Iterator

from corereloc.loader.loaded import LoadedObject
from corereloc.model.verdict import Finding
from corereloc.relo.findings import finding_for
from corereloc.rules.rule import Rule

RULE = Rule(
    "module-type",
    title="a type is defined only in a module",
    meaning="libbpf finds it only while the module is loaded, with CAP_SYS_ADMIN, and with no "
    "custom BTF path. Otherwise an access is poisoned, and a test for the type quietly "
    "says no.",
    fix="Load the module first, or guard the access with bpf_core_type_exists().",
)

_MODULE_CONDITIONS = (
    "libbpf finds it only while the module is loaded, with CAP_SYS_ADMIN and no custom BTF path; "
    "otherwise an access to it is poisoned, and a test for it quietly says no"
)


@RULE.after_object
def _found_in_module(loaded: LoadedObject) -> Iterator[Finding]:
    for group in loaded.resolution.found_in_modules:
        users = {loaded.obj.function_of(site) for site in group.sites}
        names = tuple(p.name for p in loaded.programs if users.intersection(p.functions))
        finding = finding_for(loaded.obj, group)
        yield finding._replace(programs=names, notes=(_MODULE_CONDITIONS,))
