"""The rule for passes and failures: did a case get worse, or was it only unlucky?

`weigh` is given each case's trials so far, and either asks for more or rules. It runs nothing
itself; `sampling/rounds.py` draws what it asks for. The base has two kinds of trial: stored ones,
from its baseline, and live ones, run beside head's in this job.
"""

from collections.abc import Collection, Hashable, Iterable, Mapping, Sequence, Set
from dataclasses import dataclass, replace
from typing import Generic, Literal, NamedTuple, TypeVar

from goldgate.evidence.statistics import p_value
from goldgate.records.report import Outcome, Undecided
from goldgate.records.tally import Tally

Key = TypeVar("Key", bound=Hashable)  # stands for a case

# crash: the agent's own failure (exception, exit status, HTTP 500, time-out).
# error: an answer that could not be graded.
Result = Literal["pass", "fail", "crash", "error"]
# What is known of a case that fails on both sides (see gate/excuses.py).
# excused: the base's failures are its own, and do not come from the change.
# unproven: the change may have harmed both sides.
# base passes: a later run of the base branch passed the case, so its trials decide alone.
Excuse = Literal["excused", "unproven", "base passes"]


class Need(NamedTuple):
    """How many graded trials a case should have in all, on head and on the live base."""

    head: int = 0
    live: int = 0


# A case that looks worse is a suspect. These are its trials at each look. Every look costs a round
# of waiting, so they grow fast; the last can tell a steady case from one that fails half the time.
LOOKS = (Need(4, 3), Need(8, 6), Need(14, 12), Need(22, 20), Need(32, 30), Need(44, 42))
# A watched case (critical, or regressed earlier in this pull request) starts with enough trials to
# show one failure in four, and is followed further.
WATCHED_TRIALS = 24
WATCHED_LOOKS = (LOOKS[0], Need(WATCHED_TRIALS, 20), Need(44, 42), Need(64, 62), Need(96, 94))
# The p-value at which a case has regressed. It is divided by one more than the number of flaky
# cases: the steady ones cannot raise a false alarm, so they take no share.
CASE_BAR = 0.01
# A suspect is followed while its rates, if they held to the last look, would reach this p-value.
FOLLOW_BAR, WATCHED_FOLLOW_BAR = 0.004, 0.05
# A case has to pass this often on the base to be able to regress.
MOSTLY = 0.5
# How far both sides must fall below the stored rate to be called drifted, and not just flaky.
DRIFT = 0.75
# Three passes after three failures are rarely luck, and `fixed` decides no verdict.
FIXED_TRIALS = 3
# Failures in a row after which a baseline too thin for the test is not worth more trials.
THIN_BASELINE_TRIALS = 14
# With more flaky suspects than this, the test of the whole suite goes first, as it is cheaper.
MANY_SUSPECTS = 4

# The p-value at which the whole suite has dropped. With CASE_BAR it keeps false blocks under 1%.
SUITE_BAR = 0.001
# The trials that every case has at each sweep, with the p-value above which the sweeps end there.
# A sweep costs whole passes over the suite, so a harmless change should seldom earn the next.
SWEEPS = (
    (Need(1, 0), 0.12),
    (Need(2, 0), 0.03),
    (Need(3, 2), 0.01),
    (Need(4, 4), 0.005),
    (Need(6, 6), SUITE_BAR),
)
# A drop must also show against the live base alone, or drift since the baseline would block.
LIVE_BAR = 0.01
# Above this p-value the live base is plainly no better than head, and more sweeps would not help.
LIVE_GIVE_UP = 0.3
# A collapse names cases on two trials each, so it has to be beyond doubt.
COLLAPSE_BAR = 0.0001

# Ungraded trials to put up with. Where retries have been seen to help, a few crashes in a row
# may be chance, and it takes many more to say that a case always crashes.
TRIES, TRIES_WHEN_RETRIES_HELP = 3, 10
# When this share of the cases crashes, the server is more likely down than the change at fault.
NEARLY_ALL = 0.8
# The least that a baseline records where the base cannot be re-run: only these speak for it.
RECORDED_WITHOUT_RERUN = 5


@dataclass
class Evidence:
    """The trials so far of one case that base and head share."""

    stored: Sequence[bool]  # the stored baseline, pooled over recent runs
    live: Sequence[Result]  # the base's, run in this job, in order
    head: Sequence[Result]
    head_repeats: bool  # two or more head answers, identical in text and tool calls
    base_repeats: bool  # likewise over the stored and live base answers
    stored_crashes: bool = False  # the baseline holds nothing but crashes
    watched: bool = False  # it is critical, or regressed earlier in this pull request
    failed_on_replay: bool = False  # those trials have been set aside, and are not in `head`
    excuse: Excuse | None = None  # until it has been looked for


@dataclass(frozen=True)
class Ask(Generic[Key]):
    """A request for more evidence on one case."""

    case: Key
    side: Literal["base", "head", "excuse"]  # the last asks for `Evidence.excuse`
    trials: int  # how many more


@dataclass(frozen=True)
class Ruling(Generic[Key]):
    """The outcome of every case, and of the suite as a whole."""

    outcomes: dict[Key, Outcome]
    broad_drop: bool  # the suite as a whole got worse; blocks even if no case is named
    undecided: dict[Key, Undecided]  # cases that make the verdict inconclusive, with the cause
    excused: frozenset[Key] = frozenset()  # cleared only by the live base failing too
    may_be_worse: frozenset[Key] = frozenset()  # not followed, as the check is red anyway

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
            or name in self.undecided
            or name in self.excused
            or name in self.may_be_worse
        ]


class SideCounts:
    """One side's live trials of one case, counted."""

    __slots__ = ("crashes", "grades", "tally", "ungraded")

    def __init__(self, results: Sequence[Result]) -> None:
        self.grades = [result == "pass" for result in results if result in ("pass", "fail")]
        self.tally = Tally.of(self.grades)
        self.ungraded = len(results) - len(self.grades)
        self.crashes = results.count("crash")

    @property
    def always_crashes(self) -> bool:
        return not self.grades and self.crashes == self.ungraded > 0

    def missing(self, wanted: int, tries: int) -> int:
        """Return how many trials to ask for now, to reach `wanted` graded ones.

        That is 0 once the ungraded trials outnumber the graded ones by `tries`.
        """
        patience = tries + self.tally.trials - self.ungraded
        short = wanted - self.tally.trials
        if short <= 0 or patience <= 0:
            return 0
        # Doubling keeps a side that never answers from costing a round for every try.
        return short if self.grades else min(patience, max(short, 2 * self.ungraded))


class Counts:
    """One case's evidence, counted once for all the tests that read it."""

    __slots__ = ("evidence", "head", "live", "pooled", "stored")

    def __init__(self, evidence: Evidence) -> None:
        self.evidence = evidence
        self.stored = Tally.of(evidence.stored)
        self.live = SideCounts(evidence.live)
        self.head = SideCounts(evidence.head)
        self.pooled = self.pooled_with(self.live.tally.trials)

    def pooled_with(self, live_trials: int) -> Tally:
        """Return the tally of the stored trials and the first `live_trials` live ones."""
        live = self.live.grades[:live_trials]
        return Tally(self.stored.passed + sum(live), self.stored.trials + len(live))

    @property
    def tested_against(self) -> Tally:
        """The base's tally that head is tested against.

        It is the live trials alone if they do worse than the stored ones, and otherwise both.
        """
        live = self.live.tally
        return live if live.trials and live.rate < self.stored.rate else self.pooled

    @property
    def is_flaky(self) -> bool:
        """Whether either side has both passed and failed."""
        head = self.head.tally
        return 0 < self.pooled.passed < self.pooled.trials or 0 < head.passed < head.trials

    @property
    def answers_vary(self) -> bool:
        """Whether either side has given two different answers."""
        return (self.pooled.trials > 1 and not self.evidence.base_repeats) or (
            self.head.tally.trials > 1 and not self.evidence.head_repeats
        )


@dataclass(frozen=True)
class SuiteTraits:
    """Facts about the whole suite that change how one case is read."""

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
    undecided: Undecided | None = None

    @property
    def is_clear(self) -> bool:
        return self.outcome != "regressed" and not self.undecided


class Drop(NamedTuple):
    """What a test over the suite found, or the trials that it needs of every case first."""

    found: bool = False
    need: Need | None = None
    is_shared: bool = False  # worse than the stored baseline, but no worse than the live base


def weigh(
    cases: Mapping[Key, Evidence],
    *,
    base_can_run: bool,
    trials: int = 1,
    named: Collection[Key] = (),
) -> list[Ask[Key]] | Ruling[Key]:
    """Return the next round of trials to draw, or the ruling once no more are needed.

    Each step waits until the one before it has all the trials that it can get. Every case gets
    `trials` on head, unless it regresses with fewer. Once one has regressed, little more is spent
    on the others. A regression among the `named` cases does not cut them short: an earlier check of
    this pull request listed it, so it may have been accepted.
    """
    suite = {name: Counts(evidence) for name, evidence in cases.items()}
    tries = _tries(suite.values())

    def asks_for(needs: Mapping[Key, Need]) -> list[Ask[Key]]:
        return _asks(suite, needs, base_can_run, tries)

    # 1. One trial of each case shows whether most of the suite has stopped passing.
    if asks := asks_for({name: _need_of(case, Need(head=1)) for name, case in suite.items()}):
        return asks
    collapse = _find_collapse(suite.values(), base_can_run)
    if collapse.need and (asks := asks_for(dict.fromkeys(suite, collapse.need))):
        return asks

    # 2. Every case gets its planned trials.
    traits = _traits(suite.values(), base_can_run, tries, collapse.found)
    standings = {name: _examine(case, traits) for name, case in suite.items()}
    # A case that has regressed needs no more, and must not count towards a broad drop as well.
    rest = {name: case for name, case in suite.items() if standings[name].outcome != "regressed"}
    if asks := asks_for({name: _first_need(case, trials) for name, case in rest.items()}):
        return asks

    # 3. Each suspect is followed by itself, though not far if the check is red anyway.
    is_red = collapse.found or any(name not in rest and name not in named for name in suite)
    many = _many_suspects(suite, standings)
    may_be_worse = many | _followed_far_enough(suite, standings) if is_red else set()
    standings |= dict.fromkeys(may_be_worse, Standing("flaky"))
    needs = {name: standing.need for name, standing in standings.items()}
    if asks := asks_for({name: need for name, need in needs.items() if name not in many}):
        return asks

    # 4. The cases are tested together, for a drop too shallow to see in any one.
    drop = collapse if collapse.found else _find_broad_drop(rest.values(), base_can_run, tries)
    fallen = {name for name, case in rest.items() if case.head.tally.rate < case.stored.rate}
    if drop.found:
        standings |= dict.fromkeys(many, Standing("flaky"))
    elif drop.need and is_red:
        may_be_worse |= fallen
    elif drop.need:
        return asks_for({name: _need_of(case, drop.need) for name, case in rest.items()})
    elif asks := asks_for(needs):
        return asks

    # 5. A case that is cleared only because the live base fails too needs an excuse.
    shared_drop = fallen if drop.is_shared else set()
    in_doubt = {
        name: case.evidence.excuse
        for name, case in rest.items()
        if name in shared_drop or _is_cleared_only_by_live_base(case, traits)
    }
    if asks := [Ask(name, "excuse", 1) for name, excuse in in_doubt.items() if excuse is None]:
        return asks
    excused = {name for name, excuse in in_doubt.items() if excuse == "excused"}
    unexcused = {
        name: _unexcused(suite[name], traits, is_in_drop=name in shared_drop)
        for name in in_doubt
        if name not in excused
    }
    if asks := asks_for({name: Need(each.need.head) for name, each in unexcused.items()}):
        return asks

    standings |= unexcused
    outcomes = {name: standing.outcome for name, standing in standings.items()}
    undecided = {name: each.undecided for name, each in standings.items() if each.undecided}
    may_be_worse = {name for name in may_be_worse - excused if standings[name].is_clear}
    return Ruling(outcomes, drop.found, undecided, frozenset(excused), frozenset(may_be_worse))


def recording_asks(
    results: Mapping[Key, Sequence[Result]], *, base_can_run: bool, repeats: Set[Key], trials: int
) -> dict[Key, int]:
    """Return how many more trials each case needs for a baseline. Empty when it has enough.

    `repeats` are the cases whose answers so far are all the same.
    """
    most = trials if base_can_run else max(trials, RECORDED_WITHOUT_RERUN)
    # Only a whole suite that repeats itself earns fewer trials: one case can do so by chance.
    least = min(2, most) if base_can_run else 3
    graded = {name: SideCounts(own).tally.trials for name, own in results.items()}
    varies = any(count > 1 and name not in repeats for name, count in graded.items())
    wanted = most if varies else least
    more = {name: min(wanted - graded[name], most - len(results[name])) for name in results}
    return {name: count for name, count in more.items() if count > 0}


def is_outage(earlier: Mapping[Key, Sequence[bool]], now: Mapping[Key, Sequence[bool]]) -> bool:
    """Return whether most of the cases that mostly passed `earlier` mostly fail `now`."""
    return _most_collapsed(
        (Tally.of(grades), Tally.of(now[name])) for name, grades in earlier.items() if name in now
    )


def _asks(
    suite: Mapping[Key, Counts], needs: Mapping[Key, Need], base_can_run: bool, tries: int
) -> list[Ask[Key]]:
    """Return the trials that are still missing to meet each case's need."""
    asks = []
    for name, need in needs.items():
        if need.head and (count := suite[name].head.missing(need.head, tries)):
            asks.append(Ask(name, "head", count))
        if need.live and base_can_run and (count := suite[name].live.missing(need.live, tries)):
            asks.append(Ask(name, "base", count))
    return asks


def _first_need(case: Counts, trials: int) -> Need:
    """Return the trials that a case gets before anything is concluded about it."""
    if not case.head.tally.passed:  # if it passes on the base, it is followed as a suspect
        return Need(head=trials)
    if case.evidence.watched and case.pooled.passed:
        return Need(head=max(trials, WATCHED_TRIALS))
    # It has failed once on a replay, so it must not get a second chance as easy as the first.
    return Need(head=2 * trials if case.evidence.failed_on_replay else trials)


def _tries(cases: Collection[Counts]) -> int:
    """Return how many ungraded trials of a case to put up with."""
    helped = any(side.ungraded and side.grades for case in cases for side in (case.head, case.live))
    return TRIES_WHEN_RETRIES_HELP if helped else TRIES


def _traits(
    cases: Collection[Counts], base_can_run: bool, tries: int, collapsed: bool
) -> SuiteTraits:
    flaky_cases = sum(case.is_flaky for case in cases)
    return SuiteTraits(
        base_can_run=base_can_run,
        tries=tries,
        flaky_cases=flaky_cases,
        deterministic=not flaky_cases and not any(case.answers_vary for case in cases),
        collapsed=collapsed,
        all_crash=sum(case.head.always_crashes for case in cases) >= NEARLY_ALL * len(cases),
    )


def _many_suspects(suite: Mapping[Key, Counts], standings: Mapping[Key, Standing]) -> set[Key]:
    """Return the suspects that still pass at times, if they are too many to follow one by one."""
    suspects = {
        name
        for name, standing in standings.items()
        if standing.need in LOOKS
        and suite[name].head.tally.passed
        and not suite[name].evidence.watched
    }
    return suspects if len(suspects) > MANY_SUSPECTS else set()


def _followed_far_enough(
    suite: Mapping[Key, Counts], standings: Mapping[Key, Standing]
) -> set[Key]:
    """Return the suspects that still pass at times after a second look.

    Proving that one of these has regressed would take many more trials.
    """
    return {
        name
        for name, standing in standings.items()
        if standing.undecided == "too few graded"
        and standing.need.head > LOOKS[1].head
        and suite[name].head.tally.passed
    }


def _is_cleared_only_by_live_base(case: Counts, traits: SuiteTraits) -> bool:
    """Return whether the live base has failed the case, and its stored trials do not clear it."""
    has_failed = case.live.crashes or not all(case.live.grades)
    return bool(has_failed) and not _without_live_base(case, traits).is_clear


def _unexcused(case: Counts, traits: SuiteTraits, *, is_in_drop: bool) -> Standing:
    """Return the standing of a case that fails on both sides with no excuse.

    The change may have harmed both sides, or both may have drifted since the baseline. Only stored
    trials that are newer than the failure can tell which.
    """
    alone, is_known = _without_live_base(case, traits), case.evidence.excuse == "base passes"
    if is_known and not alone.is_clear:
        return alone
    outcome: Outcome = "flaky" if case.head.tally.passed else "failing"
    # More trials may yet clear a case that was only unlucky, but not a drop of the whole suite.
    need = Need() if is_in_drop else alone.need
    return Standing(outcome, need, undecided="waits for the base")


# One case


def _examine(case: Counts, suite: SuiteTraits) -> Standing:
    """Return how one case stands by its trials so far."""
    head = case.head.tally
    if not head.trials:
        return _ungraded(case, suite)
    if head.passed == head.trials:
        return _passing(case, suite)
    if not case.pooled.trials:
        return _without_base(case, "failing")
    if case.evidence.watched and head.trials >= WATCHED_TRIALS and suite.base_can_run:
        # One unlucky trial among the base's few must not clear it.
        look = WATCHED_LOOKS[1]
        if head.trials - head.passed > 1 and case.live.missing(look.live, suite.tries):
            return Standing("flaky", look)
    if case.tested_against.rate >= MOSTLY and head.rate < case.tested_against.rate:
        if suite.collapsed and (case.live.tally.passed or not suite.base_can_run):
            return _in_collapse(case)
        if finding := _suspect(case, suite):
            return finding
    return _cleared(case)


def _without_live_base(case: Counts, suite: SuiteTraits) -> Standing:
    """Return how the case would stand against its stored trials alone."""
    return _examine(Counts(replace(case.evidence, live=())), replace(suite, base_can_run=False))


def _ungraded(case: Counts, suite: SuiteTraits) -> Standing:
    """Return the standing of a case that has no graded trial on head."""
    if not case.pooled.trials:
        return _without_base(case, "errored")
    if not case.pooled.passed:
        return Standing("failing" if case.head.always_crashes else "errored")
    if not case.head.always_crashes:
        return Standing("errored", undecided="head ungraded")
    if not suite.base_can_run and suite.all_crash:
        return Standing("errored", undecided="mostly crashes")
    if suite.base_can_run and not case.live.tally.passed:
        need = Need(live=min(case.live.tally.trials + 1, LOOKS[0].live))
        if not case.live.always_crashes:  # the base answers, if badly, so the crash is head's
            return Standing("errored", need, undecided="crashes on a weak case")
        return Standing("drifted", need)
    if case.pooled.rate < MOSTLY:
        return Standing("errored", undecided="crashes on a weak case")
    return Standing("regressed")


def _passing(case: Counts, suite: SuiteTraits) -> Standing:
    """Return the standing of a case that passes every graded trial on head."""
    if case.pooled.passed == case.pooled.trials:
        return Standing("flaky" if case.head.crashes else "passing")
    if case.pooled.passed:
        return Standing("flaky")
    trials = FIXED_TRIALS - 1 if suite.deterministic else FIXED_TRIALS
    return Standing("fixed", Need(trials, trials - case.stored.trials))


def _without_base(case: Counts, outcome: Outcome) -> Standing:
    """Return the standing of a case that has no graded trial on the base."""
    is_known = case.evidence.stored_crashes
    if (case.live.always_crashes or (is_known and not case.live.ungraded)) and (
        case.head.tally.trials or case.head.always_crashes
    ):
        return Standing("failing")
    return Standing(outcome, undecided="base ungraded" if case.live.ungraded else "no baseline")


def _in_collapse(case: Counts) -> Standing:
    """Return a suspect's standing when the verdict is already plain: two failures name it."""
    if case.head.tally.passed:
        return Standing("flaky")
    return Standing("regressed", Need(head=2))


def _suspect(case: Counts, suite: SuiteTraits) -> Standing | None:
    """Return the standing of a case that does worse on head, or None if that is only luck."""
    head, base = case.head.tally, case.tested_against
    looks = WATCHED_LOOKS if case.evidence.watched else LOOKS
    live = case.live.tally.trials if suite.base_can_run else looks[-1].live
    look = next((look for look in looks if head.trials < look.head or live < look.live), None)
    if look != LOOKS[0]:
        if p_value([(base, head)]) <= CASE_BAR / (1 + suite.flaky_cases):
            return Standing("regressed")
        if suite.deterministic and not head.passed:
            return Standing("regressed")
    if look and _could_be_proved(case, looks[-1], suite):
        # A case that is known to fail now and then gets a second try before a whole look.
        need = Need(head=2) if head.trials == 1 and base.passed < base.trials else look
        return Standing("flaky", need, undecided="too few graded")
    if head.passed or base.passed < base.trials:
        return None
    # It always passed and now always fails, but the stored trials are too few to prove it.
    need = Need(THIN_BASELINE_TRIALS if look != LOOKS[0] else LOOKS[0].head)
    if suite.flaky_cases or head.trials < need.head:
        return Standing("flaky", need, undecided="thin baseline")
    return Standing("regressed")


def _could_be_proved(case: Counts, last: Need, suite: SuiteTraits) -> bool:
    """Return whether today's pass rates would be significant if they held to the `last` look."""
    base, head = case.tested_against, case.head.tally
    best_base = base.scaled(last.live) if suite.base_can_run else base
    return p_value([(best_base, head.scaled(last.head))]) <= (
        WATCHED_FOLLOW_BAR if case.evidence.watched else FOLLOW_BAR
    )


def _cleared(case: Counts) -> Standing:
    """Return the standing of a case that fails at times, though no more than on the base."""
    head, live, stored = case.head.tally, case.live.tally, case.stored
    outcome: Outcome = "flaky" if case.pooled.passed or head.passed else "failing"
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
        return Standing(outcome, need, undecided="base ungraded")
    drifted = stored.rate - max(live.rate, head.rate) > DRIFT
    return Standing("drifted" if drifted else outcome)


# The whole suite
#
# Both tests read the first few trials of every case, never all that a case has: a suspect has more
# trials because it failed, and counting those would tilt the test.


def _find_collapse(cases: Collection[Counts], base_can_run: bool) -> Drop:
    """Test whether most of the cases have stopped passing, on one trial of each."""
    pairs = _against_baseline(cases, Need(1, 0))
    if not _most_collapsed(pairs) or p_value(pairs) > COLLAPSE_BAR:
        return Drop()
    if not base_can_run:
        return Drop(found=True)
    return Drop(p_value(_against_live(cases, Need(1, 1))) <= COLLAPSE_BAR, Need(1, 1))


def _most_collapsed(pairs: Iterable[tuple[Tally, Tally]]) -> bool:
    """Return whether most of the cases that mostly passed before now mostly fail."""
    fell = [now.rate < 0.5 for before, now in pairs if before.rate > 0.5 and now.trials]
    return 2 * sum(fell) > len(fell)


def _find_broad_drop(cases: Collection[Counts], base_can_run: bool, tries: int) -> Drop:
    """Test whether the suite as a whole passes less, with more trials at each sweep."""
    below_baseline = False
    # Trials that every case has anyway are all read before the first chance to give up.
    had = min((case.head.tally.trials for case in cases if case.head.grades), default=1)
    sweeps: Sequence[tuple[Need, float]] = SWEEPS
    if had > 1 and any(case.stored.trials for case in cases):
        sweeps = [(Need(min(had, 3)), SWEEPS[1][1]), *SWEEPS[2:]]
    for sweep, give_up in sweeps:
        if any(_lacks_trials(case, sweep, base_can_run, tries) for case in cases):
            return Drop(need=sweep)
        p = p_value(_against_baseline(cases, sweep))
        if p > give_up:
            break
        if p > SUITE_BAR:
            continue
        live_p = p_value(_against_live(cases, sweep)) if base_can_run else 0.0
        if live_p <= LIVE_BAR:
            return Drop(found=True)
        below_baseline = True
        if sweep.live and live_p > LIVE_GIVE_UP:
            break
    return Drop(is_shared=below_baseline)


def _need_of(case: Counts, sweep: Need) -> Need:
    """Return a case's share of a sweep. With nothing stored, the live base keeps pace with head."""
    return sweep if case.stored.trials else Need(sweep.head, sweep.head)


def _lacks_trials(case: Counts, sweep: Need, base_can_run: bool, tries: int) -> bool:
    head, live = _need_of(case, sweep)
    return bool(case.head.missing(head, tries) or (base_can_run and case.live.missing(live, tries)))


def _against_baseline(cases: Iterable[Counts], sweep: Need) -> list[tuple[Tally, Tally]]:
    return [
        (case.pooled_with(_need_of(case, sweep).live), Tally.of(case.head.grades[: sweep.head]))
        for case in cases
    ]


def _against_live(cases: Iterable[Counts], sweep: Need) -> list[tuple[Tally, Tally]]:
    return [
        (
            Tally.of(case.live.grades[: _need_of(case, sweep).live]),
            Tally.of(case.head.grades[: sweep.head]),
        )
        for case in cases
    ]
