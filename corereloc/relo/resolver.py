"""Answers an object's relocations against one target, in the order that libbpf would."""

from array import array
from collections.abc import Callable, Container
from functools import cached_property
from typing import NamedTuple, Protocol

from corereloc import limits
from corereloc.btf.types import Type, make
from corereloc.elf import ByteOrder
from corereloc.errors import InputError
from corereloc.model.resolve import ERROR, POISONED, RESOLVED, Counts
from corereloc.obj.object import BpfObject, Function, per_object
from corereloc.obj.records import records_of
from corereloc.relo import causes, kinds, patch
from corereloc.relo.match import MatchResult
from corereloc.relo.relocation import CoreRelocation, relocations_by_site, relocations_of
from corereloc.relo.spec import Spec
from corereloc.relo.value import Measurement, measure

Candidates = tuple[Type, ...]


class CandidateSource(Protocol):
    @property
    def label(self) -> str: ...

    @property
    def byte_order(self) -> ByteOrder: ...

    def candidates(self, kind: int, name: str) -> Candidates: ...


class Answer(NamedTuple):
    status: str
    value: int | None
    patch: patch.Patch | None
    # Why it is poisoned or an error, or why it resolved to 0.
    cause: causes.Cause | None
    # The first match, from which the value was taken.
    match: Spec | None
    # Each candidate that was tried, with its match or the reason that there was none.
    trail: tuple[tuple[Type, MatchResult], ...]
    # The module that defines the match, if vmlinux does not.
    module: str | None = None

    @property
    def survivors(self) -> Candidates:
        return tuple(type for type, outcome in self.trail if isinstance(outcome, Spec))


class Removal(NamedTuple):
    """A candidate that an earlier relocation ruled out by not matching it."""

    candidate: Type
    by: CoreRelocation
    site: int


class Group(NamedTuple):
    """Sites that share one relocation and get one answer."""

    relocation: CoreRelocation
    answer: Answer
    sites: list[int]
    removed: tuple[Removal, ...] = ()


def count_statuses(groups: list[Group]) -> Counts:
    counts = dict.fromkeys(Counts._fields, 0)
    for group in groups:
        counts[group.answer.status] += len(group.sites)
    return Counts(**counts)


class Resolution:
    def __init__(
        self,
        obj: BpfObject,
        settled: list[Group],
        narrowed: list[Group],
        *,
        depends_on_order: bool = False,
    ) -> None:
        """`narrowed` are the groups whose root type has several candidates."""
        self.obj = obj
        self.groups = settled + narrowed
        self._settled = settled
        self._by_status: dict[str, list[Group]] = {}
        self._narrowed = {site: group for group in narrowed for site in group.sites}
        # Whether another choice of programs could give other answers.
        self.depends_on_order = depends_on_order

    @cached_property
    def _by_relocation(self) -> dict[CoreRelocation | None, Group]:
        return {group.relocation: group for group in self._settled}

    @cached_property
    def _relocations(self) -> dict[int, CoreRelocation]:
        return relocations_by_site(self.obj)

    def group_at(self, site: int) -> Group | None:
        relocation = self._relocations.get(site)
        return self._narrowed.get(site) or self._by_relocation.get(relocation)

    def groups_of(self, relocation: CoreRelocation) -> list[Group]:
        """A relocation has several if its candidates were narrowed between its sites."""
        if settled := self._by_relocation.get(relocation):
            return [settled]
        return [group for group in self.groups if group.relocation is relocation]

    def word_at(self, site: int) -> int:
        """Return one instruction as `code` has it, without patching all the others."""
        group, word = self.group_at(site), self.obj.code[site]
        edit = group.answer.patch if group else None
        return word & edit.keep | edit.put if edit else word

    def with_status(self, status: str) -> list[Group]:
        if status not in self._by_status:
            self._by_status[status] = [g for g in self.groups if g.answer.status == status]
        return self._by_status[status]

    @cached_property
    def poisoned_functions(self) -> frozenset[Function]:
        return frozenset(self.obj.function_of(s) for _, sites in self.poisoned_sites for s in sites)

    @property
    def counts(self) -> Counts:
        return count_statuses(self.groups)

    @property
    def poisoned_sites(self) -> list[tuple[CoreRelocation, list[int]]]:
        return [(group.relocation, group.sites) for group in self.with_status(POISONED)]

    @property
    def found_in_modules(self) -> list[Group]:
        return [group for group in self.groups if group.answer.module]

    @cached_property
    def code(self) -> "array[int]":
        """The object's instructions, patched wherever there is no error."""
        code = self.obj.code[:]
        for group in self.groups:
            if group.answer.patch:
                group.answer.patch.apply(code, group.sites)
        return code


class Resolver:
    """Remembers what it learns of a target, for all the objects that it is given.

    These are libbpf's rules. Another loader overrides the methods at which it differs.
    """

    zero_if_absent = kinds.ZERO_IF_ABSENT
    error_if_absent: frozenset[int] = frozenset()

    def __init__(self, target: CandidateSource) -> None:
        self.target = target
        self._candidates: dict[str, Candidates] = {}
        self._matches: dict[tuple[str, Type], MatchResult] = {}
        self._answers: dict[tuple[str, Candidates], Answer] = {}
        # The answers whose root type has one candidate at most, as nearly all have.
        self._uncontested: dict[str, Answer] = {}

    def require_byte_order(self, obj: BpfObject) -> None:
        if obj.byte_order != self.target.byte_order:
            raise InputError(
                obj.label,
                f"is {obj.byte_order}-endian, and {self.target.label} is not",
                f"compile it with `-target {'bpfeb' if obj.byte_order == 'little' else 'bpfel'}`",
            )

    def resolve(self, obj: BpfObject, loaded: Container[str] | None = None) -> Resolution:
        """Resolve every record. Only `loaded` programs, by default the automatic ones, narrow."""
        self.require_byte_order(obj)
        groups = []
        contested = []
        for relocation in relocations_of(obj):
            answer = self._uncontested.get(relocation.key)
            if answer is None:
                candidates = self.candidates(relocation)
                if len(candidates) > 1:
                    contested.append(relocation)
                    continue
                answer = self._uncontested[relocation.key] = self._decide(relocation, candidates)
            groups.append(make(Group, (relocation, answer, relocation.sites, ())))
        if not contested:
            return Resolution(obj, groups, [])
        if loaded is None:
            loaded = {program.name for program in obj.programs if program.autoload}
        return self._contest(obj, groups, contested, loaded)

    def relocated(self, obj: BpfObject, loaded: Container[str]) -> Container[Function]:
        """Return the functions in which an error stops the load of these programs."""
        # All of `.text` is relocated, whether it is called or not.
        return {f for f in obj.functions if not f.is_program or f.name in loaded}

    def _local(self, relocation: CoreRelocation) -> Measurement | causes.Invalid:
        """Measure a record in the object's own types, or say what is wrong with it."""
        return relocation.fault or relocation.local or Measurement(0)

    def _look_up(self, root: Type) -> Candidates:
        return self.target.candidates(root.kind, root.name)

    def _follow(self, relocation: CoreRelocation, candidate: Type) -> MatchResult:
        return relocation.match(candidate)

    def _measure(self, spec: Spec, kind: int) -> Measurement | causes.Invalid:
        return measure(spec, kind)

    def _rewrite(
        self,
        relocation: CoreRelocation,
        found: Spec | None,
        local: Measurement,
        to: Measurement,
    ) -> patch.Patch | causes.Cause:
        return relocation.objection or patch.rewrite(relocation.use.word, local, to)

    def _poison(self, word: int) -> patch.Patch:
        return patch.poison(word)

    def _contest(
        self,
        obj: BpfObject,
        settled: list[Group],
        contested: list[CoreRelocation],
        loaded: Container[str],
    ) -> Resolution:
        """Answer the relocations whose root type has several candidates."""
        groups = self._narrow(obj, contested, loaded)
        narrows = any(0 < len(g.answer.survivors) < len(g.answer.trail) for g in groups)
        return Resolution(obj, settled, groups, depends_on_order=narrows)

    def _narrow(
        self, obj: BpfObject, contested: list[CoreRelocation], loaded: Container[str]
    ) -> list[Group]:
        """Take records one by one: each match drops, for its local type, the others' candidates."""
        ranks = _record_ranks(obj)
        records = [(site, relocation) for relocation in contested for site in relocation.sites]
        # libbpf never sees a program that is not loaded, so such a one narrows only for itself.
        states: dict[tuple[Type, str], tuple[Candidates, tuple[Removal, ...]]] = {}
        groups: dict[tuple[CoreRelocation, Candidates], Group] = {}
        for site, relocation in sorted(records, key=lambda record: ranks[record[0]]):
            function = obj.function_of(site)
            scope = function.name if function.is_program and function.name not in loaded else ""
            candidates, removed = (
                states.get((relocation.root, scope))
                or states.get((relocation.root, ""))
                or (self.candidates(relocation), ())
            )
            group = groups.get((relocation, candidates))
            if group is None:
                group = Group(relocation, self.answer(relocation, candidates), [], removed)
                groups[relocation, candidates] = group
            group.sites.append(site)
            survivors = group.answer.survivors
            if 0 < len(survivors) < len(candidates) and group.answer.status != ERROR:
                removed += tuple(
                    Removal(c, relocation, site) for c in candidates if c not in survivors
                )
                states[relocation.root, scope] = survivors, removed
        return list(groups.values())

    def candidates(self, relocation: CoreRelocation) -> Candidates:
        found = self._candidates.get(relocation.root_key)
        if found is None:
            root = relocation.root
            found = self._look_up(root) if relocation.needs_target else ()
            if len(found) > limits.CANDIDATES:
                cause = f"has over {limits.CANDIDATES} types named `{root.name}`, as no kernel does"
                raise InputError(self.target.label, cause)
            self._candidates[relocation.root_key] = found
        return found

    def answer(self, relocation: CoreRelocation, candidates: Candidates) -> Answer:
        key = (relocation.key, candidates)
        found = self._answers.get(key)
        if found is None:
            found = self._answers[key] = self._decide(relocation, candidates)
        return found

    def _match(self, relocation: CoreRelocation, candidate: Type) -> MatchResult:
        key = (relocation.path_key, candidate)
        found = self._matches.get(key)
        if found is None:
            found = self._matches[key] = self._follow(relocation, candidate)
        return found

    def _decide(self, relocation: CoreRelocation, candidates: Candidates) -> Answer:
        trail: tuple[tuple[Type, MatchResult], ...] = ()
        for candidate in candidates:
            trail += ((candidate, self._match(relocation, candidate)),)
        local = self._local(relocation)
        if isinstance(local, causes.Invalid):
            return Answer(ERROR, None, None, local, None, trail)
        word = relocation.use.word
        agreed = _agree(trail, relocation.kind, self._measure)
        if isinstance(agreed, (causes.Invalid, causes.Ambiguous)):
            return Answer(ERROR, None, None, agreed, None, trail)
        cause: causes.Cause | None = None
        if agreed:
            match, target = agreed
        elif relocation.kind == kinds.LOCAL_TYPE_ID:
            match, target = None, local
        else:
            match, target, cause = None, Measurement(0), _first_mismatch(relocation, trail)
            if relocation.kind in self.error_if_absent:
                return Answer(ERROR, None, None, cause, None, trail)
            if relocation.kind not in self.zero_if_absent:
                return Answer(POISONED, None, self._poison(word), cause, None, trail)
        edit = self._rewrite(relocation, match, local, target)
        if isinstance(edit, patch.Patch):
            module = match.root.btf.module if match else None
            return make(Answer, (RESOLVED, target.number, edit, cause, match, trail, module))
        if isinstance(edit, causes.Unusable):
            return Answer(POISONED, None, self._poison(word), edit, match, trail)
        return Answer(ERROR, None, None, edit, match, trail)


@per_object
def _record_ranks(obj: BpfObject) -> dict[int, int]:
    return {site: rank for rank, site in enumerate(records_of(obj).order)}


def _agree(
    trail: tuple[tuple[Type, MatchResult], ...],
    kind: int,
    measure: Callable[[Spec, int], Measurement | causes.Invalid],
) -> tuple[Spec, Measurement] | causes.Invalid | causes.Ambiguous | None:
    """Return the first match and its value, provided that every other match agrees with it."""
    first: tuple[Spec, Measurement] | None = None
    for candidate, outcome in trail:
        if not isinstance(outcome, Spec):
            if isinstance(outcome, causes.Invalid):
                return outcome
            continue
        value = measure(outcome, kind)
        if isinstance(value, causes.Invalid):
            return value
        if first is None:
            first = outcome, value
        elif first[0].offset_bits != outcome.offset_bits:
            offsets = first[0].offset_bits, outcome.offset_bits
            return causes.Ambiguous(first[0].root, candidate, *offsets, are_offsets=True)
        elif first[1].number != value.number:
            return causes.Ambiguous(first[0].root, candidate, first[1].number, value.number)
    return first


def _first_mismatch(
    relocation: CoreRelocation, trail: tuple[tuple[Type, MatchResult], ...]
) -> causes.Cause:
    for _, outcome in trail:
        if not isinstance(outcome, Spec):
            return outcome
    return causes.NoSuchType(relocation.root)
