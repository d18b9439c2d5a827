"""Agent objects and native results of the current libraries, against a stand-in model."""

import asyncio
import json

import pytest

from goldgate.records.answers import Usage
from goldgate.records.cases import Stimulus
from tests.agents.asking import answer, opened, outcome, turns
from tests.real.test_recipes import AI_SDK, recipe
from tests.standins.sampling_model import refusal

pytestmark = pytest.mark.real

CONTEXT = {"customer": "c-42"}
ORDER = Stimulus("Where is order 7310?", context=CONTEXT)
SHIPPED = "7310 of c-42 has shipped"

PYDANTIC_AI = """
deps = Deps("c-42")
def sync(q):
    return agent.run_sync(q, deps=deps)
async def events(q):
    async with agent.run_stream(q, deps=deps) as run:
        async for text in run.stream_text(delta=True):
            yield text
"""
LANGGRAPH = """
from langgraph.checkpoint.memory import InMemorySaver
from langgraph.checkpoint.sqlite import SqliteSaver
import sqlite3
agent = graph
def made(saver):
    return create_agent("openai:gpt-5", [look_up], system_prompt="Look orders up.",
                        context_schema=Context, checkpointer=saver)
saved = made(InMemorySaver())
on_disk = made(SqliteSaver(sqlite3.connect(":memory:", check_same_thread=False)))
async def factory(config):
    return graph
def sync(q):
    return graph.invoke({"messages": [("user", q)]}, context=Context("c-42"))
def events(q):
    given = {"messages": [("user", q)]}
    return graph.astream(given, context=Context("c-42"), stream_mode="messages")
"""
AGENTS_SDK = """
from agents import Runner
from dataclasses import dataclass
@dataclass
class Customer:
    customer: str
typed = Agent[Customer]("S", instructions="Look orders up.", tools=[look_up], model="gpt-5")
def sync(q):
    return Runner.run_sync(agent, q, context=Customer("c-42"))
async def events(q):
    return Runner.run_streamed(agent, q, context=Customer("c-42"))
"""
AI = """
import { generateText, ToolLoopAgent } from "ai";
const inputSchema = z.object({ order: z.string() });
const execute = async ({ order }) => `${order} of c-42 has shipped`;
const tools = { look_up: { inputSchema, execute } };
const model = openai.chat("gpt-5");
export const agent = new ToolLoopAgent({ model, tools, instructions: "Look orders up." });
const stopWhen = stepCountIs(5);
export const sync = (prompt: string) => generateText({ model, tools, prompt, stopWhen });
export const events = (messages, context) => answer(messages, context).textStream;
export const route = (messages, context) => answer(messages, context).toUIMessageStreamResponse();
"""
LIBRARIES = {
    "pydantic-ai": (PYDANTIC_AI, ["agent"], ["sync"]),
    "LangGraph": (LANGGRAPH, ["agent", "saved", "on_disk", "factory"], ["sync"]),
    "OpenAI Agents SDK": (AGENTS_SDK, ["agent", "typed"], ["sync"]),
    "AI SDK": (AI, ["agent"], ["sync", "answer"]),
}


def with_functions(project, files, work):
    async def run():
        async with opened(project, 'command = "true"', files) as instance:
            functions = await instance.functions()

            async def ask(name, request):
                return await outcome(
                    await functions.load_agent(f"{next(iter(files))}:{name}"), request
                )

            await work(ask)

    asyncio.run(run())


@pytest.mark.parametrize("library", LIBRARIES)
def test_objects_results_and_streams(project, frameworks, latest, model, library):
    more, objects, functions = LIBRARIES[library]
    path, source = next(iter(recipe(library).items()))
    (project.root / "node_modules").symlink_to(latest(*AI_SDK))

    async def work(ask):
        for name in (*objects, *functions):
            found = await ask(name, ORDER)
            assert (found.error, found.output.partition(" (sample")[0]) == (None, SHIPPED), (
                found.log
            )
            assert [(c.name, c.args, c.result) for c in found.calls] == [
                ("look_up", {"order": "7310"}, SHIPPED)
            ]
            assert (found.usage, bool(found.model)) == (Usage(200, 40), True), name
        for name in ("events", "route") if library == "AI SDK" else ("events",):
            assert (await ask(name, ORDER)).output.partition(" (sample")[0] == SHIPPED
        for name in objects:
            first, second = turns("Where is 7310?", "Thanks.", session=name, context=CONTEXT)
            assert [len((await ask(name, each)).calls) for each in (first, second)] == [1, 0]
            seen = model.seen[-1]
            assert (seen.said, seen.results) == (["Where is 7310?", "Thanks."], [SHIPPED]), name
            await ask(name, second.stimulus)  # a history that the case gives
            seen = model.seen[-2]
            assert (seen.system, seen.said) == ("Look orders up.", ["Where is 7310?", "Thanks."])
        model.behave = lambda _: refusal(400, "no such model")
        for name in (*objects, *functions):
            assert "no such model" in (await ask(name, ORDER)).error

    with_functions(project, {path: source + more, ".gitignore": "node_modules"}, work)


def test_the_ai_sdk_s_previous_major_version_keeps_its_tool_history_too(project, latest, model):
    (project.root / "node_modules").symlink_to(
        latest("ai@6", "@ai-sdk/openai@3", "zod", "typescript")
    )
    path, source = next(iter(recipe("AI SDK").items()))

    async def work(ask):
        for request in turns("Where is 7310?", "Thanks."):
            await ask("agent", request)
        assert model.seen[-1].results == [SHIPPED]

    with_functions(project, {path: source + AI, ".gitignore": "node_modules"}, work)


NEXT_ROUTE = """
import { NextResponse } from "next/server";
export const POST = async (request: Request) =>
  NextResponse.json({ output: `You said ${(await request.json()).text}` });
"""
CALLS_THE_ROUTE = """
export async function answer(text: string) {
  const { NextRequest } = await import("next/server");
  const { POST } = await import("./route");
  const body = JSON.stringify({ text });
  return POST(new NextRequest("http://localhost/api/chat", { method: "POST", body }));
}
"""


@pytest.mark.parametrize("kind", ["commonjs", "module"])
@pytest.mark.parametrize("compiler", ["tsx", "typescript"])
def test_a_function_may_call_a_route_of_next(project, latest, kind, compiler):
    (project.root / "node_modules").symlink_to(latest("next", compiler))
    files = {"agent.ts": CALLS_THE_ROUTE, "route.ts": NEXT_ROUTE, ".gitignore": "node_modules"}
    files["package.json"] = json.dumps({"type": kind})
    found = answer(project, 'node = "agent.ts:answer"', files)
    assert (found.error, found.output) == (None, "You said hello"), found.log


AGENTS_SDK_FOR_NODE = """
import { Agent, run, tool } from "@openai/agents";
import { z } from "zod";
const parameters = z.object({ order: z.string() });
const tools = [tool({ name: "look_up", description: "", parameters, execute: () => "shipped" })];
const agent = new Agent({ name: "Support", model: "gpt-5", tools });
export const whole = (question) => run(agent, question);
export const streamed = (question) => run(agent, question, { stream: true });
"""


def test_results_of_the_agents_sdk_for_node(project, frameworks, latest, model):
    (project.root / "node_modules").symlink_to(latest("@openai/agents", "zod"))

    async def work(ask):
        for name in ("whole", "streamed"):
            found = await ask(name, ORDER)
            assert (found.error, found.output[:8], found.usage) == (
                None,
                "shipped ",
                Usage(200, 40),
            )
            assert [(call.name, call.result) for call in found.calls] == [("look_up", "shipped")]

    with_functions(project, {"app.mjs": AGENTS_SDK_FOR_NODE, ".gitignore": "node_modules"}, work)


OTHER_SHAPES = """
import numpy
from typing import TypedDict
from fastapi.responses import StreamingResponse
from langchain_core.output_parsers import StrOutputParser
from langchain_core.prompts import ChatPromptTemplate
from langchain_openai import ChatOpenAI
from langgraph.checkpoint.memory import InMemorySaver
from langgraph.graph import START, StateGraph
from langgraph.types import interrupt

chat = ChatOpenAI(model="gpt-5")
chain = ChatPromptTemplate([("user", "{customer}: {topic}")]) | chat | StrOutputParser()

class State(TypedDict):
    notes: list
    question: str
    answer: str

def graph_of(node):
    return StateGraph(State).add_node("n", node).add_edge(START, "n")

plain = graph_of(lambda state: {"notes": [object()], "answer": state["question"].upper()})
asks = graph_of(lambda _: {"answer": interrupt("Sure?") + "!"}).compile(InMemorySaver())

def numbers(q):
    return {"score": numpy.float32(0.5), "ok": numpy.bool_(True), "ids": numpy.arange(2)}

async def route(q):
    events = iter(['data: {"token": "a"}\\n\\n'] * 2)
    return StreamingResponse(events, media_type="text/event-stream")
"""


def test_chains_graphs_without_messages_and_other_values(project, frameworks, model):
    model.behave = lambda seen: seen.said[-1]

    async def work(ask):
        async def said(name, request):
            found = await ask(name, request)
            assert found.error is None, found.log
            return found.output

        assert await said("chat", "hi") == "hi"
        assert await said("chain", Stimulus("hi", context=CONTEXT)) == "c-42: hi"
        assert await said("chain", {"customer": "a", "topic": "b"}) == "a: b"
        assert await said("plain", "hi") == "HI"
        assert [await said("asks", each) for each in turns("Pay.", "Yes")] == ["Sure?", "Yes!"]
        assert json.loads(await said("numbers", "hi")) == {"score": 0.5, "ok": True, "ids": [0, 1]}
        assert await said("route", "hi") == "aa"

    with_functions(project, {"app.py": OTHER_SHAPES}, work)


LANGGRAPH_FOR_NODE = """
import { MemorySaver } from "@langchain/langgraph";
import { ChatOpenAI } from "@langchain/openai";
import { createAgent, tool } from "langchain";
import { z } from "zod";
const schema = z.object({ order: z.string() });
const tools = [tool(() => "shipped", { name: "look_up", description: "Finds it.", schema })];
const model = new ChatOpenAI({ model: "gpt-5" });
export const agent = createAgent({ model, tools });
export const saved = createAgent({ model, tools, checkpointer: new MemorySaver() });
export const factory = async () => agent;
"""
NODE_OBJECTS = {
    "Agents SDK": (AGENTS_SDK_FOR_NODE + "export { agent };", ["agent"], ["@openai/agents"]),
    "LangGraph": (
        LANGGRAPH_FOR_NODE,
        ["agent", "saved", "factory"],
        ["langchain", "@langchain/core", "@langchain/langgraph", "@langchain/openai"],
    ),
}


@pytest.mark.parametrize("library", NODE_OBJECTS)
def test_agent_objects_for_node(project, frameworks, latest, model, library):
    source, names, packages = NODE_OBJECTS[library]
    (project.root / "node_modules").symlink_to(latest(*packages, "zod"))

    async def work(ask):
        for name in names:
            found = await ask(name, ORDER)
            assert (found.error, found.output[:8]) == (None, "shipped ")
            assert [(call.name, call.result) for call in found.calls] == [("look_up", "shipped")]
            for request in turns("Where is order 7310?", "Thanks.", session=name):
                found = await ask(name, request)
            seen = model.seen[-1]
            assert (seen.said, seen.results) == (["Where is order 7310?", "Thanks."], ["shipped"])
            assert not found.calls

    with_functions(project, {"app.mjs": source, ".gitignore": "node_modules"}, work)


REMEMBERS = """
from langgraph.graph import START, MessagesState, StateGraph
def count(state, runtime):
    runtime.store.put(("notes",), str(len(state["messages"])), {})
    return {"messages": [("ai", str(len(runtime.store.search(("notes",)))))]}
graph = StateGraph(MessagesState).add_node(count).add_edge(START, "count").compile()
"""


def test_a_graph_gets_a_store_for_each_trial_as_its_server_would_give_one(project, frameworks):
    async def work(ask):
        for session in ("one", "two"):
            said = [await ask("graph", each) for each in turns("a", "b", session=session)]
            assert [each.output for each in said] == ["1", "2"]

    with_functions(project, {"app.py": REMEMBERS}, work)
