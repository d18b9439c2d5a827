"""JSON and TOML, read with the standard library, whose parsers give no line numbers."""

import json
import re
import tomllib
from collections.abc import Iterator

from goldgate.changes.detectors.syntax import Node, Role, UnparsableError

# Valid JSON holds its keys, values and brackets in the order in which they are parsed.
_JSON_TOKEN = re.compile(r'"(?:[^"\\]|\\.)*+"|[\[\]{}\n]|[^\s,:\[\]{}"]+')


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
        return _from_toml(tomllib.loads(text), text, 0)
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


def _from_toml(value: object, text: str, start: int) -> Node:
    """Place each key at its first definition after the key that holds it."""
    line = text.count("\n", 0, start) + 1
    if isinstance(value, dict):
        role, children = Role.MAPPING, []
        for key, item in value.items():
            position = _find_key(key, text, start)
            child = _from_toml(item, text, position)
            children.append(_pair(key, child.line, child))
    elif isinstance(value, list):
        role, children = Role.LIST, []
        for item in value:
            if isinstance(item, dict) and item:  # tables of one array repeat their keys
                start = _find_key(next(iter(item)), text, start + 1)
            children.append(_from_toml(item, text, start))
    else:
        block = re.compile(r"""[^=\n]*= *("{3}|'{3})(?s:.*?)\1""").match(text, start)
        return _scalar(value, line, line + (block[0].count("\n") if block else 0))
    return Node(role, role.name, line, max([line, *(c.end_line for c in children)]), children)


def _find_key(key: str, text: str, start: int) -> int:
    found = re.compile(rf"""(?<![\w-]){re.escape(key)}["']? *[=.\]]""").search(text, start)
    return found.start() if found else start
