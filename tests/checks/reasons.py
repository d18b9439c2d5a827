"""Grading one answer against a case's checks."""

from goldgate.checks.grading import first_failure
from goldgate.records.answers import Answer, ToolCall
from goldgate.records.cases import Ungradable
from goldgate.suite.case_record import read_case


def reason(checks, output="Done.", calls=()):
    expectation = read_case({"id": "c", "input": "q", **checks}).expectation
    made = tuple(ToolCall(c) if isinstance(c, str) else ToolCall(*c) for c in calls)
    fault = first_failure(expectation, Answer(output, made))
    if fault and fault.status == "error":
        raise Ungradable(fault.reason)
    return fault and fault.reason
