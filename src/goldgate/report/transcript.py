"""An answer as the steps that a reader follows: who said what, and what the tools did."""

from collections.abc import Iterator, Sequence
from typing import Literal, NamedTuple

from goldgate.records.answers import Answer, ToolCall
from goldgate.records.cases import as_text
from goldgate.report.exchanges import answer_text

Kind = Literal["user", "call", "result", "agent", "state"]
_LEADS = {"user": "User: ", "call": "→ ", "result": "  ← ", "agent": "Agent: ", "state": "State: "}


class TranscriptStep(NamedTuple):
    kind: Kind
    text: str  # neither masked nor shortened
    turn: int | None = None  # from 1; None outside a conversation

    def __str__(self) -> str:
        return _LEADS[self.kind] + self.text


def transcript(answer: Answer) -> list[TranscriptStep]:
    """No step of kind `call` means "not seen" where `answer.tool_calls` is None."""
    steps, told = [], 0
    for number, turn in enumerate(answer.turns, 1):
        steps.append(TranscriptStep("user", as_text(turn.input), number))
        steps += _calls(answer.calls[told : told + turn.calls], number)
        # The answer's own text, or its error, is the last turn's.
        said = answer if number == len(answer.turns) else answer.of_turn(number - 1)
        steps.append(TranscriptStep("agent", answer_text(said), number))
        told += turn.calls
    if not answer.turns:
        steps += (*_calls(answer.calls, None), TranscriptStep("agent", answer_text(answer)))
    if answer.state is not None:
        steps.append(TranscriptStep("state", as_text(answer.state)))
    return steps


def _calls(calls: Sequence[ToolCall], turn: int | None) -> Iterator[TranscriptStep]:
    for call in calls:
        yield TranscriptStep("call", f"{call.name} {as_text(call.args)}".removesuffix(" {}"), turn)
        if isinstance(call.result, str):
            yield TranscriptStep("result", call.result, turn)
