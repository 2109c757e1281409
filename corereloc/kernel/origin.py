"""Where a kernel's parts come from: one file and its neighbours, a package, or this machine."""

import os
import re
from collections.abc import Callable, Iterator
from functools import cached_property, partial
from typing import NamedTuple

from corereloc import files
from corereloc.btf import format as fmt
from corereloc.errors import InputError, WrongKindError
from corereloc.files import Buffer
from corereloc.kernel import forms, image
from corereloc.kernel.modules import is_module_file

RUNNING_BTF = "/sys/kernel/btf/vmlinux"

_IMAGE_NAME = re.compile(r"(vmlinu[xz]|Image|bzImage)(-.*|\.(gz|xz|zst|efi))?|.*\.btf")
_COMPANION_PREFIXES = ("linux-base-", "linux-modules-", "kernel-modules-")


class Packed(NamedTuple):
    """The files of an archive that matter, other than modules."""

    image: Buffer | None = None
    image_name: str = ""
    config: Buffer | None = None
    system_map: Buffer | None = None


def _read_archive(data: Buffer, label: str) -> Packed:
    from corereloc.kernel import archives

    packed = Packed()
    for path, read in archives.files_in(data, label):
        folder, _, name = path.rpartition("/")
        is_beside_image = re.search(r"(^|/)boot$|/modules/[^/]+$|^\.?$", folder)
        if _IMAGE_NAME.fullmatch(name) and (content := read()) and forms.form_of(content):
            if packed.image is None:
                packed = packed._replace(image=content, image_name=path)
            elif name.endswith(".btf"):
                raise InputError(label, "holds several kernels", "unpack it, and name the folder")
        elif is_beside_image and re.fullmatch(r"\.?config(-.*)?", name):
            packed = packed._replace(config=read())
        elif is_beside_image and name.startswith("System.map"):
            packed = packed._replace(system_map=read())
    return packed


def is_split_btf(path: str) -> bool:
    """Tell a module's raw BTF by its strings, which do not start with the empty one."""
    try:
        with open(path, "rb") as file:
            head = file.read(fmt.HEADER_BYTES)
            byte_order = fmt.MAGICS.get(head[:2])
            if byte_order is None or len(head) < fmt.HEADER_BYTES:
                return False
            length, _, _, strings, strings_length = fmt.as_words(head[4:], byte_order)
            file.seek(length + strings)
            return not strings_length or file.read(1) not in (b"\0", b"")
    except OSError:
        return False


class Origin:
    """A kernel in a file, or in memory if `path` is None."""

    def __init__(self, data: Buffer, label: str, path: str | None) -> None:
        self.data = data
        self.label = label
        self.path = path
        self.form = forms.form_of(data)
        self.is_running = path is not None and os.path.realpath(path) == RUNNING_BTF
        self._folder, self._name = os.path.split(os.path.abspath(path or "."))

    @cached_property
    def _packed(self) -> Packed | None:
        """What the file holds, if it is an archive."""
        form = self.form
        if form == forms.COMPRESSED:
            from corereloc.kernel import compression

            head = compression.stream(self.data, self.label).read(forms.HEAD_BYTES)
            form = forms.form_of(head)
            if form is None:
                what = "is not a kernel or BTF" if head.strip(b"\0") else "is an empty archive"
                raise WrongKindError(self.label, what, image.KERNEL_FORMS)
        return _read_archive(self.data, self.label) if form in forms.ARCHIVES else None

    @property
    def image_name(self) -> str | None:
        return self._packed.image_name if self._packed else self.path

    @property
    def boot_image(self) -> Buffer:
        if self._packed is None:
            return self.data
        if self._packed.image is None:
            raise WrongKindError(
                self.label,
                "holds no kernel image",
                "give the package with vmlinuz in it: linux-binary-*, linux-image-* or kernel-core",
            )
        return self._packed.image

    @cached_property
    def kernel(self) -> Buffer:
        return image.unwrap(self.boot_image, self.label)

    def _beside(self, names: list[str]) -> str | None:
        paths = (os.path.join(self._folder, name) for name in names)
        return next(filter(os.path.isfile, paths), None) if self.path else None

    def _neighbour(self, stems: tuple[str, ...], release: str | None) -> str | None:
        """A name with no release in it counts only beside an image that has none either."""
        names = [f"{stem}-{release}" for stem in stems if release]
        if self._name.startswith(("vmlinu", "Image", "bzImage")) and "-" not in self._name:
            names += stems
        elif self._name.endswith(".btf"):
            names += [f"{self._name.removesuffix('.btf')}.{stem.lstrip('.')}" for stem in stems]
        return self._beside(names)

    def companions(self, release: str | None) -> list[str]:
        """Return the packages beside this one that hold the rest of its kernel."""
        if not (release and self.path and self.form in forms.PACKAGES):
            return []
        return [
            os.path.join(self._folder, name)
            for name in sorted(os.listdir(self._folder))
            if name.startswith(_COMPANION_PREFIXES)
            and (f"-{release}_" in name or name.endswith(f"-{release}.rpm"))
            and name.endswith((".deb", ".rpm"))
            and name != self._name
        ]

    def config_path(self, release: str | None) -> str | None:
        if self.is_running:
            return self._beside([f"/boot/config-{release}", "/proc/config.gz"])
        return self._neighbour(("config", ".config", "config.gz"), release)

    def symbols_path(self, release: str | None) -> str | None:
        if self.is_running:
            return self._beside(["/proc/kallsyms"])
        return self._neighbour(("System.map", "kallsyms"), release)

    def packed_config(self, release: str | None) -> Buffer | None:
        if self._packed and self._packed.config:
            return self._packed.config
        for path in self.companions(release):
            if config := _read_archive(files.read(path), path).config:
                return config
        return None if self.form == forms.BTF else image.embedded_config(self.kernel)

    def packed_system_map(self) -> Buffer | None:
        return self._packed.system_map if self._packed else None

    def module_paths(self, release: str | None) -> list[str]:
        """Return the files that are, or hold, this kernel's modules."""
        if self.path is None:
            return []
        if self.form in forms.PACKAGES:
            return [self.path, *self.companions(release)]
        if self.form == forms.BTF and self._name == "vmlinux":
            paths = (os.path.join(self._folder, name) for name in sorted(os.listdir(self._folder)))
            return [path for path in paths if os.path.isfile(path) and is_split_btf(path)]
        if not release or "/" in release:
            return []
        folders = [f"{self._folder}/../{lib}/modules/{release}" for lib in ("lib", "usr/lib")]
        if os.path.basename(self._folder) == release:
            folders.insert(0, self._folder)
        return modules_under(next(filter(os.path.isdir, folders), ""))


def modules_under(folder: str) -> list[str]:
    paths = (os.path.join(top, name) for top, _, names in os.walk(folder) for name in names)
    return sorted(path for path in paths if is_module_file(path) and os.path.isfile(path))


def module_files(paths: list[str]) -> Iterator[tuple[str, Callable[[], Buffer]]]:
    for path in paths:
        data = files.read(path)
        if forms.form_of(data) in forms.PACKAGES:
            from corereloc.kernel import archives

            yield from (file for file in archives.files_in(data, path) if is_module_file(file[0]))
        else:
            yield path, partial(_itself, data)


def _itself(data: Buffer) -> Buffer:
    return data
