"""Builds kernels/example: the object, and an excerpt of three Debian kernels' BTF and symbols.

    python -m scripts.make_example

An excerpt holds all that `check` consults for this one object, so it suits no other.
"""

import contextlib
import io
import re
from pathlib import Path

from rich.console import Console
from rich.text import Text

import corereloc
from corereloc.btf import format as fmt
from corereloc.btf.writer import Writer, id_slots, record_words
from corereloc.report import terminal
from corereloc.report.page import Page
from tests.support import corpus

FOLDER = Path(__file__).parent.parent / "kernels/example"
KERNELS = {"5.10": "debian-5.10", "6.1": "debian-6.1", "6.12": "debian-6.12"}
HOOK = "vfs_unlink"
WANTED = [
    *((fmt.STRUCT, name) for name in ("pt_regs", "inode", "dentry")),
    *((fmt.ENUM, f"bpf_{name}") for name in ("func_id", "prog_type", "map_type", "attach_type")),
    (fmt.FUNC, HOOK),
]


def excerpt(btf):
    """Keep the wanted types whole. A struct that they only point to becomes a declaration."""
    ids, whole = {btf[0]: 0}, set()
    pending = [(btf.find(*wanted), True) for wanted in WANTED]
    while pending:
        type, is_held = pending.pop()
        ids.setdefault(type, len(ids))
        if type.id and type not in whole and (is_held or type.kind not in fmt.COMPOSITES):
            whole.add(type)
            record = record_words(type)
            holds = type.kind != fmt.PTR and (is_held or type.kind not in fmt.ALIASES)
            pending += [(btf[record[slot]], holds) for slot in id_slots(type.kind, len(record))]
    writer = Writer(btf.byte_order)
    for type in list(ids)[1:]:
        if type not in whole:
            writer.add(fmt.FWD, type.name or "anonymous", flag=type.kind == fmt.UNION)
            continue
        record = record_words(type)
        for slot in id_slots(type.kind, len(record)):
            record[slot] = ids[btf[record[slot]]]
        writer.append_renamed(btf, record)
    return writer.finish()


def picture():
    """The README's picture is the real report."""
    coloured = Console(width=88, file=io.StringIO(), force_terminal=True, no_color=False)
    with contextlib.chdir(FOLDER):
        report = corereloc.matrix("unlinks.o", sorted(Path().glob("*.btf")), jobs=1)
    terminal.render(page := Page(coloured.width), report, as_grid=True, verbose=False)
    # A page writes past the console's recorder.
    console = Console(record=True, width=88, file=io.StringIO())
    console.print(Text.from_ansi(page.styled(coloured)))
    svg = console.export_svg(title="corereloc matrix unlinks.o --kernels *.btf", unique_id="report")
    # It should need nothing from the network.
    return re.sub(r"@font-face \{.*?\}", "", svg, flags=re.DOTALL)


if __name__ == "__main__":
    corpus.use_store()
    flags = ("-O2", "-g", "-target", "bpfel", "-ffile-compilation-dir=.")
    source = "kernels/example/unlinks.c"
    corpus.run(
        "clang-19", *flags, "-c", source, "-o", FOLDER / "unlinks.o", cwd=FOLDER.parent.parent
    )
    for series, name in KERNELS.items():
        kernel = corpus.kernel(name)
        (FOLDER / f"linux-{series}.btf").write_bytes(excerpt(kernel.btf))
        assert kernel.symbols.has_function(HOOK)
        (FOLDER / f"linux-{series}.kallsyms").write_text(f"{0:016x} T {HOOK}\n")
    (FOLDER.parent.parent / "docs/report.svg").write_text(picture())
