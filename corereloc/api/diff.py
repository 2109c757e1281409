"""`corereloc.diff`: what changed between two kernels, in what matters to you?"""

from collections.abc import Iterable, Iterator

from corereloc.api.inputs import KernelSource, Objects, open_kernel, open_objects
from corereloc.btf import format as fmt
from corereloc.btf.types import Member
from corereloc.compare.kernels import Subject, compare, title
from corereloc.errors import InputError
from corereloc.kernel.target import Kernel
from corereloc.loader.attach import subject_of
from corereloc.loader.choice import open_as_set_up
from corereloc.loader.opened import OpenedObject
from corereloc.model.diff import DiffReport
from corereloc.model.setup import Setup
from corereloc.relo import causes, kinds, reasons
from corereloc.relo.relocation import relocations_of
from corereloc.relo.resolvers import Resolvers
from corereloc.relo.spec import Enumerator, Spec

_KEYWORDS = {"struct": fmt.STRUCT, "union": fmt.UNION, "enum": fmt.ENUM}
# A subject, and one member or enumerator of it that is used; None for the whole.
_Use = tuple[Subject, str | None]


def diff(
    a: KernelSource,
    b: KernelSource,
    *,
    objects: Objects = (),
    types: Iterable[str] = (),
    setup: Setup | None = None,
) -> DiffReport:
    """Compare the types and prototypes that some objects use, and those that are named."""
    kernels = open_kernel(a), open_kernel(b)
    uses = [use for name in types for use in _named(name, kernels)]
    opened = open_objects(objects)
    if not (uses or opened):
        raise InputError("diff", "needs something to compare", "give --for OBJ or --type NAME")
    for obj in opened:
        by_loader = open_as_set_up(obj, setup or Setup())
        uses += _hooks_of(by_loader)
        uses += [use for kernel in kernels for use in _types_of(by_loader, kernel)]
    parts: dict[Subject, set[str | None]] = {}
    for subject, part in uses:
        parts.setdefault(subject, set()).add(part)
    report = DiffReport(kernels[0].label, kernels[1].label, [], [])
    for subject, used in parts.items():
        if change := compare(subject, None if None in used else set(filter(None, used)), *kernels):
            report.changes.append(change)
        elif kernels[0].candidates(*subject):
            report.unchanged.append(title(subject))
    return report


def _named(text: str, kernels: tuple[Kernel, Kernel]) -> list[_Use]:
    keyword, _, name = text.strip().rpartition(" ")
    kinds_meant = (
        [_KEYWORDS[keyword]]
        if keyword in _KEYWORDS
        else [*_KEYWORDS.values(), fmt.TYPEDEF, fmt.FUNC]
    )
    subjects = [Subject(kind, name) for kind in kinds_meant]
    # Looking in modules is slow, so it is done only for a name that vmlinux lacks in every kind.
    found = [s for s in subjects if any(kernel.btf.flavors(*s) for kernel in kernels)]
    found = found or [s for s in subjects if any(kernel.candidates(*s) for kernel in kernels)]
    if not found:
        raise InputError(text, "is no type or function in either kernel")
    return [(subject, None) for subject in found]


def _hooks_of(opened: OpenedObject) -> Iterator[_Use]:
    for program in opened.obj.programs:
        hook = opened.loader.hook_for(program.section.name)
        if hook and (subject := subject_of(hook)):
            yield Subject(*subject), None
        elif hook and hook.program_type == "tracepoint":
            yield Subject(fmt.STRUCT, f"trace_event_raw_{hook.target.rpartition('/')[2]}"), None
    for extern in opened.externs:
        if extern.is_kfunc:
            yield Subject(fmt.FUNC, fmt.essential(extern.name)), None


def _parts_of(spec: Spec) -> Iterator[_Use]:
    owner = spec.root
    for step in spec.steps:
        if isinstance(step, Member | Enumerator):
            yield Subject(fmt.comparable(owner.kind), fmt.essential(owner.name)), step.name
            named = (type for type in (step.type.unwrap_arrays()[0], step.type) if type.name)
            owner = next(named, owner)


def _types_of(opened: OpenedObject, kernel: Kernel) -> Iterator[_Use]:
    obj, resolver = opened.obj, Resolvers(kernel)[opened.loader.release.name]
    for relocation in relocations_of(obj):
        root = Subject(fmt.comparable(relocation.root.kind), fmt.essential(relocation.root.name))
        if relocation.needs_target and relocation.kind in (kinds.TYPE_SIZE, kinds.TYPE_MATCHES):
            yield root, None
        elif relocation.needs_target:
            yield from [(root, ""), *_parts_of(relocation.spec)]
    for group in resolver.resolve(obj).groups:
        if isinstance(cause := group.answer.cause, causes.MissingMember) and cause.parent.name:
            parent = Subject(cause.parent.kind, fmt.essential(cause.parent.name))
            yield from ((parent, path.partition(".")[0]) for path in reasons.successors(group))
