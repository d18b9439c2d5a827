import pytest

from goldgate.records.cases import Case, Expectation, Stimulus
from goldgate.store.database import Store
from goldgate.suite.case_record import read_shared
from goldgate.suite.health import health_notes, not_yet_given
from tests.store.runs import Origin, run

EXPECTS = read_shared({"must_call": "credit", "must_not_call": "close"})
CASES = [Case(f"c{number}", Stimulus("Hello"), EXPECTS) for number in range(20)]


@pytest.fixture
def store(tmp_path):
    with Store(tmp_path) as store:
        yield store


def notes(store, runs=(), cases=CASES, tools=("credit",), judge_key=None):
    for each in runs:
        store.save(each)
    return health_notes(store, "default", cases, tools, judge_key=judge_key)


def test_a_healthy_suite_gets_no_note(store):
    assert notes(store) == notes(store, [run(days_ago=29), run()]) == []


def test_drafts_do_not_make_a_suite_large_enough(store):
    draft = Case("draft", Stimulus("Hello"), Expectation(), draft=True)
    (note,) = notes(store, cases=[*CASES[1:], draft])
    assert "only 19 cases" in note


def test_thirty_days_without_a_failure_are_noted_until_one_comes(store):
    (note,) = notes(store, [run({"a": "-"}, days_ago=50), run(days_ago=35), run()])
    assert "100% for 35 days" in note
    assert notes(store, [run({"a": "-"}, role="head"), run({"a": "-"}, suspect=True)]) == [note]
    assert notes(store, [run({"a": "-"}, days_ago=10)]) == []


def test_a_suite_with_scores_is_of_use_while_every_case_passes(store):
    scored = Case("s", Stimulus("Hello"), read_shared({"scores": {"kind": {"judge": "Is kind."}}}))
    assert notes(store, [run(days_ago=35), run()], [*CASES, scored]) == []


@pytest.mark.slow
def test_a_job_that_pulled_only_the_last_runs_still_sees_the_whole_month(tmp_path):
    origin = Origin(tmp_path)
    origin.publish(*(run(days_ago=day) for day in range(40, -1, -1)))
    with origin.job() as (branch, store, _):
        branch.pull(branch.listing()[:5])
        assert ["100% for 40 days" in note for note in notes(store)] == [True]


def test_an_old_baseline_is_stale_whatever_pull_requests_ran(store):
    (note,) = notes(store, [run(days_ago=90), run(days_ago=45), run(role="head", pull_request=1)])
    assert "45 days old" in note


def test_a_tool_that_cases_only_forbid_is_not_covered(store):
    (note,) = notes(store, tools=["credit", "close", "refund"])
    assert "`close`, `refund`;" in note
    assert "or 95 more" in notes(store, tools=map(str, range(100)))[0]


def test_each_judge_needs_its_own_calibration(store):
    store.note_calibration("old", 0.95)
    assert notes(store, judge_key="old") == []
    assert ["judge calibrate" in note for note in notes(store, judge_key="new")] == [True]


def test_a_tool_is_covered_whatever_server_name_it_carries(store):
    assert notes(store, tools=["mcp__shop__credit", "shop.credit"]) == []


def test_the_names_of_tools_go_with_the_answers_where_those_are_withheld(store):
    (note,) = notes(store, tools=["refund"])
    assert "refund" in note and "refund" not in note.unquoted


def test_a_reminder_is_not_given_again_for_a_new_count(store):
    assert not_yet_given(store, ["`a` is 35 days old"]) == ["`a` is 35 days old"]
    assert not_yet_given(store, ["`a` is 36 days old", "`b` is old"]) == ["`b` is old"]
