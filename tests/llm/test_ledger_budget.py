"""The budget, from the command line to the calls that are paid for."""

import pytest

DEAR = {"input_tokens": 150_000, "output_tokens": 7500}  # $0.75 on this model
APP = """\
import json, os, urllib.request

def answer(question):
    body = {"model": "claude-opus-5-6", "max_tokens": 1024}
    body["messages"] = [{"role": "user", "content": question}]
    headers = {"authorization": "Bearer " + os.environ["ANTHROPIC_API_KEY"]}
    headers |= {"anthropic-version": "2026-10-21", "content-type": "application/json"}
    url = os.environ["ANTHROPIC_BASE_URL"] + "/v1/messages"
    sent = urllib.request.Request(url, json.dumps(body).encode(), headers)
    return json.load(urllib.request.urlopen(sent))
"""


@pytest.mark.parametrize("relay", ["true", "false"])
def test_a_dear_suite_stops_long_before_its_budget_is_gone(project, anthropic, relay):
    anthropic.usage, anthropic.latency = DEAR, 0.05
    cases = [{"id": n, "input": f"order {n}", "must_include": "order"} for n in range(60)]
    settings = f'[suites.s]\nagent = {{ python = "app:answer", relay = {relay} }}'
    project.commit({"app.py": APP, "goldgate.toml": settings, "evals/cases.jsonl": cases})
    report = project.json("run")
    assert report["verdict"] == "inconclusive"
    assert "would bring the cost to about $45.00" in report["problems"][0]
    assert report["cost_usd"] == pytest.approx(0.75 * len(anthropic.answered))
    assert report["cost_usd"] <= 5
