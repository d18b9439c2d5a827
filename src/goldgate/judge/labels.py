"""The labels file: answers whose verdict is known, against which the judge is measured."""

import json
from typing import Any

import msgspec
from msgspec import Struct

from goldgate.config import fields
from goldgate.config.user_files import read_records
from goldgate.dialects.messages import read_call
from goldgate.records.answers import Answer, ToolCall, Turn
from goldgate.records.cases import Expectation, Stimulus, as_text

_REQUIRED = ("id", "output", "expectation", "label")
_KEYS = (*_REQUIRED, "input", "messages", "context", "reference", "tool_calls", "turns")


class Label(Struct, frozen=True, omit_defaults=True):
    id: str
    output: str
    expectation: str | tuple[str, ...]  # one criterion, or several that must all hold
    label: bool
    input: Any = None
    messages: list[dict[str, Any]] | None = None
    context: Any = None
    reference: str | None = None
    tool_calls: tuple[ToolCall, ...] = ()
    turns: tuple[Turn, ...] = ()  # of a conversation, the last of which gave `output`

    @property
    def item(self) -> tuple[Stimulus, Expectation, Answer]:
        """The arguments of `Judge.grade`."""
        rubric = (self.expectation,) if isinstance(self.expectation, str) else self.expectation
        return (
            Stimulus(self.input, self.messages, self.context),
            Expectation(rubric=rubric, reference=self.reference),
            Answer(self.output, self.tool_calls, turns=self.turns),
        )

    @property
    def line(self) -> str:
        """The label as a line of the file."""
        return json.dumps(msgspec.to_builtins(self), ensure_ascii=False)


def parse_labels(data: bytes, path: str) -> list[Label]:
    """Return the labels in a file. Raises one UsageError that lists all the bad lines.

    Unknown keys are the user's own notes, unless they look like a misspelt key.
    """
    first_seen: dict[str, int] = {}

    def build(record: dict[str, Any], line: int) -> Label:
        label = _read_label(record)
        fields.claim_id(first_seen, label.id, line)
        return label

    return read_records(data, path, build)


def _read_label(record: dict[str, Any]) -> Label:
    for key in record.keys() - set(_KEYS):
        # "labeler" beside "label" is a note, not a slip.
        if (meant := fields.likely_meant(key, _KEYS)) and meant not in record:
            raise ValueError(f'unknown key "{key}"; did you mean "{meant}"?')
    given = {key: record[key] for key in _KEYS if record.get(key) is not None}
    if missing := [key for key in _REQUIRED if key not in given]:
        raise ValueError(f'the label has no "{missing[0]}"')
    if not _is_conversation(given.get("turns")):  # then it is a note, such as how many there were
        given.pop("turns", None)
    return Label(**given | fields.read_each(given, _READERS))


def _is_conversation(value: Any) -> bool:
    return isinstance(value, list) and all(isinstance(t, dict) and "input" in t for t in value)


def _criteria(value: Any) -> str | tuple[str, ...]:
    if not (criteria := fields.texts(value)):
        raise ValueError("is empty")
    return criteria[0] if len(criteria) == 1 else criteria


def _verdict(value: Any) -> bool:
    word = str(value).strip().lower()
    return word == "pass" if word in ("pass", "fail") else fields.flag(value)


def _calls(value: Any) -> tuple[ToolCall, ...]:
    calls = [read_call(given) for given in fields.listed(value)]
    if None in calls:
        raise ValueError('a call needs a "name"')
    return tuple(filter(None, calls))


_READERS: fields.Readers = {
    "id": fields.identifier,
    "output": as_text,
    "expectation": _criteria,
    "label": _verdict,
    "messages": lambda value: None if value == [] else fields.messages(value),
    "reference": as_text,
    "tool_calls": _calls,
    "turns": lambda value: msgspec.convert(value, tuple[Turn, ...], strict=False),
}
