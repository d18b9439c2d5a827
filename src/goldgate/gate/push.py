"""A push to a base branch: record its baseline, from what its pull request has paid for."""

import contextlib
import dataclasses
from collections.abc import Callable, Collection
from functools import partial

from msgspec.structs import replace

from goldgate.evidence.case_rule import WATCHED_TRIALS
from goldgate.gate import rows
from goldgate.gate.plan import make_plan
from goldgate.gate.record import Recorder, report_of
from goldgate.gate.suite_result import SuiteResult
from goldgate.gate.verdict import concluded
from goldgate.git.tree import Tree
from goldgate.records.errors import UsageError
from goldgate.records.problems import Problem
from goldgate.records.report import Report
from goldgate.sampling.baseline import Baseline, graded
from goldgate.sampling.job import Job
from goldgate.sampling.recordings import Recordings, from_runs
from goldgate.sampling.session import Session, open_session
from goldgate.sampling.shards import share_of
from goldgate.suite.revision import load

_IDS_NAMED = 5

# Given the pull requests whose checks ran this very agent, it returns those among them, and among
# the pull requests that the push has merged, whose last verdict was an accepted one.
Accepted = Callable[[Collection[int]], Collection[int]]


def record_push(job: Job, before: Tree | None, accepted: Accepted = lambda _: ()) -> Report:
    """Failing cases are no reason for red here: they are what the baseline has to know."""
    revision = load(job.on_disk, job.environment, job.config)
    suites = [suite for suite in revision.cases if revision.active(suite)]
    with open_session(job, revision) as session:
        results, totals = session.carry_out(partial(_record, session, s, before) for s in suites)
    report = report_of("run", revision, results, totals)
    if not totals.published:
        report = replace(report, problems=[*report.problems, Problem("baseline not stored")])
    return concluded(report, is_blocked=False)


async def _record(session: Session, suite: str, before: Tree | None) -> SuiteResult:
    cases, results = session.rules.active(suite), session.results
    size = len(cases)
    if part := session.job.part:
        mine = share_of({case.id: 0.0 for case in cases}, part)
        cases = [case for case in cases if case.id in mine]
    recorder = await Recorder.open(session, suite, cases)
    stored = recorder.stored
    # Only what the baseline lacks is asked for. One in which nothing passes is asked again.
    earlier = [*(stored.runs if stored.any_pass else []), *recorder.unfinished("baseline")]
    is_whole = all(run.complete for run in earlier) and all(map(stored.of, cases))
    recordings, last = Recordings(), Baseline()
    if not is_whole and (stored.any_pass or not stored.runs):
        earlier += results.gated(recorder.surface, recorder.tools)
        last = Baseline(results.newest_baselines(suite), size)
        # Where the base branch has moved on since the pull request ran, most still replays.
        pushes = from_runs(results.newest_gated(suite))
        recordings = Recordings(*([last.recordings] if last.any_pass else []), *pushes)
    recorder.begin("baseline", earlier, strict=True, recordings=recordings)
    recorder.sampler.run.drifted = sorted(stored.drifted)
    recorder.sampler.has_news |= not is_whole
    draw = partial(_draw, recorder, last)
    result = await recorder.carry_out(draw, "for the baseline", crashes_fail=True)
    if not recorder.sampler.has_news:
        why = "already in the baseline"
        known = [dataclasses.replace(each, why=why, outcome="skipped") for each in result.cases]
        return dataclasses.replace(result, cases=known)
    notes = list(result.remarks.notes)
    with contextlib.suppress(UsageError):
        notes += _left_out_by_scopes(session, recorder, before) if before else []
    return dataclasses.replace(result, remarks=dataclasses.replace(result.remarks, notes=notes))


async def _draw(recorder: Recorder, last: Baseline) -> None:
    """A case begins to fail in the baseline only by live trials."""
    sampler = recorder.sampler
    await recorder.draw_for_baseline()
    fallen = [
        subject
        for subject, own in sampler.trials.items()
        if rows.mostly_pass(last.of(subject.case)) and not rows.mostly_pass(own)
    ]
    if await sampler.go_live(fallen):
        await recorder.draw_for_baseline()
    # So that the next change has a recording for each trial that it needs.
    critical = (subject for subject in recorder.subjects if subject.case.critical)
    await sampler.draw_up_to(dict.fromkeys(critical, WATCHED_TRIALS))


def _left_out_by_scopes(session: Session, recorder: Recorder, before: Tree) -> list[str]:
    if not recorder.surface.suite.scopes:
        return []
    plan = make_plan(session.job, session.results, before, recorder.surface.tree)
    suite = next(suite for suite in plan.suites if suite.head.name == recorder.surface.name)
    if suite.base is None or not suite.changes:
        return []
    old, planned = session.results.baseline(suite.base, len(suite.cases)), suite.select(dict).why
    missed = []
    for subject in recorder.subjects:
        then, now = graded(old.of(subject.case)), graded(recorder.sampler.trials[subject])
        fell = then and now and all(t.passed for t in then) and not any(t.passed for t in now)
        if fell and subject.case.id not in planned:
            missed.append(f"`{subject.case.id}`")
    if not missed:
        return []
    return [
        f"{', '.join(missed[:_IDS_NAMED])}{' and others' * (len(missed) > _IDS_NAMED)} passed "
        "before this push and now always fail, though a plan narrowed by `scopes` left them out; "
        "widen the `scopes`, or tag them `smoke`."
    ]
