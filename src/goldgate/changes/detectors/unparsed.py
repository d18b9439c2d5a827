"""Files without a parser: prompt files, env files, other languages and whatever does not parse."""

import re
import textwrap

from goldgate.changes.detectors.syntax import Node, Role

_NAME = r"(?<![\w.-])[A-Za-z_][\w.-]{0,80}+"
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


def search(text: str) -> Node:
    """Pick out what look like strings and settings. Every character is kept in some token."""
    children, position, line = [], 0, 1
    for match in _STRING.finditer(text):
        children += _lines(text[position : match.start()], line)
        line += text.count("\n", position, match.start())
        children.append(_string(match, line))
        position, line = match.end(), line + match[0].count("\n")
    return _file([*children, *_lines(text[position:], line)])


def parse_prompt(text: str) -> Node:
    """Every line counts. Only the front matter can hold settings such as the model."""
    head = match[0] if (match := _FRONT_MATTER.match(text)) else ""
    return _file([*search(head).children, *_lines(text[len(head) :], head.count("\n") + 1)])


def parse_env(text: str) -> Node:
    """Comments in an env file say nothing of how an agent behaves."""
    blanked = "\n".join(_ENV_COMMENT.sub(r"\1", line) for line in text.splitlines())
    return _file([node for node in search(blanked).children if node.token.strip()])


def _file(children: list[Node]) -> Node:
    return Node(Role.OTHER, "text", 1, children[-1].end_line if children else 1, children)


def _lines(text: str, first: int) -> list[Node]:
    lines = re.findall(r"[^\n]*\n|[^\n]+", text)
    return [Node(Role.OTHER, line, number, number) for number, line in enumerate(lines, first)]


def _string(match: re.Match[str], line: int) -> Node:
    group = next(group for group in _VALUES if match[group] is not None)
    value = match[group].partition(" #")[0] if group == "bare" else match[group]
    end_line = line + match[0].rstrip().count("\n")
    string = Node(Role.TEXT, match[0], line, end_line, text=textwrap.dedent(value).strip())
    name = match["name"] or match["key"]
    return Node(Role.BINDING, "=", line, end_line, [string], name) if name else string
