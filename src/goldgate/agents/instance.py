"""One opening of an agent. A second instance of the same agent shares no process with it."""

import contextlib
from collections.abc import Mapping
from dataclasses import dataclass, field, replace
from typing import Any, NoReturn

from goldgate.agents.functions import Functions
from goldgate.agents.kinds.kind import AgentRequest, Ask, Kind
from goldgate.agents.processes import Crash, Launcher
from goldgate.agents.workplace import Once, Workplaces
from goldgate.config.settings import Agent
from goldgate.git.tree import Tree
from goldgate.llm.models import Models


@dataclass
class Instance:
    """Each process starts when it is first needed, and ends with `close`."""

    agent: Agent
    tree: Tree
    workplaces: Workplaces
    models: Models
    variables: Mapping[str, str] = field(default_factory=dict)  # for every process, but not `setup`
    stack: contextlib.AsyncExitStack = field(default_factory=contextlib.AsyncExitStack)
    _once: Once = field(default_factory=Once)

    async def open(self) -> Ask:
        """What it returns raises Crash if a turn fails, or if the agent did not start."""
        return await self._once.do("agent", self._open)

    async def hook(self, target: str, request: AgentRequest) -> Any:
        """What a `before` or `after` function returns. Raises Crash."""
        return await (await self.functions()).hook(target, request)

    async def launcher(self) -> Launcher:
        launcher = await self.workplaces.prepare(self.tree, self.agent)
        return replace(launcher, environment={**launcher.environment, **self.variables})

    async def functions(self) -> Functions:
        """The revision's own code: the agent if it is a function, its hooks and custom checks."""
        return await self._once.do("functions", self._open_functions)

    async def close(self) -> None:
        await self._once.cancel()
        await self.stack.aclose()

    async def _open(self) -> Ask:
        assert isinstance(self.agent, Kind)
        try:
            return await self.agent.open(self)
        except Crash as error:
            message, printed = str(error), error.log.text() if error.log else ""

        async def crash(request: AgentRequest) -> NoReturn:
            request.log.add(printed)
            raise Crash(message)

        return crash

    async def _open_functions(self) -> Functions:
        launcher = await self.launcher()
        functions = Functions(launcher, self.workplaces.interpreter(launcher, self.agent))
        self.stack.push_async_callback(functions.close)
        return functions
