"""What the report says of replay: what checked it, and why it did not serve."""

import json

import pytest

from goldgate.records.report import RequestDifference, Saved
from goldgate.report.json_ import as_json
from goldgate.report.markdown import comment
from tests.report.samples import case, check

TICKET = RequestDifference(2, "result of `open`", ("ticket 17",), ("ticket 94",), ("`seed`",), True)
WHY = (
    "The agent's 2nd model call, result of `open` (and `seed`), differs from the recording of "
    "`refund`. If the agent makes such a value up anew each time, add a pattern for it to the "
    "agent's `vary`."
)
SAME = "Every case sent the model the same requests and gave the same answer."


@pytest.mark.parametrize(
    ("unchanged", "confirmed", "said"),
    [
        (True, 3, f"{SAME} 3 cases also ran live, as a check."),
        (True, 0, SAME),
        (False, 1, "1 case, and 1 replayed unchanged. 1 case also ran live, as a check."),
        (False, 0, "1 case, and 1 replayed unchanged."),
    ],
)
def test_the_cases_that_ran_live_as_a_check_are_counted(unchanged, confirmed, said):
    cases = case("a", unchanged=True), case("b", unchanged=unchanged)
    report = check(*cases, saved=Saved(6), confirmed=confirmed)
    assert f"{said} Replay saved 6 model calls." in comment(report)
    assert json.loads(as_json(report))["confirmed"] == confirmed


def test_a_check_of_replay_goes_unmentioned_where_every_case_asked_the_model():
    text = comment(check(case("a"), case("b"), saved=Saved(6), confirmed=2))
    assert "The change reaches 2 cases. Replay saved 6 model calls." in text


@pytest.mark.parametrize("ordinal", ["1st", "3rd", "4th", "12th", "22nd", "111th"])
def test_a_model_call_is_named_by_its_place_in_the_trial(ordinal):
    change = RequestDifference(int(ordinal[:-2]), "system prompt")
    assert f"The agent's {ordinal} model call" in comment(check(case("a", request_change=change)))


def test_the_comment_shows_why_replay_did_not_serve():
    text = comment(check(case("refund"), unreplayed=[("refund", TICKET)]))
    assert "Why replay did not serve" in text
    assert f"{WHY}\n\n```diff\n- ticket 17\n+ ticket 94\n```" in text
    assert "Why replay" not in comment(check(case("refund")))


def test_json_has_that_as_a_note_and_as_data():
    data = json.loads(as_json(check(case("refund"), unreplayed=[("refund", TICKET)])))
    (found,) = data["unreplayed"]
    assert data["notes"] == [WHY]
    assert (found["id"], found["call"], found["after"]) == ("refund", 2, ["ticket 94"])
