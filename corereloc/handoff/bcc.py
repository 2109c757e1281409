"""bcc's library, and the libbpf calls that come with it, through ctypes.

The distribution's Python module is invisible in a virtual environment and lacks these calls.
"""

from __future__ import annotations

import _thread
import ctypes
import errno
import os
import struct
import sys

TYPE_CHECKING = False
if TYPE_CHECKING:
    from collections.abc import Callable

    from corereloc.handoff.messages import MapRequest, ProgramRequest

# Unlike libbcc.so, it does not bring LLVM with it.
LIBRARY = "libbcc_bpf.so.0"

_STATS_ONLY, _TRACE = 4, 1
FIRST_LOG_BYTES = 1 << 20
# struct bpf_prog_load_opts as libbpf 1.0 has it, and where its func_info_cnt is.
_LOAD_OPTIONS = struct.Struct("N9IPPIIPIIIIP")
_FUNCTION_COUNT_AT = struct.calcsize("N9IPP")
_MAP_OPTIONS = struct.Struct("N6IQII")
_BCC_MAP = struct.Struct("P11I0P")
_RUN_OPTIONS = struct.Struct("NPPIIPPIIIiIIII")
_RETURNED_AT = struct.calcsize("NPPIIPPII")
_BTF_INFO = struct.Struct("QIIQII")


class UnaskedError(Exception):
    """The library cannot put this question to the kernel."""


def _buffer(data: bytes) -> ctypes.Array[ctypes.c_char]:
    return ctypes.create_string_buffer(data, len(data) + 1)


class _Silence:
    """bcc prints its failures to standard error, which all threads share."""

    def __init__(self) -> None:
        self._lock = _thread.allocate_lock()
        self._callers = self._kept = 0

    def __enter__(self) -> None:
        with self._lock:
            self._callers += 1
            if self._callers == 1:
                self._kept, sink = os.dup(2), os.open(os.devnull, os.O_WRONLY)
                os.dup2(sink, 2)
                os.close(sink)

    def __exit__(self, *_: object) -> None:
        with self._lock:
            self._callers -= 1
            if not self._callers:
                os.dup2(self._kept, 2)
                os.close(self._kept)


SILENCE = _Silence()


class Bcc:
    """Calls return a descriptor, or a negative errno."""

    def __init__(self) -> None:
        self._library = ctypes.CDLL(LIBRARY, use_errno=True)
        self._log = ctypes.create_string_buffer(FIRST_LOG_BYTES)
        # bcc 0.25 changed its arguments under the same soname, as it moved to libbpf 1.0.
        if not hasattr(self._library, "libbpf_bpf_prog_type_str"):
            raise OSError("it is older than bcc 0.25")

    def call(self, name: str, *arguments: object) -> int:
        function: Callable[..., int] = getattr(self._library, name)
        result = function(*arguments)
        return result if result >= 0 else -(ctypes.get_errno() or errno.EINVAL)

    def _quietly(self, name: str, *arguments: object) -> int:
        with SILENCE:
            return self.call(name, *arguments)

    def load_btf(self, data: bytes) -> int:
        return self.call("bpf_btf_load", data, ctypes.c_size_t(len(data)), None)

    def module_btfs(self) -> dict[str, int]:
        """Open the BTF of each loaded module."""
        found: dict[str, int] = {}
        number, name = ctypes.c_uint32(), ctypes.create_string_buffer(64)
        while self.call("bpf_btf_get_next_id", number, ctypes.byref(number)) == 0:
            descriptor = self.call("bpf_btf_get_fd_by_id", number)
            if descriptor < 0:
                continue
            info = _buffer(_BTF_INFO.pack(0, 0, 0, ctypes.addressof(name), len(name), 0))
            size = ctypes.c_uint32(_BTF_INFO.size)
            self.call("bpf_obj_get_info_by_fd", descriptor, info, ctypes.byref(size))
            if _BTF_INFO.unpack_from(info)[-1] and name.value.decode() not in found:
                found[name.value.decode()] = descriptor
            else:
                os.close(descriptor)
        return found

    def create_map(self, wanted: MapRequest, btf: int, inner: int, module: int) -> int:
        kind, flags, node = wanted["type_number"], wanted["flags"], wanted["numa_node"]
        entries = wanted["max_entries"]
        if wanted["type"] == "perf_event_array":
            entries = entries or self.call("libbpf_num_possible_cpus")
        sizes = wanted["key_size"], wanted["value_size"], entries
        types = (btf, wanted["key_type"], wanted["value_type"]) if btf else (0, 0, 0)
        kernel_type = wanted["kernel_type"]
        if not (wanted["extra"] or module):
            name = _buffer(b"")
            fields = (
                ctypes.addressof(name),
                kind,
                flags,
                *sizes,
                node,
                *types,
                0,
                inner or kernel_type,
            )
            return self._quietly("bcc_create_map_xattr", _buffer(_BCC_MAP.pack(*fields)), True)
        # bcc forwards neither of these.
        if module and self.call("libbpf_minor_version") < 4:
            raise UnaskedError("a module's struct_ops needs libbpf 1.4 under bcc")
        tail = struct.pack("i0Q", module) if module else b""
        size = _MAP_OPTIONS.size + len(tail)
        options = _MAP_OPTIONS.pack(
            size, *types, kernel_type, inner, flags, wanted["extra"], node, 0
        )
        return self.call(
            "bpf_map_create", kind, None, *map(ctypes.c_uint32, sizes), _buffer(options + tail)
        )

    def create_untyped_map(self, kind: int, key_size: int, value_size: int, entries: int) -> int:
        return self.call("bpf_map_create", kind, None, key_size, value_size, entries, None)

    def update(self, descriptor: int, key: int, value: bytes) -> int:
        key_bytes = struct.pack("Q" if struct.pack("H", 1)[0] else "I4x", key)
        return self.call("bpf_map_update_elem", descriptor, key_bytes, value, ctypes.c_uint64(0))

    def load_program(
        self, wanted: ProgramRequest, code: bytes, context: LoadContext
    ) -> tuple[int, str]:
        """Return the descriptor, and a log that has only the verifier's statistics."""
        self._log[0] = b"\0"
        # bcc forwards no module's BTF.
        if context.target_btf or context.call_btfs:
            return self._load_plainly(wanted, code, context, _STATS_ONLY), self._log_text()
        options = context.options(wanted, _STATS_ONLY)
        # With a name, bcc would look up an attach target of its own choosing.
        arguments = (wanted["type"], None, context.license, code, options, len(code))
        result = self._quietly("bcc_prog_load_xattr", *arguments, self._log, len(self._log), True)
        # bcc answers EINVAL by trying again without func_info, which makes global functions
        # static and can turn a rejection into a pass.
        (functions,) = struct.unpack_from("I", options, _FUNCTION_COUNT_AT)
        if not functions and context.btf and wanted["functions"]:
            if result >= 0:
                os.close(result)
            result = -errno.EINVAL
        return result, self._log_text()

    def load_with_trace(
        self, wanted: ProgramRequest, code: bytes, context: LoadContext, log_bytes: int
    ) -> tuple[int, str]:
        """Like `load_program`, with the path that the verifier took. ENOSPC asks for more room."""
        if len(self._log) < log_bytes:
            self._log = ctypes.create_string_buffer(log_bytes)
        self._log[0] = b"\0"
        return self._load_plainly(wanted, code, context, _TRACE | _STATS_ONLY), self._log_text()

    def _load_plainly(
        self, wanted: ProgramRequest, code: bytes, context: LoadContext, level: int
    ) -> int:
        options, count = context.options(wanted, level, self._log), ctypes.c_size_t(len(code) // 8)
        return self.call(
            "bpf_prog_load", wanted["type"], None, context.license, code, count, options
        )

    def _log_text(self) -> str:
        return self._log.value.decode(errors="backslashreplace")

    def test_run(self, descriptor: int) -> int | None:
        options = _buffer(_RUN_OPTIONS.pack(_RUN_OPTIONS.size, *[0] * 14))
        if self.call("bpf_prog_test_run_opts", descriptor, options) < 0:
            return None
        return int(struct.unpack_from("i", options, _RETURNED_AT)[0])


class LoadContext:
    """What a load needs besides the program. It keeps alive the memory that options point to."""

    def __init__(
        self, license: bytes, version: int, btf: int, target_btf: int, call_btfs: list[int]
    ) -> None:
        self.license = license
        self.version = version
        self.btf = btf
        self.target_btf = target_btf
        self.call_btfs = call_btfs
        self._alive: list[object] = []

    def _address(self, data: bytes) -> int:
        """The kernel only reads these, so they need no copy."""
        self._alive.append(data)
        return int.from_bytes(bytes(ctypes.c_char_p(data)), sys.byteorder) if data else 0

    def options(
        self, wanted: ProgramRequest, level: int, log: ctypes.Array[ctypes.c_char] | None = None
    ) -> ctypes.Array[ctypes.c_char]:
        functions, lines = (wanted["functions"], wanted["lines"]) if self.btf else (b"", b"")
        # Index 0 of the array stands for vmlinux.
        btfs = struct.pack(f"4x{len(self.call_btfs)}i", *self.call_btfs) if self.call_btfs else b""
        return _buffer(
            _LOAD_OPTIONS.pack(
                *(_LOAD_OPTIONS.size, 0, wanted["attach_type"], self.btf, wanted["flags"], 0),
                *(self.version, wanted["target"], 0, self.target_btf, self._address(btfs)),
                *(self._address(functions), len(functions) // 8, 8 if functions else 0),
                *(self._address(lines), len(lines) // 16, 16 if lines else 0),
                *(level, len(log) if log else 0, ctypes.addressof(log) if log else 0),
            )
        )
