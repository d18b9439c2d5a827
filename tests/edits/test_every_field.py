"""Nothing that a case can say may change unseen."""

import subprocess
import sys

import pytest
from msgspec.structs import replace

from goldgate.checks.registry import CHECKS
from goldgate.edits.case_edits import case_edits
from goldgate.records.cases import Case, Expectation, SimulatedUser, Stimulus
from goldgate.suite.case_record import EXPECTED, read_case

CASE = {"id": "a", "input": "q", "must_cite": "x.md"}
# A value of each check, and another that passes some answer which the first fails.
SAMPLES = {
    "must_call": (["a", "a"], "a"),
    "must_not_call": ("a", {"name": "a", "args": {"n": {"$between": [1, 2]}}}),
    "call_order": (["a", "b"], ["b"]),
    "max_tool_calls": (1, 2),
    "state": ({"n": {"$between": [1, 2]}}, {"n": {"$between": [1, 3]}}),
    "equals": ("a", "b"),
    "must_include": ({"text": "A", "case_sensitive": True}, "A"),
    "must_include_any": (["a", "b"], ["a", "b", "c"]),
    "must_not_include": ("A", {"text": "A", "case_sensitive": True}),
    "must_cite": (["x.md", "y.md"], "x.md"),
    "must_match": ("a", "b"),
    "must_not_match": ("a", "b"),
    "json_schema": ({"minimum": 2}, {"minimum": 1}),
    "max_seconds": (1, 2),
    "max_cost_usd": (0.01, 0.02),
    "custom": ("m:a", "m:b"),
    "rubric": ("A.", "B."),
    "reference": ("a", "b"),
    "grounded": (True, False),
    "scores": ({"s": {"retrieves": ["a", "b"]}}, {"s": {"retrieves": ["a"]}}),
}
UNRANKED = {"equals", "must_match", "must_not_match", "custom", "rubric", "reference", "scores"}


def edit(old, new):
    found = case_edits([old], [new], "s")
    return found[0] if found else None


@pytest.mark.parametrize("key", sorted(EXPECTED))
def test_every_check_has_an_edit_rule(key):
    plain, (strong, weak) = read_case(CASE), (read_case(CASE | {key: v}) for v in SAMPLES[key])
    assert edit(plain, strong).kind == "tightened"
    assert edit(strong, plain).kind == "loosened" and edit(strong, plain).details
    assert edit(strong, weak).needs_acceptance and edit(strong, weak).details
    assert edit(weak, strong).needs_acceptance == (key in UNRANKED)
    assert edit(strong, read_case(CASE | {key: SAMPLES[key][0]})) is None


def test_every_field_of_an_expectation_is_among_those_tried():
    assert set(Expectation.__struct_fields__) - {"checks", "turns"} <= SAMPLES.keys() & EXPECTED


def test_every_check_describes_itself_for_editors():
    assert all(check.__doc__ and isinstance(check.schema, dict) for check in CHECKS)


OTHER_STIMULUS = {
    "input": "other",
    "messages": [{"role": "user", "content": "q"}],
    "context": 1,
    "tool_results": {"a": 1},
    "turns": ("a",),
    "user": SimulatedUser("Leave."),
}
OTHER_CASE = {
    "id": ("b", "renamed"),
    "stimulus": (Stimulus("other"), "rewritten"),
    "expectation": (Expectation(), "loosened"),
    "tags": ((), "loosened"),
    "meta": ({"n": 1}, None),
    "draft": (True, "removed"),
    "line": (9, None),
    "path": ("other.yaml", None),
    "critical": (False, "loosened"),
}


@pytest.mark.parametrize("field", Stimulus.__struct_fields__)
def test_every_field_of_a_stimulus_has_an_edit_rule(field):
    old = read_case(CASE)
    new = replace(old, stimulus=replace(old.stimulus, **{field: OTHER_STIMULUS[field]}))
    assert edit(old, new).kind == edit(new, old).kind == "rewritten"


@pytest.mark.parametrize("field", Case.__struct_fields__)
def test_every_field_of_a_case_has_an_edit_rule(field):
    old = read_case(CASE | {"tags": "smoke", "critical": True})
    value, kind = OTHER_CASE[field]
    assert getattr(edit(old, replace(old, **{field: value})), "kind", None) == kind


def test_a_field_of_an_expectation_that_no_rule_explains_is_rewritten():
    class Wider(Expectation, frozen=True):
        tone: str = ""

    old, new = (replace(read_case(CASE), expectation=Wider(tone=tone)) for tone in ("warm", ""))
    assert (edit(old, new).kind, edit(old, new).details) == ("rewritten", ("`tone` changed",))


def test_an_edit_to_a_turn_names_it():
    old = read_case({"id": "a", "turns": ["Hi", {"input": "Yes", "must_call": "move"}]})
    loosened = read_case({"id": "a", "turns": ["Hi", "Yes"], "must_call": "move"})
    reworded = read_case({"id": "a", "turns": ["Ho", {"input": "Yes", "must_call": "move"}]})
    assert edit(old, loosened).kind == "loosened"
    assert "turn 2: no longer requires calling `move`" in edit(old, loosened).details
    assert edit(old, reworded).details == ("turn 1: the input changed from `Hi` to `Ho`",)


NEW_CHECK = '''
from goldgate.checks import forms
from goldgate.checks import registry
from goldgate.config import fields
from goldgate.records.cases import Check

class MaxWords(Check, frozen=True):
    """The output has at most this many words."""

    key = "max_words"
    schema = forms.COUNT
    limit: int

    @classmethod
    def read(cls, value):
        return [cls(fields.count(value))]

    def failure(self, answer):
        return "too long" if len(answer.output.split()) > self.limit else None

    def words(self):
        return f"limits the output to {self.limit} words"

registry.CHECKS.append(MaxWords)

from goldgate.checks.grading import first_failure
from goldgate.edits.case_edits import case_edits
from goldgate.records.answers import Answer
from tests.suite.parsing import parse_cases
from goldgate.suite.editor_schemas import cases_schema

one, two, none = (
    parse_cases(f"id,input,rubric,max_words\\na,q,r,{n}".encode(), "c.csv") for n in (1, 2, "")
)
answer = Answer("a b")
print(first_failure(one[0].expectation, answer).check, first_failure(two[0].expectation, answer))
print(*(case_edits(*pair, "s")[0].kind for pair in ((one, none), (none, one), (one, two))))
print(cases_schema()["$defs"]["max_words"]["description"])
'''


def test_a_new_check_takes_one_class_and_one_registration():
    done = subprocess.run([sys.executable, "-c", NEW_CHECK], capture_output=True, text=True)
    assert done.stdout.splitlines() == [
        "max_words None",
        "loosened tightened rewritten",
        "The output has at most this many words.",
    ], done.stderr
