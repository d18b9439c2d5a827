"""Replay in jobs that share only the results branch: pushes, pull requests and shards."""

import pytest

from tests.gate.jobs import gate, push
from tests.gate.shop import STRICT, TOLERANT, app, orders, settings

pytestmark = pytest.mark.slow


def commit(shop, body, side="head"):
    shop.change(body, side=side)
    shop.project.commit()
    shop.model.asked()


def first_push(shop, ci, body=TOLERANT, cases=4):
    shop.start(body, cases, record=False)
    assert ci(push).verdict == "pass"


def outcomes(report):
    return {case.id: case.outcome for case in report.cases}


def test_a_push_of_a_refactor_replays_the_last_baseline_and_its_crashes(shop, ci):
    body = "text = ask(question)\nreturn text[99] if order == 0 else text"
    first_push(shop, ci, body, 6)
    commit(shop, body)
    assert (ci(push).head_rate.passed, shop.model.asked()) == (5, {})


@pytest.mark.parametrize(
    ("shouts_now", "outcome", "calls"), [(False, "passing", 3), (True, "regressed", 8)]
)
def test_a_case_begins_to_fail_in_the_baseline_only_by_live_trials(
    shop, ci, shouts_now, outcome, calls
):
    shop.model.shouts = lambda call: call.order == 0
    first_push(shop, ci)
    shop.model.shouts = lambda call: shouts_now
    commit(shop, STRICT)
    assert (outcomes(ci(push))["0"], shop.model.asked()) == (outcome, {0: calls})
    assert (ci(push).relevant, shop.model.asked()) == (shouts_now, {})


def test_a_case_that_failed_before_the_push_is_not_asked_again(shop, ci):
    shop.model.shouts = lambda call: call.order == 0
    first_push(shop, ci, STRICT)
    commit(shop, STRICT)
    assert (outcomes(ci(push))["0"], shop.model.asked()) == ("failing", {})


def test_a_push_keeps_what_was_paid_for_a_critical_case_for_the_next_pull_request(shop, ci):
    shop.start(cases=orders(3, only=[0], critical=True), record=False)
    assert (ci(push).verdict, shop.model.asked()) == ("pass", {0: 24, 1: 3, 2: 3})
    shop.project.commit({"prompt.md": "Be kind.\n"})
    assert (ci(gate, pull_request=1).verdict, shop.model.asked()[0]) == ("pass", 24)
    assert (ci(push).verdict, shop.model.asked()) == ("pass", {})
    commit(shop, TOLERANT, "next")
    report = ci(gate, pull_request=2)
    assert (report.verdict, report.saved.calls) == ("pass", 24 + 3 + 3)
    assert all(case.unchanged for case in report.cases)
    assert shop.model.asked() == {0: 1, 1: 1, 2: 1}


def test_a_critical_cases_recordings_outlast_a_push_that_no_pull_request_ran(shop, ci):
    first_push(shop, ci, cases=orders(1, critical=True))
    commit(shop, TOLERANT)
    ci(gate, pull_request=1)
    ci(push)
    commit(shop, TOLERANT, "pushed")
    ci(push)
    commit(shop, TOLERANT, "next")
    assert (ci(gate, pull_request=2).verdict, shop.model.asked()) == ("pass", {0: 1})


def test_an_accepted_lapse_does_not_enter_the_baseline_as_a_failure(shop, ci):
    body = "return with_tool(question, lambda: 1 / %d)"
    first_push(shop, ci, body % 1, orders(2, must_call="look_up"))
    commit(shop, body % 0)
    assert ci(gate, pull_request=1).verdict == "blocked"
    assert set(outcomes(ci(push)).values()) == {"passing"}
    commit(shop, body % 0, "next")
    assert set(outcomes(ci(gate, pull_request=2)).values()) == {"passing"}


SHARDED = {
    "a refactor": (lambda call: False, lambda call: False, "pass"),
    "a suspect that is cleared": (lambda call: call.order == 0, lambda call: False, "pass"),
    "a break": (lambda call: call.order == 0, lambda call: call.order == 0, "blocked"),
    "a model that has moved": (lambda call: False, lambda call: True, "blocked"),
}


def in_two_shards(shop, ci, then, now, side="base"):
    """With the base's `side`, one line changes, so the cause of a regression needs no search."""
    shop.model.shouts = then
    first_push(shop, ci, cases=10)
    shop.model.shouts = now
    commit(shop, STRICT, side)
    for part in ("1/2", "2/2"):
        ci(gate, shard=part, pull_request=1)
    return shop.model.asked()


def merged(ci):
    return ci(gate, shard="merge/2", pull_request=1)


@pytest.mark.parametrize(("then", "now", "verdict"), SHARDED.values(), ids=SHARDED)
def test_the_job_that_merges_shards_asks_the_model_nothing(shop, ci, then, now, verdict):
    assert in_two_shards(shop, ci, then, now)
    assert (merged(ci).verdict, shop.model.asked()) == (verdict, {})


def test_the_merged_report_counts_every_shards_live_cases(shop, ci):
    asked = in_two_shards(shop, ci, lambda call: False, lambda call: False)
    assert merged(ci).confirmed == asked.total() > 3


def test_a_call_made_at_start_up_replays_in_every_shard(shop, ci):
    index = "INDEX = ask('Make an index')\n"
    shop.start(cases=2, more={"app.py": app(TOLERANT, "base") + index}, record=False)
    ci(push)
    shop.take_the_key_away()
    shop.project.commit({"app.py": app(TOLERANT, "head") + index})
    reports = [ci(gate, shard=part, pull_request=1) for part in ("1/2", "2/2", "merge/2")]
    assert [report.verdict for report in reports] == ["pass"] * 3


def test_three_suspects_in_any_shards_send_every_case_live(shop, ci):
    asked = in_two_shards(shop, ci, lambda call: call.order < 3, lambda call: False)
    assert merged(ci).verdict == "pass"
    asked += shop.model.asked()
    assert min(asked[order] for order in range(10)) >= 3
    assert (merged(ci).verdict, shop.model.asked()) == ("pass", {})


def test_the_cause_is_found_after_the_live_model_contradicted_the_shards(shop, ci):
    in_two_shards(shop, ci, lambda call: False, lambda call: True, "head")
    assert merged(ci).cases[0].cause


@pytest.mark.parametrize("agent", ['python = "app:answer"', 'prompt = "prompt.md"'])
def test_with_answers_withheld_only_a_job_with_the_key_replays(shop, ci, agent):
    model = '\nagent.model = "claude-haiku-5-5"' * agent.startswith("prompt")
    suite = f"[suites.shop]\nwatch = ['app.py']\nagent.{agent}{model}\n"
    withheld = suite + "[store]\npublish_answers = false\n"
    shop.start(cases=6, more={"goldgate.toml": withheld}, record=False)
    assert ci(push).verdict == "pass"
    commit(shop, TOLERANT)
    shop.take_the_key_away()
    assert ci(gate, pull_request=1).verdict == "inconclusive"
    shop.give_the_key_back()
    report = ci(gate, pull_request=2)
    assert (report.verdict, report.saved.calls) == ("pass", 18)


def test_a_pull_request_that_turns_answers_off_publishes_none_of_its_own(shop, ci, tmp_path):
    first_push(shop, ci)
    shop.model.instead = lambda call: "It has shipped to Larkspur Lane."
    withheld = {"goldgate.toml": settings("[store]\npublish_answers = false"), "prompt.md": "Kind."}
    shop.project.commit(withheld)
    ci(gate, pull_request=1)
    stored = shop.project.git("--git-dir", str(tmp_path / "remote.git"), "log", "-p", "--all")
    assert "pr-1/head" in stored and "larkspur" not in stored.lower()


def test_crashes_that_retries_mend_block_though_every_case_replays_in_a_shard(shop, ci):
    first_push(shop, ci, cases=8)
    counted = "answer.calls = getattr(answer, 'calls', 0) + 1\nassert answer.calls % 3\n"
    commit(shop, counted + TOLERANT)
    reports = [ci(gate, pull_request=1, shard=each) for each in ("1/2", "2/2", "merge/2")]
    assert [blocker.code for blocker in reports[-1].blockers] == ["crashes more"]


def test_a_baseline_is_not_made_of_answers_whose_recordings_have_expired(shop, ci, tmp_path):
    first_push(shop, ci)
    shop.project.commit({"prompt.md": "Be kind."})
    ci(gate, pull_request=1)
    origin = ("--git-dir", str(tmp_path / "remote.git"))
    for ref in shop.project.git(*origin, "for-each-ref", "--format=%(refname)").split():
        if "recordings/pr-1" in ref:
            shop.project.git(*origin, "update-ref", "-d", ref)
    ci(push)
    commit(shop, TOLERANT, "next")
    shop.take_the_key_away()
    assert ci(gate, pull_request=2).verdict == "pass"


def test_the_name_of_a_file_that_the_agent_made_is_not_published(shop, ci, tmp_path):
    first_push(shop, ci, "open('Lark' + 'spur.txt', 'w').close()\n" + TOLERANT)
    origin = ("--git-dir", str(tmp_path / "remote.git"))
    stored = shop.project.git(*origin, "log", "-p", "--glob=refs/goldgate/*")
    assert '"made"' in stored and "Larkspur" not in stored


@pytest.mark.parametrize(("job", "number", "calls"), [(gate, 1, 3), (push, None, 0)])
def test_a_job_for_another_revision_replays_what_the_pull_request_has_paid_for(
    shop, ci, job, number, calls
):
    first_push(shop, ci)
    shop.project.commit({"prompt.md": "Be kind.\n"})
    ci(gate, pull_request=1)
    shop.project.git("reset", "-q", "--soft", "HEAD~")
    commit(shop, TOLERANT)
    assert (ci(job, pull_request=number).verdict, shop.model.asked().total()) == ("pass", calls)
