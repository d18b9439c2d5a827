"""Which of OpenAI's two APIs a model is asked through, and what Responses is sent."""

import asyncio
import json

import pytest

from goldgate.agents.simulated_user import UserModel
from goldgate.config.environment import Environment
from goldgate.config.settings import JudgeSettings
from goldgate.llm.endpoint import CallOptions, Models
from goldgate.llm.ledger import Ledger
from goldgate.llm.messages import Reply as ModelReply
from goldgate.records.answers import Usage
from goldgate.records.cases import Stimulus
from goldgate.records.errors import ServiceDown
from tests.agents.test_prompt import FOUND, HELLO, SCHEMA, WHERE, ask
from tests.judge.judging import Bench, item
from tests.standins.other_providers import OpenAI, completion, openai_error, response
from tests.standins.server import Reply, Server

GPT = "openai:gpt-5"
THOUGHT = {"type": "reasoning", "id": "rs_1", "summary": [], "encrypted_content": "c2VjcmV0"}
CALL = {"type": "function_call", "id": "fc_1", "call_id": "call_1", "name": "lookup"}
CALL["arguments"] = '{"id": "7"}'


@pytest.fixture
def server(monkeypatch):
    with OpenAI() as server:
        monkeypatch.setenv("OPENAI_BASE_URL", f"{server.url}/v1")
        yield server


def paths(server):
    return [request.path.rpartition("/")[2] for request in server.requests]


def test_a_tool_loop_sends_its_reasoning_back_whole(project, server):
    server.replies += [response(THOUGHT, CALL), response(text="In Köln.")]
    answer = ask(project, WHERE, model=GPT)
    assert (answer.output, answer.tool_calls, answer.error) == ("In Köln.", (FOUND,), None)
    assert answer.usage == Usage(60, 18, cache_read_tokens=40) and answer.cost_usd > 0
    assert paths(server) == ["responses"] * 2
    last = server.answered[-1]
    result = {"type": "function_call_output", "call_id": "call_1", "output": FOUND.result}
    assert last["input"][0] == {"role": "system", "content": "Be brief."}
    assert last["input"][2:] == [THOUGHT, CALL, result]
    assert (last["store"], last["include"]) == (False, ["reasoning.encrypted_content"])
    (tool,) = last["tools"]
    assert (tool["parameters"], tool["strict"]) == (SCHEMA, False)


def test_a_cases_own_calls_and_images_are_translated(project, server):
    image = {"type": "image", "source": {"type": "base64", "media_type": "image/png", "data": "AA"}}
    messages = [
        {"role": "user", "content": [{"type": "text", "text": "Look."}, image]},
        {"role": "assistant", "content": [{"type": "tool_use", "id": "a", "name": "lookup"}]},
        {"role": "user", "content": [{"type": "tool_result", "tool_use_id": "a", "content": "x"}]},
    ]
    assert ask(project, Stimulus(messages=messages), model="openai:gpt-4.1").error is None
    (body,) = server.answered
    _, question, call, result = body["input"]
    assert question["content"] == [
        {"type": "input_text", "text": "Look."},
        {"type": "input_image", "image_url": "data:image/png;base64,AA", "detail": "auto"},
    ]
    assert (call["name"], call["arguments"], result["output"]) == ("lookup", "{}", "x")
    assert "include" not in body


def test_options_in_chats_spelling_are_translated(project, server):
    named = {"name": "reply", "schema": SCHEMA}
    options = {
        "reasoning_effort": "low",
        "reasoning": {"summary": "auto"},
        "verbosity": "low",
        "response_format": {"type": "json_schema", "json_schema": named},
        "tool_choice": {"type": "function", "function": {"name": "lookup"}},
        "max_completion_tokens": 900,
    }
    assert ask(project, HELLO, model=GPT, options=options).error is None
    (body,) = server.answered
    assert body["reasoning"] == {"summary": "auto", "effort": "low"}
    assert body["text"] == {"verbosity": "low", "format": {"type": "json_schema", **named}}
    assert body["tool_choice"] == {"type": "function", "name": "lookup"}
    assert body["max_output_tokens"] == 900


def test_an_option_that_only_chat_has_goes_to_chat(project, server):
    assert ask(project, HELLO, model=GPT, tools=None, options={"seed": 1}).error is None
    assert (paths(server), server.answered[0]["seed"]) == (["completions"], 1)


def test_a_judge_is_held_to_its_schema(project, server):
    assert Bench(project, cheap=GPT).grade().graded_by == GPT
    form = server.answered[0]["text"]["format"]
    assert (form["type"], form["strict"]) == ("json_schema", True)
    assert "verdict" in form["schema"]["required"]


def test_a_reply_that_is_cut_short_is_no_answer(project, server):
    cut = {"status": "incomplete", "incomplete_details": {"reason": "max_output_tokens"}}
    server.replies.append(response(THOUGHT, **cut))
    assert "cut short by `max_tokens`" in ask(project, HELLO, model=GPT).error


def test_a_gateways_name_for_a_model_that_needs_responses_gets_there(project, server):
    server.replies += [response(THOUGHT, CALL), response(text="In Köln.")]
    assert ask(project, WHERE, model="openai:house-model").output == "In Köln."
    assert paths(server) == ["completions", "completions", "responses", "responses"]


@pytest.mark.parametrize(
    "lack",
    [
        Reply("Not Found", 404),
        Reply("", 405),
        openai_error(400, "This model does not support Responses"),
        openai_error(401, "Missing scopes: api.responses.write"),
        openai_error(500, "not implemented"),
        Reply("<html>"),
    ],
)
def test_a_server_without_responses_is_asked_through_chat(project, openai, lack):
    openai.elsewhere = lambda _: lack
    assert Bench(project, cheap=GPT, strict=GPT).grade().status == "pass"
    assert paths(openai) == ["responses", "completions"]


def test_a_passing_fault_does_not_move_the_run_to_chat(project, server):
    server.replies.append(openai_error(500, "oops"))

    async def in_turn(judge):
        return [(await judge.grade(*item(text))).status for text in ("a refund", "no refund")]

    assert Bench(project, cheap=GPT).run(in_turn) == ["pass", "pass"]
    assert paths(server) == ["responses", "completions", "responses"]


def test_the_error_shown_is_about_the_request_and_not_the_api(project, server, openai, monkeypatch):
    openai.refuses = {"tools": openai_error(400, "Invalid schema")}
    server.replies.append(openai_error(400, "Invalid schema"))
    for each in (server, openai):
        monkeypatch.setenv("OPENAI_BASE_URL", f"{each.url}/v1")
        files = {"system.md": each.url}
        assert "Invalid schema" in ask(project, HELLO, model=GPT, files=files).error


def test_an_option_that_keeps_tools_from_responses_is_named(project, server):
    assert "Unknown parameter: 'seed'" in ask(project, WHERE, model=GPT, options={"seed": 1}).error


def test_the_simulated_user_is_asked_through_responses(server):
    server.replies.append(response(text="Where is it?"))
    said = [{"role": "user", "content": "Hello"}, {"role": "assistant", "content": "Yes?"}]

    async def next_message():
        async with Models(Ledger(10, 0), Environment.read()) as models:
            return await UserModel(models, JudgeSettings(GPT)).next_message(
                "Find it.", said, 1, None
            )

    assert asyncio.run(next_message()) == "Where is it?"
    roles = [each["role"] for each in server.answered[0]["input"]]
    assert roles == ["system", "user", "assistant", "user"]


@pytest.mark.parametrize("recorded", ["chat", "responses"])
def test_a_reply_from_one_api_is_carried_on_in_the_other(server, recorded):
    call = {"id": "call_1", "function": {"name": "lookup", "arguments": "{}"}}
    reply = completion(None, tool_calls=[call]) if recorded == "chat" else response(THOUGHT, CALL)
    result = {"type": "tool_result", "tool_use_id": "call_1", "content": "x"}
    said = ModelReply.read(json.dumps(reply.body)).as_message()
    request = {"max_tokens": 1, "messages": [said, {"role": "user", "content": [result]}]}

    async def send():
        async with Models(Ledger(10, 0), Environment.read()) as models:
            await models.send(
                GPT if recorded == "chat" else "openai:local", request, CallOptions("agent", 20)
            )

    asyncio.run(send())
    assert paths(server) == ["responses" if recorded == "chat" else "completions"]
    assert json.dumps(server.answered[0]).count("call_1") == 2


@pytest.mark.parametrize(
    "path", ["", "/", "/openai/v1/", "/openai/deployments/x/chat?api-version=1"]
)
def test_azure_is_asked_at_its_v1_endpoint(project, server, monkeypatch, path):
    monkeypatch.setenv("AZURE_OPENAI_ENDPOINT", server.url + path)
    monkeypatch.setenv("AZURE_OPENAI_API_KEY", "azure-key")
    monkeypatch.setenv("OPENAI_ORG_ID", "org-shop")
    assert Bench(project, cheap="azure:our-judge").grade().graded_by == "azure:our-judge"
    (request,) = server.requests
    assert (request.path, request.json["model"]) == ("/openai/v1/responses", "our-judge")
    assert request.headers["api-key"] == "azure-key" and "org-shop" not in request.headers.values()


def test_azures_key_does_not_follow_a_redirect(project, server, monkeypatch):
    with Server(lambda request: Reply("", 307, {"location": server.url + request.path})) as first:
        monkeypatch.setenv("AZURE_OPENAI_ENDPOINT", first.url)
        monkeypatch.setenv("AZURE_OPENAI_API_KEY", "azure-key")
        assert "HTTP 307" in Bench(project, cheap="azure:x", strict="azure:x").grade().reason
    assert not server.requests


def test_azure_says_what_it_needs(project):
    with pytest.raises(ServiceDown, match="needs `AZURE_OPENAI_ENDPOINT` and"):
        Bench(project, cheap="azure:x").grade()
