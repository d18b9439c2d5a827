import json

import pytest

from goldgate.agents.replies import answer_of
from goldgate.checks.grading import first_failure
from goldgate.records.answers import Answer, ToolCall
from goldgate.records.cases import Ungradable
from goldgate.suite.case_record import read_case
from tests.suite.parsing import parse_cases


def reason(checks, output="Done.", calls=()):
    expectation = read_case({"id": "c", "input": "q", **checks}).expectation
    made = tuple(ToolCall(c) if isinstance(c, str) else ToolCall(*c) for c in calls)
    fault = first_failure(expectation, Answer(output, made))
    if fault and fault.status == "error":
        raise Ungradable(fault.reason)
    return fault and fault.reason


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


@pytest.mark.parametrize(
    ("phrase", "output"),
    [
        ("3 March", "Due on 3 MARCH."),
        ("3 March", "Due on 3\u202fMarch."),
        ("Straße", "HAUPTSTRASSE 1"),
        ("caf\u00e9", "the cafe\u0301"),
        ("订单12", "您的订单１２已发货"),
        ("I can't", "I can’t do that"),
    ],
)
def test_phrases_ignore_case_and_unicode_form(phrase, output):
    assert reason({"must_include": phrase}, output) is None
    assert reason({"must_include": phrase}, "no") == f'missing phrase: "{phrase}"'
    assert reason({"must_not_include": phrase}, output) == f'forbidden phrase: "{phrase}"'
    assert reason({"must_not_include": phrase}, "no") is None


@pytest.mark.parametrize(
    "checks",
    [
        {"must_not_match": "costs $15"},
        {"must_not_match": "/refund/i"},
        {"must_not_call": "[pay, refund]"},
        {"must_include": "a", "should_refuse": True},
    ],
)
def test_a_ban_that_nothing_could_break_is_refused(checks):
    with pytest.raises(ValueError):
        reason(checks)
    assert reason({"must_match": r"^[$]1\d or \$\d$"}, "$15 or $2") is None


def test_a_pattern_is_searched_for_and_minds_case():
    assert reason({"must_match": r"RMA-\d+"}, "Use RMA-12.") is None
    assert reason({"must_match": r"RMA-\d+"}, "Use rma-12.") == r"no match for pattern: RMA-\d+"


@pytest.mark.parametrize(
    "checks", [{"must_match": '"(a|aa)+"$'}, {"json_schema": {"pattern": "^(a|aa)+$"}}]
)
def test_a_runaway_pattern_is_an_error_and_not_a_verdict(checks, monkeypatch):
    monkeypatch.setattr("goldgate.records.limits.REGEX_SECONDS", 0.02)
    with pytest.raises(Ungradable, match="simplify"):
        reason(checks, '"' + "a" * 80 + '!"')


@pytest.mark.parametrize(
    "first", [{}, {"additionalProperties": False}, {"unevaluatedProperties": False}]
)
def test_so_is_a_runaway_pattern_for_keys(first, monkeypatch):
    monkeypatch.setattr("goldgate.records.limits.REGEX_SECONDS", 0.02)
    schema = first | {"patternProperties": {"^(a|aa)+$": {"type": "string"}}}
    assert reason({"json_schema": schema}, '{"aa": "text"}') is None
    assert reason({"json_schema": schema}, '{"aa": 1}').startswith("schema not met at $")
    with pytest.raises(Ungradable, match="simplify"):
        reason({"json_schema": schema}, json.dumps({"a" * 80 + "!": 1}))


SCHEMA = {
    "$schema": "http://json-schema.org/draft-07/schema#",
    "type": "object",
    "required": ["n"],
    "properties": {"n": {"type": "number"}, "code": {"pattern": "^A"}, "next": {"$ref": "#"}},
}


@pytest.mark.parametrize(
    ("output", "failure"),
    [
        (' {"n": 1, "next": {"n": 2}} ', None),
        ('```json\n{"n": 1}\n```\n', None),
        ('```\n{"n": 1}\n```', None),
        ('Here it is: {"n": 1}', "output is not JSON"),
        ('```\n{"n": 1}\n```\n```\n{"n": 1}\n```', "output is not JSON"),
        ('{"n": NaN}', "output is not JSON"),
        pytest.param("[" * 100_000, "output is not JSON", id="deep"),
        ("{}", "schema not met at $: 'n' is a required property"),
        ('{"n": 1, "code": "B"}', "schema not met at $.code: 'B' does not match '^A'"),
        (json.dumps({"n": "x" * 200}), 'schema not met at $.n: fails "type"'),
    ],
)
def test_json_schema(output, failure):
    assert reason({"json_schema": SCHEMA}, output) == failure


def test_a_remote_reference_is_not_followed(tmp_path):
    (tmp_path / "any.json").write_text("{}")
    with pytest.raises(Ungradable, match="cannot find"):
        reason({"json_schema": {"$ref": (tmp_path / "any.json").as_uri()}}, "1")


def test_a_reference_that_loops_is_an_error():
    with pytest.raises(Ungradable, match="loops"):
        reason({"json_schema": {"$ref": "#"}}, "1")


def test_each_named_source_must_be_cited():
    checks = {"must_cite": ["Handbook", "pto.md"]}
    assert reason(checks, "See the handbook and PTO.md") is None
    assert reason(checks, "See the handbook") == "source not cited: pto.md"


@pytest.mark.parametrize(
    "citation", ["[1]", "(hr.pdf)", "**Source**: HR", "https://example.com", "according to HR"]
)
def test_any_source_will_do_when_none_is_named(citation):
    assert reason({"must_cite": True}, f"Five days {citation}") is None
    assert reason({"must_cite": True}, "Five days. Other resources: none.") == "no source cited"


def test_recorded_answers_of_a_real_agent_grade_as_an_independent_script_did(shared_data):
    folder = shared_data / "tau-airline"
    cases = {case.id: case for case in parse_cases((folder / "cases.jsonl").read_bytes(), "cases")}
    rows = [json.loads(line) for line in (folder / "answers.jsonl").read_bytes().splitlines()]
    assert len(rows) == 200
    for row in rows:
        answer = Answer(row["output"] or "", tuple(ToolCall(**c) for c in row["tool_calls"]))
        failure = first_failure(cases[row["id"]].expectation, answer)
        assert (failure is None) == row["passes_checks"], (row["id"], row["trial"], failure)
