"""Whether a tool's result is an error."""

import re
from collections import defaultdict, deque
from collections.abc import Iterable
from typing import Any, NamedTuple

import msgspec
from msgspec import UNSET, Struct, field

from goldgate.dialects.loose import Data, at, mapping, objects, string, unpack
from goldgate.records.answers import ToolCall, Usage
from goldgate.records.cases import as_text

_MARKS = {
    "status": ("error", "failed"),  # Bedrock, LangChain, tools that OpenAI runs
    "outcome": ("failed", "retried"),  # pydantic-ai
    "partKind": ("retry-prompt",),  # pydantic-ai
    "type": ("tool-error",),  # the AI SDK's steps
    "output.type": ("error-text", "error-json"),  # the AI SDK's messages
}
_OPENING = re.compile(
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


def is_marked_as_error(part: Any) -> bool:
    """Whether the message or part that holds a result has a field which says that it failed."""
    return _holds_error(part) or any(string(part, key) in marks for key, marks in _MARKS.items())


def reads_as_error(result: str) -> bool:
    """Whether a result calls itself an error. OpenAI's APIs have no field for that.

    True of `{"error": "No such order"}` and `KeyError: 'order'`, but not of `Found 2 errors`.
    """
    text = result.strip()
    return bool(_OPENING.match(text)) or text.endswith(_RETRY_ENDING) or _holds_error(unpack(text))


def _holds_error(data: Any) -> bool:
    return any(at(data, key) for key in ("error", "errorText", "isError"))


# What every dialect is read into.


CUT_SHORT = "the stream ended before the reply was complete"


class Call(NamedTuple):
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
    # Whether no calls means that none were made. An agent's last message alone does not say.
    lists_calls: bool = False
    states_calls: bool = False  # the agent's own code wrote that list
    model: str | None = None
    usage: Usage | None = None
    stop_reason: str | None = None  # end_turn, tool_use, max_tokens, refusal, or the provider's own
    id: str | None = None
    error: str | None = None
    data: str | None = None  # an agent's own JSON, where the text is only a part of it
    body: Any = None  # of a provider's reply: its JSON, put together if it was streamed


def calls_with_results(messages: Iterable[Message]) -> tuple[ToolCall, ...]:
    """The calls to the agent's tools in these messages, each with its result where one follows.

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
            while queue and calls[queue[0]].result is not msgspec.UNSET:
                queue.popleft()
            if queue:
                first = queue[0]
                calls[first] = msgspec.structs.replace(calls[first], result=text, failed=failed)
    return tuple(_with_error_noted(call) for call in calls if not is_output_tool(call.name))


def _with_error_noted(call: ToolCall) -> ToolCall:
    if isinstance(call.result, str) and reads_as_error(call.result):
        return msgspec.structs.replace(call, failed=True)
    return call


def is_output_tool(name: str) -> bool:
    """Whether it is how pydantic-ai asks for a structured answer, and so none of the agent's."""
    return name == "final_result" or name.startswith("final_result_")


def joined(steps: list[Message]) -> Message:
    """Several replies that were shown one after another, as one."""
    if len(steps) == 1:
        return steps[0]
    return msgspec.structs.replace(
        steps[-1] if steps else Message(),
        text="\n\n".join(step.text for step in steps if step.text),
        calls=[call for step in steps for call in step.calls],
        results=[result for step in steps for result in step.results],
        role="assistant",
        model=next((step.model for step in reversed(steps) if step.model), None),
        usage=Usage.total(step.usage for step in steps),
        error=next((step.error for step in steps if step.error), None),
    )


def last_turn_start(messages: list[Message]) -> int:
    """Where the messages after the user's last words begin."""
    asked = (at + 1 for at, each in enumerate(messages) if each.role == "user" and not each.results)
    return max(asked, default=0)


def last_turn(messages: list[Message]) -> Message:
    """What the assistant said last, and all that it did since the user spoke."""
    steps = [each for each in messages[last_turn_start(messages) :] if each.role != "system"]
    text = next((step.text for step in reversed(steps) if step.role == "assistant"), "")
    return msgspec.structs.replace(joined(steps), text=text, role="assistant", lists_calls=True)


def tokens(
    given: int, written: int, cache_read: int = 0, cache_write: int = 0, *, apart: bool = False
) -> Usage | None:
    """`apart`: the count of input tokens leaves out the cached ones, as few dialects do."""
    fresh = given if apart else max(given - cache_read - cache_write, 0)
    usage = Usage(fresh, written, cache_read, cache_write)
    return None if usage == Usage() else usage


def error_in(data: Any) -> str | None:
    """The message of an error event, or of a body's `error`."""
    error, kind = at(data, "error"), string(data, "type", "event").lower()
    if "tool" in kind or (not error and kind not in ("error", "run_error", "abort")):
        return None  # the model goes on after a tool's error
    inner = error or at(data, "errorText", "data") or data
    return string(inner, "message", "error.message", "detail", "content", "text") or as_text(inner)


# Messages and their parts.
#
# Frameworks pass one provider's parts on inside another's message, so all are read in one place.


_ROLES = {
    **dict.fromkeys(("user", "human", "user_input"), "user"),
    **dict.fromkeys(("assistant", "ai", "model", "aimessagechunk", "model_output"), "assistant"),
    **dict.fromkeys(("system", "developer", "system_input"), "system"),
    **dict.fromkeys(("tool", "function"), "tool"),
}
_TEXTS = ("", "text", "input_text", "output_text", "refusal")
_ASIDES = ("thinking", "redacted_thinking", "reasoning", "source", "web_search_tool_result")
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


def read_call(given: Any) -> ToolCall | None:
    """A call in any spelling, or only a tool's name."""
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
        is_marked_as_error(given),
    )


def read_calls(given: Any) -> list[Call]:
    """A list of calls, or one."""
    listed = given if isinstance(given, list) else [given]
    found = ((string(each, *_CALL_ID), read_call(each)) for each in listed)
    return [Call(id_, tool) for id_, tool in found if tool and tool.name]


def result_text(value: Any) -> str:
    """What a tool gave back: its text parts if that is all it has, or else its JSON."""
    if isinstance(value, dict) and value.keys() == {"type", "value"}:  # the AI SDK's wrapper
        value = value["value"]
    if isinstance(value, dict) and value.keys() == {"type", "text"}:
        value = [value]
    parts = objects(value)
    if parts and len(parts) == len(value) and all(map(_is_plain, parts)):
        return "\n".join(as_text(at(part, "text", "json")) for part in parts)
    return "" if value is None else as_text(value)


def _is_plain(part: Data) -> bool:
    typed = part.get("type") in _TEXTS and isinstance(part.get("text"), str)
    return typed or part.keys() in ({"text"}, {"json"})


def role_of(message: Any) -> str | None:
    if role := string(message, "role").lower():
        return _ROLES.get(role, role)
    kind = string(message, "type").lower()  # LangChain's, and a step of Gemini's
    return _ROLES.get(kind) if at(message, "content") is not None else None


def read_message(message: Any) -> Message | None:
    """A message, or a part that stands among messages as the Responses API's calls do."""
    role = role_of(message)
    if role is None:
        said = read_parts([message]) if isinstance(message, dict) else Message()
        if said.results and not said.calls:
            said.role = "tool"
        return said if said.calls or said.results else None
    content = message.get("parts") or message.get("content")
    said = read_parts(content, role)
    if role == "tool" and not said.results:
        id_, name = string(message, "toolCallId"), string(message, "name", "toolName")
        result = ToolResult(id_, name, result_text(content), is_marked_as_error(message))
        return Message(results=[result], role=role)
    # LangChain lists a call both in the content and beside it, where it is complete.
    listed = read_calls(at(message, "toolCalls") or at(message, "functionCall", "toolInvocations"))
    listed += read_calls(at(message, "invalidToolCalls"))
    ids = {call.id for call in listed}
    said.calls = [c for c in said.calls if not listed or (c.id and c.id not in ids)] + listed
    said.text = said.text or string(message, "refusal", "audio.transcript")
    return said


def read_messages(messages: Any) -> list[Message]:
    return [said for said in map(read_message, objects(messages)) if said]


def is_content(value: Any) -> bool:
    """Whether this is a message's list of parts, and not someone's own list of typed things."""
    kinds = [string(part, "type").replace("-", "_") for part in objects(value)]
    if not kinds or len(kinds) != len(value):
        return False
    known = all(kind in _ASIDES or kind.endswith(("text", *_CALL_ENDINGS)) for kind in kinds)
    said = read_parts(value)
    return known and bool(said.text or said.calls or "thinking" in value[0])


def read_parts(content: Any, role: str = "assistant") -> Message:
    said, texts = Message(role=role), []
    for part in content if isinstance(content, list) else [content]:
        if isinstance(part, str):
            texts.append(part)
        elif isinstance(part, dict):
            texts.append(_read_part(part, said))
    # A model's text is split in mid-sentence, at each citation.
    said.text = ("" if role == "assistant" else "\n").join(filter(None, texts))
    return said


def _read_part(part: Data, said: Message) -> str:
    """Adds a call or a result to `said`, or returns the part's text."""
    spelt = string(part, "type", "partKind")
    kind = spelt.replace("-", "_")
    if result := mapping(part, "functionResponse", "toolResult"):
        said.results.append(read_result(result))
    elif call := mapping(part, "functionCall", "toolUse", "toolInvocation"):
        said.calls += read_calls(call)
    elif kind.endswith(_RESULT_ENDINGS):
        said.results.append(read_result(part))
    elif kind.endswith(_CALL_ENDINGS):
        said.calls += read_calls(part)
    elif kind.endswith(_BUILT_IN_ENDINGS):
        said.calls += read_calls({**part, "name": kind[:-5], "args": part.get("action")})
    elif "toolCallId" in part and "state" in part:  # a part of the AI SDK's UI message
        said.calls += read_calls({"name": part.get("toolName", spelt.partition("-")[2]), **part})
    elif kind in _TEXTS and not part.get("thought"):
        return string(part, "text", "text.value", "content", "refusal")
    return ""


def read_result(part: Data) -> ToolResult:
    value = at(part, "content", "output", "response", "result", "error", "errorText")
    id_, name = string(part, *_CALL_ID), string(part, "name", "toolName")
    return ToolResult(id_, name, result_text(value), is_marked_as_error(part))
