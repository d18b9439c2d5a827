"""Reading a model's reply, whole or streamed, in whichever dialect it is."""

import re
from typing import Any

from goldgate.dialects import (
    ai_gateway,
    anthropic_messages,
    frames,
    gemini,
    gemini_interactions,
    openai_chat,
    openai_responses,
)
from goldgate.dialects.loose import at, objects, unpack
from goldgate.dialects.messages import CUT_SHORT, Message, error_in

PROVIDER_DIALECTS = (openai_chat, openai_responses, gemini, gemini_interactions, anthropic_messages)
# The gateway is not among those: from an agent, its format is read as the AI SDK's own.
_WIRE_DIALECTS = (*PROVIDER_DIALECTS, ai_gateway)

_CLOSING_EVENTS = ("message_stop", *openai_responses.ENDS)
# Server-sent events, or the JSON list that Gemini streams unless it is asked for those.
_STREAM_START = re.compile(r'\s*((data|event)?:|\[\s*\{\s*"candidates")')


def read_reply(body: Any) -> Message | None:
    """Return the reply in JSON data, its text, or server-sent events. None if it is no model's.

    If a stream broke off, `error` is the provider's error if it gave one, and otherwise CUT_SHORT.
    """
    if isinstance(body, bytes):
        body = body.decode("utf-8-sig", errors="replace")
    body = unpack(body)
    events: list[Any]
    if isinstance(body, dict):
        events = [body]
        message = next(filter(None, (dialect.reply(body) for dialect in _WIRE_DIALECTS)), None)
    else:
        events = frames.sse_events(body) if isinstance(body, str) else objects(body)
        message = _read_stream(events, body if isinstance(body, str) else "")
    if error := next(filter(None, map(error_in, events)), None):
        message = message or Message()
        message.error = error
    return message


def _read_stream(events: list[Any], text: str) -> Message | None:
    """Return the streamed reply, with an error unless the stream came to a proper end."""
    # This is stricter than for an agent's stream, which may pass on only the pieces of text.
    for dialect in _WIRE_DIALECTS:
        message: Message | None = dialect.stream(objects(events))
        if message:
            closed = any(at(event, "type") in _CLOSING_EVENTS for event in events)
            closed |= dialect is openai_chat and frames.is_done(text)
            ended = message.stop_reason != "error" and (message.stop_reason or closed)
            if not ended or _is_truncated(events[-1]):
                message.error = message.error or CUT_SHORT
            return message
    if _STREAM_START.match(text) and not frames.is_done(text) and all(map(_is_preamble, events)):
        return Message(error=CUT_SHORT)
    return None


def _is_preamble(event: Any) -> bool:
    """Return whether the event may come first in any dialect, as a ping or Azure's filter does."""
    return at(event, "type") == "ping" or at(event, "choices") == [] or _is_truncated(event)


def _is_truncated(event: Any) -> bool:
    data = at(event, "data") if at(event, "event") else event
    return data in ("", "{") or frames.is_cut_short(data)
