"""The relay of one revision's agent. Each process of that agent reaches it through a `Tap`."""

import asyncio
import importlib
import logging
from collections.abc import Sequence
from functools import cache
from pathlib import Path
from typing import TYPE_CHECKING

from msgspec.structs import replace

from goldgate.config import variables
from goldgate.config.environment import Environment
from goldgate.config.settings import Agent
from goldgate.git.tree import Tree
from goldgate.llm.ledger import Ledger
from goldgate.records.answers import Answer
from goldgate.records.errors import ServiceDown
from goldgate.relay import keys
from goldgate.relay.hindsight import Hindsight
from goldgate.relay.routes import APIS, Routes, find_routes, patterns
from goldgate.relay.surroundings import Surroundings, survey

if TYPE_CHECKING:
    from goldgate.relay.live import Pacing

log = logging.getLogger(__name__)


class Relay:
    def __init__(
        self, agent: Agent, tree: Tree, root: Path, environment: Environment, ledger: Ledger
    ) -> None:
        self.agent, self._tree, self._root = agent, tree, root
        self._environment, self._ledger = environment, ledger
        self.is_on = agent.relay is not False and agent.runs_any_revision
        self.around, self.routes = Surroundings({}), Routes()
        self.hindsight, self.files_with = Hindsight(), cache(self._files_with)
        self.has_told_start = False  # one answer holds the calls that the agent made as it started
        self._surveying: asyncio.Future[object] | None = None
        self._loading: asyncio.Future[object] | None = None
        self._pacing: Pacing | None = None

    @property
    def left_alone(self) -> dict[str, str]:
        """Why, for each variable that the agent may use and that does not lead here."""
        return self.routes.left_alone

    def notes(self, answers: Sequence[Answer]) -> list[str]:
        """On calls that pass the relay by."""
        answers = [each for each in answers if each.model_calls is not None and not each.error]
        if not self._surveying or not answers:
            return []
        calls = (call for each in answers for call in each.model_calls or ())
        if any(call.asker == "agent" for call in calls):
            return [
                f"Model calls to `{name}` bypass goldgate's relay, since {why}."
                for name, why in self.left_alone.items()
            ]
        if self.left_alone:
            name, why = min(self.left_alone.items())
            cause = f"It left `{name}` alone, since {why}; see docs/relay.md in goldgate."
        elif self._has_key or any(each.model for each in answers):
            cause = "Have its client read a base-URL variable, and name that in `relay`."
        else:
            return []
        return [
            "No model call of the agent passed through the relay, so none can be replayed. "
            f"{cause} `relay = false` hides this note."
        ]

    @property
    def _has_key(self) -> bool:
        return any(self.around.has(key) for api in APIS for key in api.keys)

    @property
    def placeholders(self) -> dict[str, str]:
        return keys.placeholders(self.around, self.routes, self.hindsight.keys)

    def with_placeholders(self) -> Agent:
        """The agent, with no `${NAME}` for a missing key left in its `env`."""
        given = self.placeholders
        env = {name: given.get(name, value) for name, value in self.agent.env.items()}
        return replace(self.agent, env=env)

    def _files_with(self, text: str) -> list[str]:
        return [self._tree.text(path) for path in self._tree.holding(text)]

    async def prepare(self) -> None:
        if self.is_on and not self.agent.is_driven:
            self._surveying = self._surveying or asyncio.create_task(self._survey())
            await asyncio.shield(self._surveying)

    async def pacing(self) -> "Pacing":
        await asyncio.shield(self._load())
        from goldgate.relay.live import Pacing

        self._pacing = self._pacing or Pacing(self._ledger, self.around.values)
        return self._pacing

    async def close(self) -> None:
        if begun := [task for task in (self._surveying, self._loading) if task]:
            await asyncio.wait(begun)
        if self._pacing:
            await self._pacing.close()

    def _load(self) -> asyncio.Future[object]:
        importing = "goldgate.relay.handling"
        loop = asyncio.get_running_loop()
        self._loading = self._loading or loop.run_in_executor(
            None, importlib.import_module, importing
        )
        return self._loading

    async def _survey(self) -> None:
        given = variables.agent_environment(self._environment)
        given |= {name: _expanded(value, given) for name, value in self.agent.env.items()}
        command, setup = self.agent.program or "", self.agent.setup or ""
        further = () if isinstance(self.agent.relay, bool) else self.agent.relay
        self.around = await survey(self._tree, self._root, given, command, patterns(), setup)
        self.routes = find_routes(self.around, further, self.hindsight.keys)
        for name, why in self.routes.left_alone.items():
            log.debug("the relay leaves %s alone: %s", name, why)
        if self.hindsight.calls_a_model or self._has_key:
            self._load()  # while the agent starts


def _expanded(value: str, environment: dict[str, str]) -> str:
    try:
        return str(variables.expand(value, environment))
    except ServiceDown:  # a secret that this job may not read
        return ""
