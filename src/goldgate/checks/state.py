"""The check on what a trial left behind."""

from collections.abc import Iterator
from typing import Any

from goldgate.checks import forms
from goldgate.checks.matching import MISSING, mismatches, narrows, read_wanted
from goldgate.checks.quoting import edits_to_data, quoted, shown
from goldgate.records.answers import Answer
from goldgate.records.cases import Check, Ungradable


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
