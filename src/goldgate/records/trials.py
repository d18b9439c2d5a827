"""Grades, trials and the runs that hold them. These records are part of the stored format."""

import math
from collections import defaultdict
from collections.abc import Iterable, Mapping
from datetime import UTC, datetime, timedelta
from typing import Any, Literal, get_args

from msgspec import Struct, field

from goldgate.records.answers import Answer, new_id
from goldgate.records.footprint import Footprint

DETERMINISTIC = "deterministic"
Status = Literal["pass", "fail", "error"]
# baseline: recorded on a clean commit. local: a `run` that must not become a baseline.
# base, head: the two sides of a gate, reused only by the same pull request.
Role = Literal["baseline", "local", "base", "head"]
# Why a trial was made. Only a `case` counts towards a run's results.
# base version: graded by the base's version of an edited case. regrade: a stored answer under new
# rules. probe: made in search of a cause. experiment: for `compare`, `mutate` or `suggest`.
Purpose = Literal["case", "base version", "regrade", "probe", "experiment"]
# How trials are kept apart, for an agent that gives wrong answers when they are not.
# alone: one at a time, and each in its own process.
Isolation = Literal["together", "one at a time", "own process", "alone"]
ISOLATIONS: tuple[Isolation, ...] = get_args(Isolation)
Tools = dict[str, list[dict[str, Any]]]  # by MCP server


def now() -> str:
    return days_ago(0)


def days_ago(days: float) -> str:
    """Return that time in UTC, in a form that sorts as text and that SQLite reads as a date."""
    return (datetime.now(UTC) - timedelta(days)).strftime("%Y-%m-%dT%H:%M:%S.%fZ")


class Judgement(Struct, frozen=True, omit_defaults=True):
    """One judge's verdict on one criterion, or its rating."""

    key: str  # covers the stimulus, answer, criterion, reference, model and judge prompt
    criterion: str
    model: str
    passed: bool
    confident: bool
    reason: str
    rating: float | None = None  # from 0 to 1; `passed` and `confident` then mean nothing


class Grade(Struct, frozen=True, omit_defaults=True):
    """Whether one answer passed, and why not."""

    status: Status
    reason: str = ""
    graded_by: str = DETERMINISTIC
    judgements: tuple[Judgement, ...] = ()  # of each judge that was asked, cheap before strict
    check: str | None = None  # the key of the check that failed, such as "must_not_call"
    turn: int | None = None  # the turn at which it failed, from 1
    scores: dict[str, float] = field(default_factory=dict)  # by name, also where a check failed
    # By a score's name, the texts of its `retrieves` that no tool returned, if there were any.
    missed: dict[str, tuple[str, ...]] = field(default_factory=dict)
    ratings: tuple[Judgement, ...] = ()  # one for each score that the judge gave


class Trial(Struct, frozen=True, omit_defaults=True):
    """One answer to one case, with its grade."""

    case_id: str
    stimulus: str  # Stimulus.key
    answer: Answer
    rules: str = ""  # a key for what gave the grade: expectation, judge and custom checks
    grade: Grade | None = None  # None only in a run that was cut short
    purpose: Purpose = "case"

    @property
    def passed(self) -> bool:
        return self.grade is not None and self.grade.status == "pass"

    @property
    def is_graded(self) -> bool:
        return self.grade is not None and self.grade.status != "error"

    @property
    def judgements(self) -> tuple[Judgement, ...]:
        return self.grade.judgements if self.grade else ()

    @property
    def scores(self) -> dict[str, float]:
        return self.grade.scores if self.grade else {}


class Run(Struct, frozen=True, omit_defaults=True):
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
    mcp_tools: Tools = field(default_factory=dict)
    batches: list[str] = field(default_factory=list)  # judge batches that it has paid for
    trials: list[Trial] = field(default_factory=list)  # in the order of asking, for each case
    footprint: Footprint | None = None  # None: not observed, so it depends on every file
    isolation: Isolation = "together"
    dirty: bool = False  # the agent or its cases were not those of `git_sha`
    suite_size: int | None = None  # the cases that the suite had, of which this may hold a few
    regressed: list[str] = field(default_factory=list)  # of head: the cases that it broke
    beside: str | None = None  # of a live base: the id of the run of head that it was asked with
    against: list[str] = field(default_factory=list)  # of head: the commits of the base's results
    branch: str | None = None  # that was checked out, if any was
    unsure: list[str] = field(default_factory=list)  # of head: the cases listed as "may be worse"
    # The cases that failed on both sides of a gate, and wait for a run of the base branch.
    waiting: list[str] = field(default_factory=list)
    ignored: tuple[str, ...] = ()  # outside CI: a key for each git-ignored file at its start
    own_files: tuple[str, ...] = ()  # of a live base: the files that it read in its own checkout


def strictest(isolations: Iterable[Isolation]) -> Isolation:
    """Return the isolation that keeps trials furthest apart."""
    return max(isolations, key=ISOLATIONS.index, default="together")


def mean_scores(scored: Iterable[Mapping[str, float]]) -> dict[str, float]:
    """Return each score's mean over the mappings that have it, sorted by name."""
    values = defaultdict(list)
    for scores in scored:
        for name, value in scores.items():
            values[name].append(value)
    return {name: math.fsum(own) / len(own) for name, own in sorted(values.items())}
