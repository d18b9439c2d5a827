"""The evidence rule: given the trials so far, ask for more or rule. See docs/verdict.md."""

from collections.abc import Collection, Hashable, Iterable, Mapping, Sequence, Set
from dataclasses import dataclass, replace
from typing import Generic, Literal, NamedTuple, TypeVar

from goldgate.evidence.statistics import luck
from goldgate.records.report import Outcome, Undecided
from goldgate.records.tally import Tally

# One case's trials on both sides, as the evidence rule reads them.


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


# The evidence rule for one case: name it, clear it, or ask for more trials.


# The trials that a suspect has at each look. Every look costs a round, so they grow fast;
# the last is enough to tell a steady case from one that now fails half the time.
LOOKS = (Need(4, 3), Need(8, 6), Need(14, 12), Need(22, 20), Need(32, 30), Need(44, 42))
# A watched case starts with enough trials to show one failure in four, and is followed further.
WATCHED_TRIALS = 24
WATCHED_LOOKS = (LOOKS[0], Need(WATCHED_TRIALS, 20), Need(44, 42), Need(64, 62), Need(96, 94))
WATCHED_PROMISING = 0.05
# The luck below which a case is named, shared among the suite's flaky cases: the steady ones
# cannot raise a false alarm, so they take no share.
CASE_BAR = 0.01
# A suspect is followed while its rates, should they hold to the last look, would get this far.
PROMISING = 0.004
# A case has to pass this often on the base to have something to lose.
MOSTLY = 0.5
# How far both sides must fall below the stored rate to be called drifted, and not just flaky.
DRIFT = 0.75
# Three passes after three failures are rarely luck, and `fixed` decides no verdict.
FIXED_TRIALS = 3
# Failures in a row after which a baseline too thin for the test is not worth more trials.
THIN_BASELINE_TRIALS = 14


@dataclass(frozen=True)
class SuiteTraits:
    """What the suite as a whole says about how to read any one case."""

    base_can_run: bool
    tries: int  # how many ungraded trials to put up with
    flaky_cases: int
    deterministic: bool  # no case has been answered in two ways
    collapsed: bool  # most cases fail on head and pass on the base
    all_crash: bool  # nearly every case crashes on head


class Standing(NamedTuple):
    """A case's outcome if no more trials can be had, and the trials that could change it."""

    outcome: Outcome
    need: Need = Need()
    unsettled: Undecided | None = None

    @property
    def is_clear(self) -> bool:
        return self.outcome != "regressed" and not self.unsettled


def examine(case: Trials, suite: SuiteTraits) -> Standing:
    head = case.head.score
    if not head.trials:
        return _ungraded(case, suite)
    if head.passed == head.trials:
        return _passing(case, suite)
    if not case.base.trials:
        return _without_base(case, "failing")
    if case.evidence.watched and head.trials >= WATCHED_TRIALS and suite.base_can_run:
        # One unlucky trial among the base's few must not clear it.
        look = WATCHED_LOOKS[1]
        if head.trials - head.passed > 1 and case.live.missing(look.live, suite.tries):
            return Standing("flaky", look)
    if case.held_to.rate >= MOSTLY and head.rate < case.held_to.rate:
        if suite.collapsed and (case.live.score.passed or not suite.base_can_run):
            return _in_collapse(case)
        if finding := _suspect(case, suite):
            return finding
    return _cleared(case)


def without_live_base(case: Trials, suite: SuiteTraits) -> Standing:
    """How the case would stand against its stored trials alone."""
    return examine(Trials(replace(case.evidence, base=())), replace(suite, base_can_run=False))


def _passing(case: Trials, suite: SuiteTraits) -> Standing:
    if case.base.passed == case.base.trials:
        return Standing("flaky" if case.head.crashes else "passing")
    if case.base.passed:
        return Standing("flaky")
    trials = FIXED_TRIALS - 1 if suite.deterministic else FIXED_TRIALS
    return Standing("fixed", Need(trials, trials - case.stored.trials))


def _without_base(case: Trials, outcome: Outcome) -> Standing:
    is_known = case.evidence.stored_crashes
    if (case.live.always_crashes or (is_known and not case.live.lost)) and (
        case.head.score.trials or case.head.always_crashes
    ):
        return Standing("failing")
    return Standing(outcome, unsettled="base ungraded" if case.live.lost else "no baseline")


def _ungraded(case: Trials, suite: SuiteTraits) -> Standing:
    if case.head.missing(1, suite.tries):
        return Standing("errored", Need(head=1))
    if not case.base.trials:
        return _without_base(case, "errored")
    if not case.base.passed:
        return Standing("failing" if case.head.always_crashes else "errored")
    if not case.head.always_crashes:
        return Standing("errored", unsettled="head ungraded")
    if not suite.base_can_run and suite.all_crash:
        return Standing("errored", unsettled="mostly crashes")
    if suite.base_can_run and not case.live.score.passed:
        need = Need(live=min(case.live.score.trials + 1, LOOKS[0].live))
        if not case.live.always_crashes:  # the base answers, if badly, so the crash is head's
            return Standing("errored", need, unsettled="crashes on a weak case")
        return Standing("drifted", need)
    if case.base.rate < MOSTLY:
        return Standing("errored", unsettled="crashes on a weak case")
    return Standing("regressed")


def _in_collapse(case: Trials) -> Standing:
    """The verdict is already plain, so two failures are enough to put a case on the list."""
    if case.head.score.passed:
        return Standing("flaky")
    return Standing("regressed", Need(head=2))


def _suspect(case: Trials, suite: SuiteTraits) -> Standing | None:
    """The sequential test. None clears the case."""
    head, base = case.head.score, case.held_to
    looks = WATCHED_LOOKS if case.evidence.watched else LOOKS
    live = case.live.score.trials if suite.base_can_run else looks[-1].live
    look = next((look for look in looks if head.trials < look.head or live < look.live), None)
    if look != LOOKS[0]:
        if luck([(base, head)]) <= CASE_BAR / (1 + suite.flaky_cases):
            return Standing("regressed")
        if suite.deterministic and not head.passed:
            return Standing("regressed")
    if look and _promising(case, looks[-1], suite):
        # A case that is known to fail now and then gets a second try before a whole look.
        need = Need(head=2) if head.trials == 1 and base.passed < base.trials else look
        return Standing("flaky", need, unsettled="too few graded")
    if head.passed or base.passed < base.trials:
        return None
    # It always passed and now always fails, but the stored trials are too few to prove it.
    need = Need(THIN_BASELINE_TRIALS if look != LOOKS[0] else LOOKS[0].head)
    if suite.flaky_cases or head.trials < need.head:
        return Standing("flaky", need, unsettled="thin baseline")
    return Standing("regressed")


def _promising(case: Trials, last: Need, suite: SuiteTraits) -> bool:
    base, head = case.held_to, case.head.score
    best_base = base.scaled(last.live) if suite.base_can_run else base
    return luck([(best_base, head.scaled(last.head))]) <= (
        WATCHED_PROMISING if case.evidence.watched else PROMISING
    )


def _cleared(case: Trials) -> Standing:
    head, live, stored = case.head.score, case.live.score, case.stored
    outcome: Outcome = "flaky" if case.base.passed or head.passed else "failing"
    if head.rate >= MOSTLY or live.passed == live.trials:
        return Standing(outcome)
    if not stored.trials:
        # One unlucky trial of the base must not clear a broken case.
        return Standing(outcome, Need(live=2))
    if stored.rate - head.rate < MOSTLY:
        return Standing(outcome)
    # By the stored trials alone this case would be a suspect, so one live failure is too little.
    need = Need(live=LOOKS[0].live)
    if live.trials < need.live:
        return Standing(outcome, need, unsettled="base ungraded")
    drifted = stored.rate - max(live.rate, head.rate) > DRIFT
    return Standing("drifted" if drifted else outcome)


# The evidence rule for a whole suite: a collapse, or a drop too shallow to see in any one case.
#
# Both tests read the first few trials of every case, never all that a case has: a suspect has more
# trials because it failed, and counting those would tilt the test.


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
