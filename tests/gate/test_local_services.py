"""An agent that uses a local service which goldgate did not start runs out of sight."""

import contextlib
import shutil
import socket
import socketserver
import sys
import threading

import pytest

from tests.agents.asking import needs_node
from tests.standins.server import Reply, Server

pytestmark = pytest.mark.skipif(sys.platform != "linux", reason="only Linux is observed")
needs_curl = pytest.mark.skipif(not shutil.which("curl"), reason="curl is not installed")

PYTHON = 'python = "app:answer"'
FETCH = "import os, urllib.request\ndef answer(q): urllib.request.urlopen({}).read(); return q\n"
# Where no text holds the port, only seeing the agent's own process connect can tell.
PORT = 'int(os.environ["HALF"]) + int(os.environ["REST"])'
COMPUTED = f"'http://127.0.0.1:%d' % ({PORT})"
# Python is told nothing of what a client in C does.
IN_C = """\
import ctypes, os, socket, struct
def answer(q):
    with socket.socket() as link:
        port = struct.pack("!H", int(os.environ["BACKEND"].rpartition(":")[2]))
        address = struct.pack("H", socket.AF_INET) + port + bytes([127, 0, 0, 1]) + bytes(8)
        assert ctypes.CDLL(None).connect(link.fileno(), address, 16) == 0
    return q
"""
POOLED_SERVER = f"""\
import http.server, os, socket, time
pool = socket.create_connection(("127.0.0.1", {PORT}))
class Handler(http.server.BaseHTTPRequestHandler):
    def do_POST(self):
        self.rfile.read(int(self.headers["content-length"]))
        self.send_response(200); self.end_headers(); self.wfile.write(b"hello")
http.server.HTTPServer(("127.0.0.1", int(os.environ["PORT"])), Handler).serve_forever()
"""
OWN_SERVER = """\
import http.server, threading, urllib.request
class Handler(http.server.BaseHTTPRequestHandler):
    def do_GET(self): self.send_response(200); self.end_headers()
server = http.server.HTTPServer(("127.0.0.1", 0), Handler)
threading.Thread(target=server.serve_forever, daemon=True).start()
def answer(q): urllib.request.urlopen(f"http://localhost:{server.server_port}"); return q
"""
NODE = """\
const port = Number(process.env.HALF) + Number(process.env.REST);
export const answer = async (q) => (await fetch(`http://127.0.0.1:${port}`), q);
"""


@pytest.fixture
def backend(monkeypatch):
    with Server(lambda request: Reply("open")) as server:
        server.port = int(server.url.rpartition(":")[2])
        monkeypatch.setenv("HALF", "1000")
        monkeypatch.setenv("REST", str(server.port - 1000))
        monkeypatch.setenv("VIRTUAL_ENV", sys.prefix)
        yield server


def plan_after(project, agent, files, more="", edit="backend/server.go"):
    """The plan for an edit to a file that the agent does not open."""
    own = {
        "goldgate.toml": f"[gate]\ntrials = 1\n[suites.s]\nagent = {{ {agent} }}\n{more}",
        "evals/cases.jsonl": [{"id": "a", "input": "hello", "must_include": "hello"}],
        "backend/server.go": "open",
    }
    project.commit(own | files)
    recorded = project.goldgate("run", "--baseline")
    assert recorded.exit_code == 0, recorded.output
    project.write({edit: "shut"})
    return project.json("plan", "--base", "main")


def runs(plan):
    return [case["suite"] for case in plan["cases"] if case["selected"]]


@pytest.mark.parametrize(
    ("agent", "files", "is_named"),
    [
        pytest.param(PYTHON, {"app.py": FETCH.format(COMPUTED)}, False, id="python"),
        pytest.param(PYTHON, {"app.py": IN_C}, True, id="c"),
        pytest.param('node = "a.mjs:answer"', {"a.mjs": NODE}, False, id="node", marks=needs_node),
        pytest.param('start = "python3 app.py"', {"app.py": POOLED_SERVER}, False, id="server"),
        pytest.param(
            'command = "sh ask.sh"',
            {"ask.sh": 'curl -s "$BACKEND" >/dev/null; echo hello'},
            True,
            id="curl",
            marks=needs_curl,
        ),
    ],
)
def test_every_change_counts_and_the_service_is_named(
    project, backend, monkeypatch, agent, files, is_named
):
    if is_named:
        monkeypatch.setenv("BACKEND", backend.url)
    plan = plan_after(project, agent, files)
    assert runs(plan) == ["s"]
    assert [f"`127.0.0.1:{backend.port}`, a local service" in n for n in plan["notes"]] == [True]


@pytest.mark.parametrize(
    ("more", "edit", "expected"),
    [
        ("", "README.md", []),
        ('watch = ["backend/"]', "web/page.ts", []),
        ('watch = ["backend/"]', "backend/server.go", ["s"]),
    ],
)
def test_docs_do_not_count_and_watch_says_what_does(project, backend, more, edit, expected):
    plan = plan_after(project, PYTHON, {"app.py": FETCH.format(COMPUTED)}, more, edit)
    assert (runs(plan), plan["notes"]) == (expected, [])


@needs_curl
def test_a_service_counts_that_is_named_in_a_dotenv_which_the_agent_makes_anew(project, backend):
    project.write({".env": f"BACKEND={backend.url}\n"})
    script = 'rm .env; echo "BACKEND=http://127.0.0.1:$((HALF + REST))" >.env\n'
    script += '. ./.env; curl -s "$BACKEND" >/dev/null; echo hello'
    files = {"ask.sh": script, ".gitignore": ".env*"}
    assert runs(plan_after(project, 'command = "sh ask.sh"', files)) == ["s"]


@pytest.mark.slow
def test_the_comment_names_it_too(project, backend):
    plan_after(project, PYTHON, {"app.py": FETCH.format(COMPUTED)})
    comment = project.goldgate("check", "--base", "main", "--format", "markdown").stdout
    assert f"`127.0.0.1:{backend.port}`, a local service" in comment


@needs_curl
@pytest.mark.parametrize("kind", ["function", "command"])
def test_a_unix_socket_counts(project, monkeypatch, tmp_path, kind):
    class Handler(socketserver.StreamRequestHandler):
        def handle(self):
            self.request.recv(4096)
            self.wfile.write(b"HTTP/1.0 200 OK\r\n\r\nhello")

    monkeypatch.setenv("SOCKET", path := str(tmp_path / "s"))
    files = {
        "app.py": "import os, socket\n"
        "def answer(q): socket.socket(socket.AF_UNIX).connect(os.environ['SOCK' 'ET']); return q",
        "ask.sh": 'curl -s --unix-socket "$SOCKET" http://localhost/',
    }
    with socketserver.UnixStreamServer(path, Handler) as server:
        threading.Thread(target=server.serve_forever, args=(0.01,), daemon=True).start()
        plan = plan_after(project, PYTHON if kind == "function" else 'command = "sh ask.sh"', files)
        server.shutdown()
    assert runs(plan) == ["s"] and path in plan["notes"][0]


@pytest.mark.parametrize("relay", ["true", "false"])
def test_the_model_is_no_service(shop, relay):
    settings = f"[suites.shop]\nagent = {{ {PYTHON}, relay = {relay} }}\n"
    shop.start(cases=2, more={"goldgate.toml": settings})
    shop.project.write({"backend/server.go": "shut"})
    assert runs(shop.project.json("plan", "--base", "main")) == []


def test_nor_is_a_proxy(project, backend, monkeypatch):
    monkeypatch.setenv("http_proxy", backend.url)
    monkeypatch.setenv("no_proxy", "")
    files = {"app.py": FETCH.format("'http://127.0.0.1:9/'")}
    plan = plan_after(project, f"{PYTHON}, relay = false", files)
    assert backend.requests and runs(plan) == []


def test_nor_a_server_of_the_agents_own(project):
    assert runs(plan_after(project, PYTHON, {"app.py": OWN_SERVER})) == []


def test_nor_an_address_where_nothing_listens(project):
    app = "import socket\ndef answer(q): socket.socket().connect_ex(('127.0.0.1', 9)); return q"
    assert runs(plan_after(project, PYTHON, {"app.py": app})) == []


def test_nor_one_that_only_another_process_uses(project, backend):
    stop = threading.Event()

    def bystander():
        while not stop.wait(0.01):
            with contextlib.suppress(OSError):
                socket.create_connection(("127.0.0.1", backend.port)).close()

    threading.Thread(target=bystander, daemon=True).start()
    plan = plan_after(project, PYTHON, {"app.py": "def answer(q): return q"})
    stop.set()
    assert runs(plan) == []


def test_only_the_agent_that_uses_it_is_out_of_sight(project, backend, monkeypatch):
    monkeypatch.setenv("BACKEND", backend.url)
    files = {"app.py": IN_C, "other.py": "def answer(q): return q"}
    other = '[suites.t]\nagent = { python = "other:answer" }\n'
    assert runs(plan_after(project, PYTHON, files, other)) == ["s"]
