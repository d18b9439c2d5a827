"""Scripted turns, a simulated user, and the hooks round a trial."""

import json

import pytest

from goldgate.agents.simulated_user import STOP
from tests.standins.anthropic import error, message, text_of
from tests.toy import having, row

SEATS = """\
sessions = {}
def answer(question, messages, session):
    turn = sessions[session] = sessions.get(session, 0) + 1
    assert len(messages) == 2 * turn - 1 and messages[-1]["content"] == question
    if question == "boom":
        raise KeyError("seat")
    if question == "Yes.":
        seat = messages[-2]["content"].split()[-1].strip("?")
        return {"output": "Moved.", "tool_calls": [{"name": "move", "args": {"seat": seat}}]}
    return f"Move to {question.split()[-1]}?"
"""
SHOP = """\
import threading, time
rows, both = {}, threading.Barrier(2)
def before(): rows.clear()
def after(): return {"rows": [*rows.values()]}
def answer(question):
    rows[question] = question
    time.sleep(0.02)
    return "Done."
def before_own(session): rows[session] = []
def after_own(session): return {"rows": rows.pop(session)}
def answer_own(question, session):
    rows[session].append(question)
    if question != "q0":  # the first trial goes alone, to learn its price
        both.wait(30)
    return "Done."
def broken(): raise OSError("no database")
"""
ROWS = [{"id": f"q{n}", "input": f"q{n}", "state": {"rows": [f"q{n}"]}} for n in range(5)]
MOVES = {"must_call": [{"name": "move", "args": {"seat": "4C"}}]}


def run(project, app, cases, agent='python = "app:answer"'):
    settings = f"[suites.s]\nagent = {{ {agent} }}\n"
    project.commit({"app.py": app, "goldgate.toml": settings, "evals/cases.jsonl": cases})
    return project.json("run")


def test_each_turn_sees_the_replies_so_far_and_is_checked_alone(project):
    asks = {"input": "Move me to 4C", "must_not_call": "move"}
    cases = [
        {"id": "moves", "turns": [asks, {"input": "Yes."} | MOVES], "must_include": "Moved"},
        {"id": "too-late", "turns": [{"input": "Move me to 4C"} | MOVES, {"input": "Yes."}]},
        {"id": "crashes", "turns": [asks, {"input": "boom"}, {"input": "Yes."}]},
    ]
    report = run(project, SEATS, cases)
    assert having(report, "passing") == ["moves"]
    assert "turn 2: KeyError" in row(report, "crashes")["reason"]


@pytest.mark.slow
def test_the_user_plays_towards_its_goal_and_never_sees_the_expectation(project, anthropic):
    def user(body):
        heard = text_of(body["messages"][-1]["content"])
        if "never content" in text_of(body["system"]):
            return "Try 9A"
        return {"Move to 4C?": "Yes.", "Moved.": STOP}.get(heard, "Move me to 4C")

    anthropic.agent = user
    secret = {"must_not_include": "swordfish"}
    cases = [
        {"id": "opens", "user": {"goal": "Sit in 4C."}} | MOVES | secret,
        {"id": "given", "input": "I want 4C", "user": {"goal": "Sit in 4C."}} | MOVES,
        {"id": "endless", "user": {"goal": "You are never content.", "max_turns": 4}} | secret,
    ]
    report = run(project, SEATS, cases)
    assert having(report, "passing") == ["opens", "given", "endless"]
    assert len(anthropic.answered) == 3 + 2 + 4
    assert "swordfish" not in json.dumps(anthropic.answered)
    assert "simulated user" in json.dumps(report)


@pytest.mark.parametrize("fault", [message([], "refusal"), error(400), message(STOP)])
def test_a_user_that_fails_is_no_fault_of_the_agent(project, anthropic, fault):
    anthropic.agent = lambda body: fault
    report = run(project, SEATS, [{"id": "talk", "user": {"goal": "Sit in 4C."}} | MOVES])
    assert (report["verdict"], having(report, "failing")) == ("inconclusive", [])
    assert "the simulated user failed" in json.dumps(report)


def test_no_other_trial_comes_between_the_hooks(project):
    agent = 'python = "app:answer", before = "app:before", after = "app:after"'
    report = run(project, SHOP, ROWS, agent)
    assert (len(having(report, "passing")), "passed alone" in str(report["notes"])) == (5, False)


def test_hooks_that_take_the_session_run_side_by_side(project):
    agent = 'python = "app:answer_own", before = "app:before_own", after = "app:after_own"'
    assert len(having(run(project, SHOP, ROWS, agent), "passing")) == 5


@pytest.mark.parametrize("hook", ["before", "after"])
def test_a_hook_that_fails_is_named(project, hook):
    report = run(project, SHOP, ROWS[:1], f'python = "app:answer", {hook} = "app:broken"')
    assert f"`{hook}` failed: OSError: no database" in row(report, "q0")["reason"]
