"""Asking one revision's agent, whatever its kind: started on first use, throttled and timed."""

from collections.abc import Callable, Sequence
from functools import partial

from msgspec.structs import replace

from goldgate.agents.functions import Functions
from goldgate.agents.instance import Instance
from goldgate.agents.kinds.kind import AgentRequest, Ask
from goldgate.agents.processes import Crash
from goldgate.agents.time_limit import TimeLimit
from goldgate.agents.workplace import Workplaces
from goldgate.config.settings import Agent
from goldgate.git.tree import Tree
from goldgate.llm.ledger import Ledger
from goldgate.llm.models import Models
from goldgate.records.answers import Answer
from goldgate.records.cases import Stimulus
from goldgate.records.digest import digest
from goldgate.throttle import Throttle, Unavailable

# Different cases that time out in a row before the agent counts as down: never, and once, heard.
_SILENT_CASES = (8, 24)


class Runner:
    def __init__(
        self,
        tree: Tree,
        agent: Agent,
        workplaces: Workplaces,
        models: Models,
        ledger: Ledger,
        concurrency: int | None,
    ) -> None:
        self.tree, self.agent, self.workplaces = tree, agent, workplaces
        self._instance, self._ledger = Instance(agent, tree, workplaces, models), ledger
        concurrency = concurrency or agent.concurrency
        start, most = (concurrency, concurrency) if concurrency else agent.at_once
        self._key = digest(agent)
        self._throttle = Throttle("the agent", start=start, most=most)
        self._limit = TimeLimit(agent.timeout, self._throttle)
        self._heard = False
        self._silent: set[str] = set()

    async def close(self) -> None:
        await self._instance.close()

    async def ask(
        self,
        stimulus: Stimulus,
        when_due: Callable[[], None] = lambda: None,
        recordings: Sequence[Answer] = (),
    ) -> Answer:
        """A crash or time-out is an answer with an error. Raises ServiceDown and BudgetSpent.

        `when_due` is called as the trial leaves the queue, and may raise to call it off.
        A model call that one of the `recordings` holds is replayed from it.
        """
        ask = await self._open()
        counted = False

        async def attempt() -> Answer:
            nonlocal counted
            async with self._ledger.trial(self._key):
                if not counted:
                    when_due()
                    self._ledger.count_agent_call()
                    counted = True
                answer = await self._timed(ask, stimulus)
                if not self.agent.is_driven:  # which records each of its turns
                    self._ledger.record("agent", answer.model, answer.usage)
                self._ledger.settle(self._key, answer)
            return answer

        try:
            return await self._throttle.call(attempt)
        except Unavailable as error:
            self._ledger.record("agent", None, None)
            return Answer(error=str(error))

    async def functions(self) -> Functions:
        """The revision's own code: the agent, if it is a function, and the custom checks."""
        return await self._instance.functions()

    async def _timed(self, ask: Ask, stimulus: Stimulus) -> Answer:
        if self.agent.is_driven:  # it keeps its own time, less the model's queue
            return await ask(AgentRequest(stimulus))
        try:
            answer, seconds = await self._limit.apply(ask(AgentRequest(stimulus)))
        except Crash as error:
            return Answer(error=str(error))
        except TimeoutError:
            return self._timed_out(stimulus)
        self._heard = True
        self._silent.clear()
        return replace(answer, seconds=round(seconds, 3))

    def _timed_out(self, stimulus: Stimulus) -> Answer:
        self._silent.add(stimulus.key)
        if len(self._silent) >= _SILENT_CASES[self._heard]:
            raise self._throttle.give_up(
                f"the agent is not answering: case after case timed out at "
                f"{self.agent.timeout:g} s; see that it is up, or raise its `timeout`"
            )
        return Answer(error=f"timed out after {self.agent.timeout:g} s", seconds=self.agent.timeout)

    async def _open(self) -> Ask:
        try:
            return await self._instance.open()
        except Crash as error:
            return partial(_crash, str(error))


async def _crash(message: str, _: AgentRequest) -> Answer:
    raise Crash(message)
