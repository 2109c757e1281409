"""What the rules about loading share."""

from collections.abc import Iterator
from typing import NamedTuple

from corereloc.btf.types import Type
from corereloc.capabilities.kernel import Capabilities
from corereloc.capabilities.row import Capability
from corereloc.capabilities.rows.btf import EMPTY_DATASECS
from corereloc.loader.externs import Extern, doubt
from corereloc.loader.linkage import Linkage, per_linkage
from corereloc.loader.loaded import LoadedProgram
from corereloc.loader.maps import Map
from corereloc.loader.sections import Hook
from corereloc.model.source import Location
from corereloc.model.verdict import Finding, Remedy
from corereloc.obj import insn
from corereloc.obj.object import Function
from corereloc.rules.rule import Rule

_GPL_LICENSES = (
    b"GPL",
    b"GPL v2",
    b"GPL and additional rights",
    b"Dual BSD/GPL",
    b"Dual MIT/GPL",
    b"Dual MPL/GPL",
)
ASK_THE_KERNEL = "ask with `corereloc verify`, or check against a `corereloc kernels capture` of it"
TURN_OFF = "have the application turn it off on such kernels"
# The verifier leaves these programs' context accesses as they are. The others' it rewrites.
PLAIN_CONTEXTS = (
    "kprobe",
    "tracepoint",
    "raw_tracepoint",
    "raw_tracepoint_writable",
    "tracing",
    "lsm",
    "struct_ops",
    "cgroup_device",
    "netfilter",
    "syscall",
)


def is_gpl(program: LoadedProgram) -> bool:
    return program.linkage.license in _GPL_LICENSES


class Need(NamedTuple):
    capability: Capability
    # The finding's subject, and a clause that says what calls for the capability.
    subject: str
    cause: str
    fix: str


def untold(capabilities: Capabilities, subject: str, message: str) -> Iterator[Finding]:
    """A BTF that only stands in for a kernel tells nothing, and is not held to it."""
    if capabilities.files.is_complete:
        yield doubt(subject, message, ASK_THE_KERNEL)


def demand(
    rule: Rule, capabilities: Capabilities, need: Need, location: Location | None = None
) -> Iterator[Finding]:
    """Yield an error if the kernel lacks a capability, and a doubt if its files do not tell."""
    has = capabilities.has(need.capability)
    if has is False:
        message = f"{need.cause}, which {capabilities.shortfall(need.capability)}"
        remedy = Remedy(lacks=need.capability.name)
        yield rule.error(message, need.subject, location=location, fix=need.fix, remedy=remedy)
    elif has is None:
        message = f"{need.cause}, and no file tells if this kernel {need.capability.sentence}"
        for finding in untold(capabilities, need.subject, message):
            yield finding._replace(location=location)


def lacks_attach_type(program: LoadedProgram, hook: Hook) -> bool:
    known = program.capabilities.enumerators("bpf_attach_type")
    return bool(known) and program.capabilities.is_whole and hook.attach_number not in known


def start_of(program: LoadedProgram) -> Location | None:
    return program.obj.location_at(program.function.start)


def maps_used_by(program: LoadedProgram) -> list[Map]:
    """The kernel checks each map that the code names, whether or not that code is reached."""
    numbers = _maps_by_function(program.linkage)
    used = {number for function in program.functions for number in numbers.get(function, ())}
    return [program.maps[number] for number in sorted(used) if program.maps[number].is_created]


@per_linkage
def _maps_by_function(linkage: Linkage) -> dict[Function, list[int]]:
    found: dict[Function, list[int]] = {}
    for number, users in linkage.map_users.items():
        for function in users:
            found.setdefault(function, []).append(number)
    return found


@per_linkage
def _extern_sites(linkage: Linkage) -> dict[Function, dict[tuple[Extern, bool], int]]:
    obj = linkage.obj
    found: dict[Function, dict[tuple[Extern, bool], int]] = {}
    for site, referent in linkage.references.items():
        if isinstance(referent, Extern):
            is_call = obj.code[site] & insn.OPCODE_BITS == insn.CALL
            found.setdefault(obj.function_of(site), {}).setdefault((referent, is_call), site)
    return found


class ExternUse(NamedTuple):
    name: str
    # The kernel's VAR or FUNC.
    target: Type
    is_call: bool
    site: int


def bound_externs(program: LoadedProgram) -> Iterator[ExternUse]:
    """Yield each function's first use of each typed ksym or kfunc that the kernel has."""
    sites = _extern_sites(program.linkage)
    for function in program.functions if sites else ():
        for (extern, is_call), site in sites.get(function, {}).items():
            if target := program.bindings[extern.name].target:
                yield ExternUse(extern.name, target, is_call, site)


def need_of_btf(subject: str, use: str) -> Need:
    """For an object whose BTF is refused."""
    cause = f"{use} needs the object's BTF, which has a section of only unnamed constants"
    return Need(EMPTY_DATASECS, subject, cause, "add one `const volatile` variable to the object")
