"""Compiles C with the real compilers."""

from pathlib import Path

from tests.support import corpus

PROGRAMS = Path(__file__).parent.parent / "programs"
PRELUDE = """
#define SEC(name) __attribute__((section(name), used))
#define CORE __attribute__((preserve_access_index))
#define OFFSET(field) __builtin_preserve_field_info(field, 0)
#define SIZE(field) __builtin_preserve_field_info(field, 1)
#define EXISTS(field) __builtin_preserve_field_info(field, 2)
#define PROGRAM SEC("raw_tp/sys_enter") int
"""


def clang(source, output, *flags, version=19, target="bpfel", debug=True):
    """`source` is a path, or C text that gets the prelude."""
    if not isinstance(source, Path):
        path = Path(output).with_suffix(".c")
        path.write_text(PRELUDE + source)
        source = path
    corpus.run(
        *(
            f"clang-{version}",
            "-O2",
            "-w",
            "-fno-crash-diagnostics",
            "-target",
            target,
            *(["-g"] if debug else []),
        ),
        *(*flags, "-c", source, "-o", output),
    )
    return Path(output)


def with_libbpf_headers():
    """The flags for a program that includes libbpf's headers and the system's <linux/bpf.h>."""
    system = ("/usr/include", "/usr/include/x86_64-linux-gnu")
    return (
        *("-ffreestanding", "-D__TARGET_ARCH_x86", f"-I{corpus.libbpf_headers()}"),
        *(f"-idirafter{folder}" for folder in system),
    )


def pahole_btf(source, output, *flags):
    """Make raw BTF as a kernel build does: gcc's DWARF, converted by pahole."""
    native = Path(output).with_suffix(".native.o")
    corpus.run("gcc", "-g", "-w", *flags, "-xc", "-c", "-", "-o", native, input=source.encode())
    corpus.run("pahole", f"--btf_encode_detached={output}", native)
    return Path(output)
