"""What the kernel has, but withholds for want of a capability or because it is locked down."""

from collections.abc import Iterable, Iterator

from corereloc.capabilities import helpers, permissions
from corereloc.capabilities.helper_names import NAMES, helper_name
from corereloc.loader.loaded import LoadedObject, LoadedProgram
from corereloc.model.verdict import Finding
from corereloc.rules import support
from corereloc.rules.rule import Rule
from corereloc.verifier import facts

RULE = Rule(
    "not-permitted",
    title="it takes a capability that the application lacks, or a kernel that is not locked down",
    meaning="Tracing programs and the helpers that read kernel memory or print take CAP_PERFMON, "
    "and most network programs take CAP_NET_ADMIN. Lockdown for confidentiality withdraws the "
    "helpers that read kernel memory, whatever the capabilities.",
    fix="Grant the capability and add it to --caps. Under lockdown, read through BTF-typed "
    "pointers in an fentry or tp_btf program, which needs no helper.",
)


def _lacking(capability: str, what: str, subject: str, **details: object) -> Finding:
    message = f"{what} takes CAP_{capability.upper()}, which the application lacks"
    return RULE.error(message, subject, fix="grant it, and add it to --caps", **details)


@RULE.on_object
def _maps(loaded: LoadedObject) -> Iterator[Finding]:
    policy, capabilities = loaded.kernel.policy, loaded.capabilities
    if policy.grants("sys_admin"):
        return
    has_cap_bpf = capabilities.files.shows(permissions.CAP_BPF_WITNESS)
    if has_cap_bpf is None and capabilities.level:
        has_cap_bpf = capabilities.level.series >= permissions.CAP_BPF_SINCE
    if has_cap_bpf is False:
        yield _lacking("sys_admin", "on a kernel from before CAP_BPF, BPF", "CAP_SYS_ADMIN")
    for outer in loaded.created_maps:
        for used in filter(None, (outer, outer.inner)):
            needed = permissions.MAP_TYPES.get(used.type)
            if needed and not policy.grants(needed):
                yield _lacking(needed, f"`{used.name}`, a map of type `{used.type}`,", used.name)


@RULE.on_program
def _type(program: LoadedProgram) -> Iterator[Finding]:
    kind = program.hook.program_type if program.hook else ""
    needed = permissions.PROGRAM_TYPES.get(kind)
    if needed and not program.kernel.policy.grants(needed):
        location = support.start_of(program)
        yield _lacking(needed, f"a program of type `{kind}`", kind, location=location)


@RULE.on_hazard(facts.HELPER)
def _helper(program: LoadedProgram, number: int, _site: int) -> Iterable[Finding]:
    policy = program.kernel.policy
    is_restricted = policy.lockdown in permissions.LOCKED_HELPERS or not policy.grants("sys_admin")
    return _withheld(program, number) if is_restricted and program.hook else ()


def _withheld(program: LoadedProgram, number: int) -> Iterator[Finding]:
    policy, capabilities = program.kernel.policy, program.capabilities
    locked = permissions.LOCKED_HELPERS.get(policy.lockdown, ())
    number = helpers.as_loaded(number, capabilities.files)
    # What root could not call either is `missing-helper`.
    if helpers.offer(program.kind, number, capabilities.level).is_allowed is False:
        return
    bare_name, name = NAMES.get(number, ""), helper_name(number)
    reached, needed = f"a call to `{name}` is reached, and", permissions.HELPERS.get(bare_name)
    replacement = NAMES.get(helpers.as_loaded(number, capabilities.files, policy.lockdown))
    if bare_name in locked:
        yield RULE.error(f"{reached} lockdown for {policy.lockdown} withdraws it", name)
    elif replacement in locked:
        message = f"{reached} under lockdown libbpf calls `bpf_{replacement}`, which is withdrawn"
        yield RULE.error(message, name)
    elif needed and not policy.grants(needed):
        yield _lacking(needed, f"{reached} it", name)
    elif not policy.grants("perfmon"):
        takes_perfmon = permissions.takes_perfmon(program.kind, bare_name, capabilities.level)
        if takes_perfmon:
            yield _lacking("perfmon", f"{reached} it", name)
        elif takes_perfmon is None:
            message = f"{reached} no file tells if it takes CAP_PERFMON on this kernel"
            yield from support.untold(capabilities, name, message)
