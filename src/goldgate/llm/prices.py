"""What a call or an answer costs at list price."""

from functools import lru_cache

from goldgate.llm import names
from goldgate.records.answers import Answer, Usage


def cost_of(answer: Answer) -> float | None:
    """The sum of its calls where they were seen, or else the price of the usage that it reports."""
    return price(answer.model, answer.usage) if answer.cost_usd is None else answer.cost_usd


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
            provider_id=provider.price_list,
            price_context={"processing": "batch"} if batch else None,
        )
    except (LookupError, ValueError):  # an unlisted model, or counts that make no sense
        return None
    return float(found.total_price)
