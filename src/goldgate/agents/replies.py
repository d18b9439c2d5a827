"""Turning what an agent returned, printed or streamed into an answer.

Each function raises Crash for a reply that is no answer, such as one that reports an error.
"""

import json
import re
from collections.abc import Awaitable, Callable
from typing import Any

from goldgate.agents.processes import Crash
from goldgate.config.fields import listed
from goldgate.dialects import agent_replies
from goldgate.dialects.agent_replies import Unreadable, read_value, without_thinking
from goldgate.dialects.loose import at
from goldgate.dialects.messages import Message, calls_with_results
from goldgate.records import limits
from goldgate.records.answers import Answer
from goldgate.records.cases import as_text
from goldgate.records.secrets import Redactor

TOO_LONG = f"the answer is over the limit of {limits.ANSWER_BYTES // limits.MIB} MiB"
_JSON_AT_LINE_START = re.compile(r"^\{|\A\[", re.MULTILINE)


async def read_limited(read: Callable[[int], Awaitable[bytes]], encoding: str = "utf-8-sig") -> str:
    """Return all the text that `read` gives, unless it is longer than an answer may be."""
    data = bytearray()
    while chunk := await read(limits.MIB):
        data += chunk
        if len(data) > limits.ANSWER_BYTES:
            raise Crash(TOO_LONG)
    return data.decode(encoding, errors="replace")


def answer_of(reply: Any) -> Answer:
    """Return the answer in a value: text, a reply in any dialect, or else JSON data as text."""
    if reply is None:
        raise Crash("the agent returned nothing")
    reply = _storable(reply)
    message = _message_in(reply)
    return _answer(message, reply) if message else _answer(Message(as_text(reply)))


def answer_of_chunks(chunks: list[Any]) -> Answer:
    """Return the answer in a stream of pieces of text, events, or records of the agent's own."""
    chunks = _storable([chunk for chunk in chunks if chunk is not None])
    message, last = agent_replies.read_stream(chunks), chunks[-1] if chunks else {}
    is_single_value = len(chunks) == 1 and not message
    has_error = message is not None and message.error
    if is_single_value or (_is_final_reply(last) and not has_error):
        return answer_of(last)
    return _answer(message or Message(as_text(chunks) if any(chunks) else ""))


def answer_of_body(text: str, content_type: str) -> Answer:
    """Return the answer in the body of an HTTP response."""
    if content_type != "application/json":
        return answer_in_text(text, content_type)
    try:
        return answer_of(json.loads(text))
    except (ValueError, RecursionError):
        # Servers put this type on streams too.
        if agent_replies.events_in(text) is None:
            raise Crash("the reply is not valid JSON") from None
    return answer_in_text(text)


def answer_in_text(text: str, content_type: str = "") -> Answer:
    """Return the answer in a stream's text, in a JSON reply among log lines, or else the text."""
    events = agent_replies.events_in(text, content_type)
    if events is not None:
        if events and "data:" in text and not agent_replies.read_stream(events):
            raise Crash(f"no event of the stream holds text; the last is {_quoted(events[-1])}")
        return answer_of_chunks(events)
    decoder, text = json.JSONDecoder(), text.strip()
    starts = [match.start() for match in _JSON_AT_LINE_START.finditer(text)]
    for start in reversed(starts[-100:]):
        try:
            reply, end = decoder.raw_decode(text, start)
        except (ValueError, RecursionError):
            continue
        if _is_goldgates_form(reply) or (end == len(text) and _message_in(_storable(reply))):
            return answer_of(reply)
    return _answer(Message(text))


def _is_final_reply(chunk: Any) -> bool:
    """Return whether a stream's last chunk is a whole reply, which overrides those before it."""
    if not _is_goldgates_form(chunk):
        return False
    return bool(chunk.get("output")) and len(chunk) > 1 and "type" not in chunk


def _is_goldgates_form(reply: Any) -> bool:
    return isinstance(reply, dict) and ("output" in reply or "tool_calls" in reply)


def _storable(reply: Any) -> Any:
    """Return a copy of the reply that can be stored."""
    if limits.too_deep(reply):
        raise Crash(f"the answer is nested more than {limits.NESTING} levels deep")
    # Half of a surrogate pair is valid in JSON, but cannot be stored or printed.
    return json.loads(json.dumps(reply, ensure_ascii=False).encode(errors="replace"))


def _message_in(reply: Any) -> Message | None:
    try:
        return read_value(reply)
    except Unreadable as error:
        raise Crash(_quoted(str(error))) from None


def _answer(message: Message, reply: Any = None) -> Answer:
    if message.error:
        raise Crash(f"the agent replied with an error: {_quoted(message.error)}")
    return Answer(
        output=without_thinking(message.text),
        tool_calls=calls_with_results([message]) if message.calls or message.lists_calls else None,
        model=message.model,
        usage=message.usage,
        revision=as_text(at(reply, "revision") or "").strip() or None,
        data=message.data,
        state=at(reply, "end_state"),
        lacks_args=any(isinstance(call, str) for call in listed(at(reply, "tool_calls"))),
        calls_deduced=bool(message.calls or message.lists_calls) and not message.states_calls,
    )


def _quoted(value: Any) -> str:
    return Redactor().text(as_text(value))[:300]  # a secret that is cut first is not found
