"""Other tools' datasets keep what they expect."""

import json

import pytest

from goldgate.imports.additions import Additions
from goldgate.imports.importer import Importer
from goldgate.imports.logs import read_log
from goldgate.imports.scrub import Scrubber
from goldgate.imports.traces import Filters, TraceReader
from goldgate.records.errors import UsageError
from goldgate.suite.case_record import read_case

ASKED, SAID, ARGS = "Where is order 7310?", "It left.", {"order": "7310"}
PLAIN = {"input": ASKED, "reference": SAID}
WITH_TOOL = PLAIN | {"must_call": [{"name": "lookup", "args": ARGS}]}
EXACT = WITH_TOOL | {"max_tool_calls": 1}
ADK_TURN = {
    "user_content": {"role": "user", "parts": [{"text": ASKED}]},
    "final_response": {"parts": [{"text": SAID}]},
    "intermediate_data": {"tool_uses": [{"name": "lookup", "args": ARGS}]},
}
CHAT = [{"role": "system", "content": "Answer briefly."}, {"role": "user", "content": ASKED}]
EVALS = """\
cases:
- name: Late order
  inputs: {question: no}
  expected_output: 007
  evaluators: [EqualsExpected, {Contains: {value: left, case_sensitive: false}}]
- {name: Late order, inputs: Hi, evaluators: [{LLMJudge: Greets.}, {Tone: warm}]}
evaluators: [{MaxDuration: 2.5}, {IsInstance: str}]
"""


def imported(data, name="data.json", present=()):
    text = data if isinstance(data, str) else json.dumps(data)
    cases = Additions(map(read_case, present))
    Importer(TraceReader(), Filters(), Scrubber()).add_to(
        cases, read_log(text.encode(), name)[0], 500
    )
    return cases.records


def fields(record):
    return {key: value for key, value in record.items() if key not in ("id", "meta")}


@pytest.mark.parametrize(
    ("data", "case"),
    [
        ({"input": ASKED, "expected": SAID, "output": "Wrong."}, PLAIN),
        ({"input": ASKED, "reference": SAID, "time": 1799000000}, PLAIN | {"draft": True}),
        ({"input": ASKED, "expected": 0}, PLAIN | {"reference": "0"}),
        (
            {"input": ASKED, "expected_output": SAID, "tools_called": [{"name": "other"}]}
            | {"expected_tools": [{"name": "lookup", "input_parameters": ARGS}]},
            WITH_TOOL,
        ),
        (
            {"scenario": "Get a refund.", "expected_outcome": "It is refunded."}
            | {"user_description": "In a hurry."},
            {"user": {"goal": "Get a refund. In a hurry."}, "rubric": "It is refunded."},
        ),
        (
            {"input": CHAT, "ideal": ["Sent", "Left"]},
            {"messages": CHAT, "reference": "Any one of these:\n- Sent\n- Left"},
        ),
        ({"item": {"question": ASKED, "ground_truth": SAID}}, PLAIN),
        (
            {"dataset_id": "d", "inputs": {"question": ASKED}}
            | {"outputs": {"answer": SAID, "trajectory": ["lookup"]}},
            PLAIN | {"must_call": ["lookup"]},
        ),
        ({"inputs": {"question": ASKED}, "outputs": {"answer": SAID}}, PLAIN | {"draft": True}),
        (
            {
                "conversation": [ADK_TURN],
                "rubrics": [{"rubric_content": {"text_property": "Kind."}}],
            },
            EXACT | {"rubric": ["Kind."]},
        ),
        ({"eval_cases": [{"eval_id": "a", "conversation": [ADK_TURN]}]}, EXACT),
        (
            {"evalCases": [{"conversation": [ADK_TURN] * 2, "sessionInput": {"state": ARGS}}]},
            {"turns": [EXACT] * 2, "context": ARGS},
        ),
        (
            [{"query": ASKED, "reference": SAID, "expected_tool_use": []}],
            PLAIN | {"max_tool_calls": 0},
        ),
        (
            {"input": "Mail a@example.com", "expected": "Sent to a@example.com"},
            {"input": "Mail [email-1]", "reference": "Sent to [email-1]", "draft": True},
        ),
    ],
)
def test_an_example(data, case):
    assert list(map(fields, imported(data))) == [case]


def test_a_frameworks_output_tool_is_not_required():
    [case] = imported([{"input": "Pay", "expected_tools": ["pay", "final_result"]}])
    assert case["must_call"] == ["pay"]


def test_pydantic_evals_and_a_second_import():
    live, draft = records = imported(EVALS, "cases.yaml")
    assert fields(live) == {
        "input": "no",
        "equals": "007",
        "must_include": ["left"],
        "max_seconds": 2.5,
    }
    assert (live["id"], draft["draft"], draft["rubric"]) == ("late-order", True, ["Greets."])
    assert draft["id"] != live["id"]
    assert draft["meta"]["left_to_do"] == ["the evaluator Tone has no equivalent"]
    assert imported(EVALS, "cases.yaml", records) == []


def test_a_table_and_two_examples_with_one_question():
    text = "\ufeffsep=;\r\nOur tests;\r\ninput_question; Output Answer\r\n"
    text += f"{ASKED};{SAID}\r\n{ASKED};Soon\r\n;\r\n"
    assert list(map(fields, imported(text, "a.csv"))) == [PLAIN, PLAIN | {"reference": "Soon"}]


@pytest.mark.parametrize(
    ("name", "text", "cause"),
    [
        ("a.yaml", "- input: a\n  input: b\n", "a.yaml:2: .* twice"),
        ("a.yaml", "- &a [*a]", "a.yaml:1: no anchor"),
        (
            "a.yaml",
            f"- &a0 {'x' * 999}\n" + "".join(f"- &a{n + 1} [*a{n}, *a{n}]\n" for n in range(50)),
            "aliases",
        ),
        ("a.csv", "input,expected\na,1,000\n", "a.csv:2: column 3 has no name"),
        ("a.csv", 'input,expected\na,"b\n', "not valid CSV"),
        ("a.json", "```json\n[\n]\n```", "a.json:1: .* code fence"),
        ("a.csv", "question,expected\n,a\n", "holds no question"),
    ],
    ids=range(7),
)
def test_a_damaged_file_is_refused(name, text, cause):
    with pytest.raises(UsageError, match=cause):
        imported(text, name)
