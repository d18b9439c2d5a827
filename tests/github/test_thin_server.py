"""A server with few routes and few fields, as a proxy or another forge may be."""

import re

import pytest

from tests.github.hosted import BREAK, HARMLESS, PROMPT
from tests.standins.github import refusal
from tests.standins.server import Reply

FIELDS = {
    "base", "body", "conclusion", "head", "id", "login", "permission", "ref", "sha", "user",
    "workflow_runs",
}  # fmt: skip


def thinned(data, fields):
    if isinstance(data, list):
        return [thinned(each, fields) for each in data]
    if isinstance(data, dict):
        return {key: thinned(value, fields) for key, value in data.items() if key in fields}
    return data


def make_thin(github, fields):
    def answer(request, serve):
        if request.path.endswith(("/graphql", "/issues")):
            return refusal(404, "Not Found")
        reply = serve()
        return Reply(thinned(reply.body, fields), reply.status, reply.headers)

    github.fault = answer


@pytest.mark.parametrize("fields", [FIELDS, FIELDS | {"created_at"}])
@pytest.mark.slow
def test_a_break_is_blocked_and_accepted(hosted, github, fields):
    make_thin(github, fields)
    event = hosted.pull(BREAK)
    blocked = hosted.gate(event)
    assert blocked.result == (1, "blocked")
    run = github.add_run(event["pull_request"]["head"]["sha"], "failure")
    hosted.say(re.search(r"comments (/goldgate accept \w+)", blocked.log)[1])
    assert github.reruns == [run]
    assert hosted.gate(event).result == (0, "pass")
    [body] = github.bodies()
    assert "accepted by" in body


def test_a_fork_is_run_on_request(hosted, github):
    make_thin(github, FIELDS)
    head = hosted.pull(HARMLESS, fork=True)["pull_request"]["head"]["sha"]
    assert hosted.say(f"/goldgate run {head}").result == (0, "pass")
    assert len(github.bodies()) == 1


def test_the_comment_needs_no_more_of_a_pull_request_than_the_event_gave(hosted, github):
    make_thin(github, FIELDS - {"base", "head"})
    assert hosted.gate(hosted.pull(BREAK)).result == (1, "blocked")
    assert len(github.bodies()) == 1


def test_drift_is_red_without_the_routes_for_issues(hosted, github):
    make_thin(github, FIELDS)
    hosted.record()
    (hosted.folder / "outside").write_text(BREAK[PROMPT])
    assert hosted.job("schedule", {}).result == (1, "blocked")
