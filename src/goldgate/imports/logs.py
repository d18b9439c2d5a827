"""Splitting a file into the rows of each trace: a log, a dataset, or an export of spans.

The exports that are read are OTLP's, Tempo's, Jaeger's and Langfuse's.
"""

import base64
import contextlib
import re
from collections import defaultdict
from collections.abc import Iterator
from typing import Any

from goldgate.config.fields import listed
from goldgate.config.user_files import decode
from goldgate.dialects.loose import Data, at, mapping, objects, parse, string
from goldgate.imports.columns import (
    inputs_among,
    is_a_conversation,
    may_be_the_answer,
    surely_expects,
    words,
)
from goldgate.imports.datasets import FieldMap, paths_for
from goldgate.imports.traces import TRACE_ID, Row
from goldgate.imports.values import first, lookup, messages_in
from goldgate.records.errors import UsageError
from goldgate.suite.formats import format_of, json_cases

_SPAN_KEYS = ("spanId", "span_id", "context.span_id", "startTime", "run_type")
_LIST_OF_EXAMPLES = re.compile(r"(\w+_)?(cases|tests|examples|goldens|questions|queries)")
_KEYS_OF_A_PAGE = {"data", "meta", "total", "limit", "offset", "errors", "next_cursor"}
_BASE64_TRACE_ID = re.compile(r"[A-Za-z0-9+/]{22}==")


def read_log(data: bytes, path: str, mapped: FieldMap = ()) -> tuple[list[list[Row]], list[int]]:
    """Return the rows of each trace, and the numbers of the lines that hold no JSON object.

    A row of a dataset counts as a trace of one row. Raises UsageError.
    """
    documents, bad_lines = _documents(data, path)
    records = _records(documents, path)
    if not records:
        raise UsageError(f"{path}: found no record; expected a JSON object a line, YAML or CSV")
    rows = [row for record in records for row in _spans_or_record(record)]
    paths = paths_for("input", mapped)
    examples = (each for row in rows for each in _examples(row, paths, is_file=len(rows) == 1))
    traces: dict[object, list[Row]] = defaultdict(list)
    for number, row in enumerate(examples):
        # Only spans are parts of a whole. Other records stand alone, whatever ids they share.
        trace_id = first(row, *_SPAN_KEYS) and first(row, *TRACE_ID)
        traces[str(trace_id) if trace_id else number].append(row)
    return list(traces.values()), bad_lines


def unquoted(row: Data) -> Data:
    """Return a Langfuse row with its texts decoded, since it stores even a string as JSON."""
    row = dict(row)
    for name in ("input", "output", "metadata"):
        if string(row, name).startswith('"'):
            with contextlib.suppress(ValueError):
                row[name] = parse(row[name])
    return row


def _documents(data: bytes, path: str) -> tuple[list[Any], list[int]]:
    """Return the file's top-level values, and the numbers of a log's unreadable lines."""
    try:
        return list(format_of(path).documents(data, path)), []
    except UsageError as error:
        if format_of(path) is not json_cases:
            raise
        refusal = error
    text = decode(data, path)
    with contextlib.suppress(ValueError):
        return [parse(text)], []
    # A live log holds banners, tracebacks and a half-written last line. None of them is fatal.
    records, bad_lines = [], []
    for number, line in enumerate(text.split("\n"), 1):
        try:
            records.append(parse(line[line.index("{") :].rstrip(", ")))
        except ValueError:
            if line.strip():
                bad_lines.append(number)
    if len(bad_lines) > len(records) and path.lower().endswith(".json"):
        raise refusal
    return records, bad_lines


def _records(documents: list[Any], path: str) -> list[Data]:
    """Return the objects among the file's values, with top-level lists opened."""
    records = [record for document in documents for record in objects(listed(document))]
    if len(records) == 1 and records[0].keys() >= {"prompts", "providers"}:
        raise UsageError(f"{path} is a promptfoo config; use `goldgate import promptfoo`")
    are_turns = all(record.keys() >= {"query", "expected_tool_use"} for record in records)
    if len(records) > 1 and are_turns and path.lower().endswith(".json"):
        return [{"conversation": records}]  # an older test file of ADK is one session
    return records


def _examples(record: Data, input_paths: list[str], is_file: bool) -> Iterator[Data]:
    """Yield the examples that a record holds, or else the record. `is_file`: it is the only one."""
    record = _unwrapped(record, input_paths)
    asked = _question_parts(record, input_paths)
    if is_file and asked and not messages_in(asked[0]) and (rows := _by_columns(record)):
        yield from rows
        return
    lists = {
        key: rows
        for key, value in record.items()
        if (rows := _listed_rows(key, value)) and not is_a_conversation(key, rows)
    }
    named = [key for key in lists if _LIST_OF_EXAMPLES.fullmatch(words(key))]
    if not named and is_file and not any(is_a_conversation(*each) for each in record.items()):
        named = [key for key, rows in lists.items() if inputs_among(_unwrapped(rows[0], []))] or [
            *lists
        ]
    if asked or not named or first(record, *_SPAN_KEYS):
        yield record
        return
    # What stands beside the list is true of each example in it.
    about = {key: value for key, value in record.items() if key not in named}
    for key in named:
        shared = about | ({"list": key} if len(named) > 1 else {})
        for row in lists[key]:
            place = "_dataset" if "dataset" in row else "dataset"
            yield from _examples(row | {place: shared}, input_paths, is_file=False)


def _unwrapped(record: Data, input_paths: list[str]) -> Data:
    """Return the record, with the keys of the one object that holds its example moved up.

    OpenAI's Evals API has such an object under `item`, and Hugging Face's API under `row`.
    """
    if _question_parts(record, input_paths):
        return record
    is_an_item = record.keys() <= {"item", "sample"}
    holders = [
        key
        for key, inner in record.items()
        if isinstance(inner, dict) and (key == "item" if is_an_item else _is_an_example(inner))
    ]
    if len(holders) != 1 or first(record, *_SPAN_KEYS):
        return record
    return {**record[holders[0]], **{k: v for k, v in record.items() if k != holders[0]}}


def _question_parts(record: Data, input_paths: list[str]) -> list[Any]:
    """Return the value of each part of the record's question, or [] unless it has them all."""
    # A file may have a `name` beside its list of examples, as each example does.
    parts = [lookup(record, path) for path in input_paths or inputs_among(record)]
    return parts if any(parts) and None not in parts else []


def _is_an_example(value: Data) -> bool:
    """Return whether an object holds both a question and what may be its answer."""
    answers = (key for key in value if may_be_the_answer(key) or surely_expects(key))
    return bool(inputs_among(value)) and any(answers)


def _listed_rows(heading: str, value: Any) -> list[Data]:
    """Return the objects in a list, or the examples in an object whose keys are their ids."""
    is_keyed = isinstance(value, dict) and all(isinstance(row, dict) for row in value.values())
    if is_keyed and _LIST_OF_EXAMPLES.fullmatch(words(heading)):
        return [{"id": key} | row for key, row in value.items()]
    return objects(value)


def _by_columns(record: Data) -> list[Data]:
    """Return the rows of a table stored by columns: lists, or pandas' numbered objects. Else []."""
    columns = [
        list(each.values()) if isinstance(each, dict) and all(map(str.isdecimal, each)) else each
        for each in record.values()
    ]
    if not all(isinstance(each, list) and len(each) == len(columns[0]) for each in columns):
        return []
    return [dict(zip(record, cells, strict=True)) for cells in zip(*columns, strict=True)]


def _spans_or_record(record: Data) -> Iterator[Data]:
    """Yield the spans in an exported record, or else the record."""
    batches = at(record, "resourceSpans", "batches", "trace.resourceSpans", "result.resourceSpans")
    page = objects(record.get("data"))
    if objects(batches):
        yield from _otlp_spans(objects(batches))
    elif objects(record.get("spans")) and "traceID" in record:
        yield from map(_jaeger_span, objects(record["spans"]))
    elif isinstance(record.get("observations"), list):
        yield from _langfuse_spans(record)
    elif page and record.keys() <= _KEYS_OF_A_PAGE:  # a page of an API's reply
        for each in page:
            yield from _spans_or_record(each)
    else:
        yield record


def _langfuse_spans(record: Data) -> Iterator[Data]:
    """Yield the rows of a downloaded Langfuse trace: the trace itself, then its observations."""
    trace = {k: v for k, v in (mapping(record, "trace") or record).items() if k != "observations"}
    rows = objects(record["observations"])
    id_ = trace.get("id") or next((row.get("traceId") for row in rows), None)
    if trace:
        yield unquoted(trace) | {"traceId": id_, "spanId": "trace", "isRootObservation": True}
    yield from (
        unquoted(row) | {"traceId": id_, "spanId": row.get("id", "unnamed")} for row in rows
    )


def _jaeger_span(span: Data) -> Data:
    """Return a Jaeger span with OTLP's names for its keys."""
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


def _otlp_spans(batches: list[Data]) -> Iterator[Data]:
    for batch in batches:
        for scope in objects(at(batch, "scopeSpans", "instrumentationLibrarySpans")):
            for span in objects(scope.get("spans")):
                id_ = string(span, "traceId")
                # Tempo writes ids in base64, and shows them in hex as all others do.
                id_ = base64.b64decode(id_).hex() if _BASE64_TRACE_ID.fullmatch(id_) else id_
                yield span | {
                    "traceId": id_,
                    "attributes": _otlp_attributes(span.get("attributes")),
                }


def _otlp_attributes(pairs: Any) -> Data:
    return {str(pair.get("key")): _otlp_value(pair.get("value")) for pair in objects(pairs)}


def _otlp_value(value: Any) -> Any:
    """Return an attribute's plain value. OTLP wraps each in an object that names its type."""
    if not isinstance(value, dict):
        return value
    if at(value, "kvlistValue") is not None:
        return _otlp_attributes(at(value, "kvlistValue.values"))
    if at(value, "arrayValue") is not None:
        return [_otlp_value(item) for item in objects(at(value, "arrayValue.values"))]
    return next(iter(value.values()), None)
