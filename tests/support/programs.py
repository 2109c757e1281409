"""The C programs under tests/programs, compiled once."""

import zlib
from functools import cache

import corereloc
from tests.support import compilers, corpus


@cache
def _built():
    sources = sorted(compilers.PROGRAMS.glob("*/*.[ch]"))

    def fill(folder):
        # libbpf's copy of <linux/bpf.h> is newer than the system's.
        flags = (f"-I{corpus.libbpf_source()}/include/uapi", *compilers.with_libbpf_headers())
        for source in (path for path in sources if path.suffix == ".c"):
            compilers.clang(source, folder / f"{source.stem}.o", *flags)

    stamp = zlib.crc32(b"".join(source.read_bytes() for source in sources))
    return corpus.stored(f"programs-{stamp:08x}", fill)


def path(name):
    return _built() / f"{name}.o"


def all_for_real_kernels():
    return [found for found in sorted(_built().glob("*.o")) if ".target" not in found.name]


@cache
def whole_corpus():
    """Debian's libbpf-tools, the field cases and the loader's programs."""
    return corereloc.open_objects([*corpus.tool_objects(), *all_for_real_kernels()])
