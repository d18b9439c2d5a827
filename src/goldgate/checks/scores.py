"""Scores: how a case writes them, and the values of those that need no judge."""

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
from goldgate.records.report import MEASURES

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


def is_written_as_scores(value: Any) -> bool:
    """Whether the value of a key that is not "scores" was meant as that."""
    given = value.values() if isinstance(value, dict) else ()
    return any(isinstance(each, dict) and each.keys() & _KINDS.keys() for each in given)


def read_scores(value: Any) -> tuple[Score, ...]:
    """The scores, by name. Raises ValueError with the cause."""
    if not isinstance(value, dict) or not all(isinstance(each, dict) for each in value.values()):
        raise ValueError(f'expected an object such as {_EXAMPLE}; notes belong under "meta"')
    for name in value:
        if not re.fullmatch(_NAME, name):
            raise ValueError(f"{name!r} is no name; use letters, digits, _ and -")
        if fields.snake_case(name) in MEASURES:
            raise ValueError(f'"{name}" is counted for every trial; choose another name')
    kinds = fields.read_each(value, dict.fromkeys(value, _kind))
    return tuple(Score(name, **kinds[name]) for name in sorted(kinds))


def _kind(given: dict[str, Any]) -> dict[str, Any]:
    choices = 'give one of "judge", "retrieves" and "custom"'
    if unknown := sorted(given.keys() - _KINDS.keys()):
        advice = fields.advice(unknown[0], _KINDS, choices)
        raise ValueError(f'unknown key "{unknown[0]}"; {advice}')
    if len(given) != 1:
        raise ValueError(choices)
    return fields.read_each(given, _KINDS)


def _texts(value: Any) -> tuple[str, ...]:
    if not (texts := fields.texts(value)):
        raise ValueError("list at least one text")
    return tuple(sorted(set(texts)))


_KINDS: fields.Readers = {"judge": fields.text, "retrieves": _texts, "custom": custom.read_target}


def not_retrieved(texts: Sequence[str], answer: Answer) -> tuple[str, ...]:
    """The texts that no tool returned. Raises Ungradable if an unseen result could hold one."""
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
    """The score in a worker's reply. Raises Ungradable if there is none."""
    value = reply.get("value")
    if isinstance(value, int | float) and not isinstance(value, bool) and 0 <= value <= 1:
        return float(value)
    what = "None or NaN" if value is None else shown(value)
    cause = reply.get("error") or f"returned {what}, not a number from 0 to 1"
    raise Ungradable(f"{target}: {cause}")
