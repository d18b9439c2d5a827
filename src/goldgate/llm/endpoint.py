"""Making goldgate's own model calls: as a judge, a prompt agent or a simulated user.

`Models.send` picks the `Endpoint` for a model's name. That reserves money in the ledger, lets a
`Dispatch` add cache marks and wait for the rate limits, and calls the provider's client.
"""

import asyncio
import copy
import gc
import importlib
import math
import pkgutil
import sys
import threading
import time
from collections import defaultdict
from collections.abc import Awaitable, Callable
from concurrent.futures import Future
from contextlib import suppress
from functools import cache
from typing import NamedTuple, Self, TypeVar

import msgspec

from goldgate.config import variables
from goldgate.config.environment import Environment
from goldgate.config.extras import install_command
from goldgate.config.settings import Connection, JudgeSettings, Settings
from goldgate.llm import names
from goldgate.llm.dispatch import Api, Dispatch, ModelState
from goldgate.llm.faults import NotConnected, Refused, Rejected, TimedOut
from goldgate.llm.ledger import Ledger
from goldgate.llm.messages import ModelClient, Reply, Request, schema_in, text_in
from goldgate.llm.prompt_cache import Caller
from goldgate.llm.providers import ANTHROPIC, BY_PREFIX, Provider
from goldgate.records.cases import as_text
from goldgate.records.errors import ServiceDown
from goldgate.records.report import Stage
from goldgate.throttle import Busy, Throttle, Unavailable

T = TypeVar("T")

QUIET = 10.0  # seconds of silence before a ping, and the least time that the ping gets
LAST_CHANCE = 3.0  # seconds for a ping when calls have already failed
_PING: Request = {"max_tokens": 1, "messages": [{"role": "user", "content": "ping"}]}
# By variables that begin like these, an SDK finds a server, a key, or headers that may hold one.
_SDK_PREFIXES = tuple(key.split("_")[0] + "_" for each in BY_PREFIX.values() for key in each.keys)
_import_lock = threading.Lock()


class CallOptions(NamedTuple):
    stage: Stage  # under which the call is charged
    timeout: float  # seconds, not counting the time in a queue
    caller: Caller | None = None  # the trial that makes the call, if one does
    may_mark: bool = True  # whether cache marks may be added


class Models:
    """The models that one command uses. No SDK is imported until a model is needed."""

    def __init__(
        self, ledger: Ledger, environment: Environment, concurrency: int | None = None
    ) -> None:
        self.environment = environment
        self.ledger = ledger
        self.relayed: dict[object, ModelState] = {}  # shared by the relays of all revisions
        self._concurrency = concurrency
        self._connections: dict[str, Connection] = {}  # a judge's own URL and key, by model
        self._clients: dict[tuple[Provider, Connection | None], ModelClient] = {}
        self._connect_errors: dict[tuple[Provider, Connection | None], str] = {}
        self._endpoints: dict[tuple[str, Connection | None], Endpoint] = {}

    async def __aenter__(self) -> Self:
        return self

    async def __aexit__(self, *_: object) -> None:
        for endpoint in self._endpoints.values():
            await endpoint.close()
        for client in self._clients.values():
            await client.close()

    async def send(self, model: str, request: Request, options: CallOptions) -> Reply:
        """Return the model's reply. See `Endpoint.send` for the errors."""
        endpoint = await self.endpoint(model)
        return await endpoint.send(request, options)

    async def endpoint(self, model: str) -> "Endpoint":
        """Return the model's endpoint. Raises NotConnected if its key or its SDK is missing."""
        provider, connection = names.split(model)[0], self._connections.get(model)
        if not (importing := _start_import(provider.client_module)).done():
            await asyncio.wrap_future(importing)
        key = model, connection
        if key not in self._endpoints:
            client = self._client(provider, connection)
            self._endpoints[key] = Endpoint(model, client, self.ledger, self._concurrency)
        return self._endpoints[key]

    def for_judge(self, settings: JudgeSettings) -> Self:
        """Return a view that uses the URLs and keys under `[judge]`, and shares all else."""
        models = copy.copy(self)
        models._connections = settings.connections
        return models

    def warm(self, *models: str) -> None:
        """Start importing the SDKs that these models need, and return at once."""
        for model in models:
            _start_import(names.split(model)[0].client_module)

    def key_for(self, model: str) -> str:
        """Return the model's API key, to seal recordings with. Empty for a cloud's login."""
        if connection := self._connections.get(model):
            return self.environment.get(connection.key_variable, "")
        keys = map(self.environment.get, names.split(model)[0].keys)
        return next(filter(None, keys), "")

    def _client(self, provider: Provider, connection: Connection | None) -> ModelClient:
        key = provider, connection
        if key not in self._clients and key not in self._connect_errors:
            try:
                self._clients[key] = _connect(provider, connection, self.environment)
            except ServiceDown as error:  # remembered, since each try at connecting is slow
                self._connect_errors[key] = str(error)
        if key in self._connect_errors:
            raise NotConnected(self._connect_errors[key])
        return self._clients[key]


class Endpoint:
    """One model at one service. It retries failed calls, and notices when the service hangs."""

    def __init__(
        self, model: str, client: ModelClient, ledger: Ledger, concurrency: int | None
    ) -> None:
        provider, name = names.split(model)
        self.model = model
        self.name = name  # without the provider's prefix
        self.client = client
        self.answered = False  # whether any call has succeeded
        self._ledger = ledger
        is_anthropic = provider.client_module == ANTHROPIC.client_module
        self._api: Api = "messages" if is_anthropic else "other"
        # By stage, since what recurs in one stage's requests says nothing of another's.
        self._states = defaultdict[Stage, ModelState](lambda: ModelState(model))
        self._accepts_config: dict[tuple[str, ...], bool] = {}  # by the keys of `output_config`

        # A small server may take a minute to load its model, and answer one request at a time.
        self._is_small = not names.is_hosted(model)
        self.throttle = Throttle(
            f"`{name}` on {provider.service}",
            start=concurrency or (4 if self._is_small else 64),
            most=concurrency or 128,
        )

        self._deadlines: set[asyncio.Timeout] = set()  # of the calls in flight
        self._silent_since = 0.0
        self._slowest, self._fastest = 0.0, math.inf  # seconds that a call has taken
        self._longest_timeout = 0.0
        self._outage: ServiceDown | None = None  # set by `give_up`
        self._watchdog: asyncio.Task[None] | None = None
        self._health_check: asyncio.Task[bool] | None = None

    async def send(self, request: Request, options: CallOptions) -> Reply:
        """Return the model's reply, and charge it to the ledger.

        Raises Rejected, TimedOut or Unavailable if this request fails, and ServiceDown or
        BudgetSpent if every later one would too.
        """
        config = tuple(request.get("output_config", ()))
        if self._accepts_config.get(config, True):
            try:
                reply = await self._dispatch(request, options)
                self._accepts_config[config] = True
                return reply
            except Rejected as error:
                # Each service words its lack of structured output differently, so try without.
                is_untried = config and not self._accepts_config.get(config)
                if not is_untried or error.status not in (400, 403, 422):
                    raise
        reply = await self._dispatch(_with_schema_in_prompt(request), options)
        self._accepts_config.setdefault(config, False)
        return reply

    async def call(self, attempt: Callable[[], Awaitable[T]]) -> T:
        """Return what `attempt` does, with the throttle's concurrency limit and retries."""

        async def guarded() -> T:
            try:
                return await attempt()
            except Refused as error:  # here, so that no queued call starts before it is known
                raise self.give_up(error) from None

        try:
            return await self.throttle.call(guarded)
        except ServiceDown as error:
            raise self.give_up(error) from None

    def give_up(self, error: ServiceDown) -> ServiceDown:
        """Fail the calls in flight and all later ones. Return the first error given, to raise."""
        if self._outage is None:
            self._outage = error
            self.throttle.give_up(str(error))
            for deadline in self._deadlines:
                if not deadline.expired():
                    deadline.reschedule(0)
        return type(self._outage)(str(self._outage))

    async def is_up(self) -> bool:
        """Return whether the model has answered a call, or a ping. It is pinged only once."""
        if self.answered:
            return True
        self._health_check = self._health_check or asyncio.create_task(self._answers_ping())
        return await asyncio.shield(self._health_check) or self.answered

    async def close(self) -> None:
        tasks = [task for task in (self._watchdog, self._health_check) if task]
        for task in tasks:
            task.cancel()
        await asyncio.gather(*tasks, return_exceptions=True)

    async def _dispatch(self, request: Request, options: CallOptions) -> Reply:
        stage, content = options.stage, msgspec.json.encode(request)
        state = self._states[stage]
        caller = options.caller or Caller(hash(content), time.time())
        dispatch = Dispatch(state, request, content, self._api, caller, may_mark=options.may_mark)

        async def send_and_charge(body: Request) -> Reply:
            try:
                reply = await self._send_once(body, options.timeout)
            except TimedOut:  # the provider bills the request all the same
                self._ledger.record(stage, self.model, dispatch.end(None, None))
                raise
            except Busy as error:
                raise dispatch.note_error(error, error.headers) from None
            dispatch.begin(reply.headers)
            if dispatch.restorer:
                restored = Reply.read(dispatch.restorer.whole(reply.body.encode()))
                reply.body, reply.message = restored.body, restored.message
            tokens = dispatch.end(reply.usage, reply.message)
            reply.bill = self._ledger.record(stage, self.model, tokens)
            return reply

        async def within_budget() -> Reply:
            async with self._ledger.call(stage, self.model, dispatch.tokens, request["max_tokens"]):
                return await dispatch.attempt(send_and_charge)

        return await self.call(within_budget)

    async def _send_once(self, request: Request, timeout: float) -> Reply:
        """Return the client's reply, with the time that it took. Raises TimedOut."""
        if self._outage:  # the service was given up while this call waited for the budget
            raise self.give_up(self._outage)
        began = time.monotonic()
        if not self._deadlines:
            self._silent_since = began
        self._longest_timeout = max(self._longest_timeout, timeout)
        self._watchdog = self._watchdog or asyncio.create_task(self._watch_for_hang())
        deadline = asyncio.timeout(timeout)
        self._deadlines.add(deadline)
        try:
            async with deadline:
                reply = await self.client.send(self.name, request)
        except TimeoutError:
            raise (self.give_up(self._outage) if self._outage else TimedOut()) from None
        finally:
            self._deadlines.remove(deadline)

        self.answered, self._silent_since = True, time.monotonic()
        reply.seconds = self._silent_since - began
        self._slowest = max(self._slowest, reply.seconds)
        self._fastest = min(self._fastest, reply.seconds)
        if self._is_small and reply.seconds > max(timeout / 4, 1.5 * self._fastest):
            # The call stood in the server's queue, where more calls would run out of time.
            self.throttle.lower_limit(self.throttle.in_flight // 2)
        return reply

    async def _watch_for_hang(self) -> None:
        """Give the service up if calls go unanswered for a while, and then a ping does too."""
        # A model that is only thinking still answers a one-token request.
        while True:
            silence = time.monotonic() - self._silent_since if self._deadlines else 0.0
            if silence < QUIET:
                await asyncio.sleep(QUIET - silence)
                continue
            silent_since = self._silent_since
            # A server with one slot queues the ping, so there it gets as long as any call.
            allowed = self._longest_timeout * (1 if self._is_small else QUIET / 120)
            patience = max(QUIET, allowed, 2 * self._slowest)
            try:
                with suppress(Unavailable):  # the throttle deals with a service that sends errors
                    await self._ping(patience)
                self._silent_since = time.monotonic()
            except TimeoutError:
                if self._deadlines and self._silent_since == silent_since:
                    message = (
                        f"{self.throttle.service} is not answering (silent for "
                        f"{silence + patience:.0f} s); re-run when it is back, "
                        "or raise `timeout` if it is that slow"
                    )
                    self.give_up(ServiceDown(message))
                    return

    async def _answers_ping(self) -> bool:
        try:
            await self._ping(LAST_CHANCE)
        except (TimeoutError, Unavailable):
            return False
        return True

    async def _ping(self, seconds: float) -> None:
        with suppress(Rejected, Refused):  # a refusal is a sign of life too
            async with asyncio.timeout(seconds):
                await self.client.send(self.name, _PING)


def for_agents(environment: Environment, settings: Settings) -> Environment:
    """Return the environment without the keys that only the judges use.

    A key stays if it is a provider's usual variable, or if a suite's settings refer to it.
    """
    usual = {provider.key for provider in BY_PREFIX.values()}
    suites = repr(settings.suites)
    hidden = {name for name in settings.judge.key_variables - usual if f"${{{name}}}" not in suites}
    return environment.without(lambda name: name in hidden)


def _with_schema_in_prompt(request: Request) -> Request:
    """Return the request for a service that has no structured output."""
    plain = {name: value for name, value in request.items() if name != "output_config"}
    if schema := schema_in(request):
        rule = f"Write nothing but JSON that fits this schema: {as_text(schema)}"
        plain["system"] = f"{text_in(request.get('system'))}\n\n{rule}"
    return plain


def _connect(
    provider: Provider, connection: Connection | None, environment: Environment
) -> ModelClient:
    """Return a new client. With a judge's own `connection`, it sees none of the agent's keys."""
    try:
        connect: Callable[[Provider, Environment], ModelClient] = pkgutil.resolve_name(
            provider.client
        )
    except ImportError:
        if not provider.extra:
            raise
        raise Refused(
            f"A model on {provider.service} needs an extra; run `{install_command(provider.extra)}`"
        ) from None
    if connection is None:
        return connect(provider, environment)

    url, key = variables.expand(connection, variables.agent_environment(environment))
    given = {provider.key: (key or "none").strip()}  # with no key at all, an SDK looks for a login
    if url:
        if not url.startswith(("http://", "https://")):
            raise Refused("`judge.base_url` must start with https:// or http://")
        given[provider.url_variable] = url.strip()
    environment = environment.without(lambda name: name.startswith(_SDK_PREFIXES)) | given
    with environment.for_libraries():
        return connect(provider._replace(credentials="`judge.api_key`"), environment)


@cache
def _start_import(module: str) -> Future[None]:
    """Import a client's module in a thread, since an SDK takes seconds. Return its future."""
    imported: Future[None] = Future()
    imported.set_running_or_notify_cancel()  # so that no waiter can cancel it for the others
    threading.Thread(target=_import, args=(module, imported), daemon=True).start()
    return imported


def _import(module: str, imported: Future[None]) -> None:
    with _import_lock:
        # The SDK defines thousands of classes, none of them garbage. Not searching them,
        # now or later, saves about a third of the import.
        was_collecting, interval = gc.isenabled(), sys.getswitchinterval()
        gc.disable()
        # After each socket call, the event loop waits this long to get the interpreter back.
        sys.setswitchinterval(0.0002)
        try:
            # First, since the main thread may want it at any moment, and two threads that
            # import pydantic by different routes can each see it half made.
            importlib.import_module("genai_prices")
            with suppress(ImportError):  # `_connect` meets it again, and says what to install
                importlib.import_module(module)
        finally:
            sys.setswitchinterval(interval)
            gc.freeze()
            if was_collecting:
                gc.enable()
            imported.set_result(None)
