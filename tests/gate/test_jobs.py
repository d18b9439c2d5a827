"""What only CI does: recording pushes, watching for drift, and splitting a plan over shards."""

from dataclasses import replace

import pytest

from goldgate.gate.drift import watch_drift
from goldgate.records.errors import UsageError
from goldgate.suite.shards import parse_shard, share_of
from tests.gate.jobs import gate, push
from tests.toy import TOPICS, cases, prompt


def nightly(job):
    return watch_drift(job, batch=False)


def outcomes(report):
    return {case.id: case.outcome for case in report.cases}


def test_a_push_asks_only_for_what_the_baseline_lacks(toy, ci):
    toy.start({"prompt.md": prompt(topic0="wrong")}, record=False)
    assert (ci(push).verdict, set(toy.calls())) == ("pass", set(TOPICS))
    toy.project.commit({"README.md": "docs"})
    assert (ci(push).relevant, toy.calls()) == (False, [])
    toy.project.commit({"evals/cases.jsonl": cases(topic1={"input": "other"})})
    assert (ci(push).verdict, set(toy.calls())) == ("pass", {"other"})


@pytest.mark.slow
def test_the_push_after_a_merge_reuses_the_pull_requests_trials(toy, ci):
    toy.start({"prompt.md": prompt(topic1="right|right on")}, record=False)
    ci(push)
    toy.project.commit({"prompt.md": prompt(topic1="right|right on") + "Be brief.\n"})
    assert ci(gate, pull_request=1).verdict == "pass"
    toy.calls()
    assert (ci(push).head_rate.passed, toy.calls()) == (8, [])
    toy.project.commit({"prompt.md": prompt(topic3="wrong")})
    assert ci(gate, pull_request=2).cases[0].base.trials >= 2


@pytest.mark.slow
def test_drift_lasts_until_the_case_recovers_and_blocks_no_pull_request(toy, ci):
    toy.start(record=False)
    ci(push)
    assert ci(nightly).verdict == "pass"
    (toy.world / "broken-topic3").touch()
    for _ in range(2):
        report = ci(nightly)
        assert (report.verdict, [c.id for c in report.having("drifted")]) == ("blocked", ["topic3"])

    toy.project.commit({"prompt.md": prompt() + "Be brief.\n"})
    report = ci(gate, pull_request=1)
    assert (report.verdict, outcomes(report)["topic3"]) == ("pass", "drifted")

    toy.project.git("reset", "-q", "--hard", "HEAD~")
    (toy.world / "broken-topic3").unlink()
    assert ci(nightly).verdict == "pass"
    toy.project.commit({"prompt.md": prompt(topic3="wrong")})
    assert outcomes(ci(gate, pull_request=2))["topic3"] == "regressed"


@pytest.mark.slow
def test_eight_shards_give_the_verdict_of_one_job(toy, ci):
    toy.start(record=False)
    ci(push)
    toy.project.commit({"prompt.md": prompt(topic2="wrong")})
    whole = ci(gate, pull_request=1)
    toy.calls()
    for part in range(1, 8):
        ci(gate, shard=f"{part}/8", pull_request=2)
    early = ci(gate, shard="merge/8", pull_request=2)
    assert (early.verdict, "8/8" in early.problems[0].detail) == ("inconclusive", True)
    ci(gate, shard="8/8", pull_request=2)
    assert set(toy.calls()) == set(TOPICS)
    merged = ci(gate, shard="merge/8", pull_request=2)
    assert (merged.verdict, outcomes(merged), toy.calls()) == ("blocked", outcomes(whole), [])
    assert (merged.head_rate, merged.accept_digest) == (whole.head_rate, whole.accept_digest)


def test_shards_are_balanced_by_duration():
    seconds = {"slow": 9.0} | {f"quick{number}": 1.0 for number in range(9)}
    assert [len(share_of(seconds, (part, 2))) for part in (1, 2)] == [1, 9]


@pytest.mark.parametrize("text", ["0/8", "9/8", "2", "merge/0"])
def test_a_shard_that_does_not_exist_is_refused(text):
    with pytest.raises(UsageError, match="2/8"):
        parse_shard(text)


@pytest.mark.slow
def test_the_shards_of_a_push_share_its_cases_and_the_merge_asks_nothing(toy, ci):
    toy.start(record=False)
    asked = []
    for shard in ("1/2", "2/2", "merge/2"):
        assert ci(push, shard=shard).verdict == "pass"
        asked.append(set(toy.calls()))
    assert [len(each) for each in asked] == [4, 4, 0] and set().union(*asked) == set(TOPICS)


EVERY_OTHER_TIME = """\
import os
from pathlib import Path

def answer(question):
    world = Path(os.environ["WORLD"])
    with open(world / question, "a") as count:
        turn = count.tell() + int(question[-1])
        count.write(".")
    return "wrong" if turn % 2 and (world / "worse").exists() else "right"
"""


@pytest.mark.slow
def test_a_drift_that_no_one_case_proves_is_red_for_the_suite(toy, ci):
    toy.start({"app.py": EVERY_OTHER_TIME}, record=False)
    for job in (push, nightly, nightly):
        assert ci(job).verdict == "pass"
    (toy.world / "worse").touch()
    report = ci(lambda job: nightly(replace(job, concurrency=1)))
    assert (report.verdict, [each.code for each in report.blockers]) == ("blocked", ["broad drop"])
