"""Asking an agent that is a prompt: goldgate calls the model, and plays its tools from the case."""

from collections import Counter
from dataclasses import dataclass, field
from typing import Any

from msgspec.structs import replace

from goldgate.agents.prompt_files import Prompt
from goldgate.agents.request import AgentRequest
from goldgate.agents.time_limit import timed_out
from goldgate.config.fields import likely_meant, snake_case
from goldgate.dialects.agent_replies import without_thinking
from goldgate.dialects.messages import Message, calls_with_results, read_parts
from goldgate.llm import names
from goldgate.llm.endpoint import CallOptions, Models
from goldgate.llm.faults import Rejected, TimedOut
from goldgate.llm.messages import Block, Reply, Request, blocks_of, text_block
from goldgate.records.answers import Answer, Usage
from goldgate.records.cases import Stimulus, as_text
from goldgate.records.errors import UsageError
from goldgate.relay import direct

MOST_STEPS = 50  # tool calls, or replies; a model that goes past them is looping
NO_RESULT = "The tool ran and returned nothing."
_SAMPLING_OPTIONS = ("temperature", "top_p", "top_k")
# After any other stop reason the reply is not one that a user would be given, so it is not graded.
_NORMAL_STOPS = (None, "end_turn", "stop_sequence", "eos", "tool_use", "pause_turn")
_STOP_ERRORS = {
    "max_tokens": "the reply was cut short by `max_tokens`; raise it",
    "model_context_window_exceeded": "the reply was cut short, as the model's context is full",
    "refusal": "the model's service refused the request or withheld the reply",
    "schema_enforcement_failed": "the model could not keep to the schema, so its reply is void",
}


@dataclass
class _Dialogue:
    """What the model has been told and has said in one trial, tool calls included."""

    request: Request
    tool_uses: Counter[str] = field(default_factory=Counter)

    def add(self, message: dict[str, Any]) -> None:
        # A new request, since the one that was sent is kept with its recording.
        self.request = self.request | {"messages": [*self.request["messages"], message]}

    def result_of(self, call: Block, stimulus: Stimulus) -> Block:
        """Return the case's result for a tool call: the next one, if the case has a `sequence`."""
        name = call.get("name", "")
        result = (stimulus.tool_results or {}).get(name, NO_RESULT)
        match result:
            case {"sequence": [_, *_] as sequence, **others} if not others:
                result = sequence[min(self.tool_uses[name], len(sequence) - 1)]
        self.tool_uses[name] += 1
        return {"type": "tool_result", "tool_use_id": call.get("id"), "content": as_text(result)}


@dataclass
class _TurnSoFar:
    """The model's replies in one turn."""

    model: str
    text: str = ""  # since the last tool result
    replies: list[Reply] = field(default_factory=list)
    steps: list[Message] = field(default_factory=list)  # the replies, each with its tools' results

    def add(self, reply: Reply) -> None:
        self.text += reply.text
        self.replies.append(reply)
        self.steps.append(reply.message)

    @property
    def seconds(self) -> float:
        return sum(reply.seconds for reply in self.replies)

    def answer(self) -> Answer:
        costs = [reply.bill and reply.bill.cost_usd for reply in self.replies]
        model = self.model
        if self.replies and names.split(model)[1] == model:
            model = self.replies[-1].model or model  # an alias resolves to a dated model
        return Answer(
            without_thinking(self.text),
            calls_with_results(self.steps),
            model,
            Usage.total(reply.usage for reply in self.replies),
            seconds=self.seconds,
            cost_usd=sum(filter(None, costs)) if costs and None not in costs else None,
        )

    def failure(self, error: str) -> Answer:
        return replace(self.answer(), error=error, error_kind="crash")


@dataclass(frozen=True)
class ToolLoop:
    """Calls the model again after each of its tool calls, until it answers."""

    models: Models
    model: str
    prompt: Prompt
    max_tokens: int
    options: dict[str, Any]
    timeout: float  # for all the model's replies in one turn
    may_cache: bool

    def __post_init__(self) -> None:
        refused = () if names.accepts_sampling(self.model) else _SAMPLING_OPTIONS
        if option := next((name for name in refused if name in self.options), None):
            raise UsageError(
                f"Anthropic's API no longer takes `{option}`; take it out of `options`"
            )

    async def ask(self, request: AgentRequest) -> Answer:
        """Return the answer to one turn. A failed one keeps the calls and cost up to its error."""
        stimulus, turn = request.stimulus, _TurnSoFar(self.model)
        if dialogue := request.memory.get("dialogue"):
            dialogue.add(_model_messages(stimulus)[-1])
        else:
            try:
                dialogue = request.memory["dialogue"] = _Dialogue(self._first_request(stimulus))
            except UsageError as error:  # the template wants what this case does not give
                return turn.failure(str(error))
        try:
            return await self._loop(dialogue, request, turn)
        except Rejected as error:
            return turn.failure(f"{self.model} rejected the request ({error})")
        except TimedOut:
            return timed_out(self.timeout, turn.answer())

    def _first_request(self, stimulus: Stimulus) -> Request:
        prompt, stimulus = self.prompt.filled_in(stimulus)
        texts = [prompt]
        texts += [as_text(m["content"]) for m in stimulus.messages or () if m["role"] == "system"]
        if stimulus.context is not None:
            texts.append(f"<context>\n{as_text(stimulus.context)}\n</context>")
        texts = [text for text in texts if text.strip()]

        request: Request = {"max_tokens": self.max_tokens, "messages": _model_messages(stimulus)}
        # A cached prefix must end with a block, so the case's own text needs another.
        length = self.prompt.fixed_length
        if length is not None and prompt.strip() and names.can_cache(self.model, length):
            request["system"] = list(map(text_block, texts))
        elif texts:
            request["system"] = "\n\n".join(texts)
        optional = {"tools": self.prompt.tools, "options": self.options}
        return request | {name: value for name, value in optional.items() if value}

    async def _loop(self, dialogue: _Dialogue, request: AgentRequest, turn: _TurnSoFar) -> Answer:
        stimulus, tape = request.stimulus, request.tape
        for _ in range(MOST_STEPS):
            options = CallOptions("agent", self.timeout - turn.seconds, may_mark=self.may_cache)
            reply = await direct.send(self.models, self.model, dialogue.request, options, tape)
            turn.add(reply)
            if (stop := reply.stop_reason) not in _NORMAL_STOPS:
                return turn.failure(_STOP_ERRORS.get(stop or "", f"the model stopped with {stop}"))
            if (message := reply.as_message())["content"]:
                dialogue.add(message)
            # Not by the stop reason: some servers give the usual one after a call.
            calls = [block for block in message["content"] if block.get("type") == "tool_use"]
            for call in calls:
                if error := self._misspelt_result(call, stimulus):
                    return turn.failure(error)
            if calls:
                results = [dialogue.result_of(call, stimulus) for call in calls]
                dialogue.add({"role": "user", "content": results})
                turn.steps[-1] = read_parts(message["content"] + results)
                turn.text = ""
            elif stop != "pause_turn":
                break
            if sum(len(step.calls) for step in turn.steps) > MOST_STEPS:
                break
        return turn.answer()

    def _misspelt_result(self, call: Block, stimulus: Stimulus) -> str | None:
        """Return an error if the case has this tool's result only under a similar name."""
        # Otherwise the model would get no result, and nobody would notice.
        name, results = call.get("name", ""), stimulus.tool_results or {}
        offered = {tool.get("name") for tool in self.prompt.tools}
        if name in results or name not in offered:
            return None
        unknown = {snake_case(key): key for key in results if key not in offered}
        if meant := likely_meant(name, unknown):
            return f'tool_results: no tool is called "{unknown[meant]}"; did you mean "{name}"?'
        return None


def _model_messages(stimulus: Stimulus) -> list[dict[str, Any]]:
    """Return the stimulus as messages for the model, less its system messages."""

    def content(given: Any) -> Any:  # a scripted turn may be any data
        return given if isinstance(given, str) else blocks_of(given)

    messages = stimulus.messages or [{"role": "user", "content": as_text(stimulus.input)}]
    return [
        {"role": each["role"], "content": content(each["content"])}
        for each in messages
        if each["role"] != "system"
    ]
