"""One opening of an agent. A second instance of the same agent shares no process with it."""

import contextlib
import shutil
import tempfile
from dataclasses import dataclass, field, replace
from functools import cached_property, partial
from pathlib import Path
from typing import Any, NoReturn

from goldgate.agents.functions import Functions
from goldgate.agents.kinds import Kind
from goldgate.agents.processes import Crash, Launcher
from goldgate.agents.request import AgentRequest, Ask
from goldgate.agents.workplace import Workplaces
from goldgate.config.settings import Agent
from goldgate.git.tree import Tree
from goldgate.llm.endpoint import Models
from goldgate.llm.providers import AI_GATEWAY
from goldgate.relay.relay import Relay, Tap
from goldgate.together import Once


@dataclass
class Instance:
    """Each process starts when it is first needed, and ends with `close`."""

    agent: Agent
    tree: Tree
    workplaces: Workplaces
    models: Models
    relay: Relay
    stack: contextlib.AsyncExitStack = field(default_factory=contextlib.AsyncExitStack)
    death: str | None = None  # how its worker or server ended under a trial
    origin: str | None = None  # of its server, once that is open
    _once: Once = field(default_factory=Once)

    @cached_property
    def tap(self) -> Tap:
        return Tap(self.relay)

    async def open(self) -> Ask:
        """What it returns raises Crash if a turn fails, or if the agent did not start."""
        return await self._once.do("agent", self._open)

    async def hook(self, target: str, request: AgentRequest) -> Any:
        """What a `before` or `after` function returns. Raises Crash."""
        server = {"agent_origin": self.origin} if self.origin else {}
        return await (await self.functions()).hook(target, request, **server)

    async def launcher(self) -> Launcher:
        """What it starts calls its model through the relay."""
        launcher = await self.workplaces.prepare(self.tree, await self.relay.prepare())
        watch = partial(self.workplaces.watch, launcher, self.tree, self.agent)
        self.relay.follow(launcher.folder, watch)
        environment = launcher.environment | self.tap.variables()
        if environment.get(AI_GATEWAY.url_variable):
            options = environment.get("NODE_OPTIONS", "")
            environment["NODE_OPTIONS"] = f'{options} --require "{self._preload}"'.lstrip()
        return replace(launcher, environment=environment)

    @cached_property
    def _preload(self) -> Path:
        """A copy, since the agent's user may not be able to read goldgate's own files."""
        folder = Path(self.stack.enter_context(tempfile.TemporaryDirectory(prefix="goldgate-")))
        copy = shutil.copyfile(
            Path(__file__).parent / "node_worker/carry.cjs", folder / "carry.cjs"
        )
        folder.chmod(0o711)
        copy.chmod(0o644)
        return copy

    async def functions(self) -> Functions:
        """The revision's own code: the agent if it is a function, its hooks and custom checks."""
        return await self._once.do("functions", self._open_functions)

    async def close(self) -> None:
        await self._once.cancel()
        await self.stack.aclose()
        await self.tap.close()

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
