"""Turns a capability's probe into a request for the executor."""

from array import array
from typing import TYPE_CHECKING

from corereloc.btf import format as fmt
from corereloc.btf.types import Type
from corereloc.btf.writer import Writer, pack_words
from corereloc.capabilities.architecture import architecture_of
from corereloc.capabilities.assembly import assemble
from corereloc.capabilities.row import Probe, ProbeFunction, ProbeMap
from corereloc.elf import ByteOrder
from corereloc.kernel.target import Kernel
from corereloc.loader import abi
from corereloc.loader.attach import subject_of
from corereloc.loader.kconfig import syscall_prefix, version_code
from corereloc.loader.sections import Hook, hook_for
from corereloc.obj import insn

if TYPE_CHECKING:
    from corereloc.handoff.messages import MapRequest, ProgramRequest, Request

# A struct_ops probe stands for this callback, which every kernel with struct_ops and TCP has.
_OPERATIONS, _CALLBACK = "tcp_congestion_ops", "ssthresh"
_SPECIAL_FIELD_BYTES = {"bpf_spin_lock": 4, "bpf_timer": 16, "bpf_wq": 16}


class MissingNameError(Exception):
    """The kernel's BTF lacks a hook, function, variable or member that a probe names."""


class _KernelNames:
    def __init__(self, kernel: Kernel) -> None:
        self._btf = kernel.btf

    def find(self, name: str, *kinds: int) -> Type:
        found = next(filter(None, (self._btf.find(kind, name) for kind in kinds)), None)
        if found is None:
            raise MissingNameError(name)
        return found

    def helper(self, name: str) -> int | None:
        helpers = self.find("bpf_func_id", fmt.ENUM).enumerators
        return helpers.get(f"BPF_FUNC_{name.removeprefix('bpf_')}")

    def type_id(self, name: str) -> int:
        return self.find(name, fmt.FUNC, fmt.VAR).id

    def offset(self, struct: str, member: str) -> int:
        path = self.find(struct, fmt.STRUCT).find_member(member)
        if path is None:
            raise MissingNameError(member)
        return sum(step.offset_bits for step in path) // 8


class _ProbeBtf:
    def __init__(self, byte_order: ByteOrder) -> None:
        self.writer = Writer(byte_order)
        self.int = self.writer.add_int("int", 4, fmt.INT_SIGNED)
        self._named = {"void": 0, "int": self.int, "long": self.writer.add_int("long", 8)}

    def struct(self, name: str, size: int, first_member: int) -> int:
        member = [self.writer.string("first"), first_member, 0]
        return self.writer.add(fmt.STRUCT, name, size, member, vlen=1)

    def _type(self, text: str) -> int:
        words = [word for word in text.split() if ":" not in word]
        if words[0] == "struct":
            type_id = self.struct(words[1], 8, self.int)
        else:
            type_id = self._named[words[0]]
        for _ in range(text.count("*")):
            type_id = self.writer.add(fmt.PTR, "", type_id)
        return type_id

    def function(self, function: ProbeFunction) -> int:
        writer, tail = self.writer, []
        for at, parameter in enumerate(function.parameters):
            tail += [writer.string(f"argument{at}"), self._type(parameter)]
        returned = self._type(function.returns)
        prototype = writer.add(fmt.FUNC_PROTO, "", returned, tail, vlen=len(function.parameters))
        type_id = writer.add(fmt.FUNC, function.name, prototype, vlen=int(function.is_global))
        for at, parameter in enumerate(function.parameters):
            for tag in (word for word in parameter.split() if ":" in word):
                writer.add(fmt.DECL_TAG, tag, type_id, [at])
        return type_id

    def value_of(self, wanted: ProbeMap) -> int:
        first = self.int
        if wanted.holds:
            first = self.struct(wanted.holds, _SPECIAL_FIELD_BYTES[wanted.holds], self.int)
        return self.struct("value", wanted.value_size, first)

    def add_sample(self, kind: int) -> None:
        if kind == fmt.FLOAT:
            self.writer.add(kind, "float", 4)
        elif kind == fmt.DECL_TAG:
            self.writer.add(kind, "tag", self.struct("tagged", 4, self.int), [insn.U32])
        elif kind == fmt.TYPE_TAG:
            self.writer.add(fmt.PTR, "", self.writer.add(kind, "tag", self.int))
        elif kind == fmt.ENUM64:
            self.writer.add(kind, "wide", 8, [self.writer.string("ONE"), 1, 0], vlen=1)
        elif kind == fmt.DATASEC:
            self.writer.add(kind, ".rodata", 4)


def _map_request(wanted: ProbeMap, btf: _ProbeBtf, names: _KernelNames) -> "MapRequest":
    is_typed = wanted.is_typed or bool(wanted.holds)
    wrapper = None
    if wanted.type == "struct_ops":
        wrapper = names.find(f"bpf_struct_ops_{_OPERATIONS}", fmt.STRUCT)
    is_constant = wanted.is_frozen and wanted.type == "array"
    data = pack_words([wanted.first_word], btf.writer.byte_order) if wanted.first_word else None
    return {
        "name": wanted.name,
        "type": wanted.type,
        "type_number": abi.MAP_TYPES.index(wanted.type),
        "key_size": wanted.key_size,
        "value_size": wrapper.size_or_id if wrapper else wanted.value_size,
        "max_entries": wanted.max_entries,
        "flags": wanted.flags | (abi.MAP_READ_ONLY_FOR_PROGRAMS if is_constant else 0),
        "extra": wanted.extra,
        "numa_node": 0,
        "key_type": btf.int if is_typed else 0,
        "value_type": btf.value_of(wanted) if is_typed else 0,
        "kernel_type": wrapper.id if wrapper else 0,
        "module": None,
        "inner": _map_request(wanted.inner, btf, names) if wanted.inner else None,
        "data": data,
        "freeze": wanted.is_frozen,
        "map_slots": [],
        "program_slots": [],
    }


def target_of(hook: Hook, kernel: Kernel) -> tuple[int, int]:
    """Return the type that a program is loaded against, and its attach type."""
    names = _KernelNames(kernel)
    if hook.program_type == "struct_ops":
        struct, _, callback = (hook.target or f"{_OPERATIONS}.{_CALLBACK}").partition(".")
        operations = names.find(struct, fmt.STRUCT)
        return operations.id, operations.names.index(callback)
    if hook.needs_btf_target and (subject := subject_of(hook)):
        return names.find(subject[1], subject[0]).id, hook.attach_number
    return 0, hook.attach_number


def request_for(probe: Probe, kernel: Kernel) -> "Request":
    names, order = _KernelNames(kernel), kernel.byte_order
    code, labels, map_uses = assemble(probe.code, names)
    btf, map_names = _ProbeBtf(order), [wanted.name for wanted in probe.maps]
    btf.add_sample(probe.btf_kind)
    functions = []
    if probe.functions:
        functions += [0, btf.function(ProbeFunction("probe"))]
    for function in sorted(probe.functions, key=lambda function: labels[function.name]):
        functions += [labels[function.name], btf.function(function)]
    maps = [_map_request(wanted, btf, names) for wanted in probe.maps]

    def program(section: str) -> "ProgramRequest":
        prefix = syscall_prefix(kernel, architecture_of(kernel.btf))
        hook = hook_for(section.format(syscall=prefix))
        assert hook
        target, attach_type = target_of(hook, kernel)
        return {
            "name": section,
            "type": abi.PROGRAM_TYPES.index(hook.program_type),
            "attach_type": attach_type,
            "flags": hook.flags,
            "target": target,
            "module": None,
            "code": insn.encode(array("Q", code), order),
            "functions": pack_words(functions, order),
            "lines": b"",
            "maps": [(at, map_names.index(name)) for at, name in map_uses],
            "module_symbols": [],
            "module_calls": [],
            "addresses": [],
        }

    programs = [program(section) for section in (probe.section, probe.beside) if section]
    bounds = kernel.version_bounds
    return {
        "btf": btf.writer.finish(),
        "needs_btf": bool(probe.btf_kind or probe.functions),
        "license": probe.license.encode(),
        "kernel_version": version_code(bounds[1]) if bounds else 0,
        "maps": maps,
        "alone": [] if probe.beside else programs,
        "together": programs if probe.beside else [],
        "whole_log": False,
        "test_run": False,
    }
