"""Checks on the tool calls as a whole: their order and their number."""

from collections.abc import Iterable
from typing import Any

from goldgate.checks import forms
from goldgate.checks.calls import MustCall, SeparateCalls
from goldgate.checks.expected_calls import ExpectedCall, is_tool, tool_names
from goldgate.checks.quoting import quoted
from goldgate.config import fields
from goldgate.records.answers import Answer
from goldgate.records.cases import Check

CALLS_A_TURN = 12  # the default limit, which catches an agent that loops


class CallOrder(Check, frozen=True):
    """The tools were called in this order. Other calls may come between them."""

    key = "call_order"
    schema = forms.one_or_more({"type": "string"})
    names: tuple[str, ...]

    @classmethod
    def read(cls, value: Any) -> list[Check]:
        return [cls(names)] if (names := tool_names(value)) else []

    def failure(self, answer: Answer) -> str | None:
        called = [call.name for call in answer.calls]
        if self._is_within(called):
            return None
        for name in self.names:
            if not any(is_tool(name, each) for each in called):
                return f"tool not called: {name}"
        return f"tools out of order: expected {', then '.join(self.names)}"

    def _is_within(self, called: Iterable[str]) -> bool:
        remaining = iter(called)
        return all(any(is_tool(name, each) for each in remaining) for name in self.names)

    def implies(self, other: Check) -> bool:
        required = [ExpectedCall(name) for name in self.names]
        if isinstance(other, MustCall):
            return any(MustCall(call).implies(other) for call in required)
        if isinstance(other, SeparateCalls):
            return other.is_met_by(required)
        return isinstance(other, CallOrder) and other._is_within(self.names)

    def words(self) -> str:
        return f"requires the order {', '.join(map(quoted, self.names))}"

    @property
    def needs_calls(self) -> bool:
        return True

    @property
    def tools(self) -> tuple[str, ...]:
        return self.names


class MaxToolCalls(Check, frozen=True):
    """There were at most this many tool calls. The default is 12 for each turn."""

    key = "max_tool_calls"
    schema = forms.COUNT
    limit: int
    is_default: bool = False

    @classmethod
    def read(cls, value: Any) -> list[Check]:
        return [cls(fields.count(value))]

    def failure(self, answer: Answer) -> str | None:
        count = len(answer.calls)
        return f"too many tool calls: {count}, limit {self.limit}" if count > self.limit else None

    def implies(self, other: Check) -> bool:
        return isinstance(other, MaxToolCalls) and self.limit <= other.limit

    def words(self) -> str:
        return f"limits tool calls to {self.limit}"

    def altered_to(self, new: "MaxToolCalls") -> list[str]:
        return [f"the limit on tool calls is now {new.limit} (was {self.limit})"]

    @property
    def needs_calls(self) -> bool:
        return not self.is_default
