"""`goldgate run`: ask the agent on disk anew, grade its answers and store them."""

from collections.abc import Collection
from functools import partial

from goldgate.changes.surface import Surface
from goldgate.config import fields
from goldgate.gate import rows
from goldgate.gate.plan import may_be_read
from goldgate.gate.recording import Recording
from goldgate.records.cases import Case
from goldgate.records.errors import UsageError
from goldgate.records.report import Report
from goldgate.records.tally import Tally
from goldgate.records.trials import Role
from goldgate.sampling.job import Job
from goldgate.sampling.session import Session
from goldgate.suite.revision import Revision, load


def run(
    job: Job,
    *,
    tags: Collection[str] = (),
    ids: Collection[str] = (),
    limit: int | None = None,
    trials: int = 1,
    threshold: float | None = None,
    baseline: bool = False,
    batch: bool = False,
) -> Report:
    revision = load(job.on_disk, job.environment, job.config)
    chosen = choose_cases(revision, tags, ids, limit)
    session = open_session(job, revision, trials)

    async def work(suite: str) -> None:
        surface = surface_of(revision, suite)
        role: Role = "baseline" if _is_committed(job, surface) else "local"
        if baseline and role == "local":
            raise UsageError("--baseline: the agent has uncommitted changes; commit or stash them")
        recording = Recording(session, surface, chosen[suite], "asked for")
        await recording.list_tools()
        recording.begin(role, recording.unfinished(role) if batch else (), strict=baseline)
        if trials > 1 or not baseline:
            await recording.draw(dict.fromkeys(recording.subjects, trials), batch=batch)
        if baseline:
            await recording.draw_for_baseline(batch=batch)
        recording.finish()

    session.carry_out(partial(work, suite) for suite in chosen)
    _decide(session.report, threshold)
    return session.report


def open_session(job: Job, revision: Revision, trials: int = 1) -> Session:
    """For a command that looks at one revision, which sets its own rules."""
    tree = revision.tree
    report = Report("run", tree.sha, config=job.config, dirty=tree.dirty)
    cases = sum(len(revision.active(suite)) for suite in revision.cases)
    if not cases:
        report.problems.append("there is no case to run; add one, or complete a draft")
    return Session(job, revision, report, cases * trials)


def surface_of(revision: Revision, suite: str) -> Surface:
    surface = Surface(revision.tree, revision.settings, suite)
    surface.check_named_files()
    return surface


def choose_cases(
    revision: Revision,
    tags: Collection[str] = (),
    ids: Collection[str] = (),
    limit: int | None = None,
) -> dict[str, list[Case]]:
    """By suite: the cases with any of the tags or ids, or all of them if neither is given."""
    everything = [(suite, case) for suite in revision.cases for case in revision.active(suite)]
    _require("id", ids, {case.id for _, case in everything})
    _require("tag", tags, {tag for _, case in everything for tag in case.tags})
    wanted = [
        (suite, case)
        for suite, case in everything
        if not (tags or ids) or case.id in ids or set(tags).intersection(case.tags)
    ]
    chosen: dict[str, list[Case]] = {}
    for suite, case in wanted[:limit]:
        chosen.setdefault(suite, []).append(case)
    return chosen


def _require(noun: str, given: Collection[str], known: set[str]) -> None:
    for name in given:
        if name not in known:
            advice = fields.advice(name, known, "drafts are not run")
            raise UsageError(f'no case has the {noun} "{name}"; {advice}')


def _is_committed(job: Job, surface: Surface) -> bool:
    """Whether the agent on disk is the commit's. Stray files that it cannot read do not count."""
    if not surface.tree.dirty:
        return True
    commit = job.repo.tree(surface.tree.sha)
    tracked = {path for path in commit.changed_paths(surface.tree) if path in commit.files}
    cases = {path for suite in surface.settings.suites.values() for path in suite.cases}
    if any(map(may_be_read, tracked - cases)):
        return False
    return Surface(commit, surface.settings, surface.name).fingerprint == surface.fingerprint


def _decide(report: Report, threshold: float | None) -> None:
    report.head_rate = rows.pass_rate(case.head for case in report.cases)
    rate = report.head_rate or Tally(0, len(report.cases))
    # Cases with errors get the benefit of the doubt here, and make the run inconclusive below.
    at_best = rate.passed + len(report.having("errored"))
    if threshold is None:
        failed = at_best < rate.trials
    elif failed := at_best < threshold * rate.trials - 1e-9:
        report.blockers.append(f"The pass rate is under the threshold of {threshold:.1%}.")
    report.conclude(blocked=failed)
