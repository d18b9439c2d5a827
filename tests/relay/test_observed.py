"""Which tool calls and failures an answer gets from the relay."""

import dataclasses

import pytest
from msgspec.structs import replace

from goldgate.dialects.messages import Call, Message
from goldgate.records.answers import Answer, ModelCall, ToolCall, Turn, Usage
from goldgate.records.cases import Stimulus
from goldgate.relay.observed import with_observed
from goldgate.relay.request import SentRequest
from goldgate.relay.tape import Exchange, Tape
from tests.standins.sampling_model import helpful, refusal

APP = """
def answer(question, session):
    if "bare" in question:
        return chat(question)
    try:
        text = chat(question, tool=lambda order: "late")
    except OSError:
        return "Sorry."
    if "stated" in question:
        return {"output": text, "tool_calls": []}
    own = [{"id": "1", "name": "delegate", "args": {}}]
    own += [{"id": "2", "name": "look_up", "args": {"order": 7}}] * ("kept" in question)
    said = [{"type": "human", "content": question}]
    said += [{"type": "ai", "content": "", "tool_calls": own}, {"type": "ai", "content": text}]
    return {"messages": said}
"""


def test_calls_need_tools_on_offer_and_are_added_to_a_framework_s_messages(rig, model):
    rig.commit(APP)
    bare, stated, left_out, kept, talk = rig.ask(
        ["bare", "stated 7", "7", "kept 7", Stimulus(turns=("7", "bare", "kept 8"))]
    )
    assert (bare.tool_calls, stated.tool_calls) == (None, ())
    assert left_out.calls == (ToolCall("look_up", {"order": "7"}, "late"), ToolCall("delegate"))
    assert kept.calls == (ToolCall("look_up", {"order": 7}, "late"), ToolCall("delegate"))
    assert [turn.calls for turn in talk.turns] == [2, 0, 2]


@pytest.mark.slow
def test_an_apology_for_an_outage_in_one_turn_or_after_a_tool_call_is_an_error(rig, model):
    model.behave = lambda seen: (
        refusal(503, "down")
        if seen.said == ["2"] or (seen.results and "4" in seen.said)
        else helpful(seen)
    )
    rig.commit(APP)
    talk, cut_short = rig.ask([Stimulus(turns=("1", "2", "3")), "4"])
    assert talk.error == "turn 2: the model gave no reply (HTTP 503: down)"
    assert cut_short.error == "the model gave no reply (HTTP 503: down)"


def step(*calls, results=(), asker="agent", model="m", cost=0.25, route="POST /", **more):
    """A call to a model that was given `results`, and asked for `calls`."""
    messages = [{"role": "tool", "name": name, "content": text} for name, text in results]
    sent = SentRequest(route, {}, {"messages": messages, "tools": [{"name": "f"}]})
    record = ModelCall("d", model=model, usage=Usage(1, 1), cost_usd=cost, asker=asker)
    said = Message(calls=[Call("", each) for each in calls])
    return Exchange(sent, sent, {}, asker, **{"call": record, "message": said, **more})


def observed(answer, *steps, **more):
    return with_observed(answer, Tape(None, exchanges=list(steps), **more))


def test_model_usage_and_cost_are_the_agent_s_own_calls_unless_it_states_them():
    failed = step(call=ModelCall("d", model="typo", error="no"), message=None)
    steps = step(model="first"), step(), step(model=None), failed, step(asker="user", model="u")
    seen = observed(Answer(), *steps)
    assert (seen.model, seen.usage, seen.cost_usd) == ("m", Usage(3, 3), 0.75)
    assert seen.model_calls == tuple(each.call for each in steps)
    stated = Answer(model="own", usage=Usage(9), cost_usd=9.0)
    seen = observed(stated, *steps)
    assert (seen.model, seen.usage, seen.cost_usd) == ("own", Usage(9), 0.75)
    assert observed(stated, step(), step(cost=None)).cost_usd == observed(stated).cost_usd == 9.0


def test_stated_calls_only_gain_the_results_and_failures_that_were_seen():
    one, two = ToolCall("f", {"n": 1}), ToolCall("f", {"n": 2})
    results = [("f", "a"), ("f", "Error: no such order"), ("f", "c"), ("f", "d")]
    steps = step(one, one, two, two, ToolCall("unstated")), step(results=results)
    own = replace(two, result="mine", failed=True)
    assert observed(Answer(tool_calls=(own, one, one, ToolCall("local"))), *steps).calls == (
        own,
        replace(one, result="a"),
        replace(one, result="Error: no such order", failed=True),
        ToolCall("local"),
    )


def test_deduced_calls_are_paired_by_their_arguments_before_their_names():
    seen = step(*(ToolCall("f", {"n": n}) for n in (1, 2)))
    listed = ToolCall("f", {"n": 1, "default": 0}, "a"), ToolCall("f", {"n": 2}, "b")
    for order in listed, listed[::-1]:
        assert observed(Answer(tool_calls=order, calls_deduced=True), seen).calls == listed


def test_tool_calls_are_unknown_only_where_a_reply_could_not_be_read():
    unread = step(message=None)
    assert observed(Answer(), step(), unread).tool_calls is None
    assert observed(Answer(), step(is_websocket=True)).tool_calls is None
    embedding = dataclasses.replace(
        step(message=None), request=SentRequest("POST /embeddings", {}, {"input": "a"})
    )
    for harmless in (
        embedding,
        step(message=None, route="POST /count_tokens"),
        step(message=None, call=ModelCall("d", error="no")),
        step(message=None, call=None),
        step(ToolCall("of the user's"), asker="user"),
    ):
        assert observed(Answer(), step(), harmless).tool_calls == ()


def test_a_call_is_seen_though_its_tools_were_offered_in_a_stored_prompt():
    bare = dataclasses.replace(
        step(ToolCall("f")), request=SentRequest("POST /", {}, {"prompt": {"id": "p"}})
    )
    assert observed(Answer(), bare).calls == (ToolCall("f"),)


def test_the_simulated_user_s_calls_neither_hide_an_outage_nor_add_tool_calls():
    down = step(message=None, call=ModelCall("d", error="down"), is_outage=True)
    user = step(ToolCall("f"), asker="user")
    assert "down" in observed(Answer(), down, user).error
    assert observed(Answer(error="its own"), down).error == "its own"
    assert observed(Answer(turns=(Turn("a"),)), user, step(), turn_ends=[2]).calls == ()


def test_a_tool_that_the_agent_saw_fail_has_failed_whatever_its_result_says():
    asked, told = step(), step()
    asked.message.calls = [Call(name, ToolCall(name)) for name in "ab"]
    results = [{"role": "tool", "tool_call_id": name, "content": "fine"} for name in "ab"]
    told = dataclasses.replace(told, request=SentRequest("POST /", {}, {"messages": results}))
    seen = observed(Answer(), asked, told, failed_tools={"b"})
    assert [call.failed for call in seen.calls] == [False, True]


def test_each_turn_gets_the_tool_calls_that_were_made_in_it():
    one, two, three = map(ToolCall, "abc")
    talk = Answer(turns=(Turn("1"), Turn("2"), Turn("3")))
    seen = observed(talk, step(one, two), step(), step(three), turn_ends=[1, 2, 3])
    assert (seen.calls, [turn.calls for turn in seen.turns]) == ((one, two, three), [2, 0, 1])


def test_an_outage_in_a_conversation_names_its_turn():
    down = step(message=None, call=ModelCall("d", error="down"), is_outage=True)
    seen = observed(Answer(), step(), down, step(), turn_ends=[1, 2, 3])
    assert seen.error == "turn 2: the model gave no reply (down)"
