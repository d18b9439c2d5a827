"""What one cell of a spreadsheet stands for: text as it is, and lists and objects as JSON."""

import ast
import json
import re
from typing import Any

from goldgate.config.user_files import parse_object

_ONE_A_LINE = {
    *("must_include", "must_include_any", "must_not_include", "must_cite"),
    *("must_match", "must_not_match", "custom", "retrieves"),
}
_ANY_TEXT = {None, "id", "input", "context", "meta", "reference", "equals"}
_MEANT_AS_JSON = re.compile(r"""\[\s*(\[\s*)?["“„'‘]\w|\[\s*\{|\{\s*["“„'‘]""")
_BARE_LIST = re.compile(r"\[[^\[\]]+,[^\[\]]+\]")
_BULLET = re.compile(r"^[-*•] +")
_SCALAR = re.compile(r"-?(0|[1-9]\d{0,17})(\.\d+)?|(?i:true|false)", re.ASCII)
_DAMAGED = re.compile(r"#(NAME\?|REF!|VALUE!|DIV/0!|N/A|ERROR!)|\d([.,]\d+)?E\+[1-9]\d")
# Text that would be taken for data or run as a formula, or would lose its outer spaces.
_NEEDS_QUOTES = re.compile(r"""\A("*[\[{=+\-@\s]|\Z)|\s\Z""")


def read_cell(cell: str, field: str | None) -> Any:
    """`field` is None for a note, or for a key inside a field, where a number is a number."""
    if field and _DAMAGED.fullmatch(cell):
        raise ValueError(f"the spreadsheet made {cell} of this cell; format the column as text")
    if cell[0] in '[{"' and (value := _data(cell)) is not None:
        if isinstance(value, str):
            return value if _NEEDS_QUOTES.search(value) else cell
        if field in _ONE_A_LINE and any(type(item) in (int, float) for item in value):
            raise ValueError(
                f'{cell} may be a list or a phrase; write ["{cell}"], or quote each item'
            )
        if field not in ("id", "reference") or "$file" in value:
            return value
    elif field not in _ANY_TEXT and _MEANT_AS_JSON.match(cell):
        raise ValueError('starts as JSON but is none; write a list as ["a", "b"]')
    elif field in _ONE_A_LINE and not field.endswith("match") and _BARE_LIST.fullmatch(cell):
        raise ValueError(f'{cell} may be a list or a phrase; write ["{cell}"], or quote each item')
    if field is None and _SCALAR.fullmatch(cell):
        return json.loads(cell.lower())
    if field in _ONE_A_LINE and "\n" in cell:
        lines = [line.strip() for line in cell.split("\n") if line.strip()]
        return (
            [_BULLET.sub("", line) for line in lines] if all(map(_BULLET.match, lines)) else lines
        )
    return cell


def _data(cell: str) -> Any:
    try:
        return parse_object(f'{{"cell": {cell}}}')["cell"]
    except ValueError:
        # Python would join the items of numpy's ['a' 'b'] into one.
        if not re.match(r"""[\[{]+['"]""", cell) or re.search(r"""['"]\s+['"]""", cell):
            return None
    try:  # pandas writes lists and objects as Python does
        return json.loads(json.dumps(ast.literal_eval(cell)))
    except (ValueError, SyntaxError, TypeError, RecursionError, MemoryError):
        return None


def write_cell(value: Any, field: str) -> str:
    if value is None:
        return ""
    if field in _ONE_A_LINE and isinstance(value, str) and "\n" in value:
        value = [value]
    is_bare = isinstance(value, str) and not _NEEDS_QUOTES.search(value)
    return value if is_bare else json.dumps(value, ensure_ascii=False)
