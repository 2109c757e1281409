"""What no BTF says of helpers and hooks. scripts/measure_helpers.py takes it from real kernels."""

import json
import os
from functools import cache
from typing import Any

from corereloc import files
from corereloc.kernel.release import parse_version


@cache
def _measured() -> dict[str, Any]:
    table: dict[str, Any] = json.loads(files.read_text(os.path.join(files.BUNDLED, "helpers.json")))
    return table


@cache
def _listed(key: str) -> list[str]:
    return str(_measured()[key]).split()


def helper_name(number: int) -> str:
    names = _listed("names")
    return f"bpf_{names[number]}" if 0 < number < len(names) else f"helper {number}"


def argument_roles(number: int) -> str:
    """Return a letter for each argument. It is a capital if the helper only reads that memory.

    `b` is a buffer whose size comes next, `k` and `v` are a map's key and value, `p` is any
    other pointer, and `n` is a number.
    """
    roles = _listed("arguments")
    return roles[number] if 0 < number < len(roles) else ""


def is_gpl_only(number: int) -> bool:
    return number > 0 and bool(int(_measured()["gpl_only"], 16) >> number & 1)


@cache
def is_refused(kind: str, number: int, series: tuple[int, int]) -> bool | None:
    answers = {
        name: bool(int(row["refused"][kind], 16) >> number & 1)
        for name, row in _measured()["kernels"].items()
        if kind in row["refused"] and int(row["helpers"], 16) >> number & 1
    }
    return _by_neighbours(answers, series)


def is_sleep_refused(lsm_hook: str, series: tuple[int, int]) -> bool | None:
    rows = _measured()["kernels"].items()
    return _by_neighbours({n: lsm_hook not in row["may_sleep"].split() for n, row in rows}, series)


def _by_neighbours(refusals: dict[str, bool], series: tuple[int, int]) -> bool | None:
    """Go by the measured kernels on either side. What is once allowed is hardly ever refused."""
    answers = sorted(((parse_version(name) or (0, 0))[:2], no) for name, no in refusals.items())
    older = [is_refused for other, is_refused in answers if other <= series]
    newer = [is_refused for other, is_refused in answers if other >= series]
    if newer and newer[0]:
        return True
    return None if older and older[-1] else False
