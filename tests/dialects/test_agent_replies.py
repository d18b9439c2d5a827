"""An agent's reply becomes what its user would see."""

# ruff: noqa: E501

import json

import pytest
from hypothesis import given, settings
from hypothesis import strategies as st

from goldgate.agents.processes import Crash
from goldgate.agents.replies import answer_in_text, answer_of, answer_of_body, answer_of_chunks
from goldgate.config.fields import listed
from goldgate.records.answers import ToolCall, Usage
from goldgate.records.secrets import note_secrets
from goldgate.suite.case_record import read_case
from tests.dialects import test_model_replies as providers
from tests.dialects.test_model_replies import damaged, sse

# fmt: off
PAID = (ToolCall("pay", {"sum": 3}, "ok"),)
ARGS = {"sum": 3}
EARLIER = [{"type": "human", "content": "Hi"}, {"type": "ai", "content": "", "tool_calls": [{"name": "greet", "id": "c0"}]}, {"type": "human", "content": "Pay 5521"}]
GRAPH = [{"type": "ai", "id": "a", "content": [{"type": "tool_use", "id": "c1", "name": "pay", "input": {}}], "tool_calls": [{"name": "pay", "args": ARGS, "id": "c1"}]},
         {"type": "tool", "id": "t", "content": "ok", "tool_call_id": "c1"}, {"type": "ai", "id": "b", "content": "Paid it."}]
CLASSES = {"human": "HumanMessage", "ai": "AIMessage", "tool": "ToolMessage"}
PYDANTIC = [{"kind": "request", "parts": [{"part_kind": "user-prompt", "content": "Pay"}]},
            {"kind": "response", "parts": [{"part_kind": "thinking", "content": "Hm"}, {"part_kind": "tool-call", "tool_name": "pay", "args": '{"sum": 3}', "tool_call_id": "c1"}]},
            {"kind": "request", "parts": [{"part_kind": "tool-return", "tool_name": "pay", "content": "ok", "tool_call_id": "c1"}]},
            {"kind": "response", "parts": [{"part_kind": "text", "content": "Paid it."}, {"part_kind": "tool-call", "tool_name": "final_result"}]}]
ITEMS = [providers.ITEM, {"type": "function_call_output", "call_id": "c1", "output": "ok"}, {"type": "reasoning", "summary": []},
         {"type": "message", "role": "assistant", "content": [{"type": "output_text", "text": "Paid it."}]}]
SDK_CALL = {"type": "tool-call", "toolCallId": "c1", "toolName": "pay", "input": ARGS}
SDK_RESULT = {**SDK_CALL, "type": "tool-result", "output": "ok"}
VALUES = [
    {"output": "Paid it.", "tool_calls": [{"name": "pay", "args": ARGS, "result": "ok"}]},
    {"answer": "Paid it.", "toolCalls": [SDK_RESULT]},
    {"messages": EARLIER + GRAPH, "documents": ["30 days"]},
    {"output": {"messages": EARLIER + GRAPH}},
    {"messages": [{"lc": 1, "id": ["langchain_core", CLASSES[m["type"]]], "kwargs": {**m, "type": None}} for m in EARLIER + GRAPH]},
    [{"type": m["type"], "data": m} for m in EARLIER + GRAPH],
    {"input": "Pay", "output": "Paid it.", "intermediate_steps": [[{"tool": "pay", "tool_input": ARGS}, "ok"]]},
    {"output": "Paid it.", "messages": PYDANTIC},
    {"output": "Paid it.", "_state": {"message_history": PYDANTIC}},
    {"final_output": "Paid it.", "messages": ITEMS},
    ITEMS,
    {"steps": [{"finishReason": "tool-calls", "content": [SDK_CALL, SDK_RESULT]}, {"finishReason": "stop", "content": [{"type": "source", "title": "30 days"}, {"type": "text", "text": "Paid it."}]}]},
    {"role": "assistant", "parts": [{"type": "tool-pay", "toolCallId": "c1", "state": "output-available", "input": ARGS, "output": "ok"}, {"type": "reasoning", "text": "Hm"}, {"type": "text", "text": "Paid it."}]},
    {"output": {"message": {"role": "assistant", "content": [{"toolUse": {"toolUseId": "c1", "name": "pay", "input": ARGS}}, {"toolResult": {"toolUseId": "c1", "content": [{"text": "ok"}]}}, {"reasoningContent": {}}, {"text": "Paid it."}]}}},
]
WORDS = ("Paid ", "it.")
UI = [{"type": "start-step"}, {**SDK_CALL, "type": "tool-input-available"}, {"type": "tool-output-available", "toolCallId": "c1", "output": "ok"}, {"type": "finish-step"},
      {"type": "start-step"}, {"type": "reasoning-delta", "delta": "Hm"}, *({"type": "text-delta", "delta": w} for w in WORDS), {"type": "source-url", "url": "u"}, {"type": "finish"}]
CHUNKS = [*({"type": "AIMessageChunk", "id": "a", "content": "", "tool_call_chunks": [piece]} for piece in ({"index": 0, "id": "c1", "name": "pay", "args": '{"su'}, {"index": 0, "args": 'm": 3}'})),
          GRAPH[1], *({"type": "AIMessageChunk", "id": "b", "content": w} for w in WORDS)]
STREAMS = [
    UI,
    [[chunk, {"langgraph_node": "model"}] for chunk in CHUNKS],
    [{"model": {"messages": [message]}} for message in GRAPH],
    [{"messages": EARLIER + GRAPH[:n]} for n in range(4)],
    [{"event": "on_chat_model_start", "data": {"input": EARLIER}}, *({"event": "on_chat_model_stream", "data": {"chunk": c}} for c in CHUNKS[:2]),
     {"event": "on_tool_end", "data": {"output": GRAPH[1]}}, {"event": "on_chat_model_end", "data": {"output": GRAPH[2]}}],
    [{"event_kind": "function_tool_call", "part": PYDANTIC[1]["parts"][1]}, {"event_kind": "function_tool_result", "part": PYDANTIC[2]["parts"][0]},
     {"event_kind": "part_start", "part": {"part_kind": "text", "content": "Paid "}}, {"event_kind": "part_delta", "delta": {"part_delta_kind": "text", "content_delta": "it."}}],
    [{"type": "run_item_stream_event", "item": {"raw_item": item}} for item in ITEMS],
    [{"type": "TOOL_CALL_START", "toolCallId": "c1", "toolCallName": "pay"}, {"type": "TOOL_CALL_ARGS", "toolCallId": "c1", "delta": '{"sum": 3}'}, {"type": "TOOL_CALL_END", "toolCallId": "c1"},
     {"type": "TOOL_CALL_RESULT", "toolCallId": "c1", "content": "ok"}, *({"type": "TEXT_MESSAGE_CONTENT", "delta": w} for w in WORDS), {"type": "RUN_FINISHED"}],
    [{"type": "status", "message": "Working"}, {"type": "tool_call", "name": "pay", "args": ARGS}, {"type": "tool_result", "name": "pay", "output": "ok"}, {"type": "thinking", "content": "Hm"},
     *({"type": "token", "content": w} for w in WORDS), {"type": "sources", "content": "30 days"}, {"type": "done", "message": "Finished"}],
    [*({"delta": w} for w in WORDS), VALUES[0]],
]
BEDROCK = [{"messageStart": {"role": "assistant"}}, *({"contentBlockDelta": {"delta": {"text": w}}} for w in WORDS), {"messageStop": {"stopReason": "end_turn"}}]
DATA_STREAM = 'f:{"messageId":"m"}\ng:"Hm"\n9:{"toolCallId":"c1","toolName":"pay","args":{"sum":3}}\na:{"toolCallId":"c1","result":"ok"}\n0:"Paid "\n0:"it."\nd:{"finishReason":"stop"}\n'
# fmt: on


def ndjson(events):
    return "".join(json.dumps(event) + "\n" for event in events)


def seen(answer):
    return answer.output, answer.tool_calls


@pytest.mark.parametrize("value", VALUES)
def test_a_result_gives_the_last_words_and_the_calls_since_the_question(value):
    for answer in answer_of(value), answer_in_text(json.dumps(value, indent=1)):
        assert seen(answer) == ("Paid it.", PAID)


@pytest.mark.parametrize("events", STREAMS)
def test_a_stream_reads_the_same_however_it_arrives(events):
    assert seen(answer_of_chunks(events)) == ("Paid it.", PAID)
    for text in sse(events), ndjson(events):
        for declared in "text/plain", "application/json":
            assert seen(answer_of_body(text, declared)) == ("Paid it.", PAID)
    with pytest.raises(Crash, match="down"):
        answer_of_chunks([*events, {"type": "error", "errorText": "down"}])


def test_sources_are_no_part_of_the_answer_but_a_schema_sees_them():
    answer = answer_of({"answer": "A week.", "sources": ["30 days"]})
    checks = {"must_not_include": "30 days", "json_schema": {"required": ["answer", "sources"]}}
    expectation = read_case({"id": "a", "input": "?", **checks}).expectation
    assert [check.failure(answer) for check in expectation.checks] == [None] * 3


def test_the_older_data_stream():
    assert seen(answer_in_text(DATA_STREAM)) == ("Paid it.", PAID)


@pytest.mark.parametrize(
    "text",
    [
        "data: Paid\n\ndata:  it.\n\nevent: done\ndata: bye\n\n",
        'data: "Paid "\r\n\r\ndata: "it."\r\n\r\ndata: [DONE]\r\n\r\n',
        'event: sources\ndata: ["a"]\n\nevent: token\ndata: Paid it.\n\n',
        'data: {"token": "Paid "}\ndata: {"token": "it."}\n',
        ndjson(
            {"message": {"role": "assistant", "content": w}, "done": not w} for w in [*WORDS, ""]
        ),
        ndjson({"text": w} for w in ("Pa", "Paid", "Paid it.")),
        ndjson({"text": w} for w in (*WORDS, "Paid it.")),
        ndjson(BEDROCK),
        '{"event": "started", "level": "info"}\n{"output": "Paid it."}\n',
        "<think>\n30 days\n</think>\n\nPaid it.",
        "30 days\n</think>\nPaid it.",
        json.dumps({"output": [{"type": "thinking"}, {"type": "text", "text": "Paid it."}]}),
        json.dumps({"question": "5521?", "answer": "Paid it.", "sources": [{"text": "30 days"}]}),
        json.dumps({"messages": EARLIER[:1], "answer": "Paid it."}),
        # The last message of a loop of tool calls looks like this too.
        json.dumps({"choices": [{"message": {"content": "Paid it."}, "finish_reason": "stop"}]}),
        json.dumps({"type": "ai", "content": "Paid it.", "tool_calls": []}),
    ],
)
def test_text_that_says_nothing_of_calls(text):
    assert seen(answer_in_text(text)) == ("Paid it.", None)


@pytest.mark.parametrize(
    "value",
    [
        {"content": "Paid it.", "tool_calls": []},
        {"messages": [*EARLIER, GRAPH[2]]},
        {"text": "Paid it.", "steps": [{"finishReason": "stop"}]},
    ],
)
def test_a_reply_that_shows_that_nothing_was_called(value):
    assert seen(answer_of(value)) == ("Paid it.", ())


@pytest.mark.parametrize(
    "value",
    [
        {"total": 3, "error": None},
        {"type": "error", "line": 3},
        {"role": "admin", "content": "x"},
        {"type": "ai", "title": "x"},
        {"type": "phone_call", "id": 7, "name": "Ann"},
        {"question": "2+2?", "choices": ["3", "4"], "answer": "4"},
        {"choices": [{"message": "yes"}], "candidates": [{"name": "Ann", "content": "CV"}]},
        {"messages": [{"type": "warning", "content": "x"}], "steps": [{"text": "Stir"}]},
        {"messages": ["a", "b"], "model": "T"},
        {"reasoning": "<think>x</think>", "label": "spam"},
        [{"type": "text", "text": "Hi"}, {"type": "button", "label": "Buy"}],
        [{"type": "text", "name": "email"}],
        [{"type": "phone_call", "id": 7, "name": "Ann"}],
        [{"role": "assistant", "name": "Ann"}, {"role": "manager", "name": "Bo"}],
        [],
        {},
    ],
)
def test_an_agents_own_data_stays_whole(value):
    for answer in answer_of(value), answer_of({"output": value}), answer_in_text(json.dumps(value)):
        assert (json.loads(answer.output), answer.tool_calls) == (value, None)


@pytest.mark.parametrize(
    "text",
    [
        "data: 5 GB",
        "Wrap it in `<think>` and `</think>`.",
        '0:"zero" is the first',
        '{"type": "typo", "message": "a"}\n{"type": "typo", "message": "b"}',
        '{"id": 1, "text": "a"}\n{"id": 2, "text": "b"}',
        '{"output": "a" is how it starts',
    ],
)
def test_an_agents_own_text_stays_whole(text):
    assert answer_in_text(text).output == text


@pytest.mark.parametrize(
    ("text", "why"),
    [
        ("data: 30 days\n\nevent: error\ndata: down\n\n", "down"),
        (ndjson([{"token": "30 days"}, {"error": {"message": "down"}}]), "down"),
        (ndjson([*BEDROCK[:2], {"throttlingException": {"message": "down"}}]), "down"),
        ('0:"30 days"\n3:"down"\n', "down"),
        (DATA_STREAM[:-30], "ended before"),
        (sse(UI[:-2]), "ended before"),
        (sse(providers.MESSAGE_EVENTS[:5]), "ended before"),
        ('data: {"token": "30 days"}\n\ndata: {"tok', "ended before"),
        (sse([{"piece": "STAFF"}, {"piece": "50"}]), "no event of the stream holds text"),
    ],
    ids=range(9),
)
def test_a_stream_that_fails_or_cannot_be_read_is_a_crash(text, why):
    with pytest.raises(Crash, match=why):
        answer_in_text(text)


def test_a_tools_error_is_its_result():
    failed = {"type": "tool-error", "toolCallId": "c1", "error": "ok"}
    answer = answer_of_chunks([*UI[:2], failed, *UI[3:]])
    assert seen(answer) == ("Paid it.", (ToolCall("pay", ARGS, "ok", failed=True),))


def test_an_agent_may_pass_on_a_models_chunks_without_their_ending():
    for events in providers.CHAT_EVENTS[:3], providers.GEMINI_EVENTS[:3]:
        assert answer_of_chunks(events).output == "One moment."
        assert answer_in_text(sse(events, done=False)).output == "One moment."


def test_pieces_that_repeat_are_all_kept():
    assert answer_of_chunks(["1", "10"]).output == "110"
    assert answer_of_chunks(["ha", "ha", "haha"]).output == "hahahaha"


@pytest.mark.parametrize(
    "usage",
    [
        {"input_tokens": 6, "output_tokens": 5, "cache_read_tokens": 4},
        {"input_tokens": 10, "output_tokens": 5, "cache_read_tokens": 4, "details": {}},
        {"input_tokens": 10, "output_tokens": 5, "input_token_details": {"cache_read": 4}},
        {"inputTokens": 10, "outputTokens": 5, "inputTokenDetails": {"cacheReadTokens": 4}},
        {"inputTokens": 6, "outputTokens": 5, "cacheReadInputTokens": 4},
        *(each["usage"] for each in (providers.MESSAGE, providers.CHAT, providers.RESPONSE)),
        providers.GEMINI["usageMetadata"],
    ],
)
def test_cached_tokens_are_counted_once(usage):
    assert answer_of({"output": "x", "usage": usage}).usage == Usage(6, 5, 4)


def test_an_error_is_masked_before_it_is_shortened():
    note_secrets([("API_TOKEN", "walnut-harbour-lantern")])
    with pytest.raises(Crash) as crash:
        answer_of({"error": "x " * 145 + "walnut-harbour-lantern"})
    assert "walnut" not in str(crash.value)


@settings(max_examples=300, deadline=None)
@given(st.sampled_from([*VALUES, *STREAMS, BEDROCK]), st.data())
def test_a_damaged_reply_is_an_answer_or_a_crash(value, data):
    value = damaged(value, data.draw)
    for read in answer_of, answer_of_chunks:
        try:
            assert isinstance(read(value if read is answer_of else listed(value)).output, str)
        except Crash:
            continue
