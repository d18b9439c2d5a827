"""The OpenAI Agents SDK."""

from __future__ import annotations

import typing
from typing import Any

from .turn import AgentTurn


async def run(agent: Any, turn: AgentTurn) -> Any:
    from agents import Runner

    if turn.memory:  # after a handoff, the conversation stays with the agent that took it
        agent, items, context = turn.memory
        items = [*items, turn.messages[-1]]
    else:
        declared = typing.get_args(getattr(agent, "__orig_class__", None))  # as in Agent[Customer]
        items, context = turn.messages, turn.dependencies(declared[0] if declared else None)
    result = await Runner.run(agent, items, context=context)
    turn.remember((result.last_agent, result.to_input_list(), context))
    return result


def read(result: Any) -> dict[str, Any]:
    usage, model = result.context_wrapper.usage, result.last_agent.model
    return {
        "output": result.final_output,
        "messages": [item.to_input_item() for item in result.new_items],
        "model": model if isinstance(model, str) else getattr(model, "model", None),
        "usage": {
            "input_tokens": usage.input_tokens,
            "output_tokens": usage.output_tokens,
            "input_tokens_details": usage.input_tokens_details,
        },
    }


async def read_stream(result: Any) -> dict[str, Any]:
    async for _ in result.stream_events():
        pass
    return read(result)


AGENTS = {"agents.AgentBase": run}
RESULTS = {"agents.RunResultBase": read, "agents.RunResultStreaming": read_stream}
