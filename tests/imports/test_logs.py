"""The same trace as tracing tools export it, and what frameworks wrap the question in."""

import base64
import json

import pytest

from goldgate.imports.logs import read_log
from goldgate.imports.traces import TraceReader
from goldgate.records.answers import ToolCall
from goldgate.records.cases import Stimulus

ASKED, SAID, ID = "Where is order 7310?", "It left today.", "4bf92f3577b34da6a3ce929d0e0e4736"
MODEL = {
    "openinference.span.kind": "LLM",
    "input.value": '{"messages": ["role=\'user\' content=..."]}',
    "llm.input_messages.0.message.role": "system",
    "llm.input_messages.0.message.content": "Be kind.",
    "llm.input_messages.1.message.role": "user",
    "llm.input_messages.1.message.contents.0.message_content.type": "text",
    "llm.input_messages.1.message.contents.0.message_content.text": ASKED,
}
CALL = "llm.output_messages.0.message.tool_calls.0.tool_call.function"
SPANS = [
    {"openinference.span.kind": "CHAIN", "input.value": '{"state": "State(...)", "step": 1}'},
    MODEL | {f"{CALL}.name": "lookup", f"{CALL}.arguments": '{"order": "7310"}'},
    {"openinference.span.kind": "TOOL", "tool.name": "lookup", "input.value": "7310"},
    MODEL | {"llm.output_messages.0.message.content": SAID},
]


def each_span(write):
    return [
        write(span, f"s{n}", "s0" if n else None, 1799000000 + n) for n, span in enumerate(SPANS)
    ][::-1]


def otlp(attributes, id_, parent, at):
    pairs = [{"key": key, "value": {"stringValue": value}} for key, value in attributes.items()]
    trace = base64.b64encode(bytes.fromhex(ID)).decode()
    ids = {"traceId": trace, "spanId": id_, "parentSpanId": parent}
    return ids | {"startTimeUnixNano": f"{at}000000000", "attributes": pairs}


def jaeger(attributes, id_, parent, at):
    tags = [{"key": key, "value": value} for key, value in attributes.items()]
    ids = {"traceID": ID, "spanID": id_, "references": [{"spanID": parent}] if parent else []}
    return ids | {"startTime": at * 10**6, "tags": tags}


def console(attributes, id_, parent, at):
    ids = {"context": {"trace_id": ID, "span_id": id_}, "parent_id": parent}
    return json.dumps(ids | {"start_time": at, "attributes": attributes}, indent=4)


def phoenix(attributes, id_, parent, at):
    ids = {"context.trace_id": ID, "context.span_id": id_, "parent_id": parent, "start_time": at}
    return ids | {f"attributes.{key}": value for key, value in attributes.items()}


def observation(attributes, id_, parent, at):
    row = {"id": id_, "parentObservationId": parent, "startTime": at, "type": "SPAN"}
    return row | {"metadata": json.dumps({"attributes": attributes})}


def read(export):
    text = export if isinstance(export, str) else json.dumps(export, indent=2)
    (rows,), bad_lines = read_log(text.encode(), "log")
    assert not bad_lines
    return TraceReader().read(rows)


@pytest.mark.parametrize(
    "export",
    [
        {"batches": [{"instrumentationLibrarySpans": [{"spans": each_span(otlp)}]}]},
        {"trace": {"resourceSpans": [{"scopeSpans": [{"spans": each_span(otlp)}]}]}},
        {"data": [{"traceID": ID, "spans": each_span(jaeger)}], "errors": None},
        "\n".join(each_span(console)),
        each_span(phoenix),
        {"trace": {"id": ID, "input": None}, "observations": each_span(observation)},
    ],
    ids=["older Tempo", "Tempo", "Jaeger", "console", "Phoenix", "Langfuse"],
)
def test_an_export_of_openinference_spans(export):
    trace = read(export)
    assert (trace.id, trace.stimulus, trace.output) == (ID, Stimulus(input=ASKED), SAID)
    assert trace.calls == [ToolCall("lookup", {"order": "7310"})]


@pytest.mark.parametrize(
    "given",
    [
        ASKED,
        {"prompt": ASKED, "system": "Be kind."},
        {"run_response": "RunResponse(...)", "session_id": "s", "message": ASKED},
        {"user_id": "u", "new_message": {"role": "user", "parts": [{"text": ASKED}]}},
        {"model": "m", "contents": ASKED},
        {"model": "m", "instructions": "Be kind.", "input": ASKED, "temperature": 1},
        {"input": ASKED, "chat_history": []},
        {"args": [ASKED]},
        {"messages": [["user", ASKED]]},
        [{"role": "user", "content": f"\nCurrent Task: {ASKED}\n\nThis is the expected criteria"}],
    ],
)
def test_a_langfuse_download_gives_the_users_own_words(given):
    stored = json.dumps(given if isinstance(given, str) else json.dumps(given))
    tool = {"type": "TOOL", "name": "lookup", "input": "{'order': '7310'}"}
    trace = read({"trace": {"id": ID, "input": stored}, "observations": [tool]})
    assert trace.stimulus == Stimulus(input=ASKED)
    assert trace.calls == [ToolCall("lookup", {"order": "7310"})]
