"""A push to a base branch: record its baseline, and say what a narrowed plan let through."""

import contextlib
from functools import partial

from goldgate.gate import rows
from goldgate.gate.plan import survey
from goldgate.gate.recording import Recording
from goldgate.gate.run import open_session, surface_of
from goldgate.git.tree import Tree
from goldgate.records.errors import UsageError
from goldgate.records.report import Report
from goldgate.sampling.baseline import graded, passed
from goldgate.sampling.job import Job
from goldgate.sampling.session import Session
from goldgate.sampling.shards import share_of
from goldgate.suite.revision import load


def record_push(job: Job, before: Tree | None) -> Report:
    """Failing cases are no reason for red here: they are what the baseline has to know."""
    revision = load(job.on_disk, job.environment, job.config)
    session = open_session(job, revision)
    suites = [suite for suite in revision.cases if revision.active(suite)]
    session.carry_out(partial(_record, session, suite, before) for suite in suites)
    report = session.report
    if not session.published:
        report.problems.append("the baseline did not reach the results branch")
    report.head_rate = rows.pass_rate(case.head for case in report.cases)
    report.conclude(blocked=False)
    return report


async def _record(session: Session, suite: str, before: Tree | None) -> None:
    cases = session.rules.active(suite)
    if part := session.job.part:
        mine = share_of({case.id: 0.0 for case in cases}, part)
        cases = [case for case in cases if case.id in mine]
    recording = Recording(session, surface_of(session.rules, suite), cases, "for the baseline")
    await recording.list_tools()
    stored = recording.stored()
    # Only what the baseline lacks is asked for. One in which nothing passes is asked again.
    earlier = [*(stored.runs if stored.any_pass else []), *recording.unfinished("baseline")]
    recording.begin("baseline", earlier, strict=True)
    recording.sampler.run.drifted = sorted(stored.drifted)
    await recording.draw_for_baseline()
    recording.sampler.has_news |= not all(run.complete for run in earlier)
    recording.finish()
    if not recording.sampler.has_news:
        for row in recording.rows.values():
            row.selected, row.why = False, "already in the baseline"
    elif before:
        with contextlib.suppress(UsageError):
            _note_misses(session, recording, before)


def _note_misses(session: Session, recording: Recording, before: Tree) -> None:
    found = survey(session.job, before, recording.surface.tree, everything=False)
    suite = next(suite for suite in found.suites if suite.head.name == recording.surface.name)
    if suite.base is None or not suite.changes:
        return
    old = session.results.baseline(suite.base, len(suite.cases))
    planned = suite.choose(lambda: old.seen(suite.cases)).why
    missed = []
    for name, subject in recording.subjects.items():
        then, now = graded(old.of(subject.case)), graded(recording.sampler.trials[name])
        if name not in planned and then and now and all(map(passed, then)) > any(map(passed, now)):
            missed.append(name)
    if missed:
        session.report.notes.append(
            f"{rows.named(missed)} passed before this push and now always fail, though a narrowed "
            "plan would have left them out; widen the `scopes`, or tag them `smoke`."
        )
