"""How a reply is read. tests/dialects has the formats of each framework."""

import pytest

from goldgate.agents.processes import Crash
from goldgate.agents.replies import answer_in_text, answer_of
from goldgate.records.answers import ToolCall, Usage


@pytest.mark.parametrize(
    "call",
    [
        {"name": "look", "args": {"id": 7}},
        {"type": "tool_use", "name": "look", "input": {"id": 7}},
        {"type": "function", "function": {"name": "look", "arguments": '{"id": 7}'}},
    ],
)
def test_every_spelling_of_a_tool_call_is_read(call):
    answer = answer_of({"output": None, "tool_calls": [call], "usage": {"prompt_tokens": 5}})
    assert (answer.tool_calls, answer.usage) == ((ToolCall("look", {"id": 7}),), Usage(5))


@pytest.mark.parametrize("reply", [None, {"error": "quota"}, {"output": None}, {"tool_calls": "x"}])
def test_a_reply_that_is_no_answer_is_a_crash(reply):
    with pytest.raises(Crash):
        answer_of(reply)


def test_json_without_output_is_the_answer_itself():
    assert answer_in_text('{"category": "billing"}\n').output == '{"category": "billing"}'
    assert answer_of({"output": "half \ud83d"}).output == "half ?"
