"""Gemini's generateContent, as it is on the wire or as its Python SDK writes it out."""

from typing import Any

from goldgate.dialects.loose import Data, at, count, mapping, objects, string
from goldgate.dialects.messages import Message, read_messages, read_parts, tokens
from goldgate.records.answers import Usage

_REFUSALS = ("SAFETY", "RECITATION", "BLOCKLIST", "PROHIBITED_CONTENT", "SPII")
_STOP_REASONS = {"STOP": "end_turn", **dict.fromkeys(_REFUSALS, "refusal")}


def reply(data: Data) -> Message | None:
    if not _is_reply(data):
        return None
    said = read_parts(objects(at(_candidate(data), "content.parts")))
    finish = string(_candidate(data), "finishReason")
    said.stop_reason = _STOP_REASONS.get(finish, finish.lower()) or None
    if at(data, "promptFeedback.blockReason"):
        said.stop_reason = "refusal"
    elif said.calls and finish == "STOP":
        said.stop_reason = "tool_use"
    # The Python SDK runs tools itself, and lists them after the messages that it was given.
    for step in reversed(read_messages(at(data, "automaticFunctionCallingHistory"))):
        if step.role == "user" and not step.results:
            break
        said.calls[:0], said.results[:0] = step.calls, step.results
    said.id, said.model = string(data, "responseId") or None, string(data, "modelVersion") or None
    said.usage, said.body = usage(at(data, "usageMetadata")), data
    return said


def usage(given: Any) -> Usage | None:
    return tokens(
        count(given, "promptTokenCount") + count(given, "toolUsePromptTokenCount"),
        count(given, "candidatesTokenCount") + count(given, "thoughtsTokenCount"),
        count(given, "cachedContentTokenCount"),
    )


def _candidate(data: Data) -> Data:
    return next((each for each in objects(data.get("candidates")) if not count(each, "index")), {})


def _is_reply(data: Data) -> bool:
    marks = at(_candidate(data), "content.parts", "finishReason")
    return (marks or at(data, "promptFeedback.blockReason")) is not None


def stream(events: list[Data]) -> Message | None:
    if not any(map(_is_reply, events)):
        return None
    whole = {key: value for event in events for key, value in event.items() if value}
    candidates = list(map(_candidate, events))
    candidate = {key: value for each in candidates for key, value in each.items() if value}
    parts = [part for each in candidates for part in objects(mapping(each, "content").get("parts"))]
    content = {"role": "model", "parts": parts}
    return reply({**whole, "candidates": [{**candidate, "content": content}]})
