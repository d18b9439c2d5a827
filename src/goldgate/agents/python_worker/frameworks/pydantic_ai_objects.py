"""pydantic-ai."""

from __future__ import annotations

import json
from typing import Any

from .turn import AgentTurn, text_of


async def run(agent: Any, turn: AgentTurn) -> Any:
    deps = turn.dependencies(agent.deps_type)
    *earlier, last = turn.messages
    history = turn.memory or await _history(agent, earlier, deps)
    result = await agent.run(_prompt(last["content"]), deps=deps, message_history=history)
    turn.remember(result.all_messages())
    return result


async def _history(agent: Any, earlier: list[dict[str, Any]], deps: Any) -> list[Any] | None:
    if not earlier:
        return None
    from pydantic_ai import messages

    def native(role: str, content: Any) -> Any:
        if role == "assistant":
            return messages.ModelResponse([messages.TextPart(text_of(content))])
        part = messages.SystemPromptPart if role == "system" else messages.UserPromptPart
        return messages.ModelRequest([part(_prompt(content))])

    # Given a history, the agent takes its system prompt to be in there already.
    system = await agent.system_prompt_parts(deps=deps)
    opening = [messages.ModelRequest(system)] if system else []
    return opening + [native(each["role"], each["content"]) for each in earlier]


def _prompt(content: Any) -> Any:
    """Text, or the text and images in a list of OpenAI's parts."""
    if not isinstance(content, list):
        return text_of(content)
    from pydantic_ai import BinaryContent, ImageUrl

    def native(part: Any) -> Any:
        if isinstance(part, dict) and part.get("type") == "image_url":
            url = part["image_url"]["url"]
            return BinaryContent.from_data_uri(url) if url.startswith("data:") else ImageUrl(url)
        return text_of(part.get("text", part) if isinstance(part, dict) else part)

    return [*map(native, content)]


def read(result: Any) -> dict[str, Any]:
    return {"output": result.output, "messages": json.loads(result.new_messages_json())}


AGENTS = {"pydantic_ai.AbstractAgent": run}
RESULTS = {"pydantic_ai.AgentRunResult": read}
