"""Answers on which the judge can be tried: those of recent runs, and the labelled ones."""

from collections.abc import Iterator, Mapping, Sequence
from datetime import datetime, timedelta
from pathlib import Path
from typing import TypeVar

from msgspec import Struct, field

from goldgate.config.user_files import decode
from goldgate.judge.labels import Label
from goldgate.judge.prompt import conduct, whole_criteria
from goldgate.records.answers import Answer
from goldgate.records.cases import GROUNDED, Case, Expectation, Stimulus
from goldgate.records.digest import digest
from goldgate.records.errors import UsageError
from goldgate.records.secrets import Redactor
from goldgate.records.tally import case_tallies
from goldgate.records.trials import Grade, Run
from goldgate.store.database import Store
from goldgate.store.run_file import RunEntry

Timed = TypeVar("Timed", Run, RunEntry)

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


def shuffled(samples: Sequence[Sample], most: int | None, seed: object = "") -> list[Sample]:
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


# A person's pass over the judge's verdicts: which answers to show, and keeping the result.


def to_review(samples: Sequence[Sample], labels: Sequence[Label], passes: int) -> list[Sample]:
    """Every fail and some passes, shuffled together, less those that are labelled already."""
    current = [sample for sample in samples if _is_current(sample)]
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
    if path.is_file() and decode(path.read_bytes(), name).lstrip().startswith("["):
        raise UsageError(f"{name}: review adds lines, so write one object a line, not an array")


def keep_verdict(sample: Sample, passed: bool, store: Store, labels: Path) -> None:
    """The label goes last, since it is what marks the answer as done."""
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


def _is_current(sample: Sample) -> bool:
    """Whether the judge gave a verdict, and on the rubric that the case has now."""
    if sample.grade is None or sample.grade.status == "error":
        return False
    judged = {judgement.criterion for judgement in sample.grade.judgements}
    return judged == set(sample.expectation.criteria)


def _label_id(sample: Sample) -> str:
    return f"{sample.id}@{sample.key[:8]}"
