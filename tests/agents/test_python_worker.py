import asyncio
import json
import subprocess
import sys
from pathlib import Path

import pytest

from goldgate.agents.request import AgentRequest
from goldgate.records.cases import Stimulus
from tests.agents.asking import answer, answers, opened, outcome, reply_of, turns

APP = 'python = "app:answer"'

VALUES = """\
import array, asyncio, dataclasses, datetime, decimal, enum, pydantic

class Size(enum.Enum):
    BIG = "big"

@dataclasses.dataclass
class Parcel:
    size: Size
    due: datetime.date

class Order(pydantic.BaseModel):
    total: int
    error: None = None

class Vector:
    def tolist(self):
        return [0.5]

async def later():
    yield "thirty "
    yield "days"

async def much_later():
    return later()

def broken():
    yield "thirty days"
    raise OSError("in mid-stream")

def answer(source):
    return eval(source)
"""


def test_values_and_streams_become_answers(project):
    expected = {
        "Size.BIG": "big",
        "Parcel(Size.BIG, datetime.date(2027, 1, 2))": '{"size": "big", "due": "2027-01-02"}',
        "Order(total=3)": '{"total": 3, "error": null}',
        "{Size.BIG: Vector(), 'n': {2, 1}}": '{"big": [0.5], "n": [1, 2]}',
        "[decimal.Decimal('1.50'), float('nan')]": '["1.50", null]',
        "iter(['thirty ', 'days'])": "thirty days",
        "(b'Gr\\xc3', b'\\xbc\\xc3\\x9fe').__iter__()": "Grüße",
        "later()": "thirty days",
        "much_later()": "thirty days",
    }
    *found, stream, odd, endless = answers(
        project, APP, {"app.py": VALUES}, *expected, "broken()", "object()", "iter(lambda: '', 0)"
    )
    assert dict(zip(expected, (each.output for each in found), strict=True)) == expected
    assert stream.error.startswith("OSError: in mid-stream (app.py:")
    assert "over the limit" in endless.error
    assert "object, which is not JSON data" in odd.error


NEED_THE_MAIN_THREAD = """\
import asyncio, sqlite3
DB = sqlite3.connect(":memory:")
LOOP = asyncio.get_event_loop()

def plain(q):
    return DB.execute("SELECT ?", (q,)).fetchone()[0]

async def awaited(q):
    await asyncio.sleep(0)
    return plain(q)

def own_loop(q):
    assert asyncio.get_event_loop() is LOOP
    return LOOP.run_until_complete(awaited(q))

def stream(q):
    yield plain(q)

def before():
    return asyncio.run(awaited("state"))

async def check(answer):
    return True
"""


@pytest.mark.parametrize("function", ["plain", "awaited", "own_loop", "stream"])
def test_a_trial_that_is_alone_has_the_main_thread_and_its_loop(project, function):
    async def run():
        files = {"app.py": NEED_THE_MAIN_THREAD}
        async with opened(project, f'python = "app:{function}"', files) as instance:
            ask, functions = await instance.open(), await instance.functions()
            await functions.call("check", "app:check", [{}])  # as on an answer that was stored
            for question in "abc":
                checking = functions.call("check", "app:check", [{}])
                said, checked = await asyncio.gather(outcome(ask, question), checking)
                assert (said.output, said.error, checked["value"]) == (question, None, True)
            assert await instance.call_hook("app:before", AgentRequest(Stimulus("q"))) == "state"

    asyncio.run(run())


def test_async_trials_share_the_main_thread_and_one_that_timed_out_is_cancelled(project):
    app = """\
import asyncio, sqlite3
DB, BEGUN, ENDED = sqlite3.connect(""), asyncio.Event(), asyncio.Event()
async def answer(q):
    DB.execute("SELECT 1")
    if q == "hang":
        BEGUN.set()
        try:
            await asyncio.Event().wait()
        finally:
            ENDED.set()
    return str(await (BEGUN if q == "begun" else ENDED).wait())
"""

    async def run():
        async with opened(project, APP, {"app.py": app}) as instance, asyncio.timeout(60):
            ask = await instance.open()
            hanging = asyncio.create_task(outcome(ask, "hang"))
            assert (await outcome(ask, "begun")).output == "True"
            hanging.cancel()
            assert (await outcome(ask, "ended")).output == "True"

    asyncio.run(run())


@pytest.mark.parametrize(
    ("target", "files"),
    [
        ("src/bot/core/app.py", ["src/bot/__init__.py", "src/bot/core/__init__.py"]),
        ("my-bot/core/app.py", []),
    ],
)
def test_a_file_may_import_by_relative_names_and_leaves_no_bytecode(project, target, files):
    folder = target.rpartition("/core")[0]
    files = dict.fromkeys(files, "") | {
        target: "from ..words import HI\nimport beside\nanswer = lambda q: HI + beside.MARK",
        f"{folder}/words.py": "HI = 'hi'",
        f"{folder}/core/beside.py": "MARK = '!'",
    }
    assert answer(project, f'python = "./{target}:answer"', files).output == "hi!"
    assert not [*project.root.rglob("__pycache__")]


def test_two_files_of_one_name_are_two_modules(project):
    files = {f"{name}/main.py": f"f = lambda: {name!r}" for name in ("agent", "checks")}

    async def run():
        async with opened(project, APP, files) as instance:
            request = AgentRequest(Stimulus("q"))
            return [await instance.call_hook(f"{path}:f", request) for path in files]

    assert asyncio.run(run()) == ["agent", "checks"]


def test_packages_cache_their_bytecode_and_the_projects_own_is_never_trusted(project, tmp_path):
    packages = tmp_path / "site-packages"
    packages.mkdir()
    (packages / "heavy.py").write_text("")
    project.write({"app.py": "answer = lambda q: 'stale'"})
    compiling = ["-m", "compileall", "-q", "--invalidation-mode=unchecked-hash", "app.py"]
    subprocess.run([sys.executable, *compiling], check=True)
    files = {"app.py": "import heavy\nanswer = lambda q: 'fresh'"}
    assert answer(project, f'{APP}, env.PYTHONPATH = "{packages}"', files).output == "fresh"
    assert [*packages.glob("__pycache__/heavy.*")]


@pytest.mark.parametrize(
    ("parameters", "last"),
    [
        ("q", 3),
        ("messages", 3),
        ("q, messages", "b"),
        ("q, session", "b"),
        ("q, history=None", "b"),
        ("thread_id, q", "b"),
    ],
)
def test_a_function_gets_the_conversation_unless_it_keeps_it_itself(project, parameters, last):
    first = "q" if "q" in parameters else "messages"
    app = f"answer = lambda {parameters}: [{first} if isinstance({first}, str) else len({first})]"
    assert json.loads(answers(project, APP, {"app.py": app}, *turns("a", "b"))[1].output) == [last]


def test_hooks_share_the_agents_process_and_get_what_they_name(project):
    app = """\
SEEN = {}
def answer(q, session):
    SEEN[session] = q
    return "ok"
def after(session, context):
    return {"seen": SEEN[session], "context": context}
def before():
    pass
"""

    async def run():
        async with opened(project, APP, {"app.py": app}) as instance:
            request, functions = AgentRequest(Stimulus("q")), await instance.functions()
            await (await instance.open())(request)
            assert await instance.call_hook("app:after", request) == {"seen": "q", "context": None}
            assert await functions.takes_session("app:after")
            assert not await functions.takes_session("app:before")

    asyncio.run(run())


def test_a_method_gets_an_instance_for_each_trial(project):
    source = """class Bot:
    def __init__(self): self.heard = []
    async def chat(self, text, context=None):
        self.heard.append(text + context)
        return " ".join(self.heard)
"""
    asked = [*turns("a", "b", context="!"), *turns("c", session="two", context="?")]
    found = answers(project, 'python = "app:Bot.chat"', {"app.py": source}, *asked)
    assert [each.output for each in found] == ["a!", "a! b!", "c?"]


def oldest_python():
    """Python 3.8 where pyenv or the system has one, and otherwise the tests' own."""
    found = [
        *Path.home().glob(".pyenv/versions/3.8.*/bin/python"),
        *Path("/usr/bin").glob("python3.8"),
    ]
    return found[0] if found else sys.executable


def test_an_agent_and_its_hook_run_on_the_oldest_python(project):
    app = """\
def before(session): print("resetting")
async def answer(question, thread_id): return {"output": f"{question} {thread_id}"}
"""

    async def run():
        agent = f'{APP}, interpreter = "{oldest_python()}"'
        async with opened(project, agent, {"app.py": app}) as instance:
            request = AgentRequest(Stimulus("hello"), "one")
            await instance.call_hook("app:before", request)
            return await outcome(await instance.open(), request)

    found = asyncio.run(run())
    assert (found.error, found.output, found.log) == (None, "hello one", "resetting")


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
