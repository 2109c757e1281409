"""Which helpers a kernel has, and which of them a kind of program may call."""

import json
import os
from functools import cache
from typing import Any

from corereloc import files
from corereloc.analysis.rules import support
from corereloc.kernel.catalogue import BUNDLED
from corereloc.kernel.release import parse_version
from corereloc.loader.externs import doubt
from corereloc.loader.link import OLD_READ_HELPERS
from corereloc.loader.plan import LoadPlan
from corereloc.loader.sections import Hook
from corereloc.model.verdict import ERROR, Finding

_GPL_ONLY = frozenset(
    {4, 6, 22, 25, 27, 35, 36, 45, 55, 56, 58, 67, 100, 110, 111, 112, 113, 114, 115, 119, 121}
    | {126, 127, 150, 158, 165, 169, 170, 171, 172, 175, 176, 177, 191, 204, 205, 206, 207}
)


@cache
def _measured() -> dict[str, Any]:
    """What real kernels answered; scripts/measure_helpers.py makes the file."""
    table: dict[str, Any] = json.loads(files.read_text(os.path.join(BUNDLED, "helpers.json")))
    return table


@cache
def helper_name(number: int) -> str:
    names = _measured()["names"].split()
    return f"bpf_{names[number]}" if 0 < number < len(names) else f"helper {number}"


@cache
def _is_refused(kind: str, number: int, series: tuple[int, int]) -> bool | None:
    """Go by the measured kernels on either side. Kinds gain helpers, and hardly ever lose one."""
    answers = {
        (parse_version(name) or (0, 0))[:2]: bool(int(row["refused"][kind], 16) >> number & 1)
        for name, row in _measured()["kernels"].items()
        if kind in row["refused"] and int(row["helpers"], 16) >> number & 1
    }
    older = [answers[other] for other in sorted(answers) if other <= series]
    newer = [answers[other] for other in sorted(answers) if other >= series]
    if newer and newer[0]:
        return True
    return None if older and older[-1] else False


def helper_obstacle(plan: LoadPlan, hook: Hook, number: int) -> Finding | None:
    """Tell what is wrong with reaching a call to this helper."""
    name, features = helper_name(number), plan.features
    known = features.enumerators("bpf_func_id")
    if features.is_whole and number not in known and number not in OLD_READ_HELPERS:
        enumerator = f"BPF_FUNC_{name.removeprefix('bpf_')}"
        return Finding(
            "missing-helper",
            ERROR,
            f"a call to `{name}` is reached, and the kernel has no such helper",
            name,
            fix=f"guard it with bpf_core_enum_value_exists(enum bpf_func_id, {enumerator})",
        )
    if number in _GPL_ONLY and not support.is_gpl(plan):
        return support.not_gpl(f"`{name}`")
    if not (features.is_whole and features.series_bounds and number > 0):
        return None
    verdicts = {_is_refused(hook.kind, number, s) for s in features.series_bounds}
    if verdicts == {True}:
        message = f"a call to `{name}` is reached, and `{hook.family}` programs may not call it"
        fix = "use a type of program that may, or guard the call"
        return Finding("missing-helper", ERROR, message, f"{name} in {hook.family}", fix=fix)
    if verdicts == {False}:
        return None
    message = (
        f"older kernels refuse `{name}` in `{hook.family}` programs, and no BTF tells of this one"
    )
    return doubt(f"{name} in {hook.family}", message, "ask it with `corereloc verify`")
