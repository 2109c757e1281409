"""Measures corereloc beside its peers and its first release, as whole processes.

python -m scripts.benchmark [SECTION...]
"""

import compileall
import io
import shutil
import statistics
import sys
import tarfile
import tempfile
import time
import zlib
from functools import cache
from pathlib import Path

import corereloc
from scripts import growth, large_agent
from scripts.timing import CORERELOC, Job, heading, once, side_by_side
from tests.support import corpus, guests, libbpf, perturb
from tests.support.loaders.build import build_with_cilium

FIRST_RELEASE = "e0c3d57"
_HERE = Path(__file__).parent


class Tool:
    """One state of corereloc's code, with a cache of its own."""

    def __init__(self, code, cache_home):
        self.cache_home = cache_home
        self._environment = {"PYTHONPATH": str(code), "XDG_CACHE_HOME": str(cache_home)}

    def empty_cache(self):
        shutil.rmtree(self.cache_home, ignore_errors=True)

    def job(self, *words, cores=None, is_cold=False, **variables):
        prepare = self.empty_cache if is_cold else lambda: None
        return Job([CORERELOC, *words], prepare, cores, self._environment | variables)


def tools_in(scratch):
    """Return the code as it is now, and as it was first released."""

    def fill(folder):
        archive = corpus.run("git", "archive", FIRST_RELEASE, cwd=_HERE.parent)
        corpus.run("tar", "x", cwd=folder, input=archive)

    released = corpus.stored(f"corereloc-{FIRST_RELEASE}", fill)
    # As pip does when it installs a package.
    for code in (_HERE.parent, released):
        compileall.compile_dir(code / "corereloc", quiet=1)
    return Tool(_HERE.parent, scratch / "cache"), Tool(released, scratch / "first-cache")


@cache
def cilium_program():
    source = _HERE / "cilium_fleet.go"

    def build(folder):
        build_with_cilium(source, folder / "fleet")

    return corpus.stored(f"cilium-fleet-{zlib.crc32(source.read_bytes()):08x}", build) / "fleet"


def print_ratios(took, *pairs):
    for slower, faster in pairs:
        print(f"  {slower} / {faster}: {took[slower] / took[faster]:.2f}")


def resolve(scratch):
    heading("resolve, on Linux 6.12")
    now, first = tools_in(scratch)
    btf, large = corpus.bare_btf("debian-6.12"), large_agent.stored()
    small = next(path for path in corpus.tool_objects() if path.stem == "biosnoop")
    imports = "import argparse, elftools.elf.elffile, rich.console, rich.table"
    jobs = {
        "imports": Job([sys.executable, "-c", imports]),
        "small, first run": now.job("resolve", small, "--btf", btf, is_cold=True),
        "small": now.job("resolve", small, "--btf", btf),
        "small, first release": first.job("resolve", small, "--btf", btf),
        "large": now.job("resolve", large, "--btf", btf, "-o", scratch / "ours.o"),
        "large, libbpf": Job([libbpf.program(), "patch", large, btf, scratch / "theirs.o"]),
    }
    took = side_by_side(jobs, rounds=21)
    print_ratios(
        took, ("small", "imports"), ("small", "small, first release"), ("large", "large, libbpf")
    )


def fleet(count):
    """Distinct kernels: four real ones, each with other members renamed and structs grown."""

    def fill(folder):
        for number in range(count):
            kernel = corpus.kernel(corpus.CLOUD_KERNELS[number % 4])
            name = kernel.release.replace("-cloud", f".{number}-cloud")
            (folder / f"{name}.btf").write_bytes(perturb.drifted(kernel.btf, seed=number))

    return corpus.stored(f"fleet-{count}", fill)


def matrix(scratch):
    heading("matrix --resolve-only: libbpf-tools on 100 kernels")
    now, _ = tools_in(scratch)
    tools, kernels = corpus.tool_objects(), fleet(100)
    theirs = [*tools, "--", *sorted(kernels.iterdir())]
    words = "matrix", *tools, "--kernels", kernels, "--resolve-only"
    jobs = {"libbpf": Job([libbpf.program(), "fleet", *theirs])}
    for cores in (1, 2):
        jobs[f"cilium/ebpf on {cores}"] = Job([cilium_program(), *theirs], cores=cores)
        jobs[f"cold on {cores}"] = now.job(*words, cores=cores, is_cold=True)
        jobs[f"indexed on {cores}"] = now.job(*words, cores=cores)
    took = side_by_side(jobs, rounds=3)
    for cores in (1, 2):
        peers, ours = ("libbpf", f"cilium/ebpf on {cores}"), ("cold", "indexed")
        print_ratios(took, *((peer, f"{own} on {cores}") for peer in peers for own in ours))


def _archives(count):
    """A part of the fleet, packed as BTFHub packs it."""

    def fill(folder):
        for path in sorted(fleet(100).iterdir())[:: 100 // count]:
            member, data = tarfile.TarInfo(path.name), path.read_bytes()
            member.size = len(data)
            with tarfile.open(folder / f"{path.name}.tar.xz", "w:xz", preset=1) as archive:
                archive.addfile(member, io.BytesIO(data))

    return corpus.stored(f"fleet-archives-{count}", fill)


def _megabytes_in(folder):
    return sum(path.stat().st_size for path in folder.rglob("*") if path.is_file()) / 1e6


def archives(scratch):
    heading("matrix --resolve-only: libbpf-tools on 20 archives")
    tools, packed = corpus.tool_objects(), _archives(20)
    one = next(packed.glob("6.1.*"))
    raw_bytes = (fleet(100) / one.name.removesuffix(".tar.xz")).stat().st_size
    for name, tool in zip(("now", "first release"), tools_in(scratch), strict=True):
        for command in ("matrix --resolve-only --kernels", "check --btf"):
            verb, *options = command.split()
            once(tool.job(verb, *tools, *options, one, is_cold=True))
            kept = _megabytes_in(tool.cache_home)
            print(f"  {name}: {verb} keeps {kept:.2f} MB for a BTF of {raw_bytes / 1e6:.2f} MB")
        words, moved = ("matrix", *tools, "--resolve-only", "--kernels"), scratch / "checkout"

        def check_out(moved=moved):
            shutil.rmtree(moved, ignore_errors=True)
            shutil.copytree(packed, moved)

        jobs = {
            f"{name}, cold": tool.job(*words, packed, is_cold=True),
            f"{name}, indexed": tool.job(*words, packed),
            f"{name}, in a new checkout": tool.job(*words, moved)._replace(prepare=check_out),
        }
        side_by_side(jobs, rounds=1)
        tool.empty_cache()
        capped = tool.job(*words, packed, CORERELOC_CACHE_MB="24")
        side_by_side({f"{name}, with a cache of 24 MiB": capped}, rounds=1)


def scale(scratch):
    heading("matrix: libbpf-tools on 100 and on 1,000 kernels")
    now, _ = tools_in(scratch)
    jobs = {}
    for count in (100, 1000):
        words = "matrix", *corpus.tool_objects(), "--kernels", fleet(count)
        jobs[f"{count}, resolved, cold"] = now.job(*words, "--resolve-only", is_cold=True)
        jobs[f"{count}, resolved, indexed"] = now.job(*words, "--resolve-only")
        jobs[f"{count}, checked, indexed"] = now.job(*words)
    side_by_side(jobs, rounds=1)


def _beside_first_release(scratch, title, words, rounds, **options):
    now, first = tools_in(scratch)
    jobs = {title: now.job(*words, **options), "first release": first.job(*words, **options)}
    took = side_by_side(jobs, rounds)
    print_ratios(took, ("first release", title))
    return list(took.values())


def check(scratch):
    heading("check: libbpf-tools")
    tools, package = corpus.tool_objects(), corpus.kernel_package("debian-6.12")
    on_package = "check", *tools, "--btf", package
    _beside_first_release(scratch, "a package, cold", on_package, rounds=3, is_cold=True)
    _beside_first_release(scratch, "a package, indexed", on_package, rounds=3)
    on_fleet = "matrix", *tools, "--kernels", fleet(100)
    _beside_first_release(scratch, "100 kernels, indexed", on_fleet, rounds=3)


def agent(scratch):
    heading("check: the large agent, with the kernels indexed")
    obj, kernels = large_agent.stored(), sorted(fleet(100).iterdir())
    on_one = _beside_first_release(scratch, "1 kernel", ("check", obj, "--btf", kernels[50]), 1)
    on_all = _beside_first_release(scratch, "100", ("matrix", obj, "--kernels", *kernels), 1)
    now, first = ((many - one) / 99 for one, many in zip(on_one, on_all, strict=True))
    print(f"  each further kernel: {now:.3f} s, and {first:.3f} s in the first release")


def minimize(scratch):
    heading("minimize: libbpf-tools on 100 kernels, cold")
    now, _ = tools_in(scratch)
    tools, kernels = corpus.tool_objects(), fleet(100)
    each = 'for f in "$0"/*; do /usr/sbin/bpftool gen min_core_btf "$f" "$@" || exit 2; done'
    words = "minimize", *tools, "--btf", kernels, "-o", scratch / "ours"
    jobs = {
        "bpftool": Job(["sh", "-c", each, kernels, scratch / "theirs.btf", *tools]),
        "on 1": now.job(*words, cores=1, is_cold=True),
        "on 2": now.job(*words, cores=2, is_cold=True),
    }
    print_ratios(side_by_side(jobs, rounds=1), ("bpftool", "on 1"), ("bpftool", "on 2"))


def vm(_scratch):
    heading("verify --vm: one program, then libbpf-tools beside libbpf in the same guest")
    tools = corpus.tool_objects()
    for name in corpus.CLOUD_KERNELS:
        in_guest = ["--no-cache", "--vm", corpus.kernel_package(name)]
        one = Job([CORERELOC, "verify", growth.EXAMPLE / "unlinks.o", *in_guest])
        side_by_side({f"{name}, one program": one}, rounds=3)
        ours = once(Job([CORERELOC, "verify", *tools, *in_guest])).seconds
        objects, start = corereloc.open_objects(tools), time.perf_counter()
        guests.libbpf_verdicts(objects, corpus.kernel(name), keep_btf=False, whole=False)
        print(f"  libbpf-tools: {ours:.1f} s, libbpf {time.perf_counter() - start:.1f} s")


def agent_in_guests(_scratch, path=None, rounds=3):
    heading("verify --vm of the large agent, beside one load of it by libbpf in the same guest")
    path, kernel = path or large_agent.stored(), corpus.kernel("debian-6.12")
    objects = corereloc.open_objects(path)
    modules = guests.needed_modules(objects, kernel)
    command = [CORERELOC, "verify", path, "--vm", corpus.kernel_package("debian-6.12")]

    def with_libbpf():
        start = time.perf_counter()
        options = {"keep_btf": False, "alone": False, "modules": modules}
        (truth,) = guests.libbpf_verdicts(objects, kernel, **options)
        assert [each.verdict for each in truth.values()] == ["loads"]
        return time.perf_counter() - start

    first, again = Job([*command, "--no-cache"]), Job(command)
    runs = [(with_libbpf(), once(first).seconds, once(again).seconds) for _ in range(rounds + 1)]
    theirs, ours, unchanged = map(statistics.median, zip(*runs[1:], strict=True))
    print(f"  libbpf {theirs:.2f} s; verify {ours:.2f} s, {ours / theirs:.2f} of that")
    print(f"  an unchanged second run {unchanged:.2f} s, {unchanged / ours:.2f} of the first")


SECTIONS = {
    section.__name__: section
    for section in (
        resolve,
        matrix,
        archives,
        scale,
        check,
        agent,
        minimize,
        vm,
        agent_in_guests,
        growth.commands,
    )
}

if __name__ == "__main__":
    corpus.use_store()
    for name in sys.argv[1:] or SECTIONS:
        with tempfile.TemporaryDirectory() as folder:
            SECTIONS[name](Path(folder))
