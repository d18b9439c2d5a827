"""JSON and TOML, read with the standard library, whose parsers give no line numbers."""

import json
import re
import tomllib
from collections.abc import Iterator

from goldgate.changes.detectors.syntax import Node, Role, UnparsableError
from goldgate.config.toml_lines import KeyPath, spans_in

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
        return _from_toml(tomllib.loads(text), spans_in(text), ())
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


def _from_toml(value: object, spans: dict[KeyPath, tuple[int, int]], path: KeyPath) -> Node:
    line, end_line = spans.get(path, (1, 1))
    if isinstance(value, dict):
        role, children = Role.MAPPING, []
        for key, item in value.items():
            child = _from_toml(item, spans, (*path, key))
            children.append(_pair(key, child.line, child))
    elif isinstance(value, list):
        role = Role.LIST
        children = [_from_toml(item, spans, (*path, index)) for index, item in enumerate(value)]
    else:
        return _scalar(value, line, end_line)
    return Node(role, role.name, line, max([end_line, *(c.end_line for c in children)]), children)
