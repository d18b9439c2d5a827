"""Using stored trials: finding a case's, pooling them into a baseline, and replaying them."""

from collections import defaultdict
from collections.abc import Callable, Iterable, Sequence
from functools import cached_property, partial
from itertools import islice
from typing import NamedTuple

from goldgate.checks.grading import drop_runs_without_calls
from goldgate.evidence.rule import WATCHED_TRIALS, is_outage
from goldgate.records.answers import Answer
from goldgate.records.cases import Case
from goldgate.records.trials import Purpose, Run, Trial, strictest

POOLED_RUNS = 5  # whole passes over the suite; a run of a few cases counts for its share
POOLED_TRIALS = 15
_MOST_RUNS_READ = 300
# Trials made for these are fair samples of their run's revision, whichever case asks for them.
SAMPLES: tuple[Purpose, ...] = ("case", "base version", "experiment")

Source = Callable[[Case], Sequence[Trial]]  # gives a case's recorded trials, in their order


class LatestTrials(NamedTuple):
    """The trials that a case got in the last run that asked it anew."""

    ran_at: str  # when that run began; empty if there is none
    trials: list[Trial]


class StoredTrials:
    """Answered trials by stimulus, so that a renamed or re-graded case finds its answers."""

    def __init__(self, trials: Iterable[Trial] = ()) -> None:
        self._found: dict[str, dict[tuple[str, str], dict[str, Trial]]] = defaultdict(dict)
        for trial in trials:
            if trial.answer.error is None and trial.purpose in SAMPLES:
                answers = self._found[trial.stimulus].setdefault((trial.case_id, trial.purpose), {})
                answers.setdefault(trial.answer.id, trial)

    def of(self, case: Case, purpose: Purpose = "case") -> list[Trial]:
        """Return the case's trials for that purpose, or else any with the same stimulus."""
        found = self._found.get(case.stimulus.key, {})
        own = found.get((case.id, purpose)) or found.get((case.id, "case"))
        return list((own or next(iter(found.values()), {})).values())


class Baseline:
    """The pooled trials of one agent's last whole runs. Suspected outages stay out."""

    def __init__(
        self, runs: Iterable[Run] = (), suite_size: int = 0, *, any_env: bool = False
    ) -> None:
        """`runs` come newest first. With `any_env`, they had another `.env` than today's."""
        self.runs = most_isolated(drop_runs_without_calls(_recent(runs, suite_size)))
        self.isolation = strictest(run.isolation for run in self.runs)
        self.drifted: set[str] = set()  # cases that failed in the last scheduled run
        self.trials: list[Trial] = []
        self.had_other_env = any_env and bool(self.runs)
        seen: set[str] = set()
        closed: set[str] = set()
        for run in self.runs:
            # Trials from before a drift, or from during one that has ended, no longer count.
            self.drifted |= set(run.drifted) - seen
            closed |= seen.intersection(run.drifted)
            self.trials += [trial for trial in run.trials if trial.case_id not in closed]
            closed.update(run.drifted)
            seen.update(trial.case_id for trial in run.trials)
        self._answered = StoredTrials(self.trials)
        self._crashed: defaultdict[str, dict[str, Trial]] = defaultdict(dict)
        for trial in self.trials:
            if trial.answer.error:
                self._crashed[trial.stimulus][trial.answer.id] = trial
        self.any_pass = any(trial.passed for trial in self.trials)

    @property
    def lacks_recordings(self) -> bool:
        """Whether its agent called a model, and none of that can be replayed."""
        calling = [trial.answer for trial in self.trials if trial.answer.agent_calls]
        return bool(calling) and not any(answer.is_recorded for answer in calling)

    def of(self, case: Case) -> list[Trial]:
        """Return the case's newest answered trials."""
        return self._answered.of(case)[: WATCHED_TRIALS if case.critical else POOLED_TRIALS]

    def recordings(self, case: Case) -> list[Trial]:
        """Return the case's answered trials or, if it always crashed, its crashes."""
        return self.of(case) or list(self._crashed.get(case.stimulus.key, {}).values())

    def latest(self, case: Case) -> LatestTrials:
        """Return the trials of the last run that asked the case anew."""
        return self._latest.get(case.stimulus.key, LatestTrials("", []))

    @cached_property
    def _latest(self) -> dict[str, LatestTrials]:
        found: dict[str, LatestTrials] = {}
        seen: set[str] = set()
        for run in reversed(self.runs):
            added = defaultdict(list)
            for trial in run.trials:
                if trial.purpose in SAMPLES and trial.answer.id not in seen:
                    added[trial.stimulus].append(trial)
                    seen.add(trial.answer.id)
            found |= {key: LatestTrials(run.ran_at, trials) for key, trials in added.items()}
        return found

    def always_crashed(self, case: Case) -> bool:
        return case.stimulus.key in self._crashed and not self.of(case)

    def tools_called(self, cases: Iterable[Case]) -> dict[str, set[str]]:
        """Return, by case id, the names of the tools that its trials called."""
        return {
            case.id: {call.name for trial in self.of(case) for call in trial.answer.calls}
            for case in cases
        }

    def has_collapsed_in(self, run: Run) -> bool:
        """Return whether the run fails most of the cases that the baseline passes."""
        return is_outage(_grades(self.runs), _grades([run]))


def most_isolated(runs: Sequence[Run]) -> list[Run]:
    """Return those runs of one revision that kept their trials furthest apart.

    Once one run has needed isolation, the others' failures may have come from load.
    """
    needed = strictest(run.isolation for run in runs)
    return [run for run in runs if run.isolation == needed]


def graded(trials: Iterable[Trial]) -> list[Trial]:
    return [trial for trial in trials if trial.is_graded]


def _recent(runs: Iterable[Run], suite_size: int) -> list[Run]:
    """Return the newest whole runs, back to the last collapse or `POOLED_RUNS` passes."""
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
            grades[f"{trial.case_id} {trial.stimulus} {trial.rules}"].append(trial.passed)
    return grades


class Recordings:
    """Earlier answers, whose model calls a new trial may replay.

    Trial n replays trial n of each source, so that no reply counts in two samples.
    """

    def __init__(self, *sources: Source) -> None:
        self._sources = sources
        self.are_distrusted = False

    def distrust(self) -> None:
        """Replay nothing from now on, as the live model has contradicted a replay."""
        self.are_distrusted = True

    def of(self, case: Case, index: int) -> list[Answer]:
        """Return the answers that the case's trial of this number may replay."""
        trials = [] if self.are_distrusted else self._at(case, index)
        return [trial.answer for trial in trials if trial.answer.model_calls]

    def twin_of(self, case: Case, index: int, answer: Answer) -> Trial | None:
        """Return the recorded trial that differs from the answer only in its made-up values."""
        for trial in self._at(case, index) if answer.gist else ():
            if trial.answer.gist == answer.gist and answer.replays(trial.answer):
                return trial
        return None

    def _at(self, case: Case, index: int) -> list[Trial]:
        return [trial for source in self._sources for trial in source(case)[index : index + 1]]


def from_runs(runs: Iterable[Run]) -> list[Source]:
    """Return a source for each run, less the trials of an outage or a drift.

    Head would fail on those replies, beside a live base that no longer gets them.
    """
    sound = [run for run in runs if not run.suspect]
    return [StoredTrials(t for t in run.trials if t.case_id not in run.drifted).of for run in sound]


def first_to_hold(sources: Sequence[Source], most: int) -> list[Source]:
    """Return `most` sources, which give each case the first ones that hold it."""

    def nth(number: int, case: Case) -> Sequence[Trial]:
        holding = filter(None, (source(case) for source in sources))
        return next(islice(holding, number, None), ())

    return [partial(nth, number) for number in range(min(most, len(sources)))]


def is_unchanged(answer: Answer, recording: Answer) -> bool:
    """Return whether the answer replayed the whole recording, and said and did the same."""
    return answer.replays(recording) and answer.conduct == recording.conduct
