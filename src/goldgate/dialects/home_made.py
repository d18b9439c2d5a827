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
_ASIDES = {
    "think", "thinking", "thought", "reasoning", "source", "sources", "citation", "citations",
    "context", "documents", "status", "progress", "log", "debug", "ping", "heartbeat", "metadata",
    "meta", "usage", "user", "question", "start", "started", "session", "step", "suggestions",
}  # fmt: skip
_PIECES = {"delta", "token", "chunk", "text", "content", "answer", "response", "done"}
_ENDS = {"done", "end", "final", "complete", "completed", "result", "finish", "finished"}


def are_events(lines: list[Any]) -> bool:
    """Whether lines of JSON are pieces of one answer, and not records or a log."""
    events = objects(lines)
    marked = all({"type", "event", "done"} & each.keys() or len(each) == 1 for each in events[:-1])
    names = (_words(each) if at(each, "type", "event") else each.keys() for each in events)
    return isinstance(lines[0], dict) and marked and any(_PIECES & words for words in names)


def _words(event: Any) -> set[str]:
    name = string(event, "type", "event", "role")
    return set(re.findall("[a-z]+", re.sub("(?<=[a-z])(?=[A-Z])", " ", name).lower()))


def stream(events: list[Any]) -> Message | None:
    """None if no event has text or a call."""
    said, pieces, final = Message(), [], ""
    calls: dict[Any, Data] = {}
    for event in events:
        words = _words(event)
        body = mapping(event, "data") if at(event, "event") else {}
        body = body or event
        if isinstance(body, str):
            pieces.append(body)
        elif words & {"tool", "function"}:
            _tool_event(body, words, calls, said)
        elif not words & _ASIDES and not _ASIDES & {string(body, "type")}:
            listed = at(body, "toolCalls", "message.toolCalls")
            said.lists_calls |= listed is not None
            said.states_calls |= listed is not None
            said.calls += read_calls(listed or [])
            said.model = string(body, "model") or said.model
            text = string(body, *_TEXT_KEYS)
            if words & _ENDS:
                final = as_text(at(body, "output") or text) or final
            else:
                pieces.append(text)
    said.calls = read_calls(list(calls.values())) + said.calls
    said.text = _whole(list(filter(None, pieces)), final)
    return said if said.text or said.calls else None


def _tool_event(event: Data, words: set[str], calls: dict[Any, Data], said: Message) -> None:
    event = mapping(event, "data", "toolCall", "tool") or event
    id_ = string(event, "toolCallId", "id")
    if words & {"result", "output", "response", "end", "error"}:
        result = read_result({"name": string(event, "tool"), **event})
        said.results += [result] if result.text else []
    elif id_ in calls and "delta" in event:
        calls[id_]["args"] = string(calls[id_], "args") + string(event, "delta")
    else:
        name = string(event, "toolCallName", "data")
        calls.setdefault(id_ or len(calls), {"name": name}).update(event)


def _whole(pieces: list[str], final: str) -> str:
    # Some streams send all the text so far each time. Two short pieces may only look like that.
    growing = all(later.startswith(earlier) for earlier, later in pairwise(pieces))
    if growing and len(set(pieces[:2])) == 2 and (len(pieces) > 2 or len(pieces[0]) > 3):
        pieces = pieces[-1:]
    elif len(pieces) > 2 and pieces[-1] == "".join(pieces[:-1]) and len(set(pieces[-1])) > 2:
        pieces = pieces[-1:]  # and some end with the whole
    # A closing event either repeats the answer or only says something like "finished".
    return "".join(pieces) or final
