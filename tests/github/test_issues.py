"""A push that breaks cases is red, and keeps an issue open until they pass."""

import re

import pytest

from tests.github.hosted import BREAK, CASES, HARMLESS, PROMPT, RULES, SETTINGS
from tests.standins.github import refusal

pytestmark = pytest.mark.slow

RED, GREEN = (1, "blocked"), (0, "pass")
BREAK_TWO = {PROMPT: BREAK[PROMPT].replace("free", "cheap")}
BREAK_OTHER = {PROMPT: RULES.replace("free", "cheap")}
UNRELATED = {"README.md": "Reworded.\n"}


@pytest.fixture
def shop(hosted):
    hosted.record()
    return hosted


def states(github):
    return [issue["state"] for issue in github.issues]


def accept(hosted, event, by="maintainer"):
    """Check a pull request, accept what blocks, and check again."""
    hosted.gate(event)
    [body] = hosted.github.bodies(event["number"])
    hosted.github.comment(re.search(r"/goldgate accept \w+", body)[0], by, event["number"])
    return check(hosted, event)


def check(hosted, event):
    done = hosted.gate(event)
    head = event["pull_request"]["head"]["sha"]
    hosted.github.add_run(head, "failure" if done.status else "success")
    return done.result


def merged(hosted, number=1, how="merge"):
    before = hosted.tip()
    hosted.merge(number, how)
    return hosted.record(before=before)


def test_two_merges_that_break_a_case_together(hosted, github):
    agent = "cat >/dev/null; cat prompts/*\n"
    hosted.land({"agent.sh": agent, "prompts/faq.md": "It takes five days.\n"})
    events = [hosted.pull({"prompts/faq.md": "Ask us.\n"}), hosted.pull(BREAK, 2)]
    assert [check(hosted, event) for event in events] == [GREEN, GREEN]
    assert merged(hosted, 1).result == GREEN
    first, done = hosted.tip(), merged(hosted, 2)
    assert (done.result, done.outputs["regressed"]) == (RED, "refund")
    [issue] = github.issues
    assert issue["title"] == "goldgate: cases have broken on main"
    assert "- `refund`: " in issue["body"]
    assert f"since the baseline at {first}:\n\n- {hosted.tip()} (#2)\n\n" in issue["body"]


def test_the_issue_gathers_falls_and_closes_when_all_pass(shop, github):
    assert shop.land(BREAK).result == RED
    assert shop.land(UNRELATED).result == GREEN
    night = shop.job("schedule", {})
    assert "No drift, but 1 case is still broken." in night.summary
    assert f"issue {github.issues[0]['number']}" in night.summary

    assert shop.land(BREAK_TWO).result == RED
    [issue] = github.issues
    assert issue["body"].startswith("**2 cases are broken on `main`,**")
    assert shop.land(BREAK_OTHER).result == GREEN
    assert (issue["state"], "`refund` passes again" in issue["body"]) == ("open", True)
    assert shop.land(HARMLESS).result == GREEN
    assert states(github) == ["closed"]
    assert "No drift." in shop.job("schedule", {}).summary


def test_a_revert_closes_it_and_the_same_break_opens_another(shop, github):
    shop.land(BREAK)
    assert shop.land({PROMPT: RULES}).result == GREEN
    assert states(github) == ["closed"]
    assert shop.land(BREAK).result == RED
    assert states(github) == ["closed", "open"]


def test_a_night_on_which_the_cases_pass_closes_it(shop, github):
    shop.land(BREAK)
    (shop.folder / "outside").write_text(RULES)
    shop.job("schedule", {})
    assert states(github) == ["closed"]


def test_removing_the_case_closes_it(shop, github):
    shop.land(BREAK)
    shop.land({"evals/cases.jsonl": CASES[1:]})
    assert states(github) == ["closed"]


def test_a_re_run_neither_repeats_a_fall_nor_reopens_its_issue(shop, github):
    before = shop.tip()
    shop.land(BREAK)
    github.requests.clear()
    assert shop.record(before=before).result == RED
    assert github.writes() == []

    github.issues[0]["state"] = "closed"
    assert shop.record(before=before).result == RED
    assert "No drift." in shop.job("schedule", {}).summary
    assert states(github) == ["closed"]
    shop.land(BREAK_TWO)
    assert states(github) == ["closed", "open"]
    assert "refund" not in github.issues[1]["body"]


def test_two_pushes_that_share_a_baseline_tell_a_fall_once(shop, github):
    first = shop.push(BREAK)
    shop.push({"prompts/tone.md": "Calm.\n"})
    assert shop.record(before=first).result == RED
    assert (
        shop.job(
            "push", {"ref": "refs/heads/main", "after": first, "before": shop.tip("main~2")}, first
        ).result
        == RED
    )
    [issue] = github.issues
    assert issue["body"].count("`refund`") == 1
    assert f"- {shop.tip()}\n- {first}\n" in issue["body"]


def test_the_job_of_an_older_commit_does_not_close_it(shop, github):
    old = shop.tip()
    shop.land(BREAK)
    assert shop.job("push", {"ref": "refs/heads/main", "after": old}, old).result == GREEN
    assert states(github) == ["open"]


def test_each_branch_has_its_own_and_drift_has_another(shop, github):
    shop.push(UNRELATED, "develop", start="main")
    assert shop.land(BREAK_OTHER, "develop").result == RED
    shop.land(BREAK)
    (shop.folder / "outside").write_text(BREAK[PROMPT].replace("nine", "ten"))
    shop.job("schedule", {})
    assert [issue["title"].rpartition(" ")[2] for issue in github.issues] == [
        "develop", "main", "baseline",
    ]  # fmt: skip
    assert states(github) == ["open"] * 3


def test_a_copy_by_someone_else_is_not_trusted(shop, github):
    before = shop.tip()
    shop.land(BREAK)
    github.issues[0]["user"] = github.user("visitor")

    def ignore_creator(request, serve):
        request.query["creator"] = "visitor"
        return serve()

    github.fault = ignore_creator
    shop.record(before=before)
    assert [issue["user"]["login"] for issue in github.issues] == ["visitor", github.login]


def test_without_the_permission_the_job_is_red_and_says_so(shop, github):
    github.fault = lambda request, serve: refusal() if "/issues" in request.path else serve()
    assert "issues: write" not in shop.land(HARMLESS).log
    done = shop.land(BREAK)
    assert done.result == RED
    assert "the job needs `issues: write`" in done.summary


def test_in_advise_mode_only_the_issue_tells(hosted, github):
    hosted.land({"goldgate.toml": SETTINGS + '[gate]\nmode = "advise"\n'})
    assert hosted.land(BREAK).result == (0, "blocked")
    assert states(github) == ["open"]


def test_only_the_merging_shard_opens_it(shop, github):
    before = shop.tip()
    shop.push(BREAK)
    assert [shop.record(before=before, shard=part).status for part in ("1/2", "2/2")] == [0, 0]
    assert github.issues == []
    assert shop.record(before=before, shard="merge/2").result == RED
    assert states(github) == ["open"]


@pytest.mark.parametrize("how", ["merge", "squash", "rebase"])
def test_an_accepted_fall_raises_no_alarm_though_main_has_moved(shop, github, how):
    shop.pull(BREAK)
    assert accept(shop, shop.pull(UNRELATED)) == GREEN
    shop.land({"prompts/tone.md": "Calm.\n"})
    assert merged(shop, how=how).result == GREEN
    assert github.issues == []


def test_an_acceptance_counts_for_the_next_push_if_its_own_has_stored_nothing_yet(shop, github):
    accept(shop, shop.pull(BREAK))
    shop.merge()
    assert shop.land({"prompts/tone.md": "Calm.\n"}).result == GREEN


@pytest.mark.parametrize("sees_runs", [True, False])
def test_an_acceptance_does_not_cover_what_broke_after_it(shop, github, sees_runs):
    accept(shop, shop.pull(BREAK))
    assert check(shop, shop.pull(BREAK_TWO)) == RED
    if sees_runs:
        github.comments[0]["body"] = re.sub(r"`/goldgate.*", "", github.comments[0]["body"])
    else:
        github.fault = lambda request, serve: refusal() if "/runs" in request.path else serve()
    assert merged(shop).result == RED
    assert "`shipping`" in github.issues[0]["body"]


@pytest.mark.parametrize("by", ["author", "visitor"])
def test_a_green_check_is_not_enough_without_someone_who_may_accept(hosted, github, by):
    hosted.land({"goldgate.toml": SETTINGS + "[gate]\naccept_own = false\n"})
    assert accept(hosted, hosted.pull(BREAK), by) == RED
    github.end_run(github.runs[0]["id"], "success")
    assert merged(hosted).result == RED
