"""What GitHub is late with, and what it will no longer do."""

import re

import pytest

from goldgate.config.environment import Environment
from goldgate.github.event import WatchDrift, activity, read_event
from tests.github.hosted import BREAK, HARMLESS, SETTINGS
from tests.standins.github import refusal

ACCEPT = "/goldgate accept 3f9c1a7be2d04c55"


def retarget(hosted, event, base):
    """The event names the new base, and the test merge is still with the old one."""
    event["pull_request"]["base"] |= {"ref": base, "sha": hosted.tip(base)}
    return event | {"action": "edited"}


@pytest.mark.slow
def test_a_test_merge_with_the_former_base_is_not_gated(hosted):
    hosted.pull(BREAK)
    stacked = hosted.pull({"NOTES.md": "More.\n"}, 2, base="change-1")
    assert hosted.gate(retarget(hosted, stacked, "main")).result == (1, "blocked")


def test_a_pull_request_that_was_put_on_a_stack_is_not_blamed_for_it(hosted):
    hosted.pull(BREAK)
    hosted.push({"NOTES.md": "More.\n"}, "change-2", start="change-1")
    hosted.github.pulls[2] = {}
    event = retarget(hosted, hosted.pull({}, 2), "change-1")
    assert hosted.gate(event).result == (0, "pass")


def test_the_check_of_a_head_that_was_overtaken_meanwhile_is_not_run_again(hosted, github):
    head = hosted.pull(HARMLESS, fork=True)["pull_request"]["head"]["sha"]
    github.add_run(head, "failure")

    def push_meanwhile(request, serve):
        if request.path.endswith("/comments"):
            github.pulls[1]["head"]["sha"] = "c" * 40
        return serve()

    github.fault = push_meanwhile
    assert "the head has moved" in hosted.say(f"/goldgate run {head}").log
    assert github.reruns == []


def test_a_run_too_old_to_repeat_is_not_taken_for_a_missing_permission(hosted, github):
    github.add_run(hosted.pull(BREAK)["pull_request"]["head"]["sha"], "failure")
    old = refusal(403, "Unable to retry this workflow run because it was created over a month ago")
    github.fault = lambda request, serve: old if request.method == "POST" else serve()
    done = hosted.say(ACCEPT)
    assert ("push a commit" in done.log, "actions: write" in done.log) == (True, False)


def test_a_forks_comment_follows_an_acceptance_that_counts(hosted, github):
    hosted.push({"goldgate.toml": SETTINGS + "[gate]\naccept_own = false\n"})
    head = hosted.pull(BREAK, fork=True)["pull_request"]["head"]["sha"]
    hosted.say(f"/goldgate run {head}")
    [red] = github.bodies()
    offer = re.search(r"/goldgate accept \w+", red)[0]
    hosted.say(ACCEPT)
    hosted.say(offer, by="author")
    assert github.bodies() == [red]
    hosted.say(offer)
    [body] = github.bodies()
    assert body.startswith("**Accepted by `maintainer`.**")
    assert ("Blocked" in body, offer in body, "`refund`" in body) == (False, False, True)


def test_a_dispatch_from_outside_looks_for_drift(tmp_path):
    (path := tmp_path / "event").write_text('{"action": "goldgate", "client_payload": {"v": 2}}')
    given = Environment(
        {"GITHUB_EVENT_NAME": "repository_dispatch", "GITHUB_EVENT_PATH": str(path)}
    )
    assert activity(read_event(given)) == WatchDrift("main", batch=False, is_trunk=True)
