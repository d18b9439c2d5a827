"""One running copy of an agent: its processes, its worker and its ports on the relay."""

import contextlib
import shutil
import tempfile
from collections.abc import Awaitable, Callable
from dataclasses import dataclass, field, replace
from functools import cached_property, partial
from pathlib import Path
from typing import Any, NoReturn

from goldgate.agents.functions import Functions
from goldgate.agents.processes import Crash, Launcher
from goldgate.agents.request import AgentRequest, Ask
from goldgate.agents.workplace import Workplaces
from goldgate.config.environment import Environment
from goldgate.config.settings import Agent
from goldgate.git.tree import Tree
from goldgate.llm.endpoint import Models
from goldgate.llm.providers import AI_GATEWAY
from goldgate.relay.relay import Interceptor, Relay
from goldgate.together import Once


@dataclass
class Instance:
    """Each process starts when it is first needed, and ends with `close`.

    Two instances of one agent share its checkout, and no process.
    """

    agent: Agent
    open_agent: Callable[["Instance"], Awaitable[Ask]]  # the `open` of the agent's kind
    tree: Tree
    workplaces: Workplaces
    models: Models
    relay: Relay
    stack: contextlib.AsyncExitStack = field(default_factory=contextlib.AsyncExitStack)
    death: str | None = None  # how its worker or server ended, if one did during a trial
    origin: str | None = None  # the scheme, host and port of its server, once that is open
    _once: Once = field(default_factory=Once)

    @property
    def environment(self) -> Environment:
        """goldgate's own environment. The agent's is the `launcher`'s."""
        return self.workplaces.environment

    @cached_property
    def interceptor(self) -> Interceptor:
        return Interceptor(self.relay)

    async def open(self) -> Ask:
        """Start the agent if need be, and return the function that asks it one turn.

        If the agent crashes as it starts, that function raises the crash in every trial.
        """
        return await self._once.do("agent", self._open)

    async def call_hook(self, target: str, request: AgentRequest) -> Any:
        """Return the result of a `before` or `after` function. Raises Crash."""
        server = {"agent_origin": self.origin} if self.origin else {}
        return await (await self.functions()).call_hook(target, request, **server)

    async def functions(self) -> Functions:
        """Return the revision's functions: the agent if it is one, its hooks and custom checks."""
        return await self._once.do("functions", self._open_functions)

    async def launcher(self) -> Launcher:
        """Return a launcher whose programs run in the checkout, and call models by the relay."""
        launcher = await self.workplaces.prepare(self.tree, await self.relay.prepare())
        watch = partial(self.workplaces.watch, launcher, self.tree, self.agent)
        self.relay.follow(launcher.folder, watch)
        environment = launcher.environment | self.interceptor.variables()
        if environment.get(AI_GATEWAY.url_variable):  # which the AI SDK does not read by itself
            options = environment.get("NODE_OPTIONS", "")
            environment["NODE_OPTIONS"] = f'{options} --require "{self._node_preload}"'.lstrip()
        return replace(launcher, environment=environment)

    async def close(self) -> None:
        await self._once.cancel()
        await self.stack.aclose()
        await self.interceptor.close()

    async def _open(self) -> Ask:
        try:
            return await self.open_agent(self)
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

    @cached_property
    def _node_preload(self) -> Path:
        """The script that leads a Node program's model calls to the relay."""
        # A copy, since the agent's user may not be able to read goldgate's own files.
        folder = Path(self.stack.enter_context(tempfile.TemporaryDirectory(prefix="goldgate-")))
        script = Path(__file__).parent / "node_worker/trial_tags.cjs"
        copy = shutil.copyfile(script, folder / script.name)
        folder.chmod(0o711)
        copy.chmod(0o644)
        return copy
