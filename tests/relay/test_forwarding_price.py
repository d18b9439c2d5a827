"""Cache marks, pacing and charging in the relay, with the providers' own SDKs as the agent."""

import json
import ssl
import time
import uuid

import anthropic
import openai
import pytest
from msgspec.structs import replace

from goldgate.throttle import Postponed
from tests.relay.rig import FUNCTION
from tests.relay.stage import Stage, until
from tests.standins.caching_model import MODEL, CachingModel
from tests.standins.sampling_model import refusal
from tests.standins.server import RESET, Reply, Server

POLICY = "Be fair to every customer. " * 400
QUESTIONS = [f"Where is order {number}?" for number in range(12)]
# Each client would otherwise load the certificates, which takes longer than its calls.
NO_CERTIFICATES = ssl.SSLContext(ssl.PROTOCOL_TLS_CLIENT)
FIND = [{"name": "find", "input_schema": {"type": "object"}}]


@pytest.fixture
def claude(monkeypatch):
    with CachingModel() as model:
        for name, value in model.environment.items():
            monkeypatch.setenv(name, value)
        yield model


def messages_of(client):
    url, key = (client.variables[f"ANTHROPIC_{name}"] for name in ("BASE_URL", "API_KEY"))
    sdk = anthropic.Anthropic(
        base_url=url,
        api_key=key,
        default_headers=client.headers,
        max_retries=0,
        http_client=anthropic.DefaultHttpxClient(verify=NO_CERTIFICATES),
    )
    return sdk.messages


def asking(system=lambda: POLICY, stream=False):
    """An agent that answers with the usage that it was shown."""

    def act(client):
        api, said = messages_of(client), [{"role": "user", "content": client.question}]
        request = {"model": MODEL, "max_tokens": 99, "system": system(), "tools": FIND}
        while True:
            if stream:
                with api.stream(**request, messages=said) as events:
                    reply = events.get_final_message()
            else:
                reply = api.create(**request, messages=said)
            if reply.stop_reason != "tool_use":
                return reply.usage.model_dump_json()
            call = reply.content[0]
            result = {"type": "tool_result", "tool_use_id": call.id, "content": "found " * 1500}
            said += [
                {"role": "assistant", "content": [call]},
                {"role": "user", "content": [result]},
            ]

    return act


def run(project, act, questions=QUESTIONS, agent=FUNCTION):
    stage = Stage(project)
    with stage.opened(agent=agent):
        answers = stage.together(act, questions)
    assert [answer.error for answer in answers] == [None] * len(questions)
    return answers, stage.ledger.spending()


@pytest.mark.parametrize("stream", [False, True])
def test_a_burst_writes_the_prompt_once_and_the_agent_sees_no_cache(project, claude, stream):
    answers, (spend,) = run(project, asking(stream=stream))
    assert sum(written > 0 for _, written, _ in claude.usages) == 1
    assert claude.input_bill() < 0.3
    for answer in answers:
        seen = json.loads(answer.output)
        assert seen["input_tokens"] == answer.usage.input_tokens > 2700
        assert seen["cache_read_input_tokens"] == seen["cache_creation_input_tokens"] == 0
    unmarked = sum(answer.cost_usd for answer in answers)
    assert spend.cost_usd < unmarked / 3
    assert spend.cost_usd + spend.saved_usd == pytest.approx(unmarked)
    assert spend.usage.cache_read_tokens == sum(read for _, _, read in claude.usages)


@pytest.mark.slow
def test_a_conversation_reads_its_own_earlier_turns(project, claude):
    claude.turns = 13
    run(project, asking(), QUESTIONS[:4])
    assert max(read for _, _, read in claude.usages) > 10_000
    assert claude.input_bill() < 0.5


def test_a_prompt_that_never_recurs_is_not_made_dearer(project, claude):
    run(project, asking(lambda: uuid.uuid4().hex + POLICY))
    assert claude.input_bill() <= 1.025


def test_an_agents_own_marks_are_left_alone_and_written_once(project, claude):
    own = [{"type": "text", "text": POLICY, "cache_control": {"type": "ephemeral"}}]
    answers, (spend,) = run(project, asking(lambda: own))
    assert {request.body.count(b"cache_control") for request in claude.requests} == {1}
    assert sum(written > 0 for _, written, _ in claude.usages) == 1
    assert sum(bool(json.loads(a.output)["cache_read_input_tokens"]) for a in answers) == 11
    assert spend.saved_usd == 0


def test_marks_can_be_turned_off(project, claude):
    run(project, asking(), QUESTIONS[:4], agent=replace(FUNCTION, cache=False))
    assert not any(claude.marked)


@pytest.mark.slow
def test_a_gateway_that_refuses_marks_gets_the_call_as_it_came_and_soon_no_more(project, claude):
    claude.refuses_marks = True
    stage = Stage(project)
    with stage.opened():
        answers = [stage.trial(asking(), question=each) for each in QUESTIONS]
    assert not any(call.error for answer in answers for call in answer.model_calls)
    assert len(claude.usages) == 12 and 0 < sum(claude.marked) <= 3


@pytest.mark.slow
def test_marking_stops_where_nothing_is_ever_read_back(project, claude):
    claude.keeps = False
    stage = Stage(project)
    with stage.opened():
        for question in QUESTIONS:
            stage.trial(asking(), question=question)
    assert any(claude.marked) and not any(claude.marked[-5:])


def test_a_marked_call_is_recorded_as_the_agent_wrote_it(project, claude):
    answers, _ = run(project, asking(), QUESTIONS[:4])
    assert any(claude.marked)
    paid, stage = len(claude.requests), Stage(project)
    with stage.opened(*answers):
        again = stage.together(asking(), QUESTIONS[:4], *answers)
    assert len(claude.requests) == paid
    assert [answer.output for answer in again] == [answer.output for answer in answers]


@pytest.mark.slow
def test_calls_wait_for_the_tokens_that_the_headers_allow(project, claude):
    claude.limit, claude.latency, stage = 1_500_000, 0, Stage(project)
    act = asking(lambda: uuid.uuid4().hex + POLICY)
    with stage.opened():
        claude.use_up_the_limit(but=3000)
        # In turn, as the calls of a burst may overtake each other. `tests/llm` has the bursts.
        answers = [stage.trial(act) for _ in range(12)]
    assert not any(answer.error for answer in answers)
    assert claude.limited == 0


USAGE = {"prompt_tokens": 1000, "completion_tokens": 100, "total_tokens": 1100}


def chunks(request, gives_usage):
    base = {"id": "c", "object": "chat.completion.chunk", "model": request.json["model"]}
    choice = {"index": 0, "delta": {"content": "Hello " * 100}, "finish_reason": "stop"}
    events = [base | {"choices": [choice]}]
    if gives_usage and request.json.get("stream_options"):
        events = [events[0] | {"usage": None}, base | {"choices": [], "usage": USAGE}]
    lines = [*(f"data: {json.dumps(each)}\n\n".encode() for each in events), b"data: [DONE]\n\n"]
    slowly = (time.sleep(0.05) or line for line in lines)
    return Reply(slowly, headers={"content-type": "text/event-stream"})


def streamed(project, monkeypatch, model, gives_usage=True):
    def act(client):
        said = [{"role": "user", "content": "Hi " * 1000}]
        stream = sdk_of(client).chat.completions.create(model=model, messages=said, stream=True)
        with stream:  # it hangs up on the last chunk that it knows of
            return next(c.choices[0].delta.content for c in stream if c.choices[0].finish_reason)

    with Server(lambda request: chunks(request, gives_usage)) as server:
        monkeypatch.setenv("OPENAI_BASE_URL", f"{server.url}/v1")
        monkeypatch.setenv("OPENAI_API_KEY", "stand-in-key-77ab")
        (answer,), (spend,) = run(project, act, ["Hi"])
    return answer, spend


@pytest.mark.parametrize("model", ["gpt-4o", "openai/gpt-4o"])
def test_a_stream_is_asked_for_its_usage_which_the_agent_does_not_get(project, monkeypatch, model):
    answer, spend = streamed(project, monkeypatch, model)
    assert answer.cost_usd == spend.cost_usd == pytest.approx(0.0035) and not spend.is_estimate


def test_a_stream_that_gives_no_usage_is_charged_by_its_size(project, monkeypatch):
    answer, spend = streamed(project, monkeypatch, "gpt-4o", gives_usage=False)
    assert answer.cost_usd is None and spend.is_estimate
    assert (spend.usage.input_tokens, spend.usage.output_tokens) == pytest.approx((770, 150), 0.05)


def test_a_model_with_no_price_is_charged_at_the_default(project, monkeypatch):
    answer, spend = streamed(project, monkeypatch, "house-model")
    assert answer.cost_usd is None and spend.is_estimate
    assert spend.cost_usd == pytest.approx((1000 * 5 + 100 * 25) / 1e6)


def test_what_is_cached_only_because_a_case_is_repeated_is_no_part_of_the_agents_cost(
    project, claude
):
    def act(client):
        own = {
            "type": "text",
            "text": client.question * 400,
            "cache_control": {"type": "ephemeral"},
        }
        request = {"model": MODEL, "max_tokens": 9, "system": POLICY}
        messages_of(client).create(**request, messages=[{"role": "user", "content": [own]}])
        return "Done."

    answers, (spend,) = run(project, act, QUESTIONS[:1] * 3)
    costs = [answer.cost_usd for answer in answers]
    assert min(costs) == pytest.approx(max(costs), rel=0.02) and spend.cost_usd < sum(costs) / 2


@pytest.mark.slow
def test_a_trial_whose_agent_hangs_up_on_a_call_that_was_held_back_is_void(project, claude):
    claude.latency = 60
    own = [{"type": "text", "text": POLICY, "cache_control": {"type": "ephemeral"}}]

    def act(client):
        is_second = client.question == QUESTIONS[1]
        until(lambda: claude.requests or not is_second)
        api, said = messages_of(client), [{"role": "user", "content": client.question}]
        try:
            api.create(
                model=MODEL, max_tokens=9, system=own, messages=said, timeout=1.5 - is_second
            )
        except anthropic.APITimeoutError:
            claude.latency = 0
            api.create(model=MODEL, max_tokens=9, system="Be quick.", messages=said)
        return "Done."

    stage = Stage(project)
    with stage.opened(), pytest.raises(Postponed):
        stage.together(act, QUESTIONS[:2])


@pytest.mark.slow
def test_a_request_larger_than_a_whole_limit_is_refused_and_holds_no_other_up(project, claude):
    claude.limit = 2000

    def act(client):
        with pytest.raises(anthropic.RateLimitError):
            asking()(client)
        return "Refused."

    answers, _ = run(project, act, QUESTIONS[:4])
    assert claude.limited <= 8 and all(each.model_calls[0].is_recorded for each in answers)


def charged(stage, model, path, request, *replies):
    model.faults += map(Reply, replies)
    stage.play(lambda client: str(client.post(path, request)))
    return sum(spend.cost_usd for spend in stage.ledger.spending())


def test_a_dearer_tier_and_web_searches_are_charged(stage, model):
    usage = {"input_tokens": 1000, "output_tokens": 100}
    reply = {"object": "response", "model": "gpt-5", "output": [], "usage": usage}
    request = {"model": "gpt-5", "input": "Hi"}
    plain = charged(stage, model, "/responses", request, reply)
    priority = charged(stage, model, "/responses", request | {"service_tier": "priority"}, reply)
    searched = reply | {"output": [{"type": "web_search_call", "id": "ws_1"}] * 2}
    assert priority == pytest.approx(2 * plain)
    assert charged(stage, model, "/responses", request, searched) == pytest.approx(plain + 0.02)


def sdk_of(client):
    url, key = (client.variables[f"OPENAI_{name}"] for name in ("BASE_URL", "API_KEY"))
    http = openai.DefaultHttpxClient(verify=NO_CERTIFICATES)
    return openai.OpenAI(
        base_url=url, api_key=key, default_headers=client.headers, http_client=http
    )


def test_a_transcription_is_charged_by_its_length(project, monkeypatch):
    def act(client):
        return sdk_of(client).audio.transcriptions.create(model="whisper-1", file=b"RIFF").text

    said = {"text": "Hello", "usage": {"type": "duration", "seconds": 600}}
    with Server(lambda request: Reply(said)) as server:
        monkeypatch.setenv("OPENAI_BASE_URL", f"{server.url}/v1")
        monkeypatch.setenv("OPENAI_API_KEY", "stand-in-key-77ab")
        _, (spend,) = run(project, act, ["Hi"])
    assert spend.cost_usd == pytest.approx(0.06) and not spend.is_estimate


def test_work_in_the_background_is_one_call_however_often_it_is_asked_after(project, monkeypatch):
    waiting = {
        "id": "resp_1",
        "object": "response",
        "model": "gpt-5",
        "status": "queued",
        "output": [],
    }
    done = waiting | {"status": "completed", "usage": {"input_tokens": 8, "output_tokens": 2}}
    replies = iter([waiting, waiting, waiting, done])

    def act(client):
        api = sdk_of(client).responses
        reply = api.create(model="gpt-5", input="Hi", background=True)
        while reply.status == "queued":
            reply = api.retrieve(reply.id)
        return "Done."

    with Server(lambda request: Reply(next(replies))) as server:
        monkeypatch.setenv("OPENAI_BASE_URL", f"{server.url}/v1")
        monkeypatch.setenv("OPENAI_API_KEY", "stand-in-key-77ab")
        _, (spend,) = run(project, act, ["Hi"])
    assert (spend.calls, spend.is_estimate) == (1, False)


SAID = {"choices": [{"message": {"role": "assistant", "content": "Hi"}}]}


@pytest.mark.parametrize(
    ("path", "body", "reply", "calls"),
    [
        ("/files", {}, Reply({"id": "f"}), 0),
        ("/messages/count_tokens", {"model": "gpt-4o"}, Reply({"input_tokens": 9}), 0),
        ("/models/gemini-2.5-flash:countTokens", {}, Reply({"totalTokens": 9}), 0),
        ("/tokens/speech", {"model": "gpt-4o"}, Reply(b"sound"), 1),
        ("/generate", {}, Reply(SAID), 1),
        ("/chat", {"model": "gpt-4o"}, refusal(400, "too long"), 0),
        ("/chat", {"model": "gpt-4o"}, refusal(503, "down"), 0),
        ("/chat", {"model": "gpt-4o"}, RESET, 0),
    ],
)
def test_only_a_call_that_a_model_has_worked_on_is_charged(stage, model, path, body, reply, calls):
    model.faults.append(reply)
    stage.play(lambda client: str(client.send(path, body).read()))
    assert sum(spend.calls for spend in stage.ledger.spending()) == calls


@pytest.mark.parametrize(
    ("asked_for", "answered_as", "charged_as"),
    [
        ("gpt-4o", "gpt-4o-mini", "gpt-4o-mini"),
        ("gpt-4o", "house", "gpt-4o"),
        ("alias", "house", "house"),
    ],
)
def test_a_call_is_priced_as_the_model_that_answered_or_else_as_the_one_asked_for(
    stage, model, asked_for, answered_as, charged_as
):
    reply = SAID | {"model": answered_as, "usage": USAGE}
    charged(stage, model, "/chat/completions", {"model": asked_for}, reply)
    [spend] = stage.ledger.spending()
    assert (spend.model, spend.is_estimate) == (charged_as, charged_as == "house")
