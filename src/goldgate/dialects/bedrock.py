"""Bedrock's Converse API, as its SDKs give it."""

from typing import Any

from goldgate.dialects.loose import Data, at, count, mapping, string
from goldgate.dialects.messages import CUT_SHORT, Message, make_usage, read_calls, read_parts
from goldgate.records.answers import Usage

_EVENTS = {"messageStart", "contentBlockStart", "contentBlockDelta"}


def reply(data: Data) -> Message | None:
    content = at(data, "output.message.content")
    if not isinstance(content, list) or at(data, "output.message.role") != "assistant":
        return None
    cited = (at(part, "citationsContent.content") or [part] for part in content)
    message = read_parts([part for parts in cited if isinstance(parts, list) for part in parts])
    message.usage = usage(data.get("usage"))
    message.stop_reason = string(data, "stopReason") or None
    return message


def stream(events: list[Data]) -> Message | None:
    if not any(_EVENTS & event.keys() for event in events):
        return None
    message = Message("".join(string(event, "contentBlockDelta.delta.text") for event in events))
    calls: list[Data] = []
    for event in events:
        if started := mapping(event, "contentBlockStart.start.toolUse"):
            calls.append({**started, "input": ""})
        elif calls:
            calls[-1]["input"] += string(event, "contentBlockDelta.delta.toolUse.input")
        message.usage = usage(at(event, "metadata.usage")) or message.usage
        message.stop_reason = string(event, "messageStop.stopReason") or message.stop_reason
        for key in event:
            if key.endswith("Exception"):
                message.error = string(event[key], "message") or key
    if "messageStart" in events[0] and not message.stop_reason:
        message.error = message.error or CUT_SHORT
    message.calls = read_calls(calls)
    return message


def usage(counts: Any) -> Usage | None:
    names = ("input", "output", "cacheReadInput", "cacheWriteInput")
    return make_usage(*(count(counts, f"{name}Tokens") for name in names), cache_is_separate=True)
