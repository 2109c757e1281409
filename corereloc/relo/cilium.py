"""Where the CO-RE of cilium/ebpf 0.22 differs from libbpf's."""

from collections.abc import Container, Iterator

from corereloc.btf import format as fmt
from corereloc.btf.types import Member, Type
from corereloc.model.resolve import ERROR
from corereloc.obj import insn
from corereloc.obj.object import BpfObject, Function
from corereloc.obj.references import reachable
from corereloc.relo import causes, compat, kinds, match, patch, value
from corereloc.relo.relocation import CoreRelocation
from corereloc.relo.resolver import Answer, Candidates, Group, Resolution, Resolver
from corereloc.relo.spec import Enumerator, Spec
from corereloc.relo.value import Measurement

_ROOT_KINDS = (fmt.STRUCT, fmt.UNION, fmt.ENUM, fmt.TYPEDEF, fmt.INT, fmt.FWD)
_LARGEST_IMMEDIATE = (1 << 31) - 1
# A 64-bit load stays one, into the register that no instruction may write.
_POISONED_LOAD = patch.Patch(0, insn.make(insn.LD_IMM64, dst=10, imm=insn.CORE_POISON), 0)


class CiliumResolver(Resolver):
    """Each program is relocated on its own, against the one best candidate for each local type."""

    zero_if_absent = kinds.GUARDS

    def relocated(self, obj: BpfObject, loaded: Container[str]) -> Container[Function]:
        return set(reachable(obj, (p for p in obj.programs if p.name in loaded)))

    def _local(self, relocation: CoreRelocation) -> Measurement | causes.Invalid:
        return relocation.fault or self._measure(relocation.spec, relocation.kind)

    def _look_up(self, root: Type) -> Candidates:
        """Any type of the name will do that comes to the same thing, such as a typedef."""
        name = root.name.rpartition("___")[0] or root.name
        likely = (root.kind, root.bare.kind, fmt.TYPEDEF)
        others = fmt.COMPOSITES if root.bare.kind in fmt.COMPOSITES else ()
        found = self.target.candidates(root.kind, name)
        if not found or not found[0].btf.module:
            kinds_tried = (k for k in _ROOT_KINDS if k in map(fmt.comparable, (*likely, *others)))
            found = tuple(t for k in kinds_tried for t in self._namesakes(k, name, found))
        wanted = _family(root)
        return tuple(sorted((t for t in found if _family(t) == wanted), key=lambda t: t.id))

    def _namesakes(self, kind: int, name: str, known: Candidates) -> Candidates:
        """Once vmlinux has the name, the modules are not opened to look for another kind."""
        return known[0].btf.flavors(kind, name) if known else self.target.candidates(kind, name)

    def _follow(self, relocation: CoreRelocation, candidate: Type) -> match.MatchResult:
        root = relocation.root
        if relocation.kind == kinds.TYPE_MATCHES:
            return _match_types(root, candidate)
        if relocation.kind in kinds.ON_TYPES:
            found = match.match_type(root.bare, candidate.bare, relocation.kind)
            return Spec(candidate) if isinstance(found, Spec) else found
        found = relocation.match(candidate, _members_fit)
        if isinstance(found, causes.OutOfBounds) and not found.length:
            return causes.Invalid("the target's array has no length, and is not its last member")
        if isinstance(found, causes.IncompatibleMember) and _trips(relocation, found):
            return causes.Invalid(
                f"`{found.local.name}` is a bitfield on one side and no number on the other, "
                "which cilium/ebpf takes as an error"
            )
        return found

    def _measure(self, spec: Spec, kind: int) -> Measurement | causes.Invalid:
        last = spec.steps[-1] if spec.steps else None
        if kind in kinds.GUARDS or last is None:
            return value.measure(spec, kind)
        if isinstance(last, Enumerator):
            return value.measure_as_declared(last)
        if kind == kinds.SIGNED and last.type.bare.kind not in (fmt.INT, *fmt.ENUMS):
            return causes.Invalid("cilium/ebpf asks only an integer or an enum for its sign")
        measured: Measurement | causes.Invalid
        if isinstance(last, Member) and last.width_bits:
            measured = value.measure_in_unit(spec, last, kind, *_declared_unit(spec, last))
        else:
            measured = value.measure(spec, kind)
        if isinstance(measured, causes.Invalid):
            return measured
        # It never changes the width of an access, and takes the compiler's shifts on trust.
        is_certain = measured.is_certain and kind not in (kinds.LSHIFT, kinds.RSHIFT)
        return Measurement(measured.number, is_certain)

    def _rewrite(
        self, relocation: CoreRelocation, found: Spec | None, local: Measurement, to: Measurement
    ) -> patch.Patch | causes.Cause:
        if found and found.root.btf.module and relocation.kind == kinds.TARGET_TYPE_ID:
            return causes.IdInModule(found.root)
        word = relocation.use.word
        is_arithmetic = word & insn.CLASS_MASK in (insn.ALU, insn.ALU64)
        if is_arithmetic and to.number > _LARGEST_IMMEDIATE:
            return causes.Invalid(f"cilium/ebpf puts no value of {to.number} in 32 bits")
        return patch.check(word, relocation.use.next_word, local) or patch.rewrite(word, local, to)

    def _poison(self, word: int) -> patch.Patch:
        return _POISONED_LOAD if word & insn.OPCODE_BITS == insn.LD_IMM64 else patch.poison(word)

    def _contest(
        self,
        obj: BpfObject,
        settled: list[Group],
        contested: list[CoreRelocation],
        loaded: Container[str],
    ) -> Resolution:
        """A shared subprogram shows the answer for the first of the loaded programs to call it."""
        answers: dict[int, tuple[CoreRelocation, Answer]] = {}
        varies = False
        records: dict[Function, list[tuple[CoreRelocation, int]]] = {}
        for relocation in contested:
            for site in relocation.sites:
                records.setdefault(obj.function_of(site), []).append((relocation, site))
        programs = sorted(obj.programs, key=lambda program: program.name not in loaded)
        called = set(reachable(obj, programs))
        for start in (*programs, *(f for f in obj.functions if f not in called)):
            linked = [each for f in reachable(obj, [start]) for each in records.get(f, ())]
            for site, answered in self._choose_for_each_type(linked):
                varies |= answers.setdefault(site, answered) != answered
        groups: dict[tuple[CoreRelocation, Answer], list[int]] = {}
        for site in sorted(answers):
            groups.setdefault(answers[site], []).append(site)
        chosen = [Group(*answered, sites) for answered, sites in groups.items()]
        return Resolution(obj, settled, chosen, depends_on_order=varies)

    def _choose_for_each_type(
        self, records: list[tuple[CoreRelocation, int]]
    ) -> Iterator[tuple[int, tuple[CoreRelocation, Answer]]]:
        by_root: dict[Type, dict[CoreRelocation, list[int]]] = {}
        for relocation, site in records:
            by_root.setdefault(relocation.root, {}).setdefault(relocation, []).append(site)
        for sites in by_root.values():
            for relocation, answer in self._choose(sites).items():
                yield from ((site, (relocation, answer)) for site in sites[relocation])

    def _choose(self, sites: dict[CoreRelocation, list[int]]) -> dict[CoreRelocation, Answer]:
        """Take the candidate in which the fewest records find nothing. A tie must agree."""
        candidates = self.candidates(next(iter(sites)))
        best: dict[CoreRelocation, Answer] = {}
        fewest = sum(map(len, sites.values()))
        for candidate in candidates:
            answers = {relocation: self.answer(relocation, (candidate,)) for relocation in sites}
            if any(answer.status == ERROR and not answer.match for answer in answers.values()):
                return answers
            misses = sum(len(sites[each]) for each in sites if not answers[each].match)
            if misses < fewest:
                best, fewest = answers, misses
            elif misses == fewest and (disputed := _disputed(best, answers)):
                return best | disputed
        return best or {relocation: self.answer(relocation, candidates) for relocation in sites}


def _disputed(
    first: dict[CoreRelocation, Answer], second: dict[CoreRelocation, Answer]
) -> dict[CoreRelocation, Answer]:
    found = {}
    for relocation, ours in first.items():
        theirs = second[relocation]
        if ours.value != theirs.value:
            trail = ours.trail + theirs.trail
            cause = causes.Tie(trail[0][0], trail[1][0])
            found[relocation] = Answer(ERROR, None, None, cause, None, trail)
    return found


def _family(type: Type) -> int:
    kind = fmt.comparable(type.bare.kind)
    return fmt.STRUCT if kind == fmt.UNION else kind


def _members_fit(local: compat.FieldShape, target: compat.FieldShape) -> bool:
    """The elements of two arrays are compared only if the access goes on into them."""
    return bool(local[0] and target[0]) or compat.fields_compatible(local, target)


def _trips(relocation: CoreRelocation, mismatch: causes.IncompatibleMember) -> bool:
    """It lays a bitfield out before it compares the two types."""
    if not any(member.width_bits for member in mismatch):
        return False
    numbers = (m.type.unwrap_arrays()[0].kind in (fmt.INT, *fmt.ENUMS) for m in mismatch)
    return mismatch.local != relocation.spec.steps[-1] or not all(numbers)


def _declared_unit(spec: Spec, member: Member) -> tuple[int, int]:
    """The load is as wide as the bitfield's type, aligned within its struct, and never widened."""
    size = member.type.size or 1
    holder = spec.steps[-2].type.bare
    path = holder.find_member(member.name) or (member,)
    within_bits = sum(step.offset_bits for step in path)
    return (spec.offset_bits - within_bits) // 8 + within_bits // 8 // size * size, size


def _same_name(local: str, target: str) -> bool:
    return not local or not target or fmt.essential(local) == fmt.essential(target)


def _match_types(local: Type, target: Type) -> match.MatchResult:
    """Unlike libbpf, it compares the members of a struct behind a pointer too."""
    pending, seen = [(local, target)], set()
    while pending:
        ours, theirs = (type.bare for type in pending.pop())
        if (ours, theirs) in seen:
            continue
        seen.add((ours, theirs))
        is_alike = fmt.comparable(ours.kind) == fmt.comparable(theirs.kind)
        is_alike = is_alike and _same_name(ours.name, theirs.name)
        if is_alike and ours.kind == fmt.FLOAT:
            return causes.Invalid("cilium/ebpf cannot compare floating-point types")
        parts = _parts(ours, theirs) if is_alike else None
        if parts is None:
            return causes.DifferentType(local, target)
        pending += reversed(parts)
    return Spec(target)


def _parts(ours: Type, theirs: Type) -> list[tuple[Type, Type]] | None:
    """Return the pairs that must match for two types of one kind to, or None if they cannot."""
    if ours.kind == fmt.PTR:
        targets = ours.referent.bare, theirs.referent.bare
        is_declared = [type.kind for type in targets].count(fmt.FWD) == 1
        same_kind = compat.declared_kind(targets[0]) == compat.declared_kind(targets[1])
        return [] if is_declared and same_kind else [targets]
    if ours.kind == fmt.ARRAY:
        return [(ours.element, theirs.element)] if ours.length == theirs.length else None
    if ours.kind == fmt.FUNC_PROTO and ours.vlen == theirs.vlen:
        pairs = zip(ours.parameters, theirs.parameters, strict=True)
        return [(ours.referent, theirs.referent), *((a.type, b.type) for a, b in pairs)]
    if ours.kind in fmt.COMPOSITES:
        members = {member.name: member.type for member in theirs.members}
        void = theirs.btf[0]
        pairs_by_name = [(each.type, members.get(each.name, void)) for each in ours.members]
        return pairs_by_name if ours.vlen <= theirs.vlen else None
    return [] if ours.kind != fmt.FUNC_PROTO and compat.types_match(ours, theirs) else None
