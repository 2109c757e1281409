"""Decompression as a bounded stream, for every format that kernels and their packages use."""

import bz2
import io
import lzma
import mmap
import tempfile
import zlib
from collections.abc import Callable, Iterable, Iterator
from itertools import chain
from typing import Any

from corereloc import files, limits
from corereloc.errors import InputError, damaged
from corereloc.files import Buffer
from corereloc.kernel import forms

# zlib's output is capped by giving it little at a time.
_INPUT_BYTES = 4096
# The others take more with each call, since threads contend for the interpreter between calls.
_MOST_INPUT_BYTES = 256 << 10
_OUTPUT_BYTES = limits.MIB
_IN_MEMORY_BYTES = 96 * limits.MIB
_ZSTD_HEADER_BYTES = 18
_LZ4_LEGACY_BLOCK_BYTES = 8 * limits.MIB


class CorruptError(Exception):
    """The compressed data is wrong or ends early."""


class TooLargeError(InputError):
    """An input is past one of the stated limits."""


def require_ordinary_ratio(unpacked_bytes: int, packed_bytes: int, label: str) -> None:
    allowed = max(limits.COMPRESSION_RATIO_FROM_BYTES, packed_bytes * limits.COMPRESSION_RATIO)
    if unpacked_bytes > min(allowed, limits.PACKAGE_BYTES):
        raise TooLargeError(
            label,
            f"unpacks to over {limits.COMPRESSION_RATIO} times its size, or to over "
            f"{limits.PACKAGE_BYTES >> 30} GiB",
            "if you trust it, unpack it yourself",
        )


def _decoder(magic: bytes) -> tuple[Any, type[Exception]]:
    """Return a new decoder, and the exception by which it rejects data."""
    if magic == forms.GZIP:
        return zlib.decompressobj(wbits=31), zlib.error
    if magic in (forms.XZ, forms.LZMA):
        return lzma.LZMADecompressor(memlimit=512 * limits.MIB), lzma.LZMAError
    if magic == forms.BZIP2:
        return bz2.BZ2Decompressor(), OSError
    import lz4.frame

    return lz4.frame.LZ4FrameDecompressor(), RuntimeError


# Each piece of output comes with the number of input bytes consumed so far.
_Pieces = Iterator[tuple[bytes, int]]


def _frames(data: memoryview, magic: bytes) -> _Pieces:
    """Decode frames for as long as they follow each other. Kernel images put other data next."""
    at = 0
    while data[at : at + len(magic)] == magic:
        decoder, rejection = _decoder(magic)
        while not decoder.eof:
            wants_input = getattr(decoder, "needs_input", True)
            is_capped = hasattr(decoder, "needs_input")
            size = min(at + _INPUT_BYTES, _MOST_INPUT_BYTES) if is_capped else _INPUT_BYTES
            block = bytes(data[at : at + size]) if wants_input else b""
            if wants_input and not block:
                raise CorruptError("it ends early")
            at += len(block)
            cap = (_OUTPUT_BYTES,) if is_capped else ()
            try:
                piece = decoder.decompress(block, *cap)
            except rejection as error:
                raise CorruptError(str(error)) from None
            yield piece, at
        at -= len(decoder.unused_data or b"")


def _zstd_frame_end(data: memoryview, at: int) -> int:
    """The library's reader does not tell this. It is past the data's end if the frame is cut."""
    import zstandard

    head = data[at : at + _ZSTD_HEADER_BYTES]
    at, is_last = at + zstandard.frame_header_size(head), False
    while not is_last and at < len(data):
        block = int.from_bytes(data[at : at + 3], "little")
        is_last, is_one_byte_repeated = bool(block & 1), block >> 1 & 3 == 1
        at += 3 + (1 if is_one_byte_repeated else block >> 3)
    has_checksum: bool = zstandard.get_frame_parameters(head).has_checksum
    return at + 4 * has_checksum if is_last else len(data) + 1


def _zstd_frames(data: memoryview) -> _Pieces:
    import zstandard

    at, decoder = 0, zstandard.ZstdDecompressor()
    try:
        while data[at : at + len(forms.ZSTD)] == forms.ZSTD:
            start, at = at, _zstd_frame_end(data, at)
            with decoder.stream_reader(data[start:at]) as frame:
                # Some callers want only the first bytes.
                piece = frame.read(_INPUT_BYTES)
                while piece:
                    yield piece, min(at, len(data))
                    piece = frame.read(min(8 * len(piece), 4 * _OUTPUT_BYTES))
            if at > len(data):
                raise CorruptError("it ends early")
    except zstandard.ZstdError as error:
        raise CorruptError(str(error)) from None


def _lz4_legacy_blocks(data: memoryview) -> _Pieces:
    import lz4.block

    at = len(forms.LZ4_LEGACY)
    # The format has no end mark. The kernel's build appends the unpacked size, in four bytes.
    while at + 4 < len(data):
        size = int.from_bytes(data[at : at + 4], "little")
        block, at = data[at + 4 : at + 4 + size], at + 4 + size
        try:
            piece = lz4.block.decompress(block, uncompressed_size=_LZ4_LEGACY_BLOCK_BYTES)
        except lz4.block.LZ4BlockError as error:
            raise CorruptError(str(error)) from None
        yield piece, at
        if len(piece) < _LZ4_LEGACY_BLOCK_BYTES:
            return


def pieces(data: Buffer | memoryview, label: str) -> Iterator[bytes]:
    """Yield the data decompressed, or as it is if it is not compressed."""
    view = memoryview(data)
    magic = next((m for m in forms.COMPRESSIONS if view[: len(m)] == m), None)
    if magic is None:
        yield from (
            bytes(view[at : at + _OUTPUT_BYTES]) for at in range(0, len(view), _OUTPUT_BYTES)
        )
        return
    total = 0
    try:
        own_readers = {forms.LZ4_LEGACY: _lz4_legacy_blocks, forms.ZSTD: _zstd_frames}
        source = own_readers[magic](view) if magic in own_readers else _frames(view, magic)
        for piece, consumed in source:
            total += len(piece)
            require_ordinary_ratio(total, consumed, label)
            yield piece
    except CorruptError as error:
        raise damaged(label, "compressed data", str(error)) from None


def collect(source: Iterable[bytes], label: str) -> Buffer:
    """Join pieces in memory or, past a size, in a nameless temporary file."""
    source, held = iter(source), io.BytesIO()
    for piece in source:
        held.write(piece)
        if held.tell() > _IN_MEMORY_BYTES:
            return _spooled(chain([held.getvalue()], source), label)
    return held.getvalue()


def _spooled(source: Iterable[bytes], label: str) -> Buffer:
    with files.failing_as_input(label, "unpack"), tempfile.TemporaryFile() as spool:
        for piece in source:
            spool.write(piece)
            if spool.tell() > limits.UNPACKED_BYTES:
                raise TooLargeError(label, f"unpacks to over {limits.UNPACKED_BYTES >> 30} GiB")
        spool.flush()
        return mmap.mmap(spool.fileno(), 0, access=mmap.ACCESS_READ)


def unpack(data: Buffer | memoryview, label: str) -> Buffer:
    return collect(pieces(data, label), label)


def plain(data: Buffer, label: str) -> Buffer:
    """Return a file's content, decompressed if need be."""
    return unpack(data, label) if forms.form_of(data) == forms.COMPRESSED else data


class Reader(io.RawIOBase):
    """Pieces as a file, for the libraries that want one."""

    def __init__(self, source: Iterator[bytes]) -> None:
        self._source = filter(None, source)
        self._pending = memoryview(b"")

    def readable(self) -> bool:
        return True

    def readinto(self, target: Any) -> int:
        self._pending = self._pending or memoryview(next(self._source, b""))
        count = min(len(target), len(self._pending))
        target[:count], self._pending = self._pending[:count], self._pending[count:]
        return count


def stream(data: Buffer | memoryview, label: str) -> io.BufferedReader:
    return io.BufferedReader(Reader(pieces(data, label)), _OUTPUT_BYTES)


def read_exactly(read: Callable[[int], bytes], size: int, label: str) -> Iterator[bytes]:
    while size:
        piece = read(min(size, _OUTPUT_BYTES))
        if not piece:
            raise damaged(label, "archive", "it ends early")
        size -= len(piece)
        yield piece
