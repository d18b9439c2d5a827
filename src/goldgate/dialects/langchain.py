"""LangChain's messages, and what LangGraph streams, from Python or JavaScript."""

from collections.abc import Iterator
from typing import Any

from goldgate.dialects.loose import Data, at, count, mapping, objects, string
from goldgate.dialects.messages import (
    Call,
    Message,
    ToolResult,
    join_messages,
    last_turn,
    last_turn_start,
    make_usage,
    read_calls,
    read_message,
    read_parts,
    result_text,
)
from goldgate.records.answers import Usage

_TYPES = ("human", "ai", "system", "tool")


def message(data: Any) -> Message | None:
    given = fields(data)
    if parsed := read_message(given):
        parsed.usage = usage(at(given, "usageMetadata"))
        parsed.model = string(given, "responseMetadata.modelName", "responseMetadata.model") or None
        parsed.calls = parsed.calls or read_calls(at(given, "additionalKwargs.toolCalls"))
    return parsed


def stream(events: list[Any]) -> Message | None:
    """Read any of LangGraph's stream modes, several at once, or `astream_events`."""
    if any(string(event, "event").startswith("on_") for event in events):
        events = list(map(_message_in_event, events))
    by_id: dict[str, list[Data]] = {}
    last = ""
    for found in _find_messages(events):
        # A chunk with no id belongs to the message before it.
        last = string(found, "id") or (last if found["chunk"] else repr(found))
        pieces = by_id.setdefault(last, [])
        pieces.append(found)
        if not found["chunk"]:
            del pieces[:-1]
    messages = [_merge_chunks(pieces) for pieces in by_id.values()]
    if not any(each.role == "assistant" for each in messages):
        return None
    if not any(piece["chunk"] for pieces in by_id.values() for piece in pieces):
        return last_turn(messages)
    return join_messages(messages[last_turn_start(messages) :])


def usage(counts: Any) -> Usage | None:
    return make_usage(
        count(counts, "inputTokens"),
        count(counts, "outputTokens"),
        count(counts, "inputTokenDetails.cache_read"),
        count(counts, "inputTokenDetails.cache_creation"),
    )


def intermediate_steps(steps: Any) -> list[Message]:
    """Return each of an AgentExecutor's steps as a message with one call and its result."""
    found = []
    for step in steps if isinstance(steps, list) else []:
        pair = isinstance(step, list) and len(step) == 2
        action, observation = step if pair else (at(step, "action"), at(step, "observation"))
        for _, tool in read_calls(mapping(action, "kwargs") or action):
            result = ToolResult("", tool.name, result_text(observation))
            found.append(Message(calls=[Call("", tool)], results=[result]))
    return found


def fields(data: Any) -> Data | None:
    """Return a message's fields, from any of its three serialised forms, or else None.

    `type` and `role` are set from its class, and `chunk` says whether it is a streamed piece.
    """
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


def _message_in_event(event: Any) -> Any:
    """Return the chunk or message in an event of `astream_events`, or None."""
    # The other kinds of event repeat these, or hold a model's input.
    if at(event, "event") == "on_chat_model_stream":
        return at(event, "data.chunk")
    ended = at(event, "event") in ("on_chat_model_end", "on_tool_end")
    return fields(at(event, "data.output")) if ended else None  # as fields, it is no chunk


def _find_messages(value: Any) -> Iterator[Data]:
    """Yield the fields of each message, at any depth of the value."""
    if found := fields(value):
        if found["type"] != "tool" or "tool_call_id" in found:
            yield found
    elif isinstance(value, dict | list):
        for item in value.values() if isinstance(value, dict) else value:
            yield from _find_messages(item)


def _merge_chunks(pieces: list[Data]) -> Message:
    parsed = join_messages([message(piece) or Message() for piece in pieces])
    if not pieces[0]["chunk"]:
        return parsed
    calls: dict[int, Data] = {}
    for piece in (each for chunk in pieces for each in objects(chunk.get("tool_call_chunks"))):
        index = count(piece, "index") if piece.get("index") is not None else -len(calls) - 1
        call = calls.setdefault(index, {"id": "", "name": "", "args": ""})
        for key in call:
            if key == "args" or not call[key]:  # only the arguments come in pieces
                call[key] += string(piece, key)
    parsed.text = "".join(read_parts(piece["content"]).text for piece in pieces)
    parsed.calls = read_calls(list(calls.values())) or parsed.calls
    return parsed
