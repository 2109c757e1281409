"""Finishes a cell by what the application chooses on that kernel, for `check` and `verify` alike.

A loader leaves out every program of a `one_of`, and each is judged alone. The winner is known only
then, and joins the object's verdict here.
"""

from collections.abc import Collection, Mapping
from typing import TYPE_CHECKING

from corereloc.loader.loaded import LoadedObject, LoadedProgram
from corereloc.loader.outcome import Findings
from corereloc.model.verdict import (
    ERROR,
    FAILS,
    LOADS,
    UNANSWERED,
    UNKNOWN,
    Alternative,
    Choice,
    Finding,
    Outcome,
    ProgramVerdict,
)
from corereloc.rules import attachment, placeholders, registry
from corereloc.rules.attaching import cannot_attach
from corereloc.rules.loading import no_alternative

if TYPE_CHECKING:
    from corereloc.rules.liveness import Walked

# The first program to use one of these claims it.
_CLAIMED_MAPS = ("prog_array", "cgroup_storage", "percpu_cgroup_storage")
# By program, whether it would attach once it has loaded, and if not, why.
Forecasts = Mapping[str, tuple[bool | None, str | None]]


def forecast(program: LoadedProgram, walked: "Walked") -> tuple[bool | None, str | None]:
    if program.hook is None:
        return None, None
    if attachment.may_hook_unseen_module(program, program.hook):
        return None, f"`{program.hook.target}` may be in a module that was not supplied"
    cause = cannot_attach.obstacle(program, program.hook, walked)
    return cause is None, cause


def forecasts_in(predicted: Outcome) -> Forecasts:
    alternatives = (each for choice in predicted.one_of for each in choice.alternatives)
    return {each.name: (each.attaches, each.reason) for each in alternatives}


def finished(loaded: LoadedObject, outcome: Outcome, forecasts: Forecasts) -> Outcome:
    if loaded.untold:
        outcome = _with_doubts(loaded, outcome)
    elif loaded.conditions_held and not loaded.programs and not outcome.unanswered:
        # The application has no use for this object here, so its maps are not created either.
        return Outcome(LOADS)
    outcome = placeholders.folded(loaded, outcome)
    if not loaded.choices or not outcome.programs:
        return outcome
    programs = {program.name: program for program in outcome.programs}
    choices = tuple(
        Choice(tuple(_alternative(programs[name], outcome, forecasts) for name in names))
        for names in loaded.choices
    )
    # Where none wins, each one's failure is part of the answer.
    wanted = {name for choice in choices for name in choice.contenders or choice.programs}
    passed_over = {name for choice in choices for name in choice.programs} - wanted
    failures = Findings(loaded)
    failures.add(
        _no_winner(loaded, choice)
        for choice in choices
        if choice.verdict == FAILS and not _is_accounted_for(choice, outcome)
    )
    kept = (_without(finding, passed_over) for finding in outcome.findings)
    return outcome._replace(
        verdict=_worst({outcome.verdict, *(choice.verdict for choice in choices)}),
        programs=tuple(_as_chosen(program, passed_over, choices) for program in outcome.programs),
        findings=(*failures.finish(), *filter(None, kept)),
        one_of=choices,
    )


def winners_to_load(loaded: LoadedObject, outcome: Outcome) -> frozenset[str]:
    """Return the winners, if loading them with the other programs could change the verdict."""
    winners = frozenset(choice.winner for choice in outcome.one_of if choice.winner)
    claimed = {n: each for n, each in enumerate(loaded.maps) if each.type in _CLAIMED_MAPS}
    listed = {name for each in claimed.values() for _, name in each.slots}
    users = {function for n in claimed for function in loaded.linkage.map_users.get(n, ())}
    may_clash = loaded.resolution.depends_on_order or any(
        program.name in listed or not users.isdisjoint(program.functions)
        for program in loaded.programs
        if program.name in winners
    )
    return winners if may_clash else frozenset()


def _worst(verdicts: Collection[str]) -> str:
    return next(verdict for verdict in (FAILS, UNKNOWN, LOADS) if verdict in verdicts)


def _with_doubts(loaded: LoadedObject, outcome: Outcome) -> Outcome:
    """List the programs that were left out because a condition could not be told."""
    if any(each.is_shared for each in loaded.untold):
        outcome = Outcome(UNKNOWN, counts=outcome.counts, dead_poison=0)
    findings = Findings(loaded)
    programs = {program.name: program for program in outcome.programs}
    findings.add(each.finding for each in loaded.untold)
    for function in loaded.obj.programs:
        if doubts := [each.finding for each in loaded.untold if function.name in each.programs]:
            is_accepted = findings.accepts(function.name, doubts)
            programs[function.name] = ProgramVerdict(
                function.name, UNKNOWN, function.autoload, known=is_accepted
            )
    is_open = any(each.programs for each in loaded.untold)
    return outcome._replace(
        verdict=_worst({outcome.verdict, UNKNOWN if is_open else LOADS}),
        programs=tuple(programs[f.name] for f in loaded.obj.programs if f.name in programs),
        findings=(*outcome.findings, *findings.finish()),
    )


def _alternative(program: ProgramVerdict, outcome: Outcome, forecasts: Forecasts) -> Alternative:
    attaches, reason = forecasts.get(program.name, (None, None))
    if program.attaches is not None:
        attaches, reason = program.attaches, program.attach_error
    if program.verdict != LOADS:
        reason = _why_not_loaded(program, outcome)
    elif attaches:
        reason = None
    return Alternative(program.name, program.verdict, attaches, reason)


def _why_not_loaded(program: ProgramVerdict, outcome: Outcome) -> str | None:
    topics = registry.topics_by_code()
    own = [finding for finding in outcome.findings if program.name in finding.programs]
    own.sort(
        key=lambda finding: (finding.severity != ERROR, topics[finding.code] != registry.LOADING)
    )
    if program.verdict == UNKNOWN:
        own = [finding for finding in own if finding.code in ("undecided", *UNANSWERED)]
    return own[0].message if own else None


def _is_accounted_for(choice: Choice, outcome: Outcome) -> bool:
    """Whether all its programs fail by a fault of the whole object, or by what is ignored."""
    own = [program for program in outcome.programs if program.name in choice.programs]
    return all(program.known for program in own) or any(
        finding.severity == ERROR and not finding.location
        for finding in outcome.findings
        if len(finding.programs) == len(outcome.programs)
    )


def _no_winner(loaded: LoadedObject, choice: Choice) -> Finding:
    listed = ", ".join(f"`{name}`" for name in choice.programs)
    first = next(each for each in loaded.obj.programs if each.name == choice.programs[0])
    return no_alternative.RULE.error(
        f"none of {listed} both loads and attaches",
        ",".join(choice.programs),
        programs=choice.programs,
        location=loaded.obj.location_at(first.start),
        notes=tuple(f"`{each.name}`: {each.reason}" for each in choice.alternatives if each.reason),
        fix="add a program that suits this kernel",
    )


def _without(finding: Finding, passed_over: set[str]) -> Finding | None:
    if finding.code in UNANSWERED or passed_over.isdisjoint(finding.programs):
        return finding
    others = tuple(name for name in finding.programs if name not in passed_over)
    return finding._replace(programs=others) if others else None


def _as_chosen(
    program: ProgramVerdict,
    passed_over: set[str],
    choices: tuple[Choice, ...],
) -> ProgramVerdict:
    if program.name in passed_over:
        return program._replace(autoload=False, passed_over=True, known=program.verdict != LOADS)
    if any(program.name in choice.programs for choice in choices):
        return program._replace(autoload=True)
    return program
