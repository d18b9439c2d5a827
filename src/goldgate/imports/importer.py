"""One import of traces or a dataset: makes the cases, and counts what was left out and why."""

from collections import Counter
from collections.abc import Iterable, Iterator
from typing import Any

from msgspec import to_builtins

from goldgate.checks.calls import can_be_a_name
from goldgate.dialects.loose import Data, mapping, unpack
from goldgate.imports.additions import Additions, id_of
from goldgate.imports.columns import NOTE, field_for, inputs_among
from goldgate.imports.datasets import Example, Reading, option
from goldgate.imports.scrub import Scrubber
from goldgate.imports.traces import Filters, LoggedTrace, Row, TraceReader
from goldgate.records.cases import Stimulus
from goldgate.records.errors import UsageError
from goldgate.suite.case_record import EXPECTED

_NO_INPUT = "with no input that was recognised"
_LONGEST_OUTPUT = 2000  # it is only there to remind whoever completes the case


class Importer:
    """Turns the rows of traces into cases, and keeps the totals that the command prints."""

    def __init__(self, reader: TraceReader, filters: Filters, scrubber: Scrubber) -> None:
        self._reader, self._filters, self.scrubber = reader, filters, scrubber
        self.read = 0  # traces, whether or not they were wanted
        self.skipped: Counter[str] = Counter()  # by the reason
        self.columns: dict[str, list[str]] = {}  # the fields that each column went to
        self.readings: dict[str, list[Reading]] = {}  # of each column that is unclear

    def matching(self, source: Iterable[list[Row]]) -> Iterator[LoggedTrace]:
        """Yield the traces that pass the filters."""
        for rows in source:
            self.read += 1
            trace = self._reader.read(rows)
            if reason := self._filters.reason_to_skip(trace):
                self.skipped[reason] += 1
            else:
                yield trace

    def add_to(self, cases: Additions, source: Iterable[list[Row]], limit: int) -> None:
        """Add a case for each wanted trace, up to `limit` cases.

        Raises UsageError if a `--map` path is in no record, or if no record has a question.
        """
        matched = 0
        for trace in self.matching(source):
            matched += 1
            self.note_columns(trace)
            if reason := self._add(trace, cases):
                self.skipped[reason] += 1
            elif len(cases.records) == limit:
                break
        if self.read and self._reader.unmatched:
            field, path = self._reader.unmatched[0]
            raise UsageError(f"--map {field}={path}: no record has that path; see one with --show")
        if matched and self.skipped[_NO_INPUT] == matched:
            raise UsageError(_no_input_message(trace.record))

    def note_columns(self, trace: LoggedTrace) -> None:
        """Record where a dataset's row sent each column, and which columns are unclear."""
        if trace.example and not trace.example.is_logged:
            for heading, readings in trace.example.readings.items():
                self.readings.setdefault(heading, readings)
            for heading, field in trace.example.columns:
                if field not in (fields := self.columns.setdefault(heading, [])):
                    fields.append(field)

    def case_of(self, trace: LoggedTrace) -> tuple[str, Data, list[str]] | None:
        """Return the arguments for `Additions.add_test`, or None if the trace expects nothing.

        None also if it has no question.
        """
        example = trace.example
        if not example or example.is_logged or not example.expects:
            return None
        is_asked = example.has_question or "user" in example.fields or trace.stimulus
        return _case_from_example(trace, example, self.scrubber) if is_asked else None

    def _add(self, trace: LoggedTrace, cases: Additions) -> str | None:
        """Add the trace as a case or a draft. Return the reason if it is left out."""
        if made := self.case_of(trace):
            return cases.add_test(*made)
        return cases.add_draft(draft(trace, self.scrubber)) if trace.stimulus else _NO_INPUT


def draft(trace: LoggedTrace, scrubber: Scrubber) -> Data:
    """Return the draft case for a trace, with personal data replaced.

    The tools that the agent called are suggested as `must_call`, and its output is kept in `meta`.
    """
    observed = {"output": trace.output, "tool_calls": to_builtins(trace.calls)}
    origin = {"trace": trace.id, "at": trace.time and trace.time.isoformat()}
    stimulus, observed, origin = scrubber.scrub([to_builtins(trace.stimulus), observed, origin])
    if isinstance(observed["output"], str):
        observed["output"] = observed["output"][:_LONGEST_OUTPUT]
    id_ = id_of(Stimulus(**stimulus))
    tools = list(dict.fromkeys(call["name"] for call in observed["tool_calls"]))
    meta = _filled({"imported_as": id_, **origin, "observed": _filled(observed)})
    suggested = _filled({"must_call": [*filter(can_be_a_name, tools)]})
    if (example := trace.example) and example.is_logged:
        # A log's other fields are about the request, and whose it was.
        suggested |= scrubber.scrub({k: v for k, v in example.fields.items() if k in EXPECTED})
    elif example:
        fields, notes = scrubber.scrub([example.fields, example.notes])
        meta = notes | _filled({"id": fields.pop("id", None)}) | meta
        suggested |= {key: value for key, value in fields.items() if key not in stimulus}
        suggested.pop("draft", None)
    return {"id": id_, "draft": True, **stimulus, **suggested, "meta": meta}


def _case_from_example(
    trace: LoggedTrace, example: Example, scrubber: Scrubber
) -> tuple[str, Data, list[str]]:
    """Return an example's name and fields, scrubbed, and why it cannot run as it is."""
    given = ({} if example.has_question else to_builtins(trace.stimulus) or {}) | example.fields
    given |= _filled({"tags": given.get("tags") or sorted(trace.tags)})
    name, fields, notes = scrubber.scrub([example.name, given, example.notes])
    gaps = example.gaps + ([] if fields == given else ["placeholders stand for personal data"])
    return name, fields | _filled({"meta": notes}), scrubber.scrub([*dict.fromkeys(gaps)])


def _no_input_message(record: Row) -> str:
    """Return the error for a file in which no question was found, with a guess at its column."""
    if found := inputs_among(record):
        return f'"{found[0]}" holds no question in any record; name another with --map input=PATH'
    texts = [key for key, value in record.items() if isinstance(unpack(value), str)]
    notes = [key for key in texts if field_for(key) in (NOTE, "user")]
    # A question is likeliest, then any text of several words.
    sentences = sorted(
        notes, key=lambda key: (not record[key].endswith("?"), " " not in record[key])
    )
    holders = [key for key in record if inputs_among(mapping(record, key))]
    guesses = [key for key in holders if field_for(key) == NOTE] + sentences
    names = ", ".join(list(record)[:20])
    how = option("input", guesses[0]) if guesses else "--map input=PATH"
    return (
        f"none of the columns ({names}) is known as the input. Use {how} if that is "
        "what the agent is asked; for a question in several columns, give the option for each"
    )


def _filled(record: dict[str, Any]) -> dict[str, Any]:
    return {key: value for key, value in record.items() if value}
