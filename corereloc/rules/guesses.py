"""An `error` claims a proof, so a misread is one only if no missing fact could make it dead."""

from collections.abc import Callable, Iterable, Iterator
from itertools import islice

from corereloc.loader.loaded import LoadedProgram
from corereloc.model.verdict import ERROR, WARNING, Finding
from corereloc.obj import insn
from corereloc.rules import liveness
from corereloc.verifier.values import Scalar, known
from corereloc.verifier.walks import Walk, Walker

_MOST_GUESSES = 64
_ONLY_MAYBE = (
    "whether this code runs depends on the kernel's exact release, config or symbols, "
    "which these files do not give"
)


def graded(
    walker: Walker,
    program: LoadedProgram,
    walk: Walk,
    misreads_in: Callable[[Walk], Iterable[Finding]],
) -> list[Finding]:
    """Return a walk's misreads. An error that some possible kernel is free of becomes a warning."""
    found = list(misreads_in(walk))
    proved = {finding.cause for finding in found if finding.severity == ERROR}
    if not proved:
        return found
    for answers in islice(_guesses(program, walk), _MOST_GUESSES):
        proved &= {f.cause for f in misreads_in(walker.walk_supposing(program, answers))}
        if not proved:
            break
    found = [_unless_among(proved, finding, (_ONLY_MAYBE,)) for finding in found]
    if proved and (notes := liveness.defaults_relied_on(program, walk)):
        # With the variables left open more code runs, so what goes away came from their values.
        opened = walker.walk(program, open_defaults=True)
        if not opened.obstacle:
            kept = {finding.cause for finding in misreads_in(opened)}
            found = [_unless_among(kept, finding, notes) for finding in found]
    return found


def _unless_among(
    proved: set[tuple[str, str, str]], found: Finding, why: tuple[str, ...]
) -> Finding:
    if found.severity != ERROR or found.cause in proved:
        return found
    return found._replace(severity=WARNING, notes=tuple(dict.fromkeys((*found.notes, *why))))


def _guesses(program: LoadedProgram, walk: Walk) -> Iterator[dict[object, object]]:
    """Yield values for all that the kernel left open: its extremes, then one change at a time."""
    vague = {
        query: answer
        for query, answer in walk.seen.asked.items()
        if isinstance(answer, Scalar) and answer.is_vague
    }
    if not vague:
        return
    lowest: dict[object, object] = {q: known(a.bounds.wide.low, a.why) for q, a in vague.items()}
    highest: dict[object, object] = {q: known(a.bounds.wide.high, a.why) for q, a in vague.items()}
    yield lowest
    yield highest
    # A test changes its outcome at the constant that it compares with.
    compared = {insn.imm(program.obj.code[site]) for site, _ in walk.seen.edges}
    near = sorted({number + step for number in compared for step in (-1, 0, 1)})
    for query, answer in vague.items():
        low, high = answer.bounds.wide.low, answer.bounds.wide.high
        for number in (low, high, *(n for n in near if low < n < high)):
            for others in (lowest, highest) if len(vague) > 1 else (lowest,):
                if others[query] != number:
                    yield others | {query: known(number, answer.why)}
