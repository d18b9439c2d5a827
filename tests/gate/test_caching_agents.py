"""An agent that remembers the model's reply repeats one trial, and does not give several."""

import pytest

from tests.gate.shop import PROMPT, settings

REMEMBERS = "return remembered(question)"
EDITED = {"prompt.md": f"{PROMPT}Be kind.\n"}

pytestmark = pytest.mark.slow


@pytest.fixture(autouse=True)
def caching(shop):
    shop.start(REMEMBERS, 2, {"goldgate.toml": settings("agent.concurrency = 1")})


def test_one_unlucky_reply_is_no_regression(shop):
    shop.model.shouts = lambda call: call[:3] == ("head", 0, 1)
    assert shop.check(REMEMBERS, EDITED)["verdict"] == "pass"


def test_a_break_is_still_blocked(shop):
    shop.model.shouts = lambda call: call[:2] == ("head", 0)
    report = shop.check(REMEMBERS, EDITED)
    assert [case["outcome"] for case in report["cases"]] == ["regressed", "passing"]
    assert shop.model.asked("head")[0] > 2
