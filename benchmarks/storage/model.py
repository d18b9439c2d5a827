"""A model that keeps nothing, and takes an agent through as many calls as its prompt asks for.

As a program it prints its address, and serves until its input is closed.
"""

import json
import random
import re
import secrets
import sys
from collections import deque
from pathlib import Path

from tests.standins.server import Reply, Server

# Drawn at their frequency in the manual, words compress a little worse than prose does.
WORDS = re.findall(r"[A-Za-z]+[,.]?", (Path(__file__).parents[2] / "docs/verdict.md").read_text())


def prose(size):
    return " ".join(random.choices(WORDS, k=size // 3))[:size]


class Model(Server):
    """Speaks Anthropic's Messages API. `GET /calls` says how many calls it has answered."""

    def __init__(self):
        super().__init__()
        self.requests, self.calls = deque(maxlen=0), 0

    def handle(self, request):
        if request.path == "/calls":
            return Reply(self.calls)
        body = request.json
        calls, size = map(int, re.findall(r"\d+", body["system"])[:2])
        turn = len(body["messages"]) // 2 + 1
        content = [{"type": "text", "text": f"Shipped. {prose(size)}"}]
        if turn < calls:
            tool = {"id": f"toolu_{secrets.token_hex(12)}", "name": "look_up"}
            content.append({"type": "tool_use", **tool, "input": {"page": turn}})
        message = {
            "id": f"msg_{secrets.token_hex(12)}",
            "type": "message",
            "role": "assistant",
            "model": body["model"],
            "content": content,
            "stop_reason": "tool_use" if turn < calls else "end_turn",
            "usage": {"input_tokens": len(request.body) // 4, "output_tokens": size // 4},
        }
        self.calls += 1
        if not body["stream"]:
            return Reply(message)
        events = (f"event: {e['type']}\ndata: {json.dumps(e)}\n\n" for e in _events(message))
        return Reply("".join(events), headers={"content-type": "text/event-stream"})


def _events(message):
    """One for each word."""
    yield {"type": "message_start", "message": message | {"content": [], "stop_reason": None}}
    for index, block in enumerate(message["content"]):
        if block["type"] == "text":
            words = re.findall(r"\s*\S+", block["text"])
            empty, deltas = {"text": ""}, [{"type": "text_delta", "text": word} for word in words]
        else:
            empty = {"input": {}}
            deltas = [{"type": "input_json_delta", "partial_json": json.dumps(block["input"])}]
        yield {"type": "content_block_start", "index": index, "content_block": block | empty}
        for delta in deltas:
            yield {"type": "content_block_delta", "index": index, "delta": delta}
        yield {"type": "content_block_stop", "index": index}
    delta = {"stop_reason": message["stop_reason"]}
    yield {"type": "message_delta", "delta": delta, "usage": message["usage"]}
    yield {"type": "message_stop"}


if __name__ == "__main__":
    with Model() as model:
        print(model.url, flush=True)
        sys.stdin.read()
