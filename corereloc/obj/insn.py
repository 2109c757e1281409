"""BPF instructions. Each is held as one 64-bit number in the little-endian layout.

From the lowest bit: opcode (8), destination (4), source (4), offset (16), immediate (32).
"""

import sys
from array import array

from corereloc.elf import ByteOrder

BYTES = 8
U32 = 0xFFFFFFFF
U64 = 0xFFFFFFFFFFFFFFFF

OPCODE_BITS = 0xFF
DST_BITS = 0x0F00
SRC_BITS = 0xF000
OFFSET_BITS = 0xFFFF0000
IMM_BITS = U32 << 32

CLASS_MASK, SIZE_MASK, MODE_MASK, OP_MASK = 0x07, 0x18, 0xE0, 0xF0
LD, LDX, ST, STX, ALU, JMP, JMP32, ALU64 = range(8)
ARITHMETIC = ALU, ALU64
FROM_REGISTER = 0x08
MODE_MEMSX, MODE_ATOMIC = 0x80, 0xC0
ADD, SUB, MUL, DIV, OR, AND, LSH, RSH, NEG, MOD, XOR, MOV, ARSH, END = range(0, 0xE0, 0x10)
JA, JEQ, JGT, JGE, JSET, JNE, JSGT, JSGE, _CALL, _EXIT, JLT, JLE, JSLT, JSLE, JCOND = range(
    0, 0xF0, 0x10
)
LD_IMM64, CALL, EXIT = 0x18, 0x85, 0x95

# What the source register means in a call, and in a 64-bit load.
CALL_SUBPROGRAM, CALL_KFUNC = 1, 2
LOAD_MAP, LOAD_MAP_VALUE, LOAD_BTF_ID, LOAD_FUNCTION = range(1, 5)

SIZE_BYTES = {0x00: 4, 0x08: 2, 0x10: 1, 0x18: 8}
SIZE_CODES = {size: code for code, size in SIZE_BYTES.items()}

# libbpf replaces what it cannot resolve with a call to a helper that does not exist.
CORE_POISON = 0xBAD2310
MAP_POISON = 2001000000
KFUNC_POISON = 2002000000

_SWAP_NIBBLES = bytes((byte << 4 | byte >> 4) & 0xFF for byte in range(256))


def signed(value: int, bits: int) -> int:
    """Read the low bits of a number as two's complement."""
    sign = 1 << (bits - 1)
    return (value & (sign - 1)) - (value & sign)


def make(opcode: int, dst: int = 0, src: int = 0, offset: int = 0, imm: int = 0) -> int:
    return opcode | dst << 8 | src << 12 | (offset & 0xFFFF) << 16 | (imm & U32) << 32


def dst(word: int) -> int:
    return (word >> 8) & 0xF


def src(word: int) -> int:
    return (word >> 12) & 0xF


def offset(word: int) -> int:
    return (word >> 16 & 0x7FFF) - (word >> 16 & 0x8000)


def imm(word: int) -> int:
    return (word >> 32 & 0x7FFFFFFF) - (word >> 32 & 0x80000000)


def access_bytes(word: int) -> int:
    return SIZE_BYTES[word & SIZE_MASK]


def is_memory_access(word: int) -> bool:
    return word & CLASS_MASK in (LDX, ST, STX)


def _other_order(raw: bytes) -> bytes:
    """Swap the byte order of each field, and the two register nibbles."""
    out = bytearray(raw)
    out[1::8] = raw[1::8].translate(_SWAP_NIBBLES)
    for to, source in ((2, 3), (3, 2), (4, 7), (5, 6), (6, 5), (7, 4)):
        out[to::8] = raw[source::8]
    return bytes(out)


def decode(raw: bytes, byte_order: ByteOrder) -> "array[int]":
    words = array("Q")
    words.frombytes(raw if byte_order == "little" else _other_order(raw))
    if sys.byteorder == "big":
        words.byteswap()
    return words


def pack(words: list[int]) -> bytes:
    """Return instructions as this machine's kernel takes them."""
    return encode(array("Q", words), sys.byteorder)


def encode(words: "array[int]", byte_order: ByteOrder) -> bytes:
    if sys.byteorder == "big":
        words = words[:]
        words.byteswap()
    return words.tobytes() if byte_order == "little" else _other_order(words.tobytes())
