"""The new cases of an import, without those that the suite already has."""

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

_ALREADY = "already among the cases"
_REFUSED = "that no case can hold ({})"


class Additions:
    """Collects `records` to append to a cases file. Each is known to load."""

    def __init__(self, present: Iterable[Case], root: Path | None = None, folder: str = "") -> None:
        """With the repository's `root` and the cases' `folder`, a case may use `$file`."""
        self._root, self._folder = root, folder
        present = list(present)
        self._known = {each for case in present for each in _identifiers(case)}
        self._meanings = set(map(_meaning, present))
        self.records: list[Data] = []

    def add_draft(self, draft: Data) -> str | None:
        """Add a draft made from a trace. Return the reason if it is left out."""
        if isinstance(case := self._parsed(draft), str):
            return _REFUSED.format(case)
        if not self._known.isdisjoint(_identifiers(case)):
            return _ALREADY
        self._known.add(case.id)
        self.records.append(draft)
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
        meta = {"imported_as": origin, **fields.get("meta", {})}
        record = {"id": id_, **fields, "meta": meta}
        if not gaps and isinstance(refusal := self._parsed(record), str):
            gaps = [refusal]
        if gaps:
            meta["left_to_do"] = gaps
            record = {"id": id_, "draft": True} | record | {"draft": True}
        case = self._parsed(record)
        if isinstance(case, Case) and source is None and _meaning(case) in self._meanings:
            return _ALREADY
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
