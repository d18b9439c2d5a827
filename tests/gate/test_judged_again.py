"""Equal answers share one verdict of the judge, which must not convict by itself."""

import pytest

from tests.toy import cases, having, prompt, row

pytestmark = pytest.mark.slow

JUDGED = {"evals/cases.jsonl": cases(topic3={"must_include": None, "rubric": "Is helpful."})}
REWORDED = {"prompt.md": prompt(topic3="new words")}


def judge(anthropic, passes):
    """`passes(answer, times that this model has seen it)`. Returns what it has been asked."""
    seen = []

    def verdict(asked):
        seen.append((asked.model, asked.answer))
        return passes(asked.answer, seen.count(seen[-1]))

    anthropic.judge = verdict
    return seen


def test_one_slip_on_an_answer_that_never_varies_does_not_block(toy, anthropic):
    seen = judge(anthropic, lambda answer, times: "new" not in answer or times > 1)
    toy.start(JUDGED)
    report = toy.check(REWORDED)
    assert (report["verdict"], row(report, "topic3")["outcome"]) == ("pass", "flaky")
    seen.clear()
    assert (toy.check()["verdict"], seen) == ("pass", [])


def test_a_judge_that_keeps_to_its_verdict_convicts_and_a_rerun_does_not_ask_it(toy, anthropic):
    seen = judge(anthropic, lambda answer, times: "new" not in answer)
    toy.start(JUDGED)
    assert having(toy.check(REWORDED), "regressed") == ["topic3"]
    seen.clear()
    assert (having(toy.check(), "regressed"), seen) == (["topic3"], [])


def test_one_slip_in_the_bases_favour_does_not_convict_either(toy, anthropic):
    judge(anthropic, lambda answer, times: "new" not in answer and times == 1)
    toy.start(JUDGED)
    assert having(toy.check(REWORDED), "regressed") == []


def test_a_case_that_fails_on_the_base_too_is_not_judged_again(toy, anthropic):
    seen = judge(anthropic, lambda answer, times: False)
    toy.start(JUDGED)
    assert toy.check(REWORDED)["verdict"] == "pass"
    assert len(seen) == len(set(seen))
