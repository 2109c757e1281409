from corereloc import limits
from corereloc.capabilities.rows import instructions
from tests.support.findings import assert_reported


def test_a_loop_that_leaves_too_many_branches(checked):
    cell = checked("""static unsigned (*random32)(void) = (void *)7;
    PROGRAM f(void *c) { asm volatile("r6 = 0; 1: call 7; if r0 == 0 goto 2f;" /* here */
        "r6 += 1; if r6 < 9000 goto 1b; 2:" ::: "r0", "r1", "r2", "r3", "r4", "r5", "r6");
        return 0; }""")
    assert "8,192 branches" in assert_reported(cell, "too-complex", "f: loop").message


def test_a_large_program_whose_loops_multiply_is_counted(checked, monkeypatch):
    monkeypatch.setattr(instructions, "MOST_INSTRUCTIONS", 50_000)
    cell = checked("""PROGRAM f(void *c) {
        asm volatile(".rept 3100; r0 = 0; .endr" ::: "r0");
        asm volatile("r6 = 0; 1: r7 = 0; 2: r7 += 1; if r7 < 200 goto 2b;" /* here */
            "r6 += 1; if r6 < 200 goto 1b" ::: "r6", "r7");
        return 0; }""")
    assert_reported(cell, "too-complex", "f: loop")


def test_several_programs_that_pass_the_limit_all_fail(checked, monkeypatch):
    monkeypatch.setattr(instructions, "MOST_INSTRUCTIONS", 20_000)
    monkeypatch.setattr(limits, "FULL_SEARCH_STEPS", 22_000)
    monkeypatch.setattr(limits, "SEARCH_STEPS", 6_000)
    loop = 'asm volatile("r6 = 0; 1: r6 += 1; if r6 < 30000 goto 1b" ::: "r6"); return 0;'
    cell = checked("\n".join(f"PROGRAM f{number}(void *c) {{ {loop} }}" for number in range(4)))
    assert [program.verdict for program in cell.programs] == ["fails"] * 4
