"""Reads what a kernel said of an object."""

import errno
import re
from collections.abc import Iterator, Mapping, Sequence
from typing import TYPE_CHECKING

from corereloc.capabilities.rows.maps import most_per_cpu_bytes
from corereloc.handoff import executor
from corereloc.handoff.dispatch import Answer
from corereloc.handoff.hooked import may_hook_unseen_module
from corereloc.handoff.refusals import attach_refusal, error_text
from corereloc.handoff.request import Handoff, doubts_about
from corereloc.kernel import whereabouts
from corereloc.loader import poison
from corereloc.loader.attach import CHOOSE_AT_RUN_TIME
from corereloc.loader.externs import Extern, doubt
from corereloc.loader.linkage import DataUse, MapUse
from corereloc.loader.loaded import LoadedObject, LoadedProgram
from corereloc.loader.outcome import Findings, verdict_from
from corereloc.loader.skipped import reached_skipped_map
from corereloc.model.resolve import POISONED
from corereloc.model.verdict import (
    CANNOT_ASK,
    ERROR,
    LOADS,
    NEAR_LIMIT,
    NOTE,
    OVER_BUDGET,
    WARNING,
    Finding,
    Outcome,
    ProgramVerdict,
)
from corereloc.obj import insn

if TYPE_CHECKING:
    from corereloc.handoff.messages import Reply

_LOG_TAIL_LINES = 8
_NEAR_LIMIT_SHARE = 0.8
_NOT_FOUND = (errno.ENOENT, errno.ESRCH)
_STATISTICS = re.compile(r"^(?:verification time|processed) \d", re.MULTILINE)
_FIGURES = re.compile(
    r"^processed (\d+) insns \(limit (\d+)\)(?:.* total_states (\d+) peak_states (\d+))?",
    re.MULTILINE,
)
_NOT_A_CAUSE = re.compile(r"\d+: |; |from \d+ to|R\d+(_w)?=|\s|func#|mark_precise|Live regs|$")
# The verifier answers ENOMEM for these two limits of its own, however much memory there is.
_LIMIT_AS_ENOMEM = re.compile(r"jumps is too complex|cannot be patched due to 16-bit range")


def cannot_ask(message: str, fix: str | None = None, log: str | None = None) -> Finding:
    return Finding(CANNOT_ASK, ERROR, message, message, fix=fix, log=log)


def _not_asked(reply: "Reply") -> Finding | None:
    if "unasked" in reply:
        return cannot_ask(reply["unasked"])
    if reply["errno"] == errno.ENOMEM and not _LIMIT_AS_ENOMEM.search(reply["log"]):
        return cannot_ask(f"the kernel that was asked ran out of memory for `{reply['name']}`")
    # The verifier always gives a reason, so a bare EPERM came from a policy in front of it.
    is_bare = reply["errno"] == errno.EPERM and not reply["log"].strip()
    if is_bare and not reply.get("lacks_capability"):
        return cannot_ask(
            "this machine refuses, by policy or for want of a capability, to let the kernel judge",
            "run as root, or ask the same kernel in a guest with --vm",
        )
    return None


def _refusal_text(reply: "Reply") -> str:
    if reply.get("lacks_capability"):
        return "it takes a capability that the application lacks (EPERM)"
    return error_text(reply["errno"])


def _rejection(handoff: Handoff, reply: "Reply") -> Finding:
    if reply["stage"] == "map":
        message = f"the kernel refuses `{reply['name']}`: {_refusal_text(reply)}"
        return Finding("map-rejected", ERROR, message, reply["name"])
    loaded = handoff.loaded
    lines = _STATISTICS.split(executor.without_diagnosis(reply["log"]))[0].splitlines()
    cause = next((line for line in reversed(lines) if not _NOT_A_CAUSE.match(line)), None)
    linked = handoff.sent[reply["stage"], reply["name"]]
    indexes = re.findall(r"^(\d+): \([0-9a-f]{2}\)", reply["log"], re.MULTILINE)
    site = linked.site_of(int(indexes[-1])) if indexes else None
    tail = "\n".join(lines[-_LOG_TAIL_LINES:]).strip() or None
    if site is not None and (called := re.search(r"invalid func unknown#(\d+)", cause or "")):
        group, reference = linked.resolution.group_at(site), loaded.linkage.references.get(site)
        if int(called[1]) == insn.CORE_POISON and group:
            return poison.reached_poison(loaded, group, site)._replace(log=tail)
        if isinstance(reference, MapUse | DataUse):
            return reached_skipped_map(loaded, reference.number, site)._replace(log=tail)
        if isinstance(reference, Extern):
            return poison.reached_kfunc(loaded, reference, site)._replace(log=tail)
    # cilium/ebpf poisons a 64-bit load by aiming it at the frame pointer.
    if site is not None and "frame pointer is read only" in (cause or ""):
        group = linked.resolution.group_at(site)
        if group and group.answer.status == POISONED:
            return poison.reached_poison(loaded, group, site)._replace(log=tail)
    cause = cause or _refusal_text(reply)
    return Finding(
        "rejected",
        ERROR,
        f"the kernel rejects the program: {cause}",
        # Registers, offsets and ids differ between builds, and the cause does not.
        re.sub(r"\d+", "N", cause),
        location=loaded.obj.location_at(linked.functions[0].start if site is None else site),
        log=tail,
    )


def _is_past_per_cpu_limit(loaded: LoadedObject, reply: "Reply") -> bool:
    """Older kernels answer ENOMEM for such a value too, however much memory there is."""
    most = most_per_cpu_bytes(loaded.capabilities.page_bytes)
    named = (each for each in loaded.maps if each.name == reply["name"])
    is_refused = reply["stage"] == "map" and reply["errno"] == errno.ENOMEM
    return is_refused and any("percpu" in each.type and each.value_size > most for each in named)


def _obstacles(handoff: Handoff, reply: "Reply", lacking: Sequence[str]) -> list[Finding]:
    """Return why a map or a program did not load. Our own shortfall is never a failure."""
    reason = _not_asked(reply)
    if reason and not _is_past_per_cpu_limit(handoff.loaded, reply):
        return [reason]
    if not reply["errno"]:
        return []
    rejection = _rejection(handoff, reply)
    # No capability and no size of a map makes a missing field appear.
    if rejection.code != "rejected":
        return [rejection]
    if lacking:
        names = ", ".join(f"CAP_{name.upper()}" for name in lacking)
        message = f"{rejection.message}; but the verifier is stricter without {names}"
        fix = "run as root, or say with --caps that the application has no more capabilities"
        return [cannot_ask(message, fix, rejection.log)._replace(location=rejection.location)]
    shrunk = handoff.stricter_maps(reply["stage"], reply["name"])
    if shrunk and "_or_null" in reply["log"]:
        message = f"{rejection.message}; but `{shrunk[0]}` was too large to create at its own size"
        return [doubt(shrunk[0], message)._replace(location=rejection.location, log=rejection.log)]
    return [rejection]


def _loss(answer: Answer, doing: str = "") -> list[Finding]:
    if answer.loss is None:
        return []
    loss = answer.loss
    return [cannot_ask(loss.cause + doing, loss.remedy or None, loss.console or None)]


def _reply_at(answer: Answer, stage: str) -> "Reply | None":
    return next((reply for reply in answer.replies if reply["stage"] == stage), None)


class _Reader:
    def __init__(
        self, handoff: Handoff, answers: Mapping[int, Answer], lacking: Sequence[str]
    ) -> None:
        self._handoff = handoff
        self._answers = answers
        self._lacking = lacking
        self._findings = Findings(handoff.loaded)
        sent = handoff.request["alone"] if handoff.request else []
        self._steps = {program["name"]: step for step, program in enumerate(sent)}

    def _obstacles(self, answer: Answer, *stages: str) -> list[Finding]:
        replies = (reply for reply in answer.replies if reply["stage"] in stages)
        found = [o for reply in replies for o in _obstacles(self._handoff, reply, self._lacking)]
        return list(map(self._unless_for_want_of_btf, found))

    def _unless_for_want_of_btf(self, finding: Finding) -> Finding:
        """A loader that works on demand sends only some of the types, which the kernel may take."""
        was_refused = _reply_at(self._answers.get(executor.MAPS, Answer([])), "btf") is not None
        is_kernels = finding.code in ("rejected", "map-rejected")
        if not (was_refused and is_kernels and self._handoff.loaded.loads_on_demand):
            return finding
        message = f"{finding.message}; but it refused the object's BTF, and was asked without it"
        return doubt(finding.subject, message)._replace(location=finding.location, log=finding.log)

    def outcome(self) -> Outcome:
        loaded, maps = self._handoff.loaded, self._answers.get(executor.MAPS, Answer([]))
        shared = self._handoff.obstacles + self._obstacles(maps, "map")
        whole = loaded.stopping_whole(shared)
        programs, joint = [], [*whole, *loaded.joint_obstacles, *_loss(maps)]
        for program in loaded.programs:
            verdict, obstacles = self._judge(program, loaded.stopping([program], shared))
            programs.append(verdict)
            # With the others, a program may get other relocations and load after all.
            if program.autoload and not self._handoff.differs_together(program.name):
                joint += obstacles
        together = self._answers.get(executor.TOGETHER)
        if together and not whole:
            for reply in together.replies:
                obstacles = _obstacles(self._handoff, reply, self._lacking)
                self._findings.add(obstacles, [] if reply["stage"] == "map" else [reply["name"]])
                joint += obstacles
            joint += _loss(together)
            self._findings.add(_loss(together))
        # The kernel took stand-ins for these, which says nothing of the application's own.
        untried = [] if whole else loaded.stopping_whole(doubts_about(loaded.created_maps))
        joint += untried
        self._findings.add([*whole, *untried, *loaded.joint_obstacles, *_loss(maps), *loaded.notes])
        return Outcome(verdict_from(joint), tuple(programs), self._findings.finish())

    def _judge(
        self, program: LoadedProgram, shared: list[Finding]
    ) -> tuple[ProgramVerdict, list[Finding]]:
        obstacles = shared + program.obstacles + self._handoff.doubts.get(program.name, [])
        if obstacles:
            return self._findings.verdict_for(program, obstacles), obstacles
        answer = self._answers[self._steps[program.name]]
        reply = _reply_at(answer, "alone")
        obstacles = self._obstacles(answer, "map", "alone") or ([] if reply else _loss(answer))
        verdict = self._findings.verdict_for(program, obstacles)
        if reply:
            verdict = self._with_figures(verdict, reply)
        if verdict.verdict == LOADS:
            self._findings.add(self._costliness(verdict, program), [program.name])
            verdict = self._with_attachment(verdict, program, answer)
        return verdict, obstacles

    def _with_figures(self, verdict: ProgramVerdict, reply: "Reply") -> ProgramVerdict:
        figures = (_FIGURES.findall(reply["log"]) or [("",) * 4])[-1]
        instructions, limit, states, peak_states = (int(text) if text else None for text in figures)
        request = self._handoff.request
        return verdict._replace(
            instructions=instructions,
            instruction_limit=limit,
            states=states,
            peak_states=peak_states,
            seconds=round(reply["seconds"], 6) if "seconds" in reply else None,
            log=reply["log"] if request and request["whole_log"] else None,
            returned=reply.get("returned"),
        )

    def _costliness(self, verdict: ProgramVerdict, program: LoadedProgram) -> Iterator[Finding]:
        budget, share = self._handoff.loaded.setup.budget, verdict.limit_share or 0
        processed = verdict.instructions or 0
        cost = f"the verifier processes {processed:,} instructions of `{program.name}`"
        location = program.obj.location_at(program.function.start)
        if budget is not None and processed > budget:
            message = f"{cost}, and the budget is {budget:,}"
            yield Finding(OVER_BUDGET, ERROR, message, program.name, location=location)
        if share >= _NEAR_LIMIT_SHARE:
            message = f"{cost}, which is {share:.0%} of its limit"
            yield Finding(NEAR_LIMIT, WARNING, message, program.name, location=location)

    def _with_attachment(
        self, verdict: ProgramVerdict, program: LoadedProgram, answer: Answer
    ) -> ProgramVerdict:
        wanted, reply = self._handoff.attachments.get(program.name), _reply_at(answer, "attach")
        if wanted is None:
            return verdict
        assert program.hook
        if wanted.flaw:
            cause = wanted.flaw
        elif reply is None:
            self._findings.add(_loss(answer, ", as a program was being attached"), [program.name])
            return verdict
        elif reply["errno"] == errno.ENOMEM or "unasked" in reply:
            self._findings.add(_obstacles(self._handoff, reply, ()), [program.name])
            return verdict
        elif "step" not in reply:
            return verdict._replace(attaches=True)
        elif reply["errno"] in _NOT_FOUND and may_hook_unseen_module(program.kernel, wanted):
            target, location = program.hook.target, program.obj.location_at(program.function.start)
            message = f"`{target}` may be in a module, and the kernel came without its modules"
            note = Finding("attach-unconfirmed", NOTE, message, target, location=location)
            self._findings.add([note._replace(fix=whereabouts.SUPPLY_MODULES)], [program.name])
            return verdict
        else:
            cause = attach_refusal(program, wanted, reply["step"], reply["errno"])
        finding = Finding(
            "cannot-attach",
            WARNING,
            f"it loads, but {cause}",
            program.hook.target,
            location=program.obj.location_at(program.function.start),
            fix=CHOOSE_AT_RUN_TIME,
        )
        self._findings.add([finding], [program.name])
        return verdict._replace(attaches=False, attach_error=cause)


def outcome_of(
    handoff: Handoff, answers: Mapping[int, Answer], lacking: Sequence[str] = ()
) -> Outcome:
    """`answers` has every step. `lacking` names capabilities that we should have had, and lack."""
    return _Reader(handoff, answers, lacking).outcome()
