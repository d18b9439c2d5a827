"""Asking an agent that is behind a URL."""

from __future__ import annotations

import asyncio
import contextlib
import logging
import re
import socket
from asyncio.subprocess import Process
from collections.abc import AsyncIterator, Iterable, Mapping
from contextlib import suppress
from dataclasses import dataclass
from functools import partial
from http.cookies import CookieError
from typing import Any
from urllib.parse import quote, urlsplit

import aiohttp
from aiohttp.connector import Connection
from yarl import URL

from goldgate.agents.http_reply import answer_in, text_of, ui_messages
from goldgate.agents.http_request import APIS, filled, filled_text, values_of
from goldgate.agents.kinds import HttpAgent
from goldgate.agents.processes import Crash, Launcher, Output, ProcessDied, failure
from goldgate.agents.request import AgentRequest
from goldgate.agents.urls import proxy_for
from goldgate.config import variables
from goldgate.config.settings import Command
from goldgate.records.answers import Answer
from goldgate.records.cases import as_text
from goldgate.records.errors import Quoting, ServiceDown, UsageError
from goldgate.records.secret_detection import is_unlike_a_word, secrets_in
from goldgate.records.secrets import note_issued
from goldgate.relay import tape
from goldgate.throttle import Unavailable

_CONNECT_SECONDS = 4.0
_PAUSES_AFTER_DROPS = (0.0, 0.05, 0.3)
_DROPPED = (aiohttp.ServerDisconnectedError, aiohttp.ClientOSError, aiohttp.ClientPayloadError)


@contextlib.asynccontextmanager
async def http_agent(launcher: Launcher, agent: HttpAgent) -> AsyncIterator[Client]:
    async with contextlib.AsyncExitStack() as stack:
        url, server = agent.url, None
        if agent.start:
            starting = started_server(launcher, agent.start, agent.timeout)
            server = await stack.enter_async_context(starting)
            url = server.origin + re.sub(r"^\w+://[^/]*", "", url)
        session = aiohttp.ClientSession(
            connector=Connector(),
            timeout=aiohttp.ClientTimeout(sock_connect=_CONNECT_SECONDS),
            cookie_jar=aiohttp.DummyCookieJar(),
        )
        await stack.enter_async_context(session)
        yield Client(agent, url, launcher.environment, session, server)


class Client:
    def __init__(
        self,
        agent: HttpAgent,
        url: str,
        environment: Mapping[str, str],
        session: aiohttp.ClientSession,
        server: StartedServer | None,
    ) -> None:
        self._agent, self._session, self._server = agent, session, server
        self._api = APIS[agent.api] if agent.api else None
        address = urlsplit(variables.expand(url, environment))
        if address.scheme not in ("http", "https") or not address.hostname:
            raise UsageError("the agent's url must start with http:// or https://")
        if self._api and f"{self._api.route}/".startswith(address.path.rstrip("/") + "/"):
            address = address._replace(path=self._api.route)
        self._url = address.geturl()
        self.origin = f"{address.scheme}://{address.netloc.rpartition('@')[2]}"
        self._proxy = proxy_for(self._url, environment)
        self._headers = variables.expand(agent.headers, environment)
        self._body = variables.expand(agent.body, environment)

    async def ask(self, request: AgentRequest) -> Answer:
        if self._server is None:
            return await self._post(request)
        with self._server.output.on_failure_into(request.log):
            try:
                return await self._post(request)
            except Crash:
                await self._server.output.settle()
                raise

    async def _post(self, request: AgentRequest) -> Answer:
        values = values_of(request.stimulus, request.session)
        url = filled_text(self._url, values, partial(quote, safe=""))
        body = self._body_of(request, values)
        own = {name: filled_text(text, values, _one_line) for name, text in self._headers.items()}
        headers = {**(self._api.headers if self._api else {}), **own, **request.headers}
        for pause in _PAUSES_AFTER_DROPS:
            await asyncio.sleep(pause)
            try:
                return await self._send(url, body, headers, request)
            except aiohttp.ClientResponseError as error:  # it quotes the URL, and so its keys
                raise Unavailable(f"{type(error).__name__}: {error.message}") from None
            except aiohttp.ClientError as error:
                refused = isinstance(error, aiohttp.ClientConnectorError)
                if refused and self._server:
                    await self._server.check_alive()
                if refused or not isinstance(error, _DROPPED):
                    raise Unavailable(str(error).replace(url, "its url")) from None
        # A simple server does this when its handler raises, so it is this case's crash.
        raise Crash("the server closed the connection without an answer")

    def _body_of(self, request: AgentRequest, values: dict[str, Any]) -> Any:
        body = filled(self._body, values)
        if self._api:
            messages = values["messages"]
            if earlier := request.memory.get("history"):
                messages = [*earlier, messages[-1]]
            request.memory["sent"] = messages
            return self._api.body(messages, request.session, self._url) | (body or {})
        return request.as_json(self._agent) if self._body is None else body

    async def _send(self, url: str, body: Any, headers: Any, request: AgentRequest) -> Answer:
        if "credentials" not in request.memory:  # they last for one trial
            request.memory["credentials"] = Credentials(url, request)
        credentials = request.memory["credentials"]
        async with self._session.post(
            url, json=body, headers=headers, middlewares=(credentials,), proxy=self._proxy
        ) as response:
            text = await text_of(response)
        answer = answer_in(
            response, text, self._agent.reply, request.log, is_signed_in=credentials.is_signed_in
        )
        if self._agent.api == "ai-sdk" and request.is_conversation:
            request.memory["history"] = [*request.memory["sent"], *ui_messages(text, answer.output)]
        # A reply of no stated length ends with its connection, also when the server dies.
        if self._server and response.content_length is None and not response.content.total_bytes:
            await self._server.check_alive()
        return answer


def _one_line(text: str) -> str:
    return re.sub(r"[\x00-\x1f\x7f]+", " ", text)


# The server that an agent's `start` command runs.


logger = logging.getLogger(__name__)

_EXIT_SECONDS = 1.0  # for a server that has stopped listening to end


@dataclass(frozen=True)
class StartedServer:
    origin: str
    process: Process
    output: Output

    async def check_alive(self) -> None:
        """Raises ProcessDied if the server has ended. It waits a second for one that has not."""
        with contextlib.suppress(TimeoutError):
            cause = await asyncio.wait_for(failure(self.process, self.output), _EXIT_SECONDS)
            raise ProcessDied(f"the server ended with {cause}")


@contextlib.asynccontextmanager
async def started_server(
    launcher: Launcher, command: Command, timeout: float
) -> AsyncIterator[StartedServer]:
    """The server, once it listens."""
    with socket.create_server(("127.0.0.1", 0)) as free:
        port = free.getsockname()[1]
    arguments = launcher.arguments(command, PORT=str(port))
    # Python would hold its prints back until long after the trial that made them.
    starting = launcher.start(arguments, talks=False, PORT=str(port), PYTHONUNBUFFERED="1")
    async with starting as (process, output):
        patience = max(timeout, 30.0)
        deadline = asyncio.get_running_loop().time() + patience
        while not (host := await _listening(port)):
            # Status 0 is a server that went into the background.
            if process.returncode:
                raise Crash(f"`start` ended with {await failure(process, output)}", output.log)
            if asyncio.get_running_loop().time() > deadline:
                logger.debug("`start` printed:\n%s", output.log.text())
                raise ServiceDown(
                    Quoting(
                        f"`start` did not listen on $PORT within {patience:g} s; "
                        "make the server read $PORT.",
                        f" It said: {output.log.gist()}",
                    )
                )
            await asyncio.sleep(0.03)
        yield StartedServer(f"http://{host}:{port}", process, output)


async def _listening(port: int) -> str | None:
    for host in ("127.0.0.1", "[::1]"):  # Node resolves "localhost" to the second
        with contextlib.suppress(OSError):
            _, writer = await asyncio.open_connection(host.strip("[]"), port)
            writer.close()
            return host
    return None


# The headers and cookies with which one trial calls a server.


_HEADER_NAME = re.compile(r"[\w!#$%&'*+.^`|~-]+", re.ASCII)
_CONTROL = re.compile(r"[\x00-\x1f\x7f]")


class Credentials:
    """What `before` returned, and the cookies that the server has set since.

    It is an aiohttp middleware, so each redirect is a request of its own, and one to another
    origin gets none of the headers.
    """

    def __init__(self, url: str, request: AgentRequest) -> None:
        """Raises Crash if `before` returned headers or cookies that cannot be sent."""
        given = request.from_before if isinstance(request.from_before, dict) else {}
        self._origin = URL(url).origin()
        self._public = f"{request.session} {as_text(request.as_json())}"
        self._headers = _headers(given.get("headers"))
        cookies = _pairs(self._headers.pop("cookie", "").split(";"))
        cookies |= _cookies(given.get("cookies"))
        self.is_signed_in = bool(self._headers or cookies)
        self._keep_secret([*self._headers.values(), *cookies.values()])
        self._jar = aiohttp.CookieJar(unsafe=True, treat_as_secure_origin=self._origin)
        # A browser sends a value back as it came. The jar would add quotes, or drop them.
        self._as_written = {value: value for value in cookies.values()}
        try:
            self._jar.update_cookies(cookies, self._origin)
        except CookieError:
            raise Crash("`before` returned a cookie with a name that cannot be sent") from None

    async def __call__(
        self, request: aiohttp.ClientRequest, send: aiohttp.ClientHandlerType
    ) -> aiohttp.ClientResponse:
        if self._headers and request.url.origin() == self._origin:
            request.headers.update(self._headers)
        if len(self._jar) and (held := self._jar.filter_cookies(request.url)):
            cookies = _pairs(request.headers.get("cookie", "").split(";"))
            cookies |= {
                name: self._as_written.get(each.value, each.value) for name, each in held.items()
            }
            request.headers["cookie"] = "; ".join(map("=".join, cookies.items()))
        response = await send(request)
        if not response.cookies:
            return response
        self._jar.update_cookies(response.cookies, request.url)
        self._as_written |= {each.value: each.coded_value for each in response.cookies.values()}
        if self.is_signed_in:  # the server may have renewed its token
            self._keep_secret(each.value for each in response.cookies.values())
        return response

    def _keep_secret(self, values: Iterable[str]) -> None:
        """They are masked from now on, and a random one is no change to a model request."""
        found = {secret for value in values for secret in secrets_in("token", value)}
        secrets = {secret for secret in found if secret not in self._public}
        note_issued(secrets)
        if playing := tape.current.get():
            playing.made_up.issued.update(filter(is_unlike_a_word, secrets))


def _headers(given: Any) -> dict[str, str]:
    """By lower-case name. No error quotes what was given, which is not masked yet."""
    if given is None:
        return {}
    if not _is_table(given) or not all(map(_HEADER_NAME.fullmatch, given)):
        raise Crash("`before` must return `headers` as names, each with one line of text")
    return {name.lower(): value for name, value in given.items()}


def _cookies(given: Any) -> dict[str, str]:
    if isinstance(given, list) and all(isinstance(line, str) and "=" in line for line in given):
        given = _pairs(line.partition(";")[0] for line in given)
    if given is not None and not _is_table(given):
        raise Crash(
            "`before` must return `cookies` as names, each with one line of text, "
            "or as a list of Set-Cookie lines"
        )
    return given or {}


def _is_table(given: Any) -> bool:
    return isinstance(given, dict) and all(
        isinstance(value, str) and not _CONTROL.search(value) for value in given.values()
    )


def _pairs(cookies: Iterable[str]) -> dict[str, str]:
    parts = (cookie.strip().partition("=") for cookie in cookies)
    return {name: value for name, _, value in parts if name}


# Connecting to a server whose listen queue is short, such as Python's `http.server`.


# The kernel repeats an unanswered attempt after a second. Many repeated together can all seem
# to succeed while the server has room for a few, and the rest then hang for minutes.
_BEFORE_REPEAT = 0.9
_FIRST_TRY = 0.05


class Connector(aiohttp.TCPConnector):
    """Once a server that was reached lets attempts go unanswered, they wait here in turn."""

    def __init__(self) -> None:
        super().__init__(limit=0)
        self._was_reached = False
        self._turn = asyncio.Lock()

    async def connect(self, *args: Any, **options: Any) -> Connection:
        async def within(seconds: float) -> Connection | None:
            with suppress(TimeoutError):
                async with asyncio.timeout(seconds):
                    return await super(Connector, self).connect(*args, **options)
            return None

        connection = None if self._turn.locked() else await within(_BEFORE_REPEAT)
        if connection is None and not self._was_reached:  # far away, or down
            connection = await super().connect(*args, **options)
        if connection is None:
            async with self._turn:
                seconds = _FIRST_TRY
                while (connection := await within(seconds)) is None:  # until the trial's limit
                    seconds *= 2
        self._was_reached = True
        return connection
