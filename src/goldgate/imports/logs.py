"""Reading a log, an export of spans or a dataset."""

import contextlib
import re
from collections import defaultdict

from goldgate.config.fields import listed
from goldgate.config.jsonl import decode
from goldgate.dialects.loose import objects, parse
from goldgate.imports.datasets import examples_in, from_columns
from goldgate.imports.documents import read_table, read_yaml
from goldgate.imports.exports import rows_in
from goldgate.imports.field_paths import first
from goldgate.imports.shapes import TRACE_ID, Row
from goldgate.records.errors import UsageError

_SPAN = ("spanId", "span_id", "context.span_id", "startTime", "run_type")
_DOCUMENT_END = re.compile(r"(?<=\n\})\s*(?=\{)")


def read_log(data: bytes, path: str) -> tuple[list[list[Row]], list[int]]:
    """The rows of each trace, and the numbers of the lines that hold no JSON object."""
    records, bad_lines = _records(decode(data, path), path)
    if not records:
        raise UsageError(f"{path}: found no record; expected a JSON object a line, YAML or CSV")
    traces: dict[object, list[Row]] = defaultdict(list)
    examples = (example for record in records for example in examples_in(record))
    for number, row in enumerate(row for record in examples for row in rows_in(record)):
        # Only spans are parts of a whole. Other records stand alone, whatever ids they share.
        trace_id = first(row, *_SPAN) and first(row, *TRACE_ID)
        traces[str(trace_id) if trace_id else number].append(row)
    return list(traces.values()), bad_lines


def _records(text: str, path: str) -> tuple[list[Row], list[int]]:
    if path.lower().endswith((".yaml", ".yml")):
        return objects(listed(read_yaml(text, path))), []
    if path.lower().endswith((".csv", ".tsv")):
        return list(map(from_columns, read_table(text, path))), []
    # Documents that are spread over lines, as a console exporter prints spans, end at the margin.
    documents = [text] if text.lstrip().startswith("[") else _DOCUMENT_END.split(text)
    with contextlib.suppress(ValueError):
        return [each for part in documents for each in objects(listed(parse(part)))], []
    # A live log holds banners, tracebacks and a half-written last line. None of them is fatal.
    records, bad_lines = [], []
    for number, line in enumerate(text.split("\n"), 1):
        try:
            records.append(parse(line[line.index("{") :].rstrip(", ")))
        except ValueError:
            if line.strip():
                bad_lines.append(number)
    return records, bad_lines
