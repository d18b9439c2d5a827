"""The answers on which the judge is tried and reviewed: those of recent runs, and labelled ones."""

from collections.abc import Iterator, Mapping, Sequence
from datetime import datetime, timedelta
from pathlib import Path
from typing import TypeVar

from msgspec import Struct, field

from goldgate.config.user_files import decode
from goldgate.judge.labels import Label
from goldgate.judge.prompt import shown_parts, whole_criteria
from goldgate.records.answers import Answer
from goldgate.records.cases import GROUNDED, Case, Expectation, Stimulus
from goldgate.records.digest import digest
from goldgate.records.errors import UsageError
from goldgate.records.secrets import Redactor
from goldgate.records.tally import case_tallies
from goldgate.records.trials import Grade, Run
from goldgate.store.database import Store
from goldgate.store.run_file import RunEntry

_Timed = TypeVar("_Timed", Run, RunEntry)

_WEEK = timedelta(days=7)
NO_SAMPLES = "no recent run holds an answer to a case with a rubric; first `goldgate run`"


class Sample(Struct):
    id: str  # of the case or the label
    stimulus: Stimulus
    expectation: Expectation
    answer: Answer
    grade: Grade | None = None  # the newest stored one
    ran_at: str = ""
    rows: list[tuple[str, str]] = field(default_factory=list)  # (run, case) shown with this answer

    @classmethod
    def of(cls, label: Label) -> "Sample":
        return cls(label.id, *label.item)

    @property
    def item(self) -> tuple[Stimulus, Expectation, Answer]:
        """The arguments of `Judge.grade`."""
        return self.stimulus, self.expectation, self.answer

    @property
    def task(self) -> str:
        """A key that is equal for answers to one question under one rubric."""
        given, expected = self.stimulus, self.expectation
        asked = (given.input, given.messages, given.context)
        return digest(asked, sorted(whole_criteria(expected)), expected.reference)

    @property
    def key(self) -> str:
        """A key that is equal for samples which look the same to a judge."""
        return digest(self.task, *shown_parts(self.answer))


def stored_samples(store: Store, cases: Mapping[str, Sequence[Case]]) -> list[Sample]:
    """Return the distinct answers that were judged lately, to cases that still have a rubric."""
    samples: dict[str, Sample] = {}
    for suite, suite_cases in cases.items():
        judged = {case.id: case for case in suite_cases if case.expectation.criteria}
        for run in _recent_runs(store, suite) if judged else []:
            for sample in _samples_in(run, judged):
                if (newest := samples.setdefault(sample.key, sample)) is not sample:
                    newest.rows += sample.rows
    return list(samples.values())


def shuffled(samples: Sequence[Sample], most: int | None, seed: object = "") -> list[Sample]:
    """Return at most `most` samples, in a random order that is the same for the same seed."""
    # So a command that is run again finds its judgements in the cache.
    return sorted(samples, key=lambda sample: digest(seed, sample.key))[:most]


def of_last_week(newest_first: Sequence[_Timed]) -> list[_Timed]:
    """Return the runs of the week that ends with the newest one, however long ago that was."""
    times = [datetime.fromisoformat(run.ran_at) for run in newest_first]
    return [run for run, time in zip(newest_first, times, strict=True) if times[0] - time < _WEEK]


def _recent_runs(store: Store, suite: str) -> list[Run]:
    limit = 8
    while len(runs := of_last_week(store.latest_runs(suite, limit))) == limit:
        limit *= 2
    return runs


def _samples_in(run: Run, cases: Mapping[str, Case]) -> Iterator[Sample]:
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


# A person's review of the judge's verdicts


def to_review(samples: Sequence[Sample], labels: Sequence[Label], passes: int) -> list[Sample]:
    """Return every judged fail and up to `passes` passes, shuffled, less those with a label."""
    current = [sample for sample in samples if _has_current_verdict(sample)]
    if not current:
        return []
    # One draw for each week, so that stopping and starting again goes on with the same passes.
    week = datetime.fromisoformat(max(sample.ran_at for sample in current)).strftime("%G-%V")
    failed = [sample for sample in current if not judge_passed(sample)]
    drawn = shuffled([sample for sample in current if judge_passed(sample)], passes, week)
    keys, ids = {Sample.of(label).key for label in labels}, {label.id for label in labels}
    waiting = [s for s in failed + drawn if s.key not in keys and _label_id(s) not in ids]
    return shuffled(waiting, None, seed="order")


def judge_passed(sample: Sample) -> bool:
    return sample.grade is not None and sample.grade.status == "pass"


def check_appendable(path: Path, name: str) -> None:
    """Raise UsageError if the labels file is a JSON array, to which no line can be added."""
    if path.is_file() and decode(path.read_bytes(), name).lstrip().startswith("["):
        raise UsageError(f"{name}: review adds lines, so write one object a line, not an array")


def keep_verdict(sample: Sample, passed: bool, store: Store, labels: Path) -> None:
    """Store a person's verdict on the sample, and append it to the labels file."""
    # The label is written last, since it is what marks the answer as reviewed.
    stance = "agrees with" if passed == judge_passed(sample) else "overrules"
    for run_id, case_id in sample.rows:
        store.review(run_id, case_id, passed, f"a person {stance} the judge")
    given, criteria = sample.stimulus, whole_criteria(sample.expectation)
    label = Label(
        id=_label_id(sample),
        output=sample.answer.output,
        expectation=criteria[0] if len(criteria) == 1 else criteria,
        label=passed,
        input=given.input,
        messages=given.messages,
        context=given.context,
        reference=sample.expectation.reference,
        tool_calls=sample.answer.calls,
        turns=sample.answer.turns,
    )
    try:
        labels.parent.mkdir(parents=True, exist_ok=True)
        unended = labels.is_file() and labels.read_bytes()[-1:] not in (b"", b"\n")
        with labels.open("a", encoding="utf-8") as file:
            file.write("\n" * unended + Redactor().record(label).line + "\n")
    except OSError as error:
        raise UsageError(f"cannot write {labels}: {error.strerror}") from None


def _has_current_verdict(sample: Sample) -> bool:
    """Return whether the judge gave a verdict, and on the rubric that the case has now."""
    if sample.grade is None or sample.grade.status == "error":
        return False
    judged = {judgement.criterion for judgement in sample.grade.judgements}
    return judged == set(sample.expectation.criteria)


def _label_id(sample: Sample) -> str:
    return f"{sample.id}@{sample.key[:8]}"
