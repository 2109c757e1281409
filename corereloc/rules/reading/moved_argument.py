"""Programs that expect other arguments than the kernel passes."""

from collections.abc import Iterator
from typing import NamedTuple

from corereloc.btf import format as fmt
from corereloc.btf import render
from corereloc.btf.types import Type
from corereloc.capabilities.row import Capability
from corereloc.capabilities.rows import hooks
from corereloc.loader.externs import doubt
from corereloc.loader.loaded import LoadedProgram
from corereloc.loader.signature import Signature
from corereloc.model.verdict import ERROR, WARNING, Finding
from corereloc.recording import one_question
from corereloc.relo import reasons
from corereloc.relo.relocation import CoreRelocation
from corereloc.relo.resolver import Resolution
from corereloc.relo.spec import Element
from corereloc.rules import syscalls, uses
from corereloc.rules.declared import Declared, declared_arguments
from corereloc.rules.rule import Rule
from corereloc.rules.types import are_related, pointee_of
from corereloc.verifier import facts
from corereloc.verifier.facts import Based, ContextRead, Observations
from corereloc.verifier.values import ContextWord, Origin
from corereloc.verifier.walks import Walk

RULE = Rule(
    "moved-argument",
    title="a hook's argument is not what the program takes it for",
    meaning="Arguments go by position, and nothing relocates them. The verifier catches only some "
    "misuses, and none in a kprobe or a probe read. A syscall's wrapper, such as __x64_sys_openat, "
    "takes a single argument: a pointer to the registers that hold the syscall's own.",
    fix="Choose between the prototypes by a CO-RE check, or by LINUX_KERNEL_VERSION.",
)

_X86_REGISTERS = ("di", "si", "dx", "cx", "r8", "r9")
# Where x86-64's `struct pt_regs` has those, for programs that were not relocated.
_X86_OFFSETS = (112, 104, 96, 88, 72, 64)
_FIRST_ARGUMENT_REGISTER = {"regs": 0, "gprs": 2, "gpr": 3}


def _finding(
    signature: Signature, severity: str, slot: int, what: str, place: int | None = None
) -> Finding:
    """`place` is where the kernel has what the program is after."""
    fix = "choose between the prototypes by a CO-RE check or by LINUX_KERNEL_VERSION"
    if place is not None:
        role = ", the result" if place == signature.result_slot else ""
        fix = f"here it is argument {place + 1}{role}; {fix}"
    message = f"argument {slot + 1} of `{signature.name}` {what}"
    subject = f"{signature.name} argument {slot + 1}"
    return RULE.finding(severity, message, subject, found=signature.text, fix=fix)


@one_question
def _actual(signature: Signature, slot: int) -> str:
    if not 0 <= slot < len(signature.slots):
        return "there is nothing there"
    name, type = signature.slots[slot]
    role = "the result, " if slot == signature.result_slot else ""
    return f"it is {role}`{render.declaration(type, name)}`"


def _type_in(signature: Signature, slot: int) -> Type | None:
    return signature.slots[slot].type.bare if 0 <= slot < len(signature.slots) else None


@one_question
def _is_number(signature: Signature, slot: int) -> bool:
    type = _type_in(signature, slot)
    return type is not None and type.kind in (fmt.INT, *fmt.ENUMS)


@one_question
def _needed_to_read(signature: Signature, slot: int) -> Capability | None:
    """Return what lets a program read an argument, unless every verifier does."""
    type = signature.slots[slot].type.bare
    pointee = pointee_of(type)
    if pointee is None or pointee.kind in fmt.COMPOSITES or not type.referent.id:
        return None
    if pointee.kind == fmt.INT and pointee.size == 1:
        return None
    rows = {fmt.VOID: hooks.CONST_VOID_ARGUMENTS, fmt.INT: hooks.INTEGER_POINTER_ARGUMENTS}
    return rows.get(pointee.kind, hooks.ANY_POINTER_ARGUMENTS)


@RULE.on_hazard(facts.ARGUMENT_DEREFERENCED)
def _number_followed(program: LoadedProgram, offset: int, _site: int) -> Iterator[Finding]:
    signature, slot = program.signature, offset // 8
    if signature and signature.is_enforced and _is_number(signature, slot):
        yield _finding(
            signature, ERROR, slot, f"is followed as a pointer, but {_actual(signature, slot)}"
        )


@RULE.on_hazard(facts.CONTEXT_ACCESS)
def _refused_read(program: LoadedProgram, offset: int, _site: int) -> Iterator[Finding]:
    signature, slot = program.signature, offset // 8
    if signature is None or not signature.is_enforced:
        return
    if not 0 <= slot < signature.slot_count:
        yield _finding(signature, ERROR, slot, f"is read, but {_actual(signature, slot)}")
        return
    row = _needed_to_read(signature, slot)
    is_readable = program.capabilities.has(row) if row else True
    if not is_readable:
        what = f"is read, but {_actual(signature, slot)}, a pointer that older verifiers refuse"
        finding = _finding(signature, ERROR, slot, what)
        yield finding if is_readable is False else doubt(finding.subject, finding.message)


def _slot_of(origin: Origin, program: LoadedProgram, architecture: str | None) -> int | None:
    """Return which argument a value from the context is."""
    is_kprobe = program.hook is not None and program.hook.program_type == "kprobe"
    if isinstance(origin, ContextWord):
        if not is_kprobe:
            return origin.offset // 8 if origin.offset >= 0 else None
        is_argument = architecture == "x86" and origin.offset in _X86_OFFSETS
        return _X86_OFFSETS.index(origin.offset) if is_argument else None
    if not isinstance(origin, CoreRelocation) or len(origin.spec.steps) < 2:
        return None
    root, (*_, before, last) = fmt.essential(origin.root.name), origin.spec.steps
    if root == "bpf_raw_tracepoint_args" and isinstance(last, Element):
        return last.number
    if not (is_kprobe and root in ("pt_regs", "user_pt_regs")):
        return None
    if isinstance(last, Element):
        first = _FIRST_ARGUMENT_REGISTER.get(getattr(before, "name", ""))
        return last.number - first if first is not None and 0 <= last.number - first < 8 else None
    return _X86_REGISTERS.index(last.name) if last.name in _X86_REGISTERS else None


class _Taken(NamedTuple):
    """The arguments that a walk read, and those that it read a struct through, by slot and site."""

    reads: list[tuple[int, int]]
    bases: list[tuple[int, int, Based]]


def _taken(program: LoadedProgram, seen: Observations) -> _Taken:
    architecture = program.capabilities.architecture
    key = _Taken, architecture
    if key not in seen.derived:
        found = seen.derived[key] = _Taken([], [])
        for read, site in seen.of_type(ContextRead):
            slot = _slot_of(read.field or ContextWord(read.offset), program, architecture)
            if slot is not None and read.length <= 8:
                found.reads.append((slot, site))
        for based, site in seen.of_type(Based):
            if (slot := _slot_of(based.origin, program, architecture)) is not None:
                found.bases.append((slot, site, based))
    taken: _Taken = seen.derived[key]
    return taken


@RULE.on_walk
def _arguments(program: LoadedProgram, walk: Walk) -> Iterator[Finding]:
    """One change to a prototype moves every later argument, so it is one finding."""
    reads, bases = _taken(program, walk.seen)
    if not (reads or bases):
        return
    wrapper, signature = syscalls.wrapper_of(program), program.signature
    found, slots = [], {slot for slot, _ in reads}
    if wrapper:
        # Where the verifier knows the prototype, later slots are judged as for any function.
        judged = {0} if signature and signature.is_enforced else slots | {0}
        followed = {fact.field.root for slot, _, fact in bases if slot == 0}
        for slot, site in reads:
            if slot in judged and syscalls.is_misread(program, slot, site, followed, slots):
                found.append((slot, site, _on_wrapper(program, wrapper, slot)))
        reads = [each for each in reads if each[0] not in judged]
        bases = [each for each in bases if each[0] not in judged]
    if signature:
        # What an argument is used as says more than how it is declared, so that comes first.
        for slot, site, fact in bases:
            found += [(slot, site, f) for f in _used_as_another(program, signature, slot, fact)]
        for slot, site in reads:
            if not _is_only_saved(program, signature, slot, site, slots):
                found += [(slot, site, f) for f in _misdeclared(program, signature, slot)]
    if not found:
        return
    first, site, finding = min(found, key=lambda each: (each[2].severity != ERROR, each[0]))
    others = {slot: other.message for slot, _, other in reversed(found) if slot != first}
    notes = (*finding.notes, *(f"also, {others[slot]}" for slot in sorted(others)))
    yield finding._replace(location=program.obj.location_at(site), notes=notes)


def _on_wrapper(program: LoadedProgram, wrapper: str, slot: int) -> Finding:
    inner = syscalls.inner_function(program)
    return RULE.finding(
        WARNING if inner else ERROR,
        f"argument {slot + 1} of `{wrapper}` is taken for the syscall's own, but this wrapper "
        "gets only a pointer to the registers that hold those",
        f"{wrapper} argument {slot + 1}",
        found=f"long {wrapper}(const struct pt_regs *regs)",
        notes=(f"if the application hooks `{inner}`, say so with --attach",) if inner else (),
        fix="declare the program with BPF_KSYSCALL(), or read the registers through "
        "PT_REGS_SYSCALL_REGS() and PT_REGS_PARM1_CORE_SYSCALL()",
    )


@one_question
def _mistaken_for(
    signature: Signature, slot: int, resolution: Resolution, site: int
) -> Type | None:
    """Return the struct that is read at a site, unless the argument could point to it."""
    group = resolution.group_at(site)
    if not (group and group.answer.match):
        return None
    assumed = group.answer.match.root.bare
    if slot < signature.slot_count and _could_point_to(signature.slots[slot].type, assumed):
        return None
    return assumed


def _used_as_another(
    program: LoadedProgram, signature: Signature, slot: int, fact: Based
) -> Iterator[Finding]:
    """Compare the struct that a program takes an argument to be with the one that it is."""
    assumed = _mistaken_for(signature, slot, program.resolution, fact.field.sites[0])
    if assumed is None:
        return
    places = [at for at, (_, type) in enumerate(signature.slots) if pointee_of(type) is assumed]
    declared = declared_arguments(program.obj, program.function)[slot : slot + 1]
    if signature.result_slot in places and all(argument.is_last for argument in declared):
        places = [signature.result_slot or 0]
    what = f"is read as a `{reasons.plain_name(assumed)} *`, but {_actual(signature, slot)}"
    yield _finding(signature, ERROR if places else WARNING, slot, what, next(iter(places), None))


def _is_only_saved(
    program: LoadedProgram, signature: Signature, slot: int, site: int, slots: set[int]
) -> bool:
    """Some programs save one argument register after another, whatever their hook takes."""
    if slot < signature.slot_count or not slots.issuperset(range(slot)):
        return False
    is_declared = bool(declared_arguments(program.obj, program.function)[slot:])
    is_stored = uses.is_only_stored(uses.uses_of(program.linkage, program.maps, site))
    return is_stored and not (is_declared and len(slots) < syscalls.ALL_REGISTERS)


def _misdeclared(program: LoadedProgram, signature: Signature, slot: int) -> Iterator[Finding]:
    """Compare an argument that is read with the program's own declaration of it."""
    declared = next(iter(declared_arguments(program.obj, program.function)[slot:]), None)
    severity = _severity(signature, slot, declared)
    if severity and not any(type.bare.kind in fmt.COMPOSITES for _, type in signature.slots):
        read = f"is read as `{declared.text}`" if declared else "is read"
        place = signature.result_slot if severity == ERROR else None
        yield _finding(signature, severity, slot, f"{read}, but {_actual(signature, slot)}", place)


@one_question
def _severity(signature: Signature, slot: int, declared: Declared | None) -> str | None:
    if slot >= len(signature.slots):
        is_variadic = signature.slots and not signature.slots[-1].type.id
        return None if is_variadic or signature.is_enforced else WARNING
    name, type = signature.slots[slot]
    if declared is None or (name and declared.text.endswith(name)):
        return None
    if declared.is_result and signature.result_slot not in (None, slot):
        return ERROR
    if pointee_of(type):
        return WARNING if declared.is_small_integer else None
    return WARNING if declared.is_typed_pointer and (type.size or 8) < 8 else None


def _could_point_to(type: Type, assumed: Type) -> bool:
    pointee = pointee_of(type)
    if pointee is None:
        return type.bare.kind != fmt.INT or type.size == type.btf.pointer_size
    return are_related(pointee, assumed)
