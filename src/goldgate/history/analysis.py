"""What past runs show: how a suite stands now, when a case began to fail, and what is flaky."""

from collections import defaultdict
from collections.abc import Iterable, Iterator, Sequence
from dataclasses import dataclass
from functools import cached_property
from itertools import pairwise
from typing import NamedTuple, Self

from goldgate.history.queries import END_OF_TIME, SHOWN_ROLES, PastResult, PastRun, SuiteHistory
from goldgate.records.tally import Tally
from goldgate.records.trials import Status, mean_scores
from goldgate.store.connection import placeholders
from goldgate.store.database import Store

# How a suite stands.


@dataclass(frozen=True)
class SuiteState:
    """Each case's result in the newest counted run that has the case."""

    run: PastRun | None  # the newest counted run
    results: dict[str, PastResult]

    @classmethod
    def read(cls, history: SuiteHistory, before: str = END_OF_TIME) -> Self:
        """Return the state from the last run of the whole suite, and the partial runs since."""
        runs = []
        for run in counted_runs(history, before):
            runs.append(run)
            if history.is_whole(run):
                break
        state = cls(None, {})
        for run in reversed(runs):
            state = state.after(history, run, history.results(run))
        return state

    def after(self, history: SuiteHistory, run: PastRun, results: dict[str, PastResult]) -> Self:
        """Return this state updated with a later run's results."""
        size = history.size_at(run)
        earlier = self.results if run.cases < size else {}
        if len(earlier.keys() | results) > size and history.current_ids is not None:
            # The suite has shrunk, and the run does not say which cases have gone.
            earlier = {id_: each for id_, each in earlier.items() if id_ in history.current_ids}
        return type(self)(run, earlier | results)

    def having(self, status: Status) -> list[str]:
        return sorted(id_ for id_, result in self.results.items() if result.status == status)

    def scores(self, history: SuiteHistory) -> dict[str, float]:
        return mean_scores(map(history.scores_of, self.results.values()))

    @cached_property
    def rate(self) -> Tally:
        """The pass rate. A case that could not be graded has not passed."""
        return Tally.of(result.status == "pass" for result in self.results.values())


def is_counted(history: SuiteHistory, run: PastRun) -> bool:
    """Return whether the run counts towards the suite's state.

    Uncommitted work says nothing about its commit, so it counts only if no clean baseline exists.
    """
    return run.is_graded and (run.is_clean_baseline or not history.has_clean_baseline)


def counted_runs(history: SuiteHistory, before: str = END_OF_TIME) -> Iterator[PastRun]:
    """Yield the counted runs that began before the given time, newest first."""
    return (
        run for run in history.runs(SHOWN_ROLES) if run.ran_at < before and is_counted(history, run)
    )


def caveats(history: SuiteHistory, state: SuiteState) -> list[str]:
    """Return sentences that say why the state is not simply the newest run's, if it is not."""
    if not state.run:
        return ["No run could be graded: each was an outage, or had only errors."]
    if not history.has_clean_baseline:
        return ["No run of a clean commit has been graded, so these figures are of other runs."]
    notes = []
    newest = next(run for run in history.runs(("baseline",)) if run.is_clean_baseline)
    if not newest.is_graded:
        why = "every case had an error" if newest.all_errors else "it looks like an outage"
        notes.append(
            f"The newest run, at {newest.git_sha[:7]}, was not graded: {why}. "
            "The figures are from before it."
        )
    if (last := next(history.runs(("baseline", "local")))).dirty:
        notes.append(
            f"The run of uncommitted work at {last.git_sha[:7]} is left out of the figures."
        )
    return notes


# One case over time.


class FailingStreak(NamedTuple):
    """An unbroken series of failures of one case, and the passes on either side of it."""

    last_pass: PastResult | None
    first_failure: PastResult
    repair: PastResult | None  # the first pass since, if any


def latest_streak(newest_first: Iterable[PastResult], passes: int) -> FailingStreak | None:
    """Return the latest series of failures, or None if the last `passes` results all pass."""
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


def baseline_results(history: SuiteHistory, case_id: str) -> Iterator[PastResult]:
    """Yield the case's results in runs of clean commits, newest first."""
    return history.results_of(
        case_id, (run for run in history.runs(("baseline",)) if run.is_clean_baseline)
    )


def newest_result(
    history: SuiteHistory, case_id: str, pull_request: int | None = None
) -> PastResult | None:
    """Return the case's newest result; with `pull_request`, in that one's runs."""
    return next(history.results_of(case_id, history.runs(SHOWN_ROLES, pull_request)), None)


def earlier_result(history: SuiteHistory, head: PastResult) -> PastResult | None:
    """Return the result to compare `head` with, if there is one.

    For a check, that is the base's result. Otherwise it is the last pass if `head` fails, or else
    the previous result.
    """
    if head.run.role == "head":
        bases = (run for run in history.runs(("base", "baseline")) if _is_base_of(run, head.run))
        return next(history.results_of(head.case_id, bases), None)
    results = history.results_of(head.case_id, counted_runs(history, head.run.ran_at))
    earlier = (result for result in results if result.is_graded)
    previous = next(earlier, None)
    if previous and "pass" not in (head.status, previous.status):
        return next((result for result in earlier if result.status == "pass"), previous)
    return previous


def needs_older_runs(history: SuiteHistory, case_id: str) -> bool:
    """Return whether older runs must be fetched to see where the case's failures began."""
    is_failing = has_passed = False
    runs = list(counted_runs(history))
    statuses = {each.run.run_id: each.status for each in history.results_of(case_id, runs)}
    for run in runs:
        if (status := statuses.get(run.run_id)) is None:
            if history.is_whole(run):  # the case did not exist
                return False
        elif status != "pass":
            is_failing = True
        elif is_failing:
            return False
        else:
            has_passed = True
    return is_failing or not has_passed


def _is_base_of(base: PastRun, head: PastRun) -> bool:
    """Return whether `base` is a run that the check `head` can have been compared with."""
    if head.against and base.git_sha not in head.against:
        return False
    if base.role == "base":
        return base.pull_request == head.pull_request
    itself = (base.git_sha, base.fingerprint) == (head.git_sha, head.fingerprint)
    return base.ran_at < head.ran_at and base.is_clean_baseline and base.is_graded and not itself


# Flaky cases.


def flakiest(store: Store, among: Sequence[PastRun]) -> dict[str, Tally]:
    """Return the tally of each case that was flaky in these runs, the flakiest first.

    Trials are compared only while both the agent and the case stayed the same.
    """
    numbers = [number for run in among if not run.suspect for number in run.parts.values()]
    chosen = f"run IN ({placeholders(numbers)}) AND purpose = 'case'"
    sql = f"""
        SELECT case_id, fingerprint, stimulus, rules, answer, run, status = 'pass'
        FROM trials CROSS JOIN runs ON run = number WHERE {chosen} AND status != 'error'
        AND case_id IN (SELECT case_id FROM trials WHERE {chosen} AND status = 'fail')
        ORDER BY ran_at, position"""
    series: dict[tuple[str, ...], dict[str, tuple[int, int]]] = defaultdict(dict)
    for *same, answer_id, run, passed in store.connection.rows(sql, *numbers, *numbers):
        series[tuple(same)].setdefault(answer_id, (run, passed))  # a reused answer counts once
    seen: dict[str, list[bool]] = defaultdict(list)
    for (case_id, *_), trials in series.items():
        if _is_flaky(list(trials.values())):
            seen[case_id] += [bool(passed) for _, passed in trials.values()]
    return dict(sorted(((id_, Tally.of(own)) for id_, own in seen.items()), key=_flakiest_first))


def _is_flaky(trials: Sequence[tuple[int, int]]) -> bool:
    """Return whether the result changed within one run, or more than once.

    Each trial is its run and whether it passed. One change between runs is drift, or a repair.
    """
    # For each change of result, whether it happened within one run.
    flips = [run == later for (run, one), (later, other) in pairwise(trials) if one != other]
    return len(flips) > 1 or any(flips)


def _flakiest_first(case: tuple[str, Tally]) -> tuple[float, int, str]:
    case_id, tally = case
    return max(tally.passed, tally.trials - tally.passed) / tally.trials, -tally.trials, case_id
