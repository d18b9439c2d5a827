import json
import re
import shlex
import tomllib

import pytest
import yaml

from goldgate.onboarding.search.discovery import RECIPES
from goldgate.onboarding.starters import WORKFLOW, installed_from
from tests.docs.recipes import recipe
from tests.project import Project
from tests.standins.sampling_model import SamplingModel
from tests.standins.server import Reply, Server
from tests.suite.parsing import parse_cases

ANSWER = "def answer(question):\n    return question\n"
CASE = {"id": "due", "input": "When?", "checks": {"must_contain": ["March"]}}
SERVER = "app.post('/health', ok); app.post('/api/chat', chat); app.listen(process.env.PORT)"
TOOLS = json.dumps([{"name": "look_up", "input_schema": {"type": "object"}}])


def init(project, *options):
    result = project.goldgate("init", "--no-try", *options)
    assert result.exit_code == 0, result.output
    return result.stdout


def suite(project):
    return tomllib.loads((project.root / "goldgate.toml").read_text())["suites"]["default"]


def refusal(project):
    result = project.goldgate("init", "--no-try")
    assert (result.exit_code, (project.root / "goldgate.toml").exists()) == (2, False)
    return result.stdout


def step(project, action):
    """The workflow's step that uses an action, or None."""
    steps = yaml.safe_load((project.root / WORKFLOW).read_text())["jobs"]["goldgate"]["steps"]
    return next((each for each in steps if re.match(action, each["uses"])), None)


def gate_step(project):
    return step(project, "(?!actions/)")


@pytest.mark.parametrize(
    ("files", "function"),
    [
        ({"app.py": ANSWER}, "app:answer"),
        ({"src/bot/agent.py": "async def run(text, history=()): ..."}, "bot.agent:run"),
        ({"bot/__init__.py": "import openai\n@traced\ndef chat_once(q): ..."}, "bot:chat_once"),
        (
            {"quiz.py": ANSWER, "bot/core.py": "import anthropic\ndef reply(q): ..."},
            "bot.core:reply",
        ),
        ({"broken.py": "def (", "tests/test_a.py": ANSWER, "z/z/z.py": ANSWER}, "z.z.z:answer"),
        ({"build.py": "def run(target): ..."}, None),
        ({"app.py": "def answer(client, question): ..."}, None),
        ({"agent.py": "@app.post('/')\ndef chat(body): ...\n@tool\ndef ask(q): ..."}, None),
        ({".venv/lib/x.py": ANSWER, "venv/x.py": ANSWER}, None),
    ],
)
def test_finds_the_function_that_looks_like_the_agent(project, files, function):
    project.write(files)
    init(project)
    assert suite(project)["agent"].get("python") == function


@pytest.mark.parametrize(
    ("files", "ending"),
    [
        ({"uv.lock": "", "pyproject.toml": "[project]"}, "uv sync --quiet --frozen --inexact"),
        ({"requirements.txt": "", "pyproject.toml": "[tool.ruff]"}, "-r requirements.txt"),
        ({"pyproject.toml": "[project]"}, "-r pyproject.toml"),
        ({"pyproject.toml": "[tool.ruff]"}, "no setup"),
    ],
)
def test_a_python_agent_gets_its_dependencies(project, files, ending):
    project.write({"app.py": ANSWER, **files})
    init(project, "--action", "o/r@v1")
    assert suite(project)["agent"].get("setup", "no setup").endswith(ending)
    assert gate_step(project)["uses"] == "o/r@v1"


def test_a_node_server_is_built_and_started_on_the_runner(project):
    package = {"scripts": {"start": "node dist/a.js", "build": "tsc"}, "dependencies": {"a": "1"}}
    project.write({"package.json": json.dumps(package), "src/a.ts": SERVER, ".nvmrc": "22"})
    init(project, "--action", "o/r@v1")
    agent = suite(project)["agent"]
    assert (agent["url"], agent["start"]) == ("http://127.0.0.1:${PORT}/api/chat", "npm start")
    assert agent["setup"].startswith("npm install") and agent["setup"].endswith("npm run build")
    assert "watch" not in suite(project)
    assert step(project, "actions/setup-node")["with"] == {"node-version-file": ".nvmrc"}
    assert gate_step(project)["uses"] == "o/r/host@v1"


def test_says_when_a_server_ignores_the_port(project):
    project.write({"package.json": "{}", "server.js": "createServer(f).listen(3000)"})
    assert "Make server.js listen on process.env.PORT" in init(project)


def test_a_prompt_gets_a_draft_for_each_tool(project):
    project.write({"prompts/a.md": "", "prompts/system.md": "", "a.json": "[1]", "t.json": TOOLS})
    init(project)
    assert suite(project)["agent"].items() >= {("prompt", "prompts/system.md"), ("tools", "t.json")}
    cases = parse_cases((project.root / "evals/cases.jsonl").read_bytes(), "cases")
    assert [case.tags for case in cases if not case.draft] == [("smoke",)]
    assert "look_up" in cases[-1].expectation.tools & cases[-1].stimulus.tool_results.keys()


def test_with_no_agent_the_workflow_passes_agent_url(project):
    assert "Found no agent" in init(project)
    assert suite(project)["agent"] == {"url": "${AGENT_URL}"}
    assert gate_step(project)["with"]["agent-url"] == "${{ vars.AGENT_URL }}"


def test_uses_the_cases_that_exist_and_not_other_json_lines(project):
    project.write({"log.jsonl": [{"id": 1, "input": "hi"}], "qa/checks.jsonl": [CASE]})
    assert "Found cases in qa/checks.jsonl" in init(project)
    assert suite(project)["cases"] == "qa/checks.jsonl"
    assert not (project.root / "evals").exists()


def test_options_overrule_the_search_and_keep_their_text(project):
    project.write({"app.py": ANSWER})
    line = 'sh -c "echo \\"é 🙂\\""'
    init(project, "--command", line, "--setup", "make", "--cases", "qa/golden.jsonl")
    assert suite(project)["agent"] == {"command": line, "setup": "make"}
    assert (project.root / "qa/golden.jsonl").exists()


@pytest.mark.parametrize(
    "options",
    [
        ("--python", "app"),
        ("--python", "a:b", "--command", "c"),
        ("--prompt", "missing.md"),
        ("--model", "m"),
        ("--action", "no-ref/here"),
        ("--cases", "../outside.jsonl"),
    ],
)
def test_bad_options_write_nothing(project, options):
    assert project.goldgate("init", *options).exit_code == 2
    assert project.git("status", "--porcelain") == ""


def test_overwrites_nothing_and_fills_in_what_the_settings_lack(project):
    settings = '[suites.a]\ncases = "a.jsonl"\nagent = { command = "a" }\n'
    project.commit({"goldgate.toml": settings, WORKFLOW: "mine"})
    said = init(project)
    assert f"Left {WORKFLOW}" in said and "Left goldgate.toml" in said and "Wrote a.jsonl" in said
    assert project.git("status", "--porcelain") == "?? a.jsonl"
    assert "Wrote" not in init(project)
    assert project.goldgate("init", "--python", "a:b").exit_code == 2


def test_the_workflow_records_the_default_branch_not_the_current_one(project, tmp_path):
    project.git("switch", "-c", "release/trunk")
    project.commit()
    project.git("clone", "-q", ".", str(tmp_path / "clone"))
    clone = Project(tmp_path / "clone")
    clone.git("switch", "-c", "main")
    init(clone)
    assert 'branches: ["release/trunk"]' in (clone.root / WORKFLOW).read_text()


def test_an_unknown_origin_leaves_a_marked_placeholder(project, monkeypatch):
    monkeypatch.setattr("goldgate.onboarding.starters.installed_from", lambda _: None)
    assert "fill in the placeholder OWNER/goldgate@REF" in init(project)
    assert "fill in the placeholder" in init(project)  # until it is filled in
    assert "uses: OWNER/goldgate@REF  # PLACEHOLDER" in (project.root / WORKFLOW).read_text()


@pytest.mark.parametrize(
    ("url", "uses"),
    [
        ("https://github.com/o/gold.gate.git", "o/gold.gate@abc"),
        ("https://user:secret@github.com/o/r", "o/r@abc"),
        ("ssh://git@github.com/o/r.git", "o/r@abc"),
        ("https://git.example.com/o/r", None),
        ("https://git.example.com/github.com/o/r", None),
    ],
)
def test_the_action_is_pinned_to_the_commit_that_was_installed(url, uses):
    assert installed_from(json.dumps({"url": url, "vcs_info": {"commit_id": "abc"}})) == uses


def test_an_install_from_a_clone_names_that_clones_origin(project):
    record = json.dumps({"url": project.root.as_uri(), "dir_info": {}})
    sha = project.commit()
    assert installed_from(record) is None
    project.git("remote", "add", "origin", "git@github.com:o/r.git")
    assert installed_from(record) == f"o/r@{sha}"


def test_a_server_on_localhost_is_reached_from_the_runner(project):
    assert "`start` command" in init(project, "--url", "http://localhost:8000/chat")
    assert "/host@" in (project.root / ".github/workflows/goldgate.yml").read_text()


@pytest.mark.parametrize(
    ("options", "said"),
    [
        (["--python", "app.py"], 'error: python: expected "module:function"'),
        (["--python", "app:answer", "--command", "./agent"], "error: choose one of"),
        (["--url", "localhost:8000"], "start it with http://"),
    ],
)
def test_a_bad_option_is_not_blamed_on_a_file_that_was_never_written(project, options, said):
    done = project.goldgate("init", *options)
    assert (done.exit_code, said in done.output) == (2, True)
    assert not (project.root / "goldgate.toml").exists()


def test_a_node_function_gets_its_packages_and_a_workflow_that_has_node(project):
    project.commit({"package.json": '{"devDependencies": {"tsx": "4"}}', "src/agent.ts": ""})
    init(project, "--node", "src/agent.ts:answer", "--action", "acme/goldgate@v1")
    agent = suite(project)["agent"]
    assert (agent["node"], agent["setup"][:11]) == ("src/agent.ts:answer", "npm install")
    assert gate_step(project)["uses"] == "acme/goldgate/host@v1"


OPENAI = """import json, os, urllib.request
def answer(question):
    body = json.dumps({"model": "gpt-5", "messages": [{"role": "user", "content": question}]})
    headers = {"authorization": os.environ["OPENAI_API_KEY"], "content-type": "application/json"}
    url = os.environ["OPENAI_BASE_URL"] + "/chat/completions"
    reply = urllib.request.urlopen(urllib.request.Request(url, body.encode(), headers))
    return json.load(reply)["choices"][0]["message"]["content"]
"""


@pytest.fixture
def model(monkeypatch):
    with SamplingModel() as model:
        for name, value in model.environment.items():
            monkeypatch.setenv(name, value)
        yield model


def test_the_workflow_passes_the_key_of_the_provider_that_judges(project):
    project.write({"app.py": OPENAI + "SERVER = 'npx'"})
    said = init(project)
    assert "gh secret set OPENAI_API_KEY" in said and "ANTHROPIC" not in said
    gate = gate_step(project)
    assert gate["env"] == {"OPENAI_API_KEY": "${{ secrets.OPENAI_API_KEY }}"}
    assert gate["with"] == {"html": step(project, "actions/upload")["with"]["path"]}
    assert "/host@" in gate["uses"]  # the container has no npx
    assert 'cheap = "openai:' in (project.root / "goldgate.toml").read_text()


def test_a_trial_call_that_is_free_is_made_unasked(project, model):
    project.commit({"app.py": OPENAI})
    said = project.goldgate("init").stdout
    assert "It answered: Hello! What can you do?" in said and "saw no call" not in said
    assert model.calls == 1


def test_an_install_waits_to_be_asked_for(project, model):
    project.commit({"app.py": "import absent\n" + OPENAI})
    said = project.goldgate("init", "--setup", "touch installed").stdout
    assert "which runs `setup`: goldgate init --try" in said
    assert not (project.root / "installed").exists()
    tried = project.goldgate("init", "--try")
    assert "The trial call failed" in tried.stdout and "No module named 'absent'" in tried.stdout
    assert tried.exit_code == 3
    assert (project.root / "installed").exists()


def test_a_call_that_nobody_asked_for_does_not_fail_init_and_verbose_shows_its_output(
    project, model
):
    project.commit(
        {"app.py": OPENAI.replace("    body =", "    print('dividing'); 1 / 0\n    body =")}
    )
    done = project.goldgate("init", "--verbose")
    assert (done.exit_code, "The trial call failed" in done.stdout) == (0, True)
    assert "dividing" in done.stderr


def test_a_cost_waits_to_be_asked_for(project, model, monkeypatch):
    monkeypatch.setenv("SEARCH_API_KEY", "a-key-that-is-billed")
    project.write({"app.py": OPENAI + "KEY = 'SEARCH_API_KEY'"})
    assert "may cost a few cents: goldgate init --try" in project.goldgate("init").stdout
    assert model.calls == 0


def test_the_trial_call_says_where_a_reply_holds_its_text(project):
    class Route(Server):
        def handle(self, request):
            return Reply({"id": "7", "data": [{"words": "I can look orders up."}]})

    project.commit()
    with Route() as route:
        said = project.goldgate("init", "--url", route.url, "--try").stdout
    assert 'set reply = "data[-1].words"' in said and "cannot check tool calls" in said


def test_names_what_asks_a_model_when_nothing_can_be_called_as_it_stands(project):
    source = "import openai\ndef turn(db, text): return openai.responses.create()"
    project.write({"bot.py": source})
    assert "A model is asked by turn() in bot.py" in refusal(project)


WEBHOOK = """import openai
app = FastAPI()
@app.post("/webhook")
def hook(request): return openai.responses.create()
"""
TWO_AGENTS = """from pydantic_ai import Agent
sales = Agent("openai:gpt-5")
support = Agent("openai:gpt-5")
"""


@pytest.mark.parametrize(
    ("files", "options"),
    [
        ({"web.py": WEBHOOK}, ["--url 'http://127.0.0.1:${PORT}/webhook'"]),
        ({"bot.py": TWO_AGENTS}, ["--python bot:sales", "--python bot:support"]),
        ({"a.py": ANSWER, "b.py": ANSWER}, ["--python a:answer", "--python b:answer"]),
        ({"system.md": "", "bot.py": "import crewai"}, ["--prompt system.md"]),
    ],
)
def test_in_doubt_it_lists_options_that_each_work(project, files, options):
    project.commit(files)
    assert re.findall(r"\((--.*)\)\n", refusal(project)) == options
    for option in options:
        assert "Wrote goldgate.toml" in init(project, *shlex.split(option))
        project.git("clean", "-fdq")


def test_two_ways_into_one_agent_are_no_cause_for_doubt(project):
    route = '@app.post("/chat%s")\ndef chat(request): return support.run(request.json["query"])\n'
    web = "from bot import support\napp = FastAPI()\n" + route % "" + route % "/stream"
    project.write({"bot.py": TWO_AGENTS, "web.py": web})
    init(project)
    assert suite(project)["agent"]["url"].endswith("/chat")


@pytest.mark.parametrize("framework", RECIPES.values())
def test_points_to_a_frameworks_recipe_and_finds_its_function(project, framework):
    app = recipe(framework)["app.py"]
    project.write({"app.py": re.split(r"(async )?def answer", app)[0]})
    assert f"docs/recipes.md#{framework.lower().replace(' ', '-')}" in refusal(project)
    project.write({"app.py": app})
    init(project)
    assert suite(project)["agent"]["python"] == "app:answer"


def test_a_tool_of_such_a_framework_is_not_taken_for_the_agent(project):
    source = """from llama_index.core import VectorStoreIndex, agent
def search(query): return VectorStoreIndex([]).as_query_engine().query(query)
desk = agent.FunctionAgent(tools=[search])
"""
    project.write({"bot.py": source})
    assert "(--python bot:search)" in refusal(project)


STORE = "def answer(question): return db.find(question)\n"


@pytest.mark.parametrize(
    ("files", "found", "recipe"),
    [
        (
            {
                "app.py": f"import sqlalchemy as db\n{STORE}",
                "requirements.txt": "psycopg",
                ".env.example": "SHOP_DATABASE_URL=",
                "db/alembic/versions/1.py": "",
            },
            "a Postgres database at $SHOP_DATABASE_URL, with migrations in db/alembic",
            "postgres-and-migrations",
        ),
        ({"app.py": f"import sqlite3 as db, pymongo\n{STORE}"}, "a database", "a-database"),
        ({"app.py": f"import sqlite3 as db\n{STORE}"}, "a SQLite database", "a-database"),
        (
            {
                "app.py": f"from db import pool\nready = pool()\n{ANSWER}",
                "db.py": "import asyncpg\npool = asyncpg.create_pool",
            },
            "a Postgres database",
            "a-database",
        ),
        (
            {
                "app.ts": 'import { db } from "drizzle-orm"; export const answer = (q) => db(q);',
                "drizzle/1.sql": "",
            },
            "a database, with migrations in drizzle",
            "postgres-and-migrations",
        ),
    ],
)
def test_names_the_database_and_its_migrations(project, files, found, recipe):
    project.write(files)
    said = init(project)
    assert f"Found {found}\n" in said and f"(docs/recipes.md#{recipe})" in said


def test_a_database_that_the_agent_does_not_use_is_left_out(project):
    project.write({"app.py": "import platform\n" + ANSWER, "admin.py": "import psycopg"})
    assert "database" not in init(project)


def test_however_much_is_left_to_do_there_are_five_steps(project):
    needs = "import sqlite3, os\nos.environ['REGION']\nKEYS = 'EXA_API_KEY', 'MAPS_API_KEY'\n"
    project.write(
        {"web.py": needs + WEBHOOK.replace("webhook", "chat"), ".env.example": "A_TOKEN="}
    )
    said = project.goldgate("init").stdout
    assert re.findall(r"(?m)^ +(\d+)\. ", said) == [*"12345"]
    assert all(each in said for each in ("`body`", "REGION", "A_TOKEN", "MAPS_API_KEY", "--try"))
    assert re.findall(r"secret set (\w+)", said) == ["OPENAI_API_KEY"]


GUARDED = """import openai, os, psycopg
app = FastAPI()
class Ask(BaseModel):
    question: str
    plan: str
@app.post("/chat")
def chat(body: Ask, user=Depends(current_user)):
    return openai.responses.create(os.environ["REGION"], psycopg.connect())
"""


def test_what_is_unfinished_stays_listed_until_it_is_done(project):
    project.write({"web.py": GUARDED, "migrations/1.sql": "", ".env.example": "AUTH_SECRET="})

    def edit(path, old, new):
        project.write({path: (project.root / path).read_text().replace(old, new)})

    items = ["value for plan", "sign-in", "own database", "drafts", "REGION", "AUTH_SECRET"]
    for said in (init(project), init(project)):
        assert [item for item in items if item not in said] == []

    database = 'env.DB = "${PG_SERVER}/${GOLDGATE_INSTANCE}"  # not ${OLD}\nenv.REGION = "eu"'
    edit("goldgate.toml", '"TODO" }', f'"free" }}\nbefore = "hooks:sign_in"\n{database}')
    edit("evals/cases.jsonl", '"draft": true, ', "")
    said = init(project)
    assert [item for item in items if item in said] == ["AUTH_SECRET"]
    assert "The agent needs PG_SERVER, which the workflow does not set." in said

    edit(WORKFLOW, "  goldgate:\n", "  goldgate:\n    env: { PG_SERVER: a, AUTH_SECRET: b }\n")
    assert not re.search("PG_SERVER|AUTH_SECRET|Finish", init(project))


def test_a_variable_that_env_only_passes_on_must_still_be_set_by_the_workflow(project):
    agent = 'command = "a ${HOME} ${MODE}"\nenv = { MODE = "fast", TOKEN = "${TOKEN}" }'
    project.write({"goldgate.toml": f"[suites.a.agent]\n{agent}"})
    assert "The agent needs TOKEN, which" in init(project)


def test_a_draft_names_no_tool_that_was_not_found(project):
    project.write({"app.py": ANSWER})
    init(project)
    *_, last = parse_cases((project.root / "evals/cases.jsonl").read_bytes(), "cases")
    assert (last.id, *last.expectation.tools) == ("calls-a-tool", "TODO: the tool's name")


def test_what_setup_downloads_is_cached_by_merged_code_alone(project):
    project.commit({"app.py": ANSWER})
    init(project)
    assert step(project, "actions/cache") is None
    project.git("clean", "-fdq")
    init(project, "--setup", "uv sync")
    restore, save = (step(project, f"actions/cache/{each}") for each in ("restore", "save"))
    folder = gate_step(project)["env"]["UV_CACHE_DIR"]
    assert restore["with"]["path"] == save["with"]["path"] == f"{folder}\n"
    assert re.findall(r"event_name == '(\w+)'", save["if"]) == ["push", "schedule"]
    # Any fork can restore the cache, and with it a private package.
    assert save["if"].startswith("github.event.repository.private && (")
