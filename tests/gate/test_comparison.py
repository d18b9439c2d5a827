"""What a check concludes from given trials, and what it leaves for the next one."""

import pytest

from goldgate.records.tally import Tally
from goldgate.suite.shards import parse_shard
from tests.gate.stored import outcomes, problems
from tests.toy import TOPICS

BROKEN = {"topic0": "f"}


def noted(report, words):
    return any(words in note for note in report.notes)


def test_each_case_is_named_by_how_it_stands_against_the_base(stored):
    stored.baseline(topic1="fff", topic2="fff", topic3="fff", drifted=["topic3"])
    failing = {"topic2": "f", "topic3": "f"}
    stored.answers(BROKEN | failing | {"topic4": "pfp"}, failing | {"topic1": "f"})
    report = stored.check()
    assert list(outcomes(report).values()) == ["regressed", "fixed", "failing", "drifted", "flaky"]
    assert (report.verdict, problems(report), report.notes) == ("blocked", [], [])
    assert [place.path for place in report.cases[0].cause] == ["prompt.md"]


def test_a_drop_that_no_case_proves_blocks_the_suite_as_a_whole(stored):
    stored.baseline("p" * 6)
    stored.answers(dict.fromkeys(TOPICS, "fp" * 12))
    report = stored.check()
    assert (report.verdict, problems(report)) == ("blocked", [("broad drop", ())])
    assert dict(report.blockers[0].facts)["suite"] == "toy"


def test_a_collapse_names_its_cases_and_no_drop_beside_them(stored):
    stored.baseline()
    stored.answers(dict.fromkeys(TOPICS, "f"))
    report = stored.check()
    assert (set(outcomes(report).values()), problems(report)) == ({"regressed"}, [])


def test_a_failure_on_both_sides_waits_for_the_base_branch_and_is_not_reused(stored):
    stored.baseline()
    stored.answers(BROKEN, BROKEN)
    report = stored.check()
    assert (report.verdict, problems(report)) == (
        "inconclusive",
        [("waits for the base", ("topic0",))],
    )
    head, base = stored.newest("head"), stored.newest("base")
    assert {(run.suspect, *run.waiting) for run in (head, base)} == {(True, "topic0")}
    assert (head.unsure, head.against) == (["topic0"], [stored.before.tree.sha])


def test_a_failure_on_both_sides_is_excused_if_the_base_branch_last_failed_it_too(stored):
    stored.baseline("p" * 9)
    stored.baseline("p", topic0="f")
    stored.answers(BROKEN, BROKEN)
    report = stored.check()
    assert (report.verdict, outcomes(report)) == ("pass", {"topic0": "drifted"})
    assert report.cases[0].base.passed == 0


@pytest.mark.parametrize(
    ("awaited", "outcome"), [("ppppp", "regressed"), ("fffff", "drifted"), ("ccccc", "drifted")]
)
def test_the_run_that_a_check_waited_for_decides(stored, awaited, outcome):
    stored.baseline()
    stored.add(stored.after, "", role="head", suspect=True, waiting=["topic0"])
    stored.baseline("p", topic0=awaited)
    stored.answers(BROKEN, BROKEN)
    report = stored.check()
    assert (outcomes(report), problems(report)) == ({"topic0": outcome}, [])
    assert report.cases[0].base.passed == awaited.count("p")


def test_a_run_of_the_base_branch_is_waited_for_only_once(stored):
    stored.baseline()
    stored.add(stored.after, "", role="head", suspect=True, waiting=["topic0"])
    stored.add(stored.before, "f", suspect=True)
    stored.answers(BROKEN, BROKEN)
    assert problems(stored.check()) == [("base run settled nothing", ("topic0",))]


def test_with_no_baseline_the_live_base_stands_in_and_the_report_says_so(stored):
    stored.answers(BROKEN | {"topic1": "f"}, {"topic1": "f"})
    report = stored.check()
    assert (outcomes(report), problems(report)) == (
        {"topic0": "regressed", "topic1": "failing"},
        [],
    )
    assert noted(report, "no baseline")


@pytest.mark.parametrize("passing", [{}, {"topic7": "ppp"}])
def test_a_baseline_from_an_outage_excuses_nothing(stored, passing):
    stored.baseline("fff", **passing)
    stored.answers(BROKEN)
    report = stored.check()
    assert outcomes(report) == {"topic0": "regressed"} and noted(report, "outage")


def test_nor_does_one_in_which_an_outage_hit_a_few_cases(stored):
    stored.baseline(topic0="fff", topic1="fff", topic2="fff")
    stored.answers(BROKEN, {"topic1": "ffp", "topic2": "ffp"})
    assert outcomes(stored.check())["topic0"] == "regressed"


def test_a_base_that_passes_nothing_can_clear_nothing(stored):
    everything = dict.fromkeys(TOPICS, "f")
    stored.answers(everything, everything)
    report = stored.check()
    assert report.verdict == "inconclusive" and stored.newest("head").suspect


def test_a_case_that_an_earlier_push_broke_gets_a_full_look_except_under_watch(stored):
    stored.baseline()
    stored.answers({"topic0": "p"})
    stored.add(stored.before, "", role="head", regressed=["topic0"])
    assert [row.head for row in stored.check().cases[:2]] == [Tally(24, 24), Tally(3, 3)]
    assert stored.check(on_save=True).cases[0].head == Tally(3, 3)
    assert stored.check(branch="another").cases[0].head == Tally(3, 3)


def test_a_rerun_does_not_take_its_own_finding_for_an_earlier_pushs(stored):
    stored.baseline()
    stored.answers({"topic0": "p"}, regressed=["topic0"])
    assert stored.check().cases[0].head == Tally(3, 3)


def test_a_missing_shard_leaves_every_case_undecided(stored):
    stored.baseline()
    stored.answers(shard=(1, 2))
    report = stored.check(shard=parse_shard("merge/2"))
    assert [(each.code, each.detail) for each in report.problems] == [("shards missing", "2/2")]
    assert set(outcomes(report).values()) == {"errored"}
