"""`/goldgate accept` and `/goldgate run`."""

import re

import pytest

from goldgate.github.commands import with_acceptance
from goldgate.records.report import Report
from tests.github.hosted import BREAK, CASES, HARMLESS, PROMPT, RULES, SETTINGS
from tests.standins.github import BOT, refusal

DIGEST = "3f9c1a7be2d04c55"
ACCEPT = f"/goldgate accept {DIGEST}"


def accepted_by(api):
    report = Report("check", "head", verdict="blocked", accept_digest=DIGEST)
    report = with_acceptance(api, report, 1, may_accept_own=True)
    assert (report.verdict == "pass") == bool(report.accepted_by)
    return report.accepted_by


def offer(github):
    return re.search(r"/goldgate accept \w+", github.bodies()[0])[0]


@pytest.mark.parametrize(
    "body",
    [ACCEPT, f"Intended.\r\n{ACCEPT}\r\nThanks", f"> Blocked\n\n{ACCEPT}", f"{ACCEPT} as agreed"],
)
def test_an_acceptance_counts_on_a_line_of_its_own(api, github, body):
    github.comment(body)
    assert accepted_by(api) == "maintainer"


@pytest.mark.parametrize(
    "body",
    [
        f"> {ACCEPT}",
        f"> They said:\n{ACCEPT}",
        f"```\n{ACCEPT}\n```",
        f"~~~\n{ACCEPT}",
        f"    {ACCEPT}",
        f"`{ACCEPT}`",
        f"Type `this\n{ACCEPT}\n` later",
        f"<!--\n{ACCEPT}\n-->",
        f"<blockquote>\n\n{ACCEPT}\n\n</blockquote>",
        f"Do not {ACCEPT}",
        f"{ACCEPT}0",
        "/goldgate accept",
        f"{ACCEPT}\n\n<!-- goldgate: goldgate.toml -->",
    ],
)
def test_a_quoted_or_different_acceptance_does_not_count(api, github, body):
    github.comment(body)
    assert accepted_by(api) is None


@pytest.mark.parametrize(
    ("login", "role", "counts"),
    [
        ("person", "admin", True),
        ("person", "maintain", True),
        ("person", "triage", False),
        ("person", "read", False),
        ("person", None, False),
        (BOT, "write", False),
    ],
)
def test_only_a_person_with_write_permission_accepts(api, github, login, role, counts):
    github.roles = {login: role}
    github.comment(ACCEPT, by=login)
    assert accepted_by(api) == (login if counts else None)


def test_an_edited_comment_does_not_count(api, github):
    github.comment(ACCEPT, edited=True)
    assert accepted_by(api) is None


@pytest.mark.slow
def test_accepting_reruns_the_red_check_and_lapses_when_more_breaks(hosted, github):
    event = hosted.pull(BREAK)
    head = event["pull_request"]["head"]["sha"]
    hosted.gate(event)
    github.add_run(head, "failure")
    latest = github.add_run(head, "failure")
    github.add_run(head, "failure", workflow="lint")

    assert hosted.say(offer(github), by="visitor").result == (0, "skipped")
    assert github.reruns == []
    assert hosted.say(offer(github)).result == (0, "skipped")
    assert github.reruns == [latest]
    again = hosted.gate(event)
    assert (*again.result, again.calls) == (0, "pass", 0)
    assert "maintainer" in github.bodies()[0]

    worse = hosted.pull({PROMPT: BREAK[PROMPT].replace("free", "dear")})
    assert hosted.gate(worse).result == (1, "blocked")


def test_a_refused_rerun_names_the_permission(hosted, github):
    github.add_run(hosted.pull(BREAK)["pull_request"]["head"]["sha"], "failure")
    github.fault = lambda request, serve: refusal() if request.method == "POST" else serve()
    done = hosted.say(ACCEPT)
    assert done.status == 3
    assert "actions: write" in done.log


@pytest.mark.slow
def test_accept_own_is_read_from_the_base(hosted, github):
    hosted.push({"goldgate.toml": SETTINGS + "[gate]\naccept_own = false\n"})
    event = hosted.pull(BREAK | {"goldgate.toml": SETTINGS})
    hosted.gate(event)
    github.comment(offer(github), by="author")
    assert hosted.gate(event).status == 1
    assert "accept_own" in github.bodies()[0]
    github.comment(offer(github))
    assert hosted.gate(event).status == 0


@pytest.mark.parametrize(("files", "result"), [(HARMLESS, (0, "pass")), (BREAK, (1, "blocked"))])
@pytest.mark.slow
def test_run_evaluates_a_fork_for_its_check_to_reuse(
    hosted, github, anthropic, monkeypatch, files, result
):
    monkeypatch.delenv("ANTHROPIC_API_KEY")
    anthropic.agent = lambda body: str(body["system"])
    agent = f'{{ prompt = "{PROMPT}", model = "claude-haiku-5-5" }}'
    judged = {"id": "judged", "input": "Open when?", "rubric": 'It says "nine".'}
    hosted.push(
        {
            "goldgate.toml": f"[suites.shop]\nagent = {agent}\n",
            "evals/cases.jsonl": [*CASES, judged],
        }
    )
    event = hosted.pull(files, fork=True, author="visitor")
    head = event["pull_request"]["head"]["sha"]

    without_secrets = hosted.gate(event)
    assert without_secrets.result == (3, "inconclusive")
    assert f"/goldgate run {head}" in without_secrets.summary
    check = github.add_run(head, "failure")

    key = anthropic.environment["ANTHROPIC_API_KEY"]
    run = hosted.say(f"/goldgate run {head}", anthropic_api_key=key)
    assert run.result == result
    assert (run.workspace.root / PROMPT).read_text() == RULES
    assert len(github.bodies()) == 1
    assert github.reruns == [check]
    assert hosted.gate(event).result == result


def test_run_needs_a_writer_and_the_whole_current_head(hosted, github):
    reviewed = hosted.pull(HARMLESS, fork=True, author="visitor")["pull_request"]["head"]["sha"]
    head = hosted.pull(BREAK, fork=True, author="visitor")["pull_request"]["head"]["sha"]
    github.roles["visitor"] = "read"
    refused = [
        hosted.say(f"/goldgate run {head}", by="visitor"),
        hosted.say(f"/goldgate run {reviewed}"),
        hosted.say(f"/goldgate run {head[:12]}"),
        hosted.say("/goldgate run"),
    ]
    assert [(done.status, done.calls) for done in refused] == [(0, 0), (2, 0), (2, 0), (2, 0)]
    assert github.writes() == []
