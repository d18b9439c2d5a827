"""Anthropic's Messages API."""

from typing import Any

from msgspec.structs import replace

from goldgate.dialects.frames import split_at
from goldgate.dialects.loose import Data, count, mapping, objects, string, unpack
from goldgate.dialects.messages import CUT_SHORT, Message, join_messages, make_usage, read_parts
from goldgate.records.answers import Usage

_EVENTS = ("message_start", "content_block_start", "content_block_delta")


def reply(data: Data) -> Message | None:
    if data.get("role") != "assistant" or not isinstance(data.get("content"), list):
        return None
    if "stop_reason" not in data and "usage" not in data:
        return None
    parsed = read_parts(data["content"])
    parsed.id = string(data, "id") or None
    parsed.model = string(data, "model") or None
    parsed.usage = usage(data.get("usage"))
    parsed.stop_reason = string(data, "stop_reason") or None
    parsed.body = data
    return parsed


def stream(events: list[Data]) -> Message | None:
    if not any(event.get("type") in _EVENTS for event in events):
        return None
    # An agent's stream may hold several messages, with its tools run in between.
    starts = [at for at, event in enumerate(events) if event.get("type") == "message_start"]
    replies = [reply(_assembled(run)) or Message() for run in split_at(events, starts[1:])]
    parsed = join_messages(replies)
    if starts and not parsed.stop_reason and events[-1].get("type") != "message_stop":
        parsed.error = CUT_SHORT
    return parsed


def usage(counts: Any) -> Usage | None:
    names = ("input", "output", "cache_read_input", "cache_creation_input")
    found = make_usage(*(count(counts, f"{name}_tokens") for name in names), cache_is_separate=True)
    for_an_hour = count(counts, "cache_creation.ephemeral_1h_input_tokens")
    searches = count(counts, "server_tool_use.web_search_requests")
    return found and replace(
        found, hour_write_tokens=min(for_an_hour, found.cache_write_tokens), web_searches=searches
    )


def _assembled(events: list[Data]) -> Data:
    """Return the body that one message's events would have been without streaming."""
    message: Data = {"role": "assistant", "stop_reason": None}
    blocks: dict[int, Data] = {}
    pieces: dict[tuple[int, str], list[str]] = {}
    for event in events:
        kind, index, delta = event.get("type"), count(event, "index"), mapping(event, "delta")
        if kind == "message_start":
            message |= mapping(event, "message")
            blocks = dict(enumerate(map(dict, objects(message.get("content")))))
        elif kind == "content_block_start":
            blocks[index] = dict(mapping(event, "content_block"))
        elif kind == "content_block_delta":
            blocks.setdefault(index, {"type": "text"})
            for key in ("text", "thinking", "signature", "partial_json"):
                if piece := string(delta, key):
                    pieces.setdefault((index, key), []).append(piece)
        elif kind == "message_delta":
            counted = {key: n for key, n in mapping(event, "usage").items() if n is not None}
            message |= {**delta, "usage": mapping(message, "usage") | counted}
    for (index, key), texts in pieces.items():
        block = blocks.setdefault(index, {})
        if key == "partial_json":
            block["input"] = unpack("".join(texts))
        else:
            block[key] = string(block, key) + "".join(texts)
    return {**message, "content": list(blocks.values())}
