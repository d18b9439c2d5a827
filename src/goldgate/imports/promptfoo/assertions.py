"""What each promptfoo assertion becomes: a check of goldgate's, or one that a copied script runs.

Either may also become a score.
"""

import csv
import re
from collections.abc import Iterator
from dataclasses import dataclass, field
from typing import Any

from goldgate.checks.text import read_pattern
from goldgate.dialects.loose import Data, mapping
from goldgate.imports.promptfoo.config import FILE_PREFIX, ConfigFile, NoEquivalent
from goldgate.records.cases import as_text
from goldgate.records.measures import MEASURES

Checks = list[tuple[str, Any]]  # a case's key, and one entry of it

_JUDGED = ("llm-rubric", "g-eval", "model-graded-closedqa", "factuality", "model-graded-factuality")
_CONTAINS = re.compile(r"(i?)contains(-all|-any)?")

_ANY_JSON = {"type": ["object", "array", "string", "number", "boolean", "null"]}
_NO_FENCE = ("must_not_match", r"^\s*(```|~~~)")  # goldgate would look inside one
# A phrase check reads whole numbers and passes over Markdown, which promptfoo does not.
_READ_OTHERWISE = re.compile(r"^[\s\d]|[\s\d]$|[*`~\n<\\]|\b_|_\b")
# A transform that only picks a field of the output.
_FIELD_TRANSFORM = re.compile(r"(?:output|JSON\.parse\(output\))\.([\w.]+);?")
# What carried/run_assertions.cjs knows.
_IN_JAVASCRIPT = (
    "javascript", "equals", "regex", "starts-with", "is-json", "contains-json", "word-count",
    "levenshtein", "latency",
)  # fmt: skip
_NEED_NO_VALUE = {"is-json", "contains-json", "latency"}
# The JSON Schema keywords that it enforces.
_SCHEMA_KEYWORDS = {
    "type", "required", "properties", "additionalProperties", "items", "enum", "const", "pattern",
    "minimum", "maximum", "minLength", "maxLength", "minItems", "maxItems", "title", "description",
    "$schema",
}  # fmt: skip


def checks_for(assertion: Data) -> Checks | None:
    """Return the checks that mean the same as an assertion, or None if there are none.

    `{"type": "icontains", "value": "sorry"}` gives `[("must_include", "sorry")]`.
    """
    kind, is_negated = assertion["type"].removeprefix("not-"), assertion["type"].startswith("not-")
    value, transform = assertion.get("value"), assertion.get("transform")
    if kind in _JUDGED:
        return _rubric_checks(kind, value, is_negated, transform)
    if kind in ("latency", "cost") and not is_negated and "threshold" in assertion:
        limit = assertion["threshold"]
        return [("max_seconds", limit / 1000) if kind == "latency" else ("max_cost_usd", limit)]
    if transform or (value in (None, "", []) and kind != "is-json"):
        return None
    if found := _CONTAINS.fullmatch(kind):
        return _phrase_checks(_phrases_in(value) if found[2] else [value], found, is_negated)
    if kind in ("regex", "starts-with") and isinstance(value, str):
        pattern = _python_pattern(value) if kind == "regex" else "^" + _literal(value)
        return [("must_not_match" if is_negated else "must_match", pattern)] if pattern else None
    if kind == "trajectory:tool-used" and not isinstance(value, dict):
        return [
            ("must_not_call" if is_negated else "must_call", name) for name in _phrases_in(value)
        ]
    if kind == "equals" and not is_negated:
        return [("equals", value)] + ([] if "```" in as_text(value) else [_NO_FENCE])
    if kind == "is-json" and not is_negated:
        return [("json_schema", value or _ANY_JSON), _NO_FENCE]
    return None


def add_check(fields: Data, key: str, value: Any) -> None:
    """Add one entry of a check to a case's fields. Of two limits, the lower is kept."""
    had = fields.get(key)
    if key in ("max_seconds", "max_cost_usd"):
        fields[key] = value if had is None else min(value, had)
    elif key not in ("equals", "json_schema"):
        fields[key] = [*(each for each in had or () if each != value), value]
    elif had in (None, _ANY_JSON):
        fields[key] = value
    elif value not in (had, _ANY_JSON):
        fields[key] = {"allOf": [had, value]}


def score_name(assertion: Data) -> str | None:
    """Return the name of the score that an assertion also becomes, or None.

    It has one if promptfoo gives it a score that matters, from 0 to 1, where higher is better.
    """
    kind, threshold = assertion["type"], assertion.get("threshold")
    is_wanted = threshold is not None or "metric" in assertion
    if kind.removeprefix("not-") in _JUDGED:
        is_wanted, default = is_wanted or assertion.get("weight") == 0, "rubric"
    elif kind in ("javascript", "python", "assert-set") and (threshold or 0) <= 1:
        default = "weighted" if kind == "assert-set" else kind
    else:
        return None
    # The name is also part of a function's name.
    name = "_".join(re.findall(r"[^\W_]+", assertion.get("metric", "").lower()))
    if not (name and f"_{name}".isidentifier()):
        name = default
    if not is_wanted:
        return None
    return f"{name}_score" if name in MEASURES else name


@dataclass
class ScriptedAssertions:
    """A case's assertions that a script in `carried/` runs: code, and what has no check here."""

    by_language: dict[str, list[Data]] = field(default_factory=dict)
    files: set[str] = field(default_factory=set)  # the scripts that they name

    def add(self, assertion: Data, config: ConfigFile) -> Data:
        """Add an assertion, and return it as the script will get it. Raises NoEquivalent."""
        is_python = language_of(assertion) == "python"
        if is_python and assertion.get("transforms"):
            raise NoEquivalent("a Python assertion cannot follow a transform")
        ready = self._for_script(assertion, config, "python" if is_python else "")
        self.by_language.setdefault(language_of(assertion), []).append(ready)
        return ready

    def _for_script(self, assertion: Data, config: ConfigFile, also: str = "") -> Data:
        """Return the assertion with its values resolved. `also` is one more type to allow."""
        kind, value = assertion["type"].removeprefix("not-"), assertion.get("value")
        if kind == "assert-set":
            try:
                return assertion | {
                    "assert": [self._for_script(a, config) for a in assertion["assert"]]
                }
            except NoEquivalent as error:
                raise NoEquivalent(f"under a `threshold` that lets some fail, {error}") from None
        if value in (None, "") and kind in {*_IN_JAVASCRIPT, *_JUDGED, "python"} - _NEED_NO_VALUE:
            raise NoEquivalent(f"{assertion['type']} has no value")
        if kind == "latency" and "threshold" not in assertion:
            raise NoEquivalent("latency has no threshold")
        if not (found := _CONTAINS.fullmatch(kind)) and kind not in (*_IN_JAVASCRIPT, also):
            after = " after this transform" * bool(kind in _JUDGED and assertion.get("transforms"))
            raise NoEquivalent(f"{assertion['type']} has no equivalent{after}")
        if kind.endswith("json") and (unknown := set(schema_keywords(value)) - _SCHEMA_KEYWORDS):
            raise NoEquivalent(f"{assertion['type']} has no equivalent with `{min(unknown)}`")
        if found:
            phrases = _phrases_in(value) if found[2] else _phrases_in([value])
            if value is None or not phrases or not all(phrases):
                raise NoEquivalent(f"{assertion['type']} has no value")
            assertion = assertion | {"value": phrases}
        elif kind in ("javascript", "python"):
            assertion = assertion | {"value": self._code(str(value), config, kind == "python")}
        if transforms := assertion.get("transforms"):
            assertion["transforms"] = [self._code(str(each), config, False) for each in transforms]
        return assertion

    def _code(self, code: str, config: ConfigFile, is_python: bool) -> Any:
        """Return inline code as it is, and a `file://` as its file and function."""
        if not code.startswith(FILE_PREFIX):
            return code
        path, function = config.function(code, "get_assert" if is_python else "default")
        if path.endswith(".py") != is_python:
            raise NoEquivalent(f"{path} is in another language than its assertion")
        self.files.add(path)
        return {"file": path, "function": function}


def language_of(assertion: Data) -> str:
    """Return the language of the script that runs an assertion."""
    return "python" if assertion["type"].removeprefix("not-") == "python" else "javascript"


def schema_keywords(schema: Any) -> Iterator[str]:
    """Yield every keyword that a JSON Schema uses, at any depth."""
    for item in schema if isinstance(schema, list) else ():
        yield from schema_keywords(item)
    for key, value in schema.items() if isinstance(schema, dict) else ():
        yield key
        if key in ("properties", "$defs", "definitions"):
            value = list(mapping(schema, key).values())
        yield from () if key in ("enum", "const") else schema_keywords(value)


def _phrases_in(value: Any) -> list[str]:
    """Return the phrases in a list, or in a text with commas between them."""
    if isinstance(value, list):
        return list(map(as_text, value))
    cells = next(csv.reader([as_text(value).replace("\n", " ")], skipinitialspace=True), [])
    return [cell.strip() for cell in cells if cell.strip()]


def _phrase_checks(values: list[Any], kind: re.Match[str], is_negated: bool) -> Checks | None:
    """Return the checks for a `contains` assertion: phrases, or patterns where those differ."""
    texts, flags = list(map(as_text, values)), "(?i)" * bool(kind[1])
    if not all(texts) or (is_negated and kind[2] == "-all" and len(texts) > 1):
        return None

    def phrase(text: str) -> Any:
        ignores_case = flags or text.lower() == text.upper()
        return text if ignores_case else {"text": text, "case_sensitive": True}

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
    """Return a regular expression that matches exactly this text."""
    escaped = re.sub(r"[\\^$.|?*+()\[\]{}]", r"\\\g<0>", text).replace("\n", r"\n")
    return re.sub(r"^\s|\s$", lambda space: f"[{space[0]}]", escaped)


def _python_pattern(source: str) -> str | None:
    """Return a JavaScript regular expression for Python, or None if it would mean otherwise."""
    if re.search(r"\[\^?\]|\\[pPAZzhk]|\[:", source):  # these mean something else to Python
        return None
    pattern = "(?a)" * bool(re.search(r"\\[bBwW]", source)) + re.sub(r"^ |(?<!\\) $", "[ ]", source)
    try:
        return read_pattern(pattern)
    except ValueError:
        return None


def _rubric_checks(kind: str, value: Any, is_negated: bool, transform: Any) -> Checks | None:
    """Return a rubric for each criterion of a model-graded assertion, or None if it has none."""
    field = _FIELD_TRANSFORM.fullmatch(str(transform).strip())
    if not value or (transform and not field):
        return None
    criteria = list(map(as_text, value if isinstance(value, list) else [value]))
    if kind.endswith("factuality"):
        criteria = [f"The answer is factually consistent with this: {each}" for each in criteria]
    if is_negated:
        criteria = [f"This is not true of the answer: {' '.join(criteria)}"]
    about = f"Of the output's field `{field[1]}` alone: " if field else ""
    return [("rubric", about + each.strip()) for each in criteria]
