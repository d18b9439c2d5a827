"""The one test behind the evidence rule: could luck alone make head look this much worse?"""

from collections import Counter
from collections.abc import Iterable, Sequence
from functools import lru_cache
from math import comb, erfc, sqrt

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
