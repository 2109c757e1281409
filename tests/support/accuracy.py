"""Holds `check` to real libbpf's verdicts in guests."""

from collections import Counter

import corereloc
from tests.support import guests, perturb


def with_other_btf(kernel, btf):
    """The same kernel's config, symbols and modules, around other BTF."""
    other = corereloc.open_kernel(btf)
    other.config, other.symbols, other.modules = kernel.config, kernel.symbols, kernel.modules
    other.version_bounds = kernel.version_bounds
    return other


def compare(objects, kernel, seeds=(), labels=None):
    """Return the real and the predicted verdict, and libbpf's words, for each program.

    Each seed stands for the kernel with an eighth of its members renamed. `labels` picks objects.
    """
    variants = [perturb.renamed(kernel.btf, seed) for seed in seeds] or [None]
    rows = {}
    for at, truth in enumerate(guests.libbpf_verdicts(objects, kernel, custom_btfs=variants)):
        target = with_other_btf(kernel, variants[at]) if seeds else kernel
        predicted = guests.by_program(corereloc.check(objects, target))
        for (label, name), real in truth.items():
            if name and (labels is None or label in labels):
                rows[label.rpartition("/")[2], name, at] = (
                    real.verdict,
                    predicted[label, name],
                    real.said,
                )
    return rows


def tally(rows):
    kinds = Counter((real, predicted) for real, predicted, _ in rows.values())
    return {
        "programs": len(rows),
        "really fail": sum(number for (real, _), number in kinds.items() if real == "fails"),
        "false fails": kinds["loads", "fails"],
        "false loads": kinds["fails", "loads"],
        "unknown": kinds["loads", "unknown"] + kinds["fails", "unknown"],
    }


def disagreements(rows):
    return {key: row for key, row in rows.items() if row[0] != row[1]}
