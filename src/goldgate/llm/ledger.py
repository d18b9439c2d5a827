"""Tokens and dollars by stage and model, and the budget that they count against."""

from functools import lru_cache

from goldgate.llm import names
from goldgate.records.answers import Usage
from goldgate.records.errors import BudgetSpent
from goldgate.records.outcomes import Spend, Stage

_STAGES: tuple[Stage, ...] = ("agent", "cheap judge", "strict judge")
_PRICE_LISTS = {"bedrock": "aws", "vertex": "google"}  # for the rest, the name tells


class Ledger:
    def __init__(self, max_cost_usd: float, max_agent_calls: int) -> None:
        self._max_cost_usd, self._max_agent_calls = max_cost_usd, max_agent_calls
        self._agent_calls = 0
        self._known_cost = 0.0
        self._rows: dict[tuple[Stage, str | None, bool], Spend] = {}

    def count_agent_call(self) -> None:
        if self._agent_calls >= self._max_agent_calls:
            raise BudgetSpent(
                f"the budget of {self._max_agent_calls} agent calls is spent; "
                "raise `max_agent_calls` under `[gate]`"
            )
        if self._known_cost:  # a budget of nothing still allows an agent that costs nothing
            self.check_cost()
        self._agent_calls += 1

    def check_cost(self, planned_usd: float = 0.0) -> None:
        """Raises BudgetSpent unless there is money left, and enough for what is planned."""
        if self._known_cost + planned_usd < self._max_cost_usd:
            return
        state = f"is too small for a batch of ${planned_usd:.2g}" if planned_usd else "is spent"
        raise BudgetSpent(
            f"the budget of ${self._max_cost_usd:g} {state}; raise `max_cost_usd` under `[gate]`"
        )

    def record(
        self, stage: Stage, model: str | None, usage: Usage | None, *, batch: bool = False
    ) -> None:
        # Each call is priced alone: a total would reach the dearer rate for long prompts.
        cost = price(model, usage, batch=batch)
        self._known_cost += cost or 0.0
        # Calls of unknown cost get their own row, so that they hide nothing that is known.
        key = (stage, model, cost is None)
        row = self._rows.get(key) or Spend(stage, model, 0, Usage(), 0.0)
        total = None if cost is None else cost + (row.cost_usd or 0.0)
        self._rows[key] = Spend(stage, model, row.calls + 1, added(row.usage, usage), total)

    def spending(self) -> list[Spend]:
        return sorted(self._rows.values(), key=lambda row: _STAGES.index(row.stage))


def added(total: Usage, more: Usage | None) -> Usage:
    if more is None:
        return total
    return Usage(
        total.input_tokens + more.input_tokens,
        total.output_tokens + more.output_tokens,
        total.cache_read_tokens + more.cache_read_tokens,
        total.cache_write_tokens + more.cache_write_tokens,
    )


@lru_cache(maxsize=4096)
def price(model: str | None, usage: Usage | None, *, batch: bool = False) -> float | None:
    """The list price of one call in dollars, or None where it is not known."""
    if not model or usage is None:
        return None
    import genai_prices

    provider, name = names.split(model)
    try:
        tokens = genai_prices.Usage(
            input_tokens=usage.all_input_tokens,
            output_tokens=usage.output_tokens,
            cache_read_tokens=usage.cache_read_tokens,
            cache_write_tokens=usage.cache_write_tokens,
        )
        found = genai_prices.calc_price(
            tokens,
            name,
            provider_id=_PRICE_LISTS.get(provider),
            price_context={"processing": "batch"} if batch else None,
        )
    except (LookupError, ValueError):  # an unlisted model, or counts that make no sense
        return None
    return float(found.total_price)
