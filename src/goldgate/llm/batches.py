"""Anthropic's Batch API: half the price, and an answer within a day."""

from collections.abc import Callable, Iterator, Mapping
from typing import cast

import msgspec

from goldgate.llm import names
from goldgate.llm.endpoint import Endpoint, Models
from goldgate.llm.faults import Rejected
from goldgate.llm.ledger import price
from goldgate.llm.messages import BatchClient, Reply, Request
from goldgate.records.answers import Usage
from goldgate.records.errors import ServiceDown
from goldgate.throttle import Busy, Unavailable

FIRST_POLL, LONGEST_POLL = 0.2, 30.0  # seconds
MOST_REQUESTS, MOST_BYTES = 100_000, 100_000_000  # the API takes 256 MB, after its own escaping
_EXPECTED_OUTPUT_TOKENS = 200


def has_batches(model: str) -> bool:
    return names.split(model)[0].has_batches


async def submit(
    models: Models, model: str, requests: Mapping[str, Request], on_submitted: Callable[[str], None]
) -> list[str]:
    """Submit the requests in as few batches as the API allows, and return the batches' ids.

    The keys of `requests` are letters and digits. `on_submitted` gets each id as soon as it exists.
    """
    sizes = {key: len(msgspec.json.encode(request)) for key, request in requests.items()}
    # A batch cannot be stopped half way, so the budget is checked against an estimate.
    models.ledger.check_cost(sum(_estimated_cost(model, size) for size in sizes.values()))
    endpoint = await models.endpoint(model)
    batches = []
    for keys in _split_into_batches(sizes):
        batches.append(await _create(endpoint, {key: requests[key] for key in keys}))
        on_submitted(batches[-1])
    return batches


async def collect(models: Models, model: str, batch: str, seconds: float) -> dict[str, Reply]:
    """Wait up to `seconds` for a batch to end, and return its replies by key.

    There are none if the service no longer keeps the batch. Raises ServiceDown.
    """
    import tenacity

    endpoint = await models.endpoint(model)
    client = cast(BatchClient, endpoint.client)
    polling = tenacity.AsyncRetrying(
        retry=tenacity.retry_if_result(lambda ended: not ended),
        wait=tenacity.wait_exponential(FIRST_POLL, LONGEST_POLL, exp_base=1.5),
        stop=tenacity.stop_after_delay(seconds),
    )
    try:
        await polling(endpoint.call, lambda: client.batch_has_ended(batch))
        return await endpoint.call(lambda: client.batch_replies(batch))
    except tenacity.RetryError:
        raise ServiceDown(
            f"The judge's batch `{batch}` has not ended within `batch_timeout`; "
            "the next run resumes it, and pays nothing twice"
        ) from None
    except (Rejected, Unavailable) as error:
        if isinstance(error, Rejected) and error.status == 404:
            return {}
        raise ServiceDown(
            f"The Anthropic API did not give the results of `{batch}` ({error}); "
            "run the same command again to resume it"
        ) from None


async def _create(endpoint: Endpoint, requests: Mapping[str, Request]) -> str:
    async def attempt() -> str:
        try:
            client = cast(BatchClient, endpoint.client)
            return await client.submit_batch(endpoint.name, requests)
        except Busy:
            raise
        # Not retried: the batch may exist though its reply was lost, and would be paid for twice.
        except (Unavailable, Rejected) as error:
            raise ServiceDown(
                f"The Anthropic API did not confirm the batch ({error}); "
                "re-run, or leave out `--batch`"
            ) from None

    return await endpoint.call(attempt)


def _estimated_cost(model: str, size: int) -> float:
    tokens = round(size / names.CHARACTERS_PER_TOKEN)
    return price(model, Usage(tokens, _EXPECTED_OUTPUT_TOKENS), tier="batch") or 0.0


def _split_into_batches(sizes: Mapping[str, int]) -> Iterator[list[str]]:
    part: list[str] = []
    total = 0
    for key, size in sizes.items():
        if part and (len(part) == MOST_REQUESTS or total + size > MOST_BYTES):
            yield part
            part, total = [], 0
        part.append(key)
        total += size
    if part:
        yield part
