"""What an agent returns, as its user would see it.

A reader takes only what has the marks of its dialect. All else is the agent's own data, which is
graded as JSON.
"""

import re
from typing import Any

from goldgate.dialects import (
    agents_sdk,
    ai_sdk,
    anthropic_messages,
    bedrock,
    frames,
    gemini,
    home_made,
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
    joined,
    last_turn,
    read_call,
    read_calls,
    read_message,
    read_parts,
    role_of,
    tokens,
)
from goldgate.dialects.model_replies import PROVIDERS
from goldgate.records.answers import Usage
from goldgate.records.cases import as_text

# A message or a conversation, in whichever dialect it is.


_ROLES = ("user", "assistant", "system", "tool")


def any_message(data: Any) -> Message | None:
    if isinstance(data, list) and len(data) == 2 and isinstance(data[0], str):
        data = {"role": data[0], "content": data[1]}  # LangChain's shorthand
    elif not role_of(data) and at(data, "content.parts") is not None:
        data = mapping(data, "content")  # an event of Google's ADK
    said = langchain.message(data) or pydantic_ai.message(data) or read_message(data)
    return said if said and said.role in _ROLES else None


def conversation(value: Any) -> list[Message]:
    """The messages in a list. Items that say nothing to the user, such as reasoning, go."""
    return list(filter(None, map(any_message, value))) if isinstance(value, list) else []


_WHOLE = (*PROVIDERS, bedrock, ai_sdk, pydantic_ai)
_COUNTED = (openai_responses, openai_chat, gemini, ai_sdk, langchain, pydantic_ai)

_OUTPUT = ("output", "finalOutput", "structuredResponse")
_TEXT = ("content", "text", "answer", "response", "reply", "result", "message", "generation")
_SOURCES = {"sources", "source_documents", "sourceDocuments", "source_nodes", "citations"}
_SOURCES |= {"context", "contexts", "documents"}
_ASKED = {"input", "question", "query", "chat_history", "messages"}
_ABOUT = {"tool_calls", "toolCalls", "model", "usage", "revision", "error", "role"}

_THINKING = re.compile(r"^[ \t]*(?:<(think|thinking)>.*?(?:</\1>|\Z)\s*)+", re.M | re.S)
_OPENED_BY_TEMPLATE = re.compile(r"\A(?![{\[])(?:(?!<think>).)*?(?<![ `])</think>\s*", re.S)


class Unreadable(ValueError):
    """A reply in goldgate's own form that breaks its rules."""


def without_thinking(text: str) -> str:
    """Open models think aloud in their text. A tag in mid-sentence is being talked about."""
    if "think" not in text:
        return text
    return _THINKING.sub("", _OPENED_BY_TEMPLATE.sub("", text))


def read_value(value: Any) -> Message | None:
    """None for the agent's own data."""
    return _native(value) or (_envelope(value) if isinstance(value, dict) else None)


def _native(value: Any) -> Message | None:
    if isinstance(value, list):
        return read_parts(value) if is_content(value) else _transcript(value)
    if not isinstance(value, dict):
        return None
    found = (dialect.reply(value) for dialect in _WHOLE)
    return next(filter(None, found), None) or _message(value)


def _transcript(value: Any) -> Message | None:
    messages = conversation(value)
    spoke = any(each.role == "assistant" and (each.text or each.calls) for each in messages)
    # Only the Responses API puts other things among its messages, and it types them.
    if not spoke or len(messages) < sum(not string(item, "type") for item in value):
        return None
    said = last_turn(messages)
    said.lists_calls = len(messages) > 1
    return said


def _message(data: Data) -> Message | None:
    """An assistant's message, bare or as Ollama wraps it."""
    if "output" in data:
        return None
    given = mapping(data, "message") or data
    said = any_message(given)
    if not said or said.role != "assistant" or not (said.text or said.calls or "content" in given):
        return None
    if _says_more(data) and not said.text:
        return None
    # LangChain writes an empty list on every message, also the last of many steps.
    said.lists_calls = at(given, "toolCalls") is not None and not langchain.fields(given)
    said.lists_calls |= any(part.get("type") == "step-start" for part in objects(at(data, "parts")))
    return _described(said, data)


def _says_more(data: Data) -> bool:
    return bool(string(data, *_TEXT))


def _envelope(data: Data) -> Message | None:
    """goldgate's own reply, a graph's state, or an answer that comes with its sources."""
    steps = at(data, "intermediateSteps")
    said = _transcript(data.get("messages")) or joined(langchain.intermediate_steps(steps))
    said.lists_calls = bool(said.text or said.calls) or isinstance(steps, list)
    output, calls = at(data, *_OUTPUT), at(data, "toolCalls")
    rest = {key: value for key, value in data.items() if key not in _ABOUT}
    if data.get("error") and not (output or said.text):
        return Message(error=as_text(data["error"]))
    if output is not None:
        inner = _native(output) or _transcript(at(output, "messages"))
        said = inner if inner and not said.lists_calls else said
        said.text = inner.text if inner else as_text(output)
    elif _says_more(data) and (calls is not None or _has_sources(data) or _was_asked(data)):
        said.text, said.data = _answer_among(rest), as_text(data) if _has_sources(data) else None
    elif said.lists_calls or (calls and "output" in data):
        pass
    elif calls:
        said.text = _answer_among(rest)
    elif "output" in data or calls is not None or (data and not rest and "error" in data):
        raise Unreadable('the reply has no "output"')
    else:
        return None
    if calls is not None:
        said.calls = read_calls(_checked(calls))
        said.lists_calls = said.states_calls = True
    return _described(said, data)


def _has_sources(data: Data) -> bool:
    return any(isinstance(data.get(key), list) for key in _SOURCES)


def _was_asked(data: Data) -> bool:
    """Whether it is a graph's state in which the answer has a key of its own."""
    messages = conversation(data.get("messages"))
    return bool(messages) and messages[-1].role == "user"


def _answer_among(data: Data) -> str:
    rest = {key: value for key, value in data.items() if key not in _SOURCES | _ASKED}
    text = string(rest, *_TEXT)
    return text if text and len(rest) == 1 else as_text(rest) if rest else ""


def _checked(calls: Any) -> list[Any]:
    if not isinstance(calls, list):
        raise Unreadable('"tool_calls" is not a list')
    for call in calls:
        if not read_call(call):
            raise Unreadable(f"a tool call has no name: {as_text(call)}")
    return calls


def _described(said: Message, data: Data) -> Message:
    said.model = as_text(data["model"]) if data.get("model") else said.model
    said.usage = _usage(data.get("usage")) or said.usage
    return said


def _usage(given: Any) -> Usage | None:
    """Passed on from any library, so the reader that finds the most in it is the right one."""
    if not given:
        return None
    names = ("input", "output", "cache_read", "cache_write")
    own = tokens(*(count(given, f"{name}_tokens") for name in names), apart=True)
    found = [*(each.usage(given) for each in (*_COUNTED, anthropic_messages, bedrock)), own]
    return max(
        filter(None, found),
        key=lambda usage: (usage.all_input_tokens - usage.input_tokens, usage.output_tokens > 0),
        default=None,
    )


# What an agent streams, as its user would see it.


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


def read_stream(events: list[Any]) -> Message | None:
    """None if nothing in it is text, a call or an error."""
    said = _in_dialect(events) or home_made.stream(events)
    if error := next(filter(None, map(error_in, events)), None):
        said = said or Message()
        said.error = error
    elif said and isinstance(events[0], dict) and frames.is_cut_short(events[-1]):
        said.error = CUT_SHORT
    return said


def _in_dialect(events: list[Any]) -> Message | None:
    # A route may give a name of its own to the events that it passes on.
    inner = [mapping(e, "data") if e.keys() == {"event", "data"} else e for e in objects(events)]
    found = (dialect.stream(inner) for dialect in _DIALECTS)
    return next(filter(None, found), None) or langchain.stream(events)
