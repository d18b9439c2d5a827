"""The prompt agent: a system prompt and tools, with goldgate driving the tool loop."""

from collections import Counter
from dataclasses import dataclass, field
from typing import Any

from goldgate.agents.kinds import PromptAgent
from goldgate.agents.prompt_files import MessageTemplate, parse_tools
from goldgate.agents.request import AgentRequest
from goldgate.config.fields import likely_meant, snake_case
from goldgate.config.user_files import decode
from goldgate.dialects.agent_replies import without_thinking
from goldgate.dialects.messages import Message, calls_with_results, read_parts
from goldgate.git.tree import Tree
from goldgate.llm import names
from goldgate.llm.endpoint import CallOptions, Models
from goldgate.llm.faults import Rejected, TimedOut
from goldgate.llm.messages import Block, Reply, Request, blocks_of, text_block
from goldgate.llm.templates import PromptTemplate
from goldgate.records.answers import Answer, Usage
from goldgate.records.cases import Stimulus, as_text
from goldgate.records.errors import UsageError
from goldgate.relay import direct

MOST_STEPS = 50  # tool calls, or replies; a model that goes past them is looping
NO_RESULT = "The tool ran and returned nothing."
_SAMPLING = ("temperature", "top_p", "top_k")
# After any other stop reason the reply is not one that a user would be given, so it is not graded.
_WHOLE = (None, "end_turn", "stop_sequence", "eos", "tool_use", "pause_turn")
_STOPS = {
    "max_tokens": "the reply was cut short by `max_tokens`; raise it",
    "model_context_window_exceeded": "the reply was cut short, as the model's context is full",
    "refusal": "the model's service refused the request or withheld the reply",
    "schema_enforcement_failed": "the model could not keep to the schema, so its reply is void",
}


@dataclass
class _Dialogue:
    """What the model has been told and has said in one trial, tool calls included."""

    request: Request
    uses: Counter[str] = field(default_factory=Counter)


@dataclass
class _Progress:
    """What one turn has come to so far."""

    model: str
    text: str = ""
    replies: list[Reply] = field(default_factory=list)
    steps: list[Message] = field(default_factory=list)  # the replies, and the results between them

    def add(self, reply: Reply) -> None:
        self.text += reply.text
        self.replies.append(reply)
        self.steps.append(reply.message)

    @property
    def seconds(self) -> float:
        return sum(reply.seconds for reply in self.replies)

    def answer(self, error: str | None = None, seconds: float | None = None) -> Answer:
        costs = [reply.bill and reply.bill.cost_usd for reply in self.replies]
        model = self.model
        if self.replies and names.split(model)[1] == model:
            model = self.replies[-1].model or model  # an alias resolves to a dated model
        return Answer(
            without_thinking(self.text),
            calls_with_results(self.steps),
            model,
            Usage.total(reply.usage for reply in self.replies),
            seconds=seconds or self.seconds,
            error=error,
            cost_usd=sum(filter(None, costs)) if costs and None not in costs else None,
        )


class PromptLoop:
    def __init__(self, agent: PromptAgent, tree: Tree, models: Models) -> None:
        self._agent, self._model, self._models = agent, agent.model, models
        refused = [] if names.accepts_sampling(agent.model) else _SAMPLING
        if option := next((name for name in refused if name in agent.options), None):
            raise UsageError(
                f"Anthropic's API no longer takes `{option}`; take it out of `options`"
            )
        self._prompt = _read(tree, agent.prompt)
        self._whole = None
        if agent.sent_as == "messages":
            self._whole, self._prompt = MessageTemplate(self._prompt, agent.prompt), ""
        self._template = PromptTemplate(self._prompt, agent.prompt) if agent.template else None
        self._tools = parse_tools(_read(tree, agent.tools), agent.tools) if agent.tools else []
        shared = len(self._prompt) + len(as_text(self._tools))
        # A cached prefix must end with a block, so the case's own text needs another.
        self._prompt_has_own_block = names.can_cache(self._model, shared) and not agent.template

    async def ask(self, asked: AgentRequest) -> Answer:
        stimulus, progress = asked.stimulus, _Progress(self._model)
        if dialogue := asked.memory.get("dialogue"):
            dialogue.request = _with(dialogue.request, *_messages(stimulus)[-1:])
        else:
            try:
                dialogue = asked.memory["dialogue"] = _Dialogue(self._opening(stimulus))
            except UsageError as error:  # the template wants what this case does not give
                return progress.answer(str(error))
        try:
            return await self._loop(dialogue, stimulus, progress)
        except Rejected as error:
            return progress.answer(f"{self._model} rejected the request ({error})")
        except TimedOut:
            limit = self._agent.timeout
            return progress.answer(f"timed out after {limit:g} s", limit)

    async def _loop(self, dialogue: _Dialogue, stimulus: Stimulus, progress: _Progress) -> Answer:
        for _ in range(MOST_STEPS):
            left = self._agent.timeout - progress.seconds
            terms = CallOptions("agent", left, may_mark=self._agent.cache)
            reply = await direct.send(self._models, self._model, dialogue.request, terms)
            progress.add(reply)
            if (stop := reply.stop_reason) not in _WHOLE:
                return progress.answer(_STOPS.get(stop or "", f"the model stopped with {stop}"))
            if (message := reply.as_message())["content"]:
                dialogue.request = _with(dialogue.request, message)
            # Not by the stop reason: some servers give the usual one after a call.
            wanted = [block for block in message["content"] if block.get("type") == "tool_use"]
            if mistake := next(filter(None, (self._mistyped(b, stimulus) for b in wanted)), None):
                return progress.answer(mistake)
            if wanted:
                results = [_result(block, stimulus, dialogue.uses) for block in wanted]
                dialogue.request = _with(dialogue.request, {"role": "user", "content": results})
                progress.steps[-1:] = [read_parts(message["content"] + results)]
                progress.text = ""  # the answer is what follows the last tool result
            elif stop != "pause_turn":
                break
            if sum(len(step.calls) for step in progress.steps) > MOST_STEPS:
                break
        return progress.answer()

    def _mistyped(self, call: Block, stimulus: Stimulus) -> str | None:
        """A result under nearly the right name would leave the model with none, unnoticed."""
        name, results = call.get("name", ""), stimulus.tool_results or {}
        offered = {tool.get("name") for tool in self._tools}
        if name in results or name not in offered:
            return None
        strays = {snake_case(key): key for key in results if key not in offered}
        meant = likely_meant(name, strays)
        return (
            meant and f'tool_results: no tool is called "{strays[meant]}"; did you mean "{name}"?'
        )

    def _opening(self, stimulus: Stimulus) -> Request:
        if self._whole:
            stimulus = Stimulus(messages=self._whole.messages(stimulus))
        prompt, context = self._filled_in(stimulus)
        extra = [as_text(m["content"]) for m in stimulus.messages or () if m["role"] == "system"]
        if context is not None:
            extra.append(f"<context>\n{as_text(context)}\n</context>")
        request: Request = {"max_tokens": self._agent.max_tokens, "messages": _messages(stimulus)}
        texts = [text for text in (prompt, *extra) if text.strip()]
        if self._prompt_has_own_block and prompt.strip():
            request["system"] = list(map(text_block, texts))
        elif texts:
            request["system"] = "\n\n".join(texts)
        given = {"tools": self._tools, "options": self._agent.options}
        return request | {name: value for name, value in given.items() if value}

    def _filled_in(self, stimulus: Stimulus) -> tuple[str, Any]:
        """The system prompt, and what it leaves of the context."""
        if not self._template:
            return self._prompt, stimulus.context
        question, context, used = stimulus.question, stimulus.context, self._template.variables
        values = {"input": question} | ({} if context is None else {"context": context})
        for given in (question, context):
            values |= given if isinstance(given, dict) else {}
        if isinstance(context, dict):
            context = {name: value for name, value in context.items() if name not in used} or None
        return self._template.render(values), None if "context" in used else context


def _messages(stimulus: Stimulus) -> list[dict[str, Any]]:
    given = stimulus.messages or [{"role": "user", "content": as_text(stimulus.input)}]
    return [
        {"role": each["role"], "content": _content(each["content"])}
        for each in given
        if each["role"] != "system"
    ]


def _content(given: Any) -> Any:
    """A scripted turn may be any data, where a message is text or blocks."""
    return given if isinstance(given, str) else blocks_of(given)


def _with(request: Request, *messages: dict[str, Any]) -> Request:
    """A new request, since the one that was sent is kept with its recording."""
    return request | {"messages": [*request["messages"], *messages]}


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
