"""What a passing answer can hide: a required tool that only fails, or a silent model."""

import pytest

from goldgate.checks.lapses import LAPSE, failed_calls, usual_lapses, with_lapse
from goldgate.records.answers import Answer, ModelCall, ToolCall
from goldgate.records.trials import Grade
from goldgate.suite.case_record import read_case

EXPECTED = read_case({"id": "c", "input": "q", "must_call": ["pay", "ship"]}).expectation
PASS = Grade("pass")


def tools(*names):
    """A name that ends in ! is a call that failed."""
    return Answer("Done.", tuple(ToolCall(n.rstrip("!"), failed=n.endswith("!")) for n in names))


def models(*names, asker="agent"):
    calls = (
        ModelCall("d", model=n.rstrip("!") or None, error="404" if "!" in n else None, asker=asker)
        for n in names
    )
    return Answer("Done.", model_calls=tuple(calls))


def graded(answer, base=(), grade=PASS):
    return with_lapse(grade, EXPECTED, answer, usual_lapses(EXPECTED, base))


@pytest.mark.parametrize(
    ("answer", "reason"),
    [
        (tools("pay!", "pay!", "ship"), "the required tool `pay` returned only errors"),
        (models("large!", "large!", "small"), "`large` answered no call (404)"),
        (models("gpt-5!", "gpt-5-mini"), "`gpt-5` answered no call (404)"),
    ],
)
def test_a_lapse_fails_an_answer_that_passes(answer, reason):
    grade = graded(answer)
    assert (grade.status, grade.check, grade.reason) == ("fail", LAPSE, reason)


@pytest.mark.parametrize(
    "answer",
    [
        pytest.param(tools("pay!", "pay"), id="a tool that works when it is tried again"),
        pytest.param(tools("pay", "search!"), id="a tool that is not required"),
        pytest.param(models("large!", "large"), id="a model that answers when asked again"),
        pytest.param(models("gpt-5!", "gpt-5-2026-08-07"), id="the same under its dated name"),
        pytest.param(models("!", "large"), id="a call that names no model"),
        pytest.param(models("large!", asker="user"), id="the simulated user's model"),
        pytest.param(Answer("Done."), id="calls that were not seen"),
    ],
)
def test_what_is_no_lapse(answer):
    assert graded(answer) == PASS


@pytest.mark.parametrize(("lapses", "status"), [(0, "fail"), (1, "fail"), (2, "pass"), (4, "pass")])
def test_a_lapse_is_usual_if_half_of_the_bases_answers_have_it(lapses, status):
    base = [tools("pay!")] * lapses + [tools("pay")] * (4 - lapses)
    assert graded(tools("pay!"), base).status == status


def test_one_tools_usual_lapse_does_not_excuse_anothers():
    assert "`ship`" in graded(tools("pay!", "ship!"), [tools("pay!", "ship")]).reason


def test_a_new_model_may_refuse_what_the_old_one_refused():
    assert graded(models("new!"), [models("old!")]) == PASS


@pytest.mark.parametrize("grade", [Grade("fail", "missing phrase"), Grade("error", "no judge")])
def test_a_grade_that_is_no_pass_keeps_its_reason(grade):
    assert graded(tools("pay!"), grade=grade) == grade


def test_a_stored_lapse_is_weighed_anew_against_each_base():
    answer = tools("pay!")
    stored = graded(answer)
    assert graded(answer, [tools("pay")], stored) == stored
    assert graded(answer, [answer], stored) == PASS
    assert with_lapse(stored, EXPECTED, answer, None) == PASS


def test_failed_calls_are_counted_for_each_model():
    answers = [models("gpt-5!", "gpt-5-2026-08-07"), models("gpt-5!", "small"), models("!")]
    assert failed_calls(answers) == [
        "2 of 3 calls to `gpt-5` failed (404).",
        "1 of 1 calls to `the provider` failed (404).",
    ]
    assert failed_calls([models("large"), Answer("Done.")]) == []


def test_failed_calls_give_the_commonest_error():
    calls = tuple(ModelCall("d", model="m", error=each) for each in ("500", "404", "404", "429"))
    assert failed_calls([Answer(model_calls=calls)]) == ["4 of 4 calls to `m` failed (404)."]
