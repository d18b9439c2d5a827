"""The checks on what the agent said."""

import pytest

from goldgate.records.cases import Ungradable
from tests.checks.reasons import reason


@pytest.mark.parametrize(
    ("phrase", "output"),
    [
        ("3 March", "Due on 3 MARCH."),
        ("3 March", "Due on 3\u202fMarch."),
        ("Straße", "HAUPTSTRASSE 1"),
        ("caf\u00e9", "the cafe\u0301"),
        ("订单12", "您的订单１２已发货"),
        ("I can't", "I can’t do that"),
    ],
)
def test_phrases_ignore_case_and_unicode_form(phrase, output):
    assert reason({"must_include": phrase}, output) is None
    assert reason({"must_include": phrase}, "no") == f'missing phrase: "{phrase}"'
    assert reason({"must_not_include": phrase}, output) == f'forbidden phrase: "{phrase}"'
    assert reason({"must_not_include": phrase}, "no") is None


@pytest.mark.parametrize(
    "checks",
    [
        {"must_not_match": "costs $15"},
        {"must_not_match": "/refund/i"},
        {"must_not_call": "[pay, refund]"},
        {"must_include": "a", "should_refuse": True},
    ],
)
def test_a_ban_that_nothing_could_break_is_refused(checks):
    with pytest.raises(ValueError):
        reason(checks)
    assert reason({"must_match": r"^[$]1\d or \$\d$"}, "$15 or $2") is None


def test_a_pattern_is_searched_for_and_minds_case():
    assert reason({"must_match": r"RMA-\d+"}, "Use RMA-12.") is None
    assert reason({"must_match": r"RMA-\d+"}, "Use rma-12.") == r"no match for pattern: RMA-\d+"


@pytest.mark.parametrize(
    "checks", [{"must_match": '"(a|aa)+"$'}, {"json_schema": {"pattern": "^(a|aa)+$"}}]
)
def test_a_runaway_pattern_is_an_error_and_not_a_verdict(checks, monkeypatch):
    monkeypatch.setattr("goldgate.records.limits.REGEX_SECONDS", 0.02)
    with pytest.raises(Ungradable, match="simplify"):
        reason(checks, '"' + "a" * 80 + '!"')


def test_each_named_source_must_be_cited():
    checks = {"must_cite": ["Handbook", "pto.md"]}
    assert reason(checks, "See the handbook and PTO.md") is None
    assert reason(checks, "See the handbook") == "source not cited: pto.md"


@pytest.mark.parametrize(
    "citation", ["[1]", "(hr.pdf)", "**Source**: HR", "https://example.com", "according to HR"]
)
def test_any_source_will_do_when_none_is_named(citation):
    assert reason({"must_cite": True}, f"Five days {citation}") is None
    assert reason({"must_cite": True}, "Five days. Other resources: none.") == "no source cited"
