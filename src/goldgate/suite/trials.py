"""Answers, their grades and the runs that hold them. These records are the stored format."""

import contextlib
import os
from datetime import UTC, datetime, timedelta
from typing import Any, Literal

import msgspec
from msgspec import Struct, field

DETERMINISTIC = "deterministic"

Status = Literal["pass", "fail", "error"]

# baseline: recorded on a clean commit. local: a `run` that must not become a baseline.
# base, head: the two sides of a gate, reused only by the same pull request.
Role = Literal["baseline", "local", "base", "head"]


def new_id() -> str:
    return os.urandom(8).hex()


def now() -> str:
    return days_ago(0)


def days_ago(days: float) -> str:
    """UTC, in a form that sorts as text and that SQLite's date functions read."""
    return (datetime.now(UTC) - timedelta(days)).strftime("%Y-%m-%dT%H:%M:%S.%fZ")


class ToolCall(Struct, frozen=True):
    name: str
    args: dict[str, Any] = field(default_factory=dict)

    @staticmethod
    def read(given: Any) -> "ToolCall | None":
        """A call in goldgate's, Anthropic's or OpenAI's spelling, or only a tool's name."""
        if isinstance(given, dict) and isinstance(given.get("function"), dict):
            given = given["function"]
        call = {"name": given} if isinstance(given, str) else given
        if not isinstance(call, dict) or not isinstance(call.get("name"), str):
            return None
        args = call.get("args") or call.get("input") or call.get("arguments") or {}
        if isinstance(args, str):
            # A model may write arguments that are not JSON; the call still counts.
            with contextlib.suppress(msgspec.DecodeError, RecursionError):
                args = msgspec.json.decode(args)
        return ToolCall(call["name"], args if isinstance(args, dict) else {"arguments": args})


class Usage(Struct, frozen=True, omit_defaults=True):
    input_tokens: int = 0  # not counting the two kinds of cached token
    output_tokens: int = 0
    cache_read_tokens: int = 0
    cache_write_tokens: int = 0

    @property
    def all_input_tokens(self) -> int:
        return self.input_tokens + self.cache_read_tokens + self.cache_write_tokens


class Answer(Struct, frozen=True, omit_defaults=True):
    output: str = ""
    tool_calls: tuple[ToolCall, ...] = ()
    model: str | None = None
    usage: Usage | None = None
    revision: str | None = None
    seconds: float = 0.0
    error: str | None = None  # the agent crashed, timed out or replied with nonsense
    whole: bool = True  # False once redacted or withheld: it cannot be graded again
    id: str = field(default_factory=new_id)


class Judgement(Struct, frozen=True):
    """One judge's verdict on one criterion."""

    key: str  # covers the stimulus, answer, criterion, reference, model and judge prompt
    criterion: str
    model: str
    passed: bool
    confident: bool
    reason: str


class Grade(Struct, frozen=True, omit_defaults=True):
    status: Status
    reason: str = ""
    graded_by: str = DETERMINISTIC
    judgements: tuple[Judgement, ...] = ()  # every rung that was asked, cheap before strict


class Trial(Struct, frozen=True):
    case_id: str
    stimulus: str  # Stimulus.key
    answer: Answer
    rules: str = ""  # a key for what gave the grade: expectation, judge and custom checks
    grade: Grade | None = None  # None only in a run that was cut short


class Run(Struct, omit_defaults=True):
    """The trials of one suite at one revision, in one invocation."""

    suite: str
    git_sha: str
    fingerprint: str
    role: Role
    pull_request: int | None = None
    shard: tuple[int, int] | None = None  # (2, 8): the second of eight parts of a plan
    id: str = field(default_factory=new_id)
    ran_at: str = field(default_factory=now)
    agent_model: str | None = None
    complete: bool = False  # a run that was cut short is never a baseline
    suspect: bool = False  # it looks like an outage, so its answers are not used
    drifted: list[str] = field(default_factory=list)  # cases that a scheduled run saw stop passing
    mcp_tools: dict[str, list[dict[str, Any]]] = field(default_factory=dict)  # by server
    batches: list[str] = field(default_factory=list)  # judge batches that it has paid for
    trials: list[Trial] = field(default_factory=list)  # in the order of asking, for each case


class Tally(Struct, frozen=True):
    """Passes among the trials of a case, or among the cases of a suite."""

    passed: int
    trials: int

    @property
    def most_passed(self) -> bool:
        return 2 * self.passed > self.trials

    @property
    def rate(self) -> float | None:
        return self.passed / self.trials if self.trials else None

    def __str__(self) -> str:
        return f"{self.passed}/{self.trials}"
