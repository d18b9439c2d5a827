"""Answers on which the judge can be tried: those of recent runs, and the labelled ones."""

from collections.abc import Iterator, Mapping, Sequence
from datetime import datetime, timedelta
from typing import TypeVar

from msgspec import Struct, field

from goldgate.judge.exhibits import conduct
from goldgate.judge.quality.labels import Label
from goldgate.judge.questions import whole_criteria
from goldgate.records.answers import Answer
from goldgate.records.cases import GROUNDED, Case, Expectation, Stimulus
from goldgate.records.digest import digest
from goldgate.records.tally import case_tallies
from goldgate.records.trials import Grade, Run
from goldgate.store.database import Store
from goldgate.store.run_file import Listed

Timed = TypeVar("Timed", Run, Listed)

WEEK = timedelta(days=7)
NO_SAMPLES = "no recent run holds an answer to a case with a rubric; first `goldgate run`"


class Sample(Struct):
    id: str  # of the case or the label
    stimulus: Stimulus
    expectation: Expectation
    answer: Answer
    grade: Grade | None = None  # the newest stored one
    ran_at: str = ""
    rows: list[tuple[str, str]] = field(default_factory=list)  # of `results` that show this answer

    @classmethod
    def of(cls, label: Label) -> "Sample":
        return cls(label.id, *label.item)

    @property
    def item(self) -> tuple[Stimulus, Expectation, Answer]:
        return self.stimulus, self.expectation, self.answer

    @property
    def task(self) -> str:
        """Equal for answers to one question under one rubric."""
        given, expected = self.stimulus, self.expectation
        asked = (given.input, given.messages, given.context)
        return digest(asked, sorted(whole_criteria(expected)), expected.reference)

    @property
    def key(self) -> str:
        """Equal for samples that look the same to a judge."""
        return digest(self.task, *conduct(self.answer))


def stored_samples(store: Store, cases: Mapping[str, Sequence[Case]]) -> list[Sample]:
    """The distinct answers that the judge has graded lately, to cases that still have a rubric."""
    samples: dict[str, Sample] = {}
    for suite, own in cases.items():
        judged = {case.id: case for case in own if case.expectation.criteria}
        for run in _recent_runs(store, suite) if judged else []:
            for sample in _samples(run, judged):
                if (newest := samples.setdefault(sample.key, sample)) is not sample:
                    newest.rows += sample.rows
    return list(samples.values())


def some(samples: Sequence[Sample], most: int | None, seed: object = "") -> list[Sample]:
    """A random choice that is the same each time, so that it can be resumed from the cache."""
    return sorted(samples, key=lambda sample: digest(seed, sample.key))[:most]


def of_last_week(newest_first: Sequence[Timed]) -> list[Timed]:
    """The week that ends with the newest run, however long ago that was."""
    times = [datetime.fromisoformat(run.ran_at) for run in newest_first]
    return [run for run, time in zip(newest_first, times, strict=True) if times[0] - time < WEEK]


def _recent_runs(store: Store, suite: str) -> list[Run]:
    limit = 8
    while len(runs := of_last_week(store.latest_runs(suite, limit))) == limit:
        limit *= 2
    return runs


def _samples(run: Run, cases: Mapping[str, Case]) -> Iterator[Sample]:
    shown = {tally.typical for tally in case_tallies(run.trials)}
    for position, trial in enumerate(run.trials):
        case, grade, answer = cases.get(trial.case_id), trial.grade, trial.answer
        withheld = not (answer.whole or answer.output)
        if withheld or not (case and grade and grade.judgements):
            continue
        sources_lost = answer.lacks_results and GROUNDED in case.expectation.criteria
        if trial.stimulus == case.stimulus.key and not sources_lost:
            rows = [(run.id, case.id)] if position in shown else []
            yield Sample(case.id, case.stimulus, case.expectation, answer, grade, run.ran_at, rows)
