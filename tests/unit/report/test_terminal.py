import pytest

from corereloc.compare.baseline import against
from corereloc.model import verdict
from corereloc.report import terminal
from tests.support.reports import finding, fleet, on_terminal, outcome, table

CLEAN, BROKEN = outcome(), outcome(finding("task.state"))
LOST = verdict.unanswered(verdict.UNREADABLE_KERNEL, "k: is cut short")


@pytest.mark.parametrize(
    ("rows", "answer"),
    [
        ({"a.o": [CLEAN, CLEAN]}, "The object loads on both kernels."),
        ({"a.o": [CLEAN, CLEAN._replace(programs=())]}, "All that was checked loads.\nNo program"),
        ({"a.o": [BROKEN, CLEAN]}, "The object fails to load on 1 of 2 kernels."),
        ({"a.o": [BROKEN], "b.o": [CLEAN]}, "1 of 2 objects fails to load on this kernel."),
        ({"a.o": [BROKEN._replace(verdict="loads", programs=())]}, "The object reads wrong data"),
        ({"a.o": [CLEAN._replace(verdict="unknown")]}, "The object may not load"),
        ({"a.o": [CLEAN, LOST]}, "1 of 2 checks could not be made."),
        ({"a.o": [LOST]}, "Nothing could be checked."),
    ],
)
def test_the_first_line_is_the_answer(rows, answer):
    assert on_terminal(table(rows)).startswith(answer)


def test_against_a_baseline_the_answer_is_what_changed():
    old, new = table({"a.o": [BROKEN, CLEAN]}), table({"a.o": [CLEAN, outcome(finding("x.y"))]})
    assert on_terminal(against(new, old)).startswith("Since the baseline: 1 new error, 1 finding")
    assert on_terminal(against(old, old)).startswith("Since the baseline: nothing new.")


def test_one_cause_is_one_finding_and_errors_come_first():
    warned = outcome(finding("hook", "cannot-attach", "warning"))
    report = table({"first.o": [warned, warned]} | {f"{n}.o": [BROKEN, CLEAN] for n in range(24)})
    text = on_terminal(report)
    assert (text.count("error["), "1 error, 1 warning" in " ".join(text.split())) == (1, True)
    assert text.index("error[") < text.index("warning[")
    assert on_terminal(report, verbose=True).count("agent.bpf.c:143") == 25


def test_namesakes_with_different_problems_stay_apart():
    one, other = (finding("events")._replace(message=text) for text in ("too big", "bad flag"))
    text = on_terminal(table({"a.o": [outcome(one)], "b.o": [outcome(other)]}))
    assert ("too big" in text, "bad flag" in text) == (True, True)


@pytest.mark.parametrize("width", [60, 120])
@pytest.mark.parametrize(
    ("objects", "kernels", "codes"), [(64, 5, 6), (300, 1, 9), (1, 2000, 6), (64, 300, 150)]
)
def test_any_report_fits_its_lines(objects, kernels, codes, width):
    report = fleet(objects, kernels, codes, seed=1)
    text = on_terminal(report, width=width)
    assert len(text.splitlines()) <= terminal.MOST_LINES
    assert "help: guard the access" in text


def test_verbose_has_every_finding():
    report = fleet(64, 5)
    brief, whole = on_terminal(report), on_terminal(report, verbose=True)
    messages = {problem.finding.message for problem in report.problems}
    assert [message for message in messages if message not in whole] == []
    assert "-v shows every finding" in brief


def test_a_failure_on_a_rare_kernel_stays_in_the_grid():
    rows = {f"{n}.o": [CLEAN] * 40 for n in range(20)}
    for n in range(20):
        rows[f"{n}.o"][n] = BROKEN
    assert not [
        line
        for line in on_terminal(table(rows)).split("error[")[0].splitlines()
        if line.endswith((".o", "more")) and "X" not in line
    ]


def test_verbose_has_the_settings_for_each_object_of_one_cause():
    rows = {name: [outcome(finding("x.y")._replace(settings=f"[{name}]"))] for name in "ab"}
    text = on_terminal(table(rows), verbose=True)
    assert (text.count("error["), "  [a]\n" in text, "  [b]\n" in text) == (1, True, True)


def test_a_cell_with_no_program_left_is_not_said_to_load():
    text = on_terminal(table({"a.o": [CLEAN._replace(programs=()), CLEAN]}))
    assert [line.split()[-1] for line in text.splitlines() if line[:1].isdigit()][:2] == [
        "skipped",
        "loads",
    ]
    assert "1 skipped, 1 loads" in text
