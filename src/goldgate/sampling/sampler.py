"""One side's trials: stored answers first, in their order, and fresh ones only after them.

That order is why a re-run costs nothing and cannot roll the dice again.
"""

import asyncio
from collections import Counter, defaultdict
from collections.abc import Awaitable, Callable, Iterable, Mapping, Sequence
from functools import partial

from msgspec.structs import replace

from goldgate.agents.runner import Runner
from goldgate.agents.simulated_user import UserFailed
from goldgate.changes.surface import Surface
from goldgate.checks.grading import drop_runs_without_calls, lacks_calls
from goldgate.config import variables
from goldgate.judge.ladder import repeated_verdicts
from goldgate.records.answers import Answer
from goldgate.records.errors import NoKey
from goldgate.records.long_answers import LongAnswers
from goldgate.records.trials import Grade, Isolation, Run, Status, Trial, strictest
from goldgate.sampling.baseline import Recordings, StoredTrials, least_loaded
from goldgate.sampling.grader import (
    SilentAnswers,
    Subject,
    is_graded_for,
    is_usable_for,
    log_failure,
)
from goldgate.sampling.isolation import Load
from goldgate.sampling.session import Session
from goldgate.together import together

UNASKED = Answer(whole=False, id="")  # holds the place of a trial that has no answer (yet)


_ASIDE = "set aside "  # begins the name under which such a trial is stored


class _CalledOff(Exception):
    """The judge is down, so this answer would be paid for and not graded."""


class Sampler:
    def __init__(
        self,
        session: Session,
        run: Run,
        runner: Runner,
        earlier: Sequence[Run] = (),
        *,
        vet: Callable[[Answer], None] = lambda answer: None,
        recordings: Recordings | None = None,
        isolation: Isolation = "together",
    ) -> None:
        """`vet` sees each fresh answer before it is kept, and may raise to end the run.

        `isolation` is what the agent is known to need.
        """
        self.run, self.runner, self.earlier = run, runner, earlier
        self.recordings = recordings or Recordings()
        self.trials: dict[Subject, list[Trial]] = defaultdict(list)
        self.has_news = bool(run.shard)  # a part's run is the proof that it ran
        self.has_asked = False
        self.suspects: set[Subject] = set()  # they failed, and then their replays were set aside
        self.lacks_key = False  # a trial has needed one
        self.first_to_miss: Subject | None = None  # a request that its recordings do not hold
        self._session, self._vet = session, vet
        earlier = least_loaded(earlier)
        known = strictest([isolation, *(old.isolation for old in earlier)])
        self.load = Load(run, runner, self._graded, known, self.recordings)
        # The answers whose failures are known not to come from load.
        self._looked_into = {t.answer.id for old in earlier if old.complete for t in old.trials}
        self._why_unasked: dict[str, str] = {}  # by stimulus
        before = [trial for old in drop_runs_without_calls(earlier) for trial in old.trials]
        # Trials that were set aside come first again, so that a re-run takes the same steps.
        aside = [_put_back(trial) for trial in before if trial.case_id.startswith(_ASIDE)]
        aside = aside if run.role == "head" else []
        self._stored = StoredTrials([*aside, *before])
        self._probes = {t.case_id: t for t in reversed(before) if t.purpose == "probe"}
        self._extras: list[Trial] = []
        self._long = LongAnswers()
        baselines = partial(session.results.newest_baselines, run.suite)
        self._silent = SilentAnswers(session.grader, before, baselines)
        # Two versions of a case that share a stimulus are graded on the same answers.
        self._fresh: dict[object, asyncio.Future[Answer] | Answer] = {}
        self._live: dict[Subject, list[Trial]] = {}  # replay no more; with the live trials they had
        self._openings: dict[str, str] = {}  # by stimulus, the first request that was replayed
        session.keep(self._news)

    async def draw(self, wanted: Mapping[Subject, int], *, batch: bool = False) -> None:
        """So many more trials of each subject. Each is graded as soon as its answer arrives.

        Ask for all the subjects at once: each call ends with a look at every trial so far.
        """
        await self._draw(wanted, batch)
        while await self.load.tighten(self._not_looked_into()):
            wanted = {subject: len(own) for subject, own in self.trials.items()}
            for own in self.trials.values():  # the passes too, or the rest would flatter the agent
                own.clear()
            self._stored, self._fresh, self._probes = StoredTrials(), {}, {}
            self._live = {subject: [] for subject in self._live}
            await self._draw(wanted, batch)

    async def _draw(self, wanted: Mapping[Subject, int], batch: bool) -> None:
        slots = []
        for subject, count in wanted.items():
            trials = self.trials[subject]
            slots += [(subject, index) for index in range(len(trials), len(trials) + count)]
            trials += [self._unasked(subject)] * count
        self._session.meter.tick(total=len(slots))
        if batch:
            await together(self._fill(*slot) for slot in slots)
            answered = [(s, t) for s, i in slots if (t := self.trials[s][i]).answer is not UNASKED]
            await judge_in_batch(self._session, self.run, answered, self.surface)
        await together(self._trial(*slot) for slot in slots)
        # Only now, since any answer of the round may be the first to show a tool call.
        blind = [(s, index) for s, index in slots if lacks_calls(self.trials[s][index])]
        seen = await together(self._silent.graded(s, self.trials[s][index]) for s, index in blind)
        for (subject, index), trial in zip(blind, seen, strict=True):
            self.trials[subject][index] = trial

    async def ask_ahead(self, wanted: Mapping[Subject, int]) -> None:
        """Gets the first answers of each subject, which `draw` will then grade."""
        await together(self._answer(s, index) for s in wanted for index in range(wanted[s]))

    async def judge_again(self, subject: Subject, status: Status, seen: Sequence[Trial]) -> None:
        """Those of its trials with this status that only repeat a verdict get one of their own."""
        own, grader = self.trials[subject], self._session.grader
        indexes = repeated_verdicts(own, status, seen)
        again = await together(grader.judged_again(subject, own[index]) for index in indexes)
        for index, trial in zip(indexes, again, strict=True):
            own[index], self.has_news = trial, True

    async def draw_up_to(self, wanted: Mapping[Subject, int]) -> None:
        await self.draw({s: count - len(self.trials[s]) for s, count in wanted.items()})

    async def draw_if_keyed(self, subject: Subject) -> bool:
        """One more trial. False, and none, if that takes a key which this job lacks."""
        try:
            await self._draw({subject: 1}, batch=False)
        except NoKey:
            self.trials[subject].pop()
            return False
        return True

    def with_replays(self, subjects: Iterable[Subject]) -> list[Subject]:
        """Those of which a trial used a replayed reply."""
        return [s for s in subjects if any(t.answer.used_replay for t in self.trials[s])]

    async def go_live(self, subjects: Iterable[Subject], *, as_suspects: bool = False) -> bool:
        """Sets aside their trials that used replay, and begins again with a live one.

        Returns whether any did. With no key none does, and its replays stand.
        """

        async def begin(subject: Subject) -> bool:
            had = self.trials[subject]
            known = {trial.answer.id: trial for trial in (*had, *self._usable(subject))}.values()
            self._live[subject] = [t for t in known if t.answer.id and not t.answer.used_replay]
            self.trials[subject] = []
            if not await self.draw_if_keyed(subject):
                self.trials[subject] = had
                del self._live[subject]
                return False
            name = f"{_ASIDE}{subject.case.id}"
            self._extras += (replace(trial, case_id=name, purpose="probe") for trial in had)
            self.suspects.update([subject] * as_suspects)
            return True

        return any(await together(begin(each) for each in subjects if each not in self._live))

    async def live_trial(self, subject: Subject) -> Trial | None:
        """A wholly live trial that is not counted among its others. None if there is no key."""
        try:
            return await self.probe(_live_name(subject), subject, partial(self._ask_live, subject))
        except NoKey:
            return None

    def has_live_trial(self, subject: Subject) -> bool:
        return self.has_probe(_live_name(subject))

    def unpaid(self, subjects: Iterable[Subject], count: int) -> int:
        """The answers that are still to be asked for, if each subject is to have so many."""
        had = (max(len(self.trials[each]), len(self._usable(each))) for each in subjects)
        return sum(max(0, count - number) for number in had)

    async def probe(
        self, name: str, subject: Subject, ask: Callable[[], Awaitable[Answer]]
    ) -> Trial:
        """A trial that is no sample of this side, such as one in search of a cause.

        It is asked once under its name, even if it crashes, and is stored with this side's run.
        """
        trial = self._probes.get(name)
        if trial is None or trial.rules != subject.rules:
            trial = Trial(name, subject.case.stimulus.key, await ask())
        if not (trial.answer.error and trial.grade) and not is_graded_for(subject, trial):
            trial = await self._graded(subject, trial)
            self.has_news = True
        self._extras.append(replace(trial, case_id=name, purpose="probe"))
        return trial

    def has_probe(self, name: str) -> bool:
        return name in self._probes

    def keep_regrades(self, trials: Iterable[Trial]) -> None:
        """Stored answers that the judge has graded anew, so that no later job pays for that."""
        judged = [trial for trial in trials if trial.judgements]
        self._extras += (replace(trial, purpose="regrade") for trial in judged)
        self.has_news |= bool(judged)

    def discredit(self, waiting: Sequence[str]) -> None:
        """The next run must ask anew: for the failures of these cases or, with none, for all."""
        self.run.suspect, self.run.waiting = True, sorted(waiting)
        self.has_news |= any(self.trials.values())

    @property
    def model(self) -> str | None:
        trials = (trial for own in self.trials.values() for trial in own)
        models = Counter(trial.answer.model for trial in trials if trial.answer.model)
        return max(models, key=models.__getitem__, default=None) or variables.expand_public(
            self.runner.agent.stated_model, self._session.job.environment
        )

    def snapshot(self) -> Run:
        trials = [t for own in self.trials.values() for t in own if t.answer is not UNASKED]
        self.run.trials = trials + self._extras
        self.run.agent_model = self.model
        return self.run

    def surface(self) -> Surface:
        """What the answers so far depend on. The run is brought up to date with that."""
        return self._session.seal(self.snapshot(), self.runner.tree, self.earlier)

    def _news(self) -> Run | None:
        if not self.has_news:
            return None
        self.surface()
        return self.run

    def _unasked(self, subject: Subject) -> Trial:
        case = subject.case
        return Trial(case.id, case.stimulus.key, UNASKED, purpose=subject.purpose)

    def _usable(self, subject: Subject) -> list[Trial]:
        if subject in self._live:
            return self._live[subject]
        stored = self._stored.of(subject.case, subject.purpose)
        return [trial for trial in stored if is_usable_for(subject, trial)]

    def _not_looked_into(self) -> dict[Subject, list[Trial]]:
        old = self._looked_into
        return {s: [t for t in own if t.answer.id not in old] for s, own in self.trials.items()}

    async def _graded(self, subject: Subject, trial: Trial) -> Trial:
        trial = await self._session.grader.graded(subject, trial)
        return await self._silent.graded(subject, trial)

    async def _trial(self, subject: Subject, index: int, *, is_repeat: bool = False) -> None:
        trials, grader = self.trials[subject], self._session.grader
        if trials[index].answer is UNASKED:
            await self._fill(subject, index)
        trial = trials[index]
        if trial.answer is UNASKED:
            grade = Grade("error", self._why_unasked.get(trial.stimulus) or grader.judge_down or "")
            trials[index] = replace(trial, rules=subject.rules, grade=grade)
        else:
            self.has_news |= not is_graded_for(subject, trial)
            like = self.recordings.like(subject.case, index, trial.answer)
            trials[index] = await grader.graded(subject, trial, like)
            if not is_repeat and await self._drop_if_late(subject, index, trial.answer):
                return await self._trial(subject, index, is_repeat=True)
            log_failure(self.run, trials[index])
            self._lighten(subject, index)
        return self._session.meter.tick(done=1)

    async def _drop_if_late(self, subject: Subject, index: int, answer: Answer) -> bool:
        """Whether a fresh trial failed through goldgate's own wait, and its place is free again."""
        key, trials = self._fresh_key(subject, index), self.trials[subject]
        if key not in self._fresh or not await self.load.was_late(subject, trials[index]):
            return False
        if self._fresh.get(key) is answer:  # or else the case's other version has asked again
            del self._fresh[key]
        trials[index] = self._unasked(subject)
        return True

    def _lighten(self, subject: Subject, index: int) -> None:
        trial = self.trials[subject][index]
        held = self._long.to_store(trial.answer) if trial.is_graded else trial.answer
        if held is not trial.answer:
            self._session.results.store.shorten(held)
        if trial.passed:
            held = self._long.to_keep_in_memory(held)
        if held is not trial.answer:
            self.trials[subject][index] = replace(trial, answer=held)
            # Another version of the case needs a whole answer, and so must ask for its own.
            self._fresh.pop(self._fresh_key(subject, index), None)

    def _fresh_key(self, subject: Subject, index: int) -> object:
        number = index - len(self._usable(subject))
        return subject.case.id, subject.case.stimulus.key, subject in self._live, number

    async def _answer(self, subject: Subject, index: int) -> Trial:
        stored, slot = self._usable(subject), self._unasked(subject)
        if index < len(stored):
            found = stored[index]
            return replace(slot, answer=found.answer, rules=found.rules, grade=found.grade)
        key = self._fresh_key(subject, index)
        if key not in self._fresh:
            recordings, is_live = self.recordings.of(subject.case, index), subject in self._live
            asking = self._ask_live(subject) if is_live else self._ask(subject, recordings)
            self._fresh[key] = asyncio.ensure_future(asking)
        coming = self._fresh[key]
        answer = self._fresh[key] = coming if isinstance(coming, Answer) else await coming
        return replace(slot, answer=answer)

    async def _fill(self, subject: Subject, index: int) -> None:
        trial = self.trials[subject][index] = await self._answer(subject, index)
        is_paid = not all(call.replayed for call in trial.answer.agent_calls)
        if is_paid and subject not in self._live and self.recordings.of(subject.case, index):
            self.first_to_miss = self.first_to_miss or subject

    async def _ask_live(self, subject: Subject) -> Answer:
        answer = await self._ask(subject, ())
        opening = self._openings.get(subject.case.stimulus.key)
        if opening and not answer.error and all(c.digest != opening for c in answer.agent_calls):
            # The agent has cached the replayed reply.
            return await self._ask(subject, (), strictest([self.run.isolation, "own process"]))
        return answer

    async def _ask(
        self, subject: Subject, recordings: Sequence[Answer], isolation: Isolation | None = None
    ) -> Answer:
        grader, stimulus = self._session.grader, subject.case.stimulus
        isolation = isolation or self.run.isolation

        def when_due() -> None:
            if grader.judge_down and subject.case.expectation.criteria and not recordings:
                raise _CalledOff
            if not recordings:  # an answer that replays was judged when it was recorded
                grader.expect(subject)

        try:
            answer = await self.runner.ask(stimulus, when_due, recordings, isolation)
        except _CalledOff:
            return UNASKED
        except (NoKey, UserFailed) as error:
            if isinstance(error, NoKey):
                self.lacks_key = True
                self.first_to_miss = self.first_to_miss or (subject if recordings else None)
                # Without a simulated user, only its own cases are lost, unless replay can decide.
                if not isinstance(error, UserFailed) or self.recordings.of(subject.case, 0):
                    raise
            self._why_unasked[stimulus.key] = str(error)
            return UNASKED
        answer = replace(answer, length=answer.characters)
        if answer.error is None:
            self._vet(answer)
            self._session.results.store.keep(
                self.run, replace(self._unasked(subject), answer=answer)
            )
        if (calls := answer.agent_calls) and calls[0].replayed:
            self._openings.setdefault(stimulus.key, calls[0].digest)
        self._session.note_replay(answer)
        self._silent.note(answer)
        self.has_news = self.has_asked = True
        return answer


def _put_back(trial: Trial) -> Trial:
    return replace(trial, case_id=trial.case_id.removeprefix(_ASIDE), purpose="case")


def _live_name(subject: Subject) -> str:
    return f"live {subject.case.id} {subject.rules}"


# Having the judge grade a round's answers through the Batch API, ahead of their grading.


async def judge_in_batch(
    session: Session, run: Run, trials: Iterable[tuple[Subject, Trial]], seal: Callable[[], object]
) -> None:
    """Fills the judge's cache. `seal` brings the run up to date, so that it can be saved."""
    grader = session.grader
    items = [
        (subject.case.stimulus, subject.case.expectation, trial.answer)
        for subject, trial in trials
        if not is_graded_for(subject, trial)
        and not await grader.without_judge(subject, trial.answer)
    ]

    def submitted(batch_id: str) -> None:
        # Saved at once, since the wait may outlast this process.
        run.batches.append(batch_id)
        seal()
        session.saver.save([run])

    if items:
        session.meter.tick(label="waiting for the judge's batch")
        async with session.workplaces.without_turn():
            await grader.judge.prefetch(items, list(run.batches), submitted)
