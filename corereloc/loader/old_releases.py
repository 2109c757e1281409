"""What a release of a loader is too old for: something in the object, or in the kernel's BTF."""

from collections.abc import Iterator
from typing import TYPE_CHECKING

from corereloc.btf import format as fmt
from corereloc.btf.reader import Btf
from corereloc.loader.externs import Extern, doubt
from corereloc.model.loaders import LoaderRelease
from corereloc.model.verdict import ERROR, WARNING, Finding
from corereloc.obj.object import BpfObject, Function, per_object
from corereloc.recording import one_question
from corereloc.relo.relocation import relocations_of

if TYPE_CHECKING:
    from corereloc.loader.base import Loader, Novelty
    from corereloc.loader.loaded import LoadedProgram

FLOATS, TAGS, ENUM64 = "floating-point types", "tags", "64-bit enums"
LAYOUT, LATER_KINDS = "a longer header, for its layout section", "kinds of type after ENUM64"


@one_question
def _additions(btf: Btf) -> Iterator[str]:
    kinds = set(btf.kinds)
    if fmt.FLOAT in kinds:
        yield FLOATS
    if kinds & {fmt.DECL_TAG, fmt.TYPE_TAG}:
        yield TAGS
    if fmt.ENUM64 in kinds:
        yield ENUM64
    if btf.header.layout.stop > btf.header.layout.start:
        yield LAYOUT
    if max(kinds, default=0) > fmt.ENUM64:
        yield LATER_KINDS


def unreadable_btf(loader: "Loader", btf: Btf) -> Finding | None:
    """Say why a loader of a stated release cannot parse a kernel's BTF."""
    release, since = loader.release, loader.reads_btf_since
    if release.version is None:
        return None
    lacking = [a for a in _additions(btf) if a in since and release.is_older_than(since[a])]
    if not lacking:
        return None
    message = f"{release} cannot parse this kernel's BTF, which has {' and '.join(lacking)}"
    is_known = lacking[-1] != LATER_KINDS
    fix = f"build with {loader.name} {since[lacking[-1]]} or later" if is_known else None
    return Finding("old-loader", ERROR, message, loader.name, fix=fix)


@per_object
def _relocated_functions(obj: BpfObject) -> set[Function]:
    asking = (relocation for relocation in relocations_of(obj) if relocation.needs_target)
    return {obj.function_of(site) for relocation in asking for site in relocation.sites}


def effect_on(program: "LoadedProgram", loader: "Loader", unreadable: Finding) -> Finding | None:
    """A program that needs nothing from the kernel's BTF loads all the same."""
    hook = program.hook
    if hook and (hook.needs_btf_target or hook.program_type == "struct_ops"):
        return unreadable
    referents = program.linkage.referents_of(program.function)
    if any(isinstance(used, Extern) and used.is_kfunc for used in referents):
        return unreadable
    relocated = _relocated_functions(program.obj)
    # libbpf reads the kernel's BTF if any record of the object wants it, loaded or not.
    is_apart = loader.loads_on_demand or loader.goes_on_without_btf
    if not relocated or (is_apart and relocated.isdisjoint(program.functions)):
        return None
    if not loader.goes_on_without_btf:
        return unreadable
    message = f"{unreadable.message}, and then applies no relocation, without saying so"
    return unreadable._replace(severity=WARNING, message=message)


def too_new(loader: "Loader", novelty: "Novelty") -> Finding | None:
    """With no version stated, what the tested release refuses may or may not load."""
    needed = LoaderRelease(loader.release.name, novelty.since)
    message = f"{novelty.cause}, which needs {needed}"
    if loader.release.is_older_than(novelty.since):
        message += f", and the application has {loader.release.version}"
        return Finding("old-loader", ERROR, message, novelty.subject, fix=f"build with {needed}")
    tested = LoaderRelease(loader.release.name, loader.tested_version)
    if loader.release.version is None and tested.is_older_than(novelty.since):
        fix = f"give the executable, or say --loader {needed.name}@{needed.version}"
        return doubt(novelty.subject, message, fix)
    return None
