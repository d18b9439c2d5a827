"""The evidence rule for one case: name it, clear it, or ask for more trials."""

from dataclasses import dataclass, replace
from typing import NamedTuple

from goldgate.evidence.counts import Need, Trials
from goldgate.evidence.statistics import luck
from goldgate.records.report import Outcome, Undecided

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
