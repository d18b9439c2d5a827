"""What each event leads to, and which checkouts are gated."""

import json
import re

import pytest

from tests.github.hosted import APP, BREAK, GATE, HARMLESS, PROMPT, RULES, ZEROS, Hosted, launch
from tests.standins.github import TOKEN, GitHub, refusal

UNRELATED = {"README.md": "Reworded.\n"}


def test_a_stale_base_sha_does_not_blame_the_pull_request_for_main(hosted):
    stale = hosted.tip()
    hosted.pull(UNRELATED)
    hosted.push(BREAK)
    event = hosted.pull({"NOTES.md": "More.\n"})
    event["pull_request"]["base"]["sha"] = stale
    hosted.record()
    done = hosted.gate(event)
    assert (*done.result, done.calls) == (0, "pass", 0)


def test_a_checkout_of_the_head_is_compared_with_the_merge_base(hosted):
    event = hosted.pull(BREAK)
    hosted.push({PROMPT: RULES.replace("five days", "long")})  # main breaks it too, later
    done = hosted.job("pull_request", event, event["pull_request"]["head"]["sha"])
    assert done.result == (1, "blocked")


def test_any_other_checkout_is_refused(hosted):
    first = hosted.pull(UNRELATED)["pull_request"]["merge_commit_sha"]
    hosted.author.git("push", "-q", "origin", f"{first}:refs/kept/merge")
    event = hosted.pull(BREAK)
    for sha in (hosted.tip(), first):
        done = hosted.job("pull_request", event, sha)
        assert done.result == (2, "inconclusive")
        assert f"the workspace holds {sha[:7]}" in done.log
        # GitHub itself can start a job on the test merge of an older head.
        assert ("close and reopen" if sha == first else "check out with no `ref`") in done.log


def test_a_stacked_pull_request_is_compared_with_its_own_base(hosted, github):
    hosted.pull(BREAK)
    done = hosted.gate(hosted.pull({PROMPT: BREAK[PROMPT] + "Be kind.\n"}, 2, base="change-1"))
    assert done.result == (0, "pass")
    assert "change-1" in github.bodies(2)[0]


def test_a_full_clone_stays_full_and_clean(hosted):
    clone = hosted.gate(hosted.pull(HARMLESS), depth=0).workspace
    assert clone.git("rev-parse", "--is-shallow-repository") == "false"
    assert clone.git("status", "--porcelain") == ""


def test_github_enterprise_urls(tmp_path):
    with GitHub("/api/v3") as github:
        hosted = Hosted(tmp_path, github)
        hosted.push(APP | GATE)
        assert hosted.gate(hosted.pull(HARMLESS)).status == 0
    assert all(request.path.startswith("/api/v3/") for request in github.requests)
    assert f"{github.url}/acme/shop/actions/runs/7" in github.bodies()[0]


@pytest.mark.parametrize(
    "who", [{"fork": True, "author": "visitor"}, {"author": "dependabot[bot]"}]
)
def test_a_fork_or_dependabot_is_gated_with_a_read_only_token(hosted, github, who):
    github.fault = lambda request, serve: serve() if request.method == "GET" else refusal()
    done = hosted.gate(hosted.pull(BREAK, **who))
    assert done.result == (1, "blocked")
    assert "`refund`" in done.summary
    assert "::warning" not in done.log
    assert hosted.stored() == set()


@pytest.mark.parametrize("has_baseline", [True, False])
@pytest.mark.slow
def test_without_secrets_a_case_that_fails_on_both_sides_is_not_excused(hosted, has_baseline):
    if has_baseline:
        hosted.record()
    (hosted.folder / "outside").write_text(BREAK[PROMPT])
    event = hosted.pull(HARMLESS, fork=True)
    assert hosted.gate(event).result == (3, "inconclusive")
    assert hosted.say(f"/goldgate run {event['pull_request']['head']['sha']}").status == 3
    hosted.dispatched()
    assert hosted.gate(event).result == (0, "pass")


def test_the_merge_queue_uses_the_queued_pull_requests_acceptance(hosted, github):
    event = hosted.pull(BREAK)
    hosted.gate(event)
    [body] = github.bodies()
    assert hosted.queued(event).result == (1, "blocked")
    github.comment(re.search(r"/goldgate accept \w+", body)[0])
    assert hosted.queued(event).result == (0, "pass")
    assert github.bodies() == [body]


def test_a_push_records_a_baseline_once(hosted):
    before = hosted.tip()
    assert hosted.record().calls > 0
    stored = hosted.stored()
    hosted.push(UNRELATED)
    again = hosted.record(before=before)
    assert (*again.result, again.calls) == (0, "pass", 0)
    assert hosted.stored() == stored != set()


def test_a_force_push_records_without_the_commit_it_replaced(hosted):
    assert hosted.record(before="1" * 40).result == (0, "pass")
    assert hosted.stored()


def test_a_push_to_another_branch_is_gated_and_records_nothing(hosted):
    hosted.push(BREAK, "feature", start="main")
    assert hosted.record("feature").result == (1, "blocked")
    assert hosted.stored() == set()


def test_a_push_to_a_pull_requests_branch_gives_that_pull_requests_verdict(hosted, github):
    hosted.pull(BREAK)
    hosted.pull({PROMPT: BREAK[PROMPT] + "Be kind.\n"}, 2, base="change-1")
    protected = {"GITHUB_REF_PROTECTED": "true"}
    assert hosted.record("change-1", env=protected).result == (1, "blocked")
    assert hosted.record("change-2").result == (0, "pass")
    assert github.writes() == []


def test_a_protected_branch_records_its_own_baseline(hosted):
    hosted.push(BREAK, "v2", start="main")
    assert hosted.record("v2", env={"GITHUB_REF_PROTECTED": "true"}).result == (0, "pass")
    assert hosted.stored()


@pytest.mark.parametrize("branch", ["develop", "release/2.0"])
def test_a_long_lived_branch_records_its_own_baseline(hosted, branch):
    hosted.push(BREAK, branch, start="main")
    assert hosted.record(branch).result == (0, "pass")
    assert hosted.stored()


@pytest.mark.parametrize("fork", [False, True])
def test_a_branch_that_the_team_merges_into_records_its_own_baseline(hosted, fork):
    hosted.push(BREAK, "v2", start="main")
    hosted.pull(UNRELATED, base="v2", fork=fork)
    assert hosted.record("v2").status == (1 if fork else 0)
    assert bool(hosted.stored()) is not fork


def test_a_long_lived_branch_with_a_pull_request_is_recorded_and_gated(hosted, github):
    head = hosted.push(BREAK, "develop", start="main")
    github.set_pull(1, base=("main", hosted.tip()), head=("develop", head), merge=None)
    assert hosted.record("develop").result == (1, "blocked")
    stored = hosted.stored()
    github.pulls.clear()
    again = hosted.record("develop")
    assert (again.calls, hosted.stored()) == (0, stored)


@pytest.mark.parametrize(
    ("name", "event"),
    [
        ("push", {"ref": "refs/heads/old", "after": ZEROS}),
        ("push", {"ref": "refs/tags/v1", "after": "1" * 40}),
        (
            "pull_request",
            {"action": "closed", "pull_request": {"base": {"sha": ""}, "head": {"sha": ""}}},
        ),
        (
            "issue_comment",
            {"action": "created", "issue": {"number": 1}, "comment": {"body": "/goldgate run"}},
        ),
    ],
    ids=["deleted branch", "tag", "closed pull request", "comment on an issue"],
)
def test_events_with_nothing_to_evaluate_are_skipped(hosted, github, name, event):
    done = hosted.job(name, event)
    assert (*done.result, done.calls) == (0, "skipped", 0)
    assert github.requests == []


@pytest.mark.parametrize("name", ["pull_request_target", "workflow_run"])
def test_other_events_are_refused(hosted, name):
    done = hosted.job(name, hosted.pull(BREAK))
    assert (*done.result, done.calls) == (2, "inconclusive", 0)
    assert name in done.summary


@pytest.mark.slow
def test_drift_keeps_one_issue_open_until_it_recovers(hosted, github):
    hosted.record()
    outside = hosted.folder / "outside"
    outside.write_text(BREAK[PROMPT])
    assert hosted.job("schedule", {}).result == (1, "blocked")
    assert hosted.job("workflow_dispatch", {"ref": "refs/heads/main"}).result == (1, "blocked")
    [issue] = github.issues
    assert issue["state"] == "open"
    assert "refund" in issue["body"]

    outside.unlink()
    assert hosted.job("schedule", {}).result == (0, "pass")
    assert [issue["state"] for issue in github.issues] == ["closed"]


def test_a_manual_run_on_another_branch_stores_nothing(hosted, github):
    sha = hosted.push(HARMLESS, "feature", start="main")
    assert hosted.job("workflow_dispatch", {"ref": "refs/heads/feature"}, sha).calls > 0
    assert (hosted.stored(), github.writes()) == (set(), [])


@pytest.mark.slow
def test_githubs_own_payloads(hosted, github, shared_data):
    def real(name):
        return json.loads((shared_data / f"github/webhooks/{name}.json").read_text())

    ours = hosted.pull(BREAK, number=2)["pull_request"]
    merge, main = ours["merge_commit_sha"], hosted.tip()
    results = {}
    for name in (
        "pull_request.opened", "pull_request.opened.fork.DERIVED", "pull_request.synchronize",
        "pull_request.labeled", "pull_request.closed", "pull_request_review.submitted",
    ):  # fmt: skip
        event = real(name)
        event["pull_request"]["head"]["sha"] = ours["head"]["sha"]
        results[name] = hosted.job(name.split(".")[0], event, merge).outputs["verdict"]
    assert results == dict.fromkeys(results, "blocked") | {"pull_request.closed": "skipped"}
    assert len(github.bodies(2)) == 1

    group = real("merge_group.checks_requested")
    group["merge_group"] |= {"base_sha": main, "head_sha": merge}
    assert hosted.job("merge_group", group, merge).result == (1, "blocked")
    assert hosted.job("push", real("push.with-new-branch") | {"after": main}).result == (0, "pass")
    assert hosted.job("workflow_dispatch", real("workflow_dispatch")).result == (0, "pass")
    assert hosted.job("push", real("push.tag-deleted")).result == (0, "skipped")
    assert hosted.job("issue_comment", real("issue_comment.created")).result == (0, "skipped")


def test_a_job_without_a_checkout_is_told_to_add_one(hosted, tmp_path):
    (empty := tmp_path / "empty").mkdir()
    done = hosted.record(env={"GITHUB_WORKSPACE": str(empty)})
    assert done.result == (2, "inconclusive")
    assert "actions/checkout" in done.log
    assert "Compared with" not in done.log + done.summary


@pytest.mark.slow
def test_the_usual_variables_and_a_path_as_origin_will_do(hosted, github):
    event = hosted.pull(BREAK)
    merge = event["pull_request"]["merge_commit_sha"]
    options = {"github_token": "", "env": {"GITHUB_TOKEN": TOKEN}}
    workspace, env = hosted.prepare("pull_request", event, merge, **options)
    workspace.git("remote", "set-url", "origin", "../../remote.git")
    assert launch(workspace, env).result == (1, "blocked")
    assert github.bodies()
    assert hosted.stored()
