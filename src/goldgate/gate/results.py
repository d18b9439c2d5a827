"""The results of cases and suites, and the rows, rates and problems that a report makes of them."""

import dataclasses
from collections import defaultdict
from collections.abc import Iterable, Sequence, Set
from dataclasses import dataclass, field

from msgspec.structs import replace

from goldgate.evidence.rule import NEARLY_ALL
from goldgate.records.answers import Answer, ToolCall
from goldgate.records.cases import Case, as_text
from goldgate.records.errors import WITHHELD, Quoting
from goldgate.records.long_answers import abridged
from goldgate.records.report import (
    CaseReport,
    Change,
    Outcome,
    Place,
    Problem,
    RequestDifference,
    ScoreChange,
)
from goldgate.records.secrets import without_passwords
from goldgate.records.tally import Tally, case_status
from goldgate.records.trials import Grade, Trial
from goldgate.sampling.baseline import graded

NOT_REACHED = "no change reaches it"
STOPPED = "its suite was stopped"
NOT_CHOSEN = "left out by --case, --tag or --suite"
_CAUSES_NAMED = 5
_BANS = "must_not_"  # starts the key of every check that forbids something


@dataclass(frozen=True, slots=True)
class CaseResult:
    """One case's outcome, with its trials on each side."""

    case: Case
    why: str  # it ran, or did not
    outcome: Outcome
    base: Sequence[Trial] = ()
    head: Sequence[Trial] = ()
    undecided: Problem | None = None
    unchanged: bool = False  # every replay gave the base's requests and answer
    cause: tuple[Place, ...] | None = None
    request_change: RequestDifference | None = None
    may_be_worse: bool = False
    base_unedited: Sequence[Trial] = ()  # of an edited case: graded as the base has it


@dataclass(frozen=True)
class Remarks:
    """What a report says that is about no one case."""

    blockers: Sequence[Problem] = ()  # they block the change
    problems: Sequence[Problem] = ()  # they make the check inconclusive
    notes: Sequence[str] = ()  # they change no verdict
    unseen_calls: Sequence[str] = ()  # notes on model calls that pass the relay by

    def __add__(self, more: "Remarks") -> "Remarks":
        return Remarks(
            [*self.blockers, *more.blockers],
            [*self.problems, *more.problems],
            [*self.notes, *more.notes],
            [*self.unseen_calls, *more.unseen_calls],
        )


@dataclass(frozen=True)
class SuiteResult:
    """All that running one suite came to."""

    name: str
    cases: Sequence[CaseResult]
    remarks: Remarks = field(default_factory=Remarks)
    # The base's version of each edited case, to which head is held as well; by head's id.
    base_versions: dict[str, CaseResult] = field(default_factory=dict)
    changes: Sequence[Change] = ()  # those that only its running MCP servers could show
    model: str | None = None
    listed_before: Sequence[Set[str]] = ()  # the cases in the way at each earlier check
    confirmed: int = 0  # cases that were run live to check on replay
    unreplayed: dict[str, RequestDifference] = field(default_factory=dict)  # by case id
    scores: Sequence[ScoreChange] = ()  # the measures too


def bare_row(suite: str, case: Case, why: str | None) -> CaseReport:
    """Return the row of a case that has no results. `why` is None if it is not selected."""
    return CaseReport(suite, case.id, Place(case.path, case.line), bool(why), why or NOT_REACHED)


def row_of(suite: str, result: CaseResult) -> CaseReport:
    """Return the report's row for a case. It has answers only if a reader will look at them."""
    case, base, head, outcome = result.case, result.base, result.head, result.outcome
    place, ran = Place(case.path, case.line), outcome != "skipped"
    row = CaseReport(suite, case.id, place, ran, result.why, outcome, tally(base), tally(head))
    if not ran:
        return row
    shown = _worst(head)
    failure = shown.grade if shown and not shown.passed else None
    row = replace(
        row,
        seconds=sum(trial.answer.seconds for trial in head),
        reason=_reason(failure, shown.answer) if shown and failure and failure.reason else None,
        turn=failure.turn if failure else None,
        unchanged=result.unchanged,
        forbidden=_forbidden(base, head) if failure and outcome != "regressed" else None,
        cause=result.cause,
        request_change=result.request_change,
        may_be_worse=result.may_be_worse,
        undecided=result.undecided is not None and outcome != "errored",
    )
    return row if outcome == "passing" or result.unchanged else with_answers(row, result)


def with_answers(row: CaseReport, result: CaseResult) -> CaseReport:
    """Return the row with the question, and an answer from each side."""
    base, shown = shown_trials(result)
    if shown is None or not shown.answer.id:
        return row
    return replace(
        row,
        question=as_text(result.case.stimulus.question),
        head_answer=_to_show(shown.answer),
        base_answer=_to_show(base.answer) if base else None,
    )


def shown_trials(result: CaseResult) -> tuple[Trial | None, Trial | None]:
    """Return the trial of the base and the trial of head that a reader should compare."""
    if (shown := _worst(result.head)) is None:
        return None, None
    # Trial n of head replays trial n of the base, so those two differ only by the change.
    paired = result.base[result.head.index(shown) :][:1] if shown.answer.model_calls else ()
    fullest = sorted(result.base, key=lambda trial: trial.answer.lacks_results)
    candidates = [*paired, *fullest]
    unlike = (trial for trial in candidates if trial.passed != shown.passed)
    return next(unlike, next(iter(candidates), None)), shown


def tally(trials: Sequence[Trial]) -> Tally | None:
    """Return the passes among the trials. A crash is a failure; an ungraded answer is left out."""
    counted = [trial.passed for trial in trials if trial.is_graded or trial.answer.error]
    return Tally.of(counted) if counted else None


def plain_outcome(trials: Sequence[Trial]) -> Outcome:
    """Return how a case stands by itself, with nothing to compare it with."""
    passes = sum(trial.passed for trial in trials)
    if not trials or case_status(passes, len(trials) - len(graded(trials)), len(trials)) == "error":
        return "errored"
    return "passing" if passes == len(trials) else "flaky" if passes else "failing"


def always_crashes(trials: Sequence[Trial]) -> bool:
    return bool(trials) and all(trial.answer.error for trial in trials)


def outcome_or_crash(trials: Sequence[Trial]) -> Outcome:
    """Return `plain_outcome`, except that a case which always crashes is failing."""
    return "failing" if always_crashes(trials) else plain_outcome(trials)


def mostly_pass(trials: Sequence[Trial]) -> bool:
    return Tally.of(trial.passed for trial in trials).most_passed


def first_error(trials: Iterable[Trial]) -> str:
    """Return why the first ungraded trial has no grade, or an empty string."""
    errors = (t.grade.reason for t in trials if t.grade and not t.is_graded)
    return without_passwords(next(errors, ""))


def pass_rate(tallies: Iterable[Tally | None]) -> Tally | None:
    """Return the cases that mostly pass, out of all. None if no case has a tally."""
    cases = list(tallies)
    return Tally.of(bool(each and each.most_passed) for each in cases) if any(cases) else None


def pass_rates(rows: Sequence[CaseReport]) -> tuple[Tally | None, Tally | None]:
    """Return the base's rate and head's, over the cases that they share, or else over head's."""
    shared = [row for row in rows if row.base]
    return pass_rate(r.base for r in shared), pass_rate(r.head for r in shared or rows)


def undecided(results: Iterable[CaseResult], reported: Sequence[Problem]) -> list[Problem]:
    """Return one problem for each cause of undecided cases, less those already `reported`."""
    shown = {problem.detail for problem in reported}
    by_cause: dict[Problem, list[str]] = defaultdict(list)
    for result in results:
        if (cause := result.undecided) and cause.detail not in shown - {""}:
            by_cause[cause].append(result.case.id)
    groups = sorted(by_cause.items(), key=lambda group: -len(group[1]))
    if rest := [case_id for _, ids in groups[_CAUSES_NAMED:] for case_id in ids]:
        groups[_CAUSES_NAMED:] = [(Problem("ungraded"), rest)]
    return [replace(cause, cases=tuple(dict.fromkeys(ids))) for cause, ids in groups]


def unless_mostly_crashes(results: list[CaseResult], others: int = 0) -> list[CaseResult]:
    """Return the results, with those that always crash made undecided if nearly all do.

    A few crashes are failures like any other. So many look like a missing key or service.
    `others` is the number of cases that did not run, and always crashed in the baseline.
    """

    def is_in_doubt(result: CaseResult) -> bool:
        return always_crashes(result.head) and result.outcome != "regressed"

    if sum(map(is_in_doubt, results)) + others < NEARLY_ALL * len(results):
        return results
    error = first_error(trial for each in results if is_in_doubt(each) for trial in each.head)
    problem = Problem("mostly crashes", error)
    return [
        dataclasses.replace(each, outcome="errored", undecided=problem)
        if is_in_doubt(each)
        else each
        for each in results
    ]


def _worst(trials: Sequence[Trial]) -> Trial | None:
    """Return the trial that a reader wants to see: a failure, else an error, else a pass."""
    others = [trial for trial in trials if trial.grade and not trial.passed]
    return next(iter(graded(others) or others or trials), None)


def _reason(failure: Grade, answer: Answer) -> Quoting:
    """Return why the trial failed. Where answers are withheld, it only names the check."""
    if failure.status == "error":
        which = "crashed or timed out" if answer.error else WITHHELD
    else:
        which = f"fails `{failure.check}`" if failure.check else WITHHELD
    return Quoting("", failure.reason, instead=which)


def _to_show(answer: Answer) -> Answer:
    """Return the answer without tool results, requests or logs, since a report is published."""
    calls = answer.tool_calls and tuple(ToolCall(call.name, call.args) for call in answer.calls)
    shown = Answer(answer.output, calls, error=answer.error, whole=answer.whole, id=answer.id)
    return abridged(without_passwords(replace(shown, turns=answer.turns, state=answer.state)))


def _forbidden(base: Sequence[Trial], head: Sequence[Trial]) -> str | None:
    """Return the first ban that head breaks and the base never does, in words."""

    def bans_broken(trials: Sequence[Trial]) -> list[str]:
        pairs = ((trial.grade, trial.answer) for trial in graded(trials))
        return [
            _reason(g, answer) for g, answer in pairs if g and (g.check or "").startswith(_BANS)
        ]

    before = bans_broken(base)
    return next((each for each in bans_broken(head) if base and each not in before), None)
