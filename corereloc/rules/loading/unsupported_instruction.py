"""Instructions, and forms of calls, that are newer than a kernel."""

import re
from collections.abc import Iterable, Iterator

from corereloc.btf import format as fmt
from corereloc.btf import render
from corereloc.capabilities.helper_names import helper_number
from corereloc.capabilities.row import Capability
from corereloc.capabilities.rows import functions, instructions
from corereloc.capabilities.rows.maps import JUMP_TABLES
from corereloc.loader import abi
from corereloc.loader.linkage import JumpTableUse, Linkage, per_linkage
from corereloc.loader.loaded import LoadedProgram
from corereloc.model.verdict import Finding
from corereloc.obj import insn
from corereloc.obj.object import Function
from corereloc.rules import support
from corereloc.rules.rule import Rule
from corereloc.rules.support import TURN_OFF, Need
from corereloc.rules.types import pointee_of
from corereloc.verifier import facts
from corereloc.verifier.flow import LONG_JUMP, flows_of, opcodes_of

RULE = Rule(
    "unsupported-instruction",
    title="the program has an instruction that is newer than the kernel",
    meaning="Most are refused even in dead code. The commonest is the fetching atomic add that "
    "clang emits for __sync_fetch_and_add() under -mcpu=v3, its default since version 20. "
    "Calls have dates too: subprograms, tail calls beside them, callbacks, kfuncs, and each form "
    "of a global function. On some architectures they came later than on x86-64.",
    fix="Compile with a lower -mcpu, or do as the finding says.",
)

_TAIL_CALL, _SPIN_LOCK = helper_number("bpf_tail_call"), helper_number("bpf_spin_lock")


def _having(capability: Capability, what: str, fix: str) -> Need:
    return Need(capability, what, f"the program has {what}", fix)


_OLDER_CPU = "compile with -mcpu=v3 or lower"
_INLINE = "mark its functions __always_inline"
_V2 = _having(instructions.LESS_THAN_JUMPS, "a jump from -mcpu=v2", "compile with -mcpu=v1")
_V4 = _having(instructions.ISA_V4, "an instruction from -mcpu=v4", _OLDER_CPU)
_JUMP32 = _having(
    instructions.JUMP32, "a 32-bit jump, from -mcpu=v3", "compile with -mcpu=v2 or lower"
)
_ATOMICS = _having(
    instructions.ATOMICS,
    "an atomic other than a plain add",
    "clang emits a fetching add for __sync_fetch_and_add() under -mcpu=v3; "
    "use -mcpu=v2, or __atomic_fetch_add() with __ATOMIC_RELAXED and its result unused",
)
_ORDERING = _having(instructions.ACQUIRE_RELEASE, "a load-acquire or store-release", _OLDER_CPU)
_MAY_GOTO = _having(instructions.MAY_GOTO, "may_goto", "use a bounded loop, or bpf_loop()")
_LOOPS = _having(instructions.LOOPS, "a loop", "unroll it")
_GLOBAL_DATA = _having(instructions.GLOBAL_DATA, "a global variable", "use an array map")
_LENGTH = _having(
    instructions.LARGE_PROGRAMS,
    f"over {instructions.MOST_INSTRUCTIONS_AT_FIRST:,} instructions",
    "split it into programs that tail-call one another",
)
_JUMP_TABLE = _having(JUMP_TABLES, "a jump table", "compile with -fno-jump-tables")
_CALLBACKS = _having(functions.CALLBACKS, "a callback", TURN_OFF)
_SUBPROGRAMS = _having(functions.SUBPROGRAMS, "a subprogram", _INLINE)
_TAIL_CALL_BESIDE = _having(
    functions.TAIL_CALLS_BESIDE_SUBPROGRAMS, "a tail call beside a subprogram", _INLINE
)

_BY_OPCODE = {
    **{
        insn.JMP | test | source: _V2
        for test in (insn.JLT, insn.JLE, insn.JSLT, insn.JSLE)
        for source in (0, insn.FROM_REGISTER)
    },
    **{op: _JUMP32 for op in range(256) if op & insn.CLASS_MASK == insn.JMP32},
    **{insn.STX | insn.MODE_ATOMIC | size: _ATOMICS for size in insn.SIZE_BYTES},
    **{insn.LDX | insn.MODE_MEMSX | size: _V4 for size in insn.SIZE_BYTES},
    insn.ALU64 | insn.END: _V4,
    LONG_JUMP: _V4._replace(capability=instructions.LONG_JUMPS),
    insn.JMP | insn.JCOND: _MAY_GOTO,
}
_NOTABLE = re.compile(b"[" + re.escape(bytes(_BY_OPCODE)) + b"]")


@per_linkage
def _needs(linkage: Linkage) -> dict[Function, dict[Need, int]]:
    """Each function's needs, with the first site of each."""
    obj = linkage.obj
    opcodes = opcodes_of(obj)
    found: dict[Function, dict[Need, int]] = {function: {} for function in obj.functions}
    for function, needs in found.items():
        for match in _NOTABLE.finditer(opcodes, function.start, function.end):
            site = match.start()
            need, operation = _BY_OPCODE[opcodes[site]], insn.imm(obj.code[site])
            if need is not _ATOMICS:
                needs.setdefault(need, site)
            elif operation:
                # A wide one passes for another atomic until it is reached.
                needs.setdefault(
                    need if insn.access_bytes(obj.code[site]) >= 4 else _ORDERING, site
                )
        if flows_of(obj)[function].has_loop:
            needs[_LOOPS] = function.start
    for site, reference in linkage.references.items():
        if isinstance(reference, Function):
            need = _CALLBACKS if opcodes[site] == insn.LD_IMM64 else _SUBPROGRAMS
            found[obj.function_of(site)].setdefault(need, site)
        elif isinstance(reference, JumpTableUse):
            found[obj.function_of(site)].setdefault(_JUMP_TABLE, site)
    return found


def _demand(program: LoadedProgram, need: Need, site: int) -> Iterator[Finding]:
    if not program.capabilities.has(need.capability):
        yield from support.demand(RULE, program.capabilities, need, program.obj.location_at(site))


@RULE.on_program
def _instructions(program: LoadedProgram) -> Iterator[Finding]:
    needs = _needs(program.linkage)
    for function in program.functions:
        for need, site in needs[function].items():
            yield from _demand(program, need, site)
    length = sum(function.end - function.start for function in program.functions)
    if length > instructions.MOST_INSTRUCTIONS_AT_FIRST:
        yield from _demand(program, _LENGTH, program.function.start)


@RULE.on_hazard(facts.GLOBAL_DATA)
def _global_data(program: LoadedProgram, _detail: None, site: int) -> Iterator[Finding]:
    return _demand(program, _GLOBAL_DATA, site)


@RULE.on_hazard(facts.NEW_ARITHMETIC)
def _new_arithmetic(program: LoadedProgram, _detail: None, site: int) -> Iterator[Finding]:
    return _demand(program, _V4, site)


@RULE.on_hazard(facts.ORDERED_ACCESS)
def _ordered_access(program: LoadedProgram, _detail: None, site: int) -> Iterator[Finding]:
    return _demand(program, _ORDERING, site)


@RULE.on_hazard(facts.HELPER)
def _tail_call(program: LoadedProgram, number: int, site: int) -> Iterable[Finding]:
    is_beside = number == _TAIL_CALL and len(program.functions) > 1
    return _demand(program, _TAIL_CALL_BESIDE, site) if is_beside else ()


@RULE.on_hazard(facts.HELPER)
def _lock_without_btf(program: LoadedProgram, number: int, site: int) -> Iterator[Finding]:
    if number == _SPIN_LOCK and program.owner.is_btf_refused:
        yield from _demand(program, support.need_of_btf("bpf_spin_lock", "a spin lock"), site)


@RULE.on_program
def _subprograms_without_btf(program: LoadedProgram) -> Iterator[Finding]:
    """This is checked for every instruction, reached or not."""
    if not program.owner.is_btf_refused:
        return
    for function in program.functions[1:]:
        if insn.make(insn.CALL, imm=_TAIL_CALL) in program.obj.code[function.start : function.end]:
            need = support.need_of_btf(function.name, f"the tail call in `{function.name}`")
            yield from _demand(program, need, function.start)


@RULE.on_program
def _externs(program: LoadedProgram) -> Iterator[Finding]:
    """These are checked for every instruction, reached or not."""
    for name, target, is_call, site in support.bound_externs(program):
        if target.kind == fmt.VAR:
            row, use = instructions.TYPED_KSYMS, "uses it as a typed ksym"
        elif is_call:
            row, use = functions.KFUNCS, "calls it as a kfunc"
        else:
            row, use = functions.KFUNC_ADDRESSES, "takes its address, as bpf_ksym_exists() does"
        cause = f"`{name}` exists, but the program {use}"
        yield from _demand(program, Need(row, name, cause, TURN_OFF), site)


def _prototype_needs(program: LoadedProgram, function: Function) -> Iterator[Need]:
    """At first a global function took only numbers and the context, and returned a number."""
    declared, name = program.linkage.declarations[function], function.name
    if not declared.referent.referent.bare.id:
        cause, fix = f"global `{name}` returns void", "make it static, or return a number"
        yield Need(functions.VOID_GLOBAL_FUNCTIONS, name, cause, fix)
    tags = program.linkage.tags.get(declared, ())
    for at, (parameter, type) in enumerate(declared.referent.parameters):
        pointee, own_tags = pointee_of(type), [text for place, text in tags if place == at]
        if pointee is None:
            continue
        cause = f"global `{name}` takes `{render.declaration(type, parameter)}`"
        if "arg:ctx" not in own_tags and pointee.name not in abi.CONTEXT_NAMES:
            yield Need(functions.POINTER_ARGUMENTS, name, cause, "make it static")
        # A kernel that reads no tag takes the argument as it is declared.
        if program.capabilities.has(functions.ARGUMENT_TAGS["arg:ctx"]):
            for tag in sorted(functions.ARGUMENT_TAGS.keys() & own_tags):
                tagged = f"{cause} with `__{tag.replace(':', '_')}`"
                yield Need(functions.ARGUMENT_TAGS[tag], name, tagged, "make it static")


@RULE.on_hazard(facts.GLOBAL_CALL)
def _global_prototype(program: LoadedProgram, function: Function, _site: int) -> Iterator[Finding]:
    if program.capabilities.has(functions.GLOBAL_FUNCTIONS):
        for need in _prototype_needs(program, function):
            yield from _demand(program, need, function.start)
