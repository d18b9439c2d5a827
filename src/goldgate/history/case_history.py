"""One case through time: where it began to fail, and the two answers worth comparing."""

from collections.abc import Iterable, Iterator
from typing import NamedTuple

from goldgate.history.queries import SHOWN, Past, PastResult, PastRun
from goldgate.history.suite_state import counted


class FailingStreak(NamedTuple):
    """The latest unbroken series of failures, and the passes on either side of it."""

    last_pass: PastResult | None
    first_failure: PastResult
    repair: PastResult | None


def latest_streak(newest_first: Iterable[PastResult], passes: int) -> FailingStreak | None:
    """None if the newest `passes` results all pass."""
    failure = repair = None
    for count, result in enumerate((each for each in newest_first if each.is_graded), 1):
        if result.status == "fail":
            failure = result
        elif failure:
            return FailingStreak(result, failure, repair)
        elif count >= passes:
            return None
        else:
            repair = result
    return FailingStreak(None, failure, repair) if failure else None


def committed(past: Past, case_id: str) -> Iterator[PastResult]:
    """Only these show how a commit itself did."""
    return past.results_of(case_id, (run for run in past.runs(("baseline",)) if run.is_committed))


def newest(past: Past, case_id: str, pull_request: int | None = None) -> PastResult | None:
    return next(past.results_of(case_id, past.runs(SHOWN, pull_request)), None)


def before(past: Past, head: PastResult) -> PastResult | None:
    """A gate's base. For any other run: the last pass if it fails, or else the run before."""
    if head.run.role == "head":
        bases = (run for run in past.runs(("base", "baseline")) if _is_base_of(run, head.run))
        return next(past.results_of(head.case_id, bases), None)
    results = past.results_of(head.case_id, counted(past, head.run.ran_at))
    earlier = (result for result in results if result.is_graded)
    previous = next(earlier, None)
    if previous and "pass" not in (head.status, previous.status):
        return next((result for result in earlier if result.status == "pass"), previous)
    return previous


def needs_older_runs(past: Past, case_id: str) -> bool:
    """Whether the runs at hand end before they show how the case's latest failures began."""
    is_failing = has_passed = False
    runs = list(counted(past))
    statuses = {each.run.run_id: each.status for each in past.results_of(case_id, runs)}
    for run in runs:
        if (status := statuses.get(run.run_id)) is None:
            if past.is_whole(run):  # the case did not exist
                return False
        elif status != "pass":
            is_failing = True
        elif is_failing:
            return False
        else:
            has_passed = True
    return is_failing or not has_passed


def _is_base_of(base: PastRun, head: PastRun) -> bool:
    if head.against and base.git_sha not in head.against:
        return False
    if base.role == "base":
        return base.pull_request == head.pull_request
    itself = (base.git_sha, base.fingerprint) == (head.git_sha, head.fingerprint)
    return base.ran_at < head.ran_at and base.is_committed and base.is_graded and not itself
