"""Made-up reports of any size, for testing how they are shown."""

import random

from corereloc.model.source import Location
from corereloc.model.verdict import Column, Finding, Outcome, ProgramVerdict, Report
from corereloc.report import terminal
from corereloc.report.page import Page

RELEASES = (
    ("centos/8", "4.18.0-{}.el8.x86_64"),
    ("ubuntu/20.04", "5.4.0-{}-generic"),
    ("amzn/2", "5.10.{}-1.amzn2.x86_64"),
    ("debian/12", "6.1.0-{}-cloud-amd64"),
    ("fedora/40", "6.12.{}-200.fc40.x86_64"),
)


def finding(subject, code="live-poison", severity="error"):
    location = Location("/src/agent/bpf/agent.bpf.c", 143, 5, "return task->member;")
    message = f"`{subject}` is not what the object expects"
    return Finding(code, severity, message, subject, ("prog",), location, fix="guard the access")


def outcome(*findings, **fields):
    verdict = "fails" if any(each.severity == "error" for each in findings) else "loads"
    return Outcome(verdict, (ProgramVerdict("prog", verdict),), findings, **fields)


def table(rows, mode="check"):
    """`rows` has a list of outcomes for each object. The kernels are 6.1, 6.2 and so on."""
    columns = [
        Column(f"k/6.{at}.btf", f"6.{at}", outcomes)
        for at, outcomes in enumerate(zip(*rows.values(), strict=True), 1)
    ]
    return Report(mode, list(rows), columns)


def fleet(objects, kernels, codes=6, seed=0):
    """Every object has several outcomes, and they fall on the kernels in no order."""
    chance = random.Random(seed)

    def some_outcome():
        kinds = [chance.randrange(codes) for _ in range(chance.randrange(4))]
        severities = ("error", "warning", "note")
        return outcome(
            *(finding(f"s.m{chance.randrange(200)}", f"code-{n}", severities[n % 3]) for n in kinds)
        )

    choices = [[some_outcome() for _ in range(4)] for _ in range(objects)]
    columns = []
    for number in range(kernels):
        folder, pattern = RELEASES[number % len(RELEASES)]
        release = pattern.format(number)
        outcomes = tuple(map(chance.choice, choices))
        columns.append(Column(f"hub/{folder}/x86_64/{release}.btf.tar.xz", release, outcomes))
    return Report("check", [f"build/tool_number_{n}.bpf.o" for n in range(objects)], columns)


def on_terminal(report, *, width=80, verbose=False):
    page = Page(width)
    terminal.render(page, report, as_grid=False, verbose=verbose)
    return page.take()
