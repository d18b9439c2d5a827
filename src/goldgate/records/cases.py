"""A case: what the agent is given, and what must hold of its answer."""

import json
from functools import cached_property
from typing import Any

from msgspec import Struct, field

from goldgate.records.digest import digest

DEFAULT_MAX_TOOL_CALLS = 12


class SimulatedUser(Struct, frozen=True):
    goal: str
    max_turns: int = 10


class Stimulus(Struct, frozen=True, omit_defaults=True, dict=True):
    input: Any = None
    messages: list[dict[str, Any]] | None = None
    context: Any = None
    tool_results: dict[str, Any] | None = None
    turns: tuple[Any, ...] | None = None  # what the user says at each turn of a script
    user: SimulatedUser | None = None  # a model plays the user; `input`, if given, opens

    @cached_property
    def key(self) -> str:
        return digest(self)

    @property
    def question(self) -> Any:
        """The input, or the last thing that the user says in `messages`."""
        said = [message for message in self.messages or [] if message["role"] == "user"]
        return said[-1]["content"] if said else self.input

    @property
    def transcript(self) -> Any:
        """The input, or all of `messages` with each speaker named."""
        said = (f"{each['role']}: {as_text(each['content'])}" for each in self.messages or [])
        return "\n".join(said) or self.input


class ExpectedCall(Struct, frozen=True, omit_defaults=True):
    name: str
    args: dict[str, Any] = field(default_factory=dict)
    times: int | None = None


class Expectation(Struct, frozen=True, omit_defaults=True, dict=True):
    """Lists whose order means nothing are sorted, so equal meanings have equal keys."""

    must_call: tuple[ExpectedCall, ...] = ()
    must_not_call: tuple[ExpectedCall, ...] = ()
    call_order: tuple[str, ...] = ()
    max_tool_calls: int = DEFAULT_MAX_TOOL_CALLS
    must_include: tuple[str, ...] = ()
    must_not_include: tuple[str, ...] = ()
    must_match: tuple[str, ...] = ()
    json_schema: dict[str, Any] | None = None
    must_cite: tuple[str, ...] | bool = ()  # True: any source will do
    custom: tuple[str, ...] = ()
    rubric: tuple[str, ...] = ()
    reference: str | None = None

    @cached_property
    def key(self) -> str:
        return digest(self)

    @property
    def criteria(self) -> tuple[str, ...]:
        """What the judge is asked, one call each."""
        if self.reference and not self.rubric:
            return ("The answer agrees in substance with the reference answer.",)
        return self.rubric

    @property
    def tools(self) -> frozenset[str]:
        """Every tool that the expectation names."""
        calls = self.must_call + self.must_not_call
        return frozenset(self.call_order).union(call.name for call in calls)


class Case(Struct, frozen=True):
    id: str
    stimulus: Stimulus
    expectation: Expectation
    tags: tuple[str, ...] = ()
    meta: dict[str, Any] = field(default_factory=dict)
    draft: bool = False
    line: int = 0
    path: str = ""  # the file that holds it
    critical: bool = False  # even an occasional failure matters


def as_text(value: Any) -> str:
    """A string as it is; other JSON data written out."""
    return value if isinstance(value, str) else json.dumps(value, ensure_ascii=False)
