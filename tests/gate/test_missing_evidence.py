"""Checks that lack something: a grade, a measure, money, secrets, or a base that starts."""

from dataclasses import replace

import pytest

from tests.gate.jobs import gate, push
from tests.toy import SETTINGS, TOPICS, cases, having, prompt

pytestmark = pytest.mark.slow

HARMLESS = {"prompt.md": prompt() + "Be brief.\n"}
MARKS = """\
def raises(answer, case):
    raise ValueError("no such row")

def names_it(answer, case):
    return float("topic" in answer["output"])
"""


def noted(report, words):
    return any(words in note for note in report["notes"])


def test_a_new_case_that_cannot_be_graded_is_no_pass(toy):
    toy.start({"marks.py": MARKS})
    new = {"id": "new", "input": "topic0", "custom": "marks:raises"}
    report = toy.check({"evals/cases.jsonl": [*cases(), new]})
    assert (report["verdict"], having(report, "errored")) == ("inconclusive", ["new"])
    assert "no such row" in str(report["problems"])


def test_a_limit_on_a_measure_that_neither_side_has_is_only_noted(toy):
    toy.start({"goldgate.toml": SETTINGS + "[gate]\nmax_growth.cost = 2\n"})
    report = toy.check(HARMLESS)
    assert report["verdict"] == "pass" and noted(report, "`max_growth` did not apply to `cost`")


@pytest.mark.parametrize(("first", "verdict"), [("right", "inconclusive"), ("topic", "blocked")])
def test_a_score_that_the_budget_leaves_in_doubt_is_no_pass_and_hides_no_break(toy, first, verdict):
    scored = {topic: {"scores": {"s": {"custom": "marks:names_it"}}} for topic in TOPICS}
    toy.start(
        {
            "marks.py": MARKS,
            "evals/cases.jsonl": cases(**scored),
            "goldgate.toml": SETTINGS + "[gate]\nmax_agent_calls = 36\n",
        }
    )
    report = toy.check({"prompt.md": prompt(**dict.fromkeys(TOPICS, "right") | {"topic0": first})})
    assert (report["verdict"], noted(report, "left in doubt")) == (verdict, verdict == "blocked")


def test_a_base_that_no_longer_starts_leaves_its_baseline_to_decide(toy):
    settings = SETTINGS.replace(" }", ', setup = "sh setup.sh" }')
    toy.start({"goldgate.toml": settings, "setup.sh": 'test ! -e "$WORLD/moved"\n'})
    (toy.world / "moved").touch()
    report = toy.check({"setup.sh": "true\n", "prompt.md": prompt(topic3="wrong")})
    assert having(report, "regressed") == ["topic3"] and noted(report, "could not be run")


@pytest.mark.parametrize(("setup", "verdict"), [("", "pass"), (', setup = "true"', "inconclusive")])
def test_a_case_with_no_baseline_is_not_excused_by_a_base_that_ran_after_heads_setup(
    toy, setup, verdict
):
    toy.start({"goldgate.toml": SETTINGS.replace(" }", f"{setup} }}")}, record=False)
    toy.project.goldgate("run", "--baseline", "--case", "topic0")
    (toy.world / "broken-topic3").touch()
    assert toy.check(HARMLESS)["verdict"] == verdict


def test_a_job_without_secrets_excuses_nothing_and_starts_no_run_of_the_base_branch(toy, ci):
    toy.start(record=False)
    toy.project.commit(HARMLESS)
    (toy.world / "broken-topic3").touch()
    report = ci(lambda job: gate(replace(job, has_secrets=False)), pull_request=1)
    assert [(p.code, p.cases) for p in report.problems] == [("base without secrets", ("topic3",))]


def test_a_baseline_or_a_shard_that_origin_refuses_is_inconclusive(toy, ci, tmp_path):
    toy.start(record=False)
    toy.project.commit(HARMLESS)
    hook = tmp_path / "remote.git" / "hooks" / "update"
    hook.write_text('#!/bin/sh\ntest "$1" = refs/heads/tested\n')
    hook.chmod(0o755)
    reports = ci(push), ci(gate, shard="1/2", pull_request=1)
    assert [[problem.code for problem in each.problems] for each in reports] == [
        ["baseline not stored"],
        ["shard not stored"],
    ]
