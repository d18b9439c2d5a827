"""The base's side of a comparison: its stored baseline, and live trials where it can run."""

from collections import Counter
from collections.abc import Iterable, Mapping, Sequence

from goldgate.agents.serving import is_commit
from goldgate.evidence.rule import is_outage
from goldgate.gate.plan import SuitePlan
from goldgate.records.cases import Case
from goldgate.records.errors import ServiceDown
from goldgate.records.footprint import Footprint
from goldgate.records.problems import Problem
from goldgate.records.trials import Run, Trial
from goldgate.sampling import servers
from goldgate.sampling.baseline import Baseline, graded
from goldgate.sampling.grader import Subject
from goldgate.sampling.rounds import Reference
from goldgate.sampling.sampler import Sampler
from goldgate.sampling.session import Session
from goldgate.sampling.stored_runs import Tools

_FEW = 4  # cases that may share a wrong answer without that being a sign of anything


class BaseSide(Reference):
    def __init__(
        self, session: Session, suite: SuitePlan, tools: Tools, head_runs: Sequence[Run]
    ) -> None:
        """Live answers are reused only beside `head_runs`, so that they are as fresh as head's."""
        self._session, self._suite, self._tools = session, suite, tools
        self._surface = surface = suite.base or suite.head
        results, agent = session.results, surface.suite.agent
        self.baseline = (
            results.baseline(surface, len(suite.cases), tools) if suite.base else Baseline()
        )
        self.checks = session.runner(surface.tree, agent)
        agent = agent.for_base()
        self._beside = head_runs[0].id
        ids = {run.id for run in head_runs}
        earlier = [run for run in results.earlier(surface, "base", tools) if run.beside in ids]
        self.runner = session.runner(surface.tree, agent)
        known = self.baseline.isolation
        self._live = Sampler(session, self._new_run(), self.runner, earlier, isolation=known)
        super().__init__(self._live)
        self.can_run = agent.base_can_run
        self.notes: list[str] = []
        self._is_dropped = False

    @property
    def commits(self) -> list[str]:
        """The base's own, and those of the same agent whose stored runs serve it."""
        return sorted({self._surface.tree.sha, *(run.git_sha for run in self.baseline.runs)})

    async def grade_stored(self, subjects: Sequence[Subject]) -> list[Trial]:
        """Returns the trials that had to be graded again."""
        regraded = await self.take(self.baseline, subjects, self._session.grader)
        self.note_lapses(self.stored)
        nothing_passes = self.baseline.runs and not self.baseline.any_pass
        if nothing_passes and self._suite.compares and self.can_run:
            self._drop_stored("Nothing passes in the stored baseline")
        if not any(change.kind == "model" for change in self._suite.changes):
            self._session.expect_as_in(self.baseline.trials)
        return regraded

    def note_lapses(self, subjects: Iterable[Subject], head: Sampler | None = None) -> None:
        """Grades both sides' trials, and later ones, by what works on the base."""
        grader = self._session.grader
        for subject in subjects:
            stored, live = self.trials(subject)
            grader.hold_to(subject, stored, graded(live))
            for trials in (stored, live, head.trials[subject] if head else []):
                trials[:] = (grader.with_lapse(subject, trial) for trial in trials)

    def recordings(self, case: Case) -> list[Trial]:
        """What head may replay. An outage's replies would fail it beside a healthy base."""
        return [] if self._is_dropped else self.baseline.recordings(case)

    def graded_recordings(self, subject: Subject) -> list[Trial]:
        """The first recordings in a row that hold model calls, under today's rules."""
        today = {trial.answer.id: trial for trial in self.stored.get(subject, ())}
        found = []
        for trial in self.recordings(subject.case):
            if not trial.answer.model_calls or not (trial.answer.error or trial.answer.id in today):
                break
            found.append(today.get(trial.answer.id, trial))
        return found

    async def draw(self, wanted: Mapping[Subject, int]) -> None:
        try:
            await self._live.draw(wanted)
        except ServiceDown as error:
            # The stored baseline may be enough, and the pull request may be the repair.
            self.can_run = False
            self.notes.append(f"The base could not be run: {error}")

    def finish(self, *, trusted: bool) -> None:
        self._live.run.complete = self.can_run
        if not trusted:
            self._live.discredit()

    def distrust_stored(self, head: Mapping[Subject, Sequence[Trial]]) -> bool:
        """Drops a baseline that fails most of what head passes: it may be of an outage.

        Kept, it would excuse whatever head breaks as failing on the base too.
        """
        stored = {s: [t.passed for t in trials] for s, trials in self.stored.items() if trials}
        now = {s: [t.passed for t in graded(trials)] for s, trials in head.items()}
        if 2 * len(now) > len(stored) and is_outage(now, stored):
            self._drop_stored("The stored baseline fails most of the cases that pass now")
            return True
        # An outage may also have hit only some cases. The live base then has to speak for those.
        failed = [s for s, grades in stored.items() if not any(grades) and now.get(s)]
        mended = sum(all(now[subject]) for subject in failed)
        if partial := self.can_run and len(failed) > mended >= max(2, len(failed) / 2):
            self.stored |= {subject: [] for subject in failed}
        return partial

    def why_useless(self) -> Problem | None:
        subjects = [*self.stored, *(each for each in self._live.trials if each not in self.stored)]
        trials = [trial for subject in subjects for trial in self.all_trials(subject)]
        if not trials or any(trial.passed for trial in trials):
            return None
        return Problem("useless base", next((t.answer.error for t in trials if t.answer.error), ""))

    async def doubt(self, excused: Sequence[Subject], on_head: Footprint | None) -> Problem | None:
        """Why the live base's failures of these subjects may not be its own."""
        runner, live = self.runner, self._live
        if live.has_asked and not self._session.job.has_secrets:
            return Problem("base without secrets")
        if self._gives_one_answer(excused):
            return Problem("base gives one answer")
        if not runner.agent.runs_any_revision:
            answers = [trial.answer for trial in graded(live.snapshot().trials)]
            is_own = answers and all(is_commit(a.revision, [runner.tree.sha]) for a in answers)
            return None if is_own else Problem("base may be other code")
        return None

    def outside_changes(self) -> list[str]:
        if not self.baseline.runs:
            return []
        model = self._live.model if any(self._live.trials.values()) else None
        return servers.outside_changes(self.baseline.runs[0], self._tools, model)

    def _new_run(self) -> Run:
        run = self._session.new_run(self._surface, "base", self._tools)
        run.beside = self._beside
        return run

    def _gives_one_answer(self, excused: Sequence[Subject]) -> bool:
        firsts = (trial.answer for s in excused for trial in self.trials(s)[1][:1])
        counts = Counter(answer.error or answer.output for answer in firsts if not answer.calls)
        return max(counts.values(), default=0) > max(_FEW, len(self.stored) / 2)

    def _drop_stored(self, why: str) -> None:
        self.stored, self.crashed, self._is_dropped = {}, set(), True
        self.notes.append(f"{why}, as after an outage, so it was not used.")
