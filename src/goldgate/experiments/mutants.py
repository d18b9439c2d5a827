"""Makes mutants: copies of the agent that each lack one rule of a prompt, or one tool."""

import json
import re
from collections.abc import Iterator
from typing import Any, Literal, NamedTuple

import yaml

from goldgate.changes.surface import SourceRange, Surface
from goldgate.config.user_files import decode
from goldgate.records.report import Place

_LIST_ITEM = re.compile(r"\s*([-*+•]|\d+[.)])\s")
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
    """Yield a mutant for each paragraph and list item of every prompt, and for each tool."""
    for span in surface.prompts:
        yield from _prompt_mutants(span, decode(surface.tree.blob(span.path), span.path))
    for span in surface.tool_spans:
        text = decode(surface.tree.blob(span.path), span.path)
        yield Mutant(
            "tool", Place(span.path, span.line), span.name, _without_tool(span, text).encode()
        )


def _prompt_mutants(span: SourceRange, text: str) -> Iterator[Mutant]:
    """Yield a mutant for each rule of a prompt. A span with no name is the whole file."""
    lines = text.split("\n")
    numbers = (
        range(span.line - 1, min(span.end_line, len(lines))) if span.name else range(len(lines))
    )
    split = {number: _split_line(span, number, lines) for number in numbers}
    for rule in _rules({number: prose for number, (prose, _) in split.items()}):
        kept = [
            split[number][1] if number in rule else line
            for number, line in enumerate(lines)
            if number not in rule or split[number][1]
        ]
        deleted = " ".join(split[number][0].strip() for number in rule)
        yield Mutant("prompt", Place(span.path, rule[0] + 1), deleted, "\n".join(kept).encode())


def _split_line(span: SourceRange, number: int, lines: list[str]) -> tuple[str, str]:
    """Return the prompt's text on a line, and the code that remains without that text.

    For example, `RULE = "Never promise refunds."` gives `Never promise refunds.` and `RULE = ""`.
    """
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


def _rules(prose: dict[int, str]) -> list[list[int]]:
    """Return the line numbers of each paragraph and each list item, leaving out headings."""
    rules: list[list[int]] = []
    for number, line in prose.items():
        if not _WORDS.search(line) or _HEADING.match(line):
            continue
        if rules and rules[-1][-1] == number - 1 and not _LIST_ITEM.match(line):
            rules[-1].append(number)
        else:
            rules.append([number])
    return rules


def _without_tool(span: SourceRange, text: str) -> str:
    """Return the file's text without the tool's definition."""
    if span.path.endswith(".json"):
        return json.dumps(_drop_tool(json.loads(text), span.name), ensure_ascii=False, indent=2)
    if span.path.endswith((".yaml", ".yml")):
        documents = [_drop_tool(each, span.name) for each in yaml.safe_load_all(text)]
        return yaml.safe_dump_all(documents, sort_keys=False, allow_unicode=True)
    lines = text.split("\n")
    rest = "\n".join(lines[: span.line - 1] + lines[span.end_line :])
    # A function that was a tool is usually also an item in a list of tools.
    name = re.escape(span.name)
    return re.sub(rf"(?<=[\[,])\s*{name}\s*(,|(?=\]))", "", rest)


def _drop_tool(data: Any, name: str) -> Any:
    """Return parsed JSON or YAML without the tool called `name`, at whatever depth it is."""

    def is_tool(item: Any) -> bool:
        return isinstance(item, dict) and (
            item.get("name") == name or is_tool(item.get("function"))
        )

    if isinstance(data, list):
        return [_drop_tool(item, name) for item in data if not is_tool(item)]
    if isinstance(data, dict):
        kept = {key: item for key, item in data.items() if key != name and not is_tool(item)}
        return {key: _drop_tool(item, name) for key, item in kept.items()}
    return data
