"""What a scheduled run concludes from given trials, and what it leaves for the checks."""

import pytest

from goldgate.gate.drift import watch_drift
from goldgate.records.tally import Tally
from goldgate.suite.shards import parse_shard
from tests.gate.stored import noted, outcomes, problems
from tests.sampling.records import trials
from tests.toy import TOPICS

BROKEN = {"topic0": "f"}


def test_a_quiet_night_takes_one_trial_of_each_case_and_adds_to_the_baseline(stored):
    stored.add(stored.after, "ppp")
    report = stored.night()
    assert (report.kind, report.verdict, outcomes(report)) == ("drift", "pass", {})
    assert {(row.base, row.head) for row in report.cases} == {(Tally(3, 3), Tally(1, 1))}
    recorded = stored.newest("baseline")
    assert (report.base, recorded.complete, recorded.drifted) == (stored.after.tree.sha, True, [])


def test_a_case_that_stops_passing_is_red_and_on_record_unlike_one_that_never_passed(stored):
    stored.add(stored.after, "ppp", {"topic1": "fff"})
    report = stored.night(BROKEN | {"topic1": "f", "topic2": "fp"})
    assert outcomes(report) == {"topic0": "drifted", "topic1": "failing", "topic2": "flaky"}
    assert (report.verdict, problems(report)) == ("blocked", [])
    assert stored.newest("baseline").drifted == ["topic0"]


@pytest.mark.parametrize(("answers", "drifted"), [("pppf", []), ("ppf", ["topic0"])])
def test_it_takes_three_passes_in_a_row_to_end_a_drift(stored, answers, drifted):
    stored.add(stored.after, "ppp", {"topic0": "ffff"}, drifted=["topic0"])
    report = stored.night({"topic0": answers})
    assert (stored.newest("baseline").drifted, report.cases[0].head.trials) == (drifted, 3)
    assert report.verdict == ("blocked" if drifted else "pass")


def test_a_case_gets_more_trials_while_a_check_waits_for_it(stored):
    def waits(number, case_id):
        stored.add(
            stored.before, "", role="head", pull_request=number, suspect=True, waiting=case_id
        )

    waits(1, ["topic0"])
    stored.add(stored.after, "ppp")
    waits(2, ["topic1"])
    assert [row.head.trials for row in stored.night().cases[:3]] == [1, 5, 1]


def test_a_case_with_no_stored_answer_has_not_drifted(stored):
    stored.add(stored.after, "ppp", {"topic0": "", "topic1": "ccc"})
    report = stored.night(BROKEN | {"topic1": "f"})
    assert (report.verdict, outcomes(report)) == ("pass", {"topic0": "new", "topic1": "failing"})
    assert (report.cases[0].head, noted(report, "`topic0`")) == (Tally(0, 1), False)


def test_a_case_with_too_few_stored_trials_is_only_noted(stored):
    stored.add(stored.after, "p")
    report = stored.night(BROKEN | {"topic1": "fp"})
    assert (report.verdict, noted(report, "`topic0`")) == ("pass", True)


def test_a_drop_that_no_case_proves_is_red_for_the_suite(stored):
    stored.add(stored.after, "p" * 6)
    report = stored.night(dict.fromkeys(TOPICS, "fp" * 12))
    assert (report.verdict, problems(report)) == ("blocked", [("broad drop", ())])
    assert dict(report.blockers[0].facts)["suite"] == "toy"


@pytest.mark.parametrize("is_first", [True, False])
def test_a_collapse_enters_the_baseline_only_when_a_second_night_agrees(stored, is_first):
    stored.add(stored.after, "ppp")
    if not is_first:
        stored.add(stored.after, "ffff", suspect=True)
    report = stored.night(dict.fromkeys(TOPICS, "f"))
    assert (report.verdict, problems(report)) == ("blocked", [])
    assert stored.newest("baseline").suspect is is_first


def test_a_new_model_is_named_while_the_baseline_holds_a_run_of_the_old(stored):
    for model in ("toy-1", "toy-2"):
        stored.add(stored.after, "ppp", agent_model=model)
    report = stored.night(model="toy-2")
    assert (report.models, noted(report, "toy-1")) == (["toy-2"], True)


@pytest.mark.parametrize(("accepted", "verdict"), [([], "blocked"), ([7], "pass")])
def test_with_no_baseline_the_night_does_the_work_of_the_push(stored, accepted, verdict):
    stored.baseline()
    report = stored.night(BROKEN, *accepted)
    assert (report.verdict, report.base) == (verdict, None if accepted else stored.before.tree.sha)
    assert stored.newest("baseline").complete


def test_a_shard_leaves_the_night_to_the_job_that_merges(stored):
    stored.add(stored.after, "ppp")
    assert stored.night(BROKEN, shard=parse_shard("1/2")).cases == []
    assert stored.night(BROKEN, shard=parse_shard("merge/2")).verdict == "blocked"


def test_no_check_or_local_run_counts_as_the_baseline_or_is_taken_up(stored):
    stored.add(stored.after, "ppp")
    stored.ungraded()
    stored.add(stored.after, "ppf", role="local")
    stored.add(stored.after, "fff", role="head", complete=False)
    report = watch_drift(stored.job, batch=True)
    assert {(row.base, row.head) for row in report.cases} == {(Tally(3, 3), Tally(1, 1))}


def test_the_baseline_is_held_to_todays_cases(stored):
    passed_then = trials("ppp", "topic0", rules="older", output="wrong")
    stored.add(stored.after, "ppp", {"topic0": ""}, *passed_then)
    report = stored.night(BROKEN)
    assert (report.verdict, outcomes(report)) == ("pass", {"topic0": "failing"})


def test_without_a_batch_every_case_is_asked_anew(stored):
    stored.add(stored.after, "ppp")
    stored.ungraded()
    assert watch_drift(stored.job, batch=False).spending


def test_a_run_that_was_cut_short_serves_only_one_night(stored):
    stored.add(stored.after, "ppp")
    stored.add(stored.after, "p", complete=False)
    assert watch_drift(stored.job, batch=True).verdict == "pass"
    assert stored.newest("baseline").complete
