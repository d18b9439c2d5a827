"""The assertions that goldgate has a check of its own for."""

import csv
import re
from collections.abc import Callable
from typing import Any

from goldgate.checks.text import read_pattern
from goldgate.dialects.loose import Data
from goldgate.records.cases import as_text

Checks = list[tuple[str, Any]]  # a case's key, and one entry of it

JUDGED = ("llm-rubric", "g-eval", "model-graded-closedqa", "factuality", "model-graded-factuality")
CONTAINS = re.compile(r"(i?)contains(-all|-any)?")

ANY_JSON = {"type": ["object", "array", "string", "number", "boolean", "null"]}
_NO_FENCE = ("must_not_match", r"^\s*(```|~~~)")  # goldgate would look inside one
# A phrase check reads whole numbers and passes over Markdown, which promptfoo does not.
_READ_OTHERWISE = re.compile(r"^[\s\d]|[\s\d]$|[*`~\n<\\]|\b_|_\b")
_FIELD = re.compile(r"(?:output|JSON\.parse\(output\))\.([\w.]+);?")


def checks_for(assertion: Data) -> Checks | None:
    """None if there is no check that means the same."""
    kind, is_negated = assertion["type"].removeprefix("not-"), assertion["type"].startswith("not-")
    value, transform = assertion.get("value"), assertion.get("transform")
    if kind in JUDGED:
        return _judged(kind, value, is_negated, transform)
    if kind in ("latency", "cost") and not is_negated and "threshold" in assertion:
        limit = assertion["threshold"]
        return [("max_seconds", limit / 1000) if kind == "latency" else ("max_cost_usd", limit)]
    if transform or (value in (None, "", []) and kind != "is-json"):
        return None
    if found := CONTAINS.fullmatch(kind):
        return _phrases(phrases_in(value) if found[2] else [value], found, is_negated)
    if kind in ("regex", "starts-with") and isinstance(value, str):
        pattern = _pattern(value) if kind == "regex" else "^" + _literal(value)
        return [("must_not_match" if is_negated else "must_match", pattern)] if pattern else None
    if kind == "trajectory:tool-used" and not isinstance(value, dict):
        return [
            ("must_not_call" if is_negated else "must_call", name) for name in phrases_in(value)
        ]
    if kind == "equals" and not is_negated:
        return [("equals", value), *[_NO_FENCE] * ("```" not in as_text(value))]
    if kind == "is-json" and not is_negated:
        return [("json_schema", value or ANY_JSON), _NO_FENCE]
    return None


def join(fields: Data, key: str, value: Any) -> None:
    """Adds one entry of a check to a case's fields."""
    had = fields.get(key)
    if key in ("max_seconds", "max_cost_usd"):
        fields[key] = value if had is None else min(value, had)
    elif key not in ("equals", "json_schema"):
        fields[key] = [*(each for each in had or () if each != value), value]
    elif had in (None, ANY_JSON):
        fields[key] = value
    elif value not in (had, ANY_JSON):
        fields[key] = {"allOf": [had, value]}


def phrases_in(value: Any) -> list[str]:
    if isinstance(value, list):
        return list(map(as_text, value))
    cells = next(csv.reader([as_text(value).replace("\n", " ")], skipinitialspace=True), [])
    return [cell.strip() for cell in cells if cell.strip()]


def _phrases(values: list[Any], kind: re.Match[str], is_negated: bool) -> Checks | None:
    texts, flags = list(map(as_text, values)), "(?i)" * bool(kind[1])
    if not all(texts) or (is_negated and kind[2] == "-all" and len(texts) > 1):
        return None
    phrase: Callable[[str], Any] = lambda text: (  # noqa: E731
        text if flags or text.lower() == text.upper() else {"text": text, "case_sensitive": True}
    )
    if kind[2] == "-any" and not is_negated:
        if any(map(_READ_OTHERWISE.search, texts)):
            return [("must_match", flags + "|".join(map(_literal, texts)))]
        return [("must_include_any", list(map(phrase, texts)))]
    must = "must_not" if is_negated else "must"
    return [
        (f"{must}_match", flags + _literal(text))
        if _READ_OTHERWISE.search(text)
        else (f"{must}_include", phrase(text))
        for text in texts
    ]


def _literal(text: str) -> str:
    escaped = re.sub(r"[\\^$.|?*+()\[\]{}]", r"\\\g<0>", text).replace("\n", r"\n")
    return re.sub(r"^\s|\s$", lambda space: f"[{space[0]}]", escaped)


def _pattern(source: str) -> str | None:
    """JavaScript's, in which a word is made of ASCII letters."""
    if re.search(r"\[\^?\]|\\[pPAZzhk]|\[:", source):  # these mean something else to Python
        return None
    pattern = "(?a)" * bool(re.search(r"\\[bBwW]", source)) + re.sub(r"^ |(?<!\\) $", "[ ]", source)
    try:
        return read_pattern(pattern)
    except ValueError:
        return None


def _judged(kind: str, value: Any, is_negated: bool, transform: Any) -> Checks | None:
    field = _FIELD.fullmatch(str(transform).strip())
    if not value or (transform and not field):
        return None
    criteria = list(map(as_text, value if isinstance(value, list) else [value]))
    if kind.endswith("factuality"):
        criteria = [f"The answer is factually consistent with this: {each}" for each in criteria]
    if is_negated:
        criteria = [f"This is not true of the answer: {' '.join(criteria)}"]
    about = f"Of the output's field `{field[1]}` alone: " if field else ""
    return [("rubric", about + each.strip()) for each in criteria]
