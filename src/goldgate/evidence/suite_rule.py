"""The evidence rule for a whole suite: a collapse, or a drop too shallow to see in any one case.

Both tests read the first few trials of every case, never all that a case has: a suspect has more
trials because it failed, and counting those would tilt the test.
"""

from collections.abc import Collection, Iterable
from typing import NamedTuple

from goldgate.evidence.counts import Need, Trials
from goldgate.evidence.statistics import luck
from goldgate.records.tally import Tally

# The luck below which the suite has dropped. With CASE_BAR it keeps false blocks under 1%.
SUITE_BAR = 0.001
# The trials that every case has at each sweep, with the luck above which the sweeps end there.
# A sweep costs whole passes over the suite, so a harmless change should seldom earn the next.
SWEEPS = (
    (Need(1, 0), 0.12),
    (Need(2, 0), 0.03),
    (Need(3, 2), 0.01),
    (Need(4, 4), 0.005),
    (Need(6, 6), SUITE_BAR),
)
# The live base has to bear a drop out by itself, or drift since the recording would block.
LIVE_BAR = 0.01
# Above this luck the live base is plainly no better than head, and more sweeps would not help.
LIVE_GIVE_UP = 0.3
# A collapse names cases on two trials each, so it has to be beyond doubt.
COLLAPSE_BAR = 0.0001


class Drop(NamedTuple):
    """What a test over the suite found, or the trials that it needs of every case first."""

    found: bool = False
    need: Need | None = None
    is_shared: bool = False  # worse than the stored baseline, but no worse than the live base


def most_collapsed(pairs: Iterable[tuple[Tally, Tally]]) -> bool:
    """Whether most of the cases that mostly passed before now mostly fail."""
    fell = [now.rate < 0.5 for before, now in pairs if before.rate > 0.5 and now.trials]
    return 2 * sum(fell) > len(fell)


def find_collapse(cases: Collection[Trials], base_can_run: bool) -> Drop:
    pairs = _against_baseline(cases, Need(1, 0))
    if not most_collapsed(pairs) or luck(pairs) > COLLAPSE_BAR:
        return Drop()
    if not base_can_run:
        return Drop(found=True)
    return Drop(luck(_against_live(cases, Need(1, 1))) <= COLLAPSE_BAR, Need(1, 1))


def find_broad_drop(cases: Collection[Trials], base_can_run: bool, tries: int) -> Drop:
    below_baseline = False
    # Trials that every case has anyway are all read before the first chance to give up.
    had = min((case.head.score.trials for case in cases if case.head.grades), default=1)
    paid = (
        [(Need(min(had, 3)), SWEEPS[1][1])]
        if had > 1 and any(c.stored.trials for c in cases)
        else []
    )
    for sweep, give_up in [*paid, *SWEEPS[2:]] if paid else SWEEPS:
        if any(_lacks(case, sweep, base_can_run, tries) for case in cases):
            return Drop(need=sweep)
        chance = luck(_against_baseline(cases, sweep))
        if chance > give_up:
            break
        if chance > SUITE_BAR:
            continue
        live_chance = luck(_against_live(cases, sweep)) if base_can_run else 0.0
        if live_chance <= LIVE_BAR:
            return Drop(found=True)
        below_baseline = True
        if sweep.live and live_chance > LIVE_GIVE_UP:
            break
    return Drop(is_shared=below_baseline)


def need_of(case: Trials, sweep: Need) -> Need:
    """With nothing stored, the live base has to keep pace with head."""
    return sweep if case.stored.trials else Need(sweep.head, sweep.head)


def _lacks(case: Trials, sweep: Need, base_can_run: bool, tries: int) -> bool:
    head, live = need_of(case, sweep)
    return bool(case.head.missing(head, tries) or (base_can_run and case.live.missing(live, tries)))


def _against_baseline(cases: Iterable[Trials], sweep: Need) -> list[tuple[Tally, Tally]]:
    return [
        (case.pooled(need_of(case, sweep).live), Tally.of(case.head.grades[: sweep.head]))
        for case in cases
    ]


def _against_live(cases: Iterable[Trials], sweep: Need) -> list[tuple[Tally, Tally]]:
    return [
        (
            Tally.of(case.live.grades[: need_of(case, sweep).live]),
            Tally.of(case.head.grades[: sweep.head]),
        )
        for case in cases
    ]
