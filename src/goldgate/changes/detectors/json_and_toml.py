"""JSON and TOML, read with the standard library, whose parsers give no line numbers."""

import json
import re
import tomllib
from bisect import bisect_left
from collections import defaultdict
from collections.abc import Iterator

from goldgate.changes.detectors.syntax import Node, Role, UnparsableError

# Valid JSON holds its keys, values and brackets in the order in which they are parsed.
_JSON_TOKEN = re.compile(r'"(?:[^"\\]|\\.)*+"|[\[\]{}\n]|[^\s,:\[\]{}"]+')
_TOML_KEY = re.compile(
    r"""(?<![\w-])([\w-]++|"[^"\n]*")(?:(?= *[.\]])| *= *(?:("{3}|'{3})(?s:.*?)\2)?)|#.*|\n"""
)


class _Pairs(list[tuple[str, object]]):
    """A JSON object, with its key order and its repeated keys."""


def parse_json(text: str) -> Node:
    try:
        value = json.loads(text, object_pairs_hook=_Pairs)
    except ValueError as error:
        raise UnparsableError from error
    return _from_json(value, _token_lines(text))


def parse_toml(text: str) -> Node:
    try:
        return _from_toml(tomllib.loads(text), _TomlKeys(text), 1)
    except ValueError as error:
        raise UnparsableError from error


def _scalar(value: object, line: int, end_line: int) -> Node:
    if isinstance(value, str):
        return Node(Role.TEXT, repr(value), line, end_line, text=value)
    return Node(Role.OTHER, repr(value), line, end_line)


def _pair(key: str, line: int, value: Node) -> Node:
    return Node(Role.BINDING, "pair", line, value.end_line, [_scalar(key, line, line), value], key)


def _token_lines(text: str) -> Iterator[int]:
    line = 1
    for token in _JSON_TOKEN.finditer(text):
        if token[0] == "\n":
            line += 1
        else:
            yield line


def _from_json(value: object, lines: Iterator[int]) -> Node:
    line = next(lines)
    if isinstance(value, _Pairs):
        pairs = [_pair(key, next(lines), _from_json(item, lines)) for key, item in value]
        return Node(Role.MAPPING, "{", line, next(lines), pairs)
    if isinstance(value, list):
        items = [_from_json(item, lines) for item in value]
        return Node(Role.LIST, "[", line, next(lines), items)
    return _scalar(value, line, line)


class _TomlKeys:
    """The lines on which each key is defined, with the last line of a multi-line string."""

    def __init__(self, text: str) -> None:
        self._spans: dict[str, list[tuple[int, int]]] = defaultdict(list)
        line = 1
        for match in _TOML_KEY.finditer(text):
            start, line = line, line + match[0].count("\n")
            if match[1]:
                self._spans[match[1].strip('"')].append((start, line))

    def first(self, key: str, line: int) -> tuple[int, int]:
        spans = self._spans[key]
        index = bisect_left(spans, (line, 0))
        return spans[index] if index < len(spans) else (line, line)


def _from_toml(value: object, keys: _TomlKeys, line: int, end_line: int = 0) -> Node:
    """Place each key at its first definition after the key that holds it."""
    children: list[Node] = []
    if isinstance(value, dict):
        for key, item in value.items():
            child = _from_toml(item, keys, *keys.first(key, line))
            children.append(_pair(key, child.line, child))
    elif isinstance(value, list):
        for item in value:
            # The tables of one array repeat their keys.
            start = children[-1].end_line + 1 if children and isinstance(item, dict) else line
            children.append(_from_toml(item, keys, start))
    else:
        return _scalar(value, line, max(line, end_line))
    role = Role.MAPPING if isinstance(value, dict) else Role.LIST
    return Node(role, role.name, line, max([line, *(c.end_line for c in children)]), children)
