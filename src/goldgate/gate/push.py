"""A push to a base branch: record its baseline, from what its pull request has paid for."""

import dataclasses
from functools import partial

from msgspec.structs import replace

from goldgate.evidence.case_rule import WATCHED_TRIALS
from goldgate.gate import rows
from goldgate.gate.breakage import Accepted, Breakage, baseline_before
from goldgate.gate.record import Recorder, report_of
from goldgate.gate.suite_result import SuiteResult
from goldgate.gate.verdict import concluded
from goldgate.git.tree import Tree
from goldgate.records.report import Problem, Report
from goldgate.sampling.baseline import Baseline, StoredTrials
from goldgate.sampling.job import Job
from goldgate.sampling.recordings import Recordings, from_runs
from goldgate.sampling.session import Session, open_session
from goldgate.suite.revision import load
from goldgate.suite.shards import share_of


def record_push(job: Job, before: Tree | None, accepted: Accepted = lambda *_: ()) -> Report:
    """It is red only for cases that have stopped passing since `before`, with no acceptance."""
    revision = load(job.on_disk, job.environment, job.config)
    suites = [suite for suite in revision.cases if revision.active(suite)]
    with open_session(job, revision) as session:
        work = partial(_record, session, before=before, accepted=accepted)
        recorded, totals = session.carry_out_suites(suites, work)
    report = report_of("run", revision, [result for result, _ in recorded], totals)
    report = replace(
        report,
        base=next((commit for _, commit in recorded if commit), None),
        base_rate=None,
        head_rate=rows.pass_rate(case.head for case in report.cases),
        problems=[*report.problems, *[Problem("baseline not stored")] * (not totals.published)],
    )
    is_broken = bool(report.having("regressed") or report.blockers)
    advises = is_broken and revision.settings.gate.mode == "advise"
    return concluded(replace(report, advises=advises), is_blocked=is_broken)


async def _record(
    session: Session, suite: str, before: Tree | None, accepted: Accepted
) -> tuple[SuiteResult, str | None]:
    """Also gives the commit of the baseline before, if something has broken since."""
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
        gated = results.gated(recorder.surface, recorder.tools)
        # Answers whose recordings have expired would leave later changes nothing to replay.
        is_kept = session.saver.answers
        earlier += (
            run for run in gated if not (is_kept and Baseline([run], size).lacks_recordings)
        )
        # Where the base branch has moved on since the pull request ran, most still replays.
        is_paid = all(map(StoredTrials(t for run in earlier for t in run.trials).of, cases))
        last = Baseline(results.newest_baselines(suite, recordings=not is_paid), size)
        pushes = [] if is_paid else from_runs(results.newest_gated(suite, recordings=True))
        recordings = Recordings(*([last.recordings] if last.any_pass else []), *pushes)
    recorder.begin("baseline", earlier, strict=True, recordings=recordings)
    recorder.sampler.run.drifted = sorted(stored.drifted)
    recorder.sampler.has_news |= not is_whole
    then, since = (Baseline(), None) if part else baseline_before(recorder, before)
    breakage = Breakage(recorder, then, since, accepted)

    async def draw() -> None:
        await _draw(recorder, last)
        await breakage.look_for()

    result = await recorder.carry_out(draw, "for the baseline", crashes_fail=True)
    if not recorder.sampler.has_news:
        why = "already in the baseline"
        known = [dataclasses.replace(each, why=why, outcome="skipped") for each in result.cases]
        result = dataclasses.replace(result, cases=known)
    return breakage.shown_in(result), then.runs[0].git_sha if breakage.is_found else None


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
