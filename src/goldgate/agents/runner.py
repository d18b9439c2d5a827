"""Asking one revision's agent, whatever its kind: started on first use, throttled and timed."""

import asyncio
import contextlib
import statistics
from collections import defaultdict
from collections.abc import AsyncIterator, Callable, Sequence
from dataclasses import dataclass, field
from functools import cache, partial

from goldgate.agents.conversation import Conversation
from goldgate.agents.functions import Functions
from goldgate.agents.instance import Instance
from goldgate.agents.processes import Crash
from goldgate.agents.retries import Load, Traffic
from goldgate.agents.simulated_user import UserModel
from goldgate.agents.time_limit import TimeLimit
from goldgate.agents.workplace import Workplaces
from goldgate.config.settings import Agent
from goldgate.git.tree import Tree
from goldgate.llm.endpoint import Models
from goldgate.records.answers import Answer
from goldgate.records.cases import Stimulus
from goldgate.records.digest import digest
from goldgate.records.errors import Quoting
from goldgate.records.trials import Isolation
from goldgate.relay.relay import Misrouted, Relay
from goldgate.store.database import RecordingTable
from goldgate.throttle import Throttle, Unavailable
from goldgate.together import Once

# What all the runners of one command have in common.


@dataclass(frozen=True)
class Resources:
    workplaces: Workplaces
    models: Models
    user: UserModel
    concurrency: int | None  # from the command line, which overrides each agent's own
    recordings: RecordingTable | None = None  # where replies wait; with none, they stay in memory
    seals_with_key: bool = False  # every reply, and not only one that may hold the account's data
    traffic: Traffic = field(default_factory=Traffic)  # one, as base and head may share a database
    # Of each revision, by the agent's digest.
    loads: defaultdict[str, list[Load]] = field(default_factory=lambda: defaultdict(list))


_NEW_PROCESSES = 8  # at once
_IN_A_NEW_PROCESS: tuple[Isolation, ...] = ("own process", "alone")
_WITH_NO_OTHER: tuple[Isolation, ...] = ("one at a time", "alone")


@dataclass(frozen=True)
class _Order:
    """One trial, however often it is attempted."""

    stimulus: Stimulus
    recordings: Sequence[Answer]
    isolation: Isolation
    charge: Callable[[], None] = lambda: None
    when_due: Callable[[], None] = lambda: None
    offline: bool = False  # no model may be asked
    timed: bool = False  # a replayed reply takes as long as it took the model
    attempts: list[Answer] = field(default_factory=list)


class Runner:
    def __init__(self, tree: Tree, agent: Agent, resources: Resources) -> None:
        self.tree, self.agent, self.workplaces = tree, agent, resources.workplaces
        models, root = resources.models, self.workplaces.repo.root
        self.relay = Relay(agent, tree, root, models)
        self.relay.table, self.relay.seals_with_key = resources.recordings, resources.seals_with_key
        self.isolation: Isolation = "together"  # of a trial that is asked for with none
        self._death: str | None = None  # how a process of the agent's last ended under a trial
        self._new_instance = partial(Instance, agent, tree, self.workplaces, models, self.relay)
        self._shared, self._in_shared = self._new_instance(), Traffic()
        self._new_processes, self._once = asyncio.Semaphore(_NEW_PROCESSES), Once()
        self._traffic, self._user = resources.traffic, resources.user
        self._ledger, self._key = models.ledger, digest(agent)
        self._limit = TimeLimit(agent.timeout)
        concurrency = resources.concurrency or agent.concurrency
        start, most = (concurrency, concurrency) if concurrency else agent.at_once
        throttle = Throttle("the agent", start=start, most=most)
        self.load = Load(
            self._traffic,
            resources.loads[self._key],
            throttle,
            self._limit,
            self.restart,
            self._replay,
        )

    async def close(self) -> None:
        self.load.close()
        await self._once.cancel()
        await self._shared.close()
        await self.relay.close()

    @property
    def is_rate_limited(self) -> bool:
        return self.load.needs_rest

    @property
    def notes(self) -> list[str]:
        """On failures that the trials do not show."""
        notes: list[str] = []
        if errors := self.load.mended:
            trials = "1 trial" if len(errors) == 1 else f"{len(errors)} trials"
            cause = (
                "The agent needed a rest, as behind a rate limit."
                if self.load.needs_rest
                else "If that is new, a change may have made the agent unsafe when it serves "
                "several calls at once, or made it keep state."
            )
            notes.append(
                Quoting(
                    f"{trials} failed at first, and got an answer when asked again alone; only "
                    f"that answer counts. {cause}",
                    f" The commonest error: {statistics.mode(errors)}",
                )
            )
        if self._death:
            died = "The agent's process died, and was started again"
            notes.append(Quoting(died, f": {self._death}", instead="."))
        return notes

    @contextlib.asynccontextmanager
    async def functions(self) -> AsyncIterator[Functions]:
        """The revision's own code: the agent, if it is a function, and the custom checks."""
        async with self._instance() as instance:
            yield await instance.functions()

    async def ask(
        self,
        stimulus: Stimulus,
        when_due: Callable[[], None] = lambda: None,
        recordings: Sequence[Answer] = (),
        isolation: Isolation | None = None,
        *,
        retry: bool = True,
        timed: bool = False,
    ) -> Answer:
        """A crash or time-out is an answer with an error. Raises ServiceDown and BudgetSpent.

        `when_due` is called as the trial leaves the queue, and may raise to call it off.
        A model call that one of the `recordings` holds is replayed from it, at once unless `timed`.
        With `retry`, a trial that crashes or times out is asked again alone.
        """
        self.relay.learn(recordings)
        charge = cache(self._ledger.count_agent_call)
        isolation = isolation or self.isolation
        order = _Order(stimulus, recordings, isolation, charge, cache(when_due), timed=timed)
        needs_quiet = await self._once.do("hooks", self._hooks_need_quiet)
        try:
            return await self.load.ask(
                stimulus,
                partial(self._attempt, order),
                alone=needs_quiet or order.isolation in _WITH_NO_OTHER,
                retry=retry and "one at a time" in self.agent.isolations,
            )
        except Unavailable as error:
            return Answer(error=str(error))

    async def replay_offline(
        self, stimulus: Stimulus, recording: Answer, *, timed: bool = False
    ) -> Answer:
        """A trial that asks no model. Its calls end with the first that the recording lacks."""
        self.relay.learn([recording])
        async with self._instance() as instance:
            await instance.open()  # it may wait for its turn, and must not hold the traffic up
        async with self._traffic.enter(alone=True):
            return await self._attempt(
                _Order(stimulus, [recording], self.isolation, offline=True, timed=timed)
            )

    async def restart(self) -> None:
        """Ends the agent's processes once nothing runs in them. The next trial starts new ones."""
        await self._replace(self._shared)

    async def _replace(self, old: Instance) -> None:
        async with self._in_shared.enter(alone=True):
            if self._shared is old:
                await old.close()  # first, since it may hold a lock or a port
                self._shared = self._new_instance()

    @contextlib.asynccontextmanager
    async def _instance(self, *, new: bool = False) -> AsyncIterator[Instance]:
        if new:
            async with self._new_processes, contextlib.AsyncExitStack() as stack:
                instance = self._new_instance()
                stack.push_async_callback(instance.close)
                yield instance
        else:
            if self._shared.death:
                await self.restart()
            async with self._in_shared.enter(alone=False):
                yield self._shared

    async def _replay(self, stimulus: Stimulus, recording: Answer) -> Answer:
        charge = cache(self._ledger.count_agent_call)
        return await self._attempt(_Order(stimulus, [recording], self.isolation, charge))

    async def _attempt(self, order: _Order) -> Answer:
        while True:
            shared = self._shared
            try:
                async with self._instance(new=order.isolation in _IN_A_NEW_PROCESS) as instance:
                    answer = await self._attempt_in(instance, order)
            except Misrouted:
                await self._replace(shared)
            else:
                self._death = instance.death or self._death
                order.attempts.append(answer)
                return answer

    async def _attempt_in(self, instance: Instance, order: _Order) -> Answer:
        talk = Conversation(instance, await instance.open(), self._limit, self._user)
        may_replay = self.relay.is_on and any(each.is_recorded for each in order.recordings)
        # In a trial that may replay, each live call reserves its own cost.
        async with contextlib.nullcontext() if may_replay else self._ledger.trial(self._key):
            order.when_due()
            answer = await instance.tap.trial(
                order.stimulus,
                order.recordings,
                partial(talk.carry_out, order.stimulus),
                order.charge,
                offline=order.offline,
                timed=order.timed,
                attempts=order.attempts,
            )
            return self._ledger.settle(
                self._key, answer, order.stimulus.key, is_driven=self.agent.call_route == "direct"
            )

    async def _hooks_need_quiet(self) -> bool:
        """Hooks that are not told which trial is theirs may touch what any trial uses."""
        async with self._instance() as instance:
            await instance.open()  # a slow start is better spent before the queue than in it
            with contextlib.suppress(Crash):  # each trial will meet this, and report it
                for hook in filter(None, (self.agent.before, self.agent.after)):
                    if not await (await instance.functions()).takes_session(hook):
                        return True
        return False
