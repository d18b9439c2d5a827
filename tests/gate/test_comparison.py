"""What a check concludes from given trials, and what it leaves for the next one."""

import pytest

from goldgate.records.tally import Tally
from goldgate.suite.shards import parse_shard
from tests.gate.stored import BEFORE, noted, outcomes, problems
from tests.sampling.records import LIVE, REPLAYED, trial, trials
from tests.toy import APP, SETTINGS, TOPICS, cases, prompt

BROKEN = {"topic0": "f"}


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


def test_heads_run_lists_what_it_broke_and_what_was_excused(stored):
    stored.baseline("p" * 9)
    stored.baseline("p", topic1="f")
    stored.answers(BROKEN | {"topic1": "f"}, {"topic1": "f"})
    stored.add(stored.after, "", {}, trial("p", "topic2", output="right"), role="head")
    stored.check()
    head = stored.newest("head")
    assert (head.regressed, head.drifted, head.unsure) == (["topic0"], ["topic1"], [])
    assert head.complete and not head.suspect


def test_one_case_that_waited_and_was_not_asked_again_does_not_hold_up_another(stored):
    stored.baseline()
    stored.add(stored.after, "", role="head", suspect=True, waiting=["topic0", "topic1"])
    stored.baseline("p", topic0="", topic1="ppppp")
    stored.answers({"topic1": "f"}, {"topic1": "f"})
    assert outcomes(stored.check()) == {"topic1": "regressed"}


def test_a_wait_of_another_commit_is_not_this_ones(stored):
    stored.baseline()
    stored.add(stored.before, "", role="head", suspect=True, waiting=["topic0"])
    stored.baseline("p", topic0="ppppp")
    stored.answers(BROKEN, BROKEN)
    assert problems(stored.check()) == [("waits for the base", ("topic0",))]


@pytest.mark.parametrize("edit", [{"must_include": ["wrong"]}, None], ids=["edited", "deleted"])
def test_head_is_held_to_the_bases_version_of_a_case(stored_with, edit):
    before = {"evals/cases.jsonl": cases(), "prompt.md": prompt(topic0="right, as it was")}
    warn = {"goldgate.toml": SETTINGS + '[gate]\ngolden_edits = "warn"\n'}
    stored = stored_with(warn | {"evals/cases.jsonl": cases(topic0=edit)}, before)
    right, wrong = (trials("p" * 24, "topic0", output=said) for said in ("right", "wrong"))
    stored.add(stored.before, "ppp", {"topic0": ""}, *right[:3])
    head = stored.add(stored.after, "ppp", {"topic0": ""}, *wrong, role="head")
    stored.live_base(head, {"topic0": ""}, *right[3:])
    report = stored.check()
    assert (report.verdict, report.golden_edits[0].masks_failure) == ("blocked", True)
    assert report.base_rate.passed == report.base_rate.trials


def test_only_a_new_question_is_asked_where_the_agent_is_the_same(stored_with):
    new = {"id": "new", "input": "new", "must_include": "right"}
    edited = [*cases(topic0={"must_include": ["right", "topic"]}), new]
    stored = stored_with({"evals/cases.jsonl": edited}, {"evals/cases.jsonl": cases()})
    right = trials("ppp", "topic0", output="right")
    stored.add(stored.before, "ppp", {"topic0": "", "new": ""}, *right)
    stored.add(stored.after, "", {"new": "p" * 6}, role="head")
    report = stored.check()
    ran = {row.id: (row.outcome, row.head) for row in report.cases if row.selected}
    assert ran == {"topic0": ("failing", Tally(0, 3)), "new": ("new", Tally(3, 3))}


def test_the_live_base_is_stored_with_the_run_of_head_that_it_was_asked_beside(stored):
    stored.baseline()
    stored.answers(BROKEN, BROKEN)
    head = stored.newest("head")
    stored.check()
    assert (stored.newest("base").suspect, stored.newest("base").beside) == (True, head.id)


@pytest.mark.parametrize(("failing", "verdict"), [(4, "pass"), (5, "inconclusive")])
def test_a_live_base_that_fails_most_cases_stands_in_for_no_baseline(stored, failing, verdict):
    own = dict.fromkeys(TOPICS[:failing], "f")
    stored.answers(own, own)
    assert stored.check().verdict == verdict


def test_a_baseline_that_passes_nothing_clears_nothing_if_the_base_cannot_run(stored_with):
    stored = stored_with({"goldgate.toml": '[suites.toy]\nagent.url = "http://127.0.0.1:9"\n'})
    stored.baseline("fffff")
    stored.answers(dict.fromkeys(TOPICS, "f"))
    report = stored.check()
    assert (report.verdict, problems(report)) == ("inconclusive", [("useless base", ())])
    assert stored.newest("head").suspect


def test_an_acceptance_outlives_a_push_that_mends_one_of_its_cases(stored):
    stored.baseline()
    stored.answers(BROKEN | {"topic1": "f"})
    given = stored.check().accept_digest
    stored.store.remove(stored.store.listing())
    stored.baseline()
    stored.add(stored.before, "", role="head", regressed=["topic0", "topic1"])
    stored.answers(BROKEN | {"topic1": "p"})
    report = stored.check()
    assert report.accept_digest != given and report.is_covered_by(given)


def test_shards_share_out_the_cases(stored):
    stored.baseline()
    stored.answers()
    parts = (stored.check(shard=parse_shard(f"{number}/3")) for number in (1, 2, 3))
    assert sorted(row.id for each in parts for row in each.cases if row.selected) == TOPICS


NEW_SETTING = {"goldgate.toml": SETTINGS.replace(" }", ', env.POOL = "1" }')}
NEW_CODE = {"app.py": APP + "OLD = 1\n"}


@pytest.mark.parametrize(
    ("before", "head"),
    [(BEFORE["before"], "one at a time"), (NEW_CODE, "together"), (NEW_SETTING, "together")],
)
def test_only_new_code_gets_a_new_chance_to_take_its_trials_together(stored_with, before, head):
    stored = stored_with(before=before)
    stored.add(stored.before, "ppp", isolation="one at a time")
    stored.answers(BROKEN, BROKEN)
    stored.check()
    assert [stored.newest(side).isolation for side in ("base", "head")] == ["one at a time", head]


@pytest.mark.parametrize(
    ("before", "base", "is_said"),
    [(NEW_CODE, "ppp", True), (NEW_CODE, "ppf", False), (BEFORE["before"], "ppp", False)],
    ids=["code", "unsound base", "prompt"],
)
def test_new_code_that_needs_more_isolation_than_a_sound_base_is_called_unsafe(
    stored_with, before, base, is_said
):
    stored = stored_with(before=before)
    stored.baseline(base)
    stored.answers(isolation="one at a time")
    assert noted(stored.check(), "unsafe") is is_said


def scoring(value, count=24, **answer):
    return {name: trials("p" * count, name, scores={"recall": value}, **answer) for name in TOPICS}


@pytest.fixture
def scored(stored_with):
    recall = {"scores": {"recall": {"retrieves": ["terms"]}}}
    return stored_with({"evals/cases.jsonl": cases(**dict.fromkeys(TOPICS, recall))})


def test_a_score_that_falls_on_both_sides_waits_for_the_base_branch(scored):
    scored.add(scored.before, "", scoring(1, 3))
    scored.answers(scoring(0), scoring(0))
    report = scored.check()
    assert (report.verdict, problems(report)) == (
        "inconclusive",
        [("waits for the base", tuple(TOPICS))],
    )
    assert scored.newest("head").waiting == TOPICS


def test_a_case_that_runs_live_for_its_score_is_also_judged_by_those_trials(scored):
    scored.add(scored.before, "", scoring(1, 3, model_calls=LIVE))
    replays, live = scoring(0, 3, model_calls=REPLAYED), scoring(1, model_calls=LIVE)
    live["topic0"][0] = trial("f", "topic0", scores={"recall": 1}, model_calls=LIVE)
    scored.answers({name: replays[name] + live[name] for name in TOPICS}, scoring(1))
    report = scored.check(on_save=True)
    assert outcomes(report) == {"topic0": "flaky"}


def test_with_no_baseline_the_base_gets_one_trial_of_a_case_that_head_passes(stored):
    stored.answers()
    assert {(row.base, row.head) for row in stored.check().cases} == {(Tally(1, 1), Tally(3, 3))}


@pytest.mark.parametrize(("mended", "outcome"), [(2, "failing"), (3, "regressed")])
def test_stored_failures_are_an_outages_only_if_half_of_them_now_pass(stored_with, mended, outcome):
    more = [{"id": f"more{n}", "input": f"more{n}", "must_include": "right"} for n in range(6)]
    stored = stored_with({"evals/cases.jsonl": cases() + more})
    stored.baseline(**dict.fromkeys(TOPICS[:6], "fff"))
    stored.answers(dict.fromkeys(TOPICS[: 6 - mended], "f"))
    assert outcomes(stored.check())["topic0"] == outcome


def test_a_head_that_passes_everything_needs_no_sound_base(stored):
    stored.answers(base=dict.fromkeys(TOPICS, "f"))
    report = stored.check()
    assert (report.verdict, set(outcomes(report).values())) == ("pass", {"fixed"})


def test_a_case_with_a_new_question_is_new_and_head_still_answers_the_old_one(stored_with):
    before = BEFORE["before"] | {"evals/cases.jsonl": cases(topic0={"input": "old"})}
    stored = stored_with(before=before)
    old = trials("p" * 6, "old", output="right")
    stored.add(stored.before, "ppp", {"topic0": ""}, *old[:3])
    stored.add(stored.after, "ppp", {"topic0": "fff"}, *old[3:], role="head")
    report = stored.check()
    assert (outcomes(report), problems(report)) == ({"topic0": "new"}, [])


def test_a_change_may_bring_a_suite_its_first_cases(stored_with):
    drafts = cases(**{name: {"draft": True} for name in TOPICS})
    stored = stored_with(before=BEFORE["before"] | {"evals/cases.jsonl": drafts})
    stored.answers()
    report = stored.check()
    assert (report.verdict, set(outcomes(report).values())) == ("pass", {"new"})
