"""Creates a request's maps and loads its programs. Nothing is attached or pinned."""

from __future__ import annotations

import errno
import mmap
import os
import struct
import time

from corereloc.handoff.bcc import Bcc, LoadContext, UnaskedError

TYPE_CHECKING = False
if TYPE_CHECKING:
    from collections.abc import Iterator

    from corereloc.handoff.messages import MapRequest, ProgramRequest, Reply, Request

_LOG_TAIL_CHARACTERS = 3000
# These remember the first program that uses them, so each load gets new ones.
_CLAIMED_BY_FIRST_USER = ("prog_array", "cgroup_storage", "percpu_cgroup_storage")


class _MapError(Exception):
    def __init__(self, name: str, number: int) -> None:
        super().__init__(name, number)
        self.name = name
        self.number = number


class Executor:
    def __init__(self, bcc: Bcc) -> None:
        self._bcc = bcc
        self._modules: dict[str, int] | None = None
        self._kallsyms: bytes | None = None
        self._open: list[int] = []
        self._arenas: list[mmap.mmap] = []

    def run(self, request: Request) -> Iterator[Reply]:
        try:
            yield from self._run(request)
        except _MapError as error:
            yield {"stage": "map", "name": error.name, "errno": error.number, "log": ""}
        except UnaskedError as error:
            yield {"stage": "map", "name": "", "errno": 0, "log": "", "unasked": str(error)}
        finally:
            while self._arenas:
                self._arenas.pop().close()
            self._close_from(0)
            for descriptor in (self._modules or {}).values():
                os.close(descriptor)
            self._modules = None

    def _close_from(self, count: int) -> None:
        while len(self._open) > count:
            os.close(self._open.pop())

    def _run(self, request: Request) -> Iterator[Reply]:
        btf = self._bcc.load_btf(request["btf"])
        if btf < 0 and (request["needs_btf"] or btf == -errno.EPERM):
            raise _MapError("the object's BTF", -btf)
        # Like libbpf, go on without BTF if the kernel will not have it.
        self._open += [btf] * (btf > 0)
        btf = max(btf, 0)
        maps = [self._create(wanted, btf) for wanted in request["maps"]]
        for wanted, descriptor in zip(request["maps"], maps, strict=True):
            for key, number in wanted["map_slots"]:
                self._check(
                    wanted, self._bcc.update(descriptor, key, struct.pack("i", maps[number]))
                )
        shared = len(self._open)
        for stage, programs in [
            *(("alone", [p]) for p in request["alone"]),
            ("together", request["together"]),
        ]:
            own = [
                self._create(wanted, btf)
                if wanted["type"] in _CLAIMED_BY_FIRST_USER
                else descriptor
                for wanted, descriptor in zip(request["maps"], maps, strict=True)
            ]
            loaded = {}
            for program in programs:
                loaded[program["name"]], reply = self._load(request, program, own, btf, stage)
                yield reply
            if stage == "together" and all(descriptor > 0 for descriptor in loaded.values()):
                yield from self._fill_program_arrays(request, own, loaded)
            self._close_from(shared)

    def _fill_program_arrays(
        self, request: Request, maps: list[int], loaded: dict[str, int]
    ) -> Iterator[Reply]:
        for wanted, descriptor in zip(request["maps"], maps, strict=True):
            for key, name in wanted["program_slots"]:
                result = (
                    self._bcc.update(descriptor, key, struct.pack("i", loaded[name]))
                    if name in loaded
                    else 0
                )
                if result < 0:
                    log = f"it does not fit program array {wanted['name']}"
                    yield {"stage": "together", "name": name, "errno": -result, "log": log}

    def _check(self, wanted: MapRequest, result: int) -> int:
        if result < 0:
            raise _MapError(wanted["name"], -result)
        return result

    def _module_btf(self, name: str | None) -> int:
        if name is None:
            return 0
        if self._modules is None:
            self._modules = self._bcc.module_btfs()
        if name not in self._modules:
            raise UnaskedError(
                f"module {name} is not loaded, or opening its BTF needs CAP_SYS_ADMIN"
            )
        return self._modules[name]

    def _create(self, wanted: MapRequest, btf: int) -> int:
        inner = self._create(wanted["inner"], btf) if wanted["inner"] else 0
        module = self._module_btf(wanted["module"])
        is_typed = wanted["key_type"] or wanted["value_type"]
        descriptor = self._bcc.create_map(
            wanted, btf if is_typed or wanted["kernel_type"] else 0, inner, module
        )
        if descriptor < 0 and is_typed:
            descriptor = self._bcc.create_map(wanted, 0, inner, module)
        self._open.append(self._check(wanted, descriptor))
        if wanted["data"]:
            value = wanted["data"].ljust(wanted["value_size"], b"\0")
            self._check(wanted, self._bcc.update(descriptor, 0, value))
        if wanted["freeze"]:
            self._check(wanted, self._bcc.call("bpf_map_freeze", descriptor))
        # The verifier wants an arena's user address, which comes from `extra` or from a mapping.
        if wanted["type"] == "arena" and not wanted["extra"]:
            try:
                self._arenas.append(mmap.mmap(descriptor, wanted["max_entries"] * mmap.PAGESIZE))
            except OSError as error:
                raise _MapError(wanted["name"], error.errno or errno.EINVAL) from None
        return descriptor

    def _address(self, name: str) -> int:
        if self._kallsyms is None:
            with open("/proc/kallsyms", "rb") as file:
                self._kallsyms = b"\n" + file.read().replace(b"\t", b"\n")
        end = self._kallsyms.find(b" %s\n" % name.encode())
        line = self._kallsyms[self._kallsyms.rfind(b"\n", 0, end) : end]
        return int(line.split()[0], 16) if end >= 0 else 0

    def _complete(self, program: ProgramRequest, maps: list[int]) -> tuple[bytes, list[int]]:
        """Return the instructions with descriptors and addresses in them, and the kfuncs' BTFs."""
        code, call_btfs = bytearray(program["code"]), []
        for at, number in program["maps"]:
            struct.pack_into("i", code, 8 * at + 4, maps[number])
        for at, module in program["module_symbols"]:
            struct.pack_into("i", code, 8 * at + 12, self._module_btf(module))
        for at, module in program["module_calls"]:
            if self._module_btf(module) not in call_btfs:
                call_btfs.append(self._module_btf(module))
            struct.pack_into("h", code, 8 * at + 2, call_btfs.index(self._module_btf(module)) + 1)
        for at, name in program["addresses"]:
            upper, lower = divmod(self._address(name), 1 << 32)
            struct.pack_into("I", code, 8 * at + 4, lower)
            struct.pack_into("I", code, 8 * at + 12, upper)
        return bytes(code), call_btfs

    def _load(
        self, request: Request, program: ProgramRequest, maps: list[int], btf: int, stage: str
    ) -> tuple[int, Reply]:
        reply: Reply = {"stage": stage, "name": program["name"], "errno": 0, "log": ""}
        try:
            code, call_btfs = self._complete(program, maps)
            target_btf = self._module_btf(program["module"])
        except UnaskedError as error:
            reply["unasked"] = str(error)
            return -1, reply
        context = LoadContext(
            request["license"], request["kernel_version"], btf, target_btf, call_btfs
        )
        start = time.perf_counter()
        descriptor, log = self._bcc.load_program(program, code, context, request["whole_log"])
        reply["seconds"] = time.perf_counter() - start
        reply["errno"] = max(-descriptor, 0)
        reply["log"] = log if request["whole_log"] else log[-_LOG_TAIL_CHARACTERS:]
        if descriptor >= 0:
            self._open.append(descriptor)
            if request["test_run"] and (returned := self._bcc.test_run(descriptor)) is not None:
                reply["returned"] = returned
        return descriptor, reply
