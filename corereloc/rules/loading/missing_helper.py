"""Which helpers a kernel has, and which of them a kind of program may call."""

from collections.abc import Iterator

from corereloc.capabilities import helpers, hook_lists
from corereloc.capabilities.helper_names import NAMES, NUMBERS, SINCE, helper_name
from corereloc.capabilities.inference import all_of
from corereloc.capabilities.kernel import Capabilities
from corereloc.capabilities.rows import hooks
from corereloc.capabilities.rows.maps import REALTIME_REFUSES_TIMERS
from corereloc.loader.loaded import LoadedProgram
from corereloc.loader.sections import Hook
from corereloc.model.verdict import Finding
from corereloc.rules import support
from corereloc.rules.loading import needs_gpl
from corereloc.rules.rule import Rule
from corereloc.verifier import facts

RULE = Rule(
    "missing-helper",
    title="a call to a helper that is not on offer is reached",
    meaning="The kernel is older than the helper, or does not offer it to this type of program.",
    fix="Guard the call with bpf_core_enum_value_exists(enum bpf_func_id, BPF_FUNC_name).",
)

_USE_ANOTHER_KIND = "use a type of program that may, or guard the call"
_FOR_SOME_HOOKS = ("d_path", "ima_inode_hash", "ima_file_hash")
_FOR_SOME_CGROUP_HOOKS = ("setsockopt", "getsockopt")
_BY_TARGET = frozenset(_FOR_SOME_HOOKS + _FOR_SOME_CGROUP_HOOKS)


@RULE.on_hazard(facts.HELPER)
def _called(program: LoadedProgram, number: int, _site: int) -> list[Finding]:
    capabilities, hook = program.capabilities, program.hook
    if hook is None:
        return []
    # Many programs of one kind call the same few helpers.
    target = hook, program.attach_target
    asked = number, program.kind, hook.family, support.is_gpl(program)
    key = RULE, asked, target if NAMES.get(number) in _BY_TARGET else None
    found: list[Finding] | None = program.owner.derived.get(key)
    if found is None:
        number = helpers.as_loaded(number, capabilities.files)
        found = list(_absent(capabilities, number)) or list(_not_offered(program, hook, number))
        program.owner.derived[key] = found
    return found


def _absent(capabilities: Capabilities, number: int) -> Iterator[Finding]:
    name = helper_name(number)
    bare_name, reached = NAMES.get(number, ""), f"a call to `{name}` is reached"
    is_in_source = helpers.is_in_source(number, capabilities.files)
    is_built = helpers.is_built(number, capabilities.files)
    if is_in_source is False:
        notes = [f"it came in Linux {SINCE[bare_name]}"] if bare_name else []
        fix = f"guard it with bpf_core_enum_value_exists(enum bpf_func_id, BPF_FUNC_{bare_name})"
        if capabilities.files.shows(f"bpf_func_id.BPF_FUNC_{bare_name}"):
            notes.append("this kernel's enum has its name only as a placeholder")
            fix = "have the application test for it, as libbpf_probe_bpf_helper() does"
        yield RULE.error(
            f"{reached}, and the kernel has no such helper", name, notes=tuple(notes), fix=fix
        )
    elif is_built is False:
        fix = f"test {helpers.OPTIONS[bare_name]} first"
        yield RULE.error(f"{reached}, and the kernel is built without it", name, fix=fix)
    elif bare_name in helpers.OLDER_READS.values() and capabilities.has(
        hooks.LEGACY_READS_WITHDRAWN
    ):
        message = f"{reached}, and kernels for {capabilities.architecture} withhold it"
        yield RULE.error(message, name, fix="use bpf_probe_read_kernel() or bpf_probe_read_user()")
    elif bare_name.startswith("timer_") and capabilities.has(REALTIME_REFUSES_TIMERS) is not False:
        if capabilities.has(REALTIME_REFUSES_TIMERS):
            message = f"{reached}, and this real-time kernel refuses timers"
            yield RULE.error(message, name, fix=support.TURN_OFF)
        else:
            message = f"{reached}, and some real-time kernels of this series refuse timers"
            yield from support.untold(capabilities, name, message)
    elif is_in_source is None or is_built is None:
        yield from support.untold(capabilities, name, f"{reached}, and no file tells if it exists")


def _not_offered(program: LoadedProgram, hook: Hook, number: int) -> Iterator[Finding]:
    capabilities, name = program.capabilities, helper_name(number)
    offer = helpers.offer(program.kind, number, capabilities.level)
    subject, callers = f"{name} in {hook.family}", f"`{hook.family}` programs"
    is_allowed = offer.is_allowed
    if _depends_on_target(hook, number, is_allowed):
        is_allowed, callers = _allowed_by_target(program, hook, number), "programs on this hook"
    if is_allowed is False:
        notes = (f"Linux {offer.allowed_by} lets them",) if offer.allowed_by else ()
        message = f"a call to `{name}` is reached, and {callers} may not call it"
        yield RULE.error(message, subject, notes=notes, fix=_USE_ANOTHER_KIND)
        return
    if not support.is_gpl(program):
        is_gpl_only = helpers.is_gpl_only(offer, number)
        if is_gpl_only:
            yield needs_gpl.not_gpl(f"`{name}`")
            return
        is_allowed = None if is_gpl_only is None else is_allowed
    if is_allowed is None:
        message = f"some kernels refuse `{name}` in {callers}, and no file tells of this one"
        yield from support.untold(capabilities, subject, message)


def _depends_on_target(hook: Hook, number: int, is_offered: bool | None) -> bool:
    # The table speaks of one LSM hook only, and that one may not call them.
    if hook.attach_type == "lsm_cgroup" and NAMES.get(number) in _FOR_SOME_CGROUP_HOOKS:
        return True
    return bool(is_offered) and NAMES[number] in _FOR_SOME_HOOKS


def _allowed_by_target(program: LoadedProgram, hook: Hook, number: int) -> bool | None:
    has, level = program.capabilities.has, program.capabilities.level
    if program.attach_target is None:
        return True
    function = program.attach_target.name
    if NAMES[number].endswith("sockopt"):
        return None
    if hook.attach_type == "trace_iter":
        return has(hooks.D_PATH_IN_ITERATORS)
    if hook.program_type != "lsm":
        return hook_lists.is_listed(hook_lists.D_PATH, function, level)
    may_sleep = hook_lists.is_listed(hook_lists.SLEEPABLE_LSM, function, level)
    return (
        all_of([may_sleep, has(hooks.D_PATH_IN_LSM)]) if number == NUMBERS["d_path"] else may_sleep
    )
