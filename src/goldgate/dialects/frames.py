"""Splitting a stream into its events: server-sent events (SSE), or lines of JSON."""

import re
from itertools import pairwise
from typing import Any

from goldgate.dialects.loose import Data, parse, string, unpack

_LINE_END = re.compile(r"\r\n|\r|\n")  # not splitlines(): JSON may hold U+2028 as it is
_FIELD = re.compile(r"(?:data|event|id|retry)?:")


def sse_events(text: str) -> list[Any]:
    """Return the data of each server-sent event, parsed if it is JSON.

    An event whose name is not also in its data is returned as {"event": name, "data": data}.
    """
    events: list[Any] = []
    name, data = "", list[str]()
    for line in [*_LINE_END.split(text), ""]:
        key, _, value = line.partition(":")
        if key == "data" and value.strip() != "[DONE]":
            data.append(value.removeprefix(" "))
        elif key == "event":
            name = value.strip()
        elif not line:
            if data or name == "error":
                events += [_with_name(name, each) for each in _event_values("\n".join(data))]
            name, data = "", []
    return events


def json_lines(text: str) -> list[Any] | None:
    """Return the value on each line, or None if any line is not JSON."""
    try:
        return [parse(line) for line in lines(text)]
    except ValueError:
        return None


def lines(text: str) -> list[str]:
    """Return the lines that are not blank."""
    return [line for line in _LINE_END.split(text) if line.strip()]


def is_sse(text: str) -> bool:
    """Return whether the text looks like server-sent events. "data: 5 GB" alone does not."""
    found = lines(text)
    data = [line[5:] for line in found if line.startswith("data:")]
    ended = text.replace("\r", "").endswith("\n\n")
    return bool(data) and all(map(_FIELD.match, found)) and (ended or "{" in data[0][:2])


def is_done(text: str) -> bool:
    """Return whether the stream has the `[DONE]` with which OpenAI's chat streams close."""
    return any(line.split(":", 1)[-1].strip() == "[DONE]" for line in lines(text))


def is_cut_short(event: Any) -> bool:
    """Return whether an event is the start of a JSON object that broke off."""
    return isinstance(event, str) and event.startswith('{"') and json_lines(event) is None


def split_at(events: list[Data], starts: list[int]) -> list[list[Data]]:
    """Return the events in runs, with a new run beginning at each of these indexes."""
    return [events[start:end] for start, end in pairwise([0, *starts, len(events)])]


def _event_values(data: str) -> list[Any]:
    if data.startswith(('{"', '"')) and (values := json_lines(data)):
        return values  # several, where a server leaves out the blank line between events
    value = unpack(data)
    # In a stream of bare text, `[1]` is a footnote.
    return [value if isinstance(value, dict) or "{" in data else data]


def _with_name(name: str, data: Any) -> Any:
    if name in ("", "message") or name == string(data, "type", "event_type"):
        return data
    return {"event": name, "data": data}
