"""Agent objects and their results. Each framework is a module with two tables, by class name.

`AGENTS` runs an object for one `AgentTurn`. `RESULTS` reads what a run returns.
"""

from __future__ import annotations

from typing import Any

from . import agents_sdk_objects, langchain_objects, pydantic_ai_objects
from .turn import AgentTurn

_AGENTS = {**agents_sdk_objects.AGENTS, **langchain_objects.AGENTS, **pydantic_ai_objects.AGENTS}
_RESULTS = {
    **agents_sdk_objects.RESULTS,
    **langchain_objects.RESULTS,
    **pydantic_ai_objects.RESULTS,
}


def as_function(found: Any) -> Any:
    if run := _entry(_AGENTS, found):

        async def answer(
            question: Any, session: str, messages: Any = None, context: Any = None
        ) -> Any:
            return await run(found, AgentTurn(question, session, messages, context))

        return answer
    if not callable(found):
        raise TypeError(f"a {type(found).__name__} is neither a function nor an agent object")
    return found


def is_agent(value: Any) -> bool:
    return bool(_entry(_AGENTS, value))


def unwrapped(value: Any) -> Any:
    read = _entry(_RESULTS, value)
    return read(value) if read else value


def _entry(table: dict[str, Any], value: Any) -> Any:
    """Classes go by name, so that no framework is imported that the project does not use."""
    names = (f"{each.__module__.partition('.')[0]}.{each.__name__}" for each in type(value).__mro__)
    return next((table[name] for name in names if name in table), None)
