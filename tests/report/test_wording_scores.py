"""Scores and measures, in every format."""

import json
from xml.etree.ElementTree import fromstring

import pytest
from msgspec.structs import replace

from goldgate.gate.verdict import accepted, with_digests
from goldgate.github.publishing import withheld
from goldgate.github.runner import annotations
from goldgate.records.report import Moved, ScoreChange
from goldgate.report import terminal
from goldgate.report.json_ import as_json
from goldgate.report.junit import as_junit
from goldgate.report.markdown import comment
from goldgate.report.page import as_html
from tests.report.samples import DIGEST, case, check, regressed

LOST = Moved("tent", 1.0, 0.5, ("kb/returns.md",))
RECALL = ScoreChange("support", "recall", 0.9, 0.6, "worse", 40, (-0.36, -0.24), True, (LOST,))
TONE = ScoreChange("support", "tone", 0.7, 0.82, "better", 40, (0.08, 0.16))
COST = ScoreChange("support", "cost", 0.0004, 0.01, "worse", 40, (0.0092, 0.01))
LENGTH = ScoreChange("support", "length", 400, 240, "better", 40, (-180, -140))
STEADY = ScoreChange("support", "complete", 0.8, 0.81, "same", 40, (-0.02, 0.04))
RED = check(case("tent"), scores=[TONE, RECALL], verdict="blocked", accept_digest=DIGEST)


def test_a_green_comment_opens_with_gains_and_losses():
    text = comment(check(case("tent"), scores=[COST, LENGTH, STEADY, TONE]))
    seen = text.partition("<details>")[0]
    assert "`tone` rose from 0.70 to 0.82; 25x dearer; 40% shorter answers" in seen.split("\n")[0]
    assert "0.12 better (99% interval +0.08 to +0.16)" in seen
    assert "25x dearer (99% interval 24x to 26x)" in seen
    assert "No clear change in `complete` (0.81)." in seen


def test_an_interval_of_no_width_is_left_out():
    text = comment(check(case("tent"), scores=[replace(TONE, interval=(0.12, 0.12))]))
    assert "| 0.70 → 0.82 | 0.12 better |" in text


def test_a_break_does_not_open_with_what_it_saves_and_gives_one_way_out():
    scores = [RECALL, replace(RECALL, name="f1"), LENGTH]
    text = comment(check(regressed("tent"), scores=scores, verdict="blocked"))
    assert "shorter" in text and "shorter" not in text.split("\n")[0]
    assert "Past `gate.max_drop`: `recall`, `f1`." in text and text.count("raise the limit") == 1


def test_no_change_takes_one_sentence_and_no_table():
    text = comment(check(case("tent"), scores=[STEADY]))
    assert "No clear change in `complete`" in text and "|" not in text


@pytest.mark.parametrize("render", [comment, as_html, terminal.show])
def test_a_score_that_blocks_has_its_cause_and_a_way_out(render, capsys):
    text = render(RED) or capsys.readouterr().out
    for words in ("fell from 0.90 to 0.60", "gate.max_drop", "kb/returns.md", f"accept {DIGEST}"):
        assert words in text


def test_it_fails_junit_and_is_annotated_at_the_case_that_fell_most():
    (failed,) = fromstring(as_junit(RED)).findall(".//testcase[failure]")
    assert failed.get("name") == "score: support/recall"
    (note,) = annotations(RED)
    assert (note.level, note.place) == ("error", RED.cases[0].place)


def test_json_lists_every_score():
    _, recall = json.loads(as_json(RED))["scores"]
    usual = {"suite": "support", "name": "recall", "base": 0.9, "head": 0.6, "change": "worse"}
    assert usual.items() <= recall.items() and recall["moved"][0]["lost"] == ["kb/returns.md"]


def test_scores_are_not_withheld_with_the_answers():
    assert withheld(RED, lambda text: False).scores == RED.scores


def test_its_acceptance_lapses_with_another_change():
    digest = with_digests(RED, "these changes", {}).accept_digest
    same, other = (with_digests(RED, each, {}) for each in ("these changes", "others"))
    assert [accepted(r, digest, "ada").verdict for r in (same, other)] == ["pass", "blocked"]


@pytest.mark.parametrize("base", [0.0, 1e-9])
def test_a_measure_that_was_nothing_on_the_base_is_told(base):
    failed = replace(COST, name="failed_tool_calls", base=base, head=0.5, interval=None)
    assert "more failed tool calls" in comment(check(case("tent"), scores=[failed]))
