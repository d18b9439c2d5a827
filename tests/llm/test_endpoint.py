import asyncio

import pytest

from goldgate.config.environment import Environment
from goldgate.dialects.messages import Message
from goldgate.llm.endpoint import CallOptions, Endpoint, Models
from goldgate.llm.ledger import Ledger
from goldgate.llm.messages import Reply


class OneSlot:
    """A server that answers in turn, on a clock that only its work moves."""

    def __init__(self, seconds):
        self.seconds, self.now, self.slot = seconds, 0.0, asyncio.Lock()

    def monotonic(self):
        return self.now

    time = monotonic

    async def send(self, model, request):
        async with self.slot:
            for _ in range(5):
                await asyncio.sleep(0)
            self.now += self.seconds
        return Reply("", Message())


@pytest.mark.parametrize("seconds", [2, 10, 20])
def test_no_call_runs_out_of_time_in_a_small_servers_queue(monkeypatch, seconds):
    monkeypatch.setattr("goldgate.llm.endpoint.time", server := OneSlot(seconds))

    async def ask_many():
        endpoint = Endpoint("openai:local", server, Ledger(10, 0), None)
        sent = [
            endpoint.send({"max_tokens": 9}, CallOptions("cheap judge", 120)) for _ in range(200)
        ]
        replies = await asyncio.gather(*sent)
        await endpoint.close()
        return replies

    assert max(reply.seconds for reply in asyncio.run(ask_many())) <= 120


@pytest.mark.parametrize(
    ("model", "variables", "key"),
    [
        ("claude-haiku-5-5", {"ANTHROPIC_API_KEY": "a", "ANTHROPIC_AUTH_TOKEN": "b"}, "a"),
        ("claude-haiku-5-5", {"ANTHROPIC_API_KEY": "", "ANTHROPIC_AUTH_TOKEN": "b"}, "b"),
        ("gemini:gemini-2.5-flash", {"GOOGLE_API_KEY": "g"}, "g"),
        ("bedrock:claude-haiku-5-5", {"ANTHROPIC_API_KEY": "a"}, ""),
    ],
)
def test_any_of_a_providers_variables_gives_the_key_that_seals_recordings(model, variables, key):
    assert Models(Ledger(1, 1), Environment(variables)).key_for(model) == key
