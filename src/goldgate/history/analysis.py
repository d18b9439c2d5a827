"""How a suite stands: each case's result in the newest run that counts and holds it."""

from collections import defaultdict
from collections.abc import Iterable, Iterator, Sequence
from dataclasses import dataclass
from functools import cached_property
from itertools import pairwise
from typing import NamedTuple, Self

from goldgate.history.queries import SHOWN, Past, PastResult, PastRun
from goldgate.records.tally import Tally
from goldgate.records.trials import Status, mean_scores
from goldgate.store.connection import placeholders
from goldgate.store.database import Store


def counts(past: Past, run: PastRun) -> bool:
    """Uncommitted work is no result of its commit. It counts only while there is nothing else."""
    return run.is_graded and (run.is_committed or not past.has_commits)


def counted(past: Past, before: str = "~") -> Iterator[PastRun]:
    """Newest first."""
    return (run for run in past.runs(SHOWN) if run.ran_at < before and counts(past, run))


@dataclass(frozen=True)
class SuiteState:
    run: PastRun | None  # the newest that counts
    results: dict[str, PastResult]

    @classmethod
    def read(cls, past: Past, before: str = "~") -> Self:
        """From the newest run of the whole suite, and the runs of some cases since."""
        runs = []
        for run in counted(past, before):
            runs.append(run)
            if past.is_whole(run):
                break
        state = cls(None, {})
        for run in reversed(runs):
            state = state.after(past, run, past.results(run))
        return state

    def after(self, past: Past, run: PastRun, results: dict[str, PastResult]) -> Self:
        size = past.size_at(run)
        earlier = self.results if run.cases < size else {}
        if len(earlier.keys() | results) > size and past.ids_today is not None:
            # The suite has shrunk, and the run does not say which cases have gone.
            earlier = {id_: each for id_, each in earlier.items() if id_ in past.ids_today}
        return type(self)(run, earlier | results)

    def having(self, status: Status) -> list[str]:
        return sorted(id_ for id_, result in self.results.items() if result.status == status)

    def scores(self, past: Past) -> dict[str, float]:
        return mean_scores(map(past.scores_of, self.results.values()))

    @cached_property
    def rate(self) -> Tally:
        """A case that could not be graded has not passed."""
        return Tally.of(result.status == "pass" for result in self.results.values())


def caveats(past: Past, state: SuiteState) -> list[str]:
    """Why the state is not simply that of the newest run."""
    if not state.run:
        return ["No run could be graded: each was an outage, or had only errors."]
    if not past.has_commits:
        return ["No run of a clean commit has been graded, so these figures are of other runs."]
    notes = []
    newest = next(run for run in past.runs(("baseline",)) if run.is_committed)
    if not newest.is_graded:
        why = "every case had an error" if newest.all_errors else "it looks like an outage"
        notes.append(
            f"The newest run, at {newest.git_sha[:7]}, was not graded: {why}. "
            "The figures are from before it."
        )
    if (last := next(past.runs(("baseline", "local")))).dirty:
        notes.append(
            f"The run of uncommitted work at {last.git_sha[:7]} is left out of the figures."
        )
    return notes


# One case through time: where it began to fail, and the two answers worth comparing.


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


# Cases that both passed and failed while the agent and the case stayed the same.


def flakiest(store: Store, among: Sequence[PastRun]) -> dict[str, Tally]:
    """Each such case's trials, the most erratic first."""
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
        if _wavers(list(trials.values())):
            seen[case_id] += [bool(passed) for _, passed in trials.values()]
    return dict(sorted(((id_, Tally.of(own)) for id_, own in seen.items()), key=_steadiness))


def _wavers(trials: Sequence[tuple[int, int]]) -> bool:
    """A single turn between two runs is drift, or a repair, and not flakiness."""
    turns = [run == later for (run, one), (later, other) in pairwise(trials) if one != other]
    return len(turns) > 1 or any(turns)


def _steadiness(case: tuple[str, Tally]) -> tuple[float, int, str]:
    case_id, tally = case
    return max(tally.passed, tally.trials - tally.passed) / tally.trials, -tally.trials, case_id
