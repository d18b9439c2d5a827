"""A case: what the agent is given (`Stimulus`), and what its answer must meet (`Expectation`)."""

import json
from collections.abc import Iterable, Sequence
from functools import cached_property
from typing import Any, ClassVar, NamedTuple

from msgspec import Struct, field

from goldgate.records.answers import Answer
from goldgate.records.digest import digest

AGREES = "The answer agrees in substance with the reference answer."
GROUNDED = "Each claim in the answer is supported by what the tools returned, or by the context."
JsonSchema = dict[str, Any]


class SimulatedUser(Struct, frozen=True):
    goal: str
    max_turns: int = 10


class Stimulus(Struct, frozen=True, omit_defaults=True, dict=True):
    """What the agent is given. Cases with equal stimuli can share stored answers."""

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
        """What the user asks: the first turn, the goal, the last user message or the input."""
        if self.turns:
            return self.turns[0]
        if self.user and self.input is None and not self.messages:
            return self.user.goal
        said = [message for message in self.messages or [] if message["role"] == "user"]
        return said[-1]["content"] if said else self.input

    @property
    def transcript(self) -> Any:
        """The input, or all of `messages` with each speaker named."""
        said = (f"{each['role']}: {as_text(each['content'])}" for each in self.messages or [])
        return "\n".join(said) or self.question


class JudgeQuestion(NamedTuple):
    """One criterion that the judge is asked about."""

    criterion: str
    reference: str | None
    turn: int | None = None  # from 1; None for the whole answer or conversation

    @property
    def key(self) -> str:
        """The field of the case that the question comes from."""
        return {GROUNDED: "grounded", AGREES: "reference"}.get(self.criterion, "rubric")


class Score(Struct, frozen=True, omit_defaults=True):
    """A number from 0 to 1 that each answer gets. One of the fields after `name` says how."""

    name: str
    judge: str | None = None  # the criterion by which a model rates the answer
    retrieves: tuple[str, ...] = ()  # the score is the share of these that the tools returned
    custom: str | None = None  # "module:function"

    @property
    def words(self) -> str:
        """The score as a case defines it, such as "custom: evals.checks:f1"."""
        if self.retrieves:
            return f"retrieves: {as_text(self.retrieves)}"
        return f"judge: {self.judge}" if self.judge else f"custom: {self.custom}"


class Ungradable(Exception):
    """A check could not be applied to this answer, so the trial is an error."""


class Check(Struct, frozen=True, tag=True, omit_defaults=True):
    """One condition on an answer, which code can test. The subclasses are in `goldgate.checks`.

    The first line of a subclass's docstring is shown in editors.
    """

    key: ClassVar[str]  # its name in a case
    spellings: ClassVar[tuple[str, ...]] = ()  # its other names
    schema: ClassVar[JsonSchema]  # of the value that a case gives it
    is_ban: ClassVar[bool] = False  # it forbids something, so a single turn can break it
    fits_a_turn: ClassVar[bool] = True  # False if it reads what only a whole trial has

    @classmethod
    def read(cls, value: Any) -> Sequence["Check"]:
        """Return the checks that a case's value stands for, in a fixed order.

        Raises ValueError with the cause if the value is not valid.
        """
        raise NotImplementedError

    def failure(self, answer: Answer) -> str | None:
        """Return why the answer fails, or None if it passes. May raise Ungradable."""
        raise NotImplementedError

    def words(self) -> str:
        """Return a phrase such as "allows 50 words", to follow "now" or "no longer" in a report."""
        raise NotImplementedError

    def implies(self, other: "Check") -> bool:
        """Return True only if every answer that passes this check also passes `other`."""
        return digest(self) == digest(other)

    @property
    def topic(self) -> object:
        """A key that pairs an old check with its edited version, for a report to show as one."""
        return self.key

    def altered_to(self, new: Any) -> Iterable[str]:
        """Return phrases that say how `new`, which has the same topic, differs from this check."""
        return f"no longer {self.words()}", f"now {new.words()}"

    @property
    def warnings(self) -> Sequence[str]:
        """A sentence on each part of the check that was accepted, but has no effect."""
        return ()

    @property
    def needs_calls(self) -> bool:
        """Whether the check can be applied only if the tool calls were seen."""
        return False

    @property
    def needs_results(self) -> bool:
        """Whether the check reads what the tools returned."""
        return False

    @property
    def tools(self) -> tuple[str, ...]:
        """The tools that the check names."""
        return ()

    @property
    def phrases(self) -> tuple[str, ...]:
        """The phrases that the check names."""
        return ()

    @property
    def function(self) -> str | None:
        """The user's "module:function" that grades the answer, if the check has one."""
        return None


class Expectation(Struct, frozen=True, omit_defaults=True, dict=True):
    """What must hold of an answer.

    Lists whose order means nothing are sorted, so that equal meanings have equal keys.
    """

    checks: tuple[Check, ...] = ()  # all that needs no judge, in the order of grading
    rubric: tuple[str, ...] = ()
    reference: str | None = None
    grounded: bool = False
    turns: tuple["Expectation", ...] = ()  # one for each turn of a script
    scores: tuple[Score, ...] = ()

    @cached_property
    def key(self) -> str:
        return digest(self)

    @property
    def own_criteria(self) -> tuple[str, ...]:
        """The rubric, or else agreement with the reference. The turns' criteria are left out."""
        return (AGREES,) if self.reference and not self.rubric else self.rubric

    @property
    def asked(self) -> tuple[JudgeQuestion, ...]:
        """Every question for the judge, those of the turns first. Each takes one call."""
        asked = [
            each._replace(turn=number)
            for number, turn in enumerate(self.turns, 1)
            for each in turn.asked
        ]
        asked += [JudgeQuestion(criterion, self.reference) for criterion in self.own_criteria]
        return (*asked, JudgeQuestion(GROUNDED, None)) if self.grounded else tuple(asked)

    @property
    def criteria(self) -> tuple[str, ...]:
        """The criterion of each question in `asked`."""
        if not (self.turns or self.grounded):
            return self.own_criteria
        return tuple(each.criterion for each in self.asked)

    @property
    def rated(self) -> dict[str, str]:
        """The criterion of each score that the judge gives, by the score's name."""
        return {score.name: score.judge for score in self.scores if score.judge}

    @property
    def is_judged(self) -> bool:
        """Whether the judge has a verdict or a rating to give."""
        return bool(self.criteria or self.rated)

    @property
    def reads_results(self) -> bool:
        """Whether a grade may depend on what the tools returned, which the judge is shown."""
        by_check = any(check.needs_results for check in self.all_checks)
        return bool(by_check or self.criteria or self.custom or self.scores)

    @property
    def all_checks(self) -> tuple[Check, ...]:
        """The checks on the whole answer, and those on each turn."""
        return sum((turn.checks for turn in self.turns), self.checks) if self.turns else self.checks

    @property
    def tools(self) -> frozenset[str]:
        """Every tool that the expectation names."""
        return frozenset(name for check in self.all_checks for name in check.tools)

    @property
    def required_tools(self) -> frozenset[str]:
        """The tools that are named by a check other than a ban."""
        wanted = (check for check in self.all_checks if not check.is_ban)
        return frozenset(name for check in wanted for name in check.tools)

    @property
    def phrases(self) -> tuple[str, ...]:
        """The phrases that are named by a check other than a ban."""
        return tuple(text for each in self.all_checks if not each.is_ban for text in each.phrases)

    @property
    def custom(self) -> tuple[str, ...]:
        """The functions of custom checks and scores, each as "module:function"."""
        names = [*(each.function for each in self.all_checks), *(s.custom for s in self.scores)]
        return tuple({name: None for name in names if name})


class Case(Struct, frozen=True):
    id: str
    stimulus: Stimulus
    expectation: Expectation
    tags: tuple[str, ...] = ()
    meta: dict[str, Any] = field(default_factory=dict)
    draft: bool = False
    line: int = 0
    path: str = ""  # of the cases file
    critical: bool = False  # even an occasional failure matters


def as_text(value: Any) -> str:
    """Return a string as it is, and any other data as JSON."""
    return value if isinstance(value, str) else json.dumps(value, ensure_ascii=False)
