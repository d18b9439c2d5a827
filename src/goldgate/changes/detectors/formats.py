"""Syntax trees for JSON, TOML, env files and prompts, and for any file that has no parser."""

import json
import re
import textwrap
import tomllib
from collections.abc import Iterator

from goldgate.changes.detectors.syntax import Node, Role, UnparsableError
from goldgate.config.toml_lines import KeyPath, line_ranges

# Valid JSON holds its keys, values and brackets in the order in which they are parsed.
_JSON_TOKEN = re.compile(r'"(?:[^"\\]|\\.)*+"|[\[\]{}\n]|[^\s,:\[\]{}"]+')

_NAME = r"(?<![\w.-])[A-Za-z_][\w.-]{0,80}+"
# A quoted string or heredoc, perhaps after a name; or a `key: value` or `KEY=value` line.
_STRING = re.compile(
    rf"""
    (?:(?P<name>{_NAME})["']?(?::\ *&?\w+)?\ *(?::=|=>|[:=(])\s{{0,80}}(?:[a-zA-Z@$]{{0,2}}\#*))?
    (?: (?P<fence>"{{3}}|'{{3}}|`)(?P<block>(?s:.*?))(?P=fence)
      | <<<?[~-]?["']?(?P<tag>[A-Z_]+)["']?.*\n(?P<heredoc>(?:.*+\n){{0,500}}?)[\ \t]*+(?P=tag)
      | "(?P<double>(?:[^"\\\n]|\\.)*+)"(?!\ *(?::|=>))
      | (?<!\w)'(?P<single>(?:[^'\\\n]|\\.)*+)'(?!\ *(?::|=>)) )
    | ^(?P<indent>\ *+)(?:-\ |export\ |ENV\ |ARG\ )?(?P<key>{_NAME})\ *[:=]\ *
      (?: [|>][-+]?\r?\n(?P<indented>(?:(?P=indent)\ .*\n?|\r?\n)+)
        | (?P<bare>[^\s"'`<][^\n"'`(;]*+)$ )
    """,
    re.VERBOSE | re.MULTILINE,
)
_VALUES = ("block", "heredoc", "double", "single", "indented", "bare")
_FRONT_MATTER = re.compile(r"---\r?\n.*?^---\r?$", re.DOTALL | re.MULTILINE)
_ENV_COMMENT = re.compile(r"""^\s*#.*|^([^"'#]*[^"'#\s])\s+#.*""")


def parse_json(text: str) -> Node:
    """Return the tree of a JSON text, or raise UnparsableError."""
    try:
        value = json.loads(text, object_pairs_hook=_Pairs)
    except ValueError as error:
        raise UnparsableError from error
    return _from_json(value, _token_lines(text))


def parse_toml(text: str) -> Node:
    """Return the tree of a TOML text, or raise UnparsableError."""
    try:
        return _from_toml(tomllib.loads(text), line_ranges(text), ())
    except ValueError as error:
        raise UnparsableError from error


def parse_env(text: str) -> Node:
    """Return the tree of an env file, less its comments and blank lines."""
    blanked = "\n".join(_ENV_COMMENT.sub(r"\1", line) for line in text.splitlines())
    return _file([node for node in search(blanked).children if node.token.strip()])


def parse_prompt(text: str) -> Node:
    """Return the tree of a prompt: its lines, and the settings in its front matter."""
    head = match[0] if (match := _FRONT_MATTER.match(text)) else ""
    return _file([*search(head).children, *_lines(text[len(head) :], head.count("\n") + 1)])


def search(text: str) -> Node:
    """Return a flat tree of the strings and settings in any text, and the lines between them."""
    children, position, line = [], 0, 1
    for match in _STRING.finditer(text):
        children += _lines(text[position : match.start()], line)
        line += text.count("\n", position, match.start())
        children.append(_string(match, line))
        position, line = match.end(), line + match[0].count("\n")
    return _file([*children, *_lines(text[position:], line)])


class _Pairs(list[tuple[str, object]]):
    """A JSON object, with its key order and its repeated keys."""


def _from_json(value: object, lines: Iterator[int]) -> Node:
    line = next(lines)
    if isinstance(value, _Pairs):
        pairs = [_pair(key, next(lines), _from_json(item, lines)) for key, item in value]
        return Node(Role.MAPPING, "{", line, next(lines), pairs)
    if isinstance(value, list):
        items = [_from_json(item, lines) for item in value]
        return Node(Role.LIST, "[", line, next(lines), items)
    return _scalar(value, line, line)


def _token_lines(text: str) -> Iterator[int]:
    """Yield the line of each key, value and bracket, which the `json` module does not give."""
    line = 1
    for token in _JSON_TOKEN.finditer(text):
        if token[0] == "\n":
            line += 1
        else:
            yield line


def _from_toml(value: object, ranges: dict[KeyPath, tuple[int, int]], path: KeyPath) -> Node:
    line, end_line = ranges.get(path, (1, 1))
    if isinstance(value, dict):
        role, children = Role.MAPPING, []
        for key, item in value.items():
            child = _from_toml(item, ranges, (*path, key))
            children.append(_pair(key, child.line, child))
    elif isinstance(value, list):
        role = Role.LIST
        children = [_from_toml(item, ranges, (*path, index)) for index, item in enumerate(value)]
    else:
        return _scalar(value, line, end_line)
    return Node(role, role.name, line, max([end_line, *(c.end_line for c in children)]), children)


def _scalar(value: object, line: int, end_line: int) -> Node:
    if isinstance(value, str):
        return Node(Role.TEXT, repr(value), line, end_line, text=value)
    return Node(Role.OTHER, repr(value), line, end_line)


def _pair(key: str, line: int, value: Node) -> Node:
    return Node(Role.BINDING, "pair", line, value.end_line, [_scalar(key, line, line), value], key)


def _file(children: list[Node]) -> Node:
    return Node(Role.OTHER, "text", 1, children[-1].end_line if children else 1, children)


def _lines(text: str, first: int) -> list[Node]:
    lines = re.findall(r"[^\n]*\n|[^\n]+", text)
    return [Node(Role.OTHER, line, number, number) for number, line in enumerate(lines, first)]


def _string(match: re.Match[str], line: int) -> Node:
    """Return the node for a match of `_STRING`: a string, or a binding if it has a name."""
    group = next(group for group in _VALUES if match[group] is not None)
    value = match[group].partition(" #")[0] if group == "bare" else match[group]
    end_line = line + match[0].rstrip().count("\n")
    string = Node(Role.TEXT, match[0], line, end_line, text=textwrap.dedent(value).strip())
    name = match["name"] or match["key"]
    return Node(Role.BINDING, "=", line, end_line, [string], name) if name else string
