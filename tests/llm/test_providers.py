"""Bedrock, Vertex and OpenAI-compatible judges, through their real clients."""

import json
from types import SimpleNamespace
from urllib.parse import unquote

import pytest

from goldgate.records.answers import Usage
from goldgate.records.errors import ServiceDown
from tests.judge.judging import Bench, item
from tests.standins.server import Reply, Server

PASS = json.dumps({"reason": "fine", "verdict": "pass", "confidence": "high"})


def completion(content=PASS, finish="stop", refusal=None):
    choice = {"message": {"content": content, "refusal": refusal}, "finish_reason": finish}
    usage = {"prompt_tokens": 50, "completion_tokens": 9}
    usage["prompt_tokens_details"] = {"cached_tokens": 20}
    return Reply({"model": "local", "choices": [choice], "usage": usage})


@pytest.fixture
def openai(monkeypatch):
    with Server(lambda _: completion()) as server:
        monkeypatch.setenv("OPENAI_BASE_URL", f"{server.url}/v1")
        yield server


def only(project, model):
    return Bench(project, cheap=model, strict=model)


def test_bedrock_is_reached_with_a_signed_request(project, anthropic, monkeypatch):
    settings = {"REGION": "us-east-1", "ACCESS_KEY_ID": "test", "SECRET_ACCESS_KEY": "test"}
    for name, value in settings.items():
        monkeypatch.setenv(f"AWS_{name}", value)
    monkeypatch.delenv("AWS_BEARER_TOKEN_BEDROCK", raising=False)
    monkeypatch.setenv("ANTHROPIC_BEDROCK_BASE_URL", anthropic.url)
    anthropic.handle = lambda request: anthropic.reply_to(as_direct(request))
    bench = only(project, "bedrock:us.anthropic.claude-haiku-5-5")
    assert bench.grade().status == "pass"
    (request,) = anthropic.requests
    assert unquote(request.path) == "/model/us.anthropic.claude-haiku-5-5/invoke"
    assert request.headers["authorization"].startswith("AWS4-HMAC-SHA256 Credential=test/")
    assert bench.cost > 0


def test_vertex_is_reached_with_googles_token(project, anthropic, monkeypatch):
    # The real search for credentials, and their refresh, would leave this machine.
    found = SimpleNamespace(token="a-token", expired=False, refresh=lambda _: None)
    monkeypatch.setattr("google.auth.default", lambda **_: (found, "shop"))
    monkeypatch.setenv("CLOUD_ML_REGION", "us-east5")
    monkeypatch.setenv("ANTHROPIC_VERTEX_PROJECT_ID", "shop")
    monkeypatch.setenv("ANTHROPIC_VERTEX_BASE_URL", anthropic.url)
    anthropic.handle = lambda request: anthropic.reply_to(as_direct(request))
    assert only(project, "vertex:claude-haiku-5-5").grade().status == "pass"
    (request,) = anthropic.requests
    assert request.path.startswith("/projects/shop/locations/us-east5/publishers/anthropic/")
    assert request.headers["authorization"] == "Bearer a-token"


def as_direct(request):
    body = request.json | {"model": "claude-haiku-5-5"}
    del body["anthropic_version"]
    return body


def test_a_cloud_that_is_not_set_up_says_what_it_needs(project, monkeypatch):
    monkeypatch.delenv("CLOUD_ML_REGION", raising=False)
    with pytest.raises(ServiceDown, match=r"Vertex AI cannot be used .*CLOUD_ML_REGION"):
        only(project, "vertex:claude-haiku-5-5").grade()


def test_a_local_openai_server_needs_no_key_and_has_no_price(project, openai):
    bench = only(project, "openai:local")
    assert bench.grade().graded_by == "openai:local"
    body = openai.requests[0].json
    assert [turn["role"] for turn in body["messages"]] == ["system", "user"]
    assert body["response_format"]["json_schema"]["strict"]
    (spend,) = bench.ledger.spending()
    assert (spend.usage, spend.cost_usd) == (Usage(30, 9, cache_read_tokens=20), None)


@pytest.mark.parametrize("reply", [completion(finish="length"), completion(refusal="No.")])
def test_openais_stop_reasons_are_honoured(project, openai, reply):
    openai.handle = lambda _: reply
    assert only(project, "openai:local").grade().status == "error"
    assert len(openai.requests) == 2


def test_openais_spent_quota_is_not_retried(project, openai):
    openai.handle = lambda _: Reply({"error": {"code": "insufficient_quota"}}, 429)
    with pytest.raises(ServiceDown, match="spend limit"):
        only(project, "openai:local").grade()


def test_a_rung_without_batches_is_asked_directly(project, openai, anthropic):
    openai.handle = lambda _: completion(PASS.replace("high", "low"))
    bench = Bench(project, cheap="openai:local")
    bench.run(lambda judge: judge.prefetch([item()], [], lambda _: None))
    assert (len(openai.requests), len(anthropic.batches)) == (1, 1)
