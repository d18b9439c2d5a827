"""Agents that goldgate's own way of asking would make fail."""

import itertools
import threading
import time

import pytest

from tests.standins.server import Reply, Server
from tests.toy import TOPICS, cases, having, row

pytestmark = pytest.mark.usefixtures("quick_retries")

SAFE = """\
import asyncio, itertools, sqlite3, time
PROMPT, shared, refunded = open("prompt.md").read(), {}, set()
count = itertools.count()
db = sqlite3.connect(":memory:")
def answer(question):
    %s
    return "" if f"break {question}" in PROMPT else f"right {question}"
"""
RACES = 'shared["q"] = question; time.sleep(0.02); question = shared["q"]'
ONCE = """if question == "topic3" and question in refunded: return "Refunded already."
    refunded.add(question)"""
OWN = cases(**{topic: {"must_include": f"right {topic}"} for topic in TOPICS})


def start(toy, line, **options):
    toy.start({"app.py": SAFE % line, "evals/cases.jsonl": OWN}, **options)


def notes(report):
    return " ".join(report["notes"])


@pytest.mark.parametrize(("line", "way"), [(RACES, "one at a time"), (ONCE, "in a new process")])
@pytest.mark.slow
def test_a_real_break_shows_through_and_the_way_to_ask_is_remembered(toy, line, way):
    start(toy, line)
    report = toy.check({"prompt.md": "break topic3"})
    assert (having(report, "regressed"), report["pass_rate"]["base"]) == (["topic3"], 1.0)
    assert "In an earlier run" in notes(report) and way in notes(report)
    assert "may have made" not in notes(report)


@pytest.mark.slow
def test_a_change_that_makes_the_agent_unsafe_is_told_so(toy):
    start(toy, "pass")
    report = toy.check({"app.py": SAFE % RACES})
    assert (report["verdict"], "made the agent unsafe" in notes(report)) == ("pass", True)
    assert toy.check()["cases"] == report["cases"]


# One trial in four fails if another overlaps it.
SOME = """shared[(me := object())] = 0; number = next(count); time.sleep(0.05)
    beside = len(shared) > 1; del shared[me]
    if beside and number % 4 == 1: return "Later.\""""


@pytest.mark.slow
def test_load_that_spoils_only_a_quarter_of_a_crowd_is_found(toy):
    start(toy, SOME, record=False)
    report = toy.project.json("run", "--baseline")
    assert (having(report, "passing"), "one at a time" in notes(report)) == (TOPICS, True)


COLD = """if not shared: shared["opening"] = True; time.sleep(0.3); shared["index"] = {}
    %s"""
CRASHES_COLD = COLD % 'shared["index"]'
WRONG_COLD = COLD % 'if "index" not in shared: return "No idea."'


@pytest.mark.parametrize(
    ("line", "note"), [(CRASHES_COLD, "KeyError: 'index'"), (WRONG_COLD, "on first use")]
)
@pytest.mark.slow
def test_a_client_that_is_unsafe_on_its_first_use_makes_nothing_flaky_or_slow(toy, line, note):
    start(toy, line)
    report = toy.check({"app.py": f"UNUSED = 1\n{SAFE % line}", "prompt.md": "break topic3"})
    assert (having(report, "regressed"), len(having(report, "passing"))) == (["topic3"], 7)
    assert note in notes(report) and "which is slower" not in notes(report)
    assert {place["path"] for place in row(report, "topic3")["cause"]} == {"prompt.md"}


@pytest.mark.slow
def test_a_change_that_crashes_only_beside_other_trials_gets_a_note_and_no_red(toy):
    start(toy, "pass")
    locks = "shared[question] = 1; time.sleep(0.02); del shared[question]; 1 / (not shared)"
    report = toy.check({"app.py": SAFE % locks})
    assert (report["verdict"], having(report, "passing")) == ("pass", TOPICS)
    assert "made the agent unsafe" in notes(report) and "ZeroDivisionError" in notes(report)


@pytest.mark.slow
def test_a_crash_from_what_another_case_left_in_the_process_is_not_the_case_s_own(toy):
    line = """refunded.add(question); time.sleep(0.05)
    assert question != "topic3" or len(refunded) == 1"""
    start(toy, line, record=False)
    report = toy.project.json("run")
    assert (having(report, "passing"), "in a new process" in notes(report)) == (TOPICS, True)


def test_an_agent_that_needs_the_main_thread_gets_it(toy):
    start(toy, 'time.sleep(0.02); db.execute("select 1"); asyncio.get_event_loop()', record=False)
    assert toy.project.json("run")["verdict"] == "pass"


def serve(toy, server, count, timeout=60):
    own = [{"id": f"c{n}", "input": f"c{n}", "must_include": "fine"} for n in range(count)]
    settings = f'[suites.toy]\nagent = {{ url = "{server.url}", timeout = {timeout} }}\n'
    toy.start({"goldgate.toml": settings, "evals/cases.jsonl": own}, record=False)
    return toy.project.json("run")


def test_a_rate_limit_that_shows_as_http_500_loses_no_case(toy, monkeypatch):
    """The allowance is renewed by goldgate's rest itself, however slow the machine is."""
    used = [itertools.count()]
    monkeypatch.setattr("goldgate.agents.retries.log.info", lambda *_: used.append(None))

    def handle(request):
        is_allowed = used[-1] is None or next(used[0]) < 10
        return Reply("fine") if is_allowed else Reply("oops", 500)

    with Server(handle) as server:
        report = serve(toy, server, 16)
    assert (report["verdict"], "rate limit" in notes(report)) == ("pass", True)


@pytest.mark.slow
def test_an_agent_that_stalls_in_a_crowd_is_not_given_up(toy):
    inside, calm = [], threading.Event()

    def handle(request):
        inside.append(request)
        if request.json["input"] != "c0" and len(inside) <= 26:
            calm.wait(30)  # until a call comes after the whole first wave
        elif len(inside) > 26:
            calm.set()
        time.sleep(0.01)
        return Reply("fine")

    with Server(handle) as server:
        assert serve(toy, server, 26, timeout=1)["verdict"] == "pass"
