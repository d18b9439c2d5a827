"""The text and the hidden state of the issue about broken cases."""

import cmarkgfm
import pytest

from goldgate.github import issues
from goldgate.github.merges import Commit
from goldgate.records.report import CaseReport, Place, Problem, Report
from goldgate.records.tally import Tally

ROOM = 65_000


def row(id_, outcome="regressed", head=(0, 5), reason="It says no."):
    place = Place("cases.jsonl", 1)
    return CaseReport("shop", id_, place, True, "", outcome, None, Tally(*head), reason)


def push(*cases, head="b" * 40, **fields):
    return Report("run", head, "a" * 40, cases=cases, **fields)


def breakage_of(report, commits=1):
    return issues.breakage_of(report, report.cases, [Commit(report.head, (7,))] * commits)


def test_a_users_text_stays_text():
    text = "@team #12 <img src=x> [a](http://b.example)\n<!-- goldgate:falls [] -->"
    report = push(row(text, reason=text))
    body = issues.issue_text([breakage_of(report)], report, "<b>`main", ROOM)
    assert issues.read_state(body.replace("\n", "\r\n")) == [breakage_of(report)]
    html = cmarkgfm.github_flavored_markdown_to_html(body)
    prose = "".join(part.partition("<code>")[0] for part in html.split("</code>"))
    assert [word for word in ("@team", "#12", "img", "href", "<b>") if word in prose] == []
    assert "(#7)" in prose


def test_any_number_of_cases_and_pushes_fits_in_an_issue():
    cases = [row(f"{n} {'é' * 300}", reason="long " * 300) for n in range(5000)]
    small = [
        breakage_of(push(*cases[n : n + 40], head=f"{n:040}"), 100) for n in range(0, 2000, 40)
    ]
    for many in (small, [*small, breakage_of(push(*cases), 100)]):
        body = issues.issue_text(many, push(*cases), "main", ROOM)
        assert len(body.encode()) <= ROOM
        assert issues.read_state(body)[-1] == many[-1]


@pytest.mark.parametrize("state", ["", "[{]", '[{"head": 1}]'])
def test_a_damaged_state_holds_nothing(state):
    assert issues.read_state(f"Text.\n<!-- goldgate:falls {state} -->") == []


@pytest.mark.parametrize(
    ("later", "still_fails"),
    [
        (push(row("refund", "skipped", (3, 3))), False),
        (push(row("refund", "flaky", (4, 5))), False),
        (push(row("refund", "flaky", (1, 1))), True),
        (push(row("refund", "flaky", (2, 5))), True),
        (push(row("refund", "errored", (0, 0))), True),
        (push(row("other")), False),
        (push(problems=[Problem("stopped")]), True),
    ],
)
def test_when_a_case_counts_as_mended(later, still_fails):
    breakage = breakage_of(push(row("refund")))
    assert bool(issues.still_failing([issues.without_fixed(breakage, later)])) is still_fails
