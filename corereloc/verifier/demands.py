"""What an instruction demands of the state, and the record of a demand that is not met."""

from typing import NamedTuple

IN_BOUNDS = "in bounds"
BOUNDED_OFFSET = "bounded offset"
NOT_BEFORE_START = "not before the start"
CONSTANT_OFFSET = "constant offset"
ALIGNED = "aligned"
WRITTEN = "written"
UNSPOILT = "unspoilt"
WRITABLE = "writable"
NOT_NULL = "not null"
POINTER = "pointer"
WHOLE_POINTER = "whole pointer"
POINTER_OUTLIVES = "pointer outlives"
PLAIN_ARITHMETIC = "plain arithmetic"
SET_REGISTER = "set register"
CONTEXT_FIELD = "context field"
CONSTANT_INTO_CONTEXT = "constant into context"
MEMBER = "member"
ALL_ARGUMENTS = "all arguments"
ARGUMENT_TYPE = "argument type"
NOT_NULL_ARGUMENT = "not null argument"
SIZED_PARAMETER = "sized parameter"
VALID_INSTRUCTION = "valid instruction"
LOOP_ENTERED_AT_TOP = "loop entered at top"
ARGUMENT_VALUE = "argument value"
TRUSTED = "trusted"
BOUNDED_SIZE = "bounded size"
NONZERO_SIZE = "nonzero size"
CONSTANT_SIZE = "constant size"
RESULT = "result"
RELEASED = "released"
NO_LOCK = "no lock"
OUTSIDE_RCU = "outside RCU"
STACK_DEPTH = "stack depth"
CALL_DEPTH = "call depth"
PRIVILEGE = "privilege"
# These three are about the walk as a whole.
ENDS = "ends"
FEW_INSTRUCTIONS = "few instructions"
FEW_BRANCHES = "few branches"


class Rejection(NamedTuple):
    demand: str
    site: int
    # What it is about, such as a buffer or a helper's argument.
    what: str = ""
    # The least and the greatest that the verifier takes as possible, and as allowed.
    possible: tuple[int, int] | None = None
    allowed: tuple[int, int] | None = None
    # The relocation or variable that gave the number.
    why: object = None
    # The verifier may know better, by something that we cannot know.
    is_doubtful: bool = False
