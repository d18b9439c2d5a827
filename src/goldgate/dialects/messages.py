"""The `Message` that every dialect is read into, and reading the parts of one.

Frameworks pass one provider's parts on inside another's message, so the parts of all dialects
are read here.
"""

import re
from collections import defaultdict, deque
from collections.abc import Iterable
from typing import Any, NamedTuple

from msgspec import UNSET, Struct, field
from msgspec.structs import replace

from goldgate.dialects.loose import Data, at, mapping, objects, string, unpack
from goldgate.records.answers import ToolCall, Usage
from goldgate.records.cases import as_text

CUT_SHORT = "the stream ended before the reply was complete"


class Call(NamedTuple):
    """A tool call, with the id by which its result refers to it."""

    id: str  # empty where the dialect gives none
    tool: ToolCall


class ToolResult(NamedTuple):
    id: str  # of the call
    name: str  # of the tool; either may be empty
    text: str
    failed: bool = False  # its message marks it as an error


class Message(Struct):
    """One message, or one whole reply."""

    text: str = ""  # without thinking and sources
    calls: list[Call] = field(default_factory=list)
    results: list[ToolResult] = field(default_factory=list)
    role: str = "assistant"  # or user, system, tool
    # Whether `calls` is complete, so that an empty list means that no tool was called. An agent's
    # last message alone does not show that.
    lists_calls: bool = False
    states_calls: bool = False  # the agent's own code listed the calls
    model: str | None = None
    usage: Usage | None = None
    stop_reason: str | None = None  # end_turn, tool_use, max_tokens, refusal, or the provider's own
    id: str | None = None
    error: str | None = None
    data: str | None = None  # an agent's own JSON, where the text is only a part of it
    body: Any = None  # of a provider's reply: its JSON, put together if it was streamed


def calls_with_results(messages: Iterable[Message]) -> tuple[ToolCall, ...]:
    """Return the calls to the agent's tools in these messages, each with its result if one follows.

    A result answers the first unanswered call of its id. Clients make up ids for calls that came
    without one, so a result with an unknown id goes by its tool's name, or else by order.
    """
    calls: list[ToolCall] = []
    by_id: defaultdict[str, deque[int]] = defaultdict(deque)
    by_name: defaultdict[str, deque[int]] = defaultdict(deque)  # under "", every call
    for message in messages:
        for id_, tool in message.calls:
            for queue in by_id[id_], by_name[tool.name], by_name[""]:
                queue.append(len(calls))
            calls.append(tool)
        for id_, name, text, failed in message.results:
            queue = by_id[id_] if id_ and id_ in by_id else by_name[name]
            while queue and calls[queue[0]].result is not UNSET:
                queue.popleft()
            if queue:
                first = queue[0]
                calls[first] = replace(calls[first], result=text, failed=failed)
    return tuple(_with_failure_from_text(call) for call in calls if not is_output_tool(call.name))


def is_output_tool(name: str) -> bool:
    """Return whether this is the tool by which pydantic-ai asks for a structured answer."""
    return name == "final_result" or name.startswith("final_result_")


def join_messages(steps: list[Message]) -> Message:
    """Return consecutive replies as one, with all their text, calls, results and usage."""
    if len(steps) == 1:
        return steps[0]
    return replace(
        steps[-1] if steps else Message(),
        text="\n\n".join(step.text for step in steps if step.text),
        calls=[call for step in steps for call in step.calls],
        results=[result for step in steps for result in step.results],
        role="assistant",
        model=next((step.model for step in reversed(steps) if step.model), None),
        usage=Usage.total(step.usage for step in steps),
        error=next((step.error for step in steps if step.error), None),
    )


def last_turn(messages: list[Message]) -> Message:
    """Return the assistant's last text, with all the calls that it made since the user spoke."""
    steps = [each for each in messages[last_turn_start(messages) :] if each.role != "system"]
    text = next((step.text for step in reversed(steps) if step.role == "assistant"), "")
    return replace(join_messages(steps), text=text, role="assistant", lists_calls=True)


def last_turn_start(messages: list[Message]) -> int:
    """Return the index of the first message after the user last spoke."""
    asked = (at + 1 for at, each in enumerate(messages) if each.role == "user" and not each.results)
    return max(asked, default=0)


def make_usage(
    input_tokens: int,
    output_tokens: int,
    cache_read: int = 0,
    cache_write: int = 0,
    *,
    cache_is_separate: bool = False,
) -> Usage | None:
    """Return the usage, or None if every count is 0.

    Most dialects count the cached tokens in `input_tokens` too. For others, `cache_is_separate`.
    """
    if not cache_is_separate:
        input_tokens = max(input_tokens - cache_read - cache_write, 0)
    usage = Usage(input_tokens, output_tokens, cache_read, cache_write)
    return None if usage == Usage() else usage


# Reading messages


_ROLES = {
    **dict.fromkeys(("user", "human", "user_input"), "user"),
    **dict.fromkeys(("assistant", "ai", "model", "aimessagechunk", "model_output"), "assistant"),
    **dict.fromkeys(("system", "developer", "system_input"), "system"),
    **dict.fromkeys(("tool", "function"), "tool"),
}
_TEXT_TYPES = ("", "text", "input_text", "output_text", "refusal")
_HIDDEN_TYPES = ("thinking", "redacted_thinking", "reasoning", "source", "web_search_tool_result")
_RESULT_ENDINGS = (
    "tool_result",
    "function_result",
    "call_output",
    "call_result",
    "call_response",
    "tool_return",
    "tool_error",
)
_CALL_ENDINGS = ("tool_use", "tool_call", "function_call", "mcp_call")
# Tools that OpenAI or Gemini runs, or defines, are named only by their type.
_BUILT_IN = (
    *("search", "interpreter", "computer", "image_generation", "shell", "apply_patch"),
    *("code_execution", "url_context", "google_maps", "retrieval"),
)
_BUILT_IN_ENDINGS = tuple(f"{name}_call" for name in _BUILT_IN)
_CALL_ID = ("toolCallId", "toolUseId", "callId", "id")


def read_messages(messages: Any) -> list[Message]:
    return [parsed for parsed in map(read_message, objects(messages)) if parsed]


def read_message(message: Any) -> Message | None:
    """Return a message, or a call or result that stands among messages, or else None."""
    role = role_of(message)
    if role is None:
        # The Responses API lists its calls and results among the messages.
        parsed = read_parts([message]) if isinstance(message, dict) else Message()
        if parsed.results and not parsed.calls:
            parsed.role = "tool"
        return parsed if parsed.calls or parsed.results else None
    content = message.get("parts") or message.get("content")
    parsed = read_parts(content, role)
    if role == "tool" and not parsed.results:
        id_, name = string(message, "toolCallId"), string(message, "name", "toolName")
        result = ToolResult(id_, name, result_text(content), _is_flagged_as_error(message))
        return Message(results=[result], role=role)
    # LangChain lists a call both in the content and beside it, where it is complete.
    listed = read_calls(at(message, "toolCalls") or at(message, "functionCall", "toolInvocations"))
    listed += read_calls(at(message, "invalidToolCalls"))
    ids = {call.id for call in listed}
    if listed:
        parsed.calls = [call for call in parsed.calls if call.id and call.id not in ids] + listed
    parsed.text = parsed.text or string(message, "refusal", "audio.transcript")
    return parsed


def role_of(message: Any) -> str | None:
    """Return a message's role, with "human" as "user" and so on. None if it has none."""
    if role := string(message, "role").lower():
        return _ROLES.get(role, role)
    kind = string(message, "type").lower()  # LangChain's, and a step of Gemini's
    return _ROLES.get(kind) if at(message, "content") is not None else None


def is_content(value: Any) -> bool:
    """Return whether this is a message's list of parts, and not an agent's own list of objects."""
    kinds = [string(part, "type").replace("-", "_") for part in objects(value)]
    if not kinds or len(kinds) != len(value):
        return False
    known = all(kind in _HIDDEN_TYPES or kind.endswith(("text", *_CALL_ENDINGS)) for kind in kinds)
    parsed = read_parts(value)
    return known and bool(parsed.text or parsed.calls or "thinking" in value[0])


def read_parts(content: Any, role: str = "assistant") -> Message:
    """Return the message whose `content` this is: a text, a part, or a list of them."""
    parsed, texts = Message(role=role), []
    for part in content if isinstance(content, list) else [content]:
        if isinstance(part, str):
            texts.append(part)
        elif isinstance(part, dict):
            texts.append(_read_part(part, parsed))
    # A model's text is split in mid-sentence, at each citation.
    parsed.text = ("" if role == "assistant" else "\n").join(filter(None, texts))
    return parsed


def _read_part(part: Data, parsed: Message) -> str:
    """Return the part's text. If it is a call or a result, add it to `parsed` instead."""
    written_type = string(part, "type", "partKind")
    kind = written_type.replace("-", "_")
    if result := mapping(part, "functionResponse", "toolResult"):
        parsed.results.append(read_result(result))
    elif call := mapping(part, "functionCall", "toolUse", "toolInvocation"):
        parsed.calls += read_calls(call)
    elif kind.endswith(_RESULT_ENDINGS):
        parsed.results.append(read_result(part))
    elif kind.endswith(_CALL_ENDINGS):
        parsed.calls += read_calls(part)
    elif kind.endswith(_BUILT_IN_ENDINGS):
        parsed.calls += read_calls({**part, "name": kind[:-5], "args": part.get("action")})
    elif "toolCallId" in part and "state" in part:  # a part of the AI SDK's UI message
        name = part.get("toolName", written_type.partition("-")[2])  # its type is "tool-NAME"
        parsed.calls += read_calls({"name": name, **part})
    elif kind in _TEXT_TYPES and not part.get("thought"):
        return string(part, "text", "text.value", "content", "refusal")
    return ""


def read_calls(given: Any) -> list[Call]:
    """Return the calls in a list, or a single call. Those without a name are left out."""
    listed = given if isinstance(given, list) else [given]
    found = ((string(each, *_CALL_ID), read_call(each)) for each in listed)
    return [Call(id_, tool) for id_, tool in found if tool and tool.name]


def read_call(given: Any) -> ToolCall | None:
    """Return a tool call in any dialect, or one given only by its name. None if it has no name."""
    if isinstance(given, str):
        return ToolCall(given)
    call = mapping(given, "function", "custom", "functionCall", "toolUse") or given
    name = string(call, "name", "toolName", "tool")
    if not name:
        return None
    spellings = ("args", "input", "arguments", "inputParameters", "toolInput", "parameters")
    # A model may write arguments that are not JSON; the call still counts.
    args = unpack(next(filter(None, (at(call, key) for key in spellings)), {}))
    result = at(given, "result", "output", "errorText")
    return ToolCall(
        name,
        args if isinstance(args, dict) else {"arguments": args},
        UNSET if result is None else result_text(result),
        _is_flagged_as_error(given),
    )


def read_result(part: Data) -> ToolResult:
    value = at(part, "content", "output", "response", "result", "error", "errorText")
    id_, name = string(part, *_CALL_ID), string(part, "name", "toolName")
    return ToolResult(id_, name, result_text(value), _is_flagged_as_error(part))


def result_text(value: Any) -> str:
    """Return a tool's result as text: its text parts if it has no others, or else its JSON."""
    if isinstance(value, dict) and value.keys() == {"type", "value"}:  # the AI SDK's wrapper
        value = value["value"]
    if isinstance(value, dict) and value.keys() == {"type", "text"}:
        value = [value]
    parts = objects(value)
    if parts and len(parts) == len(value) and all(map(_is_text_or_json, parts)):
        return "\n".join(as_text(at(part, "text", "json")) for part in parts)
    return "" if value is None else as_text(value)


def _is_text_or_json(part: Data) -> bool:
    typed = part.get("type") in _TEXT_TYPES and isinstance(part.get("text"), str)
    return typed or part.keys() in ({"text"}, {"json"})


# Recognising errors


_ERROR_FLAGS = {
    "status": ("error", "failed"),  # Bedrock, LangChain, tools that OpenAI runs
    "outcome": ("failed", "retried"),  # pydantic-ai
    "partKind": ("retry-prompt",),  # pydantic-ai
    "type": ("tool-error",),  # the AI SDK's steps
    "output.type": ("error-text", "error-json"),  # the AI SDK's messages
}
_ERROR_OPENING = re.compile(
    r"""
      ([\w.]*(Error|Exception) | error | ERROR) [:(]  # TypeError: no such order
    | Error \ \w+ing \ .*:                            # Error executing tool pay: no such order
    | An \ error \ occurred                           # OpenAI's Agents SDK
    | Tool \ '.+' \ failed                            # LangChain
    | Invalid \ input \ for \ tool                    # the AI SDK
    | Traceback \ \(
    """,
    re.VERBOSE,
)
_RETRY_ENDING = "Fix the errors and try again."  # older versions of pydantic-ai


def error_in(data: Any) -> str | None:
    """Return the message of an error event, or of a body's `error`. None if there is no error."""
    error, kind = at(data, "error"), string(data, "type", "event").lower()
    if "tool" in kind or (not error and kind not in ("error", "run_error", "abort")):
        return None  # the model goes on after a tool's error
    inner = error or at(data, "errorText", "data") or data
    return string(inner, "message", "error.message", "detail", "content", "text") or as_text(inner)


def _is_flagged_as_error(part: Any) -> bool:
    """Return whether the message or part that holds a result has a field saying that it failed."""
    has_flag = any(string(part, key) in values for key, values in _ERROR_FLAGS.items())
    return has_flag or _has_error_field(part)


def _with_failure_from_text(call: ToolCall) -> ToolCall:
    if isinstance(call.result, str) and _reads_as_error(call.result):
        return replace(call, failed=True)
    return call


def _reads_as_error(result: str) -> bool:
    """Return whether a result's own text says that it is an error.

    True of `{"error": "No such order"}` and `KeyError: 'order'`, but not of `Found 2 errors`.
    """
    # OpenAI's APIs have no field for that.
    text = result.strip()
    return (
        bool(_ERROR_OPENING.match(text))
        or text.endswith(_RETRY_ENDING)
        or _has_error_field(unpack(text))
    )


def _has_error_field(data: Any) -> bool:
    return any(at(data, key) for key in ("error", "errorText", "isError"))
