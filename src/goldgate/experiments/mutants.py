"""Damage to try: the agent less one paragraph or rule of a prompt, or less one tool."""

import json
import re
from collections.abc import Iterator
from typing import Any, Literal, NamedTuple

import yaml

from goldgate.changes.surface import Span, Surface
from goldgate.config.user_files import decode
from goldgate.records.report import Place

_RULE = re.compile(r"\s*([-*+•]|\d+[.)])\s")
_HEADING = re.compile(r"\s*(#+ .*|</?\w+>|[-=]{3,}|```\w*)\s*$")
_WORDS = re.compile(r"[^\W\d]{2}")
# In source code, what must stay of a line for its string to stay a string.
_OPENS = re.compile(r"""^.*?(\"\"\"\\?|'''\\?|`|[:=]\s*[|>][+-]?\s*$)""")
_CLOSES = re.compile(r"""(\"\"\"|'''|`)[^"'`]*$""")
_LITERAL = re.compile(r"""(["'`])((?:\\.|(?!\1).){12,})\1(?!.*\1)""")


class Mutant(NamedTuple):
    kind: Literal["prompt", "tool"]
    place: Place
    deleted: str  # the text, or the tool's name
    content: bytes  # the file without it


def mutants_of(surface: Surface) -> Iterator[Mutant]:
    for span in surface.prompts:
        yield from _prompt_mutants(span, decode(surface.tree.blob(span.path), span.path))
    for span in surface.tool_spans:
        text = decode(surface.tree.blob(span.path), span.path)
        yield Mutant(
            "tool", Place(span.path, span.line), span.name, _without_tool(span, text).encode()
        )


def _prompt_mutants(span: Span, text: str) -> Iterator[Mutant]:
    lines = text.split("\n")
    numbers = (
        range(span.line - 1, min(span.end_line, len(lines))) if span.name else range(len(lines))
    )
    parts = {number: _split(span, number, lines) for number in numbers}
    for unit in _units({number: prose for number, (prose, _) in parts.items()}):
        kept = [
            parts[number][1] if number in unit else line
            for number, line in enumerate(lines)
            if number not in unit or parts[number][1]
        ]
        deleted = " ".join(parts[number][0].strip() for number in unit)
        yield Mutant("prompt", Place(span.path, unit[0] + 1), deleted, "\n".join(kept).encode())


def _split(span: Span, number: int, lines: list[str]) -> tuple[str, str]:
    """A line's prose, and what is left of the line without it."""
    line = lines[number]
    if not span.name:
        return line, ""
    opens = _OPENS.match(lines[span.line - 1])
    is_block = span.end_line > span.line and opens
    if not is_block:  # each line is a literal of its own
        found = _LITERAL.search(line)
        return (found[2], line[: found.start(2)] + line[found.end(2) :]) if found else ("", line)
    start = opens.end() if opens and number == span.line - 1 else 0
    closes = _CLOSES.search(line, start) if number == span.end_line - 1 else None
    end = closes.start() if closes else len(line)
    return line[start:end], line[:start] + line[end:]


def _units(prose: dict[int, str]) -> list[list[int]]:
    """The lines of each paragraph, and of each item of a list. Headings carry no rule."""
    units: list[list[int]] = []
    for number, line in prose.items():
        if not _WORDS.search(line) or _HEADING.match(line):
            continue
        if units and units[-1][-1] == number - 1 and not _RULE.match(line):
            units[-1].append(number)
        else:
            units.append([number])
    return units


def _without_tool(span: Span, text: str) -> str:
    if span.path.endswith(".json"):
        return json.dumps(_dropped(json.loads(text), span.name), ensure_ascii=False, indent=2)
    if span.path.endswith((".yaml", ".yml")):
        documents = [_dropped(each, span.name) for each in yaml.safe_load_all(text)]
        return yaml.safe_dump_all(documents, sort_keys=False, allow_unicode=True)
    lines = text.split("\n")
    rest = "\n".join(lines[: span.line - 1] + lines[span.end_line :])
    # A function that was a tool is usually also an item in a list of tools.
    name = re.escape(span.name)
    return re.sub(rf"(?<=[\[,])\s*{name}\s*(,|(?=\]))", "", rest)


def _dropped(data: Any, name: str) -> Any:
    def is_tool(item: Any) -> bool:
        return isinstance(item, dict) and (
            item.get("name") == name or is_tool(item.get("function"))
        )

    if isinstance(data, list):
        return [_dropped(item, name) for item in data if not is_tool(item)]
    if isinstance(data, dict):
        kept = {key: item for key, item in data.items() if key != name and not is_tool(item)}
        return {key: _dropped(item, name) for key, item in kept.items()}
    return data
