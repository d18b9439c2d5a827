"""With no key for the model, replay decides alone."""

import json

import pytest

from goldgate.agents.simulated_user import STOP
from tests.gate.shop import NO_KEY, STRICT, TOLERANT, noted, orders
from tests.toy import having, row

pytestmark = pytest.mark.slow

CUT_SHORT = "text = ask(question).lower()\nreturn text[:6] if order == 2 else text"
PROMPT_AGENT = '[suites.shop]\nagent = { prompt = "prompt.md", model = "claude-haiku-5-5" }\n'
PROMPT_AGENT += 'watch = ["policy.txt"]\n'


def test_a_harmless_change_passes_and_the_comment_says_what_that_is_worth(shop):
    shop.start(cases=orders(4, only=[0], critical=True, max_seconds=600))
    shop.take_the_key_away()
    report = shop.check(TOLERANT + " + '!'")
    assert (report["verdict"], report["confirmed"], shop.model.asked()) == ("pass", 0, {})
    assert row(report, "0")["head"] == {"passed": 3, "trials": 3}
    assert NO_KEY in shop.comment()
    shop.assert_a_rerun_is_free(report)


def test_a_refactor_of_an_agent_that_remembers_replies_passes(shop):
    shop.start("return remembered(question)", 2)
    shop.take_the_key_away()
    report = shop.check("return remembered(question)")
    assert (report["verdict"], noted(report, NO_KEY)) == ("pass", True)


@pytest.mark.parametrize("broken", [CUT_SHORT, CUT_SHORT.replace("[:6]", "[99]")])
def test_a_break_after_the_model_is_blocked(shop, broken):
    shop.start()
    shop.take_the_key_away()
    report = shop.check(broken)
    assert (report["verdict"], having(report, "regressed")) == ("blocked", ["2"])
    assert (noted(report, NO_KEY), shop.model.asked()) == (True, {})
    assert row(report, "2")["head"] == {"passed": 0, "trials": 3}
    shop.assert_a_rerun_is_free(report)


def test_it_is_not_blocked_if_the_base_now_fails_on_that_recording_too(shop, tmp_path):
    outage = tmp_path / "outage"
    body = CUT_SHORT.replace("order == 2", f"order == 2 and os.path.exists({str(outage)!r})")
    shop.start(body)
    shop.take_the_key_away()
    outage.touch()
    report = shop.check(body)
    assert (report["verdict"], having(report, "regressed")) == ("inconclusive", [])


def test_it_is_not_blocked_if_only_some_recordings_fail(shop):
    shop.model.shouts = lambda call: (call.order, call.number) == (0, 1)
    shop.start()
    shop.take_the_key_away()
    report = shop.check(STRICT)
    assert (report["verdict"], having(report, "regressed")) == ("inconclusive", [])


def test_it_is_not_blocked_for_a_case_that_mostly_failed_on_the_base(shop):
    shop.model.shouts = lambda call: call.order == 2 and call.number > 1
    shop.start(STRICT)
    shop.take_the_key_away()
    assert having(shop.check(CUT_SHORT), "regressed") == []


@pytest.mark.parametrize(("then", "now"), [(True, False), (False, True)])
def test_a_rerun_with_the_key_overrules_replay(shop, then, now):
    verdicts = {True: "blocked", False: "pass"}
    shop.model.shouts = lambda call: then and call.order < 2
    shop.start(cases=3)
    shop.take_the_key_away()
    assert shop.check(STRICT)["verdict"] == verdicts[then]
    shop.give_the_key_back()
    shop.model.shouts = lambda call: now and call.order < 2
    report = shop.check()
    assert (report["verdict"], noted(report, NO_KEY)) == (verdicts[now], False)
    shop.assert_a_rerun_is_free(report)


def test_a_crash_on_the_base_is_a_recording_too(shop):
    crashes = CUT_SHORT.replace("[:6]", "[99]")
    shop.start(crashes)
    shop.take_the_key_away()
    report = shop.check(crashes)
    assert (report["verdict"], having(report, "failing")) == ("pass", ["2"])
    report = shop.check(TOLERANT)
    assert (report["verdict"], having(report, "fixed")) == ("pass", ["2"])


@pytest.mark.parametrize(
    "result", ["uuid.uuid4()", "set('abcdefghijkl')", "f'buyer{order}@harbour-books.com'"]
)
def test_a_tools_result_that_a_model_repeats_still_replays(shop, result):
    body = f"return with_tool(question, lambda: {result})"
    shop.start(body, 2)
    shop.take_the_key_away()
    assert shop.check(body)["verdict"] == "pass"


def test_a_request_that_is_not_the_recorded_one_is_inconclusive_and_shown(shop):
    shop.start()
    shop.take_the_key_away()
    report = shop.check(TOLERANT, {"prompt.md": "Be kind.\n"})
    assert (report["verdict"], shop.model.asked()) == ("inconclusive", {})
    comment = shop.comment()
    assert "```diff\n- You work for a shop.\n+ Be kind.\n```" in comment
    assert "1st model call, system prompt" in comment and "`vary`" not in comment


def test_a_prompt_agent_replays_and_shows_what_differs(shop):
    shop.start(cases=2, more={"goldgate.toml": PROMPT_AGENT, "policy.txt": "one"})
    shop.take_the_key_away()
    shop.project.write({"policy.txt": "two"})
    report = shop.check()
    assert (report["verdict"], noted(report, NO_KEY)) == ("pass", True)
    shop.project.write({"prompt.md": "Be kind.\n"})
    report = shop.check()
    assert (report["verdict"], report["unreplayed"][0]["after"]) == ("inconclusive", ["Be kind."])
    assert shop.model.asked() == {}


def test_a_simulated_user_replays_and_shows_what_differs(shop):
    def user(call):
        if "Find my parcel" in json.dumps(call.body["system"]):
            return STOP if len(call.body["messages"]) > 1 else "Where is order 0"
        return None

    shop.model.instead = user
    body = "return ask(question[-1]['content'])"
    shop.start(body, [{"id": "talk", "user": {"goal": "Find my parcel."}, "must_match": "shipped"}])
    shop.take_the_key_away()
    report = shop.check(body)
    assert (report["verdict"], noted(report, NO_KEY)) == ("pass", True)
    report = shop.check(body, {"prompt.md": "Be kind.\n"})
    assert (report["verdict"], report["unreplayed"][0]["after"]) == ("inconclusive", ["Be kind."])
    assert shop.model.asked() == {}
