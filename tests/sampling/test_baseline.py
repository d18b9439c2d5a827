"""Which stored trials speak for a revision, and which of them a new trial may replay."""

import pytest
from msgspec.structs import replace

from goldgate.checks.grading import UNSEEN_CALLS
from goldgate.evidence.rule import WATCHED_TRIALS
from goldgate.records.answers import ModelCall, ToolCall
from goldgate.records.trials import Grade
from goldgate.sampling.baseline import (
    POOLED_RUNS,
    POOLED_TRIALS,
    Baseline,
    Recordings,
    StoredTrials,
    first_to_hold,
    from_runs,
    is_unchanged,
)
from tests.sampling.records import LIVE, REPLAYED, case, letters, run, trial, trials

A, B = case("a"), case("b")


def pooled(*newest_first, size=3, **options):
    return Baseline(newest_first, size, **options)


def test_a_renamed_case_finds_its_answers_and_a_reworded_one_does_not():
    stored = StoredTrials(trials("pf"))
    assert letters(stored.of(case("renamed", asks="a"))) == "pf"
    assert stored.of(case("a", asks="other words")) == []


def test_cases_that_ask_the_same_each_get_their_own_answers():
    twin, old = replace(trial("f"), case_id="twin"), trial("e", purpose="base version")
    stored = StoredTrials([twin, trial("p"), old])
    assert letters(stored.of(A)) == "p"
    assert letters(stored.of(A, "base version")) == "e"
    assert letters(stored.of(A, "experiment")) == "p"
    assert letters(stored.of(case("twin", asks="a"))) == "f"


def test_crashes_probes_and_copies_are_no_samples():
    first = trial("p")
    others = [trial("c"), trial(purpose="probe"), trial(purpose="regrade")]
    copy = replace(first, grade=Grade("fail"))
    assert StoredTrials([*others, first, copy]).of(A) == [first]


def test_runs_that_were_cut_short_or_look_like_an_outage_stay_out():
    cut, outage = run({"a": "f"}, complete=False), run({"a": "f"}, suspect=True)
    assert letters(pooled(cut, outage, run({"a": "pp"})).of(A)) == "pp"


def test_it_holds_a_few_whole_passes_and_a_run_of_some_cases_counts_for_its_share():
    whole = [run({"a": "pp", "b": "pp"}) for _ in range(3 * POOLED_RUNS)]
    halves = [run({"a": "pp"}) for _ in range(3 * POOLED_RUNS)]
    assert pooled(*whole, size=2).runs == whole[:POOLED_RUNS]
    assert pooled(*halves, size=2).runs == halves[: 2 * POOLED_RUNS]


def test_a_case_gets_its_newest_trials_and_a_critical_one_more_of_them():
    baseline = pooled(run({"a": "pppf"}), run({"a": "p" * 30}))
    assert letters(baseline.of(A)) == "pppf".ljust(POOLED_TRIALS, "p")
    assert len(baseline.of(case("a", critical=True))) == WATCHED_TRIALS


def test_what_came_before_a_collapse_no_longer_counts():
    good, bad = run({"a": "p", "b": "p"}), run({"a": "f", "b": "f"})
    assert pooled(bad, good, run({"a": "f"})).runs == [bad]
    assert pooled(good, bad).runs == [good, bad]
    assert pooled(run({"c": "p"}), bad, good).runs[1:] == [bad, good]


def test_a_collapse_is_of_most_cases_under_the_same_rules():
    baseline = pooled(run({"a": "p", "b": "p", "c": "p"}))
    assert baseline.has_collapsed_in(run({"a": "f", "b": "f", "c": "p"}))
    assert not baseline.has_collapsed_in(run({"a": "f", "b": "p", "c": "p"}))
    assert not baseline.has_collapsed_in(run({"a": "e", "b": "e", "c": "p"}))
    assert not baseline.has_collapsed_in(run(*(trial("f", n, rules="stricter") for n in "abc")))


def test_a_drifted_case_loses_its_trials_from_before_the_drift():
    drift = run({"a": "ff", "b": "p", "c": "p"}, drifted=["a"])
    baseline = pooled(drift, run({"a": "p", "b": "p", "c": "p"}))
    assert baseline.drifted == {"a"}
    assert (letters(baseline.of(A)), letters(baseline.of(B))) == ("ff", "pp")


def test_a_case_that_has_recovered_loses_its_trials_from_the_drift():
    drift = run({"a": "ff", "b": "p"}, drifted=["a"])
    baseline = pooled(run({"a": "ppp"}), drift, run({"a": "p"}))
    assert (baseline.drifted, letters(baseline.of(A))) == (set(), "ppp")


def test_a_run_of_other_cases_does_not_end_a_drift():
    runs = run({"c": "p"}), run({"a": "f"}, drifted=["a"]), run({"b": "f"}, drifted=["b"])
    assert pooled(*runs).drifted == {"a", "b"}


def test_once_a_run_has_needed_isolation_the_others_may_have_failed_by_load():
    apart = run({"a": "p"}, isolation="one at a time")
    baseline = pooled(run({"b": "f"}), apart)
    assert (baseline.runs, baseline.isolation) == ([apart], "one at a time")


def test_a_run_that_saw_no_tool_calls_gives_way_to_one_that_did():
    blind = run(replace(trial(), grade=Grade("error", check=UNSEEN_CALLS)))
    seeing = run(trial(tool_calls=(ToolCall("refund"),)))
    baseline = pooled(blind, seeing)
    assert baseline.runs == [seeing]
    assert baseline.tools_called([A, B]) == {"a": {"refund"}, "b": set()}


def test_crashes_are_replayed_only_for_a_case_that_never_answered():
    baseline = pooled(run({"a": "cc", "b": "cf"}))
    assert [baseline.always_crashed(case(name)) for name in "abc"] == [True, False, False]
    assert [letters(baseline.recordings(case(name))) for name in "abc"] == ["cc", "f", ""]
    assert not baseline.any_pass and pooled(run({"a": "fp"})).any_pass


def test_the_latest_trials_are_those_of_the_last_run_that_asked_anew():
    first = run({"a": "p", "b": "pp"}, ran_at="1")
    second = run(*first.trials, {"a": "fc"}, ran_at="2")
    third = run(*second.trials, trial(purpose="probe"), ran_at="3")
    baseline = pooled(third, second, first)
    latest = [baseline.latest(case(name)) for name in "abc"]
    assert [(at, letters(own)) for at, own in latest] == [("2", "fc"), ("1", "pp"), ("", "")]


@pytest.mark.parametrize(
    ("calls", "lacks"),
    [([None], False), ([(ModelCall("request"),)], True), ([(ModelCall("request"),), LIVE], False)],
)
def test_it_lacks_recordings_if_a_model_was_called_and_no_reply_is_kept(calls, lacks):
    assert pooled(run(*(trial(model_calls=each) for each in calls))).lacks_recordings is lacks


def test_only_a_baseline_that_was_found_can_have_had_another_env():
    assert pooled(run({"a": "p"}), any_env=True).had_other_env
    assert not pooled(any_env=True).had_other_env
    assert not pooled(run({"a": "p"})).had_other_env


def test_trial_n_replays_trial_n_of_each_source_until_replay_is_distrusted():
    long, short = trials("ppp", model_calls=LIVE), trials("p", model_calls=LIVE)
    recordings = Recordings(*(StoredTrials(own).of for own in (long, short, trials("ppp"))))
    assert recordings.of(A, 0) == [long[0].answer, short[0].answer]
    assert recordings.of(A, 1) == [long[1].answer]
    assert recordings.of(A, 3) == []
    recordings.distrust()
    assert recordings.of(A, 0) == []


@pytest.mark.parametrize(
    ("recorded_gist", "gist", "calls", "is_twin"),
    [
        ("same", "same", REPLAYED, True),
        ("same", "other", REPLAYED, False),
        ("same", "same", LIVE, False),
        ("", "", REPLAYED, False),
    ],
)
def test_a_twin_is_a_replay_with_the_same_gist(recorded_gist, gist, calls, is_twin):
    recorded = trial(model_calls=LIVE, gist=recorded_gist)
    answer = trial(model_calls=calls, gist=gist).answer
    twin = Recordings(StoredTrials([recorded]).of).twin_of(A, 0, answer)
    assert twin == (recorded if is_twin else None)


def test_the_replies_of_an_outage_or_a_drift_are_not_replayed():
    [source] = from_runs([run({"a": "f"}, suspect=True), run({"a": "f", "b": "p"}, drifted=["a"])])
    assert (letters(source(A)), letters(source(B))) == ("", "p")


def test_each_case_replays_the_first_runs_that_hold_it():
    sources = from_runs([run({"a": "p"}), run({"a": "pp"}), run({"a": "ppp", "b": "f"})])
    found = [[letters(source(each)) for source in first_to_hold(sources, 2)] for each in (A, B)]
    assert found == [["p", "pp"], ["f", ""]]


def test_an_answer_is_unchanged_only_if_it_replayed_and_said_the_same():
    recording = trial(model_calls=LIVE).answer
    assert is_unchanged(trial(model_calls=REPLAYED).answer, recording)
    assert not is_unchanged(trial(model_calls=REPLAYED, output="other").answer, recording)
    assert not is_unchanged(trial(model_calls=LIVE).answer, recording)
