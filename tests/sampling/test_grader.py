"""Grading one answer: checks, then the user's functions, then the judge, then the scores."""

import asyncio
import dataclasses

import pytest
from msgspec.structs import replace

from goldgate.checks.calls import MustCall
from goldgate.checks.grading import UNSEEN_CALLS
from goldgate.checks.lapses import LAPSE
from goldgate.checks.output import MustInclude
from goldgate.records.answers import ToolCall, Turn
from goldgate.records.cases import Expectation, Score
from goldgate.sampling.grader import Grader, UnreportedCalls, is_usable_for
from tests.sampling.bench import graded_for, opened
from tests.sampling.records import case, letters, run, trial
from tests.standins.anthropic import error, message
from tests.toy import SETTINGS

SAYS_RIGHT = tuple(MustInclude.read(["right"]))
RECALL = (Score("recall", retrieves=("terms", "returns", "fees", "hours")),)
FOUND = (ToolCall("search", result="terms, fees and hours"),)
RATED = {"full": {"judge": 'Says "right" and "left".'}}


def expecting(idle, *checks, **fields):
    return idle.subject(case(expectation=Expectation(checks, **fields)))


def graded(idle, subject, letter="p", **answer):
    return asyncio.run(idle.grader.graded(subject, trial(letter, **answer)))


def test_a_trial_takes_the_subjects_id_rules_and_purpose(idle):
    subject = idle.subject(replace(idle.subjects[0].case, id="renamed"), "base version")
    own = graded(idle, subject, output="right")
    assert (own.case_id, own.rules, own.purpose) == ("renamed", subject.rules, "base version")
    assert (own.passed, own.stimulus) == (True, case().stimulus.key)


def test_a_grade_under_the_same_rules_is_kept_unless_it_is_an_error(idle):
    a = idle.subjects[0]
    own = [asyncio.run(idle.grader.graded(a, t)) for t in graded_for(a, "fe", output="right")]
    assert letters(own) == "fp"


def test_a_crash_is_an_error_with_no_score(idle):
    grade = graded(idle, expecting(idle, scores=RECALL), "c", tool_calls=FOUND).grade
    assert (grade.status, grade.reason, grade.scores) == ("error", "boom", {})


def test_an_answer_that_fails_a_check_is_still_scored(idle):
    grade = graded(idle, expecting(idle, *SAYS_RIGHT, scores=RECALL), tool_calls=FOUND).grade
    assert (grade.status, grade.check) == ("fail", "must_include")
    assert (grade.scores, grade.missed) == ({"recall": 0.75}, {"recall": ("returns",)})


def test_retrieval_that_was_not_seen_is_an_error_which_still_names_a_failure(idle):
    subject = expecting(idle, *SAYS_RIGHT, scores=RECALL)
    good, bad = (graded(idle, subject, output=text).grade for text in ("right", "wrong"))
    assert {(each.status, each.check) for each in (good, bad)} == {("error", UNSEEN_CALLS)}
    assert "retrieves" in good.reason and bad.reason.startswith(f"{good.reason}; also")


def test_a_lapse_fails_a_trial_only_once_the_base_is_known_not_to_have_it(idle):
    subject = expecting(idle, *MustCall.read(["refund"]))
    works, fails = ((ToolCall("refund", failed=failed),) for failed in (False, True))
    idle.grader.learn_lapses(subject, [])
    assert graded(idle, subject, tool_calls=fails).passed
    idle.grader.learn_lapses(subject, [trial(tool_calls=works)])
    lapsed = graded(idle, subject, tool_calls=fails)
    assert (lapsed.passed, lapsed.grade.check) == (False, LAPSE)
    idle.grader.learn_lapses(subject, [trial(tool_calls=fails)])
    assert idle.grader.with_lapse(subject, lapsed).passed


@pytest.mark.parametrize(
    ("own", "baselines", "banned", "required"),
    [
        ([], [], "e", "e"),
        ([], [None], "e", "e"),
        ([()], [], "p", "f"),
        ([], [(), None], "p", "f"),
        ([], [()], "e", "f"),  # the change may have broken the reporting
    ],
)
def test_a_missing_list_of_calls_is_read_as_none_only_if_the_agent_is_known_to_list_them(
    idle, own, baselines, banned, required
):
    newest = [run(*(trial(tool_calls=calls) for calls in baselines))]
    unreported = UnreportedCalls(idle.grader, [], lambda: newest)
    for calls in (*own, None):
        unreported.note(trial(tool_calls=calls).answer)
    subjects = idle.banning("refund"), expecting(idle, *MustCall.read(["refund"]))
    found = [asyncio.run(unreported.graded(each, graded(idle, each))) for each in subjects]
    assert letters(found) == banned + required
    assert {each.answer.tool_calls for each in found} == {None}


@pytest.mark.parametrize(
    ("answer", "scores", "is_usable"),
    [
        ({}, RECALL, True),
        ({"whole": False}, (), False),
        ({"lacks_results": True}, (), True),
        ({"lacks_results": True}, RECALL, False),
    ],
)
def test_an_answer_serves_other_rules_only_if_it_holds_all_that_they_read(
    idle, answer, scores, is_usable
):
    subject = expecting(idle, scores=scores)
    assert is_usable_for(subject, trial(**answer)) is is_usable
    assert is_usable_for(subject, trial(rules=subject.rules, **answer))


def start(bench, *own, files=None):
    """Each of `own` is a case's expectation."""
    listed = [{"id": f"case{n}", "input": "How?"} | fields for n, fields in enumerate(own)]
    bench.start({"evals/cases.jsonl": listed} | (files or {}))


MARKS = """\
import os, time

def about(answer, case):
    return f"{case['id']} {case['tags']} {case['meta']} {case['input']} {answer['output']}"

def kind(answer, case):
    return "please" in answer["output"]

def raises(answer, case):
    raise ValueError("no such row")

def dies(answer, case):
    os._exit(1)

def hangs(answer, case):
    time.sleep(600)
"""


@pytest.mark.slow
def test_the_users_functions_grade_after_the_checks_and_their_faults_are_errors(bench):
    async def work(suite):
        said = trial(output="please", turns=(Turn("Hi", "no"), Turn("Well?", "please")))
        return [(await suite.grader.graded(each, said)).grade for each in suite.subjects]

    script = [{"input": "Hi", "custom": "marks:kind"}, {"input": "Well?"}]
    start(
        bench,
        {"custom": "marks:about", "tags": ["t"], "meta": {"n": 1}},
        {"custom": "marks:kind"},
        {"input": None, "turns": script},
        {"custom": "marks:raises", "must_include": "absent"},
        {"custom": "marks:raises"},
        {"scores": {"s": {"custom": "marks:raises"}}, "must_include": "absent"},
        {"scores": {"s": {"custom": "marks:raises"}}},
        {"custom": "marks:dies"},
        files={"marks.py": MARKS},
    )
    grades = bench.run(work)
    assert [(each.status, each.check, each.turn) for each in grades] == [
        ("fail", "custom", None),
        ("pass", None, None),
        ("fail", "custom", 1),
        ("fail", "must_include", None),
        ("error", "custom", None),
        ("fail", "must_include", None),
        ("error", "scores", None),
        ("error", "custom", None),
    ]
    assert grades[0].reason == "marks:about: case0 ['t'] {'n': 1} How? please"
    assert "no such row" in grades[4].reason and "no such row" in grades[6].reason
    assert "marks:dies" in grades[7].reason


@pytest.mark.slow
def test_a_function_that_hangs_is_an_error(bench):
    async def work(suite):
        return (await suite.grader.graded(suite.subjects[0], trial())).grade

    settings = SETTINGS.replace(" }", ", timeout = 2 }")
    start(bench, {"custom": "marks:hangs"}, files={"marks.py": MARKS, "goldgate.toml": settings})
    grade = bench.run(work)
    assert grade.status == "error" and "timed out" in grade.reason


@pytest.mark.slow
def test_the_judge_is_asked_last_and_not_for_a_twin_and_can_be_asked_again(bench, anthropic):
    def asked():
        found = sorted("rating" if each.wants_rating else "verdict" for each in anthropic.judged)
        anthropic.answered.clear()
        return found

    async def work(suite):
        grader, (subject, unrated) = suite.grader, suite.subjects
        failing = trial(output="left")
        assert not (await grader.graded(subject, failing)).passed and asked() == ["rating"]
        assert await grader.needs_judge(subject, failing.answer)
        assert not await grader.needs_judge(unrated, failing.answer)
        assert not await grader.needs_judge(subject, trial("c").answer)

        first = await grader.graded(subject, trial(output="right 1"))
        assert (first.passed, first.scores, asked()) == (True, {"full": 0.5}, ["rating", "verdict"])
        twin = await grader.graded(subject, trial(output="right 2"), first)
        assert (twin.grade, asked()) == (first.grade, [])
        assert not (await grader.graded(subject, failing, first)).passed
        await grader.graded(subject, trial(output="right 3"), replace(first, rules="older"))
        assert asked() == ["rating", "verdict"]

        again = await grader.judged_again(subject, twin)
        assert (asked(), again.scores) == (["verdict"], first.scores)
        assert again.grade.ratings == first.grade.ratings
        other = await grader.judged_again(subject, trial(output="right 2"))
        assert len({each.judgements[0].key for each in (twin, again, other)}) == 3

    judged = {"must_include": "right", "rubric": 'Says "right".'}
    start(bench, judged | {"scores": RATED}, judged)
    bench.run(work)


@pytest.mark.slow
@pytest.mark.parametrize(("reply", "is_down"), [(error(401), True), (message("no idea"), False)])
def test_an_answer_with_no_rating_is_an_error(bench, anthropic, reply, is_down):
    async def work(suite):
        return (await suite.grader.graded(suite.subjects[0], trial())).grade

    anthropic.judge = lambda asked: reply
    start(bench, {"scores": RATED})
    grade = bench.run(work)
    assert (grade.status, grade.check, bool(bench.totals.problems)) == ("error", "scores", is_down)


def test_another_judge_changes_the_rules_of_judged_cases_only(idle):
    rules, judged = idle.session.rules, case(expectation=Expectation(rubric=("Is kind.",)))
    settings = replace(rules.settings, judge=replace(rules.settings.judge, cheap="claude-sonnet-5"))
    other = Grader(lambda: idle.session.judge_of(dataclasses.replace(rules, settings=settings)))
    assert other.subject(judged, idle.runner).rules != idle.subject(judged).rules
    assert other.subject(case(), idle.runner).rules == idle.subject(case()).rules


def test_the_code_of_a_custom_check_is_part_of_its_cases_rules(bench, toy):
    def rules(source):
        toy.project.commit({"marks.py": source})
        with opened(toy.project.root) as suite:
            return suite.subjects[0].rules

    check = "def fits(answer, case):\n    return %s\n"
    bench.start({"evals/cases.jsonl": [{"id": "a", "input": "a", "custom": "marks:fits"}]})
    assert rules(check % True) == rules("# A comment.\n" + check % True) != rules(check % False)
