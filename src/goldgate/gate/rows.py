"""From a case's trials to its row in the report."""

import statistics
from collections import defaultdict
from collections.abc import Callable, Iterable, Mapping, Sequence

from goldgate.evidence.rule import Evidence, Result
from goldgate.llm.ledger import price
from goldgate.records.answers import Answer
from goldgate.records.cases import Case, as_text
from goldgate.records.outcomes import Outcome
from goldgate.records.report import CaseReport
from goldgate.records.tally import Tally
from goldgate.records.trials import Trial
from goldgate.sampling.baseline import graded, passed
from goldgate.sampling.sampler import UNASKED
from goldgate.store.tallies import case_status

_IDS_NAMED, _CAUSES_NAMED = 5, 5


def evidence_of(stored: Sequence[Trial], base: Sequence[Trial], head: Sequence[Trial]) -> Evidence:
    return Evidence(
        [passed(trial) for trial in stored],
        results_of(base),
        results_of(head),
        head_repeats=repeats(head),
        base_repeats=repeats([*stored, *base]),
    )


def results_of(trials: Sequence[Trial]) -> list[Result]:
    return [
        "crash" if trial.answer.error else trial.grade.status if trial.grade else "error"
        for trial in trials
    ]


def repeats(trials: Sequence[Trial]) -> bool:
    answers = [trial.answer for trial in trials if trial.answer.whole and not trial.answer.error]
    first = answers[0] if len(answers) > 1 else None
    return first is not None and all(
        (answer.output, answer.calls) == (first.output, first.calls) for answer in answers
    )


def tally(trials: Sequence[Trial]) -> Tally | None:
    """A crash counts as a trial that did not pass. One that could not be graded does not count."""
    counted = len(graded(trials)) + sum(trial.answer.error is not None for trial in trials)
    return Tally(sum(map(passed, trials)), counted) if counted else None


def plain_outcome(trials: Sequence[Trial]) -> Outcome:
    """How a case stands by itself, with nothing to compare it with."""
    passes = sum(map(passed, trials))
    if case_status(passes, len(trials) - len(graded(trials)), len(trials)) == "error" or not trials:
        return "errored"
    return "passing" if passes == len(trials) else "flaky" if passes else "failing"


def fill(
    row: CaseReport, case: Case, outcome: Outcome, base: Sequence[Trial], head: Sequence[Trial]
) -> None:
    row.outcome, row.base, row.head = outcome, tally(base), tally(head)
    if outcome == "skipped":
        return
    row.seconds = sum(trial.answer.seconds for trial in head)
    shown = _telling(head)
    row.reason = (
        (shown.grade.reason or None) if shown and shown.grade and not passed(shown) else None
    )
    if outcome != "passing":
        show_answers(row, case, base, head)


def show_answers(row: CaseReport, case: Case, base: Sequence[Trial], head: Sequence[Trial]) -> None:
    if (shown := _telling(head)) and shown.answer is not UNASKED:
        unlike = [trial for trial in base if passed(trial) != passed(shown)] or base
        row.question = as_text(case.stimulus.question)
        row.head_answer = shown.answer
        row.base_answer = unlike[0].answer if unlike else None


def _telling(trials: Sequence[Trial]) -> Trial | None:
    """The trial that a reader wants to see: a failure, else an error, else a pass."""
    others = [trial for trial in trials if trial.grade and not passed(trial)]
    return next(iter(graded(others) or others or trials), None)


def pass_rate(tallies: Iterable[Tally | None]) -> Tally | None:
    """A case without a tally has not passed. If none has one, there is no rate."""
    cases = list(tallies)
    passes = sum(tally.most_passed for tally in cases if tally)
    return Tally(passes, len(cases)) if any(cases) else None


def not_evaluated(causes: Mapping[str, str], told: str | None) -> list[str]:
    """One sentence for each cause, however many cases it met. `told` has its own sentence."""
    by_cause = defaultdict(list)
    for case_id, cause in causes.items():
        if not (told and told in cause):
            by_cause[cause].append(case_id)
    groups = sorted(by_cause.items(), key=lambda group: -len(group[1]))
    if rest := [case_id for _, ids in groups[_CAUSES_NAMED:] for case_id in ids]:
        groups[_CAUSES_NAMED:] = [("other errors", rest)]
    return [f"{named(ids)} could not be decided: {cause}" for cause, ids in groups]


def named(ids: Sequence[str]) -> str:
    shown = ", ".join(f"`{case_id}`" for case_id in ids[:_IDS_NAMED])
    return shown if len(ids) <= _IDS_NAMED else f"{shown} and {len(ids) - _IDS_NAMED} more"


# What is measured, the least growth worth a line, and how to write it.
_MEASURES: list[tuple[str, Callable[[Answer], float | None], float, str]] = [
    ("tool calls", lambda answer: len(answer.calls), 4, "{:g}"),
    ("cost", lambda answer: price(answer.model, answer.usage), 0.002, "${:.3f}"),
    ("time", lambda answer: answer.seconds, 3.0, "{:.1f} s"),
]


def growth(base: Sequence[Trial], head: Sequence[Trial]) -> str | None:
    """What has at least doubled against the most that the base ever took."""
    found = []
    for name, measure, least, form in _MEASURES:
        old, new = (
            [value for trial in graded(side) if (value := measure(trial.answer)) is not None]
            for side in (base, head)
        )
        if old and new and min(new) >= max(2 * max(old), max(old) + least):
            before, after = (form.format(statistics.median_low(side)) for side in (old, new))
            found.append(f"{name} grew from {before} to {after}")
    return ", ".join(found) or None
