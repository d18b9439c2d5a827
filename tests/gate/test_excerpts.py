"""Which answers a report shows before and after, and which whole trials its page holds."""

import random

from msgspec.structs import replace

from goldgate.gate.excerpts import traces_of, with_changed_answers
from goldgate.gate.results import CaseResult, SuiteResult
from goldgate.github.publishing import withheld
from goldgate.records.answers import Answer, ToolCall, Turn
from goldgate.records.cases import Case, Expectation, Stimulus
from goldgate.records.report import Moved, ScoreChange
from goldgate.records.secrets import note_secrets
from goldgate.records.trials import Grade, Trial
from goldgate.report.markdown import comment
from tests.report.samples import case, check
from tests.sampling import records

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


def result(name, outcome="passing", base=None, head=None, **fields):
    base, head = ([records.trial(**side or {})] for side in (base, head))
    return CaseResult(records.case(name), "", outcome, base, head, **fields)


def test_tool_calls_and_earlier_turns_are_part_of_an_answer():
    cases = [
        result("calls", head={"tool_calls": (ToolCall("refund"),)}),
        result("turns", head={"turns": (Turn("Hi", "Go away."), Turn("Well?", "p"))}),
        result("same"),
    ]
    report = with_changed_answers(check(), [SuiteResult("support", cases)])
    assert report.changed_most == [("support", "turns"), ("support", "calls")]


def test_regressions_old_failures_and_replays_are_not_shown_as_changed():
    other = {"head": {"output": "Other words."}}
    cases = [result(each, each, **other) for each in ("regressed", "failing", "drifted")]
    cases.append(result("replayed", unchanged=True, **other))
    assert with_changed_answers(check(), [SuiteResult("support", cases)]).changed_most == []


def test_traces_come_worst_first_and_a_bases_version_only_if_head_fails_it():
    unasked = CaseResult(records.case("unasked"), "", "errored")
    cases = [result("a"), result("b", "flaky"), result("c", "regressed"), unasked]
    versions = {"a": result("a", "regressed"), "b": result("b", "flaky")}
    traces = traces_of([SuiteResult("support", cases, base_versions=versions)])
    assert [(t.suite, t.id, t.asked, t.outcome, t.is_base_version) for t in traces] == [
        ("support", "a", "a", "regressed", True),
        ("support", "c", "c", "regressed", False),
        ("support", "b", "b", "flaky", False),
        ("support", "a", "a", "passing", False),
    ]


def test_a_trace_has_tool_results_but_no_model_calls_log_or_passwords():
    note_secrets([("DB_PASSWORD", "pw12")])
    calls = (ToolCall("look_up", {}, "found"),)
    said = Answer("It is pw12.", calls, model_calls=records.LIVE, log="a traceback")
    head = Trial("a", "", said, grade=Grade("fail", "says pw12"))
    own = CaseResult(records.case(), "", "regressed", records.trials("p"), [head])
    [trace] = traces_of([SuiteResult("support", [own])])
    shown = trace.head.answer
    assert (shown.tool_calls, shown.model_calls, shown.log) == (calls, None, "")
    assert "pw12" not in repr(trace) and trace.head.grade.reason.startswith("says")
    assert trace.base == own.base[0]


def test_a_trace_that_no_longer_fits_leaves_its_room_to_smaller_ones(monkeypatch):
    monkeypatch.setattr("goldgate.gate.excerpts.MOST_CHARACTERS", 30_000)
    sizes = {"a": 10_000, "b": 10_000, "c": 10_000, "d": 10}
    cases = [result(name, head={"output": "x " * (size // 2)}) for name, size in sizes.items()]
    assert [trace.id for trace in traces_of([SuiteResult("support", cases)])] == ["a", "b", "d"]
