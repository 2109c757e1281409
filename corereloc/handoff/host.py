"""Asks this machine's kernel."""

import errno
import os

from corereloc.errors import CannotAskError
from corereloc.handoff import bcc
from corereloc.handoff.executor import Executor
from corereloc.handoff.request import Handoff
from corereloc.handoff.verdicts import outcome_of
from corereloc.loader import abi
from corereloc.model.verdict import Outcome
from corereloc.obj import insn


def open_bcc() -> bcc.Bcc:
    try:
        return bcc.Bcc()
    except OSError as error:
        raise CannotAskError(
            "bcc",
            f"cannot use {bcc.LIBRARY} ({error})",
            "install your distribution's bcc 0.25 or later (libbpfcc on Debian); "
            "the `bcc` on PyPI is something else",
        ) from None


def privileged_executor() -> Executor:
    """Without privileges the verifier is stricter, so its verdicts would mislead."""
    library = open_bcc()
    trivial = insn.pack([insn.make(insn.ALU64 | insn.MOV), insn.make(insn.EXIT)])
    kind = abi.PROGRAM_TYPES.index("tracepoint")
    result = library.call("bpf_prog_load", kind, None, b"GPL", trivial, 2, None)
    if result < 0:
        lacks = "no privileges for BPF" if result == -errno.EPERM else os.strerror(-result).lower()
        raise CannotAskError(
            "this machine",
            f"cannot load even an empty program: {lacks}",
            "run as root, or use --vm KERNEL, which needs no privileges",
        )
    os.close(result)
    return Executor(library)


def ask(executor: Executor, handoff: Handoff) -> Outcome:
    return outcome_of(handoff, list(executor.run(handoff.request)) if handoff.request else [], None)
