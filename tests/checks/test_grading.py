import pytest

from goldgate.checks.custom import seen_by_function
from goldgate.checks.grading import UNSEEN_CALLS, first_failure
from goldgate.records.answers import Answer, ModelCall, ToolCall, Turn, Usage
from goldgate.suite.case_record import read_case

PAY = ToolCall("pay", {"sum": 5})


def expectation(checks):
    opening = {} if "turns" in checks else {"input": "q"}
    return read_case({"id": "c", **opening, **checks}).expectation


def result(checks, answer):
    fault = first_failure(expectation(checks), answer)
    return f"{fault.status}: {fault.reason}" if fault else "pass"


def called(*calls):
    return Answer("Done.", tuple(ToolCall(c) if isinstance(c, str) else c for c in calls))


def pay(**args):
    return {"name": "pay", "args": args}


@pytest.mark.parametrize(
    ("wanted", "good", "bad"),
    [
        ({"$contains": "14 days"}, "Late by **14** Days", "15 days"),
        ({"$contains": {"no": 1}}, [{"no": 2}, {"no": 1, "seat": "2A"}], [{"no": 2}]),
        ({"$regex": r"^RMA-\d+$"}, "RMA-1", 1),
        ({"$between": [1, 5]}, 5.0, 5.01),
        ({"$between": [1, 5]}, 1, True),
        ({"$between": [1, 5]}, 3, "3"),
        ({"$any_order": [1, 2, 2]}, [2, 1, 2], [1, 1, 2]),
        ({"$any_order": [1, 2]}, [2, 1], [2, 1, 3]),
        ({"$any_order": [{"$between": [1, 9]}, 1]}, [1, 5], [5, 5]),
        ([{"n": {"$between": [1, 2]}}], [{"n": 2}], [{"n": 3}]),
        ({"$contains": "a", "$regex": "b"}, "ab", "a"),
        ({"$equals": {"$gt": 5}}, {"$gt": 5}, {"$gt": 5, "$lt": 9}),
    ],
)
def test_a_matcher_works_in_required_and_forbidden_calls_and_in_the_state(wanted, good, bad):
    for value, fits in (({"x": good}, True), ({"x": bad}, False), ({}, False)):
        answer = Answer("Done.", (ToolCall("pay", value),), state=value)
        assert (result({"must_call": pay(x=wanted)}, answer) == "pass") == fits
        assert (result({"must_not_call": pay(x=wanted)}, answer) == "pass") != fits
        assert (result({"state": {"x": wanted}}, answer) == "pass") == fits


US = {"text": "US", "case_sensitive": True}
PRICED = Answer("a", model="claude-sonnet-4-5", usage=Usage(100_000))


@pytest.mark.parametrize(
    ("checks", "answer", "start"),
    [
        ({"must_call": ["a", "a"]}, called("a"), "fail: a called once, expected a separate"),
        ({"must_call": ["a", "a"]}, called("a", "a", "a"), "pass"),
        ({"must_call": ["pay", pay(sum=5)]}, called(PAY), "fail"),
        ({"must_call": ["pay", pay(sum=5)]}, called(PAY, "pay"), "pass"),
        ({"must_call": [{"name": "pay", "times": 1}, pay(sum=5)]}, called(PAY), "pass"),
        ({"must_not_call": "Pay."}, called("pay"), "fail"),
        ({"must_not_call": "pay"}, called("mcp__my_shop__pay"), "fail"),
        ({"must_not_call": "pay"}, called("mcp__shop__re_pay", "mcp__pay__list"), "pass"),
        ({"call_order": ["a", "b"], "must_call": "a"}, called("mcp__s__a", "mcp__s__b"), "pass"),
        ({"must_call": "mcp__shop__pay"}, called("mcp__bank__pay"), "fail"),
        ({"must_include": US}, Answer("Tell us."), "fail"),
        ({"must_include": US}, Answer("In the **US**."), "pass"),
        ({"must_not_include": [US]}, Answer("Tell us."), "pass"),
        ({"must_include_any": ["a", "b"]}, Answer("B"), "pass"),
        ({"must_include_any": ["a", "b"]}, Answer("c"), 'fail: none of the phrases: "a", "b"'),
        ({"must_include_any": [["a", "b"], ["c"]]}, Answer("a b"), "fail"),
        ({"must_not_match": r"\d{4}"}, Answer("PIN 1234"), r"fail: forbidden pattern: \d{4}"),
        ({"must_not_match": r"\d{4}"}, Answer("123"), "pass"),
        ({"equals": "can't"}, Answer(" can’t\n"), "pass"),
        ({"equals": "yes"}, Answer("Yes"), 'fail: the output is "Yes", expected "yes"'),
        ({"equals": "yes"}, Answer("yes, sir"), "fail"),
        ({"equals": 42}, Answer("42"), "pass"),
        ({"equals": "3.10"}, Answer("3.1"), "fail"),
        ({"equals": {"a": 1, "b": [2]}}, Answer('```json\n{"b":[2],"a":1}\n```'), "pass"),
        ({"equals": {"a": 1}}, Answer('{"a": 1, "b": 2}'), "fail"),
        ({"equals": ""}, called("a"), "fail"),
        ({"json_schema": {"required": ["n"]}}, Answer("5"), "fail"),
        ({"state": {"n": 1}}, Answer("a", state={"n": 2}), "fail: the state has n = 2, expected 1"),
        ({"state": {"n": 1}}, Answer("a"), "error: the state is not known"),
        ({"max_seconds": 2}, Answer("a", seconds=2), "pass"),
        ({"max_seconds": 2}, Answer("a", seconds=2.5), "fail: over the limit on time: 2.5 s"),
        ({"max_cost_usd": 0.01}, Answer("a", cost_usd=0.02), "fail: over the limit on cost"),
        ({"max_cost_usd": 0.01}, PRICED, "fail"),
        ({"max_cost_usd": 1}, PRICED, "pass"),
        ({"max_cost_usd": 1}, Answer("a", usage=Usage(1)), "error: the cost is not known"),
        ({"must_not_include": "x"}, Answer(" \n", ()), "fail: the answer is empty"),
        ({"rubric": "Is polite."}, Answer("\u200b"), "fail: the answer is empty"),
        ({"must_call": "pay"}, Answer("", (PAY,)), "pass"),
    ],
)
def test_a_check(checks, answer, start):
    assert result(checks, answer).startswith(start)


@pytest.mark.parametrize("key", ["must_call", "must_not_call", "call_order", "max_tool_calls"])
def test_calls_that_were_not_seen_are_not_no_calls(key):
    fault = first_failure(expectation({key: "12"}), Answer("Paid."))
    assert (fault.status, fault.check) == ("error", UNSEEN_CALLS) and '"tool_calls"' in fault.reason
    assert result({"must_include": "paid"}, Answer("Paid.")) == "pass"
    assert result({key: "12", "must_include": "x"}, Answer("Paid.")).startswith("fail: missing")


TALK = Answer(
    "Moved to 4C.",
    (ToolCall("find"), ToolCall("move", {"seat": "4C"}, "ok")),
    turns=(Turn("Move me.", "Are you sure?", 1), Turn("Yes.", "Moved to 4C.", 1)),
)


@pytest.mark.parametrize(
    ("first", "second", "whole", "check", "turn"),
    [
        ({"must_not_call": "move"}, {"must_call": "move"}, {}, None, None),
        ({}, {}, {"must_include": ["sure", "4C"], "call_order": ["find", "move"]}, None, None),
        ({}, {}, {"equals": "Moved to 4C."}, None, None),
        ({"must_call": "move"}, {}, {}, "must_call", 1),
        ({}, {"must_include": "sure"}, {}, "must_include", 2),
        ({}, {}, {"must_not_include": "sure"}, "must_not_include", 1),
        ({}, {}, {"must_not_call": "move"}, "must_not_call", 2),
        ({}, {}, {"must_include": "sure? Moved"}, "must_include", None),
        ({}, {}, {"max_tool_calls": 1}, "max_tool_calls", None),
    ],
)
def test_a_conversation_names_the_turn_that_failed(first, second, whole, check, turn):
    turns = [{"input": "Move me."} | first, {"input": "Yes."} | second]
    fault = first_failure(expectation({"turns": turns} | whole), TALK)
    assert (fault and fault.check, fault and fault.turn) == (check, turn)
    assert not turn or fault.reason.startswith(f"turn {turn}: ")


def test_a_conversation_that_was_cut_short_is_not_graded():
    assert result({"turns": ["a", "b", "c"], "must_include": "sure"}, TALK).startswith("error")


@pytest.mark.parametrize(
    ("talk", "limit"),
    [
        ({"turns": ["a", "b"]}, 24),
        ({"turns": ["a", {"input": "b", "max_tool_calls": 30}]}, 42),
        ({"user": {"goal": "Leave.", "max_turns": 3}}, 36),
    ],
)
def test_the_default_limit_on_calls_grows_with_the_turns(talk, limit):
    answer = Answer("a", (PAY,) * 99, turns=TALK.turns)
    assert result(talk | {"must_call": "pay"}, answer).endswith(f"99, limit {limit}")


def test_the_judge_is_asked_for_each_turn_and_for_the_whole():
    turns = [{"input": "a", "reference": "A"}, {"input": "b", "rubric": "Asks."}]
    asked = expectation({"turns": turns, "grounded": True}).asked
    assert [(q.key, q.turn) for q in asked] == [("reference", 1), ("rubric", 2), ("grounded", None)]


def test_a_custom_check_sees_the_steps_but_no_request_or_log():
    calls = (ModelCall("d", model="m", seconds=1.0, request="private"),)
    answer = Answer("a", TALK.calls, turns=TALK.turns, model_calls=calls, log="private", state=1)
    seen = seen_by_function(answer, answer.of_turn(0))
    assert seen["output"] == "Are you sure?"
    move = {"name": "move", "args": {"seat": "4C"}, "result": "ok"}
    assert [*seen["turns"][1]["tool_calls"]] == [move]
    assert (seen["state"], seen["cost_usd"], seen["model_calls"][0]["seconds"]) == (1, None, 1.0)
    assert "private" not in str(seen)


def test_a_custom_check_sees_only_the_model_calls_that_were_answered():
    calls = (ModelCall("d", model="large", error="404"), ModelCall("d", model="small"))
    answer = Answer("a", model_calls=calls)
    assert [call["model"] for call in seen_by_function(answer, answer)["model_calls"]] == ["small"]
