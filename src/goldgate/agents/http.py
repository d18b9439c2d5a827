"""Asking an agent that is a server, and starting that server.

`http_request` builds what is posted, and `http_reply` reads what comes back.
"""

import asyncio
import contextlib
import logging
import re
import socket
from collections.abc import AsyncIterator, Iterable
from dataclasses import dataclass, field
from http.cookies import CookieError
from typing import Any

import aiohttp
from aiohttp.connector import Connection
from yarl import URL

from goldgate.agents.http_reply import SignIn, read_answer, read_text, ui_messages
from goldgate.agents.http_request import Messages, Post, RequestTemplate
from goldgate.agents.logs import shows_private_output
from goldgate.agents.processes import Crash, Launcher, ProcessDied, Program
from goldgate.agents.request import AgentRequest, request_of
from goldgate.config.settings import Command
from goldgate.records.answers import Answer
from goldgate.records.cases import as_text
from goldgate.records.errors import Quoting, ServiceDown
from goldgate.records.secret_detection import is_unlike_a_word, secrets_in
from goldgate.records.secrets import note_issued
from goldgate.throttle import Unavailable

logger = logging.getLogger(__name__)

_CONNECT_SECONDS = 4.0
_EXIT_SECONDS = 1.0  # for a server that has stopped listening to end
_PAUSES_BEFORE_SENDING = (0.0, 0.05, 0.3)  # a request whose connection drops is sent again
_DROPPED = (aiohttp.ServerDisconnectedError, aiohttp.ClientOSError, aiohttp.ClientPayloadError)
_HEADER_NAME = re.compile(r"[\w!#$%&'*+.^`|~-]+", re.ASCII)
_CONTROL = re.compile(r"[\x00-\x1f\x7f]")


@dataclass(frozen=True)
class Server:
    """The server that an agent's `start` command runs."""

    origin: str
    program: Program

    async def check_alive(self) -> None:
        """Raise ProcessDied if the server has ended, or ends within a second."""
        with contextlib.suppress(TimeoutError):
            cause = await asyncio.wait_for(self.program.failure(), _EXIT_SECONDS)
            raise ProcessDied(f"the server ended with {cause}")


@contextlib.asynccontextmanager
async def start_server(
    launcher: Launcher, command: Command, timeout: float
) -> AsyncIterator[Server]:
    """Run the command with a free `$PORT`, and yield the server once it listens there."""
    with socket.create_server(("127.0.0.1", 0)) as free:
        port = free.getsockname()[1]
    arguments = launcher.arguments(command, PORT=str(port))
    # Python would hold its prints back until long after the trial that made them.
    starting = launcher.start(arguments, piped=False, PORT=str(port), PYTHONUNBUFFERED="1")
    async with starting as program:
        patience = max(timeout, 30.0)
        deadline = asyncio.get_running_loop().time() + patience
        while not (host := await _listening_host(port)):
            if program.process.returncode:  # 0 is a server that went into the background
                raise Crash(f"`start` ended with {await program.failure()}", program.log)
            if asyncio.get_running_loop().time() > deadline:
                logger.debug("`start` printed:\n%s", program.log.text())
                raise ServiceDown(
                    Quoting(
                        f"`start` did not listen on $PORT within {patience:g} s; "
                        "make the server read $PORT.",
                        f" It said: {program.log.summary()}",
                    )
                )
            await asyncio.sleep(0.03)
        try:
            yield Server(f"http://{host}:{port}", program)
        finally:
            # A trial keeps only what was printed during its requests, and so not why a sign-in
            # failed. The rest may hold a token that `before` never returned, which is not masked.
            if shows_private_output(launcher.environment):
                await program.wait_for_output()
                logger.debug("the server printed:\n%s", program.log.text())


async def _listening_host(port: int) -> str | None:
    for host in ("127.0.0.1", "[::1]"):  # Node resolves "localhost" to the second
        with contextlib.suppress(OSError):
            _, writer = await asyncio.open_connection(host.strip("[]"), port)
            writer.close()
            return host
    return None


@dataclass
class _Visit:
    """What a browser would keep between the turns of one trial."""

    credentials: "_Credentials | None" = None
    ui_history: Messages = field(default_factory=list)  # for `useChat`: with the tool calls


class HttpClient:
    """Posts each turn to the agent. `server` is None unless goldgate has started it."""

    def __init__(
        self,
        template: RequestTemplate,
        reply_path: str | None,
        proxy: str | None,
        server: Server | None,
        *,
        has_before: bool,
    ) -> None:
        self._template, self._reply_path = template, reply_path
        self._proxy, self._server, self._has_before = proxy, server, has_before
        self._session = aiohttp.ClientSession(
            connector=_QueueingConnector(),
            timeout=aiohttp.ClientTimeout(sock_connect=_CONNECT_SECONDS),
            cookie_jar=aiohttp.DummyCookieJar(),  # each trial has a jar of its own
        )

    async def ask(self, request: AgentRequest) -> Answer:
        """Return the answer to one turn. Raises Crash, Unavailable and ServiceDown."""
        if self._server is None:
            return await self._ask(request)
        with self._server.program.output_on_failure(request.log):
            try:
                return await self._ask(request)
            except Crash:
                await self._server.program.wait_for_output()
                raise

    async def close(self) -> None:
        await self._session.close()

    async def _ask(self, request: AgentRequest) -> Answer:
        visit: _Visit = request.memory.setdefault("visit", _Visit())
        stimulus = request.stimulus
        messages = stimulus.messages or [{"role": "user", "content": as_text(stimulus.input)}]
        if visit.ui_history:
            messages = [*visit.ui_history, messages[-1]]
        post = self._template.post_for(request, messages)
        credentials = visit.credentials = visit.credentials or _Credentials(post.url, request)

        response, text = await self._send(post, credentials)
        sign_in = SignIn(self._has_before, credentials.is_signed_in, bool(self._server))
        try:
            answer = read_answer(response, text, self._reply_path, sign_in)
        except Crash:
            request.log.add(f"HTTP {response.status}\n{text}\n")
            raise
        if self._template.api == "ai-sdk" and request.is_conversation:
            visit.ui_history = [*messages, *ui_messages(text, answer.output)]
        # A reply of no stated length ends with its connection, also when the server dies.
        if self._server and response.content_length is None and not response.content.total_bytes:
            await self._server.check_alive()
        return answer

    async def _send(
        self, post: Post, credentials: "_Credentials"
    ) -> tuple[aiohttp.ClientResponse, str]:
        """Return the response and its text."""
        for pause in _PAUSES_BEFORE_SENDING:
            await asyncio.sleep(pause)
            try:
                async with self._session.post(
                    post.url,
                    json=post.body,
                    headers=post.headers,
                    middlewares=(credentials,),
                    proxy=self._proxy,
                ) as response:
                    return response, await read_text(response)
            except aiohttp.ClientResponseError as error:  # it quotes the URL, and so its keys
                raise Unavailable(f"{type(error).__name__}: {error.message}") from None
            except aiohttp.ClientError as error:
                refused = isinstance(error, aiohttp.ClientConnectorError)
                if refused and self._server:
                    await self._server.check_alive()
                if refused or not isinstance(error, _DROPPED):
                    raise Unavailable(str(error).replace(post.url, "its url")) from None
        # A simple server does this when its handler raises, so it is this case's crash.
        raise Crash("the server closed the connection without an answer")


class _QueueingConnector(aiohttp.TCPConnector):
    """Connects one at a time to a server whose listen queue is full, as `http.server`'s soon is.

    The kernel repeats an unanswered attempt after a second. Many repeated together can all seem to
    succeed while the server has room for a few, and the rest then hang for minutes.
    """

    _BEFORE_KERNEL_REPEATS = 0.9
    _FIRST_TRY_IN_QUEUE = 0.05

    def __init__(self) -> None:
        super().__init__(limit=0)
        self._has_connected = False
        self._queue = asyncio.Lock()

    async def connect(self, *args: Any, **options: Any) -> Connection:
        plain_connect = super().connect

        async def within(seconds: float) -> Connection | None:
            with contextlib.suppress(TimeoutError):
                async with asyncio.timeout(seconds):
                    return await plain_connect(*args, **options)
            return None

        connection = None if self._queue.locked() else await within(self._BEFORE_KERNEL_REPEATS)
        if connection is None and not self._has_connected:  # it is far away, or down
            connection = await plain_connect(*args, **options)
        if connection is None:
            async with self._queue:
                seconds = self._FIRST_TRY_IN_QUEUE
                while (connection := await within(seconds)) is None:  # until the trial's limit
                    seconds *= 2
        self._has_connected = True
        return connection


class _Credentials:
    """The headers and cookies of one trial: those from `before`, and cookies set since.

    It is an aiohttp middleware, so each redirect is a request of its own, and one to another
    origin gets none of the headers.
    """

    def __init__(self, url: str, request: AgentRequest) -> None:
        """Raises Crash if `before` returned headers or cookies that cannot be sent."""
        given = request.from_before if isinstance(request.from_before, dict) else {}
        self._origin, self._tape = URL(url).origin(), request.tape
        self._public_text = f"{request.session} {as_text(request_of(request.stimulus))}"
        self._headers = _checked_headers(given.get("headers"))
        cookies = _cookie_pairs(self._headers.pop("cookie", "").split(";"))
        cookies |= _checked_cookies(given.get("cookies"))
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
        if len(self._jar) and (in_jar := self._jar.filter_cookies(request.url)):
            cookies = _cookie_pairs(request.headers.get("cookie", "").split(";"))
            for name, cookie in in_jar.items():
                cookies[name] = self._as_written.get(cookie.value, cookie.value)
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
        """Mask these values from now on, unless the case holds them."""
        found = {secret for value in values for secret in secrets_in("token", value)}
        secrets = {secret for secret in found if secret not in self._public_text}
        note_issued(secrets)
        if self._tape:  # a new token in a model request must not stop replay
            self._tape.made_up.issued.update(filter(is_unlike_a_word, secrets))


# No error below quotes what `before` returned, since that is not masked yet.


def _checked_headers(given: Any) -> dict[str, str]:
    """Return the headers by lower-case name."""
    if given is None:
        return {}
    if not _is_table_of_lines(given) or not all(map(_HEADER_NAME.fullmatch, given)):
        raise Crash("`before` must return `headers` as names, each with one line of text")
    return {name.lower(): value for name, value in given.items()}


def _checked_cookies(given: Any) -> dict[str, str]:
    """Return the cookies by name, from a table or from a list of Set-Cookie lines."""
    if isinstance(given, list) and all(isinstance(line, str) and "=" in line for line in given):
        given = _cookie_pairs(line.partition(";")[0] for line in given)
    if given is not None and not _is_table_of_lines(given):
        raise Crash(
            "`before` must return `cookies` as names, each with one line of text, "
            "or as a list of Set-Cookie lines"
        )
    return given or {}


def _is_table_of_lines(given: Any) -> bool:
    return isinstance(given, dict) and all(
        isinstance(value, str) and not _CONTROL.search(value) for value in given.values()
    )


def _cookie_pairs(cookies: Iterable[str]) -> dict[str, str]:
    """Return `{"id": "7"}` for `["id=7"]`."""
    parts = (cookie.strip().partition("=") for cookie in cookies)
    return {name: value for name, _, value in parts if name}
