"""What is sent to an agent, and how its reply becomes an answer."""

import json
import re
from collections.abc import Awaitable, Callable
from typing import Any

import msgspec

from goldgate.agents.processes import Crash
from goldgate.dialects.parts import read_call
from goldgate.records import limits
from goldgate.records.answers import Answer, ToolCall, Usage
from goldgate.records.cases import Stimulus, as_text

TOO_LONG = f"the answer is over the limit of {limits.ANSWER_BYTES // limits.MIB} MiB"
_OBJECT_AT_LINE_START = re.compile(r"^\{", re.MULTILINE)


def request_of(stimulus: Stimulus) -> dict[str, Any]:
    return {**msgspec.to_builtins(stimulus), "input": stimulus.question}


async def read_limited(read: Callable[[int], Awaitable[bytes]]) -> str:
    data = bytearray()
    while chunk := await read(limits.MIB):
        data += chunk
        if len(data) > limits.ANSWER_BYTES:
            raise Crash(TOO_LONG)
    return data.decode("utf-8-sig", errors="replace")


def answer_in_text(text: str) -> Answer:
    """Text that holds a reply object, perhaps among log lines, or else is the answer itself."""
    decoder, text = json.JSONDecoder(), text.lstrip()
    starts = [match.start() for match in _OBJECT_AT_LINE_START.finditer(text)]
    for start in reversed(starts[-100:]):
        try:
            reply, _ = decoder.raw_decode(text, start)
        except (ValueError, RecursionError):
            continue
        if "output" in reply or "tool_calls" in reply:
            return answer_of(reply)
    return Answer(text.strip())


def answer_of(reply: Any) -> Answer:
    """Text, a reply object, or other JSON data, which is then the answer's text."""
    if reply is None:
        raise Crash("the agent returned nothing")
    if limits.too_deep(reply):
        raise Crash(f"the answer is nested more than {limits.NESTING} levels deep")
    # Half of a surrogate pair is valid in JSON, but cannot be stored or printed.
    reply = json.loads(json.dumps(reply, ensure_ascii=False).encode(errors="replace"))
    if not isinstance(reply, dict) or not reply.keys() & {"output", "tool_calls", "error"}:
        return Answer(as_text(reply))
    if reply.get("error") and not reply.get("output"):
        raise Crash(f"the agent replied with an error: {as_text(reply['error'])[:300]}")
    calls = reply.get("tool_calls") or []
    if not isinstance(calls, list):
        raise Crash('"tool_calls" is not a list')
    if reply.get("output") is None and not calls:
        raise Crash('the reply has no "output"')
    return Answer(
        output="" if reply.get("output") is None else as_text(reply["output"]),
        tool_calls=tuple(map(_tool_call, calls)),
        model=as_text(reply["model"]) if reply.get("model") else None,
        usage=_usage(reply.get("usage")),
        revision=as_text(reply["revision"]).strip() if reply.get("revision") else None,
    )


def _tool_call(given: Any) -> ToolCall:
    if call := read_call(given):
        return call
    raise Crash(f"a tool call has no name: {as_text(given)[:100]}")


def _usage(given: Any) -> Usage | None:
    if not isinstance(given, dict):
        return None

    def tokens(*names: str) -> int:
        counts = (given.get(name) for name in names)
        return next((count for count in counts if isinstance(count, int) and count > 0), 0)

    usage = Usage(
        tokens("input_tokens", "prompt_tokens"),
        tokens("output_tokens", "completion_tokens"),
        tokens("cache_read_input_tokens", "cache_read_tokens"),
        tokens("cache_creation_input_tokens", "cache_write_tokens"),
    )
    return None if usage == Usage() else usage
