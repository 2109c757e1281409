"""Functions that no trampoline can be made for. `loader.attach` reports absent ones."""

from collections.abc import Iterator

from corereloc.btf import format as fmt
from corereloc.btf.types import Type
from corereloc.capabilities import hook_lists
from corereloc.capabilities.kernel import Capabilities
from corereloc.capabilities.rows import hooks
from corereloc.loader.attach import CHOOSE_AT_RUN_TIME, prototype_of
from corereloc.loader.kconfig import syscall_prefix
from corereloc.loader.loaded import LoadedProgram
from corereloc.loader.sections import Hook
from corereloc.model.verdict import Finding
from corereloc.recording import one_question
from corereloc.rules import attachment, support
from corereloc.rules.rule import Rule

RULE = Rule(
    "missing-target",
    title="the function or hook to load against is missing",
    meaning="fentry, fexit, tp_btf, LSM and iterator programs are tied to their target as they "
    "load. A function must be in the BTF and have a symbol of its own name, which an "
    "inlined or cloned (.isra.0) one lacks.",
    fix="Have the application choose a target that exists, and tell corereloc with --attach.",
)


@one_question
def _unfit(capabilities: Capabilities, target: Type) -> str | None:
    """Say why a function's prototype suits no trampoline."""
    prototype, has = prototype_of(target), capabilities.has
    types = [parameter.type.bare for parameter in prototype.parameters] if prototype else []
    if types and not types[-1].id:
        return "takes a variable number of arguments"
    if len(types) > hooks.MOST_ARGUMENTS:
        return f"takes more than {hooks.MOST_ARGUMENTS} arguments"
    for type in (type for type in types if type.kind in fmt.COMPOSITES):
        row = hooks.UNION_ARGUMENTS if type.kind == fmt.UNION else hooks.STRUCT_ARGUMENTS
        if type.size_or_id > hooks.MOST_ARGUMENT_BYTES or has(row) is False:
            return f"takes a {'union' if type.kind == fmt.UNION else 'struct'} by value"
    if prototype and prototype.referent.bare.kind in fmt.COMPOSITES:
        return "returns a struct"
    return None


def _is_on_list(program: LoadedProgram, hook: Hook, name: str) -> bool | None:
    """Tell whether a function is one that fmod_ret or a sleepable program may hook."""
    capabilities = program.capabilities
    injects = capabilities.has(hooks.ERROR_INJECTION)
    prefix = syscall_prefix(program.kernel, capabilities.architecture)
    if name.startswith("security_") and not hook.is_sleepable:
        return True
    if prefix and name.startswith(prefix):
        return capabilities.has(hooks.SYSCALL_HOOKS) or injects
    is_registered = hook_lists.is_listed(hook_lists.MODIFIABLE, name, capabilities.level)
    if is_registered and not hook.is_sleepable:
        return True
    if hook.is_sleepable and hook_lists.is_listed(
        hook_lists.NEVER_SLEEPABLE, name, capabilities.level
    ):
        return False
    # The list for error injection differs with each build, and a module can register more.
    is_in_module = program.attach_target is not None and bool(program.attach_target.btf.module)
    return False if injects is False and is_registered is False and not is_in_module else None


def _bars(program: LoadedProgram, hook: Hook, name: str) -> Iterator[tuple[bool | None, str]]:
    """Yield whether each of the kernel's lists bars the hook, with the words for it."""
    level = program.capabilities.level
    denied = hook_lists.is_listed(hook_lists.DENIED, name, level)
    yield denied, "is on the kernel's list of functions that no program may trace"
    if hook.attach_type != "trace_fentry":
        yield hook_lists.is_listed(hook_lists.NEVER_RETURNING, name, level), "never returns"
    if hook.is_sleepable or hook.attach_type == "modify_return":
        is_on_list = _is_on_list(program, hook, name)
        is_barred = None if is_on_list is None else not is_on_list
        yield is_barred, "is not on the kernel's list for error injection"


@RULE.on_program
def _trampoline(program: LoadedProgram) -> Iterator[Finding]:
    """fentry and its kin are tied to an address as they load."""
    hook, target = program.hook, program.attach_target
    is_lsm = hook is not None and hook.program_type == "lsm"
    if not (hook and target and (is_lsm or hook.attach_type in attachment.TRAMPOLINES)):
        return
    name, bars = target.name, [] if is_lsm else list(_bars(program, hook, target.name))
    causes = [
        None if target.btf.module or is_lsm else attachment.without_symbol(program, name),
        _unfit(program.capabilities, target),
        *(words for is_barred, words in bars if is_barred),
    ]
    if cause := next(filter(None, causes), None):
        message = f"`{hook.family}` cannot load against `{name}`, which {cause}"
        location = support.start_of(program)
        yield RULE.error(message, hook.target, location=location, fix=CHOOSE_AT_RUN_TIME)
    elif words := next((words for is_barred, words in bars if is_barred is None), None):
        message = (
            f"some kernels refuse `{hook.family}` on `{name}` because it {words}, "
            "and no file tells of this one"
        )
        yield from support.untold(program.capabilities, hook.target, message)
