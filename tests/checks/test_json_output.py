"""The check that the output fits a JSON Schema."""

import json

import pytest

from goldgate.records.cases import Ungradable
from tests.checks.reasons import reason
from tests.toy import cases


@pytest.mark.parametrize(
    "first", [{}, {"additionalProperties": False}, {"unevaluatedProperties": False}]
)
def test_so_is_a_runaway_pattern_for_keys(first, monkeypatch):
    monkeypatch.setattr("goldgate.records.limits.REGEX_SECONDS", 0.02)
    schema = first | {"patternProperties": {"^(a|aa)+$": {"type": "string"}}}
    assert reason({"json_schema": schema}, '{"aa": "text"}') is None
    assert reason({"json_schema": schema}, '{"aa": 1}').startswith("schema not met at $")
    with pytest.raises(Ungradable, match="simplify"):
        reason({"json_schema": schema}, json.dumps({"a" * 80 + "!": 1}))


SCHEMA = {
    "$schema": "http://json-schema.org/draft-07/schema#",
    "type": "object",
    "required": ["n"],
    "properties": {"n": {"type": "number"}, "code": {"pattern": "^A"}, "next": {"$ref": "#"}},
}


@pytest.mark.parametrize(
    ("output", "failure"),
    [
        (' {"n": 1, "next": {"n": 2}} ', None),
        ('```json\n{"n": 1}\n```\n', None),
        ('```\n{"n": 1}\n```', None),
        ('Here it is: {"n": 1}', "output is not JSON"),
        ('```\n{"n": 1}\n```\n```\n{"n": 1}\n```', "output is not JSON"),
        ('{"n": NaN}', "output is not JSON"),
        pytest.param("[" * 100_000, "output is not JSON", id="deep"),
        ("{}", "schema not met at $: 'n' is a required property"),
        ('{"n": 1, "code": "B"}', "schema not met at $.code: 'B' does not match '^A'"),
        (json.dumps({"n": "x" * 200}), 'schema not met at $.n: fails "type"'),
    ],
)
def test_json_schema(output, failure):
    assert reason({"json_schema": SCHEMA}, output) == failure


def test_a_remote_reference_is_not_followed(tmp_path):
    (tmp_path / "any.json").write_text("{}")
    with pytest.raises(Ungradable, match="cannot find"):
        reason({"json_schema": {"$ref": (tmp_path / "any.json").as_uri()}}, "1")


def test_a_reference_that_loops_is_an_error():
    with pytest.raises(Ungradable, match="loops"):
        reason({"json_schema": {"$ref": "#"}}, "1")


@pytest.mark.parametrize("draft", [{}, {"$schema": "http://json-schema.org/draft-04/schema#"}])
@pytest.mark.parametrize(
    ("name", "good", "bad"),
    [
        ("date", "2026-02-28", "tomorrow"),
        ("date", "2026-02-28", "2026-02-30"),
        ("date-time", "2026-02-28T10:00:00Z", "2026-02-28"),
        ("time", "10:00:00+01:00", "ten"),
        ("email", "ann@example.com", "ann"),
        ("idn-email", "zoë@example.com", "zoë"),
        ("ipv4", "192.0.2.1", "192.0.2"),
        ("ipv6", "2001:db8::1", "2001"),
        ("uri", "https://example.com/a", "see our site"),
        ("uri-reference", "/a?b", "see our site"),
        ("uuid", "123e4567-e89b-12d3-a456-426614174000", "123"),
    ],
)
def test_a_format_is_enforced(draft, name, good, bad):
    check = {"json_schema": draft | {"properties": {"at": {"format": name}}}}
    assert reason(check, json.dumps({"at": good})) is None
    assert reason(check, json.dumps({"at": bad})).startswith("schema not met at $.at")


def test_a_format_that_is_not_checked_is_named_once_with_its_first_case(toy):
    fields = {
        "wait": {"items": {"format": "duration"}},
        "day": {"format": "date"},
        "format": {"type": "string"},
    }
    check = {"json_schema": {"properties": fields}}
    toy.start({"evals/cases.jsonl": cases(topic1=check, topic2=check)}, record=False)
    planned = toy.project.goldgate("plan", "--base", "main")
    assert (planned.exit_code, planned.stderr.splitlines()) == (
        0,
        [
            "warning: evals/cases.jsonl:2: json_schema: the format `duration` is not checked; "
            "use `pattern` in its place"
        ],
    )
    assert reason(check, '{"wait": ["a while"]}') is None


def test_a_reference_need_not_be_a_valid_uri_but_a_pattern_must_compile():
    schema = {"$ref": "#/$defs/Page[An Item]", "$defs": {"Page[An Item]": {"type": "number"}}}
    assert reason({"json_schema": schema}, "1") is None
    with pytest.raises(ValueError, match="not a JSON Schema"):
        reason({"json_schema": {"pattern": "("}})
