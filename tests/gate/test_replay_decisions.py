"""What a check makes of given replays, and which cases it then runs live. No agent is asked."""

import pytest
from msgspec.structs import replace

from goldgate.checks.whole_trial import MaxSeconds
from goldgate.records.tally import Tally
from goldgate.records.trials import Grade
from goldgate.suite.shards import parse_shard
from tests.gate.stored import noted, outcomes
from tests.sampling.records import LIVE, REPLAYED, trials
from tests.toy import SETTINGS, TOPICS, cases

CONTRADICTED = "disagreed"


def check(stored, *, base=None, replays=None, spot_checks=None, live=None, drifted=(), **options):
    """Every case has these recordings, replays, and live trials to follow, or else only passes.

    The first three cases, or those in `spot_checks`, have had a spot check.
    """

    def each_case(own, usual, calls):
        return {
            name: trials((own or {}).get(name, usual), name, model_calls=calls) for name in TOPICS
        }

    stored.add(stored.before, "", each_case(base, "ppp", LIVE), drifted=list(drifted))
    first, then = each_case(replays, "ppp", REPLAYED), each_case(live, "p" * 8, LIVE)
    grades = dict.fromkeys(TOPICS[:3], Grade("pass")) | (spot_checks or {})
    probes = (replace(stored.spot_check(name), grade=grades[name]) for name in grades)
    head = stored.add(
        stored.after, "", {n: first[n] + then[n] for n in TOPICS}, *probes, role="head"
    )
    stored.live_base(head)
    return stored.check(**options)


def unchanged(report):
    return [row.id for row in report.cases if row.unchanged]


def test_the_same_answers_stand_as_on_the_base_and_only_three_recordings_are_replayed(stored):
    report = check(stored, base={"topic6": "fff", "topic7": "pppf"}, replays={"topic6": "fff"})
    assert (outcomes(report), unchanged(report)) == (
        {"topic6": "failing", "topic7": "flaky"},
        TOPICS,
    )
    assert (report.verdict, report.confirmed, report.cases[7].head) == ("pass", 3, Tally(3, 4))


@pytest.mark.parametrize(
    ("base", "replays", "outcome"),
    [("fff", "ppp", "fixed"), ("fff", "pff", "flaky"), ("pfp", "ppp", "flaky")],
)
def test_a_replay_that_does_better_needs_no_live_trial(stored, base, replays, outcome):
    report = check(stored, base={"topic7": base}, replays={"topic7": replays}, on_save=True)
    assert (outcomes(report), unchanged(report)) == ({"topic7": outcome}, TOPICS[:7])
    assert report.cases[7].head == Tally(replays.count("p"), 3)


def test_a_case_that_has_drifted_on_the_base_branch_is_still_called_so(stored):
    failing = {"topic6": "fff", "topic7": "fff"}
    report = check(stored, base=failing, replays=failing, drifted=["topic7"])
    assert outcomes(report) == {"topic6": "failing", "topic7": "drifted"}


@pytest.mark.parametrize(
    ("live", "outcome", "head"), [("p", "passing", Tally(6, 6)), ("f", "regressed", Tally(0, 4))]
)
def test_one_failed_replay_hands_its_case_to_the_live_model(stored, live, outcome, head):
    shard = parse_shard("1/1")  # which looks for no cause
    report = check(stored, replays={"topic7": "ppf"}, live={"topic7": live * 8}, shard=shard)
    assert (report.cases[7].outcome, report.cases[7].head) == (outcome, head)
    assert unchanged(report) == TOPICS[:7]


@pytest.mark.parametrize(("failing", "still_replayed"), [(2, TOPICS[:6]), (3, [])])
def test_three_failed_replays_hand_over_every_case(stored, failing, still_replayed):
    report = check(stored, replays=dict.fromkeys(TOPICS[-failing:], "fff"))
    assert (report.verdict, unchanged(report)) == ("pass", still_replayed)


@pytest.mark.parametrize(
    ("base", "check_that_fails", "still_replayed"),
    [
        ("ppp", "must_include", []),
        ("pppf", "must_include", TOPICS[1:]),
        ("ppp", MaxSeconds.key, TOPICS[1:]),
    ],
    ids=["steady", "flaky", "slow"],
)
def test_a_failed_spot_check_speaks_for_all_only_if_a_steady_case_was_wrong(
    stored, base, check_that_fails, still_replayed
):
    failed = {"topic0": Grade("fail", "wrong", check=check_that_fails)}
    report = check(stored, base={"topic0": base}, spot_checks=failed)
    assert (unchanged(report), noted(report, CONTRADICTED)) == (still_replayed, not still_replayed)
    assert report.cases[0].head == Tally(6, 6)


@pytest.mark.parametrize(("recordings", "is_unchanged"), [(24, True), (23, False)])
def test_a_critical_case_is_decided_by_replay_only_with_a_recording_for_every_trial(
    stored_with, recordings, is_unchanged
):
    stored = stored_with({"evals/cases.jsonl": cases(topic7={"critical": True})})
    own = {"topic7": "p" * recordings}
    row = check(stored, base=own, replays=own).cases[7]
    assert (row.unchanged, row.head) == (is_unchanged, Tally(24, 24))


def test_a_recording_without_model_calls_ends_those_that_can_be_replayed(stored):
    recorded = trials("p", "topic0", model_calls=LIVE) + trials("pp", "topic0")
    stored.add(stored.before, "ppp", {"topic0": recorded})
    replay = trials("p", "topic0", model_calls=REPLAYED)
    stored.answers({"topic0": replay})
    assert unchanged(stored.check(on_save=True)) == ["topic0"]


def test_a_tight_budget_starts_each_case_on_one_trial_though_it_has_more_recordings(stored_with):
    stored = stored_with({"goldgate.toml": SETTINGS + "[gate]\nmax_cost_usd = 1\n"})
    dear = {"model_calls": (replace(LIVE[0], cost_usd=0.1),), "cost_usd": 0.1}
    stored.add(stored.before, "", {name: trials("ppp", name, **dear) for name in TOPICS})
    stored.answers({name: trials("p", name, **dear) for name in TOPICS})
    report = stored.check()
    assert (report.verdict, {row.head for row in report.cases}) == ("pass", {Tally(1, 1)})
