"""Creates a request's maps and loads its programs. Nothing is pinned.

A request is carried out in steps that do not depend on each other, so any executor can take any
step. Only an executor that is given an attacher attaches, and only a guest gives it one.
"""

from __future__ import annotations

import errno
import mmap
import os
import struct
import time

from corereloc.handoff.attacher import RefusedError
from corereloc.handoff.bcc import FIRST_LOG_BYTES, Bcc, LoadContext, UnaskedError
from corereloc.handoff.privileges import Restriction

TYPE_CHECKING = False
if TYPE_CHECKING:
    from collections.abc import Iterator

    from corereloc.handoff.attacher import Attacher
    from corereloc.handoff.messages import MapRequest, ProgramRequest, Reply, Request

# Any other step is the number of a program to load alone.
MAPS, TOGETHER = -1, -2
# These remember the first program that uses them, so each load gets new ones.
CLAIMED_BY_FIRST_USER = (
    *("prog_array", "devmap", "devmap_hash", "cpumap"),
    *("cgroup_storage", "percpu_cgroup_storage"),
)

_LOG_TAIL_CHARACTERS = 3000
_MOST_LOG_BYTES = 1 << 28
# A guest puts off freeing the programs that it has loaded, until it holds this many descriptors.
_MOST_KEPT_OPEN = 500
# The map type of a jump table, and its value: the target, then room for the kernel's own use.
_INSN_ARRAY, _JUMP_TARGET = 34, struct.Struct("I12x")


def steps_of(request: Request) -> list[int]:
    together = [TOGETHER] if request["together"] else []
    return [MAPS, *range(len(request["alone"])), *together]


def _map_reply(error: _MapError) -> Reply:
    return {"stage": "map", "name": error.name, "errno": error.number, "log": ""}


def without_diagnosis(log: str) -> str:
    """From 7.3 the cause of a rejection is followed by pages that retell it, and by advice."""
    trace, found, rest = log.rpartition("\n\nVerification failed: ")
    figures = rest.rfind("\nverification time ")
    return trace + (rest[figures:] if figures >= 0 else "\n") if found else log


def _is_bare_denial(reply: Reply) -> bool:
    return reply["errno"] == errno.EPERM and reply["stage"] != "attach" and not reply["log"]


class _MapError(Exception):
    def __init__(self, name: str, number: int) -> None:
        super().__init__(name, number)
        self.name = name
        self.number = number


class Executor:
    def __init__(
        self, bcc: Bcc, attacher: Attacher | None = None, bad_modules: dict[str, str] | None = None
    ) -> None:
        """`bad_modules` says why some modules did not load."""
        self._bcc = bcc
        self._attacher = attacher
        self._bad_modules = bad_modules or {}
        self._modules: dict[str, int] | None = None
        self._kallsyms: bytes | None = None
        self._open: list[int] = []
        self._arenas: list[mmap.mmap] = []
        # The request whose BTF and maps are in the kernel now.
        self._current: Request | None = None
        self._btf = 0
        self._maps: list[int] = []
        # By number, the maps that could not be made, where the rest go on without them.
        self._refused: dict[int, _MapError] = {}

    def run(self, request: Request) -> Iterator[Reply]:
        try:
            for step in steps_of(request):
                for reply in self.run_step(request, step):
                    yield reply
                    if reply["stage"] == "map" and not self._refused:
                        return
        finally:
            self.close()

    def run_step(self, request: Request, step: int) -> Iterator[Reply]:
        mask = request.get("capabilities")
        denied = None
        with Restriction(mask):
            for reply in self._step(request, step):
                if mask is not None and _is_bare_denial(reply):
                    denied = denied or reply
                else:
                    yield reply
        if denied:
            # A security policy answers in the same way as a missing capability does.
            self.close()
            denied["lacks_capability"] = not any(map(_is_bare_denial, self._step(request, step)))
            self.close()
            yield denied

    def close(self) -> None:
        while self._arenas:
            self._arenas.pop().close()
        self._close_from(0)
        for descriptor in (self._modules or {}).values():
            os.close(descriptor)
        self._modules = self._current = None

    def _close_from(self, count: int) -> None:
        while len(self._open) > count:
            os.close(self._open.pop())

    def _step(self, request: Request, step: int) -> Iterator[Reply]:
        try:
            if self._current is not request:
                self._prepare(request)
            shared = len(self._open)
            try:
                if step == TOGETHER:
                    yield from self._together(request)
                elif step != MAPS:
                    yield from self._alone(request, request["alone"][step])
                else:
                    yield from map(_map_reply, self._refused.values())
                    if request["btf"] and not self._btf:
                        yield {"stage": "btf", "name": "", "errno": 0, "log": ""}
            finally:
                # Freeing a program takes a guest a tenth as long as loading it, so that can wait.
                # Maps that the step made may be large.
                is_small = len(self._open) == shared + 1 and shared < _MOST_KEPT_OPEN
                if not (self._attacher and is_small):
                    self._close_from(shared)
        except _MapError as error:
            yield _map_reply(error)
        except UnaskedError as error:
            yield {"stage": "map", "name": "", "errno": 0, "log": "", "unasked": str(error)}

    def _prepare(self, request: Request) -> None:
        self.close()
        btf = self._bcc.load_btf(request["btf"])
        if btf < 0 and (request["needs_btf"] or -btf in (errno.EPERM, errno.ENOMEM)):
            raise _MapError("the object's BTF", -btf)
        # Like libbpf, go on without BTF if the kernel will not have it.
        self._btf = max(btf, 0)
        if self._btf:
            self._open.append(btf)
        self._maps, self._refused = [], {}
        for number, wanted in enumerate(request["maps"]):
            try:
                self._maps.append(self._create(wanted))
            except _MapError as error:
                if not request.get("maps_on_demand"):
                    raise
                self._maps.append(-1)
                self._refused[number] = error
        for wanted, descriptor in zip(request["maps"], self._maps, strict=True):
            for key, number in wanted["map_slots"]:
                if min(descriptor, self._maps[number]) < 0:
                    continue
                value = struct.pack("i", self._maps[number])
                self._check(wanted, self._bcc.update(descriptor, key, value))
        self._current = request

    def _with_unclaimed(self, request: Request, numbers: set[int] | range) -> list[int]:
        """Return the maps, with a new one for each of these that a program would claim."""
        maps = self._maps[:]
        for number in numbers:
            is_claimed = request["maps"][number]["type"] in CLAIMED_BY_FIRST_USER
            if is_claimed and number not in self._refused:
                maps[number] = self._create(request["maps"][number])
        return maps

    def _alone(self, request: Request, program: ProgramRequest) -> Iterator[Reply]:
        maps = self._with_unclaimed(request, {number for _, number in program["maps"]})
        descriptor, reply = self._load(request, program, maps, "alone")
        if descriptor >= 0 and request["test_run"]:
            returned = self._bcc.test_run(descriptor)
            if returned is not None:
                reply["returned"] = returned
        yield reply
        if descriptor >= 0 and self._attacher and "attach" in program:
            reply = {"stage": "attach", "name": program["name"], "errno": 0, "log": ""}
            try:
                self._attacher.attach(descriptor, program["attach"])
            except RefusedError as error:
                reply["errno"], reply["step"] = error.number, error.step
                for name in self._bad_modules.keys() & program["attach"]["modules"]:
                    reply["unasked"] = self._why_not_loaded(name)
            yield reply

    def _together(self, request: Request) -> Iterator[Reply]:
        """Yield a reply for each program that is refused."""
        if "stand_ins" not in request or any(self._refusals(request, request["stand_ins"])):
            yield from self._refusals(request, request["together"])

    def _refusals(self, request: Request, programs: list[ProgramRequest]) -> Iterator[Reply]:
        maps = self._with_unclaimed(request, range(len(request["maps"])))
        loaded, alike = {}, {}
        for program in programs:
            # Most stand-ins are the same program under another name.
            form = None if program["functions"] else repr(program | {"name": ""})
            if form is None or form not in alike:
                alike[form], reply = self._load(request, program, maps, "together")
                if alike[form] < 0:
                    yield reply
            loaded[program["name"]] = alike[form]
        if any(descriptor < 0 for descriptor in loaded.values()):
            return
        for wanted, descriptor in zip(request["maps"], maps, strict=True):
            for key, name in (slot for slot in wanted["program_slots"] if slot[1] in loaded):
                result = self._bcc.update(descriptor, key, struct.pack("i", loaded[name]))
                if result < 0:
                    log = f"it does not fit program array {wanted['name']}"
                    yield {"stage": "together", "name": name, "errno": -result, "log": log}

    def _check(self, wanted: MapRequest, result: int) -> int:
        if result < 0:
            raise _MapError(wanted["name"], -result)
        return result

    def _why_not_loaded(self, module: str) -> str:
        return f"module {module} does not load in the guest: {self._bad_modules[module]}"

    def _module_btf(self, name: str | None) -> int:
        if name is None:
            return 0
        if name in self._bad_modules:
            raise UnaskedError(self._why_not_loaded(name))
        if self._modules is None:
            self._modules = self._bcc.module_btfs()
        if name not in self._modules:
            raise UnaskedError(
                f"module {name} is not loaded, or opening its BTF needs CAP_SYS_ADMIN"
            )
        return self._modules[name]

    def _create(self, wanted: MapRequest) -> int:
        inner = self._create(wanted["inner"]) if wanted["inner"] else 0
        module = self._module_btf(wanted["module"])
        is_typed = wanted["key_type"] or wanted["value_type"]
        btf = self._btf if is_typed or wanted["kernel_type"] else 0
        if fewer := wanted.get("fewer_entries"):
            # Only the kernel's consent to the size is wanted, and the memory is given back.
            trial = self._bcc.create_map(wanted, 0, inner, module)
            if trial != -errno.ENOMEM:
                os.close(self._check(wanted, trial))
            wanted = wanted | {"max_entries": fewer}
        descriptor = self._bcc.create_map(wanted, btf, inner, module)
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

    def _jump_table(self, targets: list[int]) -> int:
        table = self._bcc.create_untyped_map(_INSN_ARRAY, 4, _JUMP_TARGET.size, len(targets))
        if table < 0:
            raise _MapError(".jumptables", -table)
        self._open.append(table)
        results = [
            *(self._bcc.update(table, at, _JUMP_TARGET.pack(to)) for at, to in enumerate(targets)),
            self._bcc.call("bpf_map_freeze", table),
        ]
        if min(results) < 0:
            raise _MapError(".jumptables", -min(results))
        return table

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
            if number in self._refused:
                raise self._refused[number]
            struct.pack_into("i", code, 8 * at + 4, maps[number])
        for targets, users in program.get("jump_tables", ()):
            table = self._jump_table(targets)
            for at in users:
                struct.pack_into("i", code, 8 * at + 4, table)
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

    def _try(
        self, request: Request, program: ProgramRequest, maps: list[int], log_bytes: int
    ) -> tuple[int, str]:
        """Each try starts afresh, since one load uses up a jump table."""
        code, call_btfs = self._complete(program, maps)
        target_btf = self._module_btf(program["module"])
        context = LoadContext(
            request["license"], request["kernel_version"], self._btf, target_btf, call_btfs
        )
        if log_bytes:
            return self._bcc.load_with_trace(program, code, context, log_bytes)
        return self._bcc.load_program(program, code, context)

    def _verify(
        self, request: Request, program: ProgramRequest, maps: list[int]
    ) -> tuple[int, str]:
        """Tracing slows the verifier down, so it is asked for only to explain a rejection."""
        refusal = 0
        if not request["whole_log"]:
            refusal, log = self._try(request, program, maps, 0)
            if refusal >= 0:
                return refusal, log
        log_bytes = FIRST_LOG_BYTES
        while True:
            result, log = self._try(request, program, maps, log_bytes)
            if result != -errno.ENOSPC:
                return result, log
            # From 6.4 a full log keeps its end, which has the cause and the statistics.
            has_end = log.rstrip().rpartition("\n")[2].startswith("processed ")
            if (refusal and has_end) or log_bytes >= _MOST_LOG_BYTES:
                return refusal or result, log
            log_bytes *= 16

    def _load(
        self, request: Request, program: ProgramRequest, maps: list[int], stage: str
    ) -> tuple[int, Reply]:
        reply: Reply = {"stage": stage, "name": program["name"], "errno": 0, "log": ""}
        start = time.perf_counter()
        try:
            descriptor, log = self._verify(request, program, maps)
        except UnaskedError as error:
            reply["unasked"] = str(error)
            return -1, reply
        except _MapError as error:
            descriptor, log = -error.number, "its jump table cannot be made"
        reply["seconds"] = time.perf_counter() - start
        reply["errno"] = max(-descriptor, 0)
        if descriptor >= 0:
            self._open.append(descriptor)
        if request["whole_log"]:
            reply["log"] = log
        elif descriptor >= 0:
            # A guest's port is slow, and only the line with the figures is wanted.
            reply["log"] = log[log.rfind("\nprocessed ") + 1 :][-_LOG_TAIL_CHARACTERS:]
        else:
            reply["log"] = without_diagnosis(log)[-_LOG_TAIL_CHARACTERS:]
        return descriptor, reply
