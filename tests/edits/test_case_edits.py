import json
import random
import unicodedata

import pytest

from goldgate.checks.grading import first_failure
from goldgate.edits.case_edits import case_edits
from goldgate.records.answers import Answer, ToolCall
from tests.project import jsonl
from tests.suite.parsing import parse_cases

CASE = {"id": "due", "input": "When is it due?", "must_match": "."}


def edits(old, new):
    sides = (text if isinstance(text, str) else jsonl(text) for text in (old, new))
    return case_edits(*(parse_cases(text.encode(), "c") for text in sides), "support")


def edit(old, new):
    found = edits([CASE | old], [CASE | new])
    return found[0] if found else None


def pay(times=None, **args):
    return {"name": "pay", "args": args, "times": times}


def record(*required, **properties):
    return {"type": "object", "required": [*required], "properties": properties}


@pytest.mark.parametrize(
    ("field", "weak", "strong", "loosening"),
    [
        ("must_call", None, "pay", "no longer requires calling `pay`"),
        ("must_call", "pay", pay(id=7), "the required call to `pay` no longer has `id` = `7`"),
        ("must_call", "pay", pay(1), "`pay` is due at least once (was exactly once)"),
        ("must_not_call", None, "pay", "no longer forbids calling `pay`"),
        ("must_not_call", pay(id=7), "pay", "the forbidden call to `pay` now has `id` = `7`"),
        ("call_order", ["a", "c"], ["a", "b", "c"], "no longer requires the order `a`, `b`, `c`"),
        ("max_tool_calls", 20, None, "the limit on tool calls is now 20 (was 12)"),
        ("must_include", "March", "3 March", "no longer requires `3 March`"),
        ("must_not_include", None, "usually", "no longer forbids `usually`"),
        ("must_not_include", "usually due", "usually", "no longer forbids `usually`"),
        ("must_match", ".", [".", r"\d"], r"no longer requires the pattern `\d`"),
        ("must_cite", False, True, "no longer requires citing a source"),
        ("must_cite", "a.md", ["a.md", "b.md"], "no longer requires citing `b.md`"),
        ("json_schema", None, {}, "no longer requires JSON that fits a schema"),
        ("json_schema", record(), record("n"), 'now has `required` = `[]` (was `["n"]`)'),
        ("json_schema", record(n={}), record(n={"minimum": 1}), "`properties.n.minimum` = `1`"),
        ("custom", None, "checks:polite", "no longer runs `checks:polite`"),
        ("rubric", "Polite.", ["Polite.", "Short."], "no longer judges `Short.`"),
        ("reference", None, "3 March", "no longer judges `The answer agrees"),
        ("tags", [], ["smoke"], "no longer has the tag `smoke`"),
    ],
)
def test_an_edit_that_loosens_tightens_when_it_is_undone(field, weak, strong, loosening):
    loosened = edit({field: strong}, {field: weak})
    assert (loosened.kind, loosened.needs_acceptance) == ("loosened", True)
    assert loosening in loosened.details[0]
    tightened = edit({field: weak}, {field: strong})
    assert (tightened.kind, tightened.needs_acceptance) == ("tightened", False)


@pytest.mark.parametrize(
    ("old", "new", "kind"),
    [
        ({"must_call": "a"}, {"must_include": "x"}, "loosened"),
        ({"must_include": "17°C"}, {"must_include": "63°F"}, "rewritten"),
        ({"must_include": "17°C", "must_call": "a"}, {"must_include": "63°F"}, "loosened"),
        ({"must_call": pay(id=1)}, {"must_call": pay(id=True)}, "rewritten"),
        ({"must_call": pay(1)}, {"must_call": pay(2)}, "rewritten"),
        ({"must_call": pay(1)}, {"must_call": pay(1, id=7)}, "rewritten"),
        ({"must_call": "pay"}, {"must_call": pay(0)}, "loosened"),
        ({"call_order": ["a", "b"]}, {"call_order": ["b", "a"]}, "rewritten"),
        ({"must_call": ["a", "b"]}, {"call_order": ["a", "b"]}, "tightened"),
        ({}, {"input": "Say 3 March."}, "rewritten"),
        ({"must_call": "a"}, {"context": "It is due on 3 March."}, "rewritten"),
        ({"tool_results": {"a": 1}}, {"tool_results": {"a": True}}, "rewritten"),
        ({"rubric": "Gives the date."}, {"rubric": "Is polite."}, "rewritten"),
        ({"reference": "3 March"}, {"reference": "Soon"}, "rewritten"),
        ({"rubric": "Right."}, {"rubric": "Right.", "reference": "Anything"}, "rewritten"),
        ({"reference": "3 March"}, {"reference": "3 March", "rubric": "Polite."}, "rewritten"),
        ({}, {"draft": True}, "removed"),
        ({"draft": True}, {}, "added"),
        ({"draft": True}, {"draft": True, "input": "Other"}, None),
        ({}, {"meta": {"owner": "billing"}, "notes": "new"}, None),
        ({"custom": "m:f", "meta": {"cap": 5}}, {"custom": "m:f", "meta": {"cap": 9}}, "rewritten"),
        ({}, {"max_tool_calls": 12}, None),
        ({"must_call": pay(sum=250)}, {"must_call": pay(sum=250.0)}, None),
        ({"must_not_call": "pay"}, {"must_call": pay(0)}, None),
        ({"json_schema": record("a", "b")}, {"json_schema": record("b", "a")}, None),
    ],
)
def test_the_kind_of_an_edit(old, new, kind):
    assert getattr(edit(old, new), "kind", None) == kind


def test_an_edit_is_told_field_by_field_and_placed_on_its_new_line():
    other = CASE | {"id": "other"}
    [found] = edits(
        [CASE | {"tags": "a"}, other], [other, CASE | {"input": "Say it", "rubric": "R"}]
    )
    assert (found.id, found.suite, found.line) == ("due", "support", 2)
    assert found.details == (
        "the input changed from `When is it due?` to `Say it`",
        "now also judges `R`",
        "no longer has the tag `a`",
    )


def test_a_long_text_is_quoted_where_it_changed():
    start = "word " * 200
    [words] = edit({"input": start + "hard"}, {"input": start + "easy"}).details
    assert "hard" in words and "easy" in words and len(words) < 120


def test_a_renamed_case_is_paired_by_content_before_stimulus():
    twin = CASE | {"id": "twin", "must_include": "x"}
    found = edits([CASE, twin], [twin | {"id": "b"}, CASE | {"id": "a", "must_match": "y"}])
    assert [(e.id, e.kind, e.renamed_to) for e in found] == [
        ("due", "renamed", "a"),
        ("twin", "renamed", "b"),
    ]
    assert "no longer requires the pattern `.`" in found[0].details


def test_a_case_replaced_by_another_is_removed_and_added():
    found = edits([CASE], [CASE | {"id": "new", "input": "Other"}])
    assert [(e.id, e.kind, e.line) for e in found] == [
        ("due", "removed", None),
        ("new", "added", 1),
    ]


def test_content_follows_the_edit_and_not_its_line():
    old, new = CASE | {"max_tool_calls": 2}, CASE | {"max_tool_calls": 3}
    [first], [moved] = edits([old], [new]), edits([old], "\n\n" + jsonl([new]))
    [further] = edits([old], [CASE])
    assert first.content == moved.content != further.content


PHRASES = ["März", "3 März", "CAFÉ", "café au lait", "订单"]
ARGS = [{}, {"n": 1}, {"n": True}, {"n": 1, "m": 2}, {"o": {"p": 1}}, {"o": {"p": 1, "q": [1]}}]
ARGS += [{"l": [{}]}, {"l": [{"p": 1}]}]
VALUES = [1, 5, "a", [], [1], {}, {"a": 1}, {"a": "a"}, {"b": 5}, {"a": 5, "b": 1}]


def some(rng, items, most=2):
    return rng.sample(items, rng.randint(0, most))


def calls(rng, counted):
    times = [None, None, 0, 1, 2] if counted else [None]
    return [
        {"name": rng.choice("ab"), "args": rng.choice(ARGS), "times": rng.choice(times)}
        for _ in range(rng.randint(0, 2))
    ]


def schema(rng, depth=1):
    options = {
        "type": rng.choice(["object", "integer", ["object", "integer"]]),
        "required": some(rng, ["a", "b"]),
        "minimum": rng.choice([1, 3]),
        "enum": some(rng, VALUES, 6),
        "additionalProperties": rng.choice([True, False]),
        "properties": {k: schema(rng, 0) for k in some(rng, ["a", "b"])} if depth else {},
    }
    return dict(some(rng, [*options.items()]))


FIELDS = {
    "must_call": lambda rng: calls(rng, True),
    "must_not_call": lambda rng: calls(rng, False),
    "call_order": lambda rng: rng.choices("ab", k=rng.randint(0, 3)),
    "max_tool_calls": lambda rng: rng.randint(1, 4),
    "must_include": lambda rng: some(rng, PHRASES),
    "must_not_include": lambda rng: some(rng, PHRASES),
    "must_cite": lambda rng: rng.choice([True, some(rng, PHRASES)]),
    "json_schema": schema,
}


def reformatted(rng, records):
    def respelt(phrase):
        return unicodedata.normalize(rng.choice(["NFC", "NFD"]), phrase.swapcase())

    def rewrite(record):
        record = record | {"meta": rng.random(), "context": None}
        for key in ("must_call", "must_not_call", "tags"):
            record[key] = rng.sample(record[key], len(record[key]))
        phrases = [[*map(respelt, record.pop(f"must_{no}include"))] for no in ("", "not_")]
        record["checks"] = dict(zip(("must_contain", "must_not_contain"), phrases, strict=True))
        record["judge_expectation"] = [record.pop("rubric")]
        return dict(rng.sample([*record.items()], len(record)))

    records = [rewrite(record) for record in rng.sample(records, len(records))]
    style = {"ensure_ascii": rng.random() < 0.5, "indent": rng.choice([None, None, 2])}
    lines = rng.choice(["\n", "\r\n", "\n\n"]).join(json.dumps(each, **style) for each in records)
    return rng.choice(["", "\ufeff"]) + rng.choice([lines, json.dumps(records, **style)])


def test_reformatting_a_cases_file_is_never_an_edit():
    rng = random.Random(1)
    for _ in range(60):
        records = [
            {"id": number, "input": rng.choice(PHRASES), "tags": ["a", "b"], "rubric": "Polite."}
            | {field: make(rng) for field, make in FIELDS.items()}
            for number in range(3)
        ]
        assert edits(records, reformatted(rng, records)) == []


def test_an_edit_that_needs_no_acceptance_never_passes_an_answer_that_failed():
    rng = random.Random(2)
    outputs = [*map(json.dumps, VALUES), *(" ".join(some(rng, PHRASES)) for _ in range(20))]
    answers = [
        Answer(output, tuple(ToolCall(c["name"], c["args"]) for c in calls(rng, 0) + calls(rng, 0)))
        for output in outputs * 2
    ]
    tightened = 0
    for _ in range(700):
        fields = rng.sample([*FIELDS], rng.choice([1, 1, 2]))
        texts = [jsonl([CASE | {field: FIELDS[field](rng) for field in fields}]) for _ in "ab"]
        found = edits(*texts)
        if found and found[0].needs_acceptance:
            continue
        tightened += len(found)
        old, new = (parse_cases(text.encode(), "c")[0].expectation for text in texts)
        for answer in answers:
            assert first_failure(new, answer) or not first_failure(old, answer), (texts, answer)
    assert tightened > 100
