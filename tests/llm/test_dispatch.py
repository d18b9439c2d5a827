"""Pacing by a stated rate limit, on a clock that only waiting moves."""

import asyncio

import pytest

from goldgate.llm.dispatch import Dispatch, ModelState
from goldgate.llm.prompt_cache import Caller
from tests.clock import now, run_at_once

TOKENS_A_SECOND = 1000
LIMIT = 60 * TOKENS_A_SECOND
PROMPT = b"word" * TOKENS_A_SECOND  # so the limit allows one call a second


class Provider:
    """It has room for one call at first, and states what remains as each call arrives."""

    def __init__(self, way_there, way_back):
        self.way_there, self.way_back = way_there, way_back
        self.state = ModelState("claude-sonnet-5-6")
        self.refused = 0
        self._used = 0

    async def ask(self, case=0):
        dispatch = Dispatch(self.state, {}, PROMPT, "messages", Caller(case, now()), may_mark=False)

        async def send(body):
            await asyncio.sleep(self.way_there)
            headers = self._take(dispatch.tokens)
            await asyncio.sleep(self.way_back)
            dispatch.begin(headers)

        await dispatch.attempt(send)

    def _take(self, tokens):
        remaining = round((1 + now()) * TOKENS_A_SECOND) - self._used
        if tokens > remaining:
            self.refused += 1
        else:
            self._used += tokens
            remaining -= tokens
        return {
            "anthropic-ratelimit-input-tokens-limit": str(LIMIT),
            "anthropic-ratelimit-input-tokens-remaining": str(remaining),
        }


async def burst_after_one_call(provider):
    await provider.ask()
    provider.way_there = 0  # the connection is open now
    await asyncio.gather(*map(provider.ask, range(12)))


@pytest.mark.parametrize("way_there", [0, 0.5, 3])
@pytest.mark.parametrize("way_back", [0, 0.5, 3])
def test_no_call_of_a_burst_is_refused_however_slow_the_way(way_there, way_back):
    provider = Provider(way_there, way_back)
    error, _ = run_at_once(burst_after_one_call(provider))
    assert (error, provider.refused) == (None, 0)


@pytest.mark.parametrize("way_back", [0, 0.5, 3])
def test_pacing_loses_the_time_of_one_reply_and_not_of_each(way_back):
    _, seconds = run_at_once(burst_after_one_call(Provider(0, way_back)))
    least = 12 + way_back  # the last call has room after 12 s, and its reply must come back
    assert seconds == pytest.approx(least + way_back)
