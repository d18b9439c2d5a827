"""One turn as an agent object needs it, with what the object made of the turns before."""

from __future__ import annotations

import dataclasses
import json
import typing
from typing import Any

_MOST_SESSIONS = 2000  # far more than are in flight; nothing says when one has ended
_memories: dict[str, Any] = {}


class AgentTurn:
    def __init__(self, question: Any, session: str, messages: Any, context: Any) -> None:
        self.question, self.session, self.context = question, session, context
        self.messages = messages or [{"role": "user", "content": text_of(question)}]
        self.is_conversation = bool(messages)
        # The framework's own record, which unlike `messages` holds tool calls and their results.
        self.memory = _memories.pop(session, None)

    def remember(self, memory: Any) -> None:
        if self.is_conversation:
            _memories[self.session] = memory
            if len(_memories) > _MOST_SESSIONS:
                del _memories[next(iter(_memories))]

    def dependencies(self, kind: Any) -> Any:
        """The case's `context` as an instance of the type that the agent declares, if any."""
        is_record = dataclasses.is_dataclass(kind) or hasattr(kind, "model_fields")
        if self.context is None and not is_record:
            return None
        given = {} if self.context is None else self.context
        if is_record:
            return self._record(kind, given)
        if not isinstance(given, dict):
            return given
        is_class = isinstance(kind, type) and kind.__module__ not in ("builtins", typing.__name__)
        return kind(**given) if is_class else _Attributes(given)

    def _record(self, kind: Any, given: Any) -> Any:
        import pydantic  # which every one of these frameworks needs

        try:
            return pydantic.TypeAdapter(kind).validate_python(given)
        except pydantic.PydanticUserError:  # a field holds a client, or the like
            return kind(**given)
        except pydantic.ValidationError as error:
            if self.context is None:
                return None  # a case that needs no dependencies may leave them out
            raise TypeError(f"the case's `context` is no {kind.__name__}: {error}") from None


class _Attributes(dict):  # type: ignore[type-arg]
    """For an agent that declares no type: its tools may say `context.user` or `context["user"]`."""

    __setattr__ = dict.__setitem__

    def __getattr__(self, name: str) -> Any:
        try:
            return self[name]
        except KeyError:
            raise AttributeError(f"the case's `context` has no {name!r}") from None


def text_of(value: Any) -> str:
    return value if isinstance(value, str) else json.dumps(value, ensure_ascii=False)
