import json

import pytest

from goldgate.checks.calls import MustCall
from goldgate.records.errors import UsageError
from tests.project import jsonl
from tests.suite.parsing import parse_cases

CASE = {"id": "a", "input": "Wann kommt die Lieferung für 订单\u2028 7?", "must_include": ["März"]}
RECORDS = [CASE, CASE | {"id": "b"}]
CLEAN = jsonl(RECORDS)


def parse(text):
    return parse_cases(text.encode() if isinstance(text, str) else text, "cases.jsonl")


def meaning(text):
    return [(c.id, c.stimulus, c.expectation, c.tags, c.draft) for c in parse(text)]


def refusal(text):
    with pytest.raises(UsageError) as caught:
        parse(text)
    return str(caught.value)


@pytest.mark.parametrize(
    "saved",
    [
        "\ufeff" + CLEAN,
        "".join("\ufeff" + jsonl([each]) for each in RECORDS),
        CLEAN.replace("\n", "\r\n"),
        CLEAN.replace("\n", "\r"),
        "\n" + CLEAN.replace("\n", " \n\t\n"),
        CLEAN.rstrip(),
        json.dumps(RECORDS),
        json.dumps(RECORDS, indent=2),
        "\n".join(json.dumps(each, indent=2) for each in RECORDS),
    ],
    ids=range(9),
)
def test_a_file_means_the_same_however_it_is_saved(saved):
    assert meaning(saved) == meaning(CLEAN)
    assert parse(saved)[0].stimulus.input == CASE["input"]


@pytest.mark.parametrize(
    ("typed", "clean"),
    [
        ({"id": 7}, {"id": "7"}),
        ({"id": 7.0}, {"id": "7"}),
        ({"must_include": "März"}, {}),
        ({"must_include": None, "checks": {"must_contain": ["März"]}}, {}),
        ({"judge_expectation": "Polite."}, {"rubric": ["Polite."]}),
        ({"judge_expectation": None, "reference": "", "tags": [], "checks": None}, {}),
        ({"draft": "True"}, {"draft": True}),
        ({"must_cite": "TRUE"}, {"must_cite": True}),
        ({"must_cite": 1}, {"must_cite": True}),
        ({"max_tool_calls": "3"}, {"max_tool_calls": 3}),
        ({"tags": "smoke, billing"}, {"tags": ["billing", "smoke"]}),
        ({"must_not_call": "a, b "}, {"must_not_call": ["b", {"name": "a", "args": None}]}),
    ],
)
def test_a_value_means_the_same_however_it_is_typed(typed, clean):
    assert meaning(jsonl([CASE | typed])) == meaning(jsonl([CASE | clean]))


def test_two_calls_to_one_tool_are_both_kept():
    calls = [{"name": "pay", "args": {"n": n}} for n in (1, 2, 1)]
    [case] = parse(jsonl([CASE | {"must_call": calls}]))
    kept = [check.call.args for check in case.expectation.checks if type(check) is MustCall]
    assert sorted(args["n"] for args in kept) == [1, 2]


def test_a_case_knows_its_line_in_each_file_that_holds_it():
    assert [case.line for case in parse(CLEAN)] == [1, 2]
    assert [case.line for case in parse("\n\n" + CLEAN)] == [3, 4]
    assert [case.line for case in parse(json.dumps(RECORDS, indent=1))] == [2, 9]


def test_ordinary_extra_keys_are_notes():
    words = "notes category description source name expected comment metadata team customer uid"
    words += " status stage date user_id returns latency_ms cost quality"
    notes = dict.fromkeys([*words.split(), "content", "owner", "should_escalate", "title"], "x")
    assert parse(jsonl([CASE | notes]))[0].meta == notes


@pytest.mark.parametrize(
    ("key", "meant"),
    [
        ("must_cal", "must_call"),
        ("mustNotCall", "must_not_call"),
        ("Must Include", "must_include"),
        ("must_not_contains", "must_not_contain"),
        ("should_call", "must_call"),
        ("not_contains", "must_not_contain"),
        ("checks.must_contain", "must_contain"),
        ("expected_tools", "must_call"),
        ("max_calls", "max_tool_calls"),
        ("rubirc", "rubric"),
        ("judge_expectations", "judge_expectation"),
        ("reference_answer", "reference"),
        ("max_latency_ms", "max_seconds"),
        ("expected_output", "reference"),
        ("javascript", "custom"),
        ("skip", "draft"),
        ("must_not_matches", "must_not_match"),
        ("must_not_mach", "must_not_match"),
        ("mustnt_call", "must_not_call"),
        ("must_never_include", "must_not_include"),
        ("must_exclude", "must_not_include"),
        ("must_includ_any", "must_include_any"),
        ("contains-any", "must_include_any"),
        ("tag", "tags"),
        ("tgas", "tags"),
    ],
)
def test_a_misspelt_key_is_an_error_that_names_both(key, meant):
    assert f'"{key}"; did you mean "{meant}"?' in refusal(jsonl([CASE | {key: "x"}]))


@pytest.mark.parametrize(
    ("change", "cause"),
    [
        ({"must_be_polite": True}, '"must_be_polite"; it is not a check'),
        ({"checks": {"tone": "warm"}}, '"checks.tone"'),
        ({"checks": ["x"]}, "checks: expected an object"),
        ({"id": None, "name": "a"}, '"name" is only a note, did you mean "id"?'),
        ({"input": None, "question": "Why?"}, 'did you mean "input"?'),
        ({"must_include": None, "expected": "3"}, 'did you mean "reference"?'),
        ({"must_include": []}, "expects nothing"),
        ({"must_include": [" "]}, "must_include: is empty"),
        ({"messages": [{"role": "user", "content": "x"}]}, 'either "input" or "messages"'),
        ({"must_call": [{"name": "a", "arguments": {}}]}, 'unknown key "arguments"'),
        ({"must_not_call": {"name": "a", "times": 2}}, 'no "times"'),
        ({"must_not_call": "['a', 'b']"}, "a list is written inside quotes"),
        ({"must_not_include": '["a", "b"]'}, "a list is written inside quotes"),
        ({"max_tool_calls": -1}, "whole number"),
        ({"max_tool_calls": True}, "whole number"),
        ({"must_match": "("}, "not a regular expression"),
        ({"json_schema": {"type": "text"}}, "not a JSON Schema"),
        ({"json_schema": {"$schema": []}}, "json_schema: "),
        ({"custom": "checks.py"}, '"module:function"'),
        ({"must_not_cite": "a"}, '"must_not_cite"; it is not a check'),
        ({"max_tokens": 9}, '"max_tokens"; it is not a check'),
        ({"must_match": r"\d*"}, "matches every text"),
        ({"must_match": "^.*"}, "matches every text"),
        ({"must_not_match": "\bpay\b"}, "holds a backspace"),
        ({"must_not_call": "delete_*"}, "by its whole name"),
        ({"must_not_call": {"name": "a", "args": {"n": {"$contain": 1}}}}, 'mean "$contains"'),
        ({"state": {"n": {"$gt": 1}}}, "$equals"),
        ({"state": {"n": {"$between": [5, 1]}}}, "[low, high]"),
        ({"state": {}}, "state: is empty"),
        ({"state": "CA"}, "state: expected an object"),
        ({"json_schema": {"name": "string"}}, 'list keys under "properties"'),
        ({"json_schema": {"type": "object", "requird": ["a"]}}, 'did you mean "required"?'),
        ({"must_include_any": []}, "at least one"),
        ({"max_seconds": "soon"}, "a number from 0 up"),
        ({"turns": ["Hi"]}, 'either "turns" or "input"'),
        ({"input": None, "turns": ["Hi", {"must_call": "a"}]}, 'turn 2: has no "input"'),
        ({"input": None, "turns": [{"input": "Hi", "state": {"a": 1}}]}, "to the whole case"),
        ({"user": "ann"}, 'notes belong under "meta"'),
        ({"user": {"goal": "Leave.", "max_turns": 0}}, "1 or more"),
        ({"draft": "maybe"}, "true or false"),
    ],
)
def test_a_bad_case_gets_its_line_and_cause(change, cause):
    message = refusal(jsonl([CASE | {"id": "fine"}, CASE | change]))
    assert message.startswith("cases.jsonl:2: ") and cause in message


@pytest.mark.parametrize(
    ("line", "cause"),
    [
        (jsonl([CASE]), 'the id "a" is already used on line 1'),
        ('{"id": "c", "id": "d"}', 'the key "id" appears twice'),
        ("<<<<<<< HEAD", "merge-conflict marker"),
        ('{"id": "für"}'.encode("cp1252"), "not UTF-8"),
        ('{"id": "c",}', "not valid JSON"),
        ('{"id": NaN}', "not valid JSON"),
        ("# billing", "remove the comment"),
        ('"text"', "expected a JSON object"),
        (r'{"id": "\ud83d"}', "half of a surrogate pair"),
        ('{"input": ' + "[" * 70 + "]" * 70 + "}", "nested more than 64"),
        ('{"input": ' + "[" * 100_000, "nested more than 64"),
        ('{"input": "' + "x" * 5_000_000 + '"}', "longer than 4,194,304 characters"),
    ],
    ids=range(12),
)
def test_a_bad_line_gets_its_number_and_cause(line, cause):
    message = refusal(CLEAN.encode() + (line.encode() if isinstance(line, str) else line))
    assert message.startswith("cases.jsonl:3: ") and cause in message


def test_all_bad_lines_are_reported_at_once():
    lines = refusal("{oops\n" + CLEAN + "7\n").split("\n")
    assert [line.split(":")[1] for line in lines] == ["1", "4"]


def test_a_file_past_the_limit_is_refused(monkeypatch):
    monkeypatch.setattr("goldgate.records.limits.FILE_BYTES", 10)
    assert "split it" in refusal(CLEAN)
