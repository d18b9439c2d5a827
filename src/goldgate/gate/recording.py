"""Running a suite at one revision, with nothing to compare it with, and storing the run."""

from collections.abc import Sequence
from itertools import takewhile

from goldgate.changes.surface import Surface
from goldgate.evidence.rule import recording_asks
from goldgate.gate import rows
from goldgate.gate.health import health_notes
from goldgate.records.answers import Answer
from goldgate.records.cases import Case
from goldgate.records.errors import ServiceDown
from goldgate.records.report import CaseReport, Place
from goldgate.records.trials import Role, Run
from goldgate.sampling import servers
from goldgate.sampling.baseline import Baseline
from goldgate.sampling.sampler import Sampler
from goldgate.sampling.session import Session
from goldgate.sampling.stored_runs import Tools


class Recording:
    def __init__(self, session: Session, surface: Surface, cases: Sequence[Case], why: str) -> None:
        self.session, self.surface = session, surface
        self._runner = session.runner(surface.tree, surface.suite.agent)
        self.subjects = {case.id: session.grader.subject(case, self._runner) for case in cases}
        path = surface.suite.cases_file
        self.rows = {
            case.id: CaseReport(surface.name, case.id, Place(path, case.line), True, why, "errored")
            for case in cases
        }
        session.report.cases += self.rows.values()
        self.tools: Tools = {}
        self.sampler: Sampler

    async def list_tools(self) -> None:
        self.tools = await servers.tools_of(self.session, self.surface)

    def stored(self) -> Baseline:
        runs = self.session.results.runs(self.surface, "baseline", self.tools)
        return Baseline(runs, len(self.session.rules.active(self.surface.name)))

    def unfinished(self, role: Role) -> list[Run]:
        """The runs that were cut short since the last whole one."""
        runs = self.session.results.runs(self.surface, role, self.tools)
        return list(takewhile(lambda run: not run.complete, runs))

    def begin(self, role: Role, earlier: Sequence[Run] = (), *, strict: bool) -> None:
        """A server that may hold other code ends a `strict` run. Any other is just no baseline."""
        run, refuse = (
            self.session.new_run(self.surface, role, self.tools),
            self.session.vet(self.surface),
        )
        run.batches = [
            *dict.fromkeys(id for old in earlier if not old.complete for id in old.batches)
        ]

        def vet(answer: Answer) -> None:
            try:
                refuse(answer)
            except ServiceDown as error:
                if strict:
                    raise
                if run.role == "baseline":
                    run.role = "local"
                    self.session.report.notes.append(f"This run is no baseline: {error}")

        self.sampler = Sampler(self.session, run, self._runner, earlier, vet)

    async def draw(self, counts: dict[str, int], *, batch: bool = False) -> None:
        wanted = {self.subjects[name]: count for name, count in counts.items()}
        try:
            await self.sampler.draw(wanted, batch=batch)
        finally:
            for name, subject in self.subjects.items():
                trials = self.sampler.trials[name]
                rows.fill(self.rows[name], subject.case, rows.plain_outcome(trials), [], trials)

    async def draw_for_baseline(self, *, batch: bool = False) -> None:
        """As many trials as the evidence rule will want of a baseline."""
        trials = self.sampler.trials
        while more := recording_asks(
            {name: rows.results_of(trials[name]) for name in self.subjects},
            base_can_run=self.surface.suite.agent.base_can_run,
            repeats={name for name in self.subjects if rows.repeats(trials[name])},
        ):
            await self.draw(more, batch=batch)

    def finish(self) -> None:
        report, run = self.session.report, self.sampler.snapshot()
        if run.role == "baseline":
            self._look_for_outage(run)
        errors = {
            name: row.reason or "" for name, row in self.rows.items() if row.outcome == "errored"
        }
        judge_down = self.session.grader.judge_down
        report.problems += rows.not_evaluated(errors, judge_down)
        run.complete = not judge_down
        self.session.note_model(run.agent_model, (s.case for s in self.subjects.values()))
        self._note_health()

    def _look_for_outage(self, run: Run) -> None:
        if not self.stored().collapsed_in(run):
            return
        runs = self.session.results.runs(self.surface, "baseline", self.tools)
        run.suspect = not next(old for old in runs if old.complete).suspect
        self.session.report.notes.append(
            "Most cases that used to pass now fail, though the agent's files are the same. "
            + (
                "That looks like an outage, so this run stays out of the baseline."
                if run.suspect
                else "The last run agrees, so this one starts a new baseline."
            )
        )

    def _note_health(self) -> None:
        session, surface = self.session, self.surface
        cases, judge = session.rules.active(surface.name), session.rules.settings.judge
        judged = any(case.expectation.criteria for case in cases)
        if len(self.subjects) == len(cases):
            # A job's store starts empty, so it cannot know of a calibration; the gate runs those.
            unknowable = session.job.publish and surface.tree.read(judge.labels)
            key = session.grader.judge.key if judged and not unknowable else None
            tools = surface.tools.union(t["name"] for own in self.tools.values() for t in own)
            store = session.results.store
            session.report.notes += health_notes(store, surface.name, cases, tools, judge_key=key)
