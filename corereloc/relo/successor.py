"""Guesses where a missing member or enumerator went. Never used to resolve anything."""

from difflib import SequenceMatcher
from functools import lru_cache

from corereloc.btf import format as fmt
from corereloc.btf.types import Member, Type
from corereloc.recording import one_question
from corereloc.relo import compat

_MOST_GUESSES = 3
_MOST_NAMES = 5000
_LEAST_LIKENESS = 0.75


@lru_cache(maxsize=_MOST_NAMES)
def _likeness(old: str, new: str) -> float:
    """Score from 0 to 1. Kernel renames mostly add underscores, a prefix or a suffix."""
    old, new = old.strip("_"), new.strip("_")
    if old == new:
        return 1.0
    shorter, longer = sorted((old, new), key=len)
    if len(shorter) > 2 and (longer.startswith(f"{shorter}_") or longer.endswith(f"_{shorter}")):
        return 0.9 if shorter == old else 0.8
    old, new = old[:64], new[:64]
    # Most names share too few letters to be worth setting a matcher up for.
    if 2 * sum(map(new.__contains__, old)) < _LEAST_LIKENESS * (len(old) + len(new)):
        return 0.0
    matcher = SequenceMatcher(None, old, new, autojunk=False)
    if matcher.quick_ratio() < _LEAST_LIKENESS:
        return 0.0
    return 0.9 * matcher.ratio()


def _best(scores: dict[str, float]) -> list[str]:
    top = max(scores.values(), default=0.0)
    least = max(0.9 * _LEAST_LIKENESS, top - 0.04)
    return sorted((n for n in scores if scores[n] >= least), key=lambda n: -scores[n])[
        :_MOST_GUESSES
    ]


def _spellings(old: str, holder: str, names: list[str]) -> list[str]:
    """Return the names that a member could have taken on moving into `holder`."""
    old = old.strip("_")
    return [name for name in names if old in (name.strip("_"), f"{holder}_{name}")]


@one_question
def member_successors(parent: Type, local: Member) -> dict[str, Member]:
    """Return likely successors by their paths from `parent`, the likeliest first."""
    shape = compat.field_shape(local.type)
    # A member that the object already knows under its own name was not renamed from this one.
    known = set(local.parent.names)
    found: dict[str, Member] = {}
    scores: dict[str, float] = {}
    for member, _ in parent.fields():
        if len(found) > _MOST_NAMES:
            break
        options = [] if member.name in known else [(member.name, member, 1.0)]
        if (inner := member.type.bare).kind in fmt.COMPOSITES:
            wanted = _spellings(local.name, member.name, inner.names)
            options += [
                (f"{member.name}.{nested.name}", nested, 0.95)
                for nested, _ in (inner.fields() if wanted or "" in inner.names else ())
                if _spellings(local.name, member.name, [nested.name])
            ]
        for path, option, weight in options:
            likeness = 1.0 if "." in path else _likeness(local.name, path)
            fits = compat.fields_compatible(shape, compat.field_shape(option.type))
            found[path], scores[path] = option, likeness * weight - (0 if fits else 0.05)
    return {path: found[path] for path in _best(scores)}


def similar_names(name: str, names: list[str]) -> list[str]:
    return _best({other: _likeness(name, other) for other in names[:_MOST_NAMES]})
