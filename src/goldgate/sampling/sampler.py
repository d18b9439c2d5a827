"""Drawing and grading the trials of one suite at one revision.

Stored answers are used first, in their order, and the agent is asked only for the rest. That is
why a re-run costs nothing, and cannot roll the dice again. Only crashes are asked anew, as their
cause is so often outside the repository.
"""

import asyncio
import contextlib
from collections import Counter, defaultdict
from collections.abc import Awaitable, Callable, Iterable, Mapping, Sequence
from functools import partial
from itertools import chain

from msgspec.structs import replace

from goldgate.agents.runner import Runner
from goldgate.agents.simulated_user import UserFailed
from goldgate.changes.surface import Surface
from goldgate.checks.grading import drop_runs_without_calls, lacks_calls
from goldgate.config import variables
from goldgate.judge.ladder import repeated_verdicts
from goldgate.records.answers import Answer
from goldgate.records.errors import NoKey
from goldgate.records.footprint import Footprint
from goldgate.records.long_answers import LongAnswers
from goldgate.records.trials import Grade, Isolation, Run, Status, Trial, strictest
from goldgate.sampling.baseline import Recordings, StoredTrials, most_isolated
from goldgate.sampling.grader import (
    Subject,
    UnreportedCalls,
    is_graded_for,
    is_usable_for,
    log_failure,
)
from goldgate.sampling.isolation import Isolator
from goldgate.sampling.session import Session
from goldgate.sampling.stored_runs import footprint_of, with_fingerprint
from goldgate.together import together

_NO_ANSWER = Answer(whole=False, id="")  # holds the place of a trial that has none, or none yet
_ASIDE = "set aside "  # begins the name under which a discarded replay is stored


class _JudgeDown(Exception):
    """The judge is down, so this answer would be paid for and not graded."""


class Sampler:
    """The trials of one side, and the run in which they are stored."""

    def __init__(
        self,
        session: Session,
        surface: Surface,
        run: Run,
        runner: Runner,
        earlier: Sequence[Run] = (),
        *,
        check_answer: Callable[[Answer], None] = lambda answer: None,
        recordings: Recordings | None = None,
        isolation: Isolation = "together",
        always_save: bool = False,
    ) -> None:
        """`run` has no trials yet. The answers of the `earlier` runs are used before new ones.

        `check_answer` sees each new answer before it is kept, and may raise to end the run.
        `isolation` is what the agent is already known to need.
        """
        self.runner, self.earlier = runner, earlier
        self.recordings = recordings or Recordings()
        self.trials: dict[Subject, list[Trial]] = defaultdict(list)
        self.spot_checks: dict[Subject, Trial] = {}  # wholly live, and not among `trials`
        self.failed_on_replay: set[Subject] = set()  # their replays were then set aside
        self.first_to_miss: Subject | None = None  # to send a request that no recording holds
        self.lacks_key = False  # a trial has needed a key that this job does not have
        self.has_asked = False  # the agent, for any answer
        # A shard is always saved, since that tells the merging job that it ran.
        self.is_worth_saving = always_save or bool(run.shard)
        self._session, self._surface, self._check_answer = session, surface, check_answer

        usable = most_isolated(earlier)
        known = strictest([isolation, *(old.isolation for old in usable)])
        self._run = replace(run, isolation=known)
        self.isolator = Isolator(runner, self._graded, known, self.recordings)
        # The answers whose failures are known not to come from load.
        self._cleared_of_load = {t.answer.id for old in usable if old.complete for t in old.trials}

        before = [trial for old in drop_runs_without_calls(usable) for trial in old.trials]
        # Trials that were set aside come first again, so that a re-run takes the same steps.
        aside = [_put_back(trial) for trial in before if trial.case_id.startswith(_ASIDE)]
        self._stored = StoredTrials([*aside, *before] if run.role == "head" else before)
        self._stored_probes = {t.case_id: t for t in reversed(before) if t.purpose == "probe"}
        self._extras: list[Trial] = []  # stored with the run, but no sample of it
        # By `_answer_key`. Two versions of a case that share a stimulus share their answers.
        self._fresh: dict[object, asyncio.Future[Answer] | Answer] = {}
        self._live_only: dict[Subject, list[Trial]] = {}  # with the live trials that they had
        self._first_requests: dict[str, str] = {}  # by stimulus, the digest of a replayed one
        self._why_unanswered: dict[str, str] = {}  # by stimulus
        self._long = LongAnswers()
        baselines = partial(session.stored_runs.newest_baselines, run.suite)
        self._unreported = UnreportedCalls(session.grader, before, baselines)
        session.save_from(self._run_to_save)

    # Drawing trials

    async def draw(self, wanted: Mapping[Subject, int], *, batch: bool = False) -> None:
        """Add so many graded trials to each subject's `trials`.

        Ask for all the subjects at once: each call ends by looking for failures that come from
        load, and if it finds any, every trial so far is asked again.
        """
        await self._draw(wanted, batch)
        while await self.isolator.finds_load_failures(self._not_cleared_of_load()):
            wanted = {subject: len(own) for subject, own in self.trials.items()}
            for own in self.trials.values():  # the passes too, or the rest would flatter the agent
                own.clear()
            self._stored, self._fresh, self._stored_probes = StoredTrials(), {}, {}
            self._live_only = {subject: [] for subject in self._live_only}
            await self._draw(wanted, batch)

    async def draw_up_to(self, wanted: Mapping[Subject, int]) -> None:
        """Draw until each subject has at least so many trials."""
        await self.draw({s: count - len(self.trials[s]) for s, count in wanted.items()})

    async def try_to_draw(self, subject: Subject) -> bool:
        """Draw one more trial and return True, or return False if that needs a missing key."""
        try:
            await self._draw({subject: 1}, batch=False)
        except NoKey:
            self.trials[subject].pop()
            return False
        return True

    async def ask_ahead(self, wanted: Mapping[Subject, int]) -> None:
        """Get the first answers of each subject now, for `draw` to grade later."""
        await together(self._answer(s, index) for s in wanted for index in range(wanted[s]))

    def unpaid(self, subjects: Iterable[Subject], count: int) -> int:
        """Return how many answers must still be asked for, if each subject is to have `count`."""
        had = (max(len(self.trials[each]), len(self._reusable(each))) for each in subjects)
        return sum(max(0, count - number) for number in had)

    async def probe(
        self, name: str, subject: Subject, ask: Callable[[], Awaitable[Answer]]
    ) -> Trial:
        """Return a graded trial that is no sample of this side, such as one in search of a cause.

        It is stored under its name, even if it crashes, so a re-run does not `ask` again.
        """
        trial = self._stored_probes.get(name)
        if trial is None or trial.rules != subject.rules:
            trial = Trial(name, subject.case.stimulus.key, await ask())
        if not (trial.answer.error and trial.grade) and not is_graded_for(subject, trial):
            trial = await self._graded(subject, trial)
            self.is_worth_saving = True
        self._extras.append(replace(trial, case_id=name, purpose="probe"))
        return trial

    def has_probe(self, name: str) -> bool:
        """Return whether an earlier run stored a probe of this name."""
        return name in self._stored_probes

    # From replayed trials to live ones

    def with_replays(self, subjects: Iterable[Subject]) -> list[Subject]:
        """Return the subjects of which some trial used a replayed reply."""
        return [s for s in subjects if any(t.answer.used_replay for t in self.trials[s])]

    async def go_live(self, subjects: Iterable[Subject], *, after_failure: bool = False) -> bool:
        """Set aside the subjects' replayed trials, and begin each again with a live one.

        Return whether any subject did. One that is already live does not. With no key none does,
        and its replays stand.
        """

        async def begin(subject: Subject) -> bool:
            had = self.trials[subject]
            known = {trial.answer.id: trial for trial in (*had, *self._reusable(subject))}.values()
            self._live_only[subject] = [
                t for t in known if t.answer.id and not t.answer.used_replay
            ]
            self.trials[subject] = []
            if not await self.try_to_draw(subject):
                self.trials[subject] = had
                del self._live_only[subject]
                return False
            name = f"{_ASIDE}{subject.case.id}"
            self._extras += (replace(trial, case_id=name, purpose="probe") for trial in had)
            if after_failure:
                self.failed_on_replay.add(subject)
            return True

        return any(await together(begin(each) for each in subjects if each not in self._live_only))

    async def spot_check(self, subject: Subject) -> None:
        """Add a wholly live trial to `spot_checks`, unless that needs a missing key."""
        with contextlib.suppress(NoKey):
            ask = partial(self._ask_past_its_cache, subject)
            self.spot_checks[subject] = await self.probe(_spot_check_name(subject), subject, ask)

    def was_spot_checked(self, subject: Subject) -> bool:
        """Return whether an earlier run, or a shard of this one, has paid for its spot check."""
        return self.has_probe(_spot_check_name(subject))

    # Grading again

    async def judge_again(self, subject: Subject, status: Status, seen: Sequence[Trial]) -> None:
        """Get a new verdict for each trial of this status that only repeats another's verdict."""
        own, grader = self.trials[subject], self._session.grader
        indexes = repeated_verdicts(own, status, seen)
        again = await together(grader.judged_again(subject, own[index]) for index in indexes)
        for index, trial in zip(indexes, again, strict=True):
            own[index], self.is_worth_saving = trial, True

    def apply_lapses(self, subjects: Iterable[Subject]) -> None:
        """Grade the trials so far by what the grader has since learned of the base's lapses."""
        grader = self._session.grader
        for subject in subjects:
            own = self.trials.get(subject, [])
            own[:] = (grader.with_lapse(subject, trial) for trial in own)

    # What the trials show

    @property
    def answers(self) -> list[Answer]:
        """The answers of every trial and spot check."""
        trials = chain(*self.trials.values(), self.spot_checks.values())
        return [trial.answer for trial in trials]

    @property
    def model(self) -> str | None:
        """The model that gave most of the answers, or else the one that the settings name."""
        trials = (trial for own in self.trials.values() for trial in own)
        models = Counter(trial.answer.model for trial in trials if trial.answer.model)
        return max(models, key=models.__getitem__, default=None) or variables.expand_public(
            self.runner.agent.stated_model, self._session.job.environment
        )

    def surface(self) -> Surface:
        """Return the agent's surface, narrowed to the files that the answers so far have used."""
        return self._surface.under(self._footprint(self.run()))

    # The stored run

    def run(self) -> Run:
        """Return the run as it stands, with its trials."""
        trials = [t for own in self.trials.values() for t in own if t.answer is not _NO_ANSWER]
        return replace(
            self._run,
            trials=trials + self._extras,
            agent_model=self.model,
            isolation=self.isolator.isolation,
        )

    def finish(
        self,
        *,
        complete: bool = True,
        regressed: Iterable[str] = (),
        drifted: Iterable[str] = (),
        unsure: Iterable[str] = (),
        own_files: Iterable[str] = (),
    ) -> None:
        """Note in the run how it ended, with the ids of the cases that later runs must know."""
        self._run = replace(
            self._run,
            complete=complete,
            regressed=list(regressed),
            drifted=sorted(drifted),
            unsure=sorted(unsure),
            own_files=tuple(sorted(own_files)),
        )

    def distrust_answers(self, waiting: Iterable[str] = ()) -> None:
        """Make the next run ask anew: for the `waiting` cases' failures or, with none, for all."""
        self._run = replace(self._run, suspect=True, waiting=sorted(waiting))
        self.is_worth_saving |= any(self.trials.values())

    def mark_local(self, *, dirty: bool = False) -> None:
        """Keep the run from serving as a baseline."""
        self._run = replace(self._run, role="local", dirty=self._run.dirty or dirty)

    def keep_regrades(self, trials: Iterable[Trial]) -> None:
        """Store the base's answers that the judge graded anew, so no later job pays for that."""
        judged = [trial for trial in trials if trial.judgements]
        self._extras += (replace(trial, purpose="regrade") for trial in judged)
        self.is_worth_saving |= bool(judged)

    def _run_to_save(self) -> Run | None:
        return self._fingerprinted_run() if self.is_worth_saving else None

    def _fingerprinted_run(self) -> Run:
        run = self.run()
        return with_fingerprint(run, self._surface, self._footprint(run))

    def _footprint(self, run: Run) -> Footprint | None:
        seen = self._session.workplaces.footprint(self.runner.tree, self._surface.suite.agent)
        fresh = seen and seen.with_read_earlier(self._session.job.read_earlier)
        return footprint_of(run, fresh, self.earlier)

    # One round, and one trial

    async def _draw(self, wanted: Mapping[Subject, int], batch: bool) -> None:
        slots = []
        for subject, count in wanted.items():
            trials = self.trials[subject]
            slots += [(subject, index) for index in range(len(trials), len(trials) + count)]
            trials += [_placeholder(subject)] * count
        self._session.meter.tick(total=len(slots))
        if batch:
            await together(self._fill(*slot) for slot in slots)
            await self._judge_in_batch([(s, self.trials[s][index]) for s, index in slots])
        await together(self._fill_and_grade(*slot) for slot in slots)
        # Only now, since any answer of the round may be the first to report a tool call.
        silent = [(s, index) for s, index in slots if lacks_calls(self.trials[s][index])]
        regraded = await together(self._unreported.graded(s, self.trials[s][i]) for s, i in silent)
        for (subject, index), trial in zip(silent, regraded, strict=True):
            self.trials[subject][index] = trial

    async def _fill_and_grade(
        self, subject: Subject, index: int, *, is_retry: bool = False
    ) -> None:
        trials, grader = self.trials[subject], self._session.grader
        if trials[index].answer is _NO_ANSWER:
            await self._fill(subject, index)
        trial = trials[index]
        if trial.answer is _NO_ANSWER:
            why = self._why_unanswered.get(trial.stimulus) or grader.judge_down or ""
            trials[index] = replace(trial, rules=subject.rules, grade=Grade("error", why))
        else:
            self.is_worth_saving |= not is_graded_for(subject, trial)
            twin = self.recordings.twin_of(subject.case, index, trial.answer)
            trials[index] = await grader.graded(subject, trial, twin)
            if not is_retry and await self._drop_if_delayed(subject, index, trial.answer):
                return await self._fill_and_grade(subject, index, is_retry=True)
            log_failure(self._run, trials[index])
            self._shorten(subject, index)
        return self._session.meter.tick(done=1)

    async def _fill(self, subject: Subject, index: int) -> None:
        trial = self.trials[subject][index] = await self._answer(subject, index)
        is_paid = not all(call.replayed for call in trial.answer.agent_calls)
        if is_paid and subject not in self._live_only and self.recordings.of(subject.case, index):
            self.first_to_miss = self.first_to_miss or subject

    async def _answer(self, subject: Subject, index: int) -> Trial:
        """Return the subject's trial of this number: a stored one, or a new one with no grade."""
        stored, slot = self._reusable(subject), _placeholder(subject)
        if index < len(stored):
            found = stored[index]
            return replace(slot, answer=found.answer, rules=found.rules, grade=found.grade)
        key = self._answer_key(subject, index)
        if key not in self._fresh:
            is_live = subject in self._live_only
            recordings = () if is_live else self.recordings.of(subject.case, index)
            self._fresh[key] = asyncio.ensure_future(self._ask_past_its_cache(subject, recordings))
        coming = self._fresh[key]
        answer = self._fresh[key] = coming if isinstance(coming, Answer) else await coming
        return replace(slot, answer=answer)

    async def _ask_past_its_cache(
        self, subject: Subject, recordings: Sequence[Answer] = ()
    ) -> Answer:
        """Return a new answer, from a new process if the agent has only repeated a cached reply."""
        answer = await self._ask(subject, recordings)
        if answer.error or not self._repeats_a_reply(subject, answer, is_live=not recordings):
            return answer
        return await self._ask(
            subject, recordings, strictest([self.isolator.isolation, "own process"])
        )

    def _repeats_a_reply(self, subject: Subject, answer: Answer, *, is_live: bool) -> bool:
        """Return whether the answer rests on an earlier reply that must not count again.

        A replayed reply must not pass for a live one, nor one failure for many.
        """
        if is_live and (replayed := self._first_requests.get(subject.case.stimulus.key)):
            # If that request never reached the relay, the agent answered it from memory.
            return all(call.digest != replayed for call in answer.agent_calls)
        failed = (t for t in self.trials[subject] if t.is_graded and not t.passed)
        return not answer.agent_calls and any(trial.answer.agent_calls for trial in failed)

    async def _ask(
        self, subject: Subject, recordings: Sequence[Answer], isolation: Isolation | None = None
    ) -> Answer:
        """Return a new answer from the agent, already stored. `_NO_ANSWER` if none can be had."""
        grader, stimulus = self._session.grader, subject.case.stimulus

        def when_due() -> None:
            if recordings:  # an answer that replays was judged when it was recorded
                return
            if grader.judge_down and subject.case.expectation.criteria:
                raise _JudgeDown
            grader.prepare_for(subject)

        try:
            answer = await self.runner.ask(
                stimulus, when_due, recordings, isolation or self.isolator.isolation
            )
        except _JudgeDown:
            return _NO_ANSWER
        except (NoKey, UserFailed) as error:
            if isinstance(error, NoKey):
                self.lacks_key = True
                self.first_to_miss = self.first_to_miss or (subject if recordings else None)
                # Without a simulated user, only its own cases are lost, unless replay can decide.
                if not isinstance(error, UserFailed) or self.recordings.of(subject.case, 0):
                    raise
            self._why_unanswered[stimulus.key] = str(error)
            return _NO_ANSWER
        answer = replace(answer, length=answer.characters)
        if answer.error is None:
            self._check_answer(answer)
            trial = replace(_placeholder(subject), answer=answer)
            self._session.stored_runs.store.keep(self._run, trial)
        if (calls := answer.agent_calls) and calls[0].replayed:
            self._first_requests.setdefault(stimulus.key, calls[0].digest)
        self._session.count_replays(answer)
        self._unreported.note(answer)
        self.is_worth_saving = self.has_asked = True
        return answer

    async def _graded(self, subject: Subject, trial: Trial) -> Trial:
        trial = await self._session.grader.graded(subject, trial)
        return await self._unreported.graded(subject, trial)

    async def _judge_in_batch(self, trials: Iterable[tuple[Subject, Trial]]) -> None:
        """Fill the judge's cache for these trials through the provider's Batch API."""
        session, grader = self._session, self._session.grader
        items = [
            (subject.case.stimulus, subject.case.expectation, trial.answer)
            for subject, trial in trials
            if trial.answer is not _NO_ANSWER
            and not is_graded_for(subject, trial)
            and await grader.needs_judge(subject, trial.answer)
        ]

        def submitted(batch_id: str) -> None:
            # Saved at once, since the wait may outlast this process.
            self._run = replace(self._run, batches=[*self._run.batches, batch_id])
            session.saver.save([self._fingerprinted_run()])

        if items:
            session.meter.tick(label="waiting for the judge's batch")
            async with session.workplaces.without_turn():
                await grader.judge.prefetch(items, list(self._run.batches), submitted)

    async def _drop_if_delayed(self, subject: Subject, index: int, answer: Answer) -> bool:
        """Free the slot of a new trial that failed only by goldgate's delay, and say if it did."""
        key, trials = self._answer_key(subject, index), self.trials[subject]
        if key not in self._fresh or not await self.isolator.failed_by_delay(
            subject, trials[index]
        ):
            return False
        if self._fresh.get(key) is answer:  # or else the case's other version has asked again
            del self._fresh[key]
        trials[index] = _placeholder(subject)
        return True

    def _shorten(self, subject: Subject, index: int) -> None:
        """Cut a very long answer once it is graded, in the store and in memory."""
        trial = self.trials[subject][index]
        short = self._long.to_store(trial.answer) if trial.is_graded else trial.answer
        if short is not trial.answer:
            self._session.stored_runs.store.shorten(short)
        if trial.passed:
            short = self._long.to_keep_in_memory(short)
        if short is not trial.answer:
            self.trials[subject][index] = replace(trial, answer=short)
            # Another version of the case needs a whole answer, and so must ask for its own.
            self._fresh.pop(self._answer_key(subject, index), None)

    def _reusable(self, subject: Subject) -> list[Trial]:
        """Return the trials that the subject uses before it asks for new ones."""
        if subject in self._live_only:
            return self._live_only[subject]
        stored = self._stored.of(subject.case, subject.purpose)
        return [trial for trial in stored if is_usable_for(subject, trial)]

    def _answer_key(self, subject: Subject, index: int) -> object:
        number = index - len(self._reusable(subject))
        return subject.case.id, subject.case.stimulus.key, subject in self._live_only, number

    def _not_cleared_of_load(self) -> dict[Subject, list[Trial]]:
        old = self._cleared_of_load
        return {s: [t for t in own if t.answer.id not in old] for s, own in self.trials.items()}


def _placeholder(subject: Subject) -> Trial:
    case = subject.case
    return Trial(case.id, case.stimulus.key, _NO_ANSWER, purpose=subject.purpose)


def _put_back(trial: Trial) -> Trial:
    return replace(trial, case_id=trial.case_id.removeprefix(_ASIDE), purpose="case")


def _spot_check_name(subject: Subject) -> str:
    return f"live {subject.case.id} {subject.rules}"
