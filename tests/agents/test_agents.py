"""Each kind of agent: what it is given, and how its reply is read."""

import json
import os

import pytest

from goldgate.agents.kinds import HttpAgent
from goldgate.agents.processes import Crash
from goldgate.agents.replies import answer_in_text, answer_of
from goldgate.config.environment import Environment
from goldgate.records.answers import ToolCall, Usage
from tests.standins.server import Reply, Server
from tests.toy import having, row

SERVER = """\
import http.server, os
class Handler(http.server.BaseHTTPRequestHandler):
    def do_POST(self):
        self.rfile.read(int(self.headers["content-length"]))
        self.send_response(200)
        self.end_headers()
        self.wfile.write(f"{self.path} {open('prompt.md').read()}".encode())
http.server.HTTPServer(("127.0.0.1", int(os.environ["PORT"])), Handler).serve_forever()
"""


def reply_of(project, agent, files, case=None):
    """The agent's answer to one case, which is made to fail so that the report shows it."""
    case = {"id": "a", "must_include": "never said"} | (case or {"input": "hello"})
    settings = f"[suites.s]\nagent = {{ {agent} }}\n"
    project.commit(files | {"goldgate.toml": settings, "evals/cases.jsonl": [case]})
    return row(project.json("run"), "a")["head_answer"]


@pytest.mark.parametrize(
    "call",
    [
        {"name": "look", "args": {"id": 7}},
        {"type": "tool_use", "name": "look", "input": {"id": 7}},
        {"type": "function", "function": {"name": "look", "arguments": '{"id": 7}'}},
    ],
)
def test_every_spelling_of_a_tool_call_is_read(call):
    answer = answer_of({"output": None, "tool_calls": [call], "usage": {"prompt_tokens": 5}})
    assert (answer.tool_calls, answer.usage) == ((ToolCall("look", {"id": 7}),), Usage(5))


@pytest.mark.parametrize("reply", [None, {"error": "quota"}, {"output": None}, {"tool_calls": "x"}])
def test_a_reply_that_is_no_answer_is_a_crash(reply):
    with pytest.raises(Crash):
        answer_of(reply)


def test_json_without_output_is_the_answer_itself():
    assert answer_in_text('{"category": "billing"}\n').output == '{"category": "billing"}'
    assert answer_of({"output": "half \ud83d"}).output == "half ?"


def test_an_http_agent_gets_the_stimulus_and_never_the_expectation(project, monkeypatch):
    messages = [{"role": "user", "content": "Grüße"}]
    with Server(lambda request: Reply({"output": "hi"})) as server:
        monkeypatch.setenv("AGENT_URL", server.url)
        monkeypatch.setenv("APP_TOKEN", "a-long-secret")
        agent = 'headers = { Authorization = "Bearer ${APP_TOKEN}" }'
        answer = reply_of(project, agent, {}, {"messages": messages, "context": {"user": 7}})
    (request,) = server.requests
    assert request.json == {"input": "Grüße", "messages": messages, "context": {"user": 7}}
    assert (request.headers["authorization"], answer["output"]) == ("Bearer a-long-secret", "hi")


def test_start_serves_each_revision_on_its_own_port(toy):
    settings = (
        '[suites.s]\nagent = { start = "python s.py", url = "http://localhost:${PORT}/ask" }\n'
    )
    cases = [{"id": name, "input": "", "must_include": ["/ask", name]} for name in ("one", "two")]
    files = {"s.py": SERVER, "prompt.md": "one two", "evals/cases.jsonl": cases}
    toy.start(files | {"goldgate.toml": settings}, record=False)
    assert having(toy.check({"prompt.md": "one"}), "regressed") == ["two"]


def test_setup_runs_once_in_each_revisions_folder(toy):
    agent = 'command = "cat built.txt", setup = "cp prompt.md built.txt; echo x >> $WORLD/calls"'
    cases = [{"id": name, "input": name, "must_include": name} for name in ("one", "two")]
    files = {"prompt.md": "one two", ".gitignore": "built.txt", "evals/cases.jsonl": cases}
    toy.start(files | {"goldgate.toml": f"[suites.s]\nagent = {{ {agent} }}\n"}, record=False)
    assert having(toy.check({"prompt.md": "one"}), "regressed") == ["two"]
    assert toy.calls() == ["x", "x"]


def test_an_async_function_gets_the_context_if_it_asks_for_it(project):
    app = "async def answer(question, context=None):\n    return f'{question} {context}'\n"
    case = {"input": "hello", "context": "again"}
    answer = reply_of(project, 'python = "app:answer"', {"app.py": app}, case)
    assert answer["output"] == "hello again"


def test_a_projects_own_modules_cannot_shadow_the_workers(project):
    files = {"app.py": "def answer(q):\n    return q\n", "inspect.py": "raise SystemExit"}
    assert reply_of(project, 'python = "app:answer"', files)["output"] == "hello"


def test_python_trials_run_at_the_same_time(project):
    app = "import threading\nALL, FIRST = threading.Barrier(8), ['1']\n"
    app += "answer = lambda q: FIRST.pop() if FIRST else str(ALL.wait(20))\n"  # it shows the price
    cases = [{"id": n, "input": n, "must_match": r"\d"} for n in range(9)]
    settings = '[suites.s]\nagent = { python = "app:answer" }\n'
    project.commit({"app.py": app, "goldgate.toml": settings, "evals/cases.jsonl": cases})
    assert project.goldgate("run").exit_code == 0


def test_one_at_a_time_a_function_runs_on_the_thread_that_imported_it(project):
    app = (
        "import sqlite3\nDB = sqlite3.connect('')\nanswer = lambda q: str(DB.execute('SELECT 1'))\n"
    )
    cases = [{"id": n, "input": n, "must_include": "Cursor"} for n in range(8)]
    settings = '[suites.s]\nagent = { python = "app:answer" }\n'
    project.commit({"app.py": app, "goldgate.toml": settings, "evals/cases.jsonl": cases})
    assert project.goldgate("run", "--concurrency", "1").exit_code == 0


def test_secrets_that_only_the_agent_is_given_are_masked_too(project, monkeypatch):
    monkeypatch.setenv("VENDOR", "passed-on-value")
    agent = 'command = "cat .env; echo $SHOP_KEY", env = { SHOP_KEY = "${VENDOR}" }'
    files = {".env": 'export DB_PASSWORD="from the file"\n', ".gitignore": ".env"}
    output = reply_of(project, agent, files)["output"]
    assert output == 'export DB_PASSWORD="[redacted]"\n[redacted]'
    assert b"passed-on" not in (project.root / ".goldgate/results.db").read_bytes()


def test_text_that_happens_to_be_json_is_left_as_it_is(project):
    with Server(lambda request: Reply("12.50")) as server:
        assert reply_of(project, f'url = "{server.url}"', {})["output"] == "12.50"


def test_the_agent_gets_no_github_token_input_or_runner_file(project, monkeypatch):
    hidden = {"INPUT_GITHUB-TOKEN": "job-token-1", "ALIAS": "job-token-1", "GITHUB_OUTPUT": "/out"}
    for name, value in (hidden | {"ACTIONS_RUNTIME_TOKEN": "x", "OWN": "kept"}).items():
        monkeypatch.setenv(name, value)
    app = "import os, json\ndef answer(q):\n    return json.dumps(list(os.environ))\n"
    seen = set(json.loads(reply_of(project, 'python = "app:answer"', {"app.py": app})["output"]))
    assert "OWN" in seen
    assert not seen & {*hidden, "ACTIONS_RUNTIME_TOKEN"}


@pytest.mark.skipif(os.geteuid() != 0, reason="only root can run a program as someone else")
def test_the_agent_runs_as_the_owner_of_the_workspace(toy, tmp_path):
    for folder in [tmp_path, *tmp_path.parents[:2]]:
        folder.chmod(0o755)
    cases = [{"id": "a", "input": "", "must_not_include": "4321"}]
    files = {"goldgate.toml": '[suites.s]\nagent = { command = "echo $(id -u) $USER" }\n'}
    toy.start(files | {"evals/cases.jsonl": cases}, record=False)
    os.chown(toy.project.root, 4321, 4321)
    assert row(toy.project.json("run"), "a")["head_answer"]["output"] == "4321 runner"


@pytest.mark.parametrize("in_container", ["1", ""])
def test_a_setup_that_fails_in_the_container_points_to_the_host_action(
    project, monkeypatch, in_container
):
    monkeypatch.setenv("GOLDGATE_CONTAINER", in_container)
    settings = '[suites.s]\nagent = { command = "cat", setup = "no-such-compiler" }\n'
    cases = [{"id": "a", "input": "a", "must_include": "a"}]
    project.commit({"goldgate.toml": settings, "evals/cases.jsonl": cases})
    said = " ".join(project.goldgate("run").output.split())
    assert "no-such-compiler" in said
    assert ("If it needs a compiler" in said) == bool(in_container)


@pytest.mark.parametrize(
    ("host", "inside"),
    [
        ("127.0.0.1:8000", True),
        ("localhost", True),
        ("172.17.0.1:8000", True),
        ("agent:8000", True),
        ("172.20.3.4", False),
        ("staging.example", False),
    ],
)
def test_which_hosts_are_inside_the_job(monkeypatch, host, inside):
    monkeypatch.setenv("GITHUB_ACTIONS", "true")
    agent = HttpAgent(url=f"http://{host}/")
    why = agent.why_not_serving(["a" * 40], None, True, Environment.read())
    assert (why is None) == inside
