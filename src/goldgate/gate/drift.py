"""A scheduled run: has the agent got worse while its files stayed the same?"""

import dataclasses
from functools import partial

from msgspec.structs import replace

from goldgate.changes.diff import outside_changes
from goldgate.evidence.rule import RECORDED_WITHOUT_RERUN, Ruling
from goldgate.gate.push import Accepted, Breakage, baseline_before
from goldgate.gate.record import Recorder, report_of
from goldgate.gate.results import Remarks, SuiteResult, plain_outcome
from goldgate.gate.verdict import concluded
from goldgate.records.report import Problem, Report
from goldgate.sampling.baseline import Baseline
from goldgate.sampling.grader import Subject
from goldgate.sampling.job import Job
from goldgate.sampling.rounds import Reference, settle
from goldgate.sampling.session import Session, open_session
from goldgate.suite.revision import load

RECOVERY_TRIALS = 3  # passes in a row that end a case's drift
_WHY = "scheduled"


def watch_drift(job: Job, *, batch: bool, accepted: Accepted = lambda *_: ()) -> Report:
    revision = load(job.on_disk, job.environment, job.config)
    # Drift is judged over the whole suite, so the job that merges does all of it.
    suites = [suite for suite in revision.cases if revision.active(suite) and not job.part]
    with open_session(job, revision) as session:
        watched, totals = session.carry_out_suites(
            suites, partial(_watch, session, batch=batch, accepted=accepted)
        )
    report = report_of("drift", revision, [result for result, _ in watched], totals)
    report = replace(report, base=next((commit for _, commit in watched if commit), None))
    fallen = report.having("drifted") or report.having("regressed")
    return concluded(report, is_blocked=bool(fallen or report.blockers))


async def _watch(
    session: Session, suite: str, batch: bool, accepted: Accepted
) -> tuple[SuiteResult, str | None]:
    """Also gives the commit of the baseline."""
    recorder = await Recorder.open(session, suite, session.rules.active(suite))
    baseline = recorder.stored
    recorder.begin("baseline", recorder.unfinished("baseline") if batch else (), strict=True)
    if not baseline.runs:
        return await _record_first(recorder, batch, accepted)

    then, rulings = Reference(), list[Ruling[Subject]]()

    async def compare() -> None:
        rulings.append(await _compare(recorder, baseline, then, batch))

    result = await recorder.carry_out(compare, _WHY, crashes_fail=True)
    if not rulings:
        return result, baseline.runs[0].git_sha
    (ruling,), drifted = rulings, set(recorder.sampler.run.drifted)
    cases = [
        dataclasses.replace(
            each,
            base=then.stored[subject],
            outcome="drifted"
            if each.case.id in drifted
            else ruling.outcomes.get(subject, each.outcome if subject in then.crashed else "new"),
        )
        for subject, each in zip(recorder.subjects, result.cases, strict=True)
    ]
    has_dropped = ruling.broad_drop and not drifted
    blockers = [Problem.of("broad drop", suite=suite, before="it did")] * has_dropped
    notes = [
        f"`{subject.case.id}` may have drifted; too few trials are stored."
        for subject in ruling.unsettled
        if ruling.outcomes[subject] != "errored"
    ]
    notes += outside_changes(baseline.runs[-1], recorder.tools, result.model)
    result = dataclasses.replace(result, cases=cases)
    return _remarked(result, blockers, notes), baseline.runs[0].git_sha


async def _record_first(
    recorder: Recorder, batch: bool, accepted: Accepted
) -> tuple[SuiteResult, str | None]:
    """No job ran for the push of this agent, so it is compared as that job would have."""
    then, since = baseline_before(recorder, None)
    breakage = Breakage(recorder, then, since, accepted)

    async def draw() -> None:
        await recorder.draw_for_baseline(batch=batch)
        await breakage.look_for()

    result = breakage.shown_in(await recorder.carry_out(draw, _WHY, crashes_fail=True))
    note = f"`{result.name}` had no baseline to compare with, so one was recorded."
    return _remarked(
        result, list(result.remarks.blockers), [note]
    ), since if breakage.is_found else None


async def _compare(
    recorder: Recorder, baseline: Baseline, then: Reference, batch: bool
) -> Ruling[Subject]:
    sampler, subjects = recorder.sampler, recorder.subjects
    await then.take(baseline, subjects, recorder.session.grader)
    # A check that waits will be held to this run's trials alone.
    checks = recorder.session.results.waiting(recorder.surface.name)
    unanswered = (check for check in checks if check.ran_at > baseline.runs[0].ran_at)
    awaited = {case_id for check in unanswered for case_id in check.waiting}
    wanted = {s: RECORDED_WITHOUT_RERUN if s.case.id in awaited else 1 for s in subjects}
    await sampler.draw(wanted, batch=batch)
    known = [subject for subject in subjects if subject.case.id in baseline.drifted]
    await sampler.draw_up_to(dict.fromkeys(known, RECOVERY_TRIALS))
    still = {s for s in known if plain_outcome(sampler.trials[s]) != "passing"}
    # The gate's own rule, with the stored trials as a base that cannot be run again.
    ruling = await settle([s for s in subjects if then.stored[s] and s not in still], then, sampler)
    fallen = (subject for subject, outcome in ruling.outcomes.items() if outcome == "regressed")
    sampler.run.drifted = sorted(subject.case.id for subject in still.union(fallen))
    return ruling


def _remarked(result: SuiteResult, blockers: list[Problem], notes: list[str]) -> SuiteResult:
    remarks = Remarks(blockers, result.remarks.problems, [*notes, *result.remarks.notes])
    return dataclasses.replace(result, remarks=remarks)
