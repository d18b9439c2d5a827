"""The Responses API of a reasoning model, whose items must come back in their original pairs."""

import secrets
from itertools import pairwise

from tests.standins.sampling_model import _Responses, refusal
from tests.standins.server import Reply


class Reasoning(_Responses):
    def read(self, body):
        seen = super().read(body)
        if isinstance(seen, Reply):
            return seen
        for item, following in pairwise([{}, *seen.body["input"], {}]):
            first, second = item.get("id"), following.get("id")
            if item.get("type") == "reasoning" and self.held.get(("after", first), "") != second:
                return refusal(400, f"reasoning item {first} lacks its required following item")
            if self.held.get(("before", second), first) != first:
                return refusal(400, f"item {second} lacks its required reasoning item")
        return seen

    def reply(self, body, text, calls):
        reply = super().reply(body, text, calls)
        if not body["model"].startswith("gpt-5") or not reply["output"]:
            return reply
        thought = {"type": "reasoning", "id": f"rs_{secrets.token_hex(12)}", "summary": []}
        if "reasoning.encrypted_content" in (body.get("include") or []):
            thought["encrypted_content"] = secrets.token_urlsafe(48)
        following = reply["output"][0]["id"]
        self.held[thought["id"]] = thought
        self.held["after", thought["id"]] = following
        self.held["before", following] = thought["id"]
        self.held[reply["id"]] = [*body["input"], thought, *reply["output"]]
        return reply | {"output": [thought, *reply["output"]]}
