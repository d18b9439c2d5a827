"""The relay stands between an agent and its model, to record, replay and pace the calls.

The agent's base-URL variables are pointed at loopback ports. A `Relay` holds what is known of one
revision's agent, and an `Interceptor` serves one running copy of it. A call goes from there to
`server.py`, onto its trial's tape in `tape.py`, and if it is live, out through `forwarding.py`.
"""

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
from goldgate.relay.attribution import Attribution
from goldgate.relay.made_up import FixedValues, MadeUpValues
from goldgate.relay.observed import with_observed
from goldgate.relay.routes import AgentEnvironment, FileScan, Routes, find_routes, pattern
from goldgate.relay.tape import Exchange, Replies, Tape
from goldgate.store.database import RecordingTable
from goldgate.throttle import Unavailable

if TYPE_CHECKING:
    from goldgate.relay.forwarding import Forwarder
    from goldgate.relay.server import Server

log = logging.getLogger(__name__)

T = TypeVar("T")
RunTrial = Callable[[Tape | None], Awaitable[Answer]]  # it gets no tape if the relay is off
ProtocolFactory = Callable[[], asyncio.Protocol]

_KEYS = [key for api in RELAYED for key in api.keys]
_LINGER, _PATIENCE = 0.1, 10.0  # seconds for a call to come after the answer, and to end
_BACKLOG = 1024


class Misrouted(Exception):
    """The agent's files have shown that it needs other variables than it was started with."""


class Relay:
    """Where one revision's agent sends its model calls, and the replies that its trials share."""

    def __init__(
        self,
        agent: Agent,
        tree: Tree,
        root: Path,
        models: Models,
        stage: Stage = "agent",
        *,
        table: RecordingTable | None = None,
        seals_with_key: bool = False,
    ) -> None:
        """With the stage "setup", it relays the calls of that command, and not the agent's.

        Replies wait in the `table`, if one is given, and not in memory. With `seals_with_key`,
        opening any reply takes the account's key as well as the request.
        """
        self.agent, self.table, self.seals_with_key = agent, table, seals_with_key
        self._tree, self._root, self._models, self._stage = tree, root, models, stage
        self.is_on = agent.relay is not False and agent.call_route is not None
        given = variables.agent_environment(models.environment)
        self._variables = given | {k: _expanded(v, given) for k, v in agent.env.items()}
        self.environment, self.routes = AgentEnvironment(self._variables), Routes()
        self.fixed = FixedValues(tree, lambda: self.environment.values.values())
        # An agent may make these calls as it starts, or in whichever trial first needs them.
        self.shared_replies = Replies(reusable=True)
        self.keys: set[str] = set()  # the names of those that recorded calls were made with
        self.calls_a_model = False  # in some recording
        self.start_is_recorded = False  # one answer holds the calls that the agent made at start-up
        self.first_trial: asyncio.Lock | None = asyncio.Lock()  # None once that has ended
        self._newly_opened: Callable[[], set[str]] | None = None
        self._scan: asyncio.Future[FileScan] | None = None
        self._importing: asyncio.Future[object] | None = None
        self._forwarder: Forwarder | None = None

    def learn(self, recordings: Iterable[Answer]) -> None:
        """Note the keys and the shared replies in earlier answers.

        Call it before the agent starts, which may need a placeholder key or a replay to do so.
        """
        shared = self.shared_replies
        for recording in recordings:
            calls = recording.model_calls or ()
            self.keys.update(name for call in calls for name in call.key.split())
            self.calls_a_model |= any(call.asker == "agent" for call in calls)
            if any(_is_shared(call) and call.digest not in shared.by_digest for call in calls):
                shared.add(filter(_is_shared, self.restored(recording).model_calls or ()))

    def restored(self, recording: Answer) -> Answer:
        """Return the answer with its replies, which may be waiting in the table."""
        return self.table.restore(recording) if self.table else recording

    async def prepare(self) -> Agent:
        """Find the routes, and return the agent with a placeholder for each key that it lacks."""
        if self.is_on and self.agent.call_route != "direct":
            self._scan = self._scan or asyncio.create_task(self._first_scan())
            await asyncio.shield(self._scan)
        given = self.routes.given
        return replace(self.agent, env={k: given.get(k, v) for k, v in self.agent.env.items()})

    def follow(self, folder: Path, watch: Callable[[], Callable[[], set[str]]]) -> None:
        """Begin to route by the files that the agent opens. Call it once `setup` has run.

        `watch` starts watching the folder, and returns a function that gives newly opened files.
        """
        if self._scan and not self._newly_opened:
            self._scan.result().look_in(folder)
            self._newly_opened = watch()
            self._route(self._scan.result())

    def update(self) -> None:
        """Route anew if the agent has opened more files since the last time."""
        if self._scan and self._newly_opened and self._scan.result().note(self._newly_opened()):
            self._route(self._scan.result())

    @property
    def may_relay_more(self) -> bool:
        """Whether a variable is left alone for code that the agent may turn out not to run."""
        scan = self._scan and self._scan.result()
        return bool(self.routes.left_alone and scan and not scan.sees_code)

    def notes(self, answers: Sequence[Answer]) -> list[str]:
        """Return sentences for the report, on model calls that bypass the relay."""
        answers = [each for each in answers if each.model_calls is not None and not each.error]
        if not self._scan or not answers:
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

    async def forwarder(self) -> "Forwarder":
        await asyncio.shield(self._import_server())
        from goldgate.relay.forwarding import Forwarder

        if not self._forwarder:
            self._forwarder = Forwarder(self._models, self._stage, may_mark=self.agent.cache)
        return self._forwarder

    async def close(self) -> None:
        if begun := [task for task in (self._scan, self._importing) if task]:
            await asyncio.wait(begun)
        self._newly_opened = None  # which ends the watch on a scratch checkout
        if self._forwarder:
            await self._forwarder.close()

    @property
    def _has_key(self) -> bool:
        return any(map(self.environment.has, _KEYS))

    def _import_server(self) -> asyncio.Future[object]:
        """Import aiohttp in a thread, so that the event loop can start the agent meanwhile."""
        if not self._importing:
            self._importing = asyncio.get_running_loop().run_in_executor(
                None, importlib.import_module, "goldgate.relay.server"
            )
        return self._importing

    async def _first_scan(self) -> FileScan:
        command = (self.agent.setup if self._stage == "setup" else self.agent.program) or ""
        line = command if isinstance(command, str) else " ".join(command)
        scan = await asyncio.to_thread(FileScan, self._tree, self._variables, line, pattern())
        scan.look_in(self._root)
        self._route(scan)
        if self.calls_a_model or self._has_key:
            self._import_server()
        return scan

    def _route(self, scan: FileScan) -> None:
        self.environment = scan.environment(_KEYS)
        self.routes = find_routes(self.environment, self.agent.relayed_variables, self.keys)
        for name, why in self.routes.left_alone.items():
            log.debug("the relay leaves %s alone: %s", name, why)


class Interceptor:
    """The relay's ports for one running copy of an agent, and the tapes of its trials."""

    def __init__(self, relay: Relay) -> None:
        self.relay, self.attribution = relay, Attribution()
        self.paid_for = Replies()  # in attempts that have to be made again
        # For the calls of no trial, such as those that the agent makes as it starts.
        self.outside = Tape(self._made_up_values(), seals_with_key=relay.seals_with_key)
        self._opened_at, self._ready_at = time.time(), 0.0
        self._routes: Routes | None = None  # as the agent's processes were given them
        self._ports: dict[str, _Port] = {}
        self._server: Server | None = None
        self._calls_late: bool | None = None  # after it has answered; None until that is known

    def variables(self) -> dict[str, str]:
        """Open the ports, and return the variables that lead the agent's processes to them."""
        if self._routes is None:
            self._opened_at, self._routes = time.time(), self.relay.routes
            self._ports = self._listen(None)
        if not self._ports:
            return {}
        origins = " ".join(route.origin for route in self._routes.relayed.values())
        return self._routes.variables(_numbers(self._ports)) | {"GOLDGATE_RELAY_ORIGINS": origins}

    def is_misrouted(self) -> bool:
        """Return whether the agent, by the files it has opened, needs other variables."""
        self.relay.update()
        given, needed = self._routes or self.relay.routes, self.relay.routes
        return given is not needed and given.variables() != needed.variables()

    async def close(self) -> None:
        for port in self._ports.values():
            await port.close()
        if self._server:
            await self._server.close()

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
        """Return the answer of `run`, with its model calls. Those in `recordings` are replayed.

        `charge` is called, perhaps more than once, unless the whole trial is replayed.
        An `offline` trial is refused any call that the recordings do not hold.
        In a `timed` one, a replayed reply takes as long as it took the model.
        What its earlier `attempts` asked the model is not asked again, and still counts as live.
        Raises ServiceDown, BudgetSpent, Unavailable and Misrouted, which are not the agent's fault.
        """
        relay, attribution = self.relay, self.attribution
        if not relay.is_on:
            charge()
            return await run(None)
        if not self._ready_at:
            self._ready_at = time.time()
            # Only a server's calls are likely to come without a tag.
            attribution.untagged |= relay.calls_a_model and relay.agent.call_route == "server"
        if not any(each.is_recorded for each in recordings) and not offline:
            charge()
        recordings, attempts = (list(map(relay.restored, each)) for each in (recordings, attempts))
        case, alone = msgspec.json.encode(stimulus).decode(), False
        while True:
            tape = Tape(
                self._made_up_values(),
                case,
                replies=Replies.of(recordings),
                attempted=Replies.of(attempts[::-1], only_live=True),
                paid_for=self.paid_for if alone and not attribution.always_alone else None,
                start_up=[(self._opened_at, self._ready_at)],
                charge=charge,
                is_offline=offline,
                is_timed=timed,
                seals_with_key=relay.seals_with_key,
            )
            answer = await self._if_routed(partial(self._play, tape, stimulus, run, alone))
            if tape.rerun_alone and not alone:
                log.debug("a model call could not be attributed, so its trial is run again alone")
                own = (each for each in tape.exchanges if each.is_live and each.is_attributed)
                self.paid_for.add(each.call for each in own if each.call)
                alone = True
            elif tape.rerun_live and not offline and (recordings or attempts or tape.paid_for):
                log.debug("the provider cannot go on from a replayed reply; the trial starts anew")
                attribution.always_alone |= alone
                recordings = attempts = ()
            else:
                answer = self._final_answer(answer, tape, recordings)
                tape.release()
                return relay.table.put(answer) if relay.table and not offline else answer

    async def _if_routed(self, play: Callable[[], Awaitable[T]]) -> T:
        """Return the result of `play`. Raises Misrouted if the routes change before it ends."""
        relay = self.relay
        async with contextlib.AsyncExitStack() as stack:
            # A command shows what code it runs only in a trial, so the others wait for the first.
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
        """Run one attempt at the trial, with its calls going onto the tape."""
        async with contextlib.AsyncExitStack() as stack:
            if self.relay.agent.call_route == "own ports":
                await stack.enter_async_context(self._own_ports(tape))
            elif self._ports and self.relay.agent.call_route != "direct":
                await stack.enter_async_context(self.attribution.admitted(tape, stimulus, alone))
            tape.is_abandoned = True
            try:
                answer = await run(tape)
                if not answer.error:
                    await self._wait_for_late_calls(tape)
            except Unavailable as error:
                return error
            finally:
                for exchange in tape.exchanges:  # the agent may answer before a stream has closed
                    if exchange.is_attributed:
                        exchange.finish(whole=False)
            tape.is_abandoned = answer.error is not None
            return answer

    async def _wait_for_late_calls(self, tape: Tape) -> None:
        """Wait for calls that come just after the answer, unless the agent makes none."""
        had, until = (
            len(tape.exchanges),
            time.monotonic() + min(self.relay.agent.timeout, _PATIENCE),
        )

        def unfinished() -> list[Exchange]:
            return [each for each in tape.exchanges if each.is_attributed and not each.call]

        if not all(each.response for each in unfinished()):
            self._calls_late = True
        if had and self._ports and self._calls_late is not False:
            await asyncio.sleep(_LINGER)
            while unfinished() and time.monotonic() < until:
                await asyncio.sleep(_LINGER)
            self._calls_late = self._calls_late or len(tape.exchanges) > had

    def _final_answer(
        self, outcome: Answer | Unavailable, tape: Tape, recordings: Sequence[Answer]
    ) -> Answer:
        """Return the answer with what the relay saw, or raise if it says nothing of the agent."""
        is_live = any(each.is_live for each in tape.exchanges)
        if tape.paid_for and is_live:
            # Its requests differ from run to run, so running it twice means paying twice.
            self.attribution.always_alone = True
        if tape.error:
            raise tape.error
        if isinstance(outcome, Unavailable):
            raise tape.service_error or outcome
        answer = with_observed(outcome, tape)
        got_round_it = not answer.error and any(not c.error for c in answer.agent_calls[-1:])
        if tape.service_error and not got_round_it:
            raise tape.service_error
        if answer.error and not tape.exchanges:
            for error in (self.outside.error, self.outside.service_error):
                if isinstance(error, GoldgateError):
                    raise error  # it kept the agent from starting
        if answer.used_replay and not is_live:
            # A replay does not show how long the trial takes. Its recording did.
            seconds = (each.seconds for each in recordings if answer.replays(each))
            answer = replace(answer, seconds=max(answer.seconds, next(seconds, 0.0)))
        elif not tape.is_offline:
            tape.charge()
        return self._with_start_up_calls(replace(answer, gist=tape.made_up.gist(answer.conduct)))

    def _with_start_up_calls(self, answer: Answer) -> Answer:
        """Return the answer, with the calls that the agent made as it started if none has them yet.

        An agent that builds an index at start-up can then do that by replay too.
        """
        calls = [each.call for each in self.outside.exchanges if each.call and each.call.usage]
        if self.relay.start_is_recorded or answer.error or not calls:
            return answer
        self.relay.start_is_recorded = True
        return replace(answer, model_calls=(*(answer.model_calls or ()), *calls))

    def _made_up_values(self) -> MadeUpValues:
        return MadeUpValues(self.relay.fixed, self.relay.agent.vary)

    @contextlib.asynccontextmanager
    async def _own_ports(self, tape: Tape) -> AsyncIterator[None]:
        """Open ports for one trial alone, whose process then needs no tag."""
        ports = self._listen(tape)
        tape.variables = (self._routes or Routes()).variables(_numbers(ports))
        try:
            yield
        finally:
            for port in ports.values():
                await port.close()

    def _listen(self, own: Tape | None) -> dict[str, "_Port"]:
        names = self._routes.relayed if self._routes else ()
        return {name: _Port(partial(self._protocol_for, name, own)) for name in names}

    async def _protocol_for(self, variable: str, own: Tape | None) -> ProtocolFactory:
        forwarder = await self.relay.forwarder()
        from goldgate.relay.server import Server

        self._server = self._server or Server(self, forwarder)
        return self._server.protocol_for(variable, own)


class _Port:
    """A loopback port that listens at once, though its server is loaded only when it is called."""

    def __init__(self, load: Callable[[], Awaitable[ProtocolFactory]]) -> None:
        self._socket = socket.create_server(("127.0.0.1", 0), backlog=_BACKLOG)
        self.number: int = self._socket.getsockname()[1]
        self._load, self._loop = load, asyncio.get_running_loop()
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
            await self._load(), sock=self._socket, backlog=_BACKLOG, start_serving=False
        )
        await self._server.start_serving()


def _numbers(ports: dict[str, _Port]) -> dict[str, int]:
    return {name: port.number for name, port in ports.items()}


def _is_shared(call: ModelCall) -> bool:
    """Return whether any trial may replay the call: one made at start-up, or an embedding."""
    is_embedding = bool(call.usage and not call.usage.output_tokens)
    return call.is_recorded and (is_embedding or call.asker == "start")


def _expanded(value: str, environment: dict[str, str]) -> str:
    try:
        return str(variables.expand(value, environment))
    except ServiceDown:  # a secret that this job may not read
        return ""
