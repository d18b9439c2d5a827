"""Vercel's AI Gateway, whose requests and replies are the AI SDK's own calls to a provider."""

from typing import Any

from goldgate.dialects import ai_sdk
from goldgate.dialects.loose import Data, count, objects, string
from goldgate.dialects.messages import Message, make_usage, read_parts
from goldgate.records.answers import Usage

MODEL_HEADERS = ("ai-language-model-id", "ai-model-id")

_USUAL_NAMES = {"prompt": "messages", "values": "input", "maxOutputTokens": "max_tokens"}
_STOP_REASONS = {
    "stop": "end_turn",
    "length": "max_tokens",
    "tool-calls": "tool_use",
    "content-filter": "refusal",
}
_EVENTS = ("stream-start", "response-metadata", "text-", "reasoning-", "tool-", "finish")


def request(model: str, body: Data) -> Data:
    """Return the body with its model, and with the names that other APIs give its fields.

    The copy of the HTTP headers is left out, since it holds the SDK's version.
    """
    fields = {_USUAL_NAMES.get(key, key): value for key, value in body.items() if key != "headers"}
    return fields | {"model": model}


def reply(data: Data) -> Message | None:
    return _read(data) if "finishReason" in data and "content" in data else None


def stream(events: list[Data]) -> Message | None:
    if not any(string(event, "type").startswith(_EVENTS) for event in events):
        return None
    whole: Data = {"content": []}
    for event in events:
        kind = event.get("type")
        if kind == "text-delta":
            whole["content"].append({"type": "text", "text": string(event, "delta")})
        elif kind in ("tool-call", "tool-result"):
            whole["content"].append(event)
        elif kind == "response-metadata":
            whole["response"] = event
        elif kind == "finish":
            whole = event | whole
    return _read(whole)


def usage(counts: Any) -> Usage | None:
    # An embedding has only `tokens`. Until version 6, the SDK's own spelling was on the wire.
    return make_usage(
        count(counts, "inputTokens.total", "tokens"),
        count(counts, "outputTokens.total"),
        count(counts, "inputTokens.cacheRead"),
        count(counts, "inputTokens.cacheWrite"),
    ) or ai_sdk.usage(counts)


def _read(data: Data) -> Message:
    message = read_parts([part for part in objects(data["content"]) if not part.get("preliminary")])
    finish = string(data, "finishReason.unified", "finishReason")
    message.stop_reason = _STOP_REASONS.get(finish, finish) or None
    message.error = ai_sdk.STOPPED if finish == "error" else None
    # Not `response.modelId`, which changes with the host that the gateway picks for the model.
    message.model = string(data, "providerMetadata.gateway.routing.canonicalSlug") or None
    message.id = string(data, "response.id") or None
    message.usage = usage(data.get("usage"))
    message.body = data
    return message
