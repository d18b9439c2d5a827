"""Recording and replaying, with real processes and a model whose replies never repeat."""

import shutil
import sys

import pytest
from msgspec.structs import replace

from goldgate.agents.kinds import CommandAgent, NodeAgent, PromptAgent
from goldgate.records.answers import ToolCall, Usage
from goldgate.records.cases import SimulatedUser, Stimulus
from goldgate.records.errors import BudgetSpent, NoKey
from goldgate.relay.difference import first_difference
from goldgate.relay.tape import NOT_RECORDED
from tests.relay.rig import FUNCTION, replayed
from tests.relay.servers import has_only_its_own_call, sampled
from tests.standins.sampling_model import helpful, refusal
from tests.standins.server import Reply

SHOP = "def answer(question): return chat(question, tool=lambda order: f'{order} is %s')"
ORDERS = ["Where is order 1?", "Where is order 12?", "Where is order 1?"]


@pytest.mark.slow
def test_calls_are_seen_then_replayed_and_a_change_pays_from_there_on(rig, model, monkeypatch):
    rig.commit(SHOP % "late")
    base = rig.ask(ORDERS)
    assert base[1].tool_calls == (ToolCall("look_up", {"order": "12"}, "12 is late"),)
    assert (base[1].model, base[1].usage, model.calls) == ("gpt-4o", Usage(200, 40), 6)
    assert base[1].cost_usd == pytest.approx(0.0009) and base[0].output != base[2].output
    assert "stand-in-model-key" not in repr(base)

    rig.commit(SHOP % "lost")
    head = rig.ask(ORDERS, base)
    assert (replayed(head[0]), model.calls) == (["exact", None], 9)
    assert [(row.calls, row.usage) for row in rig.ledger.spending()] == [(3, Usage(300, 60))]
    seen = first_difference(base[1], head[1])
    assert (seen.call, seen.part) == (2, "result of `look_up` (message 3)")
    assert (seen.before, seen.after) == (("12 is late",), ("12 is lost",))

    monkeypatch.delenv("OPENAI_API_KEY")
    slow = replace(head[0], seconds=80)
    same, changed = rig.ask(ORDERS[:2], [slow, base[1]], budget=(10.0, 0))
    assert (same.conduct, same.cost_usd) == (head[0].conduct, head[0].cost_usd)
    assert same.seconds >= 80 and rig.ledger.spending() == []
    assert isinstance(changed, NoKey) and model.calls == 9


def test_the_time_the_session_a_uuid_and_a_set_do_not_defeat_replay(rig, model, monkeypatch):
    monkeypatch.delenv("PYTHONHASHSEED", raising=False)
    rig.commit(
        "import datetime, uuid\n"
        "def answer(question, session):\n"
        "    system = f'It is {datetime.datetime.now()}. {session} {set(\"abcdefghij\")}'\n"
        "    made = str(uuid.uuid4())\n"
        "    return chat(question, system, lambda order: made).replace(made, 'mine')"
    )
    base = rig.ask(["Hello"])
    [head] = rig.ask(["Hello"], base)
    assert (replayed(head), head.output, model.calls) == (["exact"] * 2, base[0].output, 2)
    assert head.output.startswith("mine")


def test_a_rehearsal_asks_no_model_and_ends_at_the_first_request_that_differs(
    rig, model, monkeypatch
):
    rig.commit(SHOP % "late")
    [base] = rig.ask(["Order 7?"])
    monkeypatch.delenv("OPENAI_API_KEY")
    rig.commit(SHOP % "lost")
    head = rig.run(
        lambda runner: runner.replay_offline(Stimulus("Order 7?"), base), budget=(0.0, 0)
    )
    assert (replayed(head), head.model_calls[1].error) == (["exact", None], NOT_RECORDED)
    assert (first_difference(base, head).after, len(model.requests)) == (("7 is lost",), 2)


@pytest.mark.slow
def test_parallel_calls_repeats_and_other_kinds_of_call_replay_as_they_were(rig, model):
    model.behave = lambda seen: Reply(b"\xff\xfb sound") if seen.said == ["say"] else helpful(seen)
    rig.commit(
        "from concurrent.futures import ThreadPoolExecutor\n"
        "def answer(question):\n"
        "    near = post('/embeddings', {'input': question})['data'][0]['embedding']\n"
        "    votes = ThreadPoolExecutor().map(chat, ['same', 'same', 'other'])\n"
        "    said = {'model': 'm', 'messages': [{'role': 'user', 'content': 'say'}]}\n"
        "    return str([near, sorted(votes), send('/chat/completions', said).read()])"
    )
    base = rig.ask(["a", "b"])
    calls = model.calls
    head = rig.ask(["a", "b"], base)
    assert [each.output for each in head] == [each.output for each in base]
    assert [replayed(each) for each in head] == [["exact"] * 5] * 2 and model.calls == calls


@pytest.mark.slow
def test_an_index_built_at_the_start_or_by_whichever_trial_is_first_replays(
    rig, model, monkeypatch
):
    model.faults += [
        Reply({"data": n, "model": "embed-1", "usage": {"prompt_tokens": 1}}) for n in (1, 2)
    ]
    rig.commit(
        "from functools import cache\n"
        "embed = cache(lambda text: post('/embeddings', {'model': 'e', 'input': text})['data'])\n"
        "index = embed('the manual')\n"
        "def answer(question): return chat(f'{question} {index} {embed(1)}')"
    )
    base = rig.ask(["a", "b"], agent=(in_turn := replace(FUNCTION, concurrency=1)))
    for name in ("OPENAI_API_KEY", "ANTHROPIC_API_KEY", "GEMINI_API_KEY"):
        monkeypatch.setenv(name, "")
    head = rig.ask(["b", "a"], base[::-1], in_turn)
    assert [each.output for each in head] == [base[1].output, base[0].output]
    assert len(model.requests) == 4 and isinstance(rig.ask(["a"])[0], NoKey)


HELD = """
def answer(question):
    tools = [{"type": "function", "name": "look_up"}]
    first = post("/responses", {"model": "gpt-4o", "input": question, "tools": tools})
    [call] = first["output"]
    result = {"type": "function_call_output", "call_id": call["call_id"], "output": RESULT}
    if question == "by id":
        body = {"input": [result], "previous_response_id": first["id"]}
    elif question == "by reference":
        reference = {"type": "item_reference", "id": call["id"]}
        body = {"input": [{"role": "user", "content": question}, reference, result]}
    else:
        said = [{"role": "user", "content": question}]
        body = {"model": "m", "messages": said, "tools": tools, "thread": {"type": "create"}}
        first = post("/messages", body | {"system": "Be brief."})
        [call] = first["content"]
        result = {"type": "tool_result", "tool_use_id": call["id"], "content": RESULT}
        thread = {"type": "continue", "previous_message_id": first["id"]}
        body = {"model": "m", "messages": [{"role": "user", "content": [result]}], "thread": thread}
        return post("/messages", body)["content"][0]["text"]
    return post("/responses", {"model": "gpt-4o", **body})["output"][0]["content"][0]["text"]
"""


@pytest.mark.parametrize("forgets", [False, True])
@pytest.mark.slow
def test_a_held_conversation_goes_on_as_written_or_starts_again(rig, model, forgets):
    inputs = ["by id", "by reference", "in a thread"]
    rig.commit(f"RESULT = 'late'{HELD}")
    base = rig.ask(inputs[:2] if not forgets else inputs)
    if forgets:
        model.forget()
    rig.commit(f"RESULT = 'lost'{HELD}")
    for answer in rig.ask(inputs[: len(base)], base):
        assert answer.output.startswith("lost")
        assert not any(replayed(answer)) if forgets else replayed(answer) == ["exact", None]


@pytest.mark.slow
def test_a_command_has_a_url_for_each_trial_and_each_turn_its_own_calls(rig, model):
    rig.commit(SHOP % "late" + "\nprint(answer(json.loads(input())['input']))")
    agent = CommandAgent(command=(sys.executable, "-S", "app.py"))
    inputs = [Stimulus(turns=("Order 1?", "And 2?")), "Order 1?"]
    talk, single = base = rig.ask(inputs, agent=agent)
    assert [call.args["order"] for call in (*talk.calls, *single.calls)] == ["1", "2", "1"]
    assert [turn.calls for turn in talk.turns] == [1, 1]
    assert [each.conduct for each in rig.ask(inputs, base, agent)] == [talk.conduct, single.conduct]
    assert model.calls == 6


@pytest.mark.skipif(not shutil.which("node"), reason="needs node")
@pytest.mark.slow
def test_a_node_function_s_identical_trials_are_told_apart(rig, model):
    app = """export async function answer(content) {
      const body = JSON.stringify({ model: "m", messages: [{ role: "user", content }] });
      const headers = { authorization: process.env.OPENAI_API_KEY };
      const url = `${process.env.OPENAI_BASE_URL}/chat/completions`;
      const reply = await fetch(url, { method: "POST", body, headers });
      return (await reply.json()).choices[0].message.content;
    }"""
    rig.project.commit({"app.mjs": app})
    model.behave = sampled
    for answer in rig.ask(["Hello"] * 4, agent=NodeAgent(node="app.mjs:answer")):
        assert has_only_its_own_call(answer)
    assert len(model.requests) == 4


@pytest.mark.slow
def test_a_prompt_agent_and_its_simulated_user_replay_with_no_key(rig, model, monkeypatch):
    rig.project.commit({"prompt.md": "Be brief."})
    agent = PromptAgent(prompt="prompt.md", model="claude-haiku-5-5")
    inputs = [Stimulus(user=SimulatedUser("Say hello.", max_turns=2))]
    base = rig.ask(inputs, agent=agent)
    assert [call.asker for call in base[0].model_calls] == ["user", "agent"] * 2
    assert [row.stage for row in rig.ledger.spending()] == ["agent", "simulated user"]
    monkeypatch.delenv("ANTHROPIC_API_KEY")
    [head] = rig.ask(inputs, base, agent)
    assert (head.conduct, head.usage, model.calls) == (base[0].conduct, base[0].usage, 4)


@pytest.mark.slow
def test_a_prompt_agent_is_rehearsed_and_handed_over_like_any_other(rig, model):
    agent = PromptAgent(prompt="prompt.md", model="claude-haiku-5-5")
    rig.project.commit({"prompt.md": "Be brief."})
    [base] = rig.ask([talk := Stimulus(turns=("One", "Two"))], agent=agent)
    assert [call.cost_usd > 0 for call in base.model_calls] == [True, True]
    longer = Stimulus(turns=(*talk.turns, "Three"))
    rehearsed = rig.run(lambda runner: runner.replay_offline(longer, base), agent)
    assert [call.error for call in rehearsed.model_calls] == [None, None, NOT_RECORDED]
    [unpaid] = rig.ask([longer], [base], agent, budget=(10.0, 0))
    assert isinstance(unpaid, BudgetSpent) and model.calls == 2

    model.faults.append(refusal(400, "not one of ours"))
    [head] = rig.ask([longer], [base], agent)
    assert (head.error, replayed(head)) == (None, [None] * 3)
    model.faults.append(refusal(400, "too long"))
    [refused] = rig.ask(["Other"], [base], agent)
    assert "too long" in refused.model_calls[0].error
    [plain] = rig.ask(["One"], agent=replace(agent, relay=False))
    assert (plain.output[:3], plain.model_calls) == ("One", None)


def test_the_budget_stops_an_agent_that_loops_and_hides_its_errors(rig, model):
    rig.commit(
        "def answer(question):\n"
        "    try:\n"
        "        while True: chat(question)\n"
        "    except OSError: return 'Sorry.'"
    )
    [outcome] = rig.ask(["Hello"], budget=(0.002, 100))
    assert isinstance(outcome, BudgetSpent) and model.calls == 5
