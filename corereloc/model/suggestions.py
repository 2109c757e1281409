"""Joins the lines of corereloc.toml that one problem suggests on several kernels."""

import re
from collections.abc import Iterable

_SERIES = re.compile(r'^kernel = "==([0-9.]+)"$', re.MULTILINE)
_CONDITION = re.compile(r"^\[\[.*when\]\]$", re.MULTILINE)


def joined(suggestions: Iterable[str | None], *, is_one_stretch: bool) -> str | None:
    """They come in version order. `is_one_stretch` if no kernel between is free of the problem."""
    distinct = list(dict.fromkeys(filter(None, suggestions)))
    # Any other table may stand only once in a file.
    if not (distinct and all(map(_CONDITION.search, distinct))):
        return distinct[0] if distinct else None
    series = [found[1] for text in distinct if (found := _SERIES.search(text))]
    is_alike = len({_SERIES.sub("", text) for text in distinct}) == 1
    if is_one_stretch and is_alike and len(series) > 1:
        return _SERIES.sub(f'kernel = ">={series[0]}, <={series[-1]}"', distinct[0])
    return "\n\n".join(distinct)
