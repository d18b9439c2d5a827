"""What an import of a dataset tells the user, and that following it gives the right cases."""

import json
import shlex

import pytest
from msgspec.structs import replace

from goldgate.records.answers import ModelCall
from goldgate.store.database import Store
from tests.imports.test_datasets import ASKED, PLAIN, SAID, fields, imported
from tests.store import runs

CASES = "evals/cases.jsonl"
ROW = {"question": ASKED, "expected_answer": SAID}
CUSTOMERS = [
    {"question": "What do I owe?", "customer": "C1", "site": "web", "expected_answer": "$40."},
    {"question": "What do I owe?", "customer": "C2", "site": "web", "expected_answer": "$15."},
    ROW | {"customer": "C3", "site": "app"},
]


def run(project, rows, options=""):
    """The output and the records of an import into an empty cases file."""
    project.write({"d.jsonl": rows, CASES: ""})
    result = project.goldgate("import", "jsonl", "d.jsonl", *shlex.split(options))
    return result.output, list(map(json.loads, (project.root / CASES).read_text().splitlines()))


def offered(output):
    return [
        line[line.index("--map") :].split("    ")[0]
        for line in output.splitlines()
        if "  --map" in line
    ]


def drafts(records):
    return [bool(record.get("draft")) for record in records]


def test_columns_that_the_agent_will_not_see_are_named_with_options_that_give_them(project):
    rows = [ROW | {"role": "admin", "user_id": "u7", "owner": "Ann"}]
    output, [record] = run(project, rows, "--map meta=owner")
    assert fields(record) == PLAIN
    assert output.count("and no check reads them: role, user_id.\n") == 1
    as_input, as_context = offered(output)
    given = {"role": "admin", "user_id": "u7"}
    output, [record] = run(project, rows, f"--map meta=owner {as_input}")
    assert (record["input"], "will not see" in output) == ({"question": ASKED} | given, False)
    output, [record] = run(project, rows, f"--map meta=owner {as_context}")
    assert (fields(record), "will not see" in output) == (PLAIN | {"context": given}, False)


@pytest.mark.parametrize("more", [{}, {"timestamp": "2027-01-05"}])
def test_options_add_up_in_a_draft_too(project, more):
    row = {"question": ASKED, "user_id": "u7", "plan": "free", "site": "web"} | more
    options = "--map input=question --map input=user_id --map context=plan --map context=site"
    _, [record] = run(project, [row], options)
    assert record["input"] == {"question": ASKED, "user_id": "u7"}
    assert record["context"] == {"plan": "free", "site": "web"}


def test_a_column_is_found_in_the_rows_though_the_file_or_a_turn_has_its_name(project):
    file = {"name": "Orders", "cases": [ROW | {"name": "Ann"}]}
    _, [record] = run(project, [file], "--map input=name --map input=question")
    assert record["input"] == {"name": "Ann", "question": ASKED}
    talk = {"site": "web", "turns": [ROW | {"site": "web"}] * 2}
    _, [record] = run(project, [talk], "--map context=site")
    assert (record["context"], len(record["turns"])) == ("web", 2)


def test_rows_that_only_a_note_tells_apart_are_drafts_until_it_is_placed(project):
    output, records = run(project, CUSTOMERS)
    assert drafts(records) == [True, True, False]
    assert ["`customer`" in gap for gap in records[0]["meta"]["left_to_do"]] == [True]
    options = [each for each in offered(output) if "customer" in each]
    assert len(options) == 3
    for each in options:
        assert drafts(run(project, CUSTOMERS, each)[1]) == [False] * 3


@pytest.mark.parametrize(
    "rows",
    [
        [ROW | {"customer": "C1"}, ROW | {"customer": "C2"}],
        [ROW | {"description": "Late"}, ROW | {"description": "Kind", "rubric": "Is kind."}],
    ],
)
def test_a_repeated_question_runs_where_no_note_explains_a_difference(rows):
    assert drafts(imported(rows)) == [False, False]


def test_a_row_is_a_duplicate_only_if_all_of_it_is_repeated():
    rows = [{"question": ASKED, "name": name} for name in ("Ann", "Bob", "Ann", "Bob")]
    records = imported(rows)
    assert [record["meta"]["name"] for record in records] == ["Ann", "Bob"]
    assert imported(rows, present=records) == []
    assert imported(rows, present=records[:1]) == records[1:]


def test_a_refusal_names_every_option_that_the_next_run_needs(project):
    names = {"question": "Said", "expected_answer": "Answers"}
    rows = [{names.get(key, key): cell for key, cell in row.items()} for row in CUSTOMERS]
    rows[0]["expected_mood"] = "calm"
    output, records = run(project, rows)
    needed = ["--map reference=Answers", "--map meta=expected_mood", "--map context=customer"]
    assert (records, "Use --map input=Said " in output) == ([], True)
    assert set(needed) <= set(offered(output))
    output, records = run(project, rows, " ".join(["--map input=Said", *needed]))
    assert (drafts(records), "unclear" in output) == ([False] * 3, False)


def test_every_path_that_no_record_has_is_named(project):
    output, _ = run(project, [ROW], "--map rubric=nope --map meta=nix")
    assert "--map rubric=nope --map meta=nix: no record has" in output


@pytest.mark.parametrize(
    ("column", "understood", "unclear"),
    [
        ("assert", [{"type": "icontains", "value": "left"}], [{"type": "similar", "value": "x"}]),
        ("evaluators", [{"LLMJudge": "Is kind."}], [{"IsInstance": "Order"}]),
        ("expected_tools", "find", "search the web"),
        ("expected_keywords", ["left"], ["left", "sent"]),
    ],
)
def test_meta_excuses_only_what_was_not_understood(project, column, understood, unclear):
    rows = [ROW | {column: understood}, ROW | {"question": "Hi", column: unclear}]
    output, before = run(project, rows)
    assert f"--map meta={column}" in offered(output)
    _, after = run(project, rows, f"--map meta={column}")
    assert fields(after[0]) == fields(before[0]) != PLAIN
    assert fields(after[1]) == PLAIN | {"input": "Hi"}
    # Where nothing is unclear, the option can only mean the whole column.
    assert fields(run(project, rows[:1], f"--map meta={column}")[1][0]) == PLAIN


def test_meta_keeps_the_checks_beside_one_that_was_not_understood(project):
    row = ROW | {"evaluators": [{"IsInstance": "Order"}, {"LLMJudge": "Is kind."}]}
    _, [record] = run(project, [row], "--map meta=evaluators")
    assert fields(record) == PLAIN | {"rubric": ["Is kind."]}


def test_promptfoos_numbered_assertions():
    text = "topic,__expected1,__expected2\nowls,icontains: night,llm-rubric: Is kind.\n"
    [record] = imported(text, "a.csv")
    assert fields(record) == {"input": "owls", "must_include": ["night"], "rubric": ["Is kind."]}


def test_the_answer_among_a_runs_outputs_is_offered_first(project):
    rows = [{"inputs": {"question": ASKED}, "outputs": {"response": SAID, "succeeded": True}}]
    output, _ = run(project, rows)
    assert fields(run(project, rows, offered(output)[0])[1][0]) == PLAIN


def test_a_draft_is_not_told_to_become_one():
    [record] = imported({"question": ASKED, "expected_answer": ""})
    assert record["meta"]["left_to_do"] == ["the case expects nothing; add a check or a rubric"]


TOOLS = [
    ROW | {"id": str(number), "question": f"Order {number}?", "expected_tool": tool}
    for number, tool in enumerate(["find", "either", "find"])
]


def test_the_demanded_tools_are_counted(project):
    output, records = run(project, TOOLS)
    assert "these tools: either (1), find (2)." in output
    assert (drafts(records), (project.root / ".goldgate").exists()) == ([False] * 3, False)


@pytest.mark.parametrize(("names", "is_draft"), [(["shop.find"], True), ([], False)])
def test_a_demand_for_a_tool_that_the_agent_did_not_offer_is_a_draft(project, names, is_draft):
    tools = [{"name": name, "input_schema": {}} for name in names]
    call = ModelCall("digest", "c2VhbGVk", request={"messages": [], "tools": tools})
    trial = runs.trial("a")
    trial = replace(trial, answer=replace(trial.answer, model_calls=(call,)))
    with Store(project.root) as store:
        store.save(runs.run(trials=[trial]))
    assert drafts(run(project, TOOLS)[1]) == [False, is_draft, False]


@pytest.mark.parametrize("empty", [None, [], "[]"])
@pytest.mark.parametrize(
    ("holding", "given"),
    [
        (lambda row, cell: row | {"expected_tool": cell}, ""),
        (lambda row, cell: {"turns": [row | {"expected_tool": cell}]}, ""),
        (lambda row, cell: row | {"expectations": {"expected_tool": cell}}, ""),
        (lambda row, cell: row | {"route": cell}, "--map must_call=route"),
        (lambda row, cell: row | {"plan": {"route": cell}}, "--map must_call=plan.route"),
    ],
)
def test_an_empty_value_among_expected_tools_is_asked_about(project, holding, given, empty):
    rows = [
        holding(ROW, empty),
        holding(ROW | {"question": "Find it"}, "find"),
        ROW | {"question": "Hi"},
    ]
    output, records = run(project, rows, given)
    assert drafts(records) == [True, False, False]
    unchecked, banned = offered(output)[-2:]
    others = [PLAIN | {"input": "Find it", "must_call": ["find"]}, PLAIN | {"input": "Hi"}]
    for option, case in ((unchecked, PLAIN), (banned, PLAIN | {"max_tool_calls": 0})):
        _, records = run(project, rows, f"{given} {option}")
        assert list(map(fields, records)) == [case, *others]


@pytest.mark.parametrize(
    "more",
    [{"expected_tools": None, "tools_called": None}, {"expected_tools": ""}, {"must_call": []}],
)
def test_tools_that_are_only_unset_raise_no_question(more):
    assert list(map(fields, imported(ROW | more))) == [PLAIN]


def test_a_remark_in_promptfoos_table_joins_the_input_only_on_request(project):
    rows = [{"prompt": ASKED, "description": "A late order", "__expected": "icontains:left"}]
    output, [record] = run(project, rows)
    case = {"input": ASKED, "must_include": ["left"]}
    assert fields(record) == case | {"draft": True}
    as_note, as_input = offered(output)
    assert fields(run(project, rows, as_note)[1][0]) == case
    asked = {"prompt": ASKED, "description": "A late order"}
    assert fields(run(project, rows, as_input)[1][0]) == case | {"input": asked}
    del rows[0]["prompt"]  # the only variable is the input, whatever its name
    assert fields(run(project, rows)[1][0]) == case | {"input": "A late order"}


@pytest.mark.parametrize(
    ("heading", "answer", "choices", "is_unclear"),
    [
        ("target", "A", ["A van", "A ship"], True),
        ("answer", 1, "['van', 'ship']", True),
        ("target", "A", ["A) van", "B) ship"], False),
        ("target", "A", [{"label": "A", "text": "van"}], False),
        ("target", "2", [1, 2], False),
        ("target", "2", "", False),
        ("target", "van", ["A) van", "B) ship"], False),
    ],
)
def test_an_answer_that_labels_no_choice_is_asked_about(
    project, heading, answer, choices, is_unclear
):
    rows = [{"question": "By what?", "choices": choices, heading: answer}]
    given = "--map input=question --map input=choices"
    output, records = run(project, rows, given)
    assert (drafts(records), "labels the choices" in output) == ([is_unclear], is_unclear)
    _, [record] = run(project, rows, " ".join([given, *offered(output)]))
    assert (drafts([record]), record["reference"]) == ([False], str(answer))


def test_a_short_answer_needs_no_choices():
    assert drafts(imported({"question": "How many?", "expected_answer": "2"})) == [False]


def test_a_column_of_tools_is_offered_as_a_check_and_not_to_the_agent(project):
    rows = [ROW | {"tool": "find"}]
    output, records = run(project, rows)
    assert (drafts(records), offered(output)) == (
        [True],
        ["--map meta=tool", "--map must_call=tool"],
    )
    assert fields(run(project, rows, offered(output)[1])[1][0]) == PLAIN | {"must_call": ["find"]}


def test_the_outputs_are_not_offered_to_the_agent(project):
    rows = [{"inputs": {"question": ASKED}, "outputs": {"response": SAID, "succeeded": True}}]
    output, _ = run(project, rows, "--map reference=outputs.response")
    assert offered(output) == []


def test_each_key_of_an_unclear_object_is_offered(project):
    rows = [
        ROW | {"expected_answer": "", "expect": each} for each in ({"hits": 2}, {"has": "left"})
    ]
    output, _ = run(project, rows)
    hits, has = offered(output)[-2:]
    assert "FIELD=expect.hits" in hits
    _, records = run(project, rows, has.replace("FIELD", "must_include"))
    assert fields(records[1]) == {"input": ASKED, "must_include": "left"}
