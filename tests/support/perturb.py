"""Makes new kernels' BTF out of real ones."""

import random
from functools import cache

from corereloc.btf import format as fmt
from corereloc.btf.writer import Writer


@cache
def _members(btf):
    """The word position and name of every named member."""
    return [
        (composite.at + fmt.HEAD_WORDS + 3 * position, name)
        for kind in fmt.COMPOSITES
        for composite in btf.of_kind(kind)
        for position, name in enumerate(composite.names)
        if name
    ]


def _rename(writer, btf, rng, share):
    members = _members(btf)
    for at, name in rng.sample(members, round(len(members) * share)):
        writer.words[at] = writer.string(f"{name}_r{rng.randrange(100)}")


def renamed(btf, seed, share=1 / 8):
    """Rename some members, and keep every offset."""
    writer = Writer.copy_of(btf)
    _rename(writer, btf, random.Random(seed), share)
    return writer.finish()


def drifted(btf, seed):
    """Rename a few members, and move the later members of a third of the structs."""
    writer, rng = Writer.copy_of(btf), random.Random(seed)
    _rename(writer, btf, rng, 1 / 500)
    for struct in btf.of_kind(fmt.STRUCT):
        if struct.vlen > 8 and struct.name != "pt_regs" and rng.random() < 1 / 3:
            added = 8 * rng.randint(1, 8)
            writer.words[struct.at + 2] += added
            for position in range(rng.randrange(struct.vlen), struct.vlen):
                writer.words[struct.at + fmt.HEAD_WORDS + 3 * position + 2] += 8 * added
    return writer.finish()
