"""Other tools' YAML and CSV files, read as those tools read them."""

import csv
import io
import json
import re
from typing import Any

import yaml

from goldgate.dialects.loose import Data, parse
from goldgate.records import limits
from goldgate.records.errors import UsageError

_TAG = "tag:yaml.org,2002:"
_PLAIN = {
    "null": r"~|null|Null|NULL|",
    "bool": r"true|True|TRUE|false|False|FALSE",
    "int": r"[-+]?(0|[1-9][0-9]{0,99})",
    "float": r"[-+]?([0-9]*\.[0-9]+|[0-9]+\.)([eE][-+]?[0-9]{1,2})?",
    "merge": r"<<",
}
_KNOWN_NAME = re.compile(r'(^|[,;\t]) ?"?(__expected\d*|input(_\w+)?|question)"?([,;\t]|$)', re.I)
_CELL = re.compile(r"[^,;\t]+")


class _Loader(yaml.SafeLoader):
    """YAML 1.2, in which `no` and dates are text."""

    yaml_implicit_resolvers: dict[Any, Any] = {}  # noqa: RUF012

    def compose_mapping_node(self, anchor: Any) -> yaml.MappingNode:
        node, seen = super().compose_mapping_node(anchor), set()
        for key, _ in node.value:
            if str(key.value) in seen:
                raise yaml.MarkedYAMLError(None, None, f"{key.value} appears twice", key.start_mark)
            seen.add(str(key.value))
        return node


for _name, _pattern in _PLAIN.items():
    _Loader.add_implicit_resolver(_TAG + _name, re.compile(f"(?:{_pattern})\\Z"), None)


def read_yaml(text: str, path: str) -> Any:
    """JSON data. Raises UsageError."""
    try:
        size, pieces = 0, []
        for piece in json.JSONEncoder(default=str).iterencode(yaml.load(text, _Loader)):
            if (size := size + len(piece)) > 100 * len(text) + limits.MIB:
                raise ValueError("the aliases repeat too much text")
            pieces.append(piece)
        return parse("".join(pieces))
    except yaml.MarkedYAMLError as error:
        line = error.problem_mark.line + 1 if error.problem_mark else 1
        raise UsageError(f"{path}:{line}: not valid YAML: {error.problem}") from None
    except (yaml.YAMLError, ValueError, TypeError, RecursionError) as error:
        raise UsageError(f"{path}: not valid YAML: {str(error).splitlines()[0]}") from None


def read_table(text: str, path: str) -> list[Data]:
    """Each row by its column's name. Raises UsageError."""
    # Titles and Excel's `sep=;` may precede the names, among which is one that the tools know.
    lines = text.split("\n")
    start = next((at for at, line in enumerate(lines[:10]) if _KNOWN_NAME.search(line)), 0)
    # A row of data may hold such a word too, but then it comes after a row that is as wide.
    if any(len(_CELL.findall(line)) >= len(_CELL.findall(lines[start])) for line in lines[:start]):
        start = 0
    csv.field_size_limit(limits.CASE_CHARACTERS)
    source, delimiter = io.StringIO("\n".join(lines[start:])), max(",;\t", key=lines[start].count)
    reader = csv.reader(source, delimiter=delimiter, skipinitialspace=True, strict=True)
    names, rows = list[str](), []
    try:
        for cells in (row for row in reader if any(map(str.strip, row))):
            if not names:
                names = [cell.strip() for cell in cells]
                if len({*names} - {""}) < len(list(filter(None, names))):
                    raise csv.Error("two columns have the same name")
            elif len(cells) < len(names) or any(cells[len(names) :]):
                raise csv.Error(f"{len(cells)} cells under {len(names)} columns")
            else:
                rows.append({name: cell for name, cell in zip(names, cells, strict=False) if name})
    except csv.Error as error:
        raise UsageError(f"{path}:{start + reader.line_num}: not valid CSV: {error}") from None
    return rows
