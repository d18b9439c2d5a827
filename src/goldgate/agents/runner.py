"""Asking one revision's agent, whatever its kind: started on first use, throttled and timed."""

import asyncio
import contextlib
from collections.abc import Callable, Sequence
from functools import partial

from msgspec.structs import replace

from goldgate.agents.command import ask_command
from goldgate.agents.processes import Crash
from goldgate.agents.prompt import PromptAgent
from goldgate.agents.python import Functions
from goldgate.agents.replies import Ask
from goldgate.agents.time_limit import TimeLimit
from goldgate.agents.workplace import Once, Workplaces
from goldgate.config import variables
from goldgate.config.settings import Agent
from goldgate.git.tree import Tree
from goldgate.llm.ledger import Ledger
from goldgate.llm.models import Models
from goldgate.records.answers import Answer
from goldgate.records.cases import Stimulus
from goldgate.records.errors import ServiceDown
from goldgate.throttle import Throttle, Unavailable

# Trials at once, at first and at most. A suite of the usual size fits in the first wave, but a
# command costs a whole process for each.
_AT_ONCE = {"command": (16, 32), "http": (64, 128), "python": (64, 128), "prompt": (64, 128)}
# Different cases that time out in a row before the agent counts as down: never, and once, heard.
_SILENT_CASES = (8, 24)
_IMPORT_SECONDS = 120.0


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
        self._models, self._ledger = models, ledger
        start, most = (concurrency, concurrency) if concurrency else _AT_ONCE[agent.kind]
        self._throttle = Throttle("the agent", start=start, most=most)
        self._limit = TimeLimit(agent.timeout, self._throttle)
        self._once, self._stack = Once(), contextlib.AsyncExitStack()
        self._heard = False
        self._silent: set[str] = set()

    async def close(self) -> None:
        await self._once.cancel()
        await self._stack.aclose()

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
        ask = await self._once.do("agent", self._open)
        counted = False

        async def attempt() -> Answer:
            nonlocal counted
            if not counted:
                when_due()
                self._ledger.count_agent_call()
                counted = True
            return await self._timed(ask, stimulus)

        try:
            answer = await self._throttle.call(attempt)
        except Unavailable as error:
            answer = Answer(error=str(error))
        if self.agent.kind != "prompt":  # which records each of its turns
            self._ledger.record("agent", answer.model, answer.usage)
        return answer

    async def functions(self) -> Functions:
        """The revision's Python: the agent's, if it is a function, and the custom checks'."""
        return await self._once.do("functions", self._open_functions)

    async def _timed(self, ask: Ask, stimulus: Stimulus) -> Answer:
        if self.agent.kind == "prompt":  # it keeps its own time, less the model's queue
            return await ask(stimulus)
        try:
            answer, seconds = await self._limit.apply(ask(stimulus))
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
        agent = self.agent
        if agent.kind == "prompt":
            model = variables.expand(
                agent.model, variables.agent_environment(self.workplaces.environment)
            )
            return PromptAgent(replace(agent, model=model), self.tree, self._models).ask
        try:
            if agent.python:
                functions = await self.functions()
                await asyncio.wait_for(functions.load(agent.python), _IMPORT_SECONDS)
                return partial(functions.ask, agent.python)
            launcher = await self.workplaces.prepare(self.tree, agent)
            if agent.command:
                return partial(ask_command, launcher, agent.command)
            from goldgate.agents.http import http_agent

            return await self._stack.enter_async_context(http_agent(launcher, agent))
        except Crash as error:
            return partial(_crash, str(error))
        except TimeoutError:
            raise ServiceDown(f"importing {agent.python} took over {_IMPORT_SECONDS:g} s") from None

    async def _open_functions(self) -> Functions:
        launcher = await self.workplaces.prepare(self.tree, self.agent)
        functions = Functions(launcher, self.workplaces.interpreter(launcher, self.agent))
        return await self._stack.enter_async_context(functions.open())


async def _crash(message: str, _: Stimulus) -> Answer:
    raise Crash(message)
