"""The relay of one revision's agent. Each process of that agent reaches it through a `Tap`."""

import asyncio
import contextlib
import importlib
import logging
import socket
import time
from collections.abc import AsyncIterator, Awaitable, Callable, Iterable, Sequence
from functools import partial
from pathlib import Path
from typing import TYPE_CHECKING, TypeVar

import msgspec
from msgspec.structs import replace

from goldgate.config import variables
from goldgate.config.settings import Agent
from goldgate.git.tree import Tree
from goldgate.llm.endpoint import Models
from goldgate.llm.providers import RELAYED
from goldgate.records.answers import Answer, ModelCall
from goldgate.records.cases import Stimulus
from goldgate.records.errors import GoldgateError, ServiceDown
from goldgate.records.report import Stage
from goldgate.relay.attribution import Crediting
from goldgate.relay.made_up import Fixed, MadeUp
from goldgate.relay.observed import with_observed
from goldgate.relay.routes import Routes, Surroundings, Survey, find_routes, pattern
from goldgate.relay.tape import Replies, Step, Tape
from goldgate.store.database import RecordingTable
from goldgate.throttle import Unavailable

if TYPE_CHECKING:
    from goldgate.relay.server import Handling, Pacing

log = logging.getLogger(__name__)

_KEYS = [key for api in RELAYED for key in api.keys]


class Relay:
    def __init__(
        self, agent: Agent, tree: Tree, root: Path, models: Models, stage: Stage = "agent"
    ) -> None:
        """With the stage "setup", it relays the calls of that command, and not the agent's."""
        self.agent, self._tree, self._root = agent, tree, root
        self._models, self._stage = models, stage
        given = variables.agent_environment(models.environment)
        self._environment = given | {k: _expanded(v, given) for k, v in agent.env.items()}
        self.is_on = agent.relay is not False and agent.call_route is not None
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
            cause = f"It left `{name}` alone, since {why}; see docs/changes.md in goldgate."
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
        if self.is_on and self.agent.call_route != "direct":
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
        from goldgate.relay.server import Pacing

        self._pacing = self._pacing or Pacing(self._models, self._stage, may_mark=self.agent.cache)
        return self._pacing

    async def close(self) -> None:
        if begun := [task for task in (self._surveying, self._loading) if task]:
            await asyncio.wait(begun)
        self._opened = None  # which ends the watch on a scratch checkout
        if self._pacing:
            await self._pacing.close()

    def _load(self) -> asyncio.Future[object]:
        importing = "goldgate.relay.server"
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


# Loopback ports that listen at once, though their server is loaded only when it is called.


Serving = Callable[[], Awaitable[Callable[[], asyncio.Protocol]]]

_BACKLOG = 1024


class Port:
    def __init__(self, serving: Serving) -> None:
        self._socket = socket.create_server(("127.0.0.1", 0), backlog=_BACKLOG)
        self.number: int = self._socket.getsockname()[1]
        self._serving, self._loop = serving, asyncio.get_running_loop()
        self._task: asyncio.Task[None] | None = None
        self._server: asyncio.Server | None = None
        self._loop.add_reader(self._socket, self._called)

    async def close(self) -> None:
        if self._task:
            self._task.cancel()
            await asyncio.wait([self._task])
        if self._server:
            self._server.close()
        elif self._socket.fileno() >= 0:
            self._loop.remove_reader(self._socket)
            self._socket.close()

    def _called(self) -> None:
        self._loop.remove_reader(self._socket)
        self._task = asyncio.create_task(self._serve())

    async def _serve(self) -> None:
        self._server = await self._loop.create_server(
            await self._serving(), sock=self._socket, backlog=_BACKLOG, start_serving=False
        )
        await self._server.start_serving()


# Where one opening of an agent meets the relay: its ports, and the frame round each trial.


_LINGER, _PATIENCE = 0.1, 10.0  # seconds for a call to come after the answer, and to end

T = TypeVar("T")
RunTrial = Callable[[], Awaitable[Answer]]  # it finds its tape in `tape.current`


class Misrouted(Exception):
    """The agent's files have shown that it needs other variables than it was started with."""


class Tap:
    def __init__(self, relay: Relay) -> None:
        self.relay, self.crediting = relay, Crediting()
        self.paid_for = Replies()  # in attempts that have to be made again
        self.rest = Tape(MadeUp(relay.fixed, relay.agent.vary))  # for the calls of no trial
        self.rest.seals_with_key = relay.seals_with_key
        self._opened_at, self._ready_at = time.time(), 0.0
        self._routes: Routes | None = None  # as the agent's processes were given them
        self._ports: dict[str, Port] = {}
        self._handling: Handling | None = None
        self._lingers: bool | None = None  # whether calls come after the answer; None if unknown

    def variables(self) -> dict[str, str]:
        """For every process of the agent."""
        if self._routes is None:
            self._opened_at, self._routes = time.time(), self.relay.routes
            self._ports = self._listen(None)
        if not self._ports:
            return {}
        return self._routes.variables(_numbers(self._ports)) | {
            "GOLDGATE_RELAY_ORIGINS": " ".join(r.origin for r in self._routes.relayed.values()),
        }

    def is_misrouted(self) -> bool:
        self.relay.update()
        given, needed = self._routes or self.relay.routes, self.relay.routes
        return given is not needed and given.variables() != needed.variables()

    async def close(self) -> None:
        for port in self._ports.values():
            await port.close()
        if self._handling:
            await self._handling.close()

    async def trial(
        self,
        stimulus: Stimulus,
        recordings: Sequence[Answer],
        run: RunTrial,
        charge: Callable[[], None],
        *,
        offline: bool = False,
        timed: bool = False,
        attempts: Sequence[Answer] = (),
    ) -> Answer:
        """Raises ServiceDown, BudgetSpent, Unavailable and Misrouted: no faults of the agent's.

        `charge` is called, perhaps more than once, unless the whole trial is replayed.
        An `offline` trial is refused any call that the recordings do not hold.
        In a `timed` one, a replayed reply takes as long as it took the model.
        What its earlier `attempts` asked the model is not asked again, and still counts as live.
        """
        relay = self.relay
        if not relay.is_on:
            charge()
            return await run()
        if not self._ready_at:
            self._ready_at = time.time()
            # Only a server's calls are likely to come without a tag.
            self.crediting.untagged |= relay.calls_a_model and relay.agent.call_route == "server"
        if not any(each.is_recorded for each in recordings) and not offline:
            charge()
        recordings, attempts = (list(map(relay.restored, each)) for each in (recordings, attempts))
        case, again = msgspec.json.encode(stimulus).decode(), False
        while True:
            made_up = MadeUp(relay.fixed, relay.agent.vary)
            start_up = self._opened_at, self._ready_at
            tape = Tape(made_up, case, Replies.of(recordings), [start_up], charge, offline)
            tape.is_timed = timed
            tape.seals_with_key = relay.seals_with_key
            tape.attempted = Replies.of(attempts[::-1], only_live=True)
            tape.paid_for = self.paid_for if again and not self.crediting.always_alone else None
            answer = await self._routed(partial(self._play, tape, stimulus, run, alone=again))
            if tape.in_doubt and not again:
                log.debug("a model call could not be credited, so its trial is run again alone")
                self.paid_for.add(
                    s.call for s in tape.steps if s.call and s.is_live and s.is_credited
                )
                again = True
            elif tape.must_go_live and not offline and (recordings or attempts or tape.paid_for):
                log.debug(
                    "the provider cannot go on from a replayed reply, so the trial starts anew"
                )
                self.crediting.always_alone |= again
                recordings = attempts = ()
            else:
                answer = self._concluded(answer, tape, recordings)
                tape.release()
                return relay.table.put(answer) if relay.table and not offline else answer

    async def _routed(self, play: Callable[[], Awaitable[T]]) -> T:
        """A command shows what it runs only in a trial, so the others may wait for the first."""
        relay = self.relay
        async with contextlib.AsyncExitStack() as stack:
            if relay.first_trial and not self.is_misrouted() and relay.may_relay_more:
                await stack.enter_async_context(relay.first_trial)
                if not relay.first_trial:
                    await stack.aclose()
            if not self.is_misrouted():
                result, relay.first_trial = await play(), None
                if not self.is_misrouted():
                    return result
        raise Misrouted

    async def _play(
        self, tape: Tape, stimulus: Stimulus, run: RunTrial, alone: bool
    ) -> Answer | Unavailable:
        async with contextlib.AsyncExitStack() as stack:
            if self.relay.agent.call_route == "own ports":
                await stack.enter_async_context(self._own_ports(tape))
            elif self._ports and self.relay.agent.call_route != "direct":
                await stack.enter_async_context(self.crediting.admitted(tape, stimulus, alone))
            tape.abandoned = True
            try:
                with tape.playing():
                    answer = await run()
                if not answer.error:
                    await self._linger(tape)
            except Unavailable as error:
                return error
            finally:
                for step in tape.steps:  # the agent may have answered before a stream had closed
                    if step.is_credited:
                        step.finish(whole=False)
            tape.abandoned = answer.error is not None
            return answer

    async def _linger(self, tape: Tape) -> None:
        """Waits for calls that come just after the answer, unless the agent makes none."""
        had, until = len(tape.steps), time.monotonic() + min(self.relay.agent.timeout, _PATIENCE)

        def unfinished() -> list[Step]:
            return [step for step in tape.steps if step.is_credited and not step.call]

        if not all(step.response for step in unfinished()):
            self._lingers = True
        if had and self._ports and self._lingers is not False:
            await asyncio.sleep(_LINGER)
            while unfinished() and time.monotonic() < until:
                await asyncio.sleep(_LINGER)
            self._lingers = self._lingers or len(tape.steps) > had

    def _concluded(
        self, outcome: Answer | Unavailable, tape: Tape, recordings: Sequence[Answer]
    ) -> Answer:
        if tape.paid_for and any(step.is_live for step in tape.steps):
            # Its requests differ from run to run, so running it twice means paying twice.
            self.crediting.always_alone = True
        if void := tape.fault or tape.interrupted:
            raise void
        if isinstance(outcome, Unavailable):
            raise tape.refusal if isinstance(tape.refusal, GoldgateError) else outcome
        answer = with_observed(outcome, tape)
        if tape.refusal and (answer.error or all(call.error for call in answer.agent_calls[-1:])):
            raise tape.refusal
        if answer.error and not tape.steps and (fault := self.rest.fault or self.rest.refusal):
            raise fault  # it kept the agent from starting
        if answer.used_replay and not any(step.is_live for step in tape.steps):
            # A replay does not show how long the trial takes. Its recording did.
            seconds = (each.seconds for each in recordings if answer.replays(each))
            answer = replace(answer, seconds=max(answer.seconds, next(seconds, 0.0)))
        elif not tape.is_offline:
            tape.charge()
        return self._with_start(replace(answer, gist=tape.made_up.gist(answer.conduct)))

    def _with_start(self, answer: Answer) -> Answer:
        """So that an agent which builds an index as it starts can do that by replay too."""
        calls = [step.call for step in self.rest.steps if step.call and step.call.usage]
        if self.relay.has_told_start or answer.error or not calls:
            return answer
        self.relay.has_told_start = True
        return replace(answer, model_calls=(*(answer.model_calls or ()), *calls))

    @contextlib.asynccontextmanager
    async def _own_ports(self, tape: Tape) -> AsyncIterator[None]:
        ports = self._listen(tape)
        tape.variables = (self._routes or Routes()).variables(_numbers(ports))
        try:
            yield
        finally:
            for port in ports.values():
                await port.close()

    def _listen(self, own: Tape | None) -> dict[str, Port]:
        names = self._routes.relayed if self._routes else ()
        return {name: Port(partial(self._serving, name, own)) for name in names}

    async def _serving(self, variable: str, own: Tape | None) -> Callable[[], asyncio.Protocol]:
        pacing = await self.relay.pacing()
        from goldgate.relay.server import Handling

        self._handling = self._handling or Handling(self, pacing)
        return self._handling.server(variable, own)


def _numbers(ports: dict[str, Port]) -> dict[str, int]:
    return {name: port.number for name, port in ports.items()}
