"""A model's reply, whole or streamed, in whichever dialect it is."""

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

PROVIDERS = (openai_chat, openai_responses, gemini, gemini_interactions, anthropic_messages)
# What an agent passes on in the gateway's spelling is the AI SDK's own result or stream.
_ON_THE_WIRE = (*PROVIDERS, ai_gateway)

_CLOSING_EVENTS = ("message_stop", *openai_responses.ENDS)
# Server-sent events, or the JSON list that Gemini streams unless it is asked for those.
_STREAM_START = re.compile(r'\s*((data|event)?:|\[\s*\{\s*"candidates")')


def read_reply(body: Any) -> Message | None:
    """From JSON data, its text, or server-sent events. None if it is no provider's reply.

    A stream that broke off has the provider's error if it gave one, and otherwise CUT_SHORT.
    """
    if isinstance(body, bytes):
        body = body.decode("utf-8-sig", errors="replace")
    body = unpack(body)
    events: list[Any]
    if isinstance(body, dict):
        events = [body]
        said = next(filter(None, (dialect.reply(body) for dialect in _ON_THE_WIRE)), None)
    else:
        events = frames.sse_events(body) if isinstance(body, str) else objects(body)
        said = _read_stream(events, body if isinstance(body, str) else "")
    if error := next(filter(None, map(error_in, events)), None):
        said = said or Message()
        said.error = error
    return said


def _read_stream(events: list[Any], text: str) -> Message | None:
    """Stricter than for an agent's stream, which may pass on only a model's pieces of text."""
    for dialect in _ON_THE_WIRE:
        said: Message | None = dialect.stream(objects(events))
        if said:
            closed = any(at(event, "type") in _CLOSING_EVENTS for event in events)
            closed |= dialect is openai_chat and frames.is_done(text)
            ended = said.stop_reason != "error" and (said.stop_reason or closed)
            if not ended or _is_half(events[-1]):
                said.error = said.error or CUT_SHORT
            return said
    if _STREAM_START.match(text) and not frames.is_done(text) and all(map(_is_preamble, events)):
        return Message(error=CUT_SHORT)
    return None


def _is_preamble(event: Any) -> bool:
    """Whether it may come before any dialect shows, as a ping or Azure's content filter does."""
    return at(event, "type") == "ping" or at(event, "choices") == [] or _is_half(event)


def _is_half(event: Any) -> bool:
    data = at(event, "data") if at(event, "event") else event
    return data in ("", "{") or frames.is_cut_short(data)
