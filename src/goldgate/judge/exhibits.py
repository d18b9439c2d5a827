"""An answer, written out for a judge. The agent's words stand between tags that it cannot close."""

import json
from collections.abc import Sequence
from typing import Any

from msgspec import UNSET

from goldgate.judge import images
from goldgate.records.answers import Answer, ToolCall
from goldgate.records.cases import Stimulus, as_text

_RESULT_CHARACTERS, _ALL_RESULTS_CHARACTERS = 20_000, 100_000


def fenced(name: str, value: Any, code: str) -> str:
    """`code` is a hash of all that is shown, which therefore cannot contain it."""
    return f"<{name}-{code}>\n{as_text(value)}\n</{name}-{code}>"


def optional(name: str, value: Any, code: str) -> str:
    return "" if value is None else fenced(name, value, code)


def conduct(answer: Answer) -> tuple[object, ...]:
    """All that a judge is shown of an answer. Cached verdicts depend on its shape."""
    calls = tuple(ToolCall(call.name, call.args, call.result) for call in answer.calls)
    return (answer.output, calls, *answer.turns)


def call_line(call: ToolCall) -> str:
    return f"{call.name} {json.dumps(call.args, ensure_ascii=False)}"


def history(stimulus: Stimulus) -> list[dict[str, Any]]:
    """The messages that a conversation starts from, less one that became its first turn."""
    given = stimulus.messages or []
    opens = given and given[-1]["role"] == "user" and not stimulus.turns and stimulus.input is None
    return given[:-1] if opens else given


class Exhibit:
    def __init__(self, stimulus: Stimulus, answer: Answer, code: str, *, whole: bool = False):
        """Long results are shortened, unless they are wanted `whole`."""
        self._stimulus, self._answer, self._code = stimulus, answer, code
        share = _ALL_RESULTS_CHARACTERS // max(1, len(answer.calls))
        self._longest = None if whole else min(_RESULT_CHARACTERS, share)

    @property
    def question(self) -> Any:
        """Of a conversation: all that came before the last reply and its calls."""
        answer, code = self._answer, self._code
        if not answer.turns:
            return self._stimulus.transcript
        parts = [fenced(each["role"], each["content"], code) for each in history(self._stimulus)]
        for index, turn in enumerate(answer.turns):
            parts += [f"Turn {index + 1}", fenced("user", turn.input, code)]
            if index + 1 < len(answer.turns):
                if calls := answer.of_turn(index).calls:
                    parts.append(fenced("agent_calls", self._listed(calls), code))
                parts.append(fenced("agent", turn.output, code))
        return "\n".join(parts)

    @property
    def last_calls(self) -> str:
        answer = self._answer
        if answer.tool_calls is None:
            return "(unknown: the agent does not report its calls)"
        earlier = sum(turn.calls for turn in answer.turns[:-1])
        return self._listed(answer.calls[earlier:]) or "(none)"

    def _listed(self, calls: Sequence[ToolCall]) -> str:
        lines = []
        for call in calls:
            lines.append(call_line(call))
            if call.result is not UNSET:
                lines.append(fenced("result", self._shortened(call.result), self._code))
        return "\n".join(lines)

    def _shortened(self, result: str) -> str:
        if self._longest is None or len(result) <= self._longest:
            return result
        text, pictures = images.apart(result)
        if (over := len(text) - self._longest) <= 0:
            return result
        return " ".join([f"{text[: self._longest]} [{over} more characters]", *pictures])
