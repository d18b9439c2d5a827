"""Agents as projects hold them, and the settings that each is given."""

import json
import tomllib

import pytest
from msgspec import to_builtins

from goldgate.config.settings import Suite
from goldgate.onboarding.needs import needs_of
from goldgate.onboarding.next_steps import settings_step
from goldgate.onboarding.project_files import ProjectFiles
from goldgate.onboarding.search import discovery, packages
from goldgate.onboarding.search.code import Code
from goldgate.onboarding.starters import settings_text

LOCAL = "http://127.0.0.1:${PORT}"
PYDANTIC = """from pydantic_ai import Agent
titles = Agent("openai:gpt-5")
support = Agent("openai:gpt-5")
@support.tool
def look_up(query): return query
"""
HANDOFFS = """from agents import Agent
billing = Agent[Customer]("Billing", tools=[refund])
desk = Agent("Desk", handoffs=[billing])
"""
GRAPH = """from langgraph.graph import StateGraph
def step(state): return model.bind_tools([]).invoke(state)
def build():
    builder = StateGraph(dict)
    return builder.compile()
"""
SDK = """import anthropic
client = anthropic.Anthropic()
def complete(prompt): return client.messages.create(tools=[])
def help_customer(message: str, session): return complete(message)
def main(query): print(help_customer(query, 1))
"""
ROUTER = """from fastapi import APIRouter
from .bot import support
from .shapes import Ask
router = APIRouter(prefix="/chat")
@router.post("/title")
def title(body: Ask): return {}
@router.post("")
async def chat(body: Ask):
    return {"answer": (await support.run(body.question)).output}
"""
FASTAPI = {
    "api/requirements.txt": "",
    "api/app/bot.py": PYDANTIC,
    "api/app/chat.py": ROUTER,
    "api/app/shapes.py": "class Base(BaseModel):\n thread_id: str\n"
    "class Ask(Base):\n question: str = Field(..., min_length=1)\n tags: list\n top: int = 3",
    "api/app/main.py": "from app import chat\nV1 = '/v1'\n"
    "def make():\n app = FastAPI()\n app.include_router(chat.router, prefix=V1)\n return app",
}
FLASK = """from flask import Flask, request
from bot import support
app = Flask(__name__)
@app.route("/ask", methods=["POST"])
def ask():
    data = request.get_json()
    return jsonify(reply=support.run_sync(data.get("text")).output)
"""
NEXT = """import { convertToModelMessages, streamText } from "ai";
export async function POST(req: Request) {
  const { messages }: { messages: UIMessage[] } = await req.json();
  return streamText({ messages: convertToModelMessages(messages) }).toUIMessageStreamResponse();
}"""
TS_AGENT = """import { Agent } from "@openai/agents";
export const desk = new Agent({ name: "Desk", tools: [] });"""
EXPRESS = {
    "package.json": '{"scripts": {"start": "tsx src/main.ts"}}',
    "src/main.ts": 'import chat from "./chat.js"; const app = express(); app.use("/api", chat);'
    "app.listen(process.env.PORT);",
    "src/chat.ts": 'import { desk } from "@/desk"; const router = Router();\n'
    'router.post("/talk", async (req, res) => { const { message, sessionId } = req.body;\n'
    "res.json({ response: (await run(desk, message)).finalOutput }); });\nexport default router;",
    "src/desk.ts": TS_AGENT,
}
HONO = """import OpenAI from "openai";
const app = new Hono().basePath("/v2");
app.post("/q", async (c) => { const body = await c.req.json<Ask>();
  return c.json({ text: await new OpenAI().responses.create({ input: body.prompt }) }); });
serve({ fetch: app.fetch, port: process.env.PORT });"""


def search(project, files):
    project.write(files)
    listed = ProjectFiles(project.root)
    code = Code(listed)
    return listed, code, discovery.find_agents(listed, code)


def graphs(**named):
    return json.dumps({"graphs": named})


SAMPLES = {
    "pydantic-ai": ({"bot.py": PYDANTIC}, {"python": "bot:support"}),
    "the agent that hands off": ({"src/a/b.py": HANDOFFS}, {"python": "a.b:desk"}),
    "a graph's factory": ({"my-bot/g.py": GRAPH}, {"python": "my-bot/g.py:build"}),
    "a factory's result": (
        {"g.py": GRAPH, "app.py": "from g import build\ngraph = build()"},
        {"python": "app:graph"},
    ),
    "the outermost function with a result": ({"x.py": SDK}, {"python": "x:help_customer"}),
    "a method of an instance": (
        {
            "x.py": "from openai import OpenAI\nclass Bot:\n c = OpenAI()\n"
            " def send(self, text): return self.c.responses.create()\nbot = Bot()"
        },
        {"python": "x:bot.send"},
    ),
    "a method of a class that needs no arguments": (
        {
            "x.py": "from openai import OpenAI\nclass Bot:\n def __init__(self, n=1): ...\n"
            " def send(self, text): return OpenAI().responses.create()"
        },
        {"python": "x:Bot.send"},
    ),
    "a graph, and not the client that it calls": (
        {
            "llm.py": "import openai\nclass Client:\n"
            " def generate(self, prompt): return openai.responses.create(tools=[])",
            "g.py": "from llm import Client\nmodel = Client()\n"
            + GRAPH.replace("return builder", "builder.add_node(step)\n    return builder"),
        },
        {"python": "g:build"},
    ),
    "langgraph.json, in a project below the root": (
        {
            "bot.py": PYDANTIC,
            "svc/pyproject.toml": "",
            "svc/langgraph.json": graphs(a={"path": "./src/pkg/g.py:build"}),
            "svc/src/pkg/g.py": GRAPH,
        },
        {"python": "pkg.g:build", "env": {"PYTHONPATH": "svc/src"}},
    ),
    "langgraph.json for Node": (
        {"langgraph.json": graphs(a="./g.ts:graph"), "g.ts": ""},
        {"node": "g.ts:graph"},
    ),
    "FastAPI": (
        FASTAPI,
        {
            "url": f"{LOCAL}/v1/chat",
            "start": "cd api && uvicorn app.main:make --factory --port $PORT",
            "body": {"question": "{{ input }}", "thread_id": "{{ session }}", "tags": []},
            "reply": "answer",
        },
    ),
    "a route that needs a sign-in": (
        FASTAPI | {"api/app/chat.py": ROUTER.replace("Ask):", "Ask, u=Depends(current_user)):")},
        {"python": "app.bot:support", "env": {"PYTHONPATH": "api"}},
    ),
    "a route that needs a stored conversation": (
        FASTAPI | {"api/app/chat.py": ROUTER + "    get_thread(body.thread_id)"},
        {"python": "app.bot:support"},
    ),
    "Flask": (
        {"bot.py": PYDANTIC, "web.py": FLASK},
        {
            "start": "flask --app web:app run --port $PORT",
            "body": {"text": "{{ input }}"},
            "reply": "reply",
        },
    ),
    "Next.js": (
        {"package.json": "{}", "src/app/(chat)/api/chat/route.ts": NEXT},
        {"url": f"{LOCAL}/api/chat", "api": "ai-sdk", "body": None},
    ),
    "Express": (
        EXPRESS,
        {
            "url": f"{LOCAL}/api/talk",
            "start": "npm start",
            "body": {"message": "{{ input }}", "sessionId": "{{ session }}"},
            "reply": "response",
        },
    ),
    "Hono": (
        {"package.json": "{}", "a.mjs": HONO, "test-routes.mjs": HONO.replace("/q", "/chat")},
        {"url": f"{LOCAL}/v2/q", "start": "node a.mjs", "body": {"prompt": "{{ input }}"}},
    ),
    "a route whose zod schema is for the model's reply": (
        {
            "package.json": "{}",
            "a.mjs": "const Reply = z.object({ text: z.string(), mood: z.string() });\n"
            + HONO.replace("return c.json", "Reply.parse(other); return c.json"),
        },
        {"body": {"prompt": "{{ input }}"}},
    ),
    "a Node object": ({"desk.ts": TS_AGENT}, {"node": "desk.ts:desk"}),
    "a CommonJS function": (
        {
            "a.js": 'const OpenAI = require("openai");\nmodule.exports = { talk };\n'
            "async function talk(text, more = 1) { return new OpenAI().responses.create(); }"
        },
        {"node": "a.js:talk"},
    ),
}


@pytest.mark.parametrize("name", SAMPLES)
def test_finds(project, name):
    files, expected = SAMPLES[name]
    *_, (first, *_) = search(project, files)
    settings = to_builtins(first.agent)
    assert {key: settings.get(key) for key in expected} == expected
    assert not first.will_fail


def body_for(project, fields, handler=""):
    shapes = "class Ask(BaseModel):\n question: str\n " + "\n ".join(fields)
    files = FASTAPI | {"api/app/shapes.py": shapes, "api/app/chat.py": ROUTER + handler}
    route = next(each for each in search(project, files)[2] if each.what.endswith("/chat.py"))
    return route.agent.body, route.will_fail


@pytest.mark.parametrize(
    ("fields", "values"),
    [
        (["request_id: UUID", "trace: UUID4 | None = None"], {"request_id": "{{ uuid }}"}),
        (["id: uuid.UUID"], {"id": "{{ session }}"}),
        (["id: UUID4", "chat_id: UUID"], {"id": "{{ uuid }}", "chat_id": "{{ session }}"}),
    ],
)
def test_a_required_uuid_is_a_new_one_or_the_conversations(project, fields, values):
    assert body_for(project, fields) == ({"question": "{{ input }}", **values}, False)


def test_a_uuid_that_the_route_looks_up_is_left_to_the_user(project):
    body, will_fail = body_for(project, ["order_id: UUID"], "    get_order(body.order_id)")
    assert (body["order_id"], will_fail) == ("TODO", True)


def test_a_zod_schema_gives_the_body_with_its_message_object(project):
    schema = """const message = z.object({
      id: z.string().uuid(), role: z.enum(["user"]), parts: z.array(part), mood: z.string() });
    export const ask = z.object({
      id: z.uuid(), message: message.optional(), messages: z.array(z.any()).optional(),
      visibility: z.enum(["public", "private"]), stream: z.boolean() }).strict();"""
    handler = NEXT.replace("await req.json()", "ask.parse(await req.json())")
    route = f'import {{ ask }} from "./schema";\n{handler}'
    files = {"app/api/chat/route.ts": route, "app/api/chat/schema.ts": schema}
    (found,) = search(project, files)[2]
    parts = [{"type": "text", "text": "{{ input }}"}]
    assert found.agent.api is None
    assert found.agent.body == {
        "id": "{{ session }}",
        "message": {"id": "{{ uuid }}", "role": "user", "mood": "TODO", "parts": parts},
        "visibility": "TODO",
        "stream": False,
    }
    assert "give a value for message.mood, visibility." in settings_step([found.agent], (), None)[1]
    written = tomllib.loads(settings_text("chat", Suite(agent=found.agent)))
    assert written["suites"]["chat"]["agent"]["body"] == found.agent.body


def test_files_that_make_no_sense_are_passed_by(project):
    files = {
        "langgraph.json": graphs(a=3, b="gone.py:x"),
        "a/package.json": "[]",
        "b.ts": "}{ export",
    }
    assert search(project, files | {"c.py": b"\0\xff", "d.py": "a = b\nb = a"})[2] == []


@pytest.mark.parametrize(
    ("files", "command"),
    [
        ({"uv.lock": "", "pyproject.toml": "[tool.uv.workspace]"}, "--inexact --all-packages"),
        ({"apps/a/uv.lock": ""}, "--inexact --project apps/a"),
        ({"uv.lock": ""}, "-r apps/a/pyproject.toml"),
        ({"apps/a/poetry.lock": ""}, "(cd apps/a && uvx poetry install --no-root)"),
    ],
)
def test_a_python_project_below_the_root(project, files, command):
    project.write({"apps/a/pyproject.toml": "[project]", **files})
    assert packages.python_setup(ProjectFiles(project.root), "apps/a/x.py").endswith(command)


@pytest.mark.parametrize(
    ("files", "install"),
    [
        ({"pnpm-lock.yaml": "lockfileVersion: '6.0'"}, "npx --yes pnpm@8 install --frozen"),
        (
            {"pnpm-lock.yaml": "", "package.json": '{"packageManager": "pnpm@9.1.0+sha.1"}'},
            "npx --yes pnpm@9.1.0 install",
        ),
        ({"package.json": '{"workspaces": ["*"]}'}, "npm install"),
        ({"app/yarn.lock": ""}, "(cd app && npx --yes yarn@1 install"),
    ],
)
def test_a_node_workspace_builds_the_packages_that_the_agent_needs(project, files, install):
    def package(name, *needs):
        fields = {"name": name, "dependencies": dict.fromkeys(needs, "*"), "scripts": {"build": ""}}
        return {f"{name}/package.json": json.dumps(fields)}

    project.write(
        files | package("app", "core") | package("core", "db") | package("db") | package("ui")
    )
    setup = packages.node_setup(ProjectFiles(project.root), "app/src/agent.ts")
    assert setup.startswith(install) and "ui" not in setup.split()
    assert setup.endswith(" && npm --prefix db run build && npm --prefix core run build")


@pytest.mark.parametrize(
    ("source", "keys", "judge"),
    [
        (SDK, ("ANTHROPIC_API_KEY",), "claude-"),
        (PYDANTIC + "KEY = 'EXA_API_KEY'", ("OPENAI_API_KEY", "EXA_API_KEY"), "openai:"),
        (
            PYDANTIC.replace("openai:gpt-5", "gemini") + "GOOGLE_API_KEY",
            ("GOOGLE_API_KEY",),
            "gemini:",
        ),
        (PYDANTIC + "URL = 'openrouter'", ("OPENROUTER_API_KEY",), "claude-"),
    ],
)
def test_the_judge_and_the_keys_follow_the_agents_provider(project, source, keys, judge):
    listed, code, found = search(project, {"bot.py": source, "other.py": "import groq"})
    needs = needs_of(listed, code, found[0])
    assert needs.keys == keys and needs.judge.cheap.startswith(judge)


def test_names_the_tools_and_the_variables_that_have_no_default(project):
    more = (
        "os.environ['REGION']\nclass S(BaseSettings):\n    db_url: str\n    debug: bool = False\n"
    )
    listed, code, found = search(project, {"bot.py": PYDANTIC + more})
    assert needs_of(listed, code, found[0]).required == ("REGION", "DB_URL")
    assert discovery.tools_of(code, found[0].entry) == ["look_up"]


def test_a_gateway_that_serves_every_maker_is_known_by_the_example_env(project):
    models = "MODELS = 'anthropic/claude-haiku', 'google/gemini', 'openai/gpt-5'"
    files = {"bot.py": PYDANTIC + models, ".env.example": "AI_GATEWAY_API_KEY=\n"}
    listed, code, found = search(project, files)
    assert needs_of(listed, code, found[0]).keys == ("AI_GATEWAY_API_KEY",)


def test_names_the_ai_sdks_tools_that_have_files_of_their_own(project):
    files = {
        "app/api/chat/route.ts": 'import { weather } from "@/tools";\n'
        + NEXT.replace("streamText({", "streamText({ tools: { weather },"),
        "tools.ts": 'import { tool } from "ai"; export const weather = tool({});',
    }
    _, code, found = search(project, files)
    assert discovery.tools_of(code, found[0].entry) == ["weather"]
