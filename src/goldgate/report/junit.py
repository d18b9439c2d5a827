"""Renders a report as JUnit XML, which has a failure or error exactly when the command fails."""

from collections import defaultdict
from collections.abc import Iterator, Sequence
from xml.etree.ElementTree import Element, SubElement, indent, tostring

from msgspec.structs import replace

from goldgate.records.report import CaseReport, Report
from goldgate.records.secrets import Redactor
from goldgate.report import wording
from goldgate.report.answers import exchange
from goldgate.report.plain import inert
from goldgate.report.wording import sentence, why_it_blocks

_GATE = "goldgate"  # the test suite for what belongs to no case
_COUNTS = {"failures": "failure", "errors": "error", "skipped": "skipped"}


def as_junit(report: Report) -> str:
    """Return the XML, with a test suite for each suite, and one for what belongs to no case."""
    report = Redactor().record(replace(report, traces=()))
    suites: dict[str, list[Element]] = defaultdict(list)
    for case in report.cases:
        suites[case.suite].append(_case(case, report))
    suites[_GATE] += _gate_tests(report)
    tests = [test for each in suites.values() for test in each]
    red = any(result.tag != "skipped" for test in tests for result in test)
    if report.exit_status and not red:
        result = "failure" if report.verdict == "blocked" else "error"
        tests.append(_test(_GATE, "verdict", result, wording.verdict(report)))
        suites[_GATE].append(tests[-1])
    root = Element("testsuites", _totals(_GATE, tests), time=f"{report.seconds:.3f}")
    for name, members in suites.items():
        if members:
            SubElement(root, "testsuite", _totals(name, members)).extend(members)
    indent(root)
    # Character references keep the file what its declaration says, on any standard output.
    body = tostring(root, encoding="us-ascii").decode()
    return f'<?xml version="1.0" encoding="UTF-8"?>\n{body}\n'


def _case(case: CaseReport, report: Report) -> Element:
    result = _result(case, report)
    tallies = [f"{side} {n}" for side, n in (("base", case.base), ("head", case.head)) if n]
    message = f"{case.outcome or 'planned'}: {case.reason or case.why}"
    lines = [", ".join(tallies), *exchange(case.id, case).lines(4000)]
    test = _test(case.suite, case.id, result, message, lines if result != "skipped" else ())
    test.attrib |= {"time": f"{case.seconds:.3f}", "file": inert(case.place.path)}
    if case.place.line:
        test.set("line", str(case.place.line))
    return test


def _result(case: CaseReport, report: Report) -> str | None:
    """Return the tag of the case's result element, or None if it passed.

    A case that fails without blocking is "skipped", which is neither green nor red.
    """
    if case.outcome == "errored":
        return _if_red("error", report)
    is_red = case.outcome == ("drifted" if report.kind == "drift" else "regressed")
    if is_red or (report.kind == "run" and wording.fails(case)):
        return _if_red("failure", report)
    ran = case.selected and case.head and case.head.trials
    return None if ran and not wording.fails(case) else "skipped"


def _gate_tests(report: Report) -> Iterator[Element]:
    """Yield a test for each golden edit, score, blocker and problem that is in the way."""
    failure, error = _if_red("failure", report), _if_red("error", report)
    if report.partial:
        yield _test(_GATE, "whole check", "skipped", wording.verdict(report))
    for edit in report.edits_in_the_way:
        name = "/".join(filter(None, (edit.suite, edit.id)))
        message = edit.verb + (", and hides a failure" if edit.hides_failure else "")
        yield _test(_GATE, f"golden edit: {name}", failure, message, edit.details)
    for score in report.blocking_scores:
        name = f"{'measure' if score.is_measure else 'score'}: {score.suite}/{score.name}"
        yield _test(_GATE, name, failure, why_it_blocks(score, report))
    for number, blocker in enumerate(report.blockers, 1):
        yield _test(_GATE, f"check on the suite {number}", failure, sentence(blocker))
    for number, problem in enumerate(report.problems, 1):
        yield _test(_GATE, f"not evaluated {number}", error, sentence(problem))


def _if_red(result: str, report: Report) -> str:
    """Return `result`, or "skipped" if the command exits with 0 anyway, as after an acceptance."""
    return result if report.exit_status else "skipped"


def _test(
    suite: str, name: str, result: str | None, message: str, lines: Sequence[str] = ()
) -> Element:
    test = Element("testcase", classname=inert(suite), name=inert(name))
    if result:
        SubElement(test, result, message=inert(message)).text = "\n".join(map(inert, lines))
    return test


def _totals(name: str, tests: list[Element]) -> dict[str, str]:
    results = [result.tag for test in tests for result in test]
    counts = {attribute: str(results.count(tag)) for attribute, tag in _COUNTS.items()}
    return {"name": inert(name), "tests": str(len(tests))} | counts
