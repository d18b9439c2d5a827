"""Reading JSON that others wrote: a part that is missing or of the wrong type is just absent."""

import functools
import json
import re
from typing import Any

from goldgate.records import limits

Data = dict[str, Any]


def parse(text: str) -> Any:
    """Parse JSON as loggers write it, with NaN and Infinity as None. Raises ValueError."""
    try:
        value = json.loads(text, parse_constant=lambda _: None)
    except RecursionError:
        raise ValueError("nested too deeply") from None
    if limits.too_deep(value):
        raise ValueError("nested too deeply")
    return value


def unpack(value: Any) -> Any:
    """Return the object or list that a JSON string holds. Any other value is returned as it is."""
    if isinstance(value, str) and value.lstrip().startswith(("{", "[")):
        try:
            return parse(value)
        except ValueError:
            return value
    return value


def at(data: Any, *paths: str) -> Any:
    """Return the value at the first of these dotted paths that has one, or None.

    A key in camel case finds its snake case too: `at({"a": {"tool_calls": []}}, "a.toolCalls")`.
    """
    for path in paths:
        value = data
        for key, snake in _spellings(path):
            value = value.get(key, value.get(snake)) if isinstance(value, dict) else None
        if value is not None:
            return value
    return None


def string(data: Any, *paths: str) -> str:
    """Return the first text at these paths that is not empty, or ""."""
    for path in paths:
        if (value := at(data, path)) and isinstance(value, str):
            return value
    return ""


def count(data: Any, *paths: str) -> int:
    """Return the first positive integer at these paths, or 0."""
    for path in paths:
        if type(value := at(data, path)) is int and value > 0:
            return value
    return 0


def mapping(data: Any, *paths: str) -> Data:
    """Return the first object at these paths, or {}."""
    found = (at(data, path) for path in paths)
    return next((value for value in found if isinstance(value, dict)), {})


def objects(value: Any) -> list[Data]:
    """Return the objects in a list. Any other value has none."""
    return [item for item in value if isinstance(item, dict)] if isinstance(value, list) else []


@functools.cache
def _spellings(path: str) -> list[tuple[str, str]]:
    return [(key, re.sub("(?<=[a-z])(?=[A-Z])", "_", key).lower()) for key in path.split(".")]
