"""What a kernel's own files show. Nothing here knows of any one capability."""

from collections.abc import Iterable, Mapping
from functools import cached_property
from itertools import accumulate
from typing import NamedTuple

from corereloc.btf import format as fmt
from corereloc.btf.types import Type
from corereloc.capabilities.architecture import architecture_of
from corereloc.capabilities.landmarks import LANDMARKS
from corereloc.capabilities.row import Series, series_of, version_of
from corereloc.kernel.release import Version
from corereloc.kernel.target import Kernel

ANY_PATCH_LEVEL = 999
NEWEST_SERIES = series_of(next(reversed(LANDMARKS)))
# A whole kernel has several times as many, and no object or minimized BTF comes near.
_FEWEST_KERNEL_TYPES = 10_000
_KEYWORDS = {"struct": fmt.STRUCT, "typedef": fmt.TYPEDEF, "var": fmt.VAR}


class Level(NamedTuple):
    """The upstream release that a kernel's BPF is like."""

    series: Series
    # The least and greatest stable release of that series that it may be like.
    patch_levels: tuple[int, int] = (0, ANY_PATCH_LEVEL)
    # Whether it is known to be of that series, and not an older kernel with backports.
    is_native: bool = False
    # Whether it is known to be such an older kernel, whose vendor may have left parts out.
    is_backported: bool = False

    @property
    def lowest(self) -> Version:
        return *self.series, self.patch_levels[0]

    @property
    def highest(self) -> Version:
        return *self.series, self.patch_levels[1]


class Evidence:
    """A kernel of which nothing is known. Each answer is None where nothing tells."""

    level: Level | None = None
    architecture: str | None = None
    # Whether the BTF is all of a real kernel's, so that what it lacks means something.
    is_complete = False
    measured: Mapping[str, bool] = {}

    def shows(self, name: str) -> bool | None:
        """Tell whether the BTF has a name, written as in a row."""
        return None

    def shows_any(self, names: Iterable[str]) -> bool | None:
        answers = {self.shows(name) for name in names}
        if True in answers:
            return True
        return False if False in answers else None

    def is_set(self, option: str) -> bool | None:
        return None


class UpstreamRelease(Evidence):
    """A release with no files, built with every option that it needs."""

    def __init__(self, release: str, architecture: str = "x86") -> None:
        major, minor, patch = version_of(release)
        self.level = Level((major, minor), (patch, patch), is_native=True)
        self.architecture = architecture

    def is_set(self, option: str) -> bool | None:
        return True


def _has_gap(struct: Type) -> bool:
    """Tell a struct with more room in it than its members and any padding account for."""
    used = sum(member.type.size or 0 for member in struct.members)
    padding = 8 if struct.vlen > 1 else 0
    return struct.size_or_id > 2 * used + padding


class KernelFiles(Evidence):
    def __init__(self, kernel: Kernel) -> None:
        self._kernel = kernel
        self._btf = kernel.btf
        self._shown: dict[str, bool | None] = {}
        self._names_in: dict[str, frozenset[str]] = {}
        self.measured = kernel.measured
        self.is_complete = len(self._btf.kinds) >= _FEWEST_KERNEL_TYPES and bool(
            self._btf.find(fmt.STRUCT, "task_struct") and fmt.FUNC_PROTO in self._btf.kinds
        )
        self.architecture = architecture_of(self._btf)
        self.level = self._level()

    @cached_property
    def is_whole(self) -> bool:
        """Whether a missing type, hook or helper is missing from the kernel too."""
        helpers = self._btf.find(fmt.ENUM, "bpf_func_id")
        has_helpers = helpers is not None and helpers.vlen > 0
        return self.is_complete or (has_helpers and fmt.FUNC_PROTO in self._btf.kinds)

    @cached_property
    def is_minimized(self) -> bool:
        """Minimized BTF has no function or variable, and keeps only some members of a struct."""
        if self.is_whole or any(kind in self._btf.kinds for kind in (fmt.FUNC, fmt.VAR)):
            return False
        return not self._btf.kinds or any(map(_has_gap, self._btf.of_kind(fmt.STRUCT)))

    def names_in(self, type_name: str) -> frozenset[str]:
        """Return the members or enumerators of a type; none if the type is missing."""
        if type_name not in self._names_in:
            names: list[str] = []
            if found := self._btf.find(fmt.STRUCT, type_name):
                names = found.names
                if "" in names:
                    names = [member.name for member, _ in found.fields()]
            elif found := self._btf.find(fmt.ENUM, type_name):
                names = found.names
            self._names_in[type_name] = frozenset(names)
        return self._names_in[type_name]

    def shows(self, name: str) -> bool | None:
        if name not in self._shown:
            self._shown[name] = self._look_for(name)
        return self._shown[name]

    def _look_for(self, name: str) -> bool | None:
        if name.endswith("()"):
            return True if self._btf.find(fmt.FUNC, name.removesuffix("()")) else None
        if " " in name:
            keyword, type_name = name.split()
            is_there = self._btf.find(_KEYWORDS[keyword], type_name) is not None
        else:
            type_name, member, *inner = name.split(".")
            is_there = member in self.names_in(type_name)
            if self.is_whole and self._btf.find(fmt.ENUM, type_name):
                return is_there
            if is_there and inner:
                holder = self._btf.find(fmt.STRUCT, type_name)
                path = holder.find_member(member) if holder else None
                inside = path[-1].type.bare if path else None
                is_there = bool(inside and inside.kind == fmt.STRUCT and inner[0] in inside.names)
        return is_there if is_there or self.is_complete else None

    def is_set(self, option: str) -> bool | None:
        if config := self._kernel.config:
            return config.get(option) is not None
        if option == "CONFIG_KALLSYMS_ALL":
            # Without it the table has code alone. System.map has data either way.
            symbols = self._kernel.symbols
            return False if symbols and not symbols.count("init_task") else None
        return None

    def _series_by_landmarks(self) -> Series | None:
        """Return the series that the fewest landmarks disagree with.

        A vendor takes some from later series, and a later kernel drops some of the earlier ones.
        """
        if not (self.is_complete and self.shows("struct bpf_prog_aux")):
            return None
        votes = (1 if any(map(self.shows, names)) else -1 for names in LANDMARKS.values())
        scores = list(accumulate(votes))
        return series_of(list(LANDMARKS)[scores.index(max(scores))])

    def _level(self) -> Level | None:
        shown, named = self._series_by_landmarks(), self._kernel.version_bounds
        if named is None:
            return Level(shown) if shown else None
        low, high = named
        series = low[:2]
        if shown is None or (shown <= series and _landmark_before(series) == shown):
            return Level(series, (low[2], high[2]), is_native=True)
        # A name that claims a later series than the BTF shows is wrong.
        return Level(shown, is_backported=series < shown)

    @cached_property
    def version_bounds(self) -> tuple[Version, Version] | None:
        """The least and greatest that LINUX_KERNEL_VERSION can be."""
        named = self._kernel.version_bounds
        if self.level is None or (named and named[0][:2] <= self.level.series):
            return named
        if self.level.series >= NEWEST_SERIES:
            return None
        return (0, 0, 0), (*self.level.series, 255)


def _landmark_before(series: Series) -> Series:
    """Return the series that the landmarks would show for a kernel of this one."""
    return max((s for s in map(series_of, LANDMARKS) if s <= series), default=series_of("4.4"))
