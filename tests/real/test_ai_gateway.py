"""AI SDK apps that call Vercel's AI Gateway, and say nothing of its address."""

import json
from functools import partial

import pytest

from goldgate.agents.kinds import CommandAgent, HttpAgent, NodeAgent
from goldgate.records.answers import Usage
from goldgate.records.cases import Stimulus
from goldgate.records.errors import NoKey, ServiceDown
from tests.real.conftest import CACHE
from tests.real.packages import installed, node_packages
from tests.real.test_failed_tools import PACKAGES
from tests.relay.rig import Rig, replayed
from tests.standins.more_apis import AiGateway
from tests.standins.sampling_model import KEY, refusal

pytestmark = pytest.mark.real

GUARD = """
const plainFetch = fetch;
globalThis.fetch = async (resource, options) => {
  const url = String(resource.url ?? resource);
  if (!url.startsWith("http://127.0.0.1:")) throw new Error(`${url} is not on loopback`);
  return plainFetch(resource, options);
};
"""
APP = """
import { embed, gateway, generateText, stepCountIs, streamText, tool } from "ai";
import { z } from "zod";
const execute = ({ order }) => `${order} has shipped`;
const tools = { look_up: tool({ inputSchema: z.object({ order: z.string() }), execute }) };
export async function answer(prompt) {
  if (prompt.includes("credits")) await gateway.getCredits(), await gateway.getAvailableModels();
  if (prompt.includes("embed")) await embed({ model: "openai/text-embedding-3-small", value: "a" });
  const name = process.env.MODEL ?? "openai/gpt-5";
  const [ask, model] = prompt.startsWith("S") ? [streamText, gateway(name)] : [generateText, name];
  const options = { model, system: "Be brief.", prompt, tools, stopWhen: stepCountIs(3) };
  try {
    return await (await ask({ ...options, maxRetries: 0 })).text;
  } catch {
    return "Sorry.";
  }
}
"""
COMMAND = """
import { json } from "node:stream/consumers";
import { answer } from "./app.mjs";
console.log(await answer((await json(process.stdin)).input));
"""
SERVER = """
import { createServer } from "node:http";
import { json } from "node:stream/consumers";
import { answer } from "./app.mjs";
const serve = async (request, response) => response.end(await answer((await json(request)).input));
createServer(serve).listen(process.env.PORT, "127.0.0.1");
"""
FUNCTION = NodeAgent(node="app.mjs:answer")
AGENTS = {
    "node": FUNCTION,
    "command": CommandAgent(command="node command.mjs"),
    "start": HttpAgent(url="http://localhost:$PORT/", start="node server.mjs"),
}
INPUTS = ["Where is order 1?", "Stream order 2, please."]
TOKEN = f"{KEY}.eyJleHAiOjk5OTk5OTk5OTl9.signed"


@pytest.fixture(params=PACKAGES)
def gateway(request, project, program, monkeypatch):
    folder = CACHE / f"ai-sdk-{request.param}"
    installed(folder, program, partial(node_packages, PACKAGES[request.param].split()))
    files = {"app.mjs": APP, "command.mjs": COMMAND, "server.mjs": SERVER, "guard.cjs": GUARD}
    project.commit(files | {".gitignore": "node_modules\n"})
    (project.root / "node_modules").symlink_to(folder / "node_modules")
    monkeypatch.setenv("NODE_OPTIONS", f"--require {json.dumps(str(project.root / 'guard.cjs'))}")
    with AiGateway() as server:
        for name, value in server.environment.items():
            monkeypatch.setenv(name, value)
        yield server


@pytest.mark.parametrize("kind", AGENTS)
def test_its_calls_are_read_and_then_replayed_with_no_key(project, gateway, kind, monkeypatch):
    rig = Rig(project)
    live = rig.ask(INPUTS, agent=AGENTS[kind])
    for order, answer in zip("12", live, strict=True):
        [call] = answer.calls
        assert (call.name, call.args) == ("look_up", {"order": order})
        assert call.result == f"{order} has shipped" and answer.output.startswith(call.result)
        assert (answer.model, answer.usage) == ("openai/gpt-5", Usage(100, 40, 80, 20))
    assert gateway.calls == 4

    monkeypatch.delenv("AI_GATEWAY_API_KEY")
    monkeypatch.setenv("VERCEL_DEPLOYMENT_ID", "another")
    again = rig.ask(INPUTS, live, AGENTS[kind])
    assert [(a.output, a.calls) for a in again] == [(a.output, a.calls) for a in live]
    assert [replayed(each) for each in again] == [["exact"] * 2] * 2
    assert len(gateway.requests) == 4


def test_a_token_from_vercel_serves_as_a_key(project, gateway, monkeypatch):
    monkeypatch.delenv("AI_GATEWAY_API_KEY")
    monkeypatch.setenv("VERCEL_OIDC_TOKEN", TOKEN)
    rig = Rig(project)
    [live] = rig.ask(INPUTS[:1], agent=FUNCTION)
    monkeypatch.delenv("VERCEL_OIDC_TOKEN")
    assert replayed(rig.ask(INPUTS[:1], [live], FUNCTION)[0]) == ["exact"] * 2
    assert isinstance(rig.ask(INPUTS[1:], [live], FUNCTION)[0], NoKey)
    monkeypatch.setenv("AI_GATEWAY_API_KEY", KEY)
    assert replayed(rig.ask(INPUTS[:1], [live], FUNCTION)[0]) == ["exact"] * 2


def test_another_model_is_asked_anew(project, gateway, monkeypatch):
    rig = Rig(project)
    live = rig.ask(INPUTS[:1], agent=FUNCTION)
    monkeypatch.setenv("MODEL", "anthropic/claude-haiku-5.5")
    [other] = rig.ask(INPUTS[:1], live, FUNCTION)
    assert (other.model, replayed(other)) == ("anthropic/claude-haiku-5.5", [None] * 2)


def test_embeddings_are_counted_and_metadata_is_not(project, gateway):
    [answer] = Rig(project).ask(["Order 1, credits and embed"], agent=FUNCTION)
    assert [(call.model, call.usage) for call in answer.model_calls[:3]] == [
        (None, None),
        (None, None),
        ("openai/text-embedding-3-small", Usage(7)),
    ]
    assert (answer.model, len(answer.calls)) == ("openai/gpt-5", 1)


def test_an_apology_for_a_failed_call_is_no_answer(project, gateway):
    async def trials(runner):
        async def error(question):
            return (await runner.ask(Stimulus(question))).error

        gateway.ending = lambda events: events[:-1]
        assert "ended before the reply was complete" in await error("Stream 1")
        failure = {"type": "error", "error": {"message": "overloaded"}}
        gateway.ending = lambda events: [events[0], failure]
        assert "overloaded" in await error("Stream 2")
        gateway.faults.extend([refusal(500, "broken")] * 9)
        assert "HTTP 500: broken" in await error("Order 3")
        gateway.faults.clear()
        gateway.faults.append(refusal(402, "no funds"))
        with pytest.raises(ServiceDown, match="spend limit"):
            await error("Order 4")

    Rig(project).run(trials, FUNCTION)
