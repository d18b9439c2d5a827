"""The judge on each provider, through its real client."""

import json
import re
import threading
from types import SimpleNamespace
from urllib.parse import unquote

import pytest

from goldgate.llm.faults import account_fault
from goldgate.llm.messages import Reply as ModelReply
from goldgate.llm.providers import BY_PREFIX, PROVIDERS, Provider
from goldgate.records.answers import Usage
from goldgate.records.errors import ServiceDown
from goldgate.records.secret_detection import is_secret_by_name
from goldgate.records.secrets import note_secrets
from tests.judge.judging import CHEAP, Bench, item, items
from tests.standins.anthropic import error
from tests.standins.other_providers import PASS, candidate, completion, google_error
from tests.standins.server import HANG, Reply

GEMINI = "gemini:gemini-2.5-flash"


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


def test_a_local_openai_server_needs_no_key_and_has_the_default_price(project, openai):
    bench = only(project, "openai:local")
    assert bench.grade().graded_by == "openai:local"
    body = openai.requests[0].json
    assert [turn["role"] for turn in body["messages"]] == ["system", "user"]
    assert body["response_format"]["json_schema"]["strict"]
    (spend,) = bench.ledger.spending()
    assert (spend.usage, spend.is_estimate) == (Usage(30, 9, cache_read_tokens=20), True)
    assert spend.cost_usd == pytest.approx((50 * 5 + 9 * 25) / 1e6)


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


class Parrot:
    def __init__(self, provider, environment):
        self.reply = json.dumps(completion(environment["PARROT_SAYS"]).body)

    async def send(self, model, request):
        return ModelReply.read(self.reply)

    async def close(self):
        pass


def test_a_provider_is_one_client_and_one_registration(project, monkeypatch):
    monkeypatch.setitem(BY_PREFIX, "parrot", Provider("Parrot", client=f"{__name__}:Parrot"))
    monkeypatch.setenv("PARROT_SAYS", PASS)
    bench = only(project, "parrot:grey")
    assert (bench.grade().status, bench.ledger.spending()[0].model) == ("pass", "parrot:grey")


@pytest.mark.parametrize("key", [key for provider in PROVIDERS for key in provider.keys])
def test_every_providers_key_is_a_secret_by_its_name(key):
    assert is_secret_by_name(key, "plain-looking-value")


def test_gemini_judges_by_a_schema_and_its_thinking_is_paid_for(project, gemini):
    gemini.replies.append(candidate({"text": "Hmm.", "thought": True}, {"text": PASS}))
    bench = only(project, GEMINI)
    assert bench.grade().status == "pass"
    assert gemini.requests[0].path == "/v1beta/models/gemini-2.5-flash:generateContent"
    (body,) = gemini.answered
    assert "verdict" in body["generationConfig"]["responseJsonSchema"]["required"]
    assert body["systemInstruction"]["parts"][0]["text"].startswith("You grade")
    assert bench.cost == pytest.approx(1000 * 0.3e-6 + 100 * 2.5e-6)


@pytest.mark.parametrize("key", ["", "wrong"])
def test_a_missing_or_bad_gemini_key_is_named(project, gemini, monkeypatch, key):
    monkeypatch.setenv("GEMINI_API_KEY", key)
    with pytest.raises(ServiceDown, match="GEMINI_API_KEY"):
        only(project, GEMINI).grade()


def test_geminis_wait_is_read_from_the_body(project, gemini):
    quota = google_error(429, "RESOURCE_EXHAUSTED", "Quota exceeded", {"retryDelay": "3600s"})
    gemini.replies.append(quota)
    with pytest.raises(ServiceDown, match="asks for a wait of 3600 s"):
        only(project, GEMINI).grade()


def test_a_key_for_several_workspaces_is_told_which(project, anthropic, monkeypatch):
    serve, refusal = anthropic.handle, error(400, "anthropic-workspace-id header is required")
    anthropic.handle = lambda request: (
        serve(request) if request.headers.get("anthropic-workspace-id") == "wrkspc_1" else refusal
    )
    with pytest.raises(ServiceDown, match="set `ANTHROPIC_WORKSPACE_ID`"):
        Bench(project).grade()
    monkeypatch.setenv("ANTHROPIC_WORKSPACE_ID", "wrkspc_1")
    assert Bench(project).grade().status == "pass"


@pytest.mark.parametrize(
    ("reply", "advice"),
    [
        (error(400, code="organization_on_hold"), "refuses the account"),
        (error(400, code="cmek_key_disabled"), "refuses the account"),
        (error(400, code="linked_billing_required"), "add credit"),
        (Reply({"error": {"code": "insufficient_quota"}}, 429), "add credit"),
        (Reply("<html>", 401), "check the key"),
        (google_error(400, "FAILED_PRECONDITION", "User location is not supported"), "account"),
        (error(400, "tools.0.input_schema: workspace_id is not valid"), None),
        (error(404, "model: claude-opsu"), None),
        (error(429, "rate limit"), None),
        (error(500, "the credit balance service is down"), None),
    ],
)
def test_an_accounts_fault_is_told_from_a_requests(reply, advice):
    fault = account_fault(reply.status, json.dumps(reply.body).encode())
    assert advice in fault if advice else fault is None


def test_a_key_in_an_error_is_masked_before_the_message_is_cut():
    note_secrets([("API_KEY", key := "made-up-key-" + "a1b2" * 10)])
    assert key[:16] not in account_fault(401, {"error": {"message": f"{'x' * 280} {key}"}})


VERTEX_POLICY = "constraints/vertexai.allowedPartnerModelFeatures violated: structured_outputs"


@pytest.mark.parametrize(
    "refusal",
    [
        Reply({"message": "output_config.format: Extra inputs are not permitted"}, 400),
        Reply([google_error(400, "FAILED_PRECONDITION", VERTEX_POLICY).body], 400),
        google_error(403, "PERMISSION_DENIED", VERTEX_POLICY),
    ],
)
def test_a_service_without_structured_output_is_asked_in_words(project, anthropic, refusal):
    serve = anthropic.handle
    anthropic.handle = lambda sent: refusal if "output_config" in sent.json else serve(sent)
    grades = Bench(project, concurrency=1).grade_all(items(1) + items(6))
    assert {(grade.status, grade.graded_by) for grade in grades} == {("pass", CHEAP)}
    assert '"enum": ["pass", "fail"]' in anthropic.answered[0]["system"]


def test_one_bad_request_does_not_cost_the_others_their_schema(project, anthropic):
    anthropic.judge = lambda asked: error(400, "too long") if asked.answer == "huge" else True

    async def in_turn(judge):
        return [(await judge.grade(*one)).status for one in (item("huge"), item())]

    assert Bench(project).run(in_turn) == ["error", "pass"]
    assert "output_config" in anthropic.answered[0]


def refusal(status, message):
    return Reply({"error": {"message": message}}, status)


@pytest.mark.parametrize(
    ("model", "refuses", "cap"),
    [
        ("llama3.2", {}, "max_tokens"),  # Ollama ignores the other name
        ("mistral-large", {"max_completion_tokens": refusal(422, "extra input")}, "max_tokens"),
        ("gpt-5", {"max_tokens": refusal(400, "Unsupported parameter")}, "max_completion_tokens"),
        ("our-deployment", {"max_tokens": Reply("Bad Request", 400)}, "max_completion_tokens"),
        ("deepseek-chat", {"response_format": refusal(400, "type is unavailable")}, "max_tokens"),
    ],
)
def test_each_server_is_asked_in_a_way_that_it_takes(project, openai, model, refuses, cap):
    openai.refuses = refuses

    async def in_turn(judge):
        first = await judge.grade(*item())
        openai.requests.clear()
        return first.status, (await judge.grade(*item("Another refund."))).status

    assert only(project, f"openai:{model}").run(in_turn) == ("pass", "pass")
    assert [request.json[cap] for request in openai.requests] == [4000]


def test_a_small_servers_slow_first_answer_is_waited_for(project, openai, monkeypatch):
    monkeypatch.setattr("goldgate.llm.endpoint.QUIET", 0.02)
    serve, one_slot = openai.handle, threading.Lock()

    def handle(request):
        with one_slot:
            openai.closing.wait(0 if openai.answered else 0.5)  # it loads the model
            return serve(request)

    openai.handle = handle
    assert {grade.status for grade in only(project, "openai:local").grade_all(items(3))} == {"pass"}


def test_a_small_server_that_hangs_is_still_given_up(project, openai, monkeypatch):
    monkeypatch.setattr("goldgate.llm.endpoint.QUIET", 0.02)
    openai.handle = lambda _: HANG
    with pytest.raises(ServiceDown) as down:
        Bench(project, cheap="openai:x", strict="openai:x", timeout=0.2).grade_all(items(40))
    assert re.search("silent for|always took more", str(down.value))
