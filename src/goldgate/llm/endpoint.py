"""One model at one service: its throttle, and telling slow thinking from a hang."""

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

# Importing an SDK takes seconds, so it happens in a thread while the agent is being asked.


_one_at_a_time = threading.Lock()


async def loaded(module: str) -> None:
    if not (loading := start_loading(module)).done():
        await asyncio.wrap_future(loading)


@cache
def start_loading(module: str) -> Future[None]:
    loading: Future[None] = Future()
    loading.set_running_or_notify_cancel()  # so that no waiter can cancel it for the others
    threading.Thread(target=_load, args=(module, loading), daemon=True).start()
    return loading


def _load(module: str, loading: Future[None]) -> None:
    with _one_at_a_time:
        # The SDK defines thousands of classes, none of them garbage. Not searching them,
        # now or later, saves about a third of the import.
        collecting, interval = gc.isenabled(), sys.getswitchinterval()
        gc.disable()
        # After each socket call, the event loop waits this long to get the interpreter back.
        sys.setswitchinterval(0.0002)
        try:
            # First, since the main thread may want it at any moment, and two threads that
            # import pydantic by different routes can each see it half made.
            importlib.import_module("genai_prices")
            with suppress(ImportError):  # connecting meets it again, and says what to install
                importlib.import_module(module)
        finally:
            sys.setswitchinterval(interval)
            gc.freeze()
            if collecting:
                gc.enable()
            loading.set_result(None)


T = TypeVar("T")

QUIET = 10.0  # seconds of silence before a ping, and the least time that the ping gets
LAST_CHANCE = 3.0  # seconds for a ping when calls have already failed
_PING: Request = {"max_tokens": 1, "messages": [{"role": "user", "content": "ping"}]}


class CallOptions(NamedTuple):
    """How one call is to be made."""

    stage: Stage
    limit: float  # seconds, less the queue
    caller: Caller | None = None  # if it is of a trial
    may_mark: bool = True  # for the prompt cache


class Endpoint:
    def __init__(
        self, model: str, client: ModelClient, ledger: Ledger, concurrency: int | None
    ) -> None:
        provider, self.name = names.split(model)
        self.model, self.client, self._ledger = model, client, ledger
        self.answered = False
        # What recurs in one stage's requests says nothing of another's.
        self._dispatchers = defaultdict[Stage, ModelState](lambda: ModelState(model))
        self._api: Api = (
            "messages" if provider.client_module == ANTHROPIC.client_module else "other"
        )
        # A small server may take a minute to load its model, and answer one request at a time.
        self._small = not names.is_hosted(model)
        self._takes: dict[tuple[str, ...], bool] = {}  # by the parts of an `output_config`
        start = 4 if self._small else 64
        self.throttle = Throttle(
            f"`{self.name}` on {provider.service}",
            start=concurrency or start,
            most=concurrency or 128,
        )
        self._deadlines: set[asyncio.Timeout] = set()
        self._heard_at = self._slowest = self._longest_limit = 0.0
        self._fastest = math.inf
        self._down: ServiceDown | None = None
        self._watch: asyncio.Task[None] | None = None
        self._check: asyncio.Task[bool] | None = None

    async def send(self, request: Request, terms: CallOptions) -> Reply:
        """Within the budget, and entered in the ledger."""
        parts = tuple(request.get("output_config", ()))
        if self._takes.get(parts, True):
            try:
                reply = await self._send(request, terms)
                self._takes[parts] = True
                return reply
            except Rejected as error:
                # Each service words its lack of structured output differently, so try without.
                if not parts or self._takes.get(parts) or error.status not in (400, 403, 422):
                    raise
        reply = await self._send(_in_words(request), terms)
        self._takes.setdefault(parts, False)
        return reply

    async def _send(self, request: Request, terms: CallOptions) -> Reply:
        stage, content = terms.stage, msgspec.json.encode(request)
        to, caller = self._dispatchers[stage], terms.caller or Caller(hash(content), time.time())
        dispatch = Dispatch(to, request, content, self._api, caller, may_mark=terms.may_mark)

        async def send(body: Request) -> Reply:
            try:
                reply = await self._attempt(body, terms.limit)
            except TimedOut:  # the provider has read it all the same
                self._ledger.record(stage, self.model, dispatch.end(None, None))
                raise
            except Busy as error:
                raise dispatch.note_error(error, error.headers) from None
            dispatch.begin(reply.headers)
            if dispatch.restorer:
                unmarked = Reply.read(dispatch.restorer.whole(reply.body.encode()))
                reply.body, reply.message = unmarked.body, unmarked.message
            reply.bill = self._ledger.record(
                stage, self.model, dispatch.end(reply.usage, reply.message)
            )
            return reply

        async def attempt() -> Reply:
            async with self._ledger.call(stage, self.model, dispatch.tokens, request["max_tokens"]):
                return await dispatch.attempt(send)

        return await self.call(attempt)

    async def call(self, attempt: Callable[[], Awaitable[T]]) -> T:
        """With retries. Once the service is given up, every call fails with the same message."""

        async def guarded() -> T:
            try:
                return await attempt()
            except Refused as error:
                raise self.give_up(error) from None

        try:
            return await self.throttle.call(guarded)
        except ServiceDown as error:
            raise self.give_up(error) from None

    def give_up(self, error: ServiceDown) -> ServiceDown:
        if self._down is None:
            self._down = error
            self.throttle.give_up(str(error))
            for deadline in self._deadlines:
                if not deadline.expired():
                    deadline.reschedule(0)
        return type(self._down)(str(self._down))

    async def is_up(self) -> bool:
        """Whether the model has answered, or answers a ping at once. It is pinged only once."""
        if self.answered:
            return True
        self._check = self._check or asyncio.create_task(self._accepts_ping())
        return await asyncio.shield(self._check) or self.answered

    async def close(self) -> None:
        tasks = [task for task in (self._watch, self._check) if task]
        for task in tasks:
            task.cancel()
        await asyncio.gather(*tasks, return_exceptions=True)

    async def _attempt(self, request: Request, limit: float) -> Reply:
        if self._down:  # it was given up while this call waited for the budget
            raise self.give_up(self._down)
        began = time.monotonic()
        if not self._deadlines:
            self._heard_at = began
        self._longest_limit = max(self._longest_limit, limit)
        self._watch = self._watch or asyncio.create_task(self._watch_for_hang())
        deadline = asyncio.timeout(limit)
        self._deadlines.add(deadline)
        try:
            async with deadline:
                reply = await self.client.send(self.name, request)
        except TimeoutError:
            raise (self.give_up(self._down) if self._down else TimedOut()) from None
        finally:
            self._deadlines.remove(deadline)
        self.answered, self._heard_at = True, time.monotonic()
        reply.seconds = self._heard_at - began
        self._slowest = max(self._slowest, reply.seconds)
        self._fastest = min(self._fastest, reply.seconds)
        if self._small and reply.seconds > max(limit / 4, 1.5 * self._fastest):
            # It stood in the server's queue, where more would run out of time.
            self.throttle.lower_limit(self.throttle.in_flight // 2)
        return reply

    async def _watch_for_hang(self) -> None:
        """A model that is thinking still answers a one-token request. A hung one does not."""
        while True:
            silence = time.monotonic() - self._heard_at if self._deadlines else 0.0
            if silence < QUIET:
                await asyncio.sleep(QUIET - silence)
                continue
            heard_at = self._heard_at
            # A server with one slot queues the ping, so it gets as long as any call.
            allowed = self._longest_limit * (1 if self._small else QUIET / 120)
            patience = max(QUIET, allowed, 2 * self._slowest)
            try:
                with suppress(Unavailable):  # the throttle deals with a service that fails aloud
                    await self._ping(patience)
                self._heard_at = time.monotonic()
            except TimeoutError:
                if self._deadlines and self._heard_at == heard_at:
                    message = (
                        f"{self.throttle.service} is not answering (silent for "
                        f"{silence + patience:.0f} s); re-run when it is back, "
                        "or raise `timeout` if it is that slow"
                    )
                    self.give_up(ServiceDown(message))
                    return

    async def _accepts_ping(self) -> bool:
        try:
            await self._ping(LAST_CHANCE)
        except (TimeoutError, Unavailable):
            return False
        return True

    async def _ping(self, seconds: float) -> None:
        with suppress(Rejected, Refused):  # a no is a sign of life too
            async with asyncio.timeout(seconds):
                await self.client.send(self.name, _PING)


def _in_words(request: Request) -> Request:
    """The request for a service without structured output: its schema ends the system prompt."""
    plain = {name: value for name, value in request.items() if name != "output_config"}
    if schema := schema_in(request):
        rule = f"Write nothing but JSON that fits this schema: {as_text(schema)}"
        plain["system"] = f"{text_in(request.get('system'))}\n\n{rule}"
    return plain


# The models that one invocation uses. Nothing is imported or opened until one is asked.


# The variables by which the providers' SDKs find a server, a key, or headers that may hold one.
_OF_PROVIDERS = tuple(
    key.partition("_")[0] + "_" for each in BY_PREFIX.values() for key in each.keys
)


class Models:
    def __init__(
        self, ledger: Ledger, environment: Environment, concurrency: int | None = None
    ) -> None:
        self.environment = environment
        self.ledger, self._concurrency = ledger, concurrency
        self.relayed: dict[object, ModelState] = {}  # shared by the relays of all revisions
        self._connections: dict[str, Connection] = {}  # by model
        self._clients: dict[tuple[Provider, Connection | None], ModelClient] = {}
        self._endpoints: dict[tuple[str, Connection | None], Endpoint] = {}
        self._refusals: dict[tuple[Provider, Connection | None], str] = {}

    async def __aenter__(self) -> Self:
        return self

    async def __aexit__(self, *_: object) -> None:
        for endpoint in self._endpoints.values():
            await endpoint.close()
        for client in self._clients.values():
            await client.close()

    def for_judge(self, settings: JudgeSettings) -> Self:
        """The same models, ledger and clients, but each judge is reached as its settings say."""
        models = copy.copy(self)
        models._connections = settings.connections
        return models

    def warm(self, *models: str) -> None:
        """Start importing the SDKs that these models need, and return at once."""
        for model in models:
            start_loading(names.split(model)[0].client_module)

    def key_for(self, model: str) -> str:
        """The key that its service is given. Empty if there is none, as with a cloud's login."""
        if own := self._connections.get(model):
            return self.environment.get(own.key_variable, "")
        return self.environment.get(names.split(model)[0].key) or ""

    async def send(self, model: str, request: Request, terms: CallOptions) -> Reply:
        """`Endpoint.send`, to whichever provider the model's name says."""
        return await (await self.endpoint(model)).send(request, terms)

    async def endpoint(self, model: str) -> Endpoint:
        """Raises Refused if there are no credentials for the model's service."""
        provider, own = names.split(model)[0], self._connections.get(model)
        await loaded(provider.client_module)
        if (model, own) not in self._endpoints:
            client = self._client(provider, own)
            self._endpoints[model, own] = Endpoint(model, client, self.ledger, self._concurrency)
        return self._endpoints[model, own]

    def _client(self, provider: Provider, own: Connection | None) -> ModelClient:
        service = provider, own
        if service not in self._clients and service not in self._refusals:
            try:
                self._clients[service] = self._connect(provider, own)
            except ServiceDown as error:  # kept, since each try at connecting is slow
                self._refusals[service] = str(error)
        if service in self._refusals:
            raise NotConnected(self._refusals[service])
        return self._clients[service]

    def _connect(self, provider: Provider, own: Connection | None) -> ModelClient:
        try:
            connect: Callable[[Provider, Environment], ModelClient] = pkgutil.resolve_name(
                provider.client
            )
        except ImportError:
            if not provider.extra:
                raise
            raise Refused(
                f"A model on {provider.service} needs an extra; "
                f"run `{install_command(provider.extra)}`"
            ) from None
        if own is None:
            return connect(provider, self.environment)
        environment = _environment_for(provider, own, self.environment)
        with environment.for_libraries():
            return connect(provider._replace(credentials="`judge.api_key`"), environment)


def for_agents(environment: Environment, settings: Settings) -> Environment:
    """Less the judges' own keys: those that are no provider's usual one, and that no suite uses."""
    usual, suites = {provider.key for provider in BY_PREFIX.values()}, repr(settings.suites)
    own = {name for name in settings.judge.key_variables - usual if f"${{{name}}}" not in suites}
    return environment.without(lambda name: name in own)


def _environment_for(provider: Provider, own: Connection, environment: Environment) -> Environment:
    """With the judge's server and key, and none of the agent's. Raises ServiceDown for no key."""
    url, key = variables.expand(own, variables.agent_environment(environment))
    given = {provider.key: (key or "none").strip()}  # with no key at all, an SDK looks for a login
    if url:
        if not url.startswith(("http://", "https://")):
            raise Refused("`judge.base_url` must start with https:// or http://")
        given[provider.url_variable] = url.strip()
    return environment.without(lambda name: name.startswith(_OF_PROVIDERS)) | given
