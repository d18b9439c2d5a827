"""Real agents are routed by their environment and by the files that they open."""

import sys
from pathlib import Path

import pytest
from msgspec.structs import replace

from goldgate.agents.kinds import CommandAgent
from goldgate.agents.request import AgentRequest
from goldgate.agents.runner import Runner
from goldgate.records.answers import Answer, ModelCall
from goldgate.records.cases import Stimulus
from tests.relay.rig import CLIENT, FUNCTION
from tests.relay.servers import SERVER
from tests.relay.stage import Client
from tests.standins.sampling_model import KEY
from tests.standins.server import Server

pytestmark = pytest.mark.skipif(sys.platform != "linux", reason="only Linux is observed")

NAME, KEYS = "OPENAI_BASE_URL", ("OPENAI_API_KEY", "ANTHROPIC_API_KEY", "GEMINI_API_KEY")
SCRAPER = {"scripts/scrape.py": "# the anthropic status page\nget(\n    verify=True,\n)\n"}
# With a real SDK, the agent's own code does not name the variable.
SDK = {"client.py": CLIENT.replace(NAME, 'OPENAI_BASE_" "URL')}
PRELUDE = """
def load(path):
    for line in open(path):
        os.environ.setdefault(*line.strip().split("=", 1))
def note(what):
    with open(os.environ["NOTES"], "a") as notes: notes.write(what)
note("s")
"""
PLAIN = "def answer(question): return note('t') or chat(question)\n"
LAZY = "def answer(question): return load(%r) or chat(question)\n"
SERVES = """
from http.server import BaseHTTPRequestHandler, HTTPServer
class Handler(BaseHTTPRequestHandler):
    def do_POST(self):
        question = json.loads(self.rfile.read(int(self.headers["content-length"])))["input"]
        body = json.dumps({"output": answer(question)})
        self.send_response(200), self.end_headers(), self.wfile.write(body.encode())
HTTPServer(("127.0.0.1", int(os.environ["PORT"])), Handler).serve_forever()
"""
COMMAND = CommandAgent(command=(sys.executable, "-S", "app.py"))
PRINTS = "print(answer(json.loads(input())['input']))\n"


@pytest.fixture(autouse=True)
def notes(model, tmp_path, monkeypatch):
    """An "s" for each start of the agent, and a "t" for each trial. Only OpenAI is set up."""
    for name in ("ANTHROPIC_BASE_URL", "GOOGLE_GEMINI_BASE_URL", *KEYS[1:]):
        monkeypatch.delenv(name)
    monkeypatch.setenv("NOTES", str(file := tmp_path / "notes"))
    return file.read_text


@pytest.fixture
def proxy(model):
    with Server(model.handle) as server:
        yield server


@pytest.fixture
def in_dotenv(model, monkeypatch):
    """The text of a file with the key and the address, which the environment no longer has."""
    monkeypatch.delenv(NAME)
    monkeypatch.delenv("OPENAI_API_KEY")
    return f"{NAME}={model.url}/v1\nOPENAI_API_KEY={KEY}\n"


def relayed(answers):
    """How many calls of each passed through the relay."""
    assert [each.error for each in answers] == [None] * len(answers)
    return [len(each.model_calls) for each in answers]


@pytest.mark.parametrize(
    ("agent", "ending"), [(FUNCTION, ""), (replace(SERVER, concurrency=1), SERVES)], ids=["f", "s"]
)
def test_an_unused_script_costs_one_restart_and_no_trial(rig, notes, agent, ending):
    rig.commit(PRELUDE + PLAIN + ending, **SCRAPER)
    assert relayed(rig.ask(["a", "b", "c"], agent=agent)) == [1, 1, 1]
    assert notes() == "ssttt"


@pytest.mark.slow
def test_the_process_that_was_started_with_the_wrong_variables_is_ended(rig, notes):
    rig.commit(f"{PRELUDE}note(f' {{os.getpid()}} ')\n{PLAIN}", **SCRAPER)

    async def first_lives_on(runner):
        await runner.ask(Stimulus("a"))
        return Path("/proc", notes().split()[1]).exists()

    assert not rig.run(first_lives_on)


def test_with_nothing_in_doubt_the_agent_starts_once(rig, notes):
    rig.commit(PRELUDE + PLAIN)
    assert (relayed(rig.ask(["a", "b"])), notes()) == ([1, 1], "stt")


def test_a_command_wastes_one_trial_on_it(rig, notes):
    rig.commit(PRELUDE + PLAIN + PRINTS, **SCRAPER)
    assert relayed(rig.ask(["a", "b", "c"], agent=COMMAND)) == [1, 1, 1]
    assert notes().count("t") == 4


def test_only_the_first_trial_of_a_command_whose_code_is_never_seen_runs_alone(rig, notes):
    meets = "while open(os.environ['NOTES']).read().count('s') == 2: time.sleep(0.01)\n"
    rig.project.commit(SCRAPER)
    script = f"import os, time\n{PRELUDE}{meets}note('t')\nprint('Done.')"
    agent = CommandAgent(command=(sys.executable, "-S", "-c", script), timeout=10)
    assert (relayed(rig.ask(["a", "b", "c"], agent=agent)), notes()) == ([0, 0, 0], "stsstt")


@pytest.mark.parametrize("files", [{}, SCRAPER], ids=["no doubt", "a doubt that stays"])
def test_no_trial_waits_for_the_first_where_that_could_show_nothing(rig, files):
    meets = "while open(os.environ['NOTES']).read().count('t') < 2: time.sleep(0.01)\n"
    if files:
        app = f"import time\nopen('scripts/scrape.py')\n{PRELUDE}def answer(q):\n    note('t')\n"
        rig.commit(f"{app}    {meets}    return 'Done.'", **files)
        agent = replace(FUNCTION, timeout=5)
    else:
        rig.commit(f"import time\n{PRELUDE}note('t')\n{meets}print('Done.')")
        agent = replace(COMMAND, timeout=5)
    assert relayed(rig.ask(["a", "b"], agent=agent)) == [0, 0]


@pytest.mark.parametrize("command", ["docker run agent", ("docker", "run", "agent")])
def test_a_command_that_starts_a_container_is_left_alone(stage, model, command):
    with stage.opened(agent=CommandAgent(command=command)):
        assert stage.variables[NAME] == f"{model.url}/v1"


def test_a_script_that_setup_runs_is_not_the_agent_s(rig):
    rig.commit(PRELUDE + PLAIN, **SCRAPER)
    assert relayed(rig.ask(["a"], agent=replace(FUNCTION, setup="cat scripts/scrape.py"))) == [1]


def test_code_with_a_connection_of_its_own_is_left_alone_from_when_it_is_opened(rig, model):
    app = "def answer(q): return (q == 'b' and open('scripts/scrape.py') and '') or chat(q)"
    rig.commit(app, **SCRAPER)
    answers = rig.ask(["a", "b"], agent=replace(FUNCTION, concurrency=1))
    assert (relayed(answers), model.calls) == ([1, 0], 2)
    assert rig.runner.relay.notes(answers) == [
        f"Model calls to `{NAME}` bypass goldgate's relay, since `scripts/scrape.py` may give the "
        "client a proxy or certificate of its own."
    ]


def test_an_unused_script_s_own_default_does_not_count(rig, dead_end, monkeypatch):
    monkeypatch.delenv(NAME)
    monkeypatch.setenv("OPENAI_API_KEY", "sk-proj-1")
    rig.commit(PRELUDE + PLAIN, **{"old.py": f"os.getenv('{NAME}', 'http://127.0.0.1:9')"})
    rig.project.commit(SDK)
    [answer] = rig.ask(["a"])
    assert "api.openai.com failed" in answer.model_calls[0].error
    assert {request.method for request in dead_end.requests} == {"CONNECT"}


@pytest.mark.parametrize("relay", [True, False])
def test_an_agent_with_a_default_of_its_own_works_as_before(rig, model, monkeypatch, relay):
    monkeypatch.delenv(NAME)
    rig.commit(f"os.environ.setdefault('{NAME}', '{model.url}')\nanswer = lambda q: chat(q)")
    [answer] = rig.ask(["Hello"], agent=replace(FUNCTION, relay=relay))
    assert answer.output.startswith("Hello") and answer.tool_calls is None
    assert answer.model_calls == (() if relay else None)
    notes = rig.runner.relay.notes([answer])
    assert [f"left `{NAME}` alone, since `app.py`" in each for each in notes] == [True] * relay


@pytest.mark.parametrize("path", ["deploy/.env.production", ".env"])
@pytest.mark.parametrize("loads", ["never", "at once", "lazily"])
@pytest.mark.slow
def test_the_proxy_in_a_dotenv_is_used_only_if_the_agent_loads_it(rig, model, proxy, path, loads):
    app = {"never": PLAIN, "at once": f"load({path!r})\n{PLAIN}", "lazily": LAZY % path}[loads]
    rig.commit(PRELUDE + app, **{path: f"HTTP_PROXY={proxy.url}"})
    assert (relayed(rig.ask(["a"])), model.calls) == ([1], 1)
    assert len(proxy.requests) == (loads != "never")


@pytest.mark.parametrize(
    ("path", "starts"), [(".env", 1), ("api/.env", 1), ("config/ci.env", 2), ("../.env", 1)]
)
@pytest.mark.parametrize("is_lazy", [False, True])
@pytest.mark.slow
def test_a_dotenv_with_the_key_and_the_address_is_followed(
    rig, model, in_dotenv, notes, path, starts, is_lazy
):
    rig.commit(PRELUDE + (LAZY % path if is_lazy else f"load({path!r})\n{PLAIN}"), **{"api/x": ""})
    rig.project.write({path: in_dotenv})
    [answer] = rig.ask(["a"])
    assert (relayed([answer]), answer.model_calls[0].key) == ([1], "OPENAI_API_KEY")
    assert notes().count("s") == starts


def test_a_newly_opened_file_that_changes_no_variable_restarts_nothing(rig, notes):
    rig.commit(PRELUDE + LAZY % ".env.ci", **{".env.ci": "COLOUR=red"})
    assert (relayed(rig.ask(["a", "b"])), notes()) == ([1, 1], "s")


def test_a_dotenv_that_setup_writes_is_followed_from_the_start(rig, in_dotenv, notes):
    rig.commit(PRELUDE + LAZY % ".env", **{".env.example": in_dotenv})
    assert relayed(rig.ask(["a"], agent=replace(FUNCTION, setup="cp .env.example .env"))) == [1]
    assert notes() == "s"


def test_no_call_goes_to_the_default_once_a_lazily_loaded_file_names_another_address(
    rig, model, dead_end, monkeypatch
):
    monkeypatch.delenv(NAME)
    monkeypatch.setenv("OPENAI_API_KEY", f"sk-proj-{KEY}")
    rig.commit(PRELUDE + LAZY % ".env.ci", **{".env.ci": f"{NAME}={model.url}/v1"})
    rig.project.commit(SDK)
    assert (relayed(rig.ask(["a"])), model.calls, dead_end.requests) == ([0], 1, [])


@pytest.mark.parametrize("loads", [False, True])
@pytest.mark.slow
def test_a_scratch_checkout_is_followed_as_the_work_tree_is(rig, proxy, loads):
    rig.commit(PRELUDE + (LAZY % ".env" if loads else PLAIN), **SCRAPER)
    rig.commit("def answer(question): return 'Head.'")
    rig.project.write({".env": f"HTTP_PROXY={proxy.url}"})
    assert relayed(rig.ask(["a"], revision="HEAD~")) == [1]
    assert len(proxy.requests) == loads


@pytest.mark.slow
def test_goldgate_s_own_reading_of_a_dotenv_for_the_base_is_not_head_s(rig, proxy):
    rig.commit(f"{PRELUDE}{PLAIN}# as before")
    rig.commit(PRELUDE + PLAIN)
    rig.project.write({".env": f"HTTP_PROXY={proxy.url}"})

    async def both(head):
        base = Runner(head.workplaces.repo.tree("HEAD~"), FUNCTION, rig.resources)
        answers = [await runner.ask(Stimulus("a")) for runner in (head, base, head)]
        await base.close()
        return answers

    assert (relayed(rig.run(both)), proxy.requests) == ([1, 1, 1], [])


@pytest.mark.slow
def test_a_custom_check_can_still_ask_a_model_after_a_restart(rig, proxy):
    app = PRELUDE + LAZY % ".env.ci" + "def judge(): return chat('Good?')"
    rig.commit(app, **{".env.ci": f"HTTP_PROXY={proxy.url}"})

    async def check(runner):
        await runner.ask(Stimulus("a"))
        async with runner.functions() as functions:
            return await functions.call_hook("app:judge", AgentRequest(Stimulus("a")))

    assert rig.run(check).startswith("Good?")


@pytest.mark.parametrize(
    ("has_key", "answer", "is_noted"),
    [
        (True, Answer(model_calls=()), True),
        (False, Answer(model_calls=(), model="m"), True),
        (False, Answer(model_calls=()), False),
        (True, Answer(model_calls=(), error="crash"), False),
        (True, Answer(), False),
        (True, Answer(model_calls=(ModelCall("d"),)), False),
    ],
)
def test_an_agent_that_seems_to_pass_the_relay_by_is_noted(
    stage, monkeypatch, has_key, answer, is_noted
):
    if not has_key:
        monkeypatch.delenv("OPENAI_API_KEY")
    with stage.opened():
        found = stage.relay.notes([answer])
    assert ["read a base-URL variable" in each for each in found] == [True] * is_noted


def test_a_local_port_that_a_file_names_is_part_of_a_request(stage, model):
    with stage.opened():
        free = stage.trial(Client.chat)
    stage.project.commit({"compose.yml": f"url: {model.url}/v1"})
    assert not stage.play(Client.chat, free).used_replay
