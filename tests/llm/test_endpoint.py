import asyncio

import pytest

from goldgate.dialects.messages import Message
from goldgate.llm.endpoint import CallOptions, Endpoint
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
