"""A check that waits for a run of its base branch starts it, and that run re-runs the check."""

import pytest

from goldgate.records.trials import now
from tests.github.hosted import BREAK, HARMLESS, PROMPT, RULES, SETTINGS
from tests.standins.github import refusal

pytestmark = pytest.mark.slow

WAITS, PASSES = (3, "inconclusive"), (0, "pass")
ON_MAIN = ("goldgate.yml", "main")
KINDER = {PROMPT: RULES + "Be kinder.\n"}


def drift(hosted):
    """The agent gets worse by a file outside the repository, which no replay can excuse."""
    (hosted.folder / "outside").write_text(BREAK[PROMPT])


@pytest.fixture
def drifted(hosted):
    hosted.record()
    drift(hosted)
    return hosted


def add_check(github, event, conclusion="failure"):
    return github.add_run(event["pull_request"]["head"]["sha"], conclusion)


def refuse(github, ending, reply):
    github.fault = lambda request, serve: reply if request.path.endswith(ending) else serve()


def test_one_run_settles_every_check_that_waits(drifted, github):
    events = [drifted.pull(HARMLESS), drifted.pull(KINDER, 2)]
    assert [drifted.gate(event).result for event in events] == [WAITS, WAITS]
    assert github.dispatches == [ON_MAIN]
    for body in (*github.bodies(1), *github.bodies(2)):
        assert "a run of `main` was started" in body
        assert "re-run by itself" in body
        assert "--baseline" not in body

    checks = [add_check(github, event) for event in events]
    before, at_rerun = drifted.stored(), []

    def note_what_is_stored(request, serve):
        if request.path.endswith("/rerun"):
            at_rerun.append(drifted.stored())
        return serve()

    github.fault = note_what_is_stored
    drifted.dispatched()
    assert sorted(github.reruns) == checks
    assert at_rerun[0] == drifted.stored() != before

    assert [drifted.gate(event).result for event in events] == [PASSES, PASSES]
    for check in checks:
        github.end_run(check, "failure")  # for the sake of another job of the workflow
    drifted.dispatched()
    assert (github.dispatches, len(github.reruns)) == ([ON_MAIN], 2)


def test_a_break_that_reached_the_base_is_red_after_the_run(drifted, github):
    event = drifted.pull(HARMLESS)
    assert drifted.gate(event).result == WAITS
    check = add_check(github, event)
    assert drifted.dispatched(env={"OUTSIDE": "/none"}).result == PASSES
    assert github.reruns == [check]
    assert drifted.gate(event).result == (1, "blocked")
    assert github.dispatches == [ON_MAIN]


def test_a_stacked_pull_request_waits_for_its_own_base(hosted, github):
    hosted.record()
    lower, upper = hosted.pull(HARMLESS), hosted.pull(KINDER, 2, base="change-1")
    hosted.dispatched("change-1")
    drift(hosted)
    assert [hosted.gate(event).result for event in (lower, upper)] == [WAITS, WAITS]
    assert github.dispatches == [ON_MAIN, ("goldgate.yml", "change-1")]
    add_check(github, lower)
    check = add_check(github, upper)
    hosted.dispatched("change-1")
    assert (github.reruns, github.issues) == ([check], [])
    assert hosted.gate(upper).result == PASSES


def test_a_run_that_has_stored_its_baseline_will_not_see_a_later_check(hosted, github):
    hosted.record()
    running = {"event": "workflow_dispatch", "head_branch": "main"}
    first = github.add_run(hosted.tip(), None, run_started_at=now(), **running)
    hosted.dispatched()
    drift(hosted)
    event = hosted.pull(HARMLESS)
    assert hosted.gate(event).result == WAITS
    assert github.dispatches == [ON_MAIN]

    github.runs.clear()
    github.add_run(hosted.tip(), None, run_started_at="2999-01-01T00:00:00Z", id=first, **running)
    assert hosted.gate(event).result == WAITS
    assert github.dispatches == [ON_MAIN]


def test_runs_of_other_workflows_and_a_refused_listing_do_not_hold_it_back(drifted, github):
    github.add_run(drifted.tip(), None, "deploy", event="workflow_dispatch", head_branch="main")
    event = drifted.pull(HARMLESS)
    drifted.gate(event)
    refuse(github, "/actions/runs", refusal(404, "Not Found"))
    drifted.gate(event)
    assert github.dispatches == [ON_MAIN, ON_MAIN]


def test_a_dispatch_whose_reply_is_lost_is_not_sent_again(drifted, github):
    def lose_reply(request, serve):
        reply = serve()
        return refusal(502, "Bad Gateway") if request.path.endswith("/dispatches") else reply

    github.fault = lose_reply
    assert "was started" in drifted.gate(drifted.pull(HARMLESS)).summary
    assert github.dispatches == [ON_MAIN]


def test_a_refused_dispatch_says_what_to_add_or_press(drifted, github):
    event = drifted.pull(HARMLESS)
    no_trigger = refusal(422, "Workflow does not have 'workflow_dispatch' trigger")
    for reply, words in [
        (refusal(), "Add the line `actions: write` under the job's `permissions:`"),
        (no_trigger, "`workflow_dispatch:` under `on:` in `.github/workflows/goldgate.yml`"),
        (refusal(422, "No ref found for: main"), "No ref found"),
    ]:
        refuse(github, "/dispatches", reply)
        assert drifted.gate(event).result == WAITS
        [body] = github.bodies()
        assert words in body
        assert 'press "Run workflow"' in body
        assert "was started" not in body


def test_a_check_that_is_still_running_is_waited_for(drifted, github, monkeypatch):
    events = [drifted.pull(HARMLESS), drifted.pull(KINDER, 2)]
    for event in events:
        drifted.gate(event)
    ending, _endless = (add_check(github, event, None) for event in events)
    listings = []

    def end_at_the_third_look(request, serve):
        if request.path.endswith("/actions/runs"):
            listings.append(request)
            if len(listings) == 3:
                github.end_run(ending, "failure")
        return serve()

    github.fault = end_at_the_third_look
    monkeypatch.setattr("goldgate.github.reruns.PATIENCE", 3.0)
    assert "#2 waited for this run: the check is still running" in drifted.dispatched().log
    assert github.reruns == [ending]


def test_a_pull_request_that_was_closed_meanwhile_is_left_alone(drifted, github):
    event = drifted.pull(HARMLESS)
    assert drifted.gate(event).result == WAITS
    add_check(github, event)
    github.pulls[1]["state"] = "closed"
    drifted.dispatched()
    assert github.reruns == []


def test_a_run_whose_baseline_is_not_stored_re_runs_nothing(drifted, github):
    event = drifted.pull(HARMLESS)
    drifted.gate(event)
    add_check(github, event)
    hook = drifted.remote / "hooks/pre-receive"
    hook.parent.mkdir(exist_ok=True)
    hook.write_text("#!/bin/sh\nexit 1\n")
    hook.chmod(0o755)
    assert "not stored" in drifted.dispatched().summary
    assert github.reruns == []


@pytest.mark.parametrize("mishap", ["outage", "main moves"])
def test_a_run_that_settles_nothing_is_not_started_again(drifted, github, mishap):
    event = drifted.pull(HARMLESS)
    drifted.gate(event)
    started, check = github.runs[0], add_check(github, event)
    if mishap == "outage":
        (down := drifted.folder / "down").write_text("Out of order.")
        drifted.dispatched(env={"OUTSIDE": str(down)})
    else:
        drifted.push({"prompts/tone.md": "Calm.\n"})
        drifted.dispatched()
    github.end_run(started["id"], "failure")
    assert github.reruns == [check]
    drifted.gate(event)
    assert github.dispatches == [ON_MAIN]


def test_only_the_merging_shard_starts_and_re_runs(drifted, github):
    event = drifted.pull(HARMLESS)

    def in_shards(job, *args):
        github.requests.clear()
        for part in ("1/2", "2/2"):
            job(*args, shard=part)
        assert github.writes() == []
        return job(*args, shard="merge/2")

    assert in_shards(drifted.gate, event).result == WAITS
    check = add_check(github, event)
    in_shards(drifted.dispatched)
    assert in_shards(drifted.gate, event).result == PASSES
    assert (github.dispatches, github.reruns) == ([ON_MAIN], [check])


def test_in_advise_mode_the_green_check_is_re_run(hosted, github):
    hosted.land({"goldgate.toml": SETTINGS + '[gate]\nmode = "advise"\n'})
    drift(hosted)
    event = hosted.pull(HARMLESS)
    assert hosted.gate(event).result == (0, "inconclusive")
    check = add_check(github, event, "success")
    hosted.dispatched()
    assert github.reruns == [check]


def test_the_merge_queue_starts_it_on_the_base_branch(drifted, github):
    event = drifted.pull(HARMLESS)
    done = drifted.queued(event)
    assert (done.result, github.dispatches) == (WAITS, [ON_MAIN])
    assert "to the queue again" in done.summary
    add_check(github, event, "success")
    drifted.dispatched()
    assert github.reruns == []
    assert drifted.queued(event).result == PASSES


def test_a_fork_is_served_through_the_command(drifted, github):
    event = drifted.pull(HARMLESS, fork=True)
    check = add_check(github, event)
    assert drifted.say(f"/goldgate run {event['pull_request']['head']['sha']}").result == WAITS
    assert github.dispatches == [ON_MAIN]
    github.end_run(check, "failure")
    drifted.dispatched()
    assert github.reruns == [check, check]
    assert drifted.gate(event).result == PASSES
