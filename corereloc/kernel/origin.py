"""Where a kernel's parts come from: one file and its neighbours, a package, or this machine."""

import os
import re
from collections.abc import Callable, Iterable, Iterator
from contextlib import nullcontext
from functools import cached_property, partial
from typing import TYPE_CHECKING, NamedTuple

from corereloc import files, guard
from corereloc.btf import format as fmt
from corereloc.errors import InputError, WrongKindError
from corereloc.files import Buffer
from corereloc.kernel import forms, image
from corereloc.kernel.modules import is_module_file
from corereloc.kernel.release import release_from_name

if TYPE_CHECKING:
    from corereloc.kernel.spool import ModuleSpool

RUNNING_BTF = "/sys/kernel/btf/vmlinux"

_IMAGE_NAME = re.compile(
    r"(vmlinu[xz]|(bz|z|u)?Image)(-.*|\.(gz|xz|zst|lz4|efi|gz-dtb))?|boot\.img|.*\.btf"
)
_BTF_NAME = re.compile(r"(.*)\.btf(\.\w+){0,2}")
_SIDECAR_NAME = re.compile(
    r"(?:(?P<owner>.+)\.|\.)?(?:config|kallsyms|System\.map)(?:\.gz)?(?:-\d.*)?"
)


class Packed(NamedTuple):
    """The files of an archive that matter."""

    image: Buffer | None = None
    image_name: str = ""
    config: Buffer | None = None
    system_map: Buffer | None = None
    # Why a file that is named like an image cannot be used.
    problem: InputError | None = None
    modules: "ModuleSpool | None" = None


def _read_archive(data: Buffer, label: str) -> Packed:
    from corereloc.kernel import archives
    from corereloc.kernel.spool import ModuleSpool

    modules = ModuleSpool()

    def others() -> Iterator[files.File]:
        for path, read in archives.files_in(data, label):
            if is_module_file(path):
                modules.add(path, read)
            else:
                yield path, read

    with modules.decompressing():
        return _pick_files(others(), label)._replace(modules=modules)


def _pick_files(members: Iterable[tuple[str, Callable[[], Buffer]]], label: str) -> Packed:
    from corereloc.kernel.names import claims_a_kernel

    packed = Packed()
    for path, read in members:
        folder, _, name = path.rpartition("/")
        is_beside_image = re.search(r"(^|/)boot$|/modules/[^/]+$|^\.?$", folder)
        if _IMAGE_NAME.fullmatch(name) and (content := read()):
            if packed.image is not None and _is_another(path, content, packed):
                raise InputError(label, "holds several kernels", "unpack it, and name the folder")
            if not (forms.form_of(content) or image.banner(content)):
                if claims_a_kernel(name):
                    why = image.not_a_kernel(content, label)
                    problem = InputError(label, f"its {name} {why.cause}", why.remedy)
                    packed = packed._replace(problem=problem)
            elif packed.image is None or _is_better(name, packed.image_name):
                packed = packed._replace(image=content, image_name=path)
            elif name.endswith(".btf"):
                raise InputError(label, "holds several kernels", "unpack it, and name the folder")
        elif is_beside_image and re.fullmatch(r"\.?config(-.*)?", name):
            packed = packed._replace(config=read())
        elif is_beside_image and name.startswith("System.map"):
            packed = packed._replace(system_map=read())
    return packed


def _is_another(path: str, content: Buffer, packed: Packed) -> bool:
    """A package can hold one kernel twice: as vmlinux and vmlinuz, or in two folders."""
    taken, name = packed.image_name, os.path.basename(path)
    releases = [release_from_name(f"/{each}") for each in (path, taken)]
    if releases[0] and releases[1]:
        # One may add a suffix to the other's name, such as `.debug`.
        return not (releases[0] in releases[1] or releases[1] in releases[0]) and bool(
            forms.form_of(content)
        )
    is_namesake = name == os.path.basename(taken) and path.count("/") == taken.count("/")
    return is_namesake and content[:] != (packed.image or b"")[:]


def _is_better(name: str, taken: str) -> bool:
    """SUSE's package has a vmlinux for debuggers too, which may not boot."""
    is_vmlinux = os.path.basename(taken).startswith("vmlinux")
    return is_vmlinux and not name.startswith("vmlinux") and not name.endswith(".btf")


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


def running_config_paths(release: str | None) -> list[str]:
    """Return the places where libbpf looks for the running kernel's config."""
    return [f"/boot/config-{release}", "/proc/config.gz"]


class Origin:
    """A kernel in a file, or in memory if `path` is None."""

    def __init__(self, data: Buffer, label: str, path: str | None) -> None:
        self._data = data
        self.label = label
        self.path = path
        self.form = forms.form_of(data)
        self.is_running = path is not None and os.path.realpath(path) == RUNNING_BTF
        self._folder, self._name = os.path.split(os.path.normpath(guard.anchored(path or ".")))
        self._companions: dict[str, list[str]] = {}
        self._spools: dict[str | None, ModuleSpool | None] = {}

    @property
    def data(self) -> Buffer:
        if isinstance(self._data, files.Mapped):
            self._data = self._data.settled()
        return self._data

    @cached_property
    def is_archive(self) -> bool:
        if self.form != forms.COMPRESSED:
            return self.form in forms.ARCHIVES
        from corereloc.kernel import compression

        head = compression.stream(self._data, self.label).read(forms.HEAD_BYTES)
        if not head.strip(b"\0"):
            raise WrongKindError(self.label, "is an empty archive", image.KERNEL_FORMS)
        return forms.form_of(head) in forms.ARCHIVES

    @cached_property
    def _packed(self) -> Packed | None:
        """What the file holds, if it is an archive."""
        return self._unpack(self.data, self.label, self.path) if self.is_archive else None

    def _unpack(self, data: Buffer, label: str, path: str | None) -> Packed:
        packed = _read_archive(data, label)
        self._spools[path] = packed.modules
        return packed

    @property
    def image_name(self) -> str | None:
        return self._packed.image_name if self._packed else self.path

    @property
    def boot_image(self) -> Buffer:
        if self._packed is None:
            return self.data
        if self._packed.image is None:
            raise self._packed.problem or WrongKindError(
                self.label,
                "holds no kernel image",
                "give the package with vmlinuz in it: linux-binary-*, linux-image-* or kernel-core",
            )
        return self._packed.image

    @cached_property
    def _unwrapped(self) -> Buffer:
        modules = self._packed.modules if self._packed else None
        with modules.decompressing() if modules else nullcontext():
            return image.unwrap(self.boot_image, self.label)

    @property
    def kernel(self) -> Buffer:
        found = self._unwrapped
        return found.settled() if isinstance(found, files.Mapped) else found

    def _beside(self, names: list[str]) -> str | None:
        paths = (os.path.join(self._folder, name) for name in names)
        # A broken link counts, so that reading it fails aloud.
        present = (p for p in paths if os.path.lexists(p) and not _is_folder_of_its_own(p))
        return next(present, None) if self.path else None

    def _neighbour(self, stems: tuple[str, ...], release: str | None) -> str | None:
        """A name with no release in it counts only beside an image that has none either."""
        names = [f"{stem}-{release}" for stem in stems if release]
        if self._name.startswith(("vmlinu", "Image", "bzImage")) and "-" not in self._name:
            names += stems
        if own := _BTF_NAME.fullmatch(self._name):
            names += [f"{own[1]}.{stem.lstrip('.')}" for stem in stems]
        return self._beside(names)

    def companions(self, release: str | None) -> list[str]:
        """Return the packages beside this one that hold the rest of its kernel."""
        if not (release and self.path and self.form in forms.PACKAGES):
            return []
        if release not in self._companions:
            from corereloc.kernel import companions

            path = os.path.join(self._folder, self._name)
            self._companions[release] = companions.beside(self._data, path, release)
        return self._companions[release]

    def config_path(self, release: str | None) -> str | None:
        if self.is_running:
            return self._beside(running_config_paths(release))
        return self._neighbour(("config", ".config", "config.gz"), release)

    def symbols_path(self, release: str | None) -> str | None:
        if self.is_running:
            return self._beside(["/proc/kallsyms"])
        return self._neighbour(("System.map", "kallsyms", "kallsyms.gz"), release)

    def packed_config(self, release: str | None) -> Buffer | None:
        if self._packed and self._packed.config:
            return self._packed.config
        for path in self.companions(release):
            if config := self._unpack(files.read(path), path, path).config:
                return config
        return None if self.form == forms.BTF else image.embedded_config(self.kernel)

    def packed_system_map(self) -> Buffer | None:
        return self._packed.system_map if self._packed else None

    def module_paths(self, release: str | None) -> list[str]:
        """Return the files that are, or hold, this kernel's modules."""
        if self.path is None:
            return []
        if self.is_archive:
            return [self.path, *self.companions(release)]
        if self.form == forms.BTF and self._name == "vmlinux":
            paths = (os.path.join(self._folder, name) for name in sorted(os.listdir(self._folder)))
            return [path for path in paths if os.path.isfile(path) and is_split_btf(path)]
        if not release or "/" in release:
            return []
        folders = [f"{self._folder}/../{lib}/modules/{release}" for lib in ("lib", "usr/lib")]
        if os.path.basename(self._folder) == release:
            folders.insert(0, self._folder)
        found = next(filter(os.path.isdir, folders), None)
        return modules_under(found) if found else []

    def module_files(self, paths: list[str]) -> Iterator[tuple[str, Callable[[], Buffer]]]:
        """Yield each module that is at these paths, or in an archive among them."""
        for path in paths:
            spool = self._spools.get(path)
            yield from spool.files() if spool and spool.is_whole else _module_files_at(path)


def _is_folder_of_its_own(path: str) -> bool:
    """A project's `config/` can lie beside a vmlinux, and is no sidecar that went wrong."""
    return os.path.isdir(path) and os.path.basename(path) in ("config", ".config")


def _names_in(folder: str) -> list[str]:
    try:
        return sorted(os.listdir(folder or "."))
    except OSError:
        return []


def _by_folder(kernels: Iterable[str]) -> dict[str, set[str]]:
    folders: dict[str, set[str]] = {}
    for path in kernels:
        folder, name = (path, "vmlinux") if os.path.isdir(path) else os.path.split(path)
        folders.setdefault(folder, set()).add(name)
    return folders


def sidecars_of(kernels: Iterable[str]) -> Iterator[str]:
    """Yield each config, symbol list and package that could go with these, opening no kernel."""
    from corereloc.kernel import companions

    for folder, own_names in _by_folder(kernels).items():
        owners = {found[1] for name in own_names if (found := _BTF_NAME.fullmatch(name))}
        owners.add(None)
        has_packages = any(name.endswith((".deb", ".ddeb", ".rpm")) for name in own_names)
        for name in _names_in(folder):
            sidecar = _SIDECAR_NAME.fullmatch(name)
            is_sidecar = sidecar is not None and sidecar["owner"] in owners
            if is_sidecar or (has_packages and companions.could_be_one(name)):
                yield os.path.join(folder, name)


def modules_of(kernels: Iterable[str]) -> Iterator[str]:
    """Like `sidecars_of`, for the files that could be their modules."""
    trees = set()
    for folder, own_names in _by_folder(kernels).items():
        if "vmlinux" in own_names:
            beside = (os.path.join(folder, name) for name in _names_in(folder))
            yield from (path for path in beside if os.path.isfile(path) and is_split_btf(path))
        real = os.path.realpath(folder)
        trees |= {os.path.realpath(f"{real}/../{lib}/modules") for lib in ("lib", "usr/lib")}
        if os.path.basename(real)[:1].isdigit():
            trees.add(real)
    for tree in trees:
        yield from modules_under(tree, on_error=None)


def _refuse_unreadable(error: OSError) -> None:
    raise InputError(error.filename, f"cannot be searched for modules: {error.strerror}")


def modules_under(
    folder: str, on_error: Callable[[OSError], None] | None = _refuse_unreadable
) -> list[str]:
    walked = os.walk(folder, onerror=on_error)
    paths = (os.path.join(top, name) for top, _, names in walked for name in names)
    return sorted(path for path in paths if is_module_file(path) and os.path.isfile(path))


def _module_files_at(path: str) -> Iterator[tuple[str, Callable[[], Buffer]]]:
    from corereloc.kernel import archives

    data = files.read(path)
    if not is_module_file(path) and archives.is_archive(data, path):
        yield from (file for file in archives.files_in(data, path) if is_module_file(file[0]))
    else:
        yield path, partial(_itself, data)


def _itself(data: Buffer) -> Buffer:
    return data
