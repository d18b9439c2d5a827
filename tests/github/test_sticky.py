"""One comment, edited in place, whatever GitHub does."""

import time

import pytest

from goldgate.github.api import GitHubRefusal
from goldgate.github.sticky import StickyComment
from goldgate.records.errors import ServiceDown
from goldgate.records.report import CaseReport, Place, Report
from goldgate.records.tally import Tally
from tests.github.hosted import BREAK, HARMLESS
from tests.standins.github import BOT, refusal
from tests.standins.server import HANG, RESET, Reply

HEAD = "a" * 40


def blocked(*ids):
    place, base, head = Place("evals/cases.jsonl", 1), Tally(3, 3), Tally(0, 3)
    cases = [CaseReport("shop", id_, place, True, "", "regressed", base, head, "no") for id_ in ids]
    return Report("check", HEAD, verdict="blocked", cases=cases)


@pytest.fixture
def post(api, github):
    github.set_pull(1, base=("main", "b" * 40), head=("change", HEAD), merge=None)
    pull = api.pull(1)
    return lambda *ids, config="goldgate.toml": StickyComment(api, config).write(
        pull, blocked(*ids), api.comments(1)
    )


def once(method, reply):
    """A fault for the first request of a method. `reply` is given the usual `serve`."""
    pending = [reply]
    return lambda request, serve: (
        pending.pop()(serve) if pending and request.method == method else serve()
    )


def test_the_comment_is_found_on_page_three(post, github):
    for number in range(250):
        github.comment(f"Remark {number}")
    post("first")
    post("second")
    [body] = github.bodies()
    assert "`second`" in body


@pytest.mark.parametrize("login", [BOT, "a-person", "an-app[bot]"])
def test_someone_elses_marker_is_left_alone(post, github, login):
    github.login = login
    copy = "Mine\n\n<!-- goldgate: goldgate.toml -->"
    others = [github.comment(copy, by=name) for name in ("visitor", "other[bot]")]
    others.append(github.comment("Coverage is 90%", by=login))
    post("first")
    post("second")
    assert [comment["body"] for comment in others] == [copy, copy, "Coverage is 90%"]
    assert len(github.comments) == 4
    assert "`second`" in github.comments[-1]["body"]


def test_two_settings_files_keep_two_comments(post, github):
    for id_, config in (("one", "a.toml"), ("two", "b.toml"), ("three", "a.toml")):
        post(id_, config=config)
    first, second = github.bodies()
    assert "`three`" in first
    assert "`two`" in second


@pytest.mark.parametrize("lands", [True, False])
def test_a_retried_post_leaves_one_comment(post, github, lands):
    github.fault = once("POST", lambda serve: (lands and serve(), Reply("Bad gateway", 502))[1])
    post("case")
    assert len(github.bodies()) == 1


def test_a_comment_doubled_by_two_jobs_is_made_one(post, github):
    post("first")
    github.comment(github.bodies()[0], by=BOT)
    post("second")
    [body] = github.bodies()
    assert "`second`" in body


def test_a_slower_run_on_an_older_commit_leaves_the_comment(post, github):
    post("newer")
    github.pulls[1]["head"]["sha"] = "c" * 40
    post("older")
    assert "`newer`" in github.bodies()[0]


def test_five_thousand_failures_fit(post, github):
    post(*(f"a-rather-long-case-{number}" for number in range(5000)))
    post(*(f"another-long-case-{number}" for number in range(5000)))
    [body] = github.bodies()
    assert "another-long-case-1000" in body


FAULTS = {
    "500": Reply({"message": "Server Error"}, 500),
    "429": refusal(429, "Too many requests"),
    "rate limit": refusal(403, "API rate limit exceeded"),
    "reset": RESET,
    "hang": HANG,
    "html": Reply("<html>Sign in</html>"),
    "cut json": Reply('[{"id": 1'),
}


@pytest.fixture
def impatient(monkeypatch):
    monkeypatch.setattr("goldgate.github.api.TIMEOUT", 0.3)


@pytest.mark.parametrize("fault", FAULTS.values(), ids=FAULTS)
def test_a_passing_fault_is_retried(post, github, impatient, fault):
    github.fault = once("GET", lambda serve: fault)
    post("case")
    assert len(github.bodies()) == 1


@pytest.mark.parametrize("fault", FAULTS.values(), ids=FAULTS)
@pytest.mark.slow
def test_a_lasting_fault_is_given_up_on_once(post, github, impatient, fault):
    github.fault = lambda request, serve: fault
    github.requests.clear()
    for _ in range(2):
        with pytest.raises(ServiceDown, match="GitHub is not answering"):
            post("case")
    assert len(github.requests) == 5


def test_a_huge_retry_after_is_not_waited_for(post, github):
    github.fault = lambda request, serve: refusal(403, "Slow down", **{"retry-after": 3600})
    started = time.monotonic()
    with pytest.raises(ServiceDown, match="a wait of 3600 s"):
        post("case")
    assert time.monotonic() - started < 30


def test_a_bad_token_is_named(post, github):
    github.fault = lambda request, serve: refusal(401, "Bad credentials")
    with pytest.raises(GitHubRefusal, match="github-token"):
        post("case")


def test_a_refused_comment_names_the_permission_and_leaves_the_verdict(hosted, github):
    github.fault = lambda request, serve: serve() if request.method == "GET" else refusal()
    done = hosted.gate(hosted.pull(HARMLESS))
    assert done.result == (0, "pass")
    assert "pull-requests: write" in done.summary
    assert done.log.count("::warning") == 1


def test_a_refused_push_names_the_permission_and_leaves_the_verdict(hosted, github):
    event = hosted.pull(HARMLESS)
    hook = hosted.remote / "hooks/pre-receive"
    hook.parent.mkdir(exist_ok=True)
    hook.write_text("#!/bin/sh\necho 'Permission denied' >&2; exit 1\n")
    hook.chmod(0o755)
    assert hosted.gate(event).result == (0, "pass")
    assert "contents: write" in github.bodies()[0]


def test_with_github_down_the_verdict_stands_with_one_message(hosted, github):
    github.fault = lambda request, serve: RESET
    done = hosted.gate(hosted.pull(BREAK))
    assert done.result == (1, "blocked")
    assert done.summary.count("GitHub is not answering") == 1
    assert len([line for line in done.log.splitlines() if line.startswith("::warning")]) == 1
