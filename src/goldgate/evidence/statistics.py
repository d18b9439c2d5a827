"""The one test behind the evidence rule: could luck alone make head look this much worse?"""

from collections import Counter
from collections.abc import Iterable, Sequence
from dataclasses import dataclass
from functools import lru_cache
from math import comb, erfc, fsum, sqrt
from statistics import NormalDist

from goldgate.records.tally import Tally

# Beyond this variance the normal curve is as good as the exact sum, whose cost is quadratic.
NORMAL_FROM_VARIANCE = 15


def luck(pairs: Iterable[tuple[Tally, Tally]]) -> float:
    """The chance that head passes this seldom, were each case's results dealt out at random.

    Each pair is one case's (base, head). For one case this is Fisher's one-sided exact test;
    for several, its stratified form, in which a case is only ever compared with itself.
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
    """The chance of 0, 1, 2... passes among `drawn` of these trials."""
    ways = comb(trials, drawn)
    return tuple(
        comb(passed, hits) * comb(trials - passed, drawn - hits) / ways for hits in range(drawn + 1)
    )


def _convolve(first: Sequence[float], second: Sequence[float]) -> list[float]:
    total = [0.0] * (len(first) + len(second) - 1)
    for shift, weight in enumerate(second):
        if weight:
            for index, chance in enumerate(first, shift):
                total[index] += weight * chance
    return total


# The paired test of a score or a measure: how far its mean has moved, and whether luck did it.
#
# As in `statistics.luck`, a case is only ever compared with itself, and luck is what would come of
# dealing its values out to the two sides at random. So the suite counts as given: a few cases that
# clearly fall are a fall, though the others stay as they were.


Pair = tuple[Sequence[float], Sequence[float]]  # one case's values on the base, and on head

CONFIDENCE = 0.99  # a report has about ten intervals, and seldom should any of them mislead
_WIDTH = NormalDist().inv_cdf((1 + CONFIDENCE) / 2)
# The values that each side of a case must have before their being all equal shows no noise.
_STEADY_BASE, _STEADY_HEAD = 2, 3


@dataclass(frozen=True)
class Difference:
    """The mean over the cases on each side."""

    base: float
    head: float
    error: float  # the standard error of the one less the other

    @property
    def luck(self) -> float:
        """The chance of so large a difference in this direction, were the sides equally good."""
        if not self.error:
            return float(self.head == self.base)
        return erfc(abs(self.head - self.base) / self.error / sqrt(2)) / 2

    @property
    def interval(self) -> tuple[float, float]:
        """Of head less base."""
        by, width = self.head - self.base, _WIDTH * self.error
        return by - width, by + width


def compare(pairs: Iterable[Pair], *, base_trials: int = 0, head_trials: int = 0) -> Difference:
    """With a number of trials, the error is what it would be once each case had at least so many.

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
    """Exactly the value, where all are equal."""
    return values[0] + fsum(value - values[0] for value in values) / len(values)


def _moments(values: Sequence[float]) -> tuple[float, float]:
    """The mean, and the mean square distance from it."""
    centre = mean(values)
    return centre, fsum((value - centre) ** 2 for value in values) / len(values)
