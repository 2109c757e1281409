"""Our count of the instructions that a verifier processes, against the real one."""

import pytest

import corereloc
from corereloc.capabilities.rows import instructions
from tests.support import corpus, findings

# Each of eight paths reserves a record in another ring, and then all run the same long code.
RING = 'struct {{ int (*type)[27]; int (*max_entries)[4096]; }} ring{0} SEC(".maps");'
CHOICE = "r1 = ring{0} ll; if r0 == {0} goto 1f;"
RECORD = """asm volatile("call 7; {choices} 1: r2 = 8; r3 = 0; call 131; if r0 == 0 goto 2f;"
    "r6 = r0; .rept 30; call 7; if r0 == 0 goto +0; .rept 100; r0 = 0; .endr; .endr;"
    "r1 = r6; r2 = 0; call 132; 2:" ::: "r0", "r1", "r2", "r3", "r4", "r5", "r6");"""


@pytest.mark.parametrize("name", ["debian-5.10", "debian-6.1"])
def test_an_old_verifier_follows_each_reserved_record_anew(build, monkeypatch, name):
    record = RECORD.format(choices="".join(map(CHOICE.format, range(8))))
    rings = "".join(map(RING.format, range(8)))
    obj = build(f"{findings.GPL}{rings} PROGRAM f(void *c) {{ {record * 3} return 0; }}")
    old, new = corpus.kernel(name), corpus.kernel("debian-6.12")
    on_old, on_new = (
        corereloc.verify(obj, k).cells[0].programs[0].instructions for k in (old, new)
    )
    assert on_old > 4 * on_new
    for share, verdict in ((0.9, "fails"), (1.1, "loads")):
        monkeypatch.setattr(instructions, "MOST_INSTRUCTIONS", int(share * on_old))
        assert corereloc.check(obj, old).cells[0].verdict == verdict
