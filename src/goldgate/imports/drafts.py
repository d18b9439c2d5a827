"""Draft cases: made from traces, and added to a cases file that does not have them yet."""

import json
import shutil
from collections.abc import Iterable
from pathlib import Path
from typing import Any

from msgspec import to_builtins

from goldgate.config.jsonl import decode
from goldgate.imports.scrub import PLACEHOLDER, Scrubber
from goldgate.imports.shapes import Trace
from goldgate.records.cases import Case, Stimulus
from goldgate.records.digest import digest
from goldgate.records.errors import UsageError
from goldgate.suite.cases_file import parse_cases

Draft = dict[str, Any]

_LONGEST_OUTPUT = 2000  # it is only there to remind whoever completes the case


def draft(trace: Trace, scrubber: Scrubber) -> Draft:
    observed = {"output": trace.output, "tool_calls": to_builtins(trace.calls)}
    origin = {"trace": trace.id, "at": trace.time and trace.time.isoformat()}
    stimulus, observed, origin = scrubber.scrub([to_builtins(trace.stimulus), observed, origin])
    if isinstance(observed["output"], str):
        observed["output"] = observed["output"][:_LONGEST_OUTPUT]
    id_ = _id(Stimulus(**stimulus))
    tools = list(dict.fromkeys(call["name"] for call in observed["tool_calls"]))
    meta = {"imported_as": id_, **origin, "observed": _filled(observed)}
    suggested = _filled({"must_call": tools})
    return {"id": id_, "draft": True, **stimulus, **suggested, "meta": _filled(meta)}


class CasesFile:
    """The cases that a file holds, and the drafts that are about to join them."""

    def __init__(self, root: Path, name: str) -> None:
        self._path, self.name = (root / name).resolve(), name
        self._known = {mark for case in parse_cases(self._read(), name) for mark in _marks(case)}
        self.drafts: list[Draft] = []

    def add(self, draft: Draft) -> str | None:
        """Returns the reason if the draft is left out."""
        try:
            (case,) = parse_cases(_line(draft), self.name)
        except UsageError:
            return "too large or too deeply nested for a case"
        if not self._known.isdisjoint(_marks(case)):
            return "already among the cases"
        self._known.add(case.id)
        self.drafts.append(draft)
        return None

    def save(self) -> None:
        """Every byte that was there stays, and a crash leaves the old file whole."""
        # Read again, since a long import gives time to edit the file.
        data = _extended(self._read(), [_line(draft) for draft in self.drafts], self.name)
        parse_cases(data, self.name)
        scratch = self._path.with_name(f".{self._path.name}.import")
        try:
            self._path.parent.mkdir(parents=True, exist_ok=True)
            scratch.write_bytes(data)
            if self._path.exists():
                shutil.copymode(self._path, scratch)
            scratch.replace(self._path)
        except OSError as error:
            raise UsageError(f"cannot write {self.name}: {error.strerror}") from None

    def _read(self) -> bytes:
        try:
            return self._path.read_bytes()
        except FileNotFoundError:
            return b""
        except OSError as error:
            raise UsageError(f"cannot read {self.name}: {error.strerror}") from None


def _id(stimulus: Stimulus) -> str:
    """The same for the same question, whoever asked it. Words would carry names into history."""
    text = json.dumps(to_builtins(stimulus), sort_keys=True)
    return "trace-" + digest(PLACEHOLDER.sub(r"[\1]", text))[:10]


def _marks(case: Case) -> Iterable[str]:
    """Any one of these recognises an imported case, whatever else the user has edited."""
    yield from (case.id, _id(case.stimulus), str(case.meta.get("imported_as", case.id)))
    if "trace" in case.meta and "at" in case.meta:  # an id alone may be a row number
        yield digest(str(case.meta["trace"]), str(case.meta["at"]))


def _filled(record: dict[str, Any]) -> dict[str, Any]:
    return {key: value for key, value in record.items() if value}


def _line(draft: Draft) -> bytes:
    return json.dumps(draft, ensure_ascii=False).encode()


def _extended(data: bytes, lines: list[bytes], name: str) -> bytes:
    newline = b"\r\n" if b"\r\n" in data else b"\n"
    text = decode(data, name)
    if not text.lstrip().startswith("["):
        gap = newline if text and not text.endswith("\n") else b""
        return data + gap + newline.join(lines) + newline
    items, _, rest = data.rpartition(b"]")
    items = items.rstrip()
    comma = b"" if items.endswith((b"[", b",")) else b","
    added = b",".join(newline + b"  " + line for line in lines)
    return items + comma + added + newline + b"]" + rest
