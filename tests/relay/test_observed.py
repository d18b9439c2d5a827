"""Which tool calls and failures an answer gets from the relay."""

from goldgate.records.answers import ToolCall
from goldgate.records.cases import Stimulus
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


def test_an_apology_in_one_turn_or_after_a_tool_call_is_an_error(rig, model):
    model.behave = lambda seen: (
        refusal(400, "no")
        if seen.said == ["2"] or (seen.results and "4" in seen.said)
        else helpful(seen)
    )
    rig.commit(APP)
    talk, cut_short = rig.ask([Stimulus(turns=("1", "2", "3")), "4"])
    assert talk.error.startswith("turn 2: every model call failed")
    assert cut_short.error.startswith("the model never answered after its tool call")
