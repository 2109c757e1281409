"""JUnit XML: a suite for each object, and a case for each kernel."""

from junitparser import Error, Failure, JUnitXml, Skipped, TestCase, TestSuite
from junitparser.junitparser import FinalResult

from corereloc.model import verdict
from corereloc.model.verdict import Finding, Outcome, Report
from corereloc.report.terminal import PlainPage
from corereloc.report.text import printable


def _headline(outcome: Outcome, strict: bool) -> tuple[type[FinalResult], str] | None:
    if reason := outcome.unanswered:
        return Error, reason.message
    for problem in outcome.problems(strict):
        return Failure, problem.message if isinstance(
            problem, Finding
        ) else f"{problem.name}: {problem.verdict}"
    if outcome.verdict == verdict.UNKNOWN and outcome.programs:
        return Skipped, "the verdict is unknown"
    return None


def render(report: Report, *, strict: bool) -> str:
    document, page = JUnitXml("corereloc"), PlainPage()
    for at, name in enumerate(map(printable, report.objects)):
        texts = {
            id(outcome): page.of_findings(outcome.findings) for outcome, _ in report.sharing[at]
        }
        cases = []
        for column in report.columns:
            outcome, case = column.outcomes[at], TestCase(printable(column.kernel), name)
            if headline := _headline(outcome, strict):
                result = headline[0](printable(headline[1]))
                result.text = texts[id(outcome)]
                case.result = [result]
            elif texts[id(outcome)]:
                case.system_out = texts[id(outcome)]
            cases.append(case)
        suite = TestSuite(name)
        suite.add_testcases(cases)
        document.add_testsuite(suite)
    document.update_statistics()
    return str(document.tostring().decode()) + "\n"
