"""What a comparison came to: each case's result, and the remarks on the suite as a whole."""

from collections.abc import Iterable, Mapping, Sequence
from dataclasses import dataclass, replace

from goldgate.checks.lapses import failed_calls
from goldgate.evidence.rule import CASE_BAR, Ruling
from goldgate.evidence.statistics import p_value
from goldgate.gate.excuses import WAITS
from goldgate.gate.replay import Replayed
from goldgate.gate.results import (
    NOT_REACHED,
    CaseResult,
    Remarks,
    SuiteResult,
    first_error,
    outcome_or_crash,
    plain_outcome,
    unless_mostly_crashes,
)
from goldgate.gate.sides import Sides
from goldgate.gate.staleness import stale_build, unobserved_build_notes
from goldgate.gate.subjects import Subjects
from goldgate.judge.ladder import self_judging_note
from goldgate.records.report import Outcome, Problem, Undecided
from goldgate.records.tally import Tally
from goldgate.records.trials import Trial, strictest
from goldgate.sampling.grader import Subject
from goldgate.sampling.scores import Scores

_SOUND = 0.9  # the pass rate of a base that load does not harm
_CONTRADICTED = "The live model and replay disagreed, so every case was run live."
_LESS_SAFE = (
    "The base needs no such care, so this change may have made the agent unsafe when it serves "
    "several calls at once, or made it keep state from one call to the next."
)


@dataclass(frozen=True)
class Decision:
    """How each compared case was decided: by the evidence rule, or by replay."""

    ruling: Ruling[Subject]
    replayed: Mapping[Subject, Replayed]
    why_waiting: Undecided  # what to report of a case that waits for a run of the base branch
    notes: Sequence[str]


def case_results(
    sides: Sides, subjects: Subjects, decision: Decision | None
) -> tuple[list[CaseResult], dict[str, CaseResult]]:
    """Return the results of head's chosen cases, and those of the base's versions by head's id.

    With no decision, the comparison ended early.
    """

    def result(case_id: str, subject: Subject) -> CaseResult:
        found = _result(sides, subjects, subject, subjects.why.get(case_id), decision)
        return replace(found, base_unedited=_base_unedited(sides, subjects, case_id))

    chosen = {id_: s for id_, s in subjects.of_head.items() if sides.suite.is_chosen(id_)}
    own = [result(*item) for item in chosen.items()]
    base_versions = {id_: result(id_, subject) for id_, subject in subjects.base_versions.items()}
    # A case that did not run counts as the baseline found it.
    crashed = sum(s in sides.base.crashed and id_ not in subjects.why for id_, s in chosen.items())
    return (unless_mostly_crashes(own, crashed) if decision else own), base_versions


def cut_short(
    sides: Sides,
    subjects: Subjects,
    scores: Scores,
    notes: Sequence[str],
    problems: Sequence[Problem],
) -> SuiteResult:
    """Return what is known of a suite whose comparison the `problems` have ended early."""
    cases, _ = case_results(sides, subjects, None)
    remarks = Remarks(problems=problems, notes=notes) + _on_the_trials(sides, subjects)
    return SuiteResult(sides.name, cases, remarks, scores=scores.changes(sides.name))


def remarks_on(
    sides: Sides,
    subjects: Subjects,
    decision: Decision,
    scores: Scores,
    cases: Sequence[CaseResult],
    base_versions: Mapping[str, CaseResult],
    doubt: Problem | None,
) -> Remarks:
    """Return the blockers, problems and notes that are about no one case.

    `doubt` is why the comparison as a whole cannot be trusted.
    """
    suite, ruling = sides.suite, decision.ruling
    blockers, problems, notes = [], [], sides.base.outside_changes()
    # When most cases are named, that the whole has dropped is no further news.
    regressed = sum(each.outcome == "regressed" for each in cases)
    if ruling.broad_drop and 2 * regressed < len(ruling.outcomes):
        blockers.append(Problem.of("broad drop", suite=sides.name, before="on the base"))

    # An undecided case already makes the check inconclusive, and says why more exactly.
    is_explained = any(each.undecided for each in (*cases, *base_versions.values()))
    if doubt and (doubt.cases or not is_explained):
        problems.append(doubt)
    if suite.base and suite.changes:
        root, changed = sides.session.job.repo.root, {change.path for change in suite.changes}
        problems += stale_build(root, sides.head.surface(), changed, suite.base.footprint)
        notes += unobserved_build_notes(root, sides.head.surface(), changed)
    if not is_explained and (ungraded := _ungraded_more(sides, ruling.outcomes)):
        problems.append(ungraded)
    if not is_explained and (ids := scores.without_base()):
        problems.append(Problem("no baseline", cases=tuple(ids)))

    # `run` gives this reminder once. A check gives it only where it may be this change's doing.
    is_judged = any(case.expectation.is_judged for case in suite.cases)
    note = self_judging_note(sides.session.rules.settings.judge, sides.head.model)
    if is_judged and note and (not suite.base or suite.has_change("model")):
        notes.append(note)
    for measure, is_known in scores.unmeasured():
        if is_known:
            problems.append(Problem.of("not measured", suite=sides.name, measure=measure))
        else:
            notes.append(
                f"`max_growth` did not apply to `{measure}` in `{sides.name}`, as it is unknown."
            )
    return _on_the_trials(sides, subjects) + Remarks(blockers, problems, notes)


def _result(
    sides: Sides, subjects: Subjects, subject: Subject, why: str | None, decision: Decision | None
) -> CaseResult:
    case, is_shared = subject.case, subject in subjects.shared
    base, head = sides.base.all_trials(subject), sides.head.trials.get(subject, [])
    if why is None:
        return CaseResult(case, NOT_REACHED, "skipped", base, base)
    if is_shared and not sides.suite.compares:
        # The agent is the same, so either side's answers stand for both.
        base, head = base or head, head or base
    if decision is None:
        passes = plain_outcome(head) == "passing"
        return CaseResult(case, why, "passing" if passes else "errored", base, head)
    if replayed := decision.replayed.get(subject):
        outcome = _or_drifted(replayed.outcome, sides, subject)
        head = base if replayed.unchanged else head
        return CaseResult(case, why, outcome, base, head, unchanged=replayed.unchanged)
    if ruled := decision.ruling.outcomes.get(subject):
        return _as_ruled(CaseResult(case, why, ruled, base, head), sides, subject, decision)
    outcome = outcome_or_crash(head)
    if outcome == "errored":
        problem = Problem("ungraded", first_error(head) or "no answer")
        return CaseResult(case, why, outcome, base, head, problem)
    return CaseResult(case, why, outcome if is_shared else "new", base, head)


def _as_ruled(result: CaseResult, sides: Sides, subject: Subject, decision: Decision) -> CaseResult:
    live = sides.base.trials(subject).live
    if cause := decision.ruling.undecided.get(subject):
        code = decision.why_waiting if cause == WAITS else cause
        return replace(result, undecided=Problem(code, first_error([*result.head, *live])))
    if _or_drifted(result.outcome, sides, subject) == "drifted":
        return replace(result, outcome="drifted", base=live or result.base)
    return replace(result, may_be_worse=subject in decision.ruling.may_be_worse)


def _or_drifted(outcome: Outcome, sides: Sides, subject: Subject) -> Outcome:
    return "drifted" if outcome == "failing" and subject.case.id in sides.base.drifted else outcome


def _base_unedited(sides: Sides, subjects: Subjects, case_id: str) -> list[Trial]:
    """Return an edited case's trials on the base, graded as the base has the case."""
    if version := subjects.base_versions.get(case_id):
        return sides.base.all_trials(version)
    old = sides.suite.base_cases.get(case_id)
    return sides.base.baseline.of(old) if old and case_id in sides.suite.edited else []


def _on_the_trials(sides: Sides, subjects: Subjects) -> Remarks:
    """Return notes on how the trials went, which hold whether or not there is a decision."""
    head, answers = sides.head, sides.head.answers
    notes = [_CONTRADICTED] if head.recordings.are_distrusted else []
    notes += [*failed_calls(answers), *head.isolator.notes]
    if _needs_more_isolation(sides, subjects):
        notes.append(_LESS_SAFE)
    notes += sides.base.notes
    return Remarks(notes=notes, unseen_calls=head.runner.relay.notes(answers))


def _needs_more_isolation(sides: Sides, subjects: Subjects) -> bool:
    """Return whether new code needs its trials kept further apart than a healthy base does."""
    of_base, of_head = sides.base.runner.isolation, sides.head.isolator.isolation
    if not sides.suite.has_change("code", "config") or strictest([of_base, of_head]) == of_base:
        return False
    trials = (trial for subject in subjects.shared for trial in sides.base.all_trials(subject))
    return Tally.of(trial.passed for trial in trials).rate >= _SOUND


def _ungraded_more(sides: Sides, weighed: Iterable[Subject]) -> Problem | None:
    """Return a problem if significantly more of head's answers than the base's got no grade.

    A custom check that raises on bad answers must not leave only the good ones to be counted.
    """

    def share_graded(trials: Iterable[Trial], more: int = 0) -> Tally:
        return Tally.of([*(t.is_graded for t in trials if not t.answer.error), *[False] * more])

    base, head = sides.base, sides.head.trials
    pairs = {
        s: (share_graded(base.all_trials(s), base.ungraded[s]), share_graded(head[s]))
        for s in weighed
    }
    if p_value(pairs.values()) > CASE_BAR:
        return None
    worse = [subject for subject, (old, new) in pairs.items() if new.rate < old.rate]
    error = first_error(t for s in worse for t in head[s] if not t.answer.error)
    return Problem("ungraded more", error, tuple(dict.fromkeys(s.case.id for s in worse)))
