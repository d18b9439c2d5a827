"""Which answers a report shows before and after."""

import random

from msgspec.structs import replace

from goldgate.gate.excerpts import with_changed_answers
from goldgate.gate.results import CaseResult, SuiteResult
from goldgate.github.publishing import withheld
from goldgate.records.answers import Answer
from goldgate.records.cases import Case, Expectation, Stimulus
from goldgate.records.report import Moved, ScoreChange
from goldgate.records.trials import Grade, Trial
from goldgate.report.markdown import comment
from tests.report.samples import case, check

STEPS = "Open the lid, fill the tank, press start, wait a minute, then pour."
ANSWERS = {
    "same": (["Yes."], ["Yes."]),
    "slight": (["Open the lid and press start."], ["Open the lid and press go."]),
    "half": (["Open it, press start."], ["Open it."]),
    "most": (["Open it, press start, wait, then pour."], ["Open it,"]),
    "other": (["It is due in March."], ["No idea."]),
}


def shown(*ids, answers=ANSWERS, **fields):
    def result(id_):
        base, head = (
            [Trial(id_, "", Answer(text), grade=Grade("pass")) for text in side]
            for side in answers[id_]
        )
        return CaseResult(Case(id_, Stimulus("How?"), Expectation()), "", "passing", base, head)

    report = check(*map(case, ids), **fields)
    return with_changed_answers(report, [SuiteResult("support", list(map(result, ids)))])


def test_the_three_that_changed_most_are_shown_before_and_after():
    report = shown(*ANSWERS)
    assert {id_ for _, id_ in report.changed_most} == {"other", "most", "half"}
    assert "<ins>No idea.</ins>" in comment(report).partition("<details>")[0]


def test_wording_that_varies_by_chance_is_seldom_shown_and_hides_no_real_change():
    dice = random.Random(0)

    def three(text):
        return [f"{dice.choice(['Sure.', 'Of course.', 'Gladly.'])} {text}" for _ in range(3)]

    def suite(**more):
        answers = {str(number): (three(STEPS), three(STEPS)) for number in range(20)} | more
        return shown(*answers, answers=answers).changed_most

    assert sum(bool(suite()) for _ in range(50)) <= 5
    assert suite(terse=(three(STEPS), three("Open it."))) == [("support", "terse")]


def test_the_case_whose_score_moved_most_comes_first():
    score = ScoreChange("support", "steps", 0.9, 0.7, "worse", 6)
    scores = [replace(score, moved=(Moved("slight", 1, 0),))]
    assert shown(*ANSWERS, scores=scores).changed_most[0] == ("support", "slight")


def test_withheld_answers_stay_out():
    text = comment(withheld(shown(*ANSWERS), lambda text: False))
    assert "No idea" not in text and "changed most" not in text
