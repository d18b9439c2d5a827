"""The check that the output is JSON of a given shape."""

import json
import operator
import re
from collections.abc import Callable, Iterator
from functools import cache, lru_cache
from typing import Any

from goldgate.checks import forms
from goldgate.checks.matching import MISSING, is_same
from goldgate.checks.quoting import LONGEST_SHOWN, edits_to_data, quoted
from goldgate.checks.text import search
from goldgate.config import fields
from goldgate.config.user_files import parse_object, refuse_constant
from goldgate.records.answers import Answer
from goldgate.records.cases import Check, JsonSchema, Ungradable, as_text

_FENCE = re.compile(r"(```|~~~)(?:json\w?)?(.*)\1", re.DOTALL | re.IGNORECASE)
_decode = json.JSONDecoder(parse_constant=refuse_constant).decode

_ANNOTATIONS = {"title", "description", "$comment", "examples", "default"}
# A fixed list, so that a grade does not depend on which optional libraries are installed.
_CHECKED_FORMATS = (
    *("date", "date-time", "time", "email", "idn-email"),
    *("ipv4", "ipv6", "uri", "uri-reference", "uuid"),
)


class FitsSchema(Check, frozen=True):
    """The output is JSON that fits this JSON Schema."""

    key = "json_schema"
    schema = forms.either(forms.OBJECT, forms.TEXT)
    wanted: JsonSchema

    @classmethod
    def read(cls, value: Any) -> list[Check]:
        # Text is what a `$file` gives.
        source = value if isinstance(value, str) else as_text(fields.mapping(value))
        return [cls(_read_schema(source))]

    def failure(self, answer: Answer) -> str | None:
        from jsonschema import exceptions
        from referencing.exceptions import Unresolvable

        if (value := json_in(answer.data or answer.output)) is MISSING:
            return "output is not JSON"
        try:
            error = exceptions.best_match(_validator(self.wanted, value).iter_errors(value))
        except Unresolvable as missing:
            raise Ungradable(f"json_schema: cannot find {missing.ref}; put it in $defs") from None
        except RecursionError:
            loops = "json_schema: a $ref loops, or the output is nested too deep"
            raise Ungradable(loops) from None
        if not error:
            return None
        short = len(error.message) <= LONGEST_SHOWN
        problem = error.message if short else f'fails "{error.validator}"'
        return f"schema not met at {error.json_path}: {problem}"

    def implies(self, other: Check) -> bool:
        return isinstance(other, FitsSchema) and _is_as_strict(self.wanted, other.wanted)

    def words(self) -> str:
        return "requires JSON that fits a schema"

    @property
    def warnings(self) -> list[str]:
        named = (part.get("format") for part in _nested_objects(self.wanted))
        unchecked = {name for name in named if isinstance(name, str)}.difference(_CHECKED_FORMATS)
        return [
            f"json_schema: the format {quoted(name)} is not checked; use `pattern` in its place"
            for name in sorted(unchecked)
        ]

    def altered_to(self, new: "FitsSchema") -> Iterator[str]:
        return (f"the schema {words}" for words in edits_to_data(self.wanted, new.wanted))


def json_in(output: str) -> Any:
    """Return the JSON that is the whole output, or all of one Markdown fence, or else MISSING."""
    fenced = _FENCE.fullmatch(output.strip())
    try:
        return _decode(fenced[2] if fenced else output)
    except (ValueError, RecursionError):
        return MISSING


@lru_cache(maxsize=256)  # this is slow, and many cases share one schema
def _read_schema(source: str) -> JsonSchema:
    """Return the schema in this text. Raises ValueError if it is invalid or misspelt."""
    import jsonschema

    schema = parse_object(source)
    try:
        fields.text(schema.get("$schema", "none"))
        draft: Any = jsonschema.validators.validator_for(schema)  # its stub lacks `format_checker`
        # Only patterns: a `$ref` such as "#/$defs/Page[Item]" is no valid URI, yet it works.
        draft.check_schema(schema, format_checker=jsonschema.FormatChecker(["regex"]))
    except jsonschema.SchemaError as error:
        raise ValueError(f"not a JSON Schema: {error.message}") from None
    # A validator passes over words that it does not know, and so would pass any JSON.
    unknown = sorted(schema.keys() - draft.VALIDATORS.keys() - _ANNOTATIONS)
    for key in unknown:
        meant = None if key.startswith("$") else fields.likely_meant(key, draft.VALIDATORS)
        if meant or schema.keys().isdisjoint(draft.VALIDATORS):
            advice = f'did you mean "{meant}"?' if meant else 'list keys under "properties"'
            raise ValueError(f'"{key}" means nothing in a JSON Schema; {advice}')
    # These two say nothing of a value that is no object, so `5` would pass.
    return {"type": "object"} | schema if schema.keys() & {"required", "properties"} else schema


def _validator(schema: JsonSchema, value: Any) -> Any:
    """Return a validator for this value, which fetches nothing and times each pattern."""
    from jsonschema import Draft202012Validator, FormatChecker, validators
    from referencing import Registry

    keys = {key for part in _nested_objects(value) for key in part}
    timed = _with_timed_patterns(validators.validator_for(schema))
    # The newest draft's meanings apply to all: the default checker has draft 3's for "time".
    formats, newest = FormatChecker(()), Draft202012Validator.FORMAT_CHECKER.checkers
    formats.checkers = {name: newest[name] for name in _CHECKED_FORMATS}
    # An empty registry, since the default one downloads what `$ref` names.
    return timed(_with_keys_matched(schema, keys), registry=Registry(), format_checker=formats)


@cache
def _with_timed_patterns(draft: Any) -> Any:
    from jsonschema import ValidationError, validators

    def pattern(_: Any, wanted: str, value: Any, __: Any) -> Iterator[ValidationError]:
        if isinstance(value, str) and not search(wanted, value):
            yield ValidationError(f"{value!r} does not match {wanted!r}")

    return validators.extend(draft, {"pattern": pattern})  # type: ignore[no-untyped-call]


def _with_keys_matched(part: Any, keys: set[str]) -> Any:
    """Return the schema with each of `patternProperties` narrowed to the keys that it matches.

    Three keywords would run those patterns with no time limit. `$schema` is removed too, since a
    part that has it is handed to the draft's own validator.
    """
    if isinstance(part, list):
        return [_with_keys_matched(item, keys) for item in part]
    if not isinstance(part, dict):
        return part
    copy = {
        name: item if name in ("const", "enum") else _with_keys_matched(item, keys)
        for name, item in part.items()
        if name != "$schema" or not isinstance(item, str)
    }
    if isinstance(patterns := copy.get("patternProperties"), dict):
        copy["patternProperties"] = {
            f"(?#{number})(?!)"
            + "".join(rf"|\A{re.escape(key)}\Z" for key in sorted(keys) if search(each, key)): item
            for number, (each, item) in enumerate(patterns.items())
        }
    return copy


def _nested_objects(value: Any) -> Iterator[dict[str, Any]]:
    pending = [value]
    while pending:
        if isinstance(part := pending.pop(), dict):
            yield part
            pending += part.values()
        elif isinstance(part, list):
            pending += part


# Comparing two schemas, to tell whether an edit only tightens the check


def _is_as_strict(new: Any, old: Any) -> bool:
    """Return True only if `old` accepts all that `new` accepts. False also means "cannot tell"."""
    # A reference can put any part of a schema under a `not`.
    has_reference = 'ref"' in json.dumps([new, old]).lower()
    return is_same(new, old) or (not has_reference and _is_subschema(new, old))


def _is_subschema(new: Any, old: Any) -> bool:
    if new is False or old is True or is_same(new, old):
        return True
    if not (isinstance(new, dict) and isinstance(old, dict)):
        return False
    if any(key.startswith("unevaluated") for key in old):
        return False
    # Naming a further property exempts it from `additionalProperties`.
    named = new.get("properties", {}).keys() - old.get("properties", {}).keys()
    if named and old.get("additionalProperties", True) is not True:
        return False
    keywords = (new.keys() | old.keys()) - _ANNOTATIONS
    return all(_keyword_is_as_strict(key, new, old) for key in keywords)


def _keyword_is_as_strict(key: str, new: dict[str, Any], old: dict[str, Any]) -> bool:
    if key not in new:
        return False
    if key not in old:
        return key in _AS_STRICT
    return _AS_STRICT.get(key, is_same)(new[key], old[key])


def _is_subset(few: Any, many: Any) -> bool:
    few, many = (each if isinstance(each, list) else [each] for each in (few, many))
    return all(any(is_same(item, other) for other in many) for item in few)


# By keyword: whether its new value is at least as strict as its old one.
_AS_STRICT: dict[str, Callable[[Any, Any], bool]] = {
    "type": _is_subset,
    "enum": _is_subset,
    "required": lambda new, old: _is_subset(old, new),
    "properties": lambda new, old: all(_is_subschema(new.get(key, True), old[key]) for key in old),
    "items": _is_subschema,
    "additionalProperties": _is_subschema,
    **dict.fromkeys(("const", "format", "pattern", "uniqueItems"), is_same),
    **dict.fromkeys(("minimum", "minLength", "minItems", "minProperties"), operator.ge),
    **dict.fromkeys(("maximum", "maxLength", "maxItems", "maxProperties"), operator.le),
}
