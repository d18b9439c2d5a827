"""The evidence rule for one case: name it, clear it, or ask for more trials."""

from dataclasses import dataclass
from typing import NamedTuple

from goldgate.evidence.counts import Need, Trials
from goldgate.evidence.statistics import luck
from goldgate.records.outcomes import Outcome
from goldgate.records.tally import Tally

# The trials that a suspect has at each look. Every look costs a round, so they grow fast;
# the last is enough to tell a steady case from one that now fails half the time.
LOOKS = (Need(4, 3), Need(8, 6), Need(14, 12), Need(22, 20), Need(32, 30))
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
class Setting:
    """What the suite as a whole says about how to read any one case."""

    base_can_run: bool
    tries: int  # how many ungraded trials to put up with
    flaky_cases: int
    deterministic: bool  # no case has been answered in two ways
    collapsed: bool  # most cases fail on head and pass on the base
    all_crash: bool  # nearly every case crashes on head


class Finding(NamedTuple):
    """A case's outcome if no more trials can be had, and the trials that could change it."""

    outcome: Outcome
    need: Need = Need()
    unsettled: str = ""
    excused: bool = False


def examine(case: Trials, setting: Setting) -> Finding:
    head = case.head.score
    if not head.trials:
        return _ungraded(case, setting)
    if head.passed == head.trials:
        return _passing(case, setting)
    if not case.base.trials:
        return _without_base(case, "failing")
    if case.yardstick.rate >= MOSTLY and head.rate < case.yardstick.rate:
        if setting.collapsed and (case.live.score.passed or not setting.base_can_run):
            return _in_collapse(case)
        if finding := _suspect(case, setting):
            return finding
    return _cleared(case)


def _passing(case: Trials, setting: Setting) -> Finding:
    if case.base.passed == case.base.trials:
        return Finding("flaky" if case.head.crashes else "passing")
    if case.base.passed:
        return Finding("flaky")
    trials = FIXED_TRIALS - 1 if setting.deterministic else FIXED_TRIALS
    return Finding("fixed", Need(trials, trials - case.stored.trials))


def _without_base(case: Trials, outcome: Outcome) -> Finding:
    if case.live.always_crashes and case.head.score.trials:
        return Finding(outcome, excused=True)
    if case.live.always_crashes:  # a missing key looks just like this
        return Finding(outcome, unsettled="crashes, and the base crashes too")
    cause = "the base could not be graded" if case.live.lost else "no baseline for this case"
    return Finding(outcome, unsettled=cause)


def _ungraded(case: Trials, setting: Setting) -> Finding:
    if case.head.missing(1, setting.tries):
        return Finding("errored", Need(head=1))
    if not case.base.trials:
        return _without_base(case, "errored")
    if not case.base.passed:
        return Finding("errored", excused=not case.stored.trials)
    if not case.head.always_crashes:
        return Finding("errored", unsettled="its answers could not be graded")
    if not setting.base_can_run and setting.all_crash:
        return Finding("errored", unsettled="the agent crashes on nearly every case")
    if setting.base_can_run and not case.live.score.passed:
        need = Need(live=min(case.live.score.trials + 1, LOOKS[0].live))
        verb = "crashes" if case.live.always_crashes else "fails"
        return Finding("errored", need, unsettled=f"crashes, and the base {verb} too")
    if case.base.rate < MOSTLY:
        return Finding("errored", unsettled="crashes, and seldom passed on the base")
    return Finding("regressed")


def _in_collapse(case: Trials) -> Finding:
    """The verdict is already plain, so two failures are enough to put a case on the list."""
    if case.head.score.passed:
        return Finding("flaky")
    return Finding("regressed", Need(head=2))


def _suspect(case: Trials, setting: Setting) -> Finding | None:
    """The sequential test. None clears the case."""
    head, base = case.head.score, case.yardstick
    live = case.live.score.trials if setting.base_can_run else LOOKS[-1].live
    look = next((look for look in LOOKS if head.trials < look.head or live < look.live), None)
    if look != LOOKS[0]:
        if luck([(base, head)]) <= CASE_BAR / (1 + setting.flaky_cases):
            return Finding("regressed")
        if setting.deterministic and not head.passed:
            return Finding("regressed")
    if look and _promising(base, head, setting):
        # A case that is known to fail now and then gets a second try before a whole look.
        need = Need(head=2) if head.trials == 1 and base.passed < base.trials else look
        return Finding("flaky", need, unsettled="looks worse, but too few trials could be graded")
    if head.passed or base.passed < base.trials:
        return None
    # It always passed and now always fails, but the stored trials are too few to prove it.
    need = Need(THIN_BASELINE_TRIALS if look != LOOKS[0] else LOOKS[0].head)
    if setting.flaky_cases or head.trials < need.head:
        return Finding("flaky", need, unsettled="too few trials of the base are stored")
    return Finding("regressed")


def _promising(base: Tally, head: Tally, setting: Setting) -> bool:
    last = LOOKS[-1]
    best_base = base.scaled(last.live) if setting.base_can_run else base
    return luck([(best_base, head.scaled(last.head))]) <= PROMISING


def _cleared(case: Trials) -> Finding:
    head, live, stored = case.head.score, case.live.score, case.stored
    outcome: Outcome = "flaky" if case.base.passed or head.passed else "failing"
    if head.rate >= MOSTLY or live.passed == live.trials:
        return Finding(outcome)
    if not stored.trials:
        # One unlucky trial of the base must not clear a broken case.
        return Finding(outcome, Need(live=2), excused=True)
    if stored.rate - head.rate < MOSTLY:
        return Finding(outcome)
    # By the stored trials alone this case would be a suspect, so one live failure is too little.
    need = Need(live=LOOKS[0].live)
    if live.trials < need.live:
        return Finding(outcome, need, unsettled="the base could not be graded")
    drifted = stored.rate - max(live.rate, head.rate) > DRIFT
    return Finding("drifted" if drifted else outcome, excused=True)
