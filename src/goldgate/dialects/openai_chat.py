"""OpenAI's Chat Completions API, which most other providers speak too."""

import json
from typing import Any

from goldgate.dialects.loose import Data, at, count, mapping, objects, string
from goldgate.dialects.messages import (
    Message,
    error_in,
    join_messages,
    make_usage,
    read_message,
    read_parts,
)
from goldgate.records.answers import Usage

_STOP_REASONS = {
    "stop": "end_turn",
    "length": "max_tokens",
    "tool_calls": "tool_use",
    "function_call": "tool_use",
    "content_filter": "refusal",
}


def reply(data: Data) -> Message | None:
    choice = _first_choice(data)
    message = mapping(choice, "message")
    if data.get("object") == "text_completion":
        message = {"content": choice.get("text")}
    if not message.keys() & {"content", "tool_calls", "role"}:
        return None
    parsed = read_message({**message, "role": "assistant"}) or Message()
    finish = string(choice, "finish_reason")
    parsed.stop_reason = "refusal" if message.get("refusal") else _STOP_REASONS.get(finish, finish)
    parsed.stop_reason = parsed.stop_reason or None
    parsed.id = string(data, "id") or None
    parsed.model = string(data, "model") or None
    parsed.usage = usage(data.get("usage"))
    parsed.error = error_in(choice)
    parsed.body = data
    return parsed


def stream(events: list[Data]) -> Message | None:
    chunks = [event for event in events if isinstance(event.get("choices"), list)]
    if not any("delta" in _first_choice(chunk) for chunk in chunks):
        return None
    # An agent's stream may hold several completions, with its tools run in between.
    completions: list[list[Data]] = [[]]
    finished = False
    for chunk in chunks:
        choice = _first_choice(chunk)
        if finished and (at(choice, "delta.content") or at(choice, "delta.tool_calls")):
            completions.append([])
            finished = False
        completions[-1].append(chunk)
        finished = finished or bool(choice.get("finish_reason"))
    return join_messages([reply(_assembled(each)) or Message() for each in completions])


def usage(counts: Any) -> Usage | None:
    if string(counts, "type") == "duration":  # of a transcription
        return Usage(audio_seconds=count(counts, "seconds"))
    return make_usage(
        count(counts, "prompt_tokens"),
        count(counts, "completion_tokens"),
        count(counts, "prompt_tokens_details.cached_tokens", "prompt_cache_hit_tokens"),
        count(counts, "prompt_tokens_details.cache_write_tokens", "cache_creation_input_tokens"),
    )


def _first_choice(data: Data) -> Data:
    return next((each for each in objects(data.get("choices")) if not count(each, "index")), {})


def _assembled(chunks: list[Data]) -> Data:
    """Return the body that one completion's chunks would have been without streaming."""
    whole: Data = {}
    ending: Data = {}
    texts, refusals = [], []
    fragments: list[Data] = []
    for chunk in chunks:
        choice = _first_choice(chunk)
        whole |= {key: value for key, value in chunk.items() if value}
        ending |= {key: choice[key] for key in ("finish_reason", "error") if choice.get(key)}
        texts.append(read_parts(at(choice, "delta.content")).text)
        refusals.append(string(choice, "delta.refusal"))
        legacy_calls = [{"function": call}] if (call := at(choice, "delta.function_call")) else []
        fragments += objects(at(choice, "delta.tool_calls")) or legacy_calls
    calls = [call for name, run in _fragments_by_tool(fragments) for call in _calls_in(name, run)]
    message = {"content": "".join(texts), "refusal": "".join(refusals), "tool_calls": calls}
    message = {"role": "assistant", **{key: value for key, value in message.items() if value}}
    return {**whole, "object": "chat.completion", "choices": [{"message": message, **ending}]}


def _fragments_by_tool(fragments: list[Data]) -> list[tuple[str, list[Data]]]:
    """Group the fragments of tool calls: each name, with those that follow at its index."""
    # Ids cannot tell calls apart: gateways leave them empty, or make a new one for each fragment.
    runs: list[tuple[str, list[Data]]] = []
    latest: dict[int, tuple[str, list[Data]]] = {}
    for fragment in fragments:
        index, name = count(fragment, "index"), string(fragment, "function.name", "custom.name")
        if index not in latest or name not in ("", latest[index][0]):
            latest[index] = (name, [])
            runs.append(latest[index])
        latest[index][1].append(fragment)
    return runs


def _calls_in(name: str, run: list[Data]) -> list[Data]:
    """Return one call for each JSON object in the fragments' arguments."""
    # Gateways may give several calls the same index.
    text = "".join(string(fragment, "function.arguments", "custom.input") for fragment in run)
    arguments = _split_objects(text)
    ids = list(dict.fromkeys(filter(None, (string(fragment, "id") for fragment in run))))
    if len(ids) != len(arguments):
        ids = [ids[0] if ids else ""] * len(arguments)
    return [
        {"id": id_, "type": "function", "function": {"name": name, "arguments": each}}
        for id_, each in zip(ids, arguments, strict=True)
    ]


def _split_objects(text: str) -> list[str]:
    """Split the text between JSON objects: '{"a": 1}{"a": 2}' gives two texts."""
    found = []
    while True:
        try:
            _, end = json.JSONDecoder().raw_decode(text, len(text) - len(text.lstrip()))
        except (ValueError, RecursionError):
            break
        if not text[end:].lstrip().startswith("{"):
            break
        found.append(text[:end])
        text = text[end:]
    return [*found, text]
