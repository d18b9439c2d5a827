"""A scheduled run: has the agent got worse while its files stayed the same?"""

import dataclasses
from functools import partial
from typing import NamedTuple

from msgspec.structs import replace

from goldgate.changes.diff import outside_changes
from goldgate.evidence.rule import RECORDED_WITHOUT_RERUN, Ruling
from goldgate.gate.push import (
    Accepted,
    Breakage,
    Compared,
    baseline_before,
    find_breakage,
    with_breakage,
)
from goldgate.gate.record import OpenSuite, Recorder, open_suite, report_of
from goldgate.gate.results import Remarks, SuiteResult, plain_outcome
from goldgate.gate.verdict import concluded
from goldgate.records.report import Problem, Report
from goldgate.sampling.grader import Subject
from goldgate.sampling.job import Job
from goldgate.sampling.rounds import Reference, settle
from goldgate.sampling.session import Session, open_session
from goldgate.suite.revision import load

RECOVERY_TRIALS = 3  # passes in a row that end a case's drift
_WHY = "scheduled"


class _Drift(NamedTuple):
    then: Reference  # the baseline's trials
    ruling: Ruling[Subject]
    drifted: set[str]  # ids


def watch_drift(job: Job, *, batch: bool, accepted: Accepted = lambda *_: ()) -> Report:
    """Return a report that is red if cases which the baseline passes now fail."""
    revision = load(job.on_disk, job.environment, job.config)
    # Drift is judged over the whole suite, so the job that merges does all of it.
    suites = [suite for suite in revision.cases if revision.active(suite) and not job.part]
    with open_session(job, revision) as session:
        work = partial(_watch, session, batch=batch, accepted=accepted)
        watched, totals = session.run_suites(suites, work)
    report = report_of("drift", revision, [each.result for each in watched], totals)
    report = replace(report, base=next((each.commit for each in watched if each.commit), None))
    fallen = report.having("drifted") or report.having("regressed")
    return concluded(report, is_blocked=bool(fallen or report.blockers))


async def _watch(session: Session, name: str, batch: bool, accepted: Accepted) -> Compared:
    suite = await open_suite(session, name, session.rules.active(name))
    earlier = suite.unfinished("baseline") if batch else ()
    # Saved even if it needs no new answer, or the same ones would serve every later night.
    recorder = Recorder(suite, "baseline", earlier, strict=True, always_save=bool(earlier))
    if not suite.baseline.runs:
        return await _record_first(recorder, batch, accepted)
    drift = await recorder.attempt(_find_drift(recorder, batch))
    result = recorder.finish(_WHY, crashes_fail=True, drifted=drift.drifted if drift else ())
    if drift:
        result = _with_drift(result, suite, drift)
    return Compared(result, suite.baseline.runs[0].git_sha)


async def _record_first(recorder: Recorder, batch: bool, accepted: Accepted) -> Compared:
    """Record the baseline of an agent whose push had no job, and compare as that job would have."""
    suite = recorder.suite
    then, since = baseline_before(suite, None)

    async def draw() -> Breakage | None:
        await recorder.draw_for_baseline(batch=batch)
        return await find_breakage(recorder, then, since, accepted)

    breakage = await recorder.attempt(draw())
    result = recorder.finish(_WHY, crashes_fail=True)
    if breakage:
        result = with_breakage(result, suite, breakage)
    note = f"`{suite.name}` had no baseline to compare with, so one was recorded."
    result = dataclasses.replace(result, remarks=Remarks(notes=[note]) + result.remarks)
    return Compared(result, since if breakage else None)


async def _find_drift(recorder: Recorder, batch: bool) -> _Drift:
    """Ask every case anew, and apply the evidence rule with the baseline as the base."""
    suite, sampler, then = recorder.suite, recorder.sampler, Reference()
    baseline, subjects = suite.baseline, suite.subjects
    await then.load(baseline, subjects, suite.session.grader)
    # A check that waits will be held to this run's trials alone, so its cases get more.
    checks = suite.session.stored_runs.waiting(suite.name)
    unanswered = (check for check in checks if check.ran_at > baseline.runs[0].ran_at)
    awaited = {case_id for check in unanswered for case_id in check.waiting}
    wanted = {s: RECORDED_WITHOUT_RERUN if s.case.id in awaited else 1 for s in subjects}
    await sampler.draw(wanted, batch=batch)

    known = [subject for subject in subjects if subject.case.id in baseline.drifted]
    await sampler.draw_up_to(dict.fromkeys(known, RECOVERY_TRIALS))
    still = {s for s in known if plain_outcome(sampler.trials[s]) != "passing"}
    ruling = await settle([s for s in subjects if then.stored[s] and s not in still], then, sampler)
    fallen = (subject for subject, outcome in ruling.outcomes.items() if outcome == "regressed")
    return _Drift(then, ruling, {subject.case.id for subject in still.union(fallen)})


def _with_drift(result: SuiteResult, suite: OpenSuite, drift: _Drift) -> SuiteResult:
    """Return the result with each case's baseline trials, and its outcome against them."""
    then, ruling, drifted = drift
    cases = []
    for subject, each in zip(suite.subjects, result.cases, strict=True):
        outcome = ruling.outcomes.get(subject, each.outcome if subject in then.crashed else "new")
        outcome = "drifted" if each.case.id in drifted else outcome
        cases.append(dataclasses.replace(each, base=then.stored[subject], outcome=outcome))
    blockers = []
    if ruling.broad_drop and not drifted:
        blockers.append(Problem.of("broad drop", suite=suite.name, before="it did"))
    notes = [
        f"`{subject.case.id}` may have drifted; too few trials are stored."
        for subject in ruling.undecided
        if ruling.outcomes[subject] != "errored"
    ]
    # Against the oldest pooled run, so that a change stays in view while it may explain a drift.
    notes += outside_changes(suite.baseline.runs[-1], suite.tools, result.model)
    remarks = Remarks(blockers, notes=notes) + result.remarks
    return dataclasses.replace(result, cases=cases, remarks=remarks)
