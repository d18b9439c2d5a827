"""The headings and rows of a CSV file or a workbook, below whatever titles it has."""

import contextlib
import csv
import io
import warnings
import zipfile
from collections.abc import Iterator
from datetime import datetime, time
from itertools import islice, starmap
from statistics import median_low
from typing import Any, NamedTuple

from goldgate.config.fields import snake_case
from goldgate.config.user_files import decode
from goldgate.records import limits
from goldgate.records.errors import UsageError
from goldgate.suite.case_record import KEYS

_TITLE_ROWS = 20  # how far down the header is looked for
_WIDEST_TITLE = 2  # a label and its value, such as the date of an export


class Row(NamedTuple):
    line: int
    last_line: int  # a quoted cell may span several
    cells: list[str]


class Table(NamedTuple):
    header: Row
    rows: list[Row]
    delimiter: str = ","


def tables_in(data: bytes, path: str) -> list[Table]:
    """Return the table of a CSV file, or one for each sheet that has any. Raises UsageError."""
    if not path.lower().endswith(".xlsx"):
        table = csv_table(decode(data, path), path)
        return [table] if table else []
    tables = []
    for sheet in _workbook_cells(data, path):
        numbered = enumerate(map(_stripped, sheet), 1)
        if rows := [Row(line, line, cells) for line, cells in numbered if any(cells)]:
            tables.append(_table(rows))
    return tables


def csv_table(text: str, path: str) -> Table | None:
    """Return the table in CSV text, whatever its delimiter. None if empty. Raises UsageError."""
    delimiter = max(",;\t|", key=lambda each: _delimiter_fit(text, each))
    rows = list(_csv_rows(text, path, delimiter))
    return _table(rows)._replace(delimiter=delimiter) if rows else None


def _delimiter_fit(text: str, delimiter: str) -> tuple[bool, int]:
    """Return a sort key: whether the header names fields, then how many rows fit it."""
    rows: list[Row] = []
    with contextlib.suppress(UsageError):  # the rows before a fault still tell
        rows.extend(islice(_csv_rows(text, "", delimiter), _TITLE_ROWS))
    if not rows or len((header := _header(rows)).cells) == 1:
        return False, 0
    return _names_fields(header), sum(len(row.cells) == len(header.cells) for row in rows)


def _csv_rows(text: str, path: str, delimiter: str) -> Iterator[Row]:
    """Yield the rows that hold anything. Raises UsageError at bad quoting."""
    csv.field_size_limit(limits.CASE_CHARACTERS)
    reader = csv.reader(io.StringIO(text), delimiter=delimiter, skipinitialspace=True, strict=True)
    line = 1
    try:
        for row in reader:
            if any(cells := _stripped(row)):
                yield Row(line, reader.line_num, cells)
            line = reader.line_num + 1
    except csv.Error as error:
        advice = 'a cell that holds a quote is put in quotes, with each " written as ""'
        raise UsageError.at(path, line, f"not valid CSV: {error}; {advice}") from None


def _stripped(cells: list[str]) -> list[str]:
    return [cell.strip(" \u00a0") for cell in cells]


def _table(rows: list[Row]) -> Table:
    header = _header(rows[:_TITLE_ROWS])
    # Exports that were joined repeat the headings.
    return Table(header, [r for r in rows if r.line > header.line and r.cells != header.cells])


def _header(rows: list[Row]) -> Row:
    """Return the first row that names a case's fields or, failing that, is too wide for a title."""
    widths = [width for width in map(_width, rows) if width > 1]
    enough = min(median_low(widths or [1]), _WIDEST_TITLE + 1)
    return next(filter(_names_fields, rows), None) or next(r for r in rows if _width(r) >= enough)


def _names_fields(row: Row) -> bool:
    names = {snake_case(cell.partition(".")[0]) for cell in row.cells} & KEYS
    return len(names) > 1 and not names.isdisjoint(("id", "input"))


def _width(row: Row) -> int:
    """Return the number of cells up to the last one that is filled."""
    return max(number for number, cell in enumerate(row.cells, 1) if cell)


def _workbook_cells(data: bytes, path: str) -> list[list[list[str]]]:
    """Return the text of each cell, by visible sheet and row. Raises UsageError."""
    try:
        parts = zipfile.ZipFile(io.BytesIO(data)).infolist()
        if sum(part.file_size for part in parts) > limits.FILE_BYTES:
            raise ValueError(f"it unpacks to over {limits.FILE_BYTES // limits.MIB} MiB")
        with warnings.catch_warnings(action="ignore"):  # about styles, which are not read
            computed, typed = _sheets(data, computed=True), _sheets(data, computed=False)
        return [
            [list(starmap(_cell_text, zip(*row, strict=True))) for row in zip(*sheet, strict=True)]
            for sheet in zip(computed, typed, strict=True)
        ]
    except Exception as error:  # openpyxl passes on whatever its zip and XML readers raise
        raise UsageError(f"{path}: cannot read the workbook: {error}") from None


def _sheets(data: bytes, computed: bool) -> list[list[Any]]:
    """Return each visible sheet's rows, with formulas' results if `computed`, else formulas."""
    import openpyxl  # slow to import, and only a workbook needs it

    book = openpyxl.load_workbook(io.BytesIO(data), read_only=True, data_only=computed)
    sheets: list[Any] = [sheet for sheet in book.worksheets if sheet.sheet_state == "visible"]
    for sheet in sheets:
        sheet.reset_dimensions()  # some programs state too few rows
    return [list(sheet.iter_rows()) for sheet in sheets]


def _cell_text(cell: Any, typed: Any) -> str:
    """Return a cell's value as text. `typed` is the same cell with its formula, if it has one."""
    value = cell.value
    if value is None and typed.data_type == "f" and cell.data_type != "str":
        raise ValueError(f"the formula in {typed.coordinate} has no value; save it in Excel")
    if isinstance(value, datetime) and value.time() == time():
        return value.date().isoformat()
    if type(value) in (int, float):
        return f"{value * 100:.15g}%" if "%" in cell.number_format else f"{value:.15g}"
    return "" if value is None else str(value).replace("_x000D_", "").replace("\r\n", "\n")
