"""A model's reply, whole or streamed, in whichever dialect it is."""

from typing import Any

from goldgate.dialects import anthropic_messages, frames, gemini, openai_chat, openai_responses
from goldgate.dialects.loose import objects, unpack
from goldgate.dialects.said import Said, error_in

PROVIDERS = (openai_chat, openai_responses, gemini, anthropic_messages)


def read_reply(body: Any) -> Said | None:
    """From JSON data, its text, or server-sent events. None if it is no provider's reply."""
    if isinstance(body, bytes):
        body = body.decode("utf-8-sig", errors="replace")
    body = unpack(body)
    if isinstance(body, dict):
        events, found = [body], (dialect.reply(body) for dialect in PROVIDERS)
    else:
        events = objects(frames.sse_events(body) if isinstance(body, str) else body)
        found = (dialect.stream(events) for dialect in PROVIDERS)
    said = next(filter(None, found), None)
    if error := next(filter(None, map(error_in, events)), None):
        said = said or Said()
        said.error = error
    return said
