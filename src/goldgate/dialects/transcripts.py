"""A message or a conversation, in whichever dialect it is."""

from typing import Any

from goldgate.dialects import langchain, pydantic_ai
from goldgate.dialects.loose import at, mapping
from goldgate.dialects.parts import read_message, role_of
from goldgate.dialects.said import Said

_ROLES = ("user", "assistant", "system", "tool")


def any_message(data: Any) -> Said | None:
    if isinstance(data, list) and len(data) == 2 and isinstance(data[0], str):
        data = {"role": data[0], "content": data[1]}  # LangChain's shorthand
    elif not role_of(data) and at(data, "content.parts") is not None:
        data = mapping(data, "content")  # an event of Google's ADK
    said = langchain.message(data) or pydantic_ai.message(data) or read_message(data)
    return said if said and said.role in _ROLES else None


def conversation(value: Any) -> list[Said]:
    """The messages in a list. Items that say nothing to the user, such as reasoning, go."""
    return list(filter(None, map(any_message, value))) if isinstance(value, list) else []
