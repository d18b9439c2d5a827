"""What a request tells the model, whichever API it came by."""

import json
from dataclasses import dataclass


@dataclass
class Tool:
    name: str
    description: str
    parameters: list


@dataclass
class Result:
    call_id: str
    tool: str
    text: str
    is_error: bool


def read_tools(body):
    """Returns the tools that a request offers."""
    tools = []
    for entry in body.get("tools") or []:
        tool = entry.get("function", entry)
        schema = tool.get("input_schema") or tool.get("parameters") or {}
        parameters = list(schema.get("properties", {}))
        tools.append(Tool(tool["name"], tool.get("description") or "", parameters))
    return tools


def read_results(body):
    """Returns the results of the tool calls so far, in order."""
    names, results = {}, []
    for part in _parts(body):
        kind = part.get("type") or part.get("role")
        if kind in ("tool_use", "function_call", "function"):
            names[part.get("call_id") or part["id"]] = part.get("function", part)["name"]
        elif kind in ("tool_result", "function_call_output", "tool"):
            call_id = part.get("tool_use_id") or part.get("call_id") or part["tool_call_id"]
            text = _text(part.get("output", part.get("content")))
            # OpenAI's APIs have no flag for an error, so the frameworks say it in words.
            failed = part.get("is_error") or text.startswith("Error") or "Fix the errors" in text
            results.append(Result(call_id, names[call_id], text, bool(failed)))
    return results


def _parts(body):
    for message in body.get("messages") or body["input"]:
        yield message
        yield from message.get("tool_calls") or []
        if isinstance(message.get("content"), list):
            yield from message["content"]


def _text(content):
    if isinstance(content, list):
        return "".join(part.get("text", "") for part in content)
    return content if isinstance(content, str) else json.dumps(content)
