"""Python's values as JSON data."""

from __future__ import annotations

import enum
import json
import math
import os
from collections.abc import Mapping, Sequence, Set
from typing import Any

_AS_TEXT = ("datetime", "decimal", "fractions", "uuid")


def plain(value: Any) -> Any:
    if isinstance(value, enum.Enum):
        return plain(value.value)
    if isinstance(value, float) and not math.isfinite(value):
        return None
    if value is None or isinstance(value, (str, int, float)):
        return value
    if isinstance(value, (bytes, bytearray)):
        return value.decode(errors="replace")
    if hasattr(value, "model_dump") and not isinstance(value, type):
        return _dumped(value)
    if hasattr(value, "__dataclass_fields__"):
        return {name: plain(getattr(value, name)) for name in value.__dataclass_fields__}
    if isinstance(value, Mapping) or (type(value).__name__ == "Row" and hasattr(value, "keys")):
        return {_key(key): plain(item) for key, item in dict(value).items()}
    if isinstance(value, Set):
        return sorted(map(plain, value), key=str)
    if isinstance(value, Sequence):
        return [*map(plain, value)]
    if hasattr(value, "tolist"):  # numpy's arrays and numbers, and their like
        return plain(value.tolist())
    if type(value).__module__ in _AS_TEXT or isinstance(value, os.PathLike):
        return str(value)
    raise TypeError(f"the function returned a {type(value).__name__}, which is not JSON data")


def _dumped(model: Any) -> Any:
    try:
        return model.model_dump(mode="json")
    except ValueError:  # it holds something that pydantic does not know, such as an array
        return json.loads(json.dumps(model.model_dump(), default=_plain_or_text))


def _plain_or_text(value: Any) -> Any:
    try:
        return plain(value)
    except TypeError:  # such as the artifact of a tool, which no check reads
        return f"<{type(value).__name__}>"


def _key(key: Any) -> Any:
    found = plain(key)
    return str(found) if isinstance(found, (list, dict)) else found
