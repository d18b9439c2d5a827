"""Stored trials: finding a case's among them, and pooling a fingerprint's into its baseline."""

from collections import defaultdict
from collections.abc import Iterable
from itertools import islice

from goldgate.changes.selection import Seen
from goldgate.evidence.rule import is_outage
from goldgate.records.cases import Case
from goldgate.records.trials import Run, Trial

POOLED_RUNS = 5  # whole passes over the suite; a run of a few cases counts for its share
POOLED_TRIALS = 15
_MOST_RUNS_READ = 300


class StoredTrials:
    """By stimulus, so that a renamed case or an edited expectation finds its answers."""

    def __init__(self, trials: Iterable[Trial] = ()) -> None:
        self._found: dict[str, dict[str, dict[str, Trial]]] = defaultdict(dict)
        for trial in trials:
            if trial.answer.error is None:
                answers = self._found[trial.stimulus].setdefault(trial.case_id, {})
                answers.setdefault(trial.answer.id, trial)

    def of(self, case: Case, name: str = "") -> list[Trial]:
        """Those stored under `name`, or the case's id, or else any id with the same stimulus."""
        by_id = self._found.get(case.stimulus.key, {})
        own = by_id.get(name) or by_id.get(case.id) or next(iter(by_id.values()), {})
        return list(own.values())


class Baseline:
    """Pools runs, given newest first. Partial runs and suspected outages stay out."""

    def __init__(self, runs: Iterable[Run] = (), suite_size: int = 0) -> None:
        self.runs = _recent(runs, suite_size)
        self.drifted: set[str] = set()  # cases that failed in the last scheduled run
        pooled: list[Trial] = []
        seen: set[str] = set()
        closed: set[str] = set()
        for run in self.runs:
            # Trials from before a drift, or from during one that has ended, no longer speak.
            self.drifted |= set(run.drifted) - seen
            closed |= seen.intersection(run.drifted)
            pooled += [trial for trial in run.trials if trial.case_id not in closed]
            closed.update(run.drifted)
            seen.update(trial.case_id for trial in run.trials)
        self._trials = StoredTrials(pooled)
        self.any_pass = any(map(passed, pooled))

    def of(self, case: Case) -> list[Trial]:
        return self._trials.of(case)[:POOLED_TRIALS]

    def seen(self, cases: Iterable[Case]) -> dict[str, list[Seen]]:
        return {case.id: as_seen(self.of(case)) for case in cases}

    def collapsed_in(self, run: Run) -> bool:
        return is_outage(_grades(self.runs), _grades([run]))


def passed(trial: Trial) -> bool:
    return trial.grade is not None and trial.grade.status == "pass"


def graded(trials: Iterable[Trial]) -> list[Trial]:
    return [trial for trial in trials if trial.grade and trial.grade.status != "error"]


def as_seen(trials: Iterable[Trial]) -> list[Seen]:
    return [
        Seen(tuple(call.name for call in trial.answer.calls), passed(trial))
        for trial in graded(trials)
    ]


def _recent(runs: Iterable[Run], suite_size: int) -> list[Run]:
    kept: list[Run] = []
    covered = 0
    for run in islice(runs, _MOST_RUNS_READ):
        if not run.complete or run.suspect:
            continue
        # Two runs have agreed on a collapse, so what came before it no longer holds.
        if kept and is_outage(_grades([run]), _grades(kept[:1])):
            break
        kept.append(run)
        covered += len({trial.case_id for trial in run.trials})
        if covered >= POOLED_RUNS * suite_size:
            break
    return kept


def _grades(runs: Iterable[Run]) -> dict[str, list[bool]]:
    grades = defaultdict(list)
    for run in runs:
        for trial in graded(run.trials):
            grades[f"{trial.case_id} {trial.stimulus} {trial.rules}"].append(passed(trial))
    return grades
