"""Every string in a record or in plain data, with the key of the table that holds it."""

import copy
import dataclasses
from collections.abc import Callable, Iterator
from typing import Any

from msgspec import Struct
from msgspec.structs import replace

Change = Callable[[str, str], str]  # given a string, and its key or ""


def map_strings(value: Any, change: Change, key: str = "") -> Any:
    """Whatever holds no changed string stays the same object. A number under a key may change."""
    if isinstance(value, str):
        return value if (changed := change(value, key)) == value else changed
    if value is None or isinstance(value, bool | float):
        return value
    if isinstance(value, int):
        return value if not key or (text := change(str(value), key)) == str(value) else text
    if isinstance(value, dict):
        table = {
            map_strings(name, change): map_strings(item, change, _key(name))
            for name, item in value.items()
        }
        same = all(name in table and table[name] is item for name, item in value.items())
        return value if same else table
    if isinstance(value, list | tuple | set | frozenset):
        items = [map_strings(item, change, key) for item in value]
        same = all(new is old for new, old in zip(items, value, strict=True))
        return value if same else getattr(value, "_make", type(value))(items)
    fields = ((name, getattr(value, name)) for name in _field_names(value))
    news = {name: new for name, old in fields if (new := map_strings(old, change)) is not old}
    return _replaced(value, news) if news else value


def fields_in(value: Any) -> Iterator[tuple[str, str]]:
    """Each string that a table holds, with its key."""
    waiting = [("", value)]
    while waiting:
        key, value = waiting.pop()
        if isinstance(value, str):
            if key:
                yield key, value
        elif isinstance(value, dict):
            waiting += ((_key(name), item) for name, item in value.items())
        elif isinstance(value, list | tuple):
            waiting += ((key, item) for item in value)
        elif value is not None:
            waiting += (("", getattr(value, name)) for name in _field_names(value))


def _key(name: object) -> str:
    return name if isinstance(name, str) else ""


def _field_names(value: object) -> tuple[str, ...]:
    if isinstance(value, Struct):
        return value.__struct_fields__
    is_record = dataclasses.is_dataclass(value)
    return tuple(each.name for each in dataclasses.fields(value)) if is_record else ()  # type: ignore[arg-type]


def _replaced(record: Any, news: dict[str, Any]) -> Any:
    if isinstance(record, Struct):
        return replace(record, **news)
    record = copy.copy(record)
    for name, value in news.items():
        object.__setattr__(record, name, value)  # it may be frozen
    return record
