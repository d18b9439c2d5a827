"""What a push records and concludes, where its pull request has paid for every answer."""

import pytest

from goldgate.records.tally import Tally
from tests.gate.stored import outcomes, problems
from tests.sampling.records import letters
from tests.toy import TOPICS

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
