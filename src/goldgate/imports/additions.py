"""The new cases of an import, without those that the suite already has."""

import json
import posixpath
import re
from collections.abc import Collection, Iterable
from pathlib import Path
from typing import Any

from msgspec import to_builtins

from goldgate.checks.calls import is_tool
from goldgate.dialects.loose import Data
from goldgate.imports.scrub import PLACEHOLDER
from goldgate.records.cases import Case, Stimulus
from goldgate.records.digest import digest
from goldgate.suite.case_record import expects_something
from goldgate.suite.cases_file import CaseReader

_ALREADY = "already among the cases"
_NO_EXPECTATION = "the case expects nothing; add a check or a rubric"
_REFUSED = "that no case can hold ({})"


class Additions:
    """Collects `records` to append to a cases file. Each is known to load."""

    def __init__(self, present: Iterable[Case], root: Path | None = None, folder: str = "") -> None:
        """With the repository's `root` and the cases' `folder`, a case may use `$file`."""
        self._root, self._folder = root, folder
        present = list(present)
        self._known = {each for case in present for each in _identifiers(case)}
        self._meanings = set(map(_meaning, present))
        self._first_notes: dict[str, Data] = {}  # of the rows with each question
        self.records: list[Data] = []
        self.rows: list[tuple[Case, Data]] = []  # the records from a dataset, each with its case

    def add_draft(self, draft: Data, is_a_row: bool = False) -> str | None:
        """Add a draft made from a trace or a dataset's row. Return the reason if it is left out.

        Traces with the same question are duplicates. Rows are only if their notes are the same too.
        """
        if isinstance(case := self._parsed(draft), str):
            return _REFUSED.format(case)
        identifiers = set(_identifiers(case))
        if is_a_row and self._first_notes.setdefault(case.id, case.meta) != case.meta:
            id_ = f"{case.id}-{digest(json.dumps(case.meta, sort_keys=True))[:6]}"
            draft = draft | {"id": id_, "meta": draft["meta"] | {"imported_as": id_}}
            identifiers = {id_}
        if not self._known.isdisjoint(identifiers):
            return _ALREADY
        self._known.add(draft["id"])
        self.records.append(draft)
        if is_a_row:
            self.rows.append((case, draft))
        return None

    def add_test(self, name: str, fields: Data, gaps: list[str], source: Any = None) -> str | None:
        """Add another tool's test as a case. Return the reason if it is left out.

        `gaps` say why it cannot run; with any, it is a draft. `source` is what a second import
        knows the test by, and defaults to its name and fields.
        """
        origin = "test-" + digest(json.dumps(source or [name, fields], sort_keys=True))[:10]
        if origin in self._known:
            return _ALREADY
        slug = "-".join(re.findall(r"[^\W_]+", name.lower()))[:60].strip("-")
        id_ = fields.get("id") or slug or origin
        fields = {key: value for key, value in fields.items() if key != "id"}
        id_ = f"{id_}-{origin[-6:]}" if id_ in self._known else id_
        record = {"id": id_, **fields, "meta": {"imported_as": origin, **fields.get("meta", {})}}
        as_draft = self._parsed(record | {"draft": True})
        if isinstance(as_draft, str):
            gaps = gaps or [as_draft]
        elif not expects_something(as_draft.expectation) and not fields.get("draft"):
            gaps = gaps or [_NO_EXPECTATION]
        if gaps:
            make_draft(record, gaps)
        case = self._parsed(record)
        if isinstance(case, Case) and source is None and _meaning(case) in self._meanings:
            return _ALREADY
        if isinstance(case, str):
            # Even a draft has to load, so what was refused is kept as a note.
            asked = fields.get("input") or ""
            meta = record["meta"] | {"fields": fields}
            record = {"id": id_, "draft": True, "input": asked, "meta": meta}
            if isinstance(refusal := self._parsed(record), str):
                return _REFUSED.format(refusal)
        else:
            self.rows.append((case, record))
        self._known |= {id_, origin}
        self.records.append(record)
        return None

    def draft_unknown_tools(self, tools: Collection[str]) -> None:
        """Make a draft of each row that demands a tool which is not among the agent's `tools`."""
        for case, record in self.rows:
            for name in sorted(case.expectation.required_tools):
                if not any(is_tool(name, tool) for tool in tools):
                    make_draft(record, [f"the agent had no tool `{name}` in its last run"])

    def _parsed(self, record: Data) -> Case | str:
        """Return the case that a record would be in the cases file, or why it would be refused."""
        probe = posixpath.join(self._folder, "new case")

        def read(name: str) -> bytes | None:
            if name == probe:
                return json.dumps(record).encode()
            file = self._root and self._root / name
            return file.read_bytes() if file and file.is_file() else None

        reader = CaseReader(read)
        reader.add(probe)
        return reader.problems[0][1].text if reader.problems else reader.cases[0]


def make_draft(record: Data, gaps: list[str]) -> None:
    """Turn a record into a draft, and add `gaps` to what its `meta.left_to_do` says."""
    record["meta"]["left_to_do"] = [*record["meta"].get("left_to_do", []), *gaps]
    # "draft" follows the id, where the reader of a long line sees it.
    reordered = {"id": record["id"], "draft": True} | record | {"draft": True}
    record.clear()
    record.update(reordered)


def id_of(stimulus: Stimulus) -> str:
    """Return a trace's case id, which is the same for the same question whoever asked it."""
    # A hash, since words of the question would carry people's names into the history.
    text = json.dumps(to_builtins(stimulus), sort_keys=True)
    return "trace-" + digest(PLACEHOLDER.sub(r"[\1]", text))[:10]


def _meaning(case: Case) -> tuple[str, str, bool]:
    """Return what is equal for two cases that differ only in their ids, tags and notes."""
    return case.stimulus.key, case.expectation.key, case.draft


def _identifiers(case: Case) -> Iterable[str]:
    """Yield the values of which any one recognises an imported case after it was edited."""
    yield from (case.id, id_of(case.stimulus), str(case.meta.get("imported_as", case.id)))
    if "trace" in case.meta and "at" in case.meta:  # an id alone may be a row number
        yield digest(str(case.meta["trace"]), str(case.meta["at"]))
