"""The HTML page of one report."""

import re
import shutil

import pytest

from goldgate.gate.excerpts import MOST_CHARACTERS, traces_of
from goldgate.gate.results import CaseResult, SuiteResult
from goldgate.records.answers import Answer, ToolCall, Turn
from goldgate.records.cases import Case, Expectation, Stimulus
from goldgate.records.report import Trace
from goldgate.records.secrets import note_secrets
from goldgate.records.trials import Grade, Judgement, Trial
from goldgate.report.page import as_html
from tests.report.samples import DIGEST, blocked, case, check

MARKUP = '</div><img src=x onerror="alert(1)"><script>alert(1)</script>'


def trial(reply, passed, result="9 days late"):
    turns = Turn("Where is order 7310?", "It is late.", 1), Turn("What now?", reply)
    answer = Answer(reply, (ToolCall("look_up", {"order": "7310"}, result),), turns=turns)
    judged = Judgement("k", "Offers a credit", "judge-1", passed, True, f"It says: {reply}")
    return Trial("a", "s", answer, grade=Grade("pass" if passed else "fail", judgements=(judged,)))


def page(reply, result):
    sides = trial("I have added a credit.", True, result), trial(reply, False, result)
    return as_html(
        blocked(traces=[Trace("support", "late_parcel-credit", "regressed", "", *sides)])
    )


def test_text_stays_text_and_secrets_are_masked():
    note_secrets([("SHOP_TOKEN", "hunter2hunter2")])
    html = page(MARKUP + "\u202e\ud800", "key hunter2hunter2")
    assert not re.search("<img|<script>alert|hunter2|\u202e", html.encode().decode())
    assert html.count("key [redacted]") == 2


@pytest.mark.slow
def test_the_page_is_bounded_and_what_regressed_comes_first():
    def result(number):
        outcome, long = ("regressed" if number == 9999 else "passing"), number % 2
        trials = [Trial("a", "s", Answer(text if long else "Yes."), grade=Grade("pass"))]
        own = Case(f"c{number}", Stimulus("Why?"), Expectation())
        return CaseResult(own, "", outcome, trials, trials)

    text = "word " * 19_000
    traces = traces_of([SuiteResult("support", list(map(result, range(10_000))))])
    html = as_html(check(*(case(f"c{number}") for number in range(10_000)), traces=traces))
    assert traces[0].id == "c9999" and "<code>c9998</code>" in html
    assert len(html) < 1.3 * MOST_CHARACTERS


def test_it_opens_with_the_cost_the_next_step_and_the_edit_that_blocks():
    top = as_html(blocked()).partition("<details")[0]
    told = ("$0.04", f"/goldgate accept {DIGEST}", "no longer forbids", "goldgate run --case")
    assert all(words in top for words in told)


@pytest.mark.parametrize(("base_result", "differs"), [(None, False), ("on time", True)])
def test_a_tool_result_that_only_one_side_kept_is_no_difference(base_result, differs):
    sides = trial("Yes.", True, base_result), trial("Yes.", True)
    html = as_html(check(case("a"), traces=[Trace("support", "a", "passing", "", *sides)]))
    assert ("first difference" in html) == differs


def test_a_trial_shows_its_scores_with_what_was_missed_and_the_judges_reason():
    rated = Judgement("k", "Covers every step", "judge-1", True, True, "Skips the last.", 0.75)
    scores, missed = {"recall": 0.5, "complete": 0.75}, {"recall": ("kb/returns.md",)}
    grade = Grade("pass", scores=scores, missed=missed, ratings=(rated,))
    trace = Trace("support", "a", "passing", "", None, Trial("a", "s", Answer("Yes."), grade=grade))
    html = as_html(check(case("a"), traces=[trace]))
    assert "<code>recall</code> 0.50, without kb/returns.md" in html and "Skips the last." in html


@pytest.mark.real
def test_a_browser_shows_both_sides_and_loads_nothing(tmp_path):
    if not (chromium := shutil.which("chromium")):
        pytest.skip("chromium is not on PATH")
    from playwright.sync_api import sync_playwright

    from tests.history.test_trend_page import NO_NETWORK

    file = tmp_path / "page.html"
    file.write_text(page(f"I have added a {MARKUP}", "x" * 500), encoding="utf-8")
    with sync_playwright() as playwright:
        browser = playwright.chromium.launch(executable_path=chromium, args=NO_NETWORK)
        tab, heard = browser.new_page(offline=True), []
        tab.on("console", lambda message: heard.append(message.text))
        tab.on("request", lambda request: heard.append(request.url))
        tab.goto(file.as_uri())
        for width, side_by_side in ((1200, True), (390, False)):
            tab.set_viewport_size({"width": width, "height": 800})
            before, after = (each.bounding_box() for each in tab.locator("section").all())
            assert (before["y"] == after["y"]) == side_by_side
            assert tab.locator("html").evaluate("html => html.scrollWidth") == width
        assert tab.locator("main ins").inner_text() == MARKUP
        assert "Turn 2" in tab.locator(".parts").first.inner_text()
        assert tab.get_by_text("It says: I have added a credit.").is_visible()
    assert heard == [file.as_uri()]
