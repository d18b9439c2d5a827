"""The relay of one revision's agent. Each process of that agent reaches it through a `Tap`."""

import asyncio
import importlib
import logging
from collections.abc import Callable, Iterable, Sequence
from pathlib import Path
from typing import TYPE_CHECKING

from msgspec.structs import replace

from goldgate.config import variables
from goldgate.config.settings import Agent
from goldgate.git.tree import Tree
from goldgate.llm.endpoint import Models
from goldgate.records.answers import Answer, ModelCall
from goldgate.records.errors import ServiceDown
from goldgate.records.report import Stage
from goldgate.relay.made_up import Fixed
from goldgate.relay.routes import APIS, Routes, find_routes, pattern
from goldgate.relay.surroundings import Surroundings, Survey
from goldgate.relay.tape import Replies
from goldgate.store.database import RecordingTable

if TYPE_CHECKING:
    from goldgate.relay.live import Pacing

log = logging.getLogger(__name__)

_KEYS = [key for api in APIS for key in api.keys]


class Relay:
    def __init__(
        self, agent: Agent, tree: Tree, root: Path, models: Models, stage: Stage = "agent"
    ) -> None:
        """With the stage "setup", it relays the calls of that command, and not the agent's."""
        self.agent, self._tree, self._root = agent, tree, root
        self._models, self._stage = models, stage
        given = variables.agent_environment(models.environment)
        self._environment = given | {k: _expanded(v, given) for k, v in agent.env.items()}
        self.is_on = agent.relay is not False and agent.runs_any_revision
        self.around, self.routes = Surroundings(self._environment), Routes()
        self.fixed = Fixed(tree, lambda: self.around.values.values())
        # An agent may make these calls as it starts, or in whichever trial first needs them.
        self.shared = Replies(reusable=True)
        self.table: RecordingTable | None = None  # where replies wait, if not in memory
        self.seals_with_key = False  # every reply, and not only one that reads the account
        self.keys: set[str] = set()  # the names of those that recorded calls were made with
        self.calls_a_model = False  # in some recording
        self.has_told_start = False  # one answer holds the calls that the agent made as it started
        self.first_trial: asyncio.Lock | None = asyncio.Lock()  # None once that has ended
        self._opened: Callable[[], set[str]] | None = None
        self._surveying: asyncio.Future[Survey] | None = None
        self._loading: asyncio.Future[object] | None = None
        self._pacing: Pacing | None = None

    def learn(self, recordings: Iterable[Answer]) -> None:
        """Call it before the agent starts, which may need a placeholder or a replay to do so."""
        for recording in recordings:
            calls = recording.model_calls or ()
            self.keys.update(name for call in calls for name in call.key.split())
            self.calls_a_model |= any(call.asker == "agent" for call in calls)
            if any(_is_shared(c) and c.digest not in self.shared.by_digest for c in calls):
                self.shared.add(filter(_is_shared, self.restored(recording).model_calls or ()))

    def restored(self, recording: Answer) -> Answer:
        """The answer with its replies."""
        return self.table.restore(recording) if self.table else recording

    def notes(self, answers: Sequence[Answer]) -> list[str]:
        """On calls that pass the relay by."""
        answers = [each for each in answers if each.model_calls is not None and not each.error]
        if not self._surveying or not answers:
            return []
        left_alone = self.routes.left_alone
        if any(each.agent_calls for each in answers):
            return [
                f"Model calls to `{name}` bypass goldgate's relay, since {why}."
                for name, why in left_alone.items()
            ]
        if left_alone:
            name, why = min(left_alone.items())
            cause = f"It left `{name}` alone, since {why}; see docs/relay.md in goldgate."
        elif self._has_key or any(each.model for each in answers):
            cause = (
                "Signed calls, as to Bedrock, cannot be relayed. For any other, "
                "have its client read a base-URL variable, and name that in `relay`."
            )
        else:
            return []
        return [
            "No model call of the agent passed through the relay, so none can be replayed. "
            f"{cause} `relay = false` hides this note."
        ]

    @property
    def _has_key(self) -> bool:
        return any(map(self.around.has, _KEYS))

    async def prepare(self) -> Agent:
        """The agent, with no `${NAME}` for a missing key left in its `env`."""
        if self.is_on and not self.agent.is_driven:
            self._surveying = self._surveying or asyncio.create_task(self._survey())
            await asyncio.shield(self._surveying)
        given = self.routes.given
        return replace(self.agent, env={k: given.get(k, v) for k, v in self.agent.env.items()})

    def follow(self, folder: Path, watch: Callable[[], Callable[[], set[str]]]) -> None:
        """Call it once `setup` has run. `watch` gives a function that gives newly opened files."""
        if self._surveying and not self._opened:
            self._surveying.result().look_in(folder)
            self._opened = watch()
            self._route(self._surveying.result())

    def update(self) -> None:
        """Takes the files into account that the agent has opened since the last time."""
        if self._surveying and self._opened and self._surveying.result().note(self._opened()):
            self._route(self._surveying.result())

    @property
    def may_relay_more(self) -> bool:
        """Whether a variable is left alone for code that the agent may turn out not to run."""
        survey = self._surveying and self._surveying.result()
        return bool(self.routes.left_alone and survey and not survey.sees_code)

    async def pacing(self) -> "Pacing":
        await asyncio.shield(self._load())
        from goldgate.relay.live import Pacing

        self._pacing = self._pacing or Pacing(self._models, self._stage, may_mark=self.agent.cache)
        return self._pacing

    async def close(self) -> None:
        if begun := [task for task in (self._surveying, self._loading) if task]:
            await asyncio.wait(begun)
        self._opened = None  # which ends the watch on a scratch checkout
        if self._pacing:
            await self._pacing.close()

    def _load(self) -> asyncio.Future[object]:
        importing = "goldgate.relay.handling"
        loop = asyncio.get_running_loop()
        self._loading = self._loading or loop.run_in_executor(
            None, importlib.import_module, importing
        )
        return self._loading

    async def _survey(self) -> Survey:
        command = (self.agent.setup if self._stage == "setup" else self.agent.program) or ""
        line = command if isinstance(command, str) else " ".join(command)
        survey = await asyncio.to_thread(Survey, self._tree, self._environment, line, pattern())
        survey.look_in(self._root)
        self._route(survey)
        if self.calls_a_model or self._has_key:
            self._load()  # while the agent starts
        return survey

    def _route(self, survey: Survey) -> None:
        self.around = survey.surroundings(_KEYS)
        further = self.agent.relayed_variables
        self.routes = find_routes(self.around, further, self.keys)
        for name, why in self.routes.left_alone.items():
            log.debug("the relay leaves %s alone: %s", name, why)


def _is_shared(call: ModelCall) -> bool:
    is_embedding = bool(call.usage and not call.usage.output_tokens)
    return call.is_recorded and (is_embedding or call.asker == "start")


def _expanded(value: str, environment: dict[str, str]) -> str:
    try:
        return str(variables.expand(value, environment))
    except ServiceDown:  # a secret that this job may not read
        return ""
