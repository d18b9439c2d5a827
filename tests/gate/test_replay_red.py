"""A replay that fails makes a suspect. Only wholly live trials convict."""

import pytest

from tests.gate.shop import STRICT, TOLERANT
from tests.toy import having, row

pytestmark = pytest.mark.slow

KIND = {"prompt.md": "You work for a shop. Be kind.\n"}


def start_with_shouts(shop, shouted, body=TOLERANT, cases=8):
    """Only the recordings of these orders shout: the model has since stopped."""
    shop.model.shouts = lambda call: call.order in shouted
    shop.start(body, cases)
    shop.model.shouts = lambda call: False


def test_a_break_after_the_model_is_convicted_by_live_trials(shop):
    shop.start()
    report = shop.check("text = ask(question).lower()\nreturn text[:6] if order == 2 else text")
    assert (report["verdict"], having(report, "regressed")) == ("blocked", ["2"])
    assert shop.model.asked("head")[2] == row(report, "2")["head"]["trials"]
    shop.assert_a_rerun_is_free(report)


def test_suspects_that_pass_live_are_cleared_after_twice_the_trials(shop):
    start_with_shouts(shop, {0, 1})
    report = shop.check(STRICT)
    asked = shop.model.asked()
    assert (report["verdict"], row(report, "0")["head"]) == ("pass", {"passed": 6, "trials": 6})
    assert (asked.pop(0), asked.pop(1), list(asked.values())) == (6, 6, [1, 1, 1])
    shop.assert_a_rerun_is_free(report)


def test_one_failure_among_a_cases_recordings_makes_it_a_suspect(shop):
    shop.model.shouts = lambda call: (call.order, call.number) == (0, 3)
    shop.start()
    shop.model.shouts = lambda call: False
    assert (shop.check(STRICT)["verdict"], shop.model.asked()[0]) == ("pass", 6)


def test_three_suspects_send_every_case_live(shop):
    start_with_shouts(shop, {0, 1, 2})
    report = shop.check(STRICT)
    assert report["verdict"] == "pass"
    assert shop.model.asked() == {order: 6 if order < 3 else 3 for order in range(8)}
    shop.assert_a_rerun_is_free(report)


def test_a_replay_that_now_passes_is_fixed(shop):
    shop.model.shouts = lambda call: call.order == 0
    shop.start(STRICT)
    report = shop.check(TOLERANT)
    assert (having(report, "fixed"), shop.model.asked().total()) == (["0"], 3)


TWO_STEPS = "first = ask(question)%s\nreturn first + ask(f'%s order {order}')[:2]"


def test_trials_that_began_by_replay_and_went_on_live_do_not_convict(shop):
    shop.model.shouts = lambda call: call.order == 0
    shop.start(TWO_STEPS % (".lower()", "Check"), 2, record=False)
    shop.project.goldgate("run", "--baseline", "--trials", "15")  # enough replays to convict
    shop.model.shouts = lambda call: False
    report = shop.check(TWO_STEPS % ("", "Verify"))
    assert report["verdict"] == "pass"
    assert row(report, "0")["head"] == {"passed": 6, "trials": 6}
    shop.assert_a_rerun_is_free(report)


def test_cases_that_are_handed_over_are_confirmed_by_a_wholly_live_trial(shop):
    shop.start(TWO_STEPS % (".lower()", "Check"), 4)
    shop.model.shouts = lambda call: True
    report = shop.check(TWO_STEPS % ("", "Verify"))
    assert (report["verdict"], report["confirmed"]) == ("blocked", 3)


def test_a_later_push_replays_what_the_pull_request_has_paid_for(shop):
    shop.start()
    assert shop.check(TOLERANT, KIND)["verdict"] == "pass"
    shop.model.asked()
    report = shop.check(TOLERANT, side="second push")
    assert (report["verdict"], row(report, "0")["unchanged"]) == ("pass", False)
    assert list(shop.model.asked().values()) == [1, 1, 1]
    shop.assert_a_rerun_is_free(report)


def test_replays_of_an_earlier_push_do_not_convict(shop):
    shop.start(STRICT)
    shop.model.shouts = lambda call: call[:2] == ("head", 0)
    assert having(shop.check(STRICT, KIND), "regressed") == ["0"]
    report = shop.check(STRICT, side="second push")
    assert (report["verdict"], row(report, "0")["head"]) == ("pass", {"passed": 24, "trials": 24})
    shop.assert_a_rerun_is_free(report)


def test_replays_of_an_earlier_push_do_not_clear_either(shop):
    shop.start(cases=4)
    assert shop.check(TOLERANT, KIND)["verdict"] == "pass"
    shop.model.shouts = lambda call: True
    assert shop.check(STRICT, side="second push")["verdict"] == "blocked"


def test_what_an_agent_remembers_of_a_replay_is_no_live_trial(shop):
    body = "return remembered(question)%s + ask(f'%s order {order}')[:2]"
    start_with_shouts(shop, {0}, body % (".lower()", "Check"), 4)
    report = shop.check(body % ("", "Check"))
    assert (report["verdict"], having(report, "regressed")) == ("pass", [])


def test_what_an_agent_remembers_of_a_replay_confirms_nothing(shop):
    body = "return remembered(question)%s + ask(f'Check order {order}')[:2]"
    shop.start(body % ".lower()", 4)
    shop.model.shouts = lambda call: True
    assert shop.check(body % "")["verdict"] == "blocked"


def test_a_crash_after_the_model_is_blocked(shop):
    shop.start()
    report = shop.check("text = ask(question).lower()\nreturn text[99] if order == 2 else text")
    assert (report["verdict"], having(report, "regressed")) == ("blocked", ["2"])
    assert shop.model.asked("head")[2] == row(report, "2")["head"]["trials"]
    # Crashes are always asked again. Nothing else is.
    assert (shop.check()["verdict"], set(shop.model.asked())) == ("blocked", {2})


def test_a_crash_among_the_recorded_calls_is_no_change_to_what_the_model_sees(shop):
    shop.start(TWO_STEPS % ("", "Check"), 3)
    report = shop.check(TWO_STEPS % ("[99 * (order == 0):][0] + 'shipped'", "Check"))
    assert (having(report, "regressed"), row(report, "0")["request_change"]) == (["0"], None)


def test_a_broad_drop_among_handed_over_cases_makes_no_suspects(shop):
    start_with_shouts(shop, range(8), TWO_STEPS % (".lower()", "Check"))
    report = shop.check(TWO_STEPS % ("", "Verify"))
    assert report["verdict"] == "pass"
    assert [case["head"] for case in report["cases"]] == [{"passed": 3, "trials": 3}] * 8
    shop.assert_a_rerun_is_free(report)


def test_the_replies_of_an_outage_are_not_replayed(shop):
    shop.model.shouts = lambda call: True
    shop.start(STRICT, 3)
    shop.model.shouts = lambda call: False
    report = shop.check(STRICT)
    assert (report["verdict"], report["saved"]["calls"]) == ("pass", 0)


def test_the_search_for_a_cause_replays_what_either_side_has_paid_for(shop):
    shop.start(STRICT, 1)
    [case] = shop.check(f"{STRICT}.upper()")["cases"]
    assert (case["outcome"], len(case["cause"])) == ("regressed", 1)
    assert shop.model.asked() == {0: case["head"]["trials"] + case["base"]["trials"] - 3}
