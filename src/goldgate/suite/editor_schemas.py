"""JSON Schemas with which an editor completes and checks cases and settings."""

from collections.abc import Set
from typing import Any

import msgspec

from goldgate.agents.kinds import KINDS
from goldgate.checks import scores
from goldgate.checks.forms import COUNT, FLAG, OBJECT, TEXT, either, one_or_more, record
from goldgate.checks.registry import CHECKS
from goldgate.config.settings import GateSettings, JudgeSettings, Price, StoreSettings, Suite
from goldgate.records.cases import JsonSchema
from goldgate.records.measures import LIMITED_MEASURES
from goldgate.suite.case_record import EXPECTED, OF_A_TURN, SPELLINGS

_DRAFT = "http://json-schema.org/draft-07/schema#"  # the newest that every editor reads
_STRING: JsonSchema = {"type": "string"}
_TEXT = either({"type": ["string", "number"]}, record("$file", **{"$file": _STRING}))
_FIELDS: dict[str, tuple[str, JsonSchema]] = {
    "id": ("Unique in the suite. History is joined on it.", {"type": ["string", "number"]}),
    "tags": ("Names for --tag and for scopes.", one_or_more(_STRING)),
    "meta": ("Your own notes.", {}),
    "draft": ("Keeps the case out of runs.", FLAG),
    "critical": ("Even an occasional failure matters.", FLAG),
    "input": ("What the user says: text, or any JSON.", {}),
    "messages": (
        "The conversation so far.",
        one_or_more({"type": "object", "required": ["role", "content"]}),
    ),
    "context": ("Further data for the agent.", {}),
    "tool_results": ("A canned result for each tool's name.", OBJECT),
    "turns": (
        "A scripted conversation. Each turn may have checks.",
        {"type": "array", "minItems": 1, "items": either(_STRING, {"$ref": "#/$defs/turn"})},
    ),
    "user": ("A model plays the user.", record("goal", goal=TEXT, max_turns=COUNT)),
    "rubric": ("The judge passes each criterion.", one_or_more(TEXT)),
    "reference": ("The expected answer, which the judge is shown.", {}),
    "grounded": ("The judge finds each claim in the tools' results or the context.", FLAG),
    "scores": ("Numbers from 0 to 1, by name, which are compared with the base's.", scores.SCHEMA),
}


def cases_schema() -> JsonSchema:
    """Return the schema of a cases file: one case, a list of them, or a list under `cases`."""
    case, cases = {"$ref": "#/$defs/case"}, {"type": "array", "items": {"$ref": "#/$defs/case"}}
    listed = {"type": "object", "required": ["cases"], "properties": {"cases": cases}}
    parts = _definitions({*_FIELDS, *EXPECTED}) | {
        "case": _with_notes("id", {*_FIELDS, *EXPECTED}),
        "turn": _with_notes("input", {"input", *OF_A_TURN}),
    }
    title = "goldgate cases"
    return {"$schema": _DRAFT, "title": title, **either(case, cases, listed), "$defs": parts}


def settings_schema() -> JsonSchema:
    """Return the schema of `goldgate.toml`."""
    tables = {"judge": JudgeSettings, "gate": GateSettings, "store": StoreSettings}
    structs = [Suite, dict[str, Price], *KINDS, *tables.values()]
    (_, prices, *used), parts = msgspec.json.schema_components(
        structs, ref_template="#/$defs/{name}"
    )
    parts = {name: _as_typed(part) for name, part in parts.items()}
    common, suite = parts.pop("Agent")["properties"], parts["Suite"]["properties"]
    suite["agent"], suite["checks"] = either(*used[: len(KINDS)]), _checks(EXPECTED - {"reference"})
    suite |= {name: common[name] for name in ("setup", "timeout")}
    parts["GateSettings"]["properties"]["max_growth"]["propertyNames"] = {
        "enum": [*LIMITED_MEASURES]
    }
    properties = {"suites": {"type": "object", "additionalProperties": {"$ref": "#/$defs/Suite"}}}
    properties |= dict(zip(tables, used[len(KINDS) :], strict=True), prices=prices)
    whole = {"type": "object", "properties": properties, "additionalProperties": False}
    parts |= _definitions(EXPECTED)
    return {"$schema": _DRAFT, "title": "goldgate.toml", **whole, "$defs": parts}


def _definitions(keys: Set[str]) -> JsonSchema:
    """Return the `$defs` of these fields of a case, each with its description."""
    known = _FIELDS | {check.key: (check.__doc__ or "", check.schema) for check in CHECKS}
    return {"text": _TEXT} | {
        key: {"description": words, **either(form, {"type": "null"})}
        for key, (words, form) in known.items()
        if key in keys
    }


def _properties(keys: Set[str]) -> JsonSchema:
    """Return a `$ref` for each of these fields, under each of its spellings."""
    names = {key: key for key in sorted(keys)} | SPELLINGS
    return {name: {"$ref": f"#/$defs/{key}"} for name, key in names.items() if key in keys}


def _checks(keys: Set[str]) -> JsonSchema:
    """Return the schema of a `checks` object, which may hold only these fields."""
    return {"type": "object", "properties": _properties(keys), "additionalProperties": False}


def _with_notes(required: str, keys: Set[str]) -> JsonSchema:
    """Return the schema of an object with these fields, and any other key but `must_*`."""
    properties = _properties(keys) | {"checks": _checks(EXPECTED & keys)}
    names = either(
        {"enum": [name for name in properties if name.startswith("must_")]},
        {"not": {"pattern": "^must_"}},
    )
    shape = {"type": "object", "required": [required], "propertyNames": names}
    return shape | {"properties": properties}


def _as_typed(part: Any) -> Any:
    """Return msgspec's schema, adjusted to what a user may type in TOML.

    One text will do for a list, a number or a flag for a named text, and unknown keys are refused.
    """
    if isinstance(part, list):
        return [*map(_as_typed, part)]
    if not isinstance(part, dict):
        return part
    if part.get("type") == "array" and part.get("items") == _STRING:
        return one_or_more(_STRING)
    if part.get("additionalProperties") == _STRING:
        return part | {"additionalProperties": {"type": ["string", "number", "boolean"]}}
    typed = {key: _as_typed(item) for key, item in part.items()}
    if "properties" in part:
        typed.pop("description", None)  # a docstring, written for goldgate's own developers
        typed["additionalProperties"] = False
    return typed
