"""The least BTF that gives some objects the same relocations as a whole kernel's."""

from collections.abc import Iterable

from corereloc.btf import format as fmt
from corereloc.btf.types import Member, Type
from corereloc.btf.writer import Writer, id_slots, record_words
from corereloc.elf import ByteOrder
from corereloc.relo import kinds
from corereloc.relo.relocation import CoreRelocation
from corereloc.relo.resolver import Resolver
from corereloc.relo.spec import Enumerator, Spec


class _Selection:
    """Types to keep. Typedefs and qualifiers are skipped by libbpf, so only roots keep them."""

    def __init__(self) -> None:
        # Each type, with the positions of its members or enumerators that are needed.
        self.parts: dict[Type, set[int]] = {}
        # Pointers whose target matters. All the others become one `void *`.
        self.followed: set[Type] = set()
        self._compared: set[tuple[Type, Type, bool]] = set()

    def keep(self, root: Type, *, follow: bool = False) -> None:
        pending, seen = [root], set()
        while pending:
            type = pending.pop()
            if type in seen or not type.id or (type in self.parts and not follow):
                continue
            seen.add(type)
            self.parts.setdefault(type, set())
            if type.kind == fmt.PTR and follow:
                self.followed.add(type)
            if type.kind != fmt.PTR or follow:
                pending += _referents(type)

    def keep_member(self, member: Member) -> None:
        self.keep(member.parent)
        self.parts[member.parent].add(member.position)
        self.keep(member.type.bare)

    def keep_match(self, spec: Spec) -> None:
        self.keep(spec.root)
        for step in (*spec.steps, *spec.anonymous):
            if isinstance(step, Member):
                self.keep_member(step)
            elif isinstance(step, Enumerator):
                self.parts[step.type].add(step.position)

    def keep_shape(self, local: Type, target: Type, *, with_members: bool) -> None:
        """Keep what a comparison of whole types looks at."""
        self.keep(target, follow=True)
        pending = [(local, target, False)] if with_members else []
        while pending:
            ours, theirs, behind_pointer = pending.pop()
            ours, theirs = ours.bare, theirs.bare
            if (ours, theirs, behind_pointer) in self._compared or fmt.comparable(
                ours.kind
            ) != fmt.comparable(theirs.kind):
                continue
            self._compared.add((ours, theirs, behind_pointer))
            if ours.kind in fmt.ENUMS or (ours.kind in fmt.COMPOSITES and not behind_pointer):
                pending += self._keep_namesakes(ours, theirs)
            else:
                is_behind = behind_pointer or ours.kind == fmt.PTR
                pending += [
                    (a, b, is_behind)
                    for a, b in zip(_referents(ours), _referents(theirs), strict=False)
                ]

    def _keep_namesakes(self, ours: Type, theirs: Type) -> list[tuple[Type, Type, bool]]:
        positions: dict[str, list[int]] = {}
        for position, name in enumerate(ours.names):
            positions.setdefault(fmt.essential(name), []).append(position)
        kept, pairs = self.parts[theirs], []
        kept.update(at for at, name in enumerate(theirs.names) if fmt.essential(name) in positions)
        # libbpf first counts the members, and two local flavors can match one of them.
        kept.update(range(min(ours.vlen, theirs.vlen)) if len(kept) < ours.vlen else ())
        for member in map(theirs.member, sorted(kept)) if theirs.kind in fmt.COMPOSITES else ():
            self.keep(member.type.bare, follow=True)
            namesakes = positions.get(fmt.essential(member.name), ())
            pairs += [(ours.member(at).type, member.type, False) for at in namesakes]
        return pairs

    def keep_array_bounds(self) -> None:
        """An empty array would take any index if it became its struct's last member."""
        while unbounded := [
            type.member(type.vlen - 1)
            for type, kept in self.parts.items()
            if type.kind in fmt.COMPOSITES and kept and max(kept) < type.vlen - 1
            if (last := type.member(max(kept)).type.bare).kind == fmt.ARRAY and not last.length
        ]:
            for member in unbounded:
                self.keep_member(member)

    def write(self, byte_order: ByteOrder, pointer_size: int) -> bytes:
        writer = Writer(byte_order)
        if pointer_size != 8:
            # This is how libbpf tells the pointer size of raw BTF.
            writer.add_int("long", pointer_size, fmt.INT_SIGNED)
        plain = [type for type in self.parts if type.kind == fmt.PTR and type not in self.followed]
        ids = dict.fromkeys(plain, writer.add(fmt.PTR) if plain else 0)
        # Candidates are tried in the order of their ids.
        types = sorted((t for t in self.parts if t not in ids), key=lambda t: (t.btf.serial, t.id))
        ids |= {type: writer.next_id + number for number, type in enumerate(types)}
        for type in types:
            record = _with_parts(type, sorted(self.parts[type]))
            for slot in id_slots(type.kind, len(record)):
                record[slot] = ids.get(type.btf[record[slot]].bare, 0)
            if type.kind == fmt.FUNC_PROTO:
                record[fmt.HEAD_WORDS :: 2] = [0] * type.vlen
            writer.append_renamed(type.btf, record)
        return writer.finish()


def _referents(type: Type) -> list[Type]:
    if type.kind == fmt.ARRAY:
        return [type.element.bare, type.btf[type.tail(1)].bare]
    if type.kind == fmt.FUNC_PROTO:
        return [type.referent.bare, *(parameter.type.bare for parameter in type.parameters)]
    return [type.referent.bare] if type.kind in (fmt.PTR, fmt.TYPEDEF) else []


def _with_parts(type: Type, positions: list[int]) -> list[int]:
    record = record_words(type)
    if type.kind not in (*fmt.COMPOSITES, *fmt.ENUMS):
        return record
    step = fmt.SHAPES[type.kind][1]
    starts = (fmt.HEAD_WORDS + step * position for position in positions)
    head = [record[0], record[1] & ~fmt.VLEN_MASK | len(positions), record[2]]
    return head + [word for start in starts for word in record[start : start + step]]


def minimal_btf(
    asked: Iterable[tuple[CoreRelocation, Resolver]], byte_order: ByteOrder, pointer_size: int
) -> bytes:
    """Every candidate that can match is kept, so the result suits any choice of programs."""
    selection, compared = _Selection(), []
    for relocation, resolver in asked:
        for candidate, outcome in resolver.answer(
            relocation, resolver.candidates(relocation)
        ).trail:
            if not relocation.spec.steps:
                compared.append((relocation, candidate, isinstance(outcome, Spec)))
            if isinstance(outcome, Spec):
                selection.keep_match(outcome)
    # A type that is kept anyway must also keep whatever makes it differ.
    for relocation, candidate, matches in sorted(compared, key=lambda entry: not entry[2]):
        if matches or candidate in selection.parts:
            selection.keep_shape(
                relocation.root, candidate, with_members=relocation.kind == kinds.TYPE_MATCHES
            )
    selection.keep_array_bounds()
    return selection.write(byte_order, pointer_size)
