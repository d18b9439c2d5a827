"""Reading what an agent returns or streams, as its user would see it.

A dialect's reader takes only data that is clearly in its format. Anything else is the agent's own
data, which is graded as JSON.
"""

import re
from typing import Any

from goldgate.dialects import (
    ad_hoc_streams,
    agents_sdk,
    ai_sdk,
    anthropic_messages,
    bedrock,
    frames,
    gemini,
    langchain,
    openai_chat,
    openai_responses,
    pydantic_ai,
)
from goldgate.dialects.loose import Data, at, count, mapping, objects, string
from goldgate.dialects.messages import (
    CUT_SHORT,
    Message,
    error_in,
    is_content,
    join_messages,
    last_turn,
    make_usage,
    read_call,
    read_calls,
    read_message,
    read_parts,
    role_of,
)
from goldgate.dialects.model_replies import PROVIDER_DIALECTS
from goldgate.records.answers import Usage
from goldgate.records.cases import as_text

_REPLY_DIALECTS = (*PROVIDER_DIALECTS, bedrock, ai_sdk, pydantic_ai)
_STREAM_DIALECTS = (*PROVIDER_DIALECTS, bedrock, ai_sdk, pydantic_ai, agents_sdk)
_USAGE_DIALECTS = (openai_responses, openai_chat, gemini, ai_sdk, langchain, pydantic_ai)

_ROLES = ("user", "assistant", "system", "tool")

_OUTPUT_KEYS = ("output", "finalOutput", "structuredResponse")
_TEXT_KEYS = ("content", "text", "answer", "response", "reply", "result", "message", "generation")
_SOURCE_KEYS = {
    *("sources", "source_documents", "sourceDocuments", "source_nodes", "citations"),
    *("context", "contexts", "documents"),
}
_INPUT_KEYS = {"input", "question", "query", "chat_history", "messages"}
_METADATA_KEYS = {"tool_calls", "toolCalls", "model", "usage", "revision", "error", "role"}

_THINKING = re.compile(r"^[ \t]*(?:<(think|thinking)>.*?(?:</\1>|\Z)\s*)+", re.M | re.S)
_OPENED_BY_TEMPLATE = re.compile(r"\A(?![{\[])(?:(?!<think>).)*?(?<![ `])</think>\s*", re.S)
_STREAM_START = re.compile(r'\s*([{\["]|\w{0,5}:)')


class Unreadable(ValueError):
    """A reply in goldgate's own form that breaks its rules."""


def read_value(value: Any) -> Message | None:
    """Return the reply in a value that an agent returned, or None if it is the agent's own data.

    Raises Unreadable.
    """
    return _read_in_dialect(value) or (_read_envelope(value) if isinstance(value, dict) else None)


def events_in(text: str, content_type: str = "") -> list[Any] | None:
    """Return the events of a streamed reply, or None if the text is no stream."""
    # Few servers declare a stream in its content type, so the text itself is examined too.
    if "event-stream" not in content_type and not _STREAM_START.match(text):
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
    is_stream = declared or _read_stream_in_dialect(events) or ad_hoc_streams.are_events(events)
    return events if is_stream else None


def read_stream(events: list[Any]) -> Message | None:
    """Return the reply that the events make up, or None if they have no text, call or error."""
    parsed = _read_stream_in_dialect(events) or ad_hoc_streams.stream(events)
    if error := next(filter(None, map(error_in, events)), None):
        parsed = parsed or Message()
        parsed.error = error
    elif parsed and isinstance(events[0], dict) and frames.is_cut_short(events[-1]):
        parsed.error = CUT_SHORT
    return parsed


def conversation(value: Any) -> list[Message]:
    """Return the messages in a list, without items that no user sees, such as reasoning."""
    return list(filter(None, map(any_message, value))) if isinstance(value, list) else []


def any_message(data: Any) -> Message | None:
    """Return one message of a conversation, in any dialect. None if it is no message."""
    if isinstance(data, list) and len(data) == 2 and isinstance(data[0], str):
        data = {"role": data[0], "content": data[1]}  # LangChain's shorthand
    elif not role_of(data) and at(data, "content.parts") is not None:
        data = mapping(data, "content")  # an event of Google's ADK
    parsed = langchain.message(data) or pydantic_ai.message(data) or read_message(data)
    return parsed if parsed and parsed.role in _ROLES else None


def without_thinking(text: str) -> str:
    """Return the text without the <think> blocks that open models write into it.

    A tag in mid-sentence stays, since it is being talked about.
    """
    if "think" not in text:
        return text
    return _THINKING.sub("", _OPENED_BY_TEMPLATE.sub("", text))


def _read_in_dialect(value: Any) -> Message | None:
    if isinstance(value, list):
        return read_parts(value) if is_content(value) else _read_transcript(value)
    if not isinstance(value, dict):
        return None
    found = (dialect.reply(value) for dialect in _REPLY_DIALECTS)
    return next(filter(None, found), None) or _read_assistant_message(value)


def _read_transcript(value: Any) -> Message | None:
    """Return the last turn of a list of messages, or None if the list is no conversation."""
    messages = conversation(value)
    has_spoken = any(each.role == "assistant" and (each.text or each.calls) for each in messages)
    # Only the Responses API puts other things among its messages, and it types them.
    if not has_spoken or len(messages) < sum(not string(item, "type") for item in value):
        return None
    parsed = last_turn(messages)
    parsed.lists_calls = len(messages) > 1
    return parsed


def _read_assistant_message(data: Data) -> Message | None:
    """Return an assistant's message, bare or as Ollama wraps it. None for anything else."""
    if "output" in data:
        return None
    given = mapping(data, "message") or data
    parsed = any_message(given)
    if not parsed or parsed.role != "assistant":
        return None
    if not parsed.text and (_has_text_key(data) or not (parsed.calls or "content" in given)):
        return None
    # LangChain writes an empty list on every message, also the last of many steps.
    has_list = at(given, "toolCalls") is not None and not langchain.fields(given)
    has_steps = any(part.get("type") == "step-start" for part in objects(at(data, "parts")))
    parsed.lists_calls = has_list or has_steps
    return _with_model_and_usage(parsed, data)


def _has_text_key(data: Data) -> bool:
    return bool(string(data, *_TEXT_KEYS))


def _read_envelope(data: Data) -> Message | None:
    """Read goldgate's own form of reply, a graph's state, or an answer that comes with sources."""
    steps = at(data, "intermediateSteps")
    transcript = _read_transcript(data.get("messages"))
    parsed = transcript or join_messages(langchain.intermediate_steps(steps))
    parsed.lists_calls = bool(parsed.text or parsed.calls) or isinstance(steps, list)
    output, calls = at(data, *_OUTPUT_KEYS), at(data, "toolCalls")
    rest = {key: value for key, value in data.items() if key not in _METADATA_KEYS}
    if data.get("error") and not (output or parsed.text):
        return Message(error=as_text(data["error"]))
    if output is not None:
        inner = _read_in_dialect(output) or _read_transcript(at(output, "messages"))
        parsed = inner if inner and not parsed.lists_calls else parsed
        parsed.text = inner.text if inner else as_text(output)
    elif _has_text_key(data) and (calls is not None or _has_sources(data) or _ends_with_user(data)):
        parsed.text = _answer_among(rest)
        parsed.data = as_text(data) if _has_sources(data) else None
    elif parsed.lists_calls or (calls and "output" in data):
        pass  # the text is the transcript's, or there are only calls
    elif calls:
        parsed.text = _answer_among(rest)
    elif "output" in data or calls is not None or (data and not rest and "error" in data):
        raise Unreadable('the reply has no "output"')
    else:
        return None
    if calls is not None:
        parsed.calls = read_calls(_validated_calls(calls))
        parsed.lists_calls = parsed.states_calls = True
    return _with_model_and_usage(parsed, data)


def _has_sources(data: Data) -> bool:
    return any(isinstance(data.get(key), list) for key in _SOURCE_KEYS)


def _ends_with_user(data: Data) -> bool:
    """Return whether the messages end with the user's, so that the answer is under another key."""
    messages = conversation(data.get("messages"))
    return bool(messages) and messages[-1].role == "user"


def _answer_among(data: Data) -> str:
    """Return what is left without the sources and the input: its one text, or else its JSON."""
    rest = {key: value for key, value in data.items() if key not in _SOURCE_KEYS | _INPUT_KEYS}
    text = string(rest, *_TEXT_KEYS)
    return text if text and len(rest) == 1 else as_text(rest) if rest else ""


def _validated_calls(calls: Any) -> list[Any]:
    if not isinstance(calls, list):
        raise Unreadable('"tool_calls" is not a list')
    for call in calls:
        if not read_call(call):
            raise Unreadable(f"a tool call has no name: {as_text(call)}")
    return calls


def _with_model_and_usage(parsed: Message, data: Data) -> Message:
    parsed.model = as_text(data["model"]) if data.get("model") else parsed.model
    parsed.usage = _read_usage(data.get("usage")) or parsed.usage
    return parsed


def _read_usage(given: Any) -> Usage | None:
    """Return the usage that an agent passes on from any library."""
    # Spellings overlap, so the right reader is the one that finds the most.
    if not given:
        return None
    names = ("input", "output", "cache_read", "cache_write")
    own = make_usage(*(count(given, f"{name}_tokens") for name in names), cache_is_separate=True)
    found = [*(each.usage(given) for each in (*_USAGE_DIALECTS, anthropic_messages, bedrock)), own]
    return max(
        filter(None, found),
        key=lambda usage: (usage.all_input_tokens - usage.input_tokens, usage.output_tokens > 0),
        default=None,
    )


def _read_stream_in_dialect(events: list[Any]) -> Message | None:
    # A route may give a name of its own to the events that it passes on.
    inner = [mapping(e, "data") if e.keys() == {"event", "data"} else e for e in objects(events)]
    found = (dialect.stream(inner) for dialect in _STREAM_DIALECTS)
    return next(filter(None, found), None) or langchain.stream(events)
