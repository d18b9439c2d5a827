"""The spans in what tracing tools export: OTLP, Tempo, Jaeger and Langfuse."""

import base64
import contextlib
import re
from collections.abc import Iterator
from typing import Any

from goldgate.dialects.loose import Data, at, mapping, objects, parse, string

_BASE64_TRACE_ID = re.compile(r"[A-Za-z0-9+/]{22}==")


def rows_in(record: Data) -> Iterator[Data]:
    """The spans in a record, or else the record."""
    batches = at(record, "resourceSpans", "batches", "trace.resourceSpans", "result.resourceSpans")
    page = objects(record.get("data"))
    if objects(batches):
        yield from _otlp(objects(batches))
    elif objects(record.get("spans")) and "traceID" in record:
        yield from map(_jaeger, objects(record["spans"]))
    elif isinstance(record.get("observations"), list):
        yield from _langfuse(record)
    elif page and record.keys() <= {
        "data",
        "meta",
        "total",
        "limit",
        "offset",
        "errors",
        "next_cursor",
    }:
        yield from (row for each in page for row in rows_in(each))  # a page of an API's reply
    else:
        yield record


def unquoted(row: Data) -> Data:
    """Langfuse stores even a plain string as JSON, quotes and all."""
    row = dict(row)
    for name in ("input", "output", "metadata"):
        if string(row, name).startswith('"'):
            with contextlib.suppress(ValueError):
                row[name] = parse(row[name])
    return row


def _langfuse(record: Data) -> Iterator[Data]:
    trace = {k: v for k, v in (mapping(record, "trace") or record).items() if k != "observations"}
    rows = objects(record["observations"])
    id_ = trace.get("id") or next((row.get("traceId") for row in rows), None)
    if trace:
        yield unquoted(trace) | {"traceId": id_, "spanId": "trace", "isRootObservation": True}
    yield from (
        unquoted(row) | {"traceId": id_, "spanId": row.get("id", "unnamed")} for row in rows
    )


def _jaeger(span: Data) -> Data:
    tags = {str(tag.get("key")): tag.get("value") for tag in objects(span.get("tags"))}
    parents = [each.get("spanID") for each in objects(span.get("references"))]
    return {
        "traceId": span.get("traceID"),
        "spanId": span.get("spanID"),
        "parentSpanId": next(iter(parents), None),
        "name": span.get("operationName"),
        "startTime": span.get("startTime"),
        "status": "error" if tags.get("error") is True else tags.get("otel.status_code"),
        "attributes": tags,
    }


def _otlp(batches: list[Data]) -> Iterator[Data]:
    for batch in batches:
        for scope in objects(at(batch, "scopeSpans", "instrumentationLibrarySpans")):
            for span in objects(scope.get("spans")):
                id_ = string(span, "traceId")
                # Tempo writes ids in base64, and shows them in hex as all others do.
                id_ = base64.b64decode(id_).hex() if _BASE64_TRACE_ID.fullmatch(id_) else id_
                yield span | {"traceId": id_, "attributes": _pairs(span.get("attributes"))}


def _pairs(listed: Any) -> Data:
    return {str(pair.get("key")): _untyped(pair.get("value")) for pair in objects(listed)}


def _untyped(value: Any) -> Any:
    """OTLP wraps each value in an object whose one key names its type."""
    if not isinstance(value, dict):
        return value
    if at(value, "kvlistValue") is not None:
        return _pairs(at(value, "kvlistValue.values"))
    if at(value, "arrayValue") is not None:
        return [_untyped(item) for item in objects(at(value, "arrayValue.values"))]
    return next(iter(value.values()), None)
