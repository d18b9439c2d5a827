"""Matching a tool's arguments, or an end state, against what a case lists.

What a case lists is JSON data, in which an object such as {"$regex": "^a"} is a *matcher*.
"""

from collections.abc import Callable, Iterable, Iterator, Sequence
from functools import partial
from typing import Any, NamedTuple, TypeVar

from goldgate.checks import text
from goldgate.checks.text import read_pattern, search_as_read, search_for_ban
from goldgate.config import fields

MISSING: Any = object()
A = TypeVar("A")
B = TypeVar("B")


def matches(wanted: Any, given: Any, in_list: bool = False, *, is_ban: bool = False) -> bool:
    return next(mismatches(wanted, given, in_list=in_list, is_ban=is_ban), None) is None


def mismatches(
    wanted: Any, given: Any, path: str = "", in_list: bool = False, *, is_ban: bool = False
) -> Iterator[tuple[str, Any, Any]]:
    """Yield (path, wanted, given) for each place that differs.

    A given object may have more keys than the wanted one, unless it is inside a list.
    """
    if _is_matcher(wanted):
        matchers = _BAN_MATCHERS if is_ban else _MATCHERS
        if not all(matchers[name].test(operand, given) for name, operand in wanted.items()):
            yield path, wanted, given
    elif isinstance(wanted, dict) and isinstance(given, dict):
        for key in wanted | given if in_list else wanted:
            pair = wanted.get(key, MISSING), given.get(key, MISSING)
            yield from mismatches(*pair, f"{path}.{key}" if path else key, in_list, is_ban=is_ban)
    elif isinstance(wanted, list) and isinstance(given, list) and len(wanted) == len(given):
        for index, item in enumerate(wanted):
            yield from mismatches(item, given[index], f"{path}[{index}]", True, is_ban=is_ban)
    elif not is_same(wanted, given):
        yield path, wanted, given


def narrows(strong: Any, weak: Any, in_list: bool = False) -> bool:
    """Return True only if every value that matches `strong` also matches `weak`."""
    if _is_matcher(strong):
        return _is_matcher(weak) and all(
            name in strong and _MATCHERS[name].narrows(strong[name], operand)
            for name, operand in weak.items()
        )
    if _is_matcher(weak):
        return not isinstance(strong, dict) and not _has_matcher(strong) and matches(weak, strong)
    if isinstance(strong, dict) and isinstance(weak, dict):
        has_keys = strong.keys() == weak.keys() if in_list else strong.keys() >= weak.keys()
        return has_keys and all(narrows(strong[key], weak[key], in_list) for key in weak)
    if isinstance(strong, list) and isinstance(weak, list) and len(strong) == len(weak):
        return all(narrows(a, b, in_list=True) for a, b in zip(strong, weak, strict=True))
    return is_same(strong, weak)


def is_same(one: Any, other: Any) -> bool:
    """Return whether two JSON values are equal: 250 is 250.0, but true is not 1."""
    if one != other:
        return False
    if isinstance(one, dict):
        return all(is_same(item, other[key]) for key, item in one.items())
    if isinstance(one, list | tuple):
        return all(map(is_same, one, other))
    return isinstance(one, bool) == isinstance(other, bool)


def pairs_off(wanted: Sequence[A], given: Sequence[B], fits: Callable[[A, B], bool]) -> bool:
    """Return whether each wanted item fits a different given item."""
    # This is bipartite matching, by augmenting paths.
    options = [[at for at, item in enumerate(given) if fits(each, item)] for each in wanted]
    owners: dict[int, int] = {}

    def assign(index: int, tried: set[int]) -> bool:
        for at in sorted(options[index], key=owners.__contains__):
            if at not in tried:
                tried.add(at)
                if at not in owners or assign(owners[at], tried):
                    owners[at] = index
                    return True
        return False

    return all(assign(index, set()) for index in range(len(wanted)))


def read_wanted(value: Any) -> Any:
    """Return the value. Raises ValueError for a matcher that is unknown or malformed."""
    # In a ban, such a matcher would silently never match.
    if not _is_matcher(value):
        for item in _children(value):
            read_wanted(item)
        return value
    for name, operand in value.items():
        if name not in _MATCHERS:
            literal = 'for data that is spelt so, write {"$equals": ...} around the object'
            advice = fields.advice(name, _MATCHERS, literal)
            raise ValueError(f'"{name}" is not a matcher; {advice}')
        if not _MATCHERS[name].accepts(operand):
            raise ValueError(f"{name} takes {_MATCHERS[name].takes}")
        if name != "$equals":
            read_wanted(operand)
    return value


# Matchers


def _is_matcher(value: Any) -> bool:
    return isinstance(value, dict) and any(key.startswith("$") for key in value)


def _has_matcher(value: Any) -> bool:
    return _is_matcher(value) or any(map(_has_matcher, _children(value)))


def _children(value: Any) -> Iterable[Any]:
    return value.values() if isinstance(value, dict) else value if isinstance(value, list) else ()


def _is_number(value: Any) -> bool:
    return type(value) in (int, float)


def _contains(part: Any, given: Any, *, is_ban: bool = False) -> bool:
    if isinstance(given, list):
        return any(matches(part, item, is_ban=is_ban) for item in given)
    is_text = isinstance(given, str) and (isinstance(part, str) or _is_number(part))
    return is_text and (text.contains_banned_phrase if is_ban else text.contains_phrase)(
        given, str(part)
    )


def _in_any_order(items: list[Any], given: Any) -> bool:
    is_as_long = isinstance(given, list) and len(given) == len(items)
    return is_as_long and pairs_off(items, given, lambda a, b: matches(a, b, in_list=True))


def _is_range(ends: Any) -> bool:
    is_pair = isinstance(ends, list) and len(ends) == 2 and all(map(_is_number, ends))
    return is_pair and bool(ends[0] <= ends[1])


class _Matcher(NamedTuple):
    takes: str  # its operand, in words for an error
    accepts: Callable[[Any], bool]  # whether an operand is valid
    test: Callable[[Any, Any], bool]  # of its operand and the given value
    narrows: Callable[[Any, Any], bool] = is_same  # of a stronger operand and a weaker one


_MATCHERS = {
    "$contains": _Matcher("a phrase, or an item of a list", lambda part: part != "", _contains),
    "$regex": _Matcher(
        "a regular expression",
        lambda pattern: isinstance(pattern, str) and bool(read_pattern(pattern)),
        lambda pattern, given: isinstance(given, str) and search_as_read(pattern, given),
    ),
    "$between": _Matcher(
        "two numbers, [low, high]",
        _is_range,
        lambda ends, given: _is_number(given) and ends[0] <= given <= ends[1],
        lambda inner, outer: outer[0] <= inner[0] and inner[1] <= outer[1],
    ),
    "$any_order": _Matcher(
        "a list",
        lambda items: isinstance(items, list),
        _in_any_order,
        lambda strong, weak: (
            len(strong) == len(weak) and pairs_off(weak, strong, lambda a, b: narrows(b, a, True))
        ),
    ),
    "$equals": _Matcher("any value", lambda _: True, is_same),
}
# A ban matches more broadly than a demand, so that a doubtful answer fails either way.
_BAN_MATCHERS = _MATCHERS | {
    "$contains": _MATCHERS["$contains"]._replace(test=partial(_contains, is_ban=True)),
    "$regex": _MATCHERS["$regex"]._replace(
        test=lambda pattern, given: isinstance(given, str) and search_for_ban(pattern, given)
    ),
}
