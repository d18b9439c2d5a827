"""The assertions that goldgate has a check of its own for."""

import csv
import re
from collections.abc import Callable, Iterator
from dataclasses import dataclass, field
from typing import Any

from goldgate.checks.text import read_pattern
from goldgate.dialects.loose import Data, mapping
from goldgate.imports.promptfoo.config import FILE, ConfigFile, NoEquivalent
from goldgate.records.cases import as_text
from goldgate.records.report import MEASURES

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


# The assertions that a custom check runs as promptfoo did: code, and what has no check here.


# What carried/run_assertions.cjs knows.
_IN_JAVASCRIPT = (
    "javascript", "equals", "regex", "starts-with", "is-json", "contains-json", "word-count",
    "levenshtein", "latency",
)  # fmt: skip
_NEED_NO_VALUE = {"is-json", "contains-json", "latency"}
_KEYWORDS = {
    "type", "required", "properties", "additionalProperties", "items", "enum", "const", "pattern",
    "minimum", "maximum", "minLength", "maxLength", "minItems", "maxItems", "title", "description",
    "$schema",
}  # fmt: skip


@dataclass
class Scripted:
    by_language: dict[str, list[Data]] = field(default_factory=dict)
    files: set[str] = field(default_factory=set)  # the scripts that they name

    def add(self, assertion: Data, config: ConfigFile) -> Data:
        """Returns the assertion as the script will be given it."""
        is_python = language_of(assertion) == "python"
        if is_python and assertion.get("transforms"):
            raise NoEquivalent("a Python assertion cannot follow a transform")
        ready = self._ready(assertion, config, "python" if is_python else "")
        self.by_language.setdefault(language_of(assertion), []).append(ready)
        return ready

    def _ready(self, assertion: Data, config: ConfigFile, also: str = "") -> Data:
        kind, value = assertion["type"].removeprefix("not-"), assertion.get("value")
        if kind == "assert-set":
            try:
                return assertion | {"assert": [self._ready(a, config) for a in assertion["assert"]]}
            except NoEquivalent as error:
                raise NoEquivalent(f"under a `threshold` that lets some fail, {error}") from None
        if value in (None, "") and kind in {*_IN_JAVASCRIPT, *JUDGED, "python"} - _NEED_NO_VALUE:
            raise NoEquivalent(f"{assertion['type']} has no value")
        if kind == "latency" and "threshold" not in assertion:
            raise NoEquivalent("latency has no threshold")
        if not (found := CONTAINS.fullmatch(kind)) and kind not in (*_IN_JAVASCRIPT, also):
            after = " after this transform" * bool(kind in JUDGED and assertion.get("transforms"))
            raise NoEquivalent(f"{assertion['type']} has no equivalent{after}")
        if kind.endswith("json") and (unknown := set(schema_keywords(value)) - _KEYWORDS):
            raise NoEquivalent(f"{assertion['type']} has no equivalent with `{min(unknown)}`")
        if found:
            phrases = phrases_in(value) if found[2] else phrases_in([value])
            if value is None or not phrases or not all(phrases):
                raise NoEquivalent(f"{assertion['type']} has no value")
            assertion = assertion | {"value": phrases}
        elif kind in ("javascript", "python"):
            assertion = assertion | {"value": self._code(str(value), config, kind == "python")}
        if transforms := assertion.get("transforms"):
            assertion["transforms"] = [self._code(str(each), config, False) for each in transforms]
        return assertion

    def _code(self, code: str, config: ConfigFile, is_python: bool) -> Any:
        if not code.startswith(FILE):
            return code
        path, function = config.function(code, "get_assert" if is_python else "default")
        if path.endswith(".py") != is_python:
            raise NoEquivalent(f"{path} is in another language than its assertion")
        self.files.add(path)
        return {"file": path, "function": function}


def language_of(assertion: Data) -> str:
    return "python" if assertion["type"].removeprefix("not-") == "python" else "javascript"


def schema_keywords(schema: Any) -> Iterator[str]:
    for item in schema if isinstance(schema, list) else ():
        yield from schema_keywords(item)
    for key, value in schema.items() if isinstance(schema, dict) else ():
        yield key
        if key in ("properties", "$defs", "definitions"):
            value = list(mapping(schema, key).values())
        yield from () if key in ("enum", "const") else schema_keywords(value)


# Which assertions also become scores, and under what name.


SCORED = (
    "A rubric or code with a `threshold` or a `metric` is now also a score. A pull request that "
    "lowers its mean by more than 0.05 is blocked; `gate.max_drop` sets another limit."
)
MEASURED = (
    "A rubric with `weight: 0` is now a score. It fails no case, but a fall in its mean blocks a "
    "pull request, unless `gate.max_drop` gives it a limit of 1."
)
UNSCORED = (
    "Some assertions are only checks, which pass or fail, "
    "so their `weight` or `metric` has no equivalent."
)
UNMEASURED = (
    "An assertion with `weight: 0` is left out unless it is a rubric, since it does not say "
    "whether more is better. It is kept in `meta.not_imported`, for you to write as a score."
)


def score_name(assertion: Data) -> str | None:
    """None unless promptfoo gives it a score that matters, from 0 to 1, where higher is better."""
    kind, threshold = assertion["type"], assertion.get("threshold")
    is_wanted = threshold is not None or "metric" in assertion
    if kind.removeprefix("not-") in JUDGED:
        is_wanted, default = is_wanted or assertion.get("weight") == 0, "rubric"
    elif kind in ("javascript", "python", "assert-set") and (threshold or 0) <= 1:
        default = "weighted" if kind == "assert-set" else kind
    else:
        return None
    # It is also part of a function's name.
    name = "_".join(re.findall(r"[^\W_]+", assertion.get("metric", "").lower()))
    if not (name and f"_{name}".isidentifier()):
        name = default
    return (f"{name}_score" if name in MEASURES else name) if is_wanted else None
