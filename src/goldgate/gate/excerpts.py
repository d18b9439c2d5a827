"""Choosing the answers that a report shows: those that changed most, and whole trials."""

from collections import Counter
from collections.abc import Sequence
from itertools import combinations, islice
from statistics import fmean
from typing import NamedTuple

from msgspec.structs import replace

from goldgate.gate.results import CaseResult, SuiteResult, shown_trials, with_answers
from goldgate.records.cases import as_text
from goldgate.records.long_answers import abridged
from goldgate.records.report import Outcome, Report, Trace
from goldgate.records.secrets import without_passwords
from goldgate.records.trials import Trial
from goldgate.sampling.baseline import graded

_SHOWN = 3
_TRIALS, _CHARACTERS = 3, 4000  # of each side, and of each answer, that are compared
# A regression has a section of its own. Drift and old failures are not this change's doing.
_OUTCOMES = ("passing", "fixed", "flaky")
_ROUNDING = 1e-9

# The HTML page holds whole trials while they fit, in this order.
MOST_CASES, MOST_CHARACTERS = 500, 4_000_000
_ORDER: tuple[Outcome, ...] = (
    "regressed", "drifted", "errored", "new", "flaky", "failing", "fixed", "passing"
)  # fmt: skip


class _Change(NamedTuple):
    real: float  # the gap between the base's answers and head's
    by_chance: float  # the widest gap between two groups that mix the sides


def with_changed_answers(report: Report, results: Sequence[SuiteResult]) -> Report:
    """Return the report with `changed_most`, and both answers in the rows of those cases.

    A change is shown only if it is greater than any that shuffling a case's trials produces. The
    case in which a score moved furthest comes first, since it shows what the number means.
    """
    compared = {
        (suite.name, each.case.id): each
        for suite in results
        for each in suite.cases
        if each.outcome in _OUTCOMES and not each.unchanged
    }
    measured = {key: _change(each) for key, each in compared.items()}
    by_chance = max((each.by_chance for each in measured.values()), default=0.0)
    changes = {
        key: each.real for key, each in measured.items() if each.real > by_chance + _ROUNDING
    }
    scores = (s for s in report.scores if s.change != "same" and not s.is_measure)
    furthest = {(score.suite, moved.id) for score in scores for moved in score.moved[:1]}
    chosen = sorted(changes, key=lambda key: (key not in furthest, -changes[key]))[:_SHOWN]
    cases = [
        with_answers(row, compared[row.suite, row.id])
        if (row.suite, row.id) in chosen and not row.head_answer
        else row
        for row in report.cases
    ]
    return replace(report, cases=cases, changed_most=chosen)


def _change(result: CaseResult) -> _Change:
    """Return how far the case's answers on head lie from those on the base."""
    base, head = (list(map(_words, graded(side)[:_TRIALS])) for side in (result.base, result.head))
    answers = [*base, *head]
    if not (base and head) or all(each == base[0] for each in answers):
        return _Change(0.0, 0.0)
    numbers = range(len(answers))
    distances = {(a, b): _distance(answers[a], answers[b]) for a, b in combinations(numbers, 2)}

    def gap(group: Sequence[int]) -> float:
        """How much further its answers lie from the rest than answers do within either part."""
        across = [by for (a, b), by in distances.items() if (a in group) != (b in group)]
        within = [by for (a, b), by in distances.items() if (a in group) == (b in group)]
        return fmean(across) - fmean(within or [0.0])

    sides = tuple(numbers[: len(base)]), tuple(numbers[len(base) :])
    mixed = (group for group in combinations(numbers, len(base)) if group not in sides)
    return _Change(gap(sides[0]), max([0.0, *map(gap, mixed)]))


def _words(trial: Trial) -> Counter[str]:
    answer = trial.answer
    said = " ".join([turn.output for turn in answer.turns] or [answer.output])
    return Counter([*said[:_CHARACTERS].split(), *(f"{call.name}()" for call in answer.calls)])


def _distance(one: Counter[str], other: Counter[str]) -> float:
    """Return the share of their words that only one of them has."""
    return ((one - other) + (other - one)).total() / max(1, (one + other).total())


def traces_of(results: Sequence[SuiteResult]) -> list[Trace]:
    """Return one whole trial from each side for as many cases as fit, the worst first."""
    wanted = (
        (suite.name, each, is_base_version)
        for outcome in _ORDER
        for suite in results
        # The base's version of an edited case is news only where head fails it.
        for is_base_version, own in ((True, suite.base_versions.values()), (False, suite.cases))
        if outcome == "regressed" or not is_base_version
        for each in own
        if each.outcome == outcome and each.head
    )
    traces, room = [], MOST_CHARACTERS
    for suite, result, is_base_version in islice(wanted, MOST_CASES):
        base, head = (trial and _bare(trial) for trial in shown_trials(result))
        asked = as_text(result.case.stimulus.transcript)
        trace = Trace(suite, result.case.id, result.outcome, asked, base, head, is_base_version)
        if (size := len(repr(trace))) <= room:
            traces.append(trace)
            room -= size
    return traces


def _bare(trial: Trial) -> Trial:
    """Return the trial without its model calls, log or passwords."""
    answer = without_passwords(replace(trial.answer, model_calls=None, log=""))
    if grade := trial.grade:
        reason, judged, rated = without_passwords((grade.reason, grade.judgements, grade.ratings))
        grade = replace(grade, reason=reason, judgements=judged, ratings=rated)
    return replace(trial, answer=abridged(answer), grade=grade)
