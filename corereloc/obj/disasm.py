"""Instructions as text, in the verifier's notation."""

from corereloc.obj import insn

_ALU = {
    insn.ADD: "+=",
    insn.SUB: "-=",
    insn.MUL: "*=",
    insn.DIV: "/=",
    insn.MOD: "%=",
    insn.OR: "|=",
    insn.AND: "&=",
    insn.XOR: "^=",
    insn.MOV: "=",
    insn.LSH: "<<=",
    insn.RSH: ">>=",
    insn.ARSH: "s>>=",
}


def disassemble(word: int, next_word: int = 0) -> str:
    """Spell out the forms that a relocation can sit on; any other is shown by its opcode."""
    opcode = word & insn.OPCODE_BITS
    group, dst, src, imm = opcode & insn.CLASS_MASK, insn.dst(word), insn.src(word), insn.imm(word)
    if opcode == insn.LD_IMM64:
        return f"r{dst} = {word >> 32 | next_word & insn.IMM_BITS:#x} ll"
    if opcode == insn.CALL:
        return "call 0xbad2310 (poison)" if imm == insn.CORE_POISON else f"call {imm}"
    if group in (insn.ALU, insn.ALU64) and opcode & insn.OP_MASK in _ALU:
        bank = "r" if group == insn.ALU64 else "w"
        operand = f"{bank}{src}" if opcode & insn.FROM_REGISTER else imm
        return f"{bank}{dst} {_ALU[opcode & insn.OP_MASK]} {operand}"
    if insn.is_memory_access(word) and opcode & insn.MODE_MASK != insn.MODE_ATOMIC:
        sign = "s" if opcode & insn.MODE_MASK == insn.MODE_MEMSX else "u"
        base = src if group == insn.LDX else dst
        place = f"*({sign}{8 * insn.access_bytes(word)} *)(r{base} {insn.offset(word):+})"
        if group == insn.LDX:
            return f"r{dst} = {place}"
        return f"{place} = {imm if group == insn.ST else f'r{src}'}"
    return f"opcode {opcode:#04x}"
