"""The deterministic checks: everything in an expectation but `custom` and the rubric."""

import json
import re
from collections.abc import Iterator, Sequence
from functools import cache
from importlib import import_module
from types import SimpleNamespace
from typing import Any

from goldgate.checks.matching import MISSING, fold, is_subsequence, is_subset, mismatches
from goldgate.config.jsonl import refuse_constant
from goldgate.records import limits
from goldgate.records.answers import Answer, ToolCall
from goldgate.records.cases import Expectation, ExpectedCall

_LONGEST_QUOTE = 120
_FENCE = re.compile(r"(```|~~~)(?:json\w?)?(.*)\1", re.DOTALL | re.IGNORECASE)
_CITATION = re.compile(
    r"https?://\w|\[\^?\d{1,3}[\],]|【|§|\w\.(pdf|md|docx?|html?|txt)\b"
    r"|\b(sources?|references?|citations?)\*{0,2} ?:|\baccording to\b|\b(section|article) \d"
)


class Ungradable(Exception):
    """A check could not be applied to this answer, so the trial is an error."""


def failed_check(expectation: Expectation, answer: Answer) -> str | None:
    """The reason of the first check that fails, or None if all hold."""
    return (
        next(_tool_failures(expectation, answer.calls), None)
        or next(_phrase_failures(expectation, answer.output), None)
        or next(_form_failures(expectation, answer.output), None)
    )


def _tool_failures(expectation: Expectation, calls: Sequence[ToolCall]) -> Iterator[str]:
    for wanted in expectation.must_call:
        count = _count(wanted, calls)
        if not count and wanted.times != 0:
            yield _why_not_called(wanted, calls)
        elif wanted.times not in (None, count):
            times = "once" if count == 1 else f"{count} times"
            yield f"{wanted.name} called {times}, expected {wanted.times}"
    for forbidden in expectation.must_not_call:
        if _count(forbidden, calls):
            detail = f" with {_shown(forbidden.args)}" if forbidden.args else ""
            yield f"forbidden tool called: {forbidden.name}{detail}"
    names, order = [call.name for call in calls], expectation.call_order
    if not is_subsequence(order, names):
        yield from (f"tool not called: {name}" for name in order if name not in names)
        yield f"tools out of order: expected {', then '.join(order)}"
    if len(calls) > expectation.max_tool_calls:
        yield f"too many tool calls: {len(calls)}, limit {expectation.max_tool_calls}"


def _count(wanted: ExpectedCall, calls: Sequence[ToolCall]) -> int:
    return sum(call.name == wanted.name and is_subset(wanted.args, call.args) for call in calls)


def _why_not_called(wanted: ExpectedCall, calls: Sequence[ToolCall]) -> str:
    attempts = [list(mismatches(wanted.args, c.args)) for c in calls if c.name == wanted.name]
    if not attempts:
        return f"tool not called: {wanted.name}"
    path, expected, given = min(attempts, key=len)[0]
    sent = f"without {path}" if given is MISSING else f"with {path} = {_shown(given)}"
    return f"{wanted.name} called {sent}, expected {_shown(expected)}"


def _shown(value: Any) -> str:
    if value is MISSING:
        return "no such key"
    # Whole or not at all: half of a secret would get past redaction.
    text = json.dumps(value, ensure_ascii=False)
    if len(text) <= _LONGEST_QUOTE:
        return text
    return f"a list of {len(value)}" if isinstance(value, list) else "a long value"


def _phrase_failures(expectation: Expectation, output: str) -> Iterator[str]:
    text, sources = fold(output), expectation.must_cite
    yield from (f'missing phrase: "{p}"' for p in expectation.must_include if fold(p) not in text)
    yield from (f'forbidden phrase: "{p}"' for p in expectation.must_not_include if fold(p) in text)
    if isinstance(sources, tuple):
        yield from (f"source not cited: {name}" for name in sources if fold(name) not in text)
    elif sources and not _CITATION.search(text):
        yield "no source cited"


def _form_failures(expectation: Expectation, output: str) -> Iterator[str]:
    for pattern in expectation.must_match:
        if not _search(pattern, output):
            yield f"no match for pattern: {pattern}"
    if expectation.json_schema is None:
        return
    fenced = _FENCE.fullmatch(output.strip())
    try:
        value = json.loads(fenced[2] if fenced else output, parse_constant=refuse_constant)
    except (ValueError, RecursionError):
        yield "output is not JSON"
    else:
        yield from _schema_failures(expectation.json_schema, value)


def _search(pattern: str, text: str) -> bool:
    import regex

    try:
        return regex.search(pattern, text, timeout=limits.REGEX_SECONDS) is not None
    except (TimeoutError, MemoryError):
        limit = f"{limits.REGEX_SECONDS:g} s"
        raise Ungradable(f"the pattern {pattern} ran for over {limit}; simplify it") from None
    except regex.error as error:
        raise Ungradable(f"{pattern} is not a regular expression: {error}") from None


@cache
def _limit_schema_patterns() -> None:
    """jsonschema has no hook for this, and four of its keywords call `re.search`."""
    for name in ("_keywords", "_legacy_keywords", "_utils"):
        vars(import_module(f"jsonschema.{name}"))["re"] = SimpleNamespace(search=_search)


def _schema_failures(schema: dict[str, Any], value: Any) -> Iterator[str]:
    from jsonschema import exceptions, validators
    from referencing import Registry
    from referencing.exceptions import Unresolvable

    _limit_schema_patterns()
    # An empty registry, since the default one downloads what `$ref` names.
    validator = validators.validator_for(schema)(schema, registry=Registry())
    try:
        error = exceptions.best_match(validator.iter_errors(value))
    except Unresolvable as missing:
        raise Ungradable(f"json_schema: cannot find {missing.ref}; put it in $defs") from None
    except RecursionError:
        raise Ungradable("json_schema: a $ref loops, or the output is nested too deep") from None
    if error:
        short = len(error.message) <= _LONGEST_QUOTE
        problem = error.message if short else f'fails "{error.validator}"'
        yield f"schema not met at {error.json_path}: {problem}"
