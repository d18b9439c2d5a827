"""Reading a span's attributes, in OpenTelemetry's GenAI conventions, OpenInference's or ADK's."""

import ast
import contextlib
import json
from typing import Any

from goldgate.dialects.loose import Data, at, mapping, objects, parse, string, unpack
from goldgate.records import limits

_PAYLOADS = ("value", "arguments", "args", "parameters", "messages", "content")
_ADK = "gcp.vertex.agent"


def attributes(span: Data) -> Data:
    """Return a span's attributes as a tree, in which `a.0.b` becomes {"a": [{"b": ...}]}."""
    places = (
        unpack(at(unpack(span.get("metadata")), "attributes")),
        unpack(span.get("attributes")),
    )
    flat = {key.removeprefix("attributes."): value for key, value in span.items() if "." in key}
    for place in places:
        flat |= place if isinstance(place, dict) else {}
    tree: Data = _nested({"gen_ai": mapping(span, "gen_ai"), **flat})
    return tree


def span_input(attrs: Data) -> Any:
    """Return the messages or the value that a span was given, from its `attributes`."""
    return _input_or_output(attrs, "input", "prompt")


def span_output(attrs: Data) -> Any:
    """Return the messages or the value that a span returned, from its `attributes`."""
    return _input_or_output(attrs, "output", "completion")


def tool_run(span: Data, attrs: Data) -> tuple[str, Any] | None:
    """Return the tool's name and arguments, or None unless the span records a tool being run.

    The name is empty if the span only adds to a run that another span records.
    """
    name = string(attrs, "gen_ai.tool.name", "tool.name", "ai.toolCall.name")
    kinds = (at(span, "type"), at(span, "run_type", "span_kind"), at(attrs, "traceloop.span.kind"))
    if not name and not {"TOOL", "tool"} & set(map(str, (*kinds, span_kind(attrs)))):
        return None
    if "target" in attrs:  # BeeAI has a span for each event, and names the tool in some of them
        args = unpack(at(attrs, "tool.parameters"))
        return (name if isinstance(args, dict) else ""), args
    args = at(attrs, "gen_ai.tool.call.arguments", "ai.toolCall.args", "ai.toolCall.input")
    if name == "(merged tools)":  # ADK's summary of calls that ran together
        return "", None
    args = unpack(
        args
        or at(attrs, f"{_ADK}.tool_call_args")
        or at(span, "input", "inputs")
        or span_input(attrs)
    )
    if isinstance(args, str) and args.startswith("{'"):  # LangChain records Python's spelling
        with contextlib.suppress(ValueError, SyntaxError, TypeError, MemoryError, RecursionError):
            args = parse(json.dumps(ast.literal_eval(args)))
    return name or string(attrs, "traceloop.entity.name") or string(span, "name"), args


def span_kind(attrs: Data) -> str:
    """Return OpenInference's kind of span, which only libraries' own instrumentation sets."""
    return string(attrs, "openinference.span.kind")


def _nested(value: Any, depth: int = limits.NESTING) -> Any:
    if isinstance(value, list):
        return [_nested(item, depth - 1) for item in value]
    if not isinstance(value, dict) or depth <= 0:
        return value
    level: Data = {}
    for key, item in value.items():
        head, dot, rest = key.partition(".")
        if not dot:
            level.setdefault(head, item)
        elif isinstance(level.get(head, {}), dict):
            level[head] = {**level.get(head, {}), rest: item}
    # Only names are split, never the keys inside what the agent sent.
    level = {k: v if k in _PAYLOADS else _nested(v, depth - 1) for k, v in level.items()}
    if level and depth < limits.NESTING and all(key.isdecimal() for key in level):
        return [level[key] for key in sorted(level, key=int)]
    return level


def _input_or_output(attrs: Data, side: str, legacy_name: str) -> Any:
    for path in (f"llm.{side}_messages", f"gen_ai.{legacy_name}"):
        if numbered := _numbered_messages(at(attrs, path)):
            return numbered
    ai_sdk = ("ai.prompt.messages", "ai.prompt") if side == "input" else ("ai.response.text",)
    paths = (f"gen_ai.{side}.messages", f"gen_ai.{legacy_name}", f"{side}.value", *ai_sdk)
    adk = unpack(at(attrs, f"{_ADK}.llm_request" if side == "input" else f"{_ADK}.llm_response"))
    return at(attrs, *paths, f"traceloop.entity.{side}") or at(adk, "contents", "content")


def _numbered_messages(listed: Any) -> list[Data]:
    """Return messages that were spread over numbered attributes, in OpenAI's format."""
    found = []
    for entry in objects(listed):
        message = mapping(entry, "message") or entry
        parts = [mapping(part, "message_content") for part in objects(message.get("contents"))]
        calls = [mapping(call, "tool_call") or call for call in objects(message.get("tool_calls"))]
        content = message.get("content") or parts
        found.append({"role": "assistant", **message, "content": content, "tool_calls": calls})
    return found
