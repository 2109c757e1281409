"""Everything about a distinct record that needs no target, worked out once for each object."""

from functools import cached_property
from sys import intern

from corereloc.btf import format as fmt
from corereloc.btf.types import Type
from corereloc.obj.object import BpfObject, per_object
from corereloc.obj.records import Use, records_of
from corereloc.relo import compat, kinds, match, patch, spec
from corereloc.relo.causes import Invalid
from corereloc.relo.spec import Element, Enumerator, Spec
from corereloc.relo.value import Measurement, measure


class CoreRelocation:
    """The identical CO-RE records of an object, and what they ask of a target.

    Its three keys say when a target's answer can be used again, in any object: `root_key` for
    the candidates, `path_key` for a match in one of them, and `key` for the whole answer.
    """

    def __init__(self, obj: BpfObject, use: Use) -> None:
        self.use = use
        self.kind = use.kind
        self.sites = use.sites
        self.is_guard = use.kind in kinds.GUARDS
        self.fault: Invalid | None = None
        self.local: Measurement | None = None
        is_known = use.type_id < obj.btf.end_id
        self.root: Type = obj.btf[use.type_id if is_known else 0]
        self.spec = Spec(self.root)
        if is_known:
            self._read()
        else:
            self.fault = Invalid(f"the record names type {use.type_id}, which the object lacks")
        self.objection = self.local and patch.check(use.word, use.next_word, self.local)
        self.shapes = [compat.field_shape(step.type) for step in self.spec.steps]
        self.needs_target = not self.fault and self.kind != kinds.LOCAL_TYPE_ID
        name = fmt.essential(self.root.name) if self.needs_target else ""
        self.root_key = intern(f"{fmt.comparable(self.root.kind)} {name}")
        self.path_key = intern(self._describe_path())
        self.key = intern(
            f"{self.path_key} {self.kind} {self.local} {self.fault} {use.word} {use.next_word}"
        )

    def _read(self) -> None:
        parsed = spec.parse(self.root, self.use.access, self.kind)
        if isinstance(parsed, Invalid):
            self.fault = parsed
            return
        self.spec = parsed
        measured = measure(parsed, self.kind)
        if isinstance(measured, Invalid):
            self.fault = measured
            return
        self.local = measured
        if not self.root.name and self.kind != kinds.LOCAL_TYPE_ID:
            self.fault = Invalid("the root type is anonymous, so nothing can be looked up")

    def _describe_path(self) -> str:
        if not self.spec.steps:
            # Whole types are compared part by part, so such a match holds for this type alone.
            return f"{self.root_key} {self.root.btf.serial} {self.root.id} {self.kind}"
        steps = [s.number if isinstance(s, Element) else s.name for s in self.spec.steps]
        return f"{self.root_key} {steps} {self.shapes}"

    @property
    def path(self) -> str:
        return self.spec.path

    @property
    def plain_path(self) -> str:
        """The path without the root's flavor, as the kernel's own source would write it."""
        return fmt.essential(self.root.name) + self.path.removeprefix(self.root.name)

    @cached_property
    def ends_at_array(self) -> bool:
        return bool(self.spec.steps) and self.spec.steps[-1].type.bare.kind == fmt.ARRAY

    def match(
        self, candidate: Type, fits: match.FieldTest = compat.fields_compatible
    ) -> match.MatchResult:
        if not self.spec.steps:
            return match.match_type(self.root, candidate, self.kind)
        if isinstance(first := self.spec.steps[0], Enumerator):
            return match.match_enumerator(first, candidate)
        return match.match_field(self.spec, self.shapes, candidate, fits)


@per_object
def relocations_of(obj: BpfObject) -> list[CoreRelocation]:
    return [CoreRelocation(obj, use) for use in records_of(obj).uses]


@per_object
def relocations_by_site(obj: BpfObject) -> dict[int, CoreRelocation]:
    return {site: relocation for relocation in relocations_of(obj) for site in relocation.sites}
