"""One case's trials on both sides, as the evidence rule reads them."""

from collections.abc import Sequence
from dataclasses import dataclass
from typing import Literal, NamedTuple

from goldgate.records.tally import Tally

# crash: the agent's own failure (exception, exit status, HTTP 500, time-out).
# error: an answer that could not be graded.
Result = Literal["pass", "fail", "crash", "error"]
# Whether the live base's failures are known to be its own, and no effect of the change.
# ruled out: the stored trials are of a later run of the base branch, and so decide alone.
Excuse = Literal["found", "none", "ruled out"]


@dataclass
class Evidence:
    """What is known of one selected case that base and head share."""

    stored: Sequence[bool]  # the stored baseline, pooled over recent runs
    base: Sequence[Result]  # live base trials, in order
    head: Sequence[Result]
    head_repeats: bool  # two or more head answers, identical in text and tool calls
    base_repeats: bool  # likewise over the stored and live base answers
    stored_crashes: bool = False  # the baseline holds nothing but crashes
    watched: bool = False  # it is critical, or regressed earlier in this pull request
    suspect: bool = False  # it failed on a replayed reply, and those trials have been set aside
    excuse: Excuse | None = None  # until it has been looked for


class Need(NamedTuple):
    """How many graded trials a case should have in all, on head and on the live base."""

    head: int = 0
    live: int = 0


class Side:
    """The trials of one case on one side, with those that got no grade set apart."""

    __slots__ = ("crashes", "grades", "lost", "score")

    def __init__(self, results: Sequence[Result]) -> None:
        self.grades = [result == "pass" for result in results if result in ("pass", "fail")]
        self.score = Tally.of(self.grades)
        self.lost = len(results) - len(self.grades)
        self.crashes = results.count("crash")

    @property
    def always_crashes(self) -> bool:
        return not self.grades and self.crashes == self.lost > 0

    def missing(self, wanted: int, tries: int) -> int:
        """Trials to ask for now; none once lost trials outnumber graded ones by `tries`."""
        patience = tries + self.score.trials - self.lost
        short = wanted - self.score.trials
        if short <= 0 or patience <= 0:
            return 0
        # Doubling keeps a side that never answers from costing a round for every try.
        return short if self.grades else min(patience, max(short, 2 * self.lost))


class Trials:
    """A case's evidence, counted once for all the tests that read it."""

    __slots__ = ("base", "evidence", "head", "live", "stored")

    def __init__(self, evidence: Evidence) -> None:
        self.evidence = evidence
        self.stored = Tally.of(evidence.stored)
        self.live = Side(evidence.base)
        self.head = Side(evidence.head)
        self.base = self.pooled(self.live.score.trials)

    def pooled(self, live_trials: int) -> Tally:
        """The stored trials together with the first so many live ones."""
        live = self.live.grades[:live_trials]
        return Tally(self.stored.passed + sum(live), self.stored.trials + len(live))

    @property
    def held_to(self) -> Tally:
        """What head is held to. Stored trials count only while the live base keeps up with them."""
        live = self.live.score
        return live if live.trials and live.rate < self.stored.rate else self.base

    @property
    def wavers(self) -> bool:
        """Whether either side has both passed and failed."""
        head = self.head.score
        return 0 < self.base.passed < self.base.trials or 0 < head.passed < head.trials

    @property
    def rewords(self) -> bool:
        """Whether either side has given two different answers."""
        return (self.base.trials > 1 and not self.evidence.base_repeats) or (
            self.head.score.trials > 1 and not self.evidence.head_repeats
        )
