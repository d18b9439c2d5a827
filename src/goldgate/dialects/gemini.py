"""Gemini's generateContent, as it is on the wire or as its Python SDK writes it out."""

from typing import Any

from goldgate.dialects.loose import Data, at, count, mapping, objects, string
from goldgate.dialects.messages import Message, make_usage, read_messages, read_parts
from goldgate.records.answers import Usage

_REFUSALS = ("SAFETY", "RECITATION", "BLOCKLIST", "PROHIBITED_CONTENT", "SPII")
_STOP_REASONS = {"STOP": "end_turn", **dict.fromkeys(_REFUSALS, "refusal")}


def reply(data: Data) -> Message | None:
    if not _is_reply(data):
        return None
    message = read_parts(objects(at(_first_candidate(data), "content.parts")))
    finish = string(_first_candidate(data), "finishReason")
    message.stop_reason = _STOP_REASONS.get(finish, finish.lower()) or None
    if at(data, "promptFeedback.blockReason"):
        message.stop_reason = "refusal"
    elif message.calls and finish == "STOP":
        message.stop_reason = "tool_use"
    # The Python SDK runs tools itself, and lists them after the messages that it was given.
    for step in reversed(read_messages(at(data, "automaticFunctionCallingHistory"))):
        if step.role == "user" and not step.results:
            break
        message.calls[:0], message.results[:0] = step.calls, step.results
    message.id = string(data, "responseId") or None
    message.model = string(data, "modelVersion") or None
    message.usage = usage(at(data, "usageMetadata"))
    message.body = data
    return message


def stream(events: list[Data]) -> Message | None:
    if not any(map(_is_reply, events)):
        return None
    whole = {key: value for event in events for key, value in event.items() if value}
    candidates = list(map(_first_candidate, events))
    candidate = {key: value for each in candidates for key, value in each.items() if value}
    parts = [part for each in candidates for part in objects(mapping(each, "content").get("parts"))]
    content = {"role": "model", "parts": parts}
    return reply({**whole, "candidates": [{**candidate, "content": content}]})


def usage(counts: Any) -> Usage | None:
    return make_usage(
        count(counts, "promptTokenCount") + count(counts, "toolUsePromptTokenCount"),
        count(counts, "candidatesTokenCount") + count(counts, "thoughtsTokenCount"),
        count(counts, "cachedContentTokenCount"),
    )


def _first_candidate(data: Data) -> Data:
    return next((each for each in objects(data.get("candidates")) if not count(each, "index")), {})


def _is_reply(data: Data) -> bool:
    marks = at(_first_candidate(data), "content.parts", "finishReason")
    return (marks or at(data, "promptFeedback.blockReason")) is not None
