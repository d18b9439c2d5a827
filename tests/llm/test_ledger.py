import pytest

from goldgate.llm.ledger import Ledger, price
from goldgate.records.answers import Usage
from goldgate.records.errors import BudgetSpent

TYPICAL = Usage(1200, 120)


def test_a_thousand_cases_cost_under_a_dollar_on_the_ladder():
    ladder, strict_alone = Ledger(10, 0), Ledger(10, 0)
    for case in range(1000):
        ladder.record("cheap judge", "claude-haiku-5-5", TYPICAL)
        strict_alone.record("strict judge", "claude-opus-5-6", TYPICAL)
        if case % 10 == 0:
            ladder.record("strict judge", "claude-opus-5-6", TYPICAL)
    cheap, strict = ladder.spending()
    assert (cheap.calls, cheap.usage) == (1000, Usage(1_200_000, 120_000))
    assert (cheap.cost_usd, strict.cost_usd) == pytest.approx((0.18, 0.72))
    assert strict_alone.spending()[0].cost_usd == pytest.approx(7.20)


def test_cached_tokens_and_batches_have_their_own_rates():
    usage = Usage(1000, 100, cache_read_tokens=10_000, cache_write_tokens=2000)
    assert price("claude-opus-5-6", usage) == pytest.approx(0.004 + 0.002 + 0.002 + 0.01)
    assert price("claude-opus-5-6", TYPICAL, batch=True) == pytest.approx(0.0036)


@pytest.mark.parametrize(
    "model", ["bedrock:us.anthropic.claude-haiku-5-5", "vertex:claude-haiku-5-5", "openai:gpt-5"]
)
def test_other_providers_are_priced(model):
    assert 0 < price(model, TYPICAL) < 0.01


def test_an_unknown_price_is_not_zero_and_hides_nothing_known():
    ledger = Ledger(10, 10)
    ledger.record("agent", "home-made", TYPICAL)
    ledger.record("agent", "claude-opus-5-6", TYPICAL)
    ledger.record("agent", "claude-opus-5-6", None)
    ledger.record("agent", None, None)
    assert [row.cost_usd for row in ledger.spending()] == [None, pytest.approx(0.0072), None, None]


def test_either_limit_stops_the_agent():
    ledger = Ledger(0, 2)
    ledger.count_agent_call()
    ledger.count_agent_call()
    with pytest.raises(BudgetSpent, match="max_agent_calls"):
        ledger.count_agent_call()
    ledger = Ledger(0.005, 10)
    ledger.record("agent", "claude-opus-5-6", TYPICAL)
    with pytest.raises(BudgetSpent, match="max_cost_usd"):
        ledger.count_agent_call()
