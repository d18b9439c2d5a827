"""Reading the files that people write: their text, their JSON records, and stray characters."""

import json
import re
from collections import Counter
from collections.abc import Callable, Iterator
from typing import Any, NoReturn, TypeVar

from goldgate.records import limits
from goldgate.records.errors import Diagnostic, UsageError

T = TypeVar("T")

_CONFLICT_MARKER = re.compile(r"^(<{7}|>{7})( |$)", re.MULTILINE)
_SEPARATOR = re.compile(r"\s*,?\s*")
_SPREAD_OUT = re.compile(r"\s*(\[|\{(.*([\[{]|[^}],))?[ \t]*\n)")
_SURROGATE = re.compile(r"\\u[dD][89a-fA-F]")
_TOO_DEEP = f"nested more than {limits.NESTING} levels deep"
_write = json.JSONEncoder(ensure_ascii=False).encode
# What a paste from a chat or a web page leaves behind, and what to do about it.
_FENCE = r"^\s*```", "remove the code fence (```)"
_ODD_SPACE = "[\u00a0\u2007\u202f]", "replace the no-break space with an ordinary one"
_TAB = r"^[ -]*\t", "indent with spaces, not with a tab"


def decode(data: bytes, path: str) -> str:
    """Return the text of a user's file, with Unix line ends. Raises UsageError."""
    if len(data) > limits.FILE_BYTES:
        raise UsageError(f"{path}: larger than {limits.FILE_BYTES // limits.MIB} MiB; split it")
    try:
        text = data.decode("utf-8-sig")
    except UnicodeDecodeError as error:
        line = data.count(b"\n", 0, error.start) + 1
        raise UsageError.at(path, line, "not UTF-8; save the file as UTF-8") from None
    text = text.replace("\r\n", "\n").replace("\r", "\n")
    if marker := _CONFLICT_MARKER.search(text):
        line = text.count("\n", 0, marker.start()) + 1
        raise UsageError.at(path, line, "merge-conflict marker; finish the merge")
    return text


def read_records(data: bytes, path: str, build: Callable[[dict[str, Any], int], T]) -> list[T]:
    """Return `build(object, line)` for each JSON object in a file.

    The ValueErrors of all the records are raised together, as one UsageError.
    """
    records, problems = [], []
    for line, source in json_sources(decode(data, path), path):
        try:
            records.append(build(parse_object(source), line))
        except ValueError as error:
            problems.append(Diagnostic(str(error), path, line))
    if problems:
        raise UsageError(*problems)
    return records


def json_sources(text: str, path: str) -> Iterator[tuple[int, str]]:
    """Yield each record's line and JSON text, from JSON Lines, an array, or `jq`'s output."""
    return _spread_out(text, path) if _SPREAD_OUT.match(text) else _lines(text)


def parse_object(source: str) -> dict[str, Any]:
    """Return the JSON object in a text. Raises ValueError with the cause.

    It is stricter than `json.loads`: it refuses a repeated key, NaN, and what is too large.
    """
    if len(source) > limits.CASE_CHARACTERS:
        raise ValueError(f"longer than {limits.CASE_CHARACTERS:,} characters")
    try:
        value = _decoder.decode(source)
    except json.JSONDecodeError as error:
        raise ValueError(not_json(error)) from None
    except RecursionError:
        raise ValueError(_TOO_DEEP) from None
    if not isinstance(value, dict):
        raise ValueError("expected a JSON object")
    if source.count("[") + source.count("{") > limits.NESTING and limits.too_deep(value):
        raise ValueError(_TOO_DEEP)
    if _SURROGATE.search(source) and re.search("[\ud800-\udfff]", _write(value)):
        raise ValueError("a \\u escape is half of a surrogate pair")
    return value


def not_json(error: json.JSONDecodeError) -> str:
    """Return the cause of a JSON syntax error, in words for the user."""
    if error.doc.startswith(("#", "//", "```"), error.pos):
        return "not valid JSON: remove the comment or code fence"
    return f"not valid JSON: {error.msg} (column {error.colno})"


def refuse_constant(name: str) -> NoReturn:
    raise ValueError(f"not valid JSON: {name}")


def stray_character_advice(text: str, line: int, allows_tabs: bool = False) -> str:
    """Return advice to append to a YAML or TOML syntax error on this line, or "".

    It names a code fence, a no-break space or a tab, which an editor may not show.
    """
    lines = text.split("\n")
    # A parser may notice only on the next line.
    for number in range(min(line, len(lines)), max(line - 2, 0), -1):
        for pattern, advice in (_FENCE, _ODD_SPACE) if allows_tabs else (_FENCE, _ODD_SPACE, _TAB):
            if re.search(pattern, lines[number - 1]):
                return f"; on line {number}, {advice}"
    return ""


def _lines(text: str) -> Iterator[tuple[int, str]]:
    # Not splitlines(): it also splits at U+2028, which JSON allows inside a string.
    for number, line in enumerate(text.split("\n"), 1):
        # Joining files with `cat` leaves each one's BOM at the start of a line.
        if source := line.lstrip("\ufeff").strip():
            yield number, source


def _spread_out(text: str, path: str) -> Iterator[tuple[int, str]]:
    """Yield the items of an array, or objects of several lines each, with their first lines."""
    decoder, is_array = json.JSONDecoder(), text.lstrip().startswith("[")
    position, counted, line = text.index("[") + 1 if is_array else 0, 0, 1
    while True:
        gap = _SEPARATOR.match(text, position)
        start = gap.end() if gap else position
        line += text.count("\n", counted, start)
        counted = start
        if not is_array and start == len(text):
            return
        if is_array and text.startswith("]", start):
            if text[start + 1 :].strip():
                raise UsageError.at(path, line, "text follows the array; write one object a line")
            return
        try:
            _, position = decoder.raw_decode(text, start)
        except json.JSONDecodeError as error:
            raise UsageError.at(path, error.lineno, not_json(error)) from None
        except (RecursionError, ValueError):
            raise UsageError.at(path, line, f"{_TOO_DEEP}, or a number is too long") from None
        yield line, text[start:position]


def _without_duplicates(pairs: list[tuple[str, Any]]) -> dict[str, Any]:
    found = dict(pairs)
    if len(found) < len(pairs):
        [(key, _)] = Counter(key for key, _ in pairs).most_common(1)
        raise ValueError(f'the key "{key}" appears twice')
    return found


_decoder = json.JSONDecoder(object_pairs_hook=_without_duplicates, parse_constant=refuse_constant)
