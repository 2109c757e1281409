"""Programs that this kernel's verifier would reject. `liveness` asks this rule itself."""

from corereloc.capabilities.row import Capability
from corereloc.loader.externs import doubt
from corereloc.loader.loaded import LoadedProgram
from corereloc.model.verdict import Finding, Remedy
from corereloc.relo.relocation import CoreRelocation
from corereloc.rules import rewrites
from corereloc.rules.loading import too_complex
from corereloc.rules.rule import Rule
from corereloc.verifier import demands, values
from corereloc.verifier.demands import Rejection

RULE = Rule(
    "unproved",
    title="this kernel's verifier cannot prove the program safe",
    meaning="The verifier must show that every access is in bounds, that no pointer is null, and "
    "so on. What it can work out, and what it demands, differ between releases, so a "
    "program that is safe can load on one kernel and not on another. The finding names "
    "the release that changed this, if one did.",
    fix="Use the rewrite that the finding gives, which old and new verifiers both accept. "
    "`corereloc verify` shows the verifier's own log.",
)

_MESSAGES = {
    demands.IN_BOUNDS: "the verifier cannot show that this access stays inside {what}",
    demands.BOUNDED_OFFSET: "the verifier knows no bound on this offset into {what}",
    demands.NOT_BEFORE_START: "the compiler has made this pointer lie before the start of {what}",
    demands.CONSTANT_OFFSET: "the verifier allows no variable offset into {what}",
    demands.ALIGNED: "the verifier cannot show that this access to {what} is aligned",
    demands.WRITTEN: "this reads bytes of {what} that may not have been written",
    demands.UNSPOILT: "this reads a word of {what} that a variable index has written in part",
    demands.WRITABLE: "this writes to {what}, which the verifier does not allow",
    demands.NOT_NULL: "the verifier cannot show that the pointer to {what} is not null",
    demands.POINTER: "this goes through a value that the verifier does not take for a pointer",
    demands.WHOLE_POINTER: "this moves a part of a pointer to or from {what}",
    demands.POINTER_OUTLIVES: "a pointer to {what} would outlive its function",
    demands.PLAIN_ARITHMETIC: "the verifier does not allow this arithmetic on a pointer to {what}",
    demands.SET_REGISTER: "this uses a register that holds nothing",
    demands.CONTEXT_FIELD: "this kind of program may not access {what} in this way",
    demands.CONSTANT_INTO_CONTEXT: "one instruction stores a constant in {what}",
    demands.MEMBER: "this load matches no member of {what}",
    demands.ALL_ARGUMENTS: "{what} has over five parameters, and is passed only five at most",
    demands.ARGUMENT_TYPE: "{what} is not of a type that the verifier allows",
    demands.NOT_NULL_ARGUMENT: "the verifier cannot show that {what} is not null",
    demands.SIZED_PARAMETER: "the verifier cannot tell how much memory {what} points to",
    demands.VALID_INSTRUCTION: "the verifier reaches {what}",
    demands.LOOP_ENTERED_AT_TOP: "the compiler has made this loop start in its middle",
    demands.ARGUMENT_VALUE: "the verifier cannot show that {what} is a value that is allowed",
    demands.TRUSTED: "{what} is not a pointer that the verifier trusts",
    demands.BOUNDED_SIZE: "the verifier knows no bound on the size that is {what}",
    demands.NONZERO_SIZE: "the verifier cannot show that the size that is {what} is not zero",
    demands.CONSTANT_SIZE: "the verifier cannot show that {what} is constant",
    demands.RESULT: "the verifier cannot show that {what} returns a value that is allowed",
    demands.RELEASED: "a record or a socket may not have been released by here",
    demands.NO_LOCK: "{what} is reached with a spin lock in the wrong state",
    demands.OUTSIDE_RCU: "this starts an RCU read section inside another",
    demands.STACK_DEPTH: "the functions in this chain of calls use too much stack together",
    demands.CALL_DEPTH: "calls nest too deep from here",
    demands.PRIVILEGE: "{what} needs CAP_PERFMON",
}
_UNITS = {
    demands.IN_BOUNDS: "bytes {}",
    demands.NOT_BEFORE_START: "offset {}",
    demands.WRITTEN: "bytes {}",
    demands.STACK_DEPTH: "{} bytes",
    demands.CALL_DEPTH: "{} frames",
}
# A bound beyond this says only that there is none.
_LARGEST_WORTH_SHOWING = 1 << 40


def _span(demand: str, ends: tuple[int, int] | None) -> str | None:
    if ends is None:
        return None
    low, high = ends
    if low > high:
        return "no bytes"
    if low < -_LARGEST_WORTH_SHOWING:
        return "any number" if high > _LARGEST_WORTH_SHOWING else f"any number up to {high}"
    if high > _LARGEST_WORTH_SHOWING:
        return f"any number from {low}"
    return _UNITS.get(demand, "{}").format(low if low == high else f"{low} to {high}")


def _explanation(cause: Capability) -> str:
    if cause.is_restriction:
        return f"since Linux {cause.since} the verifier {cause.sentence}; older ones accept this"
    return f"from Linux {cause.since} the verifier {cause.sentence}; this one does not"


def finding_for(program: LoadedProgram, rejection: Rejection, cause: Capability | None) -> Finding:
    demand, what = rejection.demand, rejection.what
    function = program.obj.function_of(rejection.site).name
    notes = [_explanation(cause)] if cause else []
    if isinstance(rejection.why, CoreRelocation):
        notes.append(f"the number comes from the kernel's layout of `{rejection.why.plain_path}`")
    fix = rewrites.rewrite_for(demand, cause, is_packet=what in (values.PACKET, values.METADATA))
    if demand in too_complex.MESSAGES:
        finding = too_complex.finding_for(function, rejection)
    else:
        subject = f"{function}: {what.replace('`', '') or demand}"
        if isinstance(rejection.why, CoreRelocation) and cause is None:
            fix = "read the member from the kernel's own object, and not from a copy of it"
            # The member is the cause, however many programs the code is inlined in.
            subject = rejection.why.plain_path
        finding = RULE.error(
            _MESSAGES[demand].format(what=what or "this memory"),
            subject,
            expected=_span(demand, rejection.allowed),
            found=_span(demand, rejection.possible),
        )
    location = program.obj.location_at(rejection.site)
    remedy = Remedy(lacks=cause.name) if cause and not cause.is_restriction else None
    return finding._replace(location=location, notes=tuple(notes), fix=fix, remedy=remedy)


def as_doubt(finding: Finding, reason: str) -> Finding:
    message = f"cannot tell whether the verifier accepts this: {reason}"
    fix = "ask with `corereloc verify`" + (f"; or {finding.fix}" if finding.fix else "")
    notes = (f"if it does not: {finding.message}", *finding.notes)
    return doubt(finding.subject, message, fix)._replace(location=finding.location, notes=notes)
