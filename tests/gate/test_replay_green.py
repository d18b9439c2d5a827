"""Replay proposes a pass, and a few cases run wholly live to confirm it."""

import json

import pytest

from tests.gate.shop import CONTRADICTED, NO_KEY, STRICT, TOLERANT, noted, orders, settings
from tests.standins.sampling_model import refusal
from tests.standins.server import Reply
from tests.toy import having, row

pytestmark = pytest.mark.slow

EACH_ITS_MODEL = 'return ask(question, model=f"claude-haiku-5-{min(order, 4)}")'


def test_a_refactor_of_sixty_cases_pays_for_three_trials(shop):
    shop.start(cases=60)
    report = shop.check(TOLERANT)
    assert (report["verdict"], report["confirmed"], report["unreplayed"]) == ("pass", 3, [])
    assert list(shop.model.asked().values()) == [1, 1, 1]
    assert all(case["unchanged"] for case in report["cases"])
    assert report["saved"]["calls"] == 60 * 3
    assert not noted(report, NO_KEY) and not noted(report, CONTRADICTED)
    shop.assert_a_rerun_is_free(report)


def test_each_revision_is_confirmed_anew_and_not_always_by_the_same_cases(shop):
    shop.start(cases=12)
    asked = []
    for push in range(4):
        shop.check(TOLERANT, side=f"push {push}")
        asked.append(shop.model.asked())
    assert [each.total() for each in asked] == [3] * 4
    assert len(set().union(*asked)) > 3


def test_an_edit_to_a_case_alone_asks_the_model_nothing(shop):
    shop.start()
    shop.project.write({"evals/cases.jsonl": orders(6, must_include="take")})
    assert (shop.check()["verdict"], shop.model.asked()) == ("pass", {})


def test_each_model_and_the_slowest_case_are_asked(shop):
    shop.start_with_a_slowest(EACH_ITS_MODEL, orders(20))
    assert shop.check(EACH_ITS_MODEL)["verdict"] == "pass"
    assert shop.model.asked() == dict.fromkeys([0, 1, 2, 3, 19], 1)


def test_a_stricter_parser_is_blocked_after_the_model_has_moved(shop):
    shop.start(cases=8)
    shop.model.shouts = lambda call: True
    report = shop.check(STRICT)
    assert (report["verdict"], len(having(report, "regressed"))) == ("blocked", 8)
    assert noted(report, CONTRADICTED)
    assert {case["head"]["passed"] for case in report["cases"]} == {0}
    shop.assert_a_rerun_is_free(report)


def test_one_steady_case_that_fails_once_sends_all_live_and_convicts_none(shop):
    shop.start(EACH_ITS_MODEL, 8)
    shop.model.shouts = lambda call: (call.order, call.number) == (0, 1)
    report = shop.check(EACH_ITS_MODEL)
    assert (report["verdict"], noted(report, CONTRADICTED)) == ("pass", True)
    # The trial that raised the doubt is not counted, and its case gets twice the trials.
    assert [case["head"]["trials"] for case in report["cases"]] == [6] + [3] * 7
    assert shop.model.asked("head").total() == report["confirmed"] + 6 + 3 * 7
    shop.assert_a_rerun_is_free(report)


def test_a_rerun_still_says_that_the_live_model_disagreed(shop):
    shop.start(cases=3)
    shop.model.shouts = lambda call: True
    shop.check(STRICT)
    assert noted(shop.check(), CONTRADICTED)


def with_a_flaky_case_that_fails_live(shop):
    body = 'return ask(question, model="claude-sonnet-5-6" if order == 0 else "claude-haiku-5-5")'
    shop.model.shouts = lambda call: (call.order, call.number) == (0, 1)
    shop.start(body, 8)
    return shop.check(body)


def test_a_flaky_case_that_fails_live_goes_live_alone(shop):
    report = with_a_flaky_case_that_fails_live(shop)
    asked = shop.model.asked("head")
    assert (report["verdict"], noted(report, CONTRADICTED)) == ("pass", False)
    assert (asked.pop(0), list(asked.values())) == (1 + 6, [1, 1])


def test_a_rerun_draws_no_other_case_in_place_of_one_that_went_live(shop):
    shop.assert_a_rerun_is_free(with_a_flaky_case_that_fails_live(shop))


def test_a_case_that_fails_on_the_base_too_confirms_nothing(shop):
    shop.model.shouts = lambda call: call.order > 1
    shop.start(STRICT)
    report = shop.check(STRICT)
    assert (report["verdict"], having(report, "failing")) == ("pass", ["2", "3", "4", "5"])
    assert shop.model.asked() == {0: 1, 1: 1}


def test_a_change_whose_cases_all_run_live_pays_for_no_confirmation(shop):
    shop.start()
    report = shop.check(TOLERANT, {"prompt.md": "Be kind.\n"})
    assert (report["confirmed"], shop.model.asked()) == (0, dict.fromkeys(range(6), 3))


def test_a_case_with_max_seconds_runs_live_once(shop):
    shop.start(cases=orders(8, max_seconds=600))
    report = shop.check(TOLERANT)
    assert (report["verdict"], shop.model.asked()) == ("pass", dict.fromkeys(range(8), 1))
    shop.assert_a_rerun_is_free(report)


def with_a_timed_case_that_fails_live(shop):
    shop.start_with_a_slowest(EACH_ITS_MODEL, orders(8, only=[5], max_seconds=1))
    shop.model.instead = lambda call: call[:2] == ("head", 5) and shop.model.closing.wait(1.1)
    return shop.check(EACH_ITS_MODEL)


def test_a_case_that_is_live_only_for_max_seconds_speaks_for_itself_alone(shop):
    report = with_a_timed_case_that_fails_live(shop)
    assert (having(report, "regressed"), noted(report, CONTRADICTED)) == (["5"], False)
    assert {4, 6}.isdisjoint(shop.model.asked())


def test_it_does_so_in_a_rerun_too(shop):
    shop.assert_a_rerun_is_free(with_a_timed_case_that_fails_live(shop))


def test_a_critical_case_replays_each_recording_once_and_runs_the_rest_live(shop):
    shop.start(cases=orders(4, only=[0], critical=True))
    report = shop.check(TOLERANT)
    assert (report["verdict"], row(report, "0")["head"]["trials"]) == ("pass", 24)
    assert shop.model.asked() == {0: 24 - 3, 1: 1, 2: 1, 3: 1}
    shop.assert_a_rerun_is_free(report)


def with_a_critical_case_that_fails_one_reply_in_four(shop):
    shop.start(cases=orders(4, only=[0], critical=True))
    shop.model.shouts = lambda call: call.order == 0 and call.number % 4 == 0
    return shop.check(STRICT)


def test_a_critical_case_that_now_fails_one_reply_in_four_is_blocked(shop):
    report = with_a_critical_case_that_fails_one_reply_in_four(shop)
    assert (report["verdict"], having(report, "regressed")) == ("blocked", ["0"])
    assert shop.model.asked("head")[0] <= 44  # its live trials still count once it is accused


def test_a_rerun_is_free_after_a_case_went_live_late(shop):
    shop.assert_a_rerun_is_free(with_a_critical_case_that_fails_one_reply_in_four(shop))


def test_an_agent_that_remembers_a_replayed_reply_is_still_asked_live(shop):
    shop.start("return remembered(question).lower()", 3)
    shop.model.shouts = lambda call: True
    report = shop.check("return remembered(question)")
    assert (report["verdict"], noted(report, CONTRADICTED)) == ("blocked", True)
    shop.assert_a_rerun_is_free(report)


def test_a_new_cache_does_not_spare_its_cases_the_live_check(shop):
    shop.start(cases=3)
    shop.model.shouts = lambda call: True
    assert shop.check("return remembered(question)")["verdict"] == "blocked"


def test_a_time_out_that_only_a_replay_can_meet_is_blocked(shop):
    body = "try:\n    return ask(question, wait=%s)\nexcept OSError:\n    return 'Busy.'"
    shop.start(body % 60, 3)
    shop.model.latency = 0.5
    assert shop.check(body % 0.2)["verdict"] == "blocked"


def test_a_field_that_the_api_rejects_is_blocked(shop):
    shop.model.instead = lambda call: "metadata" in call.body and refusal(400, "no such field")
    shop.start(cases=3)
    report = shop.check("return ask(question, metadata={'team': 'parcels'}).lower()")
    assert (report["verdict"], noted(report, "no such field")) == ("blocked", True)


def test_a_header_that_sends_the_call_elsewhere_is_blocked(shop):
    body = "return ask(question, headers={'x-gateway-key': %r})"
    shop.model.shouts = lambda call: call.headers["x-gateway-key"] == "cheap"
    shop.start(body % "usual", 3)
    report = shop.check(body % "cheap")
    assert report["verdict"] == "blocked"
    assert row(report, "0")["request_change"]["part"] == "header `x-gateway-key`"


def test_the_wrong_key_does_not_pass(shop, monkeypatch):
    monkeypatch.setenv("OPENAI_API_KEY", "the-key-of-another-provider")
    shop.start(cases=3)
    report = shop.check("return ask(question, key='OPENAI_API_KEY').lower()")
    assert report["verdict"] != "pass" and "401" in json.dumps(report)


def test_a_refactor_of_an_agent_that_reads_a_replys_header_replays(shop):
    body = "return post([{'role': 'user', 'content': question}]).headers['request-id']"
    reply = {"type": "message", "role": "assistant", "content": [], "stop_reason": "end_turn"}
    shop.model.instead = lambda call: Reply(reply, headers={"request-id": "shipped"})
    shop.start(body)
    report = shop.check(body)
    assert (report["verdict"], shop.model.asked().total()) == ("pass", 3)


def test_an_unused_script_and_a_variable_named_like_a_key_leave_replay_on(shop, monkeypatch):
    monkeypatch.setenv("SORT_KEY", "It has shipped")
    script = "import httpx\nhttpx.get('http://127.0.0.1:9/anthropic', verify=False)\n"
    shop.start(more={"tools/status.py": script})
    assert (shop.check(TOLERANT)["verdict"], shop.model.asked().total()) == ("pass", 3)


def test_the_search_for_a_cause_does_not_use_a_replay_that_has_misled(shop):
    tidy = "def tidy(text):\n    return text%s\n"
    body = "import tidying\nreturn tidying.tidy(ask(question))"
    shop.start(body, 3, {"tidying.py": tidy % ".lower()"})
    shop.model.shouts = lambda call: True
    report = shop.check(body, {"tidying.py": tidy % ".strip()"})
    assert [place["path"] for place in row(report, "0")["cause"]] == ["tidying.py"]
    shop.assert_a_rerun_is_free(report)


def test_a_case_goes_to_the_evidence_rule_if_any_of_its_recordings_takes_another_path(shop):
    body = "return with_tool(question, lambda: %r)"
    shop.model.instead = lambda call: (call.side, call.number) == ("base", 1) and "It has shipped."
    shop.start(body % "found", 1, {"goldgate.toml": settings("[gate]\ntrials = 5")})
    assert row(shop.check(body % "located"), "0")["head"] == {"passed": 5, "trials": 5}


def test_a_replay_that_cannot_be_graded_is_not_called_flaky(shop):
    shop.model.shouts = lambda call: call.order == 0
    cases = orders(3, only=[0], custom="checks:unfinished")
    shop.start(STRICT, cases, {"checks.py": "def unfinished(answer, case):\n    return 1 / 0\n"})
    assert having(shop.check(TOLERANT), "errored") == ["0"]


def test_a_failing_critical_case_has_nothing_to_lose_and_is_not_asked(shop):
    shop.model.shouts = lambda call: call.order == 0
    shop.start(STRICT, orders(3, only=[0], critical=True))
    assert (having(shop.check(STRICT), "failing"), shop.model.asked()) == (["0"], {1: 1, 2: 1})


def test_a_rerun_is_free_when_two_versions_of_a_case_were_confirmed(shop):
    shop.start(cases=orders(2, max_seconds=600))
    report = shop.check(TOLERANT, {"evals/cases.jsonl": orders(2, max_seconds=500)})
    assert report["verdict"] == "pass"
    shop.assert_a_rerun_is_free(report)


def test_live_trials_that_fail_through_leftover_state_are_all_asked_again(shop):
    body = """\
text, kept = ask(question), vars(ask).setdefault("kept", [])
kept += [text] * text.isupper()
return "Confused." if len(kept) > 1 else text.lower()"""
    shop.start()
    shop.model.shouts = lambda call: True
    report = shop.check(body)
    assert (report["verdict"], noted(report, "each in a new process")) == ("pass", True)
    assert all(case["head"]["passed"] == case["head"]["trials"] for case in report["cases"])


def test_a_date_that_may_be_a_day_off_is_checked_live_in_each_case(shop):
    body = (
        "from datetime import date, timedelta\n"
        "return ask(f'{question}, on {date.today() - timedelta(%d)}').lower()"
    )
    shop.start(body % 0, 8)
    report = shop.check(body % 1)
    assert (report["verdict"], shop.model.asked()) == ("pass", dict.fromkeys(range(8), 1))


def test_the_judge_s_verdict_stands_for_an_answer_that_differs_only_in_its_ids(shop):
    passes = '{"reason": "It does.", "verdict": "pass", "confidence": "high"}'
    shop.model.instead = lambda call: passes if call.side not in ("base", "head") else None
    body = "return with_tool(question, uuid.uuid4).lower()"
    assert shop.start(body, orders(2, rubric="Says where it is."))["verdict"] == "pass"
    shop.take_the_key_away()
    assert shop.check(body)["verdict"] == "pass"
    assert shop.check(body + " + '!'")["verdict"] == "inconclusive"
