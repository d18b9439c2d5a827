"""A job that has no key, on what the results branch holds."""

import pytest

from tests.github.hosted import APP, BREAK, GATE, PROMPT, Hosted

SETTINGS = '[suites.shop]\nagent = { python = "app:answer" }\n'
AGENT = f"""
import json, os, urllib.request

def answer(question):
    messages = [{{"role": "user", "content": question}}]
    body = {{"model": "claude-haiku-5-5", "system": open("{PROMPT}").read(), "messages": messages}}
    key = os.environ["ANTHROPIC_API_KEY"]
    request = urllib.request.Request(
        os.environ["ANTHROPIC_BASE_URL"] + "/v1/messages",
        json.dumps(body | {{"max_tokens": 100}}).encode(),
        {{"authorization": f"Bearer {{key}}", "anthropic-version": "2026-10-21"}},
    )
    return json.load(urllib.request.urlopen(request))["content"][-1]["text"]
"""


@pytest.mark.slow
def test_a_fork_passes_by_replay_and_is_told_when_that_is_not_enough(
    tmp_path, github, anthropic, monkeypatch
):
    anthropic.agent = lambda body: str(body["system"])
    hosted = Hosted(tmp_path, github)
    hosted.push(APP | GATE | {"goldgate.toml": SETTINGS, "app.py": AGENT})
    recorded = hosted.record()
    assert recorded.result == (0, "pass"), recorded.log
    monkeypatch.delenv("ANTHROPIC_API_KEY")
    anthropic.requests.clear()

    refactored = {"app.py": AGENT.replace("question", "asked")}
    done = hosted.gate(hosted.pull(refactored, fork=True))
    assert (*done.result, anthropic.requests) == (0, "pass", []), done.log
    assert "no secrets" not in done.summary

    event = hosted.pull(BREAK, fork=True)
    done = hosted.gate(event)
    assert done.result == (3, "inconclusive")
    assert f"/goldgate run {event['pull_request']['head']['sha']}" in done.summary
