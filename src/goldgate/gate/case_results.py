"""Reading each case's result off a comparison that has ended."""

from dataclasses import replace

from goldgate.evidence.rule import NEARLY_ALL, Ruling
from goldgate.gate.comparison import Comparison
from goldgate.gate.results import (
    NOT_REACHED,
    CaseResult,
    always_crashes,
    first_error,
    outcome_or_crash,
    plain_outcome,
)
from goldgate.records.report import Outcome, Problem
from goldgate.records.trials import Trial
from goldgate.sampling.grader import Subject


def case_results(
    sides: Comparison, ruling: Ruling[Subject] | None
) -> tuple[list[CaseResult], dict[str, CaseResult]]:
    """Head's chosen cases, and the base's versions by head's id. With no ruling, it ended early."""

    def result(case_id: str, subject: Subject) -> CaseResult:
        found = _result(sides, subject, sides.why.get(case_id), ruling)
        return replace(found, base_unedited=_base_unedited(sides, case_id))

    chosen = {id_: s for id_, s in sides.subjects.items() if sides.suite.is_chosen(id_)}
    own = [result(*item) for item in chosen.items()]
    held = {case_id: result(case_id, subject) for case_id, subject in sides.held.items()}
    # A case that no change reaches counts as the baseline found it.
    spared = sum(s in sides.base.crashed and id_ not in sides.why for id_, s in chosen.items())
    return (unless_mostly_crashes(own, spared) if ruling else own), held


def unless_mostly_crashes(results: list[CaseResult], others: int = 0) -> list[CaseResult]:
    """A few crashes are failures like any other. So many look like a missing key or service."""

    def is_in_doubt(result: CaseResult) -> bool:
        return always_crashes(result.head) and result.outcome != "regressed"

    if sum(map(is_in_doubt, results)) + others < NEARLY_ALL * len(results):
        return results
    error = first_error(trial for each in results if is_in_doubt(each) for trial in each.head)
    problem = Problem("mostly crashes", error)
    return [
        replace(each, outcome="errored", undecided=problem) if is_in_doubt(each) else each
        for each in results
    ]


def _base_unedited(sides: Comparison, case_id: str) -> list[Trial]:
    if held := sides.held.get(case_id):
        return sides.base.all_trials(held)
    old = sides.suite.base_cases.get(case_id)
    return sides.base.baseline.of(old) if old and case_id in sides.suite.edited else []


def _result(
    sides: Comparison, subject: Subject, why: str | None, ruling: Ruling[Subject] | None
) -> CaseResult:
    case, compares = subject.case, sides.suite.compares
    base, head = sides.base.all_trials(subject), sides.head.trials.get(subject, [])
    if why is None:
        return CaseResult(case, NOT_REACHED, "skipped", base, base)
    if not compares and subject in sides.shared:
        # The agent is the same, so either side's answers speak for both.
        base, head = base or head, head or base
    if ruling is None:
        passes = plain_outcome(head) == "passing"
        return CaseResult(case, why, "passing" if passes else "errored", base, head)
    if replayed := sides.replayed.get(subject):
        outcome = _or_drifted(replayed.outcome, sides, subject)
        head = base if replayed.unchanged else head
        return CaseResult(case, why, outcome, base, head, unchanged=replayed.unchanged)
    if subject in ruling.outcomes:
        return _weighed(CaseResult(case, why, "errored", base, head), sides, subject, ruling)
    outcome = outcome_or_crash(head)
    if outcome == "errored":
        problem = Problem("ungraded", first_error(head) or "no answer")
        return CaseResult(case, why, outcome, base, head, problem)
    return CaseResult(case, why, outcome if subject in sides.shared else "new", base, head)


def _weighed(
    result: CaseResult, sides: Comparison, subject: Subject, ruling: Ruling[Subject]
) -> CaseResult:
    outcome, live = ruling.outcomes[subject], sides.base.trials(subject)[1]
    if cause := ruling.unsettled.get(subject):
        cause = sides.excuses.why_waiting if cause == "waits for the base" else cause
        problem = Problem(cause, first_error([*result.head, *live]))
        return replace(result, outcome=outcome, undecided=problem)
    if (outcome := _or_drifted(outcome, sides, subject)) == "drifted":
        return replace(result, outcome=outcome, base=live or result.base)
    return replace(result, outcome=outcome, may_be_worse=subject in ruling.unsure)


def _or_drifted(outcome: Outcome, sides: Comparison, subject: Subject) -> Outcome:
    is_known_drift = outcome == "failing" and subject.case.id in sides.base.baseline.drifted
    return "drifted" if is_known_drift else outcome
