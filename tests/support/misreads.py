"""Each kind of misread: a program that has it, and its corrected twin.

`data` is laid out as the target's `struct s`, so a program can also be run to see what it reads.
"""

from typing import NamedTuple

from tests.support import compilers

HEAD = """
#include <linux/types.h>
#include <bpf/bpf_helpers.h>
#include <bpf/bpf_core_read.h>
char LICENSE[] SEC("license") = "GPL";
volatile int one = 1;
"""


class Misread(NamedTuple):
    code: str
    severity: str
    local: str
    target: str
    wrong: str
    right: str
    # The target's struct as 32-bit words, and what the right program returns from it.
    data: str = "0"
    expected: int | None = None

    def source(self):
        def program(name, body):
            # The compiler must not know where the pointer leads, as it would not in real life.
            start = 'struct s *p = (void *)data; asm volatile("" : "+r"(p));'
            return f"PROGRAM {name}(void *ctx) {{\n{start}\n{body}\n}}"

        types = (
            "#pragma clang attribute push (CORE, apply_to = "
            f"record)\n{self.local}\n#pragma clang attribute pop"
        )
        data = f"unsigned data[64] __attribute__((aligned(8))) = {{ {self.data} }};"
        return "\n".join(
            [HEAD, types, data, program("wrong", self.wrong), program("right", self.right)]
        )


ANY = "BPF_CORE_READ_BITFIELD_PROBED(p, x)"
READ_INT = "int v = 0; bpf_probe_read_kernel(&v, 4, {}); return v;"

MISREADS = {
    "shrunk": Misread(
        *("changed-size", "error", "struct s { long x; };", "struct s { int x, next; };"),
        *("return BPF_CORE_READ(p, x) == 5;", f"return {ANY} == 5;", "5, 9", 1),
    ),
    "grown": Misread(
        *("changed-size", "warning", "struct s { unsigned x; };", "struct s { unsigned long x; };"),
        *("return BPF_CORE_READ(p, x) != 0;", f"return {ANY} != 0;", "0, 9", 1),
    ),
    "grown, read directly": Misread(
        *("changed-size", "warning", "struct s { unsigned x; };", "struct s { unsigned long x; };"),
        *("volatile unsigned v = p->x; return v != 0;", f"return {ANY} != 0;", "0, 9", 1),
    ),
    "length relocated": Misread(
        *("changed-size", "error", "struct s { long x; };", "struct s { int x, next; };"),
        "long v = 0; bpf_core_read(&v, 8, &p->x); return v == 5;",
        "long v = 0; bpf_core_read(&v, bpf_core_field_size(p->x), &p->x); return v == 5;",
        *("5, 9", 1),
    ),
    "became a bitfield": Misread(
        *("changed-bitfield", "error", "struct s { int x; };", "struct s { int low:4, x:8; };"),
        *("return BPF_CORE_READ(p, x);", f"return {ANY};", "0x57", 5),
    ),
    "bitfield moved": Misread(
        *("changed-bitfield", "error", "struct s { unsigned x:4, y:28; };"),
        *("struct s { unsigned y:4, x:4; };", "return p->x;", f"return {ANY};", "0x57", 5),
    ),
    "no longer a bitfield": Misread(
        *(
            "changed-bitfield",
            "error",
            "struct s { unsigned y:4, x:28; };",
            "struct s { unsigned y, x; };",
        ),
        "unsigned v = 0; bpf_probe_read_kernel(&v, 4, (void *)p + OFFSET(p->x)); return v >> 4;",
        *(f"return {ANY};", "7, 5", 5),
    ),
    "sign": Misread(
        *("changed-sign", "warning", "struct s { unsigned x; };", "struct s { int x; };"),
        *("return (long)BPF_CORE_READ(p, x) < 0;", f"return (long){ANY} < 0;", "-3", 1),
    ),
    "pointee": Misread(
        *("changed-pointee", "error"),
        "struct a { int v; }; struct b { int v; }; struct s { struct a *x; "
        "}; struct s___new { struct b *x; };",
        "struct a { int v; } a; struct b { int pad, v; } b; struct s { struct b *x; };",
        "*(void **)data = data + 2; return BPF_CORE_READ(p, x, v);",
        "*(void **)data = data + 2; return BPF_CORE_READ((struct s___new *)p, x, v);",
        *("0, 0, 7, 5", 5),
    ),
    "stride": Misread(
        *("changed-stride", "error", "struct s { int x[4]; };", "struct s { long x[4]; };"),
        READ_INT.format("&p->x[one & 3]"),
        READ_INT.format("(void *)&p->x + (one & 3) * bpf_core_field_size(p->x[0])"),
        *("1, 0, 5, 0", 5),
    ),
    "inner stride": Misread(
        *("changed-stride", "error", "struct c { int v; }; struct s { struct c x[2][3]; };"),
        "struct c { int v, more; }; struct s { struct c x[2][3]; };",
        *("return p->x[0][1].v;", "return BPF_CORE_READ(p, x[0][1].v);", "1, 2, 5, 6", 5),
    ),
    "length": Misread(
        *("changed-length", "error", "struct s { int x[2]; };", "struct s { int x[1], next; };"),
        "int v[2] = {}; bpf_core_read(v, sizeof(v), &p->x); return v[0] + v[1];",
        "int v[2] = {}; bpf_core_read(v, bpf_core_field_size(p->x), &p->x); return v[0] + v[1];",
        *("5, 9", 5),
    ),
    "struct copied whole": Misread(
        *("changed-layout", "warning", "struct in { int a, b; }; struct s { struct in x; };"),
        "struct in { int b, a; }; struct s { struct in x; };",
        "int v[2]; bpf_core_read(v, sizeof(p->x), &p->x); return v[1];",
        *("return BPF_CORE_READ(p, x.b);", "5, 9", 5),
    ),
    "own copy": Misread(
        *("relocated-copy", "warning", "struct s { int a, x; };", "struct s { int x, a; };"),
        "volatile int v[2] = { 9, 5 }; return ((struct s *)v)->x;",
        *("volatile int v[2] = { 9, 5 }; return v[1];", "0", 5),
    ),
    "enumerator": Misread(
        *("compiled-enum", "warning", "enum e { OFF, ON }; struct s { enum e x; };"),
        "enum e { OFF, BETWEEN, ON }; struct s { enum e x; };",
        *("return p->x == ON;", "return p->x == bpf_core_enum_value(enum e, ON);", "2", 1),
    ),
    "large enumerator": Misread(
        *(
            "changed-sign",
            "warning",
            "enum e { BIG = 1 }; enum e___safe { SMALL }; struct s { int x; };",
        ),
        "enum e { SMALL, BIG = 0x80000000 } e; struct s { int x; };",
        "return bpf_core_enum_value(enum e, BIG) == 0x80000000;",
        *("return bpf_core_enum_value(enum e___safe, SMALL) == 0;", "0", 1),
    ),
    "size of a missing type": Misread(
        *(
            "silent-zero",
            "warning",
            "struct gone { int x; }; struct s { int x; };",
            "struct s { int x; };",
        ),
        "return bpf_core_type_size(struct gone);",
        "if (!bpf_core_type_exists(struct gone)) return 4; one = 2; "
        "return bpf_core_type_size(struct gone);",
        *("0", 4),
    ),
    "dead code does not count": Misread(
        *("changed-size", "error", "struct s { long x; int gone; };", "struct s { int x, next; };"),
        "return BPF_CORE_READ(p, x) == 5;",
        *("return bpf_core_field_exists(p->gone) ? BPF_CORE_READ(p, x) == 5 : 1;", "5, 9", 1),
    ),
}


def compiled(build, misread):
    flags = compilers.with_libbpf_headers()
    return build(misread.source(), *flags), build(f"{misread.target} struct s instance;")
