"""Streams that follow no API: bare text, `{"token": ...}`, typed events, AG-UI's and Ollama's."""

import re
from itertools import pairwise
from typing import Any

from goldgate.dialects.loose import Data, at, mapping, objects, string
from goldgate.dialects.messages import Message, read_calls, read_result
from goldgate.records.cases import as_text

_TEXT_KEYS = (
    "delta", "token", "text", "content", "chunk", "answer", "response", "reply", "output",
    "message", "result", "data", "value", "message.content", "delta.content", "delta.text",
    "token.text", "data.content", "data.text", "data.delta", "data.token",
)  # fmt: skip
# An event's kind is told by the words in its name.
_IGNORED_WORDS = {
    "think", "thinking", "thought", "reasoning", "source", "sources", "citation", "citations",
    "context", "documents", "status", "progress", "log", "debug", "ping", "heartbeat", "metadata",
    "meta", "usage", "user", "question", "start", "started", "session", "step", "suggestions",
}  # fmt: skip
_TEXT_WORDS = {"delta", "token", "chunk", "text", "content", "answer", "response", "done"}
_END_WORDS = {"done", "end", "final", "complete", "completed", "result", "finish", "finished"}


def stream(events: list[Any]) -> Message | None:
    """Return the reply that the events make up, or None if none of them has text or a call."""
    message, pieces, final = Message(), [], ""
    calls: dict[Any, Data] = {}
    for event in events:
        words = _words_in_name(event)
        body = mapping(event, "data") if at(event, "event") else {}
        body = body or event
        if isinstance(body, str):
            pieces.append(body)
        elif words & {"tool", "function"}:
            _read_tool_event(body, words, calls, message)
        elif not words & _IGNORED_WORDS and not _IGNORED_WORDS & {string(body, "type")}:
            listed = at(body, "toolCalls", "message.toolCalls")
            message.lists_calls |= listed is not None
            message.states_calls |= listed is not None
            message.calls += read_calls(listed or [])
            message.model = string(body, "model") or message.model
            text = string(body, *_TEXT_KEYS)
            if words & _END_WORDS:
                final = as_text(at(body, "output") or text) or final
            else:
                pieces.append(text)
    message.calls = read_calls(list(calls.values())) + message.calls
    message.text = _join_text(list(filter(None, pieces)), final)
    return message if message.text or message.calls else None


def are_events(lines: list[Any]) -> bool:
    """Return whether lines of JSON are pieces of one answer, and not records or a log."""
    events = objects(lines)
    marked = all({"type", "event", "done"} & each.keys() or len(each) == 1 for each in events[:-1])
    names = (_words_in_name(each) if at(each, "type", "event") else each.keys() for each in events)
    return isinstance(lines[0], dict) and marked and any(_TEXT_WORDS & words for words in names)


def _words_in_name(event: Any) -> set[str]:
    """Return the words of an event's name: "toolCall_end" gives {"tool", "call", "end"}."""
    name = string(event, "type", "event", "role")
    return set(re.findall("[a-z]+", re.sub("(?<=[a-z])(?=[A-Z])", " ", name).lower()))


def _read_tool_event(
    event: Data, words: set[str], calls: dict[Any, Data], message: Message
) -> None:
    """Add a call, or a piece of one, to `calls`, or add a result to `message`."""
    event = mapping(event, "data", "toolCall", "tool") or event
    id_ = string(event, "toolCallId", "id")
    if words & {"result", "output", "response", "end", "error"}:
        result = read_result({"name": string(event, "tool"), **event})
        message.results += [result] if result.text else []
    elif id_ in calls and "delta" in event:
        calls[id_]["args"] = string(calls[id_], "args") + string(event, "delta")
    else:
        name = string(event, "toolCallName", "data")
        calls.setdefault(id_ or len(calls), {"name": name}).update(event)


def _join_text(pieces: list[str], final: str) -> str:
    """Return the answer, from the pieces of text and the text of the closing event."""
    # Some streams send all the text so far each time. Two short pieces may only look like that.
    growing = all(later.startswith(earlier) for earlier, later in pairwise(pieces))
    if growing and len(set(pieces[:2])) == 2 and (len(pieces) > 2 or len(pieces[0]) > 3):
        pieces = pieces[-1:]
    elif len(pieces) > 2 and pieces[-1] == "".join(pieces[:-1]) and len(set(pieces[-1])) > 2:
        pieces = pieces[-1:]  # and some end with the whole
    # A closing event either repeats the answer or only says something like "finished".
    return "".join(pieces) or final
