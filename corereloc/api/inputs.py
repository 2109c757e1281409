"""Opens objects and kernels from paths, bytes or what is open already."""

import os
from collections.abc import Iterable, Sequence

from corereloc import files
from corereloc.errors import InputError, WrongKindError
from corereloc.kernel import search
from corereloc.kernel.target import Extras, Kernel
from corereloc.model.setup import Setup, matches, object_matches
from corereloc.obj.embedded import OBJECT_FORMS, objects_in
from corereloc.obj.object import BpfObject

ObjectSource = files.PathLike | bytes | BpfObject
KernelSource = files.PathLike | bytes | Kernel
Objects = ObjectSource | Iterable[ObjectSource]


def open_objects(sources: Objects) -> list[BpfObject]:
    """Return all the objects in some files or folders. `FILE:GLOB` picks among a file's."""
    if isinstance(sources, BpfObject):
        return [sources]
    if isinstance(sources, bytes | bytearray):
        return objects_in(bytes(sources), "<object bytes>")
    if not isinstance(sources, str | os.PathLike):
        return [obj for source in sources for obj in open_objects(source)]
    path = os.fspath(sources)
    if os.path.isdir(path):
        return _objects_in_folder(path)
    holder, _, glob = path.rpartition(":")
    if os.path.exists(path) or not os.path.isfile(holder):
        return objects_in(files.read(path), path)
    held = objects_in(files.read(holder), holder)
    if picked := [obj for obj in held if object_matches(obj.label, glob)]:
        return picked
    raise InputError(holder, f"holds no object named `{glob}`", f"pick from {_labels(held)}")


def _objects_in_folder(folder: str) -> list[BpfObject]:
    found = []
    with files.failing_as_input(folder):
        paths = [os.path.join(folder, name) for name in sorted(os.listdir(folder))]
    for path in paths:
        # A link to a neighbour is one tool under a second name.
        is_alias = os.path.islink(path) and os.path.samefile(
            os.path.dirname(os.path.realpath(path)), folder
        )
        if os.path.isfile(path) and not is_alias:
            try:
                found += objects_in(files.read(path), path)
            except WrongKindError:
                continue
    if not found:
        raise InputError(folder, "is a folder with no BPF object in it", OBJECT_FORMS)
    return found


def _labels(objects: list[BpfObject]) -> str:
    return ", ".join(obj.label for obj in objects[:20]) + (", ..." if len(objects) > 20 else "")


def open_object(source: ObjectSource) -> BpfObject:
    first, *others = objects = open_objects(source)
    if others:
        raise InputError(
            str(source) if not isinstance(source, bytes) else "<object bytes>",
            f"holds {len(objects)} objects",
            f"pick one of {_labels(objects)}",
        )
    return first


def open_kernel(
    source: KernelSource | None = None,
    *,
    kconfig: files.PathLike | None = None,
    symbols: files.PathLike | None = None,
    modules: Iterable[files.PathLike] = (),
    external_btf: bool = False,
    catalogues: Sequence[str] = (),
) -> Kernel:
    """Open a kernel in any form, or by its name in the catalogue; by default the running one."""
    if isinstance(source, Kernel):
        return source
    extras = Extras(
        os.fspath(kconfig) if kconfig else None,
        os.fspath(symbols) if symbols else None,
        tuple(os.fspath(module) for module in modules),
        external_btf,
    )
    if source is None:
        return search.running(extras).open()
    if isinstance(source, bytes | bytearray):
        return Kernel(bytes(source), extras=extras)
    found = search.named(os.fspath(source), extras, catalogues)
    if len(found) != 1:
        raise InputError(
            os.fspath(source), f"is a set of {len(found)} kernels", "give it to `matrix --kernels`"
        )
    return found[0].open()


def require_programs(objects: list[BpfObject], setup: Setup) -> None:
    """A glob that matches nothing is most likely a typo, and would pass for a clean result."""
    names = [function.name for obj in objects for function in obj.functions]
    for glob in setup.programs:
        if not any(matches(name, [glob]) for name in names):
            programs = [program.name for obj in objects for program in obj.programs]
            raise InputError(glob, "matches no program", f"choose from {', '.join(programs[:20])}")
