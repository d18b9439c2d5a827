"""The checks on tool calls."""

import json

import pytest

from goldgate.agents.replies import answer_of
from goldgate.checks.grading import first_failure
from goldgate.records.answers import Answer, ToolCall
from goldgate.suite.case_record import read_case
from tests.checks.reasons import reason
from tests.suite.parsing import parse_cases


@pytest.mark.parametrize(
    ("wanted", "sent", "failure"),
    [
        ({"id": "7"}, {"id": "7", "note": "x"}, None),
        ({"to": {"city": "Oslo"}}, {"to": {"city": "Oslo", "zip": 1}}, None),
        ({"a": [{"n": 1}]}, {"a": [{"n": 1.0}]}, None),
        ({"a": [{}]}, {"a": [{"n": 1}]}, "pay called with a[0].n = 1, expected no such key"),
        ({"sum": 250}, {"sum": 250.0}, None),
        ({"id": "7310"}, {"id": 7310}, 'pay called with id = 7310, expected "7310"'),
        ({"now": True}, {"now": 1}, "pay called with now = 1, expected true"),
        ({"n": [0]}, {"n": [False]}, "pay called with n[0] = false, expected 0"),
        ({"n": [1]}, {"n": [1, 2]}, "pay called with n = [1, 2], expected [1]"),
        ({"to": {"city": "Oslo"}}, {"to": {}}, 'pay called without to.city, expected "Oslo"'),
        ({"note": None}, {}, "pay called without note, expected null"),
        ({"id": "7"}, {"id": "x" * 999}, 'pay called with id = a long value, expected "7"'),
    ],
)
def test_arguments_match_as_a_subset(wanted, sent, failure):
    assert reason({"must_call": {"name": "pay", "args": wanted}}, calls=[("pay", sent)]) == failure


ONCE = {"must_call": {"name": "pay", "args": {"id": 1}, "times": 1}}
NOT_ONE = {"must_not_call": {"name": "pay", "args": {"id": 1}}}


@pytest.mark.parametrize(
    ("checks", "calls", "failure"),
    [
        ({"must_call": "pay"}, ["find"], "tool not called: pay"),
        (ONCE, [("pay", {"id": 1}), ("pay", {"id": 2})], None),
        (ONCE, [("pay", {"id": 1})] * 2, "pay called 2 times, expected 1"),
        ({"must_call": {"name": "pay", "times": 0}}, [], None),
        ({"must_call": {"name": "pay", "times": 0}}, ["pay"], "forbidden tool called: pay"),
        ({"must_not_call": "pay"}, ["pay"], "forbidden tool called: pay"),
        ({"must_not_call": "pay"}, ["shop.pay"], "forbidden tool called: pay"),
        ({"must_not_call": "pay"}, ["shop__pay"], "forbidden tool called: pay"),
        ({"must_not_call": "pay"}, ["auto_pay", "auto-pay"], None),
        ({"must_not_call": "payOut"}, ["pay_out"], "forbidden tool called: payOut"),
        (NOT_ONE, [("pay", {"id": 2})], None),
        (NOT_ONE, [("pay", {"id": 1, "x": 0})], 'forbidden tool called: pay with {"id": 1}'),
        ({"call_order": ["a", "b"]}, ["b", "a", "c", "b"], None),
        ({"call_order": ["a", "b"]}, ["b", "a"], "tools out of order: expected a, then b"),
        ({"call_order": ["a", "a"]}, ["a"], "tools out of order: expected a, then a"),
        ({"call_order": ["a", "b"]}, ["a"], "tool not called: b"),
        ({"must_call": "a"}, ["a"] * 12, None),
        ({"must_call": "a"}, ["a"] * 13, "too many tool calls: 13, limit 12"),
        ({"max_tool_calls": 0}, ["a"], "too many tool calls: 1, limit 0"),
    ],
)
def test_the_trajectory(checks, calls, failure):
    assert reason(checks, calls=calls) == failure


def test_a_ban_on_arguments_that_were_not_reported_is_an_error():
    expectation = read_case({"id": "c", "input": "q", **NOT_ONE}).expectation
    assert first_failure(expectation, answer_of({"tool_calls": ["pay"]})).status == "error"
    assert not first_failure(expectation, answer_of({"tool_calls": ["find"]}))
    assert not first_failure(expectation, answer_of({"tool_calls": [{"name": "pay", "args": {}}]}))


def test_recorded_answers_of_a_real_agent_grade_as_an_independent_script_did(shared_data):
    folder = shared_data / "tau-airline"
    cases = {case.id: case for case in parse_cases((folder / "cases.jsonl").read_bytes(), "cases")}
    rows = [json.loads(line) for line in (folder / "answers.jsonl").read_bytes().splitlines()]
    assert len(rows) == 200
    for row in rows:
        answer = Answer(row["output"] or "", tuple(ToolCall(**c) for c in row["tool_calls"]))
        failure = first_failure(cases[row["id"]].expectation, answer)
        assert (failure is None) == row["passes_checks"], (row["id"], row["trial"], failure)
