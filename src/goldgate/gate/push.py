"""A push to a base branch: record its baseline, from what its pull request has paid for."""

import contextlib
import dataclasses
from collections.abc import Callable, Collection
from functools import partial

from msgspec.structs import replace

from goldgate.changes.surface import Surface
from goldgate.evidence.rule import WATCHED_TRIALS
from goldgate.gate.record import Recorder, report_of
from goldgate.gate.results import SuiteResult, mostly_pass, pass_rate
from goldgate.gate.verdict import concluded
from goldgate.git.tree import Tree
from goldgate.records.errors import UsageError
from goldgate.records.report import Problem, Report
from goldgate.sampling.baseline import Baseline, Recordings, StoredTrials, from_runs
from goldgate.sampling.grader import Subject
from goldgate.sampling.job import Job
from goldgate.sampling.rounds import Reference, settle
from goldgate.sampling.session import Session, open_session
from goldgate.suite.revision import load, load_base
from goldgate.suite.shards import share_of

# What a push has broken, as when two pull requests that each passed do harm together.


# Given the pull requests whose checks ran this very agent, it returns those among them, and among
# the pull requests merged since the given commit, whose last verdict was an accepted one.
Accepted = Callable[[Collection[int], str | None], Collection[int]]


_MAY_BE_DRIFT = (
    "The commit before was not run again. If these commits cannot have done this, the model or a "
    "service has drifted since its baseline."
)


def baseline_before(recorder: Recorder, before: Tree | None) -> tuple[Baseline, str | None]:
    """That of the commit before the push or, if its job left none, the branch's newest.

    It is empty if the push has left the agent as it was. Also gives the commit that it stands for.
    """
    session, name, size = recorder.session, recorder.surface.name, len(recorder.subjects)
    own = {run.id for run in recorder.stored.runs}
    found, since = Baseline(), before.sha if before else None
    with contextlib.suppress(UsageError):  # the push may be what mends its settings
        old = load_base(before, session.rules) if before else None
        if old and name in old.cases:
            found = session.results.baseline(Surface(old.tree, old.settings, name), size)
    if not found.runs:
        branch, commit = session.job.branch, recorder.surface.tree.sha
        runs = session.results.newest_baselines(name)
        again = {run.id for run in runs if run.id in own and run.git_sha == commit}  # a re-run
        runs = [run for run in runs if run.branch == branch and run.id not in again]
        found = Baseline((run for run in runs if run.fingerprint == runs[0].fingerprint), size)
        since = found.runs[0].git_sha if found.runs else since
    return (Baseline() if any(run.id in own for run in found.runs) else found), since


class Breakage:
    def __init__(
        self, recorder: Recorder, then: Baseline, since: str | None, accepted: Accepted
    ) -> None:
        self._recorder, self._baseline, self._accepted = recorder, then, accepted
        self._since, self._then = since, Reference()
        self._broken: set[Subject] = set()
        self._has_dropped = False

    @property
    def is_found(self) -> bool:
        return bool(self._broken) or self._has_dropped

    async def look_for(self) -> None:
        """By the gate's own rule, with the older trials as a base that cannot be run again."""
        recorder, then, sampler = self._recorder, self._then, self._recorder.sampler
        await then.take(self._baseline, recorder.subjects, recorder.session.grader)
        subjects = [subject for subject in recorder.subjects if then.stored[subject]]
        if all(trial.passed for subject in subjects for trial in sampler.trials[subject]):
            return
        known, is_accepted = self._known()
        ruling = await settle([s for s in subjects if s.case.id not in known], then, sampler)
        self._broken = {s for s, outcome in ruling.outcomes.items() if outcome == "regressed"}
        # Such a case passed, and has now failed or crashed many times in a row.
        causes = ("thin baseline", "mostly crashes")
        self._broken |= {s for s, cause in ruling.unsettled.items() if cause in causes}
        self._has_dropped = ruling.broad_drop and not self._broken and not is_accepted

    def shown_in(self, result: SuiteResult) -> SuiteResult:
        cases = [
            dataclasses.replace(each, outcome="regressed", base=self._then.stored[subject])
            if subject in self._broken
            else each
            for subject, each in zip(self._recorder.subjects, result.cases, strict=True)
        ]
        drop = Problem.of("broad drop", suite=result.name, before="before this push")
        notes = [*[_MAY_BE_DRIFT] * self.is_found, *result.remarks.notes]
        remarks = dataclasses.replace(
            result.remarks, blockers=[drop] * self._has_dropped, notes=notes
        )
        return dataclasses.replace(result, cases=cases, remarks=remarks)

    def _known(self) -> tuple[set[str], bool]:
        """The cases that a check saw drift or that were accepted, and whether any check was."""
        recorder, results = self._recorder, self._recorder.session.results
        name, gated = recorder.surface.name, results.gated(recorder.surface, recorder.tools)
        newer = [r for r in results.newest_gated(name) if r.ran_at > self._baseline.runs[0].ran_at]
        known = {case_id for run in (*gated, *newer) for case_id in run.drifted}
        numbers = self._accepted({r.pull_request for r in gated if r.pull_request}, self._since)
        for number in numbers:
            own = {s: results.of_pull_request(s, number) for s in recorder.session.rules.cases}
            if not any(own.values()):  # as of a fork, so nothing says what was accepted
                return {subject.case.id for subject in recorder.subjects}, True
            last = [run for run in own[name] if run.complete and not run.shard][:1]
            for run in (*last, *(run for run in gated if run.pull_request == number)):
                known.update(run.regressed, run.unsure)
        return known, bool(numbers)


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
        head_rate=pass_rate(case.head for case in report.cases),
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
        if mostly_pass(last.of(subject.case)) and not mostly_pass(own)
    ]
    if await sampler.go_live(fallen):
        await recorder.draw_for_baseline()
    # So that the next change has a recording for each trial that it needs.
    critical = (subject for subject in recorder.subjects if subject.case.critical)
    await sampler.draw_up_to(dict.fromkeys(critical, WATCHED_TRIALS))
