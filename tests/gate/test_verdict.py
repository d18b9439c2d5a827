"""From a plan and its results to a verdict, and the digests by which it can be accepted."""

import copy
import dataclasses

import pytest
from msgspec.structs import replace

from goldgate.config.settings import GateSettings
from goldgate.gate.plan import make_plan
from goldgate.gate.results import NOT_CHOSEN, STOPPED, CaseResult, Remarks, SuiteResult
from goldgate.gate.verdict import accepted, verdict
from goldgate.records.answers import Usage
from goldgate.records.report import (
    Change,
    GoldenEdit,
    Problem,
    RequestDifference,
    Saved,
    ScoreChange,
    Spend,
)
from goldgate.records.tally import Tally
from goldgate.sampling.job import Totals
from tests.sampling.bench import idle_bench
from tests.sampling.records import case, trials
from tests.toy import TOPICS, prompt

PASSING, REGRESSED = ("passing", "ppp", "ppp"), ("regressed", "ppp", "fff")
DROP, SPENT = Problem("broad drop"), Problem("stopped", "the budget is spent")
FALL = ScoreChange("toy", "recall", 1, 0.5, "worse", 8, blocks=True)


@pytest.fixture(scope="module")
def plans(tmp_path_factory):
    """Of two different edits to the prompt."""
    branches = {name: {"prompt.md": prompt(topic0=name)} for name in ("first", "second")}
    with idle_bench(tmp_path_factory.mktemp("verdicts"), branches) as suite:
        job, stored = suite.session.job, suite.session.stored_runs
        yield [make_plan(job, stored, job.on_disk, job.repo.tree(name)) for name in branches]


@pytest.fixture
def plan(plans):
    return plans[0]


def with_rules(plan, edits=(), **gate):
    settings = replace(plan.base.settings, gate=GateSettings(**gate))
    base = dataclasses.replace(plan.base, settings=settings)
    return dataclasses.replace(plan, base=base, edits=list(edits))


def result(name, outcome, base, head, **fields):
    own = case(name, path="evals/cases.jsonl", line=99)
    return CaseResult(own, "it changed", outcome, trials(base), trials(head), **fields)


def report(plan, *first, others=(), totals=None, **fields):
    """The first cases have these results, or (outcome, base, head). The others pass."""
    own = [*first, *[PASSING] * (len(TOPICS) - len(first))]
    listed = [
        each if isinstance(each, CaseResult) else result(name, *each)
        for name, each in zip(TOPICS, own, strict=True)
    ]
    return verdict(plan, [SuiteResult("toy", listed, **fields)], others, totals or Totals())


@pytest.mark.parametrize(
    ("first", "fields", "expected"),
    [
        (PASSING, {}, "pass"),
        (("failing", "fff", "fff"), {"remarks": Remarks(notes=["A note."])}, "pass"),
        (PASSING, {"scores": [replace(FALL, blocks=False)]}, "pass"),
        (REGRESSED, {}, "blocked"),
        (PASSING, {"scores": [FALL]}, "blocked"),
        (PASSING, {"remarks": Remarks([DROP], [SPENT])}, "blocked"),
        (PASSING, {"others": [Remarks([DROP])]}, "blocked"),
        (PASSING, {"remarks": Remarks(problems=[SPENT])}, "inconclusive"),
        (PASSING, {"totals": Totals([SPENT])}, "inconclusive"),
        (
            result("topic0", "flaky", "p", "f", undecided=Problem("thin baseline")),
            {},
            "inconclusive",
        ),
        (
            PASSING,
            {"base_versions": {"topic0": result("topic0", "errored", "p", "e", undecided=SPENT)}},
            "inconclusive",
        ),
    ],
)
def test_anything_worse_blocks_and_anything_unknown_is_no_pass(plan, first, fields, expected):
    found = report(plan, first, **fields)
    assert (found.verdict, found.accept_digest is None) == (expected, expected == "pass")


def test_a_check_in_which_nothing_was_graded_is_inconclusive(plan):
    errored = [("errored", "fff", "eee")] * len(TOPICS)
    assert report(plan, *errored).problems == [Problem("nothing evaluated")]
    assert report(plan, *errored, totals=Totals([SPENT])).problems == [SPENT]
    assert report(plan, errored[0]).verdict == "pass"


def test_a_change_with_no_case_to_test_it_is_inconclusive(plan):
    emptied = dataclasses.replace(plan, suites=[dataclasses.replace(plan.suites[0], cases=[])])
    assert verdict(emptied, [], [], Totals()).problems == [Problem("no cases")]


def test_a_case_with_no_result_is_skipped_and_says_why(plan):
    suite = dataclasses.replace(plan.suites[0], chosen=frozenset({"topic0"}))
    found = verdict(dataclasses.replace(plan, suites=[suite], partial=True), [], [], Totals())
    rows = [(row.suite, row.outcome, row.why) for row in found.cases[:2]]
    assert rows == [("toy", "skipped", STOPPED), ("toy", "skipped", NOT_CHOSEN)]
    assert (found.verdict, found.partial) == ("pass", True)


def test_the_report_carries_what_was_compared_and_what_that_cost(plan):
    spent, tool = [Spend("agent", "toy-1", 3, Usage(), 0.5)], Change("tool", "goldgate.toml")
    difference = RequestDifference(1, "system prompt")
    found = report(
        dataclasses.replace(plan, left_out=["README.md"]),
        totals=Totals([], ["Of all.", "Twice."], spent, Saved(2, 0.1), 9.0),
        remarks=Remarks(notes=["Twice."], unseen_calls=["Unseen."]),
        changes=[tool, *plan.suites[0].changes],
        model="toy-1",
        confirmed=3,
        unreplayed={"topic0": difference},
    )
    assert (found.kind, found.base, found.head) == ("check", plan.base.tree.sha, plan.head.tree.sha)
    assert (found.config, found.dirty) == ("goldgate.toml", False)
    assert (found.changes, found.left_out) == ([*plan.suites[0].changes, tool], ["README.md"])
    assert (found.notes, found.unseen_calls) == (["Twice.", "Of all."], ["Unseen."])
    assert (found.spending, found.saved, found.seconds) == (spent, Saved(2, 0.1), 9.0)
    assert (found.models, found.confirmed) == (["toy-1"], 3)
    assert (found.unreplayed, len(found.traces)) == ([("topic0", difference)], len(TOPICS))


@pytest.mark.parametrize(("mode", "status"), [("block", 1), ("advise", 0)])
def test_advice_changes_the_exit_status_and_not_the_verdict(plan, mode, status):
    found = report(with_rules(plan, mode=mode), REGRESSED)
    assert (found.verdict, found.exit_status) == ("blocked", status)


@pytest.mark.parametrize(
    ("kind", "golden_edits", "expected"),
    [
        ("loosened", "block", "blocked"),
        ("loosened", "warn", "pass"),
        ("tightened", "block", "pass"),
    ],
)
def test_a_loosened_case_blocks_unless_the_base_only_warns(plan, kind, golden_edits, expected):
    edit = GoldenEdit("topic0", kind, "toy", "evals/cases.jsonl", 1)
    found = report(with_rules(plan, [edit], golden_edits=golden_edits))
    assert found.verdict == expected
    assert found.changes[-1] == Change("case", edit.path, 1, "topic0", f"case `topic0` {kind}")


FALLEN = {"topic0": result("topic0", *REGRESSED)}


@pytest.mark.parametrize(
    "edit",
    [
        GoldenEdit("topic0", "loosened", "toy"),
        GoldenEdit("suites.toy.checks", "loosened", "toy", is_case=False),
        GoldenEdit("suites.toy", "removed", "toy", is_case=False),
    ],
)
def test_the_edit_that_hides_a_regression_blocks_even_where_edits_only_warn(plan, edit):
    elsewhere = replace(edit, suite="other")
    plan = with_rules(plan, [edit, elsewhere], golden_edits="warn")
    found = report(plan, base_versions=FALLEN)
    assert [each.masks_failure for each in found.golden_edits] == [True, False]
    assert "falls from 3/3 to 0/3: wrong" in found.golden_edits[0].details[-1]
    assert (found.verdict, found.cases[0].outcome) == ("blocked", "passing")
    assert found.cases[0].head_answer.output == "f"


def test_a_regression_that_a_suites_new_name_hides_is_put_down_to_that_edit(plan):
    old = copy.copy(plan.suites[0].base)
    old.name = "old"
    plan = dataclasses.replace(plan, suites=[dataclasses.replace(plan.suites[0], base=old)])
    edit = GoldenEdit("suites.old", "renamed", "old", is_case=False, renamed_to="toy")
    found = report(with_rules(plan, [edit]), base_versions=FALLEN)
    assert (found.golden_edits[0].masks_failure, found.changes[-1].kind) == (True, "config")


def test_an_edit_hides_nothing_if_the_old_case_passes_or_the_new_one_has_regressed_too(plan):
    plan = with_rules(plan, [GoldenEdit(name, "loosened", "toy") for name in TOPICS[:3]])
    versions = FALLEN | {
        "topic1": result("topic1", *PASSING),
        "topic2": result("topic2", *REGRESSED),
    }
    found = report(plan, REGRESSED, base_versions=versions)
    assert [each.masks_failure for each in found.golden_edits] == [False, False, True]


def test_a_regression_of_the_bases_version_that_no_edit_explains_is_named_at_heads_place(plan):
    versions = {"topic0": result("old name", *REGRESSED), "gone": result("gone", *REGRESSED)}
    moved = dataclasses.replace(result("topic0", *PASSING), case=case("topic0", line=1))
    found = report(plan, moved, base_versions=versions)
    assert [(r.id, r.place.line) for r in found.having("regressed")] == [
        ("topic0", 1),
        ("gone", 99),
    ]


def test_the_base_is_rated_on_its_own_version_of_an_edited_case(plan):
    tightened = result("topic0", "fixed", "fff", "ppp", base_unedited=trials("ppp"))
    found = report(plan, tightened, ("failing", "f", "f"), ("new", "", "p"))
    assert (found.base_rate, found.head_rate) == (Tally(6, 7), Tally(6, 7))


LOST, UNLUCKY = ("flaky", "p" * 12, "ppffffffff"), ("flaky", "ppf", "pff")


@pytest.mark.parametrize(
    ("first", "floor", "blocks"),
    [
        ([LOST], 0.9, True),
        ([LOST], 7 / 8, False),
        ([UNLUCKY], 0.9, False),
        ([UNLUCKY, LOST], 0.9, True),
        ([("flaky", "ppf", "ppf"), ("new", "", "p"), LOST], 0.9, True),
        ([("drifted", "ppf", "pff")], 0.9, True),
        ([("failing", "fff", "fff")], 0.9, False),
    ],
)
def test_the_floor_blocks_a_fall_that_is_not_chance(plan, first, floor, blocks):
    found = report(with_rules(plan, min_pass_rate=floor), *first)
    facts = {"base": str(found.base_rate), "head": str(found.head_rate), "floor": "90%"}
    assert found.blockers == [Problem.of("under floor", **facts)] * blocks
    assert found.verdict == ("blocked" if blocks else "pass")


def test_the_floor_applies_only_to_a_whole_check(plan):
    plan = with_rules(plan, min_pass_rate=0.9)
    assert report(plan, LOST, totals=Totals([SPENT])).blockers == []
    assert report(dataclasses.replace(plan, partial=True), LOST).blockers == []


def test_only_the_reports_own_digest_accepts_it(plan):
    found = report(plan, REGRESSED)
    taken = accepted(found, f" {found.accept_digest.upper()}\n", "ana")
    assert (taken.verdict, taken.accepted_by, taken.cases) == ("pass", "ana", found.cases)
    assert accepted(found, report(plan, PASSING, REGRESSED).accept_digest, "ana") == found
    assert report(dataclasses.replace(plan, partial=True), REGRESSED).accept_digest is None


def test_an_accepted_case_stays_accepted_through_other_pushes_and_other_trials(plans):
    first, second = report(plans[0], REGRESSED), report(plans[1], ("regressed", "pppp", "pfff"))
    assert second.is_covered_by(first.accept_digest)


@pytest.mark.parametrize(
    "fields", [{"remarks": Remarks([DROP])}, {"scores": [FALL]}, {"totals": Totals([SPENT])}]
)
def test_what_names_no_case_is_accepted_only_for_these_very_changes(plans, fields):
    first, second = (report(plan, REGRESSED, **fields) for plan in plans)
    mended = report(plans[0], REGRESSED)
    assert not second.is_covered_by(first.accept_digest)
    assert not first.is_covered_by(mended.accept_digest)
    assert mended.is_covered_by(first.accept_digest)


def test_an_accepted_outage_does_not_cover_a_drop(plan):
    outage, drop = report(plan, totals=Totals([SPENT])), report(plan, remarks=Remarks([DROP]))
    assert not drop.is_covered_by(outage.accept_digest)


@pytest.mark.parametrize("doubt", [{"may_be_worse": True}, {"undecided": SPENT}])
def test_an_acceptance_covers_any_part_of_what_an_earlier_check_listed(plan, doubt):
    given = report(plan, REGRESSED, result("topic1", "flaky", "p", "f", **doubt)).accept_digest
    earlier = {"listed_before": [{"topic0", "topic1"}]}
    assert report(plan, REGRESSED, REGRESSED, **earlier).is_covered_by(given)
    assert report(plan, PASSING, REGRESSED, **earlier).is_covered_by(given)
    assert not report(plan, REGRESSED, PASSING, REGRESSED, **earlier).is_covered_by(given)


@pytest.mark.parametrize(
    "other", [{"content": "more"}, {"id": "topic1"}, {"suite": "other"}, {"masks_failure": True}]
)
def test_an_accepted_edit_covers_no_other(plan, other):
    edit = GoldenEdit("topic0", "loosened", "toy", content="one phrase less")
    first, second = (report(with_rules(plan, [each])) for each in (edit, replace(edit, **other)))
    assert not second.is_covered_by(first.accept_digest)
