"""Reading a cases file, in either spelling."""

import re
from collections.abc import Callable
from typing import Any

from goldgate.suite import fields
from goldgate.suite.cases import Case, Expectation, ExpectedCall, Stimulus, as_text
from goldgate.suite.digest import digest
from goldgate.suite.jsonl import read_records

Readers = dict[str, Callable[[Any], Any]]


def parse_cases(data: bytes, path: str) -> list[Case]:
    """Every case, drafts included. One UsageError lists all the bad lines."""
    first_seen: dict[str, int] = {}

    def build(record: dict[str, Any], line: int) -> Case:
        case = read_case(record, line)
        if case.id in first_seen:
            raise ValueError(f'the id "{case.id}" is already used on line {first_seen[case.id]}')
        first_seen[case.id] = line
        return case

    return read_records(data, path, build)


def read_case(record: dict[str, Any], line: int = 0) -> Case:
    known, notes = _sort_keys(record)
    own = _read(known, _OWN)
    stimulus, expected = _read(known, _STIMULUS), _read(known, _EXPECTATION)
    if "id" not in own:
        raise ValueError('the case has no "id"')
    if ("input" in stimulus) == ("messages" in stimulus):
        raise ValueError('give the case either "input" or "messages"')
    if not own.get("draft") and all(value == () for value in expected.values()):
        raise ValueError('the case expects nothing; add a check or a rubric, or "draft": true')
    own["meta"] = own.get("meta", {}) | notes
    case = Case(
        stimulus=Stimulus(**stimulus), expectation=Expectation(**expected), line=line, **own
    )
    try:
        digest(case.id, case.tags, case.stimulus.key, case.expectation.key)
    except UnicodeEncodeError:
        raise ValueError("a \\u escape is half of a surrogate pair") from None
    return case


def _sort_keys(record: dict[str, Any]) -> tuple[dict[str, Any], dict[str, Any]]:
    """Split a record into known fields, under their main names, and the user's own notes."""
    try:
        checks = fields.mapping(record.get("checks") or {})
    except ValueError as error:
        raise ValueError(f"checks: {error}") from None
    if unknown := [key for key in checks if _SPELLINGS.get(key, key) not in _EXPECTATION]:
        raise ValueError(_unknown_key(unknown[0], "checks."))
    known: dict[str, Any] = {}
    notes: dict[str, Any] = {}
    for key, value in [*record.items(), *checks.items()]:
        name = _SPELLINGS.get(key, key)
        if value is None or key == "checks" or (value == "" and name != "input"):
            continue
        if name not in _KEYS:
            if key.startswith("must_") or fields.likely_meant(key, _KEYS):
                raise ValueError(_unknown_key(key))
            notes[key] = value
        elif name not in known:
            known[name] = value
        elif _EXPECTATION.get(name) is _phrases:
            known[name] = fields.listed(known[name]) + fields.listed(value)
        else:
            raise ValueError(f'"{name}" is given twice')
    return known, notes


def _unknown_key(key: str, prefix: str = "") -> str:
    meant = fields.likely_meant(key, _KEYS)
    advice = f'did you mean "{meant}"?' if meant else 'notes belong under "meta"'
    return f'unknown key "{prefix}{key}"; {advice}'


def _read(known: dict[str, Any], readers: Readers) -> dict[str, Any]:
    values = {}
    for name, value in known.items():
        if name in readers:
            try:
                values[name] = readers[name](value)
            except ValueError as error:
                raise ValueError(f"{name}: {error}") from None
    return values


def _phrases(value: Any) -> tuple[str, ...]:
    return tuple(sorted(set(fields.texts(value))))


def _calls(value: Any) -> tuple[ExpectedCall, ...]:
    calls = {digest(call): call for call in map(_call, fields.listed(value))}
    return tuple(calls[key] for key in sorted(calls, key=lambda key: (calls[key].name, key)))


def _call(value: Any) -> ExpectedCall:
    if not isinstance(value, dict):
        return ExpectedCall(fields.text(value))
    given = {key: item for key, item in value.items() if item is not None}
    readers: Readers = {"name": fields.text, "args": fields.mapping, "times": fields.count}
    if unknown := given.keys() - readers.keys():
        raise ValueError(f'unknown key "{min(unknown)}"; a call has "name", "args" and "times"')
    if "name" not in given:
        raise ValueError('a call needs a "name"')
    return ExpectedCall(**_read(given, readers))


def _patterns(value: Any) -> tuple[str, ...]:
    import regex

    for pattern in fields.texts(value):
        try:
            regex.compile(pattern)
        except (regex.error, RecursionError) as error:
            raise ValueError(f"{pattern!r} is not a regular expression: {error}") from None
    return _phrases(value)


def _schema(value: Any) -> dict[str, Any]:
    import jsonschema

    schema = fields.mapping(value)
    try:
        jsonschema.validators.validator_for(schema).check_schema(schema)
    except jsonschema.SchemaError as error:
        raise ValueError(f"not a JSON Schema: {error.message}") from None
    return schema


def _sources(value: Any) -> tuple[str, ...] | bool:
    if str(value).lower() in ("true", "false"):
        return fields.flag(value) or ()
    return _phrases(value)


def _functions(value: Any) -> tuple[str, ...]:
    for name in fields.texts(value):
        if not re.fullmatch(r"[\w.]+:[\w.]+", name):
            raise ValueError(f'expected "module:function", not {name!r}')
    return _phrases(value)


def _messages(value: Any) -> list[dict[str, Any]]:
    messages = [fields.mapping(message) for message in fields.listed(value)]
    if not messages or any("role" not in each or "content" not in each for each in messages):
        raise ValueError('expected a list of objects with "role" and "content"')
    return messages


_OWN: Readers = {
    "id": fields.identifier,
    "tags": _phrases,
    "meta": lambda value: value if isinstance(value, dict) else {"meta": value},
    "draft": fields.flag,
}
_STIMULUS: Readers = {
    "input": lambda value: value,
    "messages": _messages,
    "context": lambda value: value,
    "tool_results": fields.mapping,
}
_EXPECTATION: Readers = {
    "must_call": _calls,
    "must_not_call": _calls,
    "call_order": fields.texts,
    "max_tool_calls": fields.count,
    "must_include": _phrases,
    "must_not_include": _phrases,
    "must_match": _patterns,
    "json_schema": _schema,
    "must_cite": _sources,
    "custom": _functions,
    "rubric": _phrases,
    "reference": as_text,
}
_SPELLINGS = {
    "must_contain": "must_include",
    "must_not_contain": "must_not_include",
    "judge_expectation": "rubric",
}
_KEYS = (*_OWN, *_STIMULUS, *_EXPECTATION, *_SPELLINGS, "checks")
