import asyncio
from contextlib import nullcontext

import pytest

from goldgate.config.settings import Price
from goldgate.llm.ledger import Ledger, TokenCount, price
from goldgate.records.answers import Answer, ModelCall, Usage
from goldgate.records.errors import BudgetSpent

TYPICAL = Usage(1200, 120)


def test_a_thousand_cases_cost_under_a_dollar_on_the_ladder():
    ladder, strict_alone = Ledger(10, 0), Ledger(10, 0)
    for case in range(1000):
        ladder.record("cheap judge", "claude-haiku-5-5", TokenCount(TYPICAL))
        strict_alone.record("strict judge", "claude-opus-5-6", TokenCount(TYPICAL))
        if case % 10 == 0:
            ladder.record("strict judge", "claude-opus-5-6", TokenCount(TYPICAL))
    cheap, strict = ladder.spending()
    assert (cheap.calls, cheap.usage) == (1000, Usage(1_200_000, 120_000))
    assert (cheap.cost_usd, strict.cost_usd) == pytest.approx((0.18, 0.72))
    assert strict_alone.spending()[0].cost_usd == pytest.approx(7.20)


def test_cached_tokens_and_batches_have_their_own_rates():
    usage = Usage(1000, 100, cache_read_tokens=10_000, cache_write_tokens=2000)
    assert price("claude-opus-5-6", usage) == pytest.approx(0.004 + 0.002 + 0.002 + 0.01)
    assert price("claude-opus-5-6", TYPICAL, tier="batch") == pytest.approx(0.0036)


@pytest.mark.parametrize(
    "model", ["bedrock:us.anthropic.claude-haiku-5-5", "vertex:claude-haiku-5-5", "openai:gpt-5"]
)
def test_other_providers_are_priced(model):
    assert 0 < price(model, TYPICAL) < 0.01


def test_a_model_with_no_list_price_is_charged_at_the_users_price_or_else_the_default():
    ledger = Ledger(10, 10, {"House-Model": Price(input=1.0, output=5.0)})
    bills = [ledger.record("agent", name, TokenCount(TYPICAL)) for name in ("house-model", "other")]
    assert [bill.cost_usd for bill in bills] == [pytest.approx(0.0018), None]
    assert [(row.cost_usd, row.is_estimate) for row in ledger.spending()] == [
        (pytest.approx(0.0018), False),
        (pytest.approx(0.009), True),
    ]


def test_what_is_estimated_or_unseen_hides_nothing_known():
    ledger = Ledger(10, 10)
    ledger.record("agent", OPUS, TokenCount(TYPICAL))
    ledger.record("agent", OPUS, TokenCount(TYPICAL, is_estimate=True))
    ledger.record_unseen("agent", OPUS)
    rows = [(row.cost_usd, row.is_estimate) for row in ledger.spending()]
    assert rows == [(pytest.approx(0.0072), False), (pytest.approx(0.0072), True), (None, False)]


@pytest.mark.parametrize(
    ("model", "url"),
    [
        ("openai/gpt-5", "http://127.0.0.1:1/v1/chat/completions"),
        ("openai/gpt-5", "https://openrouter.ai/api/v1/chat/completions"),
        ("azure/gpt-5", ""),
    ],
)
def test_a_gateways_name_for_a_model_has_its_price(model, url):
    assert price(model, TYPICAL, url) == price("gpt-5", TYPICAL) > 0


def test_the_number_of_agent_calls_is_limited():
    ledger = Ledger(0, 2)
    ledger.count_agent_call()
    assert (ledger.can_afford(1), ledger.can_afford(2)) == (True, False)
    ledger.count_agent_call()
    with pytest.raises(BudgetSpent, match="max_agent_calls"):
        ledger.count_agent_call()


OPUS = "claude-opus-5-6"


def costing(dollars):
    return Usage(output_tokens=round(dollars / 20e-6))


class Crowd:
    """Starts every trial or call at once, as far as the ledger lets it."""

    def __init__(self, budget=10):
        self.ledger, self.waves, self.refusals = Ledger(budget, 10**6), [], []
        self._flying = []

    @property
    def spent(self):
        return sum(row.cost_usd or 0 for row in self.ledger.spending())

    async def reported(self, dollars, agent="a"):
        async with self.ledger.trial(agent):
            await self._fly()
            self.ledger.settle(agent, Answer(model=OPUS, usage=costing(dollars)))

    async def relayed(self, dollars, steps=1):
        async with self.ledger.trial("a"):
            for _ in range(steps):
                await self.call("agent", dollars)
            calls = (ModelCall("", model=OPUS, cost_usd=dollars),) * steps
            self.ledger.settle("a", Answer(model_calls=calls))

    async def call(self, stage, dollars, cap=None):
        async with self.ledger.call(stage, OPUS, 100, cap or costing(dollars).output_tokens):
            await self._fly()
            self.ledger.record(stage, OPUS, TokenCount(costing(dollars)))

    async def _fly(self):
        self._flying.append(landing := asyncio.Event())
        await landing.wait()

    def run(self, works, needing=None):
        async def in_waves():
            ended = asyncio.gather(*works, return_exceptions=True)
            while not ended.done():
                for _ in range(5):
                    await asyncio.sleep(0)
                wave, self._flying = self._flying, []
                self.waves += [len(wave)] if wave else []
                for landing in wave:
                    landing.set()
            self.refusals = [error for error in ended.result() if error]
            assert all(isinstance(error, BudgetSpent) for error in self.refusals)

        with self.ledger.needing(needing) if needing else nullcontext():
            asyncio.run(asyncio.wait_for(in_waves(), 60))


@pytest.mark.parametrize(("dollars", "budget"), [(0.01, 1), (0.10, 10), (0.75, 10), (3, 10)])
@pytest.mark.parametrize("how", ["reported", "relayed", "looping", "judged", "simulated user"])
def test_spending_ends_within_one_call_of_the_budget(how, dollars, budget):
    crowd = Crowd(budget)

    async def judged():
        await crowd.reported(dollars)
        await crowd.call("strict judge", dollars)

    work = {
        "reported": lambda: crowd.reported(dollars),
        "relayed": lambda: crowd.relayed(dollars),
        "looping": lambda: crowd.relayed(dollars, steps=4),
        "judged": judged,
        "simulated user": lambda: crowd.call("simulated user", dollars),
    }[how]
    crowd.run([work() for _ in range(128)])
    assert crowd.refusals
    assert budget - 1e-6 <= crowd.spent <= budget + dollars + 1e-6


def test_a_judge_that_bills_past_its_cap_keeps_to_the_budget():
    crowd = Crowd()
    crowd.run([crowd.call("strict judge", 0.75, cap=4000) for _ in range(64)])
    assert crowd.spent <= 10.75


def test_calls_that_leave_their_recordings_are_held_to_the_stored_price():
    crowd = Crowd()
    crowd.ledger.expect(0.75)

    async def unreplayed():
        await crowd.call("agent", 0.75, cap=1024)
        crowd.ledger.settle("a", Answer(model_calls=(ModelCall("", cost_usd=0.75),)))

    crowd.run([unreplayed() for _ in range(60)], needing=60)
    assert crowd.spent <= 4.5
    assert "is too small" in str(crowd.refusals[0])


def test_one_trial_goes_alone_unless_a_price_is_expected():
    cold, warm = Crowd(), Crowd()
    warm.ledger.expect(0.01)
    for crowd in (cold, warm):
        crowd.run([crowd.relayed(0.01) for _ in range(60)])
    assert (cold.waves, warm.waves) == ([1, 59], [60])


def test_a_change_to_a_far_dearer_model_keeps_the_budget_without_the_relay():
    crowd = Crowd()
    crowd.ledger.expect(0.01, relayed=False)
    crowd.run([crowd.reported(0.75) for _ in range(60)])
    assert crowd.spent <= 10.75


def test_a_cheap_agent_says_nothing_of_another():
    crowd = Crowd()
    crowd.run([crowd.reported(0.001)] + [crowd.reported(0.75, "dear") for _ in range(60)])
    assert crowd.spent <= 10.75


def test_a_run_that_cannot_fit_says_so_early():
    crowd = Crowd()
    crowd.run([crowd.reported(0.75) for _ in range(60)], needing=60)
    assert crowd.spent <= 3.75
    assert "would bring the cost to about $45.00" in str(crowd.refusals[0])


def test_one_dear_trial_does_not_end_a_run_that_fits():
    crowd = Crowd()
    crowd.run([crowd.reported(0.05 if n else 0.75) for n in range(60)], needing=60)
    assert not crowd.refusals


def test_what_can_be_afforded_follows_the_measured_cost_once_there_is_one():
    crowd = Crowd()
    crowd.ledger.expect(0.75)
    assert (crowd.ledger.can_afford(13), crowd.ledger.can_afford(14)) == (True, False)
    crowd.run([crowd.reported(0.10)])
    assert (crowd.ledger.can_afford(98), crowd.ledger.can_afford(100)) == (True, False)
