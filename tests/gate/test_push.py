"""What a push records and concludes, where its pull request has paid for every answer."""

import dataclasses

import pytest

from goldgate.records.tally import Tally
from goldgate.suite.shards import parse_shard
from tests.gate.stored import noted, outcomes, problems
from tests.sampling.records import letters, trials
from tests.toy import TOPICS, cases

BROKEN = {"topic0": "f", "topic1": "f"}


def test_the_pull_requests_answers_become_the_baseline_once(stored):
    stored.baseline()
    stored.answers(pull_request=7)
    report = stored.push()
    assert (report.kind, report.verdict, report.base, outcomes(report)) == ("run", "pass", None, {})
    assert (report.base_rate, report.head_rate) == (None, Tally(8, 8))
    recorded = stored.newest("baseline")
    assert (recorded.git_sha, recorded.pull_request) == (stored.after.tree.sha, None)
    assert recorded.complete and letters(recorded.trials) == "pp" * len(TOPICS)
    assert set(outcomes(stored.push()).values()) == {"skipped"}
    assert stored.newest("baseline") == recorded


@pytest.mark.parametrize("before", [True, False])
def test_a_case_that_has_stopped_passing_is_named_also_on_a_rerun(stored, before):
    stored.baseline(topic1="fff")
    stored.answers(BROKEN, pull_request=7)
    for report in (stored.push(before=before), stored.push(before=before)):
        assert [row.id for row in report.having("regressed")] == ["topic0"]
        assert (report.exit_status, report.base) == (1, stored.before.tree.sha)
        assert report.cases[0].base == Tally(3, 3)


@pytest.mark.parametrize("before", [True, False])
def test_acceptances_are_looked_for_back_to_the_commit_that_is_compared_with(stored, before):
    stored.baseline()
    stored.answers(BROKEN, pull_request=7)
    stored.push(before=before)
    assert stored.asked_for_acceptances == [({7}, stored.before.tree.sha)]


def test_the_baseline_of_another_branch_is_not_compared_with(stored):
    stored.add(stored.before, "ppp", branch="release")
    stored.answers(BROKEN, pull_request=7)
    assert stored.push(before=False).verdict == "pass"


@pytest.mark.parametrize(
    ("listed", "accepted", "regressed"),
    [
        ({"regressed": ["topic0"]}, [], ["topic0", "topic1"]),
        ({"regressed": ["topic0"]}, [7], ["topic1"]),
        ({"unsure": ["topic1"]}, [7], ["topic0"]),
        ({"drifted": ["topic0"]}, [], ["topic1"]),
        ({}, [8], []),  # it stored nothing, as a fork's does not
    ],
)
def test_what_was_accepted_or_seen_to_drift_is_not_the_pushs_doing(
    stored, listed, accepted, regressed
):
    stored.baseline()
    stored.answers(BROKEN, pull_request=7, **listed)
    assert [row.id for row in stored.push(*accepted).having("regressed")] == regressed


@pytest.mark.parametrize(("accepted", "blockers"), [([], [("broad drop", ())]), ([7], [])])
def test_a_drop_of_the_whole_suite_is_red_unless_it_was_accepted(stored, accepted, blockers):
    stored.baseline("p" * 6)
    stored.answers(dict.fromkeys(TOPICS, "fp" * 12), pull_request=7)
    report = stored.push(*accepted)
    assert (problems(report), report.exit_status) == (blockers, len(blockers))


def test_a_case_that_failed_before_too_leaves_nothing_to_say(stored):
    stored.baseline(topic0="fff")
    stored.answers({"topic0": "f"}, pull_request=7)
    report = stored.push()
    assert (report.verdict, report.base, noted(report, "drifted")) == ("pass", None, False)


def test_the_commit_before_is_compared_with_though_another_has_a_newer_baseline(stored):
    stored.add(stored.before, "ppp", branch="release")
    stored.answers(BROKEN, pull_request=7)
    assert [row.id for row in stored.push().having("regressed")] == list(BROKEN)


def test_the_answers_from_before_are_held_to_todays_cases(stored):
    right, wrong = (trials("ppp", f"topic{n}", output=s) for n, s in enumerate(["right", "no"]))
    stored.add(stored.before, "ppp", dict.fromkeys(BROKEN, ""), *right, *wrong)
    stored.answers(BROKEN, pull_request=7)
    assert [row.id for row in stored.push().having("regressed")] == ["topic0"]


def test_one_stored_pass_is_enough_to_name_a_case_that_now_always_fails(stored):
    stored.baseline("p")
    stored.answers({"topic0": "f", "topic1": "pfp"}, pull_request=7)
    assert [row.id for row in stored.push().having("regressed")] == ["topic0"]


def test_a_job_that_was_cut_short_is_taken_up(stored):
    stored.add(stored.after, "ppp", complete=False)
    assert stored.push().verdict == "pass"
    assert stored.newest("baseline").complete


@pytest.mark.parametrize(("is_newer", "regressed"), [(True, ["topic1"]), (False, list(BROKEN))])
def test_drift_that_any_check_has_seen_since_the_baseline_is_known(stored, is_newer, regressed):
    def another_check():
        stored.add(stored.before, "", role="head", pull_request=6, drifted=["topic0"])

    for step in (stored.baseline, another_check)[:: 1 if is_newer else -1]:
        step()
    stored.answers(BROKEN, pull_request=7)
    assert [row.id for row in stored.push().having("regressed")] == regressed


def test_a_critical_case_gets_a_recording_for_each_trial_that_a_check_needs(stored_with):
    stored = stored_with({"evals/cases.jsonl": cases(topic0={"critical": True})})
    stored.answers({"topic0": "p"}, pull_request=7)
    assert [row.head for row in stored.push().cases[:2]] == [Tally(24, 24), Tally(2, 2)]


def test_a_push_that_leaves_the_agent_alone_keeps_its_drift_on_record(stored):
    stored.add(stored.after, "pp", {"topic0": "ff", "topic7": ""}, drifted=["topic0"])
    stored.answers(pull_request=7)
    assert stored.push().verdict == "pass"
    recorded = stored.newest("baseline")
    assert (recorded.drifted, len({each.case_id for each in recorded.trials})) == (["topic0"], 8)


def test_a_shard_compares_nothing_as_it_sees_only_its_own_cases(stored):
    stored.baseline()
    stored.answers(dict.fromkeys(TOPICS, "f"), pull_request=7)
    stored.job = dataclasses.replace(stored.job, shard=parse_shard("1/2"))
    report = stored.push()
    assert (len(report.cases), report.having("regressed")) == (4, [])
