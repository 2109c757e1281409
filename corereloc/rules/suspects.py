"""Picks, from all that a walk saw, the few facts that could be misreads on one kernel.

A large object reads tens of thousands of fields, and the kernel has nearly all just as declared.
"""

from collections import defaultdict
from typing import NamedTuple

from corereloc.btf import format as fmt
from corereloc.btf.types import Member
from corereloc.obj.object import BpfObject, per_object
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


def _as_number(step: Accessor) -> tuple[object, ...] | None:
    """Describe an integer, a pointer or an array of either. Return None for anything else."""
    type = step.type.bare
    element = type.element.bare if type.kind == fmt.ARRAY else type
    if element.kind not in (fmt.INT, fmt.PTR) or (isinstance(step, Member) and step.width_bits):
        return None
    return type.kind, type.size, element.kind, element.size, element.is_signed


@per_object
def _declared_numbers(obj: BpfObject) -> dict[CoreRelocation, tuple[object, ...] | None]:
    fields = (relocation for relocation in relocations_of(obj) if relocation.spec.steps)
    return {relocation: _as_number(relocation.spec.steps[-1]) for relocation in fields}


@one_question
def _changed_fields(resolution: Resolution) -> frozenset[CoreRelocation]:
    declared = _declared_numbers(resolution.obj)
    return frozenset(
        relocation
        for relocation, answer, _, _ in resolution.groups
        if answer.match and answer.match.steps and answer.value is not None
        if not declared[relocation] or declared[relocation] != _as_number(answer.match.steps[-1])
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
