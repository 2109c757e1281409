"""Live or dead: settles each hazard that merging left open, and tells the way to a live one."""

from typing import NamedTuple

from corereloc.loader.externs import Extern, doubt
from corereloc.loader.loaded import LoadedProgram
from corereloc.model.verdict import ERROR, Finding, Step
from corereloc.relo import kinds
from corereloc.relo.relocation import CoreRelocation
from corereloc.rules import rule
from corereloc.rules.loading import unproved
from corereloc.rules.registry import checks_for
from corereloc.verifier import causes, demands, facts
from corereloc.verifier.facts import Hazard
from corereloc.verifier.observer import REJECTION
from corereloc.verifier.questions import FrozenBytes
from corereloc.verifier.search import Arrival, Decision
from corereloc.verifier.values import CPU_COUNT, Variable
from corereloc.verifier.walks import Walk, Walker

_MOST_STEPS = 4
_TOO_MANY_PATHS = "there are too many paths to try"
_UNKNOWN_VERIFIER = "it depends on how much the verifier can prove"


class Obstacle(NamedTuple):
    finding: Finding
    # None if the program could not be followed at all.
    hazard: Hazard | None = None


class Walked(NamedTuple):
    """A program's walk, with each hazard in it settled."""

    walker: Walker
    walk: Walk
    obstacles: list[Obstacle]
    # The poison that is not proved dead.
    undead_sites: set[int]


def _consequences(program: LoadedProgram, hazard: Hazard, site: int) -> list[Finding]:
    """Return what follows from reaching a hazard: errors, doubts or nothing."""
    checks = checks_for(rule.HAZARD, hazard.kind)
    return [finding for check in checks for finding in check(program, hazard.detail, site)]


def _threatens(program: LoadedProgram, hazard: Hazard, sites: set[int]) -> bool:
    # Poison always matters, and its finding is costly to word.
    if hazard.kind == facts.POISON:
        return True
    site = min(sites)
    for check in checks_for(rule.HAZARD, hazard.kind):
        for _ in check(program, hazard.detail, site):
            return True
    return False


def settle(walker: Walker, program: LoadedProgram, *, is_refused: bool) -> Walked:
    """An error stands only if the best verifier that the kernel may have gives it too.

    A program that `is_refused` never gets as far as the verifier's search.
    """
    walk = walker.walk(program)
    walked = _settle(walker, program, walk, is_refused)
    if not (walked.obstacles and walk.kernel and walk.kernel.assumed):
        return walked
    hopeful = _settle(walker, program, walker.walk(program, is_hopeful=True), is_refused)
    at_best = {obstacle.hazard for obstacle in hopeful.obstacles}
    doubts = [
        Obstacle(_as_unsure(finding, hazard, _UNKNOWN_VERIFIER), hazard)
        for finding, hazard in walked.obstacles
        if hazard not in at_best and finding.severity == ERROR
    ]
    others = [
        o for o in walked.obstacles if o.hazard not in at_best and o.finding.severity != ERROR
    ]
    return walked._replace(obstacles=hopeful.obstacles + doubts + others)


def _settle(walker: Walker, program: LoadedProgram, walk: Walk, is_refused: bool) -> Walked:
    walked = Walked(walker, walk, [], set())
    if walk.obstacle:
        message = f"cannot tell whether `{program.name}` loads: {walk.obstacle}"
        walked.obstacles.append(
            Obstacle(doubt(program.name, message, "ask with `corereloc verify`"))
        )
        return walked
    seen = walk.hazards
    goals = [hazard for hazard, sites in seen.items() if _threatens(program, hazard, sites)]
    result = walker.search(program, walk, goals) if goals else None
    for hazard in goals:
        assert result
        arrival = result.arrivals.get(hazard)
        if arrival is None and result.is_complete:
            continue
        site = arrival.site if arrival else min(seen[hazard])
        for finding in _consequences(program, hazard, site):
            placed = finding._replace(location=finding.location or program.obj.location_at(site))
            walked.obstacles.append(Obstacle(_as_reached(program, placed, arrival), hazard))
        if hazard.kind == facts.POISON:
            walked.undead_sites.update(seen[hazard])
    # After an error the verifier stops, and what we make of the rest is only a guess.
    has_failed = is_refused or any(each.finding.severity == ERROR for each in walked.obstacles)
    if REJECTION in seen and _is_modelled(program) and not has_failed:
        found = _rejection(walker, program, walk)
        walked.obstacles.extend([Obstacle(found, REJECTION)] if found else [])
    return walked


def _is_modelled(program: LoadedProgram) -> bool:
    """A stand-in for a kernel has no verifier, and an extension's context is its target's."""
    hook = program.hook
    return bool(program.capabilities.level and hook and hook.program_type != "ext")


def _rejection(walker: Walker, program: LoadedProgram, walk: Walk) -> Finding | None:
    result = walker.search(program, walk, [REJECTION])
    arrival = result.arrivals.get(REJECTION)
    if arrival is None or arrival.rejection is None:
        if result.is_complete:
            return None
        message = f"cannot tell whether the verifier accepts `{program.name}`: {_TOO_MANY_PATHS}"
        location = program.obj.location_at(min(walk.hazards[REJECTION]))
        return doubt(program.name, message, "ask with `corereloc verify`")._replace(
            location=location
        )
    rejection = arrival.rejection
    cause = None if arrival.is_doubtful else causes.cause_of(walker, program, walk, rejection)
    finding = unproved.finding_for(program, rejection, cause)
    if not arrival.is_doubtful:
        return finding._replace(steps=_steps(program, arrival.decisions))
    if rejection.demand == demands.FEW_INSTRUCTIONS:
        return unproved.as_doubt(finding, "the loop or the paths here may pass its limit")
    return unproved.as_doubt(finding, _doubt_behind(program, arrival))


def _doubt_behind(program: LoadedProgram, arrival: Arrival) -> str:
    sources = [decision.why for decision in arrival.decisions if decision.is_doubtful]
    source = sources[0] if sources else arrival.rejection and arrival.rejection.why
    if name := name_of(program, source):
        return f"it depends on `{name}`, which these files do not give"
    return f"it depends on {CPU_COUNT}" if source == CPU_COUNT else _UNKNOWN_VERIFIER


def _as_unsure(finding: Finding, hazard: Hazard | None, reason: str) -> Finding:
    if hazard == REJECTION:
        return unproved.as_doubt(finding, "the kernel's files do not tell what it has by backports")
    unsure = doubt(
        finding.subject,
        f"cannot tell whether `{finding.subject}` is reached: {reason}",
        "add the kernel's config and symbols, or ask with `corereloc verify`",
    )
    return unsure._replace(location=finding.location, notes=(f"if it is: {finding.message}",))


def _as_reached(program: LoadedProgram, finding: Finding, arrival: Arrival | None) -> Finding:
    if arrival and not arrival.is_doubtful:
        return finding._replace(steps=_steps(program, arrival.decisions))
    return _as_unsure(
        finding, None, _doubt_behind(program, arrival) if arrival else _TOO_MANY_PATHS
    )


def name_of(program: LoadedProgram, why: object) -> str | None:
    if isinstance(why, Variable):
        variable = program.owner.variable_at(*why)
        return variable.name if variable else None
    return why.name if isinstance(why, Extern) else None


def _steps(program: LoadedProgram, decisions: list[Decision]) -> tuple[Step, ...]:
    """Tell the last few decisions, each once."""
    steps = {
        text: decision.site
        for decision in decisions
        if (text := _fact_behind(program, decision.why))
    }
    return tuple(
        Step(program.obj.location_at(site), text)
        for text, site in list(steps.items())[-_MOST_STEPS:]
    )


def _fact_behind(program: LoadedProgram, why: object) -> str | None:
    if isinstance(why, CoreRelocation) and (group := program.resolution.group_at(why.sites[0])):
        if why.kind not in kinds.GUARDS:
            return f"`{kinds.name(why.kind)}` of `{why.plain_path}` is {group.answer.value}"
        yes, no = (
            ("matches", "does not match")
            if why.kind == kinds.TYPE_MATCHES
            else ("exists", "is absent")
        )
        return f"`{why.plain_path}` {yes if group.answer.value else no}"
    if isinstance(why, Extern):
        return f"`{why.name}` {'exists' if program.bindings[why.name].is_present else 'is absent'}"
    if isinstance(why, Variable) and (name := name_of(program, why)):
        return f"`{name}` {program.owner.describe_value(*why)}"
    return None


def defaults_read(program: LoadedProgram, walk: Walk) -> list[str]:
    """Name the `.rodata` variables that a program reads, and that the user has not set."""
    places = (query for query in walk.seen.asked if isinstance(query, FrozenBytes))
    variables = (program.owner.settable_at(place.map, place.offset) for place in places)
    return list(dict.fromkeys(variable.name for variable in variables if variable))


def defaults_relied_on(program: LoadedProgram, walk: Walk) -> tuple[str, ...]:
    names = ", ".join(f"`{name}`" for name in defaults_read(program, walk)[:4])
    return (f"this takes the defaults of {names}; --set gives other values",) if names else ()
