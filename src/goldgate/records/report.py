"""The one object that the gate, a run and a plan produce, and every format renders."""

from typing import Literal

from msgspec import Struct, field

from goldgate.records.answers import Answer
from goldgate.records.outcomes import Change, GoldenEdit, Outcome, Spend, Verdict
from goldgate.records.tally import Tally


class Place(Struct, frozen=True):
    path: str
    line: int | None


class CaseReport(Struct):
    suite: str
    id: str
    place: Place
    selected: bool
    why: str
    outcome: Outcome | None = None  # None in a plan
    base: Tally | None = None
    head: Tally | None = None
    reason: str | None = None  # why it fails or could not be graded
    question: str = ""
    base_answer: Answer | None = None  # kept only for cases that a reader will look at
    head_answer: Answer | None = None
    seconds: float = 0.0
    growth: str | None = None  # "tool calls grew from 3 to 11"
    # None: not searched. Empty: not found. Several: they break the case only together.
    cause: tuple[Place, ...] | None = None


class Report(Struct):
    # drift: a scheduled run against the stored baseline of the same fingerprint.
    kind: Literal["plan", "check", "run", "drift"]
    head: str
    base: str | None = None
    base_name: str | None = None  # "main"
    config: str = "goldgate.toml"
    dirty: bool = False  # head has uncommitted work
    verdict: Verdict | None = None  # None in a plan
    base_rate: Tally | None = None  # both rates cover the same cases
    head_rate: Tally | None = None
    models: list[str] = field(default_factory=list)
    changes: list[Change] = field(default_factory=list)
    left_out: list[str] = field(default_factory=list)  # edited files that change no agent
    cases: list[CaseReport] = field(default_factory=list)
    golden_edits: list[GoldenEdit] = field(default_factory=list)
    edits_block: bool = True  # False under golden_edits = "warn"
    # Sentences. Blockers are causes of red besides regressed cases and golden edits.
    blockers: list[str] = field(default_factory=list)
    problems: list[str] = field(default_factory=list)  # what was not evaluated, and the way out
    notes: list[str] = field(default_factory=list)  # they never change the verdict
    accept_digest: str | None = None  # set when something stands, or stood, in the way
    accepted_by: str | None = None  # then the verdict is "pass" and the rest stays as it was
    estimated_calls: int | None = None
    spending: list[Spend] = field(default_factory=list)
    seconds: float = 0.0

    def conclude(self, *, blocked: bool) -> None:
        """What was not evaluated is never a pass."""
        self.verdict = "blocked" if blocked else "inconclusive" if self.problems else "pass"

    def having(self, outcome: Outcome) -> list[CaseReport]:
        return [case for case in self.cases if case.outcome == outcome]

    @property
    def relevant(self) -> bool:
        """False for a pull request that touches nothing of the agent or its rules."""
        selected = any(case.selected for case in self.cases)
        return bool(selected or self.changes or self.golden_edits or self.blockers or self.problems)

    @property
    def edits_in_the_way(self) -> list[GoldenEdit]:
        return [
            edit
            for edit in self.golden_edits
            if edit.masks_failure or (self.edits_block and edit.needs_acceptance)
        ]

    @property
    def cost_usd(self) -> float:
        """The part of the cost that is known."""
        return sum(spend.cost_usd or 0.0 for spend in self.spending)
