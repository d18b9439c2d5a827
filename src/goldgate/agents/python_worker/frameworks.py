"""Running the agent objects of frameworks, and reading their results.

A framework has a section here, and rows in the two tables at the end.
"""

from __future__ import annotations

import asyncio
import dataclasses
import json
import typing
from typing import Any

_INTERRUPT = "__interrupt__"
_MOST_SESSIONS = 2000  # far more than are in flight; nothing says when one has ended
_memories: dict[str, Any] = {}  # by session


def is_agent(value: Any) -> bool:
    return bool(_look_up(_AGENTS, value))


def as_function(found: Any) -> Any:
    """Return a function that runs an agent object for one turn. A function stays as it is."""
    if run := _look_up(_AGENTS, found):

        async def answer(
            question: Any, session: str, messages: Any = None, context: Any = None
        ) -> Any:
            return await run(found, _Turn(question, session, messages, context))

        return answer
    if not callable(found):
        raise TypeError(f"a {type(found).__name__} is neither a function nor an agent object")
    return found


def unwrapped(value: Any) -> Any:
    """Return a framework's result as a reply, or an awaitable of one. Other values stay."""
    read = _look_up(_RESULTS, value)
    return read(value) if read else value


def _look_up(table: dict[str, Any], value: Any) -> Any:
    """Return the table's entry for the value's class or one of its bases, or None."""
    # Classes go by name, so that no framework is imported that the project does not use.
    names = (f"{each.__module__.partition('.')[0]}.{each.__name__}" for each in type(value).__mro__)
    return next((table[name] for name in names if name in table), None)


class _Turn:
    """One turn as an agent object needs it, with what the object kept from the turns before."""

    def __init__(self, question: Any, session: str, messages: Any, context: Any) -> None:
        self.question, self.session, self.context = question, session, context
        self.messages = messages or [{"role": "user", "content": _as_text(question)}]
        self.is_conversation = bool(messages)
        # The framework's own record, which unlike `messages` holds tool calls and their results.
        self.memory = _memories.pop(session, None)

    def remember(self, memory: Any) -> None:
        """Keep this for the conversation's next turn."""
        if self.is_conversation:
            _memories[self.session] = memory
            if len(_memories) > _MOST_SESSIONS:
                del _memories[next(iter(_memories))]

    def dependencies(self, kind: Any) -> Any:
        """Return the case's `context` as the type that the agent declares, if any."""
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
    """The context of an agent that declares no type: `context.user` or `context["user"]`."""

    __setattr__ = dict.__setitem__

    def __getattr__(self, name: str) -> Any:
        try:
            return self[name]
        except KeyError:
            raise AttributeError(f"the case's `context` has no {name!r}") from None


def _as_text(value: Any) -> str:
    return value if isinstance(value, str) else json.dumps(value, ensure_ascii=False)


# The OpenAI Agents SDK.


async def _run_agents_sdk(agent: Any, turn: _Turn) -> Any:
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


def _read_agents_sdk(result: Any) -> dict[str, Any]:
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


async def _read_agents_sdk_stream(result: Any) -> dict[str, Any]:
    async for _ in result.stream_events():
        pass
    return _read_agents_sdk(result)


# LangGraph's graphs, and LangChain's agents, chains and chat models.


async def _run_graph(graph: Any, turn: _Turn) -> Any:
    config, (last, store) = _langchain_config(turn), turn.memory or (None, None)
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
        given = _langchain_input(turn, [*graph.builder.schemas.get(keys, ())] if keys else [])
    context = turn.dependencies(getattr(graph, "context_schema", None))
    options = {} if context is None else {"context": context}
    if _is_sync(graph.checkpointer):
        state = await asyncio.to_thread(graph.invoke, given, config, **options)
    else:
        state = await graph.ainvoke(given, config, **options)
    if not isinstance(state, dict):
        return state
    turn.remember((state, store))
    return _answer_in_state(state, given)


async def _run_graph_builder(builder: Any, turn: _Turn) -> Any:
    return await _run_graph(builder.compile(), turn)


async def _run_chain(chain: Any, turn: _Turn) -> Any:
    schema = chain.get_input_jsonschema()
    keys = schema.get("required") or [*schema.get("properties", ())]
    if "anyOf" in schema:  # a chat model takes text or messages
        given: Any = turn.messages
    else:
        given = _langchain_input(turn, [key for key in keys if key != "root"])
    result = await chain.ainvoke(given, _langchain_config(turn))
    return _answer_in_state(result, given) if isinstance(result, dict) else result


def _langchain_input(turn: _Turn, keys: list[str]) -> Any:
    """Return the input for a schema with these keys. An input that is an object stays as it is."""
    if isinstance(turn.question, dict) or not keys:
        return turn.question
    context = turn.context if isinstance(turn.context, dict) else {}
    given = {key: context[key] for key in keys if key in context}
    if "messages" in keys:
        return {**given, "messages": turn.messages}
    free = [key for key in keys if key not in given] or keys
    usual = [key for key in free if key in ("input", "question", "query")]
    return {**given, (usual or free)[0]: turn.question}


def _langchain_config(turn: _Turn) -> dict[str, Any]:
    context = turn.context if isinstance(turn.context, dict) else {}
    session = dict.fromkeys(("thread_id", "session_id"), turn.session)
    return {"configurable": {**context, **session}}


def _is_sync(checkpointer: Any) -> bool:
    """Return whether the checkpointer refuses async calls, as SqliteSaver and PostgresSaver do."""
    name = type(checkpointer).__name__
    return name.endswith("Saver") and not name.startswith(("Async", "InMemory", "Memory"))


def _answer_in_state(state: dict[str, Any], given: Any) -> Any:
    """Return what the user would see of a state, less the question and working notes."""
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


# pydantic-ai.


async def _run_pydantic_ai(agent: Any, turn: _Turn) -> Any:
    deps = turn.dependencies(agent.deps_type)
    *earlier, last = turn.messages
    history = turn.memory or await _pydantic_ai_history(agent, earlier, deps)
    result = await agent.run(
        _pydantic_ai_prompt(last["content"]), deps=deps, message_history=history
    )
    turn.remember(result.all_messages())
    return result


async def _pydantic_ai_history(
    agent: Any, earlier: list[dict[str, Any]], deps: Any
) -> list[Any] | None:
    """Return the messages that a case begins with, as pydantic-ai's own objects."""
    if not earlier:
        return None
    from pydantic_ai import messages

    def native(role: str, content: Any) -> Any:
        if role == "assistant":
            return messages.ModelResponse([messages.TextPart(_as_text(content))])
        part = messages.SystemPromptPart if role == "system" else messages.UserPromptPart
        return messages.ModelRequest([part(_pydantic_ai_prompt(content))])

    # Given a history, the agent takes its system prompt to be in there already.
    system = await agent.system_prompt_parts(deps=deps)
    opening = [messages.ModelRequest(system)] if system else []
    return opening + [native(each["role"], each["content"]) for each in earlier]


def _pydantic_ai_prompt(content: Any) -> Any:
    """Return text, or the text and images in a list of OpenAI's parts."""
    if not isinstance(content, list):
        return _as_text(content)
    from pydantic_ai import BinaryContent, ImageUrl

    def native(part: Any) -> Any:
        if isinstance(part, dict) and part.get("type") == "image_url":
            url = part["image_url"]["url"]
            return BinaryContent.from_data_uri(url) if url.startswith("data:") else ImageUrl(url)
        return _as_text(part.get("text", part) if isinstance(part, dict) else part)

    return [*map(native, content)]


def _read_pydantic_ai(result: Any) -> dict[str, Any]:
    return {"output": result.output, "messages": json.loads(result.new_messages_json())}


# By class, what runs an object for one turn.
_AGENTS = {
    "agents.AgentBase": _run_agents_sdk,
    "langgraph.Pregel": _run_graph,
    "langgraph.StateGraph": _run_graph_builder,
    "langchain_core.Runnable": _run_chain,
    "pydantic_ai.AbstractAgent": _run_pydantic_ai,
}
# By class, what reads a run's result. LangChain's are pydantic models, which goldgate itself reads.
_RESULTS = {
    "agents.RunResultBase": _read_agents_sdk,
    "agents.RunResultStreaming": _read_agents_sdk_stream,
    "pydantic_ai.AgentRunResult": _read_pydantic_ai,
}
