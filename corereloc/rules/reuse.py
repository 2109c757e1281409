"""Gives an object its outcome on an earlier kernel, if this one answers its questions alike."""

from collections.abc import Callable, Sequence
from typing import Any

from corereloc import recording
from corereloc.btf.types import Type
from corereloc.capabilities.evidence import Level
from corereloc.capabilities.row import Capability
from corereloc.loader.target import Target
from corereloc.model.verdict import Outcome
from corereloc.obj.object import BpfObject, Function
from corereloc.relo.relocation import CoreRelocation
from corereloc.verifier.questions import BySite
from corereloc.verifier.values import Known

# For each object. Beyond this the one that was used longest ago is dropped, so memory stays flat.
_MOST_KEPT = 8
_OF_NO_KERNEL = (BpfObject, Function, CoreRelocation, Capability, BySite, Known)

Check = Callable[[Target], Outcome]


class Reuser:
    def __init__(self, objects: Sequence[BpfObject]) -> None:
        self._own_types = {obj.btf for obj in objects}
        self._inquirer = recording.Inquirer(self._is_of_no_kernel, read_in_parts=(Level,))
        self._kept: dict[Check, list[tuple[Outcome, recording.Recording]]] = {}

    def _is_of_no_kernel(self, value: Any) -> bool:
        if type(value) is Type:
            return value.btf in self._own_types
        return isinstance(value, _OF_NO_KERNEL)

    def outcome(self, check: Check, answers: recording.Answers) -> Outcome:
        """`answers` are those of a `Target`."""
        kept = self._kept.setdefault(check, [])
        found = next((each for each in kept if each[1].holds_for(answers)), None)
        found = found or self._inquirer.record(check, answers)
        if not found[1].is_spoilt and (not kept or kept[0] is not found):
            kept[:] = [found, *(each for each in kept if each is not found)][:_MOST_KEPT]
        return found[0]
