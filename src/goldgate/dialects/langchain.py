"""LangChain's messages, and what LangGraph streams, from Python or JavaScript."""

from collections.abc import Iterator
from typing import Any

from goldgate.dialects.loose import Data, at, count, mapping, objects, string
from goldgate.dialects.messages import (
    Call,
    Message,
    ToolResult,
    joined,
    last_turn,
    last_turn_start,
    read_calls,
    read_message,
    read_parts,
    result_text,
    tokens,
)
from goldgate.records.answers import Usage

_TYPES = ("human", "ai", "system", "tool")


def fields(data: Any) -> Data | None:
    """A message's fields, in any of the three ways of writing one out. `type` is its class's."""
    path = at(data, "id")
    if at(data, "lc") and isinstance(path, list) and path:
        data = {**mapping(data, "kwargs"), "type": str(path[-1])}
    elif "content" in mapping(data, "data"):
        data = {"type": data.get("type"), **data["data"]}
    kind = string(data, "type").lower()
    role = kind.removesuffix("chunk").removesuffix("message")
    if role not in _TYPES or "content" not in data:
        return None
    return {**data, "type": role, "role": role, "chunk": kind.endswith("chunk")}


def message(data: Any) -> Message | None:
    given = fields(data)
    if said := read_message(given):
        said.usage = usage(at(given, "usageMetadata"))
        said.model = string(given, "responseMetadata.modelName", "responseMetadata.model") or None
        said.calls = said.calls or read_calls(at(given, "additionalKwargs.toolCalls"))
    return said


def usage(given: Any) -> Usage | None:
    return tokens(
        count(given, "inputTokens"),
        count(given, "outputTokens"),
        count(given, "inputTokenDetails.cache_read"),
        count(given, "inputTokenDetails.cache_creation"),
    )


def intermediate_steps(steps: Any) -> list[Message]:
    """An AgentExecutor's: each an action and what came of it."""
    found = []
    for step in steps if isinstance(steps, list) else []:
        pair = isinstance(step, list) and len(step) == 2
        action, seen = step if pair else (at(step, "action"), at(step, "observation"))
        for _, tool in read_calls(mapping(action, "kwargs") or action):
            result = ToolResult("", tool.name, result_text(seen))
            found.append(Message(calls=[Call("", tool)], results=[result]))
    return found


def stream(events: list[Any]) -> Message | None:
    """Any of LangGraph's stream modes, or several at once, or `astream_events`."""
    if any(string(event, "event").startswith("on_") for event in events):
        events = list(map(_shown, events))
    by_id: dict[str, list[Data]] = {}
    last = ""
    for found in _messages(events):
        # A chunk with no id belongs to the message before it.
        last = string(found, "id") or (last if found["chunk"] else repr(found))
        pieces = by_id.setdefault(last, [])
        pieces.append(found)
        if not found["chunk"]:
            del pieces[:-1]
    messages = [_merged(pieces) for pieces in by_id.values()]
    if not any(each.role == "assistant" for each in messages):
        return None
    if not any(piece["chunk"] for pieces in by_id.values() for piece in pieces):
        return last_turn(messages)
    return joined(messages[last_turn_start(messages) :])


def _shown(event: Any) -> Any:
    """Other events repeat these, or hold a model's input."""
    if at(event, "event") == "on_chat_model_stream":
        return at(event, "data.chunk")
    ended = at(event, "event") in ("on_chat_model_end", "on_tool_end")
    return fields(at(event, "data.output")) if ended else None  # as fields, it is no chunk


def _messages(value: Any) -> Iterator[Data]:
    if found := fields(value):
        if found["type"] != "tool" or "tool_call_id" in found:
            yield found
    elif isinstance(value, dict | list):
        for item in value.values() if isinstance(value, dict) else value:
            yield from _messages(item)


def _merged(pieces: list[Data]) -> Message:
    said = joined([message(piece) or Message() for piece in pieces])
    if not pieces[0]["chunk"]:
        return said
    calls: dict[int, Data] = {}
    for piece in (each for chunk in pieces for each in objects(chunk.get("tool_call_chunks"))):
        index = count(piece, "index") if piece.get("index") is not None else -len(calls) - 1
        call = calls.setdefault(index, {"id": "", "name": "", "args": ""})
        for key in call:
            call[key] += string(piece, key) if key == "args" or not call[key] else ""
    said.text = "".join(read_parts(piece["content"]).text for piece in pieces)
    said.calls = read_calls(list(calls.values())) or said.calls
    return said
