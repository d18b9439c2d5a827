"""Each provider's reply reads the same, whole or streamed."""
# ruff: noqa: E501

import json

import pytest
from hypothesis import given, settings
from hypothesis import strategies as st

from goldgate.dialects.messages import CUT_SHORT, Call, Message, ToolResult, calls_with_results
from goldgate.dialects.model_replies import read_reply
from goldgate.dialects.requests import read_request
from goldgate.records.answers import ToolCall, Usage

# fmt: off
PAY = ToolCall("pay", {"sum": 3})
SENT = '{"sum": 3}'
USE = {"type": "tool_use", "id": "c1", "name": "pay", "input": {"sum": 3}}
MESSAGE = {"id": "r1", "type": "message", "role": "assistant", "model": "m", "stop_reason": "tool_use",
           "content": [{"type": "thinking", "thinking": "Hm"}, {"type": "text", "text": "One moment."}, USE],
           "usage": {"input_tokens": 6, "output_tokens": 5, "cache_read_input_tokens": 4}}
MESSAGE_EVENTS = [
    {"type": "message_start", "message": {**MESSAGE, "content": [], "stop_reason": None, "usage": {**MESSAGE["usage"], "output_tokens": 1}}},
    {"type": "content_block_start", "index": 0, "content_block": {"type": "thinking", "thinking": ""}},
    {"type": "content_block_delta", "index": 0, "delta": {"type": "thinking_delta", "thinking": "Hm"}},
    {"type": "content_block_start", "index": 1, "content_block": {"type": "text", "text": ""}},
    *({"type": "content_block_delta", "index": 1, "delta": {"type": "text_delta", "text": t}} for t in ("One ", "moment.")),
    {"type": "content_block_start", "index": 2, "content_block": {**USE, "input": {}}},
    *({"type": "content_block_delta", "index": 2, "delta": {"type": "input_json_delta", "partial_json": t}} for t in (SENT[:4], SENT[4:])),
    {"type": "message_delta", "delta": {"stop_reason": "tool_use"}, "usage": {"input_tokens": None, "output_tokens": 5}},
    {"type": "message_stop"},
]
FUNCTION = {"id": "c1", "type": "function", "function": {"name": "pay", "arguments": SENT}}
CHAT = {"id": "r1", "model": "m", "usage": {"prompt_tokens": 10, "completion_tokens": 5, "prompt_tokens_details": {"cached_tokens": 4}},
        "choices": [{"index": 0, "finish_reason": "tool_calls", "message": {"role": "assistant", "content": "One moment.", "tool_calls": [FUNCTION]}}]}
CHAT_EVENTS = [
    *({"id": "r1", "model": "m", "usage": None, "choices": [{"index": 0, "delta": delta, "finish_reason": None}]} for delta in (
        {"role": "assistant", "reasoning_content": "Hm"}, {"content": "One "}, {"content": "moment."},
        {"tool_calls": [{"index": 0, "id": "c1", "function": {"name": "pay", "arguments": SENT[:4]}}]},
        {"tool_calls": [{"index": 0, "function": {"arguments": SENT[4:]}}]})),
    {"choices": [{"index": 0, "delta": {}, "finish_reason": "tool_calls"}]},
    {"choices": [], "usage": CHAT["usage"]},
]
ITEM = {"type": "function_call", "id": "fc_1", "call_id": "c1", "name": "pay", "arguments": SENT}
RESPONSE = {"id": "r1", "object": "response", "model": "m", "status": "completed", "error": None,
            "usage": {"input_tokens": 10, "output_tokens": 5, "input_tokens_details": {"cached_tokens": 4}},
            "output": [{"type": "reasoning", "summary": [{"type": "summary_text", "text": "Hm"}]},
                       {"type": "message", "role": "assistant", "content": [{"type": "output_text", "text": "One moment."}]}, ITEM]}
RESPONSE_EVENTS = [
    {"type": "response.created", "response": {**RESPONSE, "output": [], "status": "in_progress"}},
    {"type": "response.output_text.delta", "delta": "One moment."},
    {"type": "response.output_item.done", "item": ITEM},
    {"type": "response.completed", "response": RESPONSE},
]
PARTS = [{"text": "Hm", "thought": True}, {"text": "One "}, {"text": "moment."}, {"functionCall": {"id": "c1", "name": "pay", "args": {"sum": 3}}}]
GEMINI = {"responseId": "r1", "modelVersion": "m", "candidates": [{"content": {"role": "model", "parts": PARTS}, "finishReason": "STOP"}],
          "usageMetadata": {"promptTokenCount": 10, "candidatesTokenCount": 3, "thoughtsTokenCount": 2, "cachedContentTokenCount": 4}}
GEMINI_EVENTS = [*({"candidates": [{"content": {"parts": [part]}}]} for part in PARTS), {**GEMINI, "candidates": [{"finishReason": "STOP"}]}]
STEP = {"type": "function_call", "id": "c1", "name": "pay", "arguments": {"sum": 3}}
BEGUN = {"id": "r1", "object": "interaction", "model": "m", "status": "in_progress"}
ENDED = {**BEGUN, "status": "requires_action", "usage": {"total_input_tokens": 10, "total_output_tokens": 3, "total_thought_tokens": 2, "total_cached_tokens": 4}}
INTERACTION = {**ENDED, "steps": [{"type": "thought", "summary": [{"type": "text", "text": "Hm"}]}, {"type": "model_output", "content": [{"type": "text", "text": "One moment."}]}, STEP]}
INTERACTION_EVENTS = [
    {"event_type": "interaction.created", "interaction": BEGUN},
    {"event_type": "step.start", "index": 0, "step": {"type": "model_output"}},
    *({"event_type": "step.delta", "index": 0, "delta": {"type": "text", "text": t}} for t in ("One ", "moment.")),
    {"event_type": "step.start", "index": 1, "step": {**STEP, "arguments": {}}},
    *({"event_type": "step.delta", "index": 1, "delta": {"type": "arguments_delta", "arguments": t}} for t in (SENT[:4], SENT[4:])),
    {"event_type": "interaction.completed", "interaction": ENDED},
]
CALL = {"type": "tool-call", "toolCallId": "c1", "toolName": "pay", "input": SENT}
FINISH = {"usage": {"inputTokens": {"total": 10, "cacheRead": 4}, "outputTokens": {"total": 5}},
          "providerMetadata": {"gateway": {"routing": {"canonicalSlug": "m"}}}, "finishReason": {"unified": "tool-calls"}}
GATEWAY = {**FINISH, "response": {"id": "r1"}, "content": [{"type": "reasoning", "text": "Hm"}, {"type": "text", "text": "One moment."}, CALL]}
GATEWAY_EVENTS = [
    {"type": "response-metadata", "id": "r1"},
    {"type": "reasoning-delta", "delta": "Hm"},
    *({"type": "text-delta", "delta": t} for t in ("One ", "moment.")),
    CALL,
    {"type": "finish", **FINISH},
]
STREAMS = [MESSAGE_EVENTS, CHAT_EVENTS, RESPONSE_EVENTS, GEMINI_EVENTS, INTERACTION_EVENTS, GATEWAY_EVENTS]
REPLIES = [MESSAGE, CHAT, RESPONSE, GEMINI, INTERACTION, GATEWAY]

TOOL = {"name": "pay", "description": "Pays."}
REQUESTS = [
    {"system": [{"type": "text", "text": "Be kind."}], "tools": [TOOL], "messages": [
        {"role": "user", "content": "Pay."}, {"role": "assistant", "content": [USE]},
        {"role": "user", "content": [{"type": "tool_result", "tool_use_id": "c1", "content": [{"type": "text", "text": '{"ok": 1}'}]}]}]},
    {"tools": [{"type": "function", "function": TOOL}], "messages": [
        {"role": "developer", "content": "Be kind."}, {"role": "user", "content": "Pay."}, {"role": "assistant", "tool_calls": [FUNCTION]},
        {"role": "tool", "tool_call_id": "c1", "content": '{"ok": 1}'}]},
    {"instructions": "Be kind.", "tools": [TOOL], "input": [
        {"role": "user", "content": [{"type": "input_text", "text": "Pay."}]}, ITEM, {"type": "function_call_output", "call_id": "c1", "output": '{"ok": 1}'}]},
    {"systemInstruction": {"parts": [{"text": "Be kind."}]}, "tools": [{"functionDeclarations": [TOOL]}], "contents": [
        {"parts": [{"text": "Pay."}]}, {"role": "model", "parts": [{"functionCall": {"name": "pay", "args": {"sum": 3}}}]},
        {"role": "user", "parts": [{"functionResponse": {"id": "made-up", "name": "pay", "response": {"ok": 1}}}]}]},
    {"system_instruction": "Be kind.", "tools": [TOOL], "input": [
        {"type": "text", "text": "Pay."}, STEP, {"type": "function_result", "call_id": "c1", "result": '{"ok": 1}'}]},
]
# fmt: on


def sse(events, end="\n", done=True):
    def frame(event):
        name = f"event: {event['type']}{end}" if "type" in event else ""
        return f"{name}data: {json.dumps(event, ensure_ascii=False)}{end}{end}"

    return f": ping{end}{end}" + "".join(map(frame, events)) + f"data: [DONE]{end}{end}" * done


@pytest.mark.parametrize(
    "body",
    [
        *map(json.dumps, (*REPLIES, GEMINI_EVENTS)),
        *map(sse, STREAMS),
        sse(CHAT_EVENTS, "\r\n").encode(),
    ],
    ids=range(14),
)
def test_a_reply(body):
    said = read_reply(body)
    assert (said.text, said.calls) == ("One moment.", [Call("c1", PAY)])
    assert (said.id, said.model, said.stop_reason, said.error) == ("r1", "m", "tool_use", None)
    assert said.usage == Usage(6, 5, 4)
    assert read_reply(said.body).calls == said.calls


@pytest.mark.parametrize("events", STREAMS)
def test_a_stream_that_does_not_finish(events):
    assert read_reply(sse([*events[:2], {"error": {"message": "down"}}])).error == "down"
    said = read_reply(sse(events[:2], done=False))
    assert (said.stop_reason, said.error) == (None, CUT_SHORT)


@pytest.mark.parametrize("events", STREAMS)
def test_a_stream_is_cut_short_wherever_it_breaks_before_its_stop_reason(events):
    text = sse(events, done=False)
    reasons = ("tool_use", "tool_calls", "completed", "STOP", "requires_action", "tool-calls")
    stop = max(text.rfind(f'": "{reason}"') for reason in reasons)
    # The last of these leaves half of the event after the stop reason, where there is one.
    for length in [*range(1, stop), len(text) - 4]:
        assert read_reply(text[:length]).error == CUT_SHORT, text[:length]
    assert read_reply(text).error is None


@pytest.mark.parametrize(
    "text",
    [
        sse([{"type": "ping"}], done=False),
        sse([{"choices": [], "prompt_filter_results": []}], done=False),
        sse([*CHAT_EVENTS[:3], {"choices": [{"delta": {}, "finish_reason": "error"}]}]),
        sse(RESPONSE_EVENTS[1:2]),
        sse(GEMINI_EVENTS[:2]),
        json.dumps(GEMINI_EVENTS[:2]),
        json.dumps(GEMINI_EVENTS)[:90],
    ],
    ids=range(7),
)
def test_other_streams_that_are_cut_short(text):
    assert read_reply(text).error == CUT_SHORT


def test_a_gateway_may_close_a_stream_without_a_stop_reason():
    for text in sse(CHAT_EVENTS[:3]), sse([*MESSAGE_EVENTS[:6], MESSAGE_EVENTS[-1]], done=False):
        said = read_reply(text)
        assert (said.text, said.error) == ("One moment.", None)


@pytest.mark.parametrize("text", ["data: Hi\n\n", 'data: {"a": 1}\n\n', "data: [DONE]\n\n"])
def test_a_stream_in_no_known_dialect_is_not_called_cut_short(text):
    assert read_reply(text) is None


def test_an_interaction_that_is_polled_counts_only_once_it_has_ended():
    said = read_reply({**INTERACTION, "status": "in_progress"})
    assert (said.calls, said.usage, said.error) == ([], None, None)
    failed = {**BEGUN, "status": "failed", "errors": [{"message": "down"}]}
    assert read_reply(failed).error == "down"


def fragment(name, arguments, id_="", index=0):
    return {"index": index, "id": id_, "function": {"name": name, "arguments": arguments}}


LOOK = ToolCall("look")
# fmt: off
FRAGMENTS = {
    "empty ids": ([fragment("look", "{}"), fragment("pay", SENT)], [("", LOOK), ("", PAY)]),
    "no index and no arguments": ([fragment("look", "", "a", None), fragment("pay", SENT, "b", None)], [("a", LOOK), ("b", PAY)]),
    "one tool twice": ([fragment("pay", "", "a"), fragment("", SENT), fragment("pay", "", "b"), fragment("", SENT)], [("a", PAY), ("b", PAY)]),
    "a new id on each": ([fragment("pay", SENT[:4], "a"), fragment("", SENT[4:], "b")], [("a", PAY)]),
    "the name on each": ([fragment("pay", SENT[:4], "a"), fragment("pay", SENT[4:], "b"), fragment("pay", "", "c")], [("a", PAY)]),
    "two objects in one": ([fragment("pay", f"{SENT} {SENT}", "a")], [("a", PAY), ("a", PAY)]),
    "interleaved": ([fragment("pay", SENT[:4], "a"), fragment("look", "{}", "b", 1), fragment("", SENT[4:])], [("a", PAY), ("b", LOOK)]),
    "no JSON": ([fragment("pay", "{} or {", "a")], [("a", ToolCall("pay", {"arguments": "{} or {"}))]),
}
# fmt: on


@pytest.mark.parametrize(("fragments", "calls"), FRAGMENTS.values(), ids=FRAGMENTS)
def test_tool_calls_as_gateways_stream_them(fragments, calls):
    events = [{"choices": [{"delta": {"tool_calls": [each]}}]} for each in fragments]
    assert read_reply(sse(events)).calls == calls


@pytest.mark.parametrize("ids", [("", ""), ("made-up-1", "made-up-2")])
def test_results_answer_calls_without_ids_in_order(ids):
    results = [ToolResult(ids[0], "", "a"), ToolResult(ids[1], "", "b")]
    calls = calls_with_results([Message(calls=[Call("", LOOK), Call("", PAY)], results=results)])
    assert [call.result for call in calls] == ["a", "b"]


def test_a_frameworks_output_tool_is_no_tool_call():
    names = ("final_result", "final_result_Refund", "final_results", "pay")
    calls = calls_with_results([Message(calls=[Call("", ToolCall(name)) for name in names])])
    assert [call.name for call in calls] == ["final_results", "pay"]


def test_a_streamed_message_is_put_together_as_it_would_have_come_whole():
    assert read_reply(sse(MESSAGE_EVENTS)).body == MESSAGE


@pytest.mark.parametrize("body", REQUESTS)
def test_a_request(body):
    asked = read_request({**body, "model": "m", "seed": 1})
    assert (asked.model, asked.system, asked.tools) == ("m", "Be kind.", {"pay": TOOL})
    assert (asked.messages[0].text, asked.options) == ("Pay.", {"seed": 1})
    assert calls_with_results(asked.messages) == (ToolCall("pay", {"sum": 3}, '{"ok": 1}'),)
    assert asked.latest == asked.messages[2:]


def test_results_find_their_calls_when_ids_repeat_or_order_differs():
    first, second = read_reply(MESSAGE), read_reply(MESSAGE)
    first.calls.append(Call("c2", PAY))
    first.results = [
        ToolResult("c2", "", "b"),
        ToolResult("c1", "", "a"),
        ToolResult("other", "", "x"),
    ]
    second.results = [ToolResult("c1", "", "c")]
    assert [call.result for call in calls_with_results([first, second])] == ["a", "b", "c"]


@pytest.mark.parametrize("body", ["", "<html>", '{"data": [{"embedding": [1]}]}', "[1]", None])
def test_what_is_no_reply(body):
    assert read_reply(body) is None


def damaged(value, draw):
    """The value with one part of it replaced."""
    if not isinstance(value, dict | list) or not value or draw(st.integers(0, 5)) == 0:
        return draw(st.sampled_from([None, 1, True, "x", [], {}, [[]], [{}], {"type": []}]))
    key = draw(st.sampled_from(list(value) if isinstance(value, dict) else range(len(value))))
    copy = value.copy()
    copy[key] = damaged(value[key], draw)
    return copy


@settings(max_examples=200, deadline=None)
@given(st.sampled_from([*REPLIES, *STREAMS, *REQUESTS]), st.data())
def test_a_damaged_body_still_reads_as_text_and_calls(body, data):
    body = damaged(body, data.draw)
    for said in filter(None, [read_reply(body), *read_request(body).messages]):
        assert isinstance(said.text, str)
        assert all(isinstance(call.args, dict) and call.name for call in calls_with_results([said]))
