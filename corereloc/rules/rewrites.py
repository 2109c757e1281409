"""How to write a program so that old and new verifiers both accept it.

tests/differential/test_rewrites.py shows each at work on real kernels.
"""

from corereloc.capabilities.row import Capability
from corereloc.capabilities.rows import numbers, pointers, results, verifier
from corereloc.verifier import demands

BOUND_LAST = (
    "bound the number last, against a constant: `barrier_var(n); n &= SIZE - 1;` or "
    "`barrier_var(n); if (n >= SIZE) return 0;`, with `n` an unsigned 64-bit variable"
)
BOUND_AFTER_RELOAD = (
    "read the number back into a variable, and then mask it: `barrier_var(n); n &= SIZE - 1;`"
)
SIZE_FROM_ONE = (
    "make the size one more than a masked number: `n -= 1; barrier_var(n); n &= SIZE - 1; n += 1;`"
)
ZERO_FIRST = "give the whole variable a value first, with `= {}` or __builtin_memset()"
TEST_FOR_NULL = (
    "keep the pointer in a variable, and test that very variable just before its use: "
    "`barrier_var(p); if (!p) return 0;`"
)
CHECK_PACKET_AGAIN = (
    "after the last call and the last variable offset, take `data` and `data_end` from the "
    "context again, mask the offset, and compare the very pointer that is then read with the end"
)
COPY_TO_STACK = (
    "copy the bytes to a variable on the stack first, with bpf_probe_read_kernel() if they are "
    "the kernel's"
)
USE_A_MAP = "keep the array in a per-CPU map's value or a global variable, and not on the stack"
STORE_A_REGISTER = "put the constant in a variable and call barrier_var() on it before the store"
CLAMP_RESULT = (
    "return constants, or end with a test of the result against both limits, after barrier_var()"
)
INLINE_UNDER_LOCK = "mark the function __always_inline, or call it outside the lock"
RELEASE_ALWAYS = "release it on every path, also on those that a constant seems to rule out"
DROP_PARAMETER = (
    "remove the parameter that is unused or constant, or make the function __always_inline"
)
MAKE_STATIC = "make the function static"
SHORTEN_LOOP = (
    "lower the loop's bound, or move its body into a global function, which is verified only once"
)

_BY_CAPABILITY = {
    numbers.INEQUALITY_NARROWS: SIZE_FROM_ONE,
    verifier.HELPERS_READ_ONLY: BOUND_AFTER_RELOAD,
    verifier.CONSTANTS_SPILLED: BOUND_AFTER_RELOAD,
    verifier.BOUNDS_SPILLED: BOUND_AFTER_RELOAD,
    verifier.NARROW_SPILLS: BOUND_AFTER_RELOAD,
    verifier.IMMEDIATES_SPILLED: BOUND_AFTER_RELOAD,
    verifier.ZEROS_SPILLED: BOUND_AFTER_RELOAD,
    verifier.ANY_NUMBER_SPILLED: BOUND_AFTER_RELOAD,
    verifier.CALLBACKS_ITERATED: BOUND_AFTER_RELOAD,
    verifier.VARIABLE_STACK_OFFSETS: USE_A_MAP,
    verifier.VARIABLE_STACK_ARGUMENTS: USE_A_MAP,
    verifier.VARIABLE_STORES_END_SPILLS: USE_A_MAP,
    pointers.ANY_MEMORY_AS_KEY: COPY_TO_STACK,
    pointers.OBJECTS_AS_MEMORY: COPY_TO_STACK,
    pointers.PLAIN_POINTERS_FOLLOWED: COPY_TO_STACK,
    pointers.READS_ACROSS_UNIONS: COPY_TO_STACK,
    pointers.NULLABLE_SIGNAL_INFORMATION: COPY_TO_STACK,
    pointers.NULLABLE_OBJECT_ARGUMENTS: TEST_FOR_NULL,
    pointers.GLOBAL_CALLS_MOVE_THE_PACKET: CHECK_PACKET_AGAIN,
    pointers.TAIL_CALLS_MOVE_THE_PACKET: CHECK_PACKET_AGAIN,
    pointers.LAST_TAIL_CALL_KEEPS_THE_PACKET: CHECK_PACKET_AGAIN,
    results.LSM_RESULTS: CLAMP_RESULT,
}
_ABOUT_NUMBERS = (
    demands.IN_BOUNDS,
    demands.BOUNDED_OFFSET,
    demands.NOT_BEFORE_START,
    demands.BOUNDED_SIZE,
)
_BY_DEMAND = {
    **dict.fromkeys(_ABOUT_NUMBERS, BOUND_LAST),
    demands.NONZERO_SIZE: SIZE_FROM_ONE,
    demands.WRITTEN: ZERO_FIRST,
    demands.NOT_NULL: TEST_FOR_NULL,
    demands.NOT_NULL_ARGUMENT: TEST_FOR_NULL,
    demands.MEMBER: COPY_TO_STACK,
    demands.CONSTANT_INTO_CONTEXT: STORE_A_REGISTER,
    demands.RESULT: CLAMP_RESULT,
    demands.ARGUMENT_VALUE: CLAMP_RESULT,
    demands.NO_LOCK: INLINE_UNDER_LOCK,
    demands.RELEASED: RELEASE_ALWAYS,
    demands.STACK_DEPTH: USE_A_MAP,
    demands.ALL_ARGUMENTS: DROP_PARAMETER,
    demands.SIZED_PARAMETER: MAKE_STATIC,
    demands.ENDS: BOUND_LAST,
    demands.FEW_INSTRUCTIONS: SHORTEN_LOOP,
    demands.FEW_BRANCHES: SHORTEN_LOOP,
}


def rewrite_for(demand: str, cause: Capability | None, *, is_packet: bool) -> str | None:
    by_cause = _BY_CAPABILITY.get(cause) if cause else None
    if demand in _ABOUT_NUMBERS:
        if is_packet:
            return CHECK_PACKET_AGAIN
        if by_cause == BOUND_AFTER_RELOAD:
            return by_cause
    return _BY_DEMAND.get(demand, by_cause)
