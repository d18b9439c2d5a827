"""What each kind of function is called with. It says what it wants by its parameters' names."""

from __future__ import annotations

import inspect
import sys
from collections.abc import Callable
from typing import Any

from . import frameworks

_SESSION = ("session_id", "thread_id", "conversation_id")  # other names for it
_HISTORY = ("history", "chat_history")  # the messages before the question
_continued: set[str] = set()  # the sessions of a function that keeps conversations itself


def parameters(function: Callable[..., Any], _: object = None) -> list[str]:
    return [*inspect.signature(function).parameters]


def call_agent(function: Callable[..., Any], data: dict[str, Any]) -> Any:
    first, *others = parameters(function) or [""]
    if not first or (first == "config" and not others and "langgraph" in sys.modules):
        return _call_made(function({}) if first else function(), data)
    data = data | _by_other_names(function, data)
    question, taken = data.pop("input"), {name for name in others if name in data}
    leading = [data["session"]] if first in ("session", *_SESSION) and others else []
    if leading:  # as in chat(session_id, message)
        first, *others = others
    keeps = leading or not taken.isdisjoint(("session", *_SESSION))
    if first == "messages":
        question = data.pop("messages", [{"role": "user", "content": question}])
    elif "messages" in data and taken.isdisjoint(("messages", *_HISTORY)):
        remembers = data["session"] in _continued or len(data["messages"]) == 1
        if not (keeps and remembers):
            question = data["messages"]
    if keeps:
        _continued.add(data["session"])
    named = {name: value for name, value in data.items() if name in others}
    return function(*leading, question, **named)


def _by_other_names(function: Callable[..., Any], data: dict[str, Any]) -> dict[str, Any]:
    """A default of the function's own stands, unless a conversation needs the value."""
    values = dict.fromkeys(_SESSION, data["session"])
    values.update(dict.fromkeys(_HISTORY, data.get("messages", [])[:-1]))
    return {
        name: values[name]
        for name, each in inspect.signature(function).parameters.items()
        if name in values and (each.default is each.empty or data.get("is_conversation"))
    }


def _call_made(made: Any, data: dict[str, Any]) -> Any:
    """A function with no parameter for the question makes an agent, as in `langgraph.json`."""

    async def once_made() -> Any:
        return await _call_made(await made, data)

    if inspect.isawaitable(made):
        return once_made()
    if not frameworks.is_agent(made):
        raise TypeError("the function must take the input, or return an agent object")
    return call_agent(frameworks.as_function(made), data)


def call_hook(function: Callable[..., Any], data: dict[str, Any]) -> Any:
    given = {"context": None} | data
    required = {
        name
        for name, each in inspect.signature(function).parameters.items()
        if name in data or each.default is each.empty
    }
    return function(**{name: value for name, value in given.items() if name in required})


def call_check(function: Callable[..., Any], data: list[Any]) -> Any:
    return function(*data[: len(parameters(function))])


CALLS: dict[str, Callable[[Callable[..., Any], Any], Any]] = {
    "load": parameters,
    "agent": call_agent,
    "hook": call_hook,
    "check": call_check,
}
