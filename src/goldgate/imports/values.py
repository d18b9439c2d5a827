"""Finding values in a record that another program wrote: by their path, and the user's question.

Any part of such a record may be JSON that was written out as a string.
"""

import re
from collections.abc import Sequence
from typing import Any

from goldgate.config.fields import listed, snake_case
from goldgate.dialects.agent_replies import any_message, conversation
from goldgate.dialects.loose import Data, at, objects, unpack
from goldgate.dialects.messages import Message, last_turn_start
from goldgate.dialects.requests import read_request
from goldgate.records import limits
from goldgate.records.cases import Stimulus

QUESTION_KEYS = ("question", "query", "user_message", "user_input", "prompt")
_WRAPPER_KEYS = (
    *QUESTION_KEYS,
    "input",
    "message",
    "text",
    "contents",
    "task",
    "user_prompt",
    "args",
)
# What frameworks record beside the question.
_FRAMEWORK_KEYS = re.compile(
    r"system(_prompt)?|instructions|model|agent|tools|stream(_\w+)?|run_\w+|config|callbacks"
    r"|(session|user|thread|conversation)_?id",
    re.IGNORECASE,
)
_CREWAI_TASK = re.compile(r"\s*Current Task: (.*?)\n\nThis is the expected criteria", re.DOTALL)


def lookup(record: Data, path: str) -> Any:
    """Return the value under a heading in any case, or at a path such as `a.b.0` or `a.b[-1]`."""
    spelt = snake_case(path)
    if headings := [key for key in record if snake_case(key) == spelt]:
        return record[path if path in record else headings[0]]
    return _descend(record, re.sub(r"\[(-?\d+)\]", r".\1", path).removeprefix("$").strip("."))


def gather(record: Data, paths: Sequence[str]) -> Any:
    """Return the value at the only path, or an object of the values at several; None if none."""
    if len(set(paths)) == 1:
        return lookup(record, paths[0])
    return as_object(record, paths) or None


def as_object(record: Data, paths: Sequence[str]) -> Data:
    """Return the values at these paths, each by its name. LangSmith's `input_city` gives `city`."""
    parts = {re.sub(r"(?i)^inputs?[._ ]", "", path): lookup(record, path) for path in paths}
    return {name: value for name, value in parts.items() if value is not None}


def first(record: Any, *paths: str) -> Any:
    """Return the value at the first of these exact paths that is not empty, or else None."""
    found = (_descend(record, path) for path in paths)
    return next((value for value in found if value not in (None, "", [], {})), None)


def unpack_all(value: Any, depth: int = limits.NESTING) -> Any:
    """Return the value with every string that holds a JSON object or list parsed."""
    value = unpack(value) if depth > 0 else value
    if isinstance(value, dict):
        return {key: unpack_all(item, depth - 1) for key, item in value.items()}
    return [unpack_all(item, depth - 1) for item in value] if isinstance(value, list) else value


def stimulus_in(value: Any, context: Any = None, roles: tuple[str, ...] = ()) -> Stimulus | None:
    """Return what the user asked, out of whatever a library wrapped it in. None if nothing.

    A conversation is kept up to the user's last message. Only the user's and the assistant's
    messages are kept, unless `roles` names more, such as "system".
    """
    value = traced_argument(value)
    if not (messages := messages_in(value)):
        value = _unwrapped(value)
        messages = messages_in(value)
    if not messages:
        blank = value in (None, [], {}) or (isinstance(value, str) and not value.strip())
        return None if blank else Stimulus(input=value, context=context)
    if len(messages) == 1 and messages[0].role in roles and messages[0].text:
        return Stimulus(input=messages[0].text, context=context)  # a prompt with no user's turn
    said = []
    for message in messages[: last_turn_start(messages)]:
        if message.text and message.role in ("user", "assistant", *roles):
            task = _CREWAI_TASK.match(message.text)
            said.append({"role": message.role, "content": task[1] if task else message.text})
    if len(said) == 1:
        return Stimulus(input=said[0]["content"], context=context)
    return Stimulus(messages=said, context=context) if said else None


def messages_in(value: Any) -> list[Message]:
    """Return the messages in a message, a list, a graph's state or a request; else []."""
    value = unpack(value)
    if isinstance(value, list):
        return conversation(value) or conversation(next(iter(value), None))  # a batch of one
    if message := any_message(value) or any_message(at(value, "new_message")):
        return [message]
    if (inner := at(value, "messages", "contents", "input")) is None:
        return []
    return messages_in(inner) or (read_request(value).messages if "model" in value else [])


def holds_more_than_text(value: Any) -> bool:
    """Return whether a message up to the last question has a name, a tool call or a picture."""
    messages = [each for each in objects(unpack(value)) if each.keys() >= {"role", "content"}]
    while messages and messages[-1]["role"] != "user":
        messages.pop()
    return any(
        any(each[key] for key in each.keys() - {"role", "content"})
        or not all("text" in part for part in objects(each["content"]))
        for each in messages
    )


def has_several_parts(value: Any) -> bool:
    """Return whether a value is an object of several values, and no message or model request."""
    value = unpack(value)
    parts = [key for key in value if value[key]] if isinstance(value, dict) else []
    return len(parts) > 1 and "role" not in parts and "model" not in parts


def traced_argument(value: Any) -> Any:
    """Return the only argument in a tracing decorator's `args` and `kwargs`, or else all of them.

    Any other value is returned as it is.
    """
    value = unpack(value)
    if not isinstance(value, dict) or "args" not in value or value.keys() - {"args", "kwargs"}:
        return value
    args, named = listed(value["args"] or []), value.get("kwargs") or {}
    given = [*args, *(named.values() if isinstance(named, dict) else [named])]
    if len(given) == 1:
        return given[0]
    return value if args else named


def _descend(value: Any, path: str) -> Any:
    """Return the value at a dotted path of keys and list indexes, or else None."""
    value = unpack(value)
    if isinstance(value, list):
        index, _, rest = path.partition(".")
        if not re.fullmatch(r"-?\d+", index) or not -len(value) <= int(index) < len(value):
            return None
        return _descend(value[int(index)], rest) if rest else value[int(index)]
    if not isinstance(value, dict):
        return None
    if path in value:
        return value[path]
    key = path  # a key may itself hold dots, so each prefix is tried, the longest first
    while key := key.rpartition(".")[0]:
        if key in value and (found := _descend(value[key], path[len(key) + 1 :])) is not None:
            return found
    return None


def _unwrapped(value: Any) -> Any:
    """Return the question in an object such as `{"query": "Hi", "model": "m"}`.

    An object with other keys of its own is returned whole, and one with only a framework's as None.
    """
    if not isinstance(value, dict):
        return value
    filled = {key: item for key, item in value.items() if item not in (None, "", [], {})}
    own = {key: item for key, item in filled.items() if not _FRAMEWORK_KEYS.fullmatch(key)}
    if len(own) == 1 and next(iter(own)) in _WRAPPER_KEYS:
        return unpack(next(iter(own.values())))
    return value if own else None
