"""What an agent streams, as its user would see it."""

import re
from typing import Any

from goldgate.dialects import agents_sdk, ai_sdk, bedrock, frames, home_made, langchain, pydantic_ai
from goldgate.dialects.loose import mapping, objects
from goldgate.dialects.model_replies import PROVIDERS
from goldgate.dialects.said import CUT_SHORT, Said, error_in

_DIALECTS = (*PROVIDERS, bedrock, ai_sdk, pydantic_ai, agents_sdk)
_START = re.compile(r'\s*([{\["]|\w{0,5}:)')


def events_in(text: str, content_type: str = "") -> list[Any] | None:
    """None unless the text is a stream. Few servers declare theirs."""
    if "event-stream" not in content_type and not _START.match(text):
        return None
    if "event-stream" in content_type or frames.is_sse(text):
        return frames.sse_events(text)
    if coded := ai_sdk.data_stream_events(text):
        return coded
    *lines, last = frames.lines(text) or [""]
    events = frames.json_lines("\n".join(lines))
    if not events or not last.startswith(("{", "[", '"')):
        return None
    events += frames.json_lines(last) or [last]
    declared = any(kind in content_type for kind in ("ndjson", "jsonl", "stream"))
    return events if declared or _in_dialect(events) or home_made.are_events(events) else None


def read_stream(events: list[Any]) -> Said | None:
    """None if nothing in it is text, a call or an error."""
    said = _in_dialect(events) or home_made.stream(events)
    if error := next(filter(None, map(error_in, events)), None):
        said = said or Said()
        said.error = error
    elif said and isinstance(events[0], dict) and frames.is_cut_short(events[-1]):
        said.error = CUT_SHORT
    return said


def _in_dialect(events: list[Any]) -> Said | None:
    # A route may give a name of its own to the events that it passes on.
    inner = [mapping(e, "data") if e.keys() == {"event", "data"} else e for e in objects(events)]
    found = (dialect.stream(inner) for dialect in _DIALECTS)
    return next(filter(None, found), None) or langchain.stream(events)
