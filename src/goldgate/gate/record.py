"""Running suites at one revision, with nothing to compare them with, and storing the runs."""

import statistics
from collections import defaultdict
from collections.abc import Awaitable, Callable, Iterator, Sequence
from functools import cached_property
from itertools import takewhile
from typing import Literal

from goldgate.changes.surface import Surface
from goldgate.checks.lapses import failed_calls
from goldgate.evidence.rule import recording_asks
from goldgate.gate.case_results import unless_mostly_crashes
from goldgate.gate.results import (
    CaseResult,
    Remarks,
    SuiteResult,
    first_error,
    outcome_or_crash,
    plain_outcome,
    row_of,
)
from goldgate.gate.verdict import with_results
from goldgate.judge.ladder import self_judging_note
from goldgate.records.answers import Answer
from goldgate.records.cases import Case
from goldgate.records.errors import BudgetSpent, ServiceDown
from goldgate.records.report import CaseScore, Problem, Report, ScoreMean, stopped_by
from goldgate.records.trials import Role, Run, Tools, mean_scores
from goldgate.sampling.baseline import Baseline, Recordings
from goldgate.sampling.job import Totals
from goldgate.sampling.rounds import repeats, results_of
from goldgate.sampling.sampler import Sampler
from goldgate.sampling.session import Session
from goldgate.suite.health import health_notes, not_yet_given, tools_seen
from goldgate.suite.revision import Revision


def surface_of(revision: Revision, suite: str) -> Surface:
    surface = Surface(revision.tree, revision.settings, suite)
    surface.check_named_files()
    return surface


def report_of(
    kind: Literal["run", "drift"],
    revision: Revision,
    results: Sequence[SuiteResult],
    totals: Totals,
) -> Report:
    """With no verdict yet."""
    cases = [row_of(result.name, each) for result in results for each in result.cases]
    means = [mean for result in results for mean in _score_means(result)]
    tree = revision.tree
    report = Report(
        kind,
        tree.sha,
        config=revision.settings.path,
        dirty=tree.dirty,
        cases=cases,
        score_means=means,
    )
    has_cases = any(map(revision.active, revision.cases))
    return with_results(
        report, results, [Remarks(problems=[Problem("no cases")] * (not has_cases))], totals
    )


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


class Recorder:
    """One suite's run. Make it with `open`, then `begin`, and draw inside `carry_out`."""

    def __init__(
        self, session: Session, surface: Surface, cases: Sequence[Case], tools: Tools
    ) -> None:
        self.session, self.surface, self.tools = session, surface, tools
        self._runner = session.runner(surface.tree, surface.suite.agent)
        self.subjects = [session.grader.subject(case, self._runner) for case in cases]
        self._suite_cases = session.rules.active(surface.name)
        self._notes: list[str] = []
        self.sampler: Sampler

    @classmethod
    async def open(cls, session: Session, suite: str, cases: Sequence[Case]) -> "Recorder":
        surface = surface_of(session.rules, suite)
        return cls(session, surface, cases, await session.tools_of(surface))

    @cached_property
    def stored(self) -> Baseline:
        runs = self.session.results.runs(self.surface, "baseline", self.tools)
        return Baseline(runs, len(self._suite_cases))

    def unfinished(self, role: Role) -> list[Run]:
        """The runs that were cut short since the last whole one."""
        runs = self.session.results.runs(self.surface, role, self.tools)
        return list(takewhile(lambda run: not run.complete, runs))

    def begin(
        self,
        role: Role,
        earlier: Sequence[Run] = (),
        *,
        strict: bool,
        recordings: Recordings | None = None,
    ) -> None:
        """A server that may hold other code ends a `strict` run. Any other is just no baseline."""
        run = self.session.new_run(self.surface, role, self.tools)
        if role == "baseline":  # its agent is the commit's, whatever else lies in the work tree
            run.dirty = run.dirty and self._has_uncommitted_cases()
        paid = (batch for old in earlier if not old.complete for batch in old.batches)
        run.batches = list(dict.fromkeys(paid))
        refuse = self.session.vetter(self.surface)

        def vet(answer: Answer) -> None:
            try:
                refuse(answer)
            except ServiceDown as error:
                if strict:
                    raise
                if run.role == "baseline":
                    run.role = "local"
                    self._notes.append(error.message.after("This run is no baseline: "))

        self.sampler = Sampler(
            self.session,
            run,
            self._runner,
            earlier,
            vet=vet,
            recordings=recordings,
            isolation=self.stored.isolation,
        )

    async def draw_for_baseline(self, *, batch: bool = False) -> None:
        """As many trials as the evidence rule will want of a baseline."""
        trials = self.sampler.trials
        while more := recording_asks(
            {subject: results_of(trials[subject]) for subject in self.subjects},
            base_can_run=self.surface.suite.agent.base_can_run,
            repeats={subject for subject in self.subjects if repeats(trials[subject])},
            trials=self.session.rules.settings.gate.trials,
        ):
            await self.sampler.draw(more, batch=batch)

    async def carry_out(
        self, draw: Callable[[], Awaitable[object]], why: str, *, crashes_fail: bool
    ) -> SuiteResult:
        """With `crashes_fail`, a case that always crashes is failing, and not undecided."""
        name, problems = self.surface.name, list[Problem]()
        self.session.expect_as_in(self.stored.trials)
        try:
            with self.session.ledger.needing(self.sampler.unpaid(self.subjects, 1)):
                await draw()
        except (ServiceDown, BudgetSpent) as error:
            problems = stopped_by(error)
        answers = [trial.answer for own in self.sampler.trials.values() for trial in own]
        self._notes += [
            *self.sampler.load.notes,
            *failed_calls(answers),
            *self.sampler.runner.relay.notes(answers),
        ]
        results = []
        for subject in self.subjects:
            trials = self.sampler.trials[subject]
            outcome = outcome_or_crash(trials) if crashes_fail else plain_outcome(trials)
            is_open = outcome == "errored" and not problems
            problem = Problem("ungraded", first_error(trials)) if is_open else None
            results.append(CaseResult(subject.case, why, outcome, (), trials, problem))
        if problems:
            return SuiteResult(name, results, Remarks(problems=problems, notes=self._notes))
        run = self.sampler.snapshot()
        reminders = not_yet_given(self.session.results.store, self._health_notes(run))
        notes = [*self._notes, *self._mark_outage(run), *reminders]
        run.complete = not self.session.grader.judge_down
        results = unless_mostly_crashes(results) if crashes_fail else results
        return SuiteResult(name, results, Remarks(notes=notes), model=run.agent_model)

    def _has_uncommitted_cases(self) -> bool:
        rules, tree = self.session.rules, self.surface.tree
        changed = self.session.job.repo.tree(tree.sha).changed_paths(tree)
        return not {rules.settings.path, *rules.read_from[self.surface.name]}.isdisjoint(changed)

    def _mark_outage(self, run: Run) -> list[str]:
        if run.role != "baseline" or not self.stored.collapsed_in(run):
            return []
        runs = self.session.results.runs(self.surface, "baseline", self.tools)
        run.suspect = not next(old for old in runs if old.complete).suspect
        return [
            "Most cases that used to pass now fail, though the agent's files are the same. "
            + (
                "That looks like an outage, so this run stays out of the baseline."
                if run.suspect
                else "The last run agrees, so this one starts a new baseline."
            )
        ]

    def _health_notes(self, run: Run) -> list[str]:
        session, surface, cases = self.session, self.surface, self._suite_cases
        judge = session.rules.settings.judge
        expectations = [subject.case.expectation for subject in self.subjects]
        is_judged = any(each.is_judged for each in expectations)
        notes = [note] if is_judged and (note := self_judging_note(judge, run.agent_model)) else []
        if len(self.subjects) < len(cases):
            return notes
        # A job's store starts empty, so it cannot know of a calibration; the gate runs those.
        unknowable = session.job.publish and surface.tree.read(judge.labels)
        has_verdicts = any(each.criteria for each in expectations)  # ratings are not calibrated
        key = session.grader.judge.key if has_verdicts and not unknowable else None
        store = session.results.store
        tools = tools_seen(store, run)
        return notes + health_notes(store, surface.name, cases, tools, judge_key=key)
