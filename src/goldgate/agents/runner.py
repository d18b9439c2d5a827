"""Asking one revision's agent, whatever its kind: started on first use, throttled and timed."""

import asyncio
import contextlib
from collections.abc import AsyncIterator, Awaitable, Callable, Sequence
from functools import cache, partial
from typing import NamedTuple

from goldgate.agents.commons import Commons
from goldgate.agents.conversation import Conversation
from goldgate.agents.functions import Functions
from goldgate.agents.instance import Instance
from goldgate.agents.processes import Crash
from goldgate.agents.rate_limit import Canary
from goldgate.agents.time_limit import TimeLimit
from goldgate.agents.workplace import Once
from goldgate.config.settings import Agent
from goldgate.git.tree import Tree
from goldgate.records.answers import Answer
from goldgate.records.cases import Stimulus
from goldgate.records.digest import digest
from goldgate.records.trials import Isolation
from goldgate.relay.relaying import Relay
from goldgate.relay.tap import Misrouted
from goldgate.throttle import Busy, Throttle, Unavailable

_NEW_PROCESSES = 8  # at once
_IN_A_NEW_PROCESS: tuple[Isolation, ...] = ("own process", "alone")
_WITH_NO_OTHER: tuple[Isolation, ...] = ("one at a time", "alone")


class _Bill(NamedTuple):
    """Each is done once for a trial, however often that is attempted."""

    when_due: Callable[[], None]
    charge: Callable[[], None]
    offline: bool = False  # no model may be asked


class Runner:
    def __init__(self, tree: Tree, agent: Agent, commons: Commons) -> None:
        self.tree, self.agent, self.workplaces = tree, agent, commons.workplaces
        models, root = commons.models, self.workplaces.repo.root
        self.relay = Relay(agent, tree, root, self.workplaces.environment, models.ledger)
        self._new_instance = partial(Instance, agent, tree, self.workplaces, models, self.relay)
        self._first = self._instance = self._new_instance()
        self._traffic, self._user = commons.traffic, commons.user
        self._ledger, self._key = commons.models.ledger, digest(agent)
        concurrency = commons.concurrency or agent.concurrency
        start, most = (concurrency, concurrency) if concurrency else agent.at_once
        self._throttle = Throttle("the agent", start=start, most=most)
        self._limit = TimeLimit(agent.timeout, self._throttle)
        self.isolation: Isolation = "together"  # of a trial that is asked for with none
        self.rate_limit = commons.rate_limit(self._key)
        self._starts, self._once = asyncio.Semaphore(_NEW_PROCESSES), Once()
        self._own_workers = asyncio.Semaphore(_NEW_PROCESSES)

    async def close(self) -> None:
        await self._once.cancel()
        await self._instance.close()
        await self._first.close()
        await self.relay.close()

    async def functions(self) -> Functions:
        """The revision's own code: the agent, if it is a function, and the custom checks."""
        return await self._first.functions()

    async def ask(
        self,
        stimulus: Stimulus,
        when_due: Callable[[], None] = lambda: None,
        recordings: Sequence[Answer] = (),
        isolation: Isolation | None = None,
    ) -> Answer:
        """A crash or time-out is an answer with an error. Raises ServiceDown and BudgetSpent.

        `when_due` is called as the trial leaves the queue, and may raise to call it off.
        A model call that one of the `recordings` holds is replayed from it.
        """
        isolation = isolation or self.isolation
        self.relay.learn(recordings)
        alone = await self._once.do("hooks", self._hooks_need_quiet) or isolation in _WITH_NO_OTHER
        fresh = isolation in _IN_A_NEW_PROCESS
        bill = _Bill(cache(when_due), cache(self._ledger.count_agent_call))

        async def attempt() -> Answer:
            async with self._room(alone, fresh):
                looks = self.rate_limit.looks
                if alone:
                    await self._clear_backlog(stimulus)
                answer = await self._trial(stimulus, recordings, fresh, bill)
                if self._limit.ran_out(answer):
                    self._limit.abandoned += 1
            await self._look_into(stimulus, answer, looks)
            if answer.error is None and not answer.used_replay:
                again = partial(self._trial, stimulus, (), fresh)
                self.rate_limit.answered(stimulus.key, Canary(again, self._restart, alone))
            return answer

        try:
            return await self._throttle.call(attempt)
        except Unavailable as error:
            self._ledger.record("agent", None, None)
            return Answer(error=str(error))

    async def rehearse(self, stimulus: Stimulus, recording: Answer) -> Answer:
        """A trial that asks no model. Its calls end with the first that the recording lacks."""
        self.relay.learn([recording])
        await self._first.open()  # it may wait for its turn, which it must not do in the room
        async with self._room(alone=True, fresh=False):
            bill = _Bill(lambda: None, lambda: None, offline=True)
            return await self._trial(
                stimulus, [recording], self.isolation in _IN_A_NEW_PROCESS, bill
            )

    @contextlib.asynccontextmanager
    async def _room(self, alone: bool, fresh: bool) -> AsyncIterator[None]:
        starts = self._starts if fresh else contextlib.nullcontext()
        async with starts, self._traffic.enter(alone=alone):
            yield

    async def _trial(
        self,
        stimulus: Stimulus,
        recordings: Sequence[Answer],
        fresh: bool,
        bill: _Bill | None = None,
        limit: TimeLimit | None = None,
    ) -> Answer:
        carry_out = partial(self._trial_in, stimulus, recordings, bill, limit)
        while True:
            shared = self._instance
            try:
                return await self._in_an_instance(carry_out, fresh)
            except Misrouted:
                if self._instance is shared:
                    first, self._first = self._first, self._new_instance()
                    self._instance = self._first
                    for old in (first, shared):
                        await old.close()

    async def _in_an_instance(
        self, carry_out: Callable[[Instance], Awaitable[Answer]], fresh: bool
    ) -> Answer:
        if not fresh and not (shared := self._instance).has_died:
            answer = await carry_out(shared)
            if answer.error is None or not shared.has_died:
                return answer
        # Any trial in flight may have ended a worker, so from then on each has its own.
        async with self._own_workers, contextlib.AsyncExitStack() as stack:
            instance = self._new_instance()
            stack.push_async_callback(instance.close)
            return await carry_out(instance)

    async def _trial_in(
        self,
        stimulus: Stimulus,
        recordings: Sequence[Answer],
        bill: _Bill | None,
        limit: TimeLimit | None,
        instance: Instance,
    ) -> Answer:
        async with contextlib.AsyncExitStack() as stack:
            talk = Conversation(instance, await instance.open(), limit or self._limit, self._user)
            bill = bill or _Bill(lambda: None, cache(self._ledger.count_agent_call))
            may_replay = self.relay.is_on and any(each.is_recorded for each in recordings)
            if not may_replay:  # or each live call reserves
                await stack.enter_async_context(self._ledger.trial(self._key))
            bill.when_due()
            play = partial(talk.carry_out, stimulus)
            answer = await instance.tap.trial(
                stimulus, recordings, play, bill.charge, offline=bill.offline
            )
            if not answer.agent_calls and not self.agent.is_driven:
                self._ledger.record("agent", answer.model, answer.usage)
            self._ledger.settle(self._key, answer)
        return answer

    async def _hooks_need_quiet(self) -> bool:
        """Hooks that are not told which trial is theirs may touch what any trial uses."""
        await self._first.open()  # a slow start is better spent before the queue than in it
        with contextlib.suppress(Crash):  # each trial will meet this, and report it
            for hook in filter(None, (self.agent.before, self.agent.after)):
                if not await (await self.functions()).takes_session(hook):
                    return True
        return False

    async def _look_into(self, stimulus: Stimulus, answer: Answer, looks: int) -> None:
        """Raises Busy or ServiceDown if the error is not this trial's own."""
        if answer.error is None:
            self._limit.heard()
        elif not self._limit.ran_out(answer):
            if not self.agent.is_driven and await self.rate_limit.explains_crash(looks):
                raise Busy(answer.error, {"retry-after": str(self.rate_limit.rest)})
        elif self._limit.has_gone_silent(stimulus.key):
            await self._once.do(self._limit.silences, partial(self._revive, stimulus))

    async def _revive(self, stimulus: Stimulus) -> None:
        """An agent that was only sent too much answers when it is asked alone."""
        async with self._traffic.enter(alone=True):
            answer = await self._clear_backlog(stimulus)
            if answer is None or (answer.seconds > self.agent.timeout and not answer.error):
                answer = await self._trial(stimulus, (), fresh=False)
            if answer.error:
                raise self._throttle.give_up(
                    f"the agent is not answering: case after case timed out at "
                    f"{self.agent.timeout:g} s; see that it is up, or raise its `timeout`"
                )
            self._limit.end_silence()

    async def _clear_backlog(self, stimulus: Stimulus) -> Answer | None:
        """Calls that timed out go on. Behind several, a trial with a longer limit waits."""
        if not self._limit.abandoned:
            return None
        await self._restart()
        limit = self._limit.behind_abandoned()
        return await self._trial(stimulus, (), fresh=False, limit=limit) if limit else None

    async def _restart(self) -> None:
        old, self._instance = self._instance, self._new_instance()
        if old is not self._first:  # custom checks may be running in that one
            await old.close()
