"""What a kernel's BPF can do, judged by its BTF where that tells, since vendors backport."""

from functools import cache, cached_property
from typing import NamedTuple

from corereloc.btf import format as fmt
from corereloc.btf.reader import Btf, Type
from corereloc.kernel.release import Version
from corereloc.kernel.target import Kernel


class Feature(NamedTuple):
    since: tuple[int, int]
    # A name that came with the feature, or in the same release: its kind, and the name.
    kind: int = fmt.VOID
    witness: str = ""
    # From this series on a kernel may have it, by a backport or because we could not date it.
    perhaps_since: tuple[int, int] | None = None
    # A stable release that was seen to have it.
    backported_by: Version | None = None


GLOBAL_DATA = Feature((5, 2), fmt.FUNC, "array_map_direct_value_addr")
JUMP32 = Feature((5, 1), fmt.STRUCT, "bpf_spin_lock")
LOOPS = Feature((5, 3), fmt.FUNC, "bpf_send_signal")
FROZEN_CONSTANTS = Feature((5, 5), fmt.STRUCT, "bpf_trampoline")
GLOBAL_FUNCTIONS = Feature((5, 6), fmt.STRUCT, "bpf_func_info_aux")
SLEEPABLE = Feature((5, 10), fmt.FUNC, "bpf_copy_from_user")
TYPED_KSYMS = Feature((5, 10), fmt.FUNC, "bpf_per_cpu_ptr")
LONG_KEYS = Feature((5, 11), fmt.FUNC, "bpf_get_current_task_btf")
SLEEPABLE_LSM_LIST = Feature((5, 11), fmt.FUNC, "bpf_lsm_is_sleepable_hook")
ATOMICS = Feature((5, 12), fmt.STRUCT, "btf_mod_pair")
SLEEPABLE_MAPS = Feature((5, 12), fmt.STRUCT, "btf_mod_pair")
POINTER_ARGUMENTS = Feature((5, 12), fmt.STRUCT, "btf_mod_pair")
KFUNCS = Feature((5, 13), fmt.STRUCT, "bpf_kfunc_desc")
CALLBACKS = Feature((5, 13), fmt.FUNC, "bpf_for_each_map_elem")
BTF_FLOAT = Feature((5, 13), fmt.FUNC, "btf_float_check_meta")
BTF_DECL_TAG = Feature((5, 16), fmt.FUNC, "btf_decl_tag_check_meta")
NARROW_SPILLS = Feature((5, 16), fmt.FUNC, "btf_decl_tag_check_meta", (5, 10), (5, 10, 223))
BTF_TYPE_TAG = Feature((5, 17), fmt.FUNC, "bpf_loop")
INTEGER_POINTER_ARGUMENTS = Feature((5, 17), fmt.FUNC, "bpf_loop")
XDP_FRAGMENTS = Feature((5, 18), fmt.FUNC, "bpf_xdp_get_buff_len")
LARGE_VALUES = Feature((6, 0), fmt.FUNC, "btf_enum64_check_meta")
BTF_ENUM64 = Feature((6, 0), fmt.FUNC, "btf_enum64_check_meta")
SLEEPABLE_UPROBES = Feature((6, 0), fmt.FUNC, "bpf_prog_array_free_sleepable")
STRUCT_ARGUMENTS = Feature((6, 1), fmt.FUNC, "bpf_user_ringbuf_drain")
KFUNC_ADDRESSES = Feature((6, 4), fmt.STRUCT, "bpf_iter_num")
STRUCT_OPS_LINKS = Feature((6, 4), fmt.STRUCT, "bpf_struct_ops_link")
EQUALITY_BY_RANGE = Feature((6, 4), fmt.STRUCT, "bpf_iter_num")
ISA_V4 = Feature((6, 6), fmt.FUNC, "bpf_map_sum_elem_count")
# Global functions are verified only if reached, take `arg:` tags, and two ranges can be compared.
VERIFIER_6_8 = Feature((6, 8), fmt.STRUCT, "bpf_subprog_arg_info")
MAY_GOTO = Feature((6, 9), fmt.STRUCT, "bpf_arena")
ARRAY_LOOKUPS_SUCCEED = Feature((6, 14), fmt.STRUCT, "bpf_timed_may_goto")
NO_EXIT_HOOKS_WITHOUT_RETURN = Feature((6, 15), backported_by=(6, 12, 117))
HELPERS_READ_ONLY = Feature((6, 14), fmt.STRUCT, "bpf_timed_may_goto")
ACQUIRE_RELEASE = Feature((6, 15), fmt.STRUCT, "bpf_timed_may_goto")
SHIFTED_CONTEXT = Feature((7, 1), fmt.STRUCT, "btf_layout")
# Constants survive a negation or a division, and a hook may read any pointer argument.
VERIFIER_7_2 = Feature((7, 2), perhaps_since=(6, 13))

_ALL = [value for value in globals().values() if isinstance(value, Feature)]

# Members of `struct pt_regs` that only one architecture has.
_REGISTER_NAMES = {
    "x86": {"orig_ax", "orig_rax", "orig_eax", "di", "rdi", "si", "rsi", "ax", "rax", "r15"},
    "arm64": {"syscallno", "pstate", "orig_x0", "stackframe"},
    "s390": {"orig_gpr2", "gprs", "psw"},
    "powerpc": {"orig_gpr3", "gpr", "nip"},
    "riscv": {"epc", "badaddr", "t6"},
    "loongarch": {"csr_era", "csr_badvaddr", "csr_crmd"},
    "arm": {"uregs"},
}


def architecture_of_registers(names: set[str]) -> str | None:
    best = max(_REGISTER_NAMES, key=lambda name: len(_REGISTER_NAMES[name] & names))
    return best if _REGISTER_NAMES[best] & names else None


def architecture_of(btf: Btf) -> str | None:
    """Tell the architecture that some types were written for, by its saved registers."""
    for name in ("pt_regs", "user_pt_regs"):
        for registers in btf.flavors(fmt.STRUCT, name)[:1]:
            return architecture_of_registers({member.name for member, _ in registers.fields()})
    return None


def _has_gap(struct: Type) -> bool:
    """Tell a struct with more room in it than its members and any padding account for."""
    used = sum(member.type.size or 0 for member in struct.members)
    return struct.size_or_id > 2 * used + 8 * (struct.vlen > 1)


class Features:
    def __init__(self, kernel: Kernel) -> None:
        self._kernel = kernel
        self._btf = kernel.btf
        self.has = cache(self._has)
        self.enumerators = cache(self._enumerators)

    def _is_witnessed(self, feature: Feature) -> bool:
        return bool(feature.witness and self._btf.find(feature.kind, feature.witness))

    @cached_property
    def series(self) -> tuple[int, int] | None:
        """The release's first two numbers or, failing that, the least that its features allow."""
        if bounds := self._kernel.version_bounds:
            return bounds[0][:2]
        return self._newest_witnessed

    @cached_property
    def _newest_witnessed(self) -> tuple[int, int] | None:
        return max((f.since for f in _ALL if self._is_witnessed(f)), default=None)

    @cached_property
    def series_bounds(self) -> tuple[tuple[int, int], tuple[int, int]] | None:
        """The oldest and newest upstream series that this kernel's BPF may be like."""
        if self.series is None:
            return None
        witnessed = self._newest_witnessed or self.series
        if self._kernel.version_bounds:
            # A vendor's backports make a release look older than its BPF is.
            return self.series, max(self.series, witnessed)
        major, minor = min((f.since for f in _ALL if f.since > witnessed), default=(99, 1))
        return self.series, (major, minor - 1) if minor else (major - 1, 99)

    @cached_property
    def is_minimized(self) -> bool:
        """Minimized BTF has no function or variable, and keeps only some members of a struct."""
        if self.is_whole or any(kind in self._btf.kinds for kind in (fmt.FUNC, fmt.VAR)):
            return False
        return not self._btf.kinds or any(map(_has_gap, self._btf.of_kind(fmt.STRUCT)))

    def lacks_program_type(self, name: str) -> bool:
        """This struct has two members for each type of program that is built in."""
        listing = self._btf.find(fmt.STRUCT, "bpf_ctx_convert") if self.is_whole else None
        stem = f"BPF_PROG_TYPE_{name.upper()}_"
        if listing is None or any(member.startswith(stem) for member in listing.names):
            return False
        return not self._btf.has_string(f"__ctx_convert{stem[:-1]}")

    @cached_property
    def _kfunc_ids(self) -> set[int]:
        return {tag.size_or_id for tag in self._btf.flavors(fmt.DECL_TAG, "bpf_kfunc")}

    def is_kfunc(self, function: Type) -> bool | None:
        """None if this BTF marks no kfunc at all."""
        own = (
            {tag.size_or_id for tag in function.btf.flavors(fmt.DECL_TAG, "bpf_kfunc")}
            if function.btf.module
            else self._kfunc_ids
        )
        return function.id in own if self._kfunc_ids else None

    @cached_property
    def is_whole(self) -> bool:
        """Whether this is all of a kernel's BTF. In a minimized one, absence means little."""
        return self._btf.find(fmt.ENUM, "bpf_func_id") is not None and bool(
            self.enumerators("bpf_func_id") and fmt.FUNC_PROTO in self._btf.kinds
        )

    @cached_property
    def lists_functions(self) -> bool:
        """Early pahole wrote types only."""
        return fmt.FUNC in self._btf.kinds

    @cached_property
    def architecture(self) -> str | None:
        return architecture_of(self._btf)

    def _has(self, feature: Feature) -> bool | None:
        """None if nothing tells."""
        if self._is_witnessed(feature) or (self.series and self.series >= feature.since):
            return True
        bounds, backport = self._kernel.version_bounds, feature.backported_by
        if bounds and backport and bounds[0][:2] == backport[:2] and bounds[0] >= backport:
            return True
        if (
            self.series_bounds
            and feature.perhaps_since
            and self.series_bounds[1] >= feature.perhaps_since
        ):
            return None
        return False if self.series and (self.is_whole or bounds) else None

    def _enumerators(self, enum: str) -> dict[int, str]:
        """Return an enum's names by value, without the sentinels that only count them."""
        found = self._btf.find(fmt.ENUM, enum)
        pairs = found.enumerators.items() if found else ()
        return {value: name for name, value in pairs if not name.startswith("__")}
