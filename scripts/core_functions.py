"""Rebuilds kernels/core-functions.bin from the symbols of every kernel that the tests can boot."""

from pathlib import Path

from corereloc.btf import format as fmt
from corereloc.kernel import module_names
from tests.support import corpus

KERNELS = [*corpus.BOOTABLE, "debian-6.1-rt", "debian-6.12-arm64"]


def functions_of(kernel):
    names = {symbol[1:].decode() for symbol in kernel.symbols.unpacked()}
    functions = filter(kernel.symbols.has_function, names)
    own = {name.partition(".")[0] for name in functions if not name.startswith("__pfx_")}
    return own | set(kernel.btf.names_of(frozenset([fmt.FUNC])).values())


def main():
    corpus.use_store()
    names = set().union(*(functions_of(corpus.kernel(name)) for name in KERNELS))
    table = module_names.build_table(names, set())
    Path(module_names.CORE_TABLE_PATH).write_bytes(table)
    print(f"{len(names):,} names in {len(table):,} bytes")


if __name__ == "__main__":
    main()
