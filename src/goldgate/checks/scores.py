"""Scores, which rate an answer from 0 to 1: reading them, and computing those with no judge."""

import re
from collections.abc import Sequence
from typing import Any

from msgspec import UNSET

from goldgate.checks import custom, forms
from goldgate.checks.calls import require_results, result_matches
from goldgate.checks.quoting import shown
from goldgate.config import fields
from goldgate.records.answers import Answer
from goldgate.records.cases import JsonSchema, Score, Ungradable
from goldgate.records.measures import MEASURES

_NAME = r"\w[\w-]*"
_EXAMPLE = '{"complete": {"judge": "Covers every step."}}'

SCHEMA: JsonSchema = {
    "type": "object",
    "propertyNames": {"not": {"enum": list(MEASURES)}},
    "additionalProperties": forms.either(
        forms.record("judge", judge=forms.TEXT),
        forms.record("retrieves", retrieves=forms.one_or_more(forms.TEXT)),
        forms.record("custom", custom={"type": "string"}),
    ),
}


def read_scores(value: Any) -> tuple[Score, ...]:
    """Return the scores in a case's value, sorted by name. Raises ValueError."""
    if not isinstance(value, dict) or not all(isinstance(each, dict) for each in value.values()):
        raise ValueError(f'expected an object such as {_EXAMPLE}; notes belong under "meta"')
    for name in value:
        if not re.fullmatch(_NAME, name):
            raise ValueError(f"{name!r} is no name; use letters, digits, _ and -")
        if fields.snake_case(name) in MEASURES:
            raise ValueError(f'"{name}" is counted for every trial; choose another name')
    kinds = fields.read_each(value, dict.fromkeys(value, _read_kind))
    return tuple(Score(name, **kinds[name]) for name in sorted(kinds))


def is_written_as_scores(value: Any) -> bool:
    """Return whether a value has the shape of "scores", so that its key may be misspelt."""
    given = value.values() if isinstance(value, dict) else ()
    return any(isinstance(each, dict) and each.keys() & _KINDS.keys() for each in given)


def not_retrieved(texts: Sequence[str], answer: Answer) -> tuple[str, ...]:
    """Return the texts that no tool returned. Raises Ungradable if a result was not seen."""
    missed = tuple(texts)
    for call in answer.calls:
        # An error may name the very document that could not be read.
        if call.result is not UNSET and not call.failed:
            result = call.result
            missed = tuple(t for t in missed if not result_matches({"$contains": t}, result))
    if missed:
        require_results(answer.calls)
    return missed


def number_in(target: str, reply: dict[str, Any]) -> float:
    """Return the score in the reply of a user's function. Raises Ungradable if there is none."""
    value = reply.get("value")
    if isinstance(value, int | float) and not isinstance(value, bool) and 0 <= value <= 1:
        return float(value)
    what = "None or NaN" if value is None else shown(value)
    cause = reply.get("error") or f"returned {what}, not a number from 0 to 1"
    raise Ungradable(f"{target}: {cause}")


def _read_kind(given: dict[str, Any]) -> dict[str, Any]:
    choices = 'give one of "judge", "retrieves" and "custom"'
    if unknown := sorted(given.keys() - _KINDS.keys()):
        advice = fields.advice(unknown[0], _KINDS, choices)
        raise ValueError(f'unknown key "{unknown[0]}"; {advice}')
    if len(given) != 1:
        raise ValueError(choices)
    return fields.read_each(given, _KINDS)


def _read_texts(value: Any) -> tuple[str, ...]:
    if not (texts := fields.texts(value)):
        raise ValueError("list at least one text")
    return tuple(sorted(set(texts)))


_KINDS: fields.Readers = {
    "judge": fields.text,
    "retrieves": _read_texts,
    "custom": custom.read_target,
}
