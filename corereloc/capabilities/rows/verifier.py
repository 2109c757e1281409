"""What a kernel's verifier knows and demands of the stack, of calls and of paths."""

from corereloc.capabilities.row import Capability, Probe, ProbeFunction, ProbeMap
from corereloc.capabilities.rows.functions import CALLBACKS
from corereloc.capabilities.rows.numbers import UP_TO_6_18, proves

# Before the limit became a million.
MOST_PROCESSED_AT_FIRST = 131_072
MOST_PENDING_BRANCHES = 8192

LOOK_UP = "r1 = 0; *(u64 *)(r10 - 8) = r1; r2 = r10; r2 += -8; r1 = map m; call bpf_map_lookup_elem"
_SPILL = "*(u64 *)(r10 - 8) = r6; r7 = *(u64 *)(r10 - 8)"


def _chain(frames: int, size: int, *, is_global: bool = False) -> Probe:
    """Each of a chain of functions uses `size` bytes of stack."""
    use = f"r0 = 0; *(u64 *)(r10 - {size}) = r0"
    names = [f"f{number}" for number in range(1, frames)]
    code = "".join(f"{use}; call {name}; exit; {name}: " for name in names)
    functions = tuple(ProbeFunction(name, is_global=is_global) for name in names)
    return Probe(f"{code}{use}; exit", "raw_tp", functions=functions)


CONSTANTS_SPILLED = Capability(
    "constants-spilled",
    "remembers a constant that is stored on the stack",
    "5.3",
    proves(f"r6 = 1; {_SPILL}; if r7 != 1 goto dead"),
)
BOUNDS_SPILLED = Capability(
    "bounds-spilled",
    "remembers the bounds of a number that is stored on the stack",
    "5.10",
    proves(f"r6 &= 7; {_SPILL}; if r7 > 7 goto dead"),
)
NARROW_SPILLS = Capability(
    "narrow-spills",
    "remembers a number that is stored on the stack in fewer than 8 bytes",
    "5.16",
    proves("w0 = 1; *(u32 *)(r10 - 8) = r0; r0 = *(u32 *)(r10 - 8); if r0 != 1 goto dead"),
    backports=("5.10.223", "5.15.160"),
)
IMMEDIATES_SPILLED = Capability(
    "immediates-spilled",
    "remembers a constant that one instruction stores on the stack",
    "6.3",
    proves("*(u64 *)(r10 - 8) = 1; r0 = *(u64 *)(r10 - 8); if r0 != 1 goto dead"),
    backports=("5.10.223", "6.1.176"),
)
ZEROS_SPILLED = Capability(
    "zeros-spilled",
    "remembers zeros on the stack beside a narrow store",
    "6.8",
    proves(
        "r0 = 0; *(u32 *)(r10 - 4) = r0; r0 = 1; *(u32 *)(r10 - 8) = r0; "
        "r0 = *(u32 *)(r10 - 4); if r0 != 0 goto dead"
    ),
)
ANY_NUMBER_SPILLED = Capability(
    "any-number-spilled",
    "applies a test of a number to its copy on the stack, and lets part of that be read back",
    "6.9",
    proves(
        "*(u64 *)(r10 - 8) = r6; if r6 > 9 goto end; r7 = *(u32 *)(r10 - 8); if r7 > 9 goto dead"
    ),
)
VARIABLE_STACK_ARGUMENTS = Capability(
    "variable-stack-arguments",
    "lets a helper be given the stack at a variable offset",
    "5.2",
    proves(
        "r0 = 0; *(u64 *)(r10 - 8) = r0; r6 &= 3; r1 = r10; r1 += -8; r1 += r6; r2 = 4; "
        "call bpf_get_current_comm"
    ),
)
VARIABLE_STACK_OFFSETS = Capability(
    "variable-stack-offsets",
    "lets an array on the stack be indexed by a variable",
    "5.12",
    proves("r0 = 0; *(u64 *)(r10 - 8) = r0; r6 &= 7; r6 += r10; r0 = *(u8 *)(r6 - 8)"),
    backports=("5.10.33",),
)
VARIABLE_STORES_END_SPILLS = Capability(
    "variable-stores-end-spills",
    "lets all of a word on the stack be read after a variable index has written part of it",
    "7.1",
    proves(
        "r0 = 5; *(u64 *)(r10 - 8) = r0; r6 &= 3; r6 += r10; *(u8 *)(r6 - 8) = r0; "
        "r0 = *(u8 *)(r10 - 1)"
    ),
    perhaps_since="7.0",
    backports=("6.12.117", "7.0.13"),
    lacked_by=("5.10.223", "6.1.176", *UP_TO_6_18, "6.19.14"),
    needs=(VARIABLE_STACK_OFFSETS,),
)
UNWRITTEN_STACK_READS = Capability(
    "unwritten-stack-reads",
    "lets a program read stack that it has not written, above some that it has",
    "6.4",
    proves("*(u64 *)(r10 - 16) = r6; r0 = *(u64 *)(r10 - 8)"),
    backports=("5.10.223", "6.1.176"),
)
UNTOUCHED_STACK_READS = Capability(
    "untouched-stack-reads",
    "lets a program read any stack that it has not written",
    "6.8",
    proves("r0 = *(u64 *)(r10 - 8)"),
    backports=("6.6.15",),
    lacked_by=("5.10.223", "6.1.176"),
)
HELPERS_READ_ONLY = Capability(
    "helpers-read-only",
    "remembers what is on the stack after a helper has only read it",
    "6.14",
    proves(
        f"{LOOK_UP}; r0 = *(u64 *)(r10 - 8); if r0 != 0 goto dead", ProbeMap("hash", key_size=8)
    ),
)

VALUES_NOT_NULL = Capability(
    "values-not-null",
    "knows that a map's value that was tested is not null",
    "5.8",
    proves(f"{LOOK_UP}; if r0 == 0 goto end; if r0 == 0 goto dead", ProbeMap("hash")),
)
EQUAL_POINTERS_NOT_NULL = Capability(
    "equal-pointers-not-null",
    "knows that a pointer is not null if it equals one that is not",
    "6.2",
    proves(
        f"{LOOK_UP}; if r0 == 0 goto end; r6 = r0; {LOOK_UP}; if r0 != r6 goto end; "
        "r0 = *(u8 *)(r0 + 0)",
        ProbeMap("hash"),
    ),
)
TRUSTED_NOT_NULL = Capability(
    "trusted-not-null",
    "knows that a trusted pointer is not null",
    "6.5",
    proves("r0 = *(u64 *)(r9 + 0); if r0 == 0 goto dead", section="tp_btf/task_newtask"),
)
MEMORY_NOT_NULL = Capability(
    "memory-not-null",
    "knows that a ring buffer's record, or other memory that was tested, is not null",
    "6.4",
    proves(
        "r1 = map m; r2 = 8; r3 = 0; call bpf_ringbuf_reserve; if r0 == 0 goto end; "
        "if r0 == 0 goto dead; r1 = r0; r2 = 0; call bpf_ringbuf_discard",
        ProbeMap("ringbuf", 0, 0, 1 << 16),
    ),
)
MAPS_NOT_NULL = Capability(
    "maps-not-null",
    "knows that a map's address is not null",
    "6.17",
    proves("r0 = map m; if r0 == 0 goto dead", ProbeMap("array")),
    backports=("6.12.117", "6.16.12"),
)
ARRAY_LOOKUPS_SUCCEED = Capability(
    "array-lookups-succeed",
    "knows that a lookup in an array with a constant key is not null",
    "6.14",
    proves(
        "r1 = 0; *(u32 *)(r10 - 8) = r1; r2 = r10; r2 += -8; r1 = map m; "
        "call bpf_map_lookup_elem; if r0 == 0 goto dead",
        ProbeMap("array"),
    ),
)
NULL_IN_A_REGISTER = Capability(
    "null-in-a-register",
    "takes a comparison with a register that holds 0 as a null test",
    "7.1",
    proves(f"{LOOK_UP}; r1 = 0; if r0 == r1 goto end; r0 = *(u8 *)(r0 + 0)", ProbeMap("hash")),
)

_PACKET = "r2 = *(u32 *)(r9 + 76); r3 = *(u32 *)(r9 + 80)"
PACKET_END_REMEMBERED = Capability(
    "packet-end-remembered",
    "remembers that a pointer was found to be past the packet's end",
    "5.11",
    proves(f"{_PACKET}; r2 += 8; if r2 <= r3 goto end; if r2 <= r3 goto dead", section="tc"),
    backports=("5.10.223",),
)
OFFSETS_FOLDED = Capability(
    "offsets-folded",
    "lets a variable offset be negative where a constant one makes up for it",
    "7.1",
    proves(
        "r6 &= 3; r6 += -4; r1 = value m; r1 += 4; r1 += r6; r0 = *(u8 *)(r1 + 0)",
        ProbeMap("array"),
    ),
)
POINTERS_BEFORE_THE_START = Capability(
    "pointers-before-the-start",
    "refuses a pointer before its buffer's start, even if the access's own offset leads back in",
    "7.1",
    proves("r1 = value m; r1 += -1; r0 = *(u8 *)(r1 + 1)", ProbeMap("array")),
    is_restriction=True,
)
DECLARED_ARGUMENTS_PASSED = Capability(
    "declared-arguments-passed",
    "expects a function's sixth parameter on the stack, even if the compiler has dropped one",
    "7.2",
    Probe(
        "call six; r0 = 0; exit; six: r0 = 0; exit",
        functions=(ProbeFunction("six", ("int",) * 6),),
    ),
    is_restriction=True,
)
CONSTANTS_INTO_CONTEXT = Capability(
    "constants-into-context",
    "lets one instruction store a constant in the context",
    "6.4",
    proves("*(u32 *)(r9 + 8) = 7", section="tc"),
)
SHIFTED_CONTEXT = Capability(
    "shifted-context",
    "lets a tracing program read its context through a pointer that was moved",
    "7.1",
    Probe("r1 += 8; r0 = *(u64 *)(r1 + 0); r0 = 0; exit", "raw_tp"),
)

_BUFFER = "r1 = 0; *(u64 *)(r10 - 8) = r1"
STRING_LENGTH_BOUNDED = Capability(
    "string-length-bounded",
    "knows that a helper that reads a string returns no more than its size",
    "4.18",
    proves(
        f"{_BUFFER}; r1 = r10; r1 += -8; r2 = 8; r3 = 0; call bpf_probe_read_kernel_str; "
        "if r0 s> 8 goto dead"
    ),
)
TASK_STACK_LENGTH_BOUNDED = Capability(
    "task-stack-length-bounded",
    "knows that bpf_get_task_stack() returns no more than its size",
    "5.13",
    proves(
        f"{_BUFFER}; r1 = *(u64 *)(r9 + 0); r2 = r10; r2 += -8; r3 = 8; r4 = 0; "
        "call bpf_get_task_stack; if r0 s> 8 goto dead",
        section="tp_btf/task_newtask",
    ),
)
CPU_NUMBER_BOUNDED = Capability(
    "cpu-number-bounded",
    "knows that a CPU's number is less than the machine's count of them",
    "6.7",
    proves("call bpf_get_smp_processor_id; if r0 > 100000 goto dead"),
    backports=("6.6.15",),
    lacked_by=("5.10.223", "6.1.176"),
)
CALLBACKS_ITERATED = Capability(
    "callbacks-iterated",
    "verifies a callback for every number of rounds, and not just once",
    "6.7",
    Probe(
        f"{_BUFFER}; r1 = 2; r2 = &f; r3 = r10; r3 += -8; r4 = 0; call bpf_loop; r0 = 0; exit; "
        "f: r0 = *(u64 *)(r2 + 0); if r0 == 0 goto +1; poison; r0 = 1; *(u64 *)(r2 + 0) = r0; exit",
        "raw_tp",
        functions=(ProbeFunction("f", ("int", "void *"), "long"),),
    ),
    backports=("6.6.15",),
    lacked_by=("6.1.176",),
    witnesses=("bpf_func_state.callback_depth",),
    needs=(CALLBACKS,),
    is_restriction=True,
)
CALLS_UNDER_A_LOCK = Capability(
    "calls-under-a-lock",
    "lets a program call its static functions while it holds a spin lock",
    "6.9",
    Probe(
        f"{LOOK_UP}; if r0 == 0 goto end; r6 = r0; r1 = r6; call bpf_spin_lock; call f; r1 = r6; "
        "call bpf_spin_unlock; end: r0 = 0; exit; f: r0 = 0; exit",
        "tc",
        (ProbeMap("array", is_typed=True, holds="bpf_spin_lock"),),
    ),
)
FRAMES_ROUNDED_TO_16 = Capability(
    "frames-rounded-to-16",
    "rounds each function's stack up to 16 bytes, and not to 32",
    "6.9",
    _chain(6, 72)._replace(section="tc"),
)
PRIVATE_STACKS = Capability(
    "private-stacks",
    "gives each function of a tracing program 512 bytes of stack of its own",
    "6.13",
    _chain(2, 512),
    architectures={"x86": "6.13", "arm64": "6.17", "s390": None},
    witnesses=("bpf_prog_aux.priv_stack_ptr",),
)
GLOBAL_CALLS_START_CHAINS = Capability(
    "global-calls-start-chains",
    "counts nested calls from the last global function",
    "7.1",
    _chain(18, 8, is_global=True),
)
DEEPER_CALLS = Capability("deeper-calls", "lets calls nest 16 deep, and not 8", "7.2", _chain(9, 8))
LOOPS_ENTERED_ANYWHERE = Capability(
    "loops-entered-anywhere",
    "allows a loop that is entered in its middle",
    "6.7",
    proves("r0 = 0; goto test; body: r0 += 1; test: if r0 < 4 goto body"),
    backports=("6.6.15",),
    lacked_by=("5.10.223", "6.1.176"),
)
IDLE_MAY_GOTO = Capability(
    "idle-may-goto",
    "allows a may_goto that jumps to the next instruction",
    "6.14",
    proves("may_goto +0"),
)
FRAME_KEPT_BY_ADDITION = Capability(
    "frame-kept-by-addition",
    "knows whose stack it is after a subprogram adds its frame pointer to a number",
    "7.3",
    Probe(
        "r0 = 1; *(u64 *)(r10 - 8) = r0; call f; exit; f: r0 = 2; *(u64 *)(r10 - 8) = r0; r1 = -8; "
        "r1 += r10; r0 = *(u64 *)(r1 + 0); if r0 == 2 goto +1; poison; exit",
        "raw_tp",
    ),
    backports=("6.12.117", "7.1.13", "7.2.12"),
    lacked_by=(*UP_TO_6_18, "6.19.14", "7.0.13"),
)
INNER_ARRAYS_NULLABLE = Capability(
    "inner-arrays-nullable",
    "wants a null test after any lookup in an inner array whose size may vary",
    "7.2",
    proves(
        f"{LOOK_UP}; if r0 == 0 goto end; r1 = 0; *(u32 *)(r10 - 8) = r1; r1 = r0; r2 = r10; "
        "r2 += -8; call bpf_map_lookup_elem; r0 = *(u8 *)(r0 + 0)",
        ProbeMap("array_of_maps", value_size=4, inner=ProbeMap("array", flags=1 << 12)),
    ),
    backports=("7.1.13",),
    needs=(ARRAY_LOOKUPS_SUCCEED,),
    is_restriction=True,
)
# The same release began to tell across a call which numbers matter, for which no probe is small.
CAREFUL_PRUNING = Capability(
    "careful-pruning",
    "heeds which numbers are copies of each other when it prunes a path",
    "6.5",
    proves("if r6 s> r7 goto +1; r7 = r6; if r7 > 9 goto end; if r6 > 9 goto dead"),
    witnesses=("bpf_verifier_env.bt",),
    is_restriction=True,
)
