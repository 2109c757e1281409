"""Reads the files in a tar, zip, deb or rpm. Nothing is ever written under a name from one."""

import io
import re
import stat
import struct
import tarfile
from collections import deque
from collections.abc import Iterator
from functools import partial
from typing import Any, NamedTuple

from corereloc import limits
from corereloc.errors import InputError, damaged
from corereloc.files import Buffer, File, Read
from corereloc.kernel import compression, forms, rpmheader

_CPIO_FIELDS = re.compile(rb"[0-9a-fA-F]{104}")
_AR_HEADER = re.compile(rb"(.{16}).{32}(\d+) *`\n", re.DOTALL)
_RPM_GHOST = 1 << 6


class Member(NamedTuple):
    path: str
    # Only for a regular file.
    read: Read | None = None
    size: int = 0
    is_folder: bool = False
    # The earlier member that this is a hard link to.
    twin: str = ""


def is_archive(data: Buffer, label: str) -> bool:
    form = forms.form_of(data)
    if form == forms.COMPRESSED:
        return forms.form_of(compression.stream(data, label).read(512)) == forms.TAR
    return form in forms.ARCHIVES


def files_in(data: Buffer, label: str) -> Iterator[File]:
    return ((member.path, member.read) for member in members_of(data, label) if member.read)


def members_of(data: Buffer | memoryview, label: str) -> Iterator[Member]:
    """`data` is a package, a zip, or a tar that may be compressed."""
    head = bytes(data[: forms.HEAD_BYTES])
    form = forms.form_of(head)
    if form == forms.RPM:
        found = _rpm_members(data, label)
    elif head.startswith(forms.ZIP):
        found = _zip_members(data, label)
    else:
        payload = _deb_payload(data, label) if form == forms.DEB else data
        found = _tar_members(compression.stream(payload, label), label)
    for count, member in enumerate(found):
        if count > limits.PACKAGE_MEMBERS:
            raise _too_many(label)
        yield member


def _too_many(label: str) -> InputError:
    return compression.TooLargeError(label, f"holds more than {limits.PACKAGE_MEMBERS} files")


def _deb_payload(data: Buffer | memoryview, label: str) -> memoryview:
    at = len(b"!<arch>\n")
    while header := _AR_HEADER.fullmatch(bytes(data[at : at + 60])):
        start, size = at + 60, int(header[2])
        if header[1].startswith(b"data.tar") and start + size <= len(data):
            return memoryview(data)[start : start + size]
        at = start + size + size % 2
    raise damaged(label, "package", "it ends before its files do")


def _tar_members(source: io.BufferedReader, label: str) -> Iterator[Member]:
    try:
        with tarfile.open(fileobj=source, mode="r|", bufsize=1 << 16) as archive:
            for member in archive:
                is_plain = member.isreg() and not member.issparse()
                if is_plain and (content := archive.extractfile(member)):
                    parts = compression.read_exactly(content.read, member.size, label)
                    yield Member(member.name, partial(_read_tar_member, parts, label), member.size)
                else:
                    twin = member.linkname if member.islnk() else ""
                    yield Member(member.name, is_folder=member.isdir(), twin=twin)
    except (tarfile.TarError, ValueError, RecursionError) as error:
        raise damaged(label, "archive", str(error)) from None
    _drain(source)


def _drain(source: io.BufferedReader) -> None:
    """The checksum of a compressed stream comes last."""
    while source.read(limits.MIB):
        pass


def _read_tar_member(parts: Iterator[bytes], label: str) -> Buffer:
    try:
        return compression.collect(parts, label)
    except tarfile.TarError as error:
        raise damaged(label, "archive", str(error)) from None


class _Seekable(io.RawIOBase):
    """Memory as a file, without the copy that BytesIO would make of a mapped one."""

    def __init__(self, data: Buffer | memoryview) -> None:
        self._view = memoryview(data)
        self._at = 0

    def readable(self) -> bool:
        return True

    def seekable(self) -> bool:
        return True

    def seek(self, offset: int, whence: int = io.SEEK_SET) -> int:
        at = offset + (0, self._at, len(self._view))[whence]
        if at < 0:
            raise OSError("an offset lies before the start")
        self._at = at
        return at

    def readinto(self, target: Any) -> int:
        piece = self._view[self._at : self._at + len(target)]
        target[: len(piece)] = piece
        self._at += len(piece)
        return len(piece)


def tar_contents(data: Buffer, label: str) -> tuple[dict[str, memoryview], dict[str, str]]:
    """Return the files of an uncompressed tar, to be read in any order, and its links."""
    contents, links = {}, {}
    try:
        with tarfile.open(fileobj=_Seekable(data), mode="r:") as archive:
            for count, member in enumerate(archive):
                if count > limits.PACKAGE_MEMBERS:
                    raise _too_many(label)
                if member.isreg():
                    contents[member.name] = memoryview(data)[member.offset_data :][: member.size]
                elif member.islnk():
                    links[member.name] = f"/{member.linkname}"
                elif member.issym():
                    links[member.name] = member.linkname
    except (tarfile.TarError, ValueError, OSError, RecursionError) as error:
        raise damaged(label, "archive", str(error)) from None
    return contents, links


def _zip_members(data: Buffer | memoryview, label: str) -> Iterator[Member]:
    import zipfile
    import zlib

    # An encrypted member raises RuntimeError.
    faults = (zipfile.BadZipFile, zlib.error, EOFError, OSError, ValueError, RuntimeError)

    def read(archive: zipfile.ZipFile, info: zipfile.ZipInfo) -> Buffer:
        # zipfile does not bound what one read of bzip2 or LZMA unpacks to.
        if info.compress_type not in (zipfile.ZIP_STORED, zipfile.ZIP_DEFLATED):
            raise InputError(label, "is a zip that does not use deflate", "unpack it first")
        compression.require_ordinary_ratio(info.file_size, info.compress_size, label)
        try:
            with archive.open(info) as content:
                return compression.collect(iter(partial(content.read, limits.MIB), b""), label)
        except faults as error:
            raise damaged(label, "archive", str(error)) from None

    try:
        archive = zipfile.ZipFile(_Seekable(data))
    except faults as error:
        raise damaged(label, "archive", str(error)) from None
    for info in archive.infolist():
        if info.filename.endswith("/") or stat.S_ISLNK(info.external_attr >> 16):
            yield Member(info.filename, is_folder=info.filename.endswith("/"))
        else:
            yield Member(info.filename, partial(read, archive, info), info.file_size)


class _CpioEntry(NamedTuple):
    path: str
    mode: int
    # What follows in the archive. Of a file's hard links, only the last has its content.
    size: int


def _rpm_members(data: Buffer | memoryview, label: str) -> Iterator[Member]:
    header = rpmheader.read(data, label).main
    source = compression.stream(memoryview(data)[header.end :], label)
    listed: list[_CpioEntry] = []
    while True:
        magic = source.read(6)
        if magic == b"07070X":
            # In format 6, and in any package with a file of 4 GiB, an entry is only an index.
            listed = listed or _listed_entries(header, label)
            index = source.read(10)[:8]
            if not re.fullmatch(rb"[0-9a-fA-F]{8}", index) or int(index, 16) >= len(listed):
                raise damaged(label, "package", "bad cpio header")
            entry = listed[int(index, 16)]
        else:
            entry = _cpio_entry(magic, source, label)
        if entry.path == "TRAILER!!!":
            _drain(source)
            return
        parts = compression.read_exactly(source.read, entry.size, label)
        if stat.S_ISREG(entry.mode) and entry.size:
            yield Member(entry.path, partial(compression.collect, parts, label), entry.size)
        else:
            yield Member(entry.path, is_folder=stat.S_ISDIR(entry.mode))
        deque(parts, maxlen=0)
        source.read(-entry.size % 4)


def _cpio_entry(magic: bytes, source: io.BufferedReader, label: str) -> _CpioEntry:
    digits = source.read(104)
    if magic in (b"070701", b"070702") and _CPIO_FIELDS.fullmatch(digits):
        fields = struct.unpack(">13I", bytes.fromhex(digits.decode()))
        mode, size, name_bytes = fields[1], fields[6], fields[11]
        if name_bytes <= limits.NAME_BYTES:
            padded = source.read(name_bytes + -(110 + name_bytes) % 4)
            return _CpioEntry(padded.rstrip(b"\0").decode(errors="backslashreplace"), mode, size)
    raise damaged(label, "package", "bad cpio header")


def _listed_entries(header: rpmheader.Header, label: str) -> list[_CpioEntry]:
    paths = header.paths()
    modes, flags = header.numbers(rpmheader.FILE_MODES), header.numbers(rpmheader.FILE_FLAGS)
    sizes = header.numbers(rpmheader.LONG_FILE_SIZES) or header.numbers(rpmheader.FILE_SIZES)
    if any(len(column) != len(paths) for column in (modes, sizes, flags)):
        raise damaged(label, "package", "bad list of files")
    places = header.numbers(rpmheader.FILE_DEVICES), header.numbers(rpmheader.FILE_INODES)
    linked = {
        index: place
        for index, place in enumerate(zip(*places, strict=False))
        if index < len(paths) and place[1] and not flags[index] & _RPM_GHOST
        if stat.S_ISREG(modes[index])
    }
    last_links = {place: index for index, place in linked.items()}
    entries = []
    for index, (path, mode, size) in enumerate(zip(paths, modes, sizes, strict=True)):
        is_earlier_link = index in linked and last_links[linked[index]] != index
        has_content = stat.S_ISLNK(mode) or (stat.S_ISREG(mode) and not is_earlier_link)
        entries.append(_CpioEntry(f".{path}", mode, size if has_content else 0))
    return entries
