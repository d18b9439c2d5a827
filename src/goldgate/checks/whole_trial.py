"""Checks on a trial as a whole: the state that it left behind, its time and its cost."""

from collections.abc import Iterator
from typing import Any, ClassVar

from goldgate.checks import forms
from goldgate.checks.matching import MISSING, mismatches, narrows, read_wanted
from goldgate.checks.quoting import edits_to_data, quoted, shown
from goldgate.config import fields
from goldgate.records.answers import Answer
from goldgate.records.cases import Check, JsonSchema, Ungradable


class EndState(Check, frozen=True):
    """What `agent.after` returned holds these keys and values."""

    key = "state"
    schema = forms.OBJECT
    fits_a_turn = False
    wanted: dict[str, Any]

    @classmethod
    def read(cls, value: Any) -> list[Check]:
        if not isinstance(value, dict):
            raise ValueError(
                'expected an object to find in the end state; notes belong under "meta"'
            )
        if not value:
            raise ValueError("is empty, so it would hold of any state")
        return [cls(read_wanted(value))]

    def failure(self, answer: Answer) -> str | None:
        if answer.state is None:
            raise Ungradable(
                "the state is not known; set `agent.after` to a function that returns it"
            )
        for path, expected, given in mismatches(self.wanted, answer.state):
            has = f"has no {path}" if given is MISSING else f"has {path} = {shown(given)}"
            return f"the state {has if path else f'is {shown(given)}'}, expected {shown(expected)}"
        return None

    def implies(self, other: Check) -> bool:
        return isinstance(other, EndState) and narrows(self.wanted, other.wanted)

    def words(self) -> str:
        return f"requires the state {quoted(self.wanted)}"

    def altered_to(self, new: "EndState") -> Iterator[str]:
        return (f"the state {words}" for words in edits_to_data(self.wanted, new.wanted))


class _Limit(Check, frozen=True):
    schema: ClassVar[JsonSchema] = {"type": "number", "minimum": 0}
    fits_a_turn = False
    what: ClassVar[str]
    unit: ClassVar[str]  # a format for an amount
    limit: float

    @classmethod
    def read(cls, value: Any) -> list[Check]:
        return [cls(fields.amount(value))]

    def used(self, answer: Answer) -> float:
        """Return the amount that the limit applies to."""
        raise NotImplementedError

    def failure(self, answer: Answer) -> str | None:
        if (used := self.used(answer)) <= self.limit:
            return None
        return f"over the limit on {self.what}: {self.unit.format(used)}, limit {self._shown}"

    def implies(self, other: Check) -> bool:
        return isinstance(other, type(self)) and self.limit <= other.limit

    def words(self) -> str:
        return f"limits the {self.what} to {self._shown}"

    def altered_to(self, new: "_Limit") -> list[str]:
        return [f"the limit on {self.what} is now {new._shown} (was {self._shown})"]

    @property
    def _shown(self) -> str:
        return self.unit.format(self.limit)


class MaxSeconds(_Limit, frozen=True):
    """The trial took at most this many seconds."""

    key = "max_seconds"
    what = "time"
    unit = "{:.4g} s"

    def used(self, answer: Answer) -> float:
        return answer.seconds


class MaxCost(_Limit, frozen=True):
    """The agent's model calls in the trial cost at most this many dollars, at list price."""

    key = "max_cost_usd"
    what = "cost"
    unit = "${:.4g}"

    def used(self, answer: Answer) -> float:
        from goldgate.llm.ledger import cost_of  # here, since the ledger is slow to import

        # A replayed call keeps its price.
        if (cost := cost_of(answer)) is None:
            raise Ungradable(
                "the cost is not known; let the agent's model calls pass the relay, "
                "or reply with `usage` and a `model` that has a list price"
            )
        return cost
