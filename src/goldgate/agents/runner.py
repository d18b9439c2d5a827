"""Asking one revision's agent, whatever its kind: started on first use, throttled and retried."""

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
from goldgate.agents.kinds import Kind
from goldgate.agents.processes import Crash
from goldgate.agents.retries import Retrier
from goldgate.agents.simulated_user import UserModel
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
from goldgate.together import Once, SharedLock

_NEW_PROCESSES = 8  # at once
_IN_A_NEW_PROCESS: tuple[Isolation, ...] = ("own process", "alone")
_WITH_NO_OTHER: tuple[Isolation, ...] = ("one at a time", "alone")


@dataclass(frozen=True)
class Resources:
    """What all the runners of one command share."""

    workplaces: Workplaces
    models: Models
    user: UserModel
    concurrency: int | None  # from the command line, which overrides each agent's own
    recordings: RecordingTable | None = None  # where replies wait; with none, they stay in memory
    seals_with_key: bool = False  # every reply, and not only one that may hold the account's data
    # Every running trial holds this. There is only one, as base and head may share a database.
    trials: SharedLock = field(default_factory=SharedLock)
    # By the agent's digest, one for each of its revisions.
    retriers: defaultdict[str, list[Retrier]] = field(default_factory=lambda: defaultdict(list))


@dataclass(frozen=True)
class _Trial:
    """One trial, however often it is attempted. `Runner.ask` explains the fields."""

    stimulus: Stimulus
    recordings: Sequence[Answer]
    isolation: Isolation
    charge: Callable[[], None] = lambda: None  # counts the trial against the budget, once
    when_due: Callable[[], None] = lambda: None
    offline: bool = False  # no model may be asked
    timed: bool = False
    attempts: list[Answer] = field(default_factory=list)


class Runner:
    """Runs the trials of one agent at one revision.

    They share one instance of the agent, unless their isolation asks for a new process.
    """

    def __init__(self, tree: Tree, agent: Agent, resources: Resources) -> None:
        assert isinstance(agent, Kind)
        self.tree, self.agent, self.workplaces = tree, agent, resources.workplaces
        self.isolation: Isolation = "together"  # for a trial that is asked for with none
        self.relay = Relay(
            agent,
            tree,
            self.workplaces.repo.root,
            resources.models,
            table=resources.recordings,
            seals_with_key=resources.seals_with_key,
        )
        self._resources, self._ledger, self._key = resources, resources.models.ledger, digest(agent)

        self._shared = self._new_instance()
        self._shared_in_use = SharedLock()
        self._new_processes = asyncio.Semaphore(_NEW_PROCESSES)
        self._last_death: str | None = None  # how a process of the agent's ended during a trial
        self._once = Once()

        concurrency = resources.concurrency or agent.concurrency
        start, most = (concurrency, concurrency) if concurrency else agent.at_once
        self._retrier = Retrier(
            resources.trials,
            resources.retriers[self._key],
            Throttle("the agent", start=start, most=most),
            agent.timeout,
            self.restart,
            self._run_canary,
        )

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
        """Run one trial, and return its answer. A crash or time-out is an answer with an `error`.

        `when_due` is called as the trial leaves the queue, and may raise to call it off.
        A model call that one of the `recordings` holds is replayed from it: at once, or, if
        `timed`, as slowly as the model was. With `retry`, a trial that crashes or times out is
        asked again alone. Raises ServiceDown and BudgetSpent.
        """
        self.relay.learn(recordings)
        isolation = isolation or self.isolation
        charge = cache(self._ledger.count_agent_call)
        trial = _Trial(stimulus, recordings, isolation, charge, cache(when_due), timed=timed)
        hooks_need_to_be_alone = await self._once.do("hooks", self._has_hook_without_session)
        try:
            return await self._retrier.ask(
                stimulus,
                partial(self._attempt, trial),
                alone=hooks_need_to_be_alone or isolation in _WITH_NO_OTHER,
                retry=retry and "one at a time" in self.agent.isolations,
            )
        except Unavailable as error:
            return Answer(error=str(error), error_kind="unavailable")

    async def replay_offline(
        self, stimulus: Stimulus, recording: Answer, *, timed: bool = False
    ) -> Answer:
        """Run a trial alone on a recording, asking no model, and return its answer.

        The answer's model calls end with the first that the recording lacks.
        """
        self.relay.learn([recording])
        async with self._instance() as instance:
            await instance.open()  # it may wait for its turn, so not while other trials wait too
        trial = _Trial(stimulus, [recording], self.isolation, offline=True, timed=timed)
        async with self._resources.trials.acquire(exclusive=True):
            return await self._attempt(trial)

    @contextlib.asynccontextmanager
    async def functions(self) -> AsyncIterator[Functions]:
        """Lend the revision's functions, such as its custom checks. A restart waits meanwhile."""
        async with self._instance() as instance:
            yield await instance.functions()

    async def restart(self) -> None:
        """End the agent's processes once nothing runs in them. The next trial starts new ones."""
        await self._replace_shared(self._shared)

    async def close(self) -> None:
        self._retrier.close()
        await self._once.cancel()
        await self._shared.close()
        await self.relay.close()

    @property
    def is_rate_limited(self) -> bool:
        """Whether a failed trial has got its answer only after a pause."""
        return self._retrier.is_rate_limited

    @property
    def notes(self) -> list[str]:
        """Sentences for the report, on failures that a retry has kept out of the results."""
        notes: list[str] = []
        if errors := self._retrier.recovered_errors:
            trials = "1 trial" if len(errors) == 1 else f"{len(errors)} trials"
            cause = (
                "The agent needed a rest, as behind a rate limit."
                if self.is_rate_limited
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
        if self._last_death:
            died = "The agent's process died, and was started again"
            notes.append(Quoting(died, f": {self._last_death}", instead="."))
        return notes

    async def _has_hook_without_session(self) -> bool:
        """Return whether `before` or `after` takes no `session`.

        Such a hook cannot tell trials apart, so it may reset what another trial is using.
        """
        async with self._instance() as instance:
            await instance.open()  # a slow start is better spent before the queue than in it
            with contextlib.suppress(Crash):  # each trial will meet this, and report it
                for hook in filter(None, (self.agent.before, self.agent.after)):
                    if not await (await instance.functions()).takes_session(hook):
                        return True
        return False

    async def _run_canary(self, stimulus: Stimulus, recording: Answer) -> Answer:
        charge = cache(self._ledger.count_agent_call)
        return await self._attempt(_Trial(stimulus, [recording], self.isolation, charge))

    async def _attempt(self, trial: _Trial) -> Answer:
        while True:
            shared = self._shared
            try:
                async with self._instance(new=trial.isolation in _IN_A_NEW_PROCESS) as instance:
                    answer = await self._attempt_in(instance, trial)
            except Misrouted:  # the agent must start again, with other base URLs
                await self._replace_shared(shared)
            else:
                self._last_death = instance.death or self._last_death
                # The call may still be running, and would write to the next trial's state.
                if answer.error_kind == "timeout" and (self.agent.before or self.agent.after):
                    await self._replace_shared(instance)
                trial.attempts.append(answer)
                return answer

    async def _attempt_in(self, instance: Instance, trial: _Trial) -> Answer:
        ask = await instance.open()
        conversation = Conversation(self.agent, instance, ask, self._resources.user)
        may_replay = self.relay.is_on and any(each.is_recorded for each in trial.recordings)
        # In a trial that may replay, each live call reserves its own cost.
        async with contextlib.nullcontext() if may_replay else self._ledger.trial(self._key):
            trial.when_due()
            answer = await instance.interceptor.trial(
                trial.stimulus,
                trial.recordings,
                partial(conversation.run, trial.stimulus),
                trial.charge,
                offline=trial.offline,
                timed=trial.timed,
                attempts=trial.attempts,
            )
            return self._ledger.settle(
                self._key, answer, trial.stimulus.key, is_driven=self.agent.call_route == "direct"
            )

    @contextlib.asynccontextmanager
    async def _instance(self, *, new: bool = False) -> AsyncIterator[Instance]:
        """Lend the shared instance, restarted if it has died, or a `new` one that ends after."""
        if new:
            async with self._new_processes, contextlib.AsyncExitStack() as stack:
                instance = self._new_instance()
                stack.push_async_callback(instance.close)
                yield instance
        else:
            if self._shared.death:
                await self.restart()
            async with self._shared_in_use.acquire(exclusive=False):
                yield self._shared

    async def _replace_shared(self, old: Instance) -> None:
        """Replace the shared instance, unless another task has already replaced `old`."""
        async with self._shared_in_use.acquire(exclusive=True):
            if self._shared is old:
                await old.close()  # first, since it may hold a lock or a port
                self._shared = self._new_instance()

    def _new_instance(self) -> Instance:
        models = self._resources.models
        return Instance(self.agent, self.agent.open, self.tree, self.workplaces, models, self.relay)
