"""Writes the few forms of TOML that a finding's help shows."""

import re
from collections.abc import Mapping, Sequence

Value = str | int | Sequence["Value"]
_BARE_KEY = re.compile(r"[A-Za-z0-9_-]+")


def _character(letter: str) -> str:
    if letter in '"\\':
        return f"\\{letter}"
    if letter.isprintable():
        return letter
    # TOML cannot hold the surrogate that stands for a byte that is no UTF-8.
    return "?" if 0xD800 <= ord(letter) <= 0xDFFF else f"\\U{ord(letter):08X}"


def value(item: Value) -> str:
    if isinstance(item, str):
        is_plain = item.isprintable() and '"' not in item and "\\" not in item
        return f'"{item if is_plain else "".join(map(_character, item))}"'
    if isinstance(item, int):
        return str(item)
    return f"[{', '.join(map(value, item))}]"


def key(*parts: str) -> str:
    return ".".join(part if _BARE_KEY.fullmatch(part) else value(part) for part in parts)


def assignments(entries: Mapping[str, Value], *within: str) -> list[str]:
    """A long list takes several lines, so that a terminal does not break it."""
    lines = []
    for name, item in entries.items():
        line = f"{key(*within, name)} = {value(item)}"
        if len(line) <= 72 or isinstance(item, str | int):
            lines.append(line)
        else:
            lines += [f"{key(*within, name)} = [", *(f"  {value(each)}," for each in item), "]"]
    return lines
