"""Finding a value in a record whose parts may be JSON written out as strings."""

import re
from typing import Any

from goldgate.config.fields import listed, snake_case
from goldgate.dialects.agent_replies import any_message, conversation
from goldgate.dialects.loose import Data, at, objects, unpack
from goldgate.dialects.messages import Message, last_turn_start
from goldgate.dialects.requests import read_request
from goldgate.records import limits
from goldgate.records.cases import Stimulus


def unpack_all(value: Any, depth: int = limits.NESTING) -> Any:
    value = unpack(value) if depth > 0 else value
    if isinstance(value, dict):
        return {key: unpack_all(item, depth - 1) for key, item in value.items()}
    return [unpack_all(item, depth - 1) for item in value] if isinstance(value, list) else value


def lookup(record: Data, path: str) -> Any:
    """A heading in any case, `a.b.0` or `a.b[-1]`. A key may itself hold dots."""
    spelt = snake_case(path)
    if headings := [key for key in record if snake_case(key) == spelt]:
        return record[path if path in record else headings[0]]
    return _descend(record, re.sub(r"\[(-?\d+)\]", r".\1", path).removeprefix("$").strip("."))


def first(record: Any, *paths: str) -> Any:
    """The first of these paths that holds something."""
    found = (_descend(record, path) for path in paths)
    return next((value for value in found if value not in (None, "", [], {})), None)


def _descend(value: Any, path: str) -> Any:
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
    key = path
    while key := key.rpartition(".")[0]:
        if key in value and (found := _descend(value[key], path[len(key) + 1 :])) is not None:
            return found
    return None


# The user's own words, out of whatever a library wrapped them in.


ASKED = ("question", "query", "user_message", "user_input", "prompt")
_ONE_VALUE = (*ASKED, "input", "message", "text", "contents", "task", "user_prompt", "args")
# What frameworks record beside the question.
_PLUMBING = re.compile(
    r"system(_prompt)?|instructions|model|agent|tools|stream(_\w+)?|run_\w+|config|callbacks"
    r"|(session|user|thread|conversation)_?id",
    re.IGNORECASE,
)
_TASK = re.compile(
    r"\s*Current Task: (.*?)\n\nThis is the expected criteria", re.DOTALL
)  # CrewAI's


def messages_in(value: Any) -> list[Message]:
    """The conversation in a message, a list of them, a graph's state or a request; else nothing."""
    value = unpack(value)
    if isinstance(value, list):
        return conversation(value) or conversation(next(iter(value), None))  # a batch of one
    if message := any_message(value) or any_message(at(value, "new_message")):
        return [message]
    if (inner := at(value, "messages", "contents", "input")) is None:
        return []
    return messages_in(inner) or (read_request(value).messages if "model" in value else [])


def holds_more_than_text(value: Any) -> bool:
    """Whether a message up to the last question has a name, a tool's call or a picture."""
    messages = [each for each in objects(unpack(value)) if each.keys() >= {"role", "content"}]
    while messages and messages[-1]["role"] != "user":
        messages.pop()
    return any(
        any(each[key] for key in each.keys() - {"role", "content"})
        or not all("text" in part for part in objects(each["content"]))
        for each in messages
    )


def has_several_parts(value: Any) -> bool:
    """Whether it is an object of several values, and neither a message nor a request to a model."""
    value = unpack(value)
    parts = [key for key in value if value[key]] if isinstance(value, dict) else []
    return len(parts) > 1 and "role" not in parts and "model" not in parts


def arguments(value: Any) -> Any:
    """What a tracing decorator recorded: the one argument, or else all of them."""
    value = unpack(value)
    if not isinstance(value, dict) or "args" not in value or value.keys() - {"args", "kwargs"}:
        return value
    args, named = listed(value["args"] or []), value.get("kwargs") or {}
    given = [*args, *(named.values() if isinstance(named, dict) else [named])]
    return given[0] if len(given) == 1 else value if args else named


def stimulus_in(value: Any, context: Any = None, roles: tuple[str, ...] = ()) -> Stimulus | None:
    """System prompts and tool results are the agent's own business, unless `roles` names them."""
    value = arguments(value)
    if not (messages := messages_in(value)):
        value = _bare(value)
        messages = messages_in(value)
    if not messages:
        blank = value in (None, [], {}) or (isinstance(value, str) and not value.strip())
        return None if blank else Stimulus(input=value, context=context)
    if len(messages) == 1 and messages[0].role in roles and messages[0].text:
        return Stimulus(input=messages[0].text, context=context)  # a prompt with no user's turn
    said = [
        {"role": each.role, "content": task[1] if (task := _TASK.match(each.text)) else each.text}
        for each in messages[: last_turn_start(messages)]
        if each.text and each.role in ("user", "assistant", *roles)
    ]
    if len(said) == 1:
        return Stimulus(input=said[0]["content"], context=context)
    return Stimulus(messages=said, context=context) if said else None


def _bare(value: Any) -> Any:
    if not isinstance(value, dict):
        return value
    filled = {key: item for key, item in value.items() if item not in (None, "", [], {})}
    own = {key: item for key, item in filled.items() if not _PLUMBING.fullmatch(key)}
    if len(own) == 1 and next(iter(own)) in _ONE_VALUE:
        return unpack(next(iter(own.values())))
    return value if own else None
