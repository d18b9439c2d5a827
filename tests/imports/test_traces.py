"""The same exchange, as each kind of instrumentation records it."""

import json
import random

import pytest

from goldgate.imports.importer import draft
from goldgate.imports.logs import read_log
from goldgate.imports.scrub import Scrubber
from goldgate.imports.traces import TraceReader
from goldgate.records.answers import ToolCall
from goldgate.records.cases import Stimulus
from goldgate.suite.case_record import read_case
from tests.project import jsonl

ASKED, SAID, ARGS = "Where is order 7310?", "It left today.", {"order_id": "7310"}
SYSTEM, USER = {"role": "system", "content": "Be kind."}, {"role": "user", "content": ASKED}
REPLY = {"role": "assistant", "content": SAID}
OWN_CALL = {"name": "lookup", "args": ARGS}
OPENAI_CALL = {"type": "function", "function": {"name": "lookup", "arguments": json.dumps(ARGS)}}
TOOL_USE = {"type": "tool_use", "id": "t1", "name": "lookup", "input": ARGS}
TOOL_RESULT = {"role": "user", "content": [{"type": "tool_result", "content": "shipped"}]}
TEXT = {"type": "text", "text": SAID}


def parts(role, *parts):
    return json.dumps([{"role": role, "parts": parts}])


def otlp_span(start, attributes):
    pairs = [{"key": key, "value": {"stringValue": value}} for key, value in attributes.items()]
    ids = {"traceId": "t", "spanId": f"s{start}", "parentSpanId": "request"}
    return ids | {"startTimeUnixNano": f"179900000{start}000000000", "attributes": pairs}


GEN_AI_IN = {"gen_ai.input.messages": parts("user", {"type": "text", "content": ASKED})}
GEN_AI_CALL = {"type": "tool_call", "name": "lookup", "arguments": ARGS}
GEN_AI_TEXT = {"type": "text", "content": SAID}
GEN_AI_OUT = "gen_ai.output.messages"
OTLP_SPANS = [
    otlp_span(3, GEN_AI_IN | {GEN_AI_OUT: parts("assistant", GEN_AI_TEXT)}),
    otlp_span(2, {"gen_ai.tool.name": "lookup", "gen_ai.tool.call.arguments": json.dumps(ARGS)}),
    otlp_span(1, GEN_AI_IN | {GEN_AI_OUT: parts("assistant", GEN_AI_CALL)}),
]
SHAPES = {
    "plain keys": {"input": ASKED, "output": SAID, "tool_calls": [OWN_CALL]},
    "question and answer": {"question": ASKED, "answer": SAID, "tool_calls": [OPENAI_CALL]},
    "goldgate's own": {
        "request": {"input": ASKED},
        "response": {"output": SAID, "tool_calls": [OWN_CALL]},
    },
    "OpenAI chat log": {
        "messages": [
            SYSTEM,
            USER,
            {"role": "assistant", "content": None, "tool_calls": [OPENAI_CALL]},
            {"role": "tool", "content": "shipped"},
            REPLY,
        ]
    },
    "OpenAI request and response": {
        "request": json.dumps({"model": "m", "messages": [SYSTEM, USER]}),
        "response": {"choices": [{"message": REPLY | {"tool_calls": [OPENAI_CALL]}}]},
    },
    "OpenAI Responses": {
        "input": [USER],
        "output": [
            {"type": "function_call", "name": "lookup", "arguments": json.dumps(ARGS)},
            {"role": "assistant", "content": [{"type": "output_text", "text": SAID}]},
        ],
    },
    "Anthropic": {
        "request": {"messages": [USER, {"role": "assistant", "content": [TOOL_USE]}, TOOL_RESULT]},
        "response": {"role": "assistant", "content": [{"type": "thinking"}, TEXT]},
    },
    "Anthropic blocks": {"input": [USER], "output": [TEXT, TOOL_USE]},
    "LangChain": {
        "inputs": {"messages": [{"type": "human", "content": ASKED}]},
        "outputs": {
            "messages": [
                {"type": "human", "content": ASKED},
                {"type": "ai", "content": SAID, "tool_calls": [OWN_CALL]},
            ]
        },
    },
    "decorated function": {
        "input": {"args": [], "kwargs": {"text": ASKED}},
        "output": {"answer": SAID},
        "tool_calls": json.dumps([OWN_CALL]),
    },
    "OpenTelemetry span": {
        "attributes": GEN_AI_IN | {GEN_AI_OUT: parts("assistant", GEN_AI_CALL, GEN_AI_TEXT)}
    },
    "OTLP batch": {"resourceSpans": [{"scopeSpans": [{"spans": OTLP_SPANS}]}]},
}


def read(*records, **mapping):
    traces, _ = read_log(jsonl(records).encode(), "log")
    return [TraceReader([*mapping.items()]).read(rows) for rows in traces]


@pytest.mark.parametrize("shape", SHAPES)
def test_common_shapes_are_recognised(shape):
    (trace,) = read(SHAPES[shape])
    assert trace.stimulus == Stimulus(input=ASKED)
    assert (trace.output, trace.calls) == (SAID, [ToolCall("lookup", ARGS)])


def test_earlier_turns_are_part_of_the_stimulus_and_their_calls_are_not_suggested():
    hello = {"role": "user", "content": "Hello"}
    greeting = {"role": "assistant", "content": "Hello!"}
    said = [SYSTEM, hello, greeting | {"tool_calls": [OPENAI_CALL]}, USER, REPLY]
    (trace,) = read({"messages": said})
    assert (trace.stimulus.messages, trace.calls) == ([hello, greeting, USER], [])


def test_a_frameworks_output_tool_is_not_among_the_calls():
    row = {"input": "Pay", "output": "Paid.", "tool_calls": ["pay", "final_result"]}
    assert read(row)[0].calls == [ToolCall("pay")]


def test_structured_input_stays_structured():
    (trace,) = read({"input": {"question": ASKED, "locale": "de"}})
    assert trace.stimulus.input == {"question": ASKED, "locale": "de"}


def test_a_mapped_path_goes_through_lists_dotted_keys_and_json_text():
    record = {"input": "no", "http.body": json.dumps({"turns": [{"q": "no"}, {"q": ASKED}]})}
    (trace,) = read(record, input="http.body.turns[-1].q")
    assert trace.stimulus.input == ASKED


def test_records_that_only_share_a_trace_id_stay_apart():
    assert len(read({"trace_id": "t", "input": "a"}, {"trace_id": "t", "input": "b"})) == 2


@pytest.mark.parametrize(
    ("fields", "level"),
    [
        ({"levelname": "CRITICAL"}, "error"),
        ({"level": 50}, "error"),
        ({"level": 30}, "info"),
        ({"status": 503}, "error"),
        ({"status": {"code": 2}}, "error"),
        ({"status": {"status_code": "ERROR"}}, "error"),
        ({"error": "timed out"}, "error"),
        ({"severity": "WARN", "error": None}, "warning"),
    ],
)
def test_levels(fields, level):
    assert read(fields)[0].level == level


KEYS = (
    *("input", "output", "messages", "role", "type", "content", "parts", "text", "name", "args"),
    *("function", "kwargs", "tool_calls", "level", "tags", "time", "traceId", "spanId", "spans"),
    *("resourceSpans", "scopeSpans", "attributes"),
)
LEAVES = (None, True, 7, 1e300, "", "user", "TOOL", "tool_use", "text", "[{")


def jumble(chance, depth):
    if depth == 0 or chance.random() < 0.3:
        return chance.choice(LEAVES)
    record = {key: jumble(chance, depth - 1) for key in chance.sample(KEYS, chance.randrange(7))}
    return record if chance.random() < 0.7 else list(record.values())


def test_any_record_gives_a_draft_or_no_input():
    chance = random.Random(1)
    records = [{key: jumble(chance, 3) for key in chance.sample(KEYS, 6)} for _ in range(500)]
    drafts = [draft(trace, Scrubber()) for trace in read(*records) if trace.stimulus]
    assert len(drafts) > 100
    assert all(read_case(each).draft for each in drafts)


def test_google_adks_own_spans():
    def span(start, tool=None, args="", contents=None, part=None):
        given = {
            "llm_request": json.dumps({"model": "m", "contents": contents} if contents else {}),
            "llm_response": json.dumps(
                {"content": {"role": "model", "parts": [part]}} if part else {}
            ),
            "tool_call_args": args,
        }
        named = {f"gcp.vertex.agent.{key}": value for key, value in given.items()}
        return otlp_span(start, named | ({"gen_ai.tool.name": tool} if tool else {}))

    asked, call = {"role": "user", "parts": [{"text": ASKED}]}, {"function_call": OWN_CALL}
    spans = [
        span(1, contents=[asked], part=call),
        span(2, "lookup", json.dumps(ARGS)),
        span(3, "(merged tools)", "N/A"),
        span(4, contents=[asked, {"role": "model", "parts": [call]}], part={"text": SAID}),
    ]
    (trace,) = read({"resourceSpans": [{"scopeSpans": [{"spans": spans}]}]})
    assert (trace.stimulus, trace.output) == (Stimulus(input=ASKED), SAID)
    assert trace.calls == [ToolCall("lookup", ARGS)]
