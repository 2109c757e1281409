"""Tells the targets that were never meant to exist from those that a kernel lacks."""

from corereloc.btf import format as fmt
from corereloc.kernel.module_names import is_some_kernels_function
from corereloc.kernel.whereabouts import TRACEPOINT_TYPE
from corereloc.loader.kconfig import syscall_prefix
from corereloc.loader.loaded import LoadedObject, LoadedProgram
from corereloc.loader.outcome import Findings
from corereloc.model.verdict import Outcome
from corereloc.rules import attachment
from corereloc.rules.attaching import cannot_attach, placeholder_target

_MOST_NAMED, _MANY = 3, 4
# Words by which a section says that the application will name the real target.
_STAND_INS = frozenset(("dummy", "placeholder", "unused"))
_PROBE_WORDS = frozenset(("kprobe", "kretprobe", "retkprobe", "tracepoint"))


def folded(loaded: LoadedObject, outcome: Outcome) -> Outcome:
    """Put one note in place of the warnings that such programs cannot be attached."""
    code = cannot_attach.RULE.code
    refused = {name for each in outcome.findings if each.code == code for name in each.programs}
    if not refused:
        return outcome
    arrays = [number for number, each in enumerate(loaded.maps) if each.type == "prog_array"]
    listed = {name for number in arrays for _, name in loaded.maps[number].slots}
    users = {function for number in arrays for function in loaded.linkage.map_users.get(number, ())}
    calling_types = {
        program.hook.program_type
        for program in loaded.programs
        if program.hook and not users.isdisjoint(program.functions)
    }
    refused -= {name for names in loaded.choices for name in names}
    absent = [p for p in loaded.programs if p.name in refused - listed and _is_unheard_of(p)]
    callees = {p.name for kind in calling_types for p in _likely_callees(loaded, absent, kind)}
    callees |= {p.name for p in absent if not _STAND_INS.isdisjoint(_target(p).lower().split("_"))}
    if not loaded.attaches_by_section:
        callees |= {p.name for p in absent if _is_a_label(p)}
        callees |= _invented([p for p in loaded.programs if p.name in refused - listed - callees])
    elif not callees and listed.isdisjoint(refused):
        return outcome
    callees |= {p.name for p in absent if _is_named_after_a_syscall(p)}
    callees |= {p.name for p in loaded.programs if p.name in refused and _varies_an_event(p)}
    made_up = [program for program in loaded.programs if program.name in callees - listed]
    names = tuple(program.name for program in made_up)
    kept, notes = [], Findings(loaded)
    for finding in outcome.findings:
        others = tuple(name for name in finding.programs if name not in {*listed, *names})
        if finding.code != code:
            kept.append(finding)
        elif others:
            kept.append(finding._replace(programs=others))
    if made_up:
        targets = list(dict.fromkeys(f"`{p.hook.target}`" for p in made_up if p.hook))
        more = f" and {len(targets) - _MOST_NAMED} more" if len(targets) > _MOST_NAMED else ""
        note = placeholder_target.RULE.note(
            f"the kernel has no {', '.join(targets[:_MOST_NAMED])}{more}, but such programs "
            "seem to be reached by tail calls, or attached under other names",
            "",
            programs=names,
            location=loaded.obj.location_at(made_up[0].function.start),
            fix="any that the application does attach by its section's name will fail",
        )
        notes.add([note])
    return outcome._replace(findings=(*kept, *notes.finish()))


def _likely_callees(
    loaded: LoadedObject, absent: list[LoadedProgram], program_type: str
) -> list[LoadedProgram]:
    """No kernel has lost most of the functions that an application hooks."""
    alike = [p for p in loaded.programs if p.hook and p.hook.program_type == program_type]
    missing = [program for program in alike if program in absent]
    if len(missing) >= _MANY and 2 * len(missing) > len(alike):
        return missing
    return [program for program in missing if _is_named_as_a_callee(program)]


def _is_a_label(program: LoadedProgram) -> bool:
    """Repeating the program's name is no sign of one: programs are named after real hooks too."""
    name = _target(program)
    return "-" in name or not _PROBE_WORDS.isdisjoint(name.split("_"))


def _invented(refused: list[LoadedProgram]) -> set[str]:
    """One function that no kernel has had may be misspelt. Several are a habit of naming."""
    probes = [p for p in refused if _probes_by_name(p)]
    invented = [
        program
        for program in probes
        if not (is_some_kernels_function(_target(program)) or _is_named_after_a_syscall(program))
    ]
    return {p.name for p in invented} if len(set(map(_target, invented))) > 1 else set()


def _probes_by_name(program: LoadedProgram) -> bool:
    if program.hook and program.hook.attach_type == "trace_kprobe_multi":
        name = _target(program)
        return name.isidentifier() and not program.kernel.find(fmt.FUNC, name)
    return bool(program.hook and attachment.is_kprobe(program.hook)) and _is_unheard_of(program)


def _varies_an_event(program: LoadedProgram) -> bool:
    """Its target is a real event's name, under a category or with a suffix of its own."""
    hook, known = program.hook, program.kernel.tracepoints
    if not (hook and known and "tracepoint" in hook.program_type):
        return False
    is_raw = hook.program_type != "tracepoint"
    if program.owner.attaches_by_section if is_raw else hook.target in known:
        return False
    return any(known.category_of(part) for part in hook.target.split("/")[1:])


def _target(program: LoadedProgram) -> str:
    return program.hook.target.rpartition("/")[2] if program.hook else ""


def _is_unheard_of(program: LoadedProgram) -> bool:
    """A function that was inlined or cloned is the kernel's, and was meant."""
    hook, kernel, name = program.hook, program.kernel, _target(program)
    if hook and hook.family.endswith(".multi"):
        return "-" in name
    if hook and attachment.is_kprobe(hook):
        symbols = kernel.symbols
        has_symbol = symbols is not None and (symbols.has_function(name) or symbols.clones(name))
        return not (has_symbol or kernel.find(fmt.FUNC, name))
    is_tracepoint = hook is not None and "tracepoint" in hook.program_type
    return is_tracepoint and bool(name) and not kernel.find(fmt.TYPEDEF, TRACEPOINT_TYPE + name)


def _is_named_as_a_callee(program: LoadedProgram) -> bool:
    """Its target only repeats its own name, or one of the two speaks of a tail call."""
    words = {*_target(program).lower().split("_"), *program.name.lower().split("_")}
    return _target(program) == program.name or not words.isdisjoint(("tail", "tailcall"))


def _is_named_after_a_syscall(program: LoadedProgram) -> bool:
    kernel, name = program.kernel, _target(program)
    prefix = syscall_prefix(kernel, program.capabilities.architecture)
    function = f"{prefix}{name.removeprefix('sys_')}"
    if kernel.symbols:
        return kernel.symbols.has_function(function)
    return kernel.btf.find(fmt.FUNC, function) is not None
