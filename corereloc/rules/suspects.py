"""Picks, from all that a walk saw, the few facts that could be misreads on one kernel.

A large object reads tens of thousands of fields, and the kernel has nearly all just as declared.
"""

from collections import defaultdict
from typing import NamedTuple

from corereloc.btf import format as fmt
from corereloc.btf.types import Type
from corereloc.recording import one_question
from corereloc.relo.relocation import CoreRelocation, relocations_of
from corereloc.relo.resolver import Resolution
from corereloc.relo.spec import Accessor
from corereloc.rules.fields import match_of
from corereloc.rules.types import pointee_of
from corereloc.verifier import facts
from corereloc.verifier.facts import Fact, Observations

# A fact's place in the walk's order, the fact, and its site.
_Seen = tuple[int, Fact, int]
# A pointer, and a field that is read through it.
_Link = tuple[CoreRelocation, CoreRelocation]


class _Sorted(NamedTuple):
    reads: dict[CoreRelocation, list[_Seen]]
    links: dict[_Link, list[_Seen]]
    others: list[_Seen]


def _sorted(seen: Observations) -> _Sorted:
    """A walk serves many kernels, and is sorted once."""
    if _Sorted not in seen.derived:
        found = _Sorted(defaultdict(list), defaultdict(list), [])
        for place, (fact, site) in enumerate(seen.facts.items()):
            if type(fact) is facts.Read:
                found.reads[fact.field].append((place, fact, site))
            elif type(fact) is not facts.Based:
                found.others.append((place, fact, site))
            elif isinstance(fact.origin, CoreRelocation):
                found.links[fact.origin, fact.field].append((place, fact, site))
        seen.derived[_Sorted] = found
    kept: _Sorted = seen.derived[_Sorted]
    return kept


def _is_same_number(ours: Type, theirs: Type) -> bool:
    if ours.kind != theirs.kind or ours.size != theirs.size:
        return False
    if ours.kind == fmt.ARRAY:
        element = ours.element.bare
        return element.kind != fmt.ARRAY and _is_same_number(element, theirs.element.bare)
    return ours.kind == fmt.PTR or (ours.kind == fmt.INT and ours.is_signed == theirs.is_signed)


def _is_as_declared(ours: Accessor, theirs: Accessor) -> bool:
    is_bitfield = getattr(ours, "width_bits", 0) or getattr(theirs, "width_bits", 0)
    return not is_bitfield and _is_same_number(ours.type.bare, theirs.type.bare)


@one_question
def _changed_fields(resolution: Resolution) -> frozenset[CoreRelocation]:
    return frozenset(
        relocation
        for relocation in relocations_of(resolution.obj)
        if (match := match_of(resolution, relocation))
        and not _is_as_declared(relocation.spec.steps[-1], match.steps[-1])
    )


@one_question
def _is_sound(resolution: Resolution, link: _Link) -> bool:
    pointer, field = match_of(resolution, link[0]), match_of(resolution, link[1])
    return not (pointer and field) or pointee_of(pointer.steps[-1].type) is field.root.bare


class Suspects:
    def __init__(self, resolution: Resolution) -> None:
        self._resolution = resolution
        self._sound_links: set[_Link] = set()
        self._changed = _changed_fields(resolution)

    def among(self, seen: Observations) -> list[tuple[Fact, int]]:
        """Return facts with their sites, in the walk's order. `Rule.on_fact` says which."""
        if not seen.facts:
            return []
        reads, links, others = _sorted(seen)
        found = others[:]
        for relocation in reads.keys() & self._changed:
            found += reads[relocation]
        for link in links.keys() - self._sound_links:
            if _is_sound(self._resolution, link):
                self._sound_links.add(link)
            else:
                found += links[link]
        return [(fact, site) for _, fact, site in sorted(found)]
