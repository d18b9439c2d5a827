"""Counting passes: a rate, its interval, the majority rule, and how each case of a run did."""

from collections import defaultdict
from collections.abc import Iterable, Sequence
from math import sqrt
from typing import NamedTuple

from msgspec import Struct

from goldgate.records.trials import Status, Trial

Z_95 = 1.959964


class Tally(Struct, frozen=True):
    """Passes among the trials of a case, or among the cases of a suite."""

    passed: int
    trials: int

    @classmethod
    def of(cls, grades: Iterable[bool]) -> "Tally":
        listed = list(grades)
        return cls(sum(listed), len(listed))

    @property
    def most_passed(self) -> bool:
        return 2 * self.passed > self.trials

    @property
    def rate(self) -> float:
        """The share that passed; 0 if there is no trial."""
        return self.passed / self.trials if self.trials else 0.0

    @property
    def interval(self) -> tuple[float, float]:
        """The 95% Wilson score interval of the rate; (0, 1) where there is no trial."""
        passed, trials = self.passed, self.trials
        if trials == 0:
            return 0.0, 1.0
        centre = passed + Z_95**2 / 2
        spread = Z_95 * sqrt(passed * (trials - passed) / trials + Z_95**2 / 4)
        scale = trials + Z_95**2
        low = 0.0 if passed == 0 else (centre - spread) / scale
        high = 1.0 if passed == trials else (centre + spread) / scale
        return low, high

    def scaled(self, trials: int) -> "Tally":
        """Return the tally that the same rate would give after that many trials."""
        trials = max(trials, self.trials)
        return Tally(round(self.rate * trials), trials)

    def __str__(self) -> str:
        return f"{self.passed}/{self.trials}"


class CaseTally(NamedTuple):
    case_id: str
    passes: int
    errors: int
    trials: int
    typical: int  # the position of a trial that shows why the case stands as it does


def case_status(passes: int, errors: int, trials: int) -> Status:
    """Return how a case stands by the majority of its trials.

    The status is "error" if the trials that could not be graded might have made it a pass.
    """
    if Tally(passes, trials).most_passed:
        return "pass"
    return "error" if Tally(passes + errors, trials).most_passed else "fail"


def case_tallies(trials: Sequence[Trial]) -> list[CaseTally]:
    """Return a tally for each case, of the trials that count towards a run's results."""
    statuses = [trial.grade.status if trial.grade else "error" for trial in trials]
    positions = defaultdict(list)
    for position, trial in enumerate(trials):
        if trial.purpose == "case":
            positions[trial.case_id].append(position)
    tallies = []
    for case_id, own in positions.items():
        seen = [statuses[position] for position in own]
        counts = seen.count("pass"), seen.count("error"), len(seen)
        tallies.append(CaseTally(case_id, *counts, own[seen.index(case_status(*counts))]))
    return tallies


def pass_rate(tallies: Sequence[CaseTally]) -> Tally:
    """Return how many of the cases passed most of their trials."""
    return Tally.of(Tally(case.passes, case.trials).most_passed for case in tallies)
