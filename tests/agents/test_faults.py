"""An agent on its worst days."""

import os
import signal
import sqlite3
import subprocess
import sys
import threading
import time
from collections import Counter
from http.server import BaseHTTPRequestHandler, HTTPServer
from pathlib import Path

import psutil
import pytest

from tests.agents.asking import answers
from tests.standins.server import HANG, RESET, Reply, Server
from tests.toy import having, row

pytestmark = pytest.mark.usefixtures("quick_retries")

FAULTS = {
    "429": Reply("slow down", 429),
    "529": Reply("overloaded", 529),
    "503": Reply("unavailable", 503),
    "reset": RESET,
    "web page": Reply("<!DOCTYPE html><html>fine</html>"),
}
LASTING = FAULTS | {
    "500": Reply("oops", 500),
    "bad key": Reply("who?", 401),
    "huge retry-after": Reply("later", 429, {"retry-after": 86400}),
    "hang": HANG,
}


def start(project, agent, count=12, files=None):
    cases = [{"id": f"c{n}", "input": f"c{n}", "must_not_include": "bad"} for n in range(count)]
    settings = f"[suites.s]\nagent = {{ {agent} }}\n"
    project.commit({"goldgate.toml": settings, "evals/cases.jsonl": cases} | (files or {}))


@pytest.mark.parametrize("fault", FAULTS)
def test_a_passing_fault_is_retried(project, fault):
    asked = Counter()

    def handle(request):
        asked[request.body] += 1
        return FAULTS[fault] if asked[request.body] == 1 else Reply("fine")

    with Server(handle) as server:
        start(project, f'url = "{server.url}"')
        assert project.json("run")["verdict"] == "pass"


@pytest.mark.parametrize("fault", LASTING)
@pytest.mark.slow
def test_a_dead_agent_is_inconclusive_with_one_message(project, fault):
    with Server(lambda request: LASTING[fault]) as server:
        start(project, f'url = "{server.url}", timeout = {0.3 if fault == "hang" else 60}')
        report = project.json("run")
    assert (report["verdict"], len(report["problems"])) == ("inconclusive", 1)


@pytest.mark.slow
def test_a_handler_that_raises_has_regressed_on_those_cases(project):
    broken = set()
    with Server(lambda r: RESET if r.json["input"] in broken else Reply("fine")) as server:
        start(project, f'url = "{server.url}"')
        project.goldgate("run", "--baseline")
        broken.update(["c1", "c2", "c3"])
        report = project.json("check", "--base", "main", "--all")
    assert having(report, "regressed") == ["c1", "c2", "c3"]


def test_nothing_listening_is_inconclusive(project):
    start(project, 'url = "http://127.0.0.1:9"')
    (problem,) = project.json("run")["problems"]
    assert problem.startswith("the agent is not answering")


def test_an_agent_that_takes_four_at_once_loses_no_case(project):
    room = threading.Semaphore(4)

    def handle(request):
        if not room.acquire(blocking=False):
            return Reply("busy", 429)
        time.sleep(0.02)
        room.release()
        return Reply("fine")

    with Server(handle) as server:
        start(project, f'url = "{server.url}"', count=60)
        assert project.json("run")["pass_rate"]["head"] == 1.0


@pytest.mark.slow
def test_attempts_that_overflow_a_short_listen_queue_wait_in_turn_and_lose_no_case(project):
    asked, most = [], 0

    class Handler(BaseHTTPRequestHandler):
        def do_POST(self):
            asked.append(self.rfile.read(int(self.headers["content-length"])))
            if len(asked) == 1:
                wait_until(attempts_have_thinned_out)
            self.send_response(200)
            self.end_headers()
            self.wfile.write(b"fine")

    def attempts_have_thinned_out():
        nonlocal most
        now = sum(
            each.status == psutil.CONN_SYN_SENT for each in psutil.Process().net_connections()
        )
        most = max(most, now)
        return most > 1 and now == 1

    with HTTPServer(("127.0.0.1", 0), Handler) as server:  # one at a time, and five may wait
        threading.Thread(target=server.serve_forever, args=(0.01,), daemon=True).start()
        agent = f'url = "http://127.0.0.1:{server.server_port}"'
        found = answers(project, agent, {}, *range(30), together=True)
        server.shutdown()
    assert ({each.output for each in found}, len(asked)) == ({"fine"}, 30)


MISDEEDS = {
    "an exception": ("1 / 0", "ZeroDivisionError"),
    "a dead process": ("os._exit(9)", "exit status 9"),
    "100 MB": ("return 'x' * 100_000_000", "over the limit of 4 MiB"),
}
AGENTS = {
    "python": 'python = "app:answer"',
    "command": 'command = ["python", "-S", "app.py"]',
}
APP = """\
import json, os, sys, time
print("starting up")
def answer(question):
    print('{"debug": "bad"}')
    if question == "c1":
        %s
    return {"output": "fine"}
if __name__ == "__main__":
    print(json.dumps(answer(json.load(sys.stdin)["input"])))
"""


@pytest.mark.parametrize("kind", AGENTS)
@pytest.mark.parametrize("misdeed", MISDEEDS)
@pytest.mark.slow
def test_one_bad_trial_costs_only_its_own_case_and_printing_is_harmless(project, kind, misdeed):
    code, reason = MISDEEDS[misdeed]
    start(project, AGENTS[kind], 3, {"app.py": APP % code})
    report = project.json("run")
    assert (report["verdict"], having(report, "passing")) == ("inconclusive", ["c0", "c2"])
    assert reason in row(report, "c1")["reason"]


def test_a_trial_that_ends_the_worker_costs_no_other_its_state(project):
    app = """\
import os
SEATS = {}
def before(session):
    SEATS[session] = []
def answer(question, session):
    SEATS[session].append(question)
    return os._exit(9) if question == "c0" else "ok"
def after(session):
    return {"said": SEATS[session]}
"""
    cases = [
        {"id": name, "turns": [{"input": name}, {"input": "b"}], "state": {"said": [name, "b"]}}
        for name in ("c0", "c1", "c2")
    ]
    agent = f'{AGENTS["python"]}, before = "app:before", after = "app:after"'
    start(project, agent, files={"app.py": app, "evals/cases.jsonl": cases})
    report = project.json("run")
    assert having(report, "passing") == ["c1", "c2"]
    assert "exit status 9" in row(report, "c0")["reason"]


SERVER = """\
import json, os
from http.server import BaseHTTPRequestHandler, ThreadingHTTPServer
class Handler(BaseHTTPRequestHandler):
    def do_POST(self):
        question = json.loads(self.rfile.read(int(self.headers["content-length"])))["input"]
        if question == "c1" and not os.path.exists(%r):
            open(%r, "w").close()
            print("out of memory", flush=True)
            os._exit(7)
        self.send_response(200)
        self.end_headers()
        self.wfile.write(b"fine")
    def log_message(self, *_): pass
ThreadingHTTPServer.request_queue_size = 64
ThreadingHTTPServer(("127.0.0.1", int(os.environ["PORT"])), Handler).serve_forever()
"""
DEATH = "the server ended with exit status 7: out of memory"


@pytest.mark.slow
def test_a_server_that_dies_once_is_started_again_and_the_report_says_how_it_ended(
    project, tmp_path
):
    died = str(tmp_path / "died")
    start(project, 'start = "python -S server.py"', 6, {"server.py": SERVER % (died, died)})
    report = project.json("run")
    assert (report["verdict"], len(having(report, "passing"))) == ("pass", 6)
    assert f"The agent's process died, and was started again: {DEATH}" in report["notes"]


@pytest.mark.slow
def test_a_server_that_dies_after_its_headers_has_given_no_empty_answer(project, tmp_path):
    died = str(tmp_path / "died")
    server = SERVER.replace(
        "os._exit(7)", "self.send_response(200); self.end_headers(); os._exit(7)"
    )
    start(project, 'start = "python -S server.py"', 6, {"server.py": server % (died, died)})
    assert len(having(project.json("run"), "passing")) == 6


@pytest.mark.slow
def test_a_server_that_one_case_always_kills_fails_that_case_alone(project):
    start(project, 'start = "python -S server.py"', 4, {"server.py": SERVER % ("", os.devnull)})
    report = project.json("run")
    assert having(report, "passing") == ["c0", "c2", "c3"]
    assert DEATH in row(report, "c1")["reason"]


@pytest.mark.parametrize("kind", AGENTS)
def test_a_hang_ends_at_the_time_limit(project, kind):
    hangs = APP.replace('"c1"', '"c0"') % "time.sleep(600)"
    start(project, f"{AGENTS[kind]}, timeout = 0.1", 1, {"app.py": hangs})
    assert "timed out after 0.1 s" in row(project.json("run"), "c0")["reason"]


# One trial hangs, and books a seat once a later trial's `before` has emptied the table.
BOOKS_LATE = """
import os, threading
from pathlib import Path

seats, hung = Path(os.environ["FOLDER"], "seats"), Path(os.environ["FOLDER"], "hung")
emptied, booked, hanging = threading.Event(), threading.Event(), []

def before():
    seats.write_text("")
    if hanging:
        emptied.set()
        booked.wait()

def answer(question):
    if question == "b" and not hung.exists():
        hung.touch()
        hanging.append(question)
        emptied.wait()
        seats.write_text("1A")
        booked.set()
    return "Done."

def after():
    return {"seats": seats.read_text()}
"""


@pytest.mark.slow
def test_a_trial_that_timed_out_cannot_write_to_the_next_ones_state(project, tmp_path):
    hooks = f'before = "app:before", after = "app:after", env = {{ FOLDER = "{tmp_path}" }}'
    settings = f'[suites.s]\nagent = {{ python = "app:answer", {hooks}, timeout = 1 }}'
    books = [{"id": name, "input": name, "state": {"seats": ""}} for name in "abc"]
    project.commit({"goldgate.toml": settings, "app.py": BOOKS_LATE, "evals/cases.jsonl": books})
    assert having(project.json("run", "--trials", "1"), "passing") == ["a", "b", "c"]


def test_a_100_mb_reply_over_http_is_refused(project):
    with Server(lambda request: Reply(b"x" * 100_000_000)) as server:
        start(project, f'url = "{server.url}"', count=1)
        assert "over the limit" in row(project.json("run"), "c0")["reason"]


@pytest.mark.parametrize(
    ("agent", "said"),
    [
        ('command = "true", setup = "echo no such package; exit 1"', "no such package"),
        ('start = "echo port in use; exit 1"', "port in use"),
        ('url = "${NOT_SET}"', "NOT_SET"),
    ],
)
def test_an_agent_that_cannot_start_says_why(project, agent, said):
    start(project, agent)
    report = project.json("run")
    assert (report["verdict"], said in report["problems"][0]) == ("inconclusive", True)


STALLS = """\
import os, subprocess, time
def answer(question):
    if question == "c3" and os.environ.get("STALL"):
        child = subprocess.Popen(["sleep", "600"])
        with open(os.environ["STALL"], "a") as pids:
            pids.write(f"{os.getpid()} {child.pid} ")
        time.sleep(600)
    with open(os.environ["WORLD"] + "/calls", "a") as log:
        log.write(question + " ")
    return "fine"
"""


def wait_until(condition):
    deadline = time.monotonic() + 60
    while not condition():
        assert time.monotonic() < deadline
        time.sleep(0.02)


def alive(pid):
    try:
        return ") Z" not in Path(f"/proc/{pid}/stat").read_text()
    except OSError:
        return False


@pytest.mark.parametrize("ending", [signal.SIGINT, signal.SIGTERM, signal.SIGKILL])
@pytest.mark.slow
def test_a_signal_keeps_paid_answers_and_leaves_nothing_running(toy, tmp_path, ending):
    project, pids, scratch = toy.project, tmp_path / "pids", tmp_path / "scratch"
    settings = f"[suites.s]\nagent = {{ {AGENTS['python']} }}\n[gate]\ntrials = 1\n"
    start(project, "", 4, {"app.py": STALLS, "goldgate.toml": settings})
    project.write({"app.py": STALLS + "EDITED = True\n"})
    pids.touch()
    scratch.mkdir()
    environment = os.environ | {"STALL": str(pids), "TMPDIR": str(scratch)}
    command = [sys.executable, "-m", "goldgate", "check", "--base", "main"]

    def kept():
        try:
            database = sqlite3.connect(
                f"file:{project.root}/.goldgate/results.db?mode=ro", uri=True
            )
            return database.execute("SELECT count(*) FROM unfinished").fetchone()[0]
        except sqlite3.OperationalError:
            return 0

    with subprocess.Popen(command, env=environment, stderr=subprocess.PIPE) as process:
        wait_until(lambda: len(pids.read_text().split()) == 4 and kept() == 6)
        process.send_signal(ending)
        assert process.wait(30) == (-9 if ending == signal.SIGKILL else 3)
    wait_until(lambda: not any(map(alive, pids.read_text().split())))
    assert ending == signal.SIGKILL or not list(scratch.iterdir())
    toy.calls()
    assert (toy.check()["verdict"], toy.calls()) == ("pass", ["c3", "c3"])
