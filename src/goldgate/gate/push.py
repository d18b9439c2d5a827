"""A push to a base branch: record its baseline, and say what it has broken.

Most answers come from the pull request, which has paid for them. A push can still break a case, as
when two pull requests that each passed do harm together.
"""

import contextlib
import dataclasses
from collections.abc import Callable, Collection, Mapping, Sequence
from functools import partial
from typing import NamedTuple

from msgspec.structs import replace

from goldgate.changes.surface import Surface
from goldgate.evidence.rule import WATCHED_TRIALS
from goldgate.gate.record import OpenSuite, Recorder, open_suite, report_of
from goldgate.gate.results import Remarks, SuiteResult, mostly_pass, pass_rate
from goldgate.gate.verdict import concluded
from goldgate.git.tree import Tree
from goldgate.records.errors import UsageError
from goldgate.records.report import Problem, Report
from goldgate.records.trials import Trial
from goldgate.sampling.baseline import Baseline, Recordings, StoredTrials, from_runs
from goldgate.sampling.grader import Subject
from goldgate.sampling.job import Job
from goldgate.sampling.rounds import Reference, settle
from goldgate.sampling.session import Session, open_session
from goldgate.suite.revision import load, load_base
from goldgate.suite.shards import share_of

# Given the pull requests whose checks ran this very agent, it returns those among them, and among
# the pull requests merged since the given commit, whose last verdict was an accepted one.
Accepted = Callable[[Collection[int], str | None], Collection[int]]

_MAY_BE_DRIFT = (
    "The commit before was not run again. If these commits cannot have done this, the model or a "
    "service has drifted since its baseline."
)


class Compared(NamedTuple):
    """A suite's result, and the commit that it was compared with if the report should name one."""

    result: SuiteResult
    commit: str | None


class Breakage(NamedTuple):
    """What has stopped passing since an earlier baseline."""

    broken: Mapping[Subject, Sequence[Trial]]  # each with its trials in that baseline
    has_dropped: bool  # the suite as a whole, with no case to name


def record_push(job: Job, before: Tree | None, accepted: Accepted = lambda *_: ()) -> Report:
    """Return a report that is red if cases have stopped passing since `before`, unaccepted."""
    revision = load(job.on_disk, job.environment, job.config)
    suites = [suite for suite in revision.cases if revision.active(suite)]
    with open_session(job, revision) as session:
        work = partial(_record, session, before=before, accepted=accepted)
        recorded, totals = session.run_suites(suites, work)
    report = report_of("run", revision, [each.result for each in recorded], totals)
    unstored = [] if totals.published else [Problem("baseline not stored")]
    is_broken = bool(report.having("regressed") or report.blockers)
    report = replace(
        report,
        base=next((each.commit for each in recorded if each.commit), None),
        base_rate=None,
        head_rate=pass_rate(case.head for case in report.cases),
        problems=[*report.problems, *unstored],
        advises=is_broken and revision.settings.gate.mode == "advise",
    )
    return concluded(report, is_blocked=is_broken)


async def _record(session: Session, name: str, before: Tree | None, accepted: Accepted) -> Compared:
    cases = session.rules.active(name)
    if part := session.job.part:
        mine = share_of({case.id: 0.0 for case in cases}, part)
        cases = [case for case in cases if case.id in mine]
    suite = await open_suite(session, name, cases)
    recorder, last = _recorder(suite)
    then, since = (Baseline(), None) if part else baseline_before(suite, before)

    async def draw() -> Breakage | None:
        await _draw(recorder, last)
        return await find_breakage(recorder, then, since, accepted)

    breakage = await recorder.attempt(draw())
    result = recorder.finish("for the baseline", crashes_fail=True, drifted=suite.baseline.drifted)
    if not recorder.sampler.is_worth_saving:
        why = "already in the baseline"
        known = [dataclasses.replace(each, why=why, outcome="skipped") for each in result.cases]
        result = dataclasses.replace(result, cases=known)
    if not breakage:
        return Compared(result, None)
    return Compared(with_breakage(result, suite, breakage), then.runs[0].git_sha)


def _recorder(suite: OpenSuite) -> tuple[Recorder, Baseline]:
    """Return a recorder that asks only for what is not paid for, and the branch's last baseline."""
    session, stored = suite.session, suite.baseline
    runs, size = session.stored_runs, len(session.rules.active(suite.name))
    cases = [subject.case for subject in suite.subjects]
    # A baseline in which nothing passes is asked again.
    earlier = [*(stored.runs if stored.any_pass else []), *suite.unfinished("baseline")]
    is_whole = all(run.complete for run in earlier) and all(map(stored.of, cases))
    recordings, last = Recordings(), Baseline()
    if not is_whole and (stored.any_pass or not stored.runs):
        for run in runs.gated(suite.surface, suite.tools):
            # Answers whose recordings have expired would leave later changes nothing to replay.
            if not (session.saver.answers and Baseline([run], size).lacks_recordings):
                earlier.append(run)
        # Where the base branch has moved on since the pull request ran, most still replays.
        is_paid = all(map(StoredTrials(t for run in earlier for t in run.trials).of, cases))
        last = Baseline(runs.newest_baselines(suite.name, recordings=not is_paid), size)
        pushes = [] if is_paid else from_runs(runs.newest_gated(suite.name, recordings=True))
        recordings = Recordings(*([last.recordings] if last.any_pass else []), *pushes)
    recorder = Recorder(
        suite, "baseline", earlier, strict=True, recordings=recordings, always_save=not is_whole
    )
    return recorder, last


async def _draw(recorder: Recorder, last: Baseline) -> None:
    sampler = recorder.sampler
    await recorder.draw_for_baseline()
    # A case begins to fail in the baseline only by live trials.
    fallen = [
        subject
        for subject, own in sampler.trials.items()
        if mostly_pass(last.of(subject.case)) and not mostly_pass(own)
    ]
    if await sampler.go_live(fallen):
        await recorder.draw_for_baseline()
    # So that the next change has a recording for each trial that it needs.
    critical = (subject for subject in recorder.suite.subjects if subject.case.critical)
    await sampler.draw_up_to(dict.fromkeys(critical, WATCHED_TRIALS))


def baseline_before(suite: OpenSuite, before: Tree | None) -> tuple[Baseline, str | None]:
    """Return the baseline that a push is compared with, and the commit that it stands for.

    It is that of the commit `before` or, if that job left none, the branch's newest. It is empty
    if the push has left the agent as it was.
    """
    session, name, size = suite.session, suite.name, len(suite.subjects)
    own = {run.id for run in suite.baseline.runs}
    found, since = Baseline(), before.sha if before else None
    with contextlib.suppress(UsageError):  # the push may be what mends its settings
        old = load_base(before, session.rules) if before else None
        if old and name in old.cases:
            found = session.stored_runs.baseline(Surface(old.tree, old.settings, name), size)
    if not found.runs:
        branch, commit = session.job.branch, suite.surface.tree.sha
        runs = session.stored_runs.newest_baselines(name)
        again = {run.id for run in runs if run.id in own and run.git_sha == commit}  # a re-run
        runs = [run for run in runs if run.branch == branch and run.id not in again]
        found = Baseline((run for run in runs if run.fingerprint == runs[0].fingerprint), size)
        since = found.runs[0].git_sha if found.runs else since
    return (Baseline() if any(run.id in own for run in found.runs) else found), since


async def find_breakage(
    recorder: Recorder, before: Baseline, since: str | None, accepted: Accepted
) -> Breakage | None:
    """Return what the run does worse than the baseline `before`, if anything.

    It uses the evidence rule, with the older trials as a base that cannot be run again.
    """
    suite, sampler, then = recorder.suite, recorder.sampler, Reference()
    await then.load(before, suite.subjects, suite.session.grader)
    subjects = [subject for subject in suite.subjects if then.stored[subject]]
    if all(trial.passed for subject in subjects for trial in sampler.trials[subject]):
        return None
    known, is_accepted = _known_failures(suite, before, since, accepted)
    ruling = await settle([s for s in subjects if s.case.id not in known], then, sampler)
    broken = {
        subject: then.stored[subject]
        for subject, outcome in ruling.outcomes.items()
        # With these causes a case passed, and has now failed or crashed many times in a row.
        if outcome == "regressed"
        or ruling.undecided.get(subject) in ("thin baseline", "mostly crashes")
    }
    has_dropped = ruling.broad_drop and not broken and not is_accepted
    return Breakage(broken, has_dropped) if broken or has_dropped else None


def with_breakage(result: SuiteResult, suite: OpenSuite, breakage: Breakage) -> SuiteResult:
    """Return the result with the broken cases marked as regressed."""
    cases = [
        dataclasses.replace(each, outcome="regressed", base=breakage.broken[subject])
        if subject in breakage.broken
        else each
        for subject, each in zip(suite.subjects, result.cases, strict=True)
    ]
    drop = Problem.of("broad drop", suite=result.name, before="before this push")
    remarks = Remarks([drop] if breakage.has_dropped else [], notes=[_MAY_BE_DRIFT])
    return dataclasses.replace(result, cases=cases, remarks=remarks + result.remarks)


def _known_failures(
    suite: OpenSuite, before: Baseline, since: str | None, accepted: Accepted
) -> tuple[set[str], bool]:
    """Return the ids of the cases that drifted or were accepted, and whether any check was."""
    stored, name = suite.session.stored_runs, suite.name
    gated = stored.gated(suite.surface, suite.tools)
    newer = [run for run in stored.newest_gated(name) if run.ran_at > before.runs[0].ran_at]
    known = {case_id for run in (*gated, *newer) for case_id in run.drifted}
    numbers = accepted({run.pull_request for run in gated if run.pull_request}, since)
    for number in numbers:
        own = {each: stored.of_pull_request(each, number) for each in suite.session.rules.cases}
        if not any(own.values()):  # as of a fork, so nothing says what was accepted
            return {subject.case.id for subject in suite.subjects}, True
        last = [run for run in own[name] if run.complete and not run.shard][:1]
        for run in (*last, *(run for run in gated if run.pull_request == number)):
            known.update(run.regressed, run.unsure)
    return known, bool(numbers)
