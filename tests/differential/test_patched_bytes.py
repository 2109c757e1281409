"""Our patched instructions are libbpf's, byte for byte, and our first error is its first."""

from collections import Counter

import pytest

import corereloc
from corereloc.relo.resolver import Resolver
from tests.support import compilers, corpus, drift, libbpf

SEEDS_PER_CASE = 32
RANDOM_CASES = 20


def test_kernel_selftests_against_every_selftest_target(tmp_path, endian):
    selftests = corpus.linux_source() / "tools/testing/selftests/bpf"
    flags = (*compilers.with_libbpf_headers(), f"-I{selftests}", f"-I{corpus.vmlinux_header()}")

    def compile_all(pattern):
        return [
            compilers.clang(source, tmp_path / f"{source.stem}.o", *flags, target=endian)
            for source in sorted(selftests.glob(f"progs/{pattern}"))
        ]

    programs, targets = compile_all("test_core_reloc_*.c"), compile_all("btf__core_reloc_*.c")
    assert len(programs) >= 17
    assert len(targets) >= 70
    pairs = [(program, target) for target in targets for program in programs]
    statuses = libbpf.compare(pairs, "little" if endian == "bpfel" else "big")
    assert set(statuses) == {"resolved", "poisoned", "error"}


@pytest.mark.parametrize("suite", ["bookworm", corpus.NEWEST])
@pytest.mark.parametrize("name", [*corpus.X86_KERNELS, "debian-6.12-arm64"])
def test_libbpf_tools_on_real_kernels(name, suite):
    objects = corpus.tool_objects(suite)
    assert len(objects) >= 40
    statuses = libbpf.compare([(obj, corpus.bare_btf(name)) for obj in objects])
    assert len(statuses) > 500


def compile_random_program(seed, output, options):
    cpu = f"-mcpu=v{seed % 3 + 1}"
    program, types = drift.pair(seed)
    try:
        return compilers.clang(program, output, cpu, **options), types
    except AssertionError as failure:
        # clang gives up on the bitfields of a record that it happens to lower as packed.
        if "Unsupported field expression" not in str(failure):
            raise
    program, types = drift.pair(seed, ask_about_bitfields=False)
    return compilers.clang(program, output, cpu, **options), types


@pytest.mark.parametrize("case", range(RANDOM_CASES))
def test_random_programs_on_drifted_types(tmp_path, case):
    version = (16, 19)[case % 2]
    target = "bpfeb" if case % 5 == 4 else "bpfel"
    pairs = []
    for seed in range(case * SEEDS_PER_CASE, (case + 1) * SEEDS_PER_CASE):
        options = {"version": version, "target": target}
        obj, types = compile_random_program(seed, tmp_path / f"{seed}.o", options)
        if case % 5 == 3:
            btf = compilers.pahole_btf(types, tmp_path / f"{seed}.btf", f"-m{32 << seed % 2}")
        else:
            btf = compilers.clang(types, tmp_path / f"{seed}-target.o", **options)
        pairs.append((obj, btf))
    seen = Counter(libbpf.compare(pairs, "little" if target == "bpfel" else "big"))
    assert seen["resolved"] > 300
    assert seen["poisoned"] > 20


GCC_PROGRAM = """
struct inner { int a; long b[4]; } __attribute__((preserve_access_index));
struct outer { char c; struct inner in; unsigned gone; } __attribute__((preserve_access_index));
__attribute__((section("raw_tp/sys_enter"))) int get(struct outer *o)
{
    return __builtin_preserve_access_index(o->in.b[2]) + __builtin_preserve_access_index(o->gone);
}
"""


def test_gcc_objects(tmp_path, build):
    obj = tmp_path / "gcc.o"
    command = ("bpf-gcc", "-O2", "-gbtf", "-mco-re", "-xc", "-c", "-", "-o", obj)
    corpus.run(*command, input=GCC_PROGRAM.encode())
    target = build("struct outer { long x[3]; struct { long b[9]; int a; } in; } g;")
    assert libbpf.compare([(obj, target)])


@pytest.mark.parametrize("name", ["debian-6.1", "debian-newest"])
def test_module_types(tmp_path, build, name):
    kernel = corpus.kernel(name)
    obj = build("""
        struct ovl_inode { void *__upperdentry; } CORE;
        struct nf_conn { unsigned mark; } CORE;
        PROGRAM get(struct ovl_inode *o) { return OFFSET(o->__upperdentry); }
        PROGRAM id(void *ctx) { return __builtin_btf_type_id(*(struct ovl_inode *)0, 1); }
        PROGRAM in_vmlinux(struct nf_conn *c) { return OFFSET(c->mark); }
    """)
    module = tmp_path / "overlay"
    module.write_bytes(kernel.modules.btf("overlay").data)
    (theirs,) = libbpf.relocate([(obj, corpus.bare_btf(name), module)])
    statuses = libbpf.assert_agrees(corereloc.open_object(obj), Resolver(kernel), theirs)
    assert statuses == ["resolved"] * 3
    assert [r.module for r in corereloc.resolve(obj, kernel).relocations] == ["overlay"] * 2 + [
        None
    ]
