"""A scheduled run: has the agent got worse while its files stayed the same?"""

from functools import partial

from goldgate.gate import rows
from goldgate.gate.recording import Recording
from goldgate.gate.run import open_session, surface_of
from goldgate.records.report import Report
from goldgate.sampling import servers
from goldgate.sampling.baseline import Baseline
from goldgate.sampling.job import Job
from goldgate.sampling.rounds import Yardstick, settle
from goldgate.sampling.session import Session
from goldgate.suite.revision import load

RECOVERY_TRIALS = 3  # passes in a row that end a case's drift


def watch_drift(job: Job, *, batch: bool) -> Report:
    revision = load(job.on_disk, job.environment, job.config)
    session = open_session(job, revision)
    report = session.report
    report.kind = "drift"
    # Drift is judged over the whole suite, so the job that merges does all of it.
    suites = [suite for suite in revision.cases if revision.active(suite) and not job.part]
    session.carry_out(partial(_watch, session, suite, batch) for suite in suites)
    shared = [case for case in report.cases if case.base]
    report.base_rate = rows.pass_rate(case.base for case in shared)
    report.head_rate = rows.pass_rate(case.head for case in shared or report.cases)
    drifting = report.having("drifted") or report.blockers
    report.conclude(blocked=bool(drifting))
    return report


async def _watch(session: Session, suite: str, batch: bool) -> None:
    surface, report = surface_of(session.rules, suite), session.report
    recording = Recording(session, surface, session.rules.active(suite), "scheduled")
    await recording.list_tools()
    baseline = recording.stored()
    recording.begin("baseline", recording.unfinished("baseline") if batch else (), strict=True)
    if not baseline.runs:
        report.notes.append(f"`{suite}` had no baseline to compare with, so one was recorded.")
        await recording.draw_for_baseline(batch=batch)
        recording.finish()
        return
    then = Yardstick()
    await then.take(baseline, recording.subjects.values(), session.grader)
    await recording.draw(dict.fromkeys(recording.subjects, 1), batch=batch)
    still = await _still_drifted(recording, baseline)
    # The gate's own rule, with the stored trials as a base that cannot be run again.
    weighed = [
        s for name, s in recording.subjects.items() if then.stored[name] and name not in still
    ]
    ruling = await settle(weighed, then, recording.sampler)
    drifted = still | {name for name, outcome in ruling.outcomes.items() if outcome == "regressed"}
    recording.sampler.run.drifted = sorted(drifted)
    recording.finish()
    for name, subject in recording.subjects.items():
        outcome = "drifted" if name in drifted else ruling.outcomes.get(name, "new")
        trials = recording.sampler.trials[name]
        rows.fill(recording.rows[name], subject.case, outcome, then.stored[name], trials)
    if ruling.broad_drop and not drifted:
        report.blockers.append(f"The suite `{suite}` as a whole passes less often than it did.")
    if unsure := [name for name in ruling.unsettled if ruling.outcomes[name] != "errored"]:
        report.notes.append(f"{rows.named(unsure)} may have drifted; too few trials are stored.")
    report.base = baseline.runs[0].git_sha
    report.notes += servers.outside_changes(
        baseline.runs[-1], recording.tools, recording.sampler.model
    )


async def _still_drifted(recording: Recording, baseline: Baseline) -> set[str]:
    names = baseline.drifted & recording.subjects.keys()
    await recording.draw(dict.fromkeys(sorted(names), RECOVERY_TRIALS - 1))
    return {name for name in names if recording.rows[name].outcome != "passing"}
