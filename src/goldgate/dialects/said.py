"""What every dialect is read into."""

from collections import defaultdict, deque
from collections.abc import Iterable
from typing import Any, NamedTuple

import msgspec
from msgspec import Struct, field

from goldgate.dialects.loose import at, string
from goldgate.dialects.tool_errors import reads_as_error
from goldgate.records.answers import ToolCall, Usage
from goldgate.records.cases import as_text

CUT_SHORT = "the stream ended before the reply was complete"


class Call(NamedTuple):
    id: str  # empty where the dialect gives none
    tool: ToolCall


class ToolResult(NamedTuple):
    id: str  # of the call
    name: str  # of the tool; either may be empty
    text: str
    failed: bool = False  # its message marks it as an error


class Said(Struct):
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


def paired(messages: Iterable[Said]) -> tuple[ToolCall, ...]:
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


def joined(steps: list[Said]) -> Said:
    """Several replies that were shown one after another, as one."""
    if len(steps) == 1:
        return steps[0]
    return msgspec.structs.replace(
        steps[-1] if steps else Said(),
        text="\n\n".join(step.text for step in steps if step.text),
        calls=[call for step in steps for call in step.calls],
        results=[result for step in steps for result in step.results],
        role="assistant",
        model=next((step.model for step in reversed(steps) if step.model), None),
        usage=Usage.total(step.usage for step in steps),
        error=next((step.error for step in steps if step.error), None),
    )


def since_question(messages: list[Said]) -> int:
    """Where the messages after the user's last words begin."""
    asked = (at + 1 for at, each in enumerate(messages) if each.role == "user" and not each.results)
    return max(asked, default=0)


def last_turn(messages: list[Said]) -> Said:
    """What the assistant said last, and all that it did since the user spoke."""
    steps = [each for each in messages[since_question(messages) :] if each.role != "system"]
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
