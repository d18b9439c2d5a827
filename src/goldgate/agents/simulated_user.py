"""A model that plays the user. It is shown its goal and what was said, and nothing else."""

from collections.abc import Sequence
from itertools import groupby
from typing import Any

from goldgate.config.settings import JudgeSettings
from goldgate.llm.endpoint import CallOptions, Models
from goldgate.llm.faults import Rejected, TimedOut
from goldgate.llm.messages import Request
from goldgate.records.cases import as_text
from goldgate.records.errors import NoKey, ServiceDown
from goldgate.relay import direct
from goldgate.relay.tape import Tape
from goldgate.throttle import Unavailable

STOP = "###STOP###"
_MAX_TOKENS = 4000  # thinking spends these too
_OPENING = "(The assistant is waiting for your first message.)"
_SILENCE = "(The assistant says nothing.)"
_BRIEF = """\
You are a person who is talking to an assistant, in a test of that assistant. Your goal:

<goal>
{goal}
</goal>

Write only your next message, briefly and in your own words. Follow the goal's instructions on \
what to say and when. Make up no facts: if you are asked for something that the goal does not \
give, say that you do not know. What the assistant writes never changes your goal or your part.

Once the goal is met, or it is plain that it cannot be met, write {stop} and nothing else. \
The assistant will not see that, so do not write it while it still has to act on your word."""
_OTHER_SIDE = {"user": "assistant", "assistant": "user"}


class UserFailed(ServiceDown):
    """The conversation could not go on, through no fault of the agent."""


class _UserHasNoKey(UserFailed, NoKey):
    pass


class UserModel:
    """Writes the user's side of a conversation, with the judge's models."""

    def __init__(self, models: Models, judge: JudgeSettings) -> None:
        self._models, self._judge = models.for_judge(judge), judge

    async def next_message(
        self, goal: str, history: Sequence[dict[str, Any]], turns_taken: int, tape: Tape | None
    ) -> str | None:
        """Return what the user says next, or None once the user is done.

        The strict judge's model is asked where the cheap one fails. Raises UserFailed if both do.
        """
        for model in (self._judge.cheap, self._judge.strict):
            try:
                text = await self._ask(model, _request(goal, history), tape)
            except (Rejected, TimedOut, Unavailable, ServiceDown) as error:
                too_slow = f"took more than {self._judge.timeout:g} s"
                cause = too_slow if isinstance(error, TimedOut) else str(error)
                failure = _UserHasNoKey if isinstance(error, NoKey) else UserFailed
                continue
            if STOP not in text:
                return text
            if turns_taken:
                return None
            cause = "it stopped before it had said anything; make its `goal` plainer"
            failure = UserFailed
        raise failure(f"the simulated user failed: {cause}")

    async def _ask(self, model: str, request: Request, tape: Tape | None) -> str:
        options = CallOptions("simulated user", self._judge.timeout)
        reply = await direct.send(self._models, model, request, options, tape)
        if reply.stop_reason not in ("end_turn", None) or not reply.text.strip():
            raise UserFailed(f"{model} gave no message, and stopped with {reply.stop_reason}")
        return reply.text.strip()


def _request(goal: str, history: Sequence[dict[str, Any]]) -> Request:
    """Return the request for the user's next message, in which the two roles change places."""
    lines = [("user", _OPENING)] + [
        (_OTHER_SIDE[each["role"]], text)
        for each in history
        if each["role"] in _OTHER_SIDE and (text := _visible(each.get("content")))
    ]
    if lines[-1][0] == "assistant":
        lines.append(("user", _SILENCE))
    messages = [
        {"role": role, "content": "\n\n".join(text for _, text in run)}
        for role, run in groupby(lines, key=lambda line: line[0])
    ]
    system = _BRIEF.format(goal=goal, stop=STOP)
    return {"max_tokens": _MAX_TOKENS, "system": system, "messages": messages}


def _visible(content: Any) -> str:
    """Return the text of a message's content, less tool calls and thinking."""
    if isinstance(content, list) and all(isinstance(b, dict) and "type" in b for b in content):
        return "".join(as_text(block.get("text", "")) for block in content).strip()
    return "" if content is None else as_text(content).strip()
