"""What a check reports when an outage stops it part of the way."""

import pytest

from tests.gate.shop import PROMPT, STRICT, orders, settings
from tests.standins.sampling_model import refusal

pytestmark = pytest.mark.slow


def test_a_regression_that_is_proved_outlasts_a_later_outage(shop):
    shop.start(STRICT, 2)
    shop.model.shouts = lambda call: call[:2] == ("head", 1)
    shop.model.instead = lambda call: call.order == 2 and call.number > 1 and refusal(401, "no")
    report = shop.check(
        STRICT, {"prompt.md": f"{PROMPT}Be loud.\n", "evals/cases.jsonl": orders(3)}
    )
    assert (report["verdict"], report["cases"][1]["outcome"]) == ("blocked", "regressed")
    assert "401" in " ".join(report["problems"])


def test_the_cases_of_a_suite_that_could_not_start_are_not_said_to_be_unaffected(shop):
    shop.start(cases=1)
    broken = settings('mcp.tools.command = "false"')
    report = shop.check(STRICT, {"goldgate.toml": broken})
    assert report["verdict"] != "pass"
    assert [case["why"] for case in report["cases"]] == ["its suite was stopped"]
