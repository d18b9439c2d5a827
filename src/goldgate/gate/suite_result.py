"""What asking the agents came to: the value that passes from `evaluate` to `verdict`."""

from collections.abc import Sequence, Set
from dataclasses import dataclass, field

from goldgate.records.cases import Case
from goldgate.records.report import Change, Outcome, Place, Problem, RequestDifference, ScoreChange
from goldgate.records.trials import Trial


@dataclass(frozen=True, slots=True)
class CaseResult:
    case: Case
    why: str  # it ran, or did not
    outcome: Outcome
    base: Sequence[Trial] = ()
    head: Sequence[Trial] = ()
    undecided: Problem | None = None
    unchanged: bool = False  # every replay gave the base's requests and answer
    cause: tuple[Place, ...] | None = None
    request_change: RequestDifference | None = None
    may_be_worse: bool = False
    base_unedited: Sequence[Trial] = ()  # of an edited case: graded as the base has it


@dataclass(frozen=True)
class Remarks:
    """What is about no one case."""

    blockers: Sequence[Problem] = ()
    problems: Sequence[Problem] = ()
    notes: Sequence[str] = ()
    unseen_calls: Sequence[str] = ()  # notes on model calls that pass the relay by


@dataclass(frozen=True)
class SuiteResult:
    name: str
    cases: Sequence[CaseResult]
    remarks: Remarks = field(default_factory=Remarks)
    # The base's version of each edited case, to which head is held as well; by head's id.
    held: dict[str, CaseResult] = field(default_factory=dict)
    changes: Sequence[Change] = ()  # those that only its running MCP servers could show
    model: str | None = None
    listed_before: Sequence[Set[str]] = ()  # the cases in the way at each earlier check
    confirmed: int = 0  # cases that were run live to check on replay
    unreplayed: dict[str, RequestDifference] = field(default_factory=dict)  # by case id
    scores: Sequence[ScoreChange] = ()  # the measures too
