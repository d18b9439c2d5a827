"""Cases as a spreadsheet saves them: a row of field names, then one case a row.

A cell holds text as it is, and a list or an object as JSON.
"""

import ast
import csv
import io
import json
import re
from collections.abc import Iterator
from itertools import zip_longest
from typing import Any

from goldgate.config import fields
from goldgate.config.user_files import parse_object
from goldgate.records.errors import UsageError
from goldgate.suite.case_record import KEYS, SPELLINGS
from goldgate.suite.formats import Source
from goldgate.suite.formats.tables import Row, Table, csv_table, tables_in

# Fields whose keys may have columns of their own, as in `state.seat`.
_OBJECT_FIELDS = {"checks", "context", "input", "meta", "scores", "state", "tool_results", "user"}
# For other fields, several columns of one name are joined into a list.
_ONE_COLUMN_FIELDS = {"id", "input", "context", "reference", "equals", "messages", "turns", "meta"}
# Fields whose cell may list several entries, one a line.
_ONE_A_LINE = {
    *("must_include", "must_include_any", "must_not_include", "must_cite"),
    *("must_match", "must_not_match", "custom", "retrieves"),
}
# Fields whose text may start with a bracket without being JSON. None stands for a note.
_ANY_TEXT = {None, "id", "input", "context", "meta", "reference", "equals"}
_MEANT_AS_JSON = re.compile(r"""\[\s*(\[\s*)?["“„'‘]\w|\[\s*\{|\{\s*["“„'‘]""")
_BARE_LIST = re.compile(r"\[[^\[\]]+,[^\[\]]+\]")
_BULLET = re.compile(r"^[-*•] +")
_SCALAR = re.compile(r"-?(0|[1-9]\d{0,17})(\.\d+)?|(?i:true|false)", re.ASCII)
# A formula's error, or a long number that has lost digits, such as 1.23E+15.
_SPREADSHEET_DAMAGE = re.compile(r"#(NAME\?|REF!|VALUE!|DIV/0!|N/A|ERROR!)|\d([.,]\d+)?E\+[1-9]\d")
# Text that would be taken for data or run as a formula, or would lose its outer spaces.
_NEEDS_QUOTES = re.compile(r"""\A("*[\[{=+\-@\s]|\Z)|\s\Z""")
_write = json.JSONEncoder(ensure_ascii=False).encode


def sources(data: bytes, path: str) -> Iterator[Source]:
    tables = tables_in(data, path)
    # Beside other sheets, one with a single column holds remarks.
    for table in [each for each in tables if len(each.header.cells) > 1] or tables:
        columns = [_column(name) for name in table.header.cells]
        if ("id",) not in columns:
            cause = 'no row names the columns; the first needs "id" and "input"'
            raise UsageError.at(path, table.header.line, cause)
        for row in table.rows:
            try:
                yield row.line, _write(_record(columns, row.cells))
            except ValueError as error:
                yield row.line, error


def documents(data: bytes, path: str) -> Iterator[dict[str, Any]]:
    """Yield each row with every heading. A cell under no field of a case stays text."""
    for table in tables_in(data, path):
        columns = [_column(name) for name in table.header.cells]
        blank = {column[0]: "" for column in columns if column[0]}
        for row in table.rows:
            try:
                yield blank | _record(columns, row.cells, notes_as_text=True)
            except ValueError as error:
                raise UsageError.at(path, row.line, str(error)) from None


def additions(text: str, path: str, records: list[dict[str, Any]]) -> dict[int, str]:
    empty = Table(Row(0, 0, []), [], "\t" if path.lower().endswith(".tsv") else ",")
    header, _, delimiter = csv_table(text, path) or empty

    def row(cells: list[str]) -> str:
        out = io.StringIO()
        csv.writer(out, delimiter=delimiter, lineterminator="\n").writerow(cells)
        return out.getvalue()

    columns = [_column(name) for name in header.cells]
    new = dict.fromkeys(key for each in records for key in each if _column(key) not in columns)
    columns += map(_column, new)
    rows = ""
    for record in records:
        left = {_column(key): value for key, value in record.items()}
        rows += row([_write_cell(left.pop(column, None), column[0]) for column in columns])
    if not header.cells:
        return {len(text): row([*new]) + rows}
    # The headings of new columns go at the end of the header's last line.
    end = re.match(rf"(?:.*\n){{{header.last_line - 1}}}.*", text)
    assert end
    return {end.end(): row(["", *new])[:-1] if new else "", len(text): rows}


def read_cell(cell: str, field: str | None) -> Any:
    """Return the value that a non-empty cell stands for. Raises ValueError if that is unclear.

    `field` is None for a note or a key inside a field. Only there does "12" become a number.
    """
    ambiguous = f'{cell} may be a list or a phrase; write ["{cell}"], or quote each item'
    if field and _SPREADSHEET_DAMAGE.fullmatch(cell):
        raise ValueError(f"the spreadsheet made {cell} of this cell; format the column as text")
    if cell[0] in '[{"' and (value := _parsed_cell(cell)) is not None:
        if isinstance(value, str):
            return value if _NEEDS_QUOTES.search(value) else cell
        if field in _ONE_A_LINE and any(type(item) in (int, float) for item in value):
            raise ValueError(ambiguous)
        if field not in ("id", "reference") or "$file" in value:
            return value
    elif field not in _ANY_TEXT and _MEANT_AS_JSON.match(cell):
        raise ValueError('starts as JSON but is none; write a list as ["a", "b"]')
    elif field in _ONE_A_LINE and not field.endswith("match") and _BARE_LIST.fullmatch(cell):
        raise ValueError(ambiguous)
    if field is None and _SCALAR.fullmatch(cell):
        return json.loads(cell.lower())
    if field in _ONE_A_LINE and "\n" in cell:
        lines = [line.strip() for line in cell.split("\n") if line.strip()]
        return (
            [_BULLET.sub("", line) for line in lines] if all(map(_BULLET.match, lines)) else lines
        )
    return cell


def _parsed_cell(cell: str) -> Any:
    """Return the value that a cell holds as JSON or as a Python literal, or else None."""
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


def _write_cell(value: Any, field: str) -> str:
    """Return the text that `read_cell` would read as this value."""
    if value is None:
        return ""
    if field in _ONE_A_LINE and isinstance(value, str) and "\n" in value:
        value = [value]
    is_bare = isinstance(value, str) and not _NEEDS_QUOTES.search(value)
    return value if is_bare else json.dumps(value, ensure_ascii=False)


def _column(name: str) -> tuple[str, ...]:
    """Return a heading's field and the keys inside it: `user.goal` gives `("user", "goal")`."""
    first, *inner = name.split(".")
    first = fields.snake_case(first)
    if inner and first in _OBJECT_FIELDS:
        return _column(".".join(inner)) if first == "checks" else (first, *inner)
    spelt = fields.snake_case(name)
    return (SPELLINGS.get(spelt, spelt) if spelt in KEYS else name,)


def _field(column: tuple[str, ...]) -> str | None:
    """Return the field as which a column's cells are read. None for a note or an inner key."""
    match column:
        case ("scores", _, "retrieves"):
            return "retrieves"
        case (key,) if key in KEYS:
            return key
    return None


def _record(
    columns: list[tuple[str, ...]], cells: list[str], notes_as_text: bool = False
) -> dict[str, Any]:
    """Return one row as a record, without its empty cells. Raises ValueError."""
    record: dict[str, Any] = {}
    for number, (column, cell) in enumerate(zip_longest(columns, cells), 1):
        if not cell or (number == 1 and column == ("",)):  # pandas numbers its rows there
            continue
        if column in (None, ("",)):
            raise ValueError(f"column {number} has no name; put a cell that holds commas in quotes")
        *outer, key = column
        holder = record
        for name in outer:
            if not isinstance(holder := holder.setdefault(name, {}), dict):
                raise ValueError(f'"{name}" is given twice')
        try:
            is_text = notes_as_text and column[0] not in KEYS
            value = cell if is_text else read_cell(cell, _field(column))
        except ValueError as error:
            raise ValueError(f"{'.'.join(column)}: {error}") from None
        if key in holder and (outer or key in _ONE_COLUMN_FIELDS):
            raise ValueError(f'"{key}" is given twice')
        holder[key] = fields.listed(holder[key]) + fields.listed(value) if key in holder else value
    return record
