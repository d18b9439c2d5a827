"""Walking over every string in a record or in plain data.

A report of 10,000 cases is walked several times, so values that can hold no string are skipped
early.
"""

import copy
import dataclasses
from collections.abc import Callable, Iterator, Sequence
from typing import Any

from msgspec import Struct
from msgspec.structs import astuple, replace

Rewrite = Callable[[str, str], str]  # given a string, and its key or ""

_LABELS = ("name", "key", "field", "selector", "label")
_NO_TEXT = frozenset({type(None), bool, int, float})
_NO_TABLE = _NO_TEXT | {str}


def map_strings(value: Any, change: Rewrite, key: str = "") -> Any:
    """Return the value with `change(string, key)` in place of each string, at any depth.

    `key` is the dict key that the string is under, or "". An integer under a key is passed as a
    string too, since it may be a PIN. Any part in which nothing changes stays the same object.
    """
    if isinstance(value, str):
        return value if (changed := change(value, key)) == value else changed
    if type(value) in _NO_TEXT:
        is_keyed = key and type(value) is int
        return text if is_keyed and (text := change(str(value), key)) != str(value) else value
    if isinstance(value, dict):
        table = {
            map_strings(name, change): map_strings(item, change, _key(name, value, key))
            for name, item in value.items()
        }
        same = all(name in table and table[name] is item for name, item in value.items())
        return value if same else table
    if isinstance(value, list | tuple | set | frozenset):
        items = [map_strings(item, change, key) for item in value]
        same = all(new is old for new, old in zip(items, value, strict=True))
        return value if same else getattr(value, "_make", type(value))(items)
    news = {
        name: new
        for name, old in zip(*_fields(value), strict=True)
        if type(old) not in _NO_TEXT and old and (new := map_strings(old, change)) is not old
    }
    return _replaced(value, news) if news else value


def fields_in(value: Any) -> Iterator[tuple[str, str]]:
    """Yield (key, string) for each string that is under a dict key, at any depth."""
    waiting = [("", value)]
    while waiting:
        key, value = waiting.pop()
        if isinstance(value, str):
            if key:
                yield key, value
        elif isinstance(value, dict):
            waiting += [(_key(name, value, key), item) for name, item in value.items()]
        elif isinstance(value, list | tuple):
            waiting += [(key, item) for item in value]
        elif type(value) not in _NO_TEXT:
            inner = _fields(value)[1]
            waiting += [("", each) for each in inner if type(each) not in _NO_TABLE and each]


def _key(name: object, table: dict[Any, Any], outer: str) -> str:
    """Return the key that describes `table[name]`.

    That is `name`, except in a form such as {"name": "password", "value": ...}, where the key of
    the value is "password".
    """
    if name == "value":
        name = next((table[each] for each in _LABELS if each in table), outer)
    return name if isinstance(name, str) else ""


def _fields(value: Any) -> tuple[Sequence[str], Sequence[Any]]:
    """Return the names and the values of a record's fields; none for anything else."""
    if isinstance(value, Struct):
        return value.__struct_fields__, astuple(value)
    fields = dataclasses.fields(value) if dataclasses.is_dataclass(value) else ()
    return [each.name for each in fields], [getattr(value, each.name) for each in fields]


def _replaced(record: Any, news: dict[str, Any]) -> Any:
    if isinstance(record, Struct):
        return replace(record, **news)
    record = copy.copy(record)
    for name, value in news.items():
        object.__setattr__(record, name, value)  # it may be frozen
    return record
