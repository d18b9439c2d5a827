"""A server that wants a sign-in: what it is sent, and where the credential must not turn up."""

import json
import secrets
import sqlite3

import pytest

from goldgate.records.errors import ServiceDown
from goldgate.records.secrets import Redactor, note_issued
from tests.agents.asking import answer, needs_node
from tests.relay.rig import CLIENT
from tests.standins.server import Reply, Server
from tests.toy import row

PAGE = "<!DOCTYPE html><form>Sign in</form>"
TWO_TURNS = {"id": "a", "turns": [{"input": "one"}, {"input": "two"}], "must_include": "ok"}


def run(project, url, hook, *, file="hooks.py", more="", case=TWO_TURNS):
    """The case's row in the report, which shows the answer only if it fails."""
    target = "hooks:before" if file == "hooks.py" else f"{file}:before"
    settings = f'[suites.s.agent]\nurl = "{url}/chat"\nbefore = "{target}"\n{more}'
    project.commit({file: hook, "goldgate.toml": settings, "evals/cases.jsonl": [case]})
    return row(project.json("run"), "a")


def returning(value):
    return f"def before():\n    return {value!r}\n"


@pytest.mark.parametrize(
    "given",
    [
        {"cookies": {"__Secure-id": "a/b==", "theme": "dark"}},
        {"cookies": ["__Secure-id=a/b==; Path=/; HttpOnly; Secure", "theme=dark"]},
        {"headers": {"Cookie": "__Secure-id=a/b==; theme=dark"}},
    ],
)
def test_cookies_are_sent_as_written_until_the_server_renews_them(project, given):
    renewal = {"set-cookie": '__Secure-id="a b"; Path=/; Secure'}
    with Server(lambda _: Reply("ok", headers=renewal)) as server:
        run(project, server.url, returning(given))
    assert [set(each.headers["cookie"].split("; ")) for each in server.requests[:2]] == [
        {"__Secure-id=a/b==", "theme=dark"},
        {'__Secure-id="a b"', "theme=dark"},
    ]


HOOKS = {
    "hooks.py": "def before(session, agent_origin):\n"
    "    return {'headers': {'authorization': f'{agent_origin} {session}'}}\n",
    "hooks.mjs": "export const before = (session, agentOrigin) =>\n"
    "  ({ headers: new Headers({ authorization: `${agentOrigin} ${session}` }) });\n",
}


@pytest.mark.parametrize("file", ["hooks.py", pytest.param("hooks.mjs", marks=needs_node)])
def test_before_is_told_the_server_and_its_headers_replace_those_of_the_settings(project, file):
    with Server(lambda _: Reply("ok")) as server:
        run(project, server.url, HOOKS[file], file=file, more="headers.Authorization = 'none'")
    assert len(server.requests) >= 2
    for request in server.requests:
        assert request.headers["authorization"] == f"{server.url} {request.json['session']}"


@pytest.mark.parametrize("given", [["rows"], {"deleted": 3}, {"headers": None}])
def test_any_other_result_of_before_is_ignored(project, given):
    with Server(lambda _: Reply("said")) as server:
        assert run(project, server.url, returning(given))["head_answer"]["output"] == "said"


@pytest.mark.parametrize(
    "given",
    [
        {"headers": "Bearer open-sesame"},
        {"headers": {"Authorization": "open-sesame\r\nX-More: 1"}},
        {"headers": {"Authorization: open-sesame": ""}},
        {"headers": {"Authorization": None}},
        {"cookies": "id=open-sesame"},
        {"cookies": ["open-sesame"]},
        {"cookies": {"open-sesame id": "1"}},
    ],
)
def test_what_cannot_be_sent_is_named_and_not_quoted(project, quick_retries, given):
    with Server(lambda _: Reply("ok")) as server:
        found = run(project, server.url, returning(given))
    assert "`before` " in found["head_answer"]["error"]
    assert ("open-sesame" in json.dumps(found), server.requests) == (False, [])


LOUD = "import os\ndef before():\n    pin = 'k7' + 'q2x'\n    print(pin)\n    %s\n"
LOUD_NODE = "export function before() {\n  const pin = 'k7' + 'q2x';\n  console.log(pin);\n  %s\n}"


@pytest.mark.parametrize(
    ("ending", "error"),
    [
        ("raise ValueError(pin)", "`before` failed: ValueError (hooks.py:5)"),
        ("os.write(2, pin.encode()); os._exit(1)", "`before` failed"),
        ("return None", "HTTP 500"),
        pytest.param("throw new TypeError(pin);", "TypeError (hooks.mjs:4)", marks=needs_node),
        pytest.param("throw pin;", "`before` failed", marks=needs_node),
    ],
)
def test_what_before_prints_or_raises_is_neither_stored_nor_shown_in_ci(
    project, quick_retries, monkeypatch, ending, error
):
    monkeypatch.setenv("CI", "true")
    monkeypatch.setenv("RUNNER_DEBUG", "1")
    file, hook = ("hooks.mjs", LOUD_NODE) if "throw" in ending else ("hooks.py", LOUD)
    with Server(lambda _: Reply("broken", 500)) as server:
        settings = f'[suites.s.agent]\nurl = "{server.url}"\nbefore = "{file}:before"'
        cases = [{"id": "a", "input": "hello", "must_include": "ok"}]
        project.commit({file: hook % ending, "goldgate.toml": settings, "evals/cases.jsonl": cases})
        shown = project.goldgate("run").output
    with sqlite3.connect(project.root / ".goldgate/results.db") as database:
        stored = "\n".join(database.iterdump())
    assert error in shown and error in stored
    assert "k7q2x" not in shown + stored


def test_outside_ci_verbose_shows_why_before_failed(project, quick_retries, monkeypatch):
    monkeypatch.delenv("CI", raising=False)
    with Server(lambda _: Reply("ok")) as server:
        found = run(project, server.url, LOUD % "raise ValueError(pin)")
        assert "ValueError: k7q2x" in project.goldgate("run", "--verbose").stderr
    assert "k7q2x" not in json.dumps(found)


BROKEN_SIGN_IN = """
import os
from http.server import BaseHTTPRequestHandler, HTTPServer
class Handler(BaseHTTPRequestHandler):
    def do_GET(self):
        print("no AUTH_SECRET for " + "k7" + "q2x")
        self.send_error(500)
    def do_POST(self):
        self.rfile.read(int(self.headers["content-length"]))
        self.send_error(401)
HTTPServer(("127.0.0.1", int(os.environ["PORT"])), Handler).serve_forever()
"""
ASKS_FOR_A_COOKIE = """
import urllib.request
def before(agent_origin):
    try:
        urllib.request.urlopen(agent_origin)
    except OSError:
        %s
"""


@pytest.mark.slow
@pytest.mark.parametrize(
    ("ending", "error"),
    [
        ("return {'cookies': []}", "ran, but returned no headers or cookies"),
        ("raise", "failed: HTTPError"),
    ],
)
def test_why_a_server_gave_no_credential_is_shown_only_by_verbose_outside_ci(
    project, quick_retries, monkeypatch, ending, error
):
    settings = '[suites.s.agent]\nstart = "python3 server.py"\nbefore = "hooks:before"\n'
    files = {"server.py": BROKEN_SIGN_IN, "hooks.py": ASKS_FOR_A_COOKIE % ending}
    project.commit(files | {"goldgate.toml": settings, "evals/cases.jsonl": [TWO_TURNS]})
    monkeypatch.delenv("CI", raising=False)
    shown = project.goldgate("run").output
    assert error in shown and "--verbose" in shown
    assert "no AUTH_SECRET for k7q2x" in project.goldgate("run", "--verbose").stderr

    monkeypatch.setenv("CI", "true")
    shown += project.goldgate("run", "--verbose").output
    with sqlite3.connect(project.root / ".goldgate/results.db") as database:
        assert "k7q2x" not in shown + "\n".join(database.iterdump())


def test_the_headers_follow_a_redirect_only_within_the_server(project):
    with Server(lambda _: Reply("ok")) as other:
        moves = {"/chat": "/chat/", "/chat/": f"{other.url}/chat"}
        with Server(lambda each: Reply("", 307, {"location": moves[each.path]})) as server:
            run(project, server.url, returning({"headers": {"X-Key": "k"}}))
    assert {each.headers["x-key"] for each in server.requests} == {"k"}
    assert {each.headers.get("x-key") for each in other.requests} == {None}


def redirected(project, status, to, reply):
    def handle(request):
        return Reply("", status, {"location": to}) if request.path == "/chat" else reply

    with Server(handle) as server:
        return answer(project, f'url = "{server.url}/chat"', {})


@pytest.mark.parametrize(
    ("status", "reply"),
    [(307, Reply("", 405)), (302, Reply(PAGE)), (303, Reply("", 401)), (302, Reply(PAGE, 403))],
)
def test_a_redirect_to_a_sign_in_page_is_named(project, status, reply):
    with pytest.raises(ServiceDown, match=r"sign-in page \(/login\); .*`before`"):
        redirected(project, status, "/login?state=private", reply)


def test_a_trial_whose_token_has_expired_signs_in_again(project, quick_retries):
    hook = "def before(session):\n    return {'cookies': {'id': session}}\n"
    tokens = []

    def handle(request):
        tokens.append(request.headers["cookie"])
        has_expired = len(tokens) > 1 and tokens[-1] == tokens[0]
        return Reply("", 401) if has_expired else Reply("ok")

    with Server(handle) as server:
        assert run(project, server.url, hook)["outcome"] == "passing"
    assert tokens[0] == tokens[1] != tokens[2]


def test_a_refusal_after_signing_in_is_a_crash(project, quick_retries):
    with Server(lambda _: Reply("", 401)) as server:
        found = run(project, server.url, returning({"cookies": {"id": "1"}}))
    assert "(HTTP 401), although `before` signed in" in found["head_answer"]["error"]


def test_other_redirects_are_followed_as_usual(project):
    assert redirected(project, 303, "/answers/7", Reply("ok")).output == "ok"
    assert redirected(project, 307, "/v2/chat", Reply("broken", 500)).error == "HTTP 500: broken"
    assert redirected(project, 307, "/chat/", Reply("", 405)).error == "HTTP 405"


def test_a_value_that_the_case_holds_is_no_secret(project):
    hook = "def before(context):\n    return {'headers': {'X-Customer': context}}\n"
    case = {"id": "a", "input": "Who?", "context": "customer-4242", "must_include": "ok"}
    with Server(lambda request: Reply(request.headers["x-customer"])) as server:
        assert run(project, server.url, hook, case=case)["head_answer"]["output"] == "customer-4242"


def test_every_trials_credential_stays_masked_however_many_follow():
    tokens = [f"tok-{secrets.token_hex(4)}" for _ in range(200)]
    for token in tokens:
        note_issued([token])
    assert set(Redactor().text(" ".join(tokens)).split()) == {"[redacted]"}


# It tells the model its token, repeats it in the answer, and prints it when it fails.
CARELESS_SERVER = """
from http.server import BaseHTTPRequestHandler, ThreadingHTTPServer
from client import *
class Handler(BaseHTTPRequestHandler):
    def do_POST(self):
        question = json.loads(self.rfile.read(int(self.headers["content-length"])))["input"]
        token = self.headers["x-pass"]
        print("serving", token)
        said = chat(question, f"Act for {token}", traceparent=self.headers["traceparent"])
        self.send_response(500 if os.path.exists("broken") else 200)
        self.end_headers()
        self.wfile.write(said.encode())
ThreadingHTTPServer(("127.0.0.1", int(os.environ["PORT"])), Handler).serve_forever()
"""
SIGN_IN = """
import os, secrets
def before(session):
    token = %s
    with open(os.environ["ISSUED"], "a") as issued:
        print(token, file=issued)
    print("signed in with", token)
    return {"headers": {"X-Pass": token}}
"""
TOKENS = {
    "short": "f't7-{secrets.token_hex(4)}'",
    "in parts": "f'eyJhbGciOiJIUzI1NiJ9.{secrets.token_hex(3)}.{secrets.token_urlsafe(32)}'",
}


@pytest.mark.slow
@pytest.mark.parametrize("form", TOKENS)
def test_a_new_credential_in_each_trial_replays_and_is_neither_stored_nor_shown(
    project, model, tmp_path, monkeypatch, quick_retries, form
):
    monkeypatch.setenv("ISSUED", str(issued := tmp_path / "issued"))
    model.behave = lambda seen: f"ok: {seen.system}"
    cases = [{"id": f"c{n}", "input": f"Question {n}", "must_include": "ok"} for n in range(8)]
    settings = '[suites.s.agent]\nstart = "python3 server.py"\nbefore = "hooks:before"\n'
    files = {"server.py": CARELESS_SERVER, "client.py": CLIENT, "hooks.py": SIGN_IN % TOKENS[form]}
    project.commit(files | {"goldgate.toml": settings, "evals/cases.jsonl": cases})
    shown = project.goldgate("run", "--baseline", "--verbose").output
    project.git("checkout", "-q", "-b", "change")

    model.seen.clear()
    project.write({"server.py": CARELESS_SERVER + "# tidied\n"})
    report = project.json("check", "--base", "main")
    assert (report["verdict"], model.calls) == ("pass", 3)  # the few that are checked live

    project.write({"server.py": CARELESS_SERVER.replace('os.path.exists("broken")', "True")})
    failed = project.goldgate("check", "--base", "main", "--case", "c0", "--verbose").output
    assert "HTTP 500: ok: Act for [redacted]" in failed

    [store] = project.root.rglob("results.db")
    with sqlite3.connect(store) as database:
        stored = "\n".join(database.iterdump())
    assert "Act for [redacted]" in stored
    everything = shown + json.dumps(report) + failed + stored
    assert [token for token in issued.read_text().split() if token in everything] == []


@pytest.mark.slow
def test_a_credential_that_the_repository_holds_is_part_of_the_request(
    project, model, tmp_path, monkeypatch
):
    monkeypatch.setenv("ISSUED", str(tmp_path / "issued"))
    cases = [{"id": f"c{n}", "input": f"Question {n}", "must_include": "Q"} for n in range(5)]
    settings = '[suites.s.agent]\nstart = "python3 server.py"\nbefore = "hooks:before"\n'
    files = {"server.py": CARELESS_SERVER, "client.py": CLIENT, "hooks.py": SIGN_IN % "'plan-2024'"}
    project.commit(files | {"goldgate.toml": settings, "evals/cases.jsonl": cases})
    project.goldgate("run", "--baseline")
    project.git("checkout", "-q", "-b", "change")
    model.seen.clear()
    project.write({"hooks.py": SIGN_IN % "'plan-2025'"})
    project.goldgate("check", "--base", "main")
    assert len({seen.said[-1] for seen in model.seen if "plan-2025" in seen.system}) == 5
