"""Rewrites an instruction with a relocation's value."""

from array import array
from collections.abc import Sequence
from functools import lru_cache
from typing import NamedTuple

from corereloc.obj import insn
from corereloc.relo.causes import Invalid, UnsafeResize, WrongLocalValue
from corereloc.relo.value import Measurement

_LARGEST_OFFSET = 32767
_POISON = insn.make(insn.CALL, imm=insn.CORE_POISON)


class Patch(NamedTuple):
    """An edit that suits every site of a use, whatever its registers."""

    keep: int
    put: int
    next_word: int | None = None

    def apply(self, code: "array[int]", sites: Sequence[int]) -> None:
        keep, put, next_word = self
        for site in sites:
            code[site] = code[site] & keep | put
        if next_word is not None:
            for site in sites:
                code[site + 1] = next_word


def poison(word: int) -> Patch:
    # Both halves of a 64-bit load, or the verifier would trip over the second one.
    return Patch(0, _POISON, _POISON if word & insn.OPCODE_BITS == insn.LD_IMM64 else None)


def check(word: int, next_word: int, local: Measurement) -> Invalid | WrongLocalValue | None:
    """Tell what, if anything, keeps this instruction from being patched."""
    if insn.is_memory_access(word):
        found = insn.offset(word)
    elif word & insn.CLASS_MASK in (insn.ALU, insn.ALU64) and not word & insn.FROM_REGISTER:
        found = insn.imm(word)
    elif word & ~insn.IMM_BITS == insn.LD_IMM64 and not next_word & ~insn.IMM_BITS:
        found = word >> 32 | next_word
    else:
        return Invalid(f"an instruction of opcode {word & insn.OPCODE_BITS:#04x} cannot be patched")
    if local.is_certain and found & insn.U64 != local.number:
        return WrongLocalValue(found, local.number)
    return None


@lru_cache(maxsize=1 << 14)
def rewrite(word: int, local: Measurement, target: Measurement) -> Patch | Invalid | UnsafeResize:
    """Return the edit for a checked instruction. Neighbouring kernels mostly ask for the same."""
    if not insn.is_memory_access(word):
        is_wide = word & insn.OPCODE_BITS == insn.LD_IMM64
        upper_half = target.number & insn.IMM_BITS if is_wide else None
        return Patch(insn.U32, (target.number & insn.U32) << 32, upper_half)
    if target.number > _LARGEST_OFFSET:
        return Invalid(
            f"offset {target.number} is over the {_LARGEST_OFFSET} that a load or store can hold; "
            "use BPF_CORE_READ()"
        )
    keep, put = insn.U64 ^ insn.OFFSET_BITS, target.number << 16
    if local.load_bytes == target.load_bytes:
        return Patch(keep, put)
    if not local.resize_class or local.resize_class != target.resize_class:
        return UnsafeResize(local.load_bytes, target.load_bytes)
    if insn.access_bytes(word) != local.load_bytes:
        return Invalid(
            f"the field changes from {local.load_bytes} to {target.load_bytes} bytes, "
            f"and the instruction accesses only {insn.access_bytes(word)}"
        )
    if target.load_bytes not in insn.SIZE_CODES:
        return Invalid(f"no load or store is {target.load_bytes} bytes wide")
    return Patch(keep ^ insn.SIZE_MASK, put | insn.SIZE_CODES[target.load_bytes])
