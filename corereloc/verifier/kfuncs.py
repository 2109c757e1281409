"""Calls to kfuncs. References to what they return are not followed."""

from corereloc.capabilities.rows import pointers as rows
from corereloc.loader.externs import Extern
from corereloc.verifier import demands, facts, packets, questions, shapes, values
from corereloc.verifier.arguments import WRITES, Arguments
from corereloc.verifier.entries import ALONE, ANY_RESULT, ITERATOR, NO_RETURN, Entry
from corereloc.verifier.observer import Observer
from corereloc.verifier.state import ARGUMENTS
from corereloc.verifier.values import NULLABLE, RCU, TRUSTED, UNTRACKED, VAGUE, Pointer, Value

_SLICES = {"bpf_dynptr_slice": values.READ_ONLY, "bpf_dynptr_slice_rdwr": 0}
_RCU_STEPS = {"bpf_rcu_read_lock": 1, "bpf_rcu_read_unlock": -1}


def call(observer: Observer, given: Arguments, extern: Extern) -> Entry | None:
    state = given.state
    observer.warn(given.site, facts.KFUNC, extern)
    kfunc: shapes.Kfunc = observer.ask(questions.KfuncPrototype(observer.program.kind, extern))
    entry = None
    for register, (role, size) in zip(ARGUMENTS, kfunc.parameters, strict=False):
        value = given[register]
        if isinstance(value, Pointer) and value.kind == values.FUNCTION:
            entry = Entry(ALONE, value.target, (VAGUE,) * len(ARGUMENTS), ANY_RESULT)
        elif role == shapes.SIZED_MEMORY and register < ARGUMENTS[-1]:
            is_context = isinstance(value, Pointer) and value.kind == values.CONTEXT
            if not (is_context or given.is_null(register)):
                given.sized_memory(register, WRITES, may_be_empty=True, may_be_null=True)
        elif role == shapes.OBJECT and isinstance(value, Pointer) and value.kind == values.OBJECT:
            _demand_trust(observer, given, register, value, kfunc.flags)
        elif role not in (shapes.NUMBER, shapes.IGNORED):
            given.opaque(register, size)
    result = _result(observer, given, kfunc)
    if step := _RCU_STEPS.get(kfunc.name):
        if step > 0 and state.held.rcu_sections and not observer.has(rows.NESTED_RCU_SECTIONS):
            observer.reject(demands.OUTSIDE_RCU, given.site)
        state.held = state.held._replace(rcu_sections=max(state.held.rcu_sections + step, 0))
    elif kfunc.name == "bpf_xdp_pull_data":
        packets.invalidate(state)
    state.after_call(result)
    if kfunc.name == "bpf_throw":
        return Entry(NO_RETURN)
    return Entry(ITERATOR) if is_iterator_step(kfunc.name) else entry


def is_iterator_step(name: str) -> bool:
    return name.startswith("bpf_iter_") and name.endswith("_next")


def _demand_trust(
    observer: Observer, given: Arguments, register: int, pointer: Pointer, flags: frozenset[str]
) -> None:
    is_trusted = pointer.reference or pointer.flags & (TRUSTED | RCU if "rcu" in flags else TRUSTED)
    if is_trusted and not pointer.flags & NULLABLE:
        return
    is_demanded = flags & {"trusted_args", "rcu"}
    if is_demanded and observer.has(rows.TRUSTED_POINTERS):
        is_doubtful = bool(pointer.flags & values.PERHAPS_NULLABLE)
        given.refuse(
            demands.NOT_NULL_ARGUMENT if is_trusted else demands.TRUSTED,
            register,
            is_doubtful=is_doubtful,
        )


def _result(observer: Observer, given: Arguments, kfunc: shapes.Kfunc) -> Value:
    result = kfunc.result
    if kfunc.name in _SLICES:
        size = given.constant(4)
        if size is None:
            return UNTRACKED
        result = Pointer(values.MEMORY, size, flags=NULLABLE | _SLICES[kfunc.name])
    if isinstance(result, Pointer) and result.flags & NULLABLE:
        return result._replace(id=next(observer.ids))
    return result
