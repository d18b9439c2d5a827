"""`goldgate judge calibrate`: measuring how well the judge agrees with the labels."""

from collections.abc import Sequence

from msgspec import Struct

from goldgate.judge.labels import Label
from goldgate.judge.ladder import Judge
from goldgate.records.report import Verdict
from goldgate.records.tally import Tally
from goldgate.records.trials import Grade
from goldgate.together import Tick, each

_ENOUGH_LABELS = 30
_LEAST_SHARE = 0.2  # of the rarer label; below it, a judge that always says one thing looks good


class JudgedLabel(Struct, frozen=True):
    """A label on which the judge disagreed, or gave no verdict."""

    id: str
    label: bool
    graded_by: str
    reason: str


class Calibration(Struct, frozen=True):
    agreement: Tally
    on_true: Tally  # the agreement on the answers that are labelled true
    on_false: Tally
    kappa: float | None  # None where labels and judge are all of one class
    kappa_interval: tuple[float, float] | None
    min_agreement: float
    disagreements: list[JudgedLabel]
    errors: list[JudgedLabel]
    notes: list[str]

    @property
    def evaluated(self) -> bool:
        return self.agreement.trials > 0 and not self.errors

    @property
    def passed(self) -> bool:
        return self.evaluated and self.agreement.rate >= self.min_agreement

    @property
    def verdict(self) -> Verdict:
        return "pass" if self.passed else "blocked" if self.evaluated else "inconclusive"

    @property
    def summary(self) -> str:
        if self.errors:
            total = len(self.errors) + self.agreement.trials
            return f"{len(self.errors)} of {total} labels got no verdict ({self.errors[0].reason})."
        if not self.evaluated:
            return "There are no labels to measure the judge against."
        side = "which meets" if self.passed else "under"
        return (
            f"The judge agrees with {with_share(self.agreement)} of the labels, "
            f"{side} the {100 * self.min_agreement:g}% required."
        )


async def calibrate(
    judge: Judge, labels: Sequence[Label], min_agreement: float, progress: Tick | None = None
) -> Calibration:
    """Grade the labelled answers as the gate would, and compare the grades with the labels.

    Raises ServiceDown or BudgetSpent.
    """
    grades = await each(lambda label: judge.grade(*label.item), labels, progress)
    return _compare(labels, grades, min_agreement)


def with_share(tally: Tally) -> str:
    """Return the tally with its percentage."""
    return f"{tally} ({tally.rate:.1%})" if tally.trials else str(tally)


def _compare(labels: Sequence[Label], grades: Sequence[Grade], min_agreement: float) -> Calibration:
    agreed = {True: 0, False: 0}
    disagreements: list[JudgedLabel] = []
    errors: list[JudgedLabel] = []
    for label, grade in zip(labels, grades, strict=True):
        if grade.status == ("pass" if label.label else "fail"):
            agreed[label.label] += 1
        else:
            entry = JudgedLabel(label.id, label.label, grade.graded_by, grade.reason)
            (errors if grade.status == "error" else disagreements).append(entry)
    too_harsh = sum(entry.label for entry in disagreements)
    on_true = Tally(agreed[True], agreed[True] + too_harsh)
    on_false = Tally(agreed[False], agreed[False] + len(disagreements) - too_harsh)
    agreement = Tally(on_true.passed + on_false.passed, on_true.trials + on_false.trials)
    kappa, interval = _kappa(agreement, on_true, on_false)
    notes = _bias_notes(on_true, on_false) + _label_notes(labels)
    return Calibration(
        agreement, on_true, on_false, kappa, interval, min_agreement, disagreements, errors, notes
    )


def _kappa(
    agreement: Tally, on_true: Tally, on_false: Tally
) -> tuple[float | None, tuple[float, float] | None]:
    """Return Cohen's kappa, and the agreement's interval on the same scale."""
    if not agreement.trials:
        return None, None
    labelled_true = on_true.trials / agreement.trials
    judged_true = (on_true.passed + on_false.trials - on_false.passed) / agreement.trials
    chance = labelled_true * judged_true + (1 - labelled_true) * (1 - judged_true)
    if chance == 1:
        return None, None
    kappa, low, high = (
        max(-1.0, (observed - chance) / (1 - chance))
        for observed in (agreement.rate, *agreement.interval)
    )
    return kappa, (low, high)


def _bias_notes(on_true: Tally, on_false: Tally) -> list[str]:
    """Return a note if the judge's errors are all too harsh, or all too lenient."""
    harsh, lenient = on_true.trials - on_true.passed, on_false.trials - on_false.passed
    if harsh and not lenient and on_false.trials:
        return ["Every error is on one side: the judge fails answers labelled true (too harsh)."]
    if lenient and not harsh and on_true.trials:
        return [
            "Every error is on one side: the judge passes answers labelled false (too lenient)."
        ]
    return []


def _label_notes(labels: Sequence[Label]) -> list[str]:
    notes = []
    if len(labels) < _ENOUGH_LABELS:
        notes.append(
            f"Too few labels to rely on: {len(labels)}, where {_ENOUGH_LABELS} is the least. "
            "`goldgate review` adds more."
        )
    true = sum(label.label for label in labels)
    if min(true, len(labels) - true) < _LEAST_SHARE * len(labels):
        notes.append(
            f"The labels are one-sided ({true} true, {len(labels) - true} false), so a judge that "
            "always gives one verdict would score well. Add some of the rarer kind."
        )
    return notes
