"""Calls of every kind, returns, and the places where the verifier starts."""

from corereloc.btf import format as fmt
from corereloc.btf.types import Type
from corereloc.capabilities.rows import functions as function_rows
from corereloc.capabilities.rows import pointers as pointer_rows
from corereloc.capabilities.rows import verifier as rows
from corereloc.capabilities.rows.results import CALLBACK_RESULTS, RESULTS_PRECISE
from corereloc.loader import abi
from corereloc.loader.externs import Extern
from corereloc.obj import insn
from corereloc.obj.object import Function
from corereloc.verifier import demands, facts, kfuncs, packets, questions, values
from corereloc.verifier.arguments import WRITES, Arguments
from corereloc.verifier.arithmetic import Arithmetic
from corereloc.verifier.entries import ALONE, ANY_RESULT, STATIC, Entry
from corereloc.verifier.flow import flows_of
from corereloc.verifier.helpers import Helper, moves_the_packet
from corereloc.verifier.hooks import Results
from corereloc.verifier.kernel_types import tags_of
from corereloc.verifier.memory import Memory
from corereloc.verifier.observer import Observer
from corereloc.verifier.provenance import Provenance
from corereloc.verifier.state import ARGUMENTS, State
from corereloc.verifier.values import (
    NULLABLE,
    NUMBERS,
    TRUSTED,
    UNKNOWN,
    UNTRACKED,
    VAGUE,
    Mixed,
    Pointer,
    Untracked,
    Value,
    bounds_of,
    why,
)

_MAY_BE_VOID = ("lsm", "struct_ops")
_CONTEXT = Pointer(values.CONTEXT)


class Calls:
    def __init__(
        self, observer: Observer, memory: Memory, arithmetic: Arithmetic, provenance: Provenance
    ) -> None:
        self._observer = observer
        self._memory = memory
        self._arithmetic = arithmetic
        self._provenance = provenance
        self._linkage = observer.program.linkage
        # By the instruction that calls each.
        self._helpers: dict[int, Helper] = {}

    def roots(self) -> list[Entry]:
        """Check what comes before any path. Older verifiers take every global function."""
        observer, linkage, program = self._observer, self._linkage, self._observer.program
        for function in program.functions:
            site = flows_of(observer.obj)[function].falls_back_at
            if site is not None and not observer.has(rows.LOOPS_ENTERED_ANYWHERE):
                observer.reject(demands.LOOP_ENTERED_AT_TOP, site)
        alone = linkage.exception_callbacks(program.function)
        found = [function for function in program.functions[1:] if self._is_global(function)]
        if found and not observer.has(function_rows.LAZY_GLOBAL_FUNCTIONS):
            alone = found
            for function in found:
                self._check_declaration(function, function.start)
        given: tuple[Value, ...] = (_CONTEXT,)
        if program.hook and program.hook.program_type == "ext":
            given = (VAGUE,) * len(ARGUMENTS)
        first = Entry(ALONE, program.function, given)
        return [first, *(Entry(ALONE, function, self._parameters(function)) for function in alone)]

    def _is_global(self, function: Function) -> bool:
        return self._linkage.is_global(function) and self._observer.has(
            function_rows.GLOBAL_FUNCTIONS
        )

    def call(self, state: State, site: int, word: int) -> Entry | None:
        """Do all of a call but run our own code. Only a static call is left with no result."""
        observer, callee = self._observer, self._linkage.references.get(site)
        if isinstance(callee, Function):
            return self._call_own(self._arguments(state, site, callee.name), callee)
        if isinstance(callee, Extern):
            return kfuncs.call(observer, self._arguments(state, site, callee.name), callee)
        if word & insn.SRC_BITS:
            state.after_call(UNTRACKED)
            return None
        if (helper := self._helpers.get(word)) is None:
            helper = Helper(observer, self._provenance, self._memory.stack, insn.imm(word))
            self._helpers[word] = helper
        return helper.call(self._arguments(state, site, helper.full_name))

    def _arguments(self, state: State, site: int, callee: str) -> Arguments:
        return Arguments(self._observer, self._memory, self._arithmetic, state, site, callee)

    def may_go_round(self, state: State, site: int) -> bool:
        """Tell whether a call steps an iterator, or has a helper run a callback many times."""
        callee = self._linkage.references.get(site)
        if callee is not None:
            return isinstance(callee, Extern) and kfuncs.is_iterator_step(
                fmt.essential(callee.name)
            )
        kinds = (value.kind for value in state.registers[2:4] if isinstance(value, Pointer))
        return values.FUNCTION in kinds and self._observer.has(rows.CALLBACKS_ITERATED)

    def _call_own(self, given: Arguments, callee: Function) -> Entry:
        observer, state, is_global = self._observer, given.state, self._is_global(callee)
        if state.held.lock is not False and (
            is_global or not observer.has(rows.CALLS_UNDER_A_LOCK)
        ):
            observer.reject(demands.NO_LOCK, given.site, f"`{callee.name}`")
        if not is_global:
            declared = self._linkage.declarations.get(callee)
            has_more = declared is not None and declared.referent.vlen > len(ARGUMENTS)
            if has_more and observer.has(rows.DECLARED_ARGUMENTS_PASSED):
                observer.reject(demands.ALL_ARGUMENTS, given.site, f"`{callee.name}`")
            return Entry(STATIC, callee, tuple(given[register] for register in ARGUMENTS))
        self._check_declaration(callee, given.site)
        parameters = self._parameters(callee)
        for register, parameter in enumerate(parameters, 1):
            self._check(given, register, parameter)
        if moves_the_packet(observer.obj, callee) and observer.has(
            pointer_rows.GLOBAL_CALLS_MOVE_THE_PACKET
        ):
            packets.invalidate(state)
        state.after_call(UNKNOWN)
        return Entry(ALONE, callee, parameters)

    def _check_declaration(self, function: Function, site: int) -> None:
        self._observer.warn(site, facts.GLOBAL_CALL, function)
        for position, parameter in enumerate(self._parameters(function), 1):
            if parameter is None:
                what = f"argument {position} of `{function.name}`"
                self._observer.reject(demands.SIZED_PARAMETER, site, what)

    def _check(self, given: Arguments, register: int, parameter: Value) -> None:
        if parameter is UNKNOWN:
            given.any_number(register)
        elif parameter is _CONTEXT:
            given.context(register)
        elif isinstance(parameter, Untracked):
            given.anything(register)
        elif isinstance(parameter, Pointer):
            may_be_null = bool(parameter.flags & NULLABLE)
            value = given[register]
            if parameter.kind == values.OBJECT:
                found = given.pointer(register, (values.OBJECT,), may_be_null=may_be_null)
                if found and found.flags & values.UNTRUSTED:
                    given.refuse(demands.TRUSTED, register)
            elif isinstance(value, Pointer) and value.kind == values.OBJECT:
                if not self._observer.has(pointer_rows.OBJECTS_AS_MEMORY):
                    given.refuse(demands.ARGUMENT_TYPE, register)
            else:
                # At first nothing held a nullable argument to `__arg_nonnull`.
                given.memory(register, parameter.target, WRITES, may_be_null=True)

    def _parameters(self, function: Function) -> tuple[Value, ...]:
        declared = self._linkage.declarations.get(function)
        if declared is None:
            return (VAGUE,) * len(ARGUMENTS)
        tags = self._linkage.tags.get(declared, ())
        return tuple(
            self._parameter(type, {text for at, text in tags if at == position}, position)
            for position, (_, type) in enumerate(declared.referent.parameters[: len(ARGUMENTS)])
        )

    def _parameter(self, type: Type, tags: set[str], position: int) -> Value:
        """Return what a global function is taken to be given, or None if it cannot be told."""
        if type.bare.kind != fmt.PTR:
            return UNKNOWN
        hook, pointee = self._observer.program.hook, type.bare.referent
        context = abi.CONTEXT_STRUCTS.get(hook.program_type) if hook else None
        names = {pointee.name, pointee.bare.name}
        if tags and not self._observer.has(function_rows.ARGUMENT_TAGS["arg:ctx"]):
            # The loader gives a tagged context the type that older kernels know it by.
            tags = tags & {"arg:ctx"} if context else set()
        if "arg:ctx" in tags or context in names:
            return _CONTEXT
        if "pt_regs" in names and hook and hook.program_type == "kprobe":
            return _CONTEXT
        nullable = NULLABLE if "arg:nullable" in tags else 0
        if "arg:trusted" in tags:
            name = fmt.essential(pointee.bare.name)
            return Pointer(
                values.OBJECT, name, flags=TRUSTED | nullable, id=-1 - position if nullable else 0
            )
        is_arena = "arg:arena" in tags or "arena" in tags_of(type.bare)
        if is_arena or "arg:untrusted" in tags:
            return UNTRACKED
        if "bpf_dynptr" in names and self._observer.has(function_rows.ARGUMENT_TAGS["arg:ctx"]):
            # That release brought dynptrs as parameters too. Before it, one is plain memory.
            return UNTRACKED
        if pointee.size is None:
            return UNTRACKED if hook is None or hook.program_type == "ext" else None
        if (hook is None or hook.program_type == "ext") and names & abi.CONTEXT_NAMES:
            return VAGUE
        if "arg:nonnull" in tags:
            return Pointer(values.MEMORY, pointee.size)
        return Pointer(values.MEMORY, pointee.size, flags=NULLABLE, id=-1 - position)

    def returned_early(self, state: State) -> State:
        """Return the state in which a subprogram exits if its tail call is taken."""
        taken = state.copy()
        packets.invalidate(taken)
        taken.after_call(UNKNOWN)
        return taken

    def exit(self, state: State, site: int) -> None:
        """Check what a function leaves behind."""
        observer, frame, result = self._observer, state.frames[-1], state.registers[0]
        if observer.trail:
            observer.trail.read(state.first_place)
        if len(state.frames) > 1:
            if values.may_be_stack(result):
                observer.reject(demands.POINTER_OUTLIVES, site, values.STACK)
            if state.held.lock is not False and not observer.has(rows.CALLS_UNDER_A_LOCK):
                observer.reject(demands.NO_LOCK, site, "the exit")
            if frame.results and observer.has(CALLBACK_RESULTS):
                self._demand_result(state, site, Results(*frame.results), "the callback")
            return
        if isinstance(result, (Pointer, Mixed)):
            observer.demand_privilege(site, "returning a pointer")
        if state.held.references:
            observer.reject(demands.RELEASED, site)
        if state.held.lock is not False:
            observer.reject(demands.NO_LOCK, site, "the exit")
        if frame.function is observer.program.function:
            hook = observer.program.hook
            if result is None and hook and hook.program_type not in _MAY_BE_VOID:
                observer.reject(demands.SET_REGISTER, site)
            if allowed := observer.ask(questions.ResultRange(frame.function)):
                self._demand_result(state, site, allowed, "the program")
        elif frame.results and frame.results != ANY_RESULT:
            self._demand_result(state, site, Results(*frame.results), "the callback")

    def _demand_result(self, state: State, site: int, allowed: Results, what: str) -> None:
        observer, result = self._observer, state.registers[0]
        if isinstance(result, Untracked):
            return
        if not isinstance(result, NUMBERS):
            observer.reject(demands.RESULT, site, what, allowed=allowed[:2])
            return
        if observer.has(RESULTS_PRECISE):
            observer.relies_on(state, 0)
        number = self._arithmetic.as_number(result, site)
        limits = bounds_of(number)
        *_, least, most, _ = limits.view(allowed.width)
        is_allowed = allowed.low <= least and most <= allowed.high
        if not is_allowed:
            observer.reject(
                demands.RESULT,
                site,
                what,
                possible=(least, most),
                allowed=allowed[:2],
                why=why(number),
                is_doubtful=getattr(number, "is_vague", False),
            )
