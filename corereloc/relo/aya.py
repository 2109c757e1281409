"""Where the CO-RE of aya 0.13 differs from libbpf's."""

from collections.abc import Container
from itertools import pairwise

from corereloc.btf import format as fmt
from corereloc.btf.types import Member, Type
from corereloc.obj import insn
from corereloc.obj.object import BpfObject, Function
from corereloc.relo import causes, compat, kinds, match, patch, value
from corereloc.relo.relocation import CoreRelocation
from corereloc.relo.resolver import Answer, Candidates, Group, Resolution, Resolver
from corereloc.relo.spec import Element, Enumerator, Spec
from corereloc.relo.value import Measurement


class AyaResolver(Resolver):
    """Every function is relocated, loaded or not, and each record against every candidate."""

    zero_if_absent = kinds.GUARDS
    error_if_absent = frozenset((kinds.TYPE_SIZE, kinds.TARGET_TYPE_ID))

    def relocated(self, obj: BpfObject, loaded: Container[str]) -> Container[Function]:
        return set(obj.functions)

    def _local(self, relocation: CoreRelocation) -> Measurement | causes.Invalid:
        if relocation.kind == kinds.TYPE_MATCHES:
            return causes.Invalid("aya does not know bpf_core_type_matches()")
        for before, step in pairwise(relocation.spec.steps):
            if not (isinstance(before, Member) and isinstance(step, Element)):
                continue
            # aya means to test the member's position, and tests the index instead.
            if not before.type.bare.length and step.number != before.parent.vlen - 1:
                return causes.Invalid("aya takes no index into an array that has no length")
        return relocation.fault or self._measure(relocation.spec, relocation.kind)

    def _look_up(self, root: Type) -> Candidates:
        """It reads no module's BTF, and tells the two kinds of enum apart."""
        found = self.target.candidates(root.kind, root.name.partition("___")[0])
        return tuple(type for type in found if type.kind == root.kind and not type.btf.module)

    def _follow(self, relocation: CoreRelocation, candidate: Type) -> match.MatchResult:
        return relocation.match(candidate, _members_fit)

    def _measure(self, spec: Spec, kind: int) -> Measurement | causes.Invalid:
        last = spec.steps[-1] if spec.steps else None
        if isinstance(last, Enumerator) and kind == kinds.ENUMVAL_VALUE:
            return value.measure_as_declared(last)._replace(is_certain=False)
        measured = value.measure(spec, kind)
        if isinstance(measured, causes.Invalid):
            return measured
        # It compares the sizes of whole arrays, and never looks at what the compiler wrote.
        type = last.type.bare if last else spec.root.bare
        if type.kind == fmt.ARRAY and kind in (kinds.BYTE_SZ, kinds.TYPE_SIZE):
            return Measurement(_array_size(type), is_certain=False)
        if type.kind == fmt.ARRAY and kind == kinds.BYTE_OFF:
            return Measurement(measured.number, False, _array_size(type))
        return measured._replace(is_certain=False)

    def _rewrite(
        self,
        relocation: CoreRelocation,
        found: Spec | None,
        local: Measurement,
        to: Measurement,
    ) -> patch.Patch | causes.Cause:
        word = relocation.use.word
        if insn.is_memory_access(word) and local.load_bytes != to.load_bytes:
            # It resizes an access whatever its width was.
            local = local._replace(load_bytes=insn.access_bytes(word))
            if not local.resize_class or local.resize_class != to.resize_class:
                return causes.Invalid(
                    "the field has another width, and aya resizes a direct access only to an "
                    "unsigned integer or a pointer"
                )
        return patch.check(word, relocation.use.next_word, local) or patch.rewrite(word, local, to)

    def _contest(
        self,
        obj: BpfObject,
        settled: list[Group],
        contested: list[CoreRelocation],
        loaded: Container[str],
    ) -> Resolution:
        groups = [Group(each, self._among_all(each), each.sites) for each in contested]
        return Resolution(obj, settled + groups, [])

    def _among_all(self, relocation: CoreRelocation) -> Answer:
        return self.answer(relocation, self.candidates(relocation))


def _array_size(array: Type) -> int:
    """Of several dimensions, it counts only the last."""
    element, lengths = array.unwrap_arrays()
    return (element.size or 0) * lengths[-1]


def _members_fit(local: compat.FieldShape, target: compat.FieldShape) -> bool:
    """An enum with no name does not stand for one that has a name."""
    return compat.fields_compatible(local, target) and local[2] == target[2]
