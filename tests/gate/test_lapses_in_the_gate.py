"""What the relay saw fail is no pass, unless the base does the same."""

import pytest

from tests.gate.shop import TOLERANT, noted, orders
from tests.standins.sampling_model import refusal
from tests.toy import having, row

pytestmark = pytest.mark.slow

WORKS, RAISES = (f"return with_tool(question, lambda: 1 / {divisor})" for divisor in (1, 0))
LOOKS_UP = orders(3, must_call="look_up")
FALLS_BACK = """\
try:
    return ask(question, model=%r)
except urllib.error.HTTPError:
    return ask(question)"""
LARGE, MISSPELT = FALLS_BACK % "claude-sonnet-5-6", FALLS_BACK % "claude-sonet-5-6"
HANDLES = """\
try:
    return ask(question)
except urllib.error.HTTPError:
    return 'That cannot be shipped.'"""

with_and_without_a_baseline = pytest.mark.parametrize("record", [True, False])


def lacking(model):
    return lambda call: call.body["model"] == model and refusal(404, "no such model")


@with_and_without_a_baseline
def test_a_required_tool_that_now_only_fails_is_a_regression(shop, record):
    shop.start(WORKS, LOOKS_UP, record=record)
    report = shop.check(RAISES)
    assert (report["verdict"], having(report, "regressed")) == ("blocked", ["0", "1", "2"])
    assert row(report, "0")["reason"] == "the required tool `look_up` returned only errors"
    assert row(report, "0")["head"]["passed"] == 0
    shop.assert_a_rerun_is_free(report)


@with_and_without_a_baseline
def test_a_tool_that_fails_on_the_base_too_is_what_the_case_is_about(shop, record):
    shop.start(RAISES, LOOKS_UP, record=record)
    report = shop.check(RAISES, {"prompt.md": "Be kind.\n"})
    assert (report["verdict"], having(report, "passing")) == ("pass", ["0", "1", "2"])


@with_and_without_a_baseline
def test_a_misspelt_model_behind_a_fallback_is_a_regression(shop, record):
    shop.model.instead = lacking("claude-sonet-5-6")
    shop.start(LARGE, 3, record=record)
    report = shop.check(MISSPELT)
    assert (report["verdict"], having(report, "regressed")) == ("blocked", ["0", "1", "2"])
    assert "`claude-sonet-5-6` answered no call" in row(report, "0")["reason"]
    shop.assert_a_rerun_is_free(report)


@with_and_without_a_baseline
def test_a_model_that_never_answered_the_base_either_is_only_reported(shop, record):
    shop.model.instead = lacking("claude-sonet-5-6")
    shop.start(MISSPELT, 3, record=record)
    report = shop.check(MISSPELT)
    assert (report["verdict"], having(report, "passing")) == ("pass", ["0", "1", "2"])
    calls = 9 + report["confirmed"]
    assert noted(report, f"{calls} of {calls} calls to `claude-sonet-5-6` failed")


@pytest.mark.slow
def test_a_model_that_was_retired_holds_a_refactor_up_only_until_the_base_has_run(shop):
    shop.start(LARGE, 3)
    shop.model.instead = lacking("claude-sonnet-5-6")
    assert shop.check(LARGE)["verdict"] == "inconclusive"
    shop.project.git("stash", "-q")
    shop.project.goldgate("run", "--baseline")
    shop.project.git("stash", "pop", "-q")
    report = shop.check()
    assert report["verdict"] == "pass" and noted(report, "calls to `claude-sonnet-5-6` failed")


def test_a_call_that_fails_only_in_a_confirming_trial_is_reported(shop):
    body = HANDLES.replace("'That cannot be shipped.'", "ask(question)")
    shop.start(body, 3)
    shop.model.instead = lambda call: call.number == 1 and refusal(400, "try again")
    report = shop.check(body)
    assert (report["verdict"], noted(report, "try again")) == ("pass", True)


def test_a_refusal_that_the_agent_handles_is_graded_as_its_answer(shop):
    shop.model.instead = lambda call: call.order == 0 and refusal(400, "filtered")
    recorded = shop.start(HANDLES)
    assert (recorded["verdict"], row(recorded, "0")["outcome"]) == ("pass", "passing")
    assert noted(recorded, "calls to `claude-haiku-5-5` failed") and noted(recorded, "filtered")
    assert shop.check(HANDLES)["verdict"] == "pass"
    assert having(shop.check(HANDLES.replace("shipped", "done")), "regressed") == ["0"]
    assert having(shop.check(TOLERANT), "regressed") == ["0"]


def test_a_frameworks_output_tool_is_no_tool_call(shop):
    body = """\
tools = [{"name": "final_result", "input_schema": {"type": "object"}}]
reply = post([{"role": "user", "content": question}], tools=tools)
return json.load(reply)["content"][-1]["input"]["status"]"""
    shop.model.instead = lambda call: [("final_result", {"status": "shipped"})]
    assert having(shop.start(body, orders(1, max_tool_calls=0)), "passing") == ["0"]
