"""What a trial keeps of its agent's output."""

import asyncio

import pytest

from goldgate.agents.logs import Log, shortened
from goldgate.records.secrets import note_secrets
from tests.agents.asking import answer, answers, needs_node, opened, request_of

SECRET = "zq8-left-half-and-right-half-4kx"

WORKERS = {
    'python = "app:answer"': {
        "app.py": """\
import logging, threading
logging.basicConfig()
ALL = threading.Barrier(3)
def answer(q):
    print("before", q)
    ALL.wait(60)
    logging.warning("after %s", q)
    return fail(q) if q == "c" else "ok"
def fail(q):
    raise KeyError("sku")
"""
    },
    'node = "app.js:answer"': {
        "app.js": """\
let arrived = 0, release;
const all = new Promise((resolve) => (release = resolve));
exports.answer = async (q) => {
  console.log("before", q);
  if (++arrived === 3) release();
  await all;
  console.error("after", q);
  return q === "c" ? fail() : "ok";
};
function fail() { throw new RangeError("sku"); }
"""
    },
}


def kinds(agents):
    return [pytest.param(each, marks=[needs_node] * ("node" in each)) for each in agents]


@pytest.mark.parametrize("agent", kinds(WORKERS))
def test_each_trial_keeps_its_own_prints_and_its_traceback(project, agent):
    found = answers(project, agent, WORKERS[agent], *"abc", together=True)
    for name, each in zip("abc", found, strict=True):
        assert [each.log.count(f"{word} {name}") for word in ("before", "after")] == [1, 1]
        assert each.log.count("before ") == 1
    assert found[2].error.endswith((" (app.py:10)", " (app.js:10)"))
    assert "fail" in found[2].log
    assert "goldgate_worker" not in found[2].log


@pytest.mark.parametrize(
    "agent", ['python = "app:answer"', 'command = "python app.py"', 'start = "python app.py serve"']
)
def test_a_trial_that_is_called_off_keeps_what_was_printed_and_holds_up_no_other(project, agent):
    app = """\
import http.server, os, sys, threading
def answer(q):
    if "hang" in q:
        print("waiting for the database", file=sys.stderr)
        threading.Event().wait()
    return "fine"
class Handler(http.server.BaseHTTPRequestHandler):
    def do_POST(self):
        said = answer(str(self.rfile.read(int(self.headers["content-length"]))))
        self.send_response(200)
        self.end_headers()
        self.wfile.write(said.encode())
if sys.argv[1:]:
    address = "127.0.0.1", int(os.environ["PORT"])
    http.server.ThreadingHTTPServer(address, Handler).serve_forever()
elif __name__ == "__main__":
    print(answer(input()))
"""

    async def run():
        async with opened(project, agent, {"app.py": app}) as instance, asyncio.timeout(60):
            ask, request = await instance.open(), request_of("hang")
            heard, add = asyncio.Event(), Log.add
            with pytest.MonkeyPatch.context() as patch:
                patch.setattr(Log, "add", lambda log, text: (add(log, text), text and heard.set()))
                asking = asyncio.create_task(ask(request))
                await heard.wait()
            assert (await ask(request_of("other"))).output == "fine"
            asking.cancel()
            await asyncio.gather(asking, return_exceptions=True)
            return request.log.text()

    assert "waiting for the database" in asyncio.run(run())


def test_a_servers_traceback_goes_to_the_trial_that_failed(project):
    server = """\
import http.server, os, traceback
class Handler(http.server.BaseHTTPRequestHandler):
    def do_POST(self):
        bad = b"bad" in self.rfile.read(int(self.headers["content-length"]))
        print("KeyError: sku" if bad else "fine", flush=True)
        self.send_response(500 if bad else 200)
        self.end_headers()
        self.wfile.write(b"words")
http.server.HTTPServer(("127.0.0.1", int(os.environ["PORT"])), Handler).serve_forever()
"""
    good, bad = answers(project, 'start = "python s.py"', {"s.py": server}, "good", "bad")
    assert (good.log, bad.error, "KeyError: sku" in bad.log) == ("", "HTTP 500: words", True)


@pytest.mark.parametrize("kind", ["command", "start"])
def test_the_cause_is_told_though_a_long_stack_follows_it(project, kind):
    script = "echo first >&2; echo 'TypeError: no sku' >&2; seq -f '    at f%g' 12 >&2; exit 1"
    found = answer(project, f'{kind} = "sh run.sh"', {"run.sh": script})
    assert found.error.endswith("exit status 1: TypeError: no sku")
    assert (found.log.splitlines()[0], found.log.splitlines()[-1]) == ("first", "    at f12")


def test_an_error_is_masked_before_it_is_cut(project, monkeypatch):
    monkeypatch.setenv("SHOP_TOKEN", SECRET)
    app = "import os\ndef answer(q):\n    raise OSError('. ' * 238 + os.environ['SHOP_TOKEN'] * 9)"
    found = answer(project, 'python = "app:answer"', {"app.py": app})
    assert "zq8" not in found.error + found.log


@pytest.mark.parametrize("cut", [500, 4000, 20_000, 100_000 - 20_000, 100_000 - 4000])
@pytest.mark.parametrize("length", [30_000, 100_000])
def test_no_cut_leaves_half_of_a_secret(cut, length):
    note_secrets([("SHOP_TOKEN", SECRET)])
    before = cut - len(SECRET) // 2
    text = f"{'start':.<{before - 1}} {SECRET} {'end':.>{max(length - cut - 17, 3)}}"
    log = Log()
    log.add(text)
    shown = log.text()
    assert (shown[:5], shown[-3:], len(shown) < 8100) == ("start", "end", True)
    assert not any(half in shown + shortened(text) for half in ("zq8", "4kx"))


def test_show_and_verbose_have_a_failed_trials_prints_and_traceback(project):
    app = "def answer(q):\n    print('opening the till')\n    raise KeyError(q)\n"
    settings = '[suites.s]\nagent = { python = "app:answer" }\n'
    case = {"id": "a", "input": "sku", "must_include": "ok"}
    project.commit({"app.py": app, "goldgate.toml": settings, "evals/cases.jsonl": [case]})
    assert "opening the till" not in project.goldgate("run").output
    assert "debug: opening the till" in project.goldgate("run", "--verbose").stderr
    shown = project.goldgate("show", "a").stdout
    assert ("opening the till" in shown, "raise KeyError(q)" in shown) == (True, True)


def test_verbose_tells_a_failure_once_and_masks_a_password_that_a_tool_was_given(project):
    app = """def answer(q):
    print('signing in with', 'tr0ub4dor')
    return {'output': 'no', 'tool_calls': [{'name': 'sign_in', 'args': {'password': 'tr0ub4dor'}}]}
"""
    settings = '[suites.s]\nagent = { python = "app:answer" }\n'
    case = {"id": "a", "input": "hi", "must_include": "ok"}
    project.commit({"app.py": app, "goldgate.toml": settings, "evals/cases.jsonl": [case]})
    logged = project.goldgate("run", "--verbose").stderr
    assert ("tr0ub4dor" in logged, logged.count("signing in with [redacted]")) == (False, 1)
