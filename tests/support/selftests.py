"""A wider corpus than the tests use: the kernel's BPF selftests and sched_ext schedulers."""

import contextlib
from concurrent.futures import ThreadPoolExecutor

from corereloc.btf import format as fmt
from corereloc.btf import render
from tests.support import compilers, corpus

# These are written to be rejected for reasons that only a verifier can find.
_MEANT_TO_FAIL = ("__failure", "__msg(", 'SEC("?', "__naked")


def _header(folder):
    """This machine's bpftool leaves the kfuncs out of vmlinux.h."""
    btf = corpus.kernel("debian-newest").btf
    kfuncs = [tag.referent for tag in btf.of_kind(fmt.DECL_TAG) if tag.name == "bpf_kfunc"]
    attributes = '__attribute__((weak, section(".ksyms")))'
    lines = [f"extern {render.declaration(f, f.name)} {attributes};" for f in kfuncs]
    guarded = "#ifndef BPF_NO_KFUNC_PROTOTYPES\n" + "\n".join(lines) + "\n#endif\n"
    text = (corpus.vmlinux_header() / "vmlinux.h").read_text()
    body, _, end = text.rpartition("#endif")
    (folder / "vmlinux.h").write_text(f"{body}{guarded}#endif{end}")


def _compiled(name, choose):
    """Compile the sources that `choose` gives, leaving out those that need a kernel build."""
    tools = corpus.linux_source() / "tools"
    tests = tools / "testing/selftests/bpf"

    def fill(folder):
        _header(folder)
        includes = (
            folder,
            tests,
            corpus.libbpf_source() / "include/uapi",
            tools / "sched_ext/include",
            tests / "libarena/include",
            tests.parent,
        )
        flags = (*(f"-I{path}" for path in includes), *compilers.with_libbpf_headers())
        flags += (
            f"-idirafter{tools / 'include'}",
            "-mcpu=v3",
            "-std=gnu11",
            "-fms-extensions",
            "-D__x86_64__",
            "-DENABLE_ATOMICS_TESTS",
        )

        def compile_one(source):
            name = source.name.partition(".")[0]
            with contextlib.suppress(AssertionError):
                compilers.clang(source, folder / f"{name}.o", *flags)

        with ThreadPoolExecutor(2) as pool:
            list(pool.map(compile_one, choose(tests / "progs", tools / "sched_ext")))

    return sorted(corpus.stored(name, fill).glob("*.o"))


def objects():
    """Programs that are meant to load."""

    def choose(programs, schedulers):
        return [
            source
            for source in (*programs.glob("*.c"), *schedulers.glob("*.bpf.c"))
            if not source.name.startswith(("btf_", "pyperf", "strobemeta", "verifier_", "loop"))
            and "fail" not in source.name
            and not any(word in source.read_text() for word in _MEANT_TO_FAIL)
        ]

    return _compiled("selftest-objects", choose)


def verifier_objects():
    """The tests of the verifier itself."""
    paths = _compiled("selftest-verifier-objects", lambda tests, _: tests.glob("verifier_*.c"))
    # This one is built to keep a verifier busy for hours, and on the older kernels it does.
    return [path for path in paths if path.stem != "verifier_liveness_exp"]
