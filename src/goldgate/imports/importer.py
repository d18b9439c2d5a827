"""One import: from the rows of traces to drafts, with a count of what was left out and why."""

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
from goldgate.imports.traces import Filters, LoggedTrace, Row, Shapes
from goldgate.records.cases import Stimulus
from goldgate.records.errors import UsageError
from goldgate.suite.case_record import EXPECTED

_NO_INPUT = "with no input that was recognised"


class Importer:
    def __init__(self, shapes: Shapes, filters: Filters, scrubber: Scrubber) -> None:
        self._shapes, self._filters, self.scrubber = shapes, filters, scrubber
        self.read = 0
        self.skipped: Counter[str] = Counter()
        self.columns: dict[str, list[str]] = {}  # the fields to which each of a dataset's went
        self.readings: dict[str, list[Reading]] = {}  # of each column that is unclear

    def matching(self, source: Iterable[list[Row]]) -> Iterator[LoggedTrace]:
        for rows in source:
            self.read += 1
            trace = self._shapes.trace(rows)
            if reason := self._filters.reason_to_skip(trace):
                self.skipped[reason] += 1
            else:
                yield trace

    def into(self, cases: Additions, source: Iterable[list[Row]], limit: int) -> None:
        matched = 0
        for trace in self.matching(source):
            matched += 1
            self.note_columns(trace)
            if reason := self._add(trace, cases):
                self.skipped[reason] += 1
            elif len(cases.records) == limit:
                break
        if self.read and self._shapes.unmatched:
            field, path = self._shapes.unmatched[0]
            raise UsageError(f"--map {field}={path}: no record has that path; see one with --show")
        if matched and self.skipped[_NO_INPUT] == matched:
            raise UsageError(_no_input(trace.record))

    def note_columns(self, trace: LoggedTrace) -> None:
        if trace.example and not trace.example.is_logged:
            for heading, readings in trace.example.readings.items():
                self.readings.setdefault(heading, readings)
            for heading, field in trace.example.columns:
                if field not in (fields := self.columns.setdefault(heading, [])):
                    fields.append(field)

    def made_of(self, trace: LoggedTrace) -> tuple[str, Data, list[str]] | None:
        """What `Additions.add_test` takes, if the trace is a dataset's example with a question."""
        example = trace.example
        if not example or example.is_logged or not example.expects:
            return None
        is_asked = example.has_question or "user" in example.fields or trace.stimulus
        return from_example(trace, example, self.scrubber) if is_asked else None

    def _add(self, trace: LoggedTrace, cases: Additions) -> str | None:
        if made := self.made_of(trace):
            return cases.add_test(*made)
        return cases.add_draft(draft(trace, self.scrubber)) if trace.stimulus else _NO_INPUT


def _no_input(record: Row) -> str:
    """The message for a file in which no question was found, with a guess at its column."""
    if found := inputs_among(record):
        return f'"{found[0]}" holds no question in any record; name another with --map input=PATH'
    texts = [key for key, value in record.items() if isinstance(unpack(value), str)]
    notes = [key for key in texts if field_for(key) in (NOTE, "user")]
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


# The cases that traces and datasets become, less personal data.


_LONGEST_OUTPUT = 2000  # it is only there to remind whoever completes the case


def draft(trace: LoggedTrace, scrubber: Scrubber) -> Data:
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


def from_example(
    trace: LoggedTrace, example: Example, scrubber: Scrubber
) -> tuple[str, Data, list[str]]:
    """A dataset's example: its name, its fields, and why it cannot run as it is."""
    given = ({} if example.has_question else to_builtins(trace.stimulus) or {}) | example.fields
    given |= _filled({"tags": given.get("tags") or sorted(trace.tags)})
    name, fields, notes = scrubber.scrub([example.name, given, example.notes])
    gaps = example.gaps + ([] if fields == given else ["placeholders stand for personal data"])
    return name, fields | _filled({"meta": notes}), scrubber.scrub([*dict.fromkeys(gaps)])


def _filled(record: dict[str, Any]) -> dict[str, Any]:
    return {key: value for key, value in record.items() if value}
