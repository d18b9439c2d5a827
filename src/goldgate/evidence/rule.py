"""The evidence rule: given the trials so far, ask for more or rule. See docs/verdict.md."""

from collections.abc import Collection, Hashable, Mapping, Sequence, Set
from dataclasses import dataclass
from typing import Generic, Literal, TypeVar

from goldgate.evidence.case_rule import LOOKS, WATCHED_TRIALS, Standing, SuiteTraits, examine
from goldgate.evidence.counts import Evidence, Need, Result, Side, Trials
from goldgate.evidence.suite_rule import (
    find_broad_drop,
    find_collapse,
    most_collapsed,
    need_of,
)
from goldgate.records.outcomes import Outcome
from goldgate.records.problems import Undecided
from goldgate.records.tally import Tally

__all__ = ["Ask", "Evidence", "Result", "Ruling", "is_outage", "recording_asks", "weigh"]

# Ungraded trials to put up with. Where retries have been seen to help, a few crashes in a row
# may be chance, and it takes many more to say that a case always crashes.
TRIES, TRIES_WHEN_RETRIES_HELP = 3, 10
# When this share of the cases crashes, the server is more likely down than the change at fault.
NEARLY_ALL = 0.8
# More intermittent suspects than this wait for the suite-wide test, which is cheaper for so many.
CROWD = 4
# Cases that the live base must pass before its failures excuse head's, and the tries for each.
CONTROLS, CONTROL_TRIES = 5, 4
# The least that a baseline records where the base cannot be re-run: only these speak for it.
RECORDED_WITHOUT_RERUN = 5


Key = TypeVar("Key", bound=Hashable)  # stands for a case


@dataclass(frozen=True)
class Ask(Generic[Key]):
    case: Key
    side: Literal["base", "head"]
    trials: int  # how many more


@dataclass(frozen=True)
class Ruling(Generic[Key]):
    outcomes: dict[Key, Outcome]
    broad_drop: bool  # the suite as a whole got worse; blocks even if no case is named
    unsettled: dict[Key, Undecided]  # cases that make the verdict inconclusive, with the cause
    excused: frozenset[Key]  # fail on head, cleared only by the live base failing too
    controls_passed: bool  # True when none were needed
    stopped_early: bool  # it is red, and some cases have fewer trials than a green would need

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
        ]


def weigh(
    cases: Mapping[Key, Evidence], *, base_can_run: bool, trials: int = 1, to_the_end: bool = False
) -> list[Ask[Key]] | Ruling[Key]:
    """The next round of trials, or the ruling once no more are needed.

    Each step below waits until the one before it has all the trials that it can get. Every case
    gets `trials` on head, unless the suite is red by then and need not be run `to_the_end`.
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
    needs = {name: standing.need for name, standing in standings.items()}
    # Named cases need no more trials, and a broad drop is to be news beyond them.
    rest = {name: case for name, case in suite.items() if standings[name].outcome != "regressed"}
    is_red = collapse.found or len(rest) < len(suite)
    unpaid = asks_for({name: _first_need(case, trials) for name, case in rest.items()})
    if unpaid and (to_the_end or not is_red):
        # A case that has only ever passed, and now only fails, may spare all the others' trials.
        return asks_for({name: needs[name] for name in suite if _is_stark(suite[name])}) or unpaid

    crowd = _crowd(suite, standings)
    if asks := asks_for({name: need for name, need in needs.items() if name not in crowd}):
        return asks

    drop = collapse if collapse.found else find_broad_drop(rest.values(), base_can_run, tries)
    if drop.found:
        standings |= dict.fromkeys(crowd, Standing("flaky"))
    elif drop.need:
        return asks_for({name: need_of(case, drop.need) for name, case in rest.items()})
    elif asks := asks_for(needs):
        return asks

    excused = {name for name, standing in standings.items() if standing.excused}
    if drop.excused:
        excused |= {name for name, case in rest.items() if case.head.score.rate < case.stored.rate}
    controls = _controls(suite) if excused else {}
    if asks := asks_for({name: _control_need(case) for name, case in controls.items()}):
        return asks
    trusted = not excused or _controls_passed(controls.values())
    return _ruling(standings, drop.found, frozenset(excused), trusted, bool(unpaid))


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
    if case.evidence.watched and case.base.passed:
        return Need(head=max(trials, WATCHED_TRIALS))
    # A suspect is not to have two chances of passing by luck.
    return Need(head=2 * trials if case.evidence.suspect else trials)


def _is_stark(case: Trials) -> bool:
    return not case.head.score.passed and case.base.passed == case.base.trials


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


def _controls(suite: Mapping[Key, Trials]) -> dict[Key, Trials]:
    """Cases that a healthy base should pass, since head does and no stored trial failed."""
    sound = [
        name
        for name, case in sorted(suite.items(), key=lambda item: str(item[0]))
        if case.head.grades[:1] == [True] and case.stored.passed == case.stored.trials
    ]
    if vouched := [name for name in sound if suite[name].stored.trials]:
        # Spread out, because neighbouring ids tend to share whatever the base may be lacking.
        sound = vouched[:: max(1, len(vouched) // CONTROLS)][:CONTROLS]
    # Where head passes nothing, only the base's own passes can speak for it.
    sound = sound or [name for name, case in suite.items() if case.live.score.passed]
    return {name: suite[name] for name in sound}


def _control_need(case: Trials) -> Need:
    live = case.live.score
    return Need() if live.passed else Need(live=min(live.trials + 1, CONTROL_TRIES))


def _controls_passed(controls: Collection[Trials]) -> bool:
    passed = sum(case.live.score.passed > 0 for case in controls)
    # With nothing stored, a control that the base fails may be a case that head has fixed.
    share = 0.75 if any(case.stored.trials for case in controls) else 0.5
    return passed > 0 and passed >= share * len(controls)


def _ruling(
    standings: Mapping[Key, Standing],
    broad_drop: bool,
    excused: frozenset[Key],
    trusted: bool,
    stopped_early: bool,
) -> Ruling[Key]:
    unsettled = {name: each.unsettled for name, each in standings.items() if each.unsettled}
    if not trusted:
        unsettled |= {name: "controls failed" for name in standings if name in excused}
    outcomes = {name: standing.outcome for name, standing in standings.items()}
    return Ruling(outcomes, broad_drop, unsettled, excused, trusted, stopped_early)
