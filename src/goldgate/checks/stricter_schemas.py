"""Whether one JSON Schema is provably at least as strict as another."""

import json
import operator
from collections.abc import Callable
from typing import Any

from goldgate.checks.matching import is_same

NOTES = {"title", "description", "$comment", "examples", "default"}


def implies(new: Any, old: Any) -> bool:
    """True only if all that `new` accepts, `old` accepts too. False also means "cannot tell"."""
    # A reference can put any part of a schema under a `not`.
    return is_same(new, old) or ('ref"' not in json.dumps([new, old]).lower() and _within(new, old))


def _within(new: Any, old: Any) -> bool:
    if new is False or old is True or is_same(new, old):
        return True
    if not (isinstance(new, dict) and isinstance(old, dict)):
        return False
    if any(key.startswith("unevaluated") for key in old):
        return False
    # Naming a further property exempts it from `additionalProperties`.
    named = new.get("properties", {}).keys() - old.get("properties", {}).keys()
    if named and old.get("additionalProperties", True) is not True:
        return False
    return all(_keyword_holds(key, new, old) for key in (new.keys() | old.keys()) - NOTES)


def _keyword_holds(key: str, new: dict[str, Any], old: dict[str, Any]) -> bool:
    if key not in new:
        return False
    if key not in old:
        return key in _STRICTER
    return _STRICTER.get(key, is_same)(new[key], old[key])


def _among(few: Any, many: Any) -> bool:
    few, many = (each if isinstance(each, list) else [each] for each in (few, many))
    return all(any(is_same(item, other) for other in many) for item in few)


_STRICTER: dict[str, Callable[[Any, Any], bool]] = {
    "type": _among,
    "enum": _among,
    "required": lambda new, old: _among(old, new),
    "properties": lambda new, old: all(_within(new.get(key, True), old[key]) for key in old),
    "items": _within,
    "additionalProperties": _within,
    **dict.fromkeys(("const", "pattern", "uniqueItems"), is_same),
    **dict.fromkeys(("minimum", "minLength", "minItems", "minProperties"), operator.ge),
    **dict.fromkeys(("maximum", "maxLength", "maxItems", "maxProperties"), operator.le),
}
