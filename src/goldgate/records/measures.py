"""The measures: what is counted for every trial, with no setting. Less of each is better.

To add one, add a row to `MEASURES`. The comparison, the reports and the settings all read it.
"""

from collections.abc import Callable
from typing import NamedTuple

from goldgate.records.answers import Answer


class Measure(NamedTuple):
    """How to count something in an answer, and how to report a change in it."""

    read: Callable[[Answer], float | None]  # returns None where the answer does not show it
    more: str  # the words for a rise, as in "25% more tool calls"
    less: str
    unit: str = ""  # follows a value, so it begins with a space
    can_be_limited: bool = False  # `gate.max_growth` may name it
    # A change is reported only if it is greater than both this amount and this ratio.
    least_amount: float = 0.0
    least_ratio: float = 1.05
    least_to_block: float = 0.0  # an amount by which it may always grow, whatever its limit


def _seconds(answer: Answer) -> float | None:
    # A trial that is partly replayed takes neither its recording's time nor a live one's.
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
    "cost": Measure(
        lambda answer: answer.cost_usd, "dearer", "cheaper", unit=" USD", can_be_limited=True
    ),
    "seconds": Measure(
        _seconds,
        "slower",
        "faster",
        unit=" s",
        can_be_limited=True,
        # The stored trials ran on another day and under another load, which no test can allow for.
        least_amount=2.0,
        least_ratio=1.5,
        least_to_block=0.25,
    ),
    "length": Measure(
        lambda answer: answer.characters,
        "longer answers",
        "shorter answers",
        unit=" characters",
        can_be_limited=True,
    ),
    "tool_calls": Measure(_tool_calls, "more tool calls", "fewer tool calls", can_be_limited=True),
    "failed_tool_calls": Measure(
        _failed_tool_calls, "more failed tool calls", "fewer failed tool calls"
    ),
    "failed_model_calls": Measure(
        _failed_model_calls, "more failed model calls", "fewer failed model calls"
    ),
}
LIMITED_MEASURES = tuple(name for name, measure in MEASURES.items() if measure.can_be_limited)
