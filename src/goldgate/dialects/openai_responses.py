"""OpenAI's Responses API."""

from typing import Any

from goldgate.dialects.frames import split_at
from goldgate.dialects.loose import Data, count, mapping, objects, string
from goldgate.dialects.messages import (
    CUT_SHORT,
    Message,
    error_in,
    join_messages,
    make_usage,
    read_messages,
)
from goldgate.records.answers import Usage

_CALLS = ("function_call", "custom_tool_call")
_ITEMS = ("message", "reasoning", *_CALLS)
ENDS = ("response.completed", "response.incomplete", "response.failed")
_INCOMPLETE = {"max_output_tokens": "max_tokens", "content_filter": "refusal"}


def reply(data: Data) -> Message | None:
    items = objects(data.get("output"))
    if data.get("object") != "response" and not any(map(_is_item, items)):
        return None
    messages = ({"role": "assistant"} | i if i.get("type") == "message" else i for i in items)
    message = join_messages(read_messages(list(messages)))
    message.id = string(data, "id") or None
    message.model = string(data, "model") or None
    message.usage = usage(data.get("usage"))
    message.error = error_in(data)
    message.body = data
    if message.usage:
        searches = sum(item.get("type") == "web_search_call" for item in items)
        message.usage += Usage(web_searches=searches)
    parts = (part for item in items for part in objects(item.get("content")))
    if reason := string(data, "incomplete_details.reason"):
        message.stop_reason = _INCOMPLETE.get(reason, reason)
    elif any(part.get("type") == "refusal" for part in parts):
        message.stop_reason = "refusal"
    elif data.get("status") in (None, "completed"):
        awaits_results = any(item.get("type") in _CALLS for item in items)
        message.stop_reason = "tool_use" if awaits_results else "end_turn"
    return message


def stream(events: list[Data]) -> Message | None:
    events = [event for event in events if string(event, "type").startswith("response.")]
    if not events:
        return None
    # An agent's stream may hold several responses, with its tools run in between.
    ends = [at + 1 for at, event in enumerate(events[:-1]) if event["type"] in ENDS]
    return join_messages([_read_one_stream(run) for run in split_at(events, ends)])


def usage(counts: Any) -> Usage | None:
    return make_usage(
        count(counts, "inputTokens"),
        count(counts, "outputTokens"),
        count(counts, "inputTokensDetails.cached_tokens"),
        count(counts, "inputTokensDetails.cache_write_tokens"),
    )


def _is_item(item: Data) -> bool:
    known = item.get("type") in _ITEMS
    return known and (isinstance(item.get("content"), list) or "name" in item or "summary" in item)


def _read_one_stream(events: list[Data]) -> Message:
    def of_type(kind: str) -> list[Data]:
        return [event for event in events if event["type"] == f"response.{kind}"]

    response = next((each for e in reversed(events) if (each := mapping(e, "response"))), {})
    finished = [mapping(event, "item") for event in of_type("output_item.done")]
    items = objects(response.get("output")) or finished
    message = reply({**response, "object": "response", "output": items}) or Message()
    if not message.text:
        message.text = "".join(string(event, "delta") for event in of_type("output_text.delta"))
    if events[-1]["type"] not in ENDS:
        message.stop_reason = None
        message.error = CUT_SHORT if response else None
    return message
