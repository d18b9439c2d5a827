"""The events in a stream's text."""

import re
from typing import Any

from goldgate.dialects.loose import parse, unpack

_LINE_END = re.compile(r"\r\n|\r|\n")  # not splitlines(): JSON may hold U+2028 as it is
_FIELD = re.compile(r"(?:data|event|id|retry)?:")
_DATA = re.compile(r"^data:", re.MULTILINE)


def is_sse(text: str) -> bool:
    lines = filter(None, _LINE_END.split(text))
    return bool(_FIELD.match(text.lstrip()) and _DATA.search(text)) and all(
        map(_FIELD.match, lines)
    )


def sse_events(text: str) -> list[Any]:
    """The data of each server-sent event. One with a name that its data lacks keeps that name."""
    events: list[Any] = []
    name, lines = "", list[str]()
    for line in [*_LINE_END.split(text), ""]:
        key, _, value = line.partition(":")
        if key == "data":
            lines.append(value.removeprefix(" "))
        elif key == "event":
            name = value.strip()
        elif not line:
            if (lines or name == "error") and lines != ["[DONE]"]:
                events.append(_named(name, unpack("\n".join(lines))))
            name, lines = "", []
    return events


def _named(name: str, data: Any) -> Any:
    if name in ("", "message") or (isinstance(data, dict) and data.get("type") == name):
        return data
    return {"event": name, "data": data}


def json_lines(text: str) -> list[Any] | None:
    """The values, if every line holds one."""
    try:
        return [parse(line) for line in _LINE_END.split(text) if line.strip()]
    except ValueError:
        return None
