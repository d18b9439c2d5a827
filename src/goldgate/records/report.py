"""What a plan, a check or a run comes to: a `Report`, and the records that it is made of.

Every output format renders this one value. In its sentences, backticks mark names.
"""

from collections.abc import Iterable, Sequence
from typing import Literal

from msgspec import Struct

from goldgate.records.answers import Answer, Usage
from goldgate.records.errors import GoldgateError, NoKey, Quoting, ServiceDown
from goldgate.records.measures import MEASURES
from goldgate.records.tally import Tally
from goldgate.records.trials import Trial

Verdict = Literal["pass", "blocked", "inconclusive"]
Outcome = Literal[
    "passing", "regressed", "fixed", "failing", "flaky", "drifted", "new", "errored", "skipped"
]
ChangeKind = Literal["prompt", "model", "tool", "code", "case", "config"]
EditKind = Literal["added", "tightened", "loosened", "rewritten", "removed", "renamed"]
Stage = Literal["setup", "agent", "simulated user", "cheap judge", "strict judge", "drafting"]

EXIT_STATUS: dict[Verdict, int] = {"pass": 0, "blocked": 1, "inconclusive": 3}


class Place(Struct, frozen=True, omit_defaults=True):
    """Some lines of a file in the repository."""

    path: str
    line: int | None
    last: int | None = None  # where it is several lines
    removed: tuple[int, int] | None = None  # the base's first and last line, if head has none


class Change(Struct, frozen=True):
    """One way in which head's agent, cases or settings differ from the base's."""

    kind: ChangeKind
    path: str
    line: int | None = None
    name: str | None = None  # the prompt, tool or case
    summary: str = ""  # "tool `issue_credit`: description changed"


class GoldenEdit(Struct, frozen=True):
    """An edit to a case, or to a setting that decides what passes."""

    id: str  # the base's id for the case, or a setting such as "gate.min_pass_rate"
    kind: EditKind
    suite: str | None = None
    path: str = ""
    line: int | None = None
    details: tuple[str, ...] = ()  # one for each field: "no longer forbids `usually`"
    content: str = ""  # a digest of before and after, so that a further edit needs new acceptance
    is_case: bool = True
    renamed_to: str | None = None
    masks_failure: bool = False  # head fails the case as it was before the edit

    @property
    def verb(self) -> str:
        return "changed" if self.kind == "rewritten" else self.kind

    @property
    def hides_failure(self) -> bool:
        """Whether head fails the old case, and the edit loosens or removes it."""
        # Any other edit may only be keeping up with a change that was meant.
        return self.masks_failure and self.kind in ("loosened", "removed")

    @property
    def needs_acceptance(self) -> bool:
        return self.masks_failure or self.kind not in ("added", "tightened")


class Spend(Struct, frozen=True):
    """What one model was asked in one stage."""

    stage: Stage
    model: str | None
    calls: int
    usage: Usage
    cost_usd: float | None  # None: the calls were not seen, and may have been none
    is_estimate: bool = False  # the tokens were counted by size, or the price is the default
    # By goldgate's cache marks, and by repeating cases while they are cached.
    saved_usd: float = 0.0


def known_cost(spending: Iterable[Spend]) -> float:
    """Return the dollars spent, leaving out the stages whose cost is not known."""
    return sum(spend.cost_usd or 0.0 for spend in spending)


# The change is to blame for these. They have the form of a `Problem`, and go in `Report.blockers`.
Blocker = Literal["broad drop", "crashes more", "under floor", "under threshold", "judge disagrees"]
# Why some cases could not be decided.
Undecided = Literal[
    "ungraded",
    "no baseline",
    "thin baseline",
    "base ungraded",
    "head ungraded",
    "ungraded more",
    "too few graded",
    "crashes on a weak case",
    "mostly crashes",
    "waits for the base",
    "base set up first",
    "base run settled nothing",
    "base without secrets",
]
# Why a run as a whole could not be decided.
Unfinished = Literal[
    "stopped",
    "no cases",
    "nothing evaluated",
    "useless base",
    "crashes at first",
    "stale build",
    "not measured",
    "no key",
    "no secrets",
    "shards missing",
    "shard not stored",
    "baseline not stored",
]
Code = Blocker | Undecided | Unfinished
Remedy = Literal[
    "re-run",
    "re-run shards",
    "add a case",
    "record a baseline",
    "record more",
    "mend the agent",
    "mend the base",
    "run the base branch",
    "run with secrets",
    "build it",
]

_REMEDIES: dict[Code, Remedy] = {
    "no baseline": "record a baseline",
    "thin baseline": "record more",
    "mostly crashes": "mend the agent",
    "waits for the base": "run the base branch",  # which the action does by itself
    "base set up first": "run the base branch",
    "base without secrets": "run with secrets",
    "no cases": "add a case",
    "nothing evaluated": "re-run",
    "useless base": "mend the base",
    "stale build": "build it",
    "shards missing": "re-run shards",
}


class Problem(Struct, frozen=True):
    """Something other than a case or a golden edit that stands in the way of a pass.

    It is a code with facts. `report/` puts it into words.
    """

    code: Code
    detail: str = ""  # in the words of whatever failed: an agent, a service or a parser
    cases: tuple[str, ...] = ()
    place: Place | None = None
    facts: tuple[tuple[str, str], ...] = ()  # names and figures, for the wording
    advice: str = ""  # what to do here, in place of the remedy's usual words

    @classmethod
    def of(cls, code: Code, detail: str = "", **facts: str) -> "Problem":
        return cls(code, detail, facts=tuple(facts.items()))

    @property
    def remedy(self) -> Remedy | None:
        """What to do about it. None if `detail` says so, or if it can only be accepted."""
        return _REMEDIES.get(self.code)


def stopped_by(error: GoldgateError | str) -> list[Problem]:
    """Return the problems that an error amounts to: one for each thing that it says is wrong."""
    if isinstance(error, str):
        error = ServiceDown(error)
    if isinstance(error, NoKey):
        return [Problem("no key", error.message)]
    if error.message != error.message.unquoted:  # cut into lines, it would lose track of its quote
        return [Problem("stopped", error.message)]
    problems = []
    for text, path, line in error.diagnostics:
        if line is None:
            problems += [Problem("stopped", Quoting(each)) for each in text.split("\n")]
        else:
            problems.append(Problem("stopped", Quoting(text), place=Place(path, line)))
    return problems


class Moved(Struct, frozen=True):
    """One case's mean score on the base and on head."""

    id: str
    base: float
    head: float
    lost: tuple[str, ...] = ()  # the texts in its `retrieves` that the base found and head misses


class ScoreChange(Struct, frozen=True):
    """A score or a measure on both sides, as the mean over the cases that have it on both."""

    suite: str
    name: str  # a score's, or one of `MEASURES`
    base: float
    head: float
    change: Literal["better", "worse", "same"]  # beyond luck; a measure is worse when it is higher
    cases: int
    interval: tuple[float, float] | None = None  # 99%, of head less base
    blocks: bool = False  # it is worse by more than `max_drop` or `max_growth` allows
    # The few cases that moved most, furthest first, and any that lost a text.
    moved: tuple[Moved, ...] = ()

    @property
    def is_measure(self) -> bool:
        return self.name in MEASURES


class CaseScore(Struct, frozen=True):
    id: str
    mean: float  # over its trials
    missed: tuple[str, ...] = ()  # the texts in its `retrieves` that some trial did not get


class ScoreMean(Struct, frozen=True):
    """A score in a run, which has no base to compare it with."""

    suite: str
    name: str
    mean: float  # over the cases
    cases: tuple[CaseScore, ...]  # the lowest first


class RequestDifference(Struct, frozen=True):
    """The first request that head sends the model and the base did not."""

    call: int  # which of head's model calls, from 1
    part: str  # "system prompt", "tool `refund`: description", "result of `look_up`"
    before: tuple[str, ...] = ()  # the changed lines, masked; a long one is cut, with "…"
    after: tuple[str, ...] = ()
    others: tuple[str, ...] = ()  # further parts of that request that differ
    by_chance: bool = False  # the base's own requests differ as much from one trial to the next


class CaseReport(Struct, frozen=True):
    """One case's row in a report."""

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
    # None: not searched. Empty: not found. Several: they break the case only together.
    cause: tuple[Place, ...] | None = None
    turn: int | None = None  # the turn of a conversation at which it fails
    unchanged: bool = False  # it sent the model the base's requests, and gave the base's answers
    forbidden: str | None = None  # something banned that head was seen to do, and the base never
    request_change: RequestDifference | None = None
    may_be_worse: bool = False  # it looks worse, but got no more trials, as the check was red
    undecided: bool = False  # it has results, but one of the report's problems leaves it open


class Trace(Struct, frozen=True):
    """One whole trial of each side. It may hold tool results, so only the HTML page shows it."""

    suite: str
    id: str
    outcome: Outcome
    asked: str
    base: Trial | None
    head: Trial | None
    is_base_version: bool = False  # of a case that head has edited


class Saved(Struct, frozen=True):
    """The model calls that were replayed, and so not paid for."""

    calls: int = 0
    cost_usd: float = 0.0


class Report(Struct, frozen=True):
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
    models: Sequence[str] = ()
    changes: Sequence[Change] = ()
    left_out: Sequence[str] = ()  # edited files that change no agent
    cases: Sequence[CaseReport] = ()
    golden_edits: Sequence[GoldenEdit] = ()
    edits_block: bool = True  # False under golden_edits = "warn"
    blockers: Sequence[Problem] = ()  # causes of red besides regressed cases and golden edits
    problems: Sequence[Problem] = ()  # what was not evaluated
    notes: Sequence[str] = ()  # they change no verdict; one that quotes an agent is a `Quoting`
    accept_digest: str | None = None  # set when something stands, or stood, in the way
    wider_digests: Sequence[str] = ()  # these accept all that `accept_digest` does, and more
    accepted_by: str | None = None  # then the verdict is "pass" and the rest stays as it was
    estimated_calls: int | None = None
    spending: Sequence[Spend] = ()
    seconds: float = 0.0
    saved: Saved = Saved()
    confirmed: int = 0  # cases that were run live to check on replay
    unreplayed: Sequence[tuple[str, RequestDifference]] = ()  # a case's id, and what differed
    advises: bool = False  # gate.mode = "advise": no verdict fails the job
    unseen_calls: Sequence[str] = ()  # notes on model calls that bypass the relay
    traces: Sequence[Trace] = ()
    withholds_answers: bool = False  # they were removed, under `publish_answers = false`
    still_broken: int = 0  # cases that an earlier push broke, and that have not passed since
    scores: Sequence[ScoreChange] = ()  # the measures too
    changed_most: Sequence[tuple[str, str]] = ()  # a few cases' suite and id, by their answers
    partial: bool = False  # a check of only the cases that `--case`, `--tag` or `--suite` chose
    score_means: Sequence[ScoreMean] = ()  # of a run

    def having(self, outcome: Outcome) -> list[CaseReport]:
        """Return the cases with that outcome."""
        return [case for case in self.cases if case.outcome == outcome]

    def is_covered_by(self, digest: str) -> bool:
        """Return whether accepting this digest accepts all that stands in the way."""
        return digest == self.accept_digest or digest in self.wider_digests

    @property
    def exit_status(self) -> int:
        return 0 if self.advises else EXIT_STATUS[self.verdict or "pass"]

    @property
    def relevant(self) -> bool:
        """False for a pull request that touches nothing of the agent or its rules."""
        selected = any(case.selected for case in self.cases)
        return bool(selected or self.changes or self.golden_edits or self.blockers or self.problems)

    @property
    def edits_in_the_way(self) -> list[GoldenEdit]:
        """The golden edits that block the pull request until they are accepted."""
        return [
            edit
            for edit in self.golden_edits
            if edit.masks_failure or (self.edits_block and edit.needs_acceptance)
        ]

    @property
    def blocking_scores(self) -> list[ScoreChange]:
        return [score for score in self.scores if score.blocks]

    @property
    def fixed(self) -> list[CaseReport]:
        """The fixed cases, less those that the base fails only since they were edited."""
        edited = {(e.suite, e.renamed_to or e.id) for e in self.golden_edits if e.masks_failure}
        return [case for case in self.having("fixed") if (case.suite, case.id) not in edited]

    @property
    def cost_usd(self) -> float:
        return known_cost(self.spending)
