"""Calling a user's function with what its parameters name, and making a reply of its result."""

from __future__ import annotations

import enum
import inspect
import itertools
import json
import math
import os
import sys
from collections.abc import AsyncIterable, Awaitable, Callable, Iterator, Mapping, Sequence, Set
from typing import Any

from . import frameworks

_SESSION = ("session_id", "thread_id", "conversation_id")  # other names for `session`
_HISTORY = ("history", "chat_history")  # names for the messages before the question
# As many cannot fit in a reply, and a stream that never ends would fill the memory.
_MOST_CHUNKS = 1_000_000
_AS_TEXT = ("datetime", "decimal", "fractions", "uuid")  # modules whose values become strings

_sessions_seen: set[str] = set()  # by a function that takes the session, and so may keep a history


def call(kind: str, function: Callable[..., Any], data: Any) -> Any:
    """Return the reply to one call, or an awaitable of the reply where that takes waiting."""
    if kind == "agent":
        return _reply_of_agent(_call_agent(function, data))
    if kind == "hook":
        return _reply_of_function(_call_hook(function, data))
    if kind == "check":
        return _reply_of_function(function(*data[: len(_parameters(function))]))
    return {"value": _parameters(function)}  # of a "load"


# Arguments.


def _call_agent(function: Callable[..., Any], data: dict[str, Any]) -> Any:
    """Call an agent with the question first, and then whatever else its parameters name.

    A function that has no way to see a conversation's earlier turns gets all the messages in
    place of the question.
    """
    first, *others = _parameters(function) or [""]
    if not first or (first == "config" and not others and "langgraph" in sys.modules):
        return _call_made(function({}) if first else function(), data)
    data = {**data, **_under_other_names(function, data)}
    question, taken = data.pop("input"), {name for name in others if name in data}
    leading = [data["session"]] if first in ("session", *_SESSION) and others else []
    if leading:  # as in chat(session_id, message)
        first, *others = others
    takes_session = leading or not taken.isdisjoint(("session", *_SESSION))
    if first == "messages":
        question = data.pop("messages", [{"role": "user", "content": question}])
    elif "messages" in data and taken.isdisjoint(("messages", *_HISTORY)):
        has_seen_history = data["session"] in _sessions_seen or len(data["messages"]) == 1
        if not (takes_session and has_seen_history):
            question = data["messages"]
    if takes_session:
        _sessions_seen.add(data["session"])
    named = {name: value for name, value in data.items() if name in others}
    return function(*leading, question, **named)


def _under_other_names(function: Callable[..., Any], data: dict[str, Any]) -> dict[str, Any]:
    """Return the session and the history under the function's names, such as `thread_id`.

    A parameter keeps its default, unless a conversation needs the value.
    """
    values = dict.fromkeys(_SESSION, data["session"])
    values.update(dict.fromkeys(_HISTORY, data.get("messages", [])[:-1]))
    return {
        name: values[name]
        for name, each in inspect.signature(function).parameters.items()
        if name in values and (each.default is each.empty or data.get("is_conversation"))
    }


def _call_made(made: Any, data: dict[str, Any]) -> Any:
    """Call the agent object that a factory has returned, such as one in `langgraph.json`."""

    async def once_made() -> Any:
        return await _call_made(await made, data)

    if inspect.isawaitable(made):
        return once_made()
    if not frameworks.is_agent(made):
        raise TypeError("the function must take the input, or return an agent object")
    return _call_agent(frameworks.as_function(made), data)


def _call_hook(function: Callable[..., Any], data: dict[str, Any]) -> Any:
    given = {"context": None, **data}
    wanted = {
        name
        for name, each in inspect.signature(function).parameters.items()
        if name in data or each.default is each.empty
    }
    return function(**{name: value for name, value in given.items() if name in wanted})


def _parameters(function: Callable[..., Any]) -> list[str]:
    return [*inspect.signature(function).parameters]


# Results.


def _reply_of_function(value: Any) -> Any:
    if inspect.isawaitable(value):
        return _then(value, _reply_of_function)
    return {"value": _json_data(value)}


def _reply_of_agent(value: Any) -> Any:
    value = frameworks.unwrapped(value)
    if inspect.isawaitable(value):
        return _then(value, _reply_of_agent)
    if hasattr(value, "status_code") and hasattr(value, "media_type"):
        return _reply_of_response(value)
    if isinstance(value, Iterator):
        return _reply_of_chunks([*itertools.islice(value, _MOST_CHUNKS)])
    if isinstance(value, AsyncIterable):
        return _then(_collected(value), _reply_of_chunks)
    return {"value": _json_data(value)}


def _reply_of_chunks(chunks: list[Any]) -> dict[str, Any]:
    if len(chunks) == _MOST_CHUNKS:
        return {"too_long": True}
    if chunks and all(isinstance(chunk, bytes) for chunk in chunks):
        chunks = [b"".join(chunks)]  # a character may lie across two
    return {"chunks": _json_data(chunks)}


async def _reply_of_response(response: Any) -> dict[str, Any]:
    """Return the reply for a Starlette response, which a FastAPI route returns."""
    is_stream = hasattr(response, "body_iterator")
    chunks = await _collected(response.body_iterator) if is_stream else [response.body]
    body = b"".join(each.encode() if isinstance(each, str) else each for each in chunks)
    text = body.decode(response.charset, errors="replace")
    if response.status_code >= 300:
        busy = response.status_code in (429, 529)
        return {"error": f"HTTP {response.status_code}: {text}", "busy": busy}
    return {"body": text, "content_type": response.media_type or "text/plain"}


async def _collected(stream: AsyncIterable[Any]) -> list[Any]:
    chunks = []
    async for chunk in stream:
        chunks.append(chunk)
        if len(chunks) == _MOST_CHUNKS:
            break
    return chunks


async def _then(awaitable: Awaitable[Any], read: Callable[[Any], Any]) -> Any:
    """Return the reply that `read` makes of the awaited value."""
    reply = read(await awaitable)
    return await reply if inspect.isawaitable(reply) else reply


def _json_data(value: Any) -> Any:
    """Return the value as JSON data. Raises TypeError if it has no such form."""
    if isinstance(value, enum.Enum):
        return _json_data(value.value)
    if isinstance(value, float) and not math.isfinite(value):
        return None
    if value is None or isinstance(value, (str, int, float)):
        return value
    if isinstance(value, (bytes, bytearray)):
        return value.decode(errors="replace")
    if hasattr(value, "model_dump") and not isinstance(value, type):
        return _dumped(value)
    if hasattr(value, "__dataclass_fields__"):
        return {name: _json_data(getattr(value, name)) for name in value.__dataclass_fields__}
    if isinstance(value, Mapping) or (type(value).__name__ == "Row" and hasattr(value, "keys")):
        return {_json_key(key): _json_data(item) for key, item in dict(value).items()}
    if isinstance(value, Set):
        return sorted(map(_json_data, value), key=str)
    if isinstance(value, Sequence):
        return [*map(_json_data, value)]
    if hasattr(value, "tolist"):  # numpy's arrays and numbers, and their like
        return _json_data(value.tolist())
    if type(value).__module__ in _AS_TEXT or isinstance(value, os.PathLike):
        return str(value)
    raise TypeError(f"the function returned a {type(value).__name__}, which is not JSON data")


def _dumped(model: Any) -> Any:
    try:
        return model.model_dump(mode="json")
    except ValueError:  # it holds something that pydantic does not know, such as an array
        return json.loads(json.dumps(model.model_dump(), default=_json_or_type_name))


def _json_or_type_name(value: Any) -> Any:
    try:
        return _json_data(value)
    except TypeError:  # such as the artifact of a tool, which no check reads
        return f"<{type(value).__name__}>"


def _json_key(key: Any) -> Any:
    found = _json_data(key)
    return str(found) if isinstance(found, (list, dict)) else found
