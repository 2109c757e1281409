"""Checks one object against kernel after kernel, by running every rule in the registry."""

from collections.abc import Callable, Iterable, Iterator, Sequence, Set
from contextlib import suppress
from functools import partial
from typing import NamedTuple

from corereloc.capabilities.rows.instructions import BPF_SYSCALL
from corereloc.loader.choice import load
from corereloc.loader.loaded import LoadedObject, LoadedProgram
from corereloc.loader.outcome import Findings, verdict_from
from corereloc.loader.target import Target
from corereloc.model.setup import Setup
from corereloc.model.verdict import ERROR, FAILS, Finding, Outcome, ProgramVerdict
from corereloc.obj.object import BpfObject
from corereloc.relo.resolver import Resolution
from corereloc.rules import choices, guesses, liveness, remedies, rule
from corereloc.rules.fields import field_in
from corereloc.rules.loading import invalid_object, unsupported_program, wrong_architecture
from corereloc.rules.registry import checks_for
from corereloc.rules.suspects import Suspects
from corereloc.verifier import facts
from corereloc.verifier.walks import RATIONS, RationSpentError, Store, Walk, Walker


class Judged(NamedTuple):
    outcome: Outcome
    # What stands in the way of each program, and of the object. An outcome has each cause only
    # once, at the place where the first program meets it.
    obstacles: dict[str, list[Finding]]
    joint_obstacles: list[Finding]


class _Pass(NamedTuple):
    """What the rules make of one program under one resolution. A worker can send it back."""

    obstacles: list[Finding]
    # The poison that is not proved dead.
    undead_sites: Set[int] = frozenset()
    # Misreads and advice, and whether it would attach. Only a program that is alone has these.
    others: Sequence[Finding] = ()
    forecast: tuple[bool | None, str | None] | None = None


class _Passes(NamedTuple):
    alone: _Pass
    # Where its relocations differ when it is loaded with the others.
    among_others: _Pass | None
    is_hopeless: bool


# Like `map`. It may do the work in other processes.
Spread = Callable[[Callable[[LoadedProgram], _Passes], list[LoadedProgram]], Iterable[_Passes]]


class Checker:
    def __init__(
        self, obj: BpfObject, setup: Setup, *, is_one_of_many: bool = False, spread: Spread = map
    ) -> None:
        self._spread = spread
        self._obj = obj
        self._setup = setup
        self._is_one_of_many = is_one_of_many
        # Kernels on which the application does different things share no walk.
        self._stores: dict[tuple[int, ...], Store] = {}

    def check(self, target: Target) -> Outcome:
        return self.judge(target).outcome

    def judge(self, target: Target) -> Judged:
        if self._obj.byte_order != target.kernel.byte_order:
            return self._all_fail(wrong_architecture.foreign_byte_order(self._obj))
        if target.capabilities.has(BPF_SYSCALL) is False:
            return self._all_fail(unsupported_program.NO_EBPF)
        loaded = load(self._obj, target, self._setup)
        judged = self._within_rations(loaded)
        if winners := choices.winners_to_load(loaded, judged.outcome):
            loaded = load(self._obj, target, self._setup, winners)
            judged = self._within_rations(loaded)
        outcome = remedies.with_settings(
            loaded, judged.outcome, is_one_of_many=self._is_one_of_many
        )
        return judged._replace(outcome=outcome)

    def _within_rations(self, loaded: LoadedObject) -> Judged:
        store = self._stores.setdefault(loaded.conditions_held, {})
        *generous, last = RATIONS
        for ration in generous:
            with suppress(RationSpentError):
                return _Check(loaded, Walker(loaded, store, ration)).judged(self._spread)
        return _Check(loaded, Walker(loaded, store, last)).judged(self._spread)

    def _all_fail(self, cause: Finding) -> Judged:
        programs = [p for p in self._obj.programs if self._setup.selects(p.name)]
        verdicts = tuple(ProgramVerdict(p.name, FAILS, p.autoload) for p in programs)
        obstacles = {program.name: [cause] for program in programs}
        outcome = Outcome(FAILS, verdicts, (cause._replace(programs=tuple(obstacles)),))
        return Judged(outcome, obstacles, [cause])


def _run(stage: str, *arguments: object, kind: object = None) -> list[Finding]:
    found: list[Finding] = []
    for check in checks_for(stage, kind):
        found += check(*arguments)
    return found


class _Check:
    """One object on one kernel."""

    def __init__(self, loaded: LoadedObject, walker: Walker) -> None:
        self._loaded = loaded
        self._walker = walker
        self._suspects: dict[Resolution, Suspects] = {}
        # What a fact comes to at one site is the same in every program that calls that code.
        self._judged: dict[tuple[facts.Fact, int, Resolution], list[Finding]] = {}

    def judged(self, spread: Spread) -> Judged:
        loaded, findings = self._loaded, Findings(self._loaded)
        shared = loaded.obstacles + _run(rule.OBJECT, loaded)
        together = loaded.joint_obstacles + _run(rule.TOGETHER, loaded)
        whole = loaded.stopping_whole(shared)
        joint, programs, obstacles, forecasts = whole + together, [], {}, {}
        undead: set[int] = set()
        all_passes = spread(self._passes, loaded.programs)
        for program, passes in zip(loaded.programs, all_passes, strict=True):
            (alone, among_others, is_hopeless), name = passes, program.name
            if is_hopeless:
                self._walker.give_up(program)
            undead |= alone.undead_sites
            findings.add(alone.others, [name])
            if alone.forecast:
                forecasts[name] = alone.forecast
            met = loaded.stopping([program], shared) + program.relocation_errors
            obstacles[name] = met + alone.obstacles
            programs.append(findings.verdict_for(program, obstacles[name]))
            if among_others:
                undead |= among_others.undead_sites
                findings.add(among_others.obstacles, [name])
            if program.autoload:
                joint += (among_others or alone).obstacles
        findings.add([*whole, *together, *loaded.notes, *_run(rule.REMARK, loaded)])
        counts = loaded.resolution.counts
        dead = max(counts.poisoned - len(undead), 0)
        outcome = Outcome(verdict_from(joint), tuple(programs), findings.finish(), counts, dead)
        return Judged(choices.finished(loaded, outcome, forecasts), obstacles, joint)

    def _passes(self, program: LoadedProgram) -> _Passes:
        alone, among_others = self._pass(program, is_alone=True), None
        if program.autoload and program.resolution is not program.joint_resolution:
            twin = program.with_resolution(program.joint_resolution)
            among_others = self._pass(twin, is_alone=False)
        return _Passes(alone, among_others, self._walker.has_given_up(program))

    def _pass(self, program: LoadedProgram, *, is_alone: bool) -> _Pass:
        found = list(program.own_obstacles)
        if self._loaded.is_refused:
            return _Pass(found)
        found += _run(rule.PROGRAM, program)
        if found and any(finding.code == invalid_object.RULE.code for finding in found):
            return _Pass(found)
        is_refused = bool(found) and any(finding.severity == ERROR for finding in found)
        walked = liveness.settle(self._walker, program, is_refused=is_refused)
        foreign = wrong_architecture.foreign_registers(program, walked.walk)
        for finding, hazard in walked.obstacles:
            is_register = hazard is not None and wrong_architecture.is_register(hazard.detail)
            found.append(foreign if foreign and is_register else finding)
        if not is_alone:
            return _Pass(found, walked.undead_sites)
        if foreign:
            misreads = [foreign]
        else:
            misreads_in = partial(self._misreads, program)
            misreads = guesses.graded(self._walker, program, walked.walk, misreads_in)
        others = misreads + _run(rule.ADVICE, program, walked)
        is_chosen = any(program.name in names for names in self._loaded.choices)
        forecast = choices.forecast(program, walked) if is_chosen else None
        return _Pass(found, walked.undead_sites, others, forecast)

    def _misreads(self, program: LoadedProgram, walk: Walk) -> Iterator[Finding]:
        if program.resolution not in self._suspects:
            self._suspects[program.resolution] = Suspects(program.resolution)
        for fact, site in self._suspects[program.resolution].among(walk.seen):
            found = self._judge_field(program.resolution, fact, site)
            found = found + _run(rule.FACT, program, fact, site, kind=type(fact))
            for finding in found:
                notes = liveness.defaults_relied_on(program, walk)
                yield finding._replace(location=program.obj.location_at(site), notes=notes)
        yield from _run(rule.WALK, program, walk)

    def _judge_field(self, resolution: Resolution, fact: facts.Fact, site: int) -> list[Finding]:
        key = fact, site, resolution
        found = self._judged.get(key)
        if found is None:
            kind: object = type(fact)
            field = field_in(resolution, fact) if checks_for(rule.FIELD, kind) else None
            found = _run(rule.FIELD, field, fact, site, kind=kind) if field else []
            self._judged[key] = found
        return found
