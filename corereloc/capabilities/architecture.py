"""Tells architectures apart by their saved registers."""

from corereloc.btf import format as fmt
from corereloc.btf.reader import Btf

# Members of `struct pt_regs` that only one architecture has.
REGISTER_NAMES = {
    "x86": {"orig_ax", "orig_rax", "orig_eax", "di", "rdi", "si", "rsi", "ax", "rax", "r15"},
    "arm64": {"syscallno", "pstate", "orig_x0", "stackframe"},
    "s390": {"orig_gpr2", "gprs", "psw"},
    "powerpc": {"orig_gpr3", "gpr", "nip"},
    "riscv": {"epc", "badaddr", "t6"},
    "loongarch": {"csr_era", "csr_badvaddr", "csr_crmd"},
    "arm": {"uregs"},
}
# The size of that struct, where no release has changed it.
FIXED_REGISTER_BYTES = {"x86": 168}
# By what users call them.
ALIASES = {
    **{name: name for name in REGISTER_NAMES},
    "x86_64": "x86",
    "amd64": "x86",
    "aarch64": "arm64",
    "s390x": "s390",
}


def architecture_of_registers(names: set[str]) -> str | None:
    best = max(REGISTER_NAMES, key=lambda name: len(REGISTER_NAMES[name] & names))
    return best if REGISTER_NAMES[best] & names else None


def architecture_of(btf: Btf) -> str | None:
    """Tell the architecture that some types were written for."""
    for name in ("pt_regs", "user_pt_regs"):
        for registers in btf.flavors(fmt.STRUCT, name)[:1]:
            return architecture_of_registers({member.name for member, _ in registers.fields()})
    return None
