"""pydantic-ai's messages, results and events, as its dataclasses are written out."""

from typing import Any

from goldgate.dialects.loose import Data, at, count, mapping, objects, string
from goldgate.dialects.messages import Message, last_turn, make_usage, read_parts, read_result
from goldgate.records.answers import Usage
from goldgate.records.cases import as_text


def reply(data: Data) -> Message | None:
    messages = list(filter(None, map(message, objects(at(data, "_state.message_history")))))
    if not messages or "output" not in data:
        return None
    parsed = last_turn(messages)
    parsed.text = as_text(data["output"])
    return parsed


def stream(events: list[Data]) -> Message | None:
    if not any("event_kind" in event for event in events):
        return None
    if parsed := reply(mapping(events[-1], "result")):
        return parsed
    parts: list[Any] = []
    for event in events:
        kind = string(event, "event_kind")
        if kind.startswith("function_tool") or at(event, "part.part_kind") == "text":
            parts.append(None if kind == "part_end" else at(event, "part", "result"))
        elif at(event, "delta.part_delta_kind") == "text":
            parts.append(string(event, "delta.content_delta"))
    return read_parts(parts)


def message(data: Any) -> Message | None:
    parts = objects(at(data, "parts"))
    if at(data, "kind") not in ("request", "response") or not all("part_kind" in p for p in parts):
        return None
    parsed = read_parts(parts)
    if data["kind"] == "response":
        parsed.model = string(data, "model_name") or None
        parsed.usage = usage(data.get("usage"))
        return parsed
    asked = [part.get("content") for part in parts if part["part_kind"] == "user-prompt"]
    parsed.results += [read_result(part) for part in parts if part["part_kind"] == "retry-prompt"]
    parsed.role = "user" if asked else "tool"
    parsed.text = "\n".join(read_parts(content, "user").text for content in asked)
    return parsed


def usage(counts: Any) -> Usage | None:
    if at(counts, "details") is None:
        return None  # goldgate's own has the same names, but counts cached tokens apart
    names = ("input", "output", "cache_read", "cache_write")
    return make_usage(*(count(counts, f"{name}_tokens") for name in names))
