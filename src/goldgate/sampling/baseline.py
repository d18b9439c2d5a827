"""Stored trials: finding a case's among them, and pooling a revision's into its baseline."""

from collections import defaultdict
from collections.abc import Callable, Iterable, Sequence
from functools import cached_property, partial
from itertools import islice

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


class StoredTrials:
    """By stimulus, so that a renamed case or an edited expectation finds its answers."""

    def __init__(self, trials: Iterable[Trial] = ()) -> None:
        self._found: dict[str, dict[tuple[str, str], dict[str, Trial]]] = defaultdict(dict)
        for trial in trials:
            if trial.answer.error is None and trial.purpose in SAMPLES:
                answers = self._found[trial.stimulus].setdefault((trial.case_id, trial.purpose), {})
                answers.setdefault(trial.answer.id, trial)

    def of(self, case: Case, purpose: Purpose = "case") -> list[Trial]:
        """Its own for that purpose, or else its own, or else those of any with its stimulus."""
        found = self._found.get(case.stimulus.key, {})
        own = found.get((case.id, purpose)) or found.get((case.id, "case"))
        return list((own or next(iter(found.values()), {})).values())


class Baseline:
    """Pools runs, given newest first. Partial runs and suspected outages stay out."""

    def __init__(self, runs: Iterable[Run] = (), suite_size: int = 0) -> None:
        self.runs = least_loaded(drop_runs_without_calls(_recent(runs, suite_size)))
        self.isolation = strictest(run.isolation for run in self.runs)
        self.drifted: set[str] = set()  # cases that failed in the last scheduled run
        self.trials: list[Trial] = []
        self.had_other_env = False  # than the `.env` that is here now
        seen: set[str] = set()
        closed: set[str] = set()
        for run in self.runs:
            # Trials from before a drift, or from during one that has ended, no longer speak.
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
        return self._answered.of(case)[: WATCHED_TRIALS if case.critical else POOLED_TRIALS]

    def recordings(self, case: Case) -> list[Trial]:
        """Its answers or, if it always crashed, its crashes."""
        return self.of(case) or list(self._crashed.get(case.stimulus.key, {}).values())

    def latest(self, case: Case) -> tuple[str, list[Trial]]:
        """The start of the last run that asked the case anew, and the trials that it added."""
        return self._latest.get(case.stimulus.key, ("", []))

    @cached_property
    def _latest(self) -> dict[str, tuple[str, list[Trial]]]:
        found: dict[str, tuple[str, list[Trial]]] = {}
        seen: set[str] = set()
        for run in reversed(self.runs):
            added = defaultdict(list)
            for trial in run.trials:
                if trial.purpose in SAMPLES and trial.answer.id not in seen:
                    added[trial.stimulus].append(trial)
                    seen.add(trial.answer.id)
            found |= {stimulus: (run.ran_at, trials) for stimulus, trials in added.items()}
        return found

    def always_crashed(self, case: Case) -> bool:
        return case.stimulus.key in self._crashed and not self.of(case)

    def tools_called(self, cases: Iterable[Case]) -> dict[str, set[str]]:
        return {
            case.id: {call.name for trial in self.of(case) for call in trial.answer.calls}
            for case in cases
        }

    def collapsed_in(self, run: Run) -> bool:
        return is_outage(_grades(self.runs), _grades([run]))


def least_loaded(runs: Sequence[Run]) -> list[Run]:
    """Of runs of one revision. Once one has had to keep its trials apart, the others are void."""
    needed = strictest(run.isolation for run in runs)
    return [run for run in runs if run.isolation == needed]


def graded(trials: Iterable[Trial]) -> list[Trial]:
    return [trial for trial in trials if trial.is_graded]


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
            grades[f"{trial.case_id} {trial.stimulus} {trial.rules}"].append(trial.passed)
    return grades


# Earlier answers, whose model calls a new trial may replay.


Source = Callable[[Case], Sequence[Trial]]


class Recordings:
    """Trial n is run against trial n of each source, so no reply stands in two samples."""

    def __init__(self, *sources: Source) -> None:
        self._sources = sources
        self.mislead = False  # the live model has contradicted them, so nothing is replayed

    def of(self, case: Case, index: int) -> list[Answer]:
        trials = [] if self.mislead else self._at(case, index)
        return [trial.answer for trial in trials if trial.answer.model_calls]

    def like(self, case: Case, index: int, answer: Answer) -> Trial | None:
        """The recorded trial that differs from the answer only in its made-up values."""
        for trial in self._at(case, index) if answer.gist else ():
            if trial.answer.gist == answer.gist and answer.replays(trial.answer):
                return trial
        return None

    def _at(self, case: Case, index: int) -> list[Trial]:
        return [trial for source in self._sources for trial in source(case)[index : index + 1]]


def from_runs(runs: Iterable[Run]) -> list[Source]:
    """Less what was said in an outage or a drift, which a fresh base would not be held to."""
    sound = [run for run in runs if not run.suspect]
    return [StoredTrials(t for t in run.trials if t.case_id not in run.drifted).of for run in sound]


def first_to_hold(sources: Sequence[Source], most: int) -> list[Source]:
    """For each case, the first `most` of the sources that hold it."""

    def nth(number: int, case: Case) -> Sequence[Trial]:
        holding = filter(None, (source(case) for source in sources))
        return next(islice(holding, number, None), ())

    return [partial(nth, number) for number in range(min(most, len(sources)))]


def is_unchanged(answer: Answer, recording: Answer) -> bool:
    return answer.replays(recording) and answer.conduct == recording.conduct
