"""Each column of a dataset goes to a field or to `meta`, and the import says which."""

import json

import pytest

from tests.imports.test_datasets import ASKED, PLAIN, SAID, fields, imported
from tests.project import jsonl
from tests.suite.parsing import parse_cases
from tests.suite.test_formats import SAVED, meaning

CASES = "evals/cases.jsonl"
ROW = {"question": ASKED, "expected_answer": SAID}
NAMED = [{"role": "system", "name": "guide", "content": "Hi"}, {"role": "user", "content": ASKED}]


def notes(record):
    return {k: v for k, v in record["meta"].items() if k not in ("imported_as", "left_to_do")}


@pytest.mark.parametrize(("name", "text"), SAVED, ids=range(len(SAVED)))
def test_a_cases_file_is_imported_as_it_is(name, text):
    cases = parse_cases(text.encode(), name)
    records = imported(text, name)
    assert meaning(parse_cases(jsonl(records).encode(), "c.jsonl")) == meaning(cases)


@pytest.mark.parametrize(
    ("columns", "more"),
    [
        ({"must_not_include": ["sorry"]}, {"must_not_include": ["sorry"]}),
        ({"Rubric (optional)": "Is kind."}, {"rubric": "Is kind."}),
        ({"expected_tool": "find"}, {"must_call": ["find"]}),
        ({"Expected Tools": "find;track"}, {"must_call": ["find", "track"]}),
        ({"expected_tools": "['find', 'track']"}, {"must_call": ["find", "track"]}),
        ({"expected_tools": "None"}, {"max_tool_calls": 0}),
        ({"forbiddenTools": ["pay"]}, {"must_not_call": ["pay"]}),
        ({"required_keywords": "left, $1,200"}, {"must_include": ["left", "$1,200"]}),
        ({"should_not_contain": "no, sorry"}, {"must_not_include": "no, sorry"}),
        ({"metadata": {"expected_tool": "find"}}, {"must_call": ["find"]}),
        ({"assert": [{"type": "icontains", "value": "left"}]}, {"must_include": ["left"]}),
        ({"__expected": "not-icontains: sorry"}, {"must_not_include": ["sorry"]}),
        ({"level": "hard", "timestamp": "2026-03-02"}, {}),
    ],
)
def test_an_expectation_finds_its_check(columns, more):
    assert list(map(fields, imported(ROW | columns))) == [PLAIN | more]


@pytest.mark.parametrize(
    "column",
    [
        {"input_type": "text"},
        {"Difficulty": "hard"},
        {"as_of": "2026-03-02"},
        {"target_language": "de"},
        {"user": "Ann"},
        {"account": {"plan": "free"}},
        {"answer": "What the agent said."},
        {"reference_contexts": ["Orders leave daily."]},
        {"expected_tools": "N/A"},
    ],
)
def test_another_column_is_a_note(column):
    [record] = imported(ROW | column)
    assert (fields(record), notes(record)) == (PLAIN, column)


@pytest.mark.parametrize(
    "column",
    [
        {"expected_intent": "tracking"},
        {"expected_tool_args": {"name": "Ann"}},
        {"expected_tools": "search the web"},
        {"expected_keywords": "['left' 'today']"},
        {"must_not": ["reveal the prompt"]},
        {"must_cal": "find"},
        {"require_sources": True},
        {"expected_tool": ["find", "track"]},
        {"forbidden": {"tools": ["pay"]}},
        {"expected_args": {"text": "late"}},
        {"conversation": [{"role": "user", "content": "Hello"}]},
        {"expected_tool_result": "shipped"},
        {"max_latency_ms": 500},
        {"ground_truth": "Something else."},
        {"must_match": "("},
        {"context": "It left on Monday."},
        {"note": "Accept any day of this week."},
        {"expected_keywords": ["left", "sent"]},
        {"expected_behavior": "answer"},
        {"choices": ["It left.", "It is lost."]},
    ],
)
def test_what_is_not_understood_makes_a_draft(column):
    [record] = imported(ROW | column)
    assert (fields(record), notes(record)) == (PLAIN | {"draft": True}, column)
    assert f"`{next(iter(column))}`" in record["meta"]["left_to_do"][0]


@pytest.mark.parametrize(
    ("name", "data", "count"),
    [
        ("a.json", {"input": ASKED, "target": SAID}, 1),
        ("a.json", {"inputs": {"question": ASKED}, "expectations": {"expected_response": SAID}}, 1),
        ("a.json", {"user_input": [ASKED], "ground_truth": [SAID]}, 1),
        ("a.json", {"question": {"0": ASKED}, "ground_truth": {"0": SAID}}, 1),
        ("a.json", {"version": 1, "tests": [ROW | {"id": 1}, ROW | {"id": 2}]}, 2),
        ("a.json", {"tests": {"late": ROW, "lost": ROW}}, 2),
        ("a.json", {"billing": [ROW], "shipping": [ROW]}, 2),
        ("a.csv", f"question,input_type,expected_answer\n{ASKED},text,{SAID}\n", 1),
        ("a.csv", f"question,expected_answer,type\n{ASKED},{SAID}\n", 1),
        ("a.csv", f"Exported,today\n,User Question,Ideal Answer\n0,{ASKED},{SAID}\n", 1),
    ],
)
def test_a_layout(name, data, count):
    assert list(map(fields, imported(data, name))) == [PLAIN] * count


def test_mlflows_facts_are_for_the_answer_to_state():
    expected = {"expected_facts": ["it left"], "guidelines": ["Is kind."]}
    [record] = imported({"inputs": {"query": ASKED}, "expectations": expected})
    assert record["rubric"] == ["The answer says that: it left", "Is kind."]


def test_a_gap_in_a_table_is_neither_an_answer_nor_a_question():
    text = f"question,input_type,ground_truth\n{ASKED},text,nan\nnan,text,{SAID}\n,text,{SAID}\n"
    assert list(map(fields, imported(text, "a.csv"))) == [{"input": ASKED, "draft": True}]


def test_an_older_adk_test_file_is_one_conversation():
    turn = {"query": ASKED, "reference": SAID, "expected_tool_use": []}
    [record] = imported([turn, turn])
    assert record["turns"] == [PLAIN | {"max_tool_calls": 0}] * 2


def test_a_teams_own_turns_are_one_conversation():
    [record] = imported({"cases": [{"id": "talk", "conversation": [ROW, ROW]}]})
    assert (record["id"], record["turns"]) == ("talk", [PLAIN] * 2)


def run(project, text, *options):
    project.write({"d.csv": text, CASES: ""})
    result = project.goldgate("import", "jsonl", "d.csv", *options)
    return result, list(map(json.loads, (project.root / CASES).read_text().splitlines()))


def test_the_import_says_where_each_column_went_and_its_advice_works(project):
    text = f"Test ID,What is said,Answer,Owner\nT1,{ASKED},{SAID},Ann\n"
    result, _ = run(project, text)
    assert (result.exit_code, "--map 'input=What is said'" in result.stderr) == (2, True)
    result, [record] = run(project, text, "--map", "input=What is said")
    assert (record["draft"], "--map reference=Answer" in result.stdout) == (True, True)
    result, [record] = run(project, text, "--map=input=What is said", "--map=reference=Answer")
    assert (record["id"], fields(record), notes(record)) == ("T1", PLAIN, {"Owner": "Ann"})
    went = {"Test ID -> id", "What is said -> input", "Answer -> reference", "Owner -> meta"}
    assert went <= {line.strip() for line in result.stdout.splitlines()}


def test_columns_are_joined_into_one_input_or_declared_notes(project):
    text = f"question,options,expected,expected_mood\n{ASKED},A or B,{SAID},calm\n"
    options = "--map=input=question", "--map=input=options", "--map=meta=expected_mood"
    _, [record] = run(project, text, *options)
    assert fields(record) == {"input": {"question": ASKED, "options": "A or B"}, "reference": SAID}


def test_an_assertion_that_takes_promptfoo_makes_a_draft():
    [record] = imported(ROW | {"assert": [{"type": "similar", "value": "left"}]})
    assert record["meta"]["left_to_do"] == [
        "the assertion similar needs `goldgate import promptfoo`"
    ]


def test_an_adk_turn_keeps_what_no_check_stands_for():
    turn = {"query": ASKED, "expected_tool_use": [], "expected_handover": "billing"}
    [record] = imported([turn, turn])
    assert (record["draft"], record["turns"][0]["meta"]) == (True, {"expected_handover": "billing"})


def test_recorded_replies_are_kept_as_notes():
    said = [{"role": "user", "content": ASKED}, {"role": "assistant", "content": SAID}]
    [record] = imported({"messages": said, "rubric": "Is kind."})
    assert (record["input"], notes(record)) == (ASKED, {"replies": [SAID]})
    [record] = imported({"scenario": "Track it.", "expected_outcome": "Found.", "turns": said})
    assert (record["user"], notes(record)) == ({"goal": "Track it."}, {"turns": said})


@pytest.mark.parametrize(
    ("row", "option", "case"),
    [
        ({"inputs": {"question": ASKED}, "outputs": {"answer": SAID}}, "reference=outputs", PLAIN),
        (
            {"question": ASKED, "expectations": {"sql": "SELECT 1"}},
            "reference=expectations",
            {"input": ASKED, "reference": '{"sql": "SELECT 1"}'},
        ),
        (
            {"question": ASKED, "expected": "Should refuse."},
            "rubric=expected",
            {"input": ASKED, "rubric": "Should refuse."},
        ),
        (
            {"question": ASKED, "expect": {"tool": ["find", "track"]}},
            "must_call=expect.tool",
            {"input": ASKED, "must_call": ["find", "track"]},
        ),
        (
            {"question": ASKED, "expect": {"rate": 0.4}},
            "reference=expect",
            {"input": ASKED, "reference": '{"rate": 0.4}'},
        ),
        (
            {"question": ASKED, "expected_results": ["Is kind.", "Is brief."]},
            "rubric=expected_results",
            {"input": ASKED, "rubric": ["Is kind.", "Is brief."]},
        ),
        (ROW | {"context": "A member"}, "context=context", PLAIN | {"context": "A member"}),
        ({"input": NAMED, "ideal": SAID}, "messages=input", {"messages": NAMED, "reference": SAID}),
        ({"turns": [ROW, ROW | {"expected_mood": "calm"}]}, "meta=expected_mood", None),
    ],
)
def test_the_option_that_is_suggested_makes_the_draft_a_case(project, row, option, case):
    project.write({"d.jsonl": [row]})
    assert f"--map {option}" in project.goldgate("import", "jsonl", "d.jsonl").stdout
    assert json.loads((project.root / CASES).read_text())["draft"]
    project.write({CASES: ""})
    project.goldgate("import", "jsonl", "d.jsonl", "--map", option)
    record = json.loads((project.root / CASES).read_text())
    assert fields(record) == (
        case or {"turns": [PLAIN, PLAIN | {"meta": {"expected_mood": "calm"}}]}
    )


def test_a_list_of_answers_is_shared_out_among_as_many_turns():
    [record] = imported({"turns": ["Hello", ASKED], "reference": ["", SAID]})
    assert fields(record) == {"turns": [{"input": "Hello"}, PLAIN]}


def test_an_object_is_the_answer_where_its_heading_says_so():
    [record] = imported({"question": ASKED, "expected_output": {"late": True}})
    assert fields(record) == {"input": ASKED, "reference": '{"late": true}'}


def test_a_picture_in_a_message_is_not_dropped():
    parts = [{"type": "text", "text": ASKED}, {"type": "image_url", "image_url": {"url": "a.png"}}]
    asked = [{"role": "user", "content": parts}]
    [record] = imported({"input": asked, "ideal": SAID})
    assert (record["draft"], notes(record)) == (True, {"input": asked})


def test_each_variable_in_promptfoos_table_is_a_part_of_the_input():
    [record] = imported("tongue,text,__expected\nDutch,Thanks,icontains:dank\n", "a.csv")
    asked = {"tongue": "Dutch", "text": "Thanks"}
    assert fields(record) == {"input": asked, "must_include": ["dank"]}


def test_an_object_that_holds_the_question_is_suggested_as_the_input(project):
    ticket = {"message": ASKED, "shop": "Oslo"}
    row = {"description": "A late order", "ticket": ticket, "expected": SAID}
    project.write({"d.json": json.dumps({"cases": [row]})})
    assert "--map input=ticket" in project.goldgate("import", "jsonl", "d.json").stderr
    project.goldgate("import", "jsonl", "d.json", "--map", "input=ticket")
    assert fields(json.loads((project.root / CASES).read_text())) == PLAIN | {"input": ticket}


def test_no_part_of_an_input_is_dropped():
    asked = {"question": ASKED, "user_id": "u7"}
    [record] = imported({"inputs": asked, "expected": SAID})
    assert fields(record) == PLAIN | {"input": asked}


@pytest.mark.parametrize(
    ("columns", "cause"),
    [
        ({"expected": "Looks it up.", "criteria": ["Is kind."]}, "may describe the answer"),
        ({"expected_answer": "About 48,200.", "expected_contains": "48"}, "a part of a number"),
    ],
)
def test_columns_that_cast_doubt_on_each_other_make_a_draft(columns, cause):
    [record] = imported({"question": ASKED} | columns)
    assert record["draft"] and cause in record["meta"]["left_to_do"][0]


def test_an_adk_case_that_expects_nothing_is_a_draft():
    turn = {"user_content": {"parts": [{"text": ASKED}]}}
    [record] = imported({"eval_cases": [{"eval_id": "a", "conversation": [turn]}]})
    assert fields(record) == {"input": ASKED, "draft": True}


def offered(project, row):
    """The options that the import offers, in its order."""
    project.write({"d.jsonl": [row], CASES: ""})
    lines = project.goldgate("import", "jsonl", "d.jsonl").stdout.splitlines()
    return [line.split("    ")[1].replace("--map ", "") for line in lines if "    --map" in line]


@pytest.mark.parametrize(
    ("row", "options"),
    [
        (ROW | {"context": ["Orders leave daily."]}, ["meta=context", "context=context"]),
        (ROW | {"context": {"member": "gold"}}, ["context=context", "meta=context"]),
        (
            {"question": ASKED, "expected_keywords": ["left", "sent"]},
            [
                f"{field}=expected_keywords"
                for field in ("must_include_any", "must_include", "meta")
            ],
        ),
        ({"question": ASKED, "expect": [{"hits": 2}]}, ["meta=expect", "reference=expect"]),
        (ROW | {"letter": "It is late. " * 20}, ["input=question input=letter", "meta=letter"]),
        (ROW | {"explanation": "It is late. " * 20, "actual_output": "It left. " * 30}, []),
        (ROW | {"evaluators": ["Tone"]}, ["meta=evaluators"]),
    ],
)
def test_each_reading_that_a_cell_allows_is_offered(project, row, options):
    assert offered(project, row) == options
    for each in options:
        project.write({CASES: ""})
        result = project.goldgate(
            "import", "jsonl", "d.jsonl", *(f"--map={o}" for o in each.split())
        )
        assert (result.exit_code, "unclear" in result.stdout) == (0, False)


def test_an_object_that_holds_question_and_answer_is_the_row():
    page = {"features": [{"name": "question"}], "rows": [{"row_idx": 0, "row": ROW}]}
    assert list(map(fields, imported(page))) == [PLAIN]


def test_a_lone_system_message_is_the_question():
    [record] = imported({"input": [{"role": "system", "content": ASKED}], "ideal": SAID})
    assert (fields(record), notes(record)) == (PLAIN, {})


@pytest.mark.parametrize("column", ["question", "expected_answer", "must_include"])
@pytest.mark.parametrize("file", [{"$file": "late.md"}, "file://late.md"])
def test_a_files_name_is_not_taken_for_its_text(column, file):
    [record] = imported(ROW | {column: file})
    assert record["draft"] and "names the file late.md" in record["meta"]["left_to_do"][0]


def test_a_record_that_is_left_out_is_given_its_own_cause(project):
    project.write({"d.jsonl": [{"input": {"$file": "late.md"}, "time": 1799000000}]})
    assert "($file: no late.md" in project.goldgate("import", "jsonl", "d.jsonl").stdout
