"""Chat messages and tool calls, as OpenAI, Anthropic, LangChain and OpenTelemetry spell them."""

from typing import Any, NamedTuple

from goldgate.config.fields import listed
from goldgate.dialects.parts import read_call
from goldgate.imports.field_paths import first, unpack
from goldgate.records.answers import ToolCall

_ROLES = {"human": "user", "ai": "assistant", "model": "assistant"}
_ROLE_TYPES = ("human", "ai", "system", "tool")
_CALL_TYPES = ("tool_use", "tool_call", "function_call")
_TEXT_TYPES = (None, "text", "input_text", "output_text")


class Turn(NamedTuple):
    role: str
    text: str
    calls: list[ToolCall]


def turns(value: Any) -> list[Turn]:
    """The conversation in a message, a list of them, a request or a reply; else nothing."""
    value = unpack(value)
    if isinstance(value, dict) and not _role(value):
        value = unpack(first(value, "messages", "choices.0.message", "output", "input") or value)
    found = [_turn(item) for item in listed(value) if isinstance(item, dict)]
    return [turn for turn in found if turn]


def tool_calls(value: Any) -> list[ToolCall]:
    """A list of calls, or of the tools' names."""
    return [call for call in map(read_call, listed(unpack(value))) if call and call.name]


def _role(message: dict[str, Any]) -> str | None:
    kind = message.get("type")
    role = message.get("role") or (kind if kind in _ROLE_TYPES else None)
    return _ROLES.get(role.lower(), role.lower()) if isinstance(role, str) else None


def _turn(message: dict[str, Any]) -> Turn | None:
    role = _role(message)
    if role:
        blocks = listed(first(message, "content", "parts"))
    elif message.get("type") in (*_CALL_TYPES, "text") or "tool_calls" in message:
        blocks = [message, message.get("content")]  # a reply's block, without its envelope
    else:
        return None
    typed = [block for block in blocks if isinstance(block, dict)]
    calls = tool_calls([block for block in typed if block.get("type") in _CALL_TYPES])
    calls = calls or tool_calls(first(message, "tool_calls", "function_call"))
    return Turn(role or "assistant", "\n".join(filter(None, map(_text, blocks))), calls)


def _text(block: Any) -> str:
    if isinstance(block, dict) and block.get("type") in _TEXT_TYPES:
        block = first(block, "text", "content")
    return block if isinstance(block, str) else ""
