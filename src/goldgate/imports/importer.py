"""One import of traces or a dataset: makes the cases, and counts what was left out and why."""

from collections import Counter, defaultdict
from collections.abc import Iterable, Iterator
from typing import Any

from msgspec import to_builtins

from goldgate.checks.calls import can_be_a_name
from goldgate.dialects.loose import Data, mapping, unpack
from goldgate.imports.additions import Additions, id_of, make_draft
from goldgate.imports.columns import NOTE, field_for, inputs_among, is_about_the_answer, words
from goldgate.imports.datasets import Example, Reading, option
from goldgate.imports.scrub import Scrubber
from goldgate.imports.traces import Filters, LoggedTrace, Row, TraceReader
from goldgate.records.cases import Case, Stimulus, as_text
from goldgate.records.errors import UsageError
from goldgate.suite.case_record import EXPECTED, expects_something

_NO_INPUT = "with no input that was recognised"
_WAYS_TO_GIVE = {
    "input": "if the agent needs it in its input",
    "context": "if the agent needs it as context",
}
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
        unasked: list[Row] = []
        matched = 0
        for trace in self.matching(source):
            matched += 1
            self.note_columns(trace)
            if reason := self._add(trace, cases):
                self.skipped[reason] += 1
                unasked += [trace.record] if reason == _NO_INPUT else []
            elif len(cases.records) == limit:
                break
        if self.read and self._reader.unmatched:
            options = " ".join(option(field, path) for field, path in self._reader.unmatched)
            raise UsageError(f"{options}: no record has that path; see one with --show")
        if matched and len(unasked) == matched:
            raise UsageError(self._no_input_message(unasked[:limit]))
        self._draft_conflicts(cases)

    def unseen_columns(self) -> list[str]:
        """Return the columns that went to `meta` without a `--map`, and that are not unclear."""
        said = {NOTE, *(words(path) for _, path in self._reader.mapped), *map(words, self.readings)}
        notes = (name for name, fields in self.columns.items() if fields == [NOTE])
        return [name for name in notes if words(name.rpartition("[].")[2]) not in said]

    def ways_to_give(self, columns: list[str]) -> list[Reading]:
        """Return the options that would give these columns to the agent."""
        columns = [name for name in columns if "[]." not in name]  # a turn has no context
        columns = [name for name in columns if not is_about_the_answer(name.split(".")[-1])]
        ways = []
        for field, how in _WAYS_TO_GIVE.items():
            # A column that is mapped replaces the one that was found, so that is named too.
            kept = [name for name, fields in self.columns.items() if field in fields]
            can_join = all(self.columns[name] == [field] and "[]." not in name for name in kept)
            if columns and can_join and (kept or field == "context"):
                ways.append(Reading(" ".join(option(field, n) for n in (*kept, *columns)), how))
        return ways

    def questions(self) -> list[str]:
        """Return the lines that list each unclear column, with the options that settle it."""
        lines = []
        for name, readings in self.readings.items():
            lines.append(f"  {name}")
            lines += [f"    {each.options}    {each.condition}" for each in readings]
        return lines

    def note_columns(self, trace: LoggedTrace) -> None:
        """Record where a dataset's row sent each column, and which columns are unclear."""
        if trace.example and not trace.example.is_logged:
            for heading, readings in trace.example.readings.items():
                self.readings[heading] = [*dict.fromkeys(self.readings.get(heading, []) + readings)]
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
        if not trace.stimulus:
            return _NO_INPUT
        is_a_row = bool(trace.example and not trace.example.is_logged)
        return cases.add_draft(draft(trace, self.scrubber), is_a_row)

    def _draft_conflicts(self, cases: Additions) -> None:
        """Make drafts of the cases that share an input, where a note may be why they differ."""
        unseen = [name for name in self.unseen_columns() if not is_about_the_answer(name)]
        for group in _conflicts(cases.rows, [*self.readings]):
            for name in unseen:
                if len({as_text(record["meta"].get(name)) for record in group}) == 1:
                    continue
                gap = f"`{name}` tells it from a case with the same input that expects otherwise"
                for record in group:
                    make_draft(record, [gap])
                as_note = Reading(option(NOTE, name), "if the agent does not need it")
                self.readings[name] = [*self.ways_to_give([name]), as_note]

    def _no_input_message(self, records: list[Row]) -> str:
        """Return the error for a file with no known question, with every option that it needs."""
        record = {key: value for each in records for key, value in each.items()}
        message = f"none of the columns ({', '.join(list(record)[:20])}) is known as the input"
        if found := inputs_among(record):
            message = f'"{found[0]}" holds no question in any record'
        guess = _likeliest_input(record)
        message += (
            f". Use {option('input', guess or 'PATH')} if that is what the agent is asked; "
            "for a question in several columns, give the option for each"
        )
        if not guess:
            return message
        # An import with the guess, which is not kept, finds what the next run would ask.
        others = [(field, path) for field, path in self._reader.mapped if field != "input"]
        reader = TraceReader([*others, ("input", guess)])
        rehearsal = Importer(reader, Filters(), self.scrubber)
        cases = Additions([])
        for trace in rehearsal.matching([each] for each in records):
            rehearsal.note_columns(trace)
            rehearsal._add(trace, cases)
        rehearsal._draft_conflicts(cases)
        if questions := self.scrubber.scrub(rehearsal.questions()):
            return "\n".join([f"{message}. Add one line for each unclear column:", *questions])
        return message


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


def _conflicts(rows: list[tuple[Case, Data]], unclear: list[str]) -> list[list[Data]]:
    """Return each group of records that have one input, but expect different things.

    The `unclear` columns count as expectations, so that settling them raises no new question.
    """
    by_input = defaultdict(list)
    for case, record in rows:
        cells = [case.meta[name] for name in unclear if name in case.meta]
        if cells or expects_something(case.expectation):
            by_input[case.stimulus.key].append(((case.expectation.key, as_text(cells)), record))
    return [
        [record for _, record in group]
        for group in by_input.values()
        if len({expected for expected, _ in group}) > 1
    ]


def _likeliest_input(record: Row) -> str | None:
    """Return the column that most looks like the question, where no heading says so."""
    texts = [key for key, value in record.items() if value and isinstance(unpack(value), str)]
    notes = [key for key in texts if field_for(key) in (NOTE, "user")]
    # A question is likeliest, then any text of several words.
    sentences = sorted(
        notes, key=lambda key: (not record[key].endswith("?"), " " not in record[key])
    )
    holders = [key for key in record if inputs_among(mapping(record, key))]
    guesses = [key for key in holders if field_for(key) == NOTE] + sentences
    return next(iter(guesses), None)


def _filled(record: dict[str, Any]) -> dict[str, Any]:
    return {key: value for key, value in record.items() if value}
