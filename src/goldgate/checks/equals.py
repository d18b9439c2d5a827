"""The check on the whole output."""

from typing import Any, ClassVar

from goldgate.checks.json_output import json_in
from goldgate.checks.matching import is_same
from goldgate.checks.quoting import quoted, shown
from goldgate.checks.text import plain
from goldgate.records.answers import Answer
from goldgate.records.cases import Check, JsonSchema, as_text


class Equals(Check, frozen=True):
    """The whole output is this text or, for an object or a list, this JSON."""

    key = "equals"
    schema: ClassVar[JsonSchema] = {}
    value: Any

    @classmethod
    def read(cls, value: Any) -> list[Check]:
        return [cls(_meaning(as_text(value)))]

    def failure(self, answer: Answer) -> str | None:
        if any(
            is_same(self.value, _meaning(text))
            for text in (answer.output, answer.data)
            if text is not None
        ):
            return None
        return f"the output is {shown(answer.output)}, expected {shown(self.value)}"

    def implies(self, other: Check) -> bool:
        return isinstance(other, Equals) and is_same(self.value, other.value)

    def words(self) -> str:
        return f"requires the output {quoted(self.value)}"


def _meaning(text: str) -> Any:
    """An object or a list as data, whose layout does not count; anything else as plain text."""
    data = json_in(text)
    return data if isinstance(data, dict | list) else plain(text).replace("\r\n", "\n").strip()
