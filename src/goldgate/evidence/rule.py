"""The evidence rule: given the trials so far, ask for more or rule. See docs/verdict.md."""

from collections.abc import Collection, Hashable, Mapping, Sequence, Set
from dataclasses import dataclass
from typing import Generic, Literal, TypeVar

from goldgate.evidence.case_rule import (
    LOOKS,
    WATCHED_TRIALS,
    Standing,
    SuiteTraits,
    examine,
    without_live_base,
)
from goldgate.evidence.counts import Evidence, Need, Result, Side, Trials
from goldgate.evidence.suite_rule import find_broad_drop, find_collapse, most_collapsed, need_of
from goldgate.records.report import Outcome, Undecided
from goldgate.records.tally import Tally

__all__ = ["Ask", "Evidence", "Result", "Ruling", "is_outage", "recording_asks", "weigh"]

# Ungraded trials to put up with. Where retries have been seen to help, a few crashes in a row
# may be chance, and it takes many more to say that a case always crashes.
TRIES, TRIES_WHEN_RETRIES_HELP = 3, 10
# When this share of the cases crashes, the server is more likely down than the change at fault.
NEARLY_ALL = 0.8
# More intermittent suspects than this wait for the suite-wide test, which is cheaper for so many.
CROWD = 4
# The least that a baseline records where the base cannot be re-run: only these speak for it.
RECORDED_WITHOUT_RERUN = 5


Key = TypeVar("Key", bound=Hashable)  # stands for a case


@dataclass(frozen=True)
class Ask(Generic[Key]):
    case: Key
    side: Literal["base", "head", "excuse"]  # the last asks for `Evidence.excuse`
    trials: int  # how many more


@dataclass(frozen=True)
class Ruling(Generic[Key]):
    outcomes: dict[Key, Outcome]
    broad_drop: bool  # the suite as a whole got worse; blocks even if no case is named
    unsettled: dict[Key, Undecided]  # cases that make the verdict inconclusive, with the cause
    excused: frozenset[Key] = frozenset()  # cleared only by the live base failing too
    unsure: frozenset[Key] = frozenset()  # look worse, and were not followed as it is red anyway

    @property
    def is_red(self) -> bool:
        return self.broad_drop or "regressed" in self.outcomes.values()

    @property
    def accused(self) -> list[Key]:
        """The cases whose failures stand in the way of a pass, or had to be excused."""
        return [
            name
            for name, outcome in self.outcomes.items()
            if self.broad_drop
            or outcome == "regressed"
            or name in self.unsettled
            or name in self.excused
            or name in self.unsure
        ]


def weigh(
    cases: Mapping[Key, Evidence],
    *,
    base_can_run: bool,
    trials: int = 1,
    named: Collection[Key] = (),
) -> list[Ask[Key]] | Ruling[Key]:
    """The next round of trials, or the ruling once no more are needed.

    Each step below waits until the one before it has all the trials that it can get. Every case
    gets `trials` on head, unless it regresses with fewer. Once one has, little more is spent on
    the others, unless it was `named` before: that may have been accepted.
    """
    suite = {name: Trials(evidence) for name, evidence in cases.items()}
    tries = _tries(suite.values())

    def asks_for(needs: Mapping[Key, Need]) -> list[Ask[Key]]:
        return _asks(suite, needs, base_can_run, tries)

    if asks := asks_for({name: need_of(case, Need(head=1)) for name, case in suite.items()}):
        return asks
    collapse = find_collapse(suite.values(), base_can_run)
    if collapse.need and (asks := asks_for(dict.fromkeys(suite, collapse.need))):
        return asks

    traits = _traits(suite.values(), base_can_run, tries, collapse.found)
    standings = {name: examine(case, traits) for name, case in suite.items()}
    # Named cases need no more trials, and a broad drop is to be news beyond them.
    rest = {name: case for name, case in suite.items() if standings[name].outcome != "regressed"}
    if asks := asks_for({name: _first_need(case, trials) for name, case in rest.items()}):
        return asks

    is_red = collapse.found or any(name not in rest and name not in named for name in suite)
    crowd = _crowd(suite, standings)
    unsure = crowd | _followed_far_enough(suite, standings) if is_red else set()
    standings |= dict.fromkeys(unsure, Standing("flaky"))
    needs = {name: standing.need for name, standing in standings.items()}
    if asks := asks_for({name: need for name, need in needs.items() if name not in crowd}):
        return asks

    drop = collapse if collapse.found else find_broad_drop(rest.values(), base_can_run, tries)
    fallen = {name for name, case in rest.items() if case.head.score.rate < case.stored.rate}
    if drop.found:
        standings |= dict.fromkeys(crowd, Standing("flaky"))
    elif drop.need and is_red:
        unsure |= fallen
    elif drop.need:
        return asks_for({name: need_of(case, drop.need) for name, case in rest.items()})
    elif asks := asks_for(needs):
        return asks

    shared_drop = fallen if drop.is_shared else set()
    in_doubt = {
        name: case.evidence.excuse
        for name, case in rest.items()
        if name in shared_drop or _leans_on_live_base(case, traits)
    }
    if asks := [Ask(name, "excuse", 1) for name, excuse in in_doubt.items() if excuse is None]:
        return asks
    excused = {name for name, excuse in in_doubt.items() if excuse == "found"}
    unexcused = {
        name: _unexcused(suite[name], traits, is_in_drop=name in shared_drop)
        for name in in_doubt
        if name not in excused
    }
    if asks := asks_for({name: Need(each.need.head) for name, each in unexcused.items()}):
        return asks

    standings |= unexcused
    outcomes = {name: standing.outcome for name, standing in standings.items()}
    unsettled = {name: each.unsettled for name, each in standings.items() if each.unsettled}
    unsure = {name for name in unsure - excused if standings[name].is_clear}
    return Ruling(outcomes, drop.found, unsettled, frozenset(excused), frozenset(unsure))


def recording_asks(
    results: Mapping[Key, Sequence[Result]], *, base_can_run: bool, repeats: Set[Key], trials: int
) -> dict[Key, int]:
    """More trials for each case of a baseline that is being recorded; empty when it is done.

    Only a whole suite that repeats itself earns a shorter recording: one case can do so by chance.
    """
    most = trials if base_can_run else max(trials, RECORDED_WITHOUT_RERUN)
    least = min(2, most) if base_can_run else 3
    graded = {name: Side(own).score.trials for name, own in results.items()}
    varies = any(count > 1 and name not in repeats for name, count in graded.items())
    wanted = most if varies else least
    more = {name: min(wanted - graded[name], most - len(results[name])) for name in results}
    return {name: count for name, count in more.items() if count > 0}


def is_outage(earlier: Mapping[Key, Sequence[bool]], now: Mapping[Key, Sequence[bool]]) -> bool:
    """Whether most of the cases that used to pass have collapsed."""
    return most_collapsed(
        (Tally.of(grades), Tally.of(now[name])) for name, grades in earlier.items() if name in now
    )


def _asks(
    suite: Mapping[Key, Trials], needs: Mapping[Key, Need], base_can_run: bool, tries: int
) -> list[Ask[Key]]:
    asks = []
    for name, need in needs.items():
        if need.head and (count := suite[name].head.missing(need.head, tries)):
            asks.append(Ask(name, "head", count))
        if need.live and base_can_run and (count := suite[name].live.missing(need.live, tries)):
            asks.append(Ask(name, "base", count))
    return asks


def _first_need(case: Trials, trials: int) -> Need:
    if not case.head.score.passed:  # if it has something to lose, it is followed as a suspect
        return Need(head=trials)
    if case.evidence.watched and case.base.passed:
        return Need(head=max(trials, WATCHED_TRIALS))
    # A suspect is not to have two chances of passing by luck.
    return Need(head=2 * trials if case.evidence.suspect else trials)


def _tries(cases: Collection[Trials]) -> int:
    helped = any(side.lost and side.grades for case in cases for side in (case.head, case.live))
    return TRIES_WHEN_RETRIES_HELP if helped else TRIES


def _traits(
    cases: Collection[Trials], base_can_run: bool, tries: int, collapsed: bool
) -> SuiteTraits:
    flaky_cases = sum(case.wavers for case in cases)
    return SuiteTraits(
        base_can_run=base_can_run,
        tries=tries,
        flaky_cases=flaky_cases,
        deterministic=not flaky_cases and not any(case.rewords for case in cases),
        collapsed=collapsed,
        all_crash=sum(case.head.always_crashes for case in cases) >= NEARLY_ALL * len(cases),
    )


def _crowd(suite: Mapping[Key, Trials], standings: Mapping[Key, Standing]) -> set[Key]:
    """The suspects that still pass at times, if they are too many to follow one by one."""
    suspects = {
        name
        for name, standing in standings.items()
        if standing.need in LOOKS
        and suite[name].head.score.passed
        and not suite[name].evidence.watched
    }
    return suspects if len(suspects) > CROWD else set()


def _followed_far_enough(
    suite: Mapping[Key, Trials], standings: Mapping[Key, Standing]
) -> set[Key]:
    """The suspects that still pass at times after a second look. Naming one takes many more."""
    return {
        name
        for name, standing in standings.items()
        if standing.unsettled == "too few graded"
        and standing.need.head > LOOKS[1].head
        and suite[name].head.score.passed
    }


def _leans_on_live_base(case: Trials, traits: SuiteTraits) -> bool:
    """Whether the live base has failed it, and its stored trials alone would not clear it."""
    has_failed = case.live.crashes or not all(case.live.grades)
    return bool(has_failed) and not without_live_base(case, traits).is_clear


def _unexcused(case: Trials, traits: SuiteTraits, *, is_in_drop: bool) -> Standing:
    """The change may have harmed both sides, or both may have drifted since the baseline.

    Only stored trials that are newer than the failure can tell which.
    """
    alone, is_known = without_live_base(case, traits), case.evidence.excuse == "ruled out"
    if is_known and not alone.is_clear:
        return alone
    outcome: Outcome = "flaky" if case.head.score.passed else "failing"
    # More trials may yet clear a case that was only unlucky, but not a drop of the whole suite.
    need = Need() if is_in_drop else alone.need
    return Standing(outcome, need, unsettled="waits for the base")
