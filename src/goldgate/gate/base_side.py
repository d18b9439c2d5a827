"""The base's side of a comparison: its stored baseline, and live trials where it can run."""

from collections.abc import Awaitable, Iterable, Mapping, Sequence

from goldgate.changes.diff import outside_changes
from goldgate.evidence.rule import is_outage
from goldgate.gate.plan import SuitePlan
from goldgate.gate.results import mostly_pass
from goldgate.records.cases import Case
from goldgate.records.errors import ServiceDown
from goldgate.records.report import Problem
from goldgate.records.trials import Run, Tools, Trial
from goldgate.sampling.baseline import Baseline, graded
from goldgate.sampling.grader import Subject
from goldgate.sampling.rounds import Reference
from goldgate.sampling.sampler import Sampler
from goldgate.sampling.scores import is_past_a_limit
from goldgate.sampling.session import Session

_BEFORE_SETUP = 2  # trials; one unlucky trial must not clear a broken case
_NO_BASELINE = (
    "There was no baseline, so the base was run in this job. A case that fails on both sides may "
    "have been broken for both by an earlier step."
)


class BaseSide(Reference):
    live: Sampler

    def __init__(
        self, session: Session, suite: SuitePlan, tools: Tools, head_runs: Sequence[Run]
    ) -> None:
        """Live answers are reused only beside `head_runs`, so that they are as fresh as head's."""
        self._session, self._suite, self._tools = session, suite, tools
        self.surface = surface = suite.base or suite.head
        results, agent = session.results, surface.suite.agent
        self.baseline = (
            results.baseline(surface, len(suite.cases), tools) if suite.base else Baseline()
        )
        self.checks = session.runner(surface.tree, agent)
        agent = agent.for_base()
        ids = {run.id for run in head_runs}
        earlier = [run for run in results.earlier(surface, "base", tools) if run.beside in ids]
        self.runner = session.runner(surface.tree, agent)
        run = session.new_run(surface, "base", tools)
        run.beside = head_runs[0].id
        super().__init__(
            Sampler(session, run, self.runner, earlier, isolation=self.baseline.isolation)
        )
        self.can_run = agent.base_can_run
        self.notes: list[str] = []
        self.asked_first: set[Subject] = set()  # before head's `setup` began
        self._passed_first: set[Subject] = set()
        self._is_dropped = False

    @property
    def commits(self) -> list[str]:
        """The base's own, and those of the same agent whose stored runs serve it."""
        return sorted({self.surface.tree.sha, *(run.git_sha for run in self.baseline.runs)})

    async def grade_stored(self, subjects: Sequence[Subject]) -> list[Trial]:
        """Returns the trials that had to be graded again."""
        regraded = await self.take(self.baseline, subjects, self._session.grader)
        self.note_lapses(self.stored)
        if self.baseline.had_other_env:  # what failed with that `.env` may pass with this one
            self.crashed.clear()
            self.stored |= {s: [] for s in subjects if not mostly_pass(self.latest(s)[1])}
        if self._suite.compares and self.can_run and not self.baseline.runs:
            self.notes.append(_NO_BASELINE)
        nothing_passes = self.baseline.runs and not self.baseline.any_pass
        if nothing_passes and self._suite.compares and self.can_run:
            self._drop_stored("Nothing passes in the stored baseline")
        if not any(change.kind == "model" for change in self._suite.changes):
            self._session.expect_as_in(self.baseline.trials)
        return regraded

    async def ask_first(self, subjects: Sequence[Subject]) -> None:
        """With nothing stored, the base answers before head's `setup` can reach it.

        What it passes then counts as stored, so that later failures cannot outweigh that.
        """
        head, wanted = self._suite.head, dict.fromkeys(subjects, _BEFORE_SETUP)
        if any(self.stored.values()) or not (subjects and self.can_run and head.suite.agent.setup):
            return
        if head.tree.id == self.surface.tree.id:  # then its `setup` is the base's own
            self.asked_first = set(subjects)
            return
        # Not graded yet, since a custom check is head's and needs its `setup`.
        answering = self._unless_down(self.live.ask_ahead(wanted))
        if await self._session.workplaces.before_setup(head.tree, answering) and self.can_run:
            await self.draw(wanted)
            self.asked_first = set(subjects)
            self._passed_first = {s for s in subjects if all(t.passed for t in self.live.trials[s])}
            self.note_lapses(subjects)

    def trials(self, subject: Subject) -> tuple[list[Trial], list[Trial]]:
        stored, live = super().trials(subject)
        if subject in self._passed_first:
            return live[:_BEFORE_SETUP], live[_BEFORE_SETUP:]
        return stored, live

    def latest(self, subject: Subject) -> tuple[str, list[Trial]]:
        """When the baseline last asked the case, and those trials under today's rules."""
        ran_at, trials = self.baseline.latest(subject.case)
        today = {trial.answer.id: trial for trial in self.stored.get(subject, ())}
        if not today and subject not in self.crashed:
            return "", []
        usable = (t for t in trials if t.answer.error or t.answer.id in today)
        return ran_at, [today.get(trial.answer.id, trial) for trial in usable]

    def keep_only(self, subject: Subject, trials: Sequence[Trial]) -> None:
        """The older stored trials of this case no longer speak."""
        has_passed = any(trial.passed for trial in self.stored[subject])
        self.stored[subject] = graded(trials)
        self.note_lapses([subject])
        if has_passed and not mostly_pass(self.stored[subject]):
            self.baseline.drifted.add(subject.case.id)
        if not self.stored[subject]:
            self.crashed.add(subject)

    async def reproduces(self, subject: Subject, recorded: Trial, *, timed: bool = False) -> bool:
        """Whether the base, given that trial's replies, sends its requests and does as well."""
        name, stimulus = (
            f"replay {subject.case.id} {recorded.answer.id} {timed}",
            subject.case.stimulus,
        )
        trial = await self.live.probe(
            name,
            subject,
            lambda: self.runner.replay_offline(stimulus, recorded.answer, timed=timed),
        )
        is_worse = is_past_a_limit(recorded, trial, self._session.rules.settings.gate)
        return trial.passed and trial.answer.replays(recorded.answer) and not is_worse

    @property
    def fails_most(self) -> bool:
        """Whether the live base fails most of what it should pass, as in an outage."""
        sides = [self.trials(s) for s in self.stored if s not in self.crashed]
        expected = [live for stored, live in sides if not stored or mostly_pass(stored)]
        return 2 * sum(bool(live) and not mostly_pass(live) for live in expected) > len(expected)

    def note_lapses(self, subjects: Iterable[Subject], head: Sampler | None = None) -> None:
        """Grades both sides' trials, and later ones, by what works on the base."""
        grader = self._session.grader
        for subject in subjects:
            stored, live = self.trials(subject)
            grader.hold_to(subject, stored or graded(live))
            for trials in (*super().trials(subject), head.trials[subject] if head else []):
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
        await self._unless_down(self.live.draw(wanted))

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
        trials = [trial for subject in self.stored for trial in self.all_trials(subject)]
        if not trials or any(trial.passed for trial in trials):
            return None
        return Problem("useless base", next((t.answer.error for t in trials if t.answer.error), ""))

    def outside_changes(self) -> list[str]:
        if not self.baseline.runs:
            return []
        model = self.live.model if any(self.live.trials.values()) else None
        return outside_changes(self.baseline.runs[0], self._tools, model)

    async def _unless_down(self, asking: Awaitable[None]) -> None:
        try:
            await asking
        except ServiceDown as error:
            # The stored baseline may be enough, and the pull request may be the repair.
            self.can_run = False
            self.notes.append(error.message.after("The base could not be run: "))

    def _drop_stored(self, why: str) -> None:
        self.stored = {subject: [] for subject in self.stored}
        self.crashed, self._is_dropped = set(), True
        self.notes.append(f"{why}, as after an outage, so it was not used.")
