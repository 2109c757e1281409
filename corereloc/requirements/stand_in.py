"""A kernel of one upstream release, which has whatever an object asks for that no table dates."""

from functools import cached_property

from corereloc.btf import format as fmt
from corereloc.btf.types import Type
from corereloc.btf.writer import Writer
from corereloc.capabilities import dates
from corereloc.capabilities.architecture import FIXED_REGISTER_BYTES, REGISTER_NAMES
from corereloc.capabilities.evidence import KernelFiles, UpstreamRelease
from corereloc.capabilities.helper_names import NUMBERS
from corereloc.capabilities.kernel import Capabilities
from corereloc.capabilities.row import Series, series_of, version_of
from corereloc.capabilities.rows import all_rows
from corereloc.kernel.target import Kernel
from corereloc.loader import abi
from corereloc.loader.kconfig import SYSCALL_PREFIXES
from corereloc.loader.target import Target
from corereloc.model.loaders import LOADERS
from corereloc.model.privileges import capability_names
from corereloc.model.setup import Setup
from corereloc.obj.object import BpfObject, per_object
from corereloc.relo.relocation import CoreRelocation
from corereloc.relo.resolver import Candidates, Resolver
from corereloc.relo.spec import Element
from corereloc.verifier.hooks import SAMPLE_BYTES_AFTER_REGISTERS

_WRAPPER = "bpf_struct_ops_"
_KEYWORDS = {fmt.STRUCT: "struct", fmt.TYPEDEF: "typedef"}
# These take capabilities away.
_RESTRICTING_OPTIONS = ("CONFIG_PREEMPT_RT", "CONFIG_SECURITY_PERF_EVENTS_RESTRICT")
# Where the saved registers grow with releases, nothing is taken to lie past them.
_MOST_REGISTER_BYTES = 4096


def since_of(relocation: CoreRelocation) -> str | None:
    """Return the release that brought what a relocation names, if it is a part of BPF itself."""
    root = fmt.essential(relocation.root.name)
    named = [step.name for step in relocation.spec.steps if not isinstance(step, Element)]
    if not named:
        return dates.name_since(f"{_KEYWORDS.get(relocation.root.kind)} {root}")
    return dates.name_since(f"{root}.{fmt.essential(named[0])}")


class _OwnTypes(Resolver):
    """Resolves each relocation against the type that it was compiled with."""

    def __init__(self, kernel: Kernel, series: Series, guards_hold: bool) -> None:
        super().__init__(kernel)
        self._series = series
        self._guards_hold = guards_hold

    def candidates(self, relocation: CoreRelocation) -> Candidates:
        if since := since_of(relocation):
            exists = series_of(since) <= self._series
        else:
            exists = self._guards_hold or not relocation.is_guard
        return (relocation.root,) if exists and relocation.needs_target else ()


class _ReleaseFiles(UpstreamRelease, KernelFiles):
    is_complete = is_whole = True
    is_minimized = False

    def __init__(self, kernel: Kernel, release: str, architecture: str, unset: str) -> None:
        KernelFiles.__init__(self, kernel)
        UpstreamRelease.__init__(self, release, architecture)
        self.is_complete = True
        self._unset = unset
        self.options_asked: set[str] = set()

    def shows(self, name: str) -> bool | None:
        return None

    def is_set(self, option: str) -> bool | None:
        self.options_asked.add(option)
        return option not in (self._unset, *_RESTRICTING_OPTIONS)


class _ReleaseCapabilities(Capabilities):
    # So that no function is called missing.
    lists_functions = False


def _btf_of(series: Series, architecture: str, obj: BpfObject) -> bytes:
    writer = Writer(obj.byte_order)
    number = writer.add_int("long", 8)
    register = writer.string(min(REGISTER_NAMES[architecture]))
    size = FIXED_REGISTER_BYTES.get(architecture, _MOST_REGISTER_BYTES)
    writer.add(fmt.STRUCT, "pt_regs", size, [register, number, 0], vlen=1)
    if architecture in FIXED_REGISTER_BYTES:
        writer.add(fmt.STRUCT, "bpf_perf_event_data", size + SAMPLE_BYTES_AFTER_REGISTERS)
    for struct in dates.CONTEXT_BYTES:
        if context_bytes := dates.context_bytes(struct, series):
            writer.add(fmt.STRUCT, struct, context_bytes)
    known: list[int] = []
    for value, name in enumerate(abi.ATTACH_TYPES):
        if name in dates.ATTACH_TYPES and series_of(dates.ATTACH_TYPES[name]) > series:
            break
        known += [writer.string(f"BPF_{name.upper()}"), value]
    writer.add(fmt.ENUM, "bpf_attach_type", 4, known, vlen=len(known) // 2)
    if series >= series_of(dates.SYSCALL_WRAPPERS.get(architecture, "99.0")):
        name = f"__{SYSCALL_PREFIXES[architecture]}_sys_bpf"
        writer.add(fmt.FUNC, name, writer.add(fmt.FUNC_PROTO))
    return writer.finish()


def _hook(kind: int, name: str, obj: BpfObject) -> Type:
    """Make up a hook's type. Without a prototype, nothing is assumed of its arguments."""
    writer, prototype = Writer(obj.byte_order), 0
    if letters := dates.stable_prototype(name):
        number = writer.add_int("long", 8)
        pointees = {
            dates.TO_BYTES: 0,
            dates.TO_CONST_VOID: writer.add(fmt.CONST),
            dates.TO_INTEGER: number,
            dates.TO_POINTER: writer.add(fmt.PTR),
            dates.TO_STRUCT: writer.add(fmt.STRUCT),
        }
        ids = {letter: writer.add(fmt.PTR, "", pointee) for letter, pointee in pointees.items()}
        ids |= {dates.VOID: 0, dates.NUMBER: number}
        tail = [word for letter in letters[1:] for word in (0, ids[letter])]
        prototype = writer.add(fmt.FUNC_PROTO, "", ids[letters[0]], tail, vlen=len(letters) - 1)
    type_id = writer.add(kind, name, prototype)
    return Kernel(writer.finish()).btf[type_id]


@per_object
def _hooks_made(_obj: BpfObject) -> dict[tuple[int, str], Type]:
    return {}


@per_object
def _externs(obj: BpfObject) -> dict[tuple[int, str], Type]:
    declared = (type for kind in (fmt.FUNC, fmt.VAR) for type in obj.btf.of_kind(kind))
    externs = [type for type in declared if type.linkage == fmt.LINKAGE_EXTERN]
    return {(type.kind, fmt.essential(type.name)): type for type in reversed(externs)}


class _StandInKernel(Kernel):
    def __init__(self, release: str, architecture: str, obj: BpfObject) -> None:
        self._obj, self._release, self._series = obj, release, series_of(release)
        super().__init__(_btf_of(self._series, architecture, obj), f"Linux {release}")
        self.version_bounds = version_of(release), version_of(release)

    @cached_property
    def _uname(self) -> tuple[str | None, str | None]:
        return self._release, None

    def _has_come(self, since: str | None) -> bool:
        return since is None or series_of(since) <= self._series

    def find(self, kind: int, name: str) -> Type | None:
        if extern := _externs(self._obj).get((kind, name)):
            return extern if self._has_come(dates.kfunc_since(name)) else None
        if kind == fmt.STRUCT and name.startswith(_WRAPPER):
            operations = name.removeprefix(_WRAPPER)
            exists = self._has_come(dates.STRUCT_OPS.get(operations))
            return self._obj.btf.find(kind, operations) if exists else None
        if kind not in (fmt.FUNC, fmt.TYPEDEF):
            return self.btf.find(kind, name)
        hooks = _hooks_made(self._obj)
        # Tracepoints whose arguments look alike may share a prototype, and so a program array.
        key = kind, (kind == fmt.TYPEDEF and dates.stable_prototype(name)) or name
        if key not in hooks:
            hooks[key] = _hook(kind, name, self._obj)
        return hooks[key]


class StandIn(Target):
    """`guards_hold` answers every test for a kernel type. `unset` is an option to leave out."""

    def __init__(
        self,
        obj: BpfObject,
        setup: Setup,
        release: str,
        architecture: str,
        guards_hold: bool = True,
        unset: str = "",
    ) -> None:
        caps = None if setup.caps is None else capability_names(setup.caps)
        kernel = _StandInKernel(release, architecture, obj).restricted(caps, setup.lockdown)
        super().__init__(kernel)
        self.files = _ReleaseFiles(kernel, release, architecture, unset)
        self.capabilities = _ReleaseCapabilities(kernel, self.files)
        own_types = _OwnTypes(kernel, series_of(release), guards_hold)
        self.resolvers.update(dict.fromkeys(LOADERS, own_types))
        self._series, self._guards_hold = series_of(release), guards_hold

    def has(self, name: str) -> bool | None:
        function = name.removesuffix("()")
        is_helper = function.startswith("bpf_") and function.removeprefix("bpf_") in NUMBERS
        if is_helper or name in all_rows():
            return super().has(name)
        since = dates.name_since(name) or dates.kfunc_since(function)
        return series_of(since) <= self._series if since else self._guards_hold
