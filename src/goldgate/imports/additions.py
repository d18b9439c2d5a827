"""The cases that are about to join a suite, less those that it has."""

import json
import posixpath
import re
from collections.abc import Iterable
from pathlib import Path
from typing import Any

from msgspec import to_builtins

from goldgate.dialects.loose import Data
from goldgate.imports.scrub import PLACEHOLDER
from goldgate.records.cases import Case, Stimulus
from goldgate.records.digest import digest
from goldgate.suite.cases_file import CaseReader

ALREADY = "already among the cases"
_REFUSED = "that no case can hold ({})"


class Additions:
    def __init__(self, present: Iterable[Case], root: Path | None = None, folder: str = "") -> None:
        """With a `root`, a new case may name a `$file`, from the `folder` of its cases file."""
        self._root, self._folder = root, folder
        present = list(present)
        self._known = {mark for case in present for mark in _marks(case)}
        self._meanings = set(map(_meaning, present))
        self.records: list[Data] = []

    def add_draft(self, draft: Data) -> str | None:
        """One made from a trace. Returns the reason if it is left out."""
        if isinstance(case := self._parsed(draft), str):
            return _REFUSED.format(case)
        if not self._known.isdisjoint(_marks(case)):
            return ALREADY
        self._known.add(case.id)
        self.records.append(draft)
        return None

    def add_test(self, name: str, fields: Data, gaps: list[str], source: Any = None) -> str | None:
        """One that another tool ran. With anything in `gaps` it is a draft, and says why."""
        origin = "test-" + digest(json.dumps(source or [name, fields], sort_keys=True))[:10]
        if origin in self._known:
            return ALREADY
        slug = "-".join(re.findall(r"[^\W_]+", name.lower()))[:60].strip("-")
        id_ = fields.get("id") or slug or origin
        fields = {key: value for key, value in fields.items() if key != "id"}
        id_ = f"{id_}-{origin[-6:]}" if id_ in self._known else id_
        meta = {"imported_as": origin, **fields.get("meta", {})}
        record = {"id": id_, **fields, "meta": meta}
        if not gaps and isinstance(refusal := self._parsed(record), str):
            gaps = [refusal]
        if gaps:
            meta["left_to_do"] = gaps
            record = {"id": id_, "draft": True} | record | {"draft": True}
        case = self._parsed(record)
        if isinstance(case, Case) and source is None and _meaning(case) in self._meanings:
            return ALREADY
        if isinstance(case, str):
            # Even a draft has to load, so what was refused is kept as a note.
            asked = fields.get("input") or ""
            record = {"id": id_, "draft": True, "input": asked, "meta": meta | {"fields": fields}}
            if isinstance(refusal := self._parsed(record), str):
                return _REFUSED.format(refusal)
        self._known |= {id_, origin}
        self.records.append(record)
        return None

    def _parsed(self, record: Data) -> Case | str:
        """The case, or why it is refused."""

        def read(name: str) -> bytes | None:
            if name == probe:
                return json.dumps(record).encode()
            file = self._root and self._root / name
            return file.read_bytes() if file and file.is_file() else None

        reader, probe = CaseReader(read), posixpath.join(self._folder, "new case")
        reader.add(probe)
        return reader.problems[0][1].text if reader.problems else reader.cases[0]


def id_of(stimulus: Stimulus) -> str:
    """The same for the same question, whoever asked it. Words would carry names into history."""
    text = json.dumps(to_builtins(stimulus), sort_keys=True)
    return "trace-" + digest(PLACEHOLDER.sub(r"[\1]", text))[:10]


def _meaning(case: Case) -> tuple[str, str, bool]:
    return case.stimulus.key, case.expectation.key, case.draft


def _marks(case: Case) -> Iterable[str]:
    """Any one of these recognises an imported case, whatever else the user has edited."""
    yield from (case.id, id_of(case.stimulus), str(case.meta.get("imported_as", case.id)))
    if "trace" in case.meta and "at" in case.meta:  # an id alone may be a row number
        yield digest(str(case.meta["trace"]), str(case.meta["at"]))
