"""Scores `check` on programs that at least one real kernel accepts."""

from collections import Counter

from tests.support import accuracy, corpus


def compare(objects, kernel_names):
    """Return real and predicted verdicts by kernel, object and program."""
    rows = {
        (name, *key): row
        for name in kernel_names
        for key, row in accuracy.compare(objects, corpus.kernel(name)).items()
    }
    accepted = {key[1:] for key, (real, *_) in rows.items() if real == "loads"}
    return {key: row for key, row in rows.items() if key[1:] in accepted}


def shares(rows):
    kinds = Counter((real, predicted) for real, predicted, _ in rows.values())
    failures = sum(number for (real, _), number in kinds.items() if real == "fails")
    return {
        "verdicts": len(rows),
        "real failures": failures,
        "lost": sum(real == "lost" for real, *_ in rows.values()),
        "false fails": kinds["loads", "fails"],
        "failures called fails": kinds["fails", "fails"] / max(failures, 1),
        "failures called loads": kinds["fails", "loads"] / max(failures, 1),
        "unknown": (kinds["fails", "unknown"] + kinds["loads", "unknown"]) / max(len(rows), 1),
    }
