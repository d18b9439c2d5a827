"""The cases that traces and datasets become, less personal data."""

import json
from typing import Any

from msgspec import to_builtins

from goldgate.checks.calls import can_be_a_name
from goldgate.imports.example import Example
from goldgate.imports.scrub import PLACEHOLDER, Scrubber
from goldgate.imports.shapes import LoggedTrace
from goldgate.records.cases import Stimulus
from goldgate.records.digest import digest
from goldgate.suite.case_record import EXPECTED

Draft = dict[str, Any]

_LONGEST_OUTPUT = 2000  # it is only there to remind whoever completes the case


def draft(trace: LoggedTrace, scrubber: Scrubber) -> Draft:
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
) -> tuple[str, Draft, list[str]]:
    """A dataset's example: its name, its fields, and why it cannot run as it is."""
    given = ({} if example.has_question else to_builtins(trace.stimulus) or {}) | example.fields
    given |= _filled({"tags": given.get("tags") or sorted(trace.tags)})
    name, fields, notes = scrubber.scrub([example.name, given, example.notes])
    gaps = example.gaps + ([] if fields == given else ["placeholders stand for personal data"])
    return name, fields | _filled({"meta": notes}), scrubber.scrub([*dict.fromkeys(gaps)])


def id_of(stimulus: Stimulus) -> str:
    """The same for the same question, whoever asked it. Words would carry names into history."""
    text = json.dumps(to_builtins(stimulus), sort_keys=True)
    return "trace-" + digest(PLACEHOLDER.sub(r"[\1]", text))[:10]


def _filled(record: dict[str, Any]) -> dict[str, Any]:
    return {key: value for key, value in record.items() if value}
