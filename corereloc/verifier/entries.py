"""Where a call may lead, besides to the next instruction."""

from typing import NamedTuple

from corereloc.obj.object import Function
from corereloc.verifier.values import Value

# It runs in a new frame, and its result is the call's.
STATIC = "static"
# It is verified on its own: the program, a global function, or a callback that runs later.
ALONE = "alone"
# A helper runs it any number of times before it returns.
CALLBACK = "callback"
# The call steps an iterator, so the loop around it has no bound that the verifier counts.
ITERATOR = "iterator"
NO_RETURN = "no return"
# The program that a subprogram tail-calls returns to that subprogram's caller.
MAY_RETURN = "may return"
# What a kfunc lets its callback return is not modelled.
ANY_RESULT = (-(1 << 63), (1 << 63) - 1)


class Entry(NamedTuple):
    how: str
    function: Function | None = None
    arguments: tuple[Value, ...] = ()
    # What a callback may return, and how often it may run.
    results: tuple[int, int] | None = None
    most_rounds: int | None = None
