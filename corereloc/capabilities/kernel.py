"""All that one kernel can do, for the loader, the verifier model and the rules to ask."""

from functools import cache, cached_property

from corereloc.btf import format as fmt
from corereloc.btf.types import Type
from corereloc.capabilities.evidence import NEWEST_SERIES, KernelFiles
from corereloc.capabilities.inference import Inference
from corereloc.capabilities.rows.maps import REALTIME_REFUSES_TIMERS
from corereloc.kernel.target import Kernel


class Capabilities(Inference):
    def __init__(self, kernel: Kernel, files: KernelFiles | None = None) -> None:
        self.files = files or KernelFiles(kernel)
        super().__init__(self.files)
        self._btf = kernel.btf
        self.architecture = self.files.architecture
        self.level = self.files.level
        self.enumerators = cache(self._enumerators)

    @property
    def is_whole(self) -> bool:
        return self.files.is_whole

    @property
    def is_minimized(self) -> bool:
        return self.files.is_minimized

    @property
    def is_newer_than_table(self) -> bool:
        return self.level is not None and self.level.series > NEWEST_SERIES

    @cached_property
    def is_realtime(self) -> bool:
        return self.files.is_complete and bool(self.is_built(REALTIME_REFUSES_TIMERS))

    @cached_property
    def page_bytes(self) -> int | None:
        """A swap area's header is one page long."""
        header = self._btf.find(fmt.UNION, "swap_header")
        return header.size if header else None

    @cached_property
    def lists_functions(self) -> bool:
        """Early pahole wrote types only."""
        return fmt.FUNC in self._btf.kinds

    @cached_property
    def _kfunc_ids(self) -> set[int]:
        return {tag.size_or_id for tag in self._btf.flavors(fmt.DECL_TAG, "bpf_kfunc")}

    def is_kfunc(self, function: Type) -> bool | None:
        """None if this BTF marks no kfunc at all."""
        if not self._kfunc_ids:
            return None
        if function.btf.module:
            tags = function.btf.flavors(fmt.DECL_TAG, "bpf_kfunc")
            return any(tag.size_or_id == function.id for tag in tags)
        return function.id in self._kfunc_ids

    def _enumerators(self, enum: str) -> dict[int, str]:
        """Return an enum's names by value, without the sentinels that only count them."""
        found = self._btf.find(fmt.ENUM, enum)
        pairs = found.enumerators.items() if found else ()
        return {value: name for name, value in pairs if not name.startswith("__")}
