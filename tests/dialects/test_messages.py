"""Which tool calls count as failed."""
# ruff: noqa: E501

import msgspec
import pytest

from goldgate.agents.replies import answer_of
from goldgate.checks.custom import seen_by_function
from goldgate.dialects.messages import calls_with_results
from goldgate.dialects.requests import read_request
from goldgate.judge.prompt import shown_parts
from goldgate.records.answers import Answer, ToolCall

# fmt: off
CALL = {"role": "assistant", "tool_calls": [{"id": "c1", "function": {"name": "pay", "arguments": "{}"}}]}
WHY = "No such order"  # which does not call itself an error
MARKED = {
    "Anthropic": {"role": "user", "content": [{"type": "tool_result", "tool_use_id": "c1", "content": WHY, "is_error": True}]},
    "Bedrock": {"role": "user", "content": [{"toolResult": {"toolUseId": "c1", "content": [{"text": WHY}], "status": "error"}}]},
    "Gemini": {"role": "user", "parts": [{"functionResponse": {"name": "pay", "response": {"error": WHY}}}]},
    "LangChain": {"type": "tool", "tool_call_id": "c1", "content": WHY, "status": "error"},
    "pydantic-ai": {"kind": "request", "parts": [{"part_kind": "tool-return", "tool_call_id": "c1", "content": WHY, "outcome": "failed"}]},
    "pydantic-ai's retry": {"kind": "request", "parts": [{"part_kind": "retry-prompt", "tool_call_id": "c1", "content": WHY}]},
    "AI SDK message": {"role": "tool", "content": [{"type": "tool-result", "toolCallId": "c1", "output": {"type": "error-text", "value": WHY}}]},
    "AI SDK step": {"role": "tool", "content": [{"type": "tool-error", "toolCallId": "c1", "error": {}}]},  # as JSON has an Error
}
# What each sent to a stand-in for OpenAI when a tool raised, or was given wrong arguments.
SENT = {
    "pydantic-ai": '{"error":"No such order"}',
    "pydantic-ai, arguments": '{"error":[{"type":"missing","loc":["sum"],"msg":"Field required"}]}',
    "LangGraph": "Error: KeyError('order')\n Please fix your mistakes.",
    "LangChain": "Tool 'pay' failed after 1 attempt with KeyError: 'order'. Please try again.",
    "LangChain.js": "TypeError: No such order\n Please fix your mistakes.",
    "LangChain.js, arguments": "Error invoking tool 'pay' with kwargs {\"wrong\":3} with error: Error: Received tool input did not match",
    "Agents SDK": "An error occurred while running the tool.",
    "AI SDK, arguments": 'Invalid input for tool pay: Type validation failed: Value: {"wrong":3}.',
}
WRITTEN = ["No such order\n\nFix the errors and try again.", '{"content": [], "isError": true}', "error: no such order",
           "KeyError('order')", "Traceback (most recent call last):\n  File"]
ORDINARY = ["", "Found 2 errors.", "Error handling is in chapter 3.\nSee: errors.md", "Error 404 means that a page is missing.", "Errors: 0",
            "Terror: a history", "Exceptions apply on holidays.", "The log says TypeError: x is null", '{"error": null, "sum": 3}',
            '{"error": "", "isError": false}', '{"job": {"error": "disk full"}}', '[{"error": "disk full"}]', '{"status": "failed"}']
# fmt: on


@pytest.mark.parametrize("message", MARKED.values(), ids=MARKED)
def test_a_result_that_is_marked_as_an_error(message):
    [call] = answer_of({"output": "Sorry.", "messages": [CALL, message]}).calls
    assert call.failed


def test_a_call_that_holds_its_own_error():
    part = {"type": "tool-pay", "toolCallId": "c1", "state": "output-error", "errorText": WHY}
    answer = answer_of({"role": "assistant", "parts": [part]})
    assert answer.calls == (ToolCall("pay", {}, WHY, failed=True),)
    listed = [{"name": "pay", "result": f"Error: {WHY}"}, {"name": "pay", "error": None}]
    answer = answer_of({"output": "Sorry.", "tool_calls": listed})
    assert [call.failed for call in answer.calls] == [True, False]


@pytest.mark.parametrize("text", [*SENT.values(), *WRITTEN, *ORDINARY])
def test_a_result_without_a_mark_fails_only_if_it_calls_itself_an_error(text):
    result = {"role": "tool", "tool_call_id": "c1", "content": text}
    [call] = calls_with_results(read_request({"messages": [CALL, result]}).messages)
    assert call.failed == (text not in ORDINARY)


def test_a_call_that_did_not_fail_is_written_as_stored_data_and_digests_have_it():
    assert msgspec.json.encode(ToolCall("pay")) == b'{"name":"pay","args":{}}'
    assert msgspec.json.decode(b'{"name":"pay","args":{}}', type=ToolCall).failed is False


def test_failing_changes_neither_a_verdicts_key_nor_what_a_custom_check_is_given():
    plain, failed = (Answer("", (ToolCall("pay", {}, WHY, each),)) for each in (False, True))
    assert shown_parts(plain) == shown_parts(failed)
    assert seen_by_function(plain, plain) == seen_by_function(failed, failed)
