"""Running a suite at one revision, as `run`, a push and the nightly job do, and storing the run."""

import statistics
from collections import defaultdict
from collections.abc import Awaitable, Iterable, Iterator, Sequence
from dataclasses import dataclass
from functools import cached_property
from itertools import takewhile
from typing import Literal, TypeVar

from msgspec.structs import replace

from goldgate.changes.surface import Surface
from goldgate.checks.lapses import failed_calls
from goldgate.evidence.rule import recording_asks
from goldgate.gate.results import (
    CaseResult,
    Remarks,
    SuiteResult,
    first_error,
    outcome_or_crash,
    plain_outcome,
    row_of,
    unless_mostly_crashes,
)
from goldgate.gate.verdict import with_results
from goldgate.judge.ladder import self_judging_note
from goldgate.records.answers import Answer
from goldgate.records.cases import Case
from goldgate.records.errors import BudgetSpent, ServiceDown
from goldgate.records.report import CaseScore, Problem, Report, ScoreMean, stopped_by
from goldgate.records.trials import Role, Run, Tools, mean_scores
from goldgate.sampling.baseline import Baseline, Recordings
from goldgate.sampling.grader import Subject
from goldgate.sampling.job import Totals
from goldgate.sampling.rounds import repeats, results_of
from goldgate.sampling.sampler import Sampler
from goldgate.sampling.session import Session
from goldgate.suite.health import health_notes, not_yet_given, tools_seen
from goldgate.suite.revision import Revision

T = TypeVar("T")


@dataclass(frozen=True)
class OpenSuite:
    """One suite at the session's revision, with the cases that are to run."""

    session: Session
    surface: Surface
    tools: Tools  # that its MCP servers list
    subjects: Sequence[Subject]

    @property
    def name(self) -> str:
        return self.surface.name

    @cached_property
    def baseline(self) -> Baseline:
        """What is already stored for this very agent."""
        return Baseline(self.runs("baseline"), len(self.session.rules.active(self.name)))

    def runs(self, role: Role) -> Iterator[Run]:
        return self.session.stored_runs.runs(self.surface, role, self.tools)

    def unfinished(self, role: Role) -> list[Run]:
        """Return the runs that were cut short since the last whole one."""
        return list(takewhile(lambda run: not run.complete, self.runs(role)))


async def open_suite(session: Session, name: str, cases: Sequence[Case]) -> OpenSuite:
    surface = surface_of(session.rules, name)
    tools = await session.tools_of(surface)
    runner = session.runner(surface.tree, surface.suite.agent)
    return OpenSuite(session, surface, tools, [session.grader.subject(c, runner) for c in cases])


def surface_of(revision: Revision, suite: str) -> Surface:
    """Return the suite's surface. Raises UsageError if its settings name a missing file."""
    surface = Surface(revision.tree, revision.settings, suite)
    surface.check_named_files()
    return surface


class Recorder:
    """Records one run of a suite. Draw its trials inside `attempt`, and then call `finish`."""

    def __init__(
        self,
        suite: OpenSuite,
        role: Role,
        earlier: Sequence[Run] = (),
        *,
        strict: bool,
        recordings: Recordings | None = None,
        always_save: bool = False,
    ) -> None:
        """The answers of the `earlier` runs are used before new ones.

        An answer from a server that may hold other code ends a `strict` run. It keeps any other
        run from being a baseline.
        """
        self.suite, self._role, self._strict = suite, role, strict
        self._notes: list[str] = []
        self._problems: list[Problem] = []
        session, surface = suite.session, suite.surface
        self._check_revision = session.revision_checker(surface)
        run = session.new_run(surface, role, suite.tools)
        if role == "baseline":  # its agent is the commit's, whatever else lies in the work tree
            run = replace(run, dirty=run.dirty and self._has_uncommitted_cases())
        paid = (batch for old in earlier if not old.complete for batch in old.batches)
        self.sampler = Sampler(
            session,
            surface,
            replace(run, batches=list(dict.fromkeys(paid))),
            session.runner(surface.tree, surface.suite.agent),
            earlier,
            check_answer=self._check_answer,
            recordings=recordings,
            isolation=suite.baseline.isolation,
            always_save=always_save,
        )

    async def attempt(self, drawing: Awaitable[T]) -> T | None:
        """Return the value of `drawing`, or None if an outage or the budget has ended it."""
        session = self.suite.session
        session.expect_costs_of(self.suite.baseline.trials)
        try:
            with session.ledger.needing(self.sampler.unpaid(self.suite.subjects, 1)):
                return await drawing
        except (ServiceDown, BudgetSpent) as error:
            self._problems = stopped_by(error)
            return None

    async def draw_for_baseline(self, *, batch: bool = False) -> None:
        """Draw as many trials as the evidence rule will want of a baseline."""
        trials, suite = self.sampler.trials, self.suite
        while more := recording_asks(
            {subject: results_of(trials[subject]) for subject in suite.subjects},
            base_can_run=suite.surface.suite.agent.base_can_run,
            repeats={subject for subject in suite.subjects if repeats(trials[subject])},
            trials=suite.session.rules.settings.gate.trials,
        ):
            await self.sampler.draw(more, batch=batch)

    def finish(self, why: str, *, crashes_fail: bool, drifted: Iterable[str] = ()) -> SuiteResult:
        """End the run, and return each case's result. `why` is the reason that the cases ran.

        With `crashes_fail`, a case that always crashes is failing, and not undecided.
        """
        session, sampler, name = self.suite.session, self.sampler, self.suite.name
        answers = sampler.answers
        notes = [*self._notes, *sampler.isolator.notes, *failed_calls(answers)]
        notes += sampler.runner.relay.notes(answers)
        results = []
        for subject in self.suite.subjects:
            trials = sampler.trials[subject]
            outcome = outcome_or_crash(trials) if crashes_fail else plain_outcome(trials)
            is_open = outcome == "errored" and not self._problems
            problem = Problem("ungraded", first_error(trials)) if is_open else None
            results.append(CaseResult(subject.case, why, outcome, (), trials, problem))
        if self._problems:
            return SuiteResult(name, results, Remarks(problems=self._problems, notes=notes))
        run = sampler.run()
        notes += self._mark_outage(run)
        notes += not_yet_given(session.stored_runs.store, self._health_notes(run))
        sampler.finish(complete=not session.grader.judge_down, drifted=drifted)
        results = unless_mostly_crashes(results) if crashes_fail else results
        return SuiteResult(name, results, Remarks(notes=notes), model=run.agent_model)

    def _check_answer(self, answer: Answer) -> None:
        try:
            self._check_revision(answer)
        except ServiceDown as error:
            if self._strict:
                raise
            if self._role == "baseline":
                self._role = "local"
                self.sampler.mark_local()
                self._notes.append(error.message.after("This run is no baseline: "))

    def _has_uncommitted_cases(self) -> bool:
        session, tree = self.suite.session, self.suite.surface.tree
        changed = session.job.repo.tree(tree.sha).changed_paths(tree)
        own = {session.rules.settings.path, *session.rules.read_from[self.suite.name]}
        return not own.isdisjoint(changed)

    def _mark_outage(self, run: Run) -> list[str]:
        """Keep a sudden collapse out of the baseline until a second run agrees. Return a note."""
        if run.role != "baseline" or not self.suite.baseline.has_collapsed_in(run):
            return []
        note = "Most cases that used to pass now fail, though the agent's files are the same. "
        if next(old for old in self.suite.runs("baseline") if old.complete).suspect:
            return [note + "The last run agrees, so this one starts a new baseline."]
        self.sampler.distrust_answers()
        return [note + "That looks like an outage, so this run stays out of the baseline."]

    def _health_notes(self, run: Run) -> list[str]:
        """Return reminders about the suite, such as tools that no case calls."""
        session, surface = self.suite.session, self.suite.surface
        judge, cases = session.rules.settings.judge, session.rules.active(surface.name)
        expectations = [subject.case.expectation for subject in self.suite.subjects]
        is_judged = any(each.is_judged for each in expectations)
        notes = [note] if is_judged and (note := self_judging_note(judge, run.agent_model)) else []
        if len(self.suite.subjects) < len(cases):
            return notes
        # A job's store starts empty, so it cannot know of a calibration; the gate runs those.
        unknowable = session.job.publish and surface.tree.read(judge.labels)
        has_verdicts = any(each.criteria for each in expectations)  # ratings are not calibrated
        key = session.grader.judge.key if has_verdicts and not unknowable else None
        store = session.stored_runs.store
        tools = tools_seen(store, run)
        return notes + health_notes(store, surface.name, cases, tools, judge_key=key)


def report_of(
    kind: Literal["run", "drift"],
    revision: Revision,
    results: Sequence[SuiteResult],
    totals: Totals,
) -> Report:
    """Return the report on runs of one revision, with no verdict yet."""
    report = Report(
        kind,
        revision.tree.sha,
        config=revision.settings.path,
        dirty=revision.tree.dirty,
        cases=[row_of(result.name, each) for result in results for each in result.cases],
        score_means=[mean for result in results for mean in _score_means(result)],
    )
    has_cases = any(map(revision.active, revision.cases))
    remarks = Remarks() if has_cases else Remarks(problems=[Problem("no cases")])
    return with_results(report, results, [remarks], totals)


def _score_means(suite: SuiteResult) -> Iterator[ScoreMean]:
    by_name = defaultdict(list)
    for result in suite.cases:
        grades = [trial.grade for trial in result.head if trial.grade]
        for name, mean in mean_scores(grade.scores for grade in grades).items():
            missed = sorted({text for grade in grades for text in grade.missed.get(name, ())})
            by_name[name].append(CaseScore(result.case.id, mean, tuple(missed)))
    for name, cases in sorted(by_name.items()):
        cases.sort(key=lambda case: case.mean)
        yield ScoreMean(suite.name, name, statistics.fmean(c.mean for c in cases), tuple(cases))
