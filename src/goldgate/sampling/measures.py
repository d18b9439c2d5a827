"""What is counted for every trial, and how far a measure or a score may move."""

from collections.abc import Callable
from typing import NamedTuple

from goldgate.config.settings import GateSettings
from goldgate.evidence.paired import Difference
from goldgate.evidence.score_rule import Limit
from goldgate.llm.ledger import cost_of
from goldgate.records.answers import Answer
from goldgate.records.trials import Trial


class Measure(NamedTuple):
    read: Callable[[Answer], float | None]  # None where it is not known
    # It has changed only if it differs by more than this amount, and by more than this ratio.
    amount: float = 0.0
    ratio: float = 1.05


def _seconds(answer: Answer) -> float | None:
    is_mixed = answer.used_replay and not all(call.replayed for call in answer.agent_calls)
    return None if is_mixed else answer.seconds


def _tool_calls(answer: Answer) -> int | None:
    return None if answer.tool_calls is None else len(answer.tool_calls)


def _failed_tool_calls(answer: Answer) -> int | None:
    return None if answer.tool_calls is None else sum(call.failed for call in answer.tool_calls)


def _failed_model_calls(answer: Answer) -> int | None:
    calls = answer.agent_calls
    return sum(bool(call.error) for call in calls) if calls else None


MEASURES = {
    "cost": Measure(cost_of),
    # The stored trials ran on another day and under another load, which no test of them can show.
    "seconds": Measure(_seconds, amount=2.0, ratio=1.5),
    "length": Measure(lambda answer: answer.characters),
    "tool_calls": Measure(_tool_calls),
    "failed_tool_calls": Measure(_failed_tool_calls),
    "failed_model_calls": Measure(_failed_model_calls),
}
_LEAST_IN_A_SCORE = 0.005  # which is shown as 0.01
_LEAST_SECONDS = 0.25  # that can block, once both sides have run side by side


def value_of(name: str, trial: Trial) -> float | None:
    """A score or a measure. None for a trial with no grade, which may have ended early."""
    if not trial.is_graded:
        return None
    return MEASURES[name].read(trial.answer) if name in MEASURES else trial.scores.get(name)


def limit_of(name: str, gate: GateSettings) -> Limit | None:
    """Past which it blocks. None for a measure that `max_growth` does not name."""
    if name not in MEASURES:
        return Limit(True, gate.allowed_drop(name))
    if name not in gate.max_growth:
        return None
    return Limit(False, _LEAST_SECONDS * (name == "seconds"), gate.max_growth[name] - 1)


def is_past_a_limit(before: Trial, after: Trial, gate: GateSettings) -> bool:
    """Whether any score or measure of the one trial is worse than the other's by more than that."""
    for name in (*before.scores, *gate.max_growth):
        limit, old, new = limit_of(name, gate), value_of(name, before), value_of(name, after)
        if not limit or old is None or new is None:
            continue
        if limit.is_passed(Difference(old, new, error=0.0), bar=1.0):
            return True
    return False


def is_noticeable(name: str, base: float, head: float) -> bool:
    """Whether the difference is worth a word, if luck does not explain it."""
    amount, ratio = MEASURES[name][1:] if name in MEASURES else (_LEAST_IN_A_SCORE, 1.0)
    return abs(head - base) > amount and max(base, head) > ratio * min(base, head)
