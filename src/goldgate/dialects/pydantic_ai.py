"""pydantic-ai's messages, results and events, as its dataclasses are written out."""

from typing import Any

from goldgate.dialects.loose import Data, at, count, mapping, objects, string
from goldgate.dialects.messages import Message, last_turn, read_parts, read_result, tokens
from goldgate.records.answers import Usage
from goldgate.records.cases import as_text


def message(data: Any) -> Message | None:
    parts = objects(at(data, "parts"))
    if at(data, "kind") not in ("request", "response") or not all("part_kind" in p for p in parts):
        return None
    said = read_parts(parts)
    if data["kind"] == "response":
        said.model, said.usage = string(data, "model_name") or None, usage(data.get("usage"))
        return said
    asked = [part.get("content") for part in parts if part["part_kind"] == "user-prompt"]
    said.results += [read_result(part) for part in parts if part["part_kind"] == "retry-prompt"]
    said.role = "user" if asked else "tool"
    said.text = "\n".join(read_parts(content, "user").text for content in asked)
    return said


def reply(data: Data) -> Message | None:
    messages = list(filter(None, map(message, objects(at(data, "_state.message_history")))))
    if not messages or "output" not in data:
        return None
    said = last_turn(messages)
    said.text = as_text(data["output"])
    return said


def usage(given: Any) -> Usage | None:
    if at(given, "details") is None:
        return None  # goldgate's own has the same names, but counts cached tokens apart
    names = ("input", "output", "cache_read", "cache_write")
    return tokens(*(count(given, f"{name}_tokens") for name in names))


def stream(events: list[Data]) -> Message | None:
    if not any("event_kind" in event for event in events):
        return None
    if said := reply(mapping(events[-1], "result")):
        return said
    parts: list[Any] = []
    for event in events:
        kind = string(event, "event_kind")
        if kind.startswith("function_tool") or at(event, "part.part_kind") == "text":
            parts.append(None if kind == "part_end" else at(event, "part", "result"))
        elif at(event, "delta.part_delta_kind") == "text":
            parts.append(string(event, "delta.content_delta"))
    return read_parts(parts)
