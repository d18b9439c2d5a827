"""What it means for a phrase, an argument or an order of calls to match."""

import unicodedata
from collections.abc import Iterable, Iterator
from typing import Any

MISSING: Any = object()

# Models write typographic quotes where people type straight ones.
_QUOTES = str.maketrans("‘’“”", "''\"\"")


def fold(text: str) -> str:
    """Text without regard to case, Unicode form or the shape of quotes."""
    if text.isascii():
        return text.lower()
    folded = unicodedata.normalize("NFKC", text).casefold()
    return unicodedata.normalize("NFKC", folded).translate(_QUOTES)


def mismatches(
    wanted: Any, given: Any, path: str = "", in_list: bool = False
) -> Iterator[tuple[str, Any, Any]]:
    """Each (path, wanted, given) that differs. Objects may hold more keys, but a list is exact."""
    if isinstance(wanted, dict) and isinstance(given, dict):
        for key in wanted | given if in_list else wanted:
            pair = wanted.get(key, MISSING), given.get(key, MISSING)
            yield from mismatches(*pair, f"{path}.{key}" if path else key, in_list)
    elif isinstance(wanted, list) and isinstance(given, list) and len(wanted) == len(given):
        for index, item in enumerate(wanted):
            yield from mismatches(item, given[index], f"{path}[{index}]", in_list=True)
    elif wanted != given or isinstance(wanted, bool) != isinstance(given, bool):
        yield path, wanted, given


def is_subset(wanted: Any, given: Any) -> bool:
    return next(mismatches(wanted, given), None) is None


def is_same(one: Any, other: Any) -> bool:
    """Equality of JSON data: 250 is 250.0, but true is not 1."""
    return bool(one == other) and is_subset(one, other)


def is_subsequence(wanted: Iterable[str], given: Iterable[str]) -> bool:
    remaining = iter(given)
    return all(name in remaining for name in wanted)
