"""Reading one value of a case or a setting, as people and spreadsheets write it.

Each reader returns the value in its proper type, or raises ValueError with the cause.
"""

import difflib
import re
from collections.abc import Callable, Collection
from typing import Any, Literal

Readers = dict[str, Callable[[Any], Any]]

Language = Literal["python", "node"]

FLAG_WORDS = ("true", "false", "yes", "no", "1", "0")
_QUOTED_LIST = re.compile(r"""\[(["'])\w.*\1\]""")
_AMOUNT = re.compile(r"\$?(\d*\.?\d+(?:[eE][-+]?\d\d?)?|0,\d+|\d+,\d\d?)")


def text(value: Any) -> str:
    """Return a string that is not blank. A number is taken as its digits."""
    if type(value) is str and value.strip():
        return value
    if isinstance(value, bool) or not isinstance(value, str | int | float):
        raise ValueError(f"expected text, not {_kind(value)}")
    if not str(value).strip():
        raise ValueError("is empty")
    return str(value)


def identifier(value: Any) -> str:
    """Return an id as text."""
    # A spreadsheet or pandas writes the id 7 as 7.0.
    whole = isinstance(value, float) and value.is_integer()
    return text(int(value) if whole else value).strip()


def listed(value: Any) -> list[Any]:
    """Return a list as it is, and any other value as a list of one."""
    return value if isinstance(value, list) else [value]


def texts(value: Any) -> tuple[str, ...]:
    """Return one text, or a list of them, as a tuple."""
    # A spreadsheet's cell turns a list into text, which would be searched for as it stands.
    if isinstance(value, str) and _QUOTED_LIST.fullmatch(value):
        raise ValueError(f"a list is written inside quotes; write {value} without them")
    return tuple(map(text, listed(value)))


def names(value: Any) -> tuple[str, ...]:
    """Return the names of tags or tools, splitting at commas, semicolons and line breaks."""
    return tuple(
        name for item in texts(value) for part in re.split("[,;\n]", item) if (name := part.strip())
    )


def flag(value: Any) -> bool:
    """Return the truth value of one of FLAG_WORDS, in any case."""
    word = str(value).strip().lower()
    if word not in FLAG_WORDS:
        raise ValueError(f"expected true or false, not {value!r}")
    return word in ("true", "yes", "1")


def count(value: Any) -> int:
    """Return a whole number from 0 up."""
    if type(value) is int and value >= 0:
        return value
    if not (number := re.fullmatch(r"\s*(\d+)(\.0+)?\s*", str(value))):
        raise ValueError(f"expected a whole number from 0 up, not {value!r}")
    return int(number[1])


def amount(value: Any) -> float:
    """Return a number from 0 up."""
    if type(value) in (int, float) and 0 <= value < 1e300:
        return float(value)
    # A spreadsheet writes 1.5 as "1,5" in many languages, and dollars with their sign.
    if not (number := _AMOUNT.fullmatch(str(value).strip())):
        raise ValueError(f"expected a number from 0 up, not {value!r}")
    return float(number[1].replace(",", "."))


def mapping(value: Any) -> dict[str, Any]:
    if not isinstance(value, dict):
        raise ValueError(f"expected an object, not {_kind(value)}")
    return value


def messages(value: Any) -> list[dict[str, Any]]:
    """Return a list of chat messages, each with a role and content."""
    turns = [mapping(turn) for turn in listed(value)]
    if not turns or any("role" not in turn or "content" not in turn for turn in turns):
        raise ValueError('expected a list of objects with "role" and "content"')
    return turns


def is_target(text: str) -> bool:
    """Return whether the text names a function: `module:function` or `path/file.ts:function`."""
    # A Next.js project has folders such as `(chat)` and `[id]`.
    return bool(re.fullmatch(r"[\w./@()\[\] -]+:[\w.$]+", text))


def language_of(target: str) -> Language:
    """Return the language of the function that a target names."""
    return "node" if re.search(r"\.[cm]?[jt]sx?:", target) else "python"


def read_each(record: dict[str, Any], readers: Readers) -> dict[str, Any]:
    """Return the fields that have a reader, each as read by it. An error names its field."""
    values = {}
    for name, value in record.items():
        if name in readers:
            try:
                values[name] = readers[name](value)
            except ValueError as error:
                raise ValueError(f"{name}: {error}") from None
    return values


def read_object(value: Any, readers: Readers, what: str) -> dict[str, Any]:
    """Return an object's fields, each as read by its reader.

    The object must have the first reader's key, and no key without a reader. `what` names the
    object in errors.
    """
    given = {key: item for key, item in mapping(value).items() if item is not None}
    *keys, last = (f'"{key}"' for key in readers)
    if unknown := given.keys() - readers.keys():
        raise ValueError(f'unknown key "{min(unknown)}"; {what} has {", ".join(keys)} and {last}')
    if next(iter(readers)) not in given:
        raise ValueError(f"{what} needs a {keys[0]}")
    return read_each(given, readers)


def claim_id(first_seen: dict[str, int], id_: str, line: int) -> None:
    """Add the id and its line to `first_seen`, or raise ValueError if it is there already."""
    if id_ in first_seen:
        raise ValueError(f'the id "{id_}" is already used on line {first_seen[id_]}')
    first_seen[id_] = line


def likely_meant(key: str, known: Collection[str]) -> str | None:
    """Return the known key of which `key` looks like a misspelling, if there is one."""
    spelt = snake_case(key)
    pairs = range(len(spelt) - 1)
    swaps = {spelt[:i] + spelt[i + 1] + spelt[i] + spelt[i + 2 :] for i in pairs}
    swapped = [name for name in known if name == spelt] or sorted(swaps.intersection(known))
    return next(iter(swapped or difflib.get_close_matches(spelt, known, 1, cutoff=0.8)), None)


def advice(key: str, known: Collection[str], otherwise: str) -> str:
    """Return the end of a message about an unknown key: "did you mean ...?", or `otherwise`."""
    meant = likely_meant(key, known)
    return f'did you mean "{meant}"?' if meant else otherwise


def snake_case(key: str) -> str:
    return re.sub(r"(?<=[a-z])(?=[A-Z])|[-. ]", "_", key.strip()).lower()


def _kind(value: Any) -> str:
    """Return the value's JSON type, in words for a message."""
    kinds = {dict: "an object", list: "a list", str: "text", bool: "true or false"}
    return "null" if value is None else kinds.get(type(value), "a number")
