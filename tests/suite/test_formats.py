import csv
import io
import json

import pytest
import yaml

from goldgate.edits.case_edits import case_edits
from goldgate.records.errors import UsageError
from goldgate.suite.cases_file import extended
from tests.project import jsonl
from tests.suite.parsing import parse_cases

SUITE = [
    {
        "id": "007",
        "tags": ["no", "smoke"],
        "input": 'Wo ist "Größe 42", bitte?\nDanke; 订单 #7',
        "must_include": ["no", "1.50", "3,850"],
        "must_call": ["find", {"name": "pay", "args": {"sum": 12.5, "now": True, "id": "1e3"}}],
        "critical": True,
    },
    {"id": "b", "input": {"order": 7}, "equals": {"ok": None}, "max_seconds": 1.5},
    {"id": "c", "turns": [{"input": "Hi"}, {"input": "Yes", "must_call": "a"}], "state": {"n": 1}},
    {"id": "d", "user": {"goal": "Leave."}, "rubric": "Is polite.\nAnd short.", "grounded": True},
    {"id": "e", "input": "yes", "must_not_match": r"\bSTAFF\d+", "max_tool_calls": 0},
]
AWKWARD = [
    "=1+1",
    "-5 °C",
    '{"a": 1}',
    '"[x]"',
    '"quoted"',
    " padded ",
    "a\n\n  b\n",
    "1e3",
    "null",
]


def as_csv(records, **style):
    out = io.StringIO()
    writer = csv.DictWriter(out, [*{key: 0 for each in records for key in each}], **style)
    writer.writeheader()
    for each in records:
        writer.writerow({k: v if isinstance(v, str) else json.dumps(v) for k, v in each.items()})
    return out.getvalue()


def as_yaml(data, **style):
    return yaml.safe_dump(data, allow_unicode=True, **style).replace("1e3", "'1e3'")


def parse(text, name):
    return parse_cases(text.encode(), name)


def meaning(cases):
    return [(c.id, c.stimulus.key, c.expectation.key, c.tags, c.critical, c.draft) for c in cases]


SAVED = [
    ("c.jsonl", jsonl(SUITE)),
    ("c.jsonl", "\ufeff" + jsonl(SUITE).replace("\n", "\r\n").rstrip()),
    ("c.json", json.dumps(SUITE)),
    ("c.json", json.dumps(SUITE, indent=2) + "\n"),
    ("c.yaml", as_yaml(SUITE)),
    ("c.yml", "\ufeff# Billing\r\n" + as_yaml({"cases": SUITE}).replace("\n", "\r\n")),
    ("c.yaml", "cases:\n" + "".join(f"  - {json.dumps(each)}\n" for each in SUITE)),
    ("c.yaml", "".join(f"---\n{as_yaml(each)}" for each in SUITE)),
    ("c.yaml", as_yaml(SUITE, default_flow_style=True)),
    ("c.csv", as_csv(SUITE)),
    ("C.CSV", "\ufeffsep=;\r\n" + as_csv(SUITE, delimiter=";") + ";;;\r\n"),
    ("c.csv", "Support cases,,\n,,\n" + as_csv(SUITE, quoting=csv.QUOTE_ALL).rstrip()),
    ("c.csv", as_csv(SUITE).replace("must_include", "Must Include").replace("id,", "ID ,", 1)),
    ("c.tsv", as_csv(SUITE, delimiter="\t")),
]


@pytest.mark.parametrize(("name", "text"), SAVED, ids=range(len(SAVED)))
def test_a_suite_means_the_same_in_every_format(name, text):
    original, converted = parse(jsonl(SUITE), "c.jsonl"), parse(text, name)
    assert meaning(converted) == meaning(original)
    assert case_edits(original, converted, "support") == []


@pytest.mark.parametrize(("name", "text"), [*SAVED, ("c.yaml", ""), ("c.csv", "")], ids=range(16))
def test_added_cases_come_back_as_given_and_leave_the_rest_alone(name, text):
    added = [
        {"id": f"new-{n}", "draft": True, "input": said, "meta": {"trace": said}}
        for n, said in enumerate(AWKWARD)
    ]
    data = extended(text.encode(), name, added)
    cases = parse_cases(data, name)
    assert meaning(cases) == meaning(parse(text, name) + parse(jsonl(added), "c.jsonl"))
    assert [case.meta for case in cases[-len(added) :]] == [each["meta"] for each in added]
    remaining = iter(data)
    assert all(byte in remaining for byte in text.encode())
    assert b",=" not in data  # a spreadsheet would run it


def test_yaml_keeps_as_text_what_json_would_not_spell_so():
    text = """
- id: 1.10
  input: no
  tags: [on, 2024-01-01]
  must_include: [007, 12:30, 1.50, 0x1F]
  must_call: {name: pay, args: {zip: 01234, sum: 1.50, gift: no, now: true, note: ~}}
"""
    args = {"zip": "01234", "sum": 1.5, "gift": "no", "now": True, "note": None}
    record = {"id": "1.10", "input": "no", "tags": ["on", "2024-01-01"]}
    record["must_include"] = ["007", "12:30", "1.50", "0x1F"]
    record["must_call"] = {"name": "pay", "args": args}
    assert meaning(parse(text, "c.yaml")) == meaning(parse(jsonl([record]), "c.jsonl"))


def test_yaml_cases_may_share_parts():
    text = "x-usual: &usual {input: Hi, must_call: a}\ncases:\n- {<<: *usual, id: x, must_call: b}"
    [case] = parse(text, "c.yaml")
    assert (case.stimulus.input, case.expectation.tools, case.line) == ("Hi", {"b"}, 3)


@pytest.mark.parametrize(
    ("columns", "cells", "record"),
    [
        ("must_include", '"14 days\nMarch"', {"must_include": ["14 days", "March"]}),
        ("must_include", '"Hello, you"', {"must_include": "Hello, you"}),
        ("must_include,must_contain", "a,b", {"must_include": ["a", "b"]}),
        ("must_include", "\"['a', 'b']\"", {"must_include": ["a", "b"]}),
        ("must_match", "[0-9]+", {"must_match": "[0-9]+"}),
        ("must_not_call", "a; b", {"must_not_call": ["a", "b"]}),
        ("max_tool_calls,critical", "3.0,TRUE", {"max_tool_calls": 3, "critical": True}),
        ("max_cost_usd", '"0,05"', {"max_cost_usd": 0.05}),
        ("state.seat,state.bags", "4C,2", {"state": {"seat": "4C", "bags": 2}}),
        ("checks.must_contain,,", "007,,", {"must_include": "007"}),
    ],
)
def test_a_cell_as_people_fill_it(columns, cells, record):
    expected = parse(jsonl([{"id": "a", "input": "q"} | record]), "c.jsonl")
    assert meaning(parse(f"id,input,{columns}\na,q,{cells}\n", "c.csv")) == meaning(expected)


def test_a_case_knows_where_it_starts():
    rows = 'id,input,equals\n\na,"two\nlines",x\nb,q,x\n'
    items = (
        "# Größe\n- id: a\n  input: |\n    é\u2028\n  equals: x\n\n- {id: b, input: q, equals: x}"
    )
    assert [(c.path, c.line) for c in parse(rows, "c.csv")] == [("c.csv", 3), ("c.csv", 5)]
    assert [c.line for c in parse(items, "c.yaml")] == [2, 7]


ROWS = "id,input,must_include\na,q,x\n"
ITEMS = "- {id: a, input: q, equals: x}\n- id: b\n"
BOMB = "".join(f"  x{n + 1}: &x{n + 1} [{f'*x{n}, ' * 9}]\n" for n in range(12))


@pytest.mark.parametrize(
    ("name", "text", "line", "cause"),
    [
        ("c.csv", ROWS + "b,Hello, you,x\n", 3, "column 4 has no name"),
        ("c.csv", ROWS + 'b,"open,x\nc,q,x\n', 3, "not valid CSV"),
        ("c.csv", ROWS + "b,q,[1]\n", 3, "may be a list or a phrase"),
        ("c.csv", ROWS + "b,q,[“x”]\n", 3, "starts as JSON but is none"),
        ("c.csv", ROWS + "b,q,1.23E+11\n", 3, "format the column as text"),
        ("c.csv", ROWS + "b,#NAME?,x\n", 3, "format the column as text"),
        ("c.csv", ROWS + "a,q,x\n", 3, "already used on line 2"),
        ("c.csv", "question,answer\nq,x\n", 1, 'needs "id" and "input"'),
        ("c.csv", "id,input,input\na,q,r\n", 2, '"input" is given twice'),
        ("c.yaml", ITEMS + "  input: Where is order #5521?\n", 3, "YAML ends the text at #"),
        ("c.yaml", ITEMS + "  must_include: #1 seller\n", 3, "YAML ends the text at #"),
        ("c.yaml", ITEMS + "  must_include: [3,850]\n", 3, "YAML ends the text at ,"),
        ("c.yaml", ITEMS + "  input: Note: late\n", 3, "not valid YAML"),
        ("c.yaml", ITEMS + "  input: {{ name }}\n", 3, "in quotes"),
        ("c.yaml", ITEMS + "  input: !important\n", 3, "in quotes"),
        ("c.yaml", ITEMS + "  id: c\n", 3, 'the key "id" appears twice'),
        ("c.yaml", ITEMS + "  input: q\n  must_include: [a: b]\n", 2, 'unknown key "a"'),
        ("c.yaml", ITEMS + "  input: " + "[" * 100_000, 3, "nest"),
        ("c.yaml", ITEMS + "  x0: &x0 [some, text]\n" + BOMB, 10, "repeat too much"),
        ("c.yaml", "checks: {equals: x}\ncases: []\n", 1, '"checks" has no meaning'),
    ],
    ids=range(20),
)
def test_what_could_be_misread_is_refused_with_its_line(name, text, line, cause):
    with pytest.raises(UsageError) as caught:
        parse(text, name)
    assert str(caught.value).startswith(f"{name}:{line}: ") and cause in str(caught.value)


@pytest.mark.parametrize(
    ("name", "text"),
    [
        ("c.yaml", "- id: a\n  input: hi\n  must_not_include:\n  - >\n    x\n  - |\n    y\n"),
        ("c.csv", 'id,input,must_not_include\na,hi,"- x\n- y"\nid,input,must_not_include\n'),
    ],
)
def test_blocks_bullets_and_a_repeated_heading_are_no_part_of_a_case(name, text):
    clean = jsonl([{"id": "a", "input": "hi", "must_not_include": ["x", "y"]}])
    assert meaning(parse(text, name)) == meaning(parse(clean, "c.jsonl"))


@pytest.mark.parametrize(
    ("column", "cell"), [("must_not_include", '"[x, y]"'), ("Rubric (optional)", "Is polite.")]
)
def test_a_column_that_would_check_nothing_is_refused(column, cell):
    with pytest.raises(UsageError):
        parse(f"id,input,must_include,{column}\na,hi,x,{cell}\n", "c.csv")
