"""Reading a log file: a JSON record a line, an array of them, or an export of spans."""

from collections import defaultdict
from collections.abc import Iterator
from typing import Any

from goldgate.config.fields import listed
from goldgate.config.jsonl import decode
from goldgate.imports.field_paths import first, parse
from goldgate.imports.shapes import TRACE_ID, Row
from goldgate.records.errors import UsageError

_SPAN = ("spanId", "span_id", "context.span_id", "startTime")


def read_log(data: bytes, path: str) -> tuple[list[list[Row]], list[int]]:
    """The rows of each trace, and the numbers of the lines that hold no JSON object."""
    records, bad_lines = _records(decode(data, path))
    if not records:
        raise UsageError(f"{path}: found no JSON object; expected one record a line")
    traces: dict[object, list[Row]] = defaultdict(list)
    for number, row in enumerate(row for record in records for row in _rows(record)):
        # Only spans are parts of a whole. Other records stand alone, whatever ids they share.
        trace_id = first(row, *_SPAN) and first(row, *TRACE_ID)
        traces[str(trace_id) if trace_id else number].append(row)
    return list(traces.values()), bad_lines


def _records(text: str) -> tuple[list[Row], list[int]]:
    try:
        return [each for each in listed(parse(text)) if isinstance(each, dict)], []
    except ValueError:
        pass  # not one document, so one a line
    # A live log holds banners, tracebacks and a half-written last line. None of them is fatal.
    records, bad_lines = [], []
    for number, line in enumerate(text.split("\n"), 1):
        try:
            records.append(parse(line[line.index("{") :]))
        except ValueError:
            if line.strip():
                bad_lines.append(number)
    return records, bad_lines


def _rows(record: Row) -> Iterator[Row]:
    """The record, or the spans in it if it is a batch in OpenTelemetry's own format (OTLP)."""
    if "resourceSpans" not in record:
        yield record
    for resource in _objects(record, "resourceSpans"):
        for scope in _objects(resource, "scopeSpans"):
            for span in _objects(scope, "spans"):
                yield span | {"attributes": _pairs(span, "attributes")}


def _objects(holder: Any, key: str) -> list[Row]:
    return [each for each in listed(first(holder, key)) if isinstance(each, dict)]


def _pairs(holder: Any, key: str) -> Row:
    return {str(pair.get("key")): _untyped(pair.get("value")) for pair in _objects(holder, key)}


def _untyped(value: Any) -> Any:
    """OTLP wraps each value in an object whose one key names its type."""
    if not isinstance(value, dict):
        return value
    if "kvlistValue" in value:
        return _pairs(value, "kvlistValue.values")
    if "arrayValue" in value:
        return [_untyped(item) for item in _objects(value, "arrayValue.values")]
    return next(iter(value.values()), None)
