"""Turns what a user names (files, folders, catalogue names) into a list of kernels to open."""

import os
import re
import stat
from collections.abc import Iterable, Iterator
from typing import NamedTuple

from corereloc import files
from corereloc.elf import Elf
from corereloc.errors import InputError, WrongKindError
from corereloc.kernel import forms, origin
from corereloc.kernel.modules import is_module_file
from corereloc.kernel.target import Extras, Kernel


class Reference(NamedTuple):
    """A kernel that is not open yet, small enough to hand to another process."""

    source: str | bytes
    label: str
    extras: Extras
    # A search came across it, so it may well be something else.
    may_be_stray: bool = False
    # Its path within the folder that was searched.
    relative: str = ""

    def open(self) -> Kernel:
        kernel = Kernel(self.source, self.label, self.extras)
        if self.may_be_stray and kernel.origin.form == forms.ELF:
            elf = Elf(kernel.origin.data, self.label)
            if elf.is_bpf and any(section.is_code for section in elf.sections):
                raise WrongKindError(self.label, "is a BPF program")
        return kernel


def running(extras: Extras) -> Reference:
    if not os.path.exists(origin.RUNNING_BTF):
        raise InputError(
            origin.RUNNING_BTF, "the running kernel has no BTF", "name another with --btf KERNEL"
        )
    return Reference(origin.RUNNING_BTF, origin.RUNNING_BTF, extras)


def named(name: str, extras: Extras, catalogues: Iterable[str]) -> list[Reference]:
    """Return the kernels behind a path or, where no such file exists, a catalogue name."""
    if os.path.lexists(name) or "/" in name:
        return [Reference(name, name, extras)]
    from corereloc.kernel.catalogue import Catalogue

    catalogue = Catalogue(catalogues)
    if name not in catalogue:
        raise InputError(
            name, "is neither a file nor in the catalogue", "see `corereloc kernels list`"
        )
    found = []
    for listed in catalogue.expand([name]):
        if listed.file is None:
            raise InputError(
                listed.name, "is not fetched yet", f"run `corereloc kernels fetch {name}`"
            )
        merged = Extras(
            extras.kconfig or listed.extras.kconfig,
            extras.symbols or listed.extras.symbols,
            extras.modules + listed.extras.modules,
            extras.external_btf or listed.extras.external_btf,
        )
        found.append(Reference(listed.file, listed.name, merged))
    return found


def everything_in(name: str, extras: Extras, catalogues: Iterable[str]) -> Iterator[Reference]:
    """Like `named`, but a folder is searched for all the kernels that it holds."""
    for reference in named(name, extras, catalogues):
        path = str(reference.source)
        if os.path.isdir(path) and not _is_one_kernel(path):
            yield from _in_folder(path, reference.extras)
        else:
            yield reference


def _is_one_kernel(folder: str) -> bool:
    """Tell a folder that is laid out like /sys/kernel/btf."""
    with files.failing_as_input(folder):
        names = os.listdir(folder)
    others = (os.path.join(folder, name) for name in names if name != "vmlinux")
    return "vmlinux" in names and all(os.path.isfile(p) and origin.is_split_btf(p) for p in others)


def _in_folder(folder: str, extras: Extras) -> Iterator[Reference]:
    """Yield each file under a folder that could be a kernel. Only opening one can tell."""
    for top, folders, names in os.walk(folder, onerror=_refuse_unreadable):
        folders[:] = sorted(name for name in folders if name != ".git")
        for name in sorted(names):
            path = os.path.join(top, name)
            # Modules belong to the kernel that they lie beside, so they are not even strays.
            if is_module_file(name) or ("vmlinux" in names and origin.is_split_btf(path)):
                continue
            if not _is_worth_opening(path):
                continue
            # A file that is named like a kernel but is none must not be skipped in silence.
            claims = re.fullmatch(r".*\.btf|vmlinu[xz](-\d.*)?", name) and not name.endswith(
                (".hmac", ".sig", ".h", ".failed")
            )
            yield Reference(path, path, extras, not claims, path.removeprefix(folder).lstrip("/"))


def _is_worth_opening(path: str) -> bool:
    """Links such as /boot/vmlinuz name a kernel twice, and a pipe or device is never one."""
    try:
        status = os.lstat(path)
        if stat.S_ISLNK(status.st_mode):
            status = os.stat(path)
            is_beside = os.path.dirname(os.path.realpath(path)) == os.path.realpath(
                os.path.dirname(path)
            )
            if is_beside and not re.search(r"\d\.\d", os.path.basename(path)):
                return False
    except OSError:
        return True
    return stat.S_ISREG(status.st_mode)


def _refuse_unreadable(error: OSError) -> None:
    raise InputError(error.filename, f"cannot be searched: {error.strerror}")
