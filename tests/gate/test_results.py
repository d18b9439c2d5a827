"""From a case's trials to its row in a report, and to the rates and problems."""

import pytest
from msgspec.structs import replace

from goldgate.gate.results import (
    CaseResult,
    Remarks,
    bare_row,
    first_error,
    outcome_or_crash,
    pass_rates,
    plain_outcome,
    row_of,
    shown_trials,
    undecided,
    unless_mostly_crashes,
)
from goldgate.records.answers import Answer, ToolCall, Turn
from goldgate.records.errors import WITHHELD
from goldgate.records.report import CaseReport, Place, Problem, RequestDifference
from goldgate.records.tally import Tally
from goldgate.records.trials import Grade
from tests.sampling.records import LIVE, case, trial, trials

PLACE = Place("cases.jsonl", 7)


def result(outcome, base="", head="", name="a", **fields):
    base, head = (trials(side) if isinstance(side, str) else side for side in (base, head))
    own = case(name, asks="How?", path=PLACE.path, line=PLACE.line)
    return CaseResult(own, "it changed", outcome, base, head, **fields)


def row(*args, **fields):
    return row_of("toy", result(*args, **fields))


def graded(status, reason, check=None, **fields):
    return replace(trial(), grade=Grade(status, reason, check=check, **fields))


@pytest.mark.parametrize(
    ("own", "plain", "with_crashes"),
    [
        ("", "errored", "errored"),
        ("pp", "passing", "passing"),
        ("pf", "flaky", "flaky"),
        ("ppe", "flaky", "flaky"),
        ("pfe", "errored", "errored"),
        ("ff", "failing", "failing"),
        ("ffe", "failing", "failing"),
        ("cc", "errored", "failing"),
        ("ce", "errored", "errored"),
    ],
)
def test_a_case_is_undecided_if_its_ungraded_trials_could_make_it_pass(own, plain, with_crashes):
    assert (plain_outcome(trials(own)), outcome_or_crash(trials(own))) == (plain, with_crashes)


def test_a_row_with_no_results_is_selected_only_with_a_reason():
    own = result("skipped").case
    assert bare_row("toy", own, "it changed") == CaseReport("toy", "a", PLACE, True, "it changed")
    assert not bare_row("toy", own, None).selected and bare_row("toy", own, None).why


def test_a_tally_counts_a_crash_as_a_failure_and_leaves_out_an_ungraded_answer():
    expected = CaseReport("toy", "a", PLACE, False, "it changed", "skipped", None, Tally(1, 3))
    assert row("skipped", "e", "pfce") == expected


def test_a_regression_shows_a_failure_of_heads_beside_a_pass_of_the_bases():
    failure = replace(graded("fail", "wrong", turn=2), answer=Answer("bad", seconds=2))
    found = {"cause": (Place("prompt.md", 3),), "request_change": RequestDifference(1, "prompt")}
    own = row("regressed", "fp", [*trials("pe", seconds=1), failure], **found)
    assert (own.selected, own.question, own.seconds) == (True, "How?", 4)
    assert (own.reason, own.turn) == ("wrong", 2)
    assert (own.base_answer.output, own.head_answer.output) == ("p", "bad")
    assert (own.cause, own.request_change) == tuple(found.values())


def test_a_row_has_answers_only_if_a_reader_will_look_at_them():
    passing, unchanged = row("passing", "p", "p"), row("failing", "f", "f", unchanged=True)
    assert (passing.head_answer, passing.reason, passing.unchanged) == (None, None, False)
    assert (unchanged.head_answer, unchanged.reason, unchanged.unchanged) == (None, "wrong", True)
    assert row("errored", "p", [trial("e", id="")]).head_answer is None
    assert row("errored", "p", "").base_answer is None
    assert row("new", "", "p").head_answer.output == "p"
    assert row("failing", "f", "f").base_answer.output == "f"


def test_a_shown_answer_has_no_tool_results_model_calls_or_log():
    said = {"turns": (Turn("Hi", "Hello"),), "state": {"rows": 1}, "whole": False, "id": "own"}
    calls = (ToolCall("look_up", {"id": 7}, "a customer's address"),)
    crash = trial("c", tool_calls=calls, model_calls=LIVE, log="traceback", **said)
    expected = Answer("c", (ToolCall("look_up", {"id": 7}),), error="boom", **said)
    assert row("regressed", "p", [crash]).head_answer == expected


@pytest.mark.parametrize(
    ("failure", "unquoted"),
    [
        (graded("fail", "it said too much", "must_not_include"), "fails `must_not_include`"),
        (graded("fail", "it said too much"), WITHHELD),
        (graded("error", "it said too much", "custom"), WITHHELD),
        (trial("c"), "crashed or timed out"),
    ],
)
def test_where_answers_are_withheld_a_reason_only_names_the_check(failure, unquoted):
    reason = row("failing", head=[failure]).reason
    assert (reason, reason.unquoted) == (failure.grade.reason, unquoted)


def test_a_replayed_trial_is_shown_beside_its_recording():
    base, head = trials("pppp"), trials("ppf", model_calls=LIVE)
    assert shown_trials(result("flaky", base, head)) == (base[2], head[2])
    assert shown_trials(result("flaky", base, "ppf"))[0] == base[0]


def test_a_trial_of_the_base_that_has_its_tool_results_is_preferred():
    base = [trial(lacks_results=True), trial()]
    assert shown_trials(result("regressed", base, "f"))[0] == base[1]


def test_a_ban_is_pointed_out_if_only_head_breaks_it_and_the_case_is_not_named_anyway():
    refund, delete = (graded("fail", f"called {x}", "must_not_call") for x in ("refund", "delete"))
    assert row("flaky", "p", [trial("f"), refund]).forbidden == "called refund"
    assert row("failing", [refund], [refund, delete]).forbidden == "called delete"
    assert row("flaky", "p", "pf").forbidden is None
    assert row("new", "", [refund]).forbidden is None
    assert row("regressed", "p", [refund]).forbidden is None


def test_a_row_says_whether_it_is_still_in_doubt():
    why = Problem("thin baseline")
    assert row("flaky", "p", "f", undecided=why).undecided
    assert not row("errored", "p", "e", undecided=why).undecided
    assert not row("flaky", "p", "f").undecided
    assert row("flaky", "p", "f", may_be_worse=True).may_be_worse


def test_both_rates_are_over_the_cases_that_the_base_has_results_for():
    new = row("new", "", "p")
    shared = [row("flaky", "ppf", "pf"), row("errored", "p", "e"), row("passing", "p", "p")]
    assert pass_rates([*shared, new]) == (Tally(3, 3), Tally(1, 3))
    assert pass_rates([new]) == (None, Tally(1, 1))
    assert pass_rates([row("errored", "p", "e")]) == (Tally(1, 1), None)


def test_the_first_error_is_of_a_trial_with_no_grade():
    assert (first_error(trials("pfec")), first_error(trials("pf"))) == ("no verdict", "")


def test_undecided_cases_are_grouped_by_cause_unless_that_is_already_reported():
    thin, down = Problem("thin baseline"), Problem("ungraded", "the judge is down")
    causes = [("a", down), ("b", thin), ("b", thin), ("c", thin), ("d", None)]
    results = [result("errored", name=name, undecided=cause) for name, cause in causes]
    grouped = [replace(thin, cases=("b", "c")), replace(down, cases=("a",))]
    assert undecided(results, []) == grouped
    assert undecided(results, [Problem("stopped", down.detail), Problem("no cases")]) == grouped[:1]


def test_many_causes_are_cut_short_and_lose_no_case():
    names = [str(number) for number in range(20)]
    found = undecided(
        [result("errored", name=n, undecided=Problem("ungraded", n)) for n in names], []
    )
    assert len(found) < 10 and (found[-1].code, found[-1].detail) == ("ungraded", "")
    assert [name for problem in found for name in problem.cases] == names


@pytest.mark.parametrize(
    ("crashing", "outcome", "others", "is_in_doubt"),
    [
        (3, "failing", 0, False),
        (4, "failing", 0, True),
        (3, "failing", 1, True),
        (4, "regressed", 0, False),
    ],
)
def test_crashes_are_failures_unless_nearly_every_case_has_them(
    crashing, outcome, others, is_in_doubt
):
    results = [result("flaky", head="ppe")] * (5 - crashing) + [
        result(outcome, head="cc")
    ] * crashing
    first, *_, last = unless_mostly_crashes(results, *[others] * others)
    expected = ("errored", Problem("mostly crashes", "boom")) if is_in_doubt else (outcome, None)
    assert (first, (last.outcome, last.undecided)) == (results[0], expected)


def test_remarks_add_up_kind_by_kind():
    both = Remarks(["b"], ["p"], ["n"], ["u"]) + Remarks(["B"], ["P"], ["N"], ["U"])
    assert both == Remarks(["b", "B"], ["p", "P"], ["n", "N"], ["u", "U"])
