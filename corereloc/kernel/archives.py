"""Reads the files in a tar, deb or rpm. Nothing is ever written under a name from an archive."""

import io
import re
import stat
import struct
import tarfile
from collections import deque
from collections.abc import Callable, Iterator
from functools import partial

from corereloc import limits
from corereloc.errors import InputError, damaged
from corereloc.files import Buffer
from corereloc.kernel import compression, forms

# A regular file's path and a function that reads it, which works until the next one is taken.
File = tuple[str, Callable[[], Buffer]]

_RPM_LEAD_BYTES = 96
_RPM_HEADER = struct.Struct(">4s4xII")
_CPIO_HEADER = re.compile(rb"07070[12]((?:[0-9a-fA-F]{8}){13})")
_AR_HEADER = re.compile(rb"(.{16}).{32}(\d+) *`\n", re.DOTALL)


def files_in(data: Buffer, label: str) -> Iterator[File]:
    """`data` is a package, or a tar that may be compressed."""
    form = forms.form_of(data)
    if form == forms.RPM:
        found = _cpio_files(compression.stream(_rpm_payload(data, label), label), label)
    else:
        payload = _deb_payload(data, label) if form == forms.DEB else data
        found = _tar_files(compression.stream(payload, label), label)
    for count, file in enumerate(found):
        if count > limits.PACKAGE_MEMBERS:
            raise InputError(label, f"holds more than {limits.PACKAGE_MEMBERS} files")
        if file:
            yield file


def _deb_payload(data: Buffer, label: str) -> memoryview:
    at = len(b"!<arch>\n")
    while header := _AR_HEADER.fullmatch(data[at : at + 60]):
        start, size = at + 60, int(header[2])
        if header[1].startswith(b"data.tar") and start + size <= len(data):
            return memoryview(data)[start : start + size]
        at = start + size + size % 2
    raise damaged(label, "package", "it ends before its files do")


def _rpm_payload(data: Buffer, label: str) -> memoryview:
    at = _RPM_LEAD_BYTES
    for alignment in (8, 1):
        header = data[at : at + _RPM_HEADER.size].ljust(_RPM_HEADER.size)
        magic, entries, store_bytes = _RPM_HEADER.unpack(header)
        if magic != b"\x8e\xad\xe8\x01":
            raise damaged(label, "package", "bad rpm header")
        at += _RPM_HEADER.size + 16 * entries + store_bytes
        at += -at % alignment
    return memoryview(data)[at:]


def _tar_files(source: io.BufferedReader, label: str) -> Iterator[File | None]:
    try:
        with tarfile.open(fileobj=source, mode="r|", bufsize=1 << 16) as archive:
            for member in archive:
                content = (
                    archive.extractfile(member)
                    if member.isreg() and not member.issparse()
                    else None
                )
                if content is None:
                    yield None
                    continue
                parts = compression.read_exactly(content.read, member.size, label)
                yield member.name, partial(_read_tar_member, parts, label)
    except (tarfile.TarError, ValueError, RecursionError) as error:
        raise damaged(label, "archive", str(error)) from None
    # The checksum of a compressed stream comes last.
    while source.read(limits.MIB):
        pass


def _read_tar_member(parts: Iterator[bytes], label: str) -> Buffer:
    try:
        return compression.collect(parts, label)
    except tarfile.TarError as error:
        raise damaged(label, "archive", str(error)) from None


def _cpio_files(source: io.BufferedReader, label: str) -> Iterator[File | None]:
    while header := _CPIO_HEADER.fullmatch(source.read(110)):
        fields = struct.unpack(">13I", bytes.fromhex(header[1].decode()))
        mode, size, name_bytes = fields[1], fields[6], fields[11]
        if name_bytes > limits.NAME_BYTES:
            break
        padded = source.read(name_bytes + -(110 + name_bytes) % 4)
        name = padded.rstrip(b"\0").decode(errors="backslashreplace")
        if name == "TRAILER!!!":
            return
        parts = compression.read_exactly(source.read, size, label)
        is_file = stat.S_ISREG(mode) and size
        yield (name, partial(compression.collect, parts, label)) if is_file else None
        deque(parts, maxlen=0)
        source.read(-size % 4)
    raise damaged(label, "package", "bad cpio header")
