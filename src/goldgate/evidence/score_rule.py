"""The rule for scores and measures: block, clear, or ask for more trials."""

from collections.abc import Collection, Mapping, Sequence
from dataclasses import dataclass
from typing import Generic, NamedTuple

from goldgate.evidence.rule import LIVE_BAR, Ask, Excuse, Key, Need
from goldgate.evidence.statistics import Difference, Pair, compare

# The p-value at which a mean has really moved. It is divided among the means that have a limit.
SCORE_BAR = 0.003
# The trials that each case which moved has at each look. Head gets as many more as the live base,
# so that these were asked side by side, under one load, and owe nothing to the first suspicion.
LOOKS = (Need(4, 1), Need(6, 3), Need(9, 6), Need(15, 12))
_EXCUSES = 3  # cases, those that fell furthest; each takes as long as a trial, and runs alone
_ROUNDING = 1e-9  # so that one case of twenty is not more than 0.05


class Limit(NamedTuple):
    """How much worse a mean may get: by the greater of an amount and a share of the base's."""

    higher_is_better: bool
    amount: float
    share: float = 0.0

    def harm(self, difference: Difference) -> float:
        """Return how much worse head's mean is. It is negative if head is better."""
        rise = difference.head - difference.base
        return -rise if self.higher_is_better else rise

    def is_exceeded(self, difference: Difference, bar: float) -> bool:
        """Return whether head is worse than allowed, with a p-value of at most `bar`."""
        allowed = max(self.amount, self.share * difference.base)
        return self.harm(difference) > allowed + _ROUNDING and difference.p_value <= bar


class Values(NamedTuple):
    """One score or measure in the trials of one case, in their order."""

    stored: Sequence[float]
    live: Sequence[float]  # the base's
    head: Sequence[float]
    trials: Need  # that were asked for, with those that gave no value
    excuse: Excuse | None = None  # until it has been looked for

    @property
    def varies(self) -> bool:
        return len({*self.stored, *self.live, *self.head}) > 1

    @property
    def pooled(self) -> Pair:
        """The base's values and head's. If the base's stored and live ones disagree, the excuse
        decides which count.
        """
        if self.excuse == "excused" and self.live:
            return self.live, self.head
        if self.excuse in ("unproven", "base passes") and self.stored:
            return self.stored, self.head
        return [*self.stored, *self.live], self.head

    @property
    def against_baseline(self) -> Pair:
        """The base's stored values and head's, unless the stored ones are missing or outdated."""
        return (self.stored, self.head) if self.stored and self.excuse != "excused" else self.pooled

    @property
    def side_by_side(self) -> Pair:
        """The live base's values, and as many of head's latest."""
        if not self.live or self.excuse == "base passes":
            return self.pooled
        return self.live, self.head[-len(self.live) :]


@dataclass(frozen=True)
class Finding(Generic[Key]):
    """How one mean stands, and the trials that could change that."""

    blocks: bool = False
    asks: Sequence[Ask[Key]] = ()
    suspects: Collection[Key] = ()  # the cases on which a block or the asks rest
    waiting: Collection[Key] = ()  # worse than stored on both sides, and not excused


@dataclass(frozen=True)
class ScoreRuling(Generic[Key]):
    """How all the means that have a limit stand."""

    blocking: Collection[str] = ()  # names
    asks: Sequence[Ask[Key]] = ()  # it is final once there are none
    suspects: Collection[Key] = ()
    waiting: Collection[Key] = ()


def weigh_scores(
    values: Mapping[str, Mapping[Key, Values]], limits: Mapping[str, Limit], *, base_can_run: bool
) -> ScoreRuling[Key]:
    """Return which means block, and the trials still to draw. `values` are by name and case.

    Each mean is followed to its end though another blocks, since that one may be accepted.
    """
    bar = SCORE_BAR / max(1, len(limits))
    findings = {name: _examine(values[name], limits[name], bar, base_can_run) for name in limits}
    most: dict[tuple[Key, str], Ask[Key]] = {}
    for ask in sorted((a for each in findings.values() for a in each.asks), key=lambda a: a.trials):
        most[ask.case, ask.side] = ask
    return ScoreRuling(
        blocking=[name for name, each in findings.items() if each.blocks],
        asks=list(most.values()),
        suspects={case for each in findings.values() for case in each.suspects},
        waiting={case for each in findings.values() for case in each.waiting},
    )


def _examine(
    cases: Mapping[Key, Values], limit: Limit, bar: float, base_can_run: bool
) -> Finding[Key]:
    """Return how one score or measure stands over the suite."""
    # Stored answers may lack a value, as those do that were withheld before a score was added.
    lacking = [name for name, case in cases.items() if case.head and not case.stored]
    if asks := _asks(cases, lacking, Need(live=1), base_can_run):
        return Finding(asks=asks)
    cases = {name: case for name, case in cases.items() if all(case.pooled)}
    # A case that has only ever had one value adds nothing to either side, and needs no trials.
    moved = [name for name, case in cases.items() if case.varies]
    if not moved:
        return Finding()
    to_come = [asks for look in LOOKS if (asks := _asks(cases, moved, look, base_can_run))]
    looks = len(LOOKS) - len(to_come)

    baseline = [case.against_baseline for case in cases.values()]
    live = [case.side_by_side for case in cases.values()]
    is_stored = any(case.stored for case in cases.values())
    has_fallen = is_stored and limit.is_exceeded(compare(baseline), bar)
    if looks and limit.is_exceeded(compare(live), LIVE_BAR if has_fallen else bar):
        return Finding(blocks=True, suspects=moved)
    # One trial of the live base is too little to clear a suspicion.
    at_last_look = compare(
        live if looks > 1 else baseline,
        base_trials=LOOKS[-1].live if base_can_run else 0,
        head_trials=LOOKS[-1].head,
    )
    if to_come and limit.is_exceeded(at_last_look, bar):
        return Finding(asks=to_come[0], suspects=moved)
    # Head is no worse than the live base. If that has fallen too, it needs an excuse.
    # If it has not, the stored trials were only lucky.
    on_the_base = [(case.stored, case.live) for case in cases.values() if case.stored and case.live]
    if not (has_fallen and on_the_base) or compare(on_the_base).p_value > LIVE_BAR:
        return Finding()
    if unexplained := [name for name in moved if cases[name].excuse is None]:
        unexplained.sort(key=lambda name: -limit.harm(compare([cases[name].against_baseline])))
        asks = [Ask(name, "excuse", 1) for name in unexplained[:_EXCUSES]]
        return Finding(asks=asks, suspects=moved)
    return Finding(waiting=[name for name in moved if cases[name].excuse == "unproven"])


def _asks(
    cases: Mapping[Key, Values], names: Collection[Key], need: Need, base_can_run: bool
) -> list[Ask[Key]]:
    """Return the trials that the named cases still lack to meet the need."""
    asks = []
    for name in names:
        had = cases[name].trials
        if need.head > had.head:
            asks.append(Ask(name, "head", need.head - had.head))
        if base_can_run and need.live > had.live:
            asks.append(Ask(name, "base", need.live - had.live))
    return asks
