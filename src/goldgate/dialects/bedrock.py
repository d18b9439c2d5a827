"""Bedrock's Converse API, as its SDKs give it."""

from typing import Any

from goldgate.dialects.loose import Data, at, count, mapping, string
from goldgate.dialects.messages import CUT_SHORT, Message, read_calls, read_parts, tokens
from goldgate.records.answers import Usage

_EVENTS = {"messageStart", "contentBlockStart", "contentBlockDelta"}


def reply(data: Data) -> Message | None:
    content = at(data, "output.message.content")
    if not isinstance(content, list) or at(data, "output.message.role") != "assistant":
        return None
    cited = (at(part, "citationsContent.content") or [part] for part in content)
    said = read_parts([part for parts in cited if isinstance(parts, list) for part in parts])
    said.usage, said.stop_reason = usage(data.get("usage")), string(data, "stopReason") or None
    return said


def usage(given: Any) -> Usage | None:
    names = ("input", "output", "cacheReadInput", "cacheWriteInput")
    return tokens(*(count(given, f"{name}Tokens") for name in names), apart=True)


def stream(events: list[Data]) -> Message | None:
    if not any(_EVENTS & event.keys() for event in events):
        return None
    said = Message("".join(string(event, "contentBlockDelta.delta.text") for event in events))
    calls: list[Data] = []
    for event in events:
        if started := mapping(event, "contentBlockStart.start.toolUse"):
            calls.append({**started, "input": ""})
        elif calls:
            calls[-1]["input"] += string(event, "contentBlockDelta.delta.toolUse.input")
        said.usage = usage(at(event, "metadata.usage")) or said.usage
        said.stop_reason = string(event, "messageStop.stopReason") or said.stop_reason
        for key in event:
            if key.endswith("Exception"):
                said.error = string(event[key], "message") or key
    if "messageStart" in events[0] and not said.stop_reason:
        said.error = said.error or CUT_SHORT
    said.calls = read_calls(calls)
    return said
