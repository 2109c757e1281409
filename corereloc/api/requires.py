"""`corereloc.requires`: what is my minimum kernel, and why?"""

import re

from corereloc.api.application import require_names
from corereloc.api.inputs import Objects, gather
from corereloc.api.objects import Gathered
from corereloc.capabilities import dates
from corereloc.capabilities.architecture import ALIASES, architecture_of
from corereloc.errors import InputError
from corereloc.fleet import pool
from corereloc.model.requirements import ObjectRequirements, RequiresReport, release_key
from corereloc.model.setup import Setup
from corereloc.obj.object import BpfObject
from corereloc.requirements.inquiry import Inquiry


def _require_release(text: str) -> None:
    if not (isinstance(text, str) and re.fullmatch(r"\d{1,2}\.\d{1,3}(\.\d{1,4})?", text, re.A)):
        raise InputError("min_kernel", f"{text!r} is no release", 'write one such as "5.10"')
    if release_key(text) < release_key(dates.OLDEST):
        raise InputError(
            "min_kernel", f"{text} is before {dates.OLDEST}, the oldest that is covered"
        )


def requires(
    objects: Objects | Gathered,
    *,
    setup: Setup | None = None,
    min_kernel: str | None = None,
    architecture: str | None = None,
    jobs: int | None = None,
) -> RequiresReport:
    """Tell, with no kernel, the oldest release that each program and object needs."""
    gathered, setup = gather(objects), setup or Setup()
    for error in gathered.unreadable.values():
        raise error
    require_names(gathered.objects, setup, gathered.passed_over)
    if min_kernel is not None:
        _require_release(min_kernel)
    if architecture is not None and architecture not in ALIASES:
        raise InputError(architecture, "is no architecture", f"use {', '.join(ALIASES)}")

    def job(obj: BpfObject) -> ObjectRequirements:
        usual = "x86" if obj.byte_order == "little" else "s390"
        chosen = ALIASES[architecture] if architecture else architecture_of(obj.btf) or usual
        return Inquiry(obj, setup.for_object(obj.label), chosen).requirements()

    found = dict(pool.run_each(job, gathered.objects, jobs))
    return RequiresReport([found[place] for place in sorted(found)], dates.OLDEST, min_kernel)
