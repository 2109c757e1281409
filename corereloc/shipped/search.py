"""Finds the objects in an image, a package or an archive. Each is labelled `FILE:PATH`."""

import os
import posixpath
import re
from functools import partial
from typing import NamedTuple

from corereloc import files, limits
from corereloc.errors import InputError, WrongKindError, damaged
from corereloc.files import Buffer
from corereloc.kernel import archives, compression, forms
from corereloc.kernel.compression import TooLargeError
from corereloc.obj import embedded
from corereloc.obj.object import BpfObject
from corereloc.shipped import images
from corereloc.shipped.images import Image, Layer, Reader

_COMPRESSED_OBJECT_NAME = re.compile(r".*\.o\.(gz|xz|zst|bz2|lz4|lzma)")
_IMAGE_MARKS = ("oci-layout", "manifest.json")
_IMAGE_PARTS = re.compile(r"blobs/.*|[0-9a-f]{64}(/layer\.tar|\.tar(\.gz)?)|sha256:[0-9a-f]{64}")
_MOST_LINKS = 8
# A folder of small archives may each shrink by far more than the ratio, and still cost little.
_FREE_BYTES = 8 * limits.COMPRESSION_RATIO_FROM_BYTES


class Found(NamedTuple):
    objects: list[BpfObject]
    # By label. As in a folder, one file that cannot be used does not hide the others.
    unreadable: dict[str, InputError]


class _File(NamedTuple):
    # The label that it was read under. A hard link to it has another.
    label: str
    found: Found


def search(data: Buffer, label: str) -> Found:
    """`data` is an archive, a package or compressed."""
    found = _Search(len(data), label).within(data, label, depth=0)
    return _at_least_one(found, label)


def search_image_folder(folder: str) -> Found | None:
    """Return None if the folder is not an OCI layout, or an unpacked `docker save`."""

    def read(path: str) -> Buffer | None:
        path = os.path.join(folder, path)
        return files.read(path, lazily=True) if os.path.isfile(path) else None

    label = folder.rstrip("/") or folder
    if (listed := images.images_in(read, label)) is None:
        return None
    layers = {os.path.join(folder, path) for image in listed.values() for path in image.layers}
    size = sum(os.path.getsize(path) for path in layers if os.path.isfile(path))
    return _at_least_one(_Search(size, label).in_images(listed, read, label, depth=0), label)


def _at_least_one(found: Found, label: str) -> Found:
    if not (found.objects or found.unreadable):
        raise WrongKindError(
            label,
            "holds no BPF object, alone or embedded in an executable",
            "if it is a kernel, the arguments are swapped: put it after --btf",
        )
    return found


class _Search:
    """The limits hold for the outermost file as a whole, however its archives are nested."""

    def __init__(self, size: int, label: str) -> None:
        self._label = label
        self._size = max(size, _FREE_BYTES // limits.COMPRESSION_RATIO)
        self._unpacked_bytes = 0
        self._members = 0
        self._objects = 0

    def _spend(self, size: int) -> None:
        self._unpacked_bytes += size
        self._members += 1
        compression.require_ordinary_ratio(self._unpacked_bytes, self._size, self._label)
        if self._members > limits.SHIPPED_MEMBERS:
            raise TooLargeError(self._label, f"holds more than {limits.SHIPPED_MEMBERS} files")

    def within(self, data: Buffer, label: str, depth: int) -> Found:
        """Raise WrongKindError for a plain file with no object."""
        if not forms.is_container(data):
            objects = embedded.objects_in(data, label)
            self._objects += len(objects)
            if self._objects > limits.EMBEDDED_OBJECTS:
                cause = f"holds more than {limits.EMBEDDED_OBJECTS} objects"
                raise TooLargeError(self._label, cause)
            return Found(objects, {})
        if depth >= limits.CONTAINER_DEPTH:
            raise TooLargeError(label, f"is wrapped more than {limits.CONTAINER_DEPTH} times")
        form = forms.form_of(data)
        if form == forms.COMPRESSED and not archives.is_archive(data, label):
            data = compression.unpack(data, label)
            self._spend(len(data))
            return self.within(data, label, depth + 1)
        if form in (forms.TAR, forms.COMPRESSED) and _may_be_an_image(data, label):
            plain = compression.plain(data, label)
            self._spend(len(plain) if form == forms.COMPRESSED else 0)
            read = partial(_file_of_tar, *_normalised(*archives.tar_contents(plain, label)))
            if (listed := images.images_in(read, label)) is not None:
                return self.in_images(listed, read, label, depth)
            data = plain
        return _gathered(self._layer(data, label, label, depth).over({}), label)

    def in_images(self, listed: dict[str, Image], read: Reader, label: str, depth: int) -> Found:
        layers: dict[str, Layer[_File]] = {}
        found = Found([], {})
        for name, image in listed.items():
            prefix = f"{label}:{name}" if name else label
            stacked: dict[str, _File] = {}
            for path in image.layers:
                if path not in layers:
                    if (data := read(path)) is None:
                        raise damaged(label, "image", f"it lacks its layer {path}")
                    layers[path] = self._image_layer(data, f"{label}:{path}", prefix, depth + 1)
                stacked = layers[path].over(stacked)
            objects, unreadable = _gathered(stacked, prefix)
            found.objects.extend(objects)
            found.unreadable.update(unreadable)
        return found

    def _image_layer(
        self, data: Buffer | memoryview, label: str, prefix: str, depth: int
    ) -> Layer[_File]:
        if not embedded.is_object(bytes(data[:64])):
            return self._layer(data, label, prefix, depth)
        # In an artifact such as a gadget of Inspektor Gadget's, the layer is the object itself.
        layer = Layer[_File]()
        found = self._file(partial(bytes, data), f"{prefix}:program.o", depth)
        layer.add(archives.Member("program.o"), found)
        return layer

    def _layer(
        self, data: Buffer | memoryview, label: str, prefix: str, depth: int
    ) -> Layer[_File]:
        layer = Layer[_File]()
        for member in archives.members_of(data, label):
            self._spend(member.size)
            found = None
            # Whiteouts, and macOS's files of attributes, are named after other files.
            is_marker = posixpath.basename(member.path).startswith((".wh.", "._"))
            if member.read and not is_marker:
                found = self._file(member.read, f"{prefix}:{images.normal(member.path)}", depth)
            layer.add(member, found)
        return layer

    def _file(self, read: files.Read, label: str, depth: int) -> _File | None:
        data = read()
        is_claimed = embedded.is_named_like_an_object(label)
        is_container = forms.is_container(data)
        if not (is_container or is_claimed or embedded.may_hold_objects(data)):
            return None
        try:
            found = self.within(data, label, depth + 1)
        except TooLargeError:
            raise
        except WrongKindError as error:
            found = Found([], {label: error} if is_claimed else {})
        except InputError as error:
            # Images carry other people's broken test data, and files that only look compressed.
            is_foreign = is_container and not _is_named_like_a_container_of_objects(label)
            found = Found([], {} if is_foreign and not is_claimed else {label: error})
        return _File(label, found) if found.objects or found.unreadable else None


def _is_named_like_a_container_of_objects(label: str) -> bool:
    name = label.rpartition(":")[2]
    return bool(_COMPRESSED_OBJECT_NAME.fullmatch(name)) or "bpf" in name.lower()


def _may_be_an_image(data: Buffer, label: str) -> bool:
    """Listing a plain tar costs little. A compressed one is judged by its first few names."""
    if forms.form_of(data) == forms.TAR:
        return True
    for count, member in enumerate(archives.members_of(data, label)):
        path = images.normal(member.path)
        if path in _IMAGE_MARKS or _IMAGE_PARTS.fullmatch(path):
            return True
        if count > 16 or member.size > limits.MIB:
            break
    return False


def _normalised(
    contents: dict[str, memoryview], links: dict[str, str]
) -> tuple[dict[str, memoryview], dict[str, str]]:
    return (
        {images.normal(path): content for path, content in contents.items()},
        {
            images.normal(path): images.normal(posixpath.join(posixpath.dirname(path), target))
            for path, target in links.items()
        },
    )


def _file_of_tar(
    contents: dict[str, memoryview], links: dict[str, str], path: str
) -> memoryview | None:
    """`docker save` writes a layer that occurs twice as a link."""
    for _ in range(_MOST_LINKS):
        path = links.get(path, path)
    return contents.get(path)


def _gathered(held: dict[str, _File], prefix: str) -> Found:
    """A file with several hard links is one file, under its first name that is left."""
    found = Found([], {})
    first_paths: dict[int, str] = {}
    for path, file in held.items():
        first_paths.setdefault(id(file), path)
    for path in sorted(first_paths.values()):
        file, label = held[path], f"{prefix}:{path}"
        for obj in file.found.objects:
            own = label + obj.label.removeprefix(file.label)
            found.objects.append(obj if own == obj.label else obj.relabelled(own))
        for inner, error in file.found.unreadable.items():
            found.unreadable[label + inner.removeprefix(file.label)] = error
    return found
