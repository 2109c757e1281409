"""Generates an object of a large security agent's shape, from a real kernel's types.

    python -m scripts.large_agent OUT.o [SCALE]

It has 169 programs, about 430,000 instructions and 35,000 CO-RE records on 118 root types.
About one record in eleven is poisoned on Linux 6.12, and each of those is guarded.
"""

import random
import sys
from pathlib import Path

from corereloc.btf import format as fmt
from tests.support import compilers, corpus

PROGRAMS, ROOT_TYPES, READS_PER_PROGRAM, SUBPROGRAMS = 169, 118, 187, 40
_INTEGERS = {1: "char", 2: "short", 4: "int", 8: "long"}
_HEAD = """
char LICENSE[] SEC("license") = "GPL";
static long (*read_kernel)(void *, unsigned, const void *) = (void *)113;
static void *(*current_task)(void) = (void *)35;
static void *(*lookup)(void *, const void *) = (void *)1;
struct event { unsigned long wanted, fields[64]; };
struct {
    int (*type)[6]; int (*max_entries)[1]; int *key; struct event *value;
} events SEC(".maps");
#define READ(type, base, name) ({ \\
    __typeof__(((struct type *)0)->name) value; \\
    read_kernel(&value, sizeof(value), &((struct type *)(base))->name); value; })
"""


def _root_types(kernels):
    """Return structs with three plain members that are the same on all the kernels."""

    def plain_members(struct):
        members = [m for m in struct.members if m.name and not m.width_bits]
        return {
            (m.name, f"{'signed' if m.type.bare.is_signed else 'unsigned'} {_INTEGERS[size]}")
            for m in members
            if m.type.bare.kind == fmt.INT and (size := m.type.size) in _INTEGERS
        }

    roots = {}
    for struct in kernels[0].btf.of_kind(fmt.STRUCT):
        twins = [kernel.btf.flavors(fmt.STRUCT, struct.name) for kernel in kernels]
        if struct.name not in ("", "event") and all(len(found) == 1 for found in twins):
            shared = sorted(set.intersection(*(plain_members(found[0]) for found in twins)))
            if len(shared) >= 3:
                roots[struct.name] = shared[:3]
        if len(roots) == ROOT_TYPES:
            break
    return roots


def _statement(rng, roots, number):
    name = rng.choice(list(roots))
    member = rng.choice(roots[name])[0]
    read = f"READ({name}, base, {member})"
    slot = f"e->fields[{number % 64}]"
    if rng.random() < 0.1:
        name = rng.choice(list(roots)[:12])
        old = f"READ({name}, base, from_an_older_kernel)"
        return f"if (EXISTS(((struct {name} *)0)->from_an_older_kernel)) {slot} = {old};"
    if rng.random() < 0.25:
        return f"if (e->wanted & {1 << number % 31}) {slot} += {read} * {number + 3};"
    return f"{slot} ^= {read} + {number};"


def source(scale=1):
    rng = random.Random(1)
    roots = _root_types([corpus.kernel(name) for name in corpus.CLOUD_KERNELS])
    lines = [_HEAD]
    for name, members in roots.items():
        fields = " ".join(f"{type} {member};" for member, type in members)
        lines.append(f"struct {name} {{ {fields} long from_an_older_kernel; }} CORE;")
    for number in range(SUBPROGRAMS):
        body = "\n".join(_statement(rng, roots, n) for n in range(12))
        lines.append(
            f"static __attribute__((noinline)) int collect{number}(struct event *e, void *base)"
            f"\n{{\n{body}\nreturn 0;\n}}"
        )
    for number in range(round(PROGRAMS * scale)):
        body = [_statement(rng, roots, n) for n in range(READS_PER_PROGRAM)]
        body += [f"collect{n}(e, base);" for n in rng.sample(range(SUBPROGRAMS), 4)]
        rng.shuffle(body)
        lines += [
            f"PROGRAM hook{number}(void *ctx)\n{{\nint zero = 0;\nvoid *base = current_task();",
            "struct event *e = lookup(&events, &zero);\nif (!e) return 0;",
            *body,
            "return 0;\n}",
        ]
    return "\n".join(lines)


def stored(scale=1):
    def fill(folder):
        compilers.clang(source(scale), folder / "agent.o")

    return corpus.stored(f"large-agent-{scale}", fill) / "agent.o"


if __name__ == "__main__":
    corpus.use_store()
    Path(sys.argv[1]).write_bytes(stored(*map(float, sys.argv[2:])).read_bytes())
