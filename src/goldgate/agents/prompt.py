"""The prompt agent: a system prompt and tools, with goldgate driving the tool loop."""

import json
from collections import Counter
from dataclasses import dataclass, field
from typing import Any

from goldgate.agents.kinds.prompt_agent import PromptAgent
from goldgate.config.jsonl import decode
from goldgate.git.tree import Tree
from goldgate.llm import names
from goldgate.llm.faults import Rejected, TimedOut
from goldgate.llm.messages import Block, Reply, Request, cached
from goldgate.llm.models import Models
from goldgate.records.answers import Answer, ToolCall, Usage
from goldgate.records.cases import Stimulus, as_text
from goldgate.records.errors import UsageError

MOST_STEPS = 50  # tool calls, or turns; a model that goes past them is looping
NO_RESULT = "The tool ran and returned nothing."
_CALLS = ("tool_use", "server_tool_use")


@dataclass
class _Progress:
    """What one trial has come to so far."""

    model: str
    text: str = ""
    calls: list[ToolCall] = field(default_factory=list)
    usage: Usage | None = None
    seconds: float = 0.0

    def add(self, reply: Reply) -> None:
        self.text += reply.text
        self.usage = reply.usage + (self.usage or Usage()) if reply.usage else self.usage
        self.seconds += reply.seconds
        if reply.model and names.split(self.model)[0] == "anthropic":
            self.model = reply.model  # an alias resolves to a dated model
        for block in reply.content:
            if block.get("type") in _CALLS and (call := ToolCall.read(block)):
                self.calls.append(call)

    def answer(self, error: str | None = None) -> Answer:
        calls, seconds = tuple(self.calls), self.seconds
        return Answer(self.text, calls, self.model, self.usage, seconds=seconds, error=error)


class PromptLoop:
    def __init__(self, agent: PromptAgent, tree: Tree, models: Models) -> None:
        if names.split(agent.model)[0] == "openai":
            raise UsageError(
                f"a prompt agent runs on Claude, not on `{agent.model}`; "
                "call that model from a python or command agent"
            )
        self._agent, self._model, self._models = agent, agent.model, models
        self._prompt = _read(tree, agent.prompt)
        self._tools = parse_tools(_read(tree, agent.tools), agent.tools) if agent.tools else []
        shared = len(self._prompt) + len(as_text(self._tools))
        self._cache_prefix = names.can_cache(self._model, shared)

    async def ask(self, stimulus: Stimulus) -> Answer:
        progress = _Progress(self._model)
        try:
            return await self._converse(stimulus, progress)
        except Rejected as error:
            return progress.answer(f"{self._model} rejected the request ({error})")
        except TimedOut:
            progress.seconds = self._agent.timeout
            return progress.answer(f"timed out after {self._agent.timeout:g} s")

    async def _converse(self, stimulus: Stimulus, progress: _Progress) -> Answer:
        endpoint = await self._models.endpoint(self._model)
        request = self._opening(stimulus)
        uses: Counter[str] = Counter()
        for _ in range(MOST_STEPS):
            reply = await endpoint.send(request, self._agent.timeout - progress.seconds, "agent")
            progress.add(reply)
            if len(progress.calls) > MOST_STEPS:
                break
            # Sent back whole: the API wants its thinking blocks unchanged.
            request["messages"].append({"role": "assistant", "content": reply.content})
            wanted = [block for block in reply.content if block.get("type") == "tool_use"]
            if reply.stop_reason == "tool_use" and wanted:
                results = [_result(block, stimulus, uses) for block in wanted]
                request["messages"].append({"role": "user", "content": results})
                progress.text = ""  # the answer is what follows the last tool result
            elif reply.stop_reason == "max_tokens" and not progress.text:
                return progress.answer("`max_tokens` ran out before any answer; raise it")
            elif reply.stop_reason != "pause_turn":
                break
        return progress.answer()

    def _opening(self, stimulus: Stimulus) -> Request:
        given = stimulus.messages or [{"role": "user", "content": as_text(stimulus.input)}]
        extra = [as_text(each["content"]) for each in given if each["role"] == "system"]
        if stimulus.context is not None:
            extra.append(f"<context>\n{as_text(stimulus.context)}\n</context>")
        turns = [{"role": each["role"], "content": each["content"]} for each in given]
        request: Request = {
            "max_tokens": self._agent.max_tokens,
            "messages": [turn for turn in turns if turn["role"] != "system"],
        }
        texts = [text for text in (self._prompt, *extra) if text.strip()]
        if self._cache_prefix and self._prompt.strip():
            rest = [{"type": "text", "text": text} for text in texts[1:]]
            request["system"] = [cached(self._prompt), *rest]
        elif texts:
            request["system"] = "\n\n".join(texts)
        if self._tools:
            request["tools"] = self._tools
        return request


def parse_tools(text: str, path: str) -> list[dict[str, Any]]:
    """Tools in Anthropic's, OpenAI's or MCP's spelling, as Anthropic's API takes them."""
    given = _load(text, path)
    tools = given.get("tools") if isinstance(given, dict) else given
    if not isinstance(tools, list):
        raise UsageError(f'{path}: expected a list of tools, or an object with "tools"')
    return [_tool(tool, f"{path}: tool {number}") for number, tool in enumerate(tools, 1)]


def _load(text: str, path: str) -> Any:
    if not path.lower().endswith((".yaml", ".yml")):
        try:
            return json.loads(text)
        except json.JSONDecodeError as error:
            raise UsageError(f"{path}:{error.lineno}: not valid JSON: {error.msg}") from None
    import yaml

    try:
        # Through JSON, since YAML reads an unquoted 2027-01-31 as a date.
        return json.loads(json.dumps(yaml.safe_load(text), default=str))
    except (yaml.YAMLError, TypeError, ValueError) as error:
        raise UsageError(f"{path}: not valid YAML: {' '.join(str(error).split())}") from None


def _tool(given: Any, where: str) -> dict[str, Any]:
    tool = given.get("function", given) if isinstance(given, dict) else None
    if not isinstance(tool, dict) or not tool.get("name"):
        raise UsageError(f'{where} has no "name"')
    if "input_schema" in tool or tool.get("type", "function") not in ("function", "custom"):
        return tool  # Anthropic's own spelling, server tools included
    schema = tool.get("parameters") or tool.get("inputSchema") or {"type": "object"}
    described = {"description": tool["description"]} if tool.get("description") else {}
    return {"name": tool["name"], **described, "input_schema": schema}


def _result(call: Block, stimulus: Stimulus, uses: Counter[str]) -> Block:
    name = call.get("name", "")
    result = (stimulus.tool_results or {}).get(name, NO_RESULT)
    match result:
        case {"sequence": [_, *_] as sequence, **others} if not others:
            result = sequence[min(uses[name], len(sequence) - 1)]
    uses[name] += 1
    return {"type": "tool_result", "tool_use_id": call.get("id"), "content": as_text(result)}


def _read(tree: Tree, path: str) -> str:
    if (data := tree.read(path)) is None:
        raise UsageError(f"{path}: no such file in the repository, though the agent names it")
    return decode(data, path)
