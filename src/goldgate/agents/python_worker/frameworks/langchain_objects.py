"""LangGraph's graphs, and LangChain's agents, chains and chat models."""

from __future__ import annotations

import asyncio
from typing import Any

from .turn import AgentTurn

_INTERRUPT = "__interrupt__"


async def run_graph(graph: Any, turn: AgentTurn) -> Any:
    config, (last, store) = _config(turn), turn.memory or (None, None)
    if getattr(graph, "store", False) is None:  # LangGraph's server would have given it one
        from langgraph.store.memory import InMemoryStore

        store = store or InMemoryStore()
        graph = graph.copy({"store": store})
    if last and graph.checkpointer and last.get(_INTERRUPT):
        from langgraph.types import Command

        given = Command(resume=turn.question)
    elif last and "messages" in last:
        kept = {} if graph.checkpointer else last  # a checkpointer adds what went before
        given = {**kept, "messages": [*kept.get("messages", ()), turn.messages[-1]]}
    else:
        keys = graph.builder.input_schema if hasattr(graph, "builder") else None
        given = _input(turn, [*graph.builder.schemas.get(keys, ())] if keys else [])
    context = turn.dependencies(getattr(graph, "context_schema", None))
    options = {} if context is None else {"context": context}
    if _is_sync(graph.checkpointer):
        state = await asyncio.to_thread(graph.invoke, given, config, **options)
    else:
        state = await graph.ainvoke(given, config, **options)
    if not isinstance(state, dict):
        return state
    turn.remember((state, store))
    return _answer_in(state, given)


async def run_builder(builder: Any, turn: AgentTurn) -> Any:
    return await run_graph(builder.compile(), turn)


async def run_chain(chain: Any, turn: AgentTurn) -> Any:
    schema = chain.get_input_jsonschema()
    keys = schema.get("required") or [*schema.get("properties", ())]
    if "anyOf" in schema:  # a chat model takes text or messages
        given: Any = turn.messages
    else:
        given = _input(turn, [key for key in keys if key != "root"])
    result = await chain.ainvoke(given, _config(turn))
    return _answer_in(result, given) if isinstance(result, dict) else result


def _input(turn: AgentTurn, keys: list[str]) -> Any:
    """The case's input as it is if that is an object; otherwise under the key that asks for it."""
    if isinstance(turn.question, dict) or not keys:
        return turn.question
    context = turn.context if isinstance(turn.context, dict) else {}
    given = {key: context[key] for key in keys if key in context}
    if "messages" in keys:
        return {**given, "messages": turn.messages}
    free = [key for key in keys if key not in given] or keys
    usual = [key for key in free if key in ("input", "question", "query")]
    return {**given, (usual or free)[0]: turn.question}


def _config(turn: AgentTurn) -> dict[str, Any]:
    context = turn.context if isinstance(turn.context, dict) else {}
    session = dict.fromkeys(("thread_id", "session_id"), turn.session)
    return {"configurable": {**context, **session}}


def _is_sync(checkpointer: Any) -> bool:
    """SqliteSaver and PostgresSaver refuse async calls. Each has a twin that takes nothing else."""
    name = type(checkpointer).__name__
    return name.endswith("Saver") and not name.startswith(("Async", "InMemory", "Memory"))


def _answer_in(state: dict[str, Any], given: Any) -> Any:
    """What the user would see of a state, which also holds the question and working notes."""
    said = {"messages": state["messages"]} if state.get("messages") else {}
    if state.get(_INTERRUPT):
        return {"output": state[_INTERRUPT][0].value, **said}
    if state.get("structured_response") is not None:
        return {"output": state["structured_response"], **said}
    asked = given if isinstance(given, dict) else {}
    if said and not _is_the_users(said["messages"][-1]):
        return said
    made = {k: v for k, v in state.items() if k != "messages" and asked.get(k, state) != v}
    named = [key for key in ("output", "answer", "response", "result") if key in made]
    if named or len(made) == 1:
        steps = {key: state[key] for key in ("intermediate_steps",) if key in state}
        return {"output": made[[*named, *made][0]], **steps}
    return {"output": made or None}


def _is_the_users(message: Any) -> bool:
    role = message.get("role") if isinstance(message, dict) else getattr(message, "type", "")
    return role in ("user", "human")


AGENTS = {
    "langgraph.Pregel": run_graph,
    "langgraph.StateGraph": run_builder,
    "langchain_core.Runnable": run_chain,
}
RESULTS: dict[str, Any] = {}  # they are pydantic models, which `dialects` reads
