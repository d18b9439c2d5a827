"""OpenAI's Responses API."""

from typing import Any

from goldgate.dialects.loose import Data, count, mapping, objects, string
from goldgate.dialects.messages import CUT_SHORT, Message, error_in, joined, read_messages, tokens
from goldgate.records.answers import Usage

_ITEMS = ("message", "function_call", "custom_tool_call", "reasoning")
ENDS = ("response.completed", "response.incomplete", "response.failed")
_INCOMPLETE = {"max_output_tokens": "max_tokens", "content_filter": "refusal"}


def reply(data: Data) -> Message | None:
    items = objects(data.get("output"))
    if data.get("object") != "response" and not any(map(_is_item, items)):
        return None
    messages = ({"role": "assistant"} | i if i.get("type") == "message" else i for i in items)
    said = joined(read_messages(list(messages)))
    said.id, said.model = string(data, "id") or None, string(data, "model") or None
    said.usage, said.error, said.body = usage(data.get("usage")), error_in(data), data
    if said.usage:
        searches = sum(item.get("type") == "web_search_call" for item in items)
        said.usage += Usage(web_searches=searches)
    parts = (part for item in items for part in objects(item.get("content")))
    if reason := string(data, "incomplete_details.reason"):
        said.stop_reason = _INCOMPLETE.get(reason, reason)
    elif any(part.get("type") == "refusal" for part in parts):
        said.stop_reason = "refusal"
    elif data.get("status") in (None, "completed"):
        waits = any(item.get("type") in ("function_call", "custom_tool_call") for item in items)
        said.stop_reason = "tool_use" if waits else "end_turn"
    return said


def _is_item(item: Data) -> bool:
    known = item.get("type") in _ITEMS
    return known and (isinstance(item.get("content"), list) or "name" in item or "summary" in item)


def usage(given: Any) -> Usage | None:
    return tokens(
        count(given, "inputTokens"),
        count(given, "outputTokens"),
        count(given, "inputTokensDetails.cached_tokens"),
        count(given, "inputTokensDetails.cache_write_tokens"),
    )


def stream(events: list[Data]) -> Message | None:
    events = [event for event in events if string(event, "type").startswith("response.")]
    if not events:
        return None
    # An agent's stream may hold several responses, with its tools run in between.
    ends = [at + 1 for at, event in enumerate(events[:-1]) if event["type"] in ENDS]
    bounds = zip([0, *ends], [*ends, len(events)], strict=True)
    return joined([_streamed(events[start:end]) for start, end in bounds])


def _streamed(events: list[Data]) -> Message:
    def of(kind: str) -> list[Data]:
        return [event for event in events if event["type"] == f"response.{kind}"]

    response = next((each for e in reversed(events) if (each := mapping(e, "response"))), {})
    items = objects(response.get("output")) or [mapping(e, "item") for e in of("output_item.done")]
    said = reply({**response, "object": "response", "output": items}) or Message()
    said.text = said.text or "".join(string(event, "delta") for event in of("output_text.delta"))
    if events[-1]["type"] not in ENDS:
        said.stop_reason, said.error = None, CUT_SHORT if response else None
    return said
