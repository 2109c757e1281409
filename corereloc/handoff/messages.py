"""The plain data that goes to the executor and comes back. For type checking only."""

from typing import NotRequired, TypedDict


class MapRequest(TypedDict):
    name: str
    type: str
    type_number: int
    key_size: int
    value_size: int
    max_entries: int
    flags: int
    extra: int
    numa_node: int
    key_type: int
    value_type: int
    # For struct_ops: the kernel's wrapper struct, and the module that has it.
    kernel_type: int
    module: str | None
    inner: "MapRequest | None"
    data: bytes | None
    freeze: bool
    map_slots: list[tuple[int, int]]
    program_slots: list[tuple[int, str]]


class ProgramRequest(TypedDict):
    name: str
    type: int
    attach_type: int
    flags: int
    target: int
    module: str | None
    code: bytes
    functions: bytes
    lines: bytes
    # Each is an instruction's index, and what that instruction waits for.
    maps: list[tuple[int, int]]
    module_symbols: list[tuple[int, str]]
    module_calls: list[tuple[int, str]]
    addresses: list[tuple[int, str]]


class Request(TypedDict):
    btf: bytes
    needs_btf: bool
    license: bytes
    kernel_version: int
    maps: list[MapRequest]
    alone: list[ProgramRequest]
    # The object's programs in one load, if that could end otherwise than each did alone.
    together: list[ProgramRequest]
    whole_log: bool
    test_run: bool


class Reply(TypedDict):
    # `map` if a map could not be made, else `alone` or `together` for a program.
    stage: str
    name: str
    errno: int
    log: str
    seconds: NotRequired[float]
    returned: NotRequired[int]
    # Why the kernel could not be asked.
    unasked: NotRequired[str]
