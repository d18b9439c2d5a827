"""Reading a cases file, in either spelling."""

import re
from functools import lru_cache
from typing import Any

from msgspec.structs import replace

from goldgate.config import fields
from goldgate.config.fields import Readers, read_each
from goldgate.config.jsonl import parse_object, read_sources
from goldgate.records.cases import Case, Expectation, ExpectedCall, Stimulus, as_text
from goldgate.records.digest import digest
from goldgate.suite.unknown_keys import complaint, hint, is_note


def parse_cases(data: bytes, path: str) -> list[Case]:
    """Every case, drafts included. One UsageError lists all the bad lines."""
    first_seen: dict[str, int] = {}

    def build(source: str, line: int) -> Case:
        case = _parse_case(source)
        fields.claim_id(first_seen, case.id, line)
        return replace(case, line=line, path=path)

    return read_sources(data, path, build)


@lru_cache(maxsize=100_000)  # base and head share nearly every line
def _parse_case(source: str) -> Case:
    return read_case(parse_object(source))


def read_case(record: dict[str, Any], line: int = 0) -> Case:
    known, notes = _sort_keys(record)
    own = read_each(known, _OWN)
    stimulus, expected = read_each(known, _STIMULUS), read_each(known, _EXPECTATION)
    if "id" not in own:
        raise ValueError(f'the case has no "id"{hint("id", notes)}')
    if ("input" in stimulus) == ("messages" in stimulus):
        raise ValueError(f'give the case either "input" or "messages"{hint("input", notes)}')
    if not own.get("draft") and all(value == () for value in expected.values()):
        advice = hint("reference", notes) or '; add a check or a rubric, or "draft": true'
        raise ValueError(f"the case expects nothing{advice}")
    own["meta"] = own.get("meta", {}) | notes
    return Case(
        stimulus=Stimulus(**stimulus), expectation=Expectation(**expected), line=line, **own
    )


def _sort_keys(record: dict[str, Any]) -> tuple[dict[str, Any], dict[str, Any]]:
    """Split a record into known fields, under their main names, and the user's own notes."""
    known: dict[str, Any] = {}
    notes: dict[str, Any] = {}
    for key, value in [*record.items(), *_checks(record).items()]:
        name = _SPELLINGS.get(key, key)
        if value is None or key == "checks" or (value == "" and name != "input"):
            continue
        if name not in _KEYS:
            if not is_note(key, _KEYS):
                raise ValueError(complaint(key, _KEYS))
            notes[key] = value
        elif name not in known:
            known[name] = value
        elif _EXPECTATION.get(name) is _phrases:
            known[name] = fields.listed(known[name]) + fields.listed(value)
        else:
            raise ValueError(f'"{name}" is given twice')
    return known, notes


def _checks(record: dict[str, Any]) -> dict[str, Any]:
    checks = record.get("checks") or {}
    if not isinstance(checks, dict):
        raise ValueError('checks: expected an object, such as {"must_contain": ["3 March"]}')
    for key in checks:
        if _SPELLINGS.get(key, key) not in _EXPECTATION:
            raise ValueError(complaint(key, _KEYS, "checks."))
    return checks


def _phrases(value: Any) -> tuple[str, ...]:
    return tuple(sorted(set(fields.texts(value))))


def _calls(value: Any) -> tuple[ExpectedCall, ...]:
    calls: list[ExpectedCall] = []
    for item in fields.listed(value):
        calls += [_call(item)] if isinstance(item, dict) else map(ExpectedCall, fields.names(item))
    if len({call.name for call in calls}) < len(calls):
        by_content = {digest(call): call for call in calls}
        calls = [by_content[key] for key in sorted(by_content)]
    return tuple(sorted(calls, key=lambda call: call.name))


def _call(record: dict[str, Any]) -> ExpectedCall:
    given = {key: item for key, item in record.items() if item is not None}
    if unknown := given.keys() - _CALL.keys():
        raise ValueError(f'unknown key "{min(unknown)}"; a call has "name", "args" and "times"')
    if "name" not in given:
        raise ValueError('a call needs a "name"')
    return ExpectedCall(**read_each(given, _CALL))


def _forbidden_calls(value: Any) -> tuple[ExpectedCall, ...]:
    calls = _calls(value)
    if any(call.times is not None for call in calls):
        raise ValueError('a forbidden call has no "times"; count calls in "must_call"')
    return calls


def _patterns(value: Any) -> tuple[str, ...]:
    import regex

    for pattern in fields.texts(value):
        try:
            regex.compile(pattern)
        except (regex.error, RecursionError) as error:
            raise ValueError(f"{pattern!r} is not a regular expression: {error}") from None
    return _phrases(value)


def _schema(value: Any) -> dict[str, Any]:
    _check_schema(as_text(fields.mapping(value)))
    return dict(value)


@lru_cache(maxsize=256)  # this is slow, and many cases share one schema
def _check_schema(source: str) -> None:
    import jsonschema

    schema = parse_object(source)
    try:
        fields.text(schema.get("$schema", "none"))
        jsonschema.validators.validator_for(schema).check_schema(schema)
    except jsonschema.SchemaError as error:
        raise ValueError(f"not a JSON Schema: {error.message}") from None


def _sources(value: Any) -> tuple[str, ...] | bool:
    if str(value).strip().lower() in fields.FLAG_WORDS:
        return fields.flag(value) or ()
    return _phrases(value)


def _functions(value: Any) -> tuple[str, ...]:
    for name in fields.texts(value):
        if not re.fullmatch(r"[\w.]+:[\w.]+", name):
            raise ValueError(f'expected "module:function", not {name!r}')
    return _phrases(value)


_CALL: Readers = {"name": fields.identifier, "args": fields.mapping, "times": fields.count}
_OWN: Readers = {
    "id": fields.identifier,
    "tags": lambda value: tuple(sorted(set(fields.names(value)))),
    "meta": lambda value: value if isinstance(value, dict) else {"meta": value},
    "draft": fields.flag,
}
_STIMULUS: Readers = {
    "input": lambda value: value,
    "messages": fields.messages,
    "context": lambda value: value,
    "tool_results": fields.mapping,
}
_EXPECTATION: Readers = {
    "must_call": _calls,
    "must_not_call": _forbidden_calls,
    "call_order": fields.names,
    "max_tool_calls": fields.count,
    "must_include": _phrases,
    "must_not_include": _phrases,
    "must_match": _patterns,
    "json_schema": _schema,
    "must_cite": _sources,
    "custom": _functions,
    "rubric": _phrases,
    "reference": lambda value: fields.text(as_text(value)),
}
_SPELLINGS = {
    "must_contain": "must_include",
    "must_not_contain": "must_not_include",
    "judge_expectation": "rubric",
}
_KEYS = frozenset({*_OWN, *_STIMULUS, *_EXPECTATION, *_SPELLINGS, "checks"})
