"""zstd is read frame by frame, with our own search for each frame's end."""

import random

import pytest
import zstandard

from corereloc.errors import InputError
from corereloc.kernel import compression

# Blocks of each type: stored, one byte repeated, and compressed.
CONTENT = random.Random(1).randbytes(300_000) + bytes(400_000) + b"struct task_struct; " * 30_000


@pytest.mark.parametrize("has_checksum", [False, True])
def test_frames_are_joined_and_what_follows_is_left(has_checksum):
    compress = zstandard.ZstdCompressor(write_checksum=has_checksum).compress
    packed = compress(CONTENT) + compress(b"") + compress(b"last") + b"\x10\x20\x30\x40"
    assert compression.unpack(packed, "file") == CONTENT + b"last"


@pytest.mark.parametrize("kept", [5, 12, 200_000, -5, -1])
def test_a_frame_that_is_cut_is_refused(kept):
    packed = zstandard.ZstdCompressor(write_checksum=True).compress(CONTENT)
    with pytest.raises(InputError, match="damaged"):
        compression.unpack(packed[:kept], "file")


def test_the_start_can_be_read_from_a_part_of_the_file():
    head = zstandard.compress(CONTENT)[:200_000]
    assert compression.stream(head, "file").read(512) == CONTENT[:512]


def test_a_changed_byte_is_noticed():
    packed = bytearray(zstandard.ZstdCompressor(write_checksum=True).compress(CONTENT))
    packed[1000] ^= 1
    with pytest.raises(InputError, match="damaged"):
        compression.unpack(bytes(packed), "file")
