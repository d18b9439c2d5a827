"""The two significance tests: one for passes and failures, and one for scores and measures.

In both, a case is only ever compared with itself, and chance is what would come of dealing its
results out to the two sides at random. So the suite counts as given: a few cases that clearly fall
are a fall, though the others stay as they were.
"""

from collections import Counter
from collections.abc import Iterable, Sequence
from dataclasses import dataclass
from functools import lru_cache
from math import comb, erfc, fsum, sqrt
from statistics import NormalDist

from goldgate.records.tally import Tally

# Beyond this variance the normal curve is as good as the exact sum, whose cost is quadratic.
NORMAL_FROM_VARIANCE = 15

Pair = tuple[Sequence[float], Sequence[float]]  # one case's values on the base, and on head

CONFIDENCE = 0.99  # a report has about ten intervals, and seldom should any of them mislead
_WIDTH = NormalDist().inv_cdf((1 + CONFIDENCE) / 2)
# The values that each side of a case must have before their being all equal shows no noise.
_STEADY_BASE, _STEADY_HEAD = 2, 3


def p_value(pairs: Iterable[tuple[Tally, Tally]]) -> float:
    """Return the chance that head would pass this seldom if both sides were equally good.

    Each pair is one case's (base, head). For one case this is Fisher's one-sided exact test, and
    for several its stratified form.
    """
    observed, mean, variance = 0, 0.0, 0.0
    deals: list[tuple[float, ...]] = []
    for (base, head), count in Counter(pairs).items():
        passed, trials = base.passed + head.passed, base.trials + head.trials
        if not (base.trials and head.trials and 0 < passed < trials):
            continue  # there is only one way to deal these
        share = passed / trials
        observed += count * head.passed
        mean += count * head.trials * share
        variance += count * head.trials * base.trials * share * (1 - share) / (trials - 1)
        deals += [_deal(passed, trials, head.trials)] * count
    if variance > NORMAL_FROM_VARIANCE:
        return erfc((mean - observed - 0.5) / sqrt(2 * variance)) / 2
    chances = [1.0]
    for deal in deals:
        chances = _convolve(chances, deal)[: observed + 1]
    return min(1.0, sum(chances))


@lru_cache(maxsize=4096)
def _deal(passed: int, trials: int, drawn: int) -> tuple[float, ...]:
    """Return the chance of 0, 1, 2... passes among `drawn` of these trials."""
    ways = comb(trials, drawn)
    return tuple(
        comb(passed, hits) * comb(trials - passed, drawn - hits) / ways for hits in range(drawn + 1)
    )


def _convolve(first: Sequence[float], second: Sequence[float]) -> list[float]:
    """Return the distribution of the sum of two independent counts."""
    total = [0.0] * (len(first) + len(second) - 1)
    for shift, weight in enumerate(second):
        if weight:
            for index, chance in enumerate(first, shift):
                total[index] += weight * chance
    return total


@dataclass(frozen=True)
class Difference:
    """The mean over the cases on each side."""

    base: float
    head: float
    error: float  # the standard error of the one less the other

    @property
    def p_value(self) -> float:
        """The chance of so large a difference in this direction, were the sides equally good."""
        if not self.error:
            return float(self.head == self.base)
        return erfc(abs(self.head - self.base) / self.error / sqrt(2)) / 2

    @property
    def interval(self) -> tuple[float, float]:
        """The confidence interval of head's mean less the base's."""
        by, width = self.head - self.base, _WIDTH * self.error
        return by - width, by + width


def compare(pairs: Iterable[Pair], *, base_trials: int = 0, head_trials: int = 0) -> Difference:
    """Return each side's mean over the cases, with the standard error of their difference.

    Given a number of trials, the error is what it would be once each case had at least so many.
    There must be a pair, and each side of it must have a value.
    """
    bases, heads, variance, is_steady = [], [], 0.0, True
    for base, head in pairs:
        (before, base_noise), (after, head_noise) = _moments(base), _moments(head)
        bases.append(before)
        heads.append(after)
        # Each side weighs the same, or one odd value among head's few would look like a wonder.
        spread = (base_noise + head_noise) / 2 + (after - before) ** 2 / 4
        weight = 1 / max(len(base), base_trials) + 1 / max(len(head), head_trials)
        variance += spread * weight / (1 - weight / 4)
        is_thin = len(base) < _STEADY_BASE or len(head) < _STEADY_HEAD
        is_steady &= not (base_noise or head_noise or (is_thin and before != after))
    cases = len(bases)
    error = 0.0 if is_steady else sqrt(variance) / cases
    return Difference(fsum(bases) / cases, fsum(heads) / cases, error)


def mean(values: Sequence[float]) -> float:
    """Return the mean, with no rounding error where all the values are equal."""
    return values[0] + fsum(value - values[0] for value in values) / len(values)


def _moments(values: Sequence[float]) -> tuple[float, float]:
    """Return the mean and the variance."""
    centre = mean(values)
    return centre, fsum((value - centre) ** 2 for value in values) / len(values)
