"""Programs whose verdicts turn on a row of the table, against libbpf on every bootable series."""

import zlib
from functools import cache

import pytest

import corereloc
from tests.support import compilers, corpus, guests

SOURCES = sorted((compilers.PROGRAMS / "series/capabilities").glob("*.c"))


@cache
def objects():
    def fill(folder):
        flags = (f"-I{corpus.libbpf_source()}/include/uapi", *compilers.with_libbpf_headers())
        for source in SOURCES:
            cpu = "v4" if source.stem.endswith("-v4") else "v2"
            compilers.clang(source, folder / f"{source.stem}.o", f"-mcpu={cpu}", *flags)

    inputs = sorted(SOURCES[0].parent.glob("*.[ch]"))
    stamp = zlib.crc32(b"".join(path.read_bytes() for path in inputs))
    return corereloc.open_objects(corpus.stored(f"series-{stamp:08x}", fill))


@pytest.mark.parametrize("name", [*corpus.BOOTABLE, "debian-6.1-rt", "debian-6.12-arm64"])
def test_every_verdict_is_libbpfs(name):
    kernel = corpus.kernel(name)
    # Without a config file, libbpf's answer is about the guest and not about the kernel.
    chosen = [obj for obj in objects() if kernel.config or "kconfig" not in obj.label]
    (truth,) = guests.libbpf_verdicts(chosen, kernel)
    ours = guests.by_program(corereloc.check(chosen, kernel))
    wrong = {key: (ours[key], *real) for key, real in truth.items() if ours[key] != real.verdict}
    assert wrong == {}

    from_btf = guests.by_program(corereloc.check(chosen, bytes(kernel.btf.data)))
    assert [key for key in truth if from_btf[key] not in (truth[key].verdict, "unknown")] == []
