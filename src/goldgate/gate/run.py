"""`goldgate run`: ask the agent on disk anew, grade its answers and store them."""

import dataclasses

from msgspec.structs import replace

from goldgate.changes.detectors.paths import is_doc_or_test
from goldgate.changes.diff import find_changes
from goldgate.changes.surface import Surface
from goldgate.gate.plan import ALL_CASES, Choice
from goldgate.gate.record import OpenSuite, Recorder, open_suite, report_of
from goldgate.gate.results import Remarks, SuiteResult
from goldgate.gate.staleness import stale_build
from goldgate.gate.verdict import concluded
from goldgate.records.errors import UsageError
from goldgate.records.report import Problem, Report
from goldgate.records.tally import Tally
from goldgate.records.trials import Role
from goldgate.sampling.job import Job
from goldgate.sampling.session import open_session
from goldgate.suite.revision import load

_UNCOMMITTED = "--baseline: the agent has uncommitted changes; commit or stash them"


def run(
    job: Job,
    choice: Choice = ALL_CASES,
    *,
    limit: int | None = None,
    trials: int = 1,
    threshold: float | None = None,
    baseline: bool = False,
    batch: bool = False,
) -> Report:
    """Return the report of one run. On a clean commit the run becomes part of its baseline.

    With `baseline`, it is an error if it cannot. `threshold` is the pass rate below which it fails.
    """
    revision = load(job.on_disk, job.environment, job.config)
    chosen = choice.cases(revision, limit)

    async def work(name: str) -> SuiteResult:
        suite = await open_suite(session, name, chosen[name])
        return await _run_suite(suite, trials, baseline=baseline, batch=batch)

    with open_session(job, revision, trials) as session:
        results, totals = session.run_suites(chosen, work)
    return _with_verdict(report_of("run", revision, results, totals), threshold)


async def _run_suite(suite: OpenSuite, trials: int, *, baseline: bool, batch: bool) -> SuiteResult:
    job = suite.session.job
    role: Role = "local" if _edits_the_commit(job, suite.surface) else "baseline"
    if baseline and role == "local":
        raise UsageError(_UNCOMMITTED)
    recorder = Recorder(suite, role, suite.unfinished(role) if batch else (), strict=baseline)

    async def draw() -> None:
        if trials > 1 or not baseline:
            await recorder.sampler.draw(dict.fromkeys(suite.subjects, trials), batch=batch)
        if baseline:
            await recorder.draw_for_baseline(batch=batch)

    await recorder.attempt(draw())
    result = recorder.finish("asked for", crashes_fail=False)

    # Only now is it known which files the agent used.
    used = recorder.sampler.surface()
    stale, is_committed = stale_build(job.repo.root, used, None), _is_committed(job, used)
    if stale or not is_committed:
        recorder.sampler.mark_local(dirty=not is_committed)
    if baseline and not is_committed:
        raise UsageError(_UNCOMMITTED)
    return dataclasses.replace(result, remarks=result.remarks + Remarks(problems=stale))


def _edits_the_commit(job: Job, surface: Surface) -> bool:
    """Return whether the work tree is known, before the run, to hold another agent than its commit.

    An untracked file counts only once the agent has read it.
    """
    if not surface.tree.dirty:
        return False
    commit, own = job.repo.tree(surface.tree.sha), surface.settings.own_files
    edited = (path for path in commit.changed_paths(surface.tree) if path in commit.files)
    if any(path not in own and not is_doc_or_test(path) for path in edited):
        return True
    return not surface.suite.agent.is_observed and not _is_committed(job, surface)


def _is_committed(job: Job, surface: Surface) -> bool:
    """Return whether the agent on disk is the commit's."""
    if not surface.tree.dirty:
        return True
    commit = Surface(job.repo.tree(surface.tree.sha), surface.settings, surface.name)
    return not find_changes(commit.under(surface.footprint), surface)


def _with_verdict(report: Report, threshold: float | None) -> Report:
    rate = report.head_rate or Tally(0, len(report.cases))
    # Cases with errors get the benefit of the doubt here, and make the run inconclusive.
    at_best = rate.passed + len(report.having("errored"))
    if threshold is None or at_best >= threshold * rate.trials - 1e-9:
        return concluded(report, is_blocked=threshold is None and at_best < rate.trials)
    blocker = Problem.of("under threshold", threshold=f"{threshold:.1%}")
    return concluded(replace(report, blockers=[blocker]), is_blocked=True)
