"""A kernel as a target: its BTF, and the release, config, symbols and modules that came with it.

Each part is read only when first asked for. A part that was not supplied is None, which is
not the same as empty.
"""

import copy
import os
from collections.abc import Iterator, Mapping
from functools import cached_property, partial
from typing import TYPE_CHECKING, NamedTuple

from corereloc import files, guard
from corereloc.btf import format as fmt
from corereloc.btf.reader import Btf
from corereloc.btf.types import Type
from corereloc.elf import ByteOrder
from corereloc.errors import InputError
from corereloc.files import Buffer
from corereloc.kernel import cache, forms, image, origin, symbols
from corereloc.kernel.config import Config, config_text
from corereloc.kernel.modules import Modules
from corereloc.kernel.release import Version, release_from_name, version_bounds

if TYPE_CHECKING:
    from corereloc.kernel.capture import Capture
    from corereloc.kernel.kallsyms import Table
    from corereloc.kernel.linked import LinkedImage
    from corereloc.kernel.policy import Policy
    from corereloc.kernel.tracepoints import Formats, Tracepoints

# Less BTF than this, as a minimized kernel has, is read through sooner than it could be indexed.
_INDEXED_BYTES = 64 << 10


class Extras(NamedTuple):
    """Parts of a kernel that are supplied by hand."""

    kconfig: str | None = None
    symbols: str | None = None
    modules: tuple[str, ...] = ()
    # The kernel has no BTF of its own, and this one serves CO-RE only.
    external_btf: bool = False

    def require_present(self) -> None:
        """A misspelt path is an error even where this run has no use for the part."""
        for path in filter(None, (self.kconfig, self.symbols, *self.modules)):
            with files.failing_as_input(path):
                os.stat(path)


class _Facts(NamedTuple):
    """What unwrapping a container tells, other than the BTF."""

    pointer_size: int | None = None
    banner: tuple[str, str] | None = None
    inner_release: str | None = None
    is_btfhub: bool = False
    is_archive: bool = False


class Kernel:
    def __init__(
        self, source: str | bytes, label: str | None = None, extras: Extras | None = None
    ) -> None:
        self.extras = extras or Extras()
        self.extras.require_present()
        if isinstance(source, bytes):
            self.label, self.path = label or "<kernel bytes>", None
            self._cache = cache.Entry(None)
            data: Buffer = source
        else:
            self.label = label or source
            self.path = os.path.join(source, "vmlinux") if os.path.isdir(source) else source
            if self.path != source and not os.path.exists(self.path):
                raise InputError(
                    source, "is a folder with no vmlinux", "give it to `matrix --kernels`"
                )
            identity = cache.identity(self.path)
            data = files.read(self.path, lazily=True)
            self._cache = _entry_for(self.path, identity, data)
        self.origin = origin.Origin(data, self.label, self.path)
        self._facts = _Facts()
        self._capture: Capture | None = None
        self._caps: frozenset[str] | None = None
        self._lockdown: str | None = None
        if self.origin.form == forms.CAPTURE:
            from corereloc.kernel import capture

            self._capture = capture.Capture(data, self.label, self._cache)
            self._facts = _Facts(self._capture.manifest.pointer_size)
            data = self._capture.part(capture.BTF)
        elif self.origin.form != forms.BTF:
            self._facts = _Facts(*self._cache.remember_value("unwrapped", self._read_facts))
            self.origin.is_archive = self._facts.is_archive
            data = self._cache.remember("btf", lambda: self._extracted[0][:])
        self.btf = Btf(
            data[:],
            self.label,
            pointer_size=self._facts.pointer_size,
            remember=self._cache.remember_words if len(data) >= _INDEXED_BYTES else None,
        )
        self.byte_order: ByteOrder = self.btf.byte_order
        with guard.apart() as self.inputs:
            note_files([self.path] if self.path else [], self.extras)

    @cached_property
    def _extracted(self) -> tuple[Buffer, int | None]:
        data, pointer_size = image.extract_btf(self.origin.kernel, self.label)
        return data[: fmt.read_header(data, self.label).size], pointer_size

    def _read_facts(self) -> tuple[int | None, tuple[str, str] | None, str | None, bool, bool]:
        name = self.origin.image_name
        inner = name if name and name != self.path else None
        return (
            self._extracted[1],
            image.banner(self.origin.kernel),
            release_from_name(f"/{inner}") if inner else None,
            inner is not None and inner.endswith(".btf"),
            self.origin.is_archive,
        )

    @property
    def measured(self) -> Mapping[str, bool]:
        """Each capability probe's result on this kernel, by name. Only a capture has any."""
        return self._capture.manifest.measured if self._capture else {}

    @property
    def is_of_machine(self) -> bool:
        """It runs here, or was captured where it ran. So what it lacks is really absent."""
        return self._capture.manifest.is_of_machine if self._capture else self.origin.is_running

    def restricted(self, caps: frozenset[str] | None, lockdown: str | None) -> "Kernel":
        """Return this kernel as a process with just these capabilities finds it, locked down."""
        if caps is None and lockdown is None:
            return self
        twin = copy.copy(self)
        twin._caps, twin._lockdown = caps, lockdown
        vars(twin).pop("policy", None)
        return twin

    @cached_property
    def policy(self) -> "Policy":
        from corereloc.kernel.policy import configured, observed

        policy = self._capture.manifest.policy if self._capture else configured(self.config)
        if self.origin.is_running:
            from corereloc.kernel import live

            policy = observed(policy, live.lockdown(), live.active_lsms(), {})
        return policy.locked_down(self._lockdown)._replace(caps=self._caps)

    @cached_property
    def boot_image(self) -> bytes:
        return self._cache.remember(
            "image", lambda: image.bootable(self.origin.boot_image, self.label)[:]
        )

    @property
    def unwrapped_image(self) -> bytes:
        """The kernel inside the boot image. The cache unpacks it several times as fast."""
        wrapped = self.boot_image
        if forms.form_of(wrapped) in (forms.ELF, forms.FLAT_IMAGE):
            return wrapped
        entry = cache.Entry(self._cache.key, compresses=True)
        return entry.remember("unwrapped-image", lambda: image.unwrap(wrapped, self.label)[:])

    @cached_property
    def external_btf(self) -> bool:
        """BTFHub's archives are mostly of kernels with no BTF of their own, but not all."""
        if self._capture and self._capture.manifest.external_btf:
            return True
        if self.extras.external_btf:
            return True
        # This function serves /sys/kernel/btf, and is built only along with a kernel's own BTF.
        return self._facts.is_btfhub and not self.btf.has_string("btf_vmlinux_init")

    @cached_property
    def _uname(self) -> tuple[str | None, str | None]:
        if self._capture:
            return self._capture.manifest.release, None
        if self.origin.is_running:
            return os.uname().release, os.uname().version
        named = release_from_name(self.path) if self.path else None
        return self._facts.banner or (self._facts.inner_release or named, None)

    @property
    def release(self) -> str | None:
        return self._uname[0]

    @cached_property
    def version_bounds(self) -> tuple[Version, Version] | None:
        if self._capture:
            return self._capture.manifest.version_bounds
        stated = self.config.stated_version if self.config else None
        return version_bounds(self.release or "", self._uname[1], stated)

    @cached_property
    def config(self) -> Config | None:
        if self._capture and not self.extras.kconfig:
            return self._capture.config()
        if path := self.extras.kconfig or self.origin.config_path(self.release):
            return Config(config_text(files.read(path), path))
        if self.origin.form == forms.BTF:
            return None

        def read() -> str | None:
            data = self.origin.packed_config(self.release)
            return config_text(data, self.label) if data else None

        entry = self._cache.extended(self.origin.companions(self.release))
        text = entry.remember_value("config", read)
        return Config(text) if text else None

    @cached_property
    def symbols(self) -> symbols.Symbols | None:
        table = b""
        if path := self.extras.symbols:
            table = _listed_symbols(path)
            if not table:
                raise symbols.none_listed(path)
        elif self._capture:
            table = self._capture.symbols()
        elif self.origin.form != forms.BTF:
            table = self._cache.remember("hookable-symbols", self._packed_symbols)
        if not (table or self._capture) and (path := self.origin.symbols_path(self.release)):
            table = _listed_symbols(path)
        return symbols.Symbols(table) if table else None

    @cached_property
    def _own_symbols(self) -> "Table | None":
        from corereloc.kernel import kallsyms

        return kallsyms.read_table(self.origin.kernel, self.byte_order)

    @cached_property
    def _linked(self) -> "LinkedImage | None":
        from corereloc.kernel.linked import linked_image

        table = self._own_symbols
        return linked_image(self.origin.kernel, table, self.label) if table else None

    @cached_property
    def tracepoints(self) -> "Tracepoints | None":
        """Its trace events, if it came as a capture or as an image whose tables we can read."""
        from corereloc.kernel import tracepoints

        def read() -> "Formats | None":
            linked = self._linked
            return tracepoints.formats_in(linked, self.btf) if linked else None

        formats = None
        if self._capture:
            formats = self._capture.tracepoints()
        elif self.origin.form != forms.BTF:
            formats = self._cache.remember_value("trace-events", read)
        return tracepoints.Tracepoints(formats) if formats else None

    def _packed_symbols(self) -> bytes:
        from corereloc.kernel.probeable import marked_from_image

        # The image's own table is the one that the kernel will use.
        if table := self._own_symbols:
            linked = self._linked
            return symbols.pack(marked_from_image(linked) if linked else table.symbols)
        listing = self.origin.packed_system_map()
        return symbols.pack(symbols.parse_listing(listing, self.label)) if listing else b""

    @cached_property
    def modules(self) -> Modules | None:
        if self.external_btf:
            return None
        paths = [path for given in self.extras.modules for path in _given_modules(given)]
        if self._capture:
            return self._capture.modules(self.btf, partial(self.origin.module_files, paths), paths)
        paths += self.origin.module_paths(self.release)
        if not paths and not self.origin.is_running:
            return None
        return Modules(
            self.btf,
            partial(self.origin.module_files, paths),
            self._cache.extended([*paths, *filter(os.path.isfile, self.extras.modules)]),
            release=self.release if self._uname[1] else None,
            named=self.extras.modules,
        )

    @property
    def shows_module_btf(self) -> bool:
        """A loader looks in no module if it is given an external BTF, or lacks CAP_SYS_ADMIN."""
        return not self.external_btf and (self._caps is None or "sys_admin" in self._caps)

    @property
    def has_module_btf(self) -> bool:
        return bool(self.modules and self.modules.with_btf)

    def candidates(self, kind: int, name: str) -> tuple[Type, ...]:
        """Return the CO-RE candidates for a name. Modules count only if vmlinux has none."""
        found = self.btf.flavors(kind, name)
        if found or not (self.shows_module_btf and self.modules):
            return found
        return self.modules.flavors(kind, name)

    def find(self, kind: int, name: str) -> Type | None:
        """Return the first type of exactly this name, in vmlinux or else in a module."""
        found = self.btf.find(kind, name)
        if found or not (self.shows_module_btf and self.modules):
            return found
        return next((type for type in self.modules.flavors(kind, name) if type.name == name), None)


def _entry_for(path: str, identity: str | None, data: Buffer) -> cache.Entry:
    """What takes unpacking is kept by its content, so that a copy in a new checkout finds it."""
    form = forms.form_of(data)
    if form in (forms.BTF, forms.ELF, None) or not os.path.isfile(path):
        return cache.Entry(identity)
    # Small archives come by the thousand. A package's parts are wanted quickly instead.
    is_small = form in (forms.COMPRESSED, forms.TAR, forms.CAPTURE)
    return cache.Entry(cache.content_key(identity, lambda: data), compresses=is_small)


def _listed_symbols(path: str) -> bytes:
    # /proc/kallsyms changes as modules come and go.
    entry = cache.Entry(None if files.is_virtual(path) else cache.identity(path))
    return entry.remember(
        "symbol-list", lambda: symbols.pack(symbols.parse_listing(files.read(path), path))
    )


def _given_modules(given: str) -> list[str]:
    paths = origin.modules_under(given) if os.path.isdir(given) else [given]
    if not paths:
        raise InputError(given, "is a folder with no .ko file in it", "name each module's BTF")
    return paths


def note_files(kernels: list[str], extras: Extras) -> None:
    """Record all that these kernels are made of, though the cache may spare us reading it."""
    kernels, modules = list(map(guard.anchored, kernels)), list(map(guard.anchored, extras.modules))
    for path in (*kernels, *modules, extras.kconfig, extras.symbols):
        if path:
            guard.note(path)

    def related() -> Iterator[str]:
        yield from (os.path.join(path, "vmlinux") for path in kernels if os.path.isdir(path))
        yield from origin.sidecars_of(kernels)
        yield from origin.modules_of(kernels)
        for folder in modules:
            yield from origin.modules_under(folder, on_error=None)
        if origin.RUNNING_BTF in kernels:
            yield f"/boot/config-{os.uname().release}"

    guard.note_later(related)
