"""One side's trials: stored answers first, in their order, and fresh ones only after them.

That order is why a re-run costs nothing and cannot roll the dice again.
"""

import asyncio
from collections import Counter, defaultdict
from collections.abc import Callable, Iterable, Mapping

from goldgate.agents.runner import Runner
from goldgate.config import variables
from goldgate.records.answers import Answer
from goldgate.records.trials import Grade, Run, Trial
from goldgate.sampling.baseline import StoredTrials
from goldgate.sampling.grader import Subject, is_graded_for, is_usable_for
from goldgate.sampling.session import Session
from goldgate.together import together

UNASKED = Answer(whole=False)  # holds the place of a trial that has no answer (yet)


class _CalledOff(Exception):
    """The judge is down, so this answer would be paid for and not graded."""


class Sampler:
    def __init__(
        self,
        session: Session,
        run: Run,
        runner: Runner,
        earlier: Iterable[Run] = (),
        vet: Callable[[Answer], None] = lambda answer: None,
    ) -> None:
        """`vet` sees each fresh answer before it is kept, and may raise to end the run."""
        self.run, self.runner = run, runner
        self.trials: dict[str, list[Trial]] = defaultdict(list)  # by subject
        self.has_news = bool(run.shard)  # a part's run is the proof that it ran
        self.has_asked = False
        self._session, self._vet = session, vet
        self._stored = StoredTrials(trial for run in earlier for trial in run.trials)
        # Two versions of a case that share a stimulus are graded on the same answers.
        self._fresh: dict[tuple[str, str, int], asyncio.Future[Answer] | Answer] = {}
        session.keep(self._news)

    async def draw(self, wanted: Mapping[Subject, int], *, batch: bool = False) -> None:
        """So many more trials of each subject. Each is graded as soon as its answer arrives."""
        slots = []
        for subject, count in wanted.items():
            trials = self.trials[subject.name]
            slots += [(subject, index) for index in range(len(trials), len(trials) + count)]
            trials += [Trial(subject.name, subject.case.stimulus.key, UNASKED)] * count
        self._session.tick(total=len(slots))
        if batch:
            await together(self._answer(*slot) for slot in slots)
            await self._judge_in_batch(slots)
        await together(self._trial(*slot) for slot in slots)

    def discredit(self) -> None:
        """These answers say nothing of the revision, so the next run must ask anew."""
        self.run.suspect = True
        self.has_news |= bool(self.trials)

    @property
    def model(self) -> str | None:
        trials = (trial for own in self.trials.values() for trial in own)
        models = Counter(trial.answer.model for trial in trials if trial.answer.model)
        return max(models, key=models.__getitem__, default=None) or variables.expand_public(
            self.runner.agent.stated_model, self._session.job.environment
        )

    def snapshot(self) -> Run:
        trials = (trial for own in self.trials.values() for trial in own)
        self.run.trials = [trial for trial in trials if trial.answer is not UNASKED]
        self.run.agent_model = self.model
        return self.run

    def _news(self) -> Run | None:
        return self.snapshot() if self.has_news else None

    async def _trial(self, subject: Subject, index: int) -> None:
        trials, grader = self.trials[subject.name], self._session.grader
        if trials[index].answer is UNASKED:
            await self._answer(subject, index)
        trial = trials[index]
        if trial.answer is UNASKED:
            grade = Grade("error", grader.judge_down or "")
            trials[index] = Trial(subject.name, trial.stimulus, UNASKED, subject.rules, grade)
        else:
            self.has_news |= not is_graded_for(subject, trial)
            trials[index] = await grader.graded(subject, trial)
        self._session.tick(done=1)

    async def _answer(self, subject: Subject, index: int) -> None:
        case = subject.case
        stored = [t for t in self._stored.of(case, subject.name) if is_usable_for(subject, t)]
        if index < len(stored):
            found = stored[index]
            trial = Trial(subject.name, found.stimulus, found.answer, found.rules, found.grade)
        else:
            key = (case.id, case.stimulus.key, index - len(stored))
            if key not in self._fresh:
                self._fresh[key] = asyncio.ensure_future(self._ask(subject))
            coming = self._fresh[key]
            answer = self._fresh[key] = coming if isinstance(coming, Answer) else await coming
            trial = Trial(subject.name, case.stimulus.key, answer)
        self.trials[subject.name][index] = trial

    async def _ask(self, subject: Subject) -> Answer:
        grader, stimulus = self._session.grader, subject.case.stimulus

        def when_due() -> None:
            if grader.judge_down and subject.case.expectation.criteria:
                raise _CalledOff
            grader.expect(subject)

        try:
            answer = await self.runner.ask(stimulus, when_due)
        except _CalledOff:
            return UNASKED
        if answer.error is None:
            self._vet(answer)
            self._session.results.store.keep(self.run, Trial(subject.name, stimulus.key, answer))
        self.has_news = self.has_asked = True
        return answer

    async def _judge_in_batch(self, slots: list[tuple[Subject, int]]) -> None:
        grader, items = self._session.grader, []
        for subject, index in slots:
            trial = self.trials[subject.name][index]
            settled = trial.answer is UNASKED or is_graded_for(subject, trial)
            if not settled and not await grader.without_judge(subject, trial.answer):
                items.append((subject.case.stimulus, subject.case.expectation, trial.answer))

        def submitted(batch_id: str) -> None:
            # Saved at once, since the wait may outlast this process.
            self.run.batches.append(batch_id)
            self._session.save([self.snapshot()])

        if items:
            self._session.tick(label="waiting for the judge's batch")
            await grader.judge.prefetch(items, list(self.run.batches), submitted)
