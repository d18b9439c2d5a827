"""The cases that traces and datasets become, less personal data."""

import json
from typing import Any

from msgspec import to_builtins

from goldgate.checks.expected_calls import can_be_a_name
from goldgate.imports.datasets import Example
from goldgate.imports.scrub import PLACEHOLDER, Scrubber
from goldgate.imports.shapes import LoggedTrace
from goldgate.records.cases import Stimulus
from goldgate.records.digest import digest

Draft = dict[str, Any]

_NOTES = ("metadata", "additional_metadata", "comments", "context", "retrieval_context")
_LONGEST_OUTPUT = 2000  # it is only there to remind whoever completes the case


def draft(trace: LoggedTrace, scrubber: Scrubber) -> Draft:
    observed = {"output": trace.output, "tool_calls": to_builtins(trace.calls)}
    origin = {"trace": trace.id, "at": trace.time and trace.time.isoformat()}
    stimulus, observed, origin = scrubber.scrub([to_builtins(trace.stimulus), observed, origin])
    if isinstance(observed["output"], str):
        observed["output"] = observed["output"][:_LONGEST_OUTPUT]
    id_ = id_of(Stimulus(**stimulus))
    tools = list(dict.fromkeys(call["name"] for call in observed["tool_calls"]))
    meta = {"imported_as": id_, **origin, "observed": _filled(observed)}
    suggested = _filled({"must_call": [*filter(can_be_a_name, tools)]})
    if trace.example and not trace.example.has_question:
        suggested |= scrubber.scrub(trace.example.fields)
    return {"id": id_, "draft": True, **stimulus, **suggested, "meta": _filled(meta)}


def from_example(
    trace: LoggedTrace, example: Example, scrubber: Scrubber
) -> tuple[str, Draft, list[str]]:
    """A dataset's example: its name, its fields, and why it cannot run as it is."""
    given = {**({} if example.has_question else to_builtins(trace.stimulus)), **example.fields}
    given = {key: value for key, value in given.items() if value is not None}
    notes = {key: trace.record.get(key) for key in _NOTES}
    name, fields, more = scrubber.scrub([example.name, given, [sorted(trace.tags), notes]])
    gaps = example.gaps + ([] if fields == given else ["placeholders stand for personal data"])
    return name, fields | _filled({"tags": more[0], "meta": _filled(more[1])}), gaps


def id_of(stimulus: Stimulus) -> str:
    """The same for the same question, whoever asked it. Words would carry names into history."""
    text = json.dumps(to_builtins(stimulus), sort_keys=True)
    return "trace-" + digest(PLACEHOLDER.sub(r"[\1]", text))[:10]


def _filled(record: dict[str, Any]) -> dict[str, Any]:
    return {key: value for key, value in record.items() if value}
