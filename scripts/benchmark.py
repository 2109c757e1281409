"""Measures corereloc beside libbpf and bpftool, as whole processes.

python -m scripts.benchmark [SECTION...]
"""

import compileall
import shutil
import sys
import tempfile
from pathlib import Path

import corereloc
from corereloc.kernel import cache
from scripts import large_agent
from scripts.timing import CORERELOC, Job, heading, side_by_side
from tests.support import corpus, libbpf


def empty_cache():
    shutil.rmtree(cache.index_folder(), ignore_errors=True)


def resolve(scratch):
    heading("resolve, on Linux 6.12")
    btf, agent = corpus.bare_btf("debian-6.12"), large_agent.stored()
    small = next(path for path in corpus.tool_objects() if path.stem == "biosnoop")
    imports = "import argparse, elftools.elf.elffile, rich.console, rich.table"
    took = side_by_side(
        {
            "imports": Job([sys.executable, "-c", imports]),
            "small, first run": Job([CORERELOC, "resolve", small, "--btf", btf], empty_cache),
            "small": Job([CORERELOC, "resolve", small, "--btf", btf]),
            "large": Job([CORERELOC, "resolve", agent, "--btf", btf, "-o", scratch / "ours.o"]),
            "large, libbpf": Job([libbpf.program(), "patch", agent, btf, scratch / "theirs.o"]),
        },
        rounds=21,
    )
    print(f"  small / imports: {took['small'] / took['imports']:.2f}")
    print(f"  large / libbpf: {took['large'] / took['large, libbpf']:.2f}")
    print(f"  a first run adds {(took['small, first run'] - took['small']) * 1000:.0f} ms")


SECTIONS = {section.__name__: section for section in (resolve,)}

if __name__ == "__main__":
    corpus.use_store()
    # As pip does when it installs the package.
    compileall.compile_dir(Path(corereloc.__file__).parent, quiet=1)
    for name in sys.argv[1:] or SECTIONS:
        with tempfile.TemporaryDirectory() as folder:
            SECTIONS[name](Path(folder))
