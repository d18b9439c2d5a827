"""Vercel's AI SDK: results, `fullStream`, UI message streams and the older data stream."""

import re
from typing import Any

from goldgate.dialects import frames
from goldgate.dialects.loose import Data, at, count, objects, parse, string
from goldgate.dialects.messages import (
    CUT_SHORT,
    Message,
    join_messages,
    make_usage,
    read_calls,
    read_parts,
    read_result,
)
from goldgate.records.answers import Usage
from goldgate.records.cases import as_text

STOPPED = "the model stopped with an error"

_STEP_STARTS = ("start-step", "step-start")
_CALLS = ("tool-call", "tool-input-available", "tool-input-error")
_RESULTS = ("tool-result", "tool-error", "tool-output-available", "tool-output-error")
_ENDS = ("finish", "finish-step", "step-finish")
_CODED_LINE = re.compile(r'[0-9a-k]:["{\[]')
_CODES = {
    "9": "tool-call",
    "a": "tool-result",
    "d": "finish",
    "e": "finish-step",
    "f": "start-step",
}


def reply(data: Data) -> Message | None:
    """Read a result of `generateText` or `generateObject`."""
    # `text` may be missing: it is a getter, which JSON leaves out.
    steps = [step for step in objects(data.get("steps")) if "finishReason" in step]
    if not steps and not ("finishReason" in data and data.keys() & {"text", "object"}):
        return None
    read = [_read_step(step) for step in steps or [data]]
    message = join_messages(read)
    value = at(data, "object", "output", "_output", "experimental_output", "text")
    message.text = read[-1].text if value is None else as_text(value)
    message.usage = usage(data.get("totalUsage")) or message.usage or usage(data.get("usage"))
    message.lists_calls = bool(steps) or "toolCalls" in data
    return message


def stream(events: list[Data]) -> Message | None:
    kinds = [string(event, "type") for event in events]
    if not {"text-delta", *_STEP_STARTS, "tool-input-available"} & set(kinds):
        return None
    steps, texts = [Message()], [list[str]()]
    for kind, event in zip(kinds, events, strict=True):
        if kind in _STEP_STARTS:
            steps.append(Message())
            texts.append([])
        elif kind == "text-delta":
            texts[-1].append(string(event, "delta", "text", "textDelta"))
        elif kind in _CALLS:
            steps[-1].calls += read_calls(event)
        elif kind in _RESULTS and not event.get("preliminary"):
            steps[-1].results.append(read_result(event))
        elif kind in _ENDS and not steps[-1].usage:
            steps[-1].model = string(event, "response.modelId") or steps[-1].model
            steps[-1].usage = usage(event.get("usage"))
    for step, pieces in zip(steps, texts, strict=True):
        step.text = "".join(pieces)
    message = join_messages(steps)
    # Only the SDK writes steps. A route that writes text parts itself says nothing of tools.
    message.lists_calls = len(steps) > 1
    last_step = max((at for at, kind in enumerate(kinds) if kind in _STEP_STARTS), default=None)
    if last_step is not None and not set(_ENDS) & set(kinds[last_step:]):
        message.error = CUT_SHORT
    elif events[-1].get("finishReason") == "error":
        message.error = STOPPED
    return message


def data_stream_events(text: str) -> list[Data] | None:
    """Return the events in lines such as `0:"Hello"`, which the SDK sent until version 5.

    They are converted to the events of later versions. None if the text is no such stream.
    """
    lines = frames.lines(text)
    if not all(map(_CODED_LINE.match, lines)) or not any(line[0] in "039f" for line in lines):
        return None
    events: list[Data] = []
    for line in lines:
        try:
            code, value = line[0], parse(line[2:])
        except ValueError:
            return [{"type": "error", "errorText": CUT_SHORT}] if events else None
        if code in "03":
            events.append({"type": "text-delta" if code == "0" else "error", "text": value})
        elif code in _CODES and isinstance(value, dict):
            events.append({**value, "type": _CODES[code]})
    return [{"type": "text-delta"}, *events]


def usage(counts: Any) -> Usage | None:
    return make_usage(
        count(counts, "inputTokens", "promptTokens"),
        count(counts, "outputTokens", "completionTokens"),
        count(counts, "inputTokenDetails.cacheReadTokens", "cachedInputTokens"),
        count(counts, "inputTokenDetails.cacheWriteTokens"),
    )


def _read_step(step: Data) -> Message:
    message = read_parts(step.get("content"))
    message.text = message.text or string(step, "text")
    message.calls = message.calls or read_calls(step.get("toolCalls"))
    message.results = message.results or list(map(read_result, objects(step.get("toolResults"))))
    message.model = string(step, "response.modelId") or None
    message.usage = usage(step.get("usage"))
    return message
