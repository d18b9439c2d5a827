"""One import: from the rows of traces to drafts, with a count of what was left out and why."""

from collections import Counter
from collections.abc import Iterable, Iterator

from goldgate.imports.additions import Additions
from goldgate.imports.drafts import draft, from_example
from goldgate.imports.filters import Filters
from goldgate.imports.scrub import Scrubber
from goldgate.imports.shapes import LoggedTrace, Row, Shapes
from goldgate.records.errors import UsageError

_NO_INPUT = "with no input that was recognised"


class Importer:
    def __init__(self, shapes: Shapes, filters: Filters, scrubber: Scrubber) -> None:
        self._shapes, self._filters, self.scrubber = shapes, filters, scrubber
        self.read = 0
        self.skipped: Counter[str] = Counter()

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
            if reason := self._add(trace, cases):
                self.skipped[reason] += 1
            elif len(cases.records) == limit:
                break
        if self.read and self._shapes.unmatched:
            field, path = self._shapes.unmatched.popitem()
            raise UsageError(f"--map {field}={path}: no record has that path; see one with --show")
        if matched and self.skipped[_NO_INPUT] == matched:
            raise UsageError("no trace has a known input field; use --show, then --map input=PATH")

    def _add(self, trace: LoggedTrace, cases: Additions) -> str | None:
        example = trace.example
        if example and (example.has_question or (trace.stimulus and not example.is_logged)):
            return cases.add_test(*from_example(trace, example, self.scrubber))
        return cases.add_draft(draft(trace, self.scrubber)) if trace.stimulus else _NO_INPUT
