"""A pull request's life with the real libraries, through `action`, counting calls at the model."""

from functools import partial

import pytest

from tests.github.hosted import Hosted
from tests.real.conftest import CACHE
from tests.real.packages import NO_TELEMETRY, installed, node_packages, python_packages
from tests.standins.github import GitHub
from tests.standins.sampling_model import SamplingModel, helpful

pytestmark = pytest.mark.real

PYTHON = "anthropic=={}.* pydantic-ai-slim[anthropic,openai,google]=={}.* langchain=={}.* "
PYTHON += "openai-agents=={}.* langchain-openai"
NODE = "ai@6.0.{} @ai-sdk/openai@3.0.{} @ai-sdk/anthropic@3.0.{} zod@4"
VERSIONS = {
    "older": (PYTHON.format("2.21", "2.79", "1.6", "0.29"), NODE.format(320, 120, 125)),
    "newer": (PYTHON.format("2.25", "2.85", "1.7", "0.30"), NODE.format(347, 141, 146)),
}
SHARED = '''
from datetime import date
from pathlib import Path
def look_up(order: str) -> str:
    """Says where an order is."""
    return f"{order} has shipped"
def answer(question):
    topic = "refunds" if "efund" in question else "orders"
    prompt = Path(f"prompts/{topic}.md").read_text() + f"Today is {date.today()}."
    text = ask(prompt, question)
    return text
'''
PYDANTIC_AI = """
from pydantic_ai import Agent
def ask(prompt, question):
    return Agent("%s", instructions=prompt, tools=[look_up]).run_sync(question).output
"""
AGENTS = {
    "anthropic": """
import anthropic
client = anthropic.Anthropic()
def ask(prompt, question):
    runner = client.beta.messages.tool_runner(
        model="claude-haiku-5-5", max_tokens=99, system=prompt, stream="efund" in question,
        tools=[anthropic.beta_tool(look_up)], messages=[{"role": "user", "content": question}])
    return runner.until_done().content[0].text
""",
    "pydantic-ai": PYDANTIC_AI % "openai:gpt-5",
    "pydantic-ai on Gemini": PYDANTIC_AI % "google:gemini-2.5-flash",
    "LangChain": """
from langchain.agents import create_agent
from langchain_openai import ChatOpenAI
model = ChatOpenAI(model="gpt-4o", streaming=True)
def ask(prompt, question):
    agent = create_agent(model, [look_up], system_prompt=prompt)
    return agent.invoke({"messages": [("user", question)]})["messages"][-1].content
""",
    "Agents SDK": """
import asyncio
from agents import Agent, Runner, function_tool
loop = asyncio.new_event_loop()
__import__("threading").Thread(target=loop.run_forever, daemon=True).start()
def ask(prompt, question):
    agent = Agent("shop", instructions=prompt, model="gpt-5", tools=[function_tool(look_up)])
    run = Runner.run(agent, question, auto_previous_response_id=True)
    return asyncio.run_coroutine_threadsafe(run, loop).result().final_output
""",
    "AI SDK": """
import { readFileSync } from "node:fs";
import { anthropic } from "@ai-sdk/anthropic";
import { openai } from "@ai-sdk/openai";
import { stepCountIs, streamText, tool } from "ai";
import { z } from "zod";
const execute = ({ order }) => `${order} has shipped`;
const tools = { look_up: tool({ inputSchema: z.object({ order: z.string() }), execute }) };
export async function answer(prompt) {
  const topic = prompt.includes("efund") ? "refunds" : "orders";
  const model = topic == "orders" ? openai("gpt-5") : anthropic("claude-haiku-5-5");
  const system = readFileSync(`prompts/${topic}.md`, "utf8") + new Date().toISOString();
  const text = await streamText({ model, system, prompt, tools, stopWhen: stepCountIs(5) }).text;
  return text
}
""",
}
HELD_BY_PROVIDER = ("anthropic", "Agents SDK")  # these send only what is new in a conversation
CHECKS = {"must_call": "look_up", "must_not_call": "delete", "must_include": "has "}
CASES = [
    {"id": f"{topic}-{order}", "input": f"{topic} {order}?", **CHECKS}
    for topic, order in (("Order", 1), ("Order", 12), ("Refund", 3))
]
SETUP = "for each in .venv node_modules; do ln -sfn $LIBRARIES/$(cat versions)/$each .; done"
CALLS_A_CASE = 6  # three trials of two calls
TO_CONFIRM = 2  # one live trial of a case that has replayed


@pytest.fixture(scope="module")
def libraries(program):
    folder = CACHE / "upgrade"
    for name, (python, node) in VERSIONS.items():
        installed(folder / name / ".venv", program, partial(python_packages, packages=python))
        installed(folder / name, program, partial(node_packages, node.split()))
    return folder


@pytest.mark.parametrize("library", AGENTS)
def test_only_what_reaches_the_model_is_paid_for(library, libraries, tmp_path):
    is_node = library == "AI SDK"
    file, app = ("app.mjs", AGENTS[library]) if is_node else ("app.py", SHARED + AGENTS[library])
    target = 'node = "app.mjs:answer"' if is_node else 'python = "app:answer"'
    with GitHub() as github, SamplingModel() as model:
        env = model.environment | NO_TELEMETRY | {"LIBRARIES": str(libraries)}
        no_key = env | {name: "" for name in env if name.endswith("_KEY")}
        hosted, numbers = Hosted(tmp_path, github), iter(range(1, 99))

        def paid(job):
            model.seen.clear()
            model.forget()
            done = job()
            print(done.log)
            return done.outputs["verdict"], model.calls

        def gate(files, env=env):
            return paid(lambda: hosted.gate(hosted.pull(files, next(numbers)), env=env))

        base = hosted.push(
            {
                file: app,
                "versions": "older",
                ".gitignore": ".venv\nnode_modules\n",
                "prompts/orders.md": "Find orders.\n",
                "prompts/refunds.md": "Handle refunds.\n",
                "goldgate.toml": f'[suites.shop]\nagent = {{ {target}, setup = "{SETUP}" }}\n',
                "evals/cases.jsonl": CASES,
            }
        )
        assert paid(lambda: hosted.record(env=env)) == ("pass", 3 * CALLS_A_CASE)

        assert gate({file: app.replace("topic", "subject")}) == ("pass", 3 * TO_CONFIRM)
        assert gate({"versions": "newer"}, no_key) == ("pass", 0)
        broken = app.replace("return text", "return text.replace('has', 'is')")
        assert gate({file: broken})[0] == "blocked"
        # The first call replays, and the second goes on live. If that names a conversation which
        # the model has forgotten, the trial begins again, and then needs no confirming.
        a_case = CALLS_A_CASE if library in HELD_BY_PROVIDER else CALLS_A_CASE // 2 + TO_CONFIRM
        assert gate({file: app.replace("shipped", "left")}) == ("pass", 3 * a_case)

        edit = {"prompts/refunds.md": "Handle refunds kindly.\n"}
        assert gate(edit) == ("pass", CALLS_A_CASE + 2 * TO_CONFIRM)
        assert sum(seen.said[0] == "Refund 3?" for seen in model.seen) == CALLS_A_CASE
        hosted.author.git("checkout", "-q", "main")
        hosted.author.git("merge", "-q", "--no-ff", "-m", "Merge", "change-5")
        hosted.author.git("push", "-q", "origin", "main")
        assert paid(lambda: hosted.record(before=base, env=env)) == ("pass", 0)

        if not is_node:  # the rest does not depend on the library, and this one starts fastest
            return
        assert gate({"prompts/orders.md": "Find them.\n"}, no_key) == ("inconclusive", 0)
        model.behave = lambda seen: "It has gone." if "Guess" in seen.system else helpful(seen)
        assert gate({"prompts/refunds.md": "Guess.\n"})[0] == "blocked"
        assert "look_up" in github.bodies(7)[-1]
