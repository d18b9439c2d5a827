"""How scores and `result` are written, and what they make of an answer."""

import json

import pytest
from msgspec import UNSET

from goldgate.checks.custom import failure_in
from goldgate.checks.scores import not_retrieved, number_in
from goldgate.edits.case_edits import case_edits
from goldgate.records.answers import Answer, ToolCall
from goldgate.records.cases import Score, Ungradable
from goldgate.suite.case_record import read_case, read_shared
from tests.checks.test_grading import expectation, result
from tests.suite.parsing import parse_cases

RECALL = {"recall": {"retrieves": ["a.md", "b.md"]}}
POLICY = {"$contains": "kb/returns.md"}


def searched(*results, failed=False):
    return Answer("Done.", tuple(ToolCall("search", {}, each, failed) for each in results))


def search(wanted, **more):
    return {"name": "search", "result": wanted, **more}


def test_a_case_may_have_only_scores_and_their_order_means_nothing():
    scores = RECALL | {"f1": {"custom": "./m.ts:f1"}, "full": {"judge": "Is full."}}
    read = expectation({"scores": scores})
    assert read.scores == (
        Score("f1", custom="m.ts:f1"),
        Score("full", judge="Is full."),
        Score("recall", retrieves=("a.md", "b.md")),
    )
    assert (read.custom, read.criteria, read.is_judged) == (("m.ts:f1",), (), True)
    other = dict(reversed(scores.items())) | {"recall": {"retrieves": ["b.md", "a.md", "a.md"]}}
    assert expectation({"checks": {"scores": other}}).key == read.key


def test_a_case_with_no_scores_keeps_the_key_under_which_its_grades_were_stored():
    checks = {"must_call": [{"name": "pay", "args": {"n": 1}}], "rubric": "Is kind."}
    assert expectation(checks).key == "5b223fd4879d174a"


@pytest.mark.parametrize(
    ("written", "cause"),
    [
        ({"scores": {"accuracy": 0.9}}, 'notes belong under "meta"'),
        ({"scores": [RECALL]}, "expected an object such as"),
        ({"scores": {}}, "the case expects nothing"),
        ({"scores": {"cost": {"judge": "Is cheap."}}}, '"cost" is counted for every trial'),
        ({"scores": {"toolCalls": {"judge": "Few."}}}, "is counted for every trial"),
        ({"scores": {"a|b": {"judge": "Good."}}}, "is no name"),
        ({"scores": {"s": {}}}, 'scores: s: give one of "judge"'),
        ({"scores": {"s": {"judge": "Good.", "custom": "m:f"}}}, "give one of"),
        ({"scores": {"s": {"retrieve": "a"}}}, 'did you mean "retrieves"'),
        ({"scores": {"s": {"judge": " "}}}, "s: judge: is empty"),
        ({"scores": {"s": {"retrieves": []}}}, "list at least one text"),
        ({"scores": {"s": {"custom": "f1"}}}, 'expected "module:function"'),
        ({"score": RECALL, "equals": "a"}, 'did you mean "scores"'),
        ({"retrieves": ["a.md"], "equals": "a"}, 'did you mean "scores"'),
        ({"turns": [{"input": "Hi", "scores": RECALL}]}, '"scores" belongs to the whole case'),
        ({"must_not_call": search("x")}, 'a forbidden call has no "result"'),
        ({"must_call": search("x", times=0)}, 'a forbidden call has no "result"'),
        ({"must_call": search({"$contain": "x"})}, 'did you mean "\\$contains"'),
    ],
)
def test_a_mistake_is_named(written, cause):
    with pytest.raises(ValueError, match=cause):
        expectation(written)


def test_notes_that_are_spelt_nearly_like_scores_stay_notes():
    notes = {"score": 0.9, "stores": {"north": {"open": True}}}
    assert read_case({"id": "a", "input": "q", "equals": "a"} | notes).meta == notes


def test_a_suites_scores_join_the_cases_own_and_cannot_be_replaced():
    shared, case = read_shared({"scores": RECALL}), {"id": "a", "input": "q"}
    both = read_case(case | {"scores": RECALL | {"f1": {"custom": "m:f1"}}}, shared)
    assert [score.name for score in both.expectation.scores] == ["f1", "recall"]
    with pytest.raises(ValueError, match='already have a score "recall"'):
        read_case(case | {"scores": {"recall": {"retrieves": "a.md"}}}, shared)


def test_a_spreadsheet_has_a_column_for_each_score():
    sheet = 'id,input,scores.recall.retrieves,scores.full.judge\na,q,"a.md\nb.md",Is full.\n'
    [case] = parse_cases(sheet.encode(), "cases.csv")
    assert case.expectation == expectation({"scores": RECALL | {"full": {"judge": "Is full."}}})


def test_retrieval_counts_what_any_tool_returned_but_not_an_error_or_the_answer():
    texts = ["kb/a.md", "kb/b.md", "Zürich office"]
    found = searched(r'{"hits": [{"path": "kb\/a.md"}]}', json.dumps(["the Zürich\noffice"]))
    assert not_retrieved(texts, found) == ("kb/b.md",)
    assert not_retrieved(texts[:1], searched("kb/a.md is missing", failed=True)) == ("kb/a.md",)
    assert not_retrieved(texts[:1], Answer("See kb/a.md.", ())) == ("kb/a.md",)


def test_an_unseen_result_is_not_taken_to_hold_nothing():
    assert not_retrieved(["a.md"], searched("a.md", UNSET)) == ()
    with pytest.raises(Ungradable, match="what `search` returned was not seen"):
        not_retrieved(["a.md", "b.md"], searched("a.md", UNSET))


@pytest.mark.parametrize("value", [1.01, -0.1, True, "0.5", None, [0.5], {"score": 0.5}])
def test_a_function_must_return_a_number_from_0_to_1(value):
    assert [number_in("m:f", {"value": good}) for good in (0, 0.8, 1)] == [0, 0.8, 1]
    with pytest.raises(Ungradable, match=r"m:f: returned .*, not a number from 0 to 1"):
        number_in("m:f", {"value": value})


def test_a_custom_check_that_returns_a_number_is_pointed_to_scores():
    with pytest.raises(Ungradable, match='belongs under "scores"'):
        failure_in("m:f", {"value": 0.8})


@pytest.mark.parametrize(
    ("wanted", "good", "bad"),
    [
        (POLICY, "See kb/returns.md.", "See kb/terms.md."),
        (POLICY, '{"hits": [{"path": "kb\\/returns.md"}]}', '{"hits": []}'),
        (POLICY, '["kb/returns.md, line 3"]', '["kb/terms.md"]'),
        ({"status": "paid"}, '{"status": "paid", "id": 7}', "status: paid"),
        ({"hits": {"$contains": {"id": 1}}}, '{"hits": [{"id": 1}]}', '{"hits": [{"id": 2}]}'),
        ({"$between": [1, 5]}, "3", "6"),
        ("42", "42", "420"),
        (False, "false", "0"),
    ],
)
def test_a_result_is_matched_as_data_or_as_text(wanted, good, bad):
    checks = {"must_call": search(wanted)}
    assert result(checks, searched(bad, good)) == "pass"
    assert result(checks, searched(bad)).startswith("fail: search returned another result")


def test_a_reason_never_quotes_a_result_since_reasons_are_published():
    said = result({"must_call": search({"owner": "Ann"})}, searched('{"owner": "Bob"}'))
    assert said == 'fail: search returned another result, expected {"owner": "Ann"}'


def test_a_result_that_was_not_seen_decides_nothing():
    unseen = "error: what `search` returned was not seen"
    one, twice = searched("kb/returns.md", UNSET), [search(POLICY)] * 2
    assert result({"must_call": search(POLICY)}, searched("other", UNSET)).startswith(unseen)
    assert result({"must_call": search(POLICY, times=1)}, one).startswith(unseen)
    assert result({"must_call": twice}, one).startswith(unseen)
    assert result({"must_call": search(POLICY)}, one) == "pass"
    assert result({"must_call": search(POLICY)}, searched()) == "fail: tool not called: search"
    assert expectation({"must_call": twice}).reads_results
    assert not expectation({"must_call": "search"}).reads_results


@pytest.mark.parametrize(
    ("old", "new", "kind", "words"),
    [
        ({"must_call": "search"}, {"must_call": search("a")}, "tightened", "now has `result`"),
        ({"must_call": search("a")}, {"must_call": "search"}, "loosened", "no longer has `result`"),
        (
            {"must_call": search({"a": 1})},
            {"must_call": search({"a": 1, "b": 2})},
            "tightened",
            "b",
        ),
        ({"must_call": search("a")}, {"must_call": search({"$contains": "a"})}, "loosened", "now"),
        ({}, {"scores": RECALL}, "tightened", "now has the score `recall`"),
        ({"scores": RECALL}, {}, "loosened", "no longer has the score `recall`"),
        (
            {"scores": {"s": {"judge": "Is full."}}},
            {"scores": {"s": {"judge": "Is short."}}},
            "rewritten",
            "the score `s` changed from `judge: Is full.` to `judge: Is short.`",
        ),
        (
            {"scores": {"s": {"judge": "Is full."}}},
            {"scores": {"s": {"judge": "Is full."}}, "reference": "Anything."},
            "rewritten",
            "now has the reference",
        ),
        (
            {"scores": {"s": {"custom": "m:f"}}, "meta": {"n": 1}},
            {"scores": {"s": {"custom": "m:f"}}, "meta": {"n": 2}},
            "rewritten",
            "the meta",
        ),
    ],
)
def test_an_edit_is_ranked_and_told(old, new, kind, words):
    was, now = ([read_case({"id": "a", "input": "q", "equals": "a"} | each)] for each in (old, new))
    [edit] = case_edits(was, now, "s")
    assert edit.kind == kind and words in " ".join(edit.details)
