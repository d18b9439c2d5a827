"""Measuring a judge that the change has replaced."""

import pytest

from tests.standins.anthropic import Anthropic
from tests.toy import SETTINGS

WARN = SETTINGS + '[gate]\ngolden_edits = "warn"\n'
NEW_JUDGE = WARN + '[judge]\ncheap = "claude-sonnet-5"\n'
LABELS = {
    "evals/labels.jsonl": [
        {"id": "a", "output": "yes", "expectation": 'Says "yes".', "label": True},
        {"id": "b", "output": "no", "expectation": 'Says "yes".', "label": False},
    ]
}


def test_with_no_labels_the_report_says_that_it_was_not_measured(toy, anthropic):
    toy.start({"goldgate.toml": WARN}, record=False)
    report = toy.check({"goldgate.toml": NEW_JUDGE})
    assert (report["verdict"], anthropic.requests) == ("pass", [])
    assert any("evals/labels.jsonl" in note for note in report["notes"])


def test_a_server_that_only_the_change_names_is_not_called(toy, anthropic):
    toy.start({"goldgate.toml": WARN} | LABELS, record=False)
    with Anthropic() as other:
        own = f'base_url = "{other.url}"\napi_key = "${{ANTHROPIC_API_KEY}}"\n'
        report = toy.check({"goldgate.toml": NEW_JUDGE + own})
    assert (other.requests, anthropic.requests) == ([], [])
    assert any("judge calibrate" in note for note in report["notes"])


@pytest.mark.slow
def test_a_judge_that_gives_no_verdicts_is_no_pass(toy, anthropic):
    anthropic.judge = lambda asked: "no idea"
    toy.start({"goldgate.toml": WARN} | LABELS, record=False)
    assert toy.check({"goldgate.toml": NEW_JUDGE})["verdict"] == "inconclusive"
