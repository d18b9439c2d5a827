"""A person's pass over the judge's verdicts: which answers to show, and keeping the result."""

from collections.abc import Sequence
from datetime import datetime
from pathlib import Path

from goldgate.config.user_files import decode
from goldgate.judge.quality.labels import Label
from goldgate.judge.quality.samples import Sample, some
from goldgate.judge.questions import whole_criteria
from goldgate.records.errors import UsageError
from goldgate.records.secrets import Redactor
from goldgate.store.database import Store


def to_review(samples: Sequence[Sample], labels: Sequence[Label], passes: int) -> list[Sample]:
    """Every fail and some passes, shuffled together, less those that are labelled already."""
    current = [sample for sample in samples if _is_current(sample)]
    if not current:
        return []
    # One draw for each week, so that stopping and starting again goes on with the same passes.
    week = datetime.fromisoformat(max(sample.ran_at for sample in current)).strftime("%G-%V")
    failed = [sample for sample in current if not judge_passed(sample)]
    drawn = some([sample for sample in current if judge_passed(sample)], passes, week)
    keys, ids = {Sample.of(label).key for label in labels}, {label.id for label in labels}
    waiting = [s for s in failed + drawn if s.key not in keys and _label_id(s) not in ids]
    return some(waiting, None, seed="order")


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
