"""Each rewrite that a finding suggests makes a refused program load, on old and new kernels."""

import re
from typing import NamedTuple

import pytest

import corereloc
from corereloc.rules import rewrites
from tests.support import compilers, corpus, guests
from tests.support.generated.source import PRELUDE

OLD, MIDDLE = "debian-6.1", "debian-6.12"


class Case(NamedTuple):
    refused_by: str
    # The rewrite takes out what stands in << >>, and puts in what stands in [[ ]].
    body: str
    section: str = "tc"
    functions: str = ""
    cpu: str = "v2"


LOOK_UP = "u32 key = 0; struct {} *v = bpf_map_lookup_elem(&{}, &key);"
PACKET = "at = (u8 *)(long)ctx->data; if (at + 1 > (u8 *)(long)ctx->data_end) return 0;"
CASES = {
    "BOUND_LAST": Case(
        OLD,
        "u64 n = input, most = output & 15; KEEP(most); if (n > most) return 0;"
        "[[KEEP(n); n &= 255;]] buffer[n] = 1;",
    ),
    "BOUND_AFTER_RELOAD": Case(
        MIDDLE,
        "u64 key = input & 7; bpf_ringbuf_output(&ring, &key, 8, 0); u64 n = key;"
        "[[KEEP(n); n &= 255;]] buffer[n] = 1;",
    ),
    "SIZE_FROM_ONE": Case(
        OLD,
        "u64 n = input & 63; KEEP(n); if (!n) return 0; [[n -= 1; KEEP(n); n &= 63; n += 1;]]"
        "bpf_skb_load_bytes(ctx, 0, buffer, n);",
    ),
    "ZERO_FIRST": Case(OLD, "u64 local[2] [[= {}]]; bpf_ringbuf_output(&ring, local, 16, 0);"),
    "TEST_FOR_NULL": Case(
        MIDDLE, LOOK_UP.format("value", "array") + "[[KEEP(v); if (!v) return 0;]] v->count++;"
    ),
    "CHECK_PACKET_AGAIN": Case(
        MIDDLE,
        f"u8 *{PACKET} output = pull(ctx); [[{PACKET}]] output = *at;",
        functions="__noinline int pull(struct __sk_buff *s) { return bpf_skb_pull_data(s, 0); }",
    ),
    "COPY_TO_STACK": Case(
        MIDDLE,
        "const char *name = (*(struct linux_binprm **)ctx)->filename; char first;"
        "<<first = *name;>> [[bpf_probe_read_kernel(&first, 1, name);]] output = first;",
        "lsm/bprm_check_security",
    ),
    "USE_A_MAP": Case(
        OLD,
        "<<char room[264];>> [[char *room = buffer;]] bpf_probe_read_kernel(room, 8, 0); inner();",
        functions="static __noinline void inner(void)"
        "{ char room[232]; bpf_probe_read_kernel(room, 8, 0); }",
    ),
    "STORE_A_REGISTER": Case(OLD, "u32 mark = 7; [[KEEP(mark);]] ctx->mark = mark;", cpu="v4"),
    "CLAMP_RESULT": Case(
        MIDDLE,
        "s64 n = input; [[KEEP(n); if (n > 0) return 0; KEEP(n); if (n < -4095) return 0;]]"
        "return n;",
        "lsm/file_open",
    ),
    "INLINE_UNDER_LOCK": Case(
        OLD,
        LOOK_UP.format("locked", "locks")
        + "if (!v) return 0; bpf_spin_lock(&v->lock); count(v); bpf_spin_unlock(&v->lock);",
        functions="static <<__noinline>> [[__always_inline]] void count(struct locked *v)"
        "{ v->count++; }",
    ),
    "RELEASE_ALWAYS": Case(
        OLD,
        "void *event = bpf_ringbuf_reserve(&ring, 8, 0); if (!event) return 0;"
        "u64 n = input & 3; KEEP(n); if (n == 9) { [[bpf_ringbuf_discard(event, 0);]] return 1; }"
        "bpf_ringbuf_submit(event, 0);",
    ),
    "MAKE_STATIC": Case(
        OLD,
        "output = first(ctx);",
        "fentry/vfs_read",
        "[[static]] __noinline int first(void *c __arg_ctx) { return *(u64 *)c != 0; }",
    ),
    "DROP_PARAMETER": Case(
        "debian-newest",
        "output = sum(<<0,>> input, output, ctx->len, ctx->mark, ctx->hash);",
        functions="static __noinline int sum(<<int unused,>> int a, int b, int c, int d, int e)"
        "{ return a + b + c + d + e; }",
    ),
    "SHORTEN_LOOP": Case(
        OLD,
        'asm volatile("r6 = 0; 1: call 7; if r0 == 0 goto 2f; r6 += 1;'
        'if r6 < <<9000>>[[900]] goto 1b; 2:" ::: "r0", "r1", "r2", "r3", "r4", "r5", "r6");',
    ),
}


def version(text, stage):
    is_rewritten = stage == "after"
    text = re.sub(r"\[\[(.*?)\]\]", r"\1" if is_rewritten else "", text)
    return re.sub(r"<<(.*?)>>", "" if is_rewritten else r"\1", text)


@pytest.fixture(scope="module")
def objects(tmp_path_factory):
    folder = tmp_path_factory.mktemp("rewrites")
    flags = (f"-I{corpus.libbpf_source()}/include/uapi", *compilers.with_libbpf_headers())
    built = {}
    for name, case in CASES.items():
        text = f'{case.functions} SEC("{case.section}") int f(struct __sk_buff *ctx)'
        text += f"{{ {case.body} return 0; }}"
        for stage in ("before", "after"):
            source = folder / f"{name}-{stage}.c"
            source.write_text(PRELUDE + version(text, stage))
            path = compilers.clang(source, source.with_suffix(".o"), f"-mcpu={case.cpu}", *flags)
            built[name, stage] = corereloc.open_object(path)
    return built


def test_every_rewrite_has_a_case():
    named = {
        name for name, text in vars(rewrites).items() if name.isupper() and isinstance(text, str)
    }
    assert named == CASES.keys()


@pytest.mark.parametrize("kernel_name", corpus.CLOUD_KERNELS)
def test_the_rewritten_program_loads(objects, kernel_name):
    kernel = corpus.kernel(kernel_name)
    (truth,) = guests.libbpf_verdicts(list(objects.values()), kernel, whole=False)
    for name, case in CASES.items():
        before, after = objects[name, "before"], objects[name, "after"]
        assert truth[after.label, "f"].verdict == "loads", (name, truth[after.label, "f"])
        assert corereloc.check(after, kernel).cells[0].verdict == "loads", name
        (cell,) = corereloc.check(before, kernel).cells
        assert cell.verdict == truth[before.label, "f"].verdict, name
        if case.refused_by == kernel_name:
            assert [finding.fix for finding in cell.findings] == [getattr(rewrites, name)], name
